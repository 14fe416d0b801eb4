"""Boxes of scores l_k'w + e_k, where w is two standard normal factors and each e_k is standard normal.

The integrand over w is log-concave, but has cliffs where the loadings l_k are large, which a Gauss-Hermite rule
would miss. Each cluster gets a lattice that resolves its own cliffs, cut to a polygon around its own mass.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Memory
from jointcat.model.kernels.mixture import product_counts
from jointcat.model.kernels.normal import interval_terms

_DROP = 14.0
"""The polygon holds every point where the integrand is within e^-14 of its peak."""
_STEP = 1.15
"""Of the lattice, in standard deviations of the sharpest feature."""
_SPACING = np.sqrt(4 / 3)
"""Along a row of a triangular lattice whose rows are 1 apart."""
_ANGLES = np.linspace(0, 2 * np.pi, 8, endpoint=False)
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_CHUNK = 2**14
_NEAR = 0.01
"""About the most, in its own standard deviations, that an integrand may move while its nodes stay."""


class FactorBox(NamedTuple):
    """A log-probability (n,), and its derivatives by the limits (q, n) and by the loadings (2, q, n)."""

    logp: Array
    by_low: Array
    by_high: Array
    by_loads: Array


def two_factor_box(low: Array, high: Array, loads: Array, memory: Memory = None) -> FactorBox:
    """Limits (q, n) and loadings (2, q, n)."""
    # Mirrored so that every open end is the lower one.
    sign = np.where(low + high > 0, -1.0, 1.0)
    integrand = _Integrand(np.minimum(low, -high), np.minimum(high, -low), loads * sign)
    memory = {} if memory is None else memory
    if "outline" not in memory or not integrand.is_near(memory["outline"][0]):
        memory["outline"] = integrand, integrand.outline()
    mode, peak, axes, normals, bounds = memory["outline"][1]
    cluster, coordinates = _lattice(normals, bounds)
    counts = np.bincount(cluster)
    nodes = mode.repeat(counts, 1) + np.einsum("jim,jm->im", axes.T.repeat(counts, 2), coordinates)
    total, by_low, by_high, by_loads = integrand.sums(cluster, nodes, peak)
    logp = peak + np.log(total * _SPACING * np.abs(np.linalg.det(axes)) / (2 * np.pi))
    by_low, by_high = np.where(sign > 0, by_low, -by_high), np.where(sign > 0, by_high, -by_low)
    return FactorBox(logp, by_low / total, by_high / total, by_loads * sign / total)


def two_factor_counts(cut: Array, loads: Array) -> Array:
    """(q + 1, n) the distribution of the number of scores above their cuts (q, n)."""
    q, n = cut.shape
    axes = _STEP * _inverse_root(_Integrand(cut, cut, loads).curvature(np.full((q, n), 0.64)))
    cluster, coordinates = _lattice(np.einsum("nij,im->jmn", axes, _CIRCLE), np.full((len(_ANGLES), n), 6.0))
    counts = np.zeros((n, q + 1))
    for start in range(0, len(cluster), step := max(_CHUNK // q, 1)):
        own = cluster[start : start + step]
        w = np.einsum("mij,jm->im", axes[own], coordinates[:, start : start + step])
        above = special.ndtr(np.einsum("iqm,im->qm", loads[..., own], w) - cut[:, own])
        np.add.at(counts, own, (product_counts(above) * np.exp(-(w * w).sum(0) / 2)).T)
    result: Array = counts.T / counts.sum(1)
    return result


class _Integrand(NamedTuple):
    low: Array
    high: Array
    loads: Array

    def at(self, w: Array) -> tuple[Array, Array, Array]:
        """The log (m, n) at points (2, m, n), its gradient (2, m, n), and each unit's curvature (m, q, n)."""
        shift = np.einsum("imn,iqn->mqn", w, self.loads)
        a, b = self.low - shift, self.high - shift
        logs, at_low, at_high = interval_terms(a, b, summed=True)
        net = at_low - at_high
        gradient = np.einsum("mqn,iqn->imn", net, self.loads) - w
        return logs - (w * w).sum(0) / 2, gradient, np.clip(net * net + b * at_high - a * at_low, 0, 1)

    def is_near(self, other: "_Integrand") -> bool:
        """Whether the other's nodes serve this one too, as between the passes that difference a gradient."""
        most = _NEAR / np.sqrt(len(self.low))
        return all(
            a.shape == b.shape and np.abs(a - b).max() < most for a, b in zip(self, other, strict=True)
        )

    def curvature(self, by_unit: Array) -> Array:
        """(n, 2, 2) from each unit's (q, n)."""
        result: Array = np.eye(2) + np.einsum("iqn,jqn->nij", self.loads * by_unit, self.loads)
        return result

    def mode(self) -> tuple[Array, Array, Array]:
        """The highest point (2, n) by Newton's method, the log there, and each unit's curvature there."""
        w = np.zeros((2, 1, self.low.shape[1]))
        value, gradient, by_unit = self.at(w)
        length = np.ones(w.shape[2])
        for _ in range(100):
            step = np.linalg.solve(self.curvature(by_unit[0]), gradient.transpose(2, 0, 1)).transpose(1, 2, 0)
            if not (step * gradient).sum(0).max() > 0.02:
                break
            trial = w + length * step
            found = self.at(trial)
            higher = found[0][0] >= value[0]
            w, value, gradient, by_unit = (
                np.where(higher, new, old)
                for new, old in zip((trial, *found), (w, value, gradient, by_unit), strict=True)
            )
            length = np.where(higher, 1, length / 3)
        return w[:, 0], value[0], by_unit[0]

    def outline(self) -> tuple[Array, ...]:
        """The mode, the peak, the lattice's axes (n, 2, 2), and along those the polygon normals'x <= bounds."""
        mode, peak, by_unit = self.mode()
        rays = np.einsum("nij,jm->imn", _inverse_root(self.curvature(by_unit)), _CIRCLE)
        # The prior alone falls by the whole drop within this distance.
        farthest = (np.sqrt(2 * _DROP) + 0.3) / np.linalg.norm(rays, axis=0)
        radius = np.minimum(np.sqrt(2 * _DROP), farthest)
        for _ in range(4):
            edge = radius * rays
            value, gradient, at_edge = self.at(mode[:, None] + edge)
            fall = np.maximum(peak - value, tol.NEGLIGIBLE)
            rate = np.maximum(-(gradient * rays).sum(0), tol.NEGLIGIBLE)
            if np.abs(fall - _DROP).max() < 1:
                break
            # Newton's step on the root of the fall, which is linear both on a slope and beyond a cliff.
            radius = np.clip(radius + 2 * (np.sqrt(_DROP * fall) - fall) / rate, radius / 20, farthest)
        # A cliff that shows only at the edge may still cut off a corner of the mass.
        halfway = self.at(mode[:, None] + edge / 2)[2]
        sharpest = np.max([by_unit, halfway.max(0), 0.3 * at_edge.max(0)], axis=0)
        axes = _STEP * _inverse_root(self.curvature(sharpest))
        # A concave function lies below each of its tangent planes.
        normals = np.concatenate([-gradient, np.broadcast_to(_CIRCLE[..., None], gradient.shape)], axis=1)
        bounds = value - peak + _DROP - (gradient * edge).sum(0)
        bounds = np.concatenate([bounds, np.full_like(bounds, np.sqrt(2 * _DROP) + 0.3)])
        return mode, peak, axes, np.einsum("nij,imn->jmn", axes, normals), bounds

    def sums(self, cluster: Array, nodes: Array, peak: Array) -> tuple[Array, Array, Array, Array]:
        """The integrand over its peak, summed over each cluster's nodes, and the same times each derivative."""
        q, n = self.low.shape
        total, moments = np.zeros(n), np.zeros((4, q, n))
        stacked = np.concatenate([self.low[None], self.high[None], self.loads])
        for start in range(0, len(cluster), step := max(_CHUNK // q, 1)):
            own, w = cluster[start : start + step], nodes[:, start : start + step]
            counts = np.bincount(own - own[0])
            first, clusters = np.cumsum(counts) - counts, slice(own[0], own[-1] + 1)
            a, b, shift, second = stacked[..., clusters].repeat(counts, axis=2)
            shift *= w[0]
            shift += np.multiply(second, w[1], out=second)
            a -= shift
            b -= shift
            logs, at_low, at_high = interval_terms(a, b, summed=True)
            weight = np.exp(logs - (w * w).sum(0) / 2 - peak[own])
            total[clusters] += np.add.reduceat(weight, first)
            at_low *= weight
            at_high *= weight
            net = np.subtract(at_low, at_high, out=shift)
            for moment, terms in zip(moments, (at_low, at_high, net * w[0], net * w[1]), strict=True):
                moment[:, clusters] += np.add.reduceat(terms, first, axis=1)
        return total, -moments[0], moments[1], moments[2:]


def _inverse_root(matrices: Array) -> Array:
    """(n, 2, 2) R with R' M R = I."""
    result: Array = np.linalg.inv(np.linalg.cholesky(matrices)).mT
    return result


def _lattice(normals: Array, bounds: Array) -> tuple[Array, Array]:
    """The cluster (m,) and the coordinates (2, m) of each point of a triangular lattice inside the polygons."""
    # Two sides that face left and right bound the heights where they cross (Fourier-Motzkin elimination).
    i, j = np.triu_indices(len(bounds), 1)
    x, y = normals
    upward = (y[i] * np.abs(x[j]) + y[j] * np.abs(x[i])) * (x[i] * x[j] <= 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        heights = (bounds[i] * np.abs(x[j]) + bounds[j] * np.abs(x[i])) / upward
        cluster, row = _runs(
            np.where(upward < 0, heights, -np.inf).max(0), np.where(upward > 0, heights, np.inf).min(0)
        )
        ends = (bounds[:, cluster] - y[:, cluster] * row) / x[:, cluster] / _SPACING - row % 2 / 2
    left = np.where(x[:, cluster] < 0, ends, -np.inf).max(0)
    right = np.where(x[:, cluster] > 0, ends, np.inf).min(0)
    line, place = _runs(left, right)
    return cluster[line], np.stack([_SPACING * (place + row[line] % 2 / 2), row[line]])


def _runs(low: Array, high: Array) -> tuple[Array, Array]:
    """The whole numbers from each `low` to its `high`, and the position of the pair that each comes from."""
    first = np.ceil(low).astype(int)
    count = np.maximum(np.floor(high).astype(int) - first + 1, 0)
    owner = np.repeat(np.arange(len(low)), count)
    return owner, np.arange(len(owner)) - (np.cumsum(count) - count - first)[owner]
