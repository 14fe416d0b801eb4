"""The sandwich variance of the planned GEE, from the expected responses and without data.

A cluster enters the equations through each period's means of the contrasts that `gee` uses, so the cost does not
depend on its size. Only the first contrast, the mid-rank, has a working correlation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.estimate.gee.residuals import ranked
from jointcat.planning.design import Design
from jointcat.planning.responses import Responses


@dataclass(frozen=True, eq=False)
class Precision:
    """What any number of clusters, in fixed shares, will know of the log odds ratio."""

    responses: Responses
    logits: Array
    """(sequences, periods, cuts)"""
    shares: Array
    """Of the clusters, by sequence."""
    working: str

    @property
    def variance(self) -> float:
        """Times the number of clusters."""
        return self._sums[0]

    def df(self, clusters: float) -> float:
        """Bell and McCaffrey's degrees of freedom, to first order in the leverages."""
        _, evenness, leverage, _ = self._sums
        return evenness * (clusters - leverage)

    @cached_property
    def error_slope(self) -> float:
        """How the log of a trial's standard error rises with its own estimate, as when events grow scarce."""
        moved = self.logits + tol.WIDE_STEP * self._sums[3]
        variance = Precision(self.responses, moved, self.shares, self.working).variance
        return float(np.log(variance / self.variance) / 2 / tol.WIDE_STEP)

    def separation(self, clusters: float, side: int) -> float:
        """The chance of an estimate that is infinite on this side, as an arm has only its lowest or highest level."""
        treated, control = np.exp(clusters * self._log_all_alike[[1, 0], [1, 0] if side > 0 else [0, 1]])
        return float(treated + control - treated * control)

    @cached_property
    def _log_all_alike(self) -> Array:
        """(arm, lowest or highest) for each cluster. The other responses are counted as negative binomial."""
        design, ends = self.responses.design, [0, -1]
        exposure = design._treated == np.arange(2)[:, None, None]
        others, own = design._pairs
        covariances = np.einsum("wstcuc->wcstu", self._covariances)[:, ends]
        pairs = covariances[0] * others + covariances[1] * own
        spread = np.einsum("s,ast,estu,asu->ae", self.shares, exposure, pairs, exposure)
        count, logits = exposure * np.outer(self.shares, own.diagonal()), self.logits[..., ends] * [1, -1]
        independent = np.tensordot(count, special.expit(logits) * special.expit(-logits))
        inflation = np.maximum(spread / independent, 1)
        return np.asarray(np.tensordot(count, special.log_expit(logits)) / special.exprel(np.log(inflation)))

    @cached_property
    def _covariances(self) -> Array:
        return self.responses.covariances(self.logits)

    @cached_property
    def _sums(self) -> tuple[float, float, float, Array]:
        """The variance; the effective share of the clusters; the number of them that the fit of the means uses up;
        and how the logits move, on average, when the estimate is 1 too high.
        """
        design, (sequences, periods, cuts) = self.responses.design, self.logits.shape
        sizes, chance = design._size_rule
        below, above = special.expit(self.logits), special.expit(-self.logits)
        loadings = _loadings(below, above)
        half = loadings @ self._covariances.reshape(2, sequences, periods, cuts, -1)
        both = loadings @ half.reshape(2, sequences, periods * cuts, -1).mT.reshape(half.shape)
        covariances = both.reshape(self._covariances.shape)
        columns = _columns(design._treated, cuts)
        slopes = ((loadings * (below * above)[:, :, None]) @ columns).reshape(sequences, periods * cuts, -1)
        weights = _Weights.of(sizes, cuts, *self._working(covariances[:, :, :, 0, :, 0]))
        bread = np.linalg.inv(np.tensordot(self.shares, slopes.mT @ weights.mean(chance) @ slopes, 1))

        period = np.repeat(np.arange(periods), cuts)
        shared, whole = covariances.reshape(2, sequences, len(period), -1)
        # Members only leave, so two periods' means have a member's own covariance over the earlier one's size.
        per_member, earlier = 1 / np.maximum(sizes, 1)[:, period], period[:, None] <= period
        variance, squares, levered, moves = 0.0, 0.0, 0.0, np.zeros(len(bread))
        for s, share in enumerate(self.shares):
            direction, own = slopes[s] @ bread[-1], whole[s] - shared[s]
            influence = weights.times(direction)
            spread = influence @ shared[s] + (influence * per_member) @ (own * earlier)
            spread += per_member * (influence @ (own * ~earlier))
            variance += share * chance @ np.vecdot(influence, spread)
            moves += share * weights.mean_times(chance, spread) @ slopes[s] @ bread
            part, scores = influence @ direction, influence @ slopes[s]
            squares += share * chance @ part**2
            levered += share * chance @ (part * np.vecdot(scores @ bread, scores))
        return variance, bread[-1, -1] ** 2 / squares, levered / squares, columns @ moves / variance

    def _working(self, correlations: Array) -> tuple[float, float]:
        """Where the working correlations within and between periods settle: the means over all pairs of responses."""
        if self.working == "independence":
            return 0.0, 0.0
        others, own = self.responses.design._pairs
        same = np.eye(len(own), dtype=bool)
        own = own * ~same
        products = np.tensordot(self.shares, correlations[0] * others + correlations[1] * own, 1)
        classes = (same, ~same) if self.working == "nested" else (..., ...)
        within, between = (products[pairs].sum() / (others + own)[pairs].sum() for pairs in classes)
        return within, between


@dataclass(frozen=True)
class _Weights:
    """Each kind of cluster's inverse working covariance of its means: a diagonal, less a matrix of rank one."""

    diagonal: Array
    """(kinds, periods x cuts), as is `joint`."""
    joint: Array
    shrinkage: Array

    @classmethod
    def of(cls, sizes: Array, cuts: int, within: float, between: float) -> "_Weights":
        ranks = sizes / np.where(sizes > 0, 1 - within + sizes * (within - between), 1)
        diagonal, joint = np.repeat(sizes, cuts, axis=1), np.zeros((len(sizes), sizes.shape[1] * cuts))
        diagonal[:, ::cuts] = joint[:, ::cuts] = ranks
        return cls(diagonal, joint, between / (1 + between * ranks.sum(1)))

    def times(self, vectors: Array) -> Array:
        along = self.shrinkage * np.vecdot(self.joint, vectors)
        return np.asarray(self.diagonal * vectors - self.joint * along[:, None])

    def mean_times(self, chance: Array, vectors: Array) -> Array:
        along = chance * self.shrinkage * np.vecdot(self.joint, vectors)
        return np.asarray(chance @ (self.diagonal * vectors) - along @ self.joint)

    def mean(self, chance: Array) -> Array:
        return np.asarray(
            np.diag(chance @ self.diagonal) - self.joint.T * chance * self.shrinkage @ self.joint
        )


def _loadings(below: Array, above: Array) -> Array:
    """(sequences, periods, contrasts, cuts) each contrast as a sum of the cumulative indicators."""
    mu = np.concatenate([below[..., :1], np.diff(below), above[..., -1:]], axis=-1)
    contrasts = ranked(np.maximum(np.moveaxis(mu, -1, 0), tol.NO_MASS))
    return -np.diff(contrasts, axis=1).transpose(2, 3, 0, 1)


def _columns(treated: Array, cuts: int) -> Array:
    """(sequences, periods, cuts, p) the logits' derivatives by the thresholds, the periods and last the effect."""
    periods = treated.shape[1]
    parts = [np.eye(cuts), -np.eye(periods)[:, None, 1:], -treated[..., None, None]]
    return np.concatenate([np.broadcast_to(x, (*treated.shape, cuts, x.shape[-1])) for x in parts], axis=-1)


def independent_variance(responses: Responses, effect: float, arms: Array) -> float:
    """That of a parallel trial with these numbers of control and treated responses, all independent."""
    single, total = Responses.of(Design(["0", "1"]), responses.control, 0), float(arms.sum())
    return Precision(single, single.logits(effect), arms / total, "independence").variance / total
