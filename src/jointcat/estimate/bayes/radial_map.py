"""A map that draws some coefficients towards a valid anchor, just enough to fill the valid region.

Measure a point's distance from the anchor as a share b of the way to the linear bounds, and as a share g >= b
of the way to the first broken condition. It moves along its ray to the share G = 1 - (1 - b) exp(b - g) of the
way to that condition. G rises from 0 to 1 along the ray, and is g itself where the bounds come first. As g and b
are proportional to distance, the Jacobian in d dimensions is (G / g)^(d - 1) G' / g, with
G' = (b + (1 - b)(g - b)) exp(b - g).
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, expm1, inf, log

import numpy as np
from scipy import optimize

from jointcat.arrays import Array
from jointcat.estimate.bayes.region import Edge, Region


@dataclass(frozen=True)
class RadialMap:
    """The coefficients in `moved` go towards `anchor`; those in `held` are taken to be at it."""

    region: Region
    anchor: Array
    moved: Array
    held: Array

    def _ray(self, z: Array) -> tuple[Array, float, Edge, Edge | None]:
        """The move from the anchor, its length, and where its ray meets the bounds and a condition."""
        move = np.where(self.moved, z - self.anchor, 0)
        length = float(np.sqrt(move @ move))
        start = np.where(self.moved | self.held, self.anchor, z)
        bound = self.region.bound(start, move / length)
        edge = self.region.edge(start, move / length, bound.distance) if length else None
        return move, length, bound, edge

    def _slope(self, edge: Edge, move: Array, share: float) -> Array:
        """The gradient by z of the share of the way to an edge."""
        if not share:
            return np.zeros(len(move))
        result: Array = edge.normal * np.select([self.moved, self.held], [1, 0], share) * share
        return result / float(edge.normal @ move)

    def apply(self, z: Array) -> tuple[Array, float, Callable[[Array], Array]]:
        """The new point, the log Jacobian, and the vector-Jacobian product plus its gradient."""
        move, length, bound, edge = self._ray(z)
        if edge is None:
            return z, 0.0, np.positive
        b, g, d = length / bound.distance, length / edge.distance, int(self.moved.sum())
        reach, decay, rate = _reach(b, g), exp(b - g), b + (1 - b) * (g - b)
        if not (rate > 0 and reach > 0):
            return z, -inf, np.positive
        factor = reach / g

        def vjp(by_new: Array) -> Array:
            by_log_factor = factor * (by_new @ move) + d - 1
            by_g = by_log_factor * ((1 - b) * decay / reach - 1 / g) + (1 - b) / rate - 1 - 1 / g
            by_b = by_log_factor * b * decay / reach + (2 * b - g) / rate + 1
            direct: Array = by_new * np.where(self.moved, factor, 1)
            direct += by_g * self._slope(edge, move, g) + by_b * self._slope(bound, move, b)
            return direct

        new = np.where(self.moved, self.anchor + factor * move, z)
        return new, (d - 1) * log(factor) + log(rate / g) + b - g, vjp

    def undo(self, z: Array) -> Array | None:
        """The point that `apply` takes to z; None if z lies behind an edge, as seen from the anchor."""
        move, length, bound, edge = self._ray(z)
        if edge is None:
            return z
        b, g = length / bound.distance, length / edge.distance
        if not g < 1:
            return None
        farthest = min(1 / b if b else inf, 50 / (g - b))
        stretch: float = optimize.brentq(lambda t: _reach(t * b, t * g) - g, 0, farthest)
        return z + (stretch - 1) * move


def _reach(b: float, g: float) -> float:
    return b - (1 - b) * expm1(b - g)
