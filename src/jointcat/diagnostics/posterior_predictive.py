"""Posterior predictive checks: the data's counts beside those of data drawn from the posterior."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.errors import DataError, LimitError, listing
from jointcat.inference.record import Record
from jointcat.model.structures.dropout import DropoutKernel
from jointcat.predict import simulation
from jointcat.progress import tracked

MAX_RESPONSES = 20_000_000
MAX_DRAWN = 1_000_000_000
_MOST_UNITS = 30


def predictive_check(
    mean: Record, thetas: Array, ends: tuple[float, float], rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The counts of responses by unit and level, and of clusters by their units above the lowest level."""
    study, model = mean.study, mean.model
    simulation.require_no_absorbing(study, "it has a check() of its own")
    if mean.study.nobs > MAX_RESPONSES:
        raise LimitError(f"A check replicates {MAX_RESPONSES:,} responses at most. Compare with predict().")
    if study.nobs * len(thetas) > MAX_DRAWN:
        most = MAX_DRAWN // study.nobs
        raise LimitError(
            f"A check of {study.nobs:,} responses takes {most:,} draws at most. Pass draws={most}."
        )
    named = study.units is not None and len(study.units) <= _MOST_UNITS
    units, f = model.shape.positions if named else ("any",), model.shape.f

    def counts(block: Block, y: Array) -> Array:
        seen, weight = block.present & (y >= 0), np.broadcast_to(block.weight, y.shape)
        cell = block.unit * f + y if named else y
        responses = np.bincount(cell[seen], weight[seen], len(units) * f)
        clusters = np.bincount((seen & (y > 0)).sum(0), block.weight, model.shape.largest + 1)
        return np.concatenate([responses, clusters])

    def drawn(theta: Array, block: Block) -> Array:
        state = model.at(theta, block)
        y = model.kernel.draw(state.mu, state.values, block, rng)
        if isinstance(model.kernel, DropoutKernel):
            return np.where(model.kernel.remaining(y, f, state.values, block, rng), y, -1)
        return np.where(block.y >= 0, y, -1)

    blocks = model.sized(_single_clusters(mean))
    observed = np.sum([counts(block, block.y) for block in study.blocks], axis=0)
    replicated = np.array(
        [
            np.sum([counts(block, drawn(theta, block))[: len(observed)] for block in blocks], axis=0)
            for theta in tracked(thetas, len(thetas), "Predictive check")
        ]
    )
    table = pd.DataFrame({"observed": observed.astype(np.int64), "expected": replicated.mean(0)})
    table[["lower", "upper"]] = np.quantile(replicated, ends, axis=0).T
    table["p_higher"] = (replicated > observed).mean(0) + (replicated == observed).mean(0) / 2
    table = table[(observed > 0) | replicated.any(0)]
    by_unit = pd.DataFrame(product(units, study.levels.values), columns=["unit", "level"])
    sizes = range(model.shape.largest + 1)
    by_size = pd.DataFrame({"affected": sizes}, [len(by_unit) + size for size in sizes])
    margins, clusters = (rows.join(table, how="inner").reset_index(drop=True) for rows in (by_unit, by_size))
    return margins, clusters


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
