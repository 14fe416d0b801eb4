"""Each response's log-probability as a function of a shift of its predictor, under any link.

A row has m inputs, which are linear in the coefficients. The first s of them take the shifts. An ordered response is
an interval of a latent variable: its inputs are where the interval begins (or ends, if it is open below), and its
width. A nominal response has one input for each level but the reference.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.model.kernels.normal import FAR, interval_terms

VALUE, BY_SHIFTS, BY_INPUTS, THIRD = range(4)
"""How much is wanted: each takes in those before it."""
_LARGEST = 300.0


class Terms(NamedTuple):
    """Arrays (rows, nodes)."""

    logp: Array
    first: list[Array]
    second: list[list[Array]]
    third: list[Array]
    """Twice by the one shift, and once by each input."""


Respond = Callable[[Array, int], Terms]
"""From shifts (s, rows, nodes), and how much is wanted."""


def responses(kind: str, link: str, y: Array, cuts: int, inputs: Array, count: Array | None) -> Respond:
    """Rows with these `inputs` (m, rows), each seen `count` times. A nominal `y` is -1 at the reference."""
    y, start = y[:, None], inputs[..., None]
    if kind == "nominal":
        respond: Respond = lambda shift, wanted: _nominal(start + shift, y, wanted)  # noqa: E731
    elif kind == "binary" and link == "logit":
        side = 2.0 * y - 1
        respond = lambda shift, wanted: _binary_logit(start[0] + shift[0], side, wanted)  # noqa: E731
    else:
        low, high = (y == 0, y == 1) if kind == "binary" else (y > 0, y < cuts)
        interval = _Interval(link, low, high, start[-1] * (low & high))
        method = interval.logit if link == "logit" else interval.terms
        respond = lambda shift, wanted: method(start[0] + shift[0], wanted)  # noqa: E731
    if count is None:
        return respond
    times = count[:, None]

    def counted(shift: Array, wanted: int) -> Terms:
        logp, first, second, third = respond(shift, wanted)
        first, third, *second = ([times * values for values in own] for own in (first, third, *second))
        return Terms(times * logp, first, second, third)

    return counted


def _binary_logit(x: Array, side: Array, wanted: int) -> Terms:
    x *= -side
    against = np.exp(np.minimum(x, _LARGEST, out=x), out=x)
    p = 1 / (1 + against)
    if wanted == VALUE:
        return Terms(np.log(p), [], [], [])
    rest = np.multiply(against, p, out=against)
    bend = -p * rest
    third = [bend * (rest - p) * side] if wanted == THIRD else []
    return Terms(np.log(p), [rest * side], [[bend]], third)


def _nominal(x: Array, y: Array, wanted: int) -> Terms:
    seen = y == np.arange(len(x))[:, None, None]
    odds = np.exp(np.minimum(x, _LARGEST, out=x))
    total = 1 + odds.sum(0)
    logp = np.einsum("ank,an->nk", x, seen[..., 0] * 1.0) - np.log(total)
    if wanted == VALUE:
        return Terms(logp, [], [], [])
    p = np.divide(odds, total, out=odds)
    second = [[p[a] * (p[b] - 1 if a == b else p[b]) for b in range(a + 1)] for a in range(len(p))]
    full = [[second[max(a, b)][min(a, b)] for b in range(len(p))] for a in range(len(p))]
    return Terms(logp, list(seen - p), full, [])


class _Interval(NamedTuple):
    link: str
    has_low: Array
    has_high: Array
    width: Array

    def logit(self, x: Array, wanted: int) -> Terms:
        """F(b) - F(a) is F(b) F(-a) (1 - exp(a - b)), so the derivatives need no division by it."""
        odds = np.exp(x.clip(-_LARGEST, _LARGEST, out=x), out=x)
        above, below = 1 / (1 + odds * self.has_low), odds / (odds + np.exp(-self.width) * self.has_high)
        gap = np.where(self.has_low & self.has_high, -np.expm1(-self.width), 1)
        logp = np.log(above * below * gap)
        if wanted == VALUE:
            return Terms(logp, [], [], [])
        at_low, at_high = above * (above - 1), below * (below - 1)
        first, bend = above - below, at_low + at_high
        if wanted == BY_SHIFTS:
            return Terms(logp, [first], [[bend]], [])
        third = []
        if wanted == THIRD:
            by_width = at_high * (1 - 2 * below)
            third = [at_low * (2 * above - 1) + by_width, by_width]
        second = [[bend, at_high], [at_high, at_high - (1 - gap) / gap**2]]
        return Terms(logp, [first, 1 / gap - below], second, third)

    def terms(self, x: Array, wanted: int) -> Terms:
        a, b = np.where(self.has_low, x, -FAR), np.where(self.has_high, x + self.width, FAR)
        ends, turning = _LINKS[self.link]
        logp, at_low, at_high = ends(a, b)
        if wanted == VALUE:
            return Terms(logp, [], [], [])
        (low_2, low_3), (high_2, high_3) = turning(a), turning(b)
        first, curved = at_high - at_low, at_high * high_2 - at_low * low_2
        bend = curved - first * first
        if wanted == BY_SHIFTS:
            return Terms(logp, [first], [[bend]], [])
        both, third = at_high * (high_2 - first), []
        if wanted == THIRD:
            third = [
                at_high * high_3 - at_low * low_3 - first * (curved + 2 * bend),
                at_high * (high_3 - curved) - 2 * first * both,
            ]
        return Terms(logp, [first, at_high], [[bend, both], [both, at_high * (high_2 - at_high)]], third)


def _extreme_ends(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """`interval_terms` under the complementary log-log link."""
    low, high = _hazard(a), np.where(b < FAR, _hazard(b), 1 / tol.NO_MASS)
    inside = np.maximum(-np.expm1(low - high), tol.UNDERFLOW)
    return np.log(inside) - low, low / inside, high * np.exp(low - high) / inside


def _hazard(x: Array) -> Array:
    result: Array = np.exp(np.minimum(x, 60))
    return result


def _extreme_turning(x: Array) -> tuple[Array, Array]:
    slope = 1 - _hazard(x)
    return slope, slope * slope + slope - 1


_LINKS: dict[
    str, tuple[Callable[..., tuple[Array, Array, Array]], Callable[[Array], tuple[Array, Array]]]
] = {
    "probit": (interval_terms, lambda x: (-x, x * x - 1)),
    "cloglog": (_extreme_ends, _extreme_turning),
}
"""An interval's terms; and the density's first two derivatives, each over the density."""
