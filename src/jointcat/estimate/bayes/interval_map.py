"""One coefficient as a position between the ends of its valid interval.

Unlike a radial map, this follows the interval's width, which for a ratio can vary by orders of magnitude.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log

import numpy as np

from jointcat.arrays import Array
from jointcat.estimate.bayes.interval import place, position
from jointcat.estimate.bayes.region import Region

Ends = tuple[list[float], Array]
"""An interval's two ends, and their gradients (2, free)."""


@dataclass(frozen=True)
class IntervalMap:
    """Coefficient `index` keeps its position, from between its linear bounds to the valid interval around `anchor`."""

    region: Region
    anchor: float
    index: int

    def _intervals(self, z: Array) -> tuple[Ends, Ends]:
        """The linear bounds, and the valid interval."""
        axis, start = np.zeros(len(z)), z.copy()
        axis[self.index], start[self.index] = 1, self.anchor
        ends, slopes = np.zeros((2, 2)), np.zeros((2, 2, len(z)))
        for side, sign in enumerate((-1, 1)):
            bound = self.region.bound(start, sign * axis)
            edge = self.region.edge(start, sign * axis, bound.distance) if bound.distance else None
            for kind, (distance, normal) in enumerate((bound, edge or bound)):
                ends[kind, side] = self.anchor + sign * distance
                if distance < inf:
                    slopes[kind, side] = axis - normal / normal[self.index]
        return (ends[0].tolist(), slopes[0]), (ends[1].tolist(), slopes[1])

    def apply(self, z: Array) -> tuple[Array, float, Callable[[Array], Array]]:
        """The new point, the log Jacobian, and the vector-Jacobian product plus its gradient."""
        (bounds, by_bounds), (valid, by_valid) = self._intervals(z)
        t = position(z[self.index], *bounds)
        old, new = place(t, *bounds), place(t, *valid)
        if old is None or new is None:
            return z, -inf, np.positive

        def vjp(by_new: Array) -> Array:
            by, by_z = by_new.copy(), by_new[self.index]
            by[self.index] = by_old = (by_z * new.slope + new.curvature - old.curvature) / old.slope
            by += (by_z * np.array(new.by_ends) + (-new.widening, new.widening)) @ by_valid
            by -= (by_old * np.array(old.by_ends) + (-old.widening, old.widening)) @ by_bounds
            return by

        return self._with(z, new.z), log(new.slope / old.slope), vjp

    def undo(self, z: Array) -> Array | None:
        """The point that `apply` takes to z; None if z lies beyond the interval."""
        (bounds, _), (valid, _) = self._intervals(z)
        old = place(position(z[self.index], *valid), *bounds)
        return self._with(z, old.z) if old and valid[0] <= z[self.index] <= valid[1] else None

    def _with(self, z: Array, value: float) -> Array:
        moved = z.copy()
        moved[self.index] = value
        return moved
