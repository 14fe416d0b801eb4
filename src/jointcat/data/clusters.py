"""Rows to the frozen record of arrays that every fit works on: distinct clusters and their weights."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from jointcat.arrays import Array
from jointcat.data.design import Design

BLOCK_CELLS = 16384
"""Units per block: a kernel's arrays then stay in the cache."""
_FEWEST_CLUSTERS = 16


@dataclass(frozen=True)
class Block:
    """n clusters of like size, padded at the end to q units. Clusters are always the last axis."""

    y: Array
    """(q, n) observed level; -1 at a unit without a response, and 0 at padding."""
    row: Array
    """(q, n) the table row that each unit came from; -1 at padding."""
    unit: Array
    """(q, n) the unit's code, or its position where units have no names."""
    weight: Array
    """(n,) how often the cluster occurs."""
    designs: Mapping[str, Array]
    """Standardised columns, each (p, q, n), under "margins" or an association parameter's name."""
    offset: Array | None

    @property
    def present(self) -> Array:
        """(q, n) false at padding."""
        return self.row >= 0

    @property
    def observed(self) -> Array:
        """(q, n) true at a response."""
        return (self.row >= 0) & (self.y >= 0)

    def evidence(self, n_levels: int) -> Array:
        """(f, q, n) the levels that agree with what was seen: one at a response, all at a gap."""
        result: Array = (self.y == np.arange(n_levels, dtype=np.int8)[:, None, None]) | (self.y < 0)
        return result

    def take(self, index: Array) -> "Block":
        """The clusters at `index`, which may repeat."""
        return Block(
            self.y.take(index, -1),
            self.row.take(index, -1),
            self.unit.take(index, -1),
            self.weight[index],
            {name: columns.take(index, -1) for name, columns in self.designs.items()},
            None if self.offset is None else self.offset.take(index, -1),
        )

    def split(self, cells: float) -> Iterator["Block"]:
        """Pieces of at most about `cells` units, and at least one cluster."""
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
    offset: Array | None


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


def pack(rows: Rows, designs: Mapping[str, Design], *, collapse: bool = True) -> Clusters:
    """Sort rows into blocks. With `collapse`, identical clusters become one, with their weights summed."""
    fields = [rows.y, *(c for raw in rows.raw.values() for c in raw.T)]
    fields += [values for values in (rows.unit, rows.offset) if values is not None]
    hashes = _hash(fields)
    if rows.unit is None:
        order = np.argsort(rows.cluster.astype(np.uint64) << np.uint64(32) | hashes >> np.uint64(32))
    else:
        order = np.argsort(rows.cluster * (np.int64(rows.unit.max()) + 1) + rows.unit, kind="stable")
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
        offset = None if rows.offset is None else rows.offset[row]
        y = (rows.y[row] * present).astype(np.int8)
        blocks.append(
            Block(y, np.where(present, row, -1), unit, weight[first:last].astype(float), columns, offset)
        )
    return Clusters(tuple(blocks), member)


def total_weight(blocks: Blocks) -> float:
    """The number of clusters that the blocks stand for."""
    return float(sum(block.weight.sum() for block in blocks))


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
    merged: list[Block] = []
    for block in reweighted(blocks, np.diff(np.floor(np.r_[0, running] * share + 0.5))):
        if merged and len(merged[-1].y) == len(block.y) and merged[-1].y.size < BLOCK_CELLS:
            merged[-1] = _joined(merged[-1], block)
        else:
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
        None if a.offset is None or b.offset is None else np.hstack([a.offset, b.offset]),
    )


def _hash(fields: list[Array]) -> Array:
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
        # Padding may add half to a cluster, or anything while the block is too small to cost much.
        alike = int(np.searchsorted(size, 1.5 * size[first], side="right"))
        ahead = size[first : first + 1024]
        small = first + int((ahead * np.arange(1, len(ahead) + 1) <= 1024).sum())
        last = max(alike, small)
        pieces = -(-(last - first) // max(_FEWEST_CLUSTERS, BLOCK_CELLS // int(size[last - 1])))
        edges.append(first - (first - last) // pieces)
    return edges
