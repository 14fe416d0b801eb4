"""Each pair of named units against the fit, so that the verdict does not depend on how the units are labelled."""

from dataclasses import dataclass
from math import comb
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.diagnostics.tallies import by_unit
from jointcat.inference.record import Record

_MOST_UNITS = 300
_FEWEST_CLUSTERS = 10
_LEVEL = 0.05


class WorstPair(NamedTuple):
    """The largest squared z, its p-value after Bonferroni's adjustment, and the pairs that are clearly too alike."""

    statistic: float
    p_value: float
    pairs: tuple[tuple[Any, Any], ...]


@dataclass(frozen=True)
class UnitPairs:
    """Running sums over clusters, for the responses seen and for those drawn from the fit."""

    fit: Record
    sums: Array
    """(2, 3, units, units) of 1, of the products and of their squares."""

    @classmethod
    def of(cls, fit: Record) -> Self:
        """With no units where the clusters do not share any, or where groups or weights would confuse them."""
        study = fit.study
        count = len(study.units or ())
        count *= 2 < count <= _MOST_UNITS and not (study.spec.group or study.sampling)
        return cls(fit, np.zeros((2, 3, count, count)))

    @property
    def count(self) -> int:
        """The number of pairs."""
        return comb(self.sums.shape[-1], 2)

    def add(self, block: Block, residuals: Array, *, drawn: bool) -> None:
        """Count a block's clusters by their weights, with the residuals (m, q, n) of scores of their levels."""
        if not self.count:
            return
        wide = np.concatenate(
            [block.observed[None], residuals[:1] if self.fit.model.shape.ordinal else residuals]
        )
        wide = by_unit(wide, block, self.sums.shape[-1])
        squares = (wide[1:, None] * wide[1:]).reshape(-1, *wide.shape[1:])
        for total, x in zip(self.sums[int(drawn)], (wide[:1], wide[1:], squares), strict=True):
            total += ((x * block.weight) @ x.mT).sum(0)

    def test(self, copies: float) -> WorstPair | None:
        """None if no pair is common. There are at least `copies` draws for each cluster that was seen."""
        first, second = np.nonzero(np.triu(self.sums[0, 0] >= _FEWEST_CLUSTERS, 1))
        if not len(first) or self.fit.study.units is None:
            return None
        n, products, squares = self.sums[:, :, first, second].swapaxes(0, 1)
        # The larger of the two variances keeps a skewed product of rare events within the normal's tail.
        variance = (squares - products**2 / n).max(0) * (1 + 1 / copies)
        z = (products[0] - products[1]) / np.sqrt(np.maximum(variance, tol.UNDERFLOW))
        p, units = 2 * special.ndtr(-np.abs(z)) * len(z), self.fit.study.units.values
        alike = [(units[first[i]], units[second[i]]) for i in np.argsort(-z) if z[i] > 0 and p[i] < _LEVEL]
        return WorstPair(float((z**2).max()), float(min(p.min(), 1)), tuple(alike))
