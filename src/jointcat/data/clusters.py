"""Rows to the frozen record of arrays that every fit works on: distinct clusters and their weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from jointcat.arrays import Array
from jointcat.data.design import Design

Memory = dict[str, Any] | None

BLOCK_CELLS = 16384
"""Units per block: a kernel's arrays then stay in the cache."""
_FEWEST_CLUSTERS = 16
_FREE_PADDING = 2048
"""So many units cost a kernel about as much as one more block does."""


@dataclass(frozen=True)
class Block:
    """n clusters of like size, padded at the end to q units. Clusters are always the last axis.

    Attributes
    ----------
    y : ndarray
        (q, n) observed level; -1 at a unit without a response, and 0 at padding.
    row : ndarray
        (q, n) the table row that each unit came from; -1 at padding.
    unit : ndarray
        (q, n) the unit's code, or its position where units have no names.
    weight : ndarray
        (n,) how often the cluster occurs.
    designs : dict of ndarray
        Standardised columns, each (p, q, n), under "margins" or an association parameter's name.
    columns : dict of ndarray
        Further values of the units, each (q, n): those of "offset", "time", "group", "count", "psu"
        and "crossed".
    memory : dict or None
        Where a kernel may keep what will speed up its next pass over these clusters.
    """

    y: Array
    row: Array
    unit: Array
    weight: Array
    designs: Mapping[str, Array]
    columns: Mapping[str, Array] = field(default_factory=dict)
    memory: Memory = None

    @property
    def offset(self) -> Array | None:
        """(q, n) what is added to the linear predictor."""
        return self.columns.get("offset")

    @property
    def count(self) -> Array:
        """(q, n) how many responses each unit stands for, within its cluster's `weight`; 0 at padding."""
        result: Array = self.present * self.columns.get("count", 1.0)
        return result

    @property
    def linked(self) -> Array:
        """(q - 1, n) whether a unit and the next are in one group."""
        group = self.columns.get("group")
        return self.present[1:] if group is None else self.present[1:] & (group[1:] == group[:-1])

    @property
    def present(self) -> Array:
        """(q, n) false at padding."""
        return self.row >= 0

    @property
    def observed(self) -> Array:
        """(q, n) true at a response."""
        return (self.row >= 0) & (self.y >= 0)

    @property
    def place_in_group(self) -> Array:
        """(q, n) 0, 1, ... along each group; 0 at padding."""
        position = np.arange(len(self.y))[:, None]
        opens = np.vstack([self.present[:1], ~self.linked])
        result: Array = position - np.maximum.accumulate(opens * position, axis=0)
        return result

    def group_sums(self, values: Array) -> Array:
        """Sum values over each group.

        Parameters
        ----------
        values : ndarray
            (..., q, n)

        Returns
        -------
        ndarray
            (..., q, n) at each unit, its group's sum.
        """
        (first, last), flat = self._group_ends, (*values.shape[:-2], self.y.size)
        running = values.cumsum(-2).reshape(flat)
        result: Array = (
            running.take(last, -1) - running.take(first, -1) + values.reshape(flat).take(first, -1)
        )
        return result

    @cached_property
    def _group_ends(self) -> tuple[Array, Array]:
        """(q, n) the flat positions of the first and the last unit of each unit's group."""
        (q, n), position = self.y.shape, np.arange(len(self.y))[:, None]
        closes = np.vstack([~self.linked, self.present[:1]])
        last = np.minimum.accumulate(np.where(closes, position, q)[::-1], axis=0)[::-1]
        return (position - self.place_in_group) * n + np.arange(n), last * n + np.arange(n)

    def evidence(self, n_levels: int) -> Array:
        """Mark the levels that agree with what was seen.

        Parameters
        ----------
        n_levels : int
            f, the number of levels.

        Returns
        -------
        ndarray
            (f, q, n) true at one level of a response, and at all levels of a gap.
        """
        result: Array = (self.y == np.arange(n_levels, dtype=np.int8)[:, None, None]) | (self.y < 0)
        return result

    def mapped(self, change: Callable[[Array], Array], weight: Array) -> "Block":
        """Change every array of the units alike.

        Parameters
        ----------
        change : callable
            From an array to one with other last two axes.
        weight : ndarray
            The new clusters' weights.

        Returns
        -------
        Block
        """
        designs = {name: change(values) for name, values in self.designs.items()}
        columns = {name: change(values) for name, values in self.columns.items()}
        return Block(change(self.y), change(self.row), change(self.unit), weight, designs, columns)

    def take(self, index: Array) -> "Block":
        """Pick clusters.

        Parameters
        ----------
        index : ndarray
            Their places, which may repeat.

        Returns
        -------
        Block
        """
        return self.mapped(lambda values: values.take(index, -1), self.weight[index])

    def cut_to(self, position: Array, cluster: Array) -> "Block":
        """Make k clusters, each of m units of one of these.

        Parameters
        ----------
        position : ndarray
            (m, k) the units; -1 is padding.
        cluster : ndarray
            (k,) the cluster that each is cut from.

        Returns
        -------
        Block
        """
        block = self.mapped(lambda values: values[..., position, cluster], self.weight[cluster])
        present = position >= 0
        return replace(
            block, y=block.y * present, row=np.where(present, block.row, -1), unit=block.unit * present
        )

    def keeping(self, units: Array) -> "Block":
        """Drop units, and close up the rest.

        Parameters
        ----------
        units : ndarray
            (q, n) true at those that stay.

        Returns
        -------
        Block
        """
        order = np.argsort(~units, axis=0, kind="stable")[: max(units.sum(0).max(), 1)]
        position = np.where(np.take_along_axis(units, order, 0), order, -1)
        return self.cut_to(position, np.arange(len(self.weight)))

    def split(self, cells: float) -> Iterator["Block"]:
        """Cut the block into pieces of at least one cluster.

        Parameters
        ----------
        cells : float
            About the most units in a piece.

        Yields
        ------
        Block
        """
        q, n = self.y.shape
        step = max(1, int(cells // q))
        if step >= n:
            yield self
        else:
            yield from (self.take(np.arange(i, min(i + step, n))) for i in range(0, n, step))


Blocks = tuple[Block, ...]


@dataclass(frozen=True)
class Rows:
    """A table with one row per unit, as arrays. Cluster codes run from 0 with none skipped."""

    cluster: Array
    unit: Array | None
    y: Array
    weight: Array | None
    raw: Mapping[str, Array]
    columns: Mapping[str, Array]
    """As in `Block`."""

    @cached_property
    def series(self) -> Array:
        """A code for each group of each cluster, in their order; without groups, the cluster's code."""
        return series_codes(self.cluster, self.columns.get("group"))


@dataclass(frozen=True)
class Clusters:
    """The distinct clusters, in an order that depends on their content alone."""

    blocks: Blocks
    member: Array
    """For each cluster code, its place among the distinct clusters of all blocks."""

    @property
    def largest(self) -> int:
        """The size of the largest cluster."""
        return max(len(block.y) for block in self.blocks)


def series_codes(cluster: Array, group: Array | None) -> Array:
    """Codes from 0 for the pairs of a cluster and a group, in their order; -1 where either code is."""
    if group is None:
        return cluster
    known, codes = (cluster >= 0) & (group >= 0), np.full(len(cluster), -1)
    codes[known] = np.unique((cluster * (np.int64(group.max()) + 1) + group)[known], return_inverse=True)[1]
    return codes


def regrouped(blocks: Sequence[Block], codes: Sequence[Array]) -> Blocks:
    """The responses in new clusters, by a code (q, n) for each unit. Each takes the weight of its first response."""
    singles = [
        b.cut_to(position[None], cluster) for b in blocks for position, cluster in [b.observed.nonzero()]
    ]
    whole = reduce(_joined, singles)
    code = np.concatenate([own[block.observed] for block, own in zip(blocks, codes, strict=True)])
    order = np.argsort(code, kind="stable")
    start, size = np.unique(code[order], return_index=True, return_counts=True)[1:]
    start, size = start[by_size := np.argsort(size, kind="stable")], size[by_size]
    result = []
    for first, last in pairwise(_edges(size)):
        step = np.arange(size[last - 1])[:, None]
        present = step < size[first:last]
        block = whole.cut_to(present - 1, order[start[first:last] + step * present])
        result.append(replace(block, weight=block.weight[0]))
    return tuple(result)


def pack(
    rows: Rows, designs: Mapping[str, Design], *, by_time: bool = False, collapse: bool = True
) -> Clusters:
    """Sort rows into blocks: by group, and then by time or by unit.

    With `collapse`, identical clusters become one, with their weights summed.
    """
    fields = [rows.y, *(c for raw in rows.raw.values() for c in raw.T), *rows.columns.values()]
    fields += [] if rows.unit is None else [rows.unit]
    hashes = row_hashes(fields)
    if "time" in rows.columns and (by_time or rows.unit is None):
        order = np.lexsort((hashes, rows.columns["time"], rows.series))
    elif rows.unit is None:
        order = np.argsort(rows.series.astype(np.uint64) << np.uint64(32) | hashes >> np.uint64(32))
    else:
        order = np.argsort(rows.series * (np.int64(rows.unit.max()) + 1) + rows.unit, kind="stable")
    order = order.astype(np.int32)
    size = np.bincount(rows.cluster)
    start = np.cumsum(size) - size
    content = np.add.reduceat(hashes[order], start)
    del hashes

    rank = np.lexsort((content, size))
    size, start, content = size[rank], start[rank], content[rank]
    repeat = np.r_[False, (size[1:] == size[:-1]) & (content[1:] == content[:-1])] & collapse
    _confirm(repeat, size, start, order, fields)
    member = np.empty(len(rank), np.int64)
    member[rank] = np.cumsum(~repeat) - 1
    weight = np.bincount(member[rank], None if rows.weight is None else rows.weight[order[start]])
    size, start = size[~repeat], start[~repeat]

    del rank, content, repeat  # the blocks set the peak memory

    blocks = []
    for first, last in pairwise(_edges(size)):
        position = np.arange(size[last - 1], dtype=np.int32)[:, None]
        present = position < size[first:last]
        row = order[start[first:last] + position * present]
        columns = {name: _gathered(designs[name], raw, row) for name, raw in rows.raw.items()}
        unit = (position if rows.unit is None else rows.unit[row]) * present
        others = {name: values[row] for name, values in rows.columns.items()}
        y = (rows.y[row] * present).astype(np.int8)
        blocks.append(
            Block(y, np.where(present, row, -1), unit, weight[first:last].astype(float), columns, others)
        )
    return Clusters(tuple(blocks), member)


def singletons(designs: Mapping[str, Array], offset: Array | None) -> Block:
    """Each row of the standardised columns (rows, p) as a cluster of one, without a response."""
    n = len(next(iter(designs.values())))
    return Block(
        np.full((1, n), -1, np.int8),
        np.arange(n)[None],
        np.zeros((1, n), np.int32),
        np.ones(n),
        {name: x.T[:, None].copy() for name, x in designs.items()},
        {} if offset is None else {"offset": offset.reshape(1, n)},
    )


def total_weight(blocks: Blocks) -> float:
    """The number of clusters that the blocks stand for."""
    return float(sum(block.weight.sum() for block in blocks))


def responses(blocks: Blocks) -> int:
    """The number of units of the distinct clusters, without padding."""
    return sum(int(block.present.sum()) for block in blocks)


def repeated(block: Block, times: Array, step: int) -> Iterator[Block]:
    """Each cluster so many `times`, with its own weight, in blocks of `step` copies."""
    index = np.arange(len(times)).repeat(times)
    return (block.take(index[start : start + step]) for start in range(0, len(index), step))


def reweighted(blocks: Blocks, weight: Array) -> Blocks:
    """The blocks with a new weight for each distinct cluster; those with none are left out."""
    parts = np.split(weight, np.cumsum([len(block.weight) for block in blocks])[:-1])
    return tuple(
        replace(block, weight=part.astype(float)).take(np.flatnonzero(part))
        for block, part in zip(blocks, parts, strict=True)
        if part.any()
    )


def subsample(blocks: Blocks, share: float) -> Blocks:
    """A systematic sample of the clusters, in as few blocks as will do."""
    running = np.cumsum(np.concatenate([block.weight for block in blocks]))
    return compacted(reweighted(blocks, np.diff(np.floor(np.r_[0, running] * share + 0.5))))


def compacted(blocks: Blocks) -> Blocks:
    """The same clusters, with small blocks joined."""
    merged: list[Block] = []
    for block in blocks:
        if merged and merged[-1].y.size < BLOCK_CELLS:
            (q, n), position = merged[-1].y.shape, np.arange(len(block.y))[:, None]
            if 0 <= (len(position) - q) * n <= _FREE_PADDING:
                last = merged.pop()
                if q < len(position):
                    last = last.cut_to(np.where(position < q, position, -1), np.arange(n))
                block = _joined(last, block)
        merged.append(block)
    return tuple(merged)


def _gathered(design: Design, raw: Array, row: Array) -> Array:
    """(p, q, n) the standardised columns at the rows (q, n)."""
    index = row.ravel().astype(np.intp)
    picked = np.array([values[index] for values in raw.T]).reshape(-1, len(index))
    return np.ascontiguousarray(design.standardise(picked.T).T).reshape(-1, *row.shape)


def _joined(a: Block, b: Block) -> Block:
    return Block(
        np.hstack([a.y, b.y]),
        np.hstack([a.row, b.row]),
        np.hstack([a.unit, b.unit]),
        np.hstack([a.weight, b.weight]),
        {name: np.concatenate([a.designs[name], b.designs[name]], -1) for name in a.designs},
        {name: np.hstack([a.columns[name], b.columns[name]]) for name in a.columns},
    )


def row_hashes(fields: list[Array]) -> Array:
    """A well-mixed 64-bit hash of each row."""
    hashes = np.full(len(fields[0]), 0x2545F4914F6CDD1D, np.uint64)
    for start in range(0, len(hashes), 4 * BLOCK_CELLS):
        part = hashes[start : start + 4 * BLOCK_CELLS]
        for values in fields:
            part ^= (values[start : start + len(part)] + 0.0).view(np.uint64)
            part ^= part >> np.uint64(32)
            part *= np.uint64(0x9E3779B97F4A7C15)
            part ^= part >> np.uint64(29)
    return hashes


def _confirm(repeat: Array, size: Array, start: Array, order: Array, fields: list[Array]) -> None:
    """Unmark any cluster that only shares its hash with the one before it."""
    marked = np.flatnonzero(repeat)
    owner = np.repeat(marked, size[marked])
    within = np.arange(len(owner)) - np.repeat(np.cumsum(size[marked]) - size[marked], size[marked])
    own, other = order[start[owner] + within], order[start[owner - 1] + within]
    for values in fields:
        repeat[owner[values[own] != values[other]]] = False


def _edges(size: Array) -> list[int]:
    """Where blocks begin and end, for clusters sorted by size."""
    edges = [0]
    while (first := edges[-1]) < len(size):
        # Padding may add half to a cluster, or anything while it costs less than another block.
        alike = int(np.searchsorted(size, 1.5 * size[first], side="right"))
        ahead = size[first : first + 2 * _FREE_PADDING]
        small = first + int((ahead * np.arange(1, len(ahead) + 1) - np.cumsum(ahead) <= _FREE_PADDING).sum())
        last = max(alike, small)
        pieces = -(-(last - first) // max(_FEWEST_CLUSTERS, BLOCK_CELLS // int(size[last - 1])))
        edges.append(first - (first - last) // pieces)
    return edges
