"""Intervals and tests under Firth's penalty, from the penalised profile (Heinze and Schemper 2002).

The profile is that of independent responses. It is centred on the fit's own estimate, and its deviance is rescaled
by the ratio of the fit's variance to the profile's, as in Rao and Scott's (1984) correction.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import linalg, optimize

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.data.study import Study
from jointcat.estimate.gee.equations import Equations
from jointcat.inference.uncertainty import p_values, quantile
from jointcat.model.margins import Margins
from jointcat.threads import one_blas_thread

_MOST_STEPS = 30


@dataclass(frozen=True)
class PenalisedProfile:
    """The penalised likelihood of independence, and what has been found of it."""

    equations: Equations
    theta: Array
    top: float
    root: Array
    """(size, k) the moves of one standard error that the constraints allow."""
    paths: dict[bytes, dict[float, tuple[Array, float]]] = field(default_factory=dict)
    """For each linear function and distance from its best value, the best coefficients and their likelihood."""

    @classmethod
    @one_blas_thread()
    def of(cls, study: Study, margins: Margins, blocks: Blocks | None, theta: Array, free: Array) -> Self:
        """Through a fit's `theta` and along its `free` moves, on the blocks with its weights if it has any."""
        equations, size = Equations.of(study, margins, "independence", blocks), margins.size
        basis = linalg.orth(free[:size], tol.NEGLIGIBLE)

        def root(theta: Array) -> Array:
            sizes, axes = np.linalg.eigh(basis.T @ equations.sums(theta)[0] @ basis)
            return np.asarray(basis @ axes / np.sqrt(sizes))

        theta, top = _highest(equations, theta[:size], root(theta[:size]), tol.IMPRECISE)
        return cls(equations, theta, top, root(theta))

    @one_blas_thread()
    def limits(self, row: Array, value: float, se: float, df: float, alpha: float) -> list[float]:
        """The interval and the p-value of a linear function of the margins' coefficients, from a fit's Wald terms."""
        own = float(np.linalg.norm(row @ self.root))
        ratio = 1 if np.isnan(se) else se / own
        cut_off = float(quantile(alpha, df)) * ratio
        ends = [value + self._distance(row, sign * own, cut_off) for sign in (-1, 1)]
        return [*ends, float(p_values(np.array(self._root(row, -value) / ratio), df))]

    def _root(self, row: Array, distance: float) -> float:
        """The root of the deviance, where the function is held at this distance from its best value."""
        path = self.paths.setdefault(row.tobytes(), {0.0: (self.theta, self.top)})
        along, target = row @ self.root, distance
        for _ in range(_MOST_STEPS):
            if distance in path:
                return float(np.sqrt(2 * max(self.top - path[distance][1], 0)))
            # Under separation the path bends far from its tangent, so go on from the points that are known.
            near, *rest = sorted(path, key=lambda known: abs(known - target))
            way = (path[near][0] - path[rest[0]][0]) if rest else self.root @ along
            start = path[near][0] + way * (target - near) / (row @ way)
            found = _highest(
                self.equations, start, self.root @ linalg.null_space(along[None]), tol.ERROR_STEP
            )
            if np.isfinite(found[1]):
                path[target], target = found, distance
            else:
                target = (near + target) / 2
        return np.nan

    def _distance(self, row: Array, error: float, cut_off: float) -> float:
        """By secants, since the logarithm of the root is nearly linear in that of the distance."""
        here, slope, last = float(np.log(cut_off)), 1.0, None
        low, high = -np.inf, np.inf
        for _ in range(_MOST_STEPS):
            gap = float(np.log(cut_off / np.maximum(self._root(row, error * np.exp(here)), tol.UNDERFLOW)))
            if np.isnan(gap):
                return (
                    error * np.inf
                )  # the information has underflowed, and the likelihood has not yet fallen
            if last:
                slope = float(np.clip((last[1] - gap) / (here - last[0]), 0.25, 10))
            low, high = (here, high) if gap > 0 else (low, here)
            last, here = (here, gap), here + float(np.clip(gap / slope, -1, 1))
            if abs(gap) < tol.SETTLED or high - low < tol.SETTLED:
                return error * float(np.exp(np.clip(here, low, high)))
            here = here if low < here < high else (low + high) / 2
        return np.nan


def _highest(equations: Equations, start: Array, moves: Array, enough: float) -> tuple[Array, float]:
    """The maximum along `moves`, or -inf. Scoring would crawl, as it ignores the curvature of the penalty."""

    def loss(z: Array) -> tuple[float, Array]:
        _, score, value = equations.sums(start + moves @ z)
        return (-value, -score @ moves) if np.isfinite(value + score.sum()) else (np.inf, 0 * z)

    with np.errstate(all="ignore"):
        if not moves.size:
            return start, -loss(np.zeros(0))[0]
        found = optimize.minimize(loss, np.zeros(moves.shape[1]), jac=True, method="BFGS", tol=enough)
    return start + moves @ found.x, -float(found.fun)
