"""The chain: each unit depends on the one or two before it, through the cells of neighbouring units.

A state is the last `order` levels, so there are S = f^order. A chain of order 2 starts after an imagined
unit at level 0.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.model.kernel import TINY, Density, Kernel, Values, pick
from jointcat.model.kernels.mixture import log_product
from jointcat.model.kernels.repeats import DistinctSteps

CellVjp = Callable[[Array], tuple[Array, Values]]
_SMALLEST_CELL = 1e-250
_FARTHEST = 150.0


class Chain(Kernel):
    """A kernel that is given by the joint cells of each unit and the state before it."""

    order = 1

    @abstractmethod
    def cells(self, mu: Array, values: Values, block: Block) -> tuple[Array, CellVjp]:
        """(S, f, q - 1, n), and the way back to derivatives by mu and by the parameters."""

    def _first(self, mu: Array) -> Array:
        """(S, n) the first state's distribution."""
        first = np.zeros((len(mu) ** self.order, mu.shape[2]))
        first[: len(mu)] = np.maximum(mu[:, 0], TINY)
        return first

    def _steps(self, mu: Array, values: Values, block: Block) -> tuple[Array, Array, CellVjp]:
        """The transitions (S, f, q - 1, n), and the states' own probabilities."""
        cells, vjp = self.cells(np.maximum(mu, TINY), values, block)
        step = np.maximum(cells, _SMALLEST_CELL, out=cells)
        state = step.sum(1, keepdims=True)
        step /= state
        return step, state, vjp

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        f, q, n = mu.shape
        first, allowed = self._first(mu), seen
        if self.order == 2:
            earlier = np.concatenate([np.zeros_like(seen[:, :1]), seen[:, :-1]], axis=1)
            earlier[0, 0] = True
            allowed = (earlier[:, None] & seen).reshape(f * f, q, n)
        # A table of two levels costs less than finding its repeats, and equal pairs are already one cluster.
        shared = DistinctSteps.of(mu, values, seen, block) if f > 2 and q > 2 else None
        step, state, vjp = self._steps(*(shared.pairs(mu, values, block) if shared else (mu, values, block)))
        code = shared.code if shared else np.arange((q - 1) * n).reshape(q - 1, n)
        ahead, behind = _messages(first, step.reshape(len(step), f, -1), code, allowed)
        before, after, taken = ahead[:, :-1], behind[:, 1:], seen[:, 1:]
        if shared:
            before, after, taken = map(shared.picked, (before, after, taken))

        by_step = _pairs(before, after, f)
        through = np.einsum("sbqn,sbqn->sqn", by_step, step)
        total = through.sum(0)
        onward = total
        if ahead is not behind:
            onward = np.einsum("sqn,sbqn,bqn->qn", before, step, taken.astype(float))

        # The transitions are cells over their sum, hence the subtraction.
        by_step -= through[:, None]
        by_step /= total
        by_step /= state
        by_mu, by_values = vjp(by_step)
        if shared:
            onward, by_mu = shared.spread(onward[0]), by_units(*shared.spread(by_mu).swapaxes(0, 1))
            by_values = {
                name: _by_value(shared.spread(by[:, 0]), values[name])
                for name, by in by_values.items()
                if name in values
            }
        by_mu[:, 0] += behind[:f, 0] / (first * behind[:, 0]).sum(0)
        return Density(np.log((first * allowed[:, 0]).sum(0)) + log_product(onward), by_mu, by_values)

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        (f, q, n), memory = mu.shape, {} if block.memory is None else block.memory
        given, step = memory.get("steps", ((None, None), None))
        if given[0] is not mu or given[1] is not values:
            step = self._steps(mu, values, block)[0]
            memory["steps"] = (mu, values), step
        y = np.empty((q, n), int)
        y[0] = state = pick(self._first(mu), rng)
        cell = np.arange(f)[:, None] * (q - 1) * n + np.arange(n)
        for k in range(1, q):
            y[k] = pick(step.take(cell + (state * f * (q - 1) + k - 1) * n), rng)
            state = (state * f + y[k]) % len(step)
        return y

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        first, step = self._first(mu), self._steps(mu, values, block)[0]
        f, q, n = mu.shape
        joint = np.zeros((len(first), q + 1, n))
        joint[:, 0] = first
        affected = np.arange(len(first)) % f >= level
        for k in range(q):
            if k:
                joint = _advance(joint, step[:, :, k - 1, None])
            joint[affected] = np.roll(joint[affected], 1, axis=1)
        result: Array = joint.sum(0)
        return result


def step_ratios(
    values: Values, pattern: Array, gap: float | None, block: Block
) -> tuple[Array, Callable[[Array], Values]]:
    """Log odds ratios (k, 1 or q - 1, 1 or n) at each step: 0 between groups, and times (its gap / `gap`)^-decay.

    `pattern` (k, j) makes them from the logs of the j parameters. The vector-Jacobian product takes (k, q - 1, n).
    """
    own = values["odds_ratio"]
    own = own[:, :-1] if own.shape[1] > 1 else own
    power: Array = block.linked if "group" in block.columns else np.ones((1, 1))
    if fading := gap and "decay" in values:
        log_gap = np.log(np.where(block.linked, np.diff(block.columns["time"], axis=0) / gap, 1))
        power = power * np.exp(np.minimum(-values["decay"][0] * log_gap, 50))
    logs = np.log(own)
    stepped = np.tensordot(pattern, logs, 1) * power
    inside = np.abs(stepped) < _FARTHEST

    def vjp(by_stepped: Array) -> Values:
        by_logs = np.tensordot(pattern.T, by_stepped if inside.all() else by_stepped * inside, 1)
        by_logs *= power
        by = {"odds_ratio": np.zeros((len(own), *block.y.shape))}
        np.divide(by_logs, own, out=by["odds_ratio"][:, :-1])
        if fading:
            by["decay"] = -np.einsum("jqn,jqn,qn->n", by_logs, logs, log_gap)[None, None]
        return by

    return stepped.clip(-_FARTHEST, _FARTHEST), vjp


def _pairs(before: Array, after: Array, f: int) -> Array:
    """(S, f, ...) a weight of each state times a weight of the state that each level leads to."""
    states, batch = len(before), before.shape[1:]
    pairs: Array = before.reshape(f, states // f, 1, *batch) * after.reshape(states // f, f, *batch)
    return pairs.reshape(states, f, *batch)


def _advance(weight: Array, step: Array) -> Array:
    """(S, ...) the states' weights one step on."""
    joint = weight[:, None] * step
    result: Array = joint.reshape(step.shape[1], *weight.shape).sum(0)
    return result


def _messages(first: Array, step: Array, code: Array, allowed: Array) -> tuple[Array, Array]:
    """(S, q, n) each state's weight given the units up to it, and given the units from it on.

    `code` (q - 1, n) gives each step's place along the last axis of the transitions `step`.
    A known state cuts the chain, so the recursions run over the depth of a gap and not over its units:
    complete data need no loop at all.
    """
    ahead = allowed.astype(float)
    unknown = allowed.sum(0, dtype=np.int16) > 1
    if not unknown.any():
        return ahead, ahead
    behind = ahead.copy()
    ahead[:, 0] *= first
    ahead[:, 0] /= ahead[:, 0].sum(0)
    for k, i in _by_depth(unknown):
        weight = _advance(ahead[:, k - 1, i], step[..., code[k - 1, i]]) * allowed[:, k, i]
        ahead[:, k, i] = weight / weight.sum(0)
    for back, i in _by_depth(unknown[::-1]):
        k = len(unknown) - 1 - back
        onward = _pairs(allowed[:, k, i], behind[:, k + 1, i], step.shape[1])
        weight = (onward * step[..., code[k, i]]).sum(1)
        behind[:, k, i] = weight / weight.sum(0)
    return ahead, behind


def _by_depth(unknown: Array) -> Iterator[tuple[Array, Array]]:
    """The unknown (position, cluster) after the first position, grouped by distance from a settled one."""
    position = np.arange(len(unknown))[:, None]
    depth = position - np.maximum.accumulate(np.where(unknown, 0, position), axis=0)
    k, i = np.nonzero(depth)
    order = np.argsort(depth[k, i], kind="stable")
    for group in np.split(order, np.cumsum(np.bincount(depth[k, i], minlength=1))[1:-1]):
        yield k[group], i[group]


def _by_value(by_step: Array, value: Array) -> Array:
    """(k, 1 or q, n) from the derivatives (k, q - 1, n) by a parameter's `value` at each step."""
    if value.shape[1] == 1:
        return np.asarray(by_step.sum(1, keepdims=True))
    return np.pad(by_step, ((0, 0), (0, 1), (0, 0)))


def by_units(by_earlier: Array, by_later: Array) -> Array:
    """(f, q, n) from the derivatives (f, q - 1, n) by the first and by the second margin of each step."""
    by_mu = np.zeros((len(by_earlier), by_earlier.shape[1] + 1, by_earlier.shape[2]))
    by_mu[:, :-1] = by_earlier
    by_mu[:, 1:] += by_later
    return by_mu
