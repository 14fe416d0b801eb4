"""What a model check counts: responses by unit, pairs, runs of three units, and affected units per cluster.

Responses come as indicators or as probabilities `p` (f, q, n), which are 0 where a unit has no response.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, product
from math import comb
from typing import Any, Self

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks, responses
from jointcat.data.study import Study
from jointcat.data.survey import summed
from jointcat.data.times import gap_bands
from jointcat.model.shape import shape_of

MOST_NAMED = 32
MOST_RATIOS = 2000
LAGS = (1, 2, 3, 5, 10, 20, 50, 100)
_CELLS = 2**20
_MOST_APART = 64
_MOST_CROSSED = 4
"""With more levels, only runs of equal ones are counted."""


@dataclass(frozen=True)
class Layout:
    """How pairs and runs are grouped: by their `"units"`, by their `"lag"`, by `"kind"`, or `"all"` together.

    The kinds are those of data with groups or times: pairs within a group, by their distance, and between groups.
    """

    f: int
    units: tuple[Any, ...] | None
    largest: int
    grouping: str
    pairs: tuple[Any, ...]
    """For each group its two unit codes, its lag, or None."""
    runs: tuple[int | None, ...]
    """For each group of three units in a row its first unit's code, or None for all runs together."""
    edges: Array | None = None
    """The longest distance of each kind of pair within a group, where units have distances."""
    trials: bool = False
    """Whether a row's count is a number of responses, and not a weight."""

    @classmethod
    def of(cls, study: Study) -> Self:
        """The finest grouping that gives tables of a readable size."""
        return replace(cls._grouped(study), trials=bool(study.spec.trials))

    @classmethod
    def _grouped(cls, study: Study) -> Self:
        f, largest = len(study.levels), max(int(block.observed.sum(0).max()) for block in study.blocks)
        largest = max(largest, 2) if study.spec.trials else largest
        units = study.units.values if study.units else None
        if largest > 1 and (study.spec.group or study.spec.time):
            shown = units if len(units or ()) <= MOST_NAMED else None
            labels, edges = _kinds(study)
            return cls(f, shown, largest, "kind", labels, (), edges)
        count, places = len(units or ()), sum(len(block.weight) for block in study.blocks)
        few = 0 < count <= MOST_NAMED and comb(count, 2) * (f - 1) ** 2 <= MOST_RATIOS
        # Units that few clusters share, such as each one's own dates, line up with nothing.
        shared = few or study.needs.dropout or count * places <= 6 * responses(study.blocks)
        ordered = bool(study.units and study.units.ordered and shared)
        runs = () if not ordered or largest < 3 else tuple(range(count - 2)) if few else (None,)
        if few or largest < 2:
            return cls(f, units, largest, "units", tuple(combinations(range(count * few), 2)), runs)
        if ordered:
            return cls(f, units, largest, "lag", tuple(lag for lag in LAGS if lag < count), runs)
        return cls(f, units if shared else None, largest, "all", (None,), runs)

    @property
    def labels(self) -> list[Any]:
        """What each group of pairs is called."""
        if self.grouping == "units" and self.units:
            return [(self.units[a], self.units[b]) for a, b in self.pairs]
        return [f"{lag} apart" if self.grouping == "lag" else lag or "all" for lag in self.pairs]

    @property
    def triples(self) -> Array:
        """(cells, 3) the levels of a run that are counted; only equal ones where there are many levels."""
        above = range(1, self.f)
        return np.array(
            list(product(above, repeat=3)) if self.f <= _MOST_CROSSED else [(a, a, a) for a in above]
        )

    def pieces(self, blocks: Blocks) -> Iterator[Block]:
        """The blocks, cut so that the tables of their clusters fit in memory."""
        each = len(self.pairs) * self.f**2 + 4 * len(self.triples) * len(self.runs) + len(self.units or ())
        cells = _CELLS / max(1, self.f / 16)  # no more than the fit itself needs with many levels
        for block in blocks:
            yield from block.split(cells * len(block.y) / (each + len(block.y) * self.f))

    def indicators(self, block: Block) -> Array:
        """The observed responses as `p`."""
        result: Array = block.evidence(self.f) * (block.observed * block.count)
        return result

    def _grid(self, p: Array, block: Block) -> Array:
        """(units, f, n) from positions to the units' own places."""
        return by_unit(p, block, len(self.units or ())).transpose(1, 0, 2)

    def margins(self, p: Array, block: Block) -> Array:
        """(units or 1, f) summed over the clusters."""
        unit, count = (block.unit, len(self.units)) if self.units else (0 * block.unit, 1)
        alike = (unit == unit[:, :1]).all()
        unit, p = (unit[:, 0], p @ block.weight) if alike else (unit, p * block.weight)
        return np.column_stack([np.bincount(unit.ravel(), a.ravel(), count) for a in p])

    def pair_tables(self, p: Array, block: Block) -> Array:
        """(groups, f, f, n) each cluster's pairs by their two levels."""
        if not self.pairs:
            return np.zeros((0, len(p), len(p), p.shape[2]))
        if self.grouping in ("all", "kind"):
            # A row of trials has pairs of its own, and a weighted response has none.
            alone = np.einsum("aqn,bqn->abn", p, p / np.maximum(block.count, 1) if self.trials else p)
            everyone = (p.sum(1)[:, None] * p.sum(1) - alone) / 2
            if self.grouping == "all":
                return np.asarray(everyone[None])
            within = (np.einsum("aqn,bqn->abn", p, block.group_sums(p)) - alone) / 2
            kinds = [within] if self.edges is None else self._by_distance(p, block)
            return np.stack([*kinds, everyone - within][: len(self.pairs)])
        grid = self._grid(p, block)
        if self.grouping == "lag":
            return np.stack([np.einsum("kan,kbn->abn", grid[:-lag], grid[lag:]) for lag in self.pairs])
        first, second = np.array(self.pairs).T
        tables: Array = grid[first, :, None] * grid[second, None]
        return tables

    def pair_totals(self, p: Array, block: Block) -> Array:
        """(groups, f, f) `pair_tables` summed over the clusters."""
        if self.grouping != "units" or not self.pairs:
            return np.asarray(self.pair_tables(p, block) @ block.weight)
        grid, (first, second) = self._grid(p, block), np.array(self.pairs).T
        rows = grid.reshape(-1, grid.shape[2])
        return np.asarray((rows * block.weight) @ rows.T).reshape(grid.shape[:2] * 2)[first, :, second]

    def _by_distance(self, p: Array, block: Block) -> list[Array]:
        assert self.edges is not None
        tables = np.zeros((len(self.edges), len(p), len(p), p.shape[2]))
        for offset, distance, paired in _distances(block):
            kind = np.where(paired, np.searchsorted(self.edges, distance), -1)
            for k in np.unique(kind[paired]):
                tables[k] += np.einsum("aqn,bqn->abn", p[:, :-offset] * (kind == k), p[:, offset:])
            if (tied := paired & (distance == 0)).any():
                # Neither of two responses at one time is the first.
                own = np.einsum("aqn,bqn->abn", p[:, :-offset] * tied, p[:, offset:])
                tables[0] += (own.swapaxes(0, 1) - own) / 2
        return list(tables)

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

    def run_totals(self, p: Array, block: Block) -> Array:
        """(4, groups, cells) `run_tables` summed over the clusters."""
        if not self.runs or self.f > _MOST_CROSSED:
            return np.asarray(self.run_tables(p, block) @ block.weight)
        grid, (a, b, c) = self._grid(p, block).copy(), self.triples.T
        grid[:, 0] = grid.sum(1)  # the lowest level is not counted, so its place serves for any level
        ahead = (grid[:-2, :, None] * (grid[1:-1] * block.weight)[:, None]).reshape(
            len(grid) - 2, self.f**2, -1
        )
        cells = (ahead @ grid[2:].mT).reshape(-1, *[self.f] * 3)
        totals = np.stack([cells[:, a, b, c], cells[:, a, b, 0], cells[:, 0, b, c], cells[:, 0, b, 0]])
        return totals.sum(1, keepdims=True) if self.runs == (None,) else totals


def by_unit(values: Array, block: Block, count: int) -> Array:
    """(k, count, n) from values (k, q, n) that are 0 without a response, in clusters that have no unit twice."""
    if len(block.y) == count and (block.unit == np.arange(count)[:, None]).all():
        return values
    grid, (k, i) = np.zeros((len(values), count, len(block.weight))), np.nonzero(block.observed)
    grid[:, block.unit[k, i], i] = values[:, k, i]
    return grid


def _distances(block: Block) -> Iterator[tuple[int, Array, Array]]:
    """For offsets between positions, the distances (q - offset, n), and which of them join units of one group."""
    place, position = block.columns.get("time", block.unit), block.place_in_group
    for offset in range(1, min(position.max(), _MOST_APART) + 1):
        yield offset, np.abs(place[offset:] - place[:-offset]), position[offset:] >= offset


def _kinds(study: Study) -> tuple[tuple[str, ...], Array | None]:
    """The labels of the kinds of pairs, and the edges between the distances, which about double."""
    spec, shape = study.spec, shape_of(study)
    between = ("different groups",) if shape.groups > 1 else ()
    if shape.longest < 3 or not (spec.time or shape.ordered) or spec.trials:
        return ("same group" if spec.group else "all", *between), None
    distances = np.concatenate([d[paired] for block in study.blocks for _, d, paired in _distances(block)])
    edges, spans = gap_bands(distances)
    within, column = "same group, " if spec.group else "", f" in {spec.time}" if spec.time else ""
    return (*(f"{within}{span} apart{column}" for span in spans), *between), edges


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
                layout.pair_totals(p, block),
                layout.run_totals(p, block),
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


def log_errors(layout: Layout, study: Study, seen: Tally) -> tuple[Array, Array]:
    """Cluster-robust standard errors of the logs of the observed `ratios` and `quotients`."""

    def influence(block: Block) -> Array:
        p, total = layout.indicators(block), seen.pairs[..., None]
        pairs, runs = layout.pair_tables(p, block), layout.run_tables(p, block)
        rows = pairs.sum(2, keepdims=True)
        cell = pairs[:, 1:, 1:] / total[:, 1:, 1:]
        cell -= pairs[:, :, 1:].sum(1, keepdims=True) / total[:, :, 1:].sum(1, keepdims=True)
        cell -= rows[:, 1:] / total[:, 1:].sum(2, keepdims=True)
        cell += rows.sum(1, keepdims=True) / total.sum((1, 2), keepdims=True)
        run = np.einsum("rgcn,rgc->gcn", runs, np.reshape([1, -1, -1, 1], (4, 1, 1)) / seen.runs)
        return np.vstack([part.reshape(-1, len(block.weight)) for part in (cell, run)])

    with np.errstate(divide="ignore", invalid="ignore"):
        parts = ((block, influence(block)) for block in layout.pieces(study.blocks))
        errors = np.sqrt(summed(study.sampling, parts, diagonal=True)[1])
    above = seen.pairs[:, 1:, 1:]
    return errors[: above.size].reshape(above.shape), errors[above.size :].reshape(seen.runs.shape[1:])
