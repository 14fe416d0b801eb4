"""Maximum likelihood over the valid region."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Blocks, subsample, total_weight
from jointcat.errors import ModelError
from jointcat.estimate.likelihood.kkt import FINELY, KktCheck, kkt_check, negligible, settled
from jointcat.estimate.likelihood.multistart import (
    Incumbent,
    Multistart,
    average_values,
    carried,
    valid_starts,
)
from jointcat.estimate.likelihood.objective import Likelihood, Point, WorkingSet
from jointcat.estimate.likelihood.space import Space
from jointcat.estimate.likelihood.sqp import LocalOptimum, outer_metric, restore, trust_region_sqp
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.threads import one_blas_thread

_SUBSAMPLE_CELLS, _SUBSAMPLE_WORK, _SUBSAMPLE_CLUSTERS = 15_000, 40_000, 100
_LOST = 2.5
_CONVERGED = 1e-5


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
        optimum = _search(likelihood, blocks, incumbent) if start is None else _from(likelihood, start)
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
    own = slice(model.spans[structure.slots(model.shape)[0].name].start, model.size)
    moves = space.basis[own]
    if np.linalg.matrix_rank(moves) < len(moves) or space.basis[: own.start, moves.any(0)].any():
        return None
    start = None if start is None else np.r_[start[: own.start], there(start[own])]
    found = maximise(model.using(Association((*parts[:-1], structure))), blocks, space, start, incumbent)
    jacobian, steps = np.eye(model.size), tol.SHORT_STEP * np.eye(len(moves))
    jacobian[own, own] = np.transpose(
        [back(found.theta[own] + h) - back(found.theta[own] - h) for h in steps]
    ) / (2 * tol.SHORT_STEP)
    inverse = np.linalg.inv(jacobian)
    return replace(
        found,
        theta=np.r_[found.theta[: own.start], back(found.theta[own])].clip(*model.limits),
        inverse_information=jacobian @ found.inverse_information @ jacobian.T,
        scores=[inverse.T @ own for own in found.scores],
        outer=inverse.T @ found.outer @ inverse,
        free=jacobian @ found.free,
        tangent=jacobian @ found.tangent,
        flat=jacobian @ found.flat,
    )


def _from(likelihood: Likelihood, theta: Array) -> LocalOptimum:
    """The optimum nearest to theta, which need not be valid."""
    point = restore(likelihood, likelihood.space.nearest(theta))
    if point is None:
        return _search(likelihood, likelihood.given, Incumbent())
    return trust_region_sqp(point, WorkingSet(likelihood), None, tol.SAME_LIKELIHOOD)


def _search(likelihood: Likelihood, blocks: Blocks, incumbent: Incumbent) -> LocalOptimum:
    """Try the starts, on a subsample where the data are large."""
    model, space, whole = likelihood.model, likelihood.space, Multistart(blocks, incumbent)
    floor, found = whole.floor(model), list[LocalOptimum]()
    for point, metric in _subsample_optima(likelihood, blocks, incumbent):
        tolerance = max(tol.SAME_LIKELIHOOD, negligible(likelihood, point))
        found.append(trust_region_sqp(point, WorkingSet(likelihood), metric, tolerance, found, floor))
        if floor > -np.inf:
            floor = max(floor, found[-1].point.llf)
    best = max(found or whole.optima(model, space), key=lambda optimum: optimum.point.llf)
    if best.point.llf < floor:
        raise Pruned(best.point.llf, model.to_user @ space.theta(best.point.z))
    return best


def _subsample_optima(
    likelihood: Likelihood, blocks: Blocks, incumbent: Incumbent
) -> Iterator[tuple[Point, Array | None]]:
    """The leading optima of a subsample, each with a metric for the whole; none where the data are too few."""
    model, clusters = likelihood.model, total_weight(blocks)
    cells = sum(len(block.y) * block.weight.sum() for block in blocks)
    size = max(_SUBSAMPLE_WORK / (model.kernel.width * model.kernel.nodes), 150 * model.size)
    share = max(min(size, _SUBSAMPLE_CELLS) / cells, max(_SUBSAMPLE_CLUSTERS, 10 * model.size) / clusters)
    if likelihood.cells < 3 * share * cells:
        return
    # A subsample cannot rank optima, or meet a goal, more finely than its own noise.
    kept = share * (1 - 3 / np.sqrt(share * clusters))
    smaller = Incumbent(incumbent.fitted, kept * incumbent.goal, kept * incumbent.close)
    multistart = Multistart(subsample(blocks, share), smaller, tolerance=tol.ROUGH_LIKELIHOOD)
    optima = multistart.optima(model, likelihood.space)
    lowest = optima[0].point.llf - model.size - 3 * np.sqrt(_SUBSAMPLE_CLUSTERS)
    for optimum in [optimum for optimum in optima[:3] if optimum.point.llf > lowest]:
        z, metric = optimum.point.z, kkt_check(optimum.point, optimum.working_set, roughly=True).metric
        metric = metric + np.diag(0.1 / optimum.point.scale**2)
        # A coefficient that has run off in the subsample, as for an empty cell, might never come back.
        lost = (np.diag(np.linalg.pinv(metric, hermitian=True)) > _LOST**2) & (np.abs(z) > _LOST)
        if (point := restore(likelihood, np.where(lost, z.clip(-_LOST, _LOST), z))) is None:
            continue
        if not lost.any() and 10 * model.size > _SUBSAMPLE_CLUSTERS:
            # With ten clusters for each parameter, the subsample has hardly seen the rare cells.
            outer = outer_metric(likelihood, point)
            metric = 0.7 * metric + 0.3 * np.trace(np.linalg.solve(outer, metric)) / len(z) * outer
        yield point, None if lost.any() else metric / share


def _relabelled(optimum: LocalOptimum) -> LocalOptimum:
    """The same optimum with its classes in order, where the constraints allow that."""
    likelihood = optimum.working_set.likelihood
    model, theta = likelihood.model, likelihood.space.theta(optimum.point.z)
    for part in model.association.parts:
        if (values := part.relabel(average_values(model, theta, likelihood.given))) is None:
            continue
        for point in valid_starts(likelihood, swapped := carried(model, model, theta, values), swapped):
            other = trust_region_sqp(point, WorkingSet(likelihood), None, FINELY)
            if other.point.llf > optimum.point.llf - tol.SAME_LIKELIHOOD:
                return other
        if (near := restore(likelihood, likelihood.space.nearest(swapped))) is not None:
            other = trust_region_sqp(near, WorkingSet(likelihood), None, FINELY)
            if other.point.llf > optimum.point.llf - tol.SAME_LIKELIHOOD:
                return other
    return optimum


def _estimate(point: Point, working_set: WorkingSet, kkt: KktCheck) -> Estimate:
    likelihood, space, conditions = (
        working_set.likelihood,
        working_set.likelihood.space,
        len(working_set.places),
    )
    side, index = (values[kkt.active[kkt.active >= conditions] - conditions] for values in space.edges)
    on_limits = space.theta(point.z)
    on_limits[index] = space.limits[side, index]
    final, scores = likelihood.scored(space.nearest(on_limits) if len(index) else point.z)
    if not final.llf > point.llf - tol.IMPRECISE:
        final, scores = likelihood.scored(point.z)
    if not scores:
        raise ModelError("The likelihood cannot be evaluated at these data.")
    theta, free = space.theta(final.z), space.basis * point.scale
    curved = ~kkt.flat & (kkt.curvatures > 0)
    axes = free @ kkt.axes
    slopes = np.abs(working_set.linearised(point)[1][kkt.active[kkt.active < conditions]] * point.scale)
    moves = slopes > tol.IMPRECISE * slopes.max(1, initial=0)[:, None]
    in_margins = space.basis[: likelihood.model.margins.size].any(0)
    return Estimate(
        theta=theta,
        llf=final.llf,
        n_free=space.size,
        inverse_information=(axes[:, curved] / kkt.curvatures[curved]) @ axes[:, curved].T,
        scores=scores,
        outer=likelihood.outer(scores),
        free=free,
        tangent=axes,
        flat=axes[:, ~curved],
        gain=kkt.gain,
        stationary=bool(kkt.gain < _CONVERGED + tol.ROUNDING * abs(point.llf)) and not final.underflows,
        conditions=tuple(working_set.describe(i, theta) for i in kkt.active[kkt.active < conditions]),
        limits=tuple(zip(index.tolist(), side.tolist(), strict=True)),
        binding=bool((moves[:, in_margins].any(1) & moves[:, ~in_margins].any(1)).any()),
        penalty=final.penalty[0],
    )
