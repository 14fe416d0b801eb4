"""Posterior predictive checks: the data's counts beside those of data drawn from the posterior."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.errors import DataError, LimitError, listing
from jointcat.inference.record import Record
from jointcat.model.structures.dropout import DropoutKernel
from jointcat.predict import simulation
from jointcat.predict.posterior import tails
from jointcat.progress import tracked

MAX_RESPONSES = 20_000_000
_MOST_UNITS = 30


def predictive_check(mean: Record, thetas: Array, alpha: float, rng: np.random.Generator) -> pd.DataFrame:
    """One row per count: of responses by unit and level, and of clusters by units above the lowest level."""
    ends, study, model = tails(alpha), mean.study, mean.model
    if mean.study.nobs > MAX_RESPONSES:
        raise LimitError(f"A check replicates {MAX_RESPONSES:,} responses at most. Compare with predict().")
    named = study.units is not None and len(study.units) <= _MOST_UNITS
    units, f = model.shape.positions if named else ("any unit",), model.shape.f

    def counts(block: Block, y: Array) -> Array:
        seen, weight = block.present & (y >= 0), np.broadcast_to(block.weight, y.shape)
        responses = np.bincount((block.unit * named * f + y)[seen], weight[seen], len(units) * f)
        clusters = np.bincount((seen & (y > 0)).sum(0), block.weight, model.shape.largest + 1)
        return np.concatenate([responses, clusters])

    def drawn(theta: Array, block: Block) -> Array:
        state = model.at(theta, block)
        y = model.kernel.draw(state.mu, state.values, block, rng)
        if isinstance(model.kernel, DropoutKernel):
            return np.where(model.kernel.remaining(y, f, state.values, rng), y, -1)
        return np.where(block.y >= 0, y, -1)

    blocks = model.sized(_single_clusters(mean))
    observed = np.sum([counts(block, block.y) for block in study.blocks], axis=0)
    replicated = np.array(
        [
            np.sum([counts(block, drawn(theta, block))[: len(observed)] for block in blocks], axis=0)
            for theta in tracked(thetas, len(thetas), "Predictive check")
        ]
    )
    levels = study.levels.values
    labels = [(f"responses at {unit}" if named else "responses", level) for unit in units for level in levels]
    labels += [(f"clusters by units above {levels[0]}", k) for k in range(model.shape.largest + 1)]
    table = pd.DataFrame(labels, columns=["count", "value"], dtype=object)
    table["observed"], table["expected"] = observed, replicated.mean(0)
    table[["lower", "upper"]] = np.quantile(replicated, ends, axis=0).T
    table["p_higher"] = (replicated > observed).mean(0) + (replicated == observed).mean(0) / 2
    return table[(observed > 0) | replicated.any(0)].reset_index(drop=True)


def _single_clusters(mean: Record) -> tuple[Block, ...]:
    """Every copy of every cluster. Under a dropout model, with the units that it missed."""
    study = mean.study
    if not study.needs.dropout:
        copies = (b.take(np.repeat(np.arange(len(b.weight)), b.weight.astype(int))) for b in study.blocks)
        return tuple(replace(block, weight=np.ones(len(block.weight))) for block in copies)
    frame = simulation.expanded(study.spec, study.completed(study.used)[0], study.needs)[0]
    blocks, units = study.arrange(frame, collapse=False).clusters.blocks, mean.model.shape.positions
    if not all(block.present.all() and len(block.y) == len(units) for block in blocks):
        raise DataError(
            f"To check a dropout model, every cluster needs a row with covariates for each of {listing(units)}."
        )
    return blocks
