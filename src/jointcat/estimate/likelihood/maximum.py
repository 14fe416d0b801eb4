"""Maximum likelihood over the valid region.

1. Search from each fixed start (`multistart`). On large data, do so on a subsample, and carry on from its leading
   optima (`pilot`).
2. Refine the highest optimum, and put any latent classes in order.
3. Check its gradient and curvature, which also gives the information (`kkt`).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.errors import ModelError
from jointcat.estimate.likelihood.kkt import FINELY, KktCheck, negligible, settled
from jointcat.estimate.likelihood.multistart import (
    Incumbent,
    Multistart,
    average_values,
    carried,
    valid_starts,
)
from jointcat.estimate.likelihood.objective import Likelihood, Point, WorkingSet
from jointcat.estimate.likelihood.pilot import pilot_starts
from jointcat.estimate.likelihood.space import Space
from jointcat.estimate.likelihood.sqp import (
    FUTILITY,
    LocalOptimum,
    predicted_increase,
    restore,
    trust_region_sqp,
)
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.threads import one_blas_thread

FAR = 8
"""A logarithm or a logit past this is near an end of its range."""
_CONVERGED = 1e-5
"""A fit has converged if a Newton step would add less than this to the log-likelihood."""


@dataclass(frozen=True)
class Estimate:
    """An optimum and what is known of its surroundings. Vectors and matrices are by theta."""

    theta: Array
    llf: float
    """With any penalty."""
    n_free: int
    inverse_information: Array
    """Along the active constraints, and without the flat directions."""
    scores: list[Array]
    """(size, n) for each of the model's `sized` blocks."""
    outer: Array
    """The sum of the clusters' squared scores."""
    free: Array
    """(size, n_free) large moves that the user's constraints allow."""
    tangent: Array
    """(size, k) those among them that the active constraints allow too."""
    flat: Array
    """(size, k) those among them that do not change the likelihood."""
    gain: float
    stationary: bool
    conditions: tuple[tuple[str, int], ...]
    """The active validity conditions: what each says, and its table row, or -1."""
    limits: tuple[tuple[int, int], ...]
    """The parameters at a limit: the position, and 0 for the lowest value or 1 for the highest."""
    binding: bool
    """Whether an active condition ties the margins to the association."""
    penalty: float = 0.0

    @property
    def sandwich(self) -> Array:
        """The cluster-robust covariance."""
        result: Array = self.inverse_information @ self.outer @ self.inverse_information
        return result


class Pruned(ModelError):
    """A search that ended early, since it could not meet its goal."""

    def __init__(self, llf: float, coefficients: Array) -> None:
        super().__init__("Its fit was stopped, as it could not beat the best.")
        self.llf, self.coefficients = llf, coefficients
        """As in `Incumbent.fitted`."""


@one_blas_thread()
def maximise(
    model: Model, blocks: Blocks, space: Space, start: Array | None = None, incumbent: Incumbent | None = None
) -> Estimate:
    """The best valid optimum from the fixed starts, or the one that `start` leads to."""
    incumbent = incumbent or Incumbent()
    with np.errstate(all="ignore"):
        if (estimate := _recentred(model, blocks, space, start, incumbent)) is not None:
            return estimate
        likelihood = Likelihood(model, blocks, space)
        start = _without_edges(likelihood, incumbent) if start is None else start
        optimum = _search(likelihood, incumbent) if start is None else _from(likelihood, start)
        tolerance = FINELY + tol.SETTLED * likelihood.noise + negligible(likelihood, optimum.point)
        optimum = trust_region_sqp(optimum.point, optimum.working_set, optimum.metric, tolerance)
        return _estimate(*settled(_relabelled(optimum)))


def _recentred(
    model: Model, blocks: Blocks, space: Space, start: Array | None, incumbent: Incumbent
) -> Estimate | None:
    """The optimum by way of easier coefficients, if the innermost structure has some and its own are free."""
    parts = model.association.parts
    if not parts or (easier := parts[-1]._recentred(model.shape)) is None:
        return None
    structure, there, back = easier
    if (own := _free_span(model, space)) is None:
        return None
    start = None if start is None else np.r_[start[: own.start], there(start[own])]
    found = maximise(model.using(Association((*parts[:-1], structure))), blocks, space, start, incumbent)

    # The delta method carries the information and the scores back to the model's own coefficients.
    at, h = found.theta[own], tol.SHORT_STEP
    jacobian = np.eye(model.size)
    jacobian[own, own] = np.transpose([back(at + e) - back(at - e) for e in h * np.eye(len(at))]) / (2 * h)
    inverse = np.linalg.inv(jacobian)
    return replace(
        found,
        theta=np.r_[found.theta[: own.start], back(at)].clip(*model.limits),
        inverse_information=jacobian @ found.inverse_information @ jacobian.T,
        scores=[inverse.T @ scores for scores in found.scores],
        outer=inverse.T @ found.outer @ inverse,
        free=jacobian @ found.free,
        tangent=jacobian @ found.tangent,
        flat=jacobian @ found.flat,
    )


def _without_edges(likelihood: Likelihood, incumbent: Incumbent) -> Array | None:
    """The optimum that a search finds in the innermost structure's unbounded coefficients, if it has any."""
    model, space, parts = likelihood.model, likelihood.space, likelihood.model.association.parts
    if not parts or (easier := parts[-1]._unbounded()) is None or (own := _free_span(model, space)) is None:
        return None
    structure, back = easier
    other = model.using(Association((*parts[:-1], structure)))
    found = _search(Likelihood(other, likelihood.given, replace(space, limits=other.limits)), incumbent)
    theta = space.origin + space.basis @ found.point.z
    return np.concatenate([theta[: own.start], back(theta[own])])


def _free_span(model: Model, space: Space) -> slice | None:
    """The coefficients of the innermost structure, unless a constraint holds any."""
    own = slice(model.spans[model.association.parts[-1].slots(model.shape)[0].name].start, model.size)
    moves = space.basis[own]
    constrained = np.linalg.matrix_rank(moves) < len(moves)
    tied_to_others = space.basis[: own.start, moves.any(0)].any()
    return None if constrained or tied_to_others else own


def _from(likelihood: Likelihood, theta: Array) -> LocalOptimum:
    """The optimum nearest to theta, which need not be valid."""
    point = restore(likelihood, likelihood.space.nearest(theta))
    if point is None:
        return _search(likelihood, Incumbent())
    return trust_region_sqp(point, WorkingSet(likelihood), None, tol.SAME_LIKELIHOOD)


def _search(likelihood: Likelihood, incumbent: Incumbent) -> LocalOptimum:
    """The highest optimum that the starts lead to. Raises `Pruned` if it falls short of the incumbent's goal."""
    model, space, whole = likelihood.model, likelihood.space, Multistart(likelihood.given, incumbent)
    floor, found = whole.floor(model), list[LocalOptimum]()
    for point, metric, exact in pilot_starts(likelihood, incumbent):
        conditions = WorkingSet(likelihood)
        if floor - point.llf > FUTILITY * predicted_increase(point, conditions, metric):
            found.append(LocalOptimum(point, conditions, metric))  # out of reach already
            continue
        tolerance = max(tol.SAME_LIKELIHOOD, negligible(likelihood, point))
        found.append(trust_region_sqp(point, conditions, metric if exact else None, tolerance, found, floor))
        if incumbent.has_goal:
            floor = max(floor, found[-1].point.llf)  # the next start must pass this one too
    best = max(found or whole.optima(model, space), key=lambda optimum: optimum.point.llf)
    if best.point.llf < floor:
        raise Pruned(best.point.llf, model.to_user @ space.theta(best.point.z))
    return best


def _relabelled(optimum: LocalOptimum) -> LocalOptimum:
    """The same optimum with its classes in order, where the constraints allow that."""
    likelihood = optimum.working_set.likelihood
    model, theta = likelihood.model, likelihood.space.theta(optimum.point.z)
    for part in model.association.parts:
        if (values := part.relabel(average_values(model, theta, likelihood.given))) is None:
            continue
        swapped = carried(model, model, theta, values)
        for point in _valid_near(likelihood, swapped):
            other = trust_region_sqp(point, WorkingSet(likelihood), None, FINELY)
            if other.point.llf > optimum.point.llf - tol.ROUGH_LIKELIHOOD:
                return other
    return optimum


def _valid_near(likelihood: Likelihood, theta: Array) -> Iterator[Point]:
    yield from valid_starts(likelihood, theta, theta)
    if (near := restore(likelihood, likelihood.space.nearest(theta))) is not None:
        yield near


def _estimate(point: Point, working_set: WorkingSet, kkt: KktCheck) -> Estimate:
    """What inference needs to know of a checked optimum."""
    likelihood, count = working_set.likelihood, len(working_set.places)
    space = likelihood.space
    conditions, edges = kkt.active[kkt.active < count], kkt.active[kkt.active >= count] - count
    side, index = (values[edges] for values in space.edges)
    final, scores = _on_limits(likelihood, point, side, index)
    theta, free = space.theta(final.z), space.basis * point.scale
    # The information is diagonal along the check's axes, so its inverse is a sum over those that are curved.
    axes, curved = free @ kkt.axes, ~kkt.flat & (kkt.curvatures > 0)
    return Estimate(
        theta=theta,
        llf=final.llf,
        n_free=space.size,
        inverse_information=(axes[:, curved] / kkt.curvatures[curved]) @ axes[:, curved].T,
        scores=scores,
        outer=likelihood.outer(scores),
        free=free,
        tangent=axes,
        flat=np.hstack([axes[:, ~curved], _running_off(point, working_set, kkt, index, curved)]),
        gain=kkt.gain,
        stationary=bool(kkt.gain < _CONVERGED + tol.ROUNDING * abs(point.llf)) and not final.underflows,
        conditions=tuple(working_set.describe(i, theta) for i in conditions),
        limits=tuple(zip(index.tolist(), side.tolist(), strict=True)),
        binding=_binding(working_set, point, conditions),
        penalty=final.penalty[0],
    )


def _running_off(point: Point, working_set: WorkingSet, kkt: KktCheck, index: Array, curved: Array) -> Array:
    """(size, 0 or 1) how logarithms at their limits, which stand for infinity, would take others along with them.

    While the parameters `index` are held at their limits, those others look well determined.
    """
    likelihood, h = working_set.likelihood, tol.WIDE_STEP
    space, logs = likelihood.space, np.array([p.scale == "log" for p in likelihood.model.parameters])
    far = logs & (np.abs(space.theta(point.z)) > FAR)
    none = np.zeros((len(far), 0))
    if not (far[index].any() and np.delete(far, index).any()):
        return none
    rows = working_set.linearised(point)[1][kkt.active]
    outward = np.r_[np.zeros(len(rows) - len(index)), -1.0 * far[index]]
    move = np.linalg.lstsq(rows / np.linalg.norm(rows, axis=1)[:, None], outward, tol.DIFFERENCED)[0]
    ahead, behind = (likelihood.at(point.z + step * move, validate=False).gradient for step in (h, -h))
    axes = point.scale[:, None] * kkt.axes[:, curved]
    together: Array = space.basis @ (
        move + axes @ ((ahead - behind) @ axes / (2 * h * kkt.curvatures[curved]))
    )
    together *= far & (np.abs(together) > 0.1)
    return together[:, None] if np.delete(together, index).any() else none


def _on_limits(likelihood: Likelihood, point: Point, side: Array, index: Array) -> tuple[Point, list[Array]]:
    """The point and its scores, with these parameters exactly at their limits unless that lowers the likelihood."""
    space = likelihood.space
    theta = space.theta(point.z)
    theta[index] = space.limits[side, index]
    final, scores = likelihood.scored(space.nearest(theta) if len(index) else point.z)
    if not final.llf > point.llf - tol.IMPRECISE:
        final, scores = likelihood.scored(point.z)
    if not scores:
        raise ModelError("The likelihood cannot be evaluated at these data.")
    return final, scores


def _binding(working_set: WorkingSet, point: Point, conditions: Array) -> bool:
    """Whether one of these conditions depends both on the margins and on the association."""
    likelihood = working_set.likelihood
    slopes = np.abs(working_set.linearised(point)[1][conditions] * point.scale)
    depends = slopes > tol.IMPRECISE * slopes.max(1, initial=0)[:, None]
    in_margins = likelihood.space.basis[: likelihood.model.margins.size].any(0)
    return bool((depends[:, in_margins].any(1) & depends[:, ~in_margins].any(1)).any())
