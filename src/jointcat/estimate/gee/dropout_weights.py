"""Weights that undo dropout: one over the probability of still being there (Robins, Rotnitzky and Zhao 1995)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.data.frames import column
from jointcat.data.prepare import prepare
from jointcat.data.study import Study
from jointcat.errors import DataError, JointcatError
from jointcat.estimate.likelihood.maximum import Estimate, maximise
from jointcat.estimate.likelihood.space import Space
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.model.structures.dropout import Dropout, DropoutKernel

_LEAVERS_PER_PARAMETER = 5
"""Vittinghoff and McCulloch (2007)."""
_NO_CHANCE = 1e-6


def default_dropout(study: Study) -> Dropout:
    """A rate for each visit, and the previous response times each constant covariate, as far as the leavers allow.

    What clearly changes the effect of the previous response, the visit too, is always crossed with it.
    """
    seen, units, f = study.attendance, study.units, len(study.levels)
    factors = study.designs["margins"].categories
    # Each wish lists its forms, the richest first, with their numbers of parameters.
    wishes = [
        [(f"previous * {_written(name, factor=name in factors)}", f * width * (name not in seen.modifiers))]
        for name, width in seen.constant.items()
        if name != "previous"
    ]
    if units and study.spec.unit and len(units) > 2:
        rates = [(_written(study.spec.unit, factor=True), len(units) - 2)]
        if study.spec.unit in seen.modifiers:
            rates = [(f"previous * {rates[0][0]}", 0)]
        if np.array(units.values).dtype.kind in "iuf":
            rates.append((_written(study.spec.unit, factor=False), 1))
        wishes.insert(1, rates)
    terms, room = [], seen.leavers / _LEAVERS_PER_PARAMETER - f
    for forms in wishes:
        term, cost = next((form for form in forms if form[1] <= max(room, 0)), ("", 0))
        terms.append(term)
        room -= cost
    return Dropout("mar", " + ".join(filter(None, terms)) or "1")


def _written(name: str, *, factor: bool) -> str:
    quoted = name if name.isidentifier() else f"`{name}`"
    return f"C({quoted})" if factor else quoted


@dataclass(frozen=True)
class DropoutWeights:
    """A fitted model of leaving, and the study's blocks with its weights as their units' counts."""

    study: Study
    dropout: Dropout
    model: Model
    estimate: Estimate
    blocks: Blocks
    least_staying: float
    """The lowest chance of staying for the next unit."""

    @classmethod
    def of(cls, study: Study, dropout: Dropout) -> Self:
        """Under MAR the likelihood factorises, so the responses may be taken as independent."""
        model = Model.of(study, Association((dropout,)))
        kernel = model.kernel
        assert isinstance(kernel, DropoutKernel)
        start = model.theta(model.margins.flat(study.level_counts), {})
        estimate = maximise(model, study.blocks, Space.of(model), start)
        blocks, least = [], 0.0
        for block in study.blocks:
            stays = kernel.log_staying(model.shape.f, model.at(estimate.theta, block).values, block)
            before = np.cumsum(stays, axis=0) - stays
            first = np.arange(len(stays))[:, None] - block.place_in_group
            weight, least = np.exp(np.take_along_axis(before, first, 0) - before), min(least, stays.min())
            if weight[block.observed].max() > 1 / _NO_CHANCE:
                raise DataError(
                    "The dropout model gives a response almost no chance of being seen. Drop some of its terms."
                )
            blocks.append(replace(block, columns={**block.columns, "count": weight}))
        return cls(study, dropout, model, estimate, tuple(blocks), float(np.exp(least)))

    @classmethod
    def needed(cls, study: Study) -> Self | None:
        """Those of the default model, where the responses foretell dropout and weights can undo it."""
        if not study.attendance.dropout_only or study.sampling:
            return None
        dropout = default_dropout(study)
        try:
            return cls.of(prepare(study.spec, study.given, dropout.needs), dropout)
        except JointcatError:
            return None

    def adjusted(self, scores: Array) -> Array:
        """Scores (k, distinct clusters) less their regression on this model's, as the weights are estimated."""
        own, root = (
            np.hstack(self.estimate.scores)[self.model.margins.size :],
            np.sqrt(self.study.cluster_weights),
        )
        slopes = np.linalg.lstsq((own * root).T, (scores * root).T, rcond=tol.NO_EFFECT)[0]
        result: Array = scores - slopes.T @ own
        return result

    def by_row(self) -> Array:
        """The weight of each of the study's `used` rows."""
        study, table = self.study, self.study.table
        assert study.units and study.spec.unit
        weights = np.concatenate([block.count.T[block.observed.T] for block in self.blocks])
        sizes = np.concatenate([block.observed.sum(0) for block in self.blocks])
        order = np.lexsort((study.units.codes(column(study.used, study.spec.unit)), study.series))
        cluster, result = table.cluster[order], np.empty(len(order))
        place = np.arange(len(order)) - np.searchsorted(cluster, cluster)
        result[order] = weights[(np.cumsum(sizes) - sizes)[table.clusters.member[cluster]] + place]
        return result

    @property
    def all_leave(self) -> bool:
        """Whether everybody of some kind leaves, so that nobody stands for them."""
        return self.least_staying < 1000 * _NO_CHANCE

    @property
    def spread(self) -> dict[str, float]:
        """The smallest, mean and largest weight, and the share of the responses that is effective."""
        weight = np.concatenate([block.count[block.observed] for block in self.blocks])
        copies = np.concatenate([(block.observed * block.weight)[block.observed] for block in self.blocks])
        mean, square = np.average([weight, weight**2], axis=1, weights=copies)
        return {"min": weight.min(), "mean": mean, "max": weight.max(), "effective": mean**2 / square}
