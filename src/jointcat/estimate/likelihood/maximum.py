"""Maximum likelihood over the valid region."""

from dataclasses import dataclass, replace

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Blocks, subsample, total_weight
from jointcat.errors import ModelError
from jointcat.estimate.likelihood.kkt import Verdict, judge
from jointcat.estimate.likelihood.multistart import Survey, average_values, carried, valid_starts
from jointcat.estimate.likelihood.objective import Likelihood, Point, Watch
from jointcat.estimate.likelihood.space import Space
from jointcat.estimate.likelihood.sqp import Summit, climb, restore
from jointcat.model.joint import Model

_SURVEY_CELLS, _SURVEY_CLUSTERS = 15_000, 100
_FINELY, _CONVERGED = 1e-11, 1e-5


@dataclass(frozen=True)
class Estimate:
    """An optimum and what is known of its surroundings. Vectors and matrices are by theta."""

    theta: Array
    llf: float
    n_free: int
    inverse_information: Array
    """Along the active constraints, and without the flat directions."""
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

    @property
    def sandwich(self) -> Array:
        """The cluster-robust covariance."""
        result: Array = self.inverse_information @ self.outer @ self.inverse_information
        return result


def maximise(model: Model, blocks: Blocks, space: Space, start: Array | None = None) -> Estimate:
    """The best valid optimum from the fixed starts, or the one that `start` leads to."""
    with np.errstate(all="ignore"):
        likelihood = Likelihood(model, blocks, space)
        summit = _search(likelihood, blocks) if start is None else _from(likelihood, start)
        summit = climb(summit.point, summit.watch, summit.metric, _FINELY)
        return _estimate(*_settled(_relabelled(summit)))


def _from(likelihood: Likelihood, theta: Array) -> Summit:
    """The optimum nearest to theta, which need not be valid."""
    point = restore(likelihood, likelihood.space.nearest(theta))
    if point is None:
        return _search(likelihood, likelihood.blocks)
    return climb(point, Watch(likelihood), None, 1e-6)


def _search(likelihood: Likelihood, blocks: Blocks) -> Summit:
    """Try the starts, on a subsample where the data are large."""
    model, space = likelihood.model, likelihood.space
    cells = sum(len(block.y) * block.weight.sum() for block in blocks)
    share = max(_SURVEY_CELLS / cells, max(_SURVEY_CLUSTERS, 10 * model.size) / total_weight(blocks))
    if likelihood.cells < 2 * share * cells:
        return Survey(blocks).summits(model, space)[0]

    summits = Survey(subsample(blocks, share)).summits(model, space)
    # The subsample cannot rank optima that lie within its own noise of each other.
    noise = model.size + 3 * np.sqrt(_SURVEY_CLUSTERS)
    found: list[Summit] = []
    for summit in [s for s in summits[:3] if s.point.llf > summits[0].point.llf - noise]:
        metric = judge(summit.point, summit.watch).metric + np.diag(0.1 / summit.point.scale**2)
        if (point := restore(likelihood, summit.point.z)) is not None:
            found.append(climb(point, Watch(likelihood), metric / share, 1e-6, found))
    return max(found, key=lambda s: s.point.llf) if found else Survey(blocks).summits(model, space)[0]


def _relabelled(summit: Summit) -> Summit:
    """The same optimum with its classes in order, where the constraints allow that."""
    likelihood = summit.watch.likelihood
    model, theta = likelihood.model, likelihood.space.theta(summit.point.z)
    for part in model.association.parts:
        if (values := part.relabel(average_values(model, theta, likelihood.blocks))) is None:
            continue
        for point in valid_starts(likelihood, swapped := carried(model, model, theta, values), swapped):
            other = climb(point, Watch(likelihood), None, _FINELY)
            if other.point.llf > summit.point.llf - 1e-6:
                return other
        if (near := restore(likelihood, likelihood.space.nearest(swapped))) is not None:
            other = climb(near, Watch(likelihood), None, _FINELY)
            if other.point.llf > summit.point.llf - 1e-6:
                return other
    return summit


def _settled(summit: Summit) -> tuple[Point, Watch, Verdict]:
    """Climb on with the true curvature, and off any saddle, until the check is content or nothing helps."""
    point, watch = summit.point, summit.watch
    for _ in range(8):
        verdict = judge(point, watch)
        starts = [point] if verdict.gain > 1e-8 + 1e-14 * abs(point.llf) else []
        if verdict.saddle:
            aside = (point.z + step * point.scale * verdict.axes[:, 0] for step in (0.05, -0.05))
            starts += [found for z in aside if (found := restore(watch.likelihood, z)) is not None]
        tries = [climb(start, watch, verdict.metric, _FINELY) for start in starts]
        if not tries or (best := max(tries, key=lambda s: s.point.llf)).point.llf <= point.llf + 1e-11:
            break
        point, watch = best.point, best.watch
    else:
        # Only here can a saddle be real: above, stepping off it led to nothing higher.
        verdict = judge(point, watch)
        if verdict.saddle:
            verdict = replace(verdict, gain=verdict.gain - verdict.curvatures[0] / 2)
    return point, watch, verdict


def _estimate(point: Point, watch: Watch, verdict: Verdict) -> Estimate:
    likelihood, space, watched = watch.likelihood, watch.likelihood.space, len(watch.places)
    side, index = (values[verdict.active[verdict.active >= watched] - watched] for values in space.edges)
    on_limits = space.theta(point.z)
    on_limits[index] = space.limits[side, index]
    final = likelihood.at(space.nearest(on_limits), outer=True)
    if not final.llf > point.llf - 1e-7:
        final = likelihood.at(point.z, outer=True)
    if final.outer is None:
        raise ModelError("The likelihood cannot be evaluated at these data.")
    theta, free = space.theta(final.z), space.basis * point.scale
    curved = ~verdict.flat & (verdict.curvatures > 0)
    axes = free @ verdict.axes
    return Estimate(
        theta=theta,
        llf=final.llf,
        n_free=space.size,
        inverse_information=(axes[:, curved] / verdict.curvatures[curved]) @ axes[:, curved].T,
        outer=final.outer,
        free=free,
        tangent=axes,
        flat=axes[:, ~curved],
        gain=verdict.gain,
        stationary=bool(verdict.gain < _CONVERGED + 1e-12 * abs(point.llf)) and not final.underflows,
        conditions=tuple(watch.describe(i, theta) for i in verdict.active[verdict.active < watched]),
        limits=tuple(zip(index.tolist(), side.tolist(), strict=True)),
    )
