"""Weights that undo dropout: one over the probability of still being there."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.data.frames import column
from jointcat.data.study import Study
from jointcat.errors import DataError
from jointcat.estimate.likelihood.maximum import Estimate, maximise
from jointcat.estimate.likelihood.space import Space
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.model.structures.dropout import Dropout, DropoutKernel


@dataclass(frozen=True)
class DropoutWeights:
    """A fitted model of leaving, and the study's blocks with its weights as their units' counts."""

    model: Model
    estimate: Estimate
    blocks: Blocks
    scores: Array
    """(k, distinct clusters) those of the dropout model's coefficients."""

    @classmethod
    def of(cls, study: Study, dropout: Dropout) -> Self:
        """Under MAR the likelihood factorises, so the responses may be taken as independent."""
        model = Model.of(study, Association((dropout,)))
        kernel = model.kernel
        assert isinstance(kernel, DropoutKernel)
        estimate = maximise(model, study.blocks, Space.of(model))
        blocks = []
        for block in study.blocks:
            state = model.at(estimate.theta, block)
            weight = np.exp(-kernel.log_remaining(model.shape.f, state.values, block))
            if weight[block.observed].max() > 1e6:
                raise DataError(
                    "The dropout model gives a response almost no chance of being seen. Drop some of its terms."
                )
            blocks.append(replace(block, columns={**block.columns, "count": weight}))
        return cls(model, estimate, tuple(blocks), np.hstack(estimate.scores)[model.margins.size :])

    def by_row(self, study: Study) -> Array:
        """The weight of each of the study's `used` rows."""
        assert study.units and study.spec.unit
        table, grids = study.table, []
        for block in self.blocks:
            grid, (k, i) = np.zeros((len(block.weight), len(study.units))), np.nonzero(block.observed)
            grid[i, block.unit[k, i]] = block.count[k, i]
            grids.append(grid)
        distinct = table.clusters.member[table.cluster[: len(table.source)]]
        return np.vstack(grids)[distinct, study.units.codes(column(study.used, study.spec.unit))]

    @property
    def unsettled(self) -> list[str]:
        """The dropout model's coefficients that have no finite or unique estimate."""
        size = self.model.margins.size
        moves = np.abs(self.model.to_user[size:] @ self.estimate.flat).max(1, initial=0)
        drifts = moves > 1e-3 * np.linalg.norm(self.model.to_user[size:], axis=1)
        return [name for name, own in zip(self.model.names[size:], drifts, strict=True) if own]

    @property
    def spread(self) -> dict[str, float]:
        """The smallest, mean and largest weight, and the share of the responses that is effective."""
        weight = np.concatenate([block.count[block.observed] for block in self.blocks])
        copies = np.concatenate([(block.observed * block.weight)[block.observed] for block in self.blocks])
        mean, square = np.average([weight, weight**2], axis=1, weights=copies)
        return {"min": weight.min(), "mean": mean, "max": weight.max(), "effective": mean**2 / square}
