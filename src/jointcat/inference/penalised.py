"""Intervals and tests under Firth's penalty, from the penalised profile (Heinze and Schemper 2002).

The profile is that of independent responses. It is centred on the fit's own estimate, and its deviance is rescaled
by the ratio of the fit's variance to the profile's, as in Rao and Scott's (1984) correction.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.data.study import Study
from jointcat.estimate.gee.bounds import Bounds
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.gee.solve import Solution, held_maximum, solve
from jointcat.inference.uncertainty import p_values, quantile
from jointcat.model.margins import Margins
from jointcat.threads import one_blas_thread

_MOST_STEPS = 30


@dataclass(frozen=True)
class PenalisedProfile:
    """The penalised likelihood of independence, and what has been found of it."""

    top: Solution
    bounds: Bounds
    roots: dict[tuple[bytes, float], float] = field(default_factory=dict)

    @classmethod
    @one_blas_thread()
    def of(cls, study: Study, margins: Margins, blocks: Blocks | None) -> Self:
        """On the study's own blocks, or on those with an estimator's weights."""
        equations = Equations.of(study, margins, "independence", blocks)
        bounds = Bounds.of(equations)
        return cls(solve(equations, bounds, study.level_counts), bounds)

    @one_blas_thread()
    def limits(self, row: Array, value: float, se: float, df: float, alpha: float) -> list[float]:
        """The interval and the p-value of a linear function of the margins' coefficients, from a fit's Wald terms."""
        own = float(np.sqrt(row @ np.linalg.solve(self.top.information, row)))
        ratio = 1 if np.isnan(se) else se / own
        cut_off = float(quantile(alpha, df)) * ratio
        ends = [value + self._distance(row, sign * own, cut_off) for sign in (-1, 1)]
        return [*ends, float(p_values(np.array(self._root(row, -value) / ratio), df))]

    def _root(self, row: Array, distance: float) -> float:
        """The root of the deviance, where the function is held at this distance from its best value."""
        if (key := (row.tobytes(), distance)) not in self.roots:
            lower = held_maximum(self.top, self.bounds, row, distance)
            self.roots[key] = float(np.sqrt(2 * max(self.top.quasi_likelihood - lower, 0)))
        return self.roots[key]

    def _distance(self, row: Array, error: float, cut_off: float) -> float:
        """By secants, since the logarithm of the root is nearly linear in that of the distance."""
        distance, slope, last = error * cut_off, 1.0, None
        for _ in range(_MOST_STEPS):
            gap = float(np.log(cut_off / max(self._root(row, distance), tol.UNDERFLOW)))
            if last:
                slope = float(np.clip((last[1] - gap) / np.log(distance / last[0]), 0.25, 10))
            last, distance = (distance, gap), distance * float(np.exp(np.clip(gap / slope, -1, 1)))
            if abs(gap) < tol.SETTLED:
                return distance
        return np.nan
