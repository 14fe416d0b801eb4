"""Probabilities of boxes under correlated standard normal scores, in logs and with derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from jointcat.arrays import Array

FAR = 1e3
"""Stands for an infinite limit, which would make 0 * inf in the formulas."""
_LOG_ROOT = np.log(2 * np.pi) / 2
_DROP = 30.0
_INTERVALS, _MOST_INTERVALS = 32, 2**14
_CHUNK = 2**16


class Box(NamedTuple):
    """A log-probability, and its derivatives by the lower limits, the upper limits and the correlation."""

    logp: Array
    by_low: Array
    by_high: Array
    by_rho: Array


def log_interval(low: Array, high: Array) -> Array:
    """log(Phi(high) - Phi(low)), taken in whichever tail keeps its digits."""
    near, far = special.log_ndtr(np.minimum(high, -low)), special.log_ndtr(np.minimum(low, -high))
    result: Array = near + np.log(np.maximum(-np.expm1(far - near), 1e-300))
    return result


def pair_box(low: Array, high: Array, rho: Array) -> Box:
    """Rectangles of two scores: limits (2, n) and correlations (n,) of either sign."""
    s = np.sqrt((1 - rho) * (1 + rho))
    limits = np.stack([low, high])
    x, y, sign = limits[:, None, 0], limits[None, :, 1], np.array([[1, -1], [-1, 1]])[:, :, None]
    p = (sign * _lower_orthant(x, y, rho, s)).sum((0, 1))
    logp = np.log(np.maximum(p, 1e-300))
    # Owen's T is exact to 1e-16 in absolute terms, which is too little for a small probability.
    if (small := p < 1e-5).any():
        a, b, mirror = low[:, small], high[:, small], rho[small] < 0
        a[1], b[1] = np.where(mirror, -b[1], a[1]), np.where(mirror, -a[1], b[1])
        logp[small] = exchangeable_box(a, b, np.abs(rho[small])).logp
    given = log_interval((low[::-1] - rho * limits) / s, (high[::-1] - rho * limits) / s)
    edge = np.exp(given - limits**2 / 2 - _LOG_ROOT - logp)
    corner = np.exp(-(((x - rho * y) / s) ** 2 + y * y) / 2 - 2 * _LOG_ROOT - logp) / s
    return Box(logp, -edge[0], edge[1], (sign * corner).sum((0, 1)))


def _lower_orthant(x: Array, y: Array, rho: Array, s: Array) -> Array:
    x, y = np.where(x == 0, 1e-30, x), np.where(y == 0, 1e-30, y)
    owen = special.owens_t(x, (y - rho * x) / (x * s)) + special.owens_t(y, (x - rho * y) / (y * s))
    result: Array = (special.ndtr(x) + special.ndtr(y) - (x * y < 0)) / 2 - owen
    return result


def exchangeable_box(low: Array, high: Array, rho: Array) -> Box:
    """Boxes of q scores with one correlation: limits (q, n) and correlations (n,) of 0 or more.

    The scores are independent given a common factor, and the integrand over that factor is log-concave. The
    trapezoid rule covers the range where it is within e^-30 of its peak, and doubles its nodes for each
    cluster until the sum settles: a Gauss-Hermite rule would miss the cliff that a high rho makes.
    """
    q, n = low.shape
    s = np.sqrt(1 - rho)
    low, high, load = low / s, high / s, np.sqrt(rho) / s
    start, end, peak = _support(low, high, load)

    def sums(fractions: Array, index: Array) -> Array:
        """(2 q + 2, clusters) the integrand, and its products with each derivative, summed over nodes."""
        total = np.zeros((2 * q + 2, len(index)))
        a, b = low[:, index], high[:, index]
        for part in np.array_split(fractions, min(len(fractions), -(-a.size * len(fractions) // _CHUNK))):
            u = start[index] + part[:, None] * (end - start)[index]
            shift = (load[index] * u)[:, None]
            logs, at_low, at_high = interval_terms(a - shift, b - shift)
            weight, net = np.exp(logs.sum(1) - u * u / 2 - peak[index]), at_high - at_low
            total[0] += weight.sum(0)
            # Plackett's identity, which unlike the chain rule holds at rho = 0.
            total[1] += (weight * (net.sum(1) ** 2 - np.einsum("mqn,mqn->mn", net, net))).sum(0) / 2
            total[2 : q + 2] -= np.einsum("mn,mqn->qn", weight, at_low)
            total[q + 2 :] += np.einsum("mn,mqn->qn", weight, at_high)
        return total

    count, todo = _INTERVALS // 2, np.arange(n)
    mean = sums(np.arange(1, count) / count, todo) / count
    while len(todo) and count < _MOST_INTERVALS:
        between = sums((np.arange(count) + 0.5) / count, todo) / count
        settled = ~(np.abs(between[0] - mean[0, todo]) > 2e-6 * between[0])
        # Two coarse sums can agree by chance across a cliff that both miss.
        settled &= ~(((end - start) * load)[todo] > 2 * count)
        mean[:, todo] = (mean[:, todo] + between) / 2
        count, todo = 2 * count, todo[~settled]
    logp = peak + np.log(mean[0] * (end - start)) - _LOG_ROOT
    mean /= mean[0] * s
    return Box(logp, mean[2 : q + 2], mean[q + 2 :], mean[1] / s)


def interval_terms(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """An interval's log-probability, and the density at each of its ends over that probability."""
    near, far = np.minimum(b, -a), np.minimum(a, -b)
    p = special.ndtr(near)
    if far.max() > -40:
        p -= special.ndtr(far)
    logs = np.log(np.maximum(p, 1e-300), out=near)
    if (lost := p < 1e-250).any():
        logs[lost] = log_interval(a[lost], b[lost])
    scale = np.add(logs, _LOG_ROOT, out=p)
    return logs, _density_over(a, scale), _density_over(b, scale)


def _density_over(x: Array, log_scale: Array) -> Array:
    exponent = x * x
    exponent *= -0.5
    exponent -= log_scale
    # The floor spares exp its slow path on underflow.
    result: Array = np.exp(np.maximum(exponent, -300, out=exponent), out=exponent)
    return result


def _support(low: Array, high: Array, load: Array) -> tuple[Array, Array, Array]:
    """The ends of the range that holds the factor's mass, and the log of the integrand near its peak."""

    def shape(u: Array) -> tuple[Array, Array, Array]:
        shift = (load * u)[..., None, :]
        a, b = low - shift, high - shift
        logs, at_low, at_high = interval_terms(a, b)
        net = at_low - at_high
        bend = np.clip(net * net + b * at_high - a * at_low, 0, 1).sum(-2)
        return logs.sum(-2) - u * u / 2, load * net.sum(-2) - u, 1 + load * load * bend

    u = np.zeros(len(load))
    left, right = np.full_like(u, -np.inf), np.full_like(u, np.inf)
    for _ in range(60):
        peak, slope, bend = shape(u)
        # The curvature is at least 1, so slope^2 / 2 bounds what is left to climb.
        if not (moving := np.abs(slope) > 1).any():
            break
        left, right = np.where(slope > 0, u, left), np.where(slope < 0, u, right)
        left, right = np.maximum(left, u + np.minimum(slope, 0)), np.minimum(right, u + np.maximum(slope, 0))
        newton = u + slope / bend
        u = np.where(moving, np.where((left <= newton) & (newton <= right), newton, (left + right) / 2), u)
    ends = u + slope / bend + np.array([[-1], [1]]) * np.sqrt(2 * _DROP / bend)
    for _ in range(60):
        # On a concave curve Newton's step always lands at or beyond the root.
        value, slope, _ = shape(ends)
        short = value - peak + _DROP
        ends = np.clip(ends - short / slope, u - 10, u + 10)
        if not (np.abs(short) > 10).any():
            break
    return ends[0], ends[1], peak


def sobol(dimensions: int, log2_points: int) -> Array:
    """(dimensions, points) fixed quasi-random numbers."""
    result: Array = qmc.Sobol(dimensions, rng=0).random_base2(log2_points).T.clip(1e-12, 1 - 1e-12)
    return result


def general_box(low: Array, high: Array, correlation: Array) -> Array:
    """(n,) log-probabilities for limits (q, n) and correlations (n, q, q), by the GHK method."""
    q, n = low.shape
    points, logp = sobol(q, 12), np.empty(n)
    root = np.linalg.cholesky(correlation + 1e-10 * np.eye(q))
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
    below, above = np.cumsum(mu[:-1], axis=0), np.cumsum(mu[:0:-1], axis=0)[::-1]
    z = np.maximum(special.ndtri(np.maximum(np.minimum(below, above), 0)), -FAR)
    far = np.full_like(z[:1], FAR)
    return np.concatenate([-far, np.where(below < above, z, -z), far])


def score_limits(mu: Array, seen: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
    """The scores' limits (q, n), and the way from derivatives by them to the derivative by mu."""
    cuts, level = cut_points(mu), np.arange(len(mu))[:, None, None]
    first, after = seen.argmax(0), len(mu) - seen[::-1].argmax(0)
    low, high = (np.take_along_axis(cuts, i[None], axis=0)[0] for i in (first, after))

    def vjp(by_low: Array, by_high: Array) -> Array:
        by_mu = np.zeros_like(mu)
        for z, by_z, cut in ((low, by_low, first), (high, by_high, after)):
            inside = np.abs(z) < 37
            by_mu += (level < cut) * (inside * by_z * np.exp(inside * z * z / 2) * np.sqrt(2 * np.pi))
        return by_mu

    return low, high, vjp
