"""Whether the association has pulled the margins away from the data."""

import numpy as np
from scipy import special

from jointcat.arrays import Array
from jointcat.association.model import Model
from jointcat.data.clusters import Blocks


def distortion_test(model: Model, theta: Array, blocks: Blocks, free: Array) -> tuple[float, int, float]:
    """The independence score at the fitted population margins, against its cluster-robust variance.

    `free` spans the moves of theta that the constraints allow. Returns chi-square, df and p.
    """
    size = model.margins.size
    total, outer = np.zeros(size), np.zeros((size, size))
    for block in blocks:
        state, seen = model.at(theta, block), block.evidence(model.shape.f)
        nu = state.values["nu"][0] if model.conditional else 1.0
        fitted = nu * (state.mu * seen).sum(0) + (1 - nu) * seen[0]
        scores = state.margin_scores(seen * (nu / np.maximum(fitted, 1e-300)))
        total += scores @ block.weight
        outer += (scores * block.weight) @ scores.T
    directions, sizes, _ = np.linalg.svd(free[:size], full_matrices=False)
    directions = directions[:, sizes > 1e-9]
    variances, axes = np.linalg.eigh(directions.T @ outer @ directions)
    # A direction without variance is one of separation, where every score has the same sign.
    kept = variances > 1e-4
    statistic = float((total @ directions @ axes[:, kept]) ** 2 @ (1 / variances[kept]))
    return statistic, int(kept.sum()), float(special.chdtrc(max(kept.sum(), 1), statistic))
