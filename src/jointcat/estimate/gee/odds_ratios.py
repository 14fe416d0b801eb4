"""Working local odds ratios (Touloumis, Agresti and Kateri, 2013).

The log odds ratio of levels a, a + 1 at one unit and b, b + 1 at another is +-(s_a - s_a+1) (s_b - s_b+1). The
scores s are evenly spaced for ordered levels and free for nominal ones. They are estimated once, without
covariates, from the two-way tables of the pairs of units.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, pairwise
from typing import Any, Self

import numpy as np
from scipy import optimize, special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.estimate.gee.residuals import Residuals
from jointcat.estimate.gee.working import Working, whiten

LARGEST_RATIO = 1e4
_REACH = float(np.sqrt(np.log(LARGEST_RATIO)))
_MOST_UNITS = 100
_CLUSTERS_PER_TABLE = 10
"""With fewer, margins of a table's own would use up the information, so the tables are pooled."""


@dataclass(frozen=True)
class LocalOddsRatios(Working):
    """The same local odds ratios for every pair of units."""

    levels: tuple[Any, ...]
    ordered: bool
    scores: Array
    sign: int
    capped: bool
    """Whether the estimate was stopped at `LARGEST_RATIO`."""

    @classmethod
    def of(cls, blocks: Blocks, levels: tuple[Any, ...], *, ordered: bool, named: bool) -> Self:
        """Estimate the ratios. `named` says that units have names, so that each pair can have a table."""
        counts = (_by_pair if named else _pooled)(blocks, len(levels))
        counts /= counts.sum()
        scores, sign = _even_scores(counts) if ordered else _free_scores(counts)
        widest = abs(scores[1] - scores[0]) if ordered else np.ptp(scores)
        return cls(levels, ordered, scores, sign, bool(widest > _REACH - tol.NO_EFFECT))

    def weakened(self) -> Self:
        return replace(self, scores=self.scores / np.sqrt(2))

    def parameters(self) -> dict[str, float]:
        ratios = np.exp(self.sign * np.outer(np.diff(self.scores), np.diff(self.scores)))
        if self.ordered:
            return {"odds_ratio" if len(self.levels) == 2 else "local_odds_ratio": float(ratios[0, 0])}
        cuts = enumerate(f"{a}|{b}" for a, b in pairwise(self.levels))
        return {
            f"local_odds_ratio[{a},{b}]": float(ratios[i, j])
            for (i, a), (j, b) in combinations_with_replacement(cuts, 2)
        }

    def whitened(self, residuals: Residuals, extra: Array | None = None) -> Array:
        system = residuals.system(extra)
        k, q, n = residuals.values.shape
        if q == 1:
            return system
        first, second = np.triu_indices(q, 1)
        matrices = np.zeros((n, k, q, k, q))
        between = self._correlations(residuals, first, second)
        matrices[:, :, first, :, second] = between
        matrices[:, :, second, :, first] = between.mT
        np.einsum("najaj->naj", matrices)[:] = 1
        # Two units have a true joint distribution, so only rounding can make their matrix indefinite.
        whiten(system.reshape(-1, k * q, n), matrices.reshape(n, k * q, k * q), tol.NEGLIGIBLE)
        return system

    def _correlations(self, residuals: Residuals, first: Array, second: Array) -> Array:
        """(pairs, n, f - 1, f - 1) the correlations between the two units' contrasts."""
        mu, kernel = residuals.mu, _kernel(self.scores, self.sign)
        if len(mu) == 2:
            # The covariance of a 2 x 2 table is the root of a quadratic.
            one, other = mu[0, first] * mu[1, second], mu[1, first] * mu[0, second]
            excess = self.parameters()["odds_ratio"] - 1
            root = np.sqrt(1 + 2 * excess * (one + other) + (excess * (one - other)) ** 2)
            rho = 2 * excess * np.sqrt(one * other) / (1 + excess * (one + other) + root)
            return np.asarray(rho * residuals.block.present[second])[..., None, None]
        shape = (len(mu), len(first), mu.shape[-1])
        u, v = _scalings(kernel, mu[:, first].reshape(len(mu), -1), mu[:, second].reshape(len(mu), -1))
        left = residuals.contrasts[:, :, first] * u.reshape(shape)
        right = (residuals.contrasts[:, :, second] * v.reshape(shape)).reshape(len(left), len(mu), -1)
        return np.asarray(np.einsum("capn,dapn->cdpn", left, (kernel @ right).reshape(left.shape))).transpose(
            2, 3, 0, 1
        )


def _kernel(scores: Array, sign: int) -> Array:
    """A table with the wanted odds ratios, whose entries cannot overflow."""
    centred = scores - scores.mean()
    return np.asarray(np.exp(-np.minimum((centred[:, None] - sign * centred) ** 2 / 2, 200)))


def _scalings(kernel: Array, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Iterative proportional fitting: u and v such that each u_a kernel_ab v_b has these margins (f, m)."""
    rows, columns = np.ascontiguousarray(rows), np.ascontiguousarray(columns)
    u, v, sums = np.empty_like(rows), columns.copy(), np.empty_like(rows)
    for _ in range(250):
        for _ in range(8):
            np.divide(rows, np.dot(kernel, v, sums), u)
            np.divide(columns, np.dot(kernel.T, u, v), v)
        if not np.abs(kernel @ v / sums - 1).max() > tol.SOLVED:
            break
    return u, v


def _by_pair(blocks: Blocks, f: int) -> Array:
    """(f, f, tables) one for each pair of units that occurs; pooled where they would be too many or too thin."""
    units = max(int(block.unit.max()) for block in blocks) + 1
    if units > _MOST_UNITS:
        return _pooled(blocks, f)
    counts = np.zeros((f, f, units * units))
    for block in blocks:
        first, second = np.triu_indices(len(block.y), 1)
        cell = (block.y[first], block.y[second], block.unit[first] * units + block.unit[second])
        weight = block.present[second] * block.weight
        np.add.at(counts.ravel(), np.ravel_multi_index(cell, counts.shape).ravel(), weight.ravel())
    counts = counts.compress(counts.any((0, 1)), -1)
    return counts if counts.sum() >= _CLUSTERS_PER_TABLE * counts.shape[-1] else _pooled(blocks, f)


def _pooled(blocks: Blocks, f: int) -> Array:
    """(f, f, 1) every pair of units, in both orders."""
    table = np.zeros((f, f))
    for block in blocks:
        counts = (block.evidence(f) & block.present).sum(1)
        table += (counts * block.weight) @ counts.T - np.diag(counts @ block.weight)
    return table[..., None]


def _fit(counts: Array, scores: Array, sign: int) -> tuple[float, Array]:
    """The tables' log-likelihood with their margins fitted, and the sum (f, f) of observed less expected."""
    kernel = _kernel(scores, sign)
    u, v = _scalings(kernel, counts.sum(1), counts.sum(0))
    expected = u[:, None] * kernel[..., None] * v
    return float(special.xlogy(counts, expected).sum()), (counts - expected).sum(-1)


def _even_scores(counts: Array) -> tuple[Array, int]:
    """The uniform association model: the score equation of the one log odds ratio falls as it rises."""
    steps = np.arange(len(counts), dtype=float)

    def excess(step: float, sign: int) -> float:
        return float(sign * steps @ _fit(counts, step * steps, sign)[1] @ steps)

    sign = 1 if excess(0, 1) > 0 else -1
    if excess(0, sign) < tol.SINGULAR:
        return 0 * steps, 1
    # Fitting slows down as the ratio grows, so the bracket is widened from below.
    for low, high in pairwise(_REACH * np.array([0, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])):
        if excess(high, sign) < 0:
            return optimize.brentq(excess, low, high, (sign,), xtol=tol.SINGULAR) * steps, sign
    return _REACH * steps, sign


def _free_scores(counts: Array) -> tuple[Array, int]:
    """The row-column model with one set of scores, started from the leading departures from independence."""
    f = len(counts)

    def loss(scores: Array, sign: int) -> tuple[float, Array]:
        llf, excess = _fit(counts, scores, sign)
        return -llf, -sign * (excess + excess.T) @ scores

    llf, excess = _fit(counts, np.zeros(f), 1)
    root = np.sqrt(np.maximum((counts.sum((0, 2)) + counts.sum((1, 2))) / 2, tol.ROUNDING))
    sizes, axes = np.linalg.eigh((excess + excess.T) / 2 / np.outer(root, root))
    best = (-llf - tol.SINGULAR, np.zeros(f), 1)
    for i in sorted({f - 1, f - 2, 0}, reverse=True):
        sign = 1 if sizes[i] > 0 else -1
        start = np.sqrt(abs(sizes[i])) * axes[:, i] / root
        start = (start - start.min()) * min(1, 0.9 * _REACH / max(np.ptp(start), tol.UNDERFLOW))
        found = optimize.minimize(
            loss,
            start + (_REACH - start.max()) / 2,
            (sign,),
            "L-BFGS-B",
            jac=True,
            bounds=[(0, _REACH)] * f,
            options={"ftol": 0, "gtol": tol.SOLVED, "maxfun": 200},
        )
        if found.fun < best[0] - tol.ROUNDING:
            best = (found.fun, found.x, sign)
    return best[1], best[2]
