"""Probabilities of boxes under correlated standard normal scores, in logs and with derivatives."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array, running_sums, tails
from jointcat.model.kernels.mixture import log_product

FAR = 1e3
"""Stands for an infinite limit, which would make 0 * inf in the formulas."""
_OPEN = 1e9
"""The same, once limits are divided by a small standard deviation."""
_LOG_ROOT = np.log(2 * np.pi) / 2
_DROP, _STEP = 21.0, 0.95
"""A step is in standard deviations of the sharpest feature. Each leaves an error under 1e-9."""
_OUTWARD = np.array([[-1], [1]])
_CHUNK = 2**16
_TABLED, _TABLE_STEPS, _LOST = 30, 2048, 1e-100
_ROUNDER = np.float64(1.5 * 2**52 / _TABLE_STEPS)
"""Adding this rounds a number to the table's nearest node, and the last bits of the sum then count the nodes."""
_FIRST_NODE = (_ROUNDER - _TABLED).view(np.int64)


class Box(NamedTuple):
    """A log-probability, and its derivatives by the lower limits, the upper limits and the correlation."""

    logp: Array
    by_low: Array
    by_high: Array
    by_rho: Array


def log_interval(low: Array, high: Array) -> Array:
    """log(Phi(high) - Phi(low)), taken in whichever tail keeps its digits."""
    near, far = special.log_ndtr(np.minimum(high, -low)), special.log_ndtr(np.minimum(low, -high))
    result: Array = near + np.log(np.maximum(-np.expm1(far - near), tol.UNDERFLOW))
    return result


def pair_box(low: Array, high: Array, rho: Array) -> Box:
    """Rectangles of two scores: limits (2, n) and correlations (n,) of either sign."""
    # Mirrored so that every open end is the lower one. A corner there adds nothing.
    n, side = len(rho), np.where(low + high > 0, -1.0, 1.0)
    limits = np.stack([np.minimum(low, -high), np.minimum(high, -low)])
    inside, turn = limits > -_TABLED, side[0] * side[1]
    i, j, pair = np.nonzero(inside[:, None, 0] & inside[None, :, 1])
    place = np.stack([2 * n * i + pair, 2 * n * j + n + pair])
    x, sign = limits.take(place), 1.0 - 2 * (i ^ j)
    x[x == 0] = tol.ALMOST_ZERO
    s = np.sqrt((1 - rho) * (1 + rho))
    other = (x[::-1] - (rho * turn).take(pair) * x) / s.take(pair)
    halves = special.ndtr(x) / 2 - special.owens_t(x, other / x)
    p = np.bincount(pair, sign * (halves[0] + halves[1] - (x[0] * x[1] < 0) / 2), n)
    # Owen's T is exact to 1e-16 in absolute terms, which is too little for a small probability.
    small = p < 1e-6
    p = np.where(small, 1.0, p)
    height = np.exp(x * x * -0.5 - _LOG_ROOT) * (sign / p.take(pair))
    edge = np.bincount(place.ravel(), (height * special.ndtr(other)).ravel(), 4 * n).reshape(2, 2, n) * side
    corner = np.bincount(pair, height[0] * np.exp(other[0] ** 2 * -0.5 - _LOG_ROOT), n)
    by_low, by_high = (np.where(own, edge[0], edge[1]) for own in (side > 0, side < 0))
    box = Box(np.log(p), by_low, by_high, corner / s * turn)
    if small.any():
        a, b, mirror = low[:, small], high[:, small], rho[small] < 0
        a[1], b[1] = np.where(mirror, -b[1], a[1]), np.where(mirror, -a[1], b[1])
        logp, by_a, by_b, by_rho = exchangeable_box(a, b, np.abs(rho[small]))
        by_a[1], by_b[1] = np.where(mirror, -by_b[1], by_a[1]), np.where(mirror, -by_a[1], by_b[1])
        for whole, part in zip(box, (logp, by_a, by_b, np.where(mirror, -by_rho, by_rho)), strict=True):
            whole[..., small] = part
    return box


def exchangeable_box(low: Array, high: Array, rho: Array, copies: Array | None = None) -> Box:
    """Boxes of q scores with one correlation: limits (q, n) and correlations (n,) of 0 or more.

    Each score may stand for several `copies` (q, n) with the same limits.

    The scores are independent given a common factor, and the integrand over that factor is log-concave. The
    trapezoid rule covers the range where it is within e^-21 of its peak, in steps that resolve its greatest
    curvature there: a Gauss-Hermite rule would miss the cliff that a high rho makes.
    """
    q, n = low.shape
    s = np.sqrt(1 - rho)
    # Mirrored so that every open end is the lower one, which two levels then never evaluate.
    sign = np.where(low + high > 0, -1.0, 1.0)
    low, high, load = np.minimum(low, -high), np.minimum(high, -low), np.sqrt(rho) / s * sign
    low, high = np.where(low > -FAR, low / s, -_OPEN), np.where(high < FAR, high / s, _OPEN)
    ends, peak, curvature = _support(low, high, load, copies)
    (start, end), flat_from, flat_length = _without_flat(
        ends, low, high, load, q if copies is None else copies.sum(0)
    )
    needed = np.fmax((end - start) * np.sqrt(curvature) / _STEP, 1).astype(int) + 1
    order, sums, logp = np.argsort(-needed), np.zeros((2 * q + 2, n)), peak - _LOG_ROOT
    while len(order):
        # Clusters that need about as many nodes are summed together.
        count = needed[order[0]]
        together = max(_CHUNK // (q * min(count, 128)), 1)
        own, order = order[:together], order[together:]
        step = (end - start)[own] / count
        nodes = start[own] + (np.arange(count) + 0.5)[:, None] * step
        limits = [values.take(own, -1) for values in (low, high, load, sign, peak)]
        for first in range(0, count, many := max(_CHUNK // (q * len(own)), 1)):
            sums[:, own] += _sums(
                nodes[first : first + many], None if copies is None else copies[:, own], *limits
            )
        if (cut := flat_length[own] > 0).any():
            flat, apart = own[cut], step[cut]
            u = flat_from[flat] + np.arange(0.5, np.ceil((flat_length[flat] / apart).max()))[:, None] * apart
            sums[0, flat] += np.exp(u * u * -0.5 - peak[flat]).sum(0)
        logp[own] += np.log(sums[0, own] * step)
    sums /= sums[0] * s
    at_low, at_high = sums[2 : q + 2], sums[q + 2 :]
    return Box(logp, -np.where(sign > 0, at_low, at_high), np.where(sign > 0, at_high, at_low), sums[1] / s)


def _without_flat(
    ends: Array, low: Array, high: Array, load: Array, size: Array | int
) -> tuple[Array, Array, Array]:
    """The range (2, n) less a stretch where every response is certain, as when a cluster has no event.

    The integrand is the factor's own density there. Also returns how far out the stretch begins, and its length.
    """
    shift, certain = load * ends[:, None], np.sqrt(2 * (_DROP + np.log(size)))
    room = np.minimum(high - shift, shift - low).min(1)
    cut = (room > certain) & (room[::-1] < 0)
    length = np.divide(room - certain, np.abs(load[0]), out=np.zeros_like(ends), where=cut)
    inner = ends - _OUTWARD * length
    return inner, np.where(cut, _OUTWARD * inner, np.inf).min(0), length.sum(0)


def _sums(
    u: Array, copies: Array | None, low: Array, high: Array, load: Array, sign: Array, peak: Array
) -> Array:
    """(2 q + 2, n) the integrand over its peak, and its products with each derivative, summed over nodes (m, n)."""
    logs, at_low, at_high = interval_terms(
        *_shifted(low, high, load * u[:, None]), summed=True, copies=copies
    )
    weight = np.exp(logs - u * u / 2 - peak)
    by_high, by_low, net = np.einsum("mn,mqn->qn", weight, at_high), np.zeros_like(low), at_high
    if at_low.shape == net.shape:
        by_low = np.einsum("mn,mqn->qn", weight, at_low)
        net -= at_low
    # Plackett's identity, which unlike the chain rule holds at rho = 0.
    every = net
    if copies is not None:
        every, by_low, by_high = net * copies, by_low * copies, by_high * copies
    pairs = np.einsum("mqn,qn->mn", every, sign) ** 2 - np.einsum("mqn,mqn->mn", every, net)
    return np.concatenate([[weight.sum(0), (weight * pairs).sum(0) / 2], by_low, by_high])


def _shifted(low: Array, high: Array, shift: Array) -> tuple[Array, Array]:
    """The limits less `shift`, which is overwritten. Lower limits that are all open become one number."""
    return low - shift if low.max() > -_OPEN else np.array(-_OPEN), np.subtract(high, shift, out=shift)


def interval_terms(
    a: Array, b: Array, *, summed: bool = False, copies: Array | None = None
) -> tuple[Array, Array, Array]:
    """An interval's log-probability, and the density at each of its ends over that probability.

    `summed` adds the logs up along the axis before the last, each `copies` times over.
    """
    p, at_high, above = _tail(b)
    if closed := a.max() > -_TABLED:
        lower, at_low, both_above = _tail(a)
        p -= lower
        above ^= both_above
    else:
        at_low = np.zeros_like(a)
    p += above
    lost = None if p.min() > _LOST else ~(p > _LOST)
    if lost is not None:
        p[lost] = 1
    at_high /= p
    if closed:
        at_low /= p
    if lost is None:
        return log_product(p, copies) if summed else np.log(p), at_low, at_high
    a, logs, at_low = np.broadcast_to(a, b.shape), np.log(p), at_low + np.zeros_like(b)
    logs[lost] = exact = log_interval(a[lost], b[lost])
    for at, x in ((at_low, a[lost]), (at_high, b[lost])):
        at[lost] = np.exp(-x * x / 2 - _LOG_ROOT - exact)
    return (logs if copies is None else logs * copies).sum(-2) if summed else logs, at_low, at_high


@cache
def _table() -> tuple[Array, Array]:
    x = np.arange(-_TABLED * _TABLE_STEPS, _TABLED * _TABLE_STEPS + 1) / _TABLE_STEPS
    return np.where(x > 0, -special.ndtr(-x), special.ndtr(x)), np.exp(-x * x / 2 - _LOG_ROOT)


def _tail(x: Array) -> tuple[Array, Array, Array]:
    """Phi(x), less 1 where the third result is true so that both tails keep their digits; and the density.

    One step from the nearest entry of a table takes a third of the time of ndtr and exp. The relative errors are
    under 3e-12 (1 + |x|)^3.
    """
    x = x.clip(-_TABLED, _TABLED)
    node = x + _ROUNDER
    index = node.view(np.int64) - _FIRST_NODE
    node -= _ROUNDER
    half = x - node
    half *= 0.5
    # The density falls by the factor exp(-s) = 1 - s + s^2 / 2 from the node, where s = (x + node) half.
    s = np.add(x, node, out=x)
    s *= half
    density = np.multiply(s, 0.5, out=node)
    density -= 1
    density *= s
    density += 1
    tails, densities = _table()
    heights = densities.take(index, mode="clip", out=s)
    density *= heights
    heights += density
    half *= heights
    half += tails.take(index, mode="clip", out=heights)
    return half, density, index > _TABLED * _TABLE_STEPS


def _support(low: Array, high: Array, load: Array, copies: Array | None) -> tuple[Array, Array, Array]:
    """The ends of the range that holds the factor's mass, the integrand's log near its peak, and its most curvature."""

    def total(by_unit: Array) -> Array:
        return np.asarray((by_unit if copies is None else by_unit * copies).sum(-2))

    squared, units = load[0] ** 2, total(high < _OPEN)

    def shape(u: Array) -> tuple[Array, Array, Array]:
        """The integrand's log, its slope, and each unit's share of the curvature."""
        a, b = _shifted(low, high, load * u[..., None, :])
        logs, at_low, at_high = interval_terms(a, b, summed=True, copies=copies)
        net = at_low - at_high
        return logs - u * u / 2, total(load * net) - u, (net * net + b * at_high - a * at_low).clip(0, 1)

    # The factor's mean, if each score were at a likely place in its interval.
    inward = np.minimum((high - low) / 2, 0.5)
    u = -total(load * np.maximum(inward - high, np.minimum(-low - inward, 0)))
    u /= 1 + squared * units
    left, right = np.full_like(u, -np.inf), np.full_like(u, np.inf)
    for _ in range(60):
        peak, slope, bends = shape(u)
        bend = 1 + squared * total(bends)
        if not (moving := slope * slope > np.minimum(12 * bend, 400)).any():
            break
        left, right = np.where(slope > 0, u, left), np.where(slope < 0, u, right)
        left, right = np.maximum(left, u + np.minimum(slope, 0)), np.minimum(right, u + np.maximum(slope, 0))
        newton = u + slope / bend
        u = np.where(moving, np.where((left <= newton) & (newton <= right), newton, (left + right) / 2), u)
    ends = u + slope / bend + _OUTWARD * np.sqrt(2 * _DROP / bend)
    for _ in range(60):
        value, slope, bends = shape(ends)
        # The curvature is at least 1, so a parabola bounds the integrand, and its root lies beyond the true one.
        short = value - peak + _DROP
        move = slope + _OUTWARD * np.sqrt(np.maximum(slope * slope + 2 * short, 0))
        ends = ends + move
        # A unit's curvature is greatest at one end. Beyond an end that fell short, any unit may have a cliff.
        curvature = 1 + squared * np.where((short > 3).any(0), units, total(bends.max(0)))
        # Another pass costs as much as several nodes, and must save more.
        if not (np.abs(move).sum(0) * np.sqrt(curvature)).mean() > 16:
            break
    return ends, peak, curvature


def sobol(dimensions: int, log2_points: int) -> Array:
    """(dimensions, points) fixed quasi-random numbers."""
    from scipy.stats import qmc  # slow to import, and seldom needed

    result: Array = (
        qmc.Sobol(dimensions, rng=0).random_base2(log2_points).T.clip(tol.ROUNDING, 1 - tol.ROUNDING)
    )
    return result


def general_box(low: Array, high: Array, correlation: Array) -> Array:
    """(n,) log-probabilities for limits (q, n) and correlations (n, q, q), by the GHK method."""
    q, n = low.shape
    points, logp = sobol(q, 12), np.empty(n)
    root = np.linalg.cholesky(correlation + tol.RIDGE * np.eye(q))
    for part in np.array_split(np.arange(n), -(-n // 16)):
        scores, logs = np.zeros((len(part), q, points.shape[1])), np.zeros((len(part), points.shape[1]))
        for k in range(q):
            mean, sd = (root[part, k, None, :k] @ scores[:, :k])[:, 0], root[part, k, k, None]
            a, b = (low[k, part, None] - mean) / sd, (high[k, part, None] - mean) / sd
            inside = log_interval(a, b)
            logs += inside
            side = np.where(a + b > 0, -1, 1)
            outside = special.log_ndtr(np.minimum(a, -b))
            scores[:, k] = side * special.ndtri_exp(np.logaddexp(outside, inside + np.log(points[k])))
        logp[part] = special.logsumexp(logs, axis=1) - np.log(points.shape[1])
    return logp


def cut_points(mu: Array) -> Array:
    """(f + 1, q, n) the scores' cut points, from whichever tail is smaller."""
    far = np.full_like(mu[:1], FAR)
    return np.concatenate([-far, _quantile(*tails(mu)), far])


def levels_of(scores: Array, mu: Array) -> Array:
    """(q, n) the levels that standard normal scores fall in."""
    result: Array = (special.ndtr(scores) > running_sums(mu[:-1])).sum(0)
    return result


def _quantile(below: Array, above: Array) -> Array:
    z = np.maximum(special.ndtri(np.maximum(np.minimum(below, above), 0)), -FAR)
    result: Array = np.copysign(z, below - above)
    return result


def score_limits(mu: Array, seen: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
    """The scores' limits (q, n), and the way from derivatives by them to the derivative by mu."""
    # The levels under each unit's lower limit, and under its upper one.
    under = np.empty((2, *seen.shape), bool)
    under[0, 0], under[1, -1] = ~seen[0], seen[-1]
    for a in range(1, len(mu)):
        under[0, a], under[1, -1 - a] = under[0, a - 1] & ~seen[a], under[1, -a] | seen[-1 - a]
    masks = under.astype(float)
    z = _quantile(np.einsum("eaqn,aqn->eqn", masks, mu), np.einsum("eaqn,aqn->eqn", 1 - masks, mu))

    def vjp(by_low: Array, by_high: Array) -> Array:
        inside = np.abs(z) < 37
        by_tail = inside * np.stack([by_low, by_high]) * np.exp(inside * z * z / 2 + _LOG_ROOT)
        result: Array = np.einsum("eaqn,eqn->aqn", masks, by_tail)
        return result

    return z[0], z[1], vjp
