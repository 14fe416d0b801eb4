"""The responses that a trial expects: proportional odds, joined by correlated normal scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.model.kernels.normal import FAR, pair_box
from jointcat.planning.design import Design

_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class Responses:
    """Their distribution in a design, at any effect of the treatment."""

    design: Design
    control: Array
    """The levels' probabilities in the first period."""
    trend: float
    """The log odds ratio of each period against the one before."""
    latent: Array
    """(2, periods, periods) the scores' correlations: of two members, and of one member with itself."""

    @classmethod
    def of(cls, design: Design, control: Array, trend: float) -> Self:
        """With the scores' correlations that give the design's ICCs at the `control` probabilities."""
        latent = np.array(
            [linalg.toeplitz(row) for row in latent_correlations(control, design._correlations)]
        )
        lowest = np.linalg.eigvalsh([latent[0], latent[1] - latent[0]])[:, 0]
        if lowest[0] < -tol.HALF_DIGITS:
            raise ModelError(
                f"No clusters can have icc={design.icc} with decay={design.decay:g}: neighbouring periods so alike "
                "leave distant ones more alike than that. Lower the second ICC, or bring decay nearer to 1."
            )
        if lowest[1] < tol.HALF_DIGITS:
            raise ModelError(
                f"No responses can have icc={design.icc} with decay={design.decay:g}: one member's responses in "
                "neighbouring periods are too alike for the other ICCs. Lower the last, or raise the others."
            )
        return cls(design, control, trend, latent)

    def treated(self, effect: float) -> Array:
        """The levels' probabilities under treatment in the first period."""
        below = special.expit(special.logit(self.control.cumsum()[:-1]) - effect)
        return np.asarray(np.diff(below, prepend=0, append=1))

    def logits(self, effect: float) -> Array:
        """(sequences, periods, cuts) the log odds of being at or below each level, at a log odds ratio."""
        shift = effect * self.design._treated + self.trend * np.arange(self.design.periods)
        return np.asarray(special.logit(self.control.cumsum()[:-1]) - shift[..., None])

    def covariances(self, logits: Array) -> Array:
        """(2, sequences, periods, cuts, periods, cuts) of the cumulative indicators, as in `latent`."""
        rows, row = np.unique(logits.reshape(-1, logits.shape[-1]), axis=0, return_inverse=True)
        cuts, cut = np.unique(score_cuts(rows), return_inverse=True)
        rhos, rho = np.unique(self.latent, return_inverse=True)
        # Most pairs of periods recur, in other sequences or at the same lag; and then so do pairs of cuts.
        row = row.reshape(logits.shape[:2])
        (first, second, lag), pair = _distinct(row[:, :, None], row[:, None], rho[:, None])
        a, b = cut[first, :, None], cut[second, None]
        (i, j, r), place = _distinct(np.minimum(a, b), np.maximum(a, b), lag[:, None, None])
        found = indicator_covariance(cuts[i], cuts[j], rhos[r])[0]
        return np.asarray(found[place][pair].swapaxes(3, 4))

    @cached_property
    def _roots(self) -> Array:
        """Of the covariance over periods of a cluster's share of the scores, and of a member's."""
        variances, axes = np.linalg.eigh([self.latent[0], self.latent[1] - self.latent[0]])
        # The symmetric root is unique, so a seed gives the same trial whichever axes LAPACK finds.
        roots = np.sqrt(variances * (variances > tol.HALF_DIGITS))
        return np.asarray(axes * roots[:, None] @ axes.mT)

    def draw(self, effect: float, sequence: Array, rng: np.random.Generator) -> Array:
        """(clusters, periods, levels) the counts of one trial, whose clusters follow these sequences."""
        sizes = self.design._draw_sizes(len(sequence), rng)
        (clusters, periods), levels, members = sizes.shape, len(self.control), sizes[:, 0]
        cluster = np.repeat(np.arange(clusters), members)
        scores = (rng.standard_normal(sizes.shape) @ self._roots[0])[cluster]
        scores += rng.standard_normal(scores.shape) @ self._roots[1]
        cell = (cluster[:, None] * periods + np.arange(periods)) * levels
        for cuts in np.moveaxis(score_cuts(self.logits(effect))[sequence], -1, 0):
            cell += scores > cuts[cluster]
        place = np.arange(len(cluster)) - (members.cumsum() - members)[cluster]
        seen = place[:, None] < sizes[cluster]
        return np.bincount(cell[seen], minlength=sizes.size * levels).reshape(clusters, periods, levels)


def _distinct(*codes: Array) -> tuple[tuple[Array, ...], Array]:
    """The combinations of these codes that occur, and the place of each among them."""
    shape = tuple(int(own.max()) + 1 for own in codes)
    keys, place = np.unique(np.ravel_multi_index(codes, shape), return_inverse=True)
    return np.unravel_index(keys, shape), place


def score_cuts(logits: Array) -> Array:
    """The normal scores with these log odds below them."""
    return np.asarray(special.ndtri_exp(special.log_expit(logits)))


def indicator_covariance(a: Array, b: Array, rho: Array) -> tuple[Array, Array]:
    """The covariance of two normal scores being below a and b, and its derivative by their correlation."""
    # The smaller tails keep their digits.
    sign, tails = np.where((a > 0) == (b > 0), 1, -1), -np.abs([a, b])
    each, slope = special.ndtr(tails), np.zeros(len(rho))
    both, inside = np.where(rho > 0, each.min(0) * (sign > 0), each.prod(0)), (rho > 0) & (rho < 1)
    if inside.any():
        box = pair_box(np.full((2, inside.sum()), -FAR), tails[:, inside], (sign * rho)[inside])
        both[inside] = np.exp(box.logp)
        slope[inside] = both[inside] * box.by_rho
    return sign * (both - each.prod(0)), slope


def latent_correlations(control: Array, icc: Array) -> Array:
    """The normal scores' correlations at which the mid-ranks of responses like `control` have these ICCs."""
    cuts, steps = special.ndtri(control.cumsum()[:-1]), control[1:] + control[:-1]
    weight = np.outer(steps, steps).ravel()

    def covariance(rho: Array) -> Array:
        grid = np.meshgrid(rho, cuts, cuts, indexing="ij")
        found = indicator_covariance(grid[1].ravel(), grid[2].ravel(), grid[0].ravel())
        return np.asarray(np.reshape(found, (2, len(rho), len(weight))) @ weight)

    wanted, place = np.unique(icc, return_inverse=True)
    inside, variance = (wanted > 0) & (wanted < 1), covariance(np.ones(1))[0]
    # Newton's method within a bracket, on the angle: by the correlation itself the slope is infinite at 1.
    target = wanted[inside]
    low, high = np.zeros_like(target), np.full_like(target, np.pi / 2)
    angle = high * target
    for _ in range(_MOST_STEPS):
        value, slope = covariance(np.sin(angle)) / variance
        if (np.abs(value - target) <= tol.SOLVED * target + tol.LAST_DIGITS).all():
            break
        low, high = np.where(value < target, angle, low), np.where(value > target, angle, high)
        angle = angle - (value - target) / np.maximum(slope * np.cos(angle), tol.NO_MASS)
        angle = np.where((low <= angle) & (angle <= high), angle, (low + high) / 2)
    wanted[inside] = np.sin(angle)
    return np.asarray(wanted[place])
