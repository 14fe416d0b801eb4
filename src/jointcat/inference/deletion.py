"""How the estimates change without one cluster, by one step of Newton's method (Preisser and Qaqish 1996)."""

import numpy as np

from jointcat.arrays import Array
from jointcat.data.trials import row_trials
from jointcat.inference.gee import GeeRecord
from jointcat.inference.leverage import Leverage, inflation
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.record import Record
from jointcat.inference.sandwich import working_leverage
from jointcat.threads import one_blas_thread


@one_blas_thread()
def deletions(fit: Record) -> Array:
    """(size, cluster codes) theta, less its value without one copy of each cluster.

    The step starts from `Record.influence`, and allows for the information that leaves with the cluster.
    """
    study, moves, size = fit.study, fit.influence, fit.model.margins.size
    member, n = study.table.clusters.member, study.n_clusters
    result = moves * n / max(n - 1, 1)
    if leverage := _leverage(fit):
        # Under a survey, one cluster's information counts as often as its weight.
        weight = study.cluster_weights / np.bincount(member, study.frequencies)
        to_whitened, start = np.linalg.pinv(leverage.root), 0
        for block, design, _ in leverage.pieces():
            own = slice(start, start + len(block.weight))
            whitened = to_whitened @ moves[:size, own]
            added = inflation(design * np.sqrt(weight[own]))(whitened, 1.0) - whitened
            result[:size, own], start = moves[:size, own] + leverage.root @ added, own.stop
    if not study.sampling:
        return np.asarray(result[:, member])
    cluster = study.table.cluster[: len(study.table.source)]
    sizes = row_trials(study.used, study.spec.trials) if study.spec.trials else np.ones(len(cluster))
    weighted: Array = result[:, member] * np.bincount(cluster, study.weights / sizes) / np.bincount(cluster)
    return weighted


def _leverage(fit: Record) -> Leverage | None:
    """Without one, every cluster is taken to hold an equal share of the information."""
    if isinstance(fit, GeeRecord):
        return fit.leverage
    return working_leverage(fit.study, fit.model, fit.estimate) if isinstance(fit, LikelihoodRecord) else None
