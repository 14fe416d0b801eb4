"""Intervals and tests under Firth's penalty, from the penalised profile (Heinze and Schemper 2002).

A smooth function's limits are its extremes over the coefficients whose deviance is below a cut-off (Cox and Hinkley
1974, section 7.2). The likelihood is that of independent responses. It is centred on the fit's own estimate, and its
deviance is rescaled by the ratio of the fit's variance to the profile's, as in Rao and Scott's (1984) correction.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import linalg, optimize

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import BLOCK_CELLS, Blocks, singletons
from jointcat.estimate.firth import firth, independent_information
from jointcat.inference.uncertainty import Uncertainty, quantile
from jointcat.model.joint import Model
from jointcat.threads import one_blas_thread

Curve = Callable[[Array], tuple[float, Array]]
"""A smooth function's value and gradient."""
_FAR = 1e4
"""In standard errors, as good as infinite."""


@dataclass(frozen=True)
class PenalisedProfile:
    """The penalised likelihood, in coordinates z that are 0 at its maximum and count standard errors."""

    fall: Curve
    """Half the deviance at z."""
    theta: Array
    """The fit's own."""
    moves: Array
    """(size, k) of theta, for each coordinate."""
    covariance: Array
    """That of theta for which the deviance would need no rescaling."""
    known: dict[tuple[float, ...], list[float]] = field(default_factory=dict)
    """The results of `linear`, which summaries and tables ask for many times."""

    @classmethod
    @one_blas_thread()
    def of(
        cls,
        model: Model,
        blocks: Blocks,
        theta: Array,
        uncertainty: Uncertainty,
        *,
        own: bool,
        stretch: float = 1,
    ) -> Self:
        """Of a `model` with no association parameter, which may be a fit's `own` and trusted.

        The fit's coefficients are `stretch` times the model's, as those of a mixed model are.
        """
        size = model.size
        basis = linalg.orth(uncertainty.free[:size], tol.NEGLIGIBLE)

        def root(at: Array) -> Array:
            sizes, axes = np.linalg.eigh(basis.T @ independent_information(model.margins, at, blocks) @ basis)
            return np.asarray(basis @ axes / np.sqrt(sizes))

        best = theta[:size] / stretch
        axes = root(best)
        loss = partial(_loss, model, blocks, best, axes, 0)
        found = optimize.minimize(loss, np.zeros(axes.shape[1]), jac=True, method="BFGS", tol=tol.IMPRECISE)
        best = best + axes @ found.x
        axes = root(best)
        moves = np.pad(stretch * axes, ((0, len(theta) - size), (0, 0)))
        fall = partial(_loss, model, blocks, best, axes, found.fun)
        return cls(fall, theta, moves, uncertainty.covariance if own else moves @ moves.T)

    def linear(self, row: Array, se: float, df: float, alpha: float) -> list[float]:
        """The `limits` of row @ theta, against 0."""
        key = (alpha, *np.round([*row / se, np.log(se), df], 9))
        if key not in self.known:
            self.known[key] = self.limits(lambda theta: (row @ theta, row), se, df, alpha, 0)
        return self.known[key]

    @one_blas_thread()
    def limits(self, curve: Curve, se: float, df: float, alpha: float, null: float | None) -> list[float]:
        """The interval of a function of theta that has this error, and the statistic for any `null` value."""
        value, gradient = curve(self.theta)
        unit, ratio = (
            np.linalg.norm(gradient @ self.moves),
            se / np.sqrt(gradient @ self.covariance @ gradient),
        )
        toward, cut_off = gradient @ self.moves / unit, float(quantile(alpha, df)) * ratio

        def rise(z: Array, by: float) -> tuple[float, Array]:
            with np.errstate(all="ignore"):
                here, slopes = curve(self.theta + self.moves @ z)
            if abs(here - value) < _FAR * unit:
                return by * (here - value) / unit, by * np.nan_to_num(slopes) @ self.moves / unit
            return by * float(np.copysign(_FAR, here - value)), 0 * z

        ends, points = [], []
        for side in (-1, 1):
            least, z = _least(
                partial(rise, by=-side * cut_off), self.fall, cut_off**2 / 2, side * cut_off * toward
            )
            ends.append(side * np.inf if -least >= _FAR * cut_off else value - side * least / cut_off * unit)
            points.append(z)
        if null is None:
            return [*ends, np.nan]
        distance, up = abs(null - value) / unit, int(null > value)
        # The way to the nearer end leads to the null, or passes it.
        start = points[up] * min(abs((null - value) / (ends[up] - value)), 1)
        by = (1 - 2 * up) * max(distance, 1)
        fall = _least(self.fall, partial(rise, by=by), -abs(by) * distance, start)[0]
        return [*ends, float(np.copysign(np.sqrt(2 * np.maximum(fall, 0)), value - null) / ratio)]


def single_responses(blocks: Blocks) -> Blocks:
    """The distinct responses, each as a cluster, which is all that a likelihood of independence needs."""
    rows, weight = [], []
    for block in blocks:
        offset = np.zeros(block.y.shape) if block.offset is None else block.offset
        rows.append(np.concatenate([[block.y, offset], block.designs["margins"]])[:, block.observed].T)
        weight.append((block.count * block.weight)[block.observed])
    distinct, code = np.unique(np.vstack(rows), axis=0, return_inverse=True)
    block = singletons({"margins": distinct[:, 2:]}, distinct[:, 1])
    y, total = distinct[None, :, 0].astype(np.int8), np.bincount(code, np.concatenate(weight))
    return tuple(replace(block, y=y, weight=total).split(BLOCK_CELLS))


@np.errstate(all="ignore")
def _loss(
    model: Model, blocks: Blocks, origin: Array, axes: Array, least: float, z: Array
) -> tuple[float, Array]:
    """Minus the penalised log-likelihood at origin + axes z, less its `least`. Very large where it is not valid."""
    theta = origin + axes @ z
    value, gradient = firth(model.margins, theta, blocks)
    for block in blocks:
        state = model.at(theta, block)
        logp, scores = state.scores()
        value, gradient = value + logp @ block.weight, gradient + scores @ block.weight
        if state.mu.min() < 0:
            value = -np.inf
    return (-value - least, -gradient @ axes) if np.isfinite(value + gradient.sum()) else (_FAR**3, 0 * z)


def _least(objective: Curve, limited: Curve, most: float, start: Array) -> tuple[float, Array]:
    """The minimum of one function where another is at `most` or below, and its place. NaN if it is not found."""
    latest: dict[bytes, tuple[float, Array]] = {}

    def held(z: Array) -> tuple[float, Array]:
        if z.tobytes() not in latest:
            latest[z.tobytes()] = limited(z)
        return latest[z.tobytes()]

    condition = {"type": "ineq", "fun": lambda z: most - held(z)[0], "jac": lambda z: -held(z)[1]}
    found = optimize.minimize(
        objective, start, jac=True, method="SLSQP", constraints=condition, tol=tol.PROFILE_END
    )
    return float(found.fun) if found.success else np.nan, found.x
