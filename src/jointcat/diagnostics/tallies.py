"""What a model check counts: responses by unit, pairs, runs of three units, and affected units per cluster.

Responses come as indicators or as probabilities `p` (f, q, n), which are 0 where a unit has no response.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import comb
from typing import Any, Self

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.data.study import Study

MOST_NAMED = 32
MOST_RATIOS = 2000
LAGS = (1, 2, 3, 5, 10, 20, 50, 100)
_CELLS = 2**22


@dataclass(frozen=True)
class Layout:
    """How pairs and runs are grouped: by their `"units"`, by their `"lag"`, or `"all"` together."""

    f: int
    units: tuple[Any, ...] | None
    largest: int
    grouping: str
    pairs: tuple[Any, ...]
    """For each group its two unit codes, its lag, or None."""
    runs: tuple[int | None, ...]
    """For each group of three units in a row its first unit's code, or None for all runs together."""

    @classmethod
    def of(cls, study: Study) -> Self:
        """The finest grouping that gives tables of a readable size."""
        f, largest = len(study.levels), max(int(block.observed.sum(0).max()) for block in study.blocks)
        units = study.units.values if study.units else None
        count, places = len(units or ()), sum(len(block.weight) for block in study.blocks)
        few = 0 < count <= MOST_NAMED and comb(count, 2) * (f - 1) ** 2 <= MOST_RATIOS
        # Units that few clusters share, such as each one's own dates, line up with nothing.
        shared = (
            few or study.needs.dropout or count * places <= 6 * sum(block.y.size for block in study.blocks)
        )
        ordered = bool(study.units and study.units.ordered and shared)
        runs = () if not ordered or largest < 3 else tuple(range(count - 2)) if few else (None,)
        if few or largest < 2:
            return cls(f, units, largest, "units", tuple(combinations(range(count * few), 2)), runs)
        if ordered:
            return cls(f, units, largest, "lag", tuple(lag for lag in LAGS if lag < count), runs)
        return cls(f, units if shared else None, largest, "all", (None,), runs)

    @property
    def triples(self) -> Array:
        """(cells, 3) the levels of a run that are counted; only equal ones where there are many levels."""
        above = range(1, self.f)
        return np.array(list(product(above, repeat=3)) if self.f <= 4 else [(a, a, a) for a in above])

    def pieces(self, blocks: Blocks) -> Iterator[Block]:
        """The blocks, cut so that the tables of their clusters fit in memory."""
        each = len(self.pairs) * self.f**2 + 4 * len(self.triples) * len(self.runs) + len(self.units or ())
        for block in blocks:
            yield from block.split(_CELLS * len(block.y) / (each + len(block.y) * self.f))

    def indicators(self, block: Block) -> Array:
        """The observed responses as `p`."""
        result: Array = (block.evidence(self.f) & block.observed).astype(float)
        return result

    def _grid(self, p: Array, block: Block) -> Array:
        """(units, f, n) from positions to the units' own places."""
        count = len(self.units or ())
        if len(block.y) == count and block.present.all():
            return p.transpose(1, 0, 2)
        grid, (k, i) = np.zeros((count, self.f, p.shape[2])), np.nonzero(block.present)
        grid[block.unit[k, i], :, i] = p[:, k, i].T
        return grid

    def margins(self, p: Array, block: Block) -> Array:
        """(units or 1, f) summed over the clusters."""
        unit, count = (block.unit, len(self.units)) if self.units else (0 * block.unit, 1)
        return np.column_stack([np.bincount(unit.ravel(), (a * block.weight).ravel(), count) for a in p])

    def pair_tables(self, p: Array, block: Block) -> Array:
        """(groups, f, f, n) each cluster's pairs by their two levels."""
        if not self.pairs:
            return np.zeros((0, self.f, self.f, p.shape[2]))
        if self.grouping == "all":
            total = p.sum(1)
            halved: Array = (total[:, None] * total - np.einsum("aqn,bqn->abn", p, p))[None] / 2
            return halved
        grid = self._grid(p, block)
        if self.grouping == "lag":
            return np.stack([np.einsum("kan,kbn->abn", grid[:-lag], grid[lag:]) for lag in self.pairs])
        first, second = np.array(self.pairs).T
        tables: Array = grid[first, :, None] * grid[second, None]
        return tables

    def run_tables(self, p: Array, block: Block) -> Array:
        """(4, groups, cells, n) each cluster's runs that show levels (a, b, c), (a, b, .), (., b, c), (., b, .)."""
        if not self.runs:
            return np.zeros((4, 0, len(self.triples), p.shape[2]))
        grid, (a, b, c) = self._grid(p, block), self.triples.T
        seen = grid.sum(1, keepdims=True)
        first, middle, last = grid[:-2, a], grid[1:-1, b], grid[2:, c]
        ends = [(first, last), (first, seen[2:]), (seen[:-2], last), (seen[:-2], seen[2:])]
        tables = (before * middle * after for before, after in ends)
        return np.stack([t.sum(0, keepdims=True) if self.runs == (None,) else t for t in tables])


@dataclass(frozen=True)
class Tally:
    """Observed or expected numbers, summed over clusters. The shapes are those of `Layout`'s tables."""

    margins: Array
    pairs: Array
    runs: Array
    counts: Array
    """Clusters by their number of responses above the lowest level."""

    @classmethod
    def of(cls, layout: Layout, blocks: Blocks) -> Self:
        """The numbers that the blocks' responses show."""
        size = max(layout.largest, len(layout.units or ())) + 1
        totals: list[Any] = [0.0] * 4
        for block in layout.pieces(blocks):
            p = layout.indicators(block)
            own = (
                layout.margins(p, block),
                layout.pair_tables(p, block) @ block.weight,
                layout.run_tables(p, block) @ block.weight,
                np.bincount((block.y > 0).sum(0), block.weight, size),
            )
            totals = [total + part for total, part in zip(totals, own, strict=True)]
        return cls(*totals)


def ratios(pairs: Array) -> Array:
    """(groups, f - 1, f - 1) the dependence ratios of tables (groups, f, f); NaN where a margin is empty."""
    with np.errstate(divide="ignore", invalid="ignore"):
        apart = pairs.sum(2, keepdims=True) * pairs.sum(1, keepdims=True) / pairs.sum((1, 2), keepdims=True)
        result: Array = (pairs / apart)[:, 1:, 1:]
    return result


def quotients(runs: Array) -> Array:
    """(groups, cells) tau123 / (tau12 tau23), which is 1 in a first-order chain of like clusters."""
    with np.errstate(divide="ignore", invalid="ignore"):
        result: Array = runs[0] * runs[3] / (runs[1] * runs[2])
    return result


def log_errors(layout: Layout, blocks: Blocks, seen: Tally) -> tuple[Array, Array]:
    """Cluster-robust standard errors of the logs of the observed `ratios` and `quotients`."""

    def shares(own: Array, total: Array, axis: int | tuple[int, ...]) -> Array:
        result: Array = own.sum(axis, keepdims=True) / total.sum(axis, keepdims=True)[..., None]
        return result

    by_pairs: Any = 0.0
    by_runs: Any = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for block in layout.pieces(blocks):
            p = layout.indicators(block)
            pairs, runs = layout.pair_tables(p, block), layout.run_tables(p, block) / seen.runs[..., None]
            cell, row, column, whole = (shares(pairs, seen.pairs, axis) for axis in ((), 1, 2, (1, 2)))
            by_pairs += (cell - row - column + whole)[:, 1:, 1:] ** 2 @ block.weight
            by_runs += (runs[0] - runs[1] - runs[2] + runs[3]) ** 2 @ block.weight
    return np.sqrt(by_pairs), np.sqrt(by_runs)
