"""Quadrature of posteriors, whose peaks have an unknown place and width.

`integrate` is adaptive Gauss-Lobatto quadrature along many lines at once, for integrands with kinks. `lattice` gives
the trapezoid rule, which is exact to rounding for a smooth density (Trefethen and Weideman 2014).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from jointcat import tolerances as tol
from jointcat.arrays import Array

ORDER = 21
TOLERANCE = 1e-4
"""The relative error of an integral: enough for the four decimals of a summary."""
REACH = 12.0
"""The range of a lattice. Where z = atanh(rho), 1 - |rho| is under 1e-10 beyond it, and rounding swamps the density."""
_DEPTH = 50.0
"""A log density this far below its top adds nothing to a sum of doubles."""
_SMOOTH = 1e-2
"""A logarithm whose last Legendre coefficients are below this can be interpolated."""
_SLIVER = 1e-6
"""A cut this close to a panel's end would leave a panel of no use."""
_LOOSEST = 0.2
_ROUNDS = 120
_MOST_PANELS = 400
_CELLS = 160

# Lobatto's rule sees a panel's ends, so a peak cannot hide between two panels. The end nodes are
# moved a hair inwards, because an integrand may be singular there.
_HAIR = 1e-8
_NODES = np.r_[-1 + _HAIR, legendre.Legendre.basis(ORDER - 1).deriv().roots().real, 1 - _HAIR]
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(_NODES, ORDER - 1)).T
_PLACES = (_NODES + 1) / 2
_WEIGHTS = _TO_LEGENDRE[:, 0]
_CHECKS = _TO_LEGENDRE[:, [0, ORDER // 2 - 1, ORDER // 2, -2, -1]]

Values = tuple[Array, list[Array]]
Integrand = Callable[[Array, Array], Values]
"""From line numbers (P,) and points (P, ORDER) to the log-integrand and any quantities to average."""


def interpolate(logs: Array, places: Array) -> Array:
    """The integrand at `places` from 0 to 1 in each panel, through its logarithm where that is smooth."""
    matrix = _TO_LEGENDRE @ legendre.legvander(2 * places - 1, ORDER - 1).T
    smooth = _log_roughness(logs) < np.inf
    values = np.empty((len(logs), len(places)))
    values[smooth] = np.exp(logs[smooth] @ matrix)
    values[~smooth] = np.maximum(np.exp(logs[~smooth]) @ matrix, 0)
    return values


@dataclass(frozen=True)
class Lines:
    """B intervals, a guess of where each holds its mass, and the points (B,) where each is not smooth."""

    lower: Array | float
    upper: Array | float
    centre: Array
    reach: float
    kinks: tuple[Array | float, ...] = ()


@dataclass(frozen=True)
class Integrals:
    """The log-integral (B,) and the averages (E, B) of each line, with the P panels that gave them."""

    log_total: Array
    means: Array
    line: Array
    start: Array
    end: Array
    log_mass: Array
    log_values: Array

    def invert(self, line: Array, u: Array) -> Array:
        """The point of each `line` below which lies the share u of its integral. It needs `curve`."""
        order = np.lexsort((self.start, self.line))
        owner = self.line[order]
        share = np.exp(self.log_mass[order] - _finite(self.log_total)[owner])
        above = np.cumsum(share)
        first, last = np.searchsorted(owner, line), np.searchsorted(owner, line, "right") - 1
        target = above[first] - share[first] + u
        at = np.clip(np.searchsorted(above, target), first, last)
        within = np.clip(
            1 - (above[at] - target) / np.maximum(share[at], tol.UNDERFLOW),
            tol.NEGLIGIBLE,
            1 - tol.NEGLIGIBLE,
        )
        used, row = np.unique(order[at], return_inverse=True)
        logs = self.log_values[used]
        density = interpolate(logs - _finite(logs.max(1))[:, None], (np.arange(_CELLS) + 0.5) / _CELLS)
        cumulative = np.zeros((len(used), _CELLS + 1))
        np.cumsum(density + tol.UNDERFLOW, 1, out=cumulative[:, 1:])
        stacked = cumulative / cumulative[:, -1:] + np.arange(len(used))[:, None]
        place = np.interp(row + within, stacked.ravel(), np.tile(np.arange(_CELLS + 1) / _CELLS, len(used)))
        points: Array = self.start[used][row] + place * (self.end - self.start)[used][row]
        return points


@dataclass(frozen=True)
class OuterIntegral:
    """Says that the lines lie at the nodes of an outer integral, so that minor ones need few digits.

    Line b's integral, times exp(`offset[b]`), is a value on outer line `outer[b]`. `best` holds each
    outer line's highest log-value from earlier rounds.
    """

    outer: Array
    offset: Array | float
    best: Array

    def shortfall(self, log_total: Array) -> Array:
        """How far each line lies below the highest on its outer line."""
        best, logs = self.best.copy(), log_total + self.offset
        np.maximum.at(best, self.outer, logs)
        below: Array = _finite(best)[self.outer] - logs
        return below

    def record(self, log_total: Array) -> None:
        """Keep the highest values for the outer integral's next round."""
        np.maximum.at(self.best, self.outer, log_total + self.offset)


def integrate(
    f: Integrand,
    lines: Lines,
    tolerance: float = TOLERANCE,
    *,
    curve: bool = False,
    nested: OuterIntegral | None = None,
) -> Integrals:
    """Integrate exp(f) along each line, to a relative `tolerance`.

    The panels start around the guess, spread until the integrand has died away, and split where it is
    not resolved. A poor guess only costs time. With `curve`, they must also interpolate the integrand.
    """
    n = len(lines.centre)
    kinks = np.empty((n, len(lines.kinks)))
    for j, kink in enumerate(lines.kinks):
        kinks[:, j] = kink
    kinks.sort(1)
    lower, upper = np.full(n, lines.lower), np.full(n, lines.upper)
    centre, reach = np.minimum(np.maximum(lines.centre, lower), upper), lines.reach * (1.12 if curve else 1)
    left, right = np.maximum(lower, centre - reach), np.minimum(upper, centre + reach)
    beyond_left, beyond_right = np.full(n, -np.inf), np.full(n, -np.inf)
    line, start, end = _cut(np.arange(n), left, right, kinks)
    kept: list[Array] = []
    for remaining in range(_ROUNDS, -1, -1):
        width, span = end - start, right - left
        logs, extras = f(line, start[:, None] + width[:, None] * _PLACES)
        for edge, reached, beyond, nodes in (
            (start, left, beyond_left, (0, 1)),
            (end, right, beyond_right, (-1, -2)),
        ):
            at = np.flatnonzero(edge == reached[line])
            beyond[line[at]] = _log_tail(logs[at, nodes[0]], logs[at, nodes[1]], width[at], span[line[at]])
        panels = [line, start, end, logs, *_measure(logs, extras, width, curve)]
        if kept:
            panels = [np.concatenate(pair) for pair in zip(kept, panels, strict=True)]
        line, start, end, logs, mass, error, means = panels
        total = _log_sums(mass, line, n)
        # Far out in a tail, rounding in the log-integrand is itself above the tolerance.
        allowed = total + np.log(tolerance + tol.ROUNDING * np.abs(_finite(total)))
        if nested:
            allowed += np.minimum(nested.shortfall(total), np.log(_LOOSEST / tolerance))
        rough = (error > allowed[line]) & (end - start > tol.SINGULAR * np.abs(end))
        rough &= (np.bincount(line, minlength=n) < _MOST_PANELS)[line]
        # A lost tail is an error in one direction, which nothing offsets.
        floor = allowed - (5 if curve else 1.5)
        down = np.flatnonzero((beyond_left >= floor) & (left > lower) & (span > 0))
        up = np.flatnonzero((beyond_right >= floor) & (right < upper) & (span > 0))
        if not remaining or not (len(down) or len(up) or rough.any()):
            break
        kept = [array[~rough] for array in panels]
        # While the integrand still rises at an end, the peak may be far off.
        lowest = np.maximum(lower, left - span * np.where(beyond_left > total, 20, 1))[down]
        highest = np.minimum(upper, right + span * np.where(beyond_right > total, 20, 1))[up]
        fresh = [_cut(down, lowest, left[down], kinks)] if len(down) else []
        fresh += [_cut(up, right[up], highest, kinks)] if len(up) else []
        fresh += [_split(line[rough], start[rough], end[rough], logs[rough])] if rough.any() else []
        left[down], right[up] = lowest, highest
        line, start, end = (np.concatenate(parts) for parts in zip(*fresh, strict=True))
    if nested:
        nested.record(total)
    share = np.exp(mass - _finite(total)[line])
    averages = np.array([np.bincount(line, share * column, n) for column in means.T]).reshape(
        means.shape[1], n
    )
    return Integrals(total, averages, line, start, end, mass, logs)


def lattice(
    function: Callable[[Array], Array], df: float, depth: float = _DEPTH
) -> tuple[Array, Array, float]:
    """Evenly spaced z wherever a log density is within `depth` of its top, its values, and the spacing.

    The curvature is at most about 2 df. That bounds what can hide between two nodes, so a coarse lattice
    can be refined only where it matters without losing a narrow peak or a second one. At the final
    spacing the trapezoid rule is exact to rounding.
    """
    final = min(0.5 / np.sqrt(df), 0.1)
    refinements = int(np.log(1 / final) / np.log(3))
    step = final * 3**refinements
    nodes: Array = np.arange(-int(REACH / step), int(REACH / step) + 1)
    while True:
        values = function(nodes * step)
        near = values >= values.max() - depth - df * step**2 / 2
        if not refinements:
            return nodes[near] * step, values[near], step
        nodes, step, refinements = (
            np.add.outer(3 * nodes[near], [-1, 0, 1]).ravel(),
            step / 3,
            refinements - 1,
        )


def _log_tail(last: Array, inner: Array, width: Array, span: Array) -> Array:
    """The mass beyond a panel's end, if the integrand goes on falling as it does there."""
    slope = (_finite(inner) - _finite(last)) / (width * _PLACES[1])
    tail: Array = last - np.log(np.maximum(slope, 1 / span))
    return tail


def _log_roughness(logs: Array) -> Array:
    """For each panel, the relative error of the integrand when its logarithm is interpolated."""
    with np.errstate(invalid="ignore", over="ignore"):
        tail = np.abs((logs - logs.max(1, keepdims=True)) @ _CHECKS[:, -2:]).sum(1)
    return np.where(tail < _SMOOTH, tail, np.inf)


def _measure(logs: Array, extras: list[Array], width: Array, curve: bool) -> tuple[Array, Array, Array]:
    """Each panel's log-mass, the log of its error, and its averages."""
    top = logs.max(1)
    values = np.exp(np.maximum(logs - _finite(top)[:, None], -200))
    terms = np.abs(values @ _CHECKS)
    mean, middle, last = terms[:, 0], terms[:, 1] + terms[:, 2], terms[:, 3] + terms[:, 4]
    # The rule is exact to twice the degree it can see, so carry the coefficients' decay that far.
    error = last * np.minimum(last / (middle + tol.UNDERFLOW), 1) ** 2
    # A spike that falls on two nodes can cancel in the last coefficients, and pass for smooth.
    error = np.where(mean**2 < 2.4 * ((values * values) @ _WEIGHTS**2), mean, error)
    if curve:
        error = np.maximum(error, np.minimum(last, mean * _log_roughness(logs)) / 5)
    means = np.empty((len(logs), len(extras)))
    for j, extra in enumerate(extras):
        means[:, j] = (values * extra) @ _WEIGHTS / mean
    scale = top + np.log(width)
    return scale + np.log(mean), scale + np.log(error + tol.UNDERFLOW), means


def _split(line: Array, start: Array, end: Array, logs: Array) -> tuple[Array, Array, Array]:
    """Close in on a narrow peak, or else cut in two, near an end that is singular or holds the mass."""
    alive = logs > logs.max(1, keepdims=True) - 16
    first = _PLACES[np.maximum(alive.argmax(1) - 1, 0)]
    last = _PLACES[np.minimum(ORDER - alive[:, ::-1].argmax(1), ORDER - 1)]
    # A singular end leaves coefficients that fall slowly, of one sign or (on the left) of alternate signs.
    terms = np.exp(np.maximum(logs - logs.max(1, keepdims=True), -200)) @ _TO_LEGENDRE[:, -8:-1]
    signs = np.sign(terms[:, 1:] * terms[:, :-1]).mean(1)
    peak = logs.argmax(1)
    middle = np.select([signs == -1, signs == 1, peak == 0, peak == ORDER - 1], [0.07, 0.93, 0.2, 0.8], 0.5)
    places = np.where(last - first < 0.5, [first, last], middle).T
    cuts = start[:, None] + (end - start)[:, None] * places
    cuts = np.where(places < _SLIVER, start[:, None], np.where(places > 1 - _SLIVER, end[:, None], cuts))
    return _panels(line, np.column_stack([start, cuts, end]))


def _cut(line: Array, start: Array, end: Array, kinks: Array) -> tuple[Array, Array, Array]:
    start, end = start[:, None], np.maximum(start, end)[:, None]
    return _panels(line, np.hstack([start, np.minimum(np.maximum(kinks[line], start), end), end]))


def _panels(line: Array, edges: Array) -> tuple[Array, Array, Array]:
    row, j = np.nonzero(edges[:, 1:] > edges[:, :-1])
    return line[row], edges[row, j], edges[row, j + 1]


def _log_sums(logs: Array, line: Array, n: int) -> Array:
    top = np.full(n, -np.inf)
    np.maximum.at(top, line, logs)
    sums: Array = top + np.log(np.bincount(line, np.exp(logs - _finite(top)[line]), n) + tol.UNDERFLOW)
    return sums


def _finite(logs: Array) -> Array:
    return np.where(logs > -np.inf, logs, 0.0)
