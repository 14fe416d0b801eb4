"""A pilot search on a subsample of large data, whose optima are starts for the whole.

Its constants decide only where that search starts. Convergence is judged on all the data.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import subsample, total_weight
from jointcat.estimate.likelihood.kkt import kkt_check
from jointcat.estimate.likelihood.multistart import Incumbent, Multistart
from jointcat.estimate.likelihood.objective import Likelihood, Point
from jointcat.estimate.likelihood.sqp import LocalOptimum, restore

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


class Start(NamedTuple):
    """A valid point of the whole, and the subsample's curvature scaled up."""

    point: Point
    metric: Array
    exact: bool
    """Whether the curvature is good enough to search with, and not only to judge what is within reach."""


def pilot_starts(likelihood: Likelihood, incumbent: Incumbent) -> Iterator[Start]:
    """From the leading optima of a subsample; none where the data are too few."""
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


def _for_whole(likelihood: Likelihood, optimum: LocalOptimum, share: float) -> Start | None:
    """The start near one of the subsample's optima, if a valid one is found."""
    z = optimum.point.z.copy()
    # Where the parameters set its size, a subsample has hardly seen the rare cells, and its Hessian is no guide.
    exact = _CLUSTERS_PER_PARAMETER * likelihood.model.size <= _FEWEST_CLUSTERS
    metric = kkt_check(optimum.point, optimum.working_set, roughly=True).metric if exact else optimum.metric
    metric = metric + np.diag(_RIDGE / optimum.point.scale**2)
    # A coefficient that has run off in the subsample, as for an empty cell, might never come back.
    variances = np.diag(np.linalg.pinv(metric, hermitian=True))
    lost = (variances > _LOST**2) & (np.abs(z) > _LOST)
    back = z[lost].clip(-_LOST, _LOST) - z[lost]
    z[lost] += back
    # The others follow it, as their estimates given its new value would.
    z[~lost] -= np.linalg.solve(metric[np.ix_(~lost, ~lost)], metric[np.ix_(~lost, lost)] @ back)
    point = restore(likelihood, z)
    return None if point is None else Start(point, metric / share, exact and not lost.any())
