"""Boxes of normal scores that share a cluster's factor, and within a group a second one.

A group's responses depend only on the sum x of the two factors. Their log-probability is smooth in x however
many they are, so it is evaluated at a few Chebyshev points and interpolated to a grid that resolves its peak.
Both integrals are then matrix products, and the cost is points x responses.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.model.kernels.normal import interval_terms

_REACH = 6.5
"""The grids cover this many standard deviations, and more for a cluster that lies beyond them."""
_STEP = 1.1
"""The trapezoid rule's step, in standard deviations of the narrowest integrand: its error is about 1e-7."""
_ERROR = 1e-8
_CHUNK = 2**15


class NestedBox(NamedTuple):
    """A log-probability (n,), and its derivatives by the limits (q, n) and by the two correlations (2, n)."""

    logp: Array
    by_low: Array
    by_high: Array
    by_rho: Array


def nested_box(
    low: Array,
    high: Array,
    present: Array,
    linked: Array,
    rho: float,
    rho_group: float,
    reach: float = _REACH,
) -> NestedBox:
    """Limits (q, n), of which the `present` count; `linked` (q - 1, n) joins a unit to the next one's group."""
    cluster, position = np.nonzero(present.T)
    opens = np.vstack([np.ones_like(present[:1]), ~linked])[position, cluster]
    group, first_unit = np.cumsum(opens) - 1, np.flatnonzero(opens)
    owner, size = cluster[first_unit], np.diff(first_unit, append=len(group))
    first_group = np.flatnonzero(np.diff(owner, prepend=-1))
    noise = np.sqrt(1 - rho_group)
    load, share = np.sqrt(rho_group) / noise, min(rho / rho_group, 1) if rho_group > 0 else 0.0

    # Each group's log-probability and its slope, given x.
    nodes = reach * np.cos(np.linspace(0, np.pi, int(10 + 4 * reach * load)))
    a, b = low[position, cluster, None] / noise, high[position, cluster, None] / noise
    logs, at_low, at_high = terms = np.empty((3, len(group), len(nodes)))
    for start in range(0, len(group), step := max(_CHUNK // len(nodes), 1)):
        part = slice(start, start + step)
        terms[:, part] = interval_terms(a[part] - load * nodes, b[part] - load * nodes)
    members = sparse.csr_array((np.ones(len(group)), np.arange(len(group)), np.r_[first_unit, len(group)]))
    net = at_high - at_low
    u, points, spread = _grids(1 + size * load**2, owner, share, reach)
    interpolation = _interpolation(nodes, points)
    given_x, slope = members @ logs @ interpolation, members @ net @ interpolation
    peak = given_x.max(1)
    given_x = np.exp(np.maximum(given_x - peak[:, None], -600))

    # Integrate out the group's factor, and then the cluster's.
    given_u = np.maximum(given_x @ spread, tol.UNDERFLOW)
    joint = np.add.reduceat(np.log(given_u), first_group) + special.log_softmax(-u * u / 2)
    total = special.logsumexp(joint, axis=1)
    of_u = np.exp(joint - total[:, None])
    of_x = given_x * (of_u[owner] / given_u @ spread.T)
    of_nodes = of_x @ interpolation.T

    by_limits = np.zeros((2, *low.shape))
    by_limits[0, position, cluster] = -np.einsum("kj,kj->k", of_nodes[group], at_low) / noise
    by_limits[1, position, cluster] = np.einsum("kj,kj->k", of_nodes[group], at_high) / noise
    # Plackett's identity, which unlike the chain rule holds where a variance is 0.
    mean_slope = given_x * slope @ spread / given_u
    between = np.add.reduceat(mean_slope, first_group) ** 2 - np.add.reduceat(mean_slope**2, first_group)
    within = (of_x * slope**2).sum(1) - (of_nodes * (members @ net**2)).sum(1)
    by_rho = np.stack([(of_u * between).sum(1), np.add.reduceat(within, first_group)]) / (2 * noise**2)
    box = NestedBox(total + np.add.reduceat(peak, first_group), by_limits[0], by_limits[1], by_rho)

    at_ends = np.add.reduceat(of_x @ (np.abs(points) > reach - 0.3), first_group) + of_u[:, [0, -1]].sum(1)
    if reach < 30 and (far := at_ends > 1e-5).any():
        wider = nested_box(
            low[:, far], high[:, far], present[:, far], linked[:, far], rho, rho_group, 1.7 * reach
        )
        for values, again in zip(box, wider, strict=True):
            values[..., far] = again
    return box


def nested_counts(cut: Array, linked: Array, rho: float, rho_group: float) -> Array:
    """(q + 1, n) the distribution of the number of scores above their cuts (q, n)."""
    (q, n), noise, own = cut.shape, np.sqrt(1 - rho_group), np.sqrt(max(rho_group - rho, 0))
    v = _grid(1 + q * own**2 / noise**2 / 2, _REACH)
    u = _grid(1 + q * rho / (noise**2 + own**2 / q) / 2, _REACH)
    of_v, of_u, total = special.softmax(-v * v / 2), special.softmax(-u * u / 2), np.zeros((q + 1, n))
    for node, weight in zip(u, of_u, strict=True):
        counts = np.zeros((len(v), q + 1, n))
        counts[:, 0] = 1
        for k in range(q):
            if k and (new := ~linked[k - 1]).any():
                counts[..., new] = np.tensordot(of_v, counts[..., new], 1)
            p = special.ndtr((np.sqrt(rho) * node + own * v[:, None] - cut[k]) / noise)
            moved = counts[:, : k + 1] * p[:, None]
            counts[:, : k + 1] -= moved
            counts[:, 1 : k + 2] += moved
        total += weight * np.tensordot(of_v, counts, 1)
    return total


def _grids(curvature: Array, owner: Array, share: float, reach: float) -> tuple[Array, Array, Any]:
    """Nodes u of the cluster's factor, points x, and the distribution (x, u) of x given u.

    `curvature` bounds that of each group's log-probability, and u has this `share` of the variance of x.
    """
    own = np.sqrt(1 - share)
    u = _grid(1 + np.bincount(owner, share / (1 / curvature + own**2)).max(), reach)
    v, of_v = _normal_rule(own**2 * curvature.max(), reach)
    shared = curvature.max() + 1 / max(own**2, tol.UNDERFLOW)
    if 2 * reach * np.sqrt(shared) / _STEP < len(u) * len(v):
        points = _grid(shared, reach)
        distance = (points[:, None] - np.sqrt(share) * u) / own
        return u, points, np.exp(-(distance**2) / 2) * (points[1] - points[0]) / (own * np.sqrt(2 * np.pi))
    # Where the group adds little variance, one grid of x would have to be too fine.
    points = (np.sqrt(share) * u[:, None] + own * v).ravel().clip(-reach, reach)
    return u, points, sparse.kron(sparse.eye_array(len(u)), of_v[:, None], "csr")


def _normal_rule(curvature: float, reach: float) -> tuple[Array, Array]:
    """Nodes and weights for the normal mean of a function whose log has at most this curvature.

    A nearly flat one needs few of Gauss and Hermite's nodes: with m, the error for exp(t v) is t^2m m! / (2m)!.
    """
    v, squared_slope = _grid(1 + curvature, reach), curvature * reach**2
    log_errors = np.cumsum(np.log(max(squared_slope, tol.UNDERFLOW) / (4 * np.arange(1, len(v)) - 2)))
    if not (enough := log_errors < np.log(_ERROR)).any():
        return v, special.softmax(-v * v / 2)
    v, weights = special.roots_hermitenorm(1 + enough.argmax())
    return v, weights / weights.sum()


def _grid(curvature: float, reach: float) -> Array:
    return np.linspace(-reach, reach, int(2 * reach * np.sqrt(curvature) / _STEP) + 2)


def _interpolation(nodes: Array, points: Array) -> Array:
    """(nodes, points) the barycentric weights of Chebyshev points."""
    weights = (-1.0) ** np.arange(len(nodes))
    weights[[0, -1]] /= 2
    gaps = points - nodes[:, None]
    matrix = weights[:, None] / np.where(gaps == 0, tol.NO_MASS, gaps)
    result: Array = matrix / matrix.sum(0)
    return result
