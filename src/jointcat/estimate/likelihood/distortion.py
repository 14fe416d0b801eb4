"""Whether the association has pulled the margins away from the data."""

from typing import NamedTuple

import numpy as np
from scipy import special

from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.model.joint import Model

_SELECTIVE = 2.5


class Distortion(NamedTuple):
    """A chi-square test of one coefficient, or of all where it has no name."""

    name: str | None
    statistic: float
    df: int
    family: int

    @property
    def p_value(self) -> float:
        """With Bonferroni's adjustment."""
        return min(1.0, self.family * float(special.chdtrc(max(self.df, 1), self.statistic)))


def distortion_test(model: Model, theta: Array, blocks: Blocks, free: Array) -> Distortion:
    """The independence score at the fitted population margins, against its cluster-robust variance.

    `free` spans the moves of theta that the constraints allow. Returns the strongest evidence.
    """
    size = model.margins.size
    total, outer = np.zeros(size), np.zeros((size, size))
    trusted = _trusted_units(model, theta, blocks)
    for block in blocks:
        state, seen = model.at(theta, block), block.evidence(model.shape.f)
        nu = state.values["nu"][0] if model.conditional else 1.0
        fitted = nu * (state.mu * seen).sum(0) + (1 - nu) * seen[0]
        scores = state.margin_scores(seen * (trusted[block.unit] * nu / np.maximum(fitted, 1e-300)))
        total += scores @ block.weight
        outer += (scores * block.weight) @ scores.T
    directions, sizes, _ = np.linalg.svd(free[:size], full_matrices=False)
    directions = directions[:, sizes > 1e-9]
    variances, axes = np.linalg.eigh(directions.T @ outer @ directions)
    # A direction without variance is one of separation, where every score has the same sign.
    kept = variances > 1e-4
    root = directions @ axes[:, kept] / np.sqrt(variances[kept])
    standardised, rows = total @ root, model.margins.to_user @ root
    tests = [Distortion(None, float(standardised @ standardised), int(kept.sum()), 1)]
    # Among many coefficients, the joint test can overlook the one that a strong covariate has lost.
    for name, row in zip(model.margins.names, rows, strict=True):
        if row.any():
            tests.append(Distortion(name, float((row @ standardised) ** 2 / (row @ row)), 1, size))
    return min(tests, key=lambda test: test.p_value)


def _trusted_units(model: Model, theta: Array, blocks: Blocks) -> Array:
    """The units whose responses stand for their margins.

    Where being seen depends on other responses, a right model disagrees with what is seen, and only the most
    complete units are a fair test.
    """
    q = len(model.shape.positions)
    counts = np.sum([np.bincount(b.unit.ravel(), (b.observed * b.weight).ravel(), q) for b in blocks], axis=0)
    if model.shape.units is None or counts.min() == counts.max():
        return np.ones(q, bool)
    informative = (
        "dropout:previous" in model.terms or _selection_score(model, theta, blocks, counts) > _SELECTIVE
    )
    return np.asarray((counts == counts.max()) | (not informative))


def _selection_score(model: Model, theta: Array, blocks: Blocks, counts: Array) -> float:
    """|z| for whether a response foretells that the next unit (after the last, the first) is seen."""
    q, levels = len(counts), np.arange(model.shape.f)
    followed = []
    for block in blocks:
        first = block.observed[0] & (block.unit[0] == 0)
        adjacent = np.zeros_like(block.observed)
        adjacent[:-1] = block.observed[1:] & (block.unit[1:] == block.unit[:-1] + 1)
        followed.append(block.observed & np.where(block.unit == q - 1, first, adjacent))
    pairs = list(zip(blocks, followed, strict=True))
    rate = (
        np.sum([np.bincount(b.unit.ravel(), (seen * b.weight).ravel(), q) for b, seen in pairs], axis=0)
        / counts
    )
    total, squares = 0.0, 1e-300
    for block, seen in pairs:
        residual = block.y - np.tensordot(levels, model.population(theta, block), 1)
        terms = (block.observed * residual * (seen - rate[block.unit])).sum(0)
        total, squares = total + terms @ block.weight, squares + terms**2 @ block.weight
    return float(abs(total) / np.sqrt(squares))
