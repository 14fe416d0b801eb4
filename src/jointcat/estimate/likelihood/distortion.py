"""Whether the association has pulled the margins away from the data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.data.study import Study
from jointcat.data.survey import summed
from jointcat.model.joint import Model

_SELECTIVE = 2.5


class Distortion(NamedTuple):
    """A chi-square test of one coefficient, or of all where it has no name."""

    name: str | None
    statistic: float
    df: int
    family: int
    residual: float = np.inf
    """A survey's degrees of freedom."""

    @property
    def p_value(self) -> float:
        """With Bonferroni's adjustment."""
        if np.isfinite(self.residual):
            return min(1.0, self.family * float(special.fdtrc(1, self.residual, self.statistic)))
        return min(1.0, self.family * float(special.chdtrc(max(self.df, 1), self.statistic)))


def distortion_test(study: Study, model: Model, theta: Array, free: Array, selective: bool) -> Distortion:
    """The independence score at the fitted population margins, against its cluster-robust variance.

    `free` spans the moves of theta that the constraints allow. Returns the strongest evidence. Where being seen
    is `selective`, a right model disagrees with what is seen, and only the most complete units are a fair test.
    """
    size, blocks = model.margins.size, _placed(study)
    counts = _counts(blocks)
    trusted = counts == counts.max() if selective else np.ones(len(counts))

    def scores(block: Block, placed: Block) -> Array:
        seen = block.evidence(model.shape.f)
        fitted = (model.population(theta, block) * seen).sum(0)
        return model.at(theta, block).margin_scores(
            seen * (trusted[placed.unit] / np.maximum(fitted, 1e-300))
        )

    parts = ((block, scores(block, placed)) for block, placed in zip(study.blocks, blocks, strict=True))
    total, outer = summed(study.sampling, parts)
    directions, sizes, _ = np.linalg.svd(free[:size], full_matrices=False)
    directions = directions[:, sizes > 1e-9]
    variances, axes = np.linalg.eigh(directions.T @ outer @ directions)
    # A direction without variance is one of separation, where every score has the same sign.
    kept = variances > 1e-4
    root = directions @ axes[:, kept] / np.sqrt(variances[kept])
    standardised, rows = total @ root, model.margins.to_user @ root
    residual = study.sampling.df if study.sampling else np.inf
    joint = Distortion(None, float(standardised @ standardised), int(kept.sum()), 1)
    # Among many coefficients, the joint test can overlook the one that a strong covariate has lost.
    tests = [
        Distortion(name, float((row @ standardised) ** 2 / (row @ row)), 1, size, residual)
        for name, row in zip(model.margins.names, rows, strict=True)
        if row.any()
    ]
    return min(tests if study.sampling and tests else [joint, *tests], key=lambda test: test.p_value)


def is_selective(study: Study, model: Model, theta: Array) -> bool:
    """Whether being seen depends on other responses: by the dropout model, or as a response foretells the next."""
    if study.units is None and not study.spec.time:
        return False
    blocks = _placed(study)
    counts = _counts(blocks)
    if counts.min() == counts.max():
        return False
    if "dropout:previous" in model.terms:
        return True
    q, levels, followed = len(counts), np.arange(model.shape.f), []
    for block in blocks:
        # After the last unit comes the first, so that late entry shows too.
        first = block.observed[0] & (block.unit[0] == 0)
        adjacent = np.zeros_like(block.observed)
        adjacent[:-1] = block.observed[1:] & block.linked & (block.unit[1:] == block.unit[:-1] + 1)
        followed.append(block.observed & np.where(block.unit == q - 1, first, adjacent))
    rate = _counts(blocks, followed) / counts
    total, squares = 0.0, 1e-300
    for own, block, seen in zip(study.blocks, blocks, followed, strict=True):
        residual = block.y - np.tensordot(levels, model.population(theta, own), 1)
        terms = (block.observed * residual * (seen - rate[block.unit])).sum(0)
        total, squares = total + terms @ block.weight, squares + terms**2 @ block.weight
    return bool(abs(total) / np.sqrt(squares) > _SELECTIVE)


def _placed(study: Study) -> Blocks:
    """The blocks, with responses that have only times numbered within their groups."""
    if study.units is not None or not study.spec.time:
        return study.blocks
    return tuple(replace(block, unit=block.place_in_group) for block in study.blocks)


def _counts(blocks: Blocks, marked: Sequence[Array] | None = None) -> Array:
    """How many of each unit's responses are marked; by default all."""
    count, marked = max(int(block.unit.max()) for block in blocks) + 1, marked or [b.observed for b in blocks]
    parts = [
        np.bincount(b.unit.ravel(), (m * b.weight).ravel(), count)
        for b, m in zip(blocks, marked, strict=True)
    ]
    result: Array = np.sum(parts, axis=0)
    return result
