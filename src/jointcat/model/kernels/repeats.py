"""What a kernel would compute more than once, as where covariates take few values, or rows are trials.

Things count as equal where their 64-bit hashes are. Two of a block's agree by chance less than once in 1e11 blocks.
"""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block, row_hashes
from jointcat.model.kernel import Values


def merged(block: Block) -> Block:
    """The block with each run of equal units as one unit and its "count", if that at least halves it."""
    q = len(block.y)
    if q <= 2 or "count" in block.columns:
        return block
    offsets = [] if block.offset is None else [block.offset]
    opens = block.present & (np.arange(q) == 0)[:, None]
    for values in chain([block.y], offsets, *block.designs.values()):
        opens[1:] |= (values[1:] != values[:-1]) & block.present[1:]
        if 2 * opens.sum(0).max() > q:
            return block
    short, (position, cluster) = block.keeping(opens), block.present.nonzero()
    count = np.zeros(short.y.shape)
    np.add.at(count, (np.cumsum(opens, axis=0)[position, cluster] - 1, cluster), 1)
    return replace(short, columns={**short.columns, "count": np.maximum(count, 1)})


def distinct(hashes: Array) -> tuple[Array, Array] | None:
    """One place for each distinct hash, and which of those each hash is; None unless a quarter are repeats."""
    code, found = pd.factorize(hashes)
    if 4 * len(found) > 3 * len(code):
        return None
    example = np.empty(len(found), np.intp)
    example[code] = np.arange(len(code))
    return example, code


@dataclass(frozen=True)
class DistinctSteps:
    """The m distinct steps from one unit to the next, each as a cluster of two units."""

    example: Array
    """(m,) a flat position among the steps (q - 1, n), which is also that of its first unit in (q, n)."""
    code: Array
    """(q - 1, n) which of them each step is."""

    @classmethod
    def of(cls, mu: Array, values: Values, seen: Array, block: Block) -> Self | None:
        """Steps are equal where their margins, levels, gaps and parameters are. An unknown level is like no other."""
        (f, q, n), memory = mu.shape, {} if block.memory is None else block.memory
        if memory.get("steps differ"):
            return None
        levels = np.arange(f, dtype=np.int8)[:, None, None]
        known = seen.sum(0, dtype=np.int8) == 1
        level = np.where(known.ravel(), (seen * levels).sum(0, dtype=np.int8).ravel(), f + np.arange(q * n))
        units = row_hashes([level, *mu.reshape(f, -1)])
        between = [block.linked]
        if "time" in block.columns:
            between.append(np.diff(block.columns["time"], axis=0))
        for own in values.values():
            if own[0].size > 1:
                between += list(np.broadcast_to(own, (len(own), q, n))[:, :-1])
        # An odd factor tells the earlier unit from the later, and loses no bit.
        found = distinct(3 * units[:-n] + units[n:] + row_hashes([own.ravel() for own in between]))
        memory["steps differ"] = found is None
        return None if found is None else cls(found[0], found[1].reshape(q - 1, n))

    def pairs(self, mu: Array, values: Values, block: Block) -> tuple[Array, Values, Block]:
        """A kernel's arguments for the m clusters."""
        q, n = block.y.shape
        places = np.array([self.example, self.example + n])

        def both(by_unit: Array) -> Array:
            return by_unit.reshape(*by_unit.shape[:-2], -1).take(places, -1)

        own = {
            name: v if v[0].size == 1 else self.picked(np.broadcast_to(v, (len(v), q, n)))
            for name, v in values.items()
        }
        pairs = replace(block, designs={}).mapped(both, np.ones(len(self.example)))
        return both(mu), own, replace(pairs, memory=block.memory)

    def picked(self, by_step: Array) -> Array:
        """(k, 1, m) from (k, q - 1, n)."""
        return by_step.reshape(len(by_step), 1, -1).take(self.example, -1)

    def spread(self, by_pair: Array) -> Array:
        """(..., q - 1, n) from (..., m)."""
        return by_pair.take(self.code, -1)
