"""A pilot search on a subsample of large data, whose optima are starts for the whole.

Its constants decide only where that search starts. Convergence is judged on all the data.
"""

from collections.abc import Iterator

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import subsample, total_weight
from jointcat.estimate.likelihood.kkt import kkt_check
from jointcat.estimate.likelihood.multistart import Incumbent, Multistart
from jointcat.estimate.likelihood.objective import Likelihood, Point
from jointcat.estimate.likelihood.sqp import LocalOptimum, outer_metric, restore

_WORK = 40_000
"""Of one evaluation on the subsample, in independent responses."""
_RESPONSES_PER_PARAMETER, _MOST_RESPONSES = 150, 15_000
_CLUSTERS_PER_PARAMETER, _FEWEST_CLUSTERS = 10, 100
_LEAST_SAVING = 3
"""A subsample pays only if the whole is so many times as large."""
_NOISE = 3
"""In standard errors: what a subsample may show by chance. A sum over m clusters has about root m of them."""
_MOST_OPTIMA = 3
_RIDGE = 0.1
"""Added to the subsample's curvature, in units where 1 is a large move."""
_LOST = 2.5
"""A standardised coefficient has run off if both it and its standard error are larger than this."""
_OUTER_SHARE = 0.3


def pilot_starts(likelihood: Likelihood, incumbent: Incumbent) -> Iterator[tuple[Point, Array | None]]:
    """The leading optima of a subsample, each with any curvature for the whole; none where the data are too few."""
    if (share := _share(likelihood)) is None:
        return
    model, blocks = likelihood.model, likelihood.given
    # A subsample cannot meet a goal, or rank optima, more finely than its own noise.
    asked = share * (1 - _NOISE / np.sqrt(share * total_weight(blocks)))
    smaller = Incumbent(incumbent.fitted, asked * incumbent.goal, asked * incumbent.close)
    multistart = Multistart(subsample(blocks, share), smaller, tolerance=tol.ROUGH_LIKELIHOOD)
    optima = multistart.optima(model, likelihood.space)
    lowest = optima[0].point.llf - model.size - _NOISE * np.sqrt(_FEWEST_CLUSTERS)
    for optimum in optima[:_MOST_OPTIMA]:
        if optimum.point.llf > lowest and (start := _for_whole(likelihood, optimum, share)):
            yield start


def _share(likelihood: Likelihood) -> float | None:
    """The share of the clusters that gives enough responses and enough clusters, if it saves work."""
    model, blocks = likelihood.model, likelihood.given
    responses = sum(len(block.y) * block.weight.sum() for block in blocks)
    affordable = _WORK / (model.kernel.width * model.kernel.nodes)
    enough_responses = min(max(affordable, _RESPONSES_PER_PARAMETER * model.size), _MOST_RESPONSES)
    enough_clusters = max(_FEWEST_CLUSTERS, _CLUSTERS_PER_PARAMETER * model.size)
    share = max(enough_responses / responses, enough_clusters / total_weight(blocks))
    # Equal clusters cost the whole only once, so its work is `cells` and not `responses`.
    return None if likelihood.cells < _LEAST_SAVING * share * responses else float(share)


def _for_whole(
    likelihood: Likelihood, optimum: LocalOptimum, share: float
) -> tuple[Point, Array | None] | None:
    """A valid point of the whole near the subsample's optimum, and the subsample's curvature scaled up."""
    z = optimum.point.z
    metric = kkt_check(optimum.point, optimum.working_set, roughly=True).metric
    metric = metric + np.diag(_RIDGE / optimum.point.scale**2)
    # A coefficient that has run off in the subsample, as for an empty cell, might never come back.
    variances = np.diag(np.linalg.pinv(metric, hermitian=True))
    lost = (variances > _LOST**2) & (np.abs(z) > _LOST)
    if (point := restore(likelihood, np.where(lost, z.clip(-_LOST, _LOST), z))) is None:
        return None
    if lost.any():
        return point, None
    if _CLUSTERS_PER_PARAMETER * likelihood.model.size > _FEWEST_CLUSTERS:
        # So few clusters for each parameter have hardly seen the rare cells. The whole's squared scores have.
        outer = outer_metric(likelihood, point)
        same_size = np.trace(np.linalg.solve(outer, metric)) / len(z) * outer
        metric = (1 - _OUTER_SHARE) * metric + _OUTER_SHARE * same_size
    return point, metric / share
