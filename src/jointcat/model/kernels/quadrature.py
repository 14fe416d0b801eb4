"""Integrals over nested normal effects, of any log-probability that is concave in a shift.

This is adaptive Gauss-Hermite quadrature (Liu and Pierce 1994), level within level: every group has its own rule
at each node of the groups around it. A cluster whose responses all agree has a cliff on one side and the prior's
tail on the other, which a symmetric rule resolves slowly. So each axis is also stretched, smoothly, until the
integrand falls alike on both sides.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.model.kernels.conditional import BY_SHIFTS, VALUE, Respond, Terms

_PROBE = 3.0
"""The stretch matches the integrand to a normal one at this many standard deviations."""
_ROUNDNESS = 2.0
"""The width, in standard deviations, of the stretch's bend."""
_NEAR_MODE = 0.2
"""A squared Newton step, in standard deviations, from which one more is near enough."""
_REACH = 7.5


class Level(NamedTuple):
    """A factor's groups. Their members are those of the next level, or the rows."""

    of_row: Array
    total: Any
    """A sparse matrix (groups, members) that sums over each group."""
    loads: Array
    """(s, rows, d) how d standard normal effects shift each row."""
    order: int
    """The nodes on each axis."""
    mode: Array
    """(d, groups) where the search for the modes begins. Each search leaves its result here."""


class Rule(NamedTuple):
    """Nodes (d, groups, outer nodes, nodes), and the logs of their weights."""

    nodes: Array
    log_weight: Array


class Posterior(NamedTuple):
    """A level's integrals, at each node of the levels around it."""

    logp: Array
    """(groups, outer nodes)"""
    weight: Array
    """(groups, outer nodes, nodes) the posterior probability of each node."""
    rule: Rule
    level: Level
    inner: "Posterior | Terms"

    @property
    def levels(self) -> list["Posterior"]:
        """This one and those inside it."""
        return [self, *(self.inner.levels if isinstance(self.inner, Posterior) else [])]

    @property
    def terms(self) -> Terms:
        """The rows' own, at every combination of nodes."""
        return self.inner.terms if isinstance(self.inner, Posterior) else self.inner


def integrate(
    levels: Sequence[Level], respond: Respond, shift: Array, wanted: int, rule: Rule | None = None
) -> Posterior:
    """Integrate out the levels' effects, the outermost first, given `shift` (s, rows, outer nodes)."""
    rule = rule or _adapted(levels, respond, shift)
    logs, inner = _integrand(levels, respond, shift, rule.nodes, wanted)
    logs += rule.log_weight
    peak = logs.max(-1, keepdims=True)
    weight = np.exp(logs - peak)
    total = weight.sum(-1, keepdims=True)
    return Posterior((np.log(total) + peak)[..., 0], weight / total, rule, levels[0], inner)


@cache
def hermite(order: int, d: int) -> tuple[Array, Array]:
    """Nodes (d, k) of a product rule, less its far corners; and their log weights over the normal density."""
    t, weight = special.roots_hermitenorm(order)
    index = np.indices([order] * d).reshape(d, -1)
    index = index[:, (t[index] ** 2).sum(0) < 30 + order / 2]
    return t[index], (np.log(weight[index] / weight.sum()) + t[index] ** 2 / 2).sum(0)


def trapezoid(root: Array, step: float) -> tuple[Array, Array]:
    """Weights (k,) and standard normal nodes (d, k), at which shifts with a root (s, d, ...) are `step` apart at most.

    With no responses to adapt to, the trapezoid rule is the one that converges fastest.
    """
    spreads = np.sqrt((root**2).sum(0)).reshape(root.shape[1], -1).max(1)
    return lattice(1 / np.hypot(spreads / step, 1 / 0.9), _REACH)


def lattice(steps: Array, reach: float) -> tuple[Array, Array]:
    """The trapezoid rule's weights (k,) and nodes (d, k) for standard normals, within a ball."""
    axes = [h * np.arange(-(reach // h), reach // h + 1) for h in steps]
    nodes = np.reshape(np.meshgrid(*axes), (len(axes), -1))
    nodes = nodes[:, (nodes**2).sum(0) < reach**2]
    return special.softmax(-(nodes**2).sum(0) / 2), nodes


def _integrand(
    levels: Sequence[Level], respond: Respond, shift: Array, nodes: Array, wanted: int
) -> tuple[Array, Posterior | Terms]:
    """Its log (groups, outer nodes, nodes), and what lies inside it."""
    level, moved = levels[0], shift[..., None]
    for j, axis in enumerate(nodes):
        moved = moved + level.loads[..., j, None, None] * axis.take(level.of_row, 0)
    moved = moved.reshape(*moved.shape[:2], -1)
    inner = integrate(levels[1:], respond, moved, wanted) if levels[1:] else respond(moved, wanted)
    return (level.total @ inner.logp).reshape(nodes.shape[1:]) - (nodes * nodes).sum(0) / 2, inner


def _slopes(level: Level, inner: Posterior | Terms, loads: Array) -> tuple[Array, Array]:
    """Each group's gradient (groups, d, nodes) and Hessian (groups, d, d, nodes) along `loads` (Louis 1982)."""
    if isinstance(inner, Terms):
        along = loads[..., None]
        first = sum(along[a] * values[:, None] for a, values in enumerate(inner.first))
        second = sum(
            along[a, :, None] * along[b, :, :, None] * values[:, None, None]
            for a, row in enumerate(inner.second)
            for b, values in enumerate(row)
        )
    else:
        first, second = (
            values.reshape(*values.shape[:-1], *inner.weight.shape[1:])
            for values in _slopes(inner.level, inner.inner, loads)
        )
        mean = np.einsum("gdok,gok->gdo", first, inner.weight)
        first = first - mean[..., None]
        second = np.einsum("gdeok,gok->gdeo", second + first[:, None] * first[:, :, None], inner.weight)
        first = mean
    gradient, hessian = (
        (level.total @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
        for values in map(np.asarray, (first, second))
    )
    return gradient, hessian


def _axes(hessian: Array) -> Array:
    """(d, d, groups, nodes) the principal axes of the posterior, each one standard deviation long."""
    if hessian.shape[1] == 1:
        result: Array = 1 / np.sqrt(np.fmax(1 - hessian, 1)).transpose(1, 2, 0, 3)
        return result
    sizes, axes = np.linalg.eigh(-np.nan_to_num(hessian, posinf=0, neginf=0).transpose(0, 3, 1, 2))
    return np.ascontiguousarray((axes / np.sqrt(1 + sizes.clip(0))[..., None, :]).transpose(2, 3, 0, 1))


def _mode(levels: Sequence[Level], respond: Respond, shift: Array) -> tuple[Array, Array, Array]:
    """By Newton's method: the mode (d, groups, outer nodes), the integrand's log there, and its `_axes`."""
    level, outer = levels[0], shift.shape[-1]

    def at(u: Array) -> list[Array]:
        logs, inner = _integrand(levels, respond, shift, u[..., None], BY_SHIFTS)
        gradient, hessian = _slopes(level, inner, level.loads)
        axes = _axes(hessian)
        along = (axes * (gradient.swapaxes(0, 1) - u)[:, None]).sum(0)
        return [u, logs[..., 0], axes, (axes * along).sum(1), (along * along).sum(0)]

    state, length = at(level.mode[..., None].repeat(outer, -1)), np.ones(1)
    for _ in range(80):
        u, value, axes, step, left = state
        if not (left * length > _NEAR_MODE).any():
            break
        trial = at(u + length * step)
        higher = (trial[1] >= value) | (left < _NEAR_MODE)
        state = (
            trial if higher.all() else [np.where(higher, *pair) for pair in zip(trial, state, strict=True)]
        )
        length = np.where(higher, np.minimum(2 * length, 1), length / 4)
    u = u + length * step
    if outer % 2 and np.isfinite(u).all():
        level.mode[:] = u[..., outer // 2]
    return u, value + length * left / 2, axes


def _adapted(levels: Sequence[Level], respond: Respond, shift: Array) -> Rule:
    mode, peak, axes = _mode(levels, respond, shift)
    d = len(mode)
    rays = np.moveaxis(np.concatenate([axes, -axes], 1), 1, -1)

    def excess(reach: Array) -> Array:
        """The log of how many times too far the integrand has fallen."""
        logs = _integrand(levels, respond, shift, mode[..., None] + rays * reach, VALUE)[0]
        result: Array = np.log(np.fmax((peak[..., None] - logs) / (_PROBE**2 / 2), tol.IMPRECISE))
        return result

    # The fall is about a power of the distance: the square at first, and then what a second probe shows.
    first = excess(np.full(1, _PROBE))
    move = (-first / 2).clip(-1, 1)
    if np.abs(move).max() > 0.2:
        second = excess(_PROBE * np.exp(move))
        power = np.fmin(np.fmax((second - first) / np.where(move == 0, 1, move), 1), 8)
        move -= (second / power).clip(-1, 1)
    ahead, behind = np.moveaxis(np.exp(move), -1, 0).reshape(2, d, *peak.shape, 1)

    t, log_weight = (values[..., None, None, :] for values in hermite(levels[0].order, d))
    bend, scale = np.hypot(t, _ROUNDNESS), (ahead + behind) / 2
    skew = (ahead - behind) / (ahead + behind) * _PROBE / (np.hypot(_PROBE, _ROUNDNESS) - _ROUNDNESS)
    skew = skew.clip(-0.85, 0.85)
    stretched = scale * (t + skew * (bend - _ROUNDNESS))
    volume = (np.sqrt((axes * axes).sum(0))[..., None] * scale * (1 + skew * (t / bend))).prod(0)
    nodes = mode[..., None] + sum(axes[:, j, ..., None] * stretched[j] for j in range(d))
    return Rule(nodes, log_weight + np.log(volume))
