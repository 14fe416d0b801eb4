"""Whether a point is an optimum, judged from its gradient and curvature and not from the optimiser's word."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.estimate.likelihood.margin_hessian import margin_hessian
from jointcat.estimate.likelihood.objective import Likelihood, Point, WorkingSet
from jointcat.estimate.likelihood.sqp import (
    LocalOptimum,
    outer_metric,
    predicted_increase,
    restore,
    trust_region_sqp,
)

FLAT = 1e-3
"""Less curvature than this leaves a standard error of over 30, in units where 1 is a large move."""
FINELY = 1e-11
"""The tolerance of a last search."""
_ACTIVE = 1e-7
_CHEAP = 4000


@dataclass(frozen=True)
class KktCheck:
    """The shape of the log-likelihood along the active constraints, in coordinates z / scale."""

    active: Array
    """Positions among the working set's conditions and then the space's edges."""
    axes: Array
    """(free, tangent) the principal directions that keep the active constraints at 0."""
    curvatures: Array
    flat: Array
    gain: float
    """What a Newton step would still add to the log-likelihood."""
    metric: Array
    """A positive definite curvature by z, to search on with."""

    @property
    def saddle(self) -> bool:
        """Whether the log-likelihood curves upward in some direction."""
        return bool(((self.curvatures < 0) & ~self.flat).any())


def kkt_check(point: Point, working_set: WorkingSet, *, roughly: bool = False) -> KktCheck:
    """Check the first- and second-order conditions for a maximum over the valid region.

    Done `roughly`, it gives a metric to search with, but cannot tell what is flat.
    """
    likelihood, scale = working_set.likelihood, point.scale
    values, slopes = working_set.linearised(point)
    norms = np.linalg.norm(slopes * scale, axis=1)
    active = np.flatnonzero((values <= _ACTIVE * norms) & (norms > 0))
    rows = slopes[active] * scale / norms[active, None]
    multipliers, tangent = np.zeros(len(values)), np.eye(len(scale))
    if len(active):
        pushes = optimize.nnls(rows.T, -point.gradient * scale, maxiter=100 * len(active) + 100)[0]
        multipliers[active] = pushes / norms[active]
        _, sizes, directions = np.linalg.svd(rows)
        tangent = directions[(sizes > tol.DIFFERENCED).sum() :].T

    moves = scale[:, None] * tangent
    constraint_hessian = _constraint_hessian(
        working_set, point, moves, multipliers[: len(working_set.places)]
    )
    kernel = likelihood.model.kernel
    cheap, roughness = likelihood.cells * kernel.nodes < _CHEAP, max(tol.WIDE_STEP, 1e3 * kernel.error)
    hessian = _hessian(working_set, point, moves, central=cheap and not roughly)
    curvatures, turn = np.linalg.eigh(-hessian - constraint_hessian)
    # One-sided differences halve the cost on large data, but are too rough to tell flat from nearly flat.
    if not (cheap or roughly) and (weak := curvatures < roughness * curvatures.max(initial=0)).any():
        axes = turn[:, weak]
        finer = -_hessian(working_set, point, moves @ axes, central=True) - axes.T @ constraint_hessian @ axes
        curvatures[weak], within = np.linalg.eigh(finer)
        turn[:, weak] = axes @ within
    axes, threshold = tangent @ turn, max(FLAT, tol.COLLINEAR * curvatures.max(initial=0))

    across = np.eye(len(scale)) - tangent @ tangent.T
    steep = (
        across @ (outer_metric(likelihood, point) * np.outer(scale, scale)) @ across
        if len(active)
        else across
    )

    def metric(least: float) -> Array:
        curvature = (axes * np.maximum(np.abs(curvatures), least)) @ axes.T + steep
        return np.asarray(curvature / np.outer(scale, scale))

    gain = predicted_increase(point, working_set, metric(threshold)) if len(scale) else 0.0
    flat = np.abs(curvatures) < threshold
    return KktCheck(active, axes, curvatures, flat, gain, metric(tol.NEGLIGIBLE))


def negligible(likelihood: Likelihood, point: Point) -> float:
    """A gain that is not worth another pass over large data: at most that of 0.0025 standard errors."""
    return min((likelihood.cells / 3e8) ** 2, (3 * tol.SAME_LIKELIHOOD)) + tol.LAST_DIGITS * abs(point.llf)


def settled(optimum: LocalOptimum) -> tuple[Point, WorkingSet, KktCheck]:
    """Search on with the true curvature, and off any saddle, until the check is content or nothing helps."""
    point, working_set, likelihood = optimum.point, optimum.working_set, optimum.working_set.likelihood
    for _ in range(8):
        kkt = kkt_check(point, working_set)
        least = tol.HALF_DIGITS + 2 * negligible(likelihood, point) + tol.ROUGH_LIKELIHOOD * likelihood.noise
        starts = [point] if kkt.gain > least else []
        if kkt.saddle:
            aside = (point.z + step * point.scale * kkt.axes[:, 0] for step in (0.05, -0.05))
            starts += [found for z in aside if (found := restore(likelihood, z)) is not None]
        tries = [trust_region_sqp(start, working_set, kkt.metric, FINELY) for start in starts]
        if (
            not tries
            or (best := max(tries, key=lambda s: s.point.llf)).point.llf <= point.llf + tol.EXHAUSTED
        ):
            break
        point, working_set = best.point, best.working_set
    else:
        # Only here can a saddle be real: above, stepping off it led to nothing higher.
        kkt = kkt_check(point, working_set)
        if kkt.saddle:
            kkt = replace(kkt, gain=kkt.gain - kkt.curvatures[0] / 2)
    return point, working_set, kkt


def _hessian(working_set: WorkingSet, point: Point, moves: Array, central: bool) -> Array:
    """By differences of the analytic gradient. Moves along the edge keep clear of what lies beyond it."""
    likelihood = working_set.likelihood
    space, model = likelihood.space, likelihood.model

    def gradient(move: Array) -> Array:
        return likelihood.at(point.z + move, validate=False).gradient

    columns, by_theta, size = np.zeros(moves.shape[::-1]), space.basis @ moves, model.margins.size
    # Many coefficients, as of a factor, act through the few predictors of a cluster.
    shared: Array = np.abs(by_theta[size:]).sum(0) == 0
    passes = 0 if working_set.places else int(shared.sum())
    margins = margin_hessian(likelihood, point.z, passes, central=central)
    shared &= margins is not None
    real = [model.parameters[i].scale == "identity" for i in space.edges[1]]
    room, rows = (part[real] for part in space.room(point.z))
    for i in np.flatnonzero(~shared):
        # A parameter close to its limit, such as a rare class's share, needs a step to match.
        speed = np.abs(rows @ moves[:, i])
        reach = (room[speed > tol.NO_EFFECT] / speed[speed > tol.NO_EFFECT]).min(initial=1)
        h = max(tol.CENTRAL_STEP if central else tol.FORWARD_STEP, 100 * model.kernel.error) * float(
            np.clip(30 * reach, tol.ERROR_STEP, 1)
        )
        ahead = gradient(h * moves[:, i])
        columns[i] = (
            (ahead - gradient(-h * moves[:, i])) / (2 * h)
            if central
            else (ahead - point.gradient + point.penalty[1]) / h
        )
    hessian = columns @ moves
    if margins is not None:
        hessian[shared] = hessian[:, shared].T
        hessian[np.ix_(shared, shared)] = by_theta[:size, shared].T @ margins @ by_theta[:size, shared]
    result: Array = (hessian + hessian.T) / 2
    return result


def _constraint_hessian(working_set: WorkingSet, point: Point, moves: Array, multipliers: Array) -> Array:
    """The Hessian of the active conditions, weighted by their multipliers."""
    k = moves.shape[1]
    constraint_hessian = np.zeros((k, k))
    if k and multipliers.any():
        pressed = WorkingSet(
            working_set.likelihood, tuple(working_set.places[i] for i in np.flatnonzero(multipliers))
        )
        (i, j), h = np.triu_indices(k), tol.WIDE_STEP
        for a, b in ((1, 1), (-1, -1), (1, -1), (-1, 1)):
            values = pressed.values(point.z[:, None] + h * (a * moves[:, i] + b * moves[:, j]))
            constraint_hessian[i, j] += a * b * multipliers[multipliers != 0] @ values / (4 * h * h)
        constraint_hessian[j, i] = constraint_hessian[i, j]
    return np.nan_to_num(constraint_hessian)
