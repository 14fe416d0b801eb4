"""A test of the association that holds when earlier responses foretell who is seen.

The pairs that are seen then differ from those of a right model. But each response still has its forecast from the
earlier ones as its mean, so the forecast's error must be unrelated to them. This is a conditional moment test
(Newey 1985), with the scores partialled out to allow for the estimated parameters.
"""

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.p_values import score_test
from jointcat.predict.forecast import history

_MOST_FORECASTS = 5
"""For each cluster. Each costs up to a pass over the data."""


def forecast_test(fit: LikelihoodRecord, features: Array) -> tuple[float, int, float]:
    """The statistic, its degrees of freedom and its p-value. `features` (m, f) are scores of the levels."""
    study, model = fit.study, fit.model
    shares = model.shape.frequencies
    events = features[:3] > 0
    if model.shape.ordinal:
        events = np.arange(len(shares))[None] > np.abs(np.cumsum(shares)[:-1] - 0.5).argmin()
    # The places are fixed beforehand, so that choosing them tells nothing of later responses.
    places = np.unique(np.geomspace(1, model.shape.largest - 1, _MOST_FORECASTS).round().astype(int))
    with np.errstate(all="ignore"):
        moments = np.hstack([_moments(fit, block, events, places) for block in model.sized(study.blocks)])
    scores = fit.estimate.tangent.T @ np.hstack(fit.estimate.scores)
    own, theirs = study.spread(moments), study.spread(scores)
    own = own - np.linalg.lstsq(theirs.T, own.T, rcond=tol.HALF_DIGITS)[0].T @ theirs
    return score_test(
        moments @ study.cluster_weights, own @ own.T, study.sampling.df if study.sampling else np.inf
    )


def _moments(fit: LikelihoodRecord, block: Block, events: Array, places: Array) -> Array:
    """(m, n) the errors of each cluster's forecasts, times 1 and times summaries of the earlier residuals."""
    (q, n), runs = block.y.shape, np.vstack([np.ones_like(events[0]), events])[..., None]
    seen, position = block.evidence(events.shape[1]), np.arange(q)[:, None]
    time = block.columns.get("time", block.unit)
    rank = np.argsort(np.argsort(np.where(block.observed, time, np.inf), axis=0, kind="stable"), axis=0)
    group = block.columns.get("group", np.zeros((q, n)))
    residuals = np.tensordot(events, seen - fit.model.population(fit.theta, block), 1)
    moments = np.zeros((len(events), 5, n))
    for place in places[places < q]:
        target, earlier = block.observed & (rank == place), block.observed & (rank < place)
        own = earlier & (group == (group * target).sum(0))
        last = own & (position == (position * own).max(0))
        gap = (time * target).sum(0) - (time * last).sum(0)
        if not len(cluster := np.flatnonzero(target.any(0))):
            continue
        logs = history(fit.study, block, cluster, earlier[:, cluster], target[:, cluster]).log_probabilities(
            fit, runs
        )
        errors = np.zeros((len(events), n))
        errors[:, cluster] = events[:, (block.y * target).sum(0)[cluster]] - np.exp(logs[1:] - logs[0])
        for error, residual, total in zip(errors, residuals, moments, strict=True):
            previous, older, others = (
                (residual * rows).sum(0) / np.maximum(rows.sum(0), 1)
                for rows in (last, own & ~last, earlier & ~own)
            )
            fading = previous * np.log(np.where(gap > 0, gap / (fit.model.shape.gap or 1), 1))
            total += np.nan_to_num(error * [np.ones(n), previous, older, others, fading])
    return moments.reshape(-1, n)
