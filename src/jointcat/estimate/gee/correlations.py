"""Exchangeable, AR(1) and unstructured working correlations.

Each is fitted by least squares to the products of residuals over all pairs of units in a cluster, divided by
the mean squared residual. There is no correction for degrees of freedom.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
from scipy import fft, optimize

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.estimate.gee.residuals import Contrasts, Residuals
from jointcat.estimate.gee.working import IndefiniteError, Working, whiten

_LEAST = 1e-3
"""Less variance than this, of one residual given the others, counts as singular."""
_RETREAT = 0.8
"""An indefinite matrix is moved back to this share of the way from independence to singularity."""


@dataclass(frozen=True)
class Correlation(Working):
    """The first `linked` contrasts each follow one correlation matrix over the units; others are independent."""

    iterated: ClassVar[bool] = True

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
                [self._products(values, block), self._products(block.present[None] * 1.0, block)]
            )
            squares += np.einsum("cqn,cqn->n", values, values) @ block.weight
            count += block.present.sum(0) @ block.weight
        return replace(self, rho=self._fitted(sums[0] * count / squares, sums[1].round()))

    def whitened(self, residuals: Residuals) -> Array:
        system = residuals.system()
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
        return np.asarray((values.sum(1) ** 2 - (values**2).sum(1)).sum(0) @ block.weight / 2)

    def _whiten(self, values: Array, block: Block) -> None:
        if not min(1 - self.rho, 1 + (self.largest - 1) * self.rho) >= _LEAST:
            raise IndefiniteError
        size = block.present.sum(0)
        share = (1 - np.sqrt((1 - self.rho) / (1 + (size - 1) * self.rho))) / size
        common = share * values.sum(2, keepdims=True)
        values -= common if size.min() == len(block.y) else common * block.present
        values *= 1 / np.sqrt(1 - self.rho)


@dataclass(frozen=True)
class Autoregressive(Correlation):
    """rho to the power of the number of steps between two units. Costs q log q."""

    span: int
    """The most steps from a cluster's first unit to its last."""

    def weakened(self) -> Self:
        return replace(self, rho=np.asarray(np.copysign(_RETREAT, self.rho)))

    def _products(self, values: Array, block: Block) -> Array:
        place = block.unit - block.unit[0]
        longest, cluster = int(place.max()), np.nonzero(block.present)[1]
        series = np.zeros((len(values), len(block.weight), longest + 1))
        series[:, cluster, place[block.present]] = values[:, block.present]
        length = 2 * fft.next_fast_len(longest + 1, real=True)
        power = block.weight @ (np.abs(fft.rfft(series, length)) ** 2).sum(0)
        return np.pad(fft.irfft(power, length)[1 : longest + 1], (0, self.span - longest))

    def _fitted(self, products: Array, pairs: Array) -> Array:
        lag = np.flatnonzero(pairs) + 1
        products, pairs = products[lag - 1], pairs[lag - 1]

        def slope(rho: float) -> float:
            return float((lag * rho ** (lag - 1)) @ (pairs * rho**lag - products))

        # The sum of squares can have several minima. With even lags alone, the sign is not determined.
        grid = np.tanh(np.linspace(-6 if (lag % 2).any() else 0, 6, 200))
        powers = grid[:, None] ** lag
        best = int((powers**2 @ pairs - 2 * powers @ products).argmin())
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        inside = slope(low) < 0 < slope(high)
        return np.asarray(optimize.brentq(slope, low, high, xtol=1e-15) if inside else grid[best])

    def _whiten(self, values: Array, block: Block) -> None:
        if not 1 - abs(self.rho) >= _LEAST:
            raise IndefiniteError
        powers = np.r_[0, self.rho ** np.arange(1, self.span + 1)]
        carried = powers[np.diff(block.unit, axis=0) * block.present[1:]]
        values[:, :, 1:] -= carried * values[:, :, :-1]
        values[:, :, 1:] /= np.sqrt(1 - carried**2)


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
