"""The valid region of the free coefficients: what lies inside, and where a ray leaves it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.estimate.bayes.batches import batched
from jointcat.estimate.bayes.polytope import Polytope
from jointcat.estimate.likelihood.space import Space
from jointcat.model.joint import Model, State

_CLOSE, _SPARSE = (np.r_[0, np.geomspace(0.1, 6400, count)] for count in (97, 17))
_SMALL = 32
"""Up to so much work in a block, many points cost hardly more than a few."""
_FRACTIONS = np.linspace(0, 1, 17)
_INSIDE = 1 - 1e-11


class Edge(NamedTuple):
    """The distance along a ray to an edge, and a normal of the edge there."""

    distance: float
    normal: Array


class Region:
    """The linear bounds, and the model's own conditions at each distinct pattern of covariates."""

    def __init__(self, model: Model, blocks: Blocks, space: Space, polytope: Polytope) -> None:
        self.model, self.space, self.polytope = model, space, polytope
        self.blocks = model.sized(tuple(_distinct(block) for block in blocks))

    def _values(self, block: Block, z: Array) -> Iterator[Array]:
        """(conditions, points, clusters) at points (m, free), in pieces."""
        return batched(self.model, block, self.space.origin + z @ self.space.basis.T, _conditions)

    def contains(self, z: Array) -> Array:
        """Which points (m, free) are valid."""
        valid: Array = (z @ self.polytope.rows.T + self.polytope.shift >= 0).all(1)
        for block in self.blocks:
            if valid.any():
                valid[valid] = np.concatenate([(v >= 0).all((0, 2)) for v in self._values(block, z[valid])])
        return valid

    def bound(self, start: Array, direction: Array) -> Edge:
        """Where a ray leaves the linear bounds."""
        rows = self.polytope.rows
        rate = rows @ direction
        distances = np.where(rate < 0, np.maximum(rows @ start + self.polytope.shift, 0) / -rate, np.inf)
        if not len(rows):
            return Edge(np.inf, direction)
        first = distances.argmin()
        return Edge(distances[first], rows[first])

    def edge(self, start: Array, direction: Array, end: float) -> Edge | None:
        """Where a ray first breaks a condition, if it starts inside and does so before `end`.

        The search depends on the ray alone, so all points of one ray are given the same edge.
        """
        found = None
        for block in self.blocks:
            small = block.y.size * self.model.kernel.width <= _SMALL
            steps = _CLOSE if small else _SPARSE
            steps = steps if end == np.inf else np.append(steps[steps < end], end * _INSIDE)
            if (coarse := self._bracket(block, start, direction, steps)) is None:
                continue
            low, high, _, part = coarse
            if high == 0:
                return None
            fine = None if small else self._bracket(part, start, direction, low + (high - low) * _FRACTIONS)
            found = self._root(start, direction, *(fine or coarse))
            end = found.distance
        return found

    def _bracket(
        self, block: Block, start: Array, direction: Array, steps: Array
    ) -> tuple[float, float, float, Block] | None:
        """The steps either side of the first break, a guess between them, and the clusters that break."""
        done, before = 0, None
        for values in self._values(block, start + steps[:, None] * direction):
            valid: Array = np.asarray((values >= 0).all((0, 2)))
            if not valid.all():
                k = int(valid.argmin())
                low, high, after = steps[max(done + k - 1, 0)], steps[done + k], values[:, k]
                before, broken = values[:, k - 1] if k else before, ~(after >= 0)
                share = 0.0 if before is None else (before[broken] / (before - after)[broken]).min()
                guess = low + (high - low) * (share if 0 < share < 1 else 0.5)
                return low, high, guess, block.take(np.flatnonzero(broken.any(0)))
            done, before = done + len(valid), values[:, -1]
        return None

    def _root(self, start: Array, direction: Array, low: float, high: float, t: float, block: Block) -> Edge:
        """Halley's method on whichever condition reaches 0 first, held inside the bracket."""
        moves, beyond = np.eye(len(start) + 4, len(start), -4), start + high * direction
        for _ in range(40):
            point = start + t * direction
            h = tol.FORWARD_STEP * np.maximum(1, np.abs(point))
            points = point + moves * h
            span = tol.WIDE_STEP * t
            points[:3] = beyond, point - span * direction, point + span * direction
            values = np.concatenate(list(self._values(block, points)), axis=1).transpose(0, 2, 1)
            values = values[~(values[..., 0] >= 0), 1:]
            if not len(values):
                break
            before, after, here = values.T[:3]
            rate, curvature = (after - before) / (2 * span), (after + before - 2 * here) / span**2
            roots = np.where(rate < 0, t - here / (rate - here * curvature / (2 * rate)), np.inf)
            first = roots.argmin()
            if (step := abs(roots[first] / t - 1)) < (5 * tol.SETTLED):
                # The error is of the order of the step cubed, and must fall on the valid side.
                return Edge(roots[first] * (_INSIDE - 10 * step**3), (values[first, 3:] - here[first]) / h)
            low, high = (t, high) if (here >= 0).all() else (low, t)
            t = roots[first] if low < roots[first] < high else (low + high) / 2
        return Edge(t, direction)


def _conditions(state: State) -> Array:
    """(conditions, clusters)."""
    n = len(state.block.weight)
    tables = [c.value.reshape(-1, c.value.shape[-1]) for c in state.conditions() if c.value.size]
    return np.concatenate([np.empty((0, n)), *(t if t.shape[1] == n else t.repeat(n, 1) for t in tables)])


def _distinct(block: Block) -> Block:
    """One cluster for each pattern of covariates and units: validity does not depend on the responses."""
    fields = [block.present, block.unit, *block.designs.values()]
    fields += [] if block.offset is None else [block.offset]
    table = np.vstack([values.reshape(-1, len(block.weight)) for values in fields])
    return block.take(np.unique(table, axis=1, return_index=True)[1])
