"""Exchangeable, nested, AR(1) and unstructured working correlations.

Each is fitted by least squares to the products of residuals over all pairs of units in a cluster, divided by
the mean squared residual. There is no correction for degrees of freedom.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any, Self

import numpy as np
from scipy import optimize

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.estimate.gee.residuals import Contrasts, Residuals
from jointcat.estimate.gee.working import IndefiniteError, Working, whiten

_LEAST = 1e-3
"""Less variance than this, of one residual given the others, counts as singular."""
_MOST_APART = 100
"""AR(1) is fitted to the pairs that are at most so many responses apart."""
_MOST_LAGS = 2000
_RETREAT = 0.8
"""An indefinite matrix is moved back to this share of the way from independence to singularity."""


@dataclass(frozen=True)
class Correlation(Working):
    """The first `linked` contrasts each follow one correlation matrix over the units; others are independent."""

    kind: Contrasts
    linked: int
    rho: Array

    def contrasts(self, mu: Array) -> Array:
        return self.kind(mu)

    def estimated(self, residuals: Iterable[Residuals]) -> Self:
        sums: Any = 0.0
        squares = count = 0.0
        for part in residuals:
            block, values = part.block, part.values[: self.linked]
            sums += np.stack(
                [self._products(values, block), self._products(np.sqrt(block.count)[None], block)]
            )
            squares += np.einsum("cqn,cqn->n", values, values) @ block.weight
            count += block.count.sum(0) @ block.weight
        return replace(self, rho=self._fitted(sums[0] * count / squares, sums[1]))

    def whitened(self, residuals: Residuals, extra: Array | None = None) -> Array:
        system = residuals.system(extra)
        self._whiten(system[:, : self.linked], residuals.block)
        return system

    def parameters(self) -> dict[str, float]:
        return {"correlation": float(self.rho)}

    def _products(self, values: Array, block: Block) -> Array:
        """The sums of products of `values` (linked, q, n), over each class of pairs."""
        raise NotImplementedError

    def _fitted(self, products: Array, pairs: Array) -> Array:
        """The parameters from each class's sum of scaled products and its number of pairs."""
        return np.asarray(products / np.where(pairs > 0, pairs, np.nan))

    def _whiten(self, values: Array, block: Block) -> None:
        """Decorrelate `values` (p, linked, q, n) in place."""
        raise NotImplementedError


@dataclass(frozen=True)
class Exchangeable(Correlation):
    """One correlation for all pairs. Costs q."""

    largest: int

    def weakened(self) -> Self:
        return replace(self, rho=np.asarray(_RETREAT if self.rho > 0 else -_RETREAT / (self.largest - 1)))

    def _products(self, values: Array, block: Block) -> Array:
        totals = np.einsum("cqn,qn->cn", values, np.sqrt(block.count))
        return np.asarray((totals**2 - (values**2).sum(1)).sum(0) @ block.weight / 2)

    def _whiten(self, values: Array, block: Block) -> None:
        if not min(1 - self.rho, 1 + (self.largest - 1) * self.rho) >= _LEAST:
            raise IndefiniteError
        values *= 1 / np.sqrt(1 - self.rho)
        _remove_factor(values, np.sqrt(block.count), self.rho / (1 - self.rho))


@dataclass(frozen=True)
class Nested(Correlation):
    """`rho` holds one correlation between groups, and one within them. Costs q."""

    largest: int

    def weakened(self) -> Self:
        within = np.clip(self.rho[1], -_RETREAT / self.largest, _RETREAT)
        return replace(self, rho=np.array([np.clip(self.rho[0], min(within, 0), max(within, 0)), within]))

    def parameters(self) -> dict[str, float]:
        return {"correlation": float(self.rho[0]), "correlation_group": float(self.rho[1])}

    def _products(self, values: Array, block: Block) -> Array:
        scaled = values * np.sqrt(block.count)
        whole, by_group = (scaled.sum(1) ** 2).sum(0), (scaled * block.group_sums(scaled)).sum((0, 1))
        return np.asarray(np.stack([whole - by_group, by_group - (values**2).sum((0, 1))]) @ block.weight / 2)

    def _whiten(self, values: Array, block: Block) -> None:
        (between, within), root = self.rho, np.sqrt(block.count)
        size = block.group_sums(block.count) + ~block.present
        spread = 1 - within + size * (within - between)
        if not min(1 - within, spread[block.present].min()) >= _LEAST:
            raise IndefiniteError
        loads = root / np.sqrt(np.where(block.present, spread, 1))
        if not (1 + between * (loads**2).sum(0)).min() >= _LEAST:
            raise IndefiniteError
        means = block.group_sums(values * root) / size
        values[...] = (values - root * means) / np.sqrt(1 - within) + loads * means
        _remove_factor(values, loads, between)


def _remove_factor(values: Array, loads: Array, variance: Array) -> None:
    """Multiply (p, c, q, n) in place by the inverse root of I + variance x loads loads', for loads (q, n)."""
    squares = (loads**2).sum(0)
    share = (1 - 1 / np.sqrt(1 + variance * squares)) / squares
    values -= (share * np.einsum("pcqn,qn->pcn", values, loads))[:, :, None] * loads


@dataclass(frozen=True)
class Autoregressive(Correlation):
    """rho to the power of the lag between two units of a group. Costs q."""

    lags: Array
    """The classes of pairs, in steps or in median gaps."""
    gap: float | None
    """The median gap, where lags are in real time."""

    @classmethod
    def of(cls, kind: Contrasts, linked: int, blocks: Blocks, gap: float | None) -> Self:
        """The structure for these blocks, with no correlation yet."""
        lags = np.unique(
            np.concatenate([np.unique(lag[paired]) for b in blocks for _, lag, paired in _lags(b, gap)])
        )
        if len(lags) > _MOST_LAGS:
            lags = lags[np.linspace(0, len(lags) - 1, _MOST_LAGS).astype(int)]
        return cls(kind, linked, np.zeros(()), lags, gap)

    def weakened(self) -> Self:
        return replace(self, rho=np.asarray(np.copysign(_RETREAT, self.rho)))

    def parameters(self) -> dict[str, float]:
        return {"correlation": float(self.rho ** (1 / self.gap) if self.gap else self.rho)}

    def _products(self, values: Array, block: Block) -> Array:
        sums, middles = np.zeros(len(self.lags)), (self.lags[1:] + self.lags[:-1]) / 2
        for offset, lag, paired in _lags(block, self.gap):
            products = np.einsum("cqn,cqn->qn", values[:, offset:], values[:, :-offset]) * block.weight
            sums += np.bincount(np.searchsorted(middles, lag[paired]), products[paired], len(sums))
        return sums

    def _fitted(self, products: Array, pairs: Array) -> Array:
        """Where the correlation does not fade, far pairs would put rho far above that of neighbours.

        The equations would then magnify their noise, and have roots far from the truth. So rho stops where a
        residual, less what the one before predicts, would vary twice as much as the structure says.
        """
        near = self.lags <= max(1, self.lags[0])
        rho, neighbours = (
            self._least_squares(self.lags[own], products[own], pairs[own]) for own in (..., near)
        )
        low, high = (neighbours + np.array([-1, 1]) * np.sqrt(neighbours**2 + 3)) / 3
        return np.asarray(np.clip(rho, low, high))

    def _least_squares(self, lag: Array, products: Array, pairs: Array) -> Array:
        def slope(rho: float) -> float:
            return float((lag * rho ** (lag - 1)) @ (pairs * rho**lag - products))

        # The sum of squares can have several minima. Only odd whole lags determine a negative sign.
        signed = self.gap is None and (lag % 2).any()
        grid = np.tanh(np.linspace(-6 if signed else tol.NO_EFFECT, 6, 200))
        powers = grid[:, None] ** lag
        best = int((powers**2 @ pairs - 2 * powers @ products).argmin())
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        inside = slope(low) < 0 < slope(high)
        return np.asarray(optimize.brentq(slope, low, high, xtol=tol.ROOT) if inside else grid[best])

    def _whiten(self, values: Array, block: Block) -> None:
        if not 1 - abs(self.rho) >= _LEAST:
            raise IndefiniteError
        for _, lag, paired in islice(_lags(block, self.gap), 1):
            carried = self.rho ** np.where(paired, lag, 1) * paired
            values[:, :, 1:] -= carried * values[:, :, :-1]
            values[:, :, 1:] /= np.sqrt(1 - carried**2)


def _lags(block: Block, gap: float | None) -> Iterator[tuple[int, Array, Array]]:
    """For each offset between positions, the lags (q - offset, n), and which of them join units of one group."""
    place = block.columns["time"] / gap if gap else block.unit
    group = block.columns.get("group", block.present)
    for offset in range(1, min(len(place), _MOST_APART + 1)):
        paired = block.present[offset:] & (group[offset:] == group[:-offset])
        yield offset, place[offset:] - place[:-offset], paired


@dataclass(frozen=True)
class Unstructured(Correlation):
    """A correlation for each pair of named units; `rho` is their matrix, with NaN for a pair never seen."""

    units: tuple[Any, ...]

    def weakened(self) -> Self:
        lowest = np.linalg.eigvalsh(self._between())[0]
        return replace(self, rho=self.rho * _RETREAT / max(-lowest, 1))

    def parameters(self) -> dict[str, float]:
        return {
            f"correlation[{a},{b}]": float(self.rho[j, k])
            for (j, a), (k, b) in combinations(enumerate(self.units), 2)
            if not np.isnan(self.rho[j, k])
        }

    def _between(self) -> Array:
        return np.where(np.eye(len(self.units), dtype=bool), 0, np.nan_to_num(self.rho))

    def _products(self, values: Array, block: Block) -> Array:
        wide = np.zeros((len(values), len(self.units), len(block.weight)))
        wide[:, block.unit[block.present], np.nonzero(block.present)[1]] = values[:, block.present]
        return np.asarray(((wide * block.weight) @ wide.mT).sum(0))

    def _whiten(self, values: Array, block: Block) -> None:
        unit = np.where(block.present, block.unit, -1).T
        if (unit == unit[0]).all():
            unit = unit[:1]
        matrices = np.pad(self._between(), (0, 1))[unit[:, :, None], unit[:, None]] + np.eye(len(block.y))
        for contrast in values.swapaxes(0, 1):
            whiten(contrast, matrices, _LEAST)
