"""The estimating equations of one study under one working structure, and the checks that they suit it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self, get_args

import numpy as np

from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.clusters import BLOCK_CELLS, Block, Blocks
from jointcat.data.keys import MAX_UNITS
from jointcat.data.study import Study
from jointcat.errors import DataError, LimitError, ModelError, listing
from jointcat.estimate.firth import firth
from jointcat.estimate.gee.correlations import Autoregressive, Exchangeable, Nested, Unstructured
from jointcat.estimate.gee.odds_ratios import LocalOddsRatios
from jointcat.estimate.gee.residuals import Contrasts, Residuals, ranked, rotated, sequential
from jointcat.estimate.gee.working import Working
from jointcat.model.margins import Margins
from jointcat.model.shape import median, shape_of, time_gaps

WorkingName = Literal["independence", "exchangeable", "nested", "ar1", "unstructured", "odds-ratio"]
MAX_UNSTRUCTURED = 100
_MOST_WORK = 4e10
"""Roughly the floating-point operations in one iteration; this many take some seconds."""
_MOST_STEPS_PER_RESPONSE = 6


@dataclass(frozen=True)
class Equations:
    """The sum over clusters of D' V^-1 (y - mu) = 0."""

    margins: Margins
    blocks: Blocks
    """Every unit has a response, or is padding."""
    working: Working

    @classmethod
    def of(cls, study: Study, margins: Margins, working: str, blocks: Blocks | None = None) -> Self:
        """The equations on the study's own blocks or on these, once the structure is known to suit the data."""
        require_choice("working", working, get_args(WorkingName))
        k, pieces = margins.cuts, list[Block]()
        for block in blocks or study.blocks:
            # A study prepared for a chain or for dropout has rows for its gaps.
            block = block if block.y.min() >= 0 else block.keeping(block.observed)
            if study.units is None or (working == "ar1" and not study.units.ordered):
                block = replace(block, unit=np.arange(len(block.y))[:, None] * block.present)
            # The numbers that each unit needs in memory.
            width = k * (margins.size + k + 2)
            if working == "odds-ratio":
                width += len(block.y) * (k + 1) ** 2
            elif working == "unstructured":
                width += k * int(_spans(block).max()) // len(block.y)
            pieces += block.split(16 * BLOCK_CELLS / width)
        return cls(margins, tuple(pieces), _structure(study, margins, tuple(pieces), working))

    @property
    def independent(self) -> "Equations":
        """The same equations under independence."""
        return replace(self, working=Working())

    def residuals(self, theta: Array) -> Iterator[Residuals]:
        """Block by block."""
        return (Residuals.at(self.margins, theta, block, self.working.contrasts) for block in self.blocks)

    def sums(self, theta: Array) -> tuple[Array, Array, float]:
        """The information (size, size), the equations' value (size,), and the quasi-likelihood.

        The last two have any penalty.
        """
        total, quasi = np.zeros((len(theta) + 1, len(theta) + 1)), 0.0
        for residuals in self.residuals(theta):
            system, weight = self.working.whitened(residuals), residuals.block.weight
            if (weight != 1).any():
                system *= np.sqrt(weight)
            rows = system.reshape(len(system), -1)
            total += rows @ rows.T
            quasi += residuals.quasi_likelihood
        penalty, slopes = self.penalty(theta)
        return total[:-1, :-1], total[:-1, -1] + slopes, quasi + penalty

    def penalty(self, theta: Array) -> tuple[float, Array | float]:
        """Firth's penalty and its gradient, or zeros."""
        return firth(self.margins, theta, self.blocks) if self.margins.penalised else (0.0, 0.0)


def _spans(block: Block) -> Array:
    """(n,) the steps from each cluster's first unit to its last."""
    result: Array = block.unit.max(0) - block.unit[0]
    return result


def require_affordable(margins: Margins, blocks: Blocks, working: str) -> None:
    """Refuse equations that would take too long to solve."""
    k, size = margins.cuts, margins.size
    q, n = np.array([block.y.shape for block in blocks], float).T
    if q @ n * k * (size**2 + 30 * size) > 10 * _MOST_WORK:
        raise LimitError(
            f"GEE with {size} coefficients and {k + 1} levels is too costly on {q @ n:,.0f} responses. Group "
            "the levels or drop terms."
        )
    # Pairs of units are joined by array operations, which are far slower than the matrix algebra.
    pairs = q * (q - 1) * (300 if k == 1 else 1000 * (k + 1) + 100 * k**2)
    if working == "odds-ratio" and n @ (pairs + (q * k) ** 3 + 10 * size * (q * k) ** 2) > _MOST_WORK:
        raise LimitError(
            f"working='odds-ratio' is too costly here: {n.sum():,.0f} distinct clusters of up to {q.max():.0f} "
            f"units with {k + 1} levels each need a matrix of up to {q.max() * k:,.0f} rows. Use "
            "'exchangeable' or 'ar1', whose cost is linear in the number of units."
        )


def _structure(study: Study, margins: Margins, blocks: Blocks, working: str) -> Working:
    """The structure, with no correlation yet."""
    if working == "independence":
        return Working()
    largest, ordered = max(round(b.count.sum(0).max()) for b in blocks), margins.kind != "nominal"
    if largest < 2:
        raise ModelError(
            f"Every cluster of {listing(study.spec.cluster)} has one response, so there is no working "
            "association to estimate. Check cluster=, or use working='independence'."
        )
    if study.sampling and study.sampling.uneven:
        raise ModelError(
            "The survey weights vary within clusters, where any correlation would bias the estimates. Use "
            "working='independence'."
        )
    if study.counted and working not in ("exchangeable", "nested"):
        raise ModelError(
            "The trials of a row are exchangeable. Use working='independence', 'exchangeable' or 'nested'."
        )
    if working == "odds-ratio":
        named = study.units is not None and not study.spec.group
        return LocalOddsRatios.of(blocks, margins.levels, ordered=ordered or margins.cuts == 1, named=named)
    kind: Contrasts = ranked if ordered else partial(rotated, study.level_counts)
    kind, linked = sequential if margins.cuts == 1 else kind, 1 if ordered else margins.cuts
    shape = shape_of(study)
    if working == "nested":
        if shape.groups < 2 or shape.longest < 2:
            raise ModelError(
                "working='nested' needs group= (--group), with two groups in some cluster and two responses in "
                "some group. Otherwise use 'exchangeable'."
            )
        return Nested(kind, linked, np.zeros(2), largest)
    if working == "ar1" and shape.longest < 2:
        raise ModelError("No group has two responses for working='ar1' to link. Use 'exchangeable'.")
    if working == "ar1" and study.needs.real_time:
        return Autoregressive.of(kind, linked, blocks, median(*time_gaps(study)))
    if working == "exchangeable" or (study.units is None and largest == 2 and not study.spec.group):
        return Exchangeable(kind, linked, np.zeros(()), largest)
    if working == "unstructured" and study.spec.group:
        raise ModelError("working='unstructured' cannot tell the groups' units apart. Use 'nested' or 'ar1'.")
    if study.units is None:
        raise ModelError(
            f"working='{working}' needs unit= (--unit): the column that tells a cluster's rows apart."
            + (" Or give their times with time= (--time)." if working == "ar1" else "")
        )
    if working == "ar1":
        if not study.units.ordered and shape.longest > 2:
            raise DataError(
                f"working='ar1' needs units in order, but '{study.spec.unit}' holds text: "
                f"{listing(study.units.values)}. Use numbers, dates or an ordered categorical, or stack with "
                "ordered=True (--ordered)."
            )
        _require_regular(study, blocks)
        return Autoregressive.of(kind, linked, blocks, None)
    if len(study.units) > MAX_UNSTRUCTURED:
        raise LimitError(
            f"working='unstructured' has a correlation for each pair of the {len(study.units)} values of "
            f"'{study.spec.unit}', and the limit is {MAX_UNSTRUCTURED} values. Use 'exchangeable' or 'ar1'."
        )
    return Unstructured(kind, linked, np.zeros(()), study.units.values)


def _require_regular(study: Study, blocks: Blocks) -> None:
    """Refuse units, such as each cluster's own dates, whose order gives lags no meaning."""
    steps = sum((_spans(block) + 1) @ block.weight for block in blocks)
    longest = max(int(_spans(block).max()) for block in blocks)
    if steps > _MOST_STEPS_PER_RESPONSE * study.level_counts.sum() or longest >= MAX_UNITS:
        raise DataError(
            f"working='ar1' counts a step for every value of '{study.spec.unit}', and most of these are gaps in "
            "most clusters. If each cluster has its own dates, give them with time= (--time)."
        )
