"""The log-likelihood over all blocks, and the validity conditions that a search has run into."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import BLOCK_CELLS, Block, Blocks, total_weight
from jointcat.data.survey import summed
from jointcat.estimate.firth import firth
from jointcat.estimate.likelihood.space import Space
from jointcat.model.joint import Model, State
from jointcat.model.kernels.repeats import merged
from jointcat.threads import Tasks

ROUNDING = 1e-14
"""A condition this far below 0 is still met: the same sum differs by as much from one block to another."""
_OVERHEAD = 5000


class Place(NamedTuple):
    """One validity condition of one distinct cluster."""

    block: int
    cluster: int
    condition: int
    entry: int
    """The flat index along the condition's other axes."""


@dataclass(frozen=True)
class Point:
    """The log-likelihood at z. It is -inf, with the worst of the broken conditions, where z is not valid."""

    z: Array
    llf: float
    gradient: Array
    broken: tuple[Place, ...] = ()
    underflows: bool = False
    """True where a floor caps the cost of some response. A search must not learn to give that response up."""
    penalty: tuple[float, Array | float] = 0.0, 0.0
    """The parts of `llf` and of `gradient` that are Firth's penalty."""

    @cached_property
    def scale(self) -> Array:
        """The size of a large move in each coordinate."""
        return np.maximum(1, np.abs(self.z))


class Likelihood:
    """A model, its data and its constraints.

    If it `remembers`, a kernel may start from its last pass, on which the last digits of the next then depend.
    """

    def __init__(self, model: Model, blocks: Blocks, space: Space, *, remembers: bool = True) -> None:
        self.model, self.given, self.space = model, blocks, space
        self.blocks = model.sized(blocks)
        """As the kernel reads them. They have the same clusters as `Model.sized` gives, but perhaps fewer units."""
        if model.kernel._takes_counts:
            self.blocks = tuple(map(merged, self.blocks))
        self.blocks = tuple(replace(block, memory={} if remembers else None) for block in self.blocks)
        self.cells = sum(block.y.size for block in blocks)
        self.noise = model.kernel.error * total_weight(blocks)
        self.work = self.cells * model.kernel.width * model.kernel.nodes + _OVERHEAD * len(self.blocks)
        """Of one evaluation, in units of about one independent response."""
        self.evaluations, self._tasks = 0, Tasks()
        self._latest: tuple[Point, list[Array]] | None = None

    def at(self, z: Array, *, validate: bool = True) -> Point:
        """Evaluate at z, with any penalty.

        Without `validate`, as for the information, the plain likelihood is continued past the valid region's edge.
        """
        theta = self.space.theta(z) if validate else self.space.origin + self.space.basis @ z
        self.evaluations += 1
        llf, gradient, kept = 0.0, np.zeros(len(theta)), []
        broken: list[tuple[float, Place]] = []
        underflows = False

        def term(b: int) -> tuple[bool, Array, Array] | None:
            state = self.model.at(theta, self.blocks[b])
            if validate:
                broken.extend(self._broken(b, state))
            return None if broken else (state.underflows(), *state.scores())

        for block, found in zip(self.blocks, self._tasks.map(term, range(len(self.blocks))), strict=True):
            if found:
                lost, logp, scores = found
                underflows = underflows or lost
                llf += float(logp @ block.weight)
                gradient += scores @ block.weight
                if validate:
                    kept.append(scores)
        margins, penalty, slopes = self.model.margins, 0.0, np.zeros(len(theta))
        if margins.penalised and validate and not broken:
            penalty, slopes[: margins.size] = firth(margins, theta[: margins.size], self.blocks)
            llf, gradient = llf + penalty, gradient + slopes
        if broken or not np.isfinite(llf + gradient @ gradient):
            # Which blocks were reached depends on the threads, and no later result may.
            for memory in filter(None, (block.memory for block in self.blocks)):
                memory.clear()
            # Equal values mostly come from clusters with equal covariates, and one of them is enough.
            distinct = {value: place for value, place in sorted(broken) if np.isfinite(value)}
            return Point(z, -np.inf, np.zeros_like(z), broken=tuple(distinct.values())[: max(4, len(z))])
        point = Point(
            z, llf, gradient @ self.space.basis, (), underflows, (penalty, slopes @ self.space.basis)
        )
        if validate:
            self._latest = point, kept
        return point

    def scored(self, z: Array) -> tuple[Point, list[Array]]:
        """The point, and block by block its clusters' scores by theta; none where z is not valid."""
        unknown = self._latest is None or not np.array_equal(self._latest[0].z, z)
        if unknown and (point := self.at(z)).llf == -np.inf:
            return point, []
        assert self._latest
        return self._latest

    def outer(self, scores: list[Array]) -> Array:
        """The sum of the clusters' squared scores."""
        return np.zeros((self.model.size,) * 2) + summed(None, zip(self.blocks, scores, strict=False))[1]

    def _broken(self, b: int, state: State) -> list[tuple[float, Place]]:
        found = []
        for j, condition in enumerate(state.conditions()):
            if condition.value.size and not condition.value.min() >= -ROUNDING:
                table = condition.value.reshape(-1, *condition.value.shape[-2:])
                kinds, positions, clusters = table.shape
                worst = table.reshape(kinds, -1).argmin(1)
                lowest = table.reshape(kinds, -1)[np.arange(kinds), worst]
                for kind in np.argsort(lowest)[: min((~(lowest >= -ROUNDING)).sum(), 4 + self.space.size)]:
                    position, cluster = divmod(int(worst[kind]), clusters)
                    found.append(
                        (float(lowest[kind]), Place(b, cluster, j, int(kind) * positions + position))
                    )
                if np.isnan(lowest).any():
                    found.append((np.nan, Place(b, 0, j, 0)))
        return found


class WorkingSet:
    """A few conditions out of very many, evaluated on their own clusters only."""

    def __init__(self, likelihood: Likelihood, places: tuple[Place, ...] = ()) -> None:
        self.likelihood, self.places = likelihood, places
        self._tiles: dict[tuple[int, int], Block] = {}
        self._groups: list[tuple[int, Array, list[tuple[int, Array, Array, Array]]]] = []
        table = np.array(places, int).reshape(-1, 4)
        for b in np.unique(table[:, 0]):
            rows = np.flatnonzero(table[:, 0] == b)
            clusters, column = np.unique(table[rows, 1], return_inverse=True)
            picks = [
                (int(j), rows[mine], table[rows[mine], 3], column[mine])
                for j in np.unique(table[rows, 2])
                for mine in [table[rows, 2] == j]
            ]
            self._groups.append((int(b), clusters, picks))

    def adding(self, places: tuple[Place, ...]) -> "WorkingSet":
        """This working set with more conditions, or itself if none is new."""
        joined = tuple(dict.fromkeys(self.places + places))
        return self if len(joined) == len(self.places) else WorkingSet(self.likelihood, joined)

    def values(self, z: Array) -> Array:
        """(conditions, m) at m points z (free, m). Copies of a cluster take one point each."""
        model, space = self.likelihood.model, self.likelihood.space
        thetas = space.origin[:, None] + space.basis @ z
        values = np.empty((len(self.places), z.shape[1]))
        for b, clusters, picks in self._groups:
            block = self.likelihood.blocks[b]
            step = max(1, int(16 * BLOCK_CELLS / (len(block.y) * len(clusters) * model.kernel.width)))
            for start in range(0, z.shape[1], step):
                part = thetas[:, start : start + step]
                m = part.shape[1]
                if (b, m) not in self._tiles:
                    self._tiles[b, m] = block.take(np.repeat(clusters, m))
                theta = part if m == 1 else np.tile(part, len(clusters))
                conditions = model.at(theta, self._tiles[b, m]).conditions()
                for j, rows, entry, column in picks:
                    table = conditions[j].value.reshape(-1, conditions[j].value.shape[-1])
                    index = np.minimum(column[:, None] * m + np.arange(m), table.shape[1] - 1)
                    values[rows, start : start + m] = table[entry[:, None], index]
        return values

    def linearised(self, point: Point) -> tuple[Array, Array]:
        """The values and derivatives of the conditions, followed by those of the parameters' own limits."""
        room, rows = self.likelihood.space.room(point.z)
        if not self.places:
            return room, rows
        h, k = (0.5 * tol.SHORT_STEP) * point.scale, len(point.z)
        values = self.values(point.z[:, None] + np.column_stack([np.zeros(k), np.diag(h), -np.diag(h)]))
        slopes = np.nan_to_num((values[:, 1 : k + 1] - values[:, k + 1 :]) / (2 * h), posinf=0, neginf=0)
        return np.r_[values[:, 0], room], np.vstack([slopes, rows])

    def describe(self, i: int, theta: Array) -> tuple[str, int]:
        """What the i-th condition means at 0, and the table row where it applies, or -1 for all rows."""
        place = self.places[i]
        block = self.likelihood.blocks[place.block].take(np.array([place.cluster] * 2))
        condition = self.likelihood.model.at(theta, block).conditions()[place.condition]
        *lead, position = map(int, np.unravel_index(place.entry, condition.value.shape[:-1]))
        rows = block.row[: position + 1, 0]
        varies = condition.value.shape[-1] > 1
        return condition.describe(tuple(lead)), int(rows[rows >= 0][-1]) if varies else -1
