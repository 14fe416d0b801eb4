"""Mean derivatives of probabilities by numeric covariates.

Encoding rows is the slow step. Covariates that share no term are therefore moved all at once, and each column's
change is put down to the one that it reads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.design import Design, formula_variables
from jointcat.data.parsing import label, written
from jointcat.errors import ModelError
from jointcat.predict.averages import Cell, Estimates, Outcome, Tangent, joined, known_cells, split_cells
from jointcat.predict.scenarios import Covariates, Raw, Scenarios

Reads = Mapping[str, Array]
"""Which raw columns of each design read a covariate."""
Rise = list[tuple[float, Cell]]


def slopes(
    outcome: Outcome, scenarios: Scenarios, names: Sequence[str]
) -> tuple[dict[str, Estimates], dict[str, list[Rise]]]:
    """Each event's mean derivative by each covariate. One with which a term jumps is left out.

    Where the fit has a profile, each cell's derivative is also given as a difference of totals.
    """
    covariates, sample = scenarios.covariates, outcome.sample(scenarios)
    batches = [_smooth(covariates, batch) for batch in _batches(covariates, names)]
    parts: dict[str, list[Estimates]] = {name: [] for batch in batches for name in batch}
    differences: dict[str, list[Rise]] = {name: [] for name in parts}
    for frame, shares in scenarios.frames():
        raw = covariates.encode(frame)
        block, estimable = covariates.block(raw), covariates.estimable(raw)
        known = known_cells(outcome.margins(outcome.fit.theta, block), estimable, shares)
        for batch in filter(None, batches):
            rise = _rise(covariates, frame, batch, tol.CENTRAL_STEP)
            for name, reads in batch.items():
                step, moves = _moves(covariates, rise, reads)
                per_step = np.divide(0.5, step, out=np.zeros(len(step)), where=step > 0)
                weights = shares * per_step.reshape(shares.shape)
                moved = [_moved(block, moves, sign) for sign in (1, -1)]
                up, down = (outcome.linearised(own, weights, outcome.fit.theta) for own in moved)
                if outcome.profiled:
                    both = zip(*(split_cells(own, weights) for own in moved), strict=True)
                    differences[name] += [[(1, above), (-1, below)] for above, below in both]
                stays = _stays_estimable(covariates, raw, rise, reads, step / tol.WIDE_STEP)
                rises = Tangent(up.mean - down.mean, up.jacobian - down.jacobian, up.rows - down.rows)
                own = known & (stays.reshape(shares.shape) | (shares == 0)).all((1, 2))
                found = outcome.delta(*outcome.scaled(rises, "identity"), own)
                parts[name].append(outcome.widened(found, sample, rises.rows * per_step, shares))
    return {name: joined(own, outcome.fit) for name, own in parts.items()}, differences


def _batches(covariates: Covariates, names: Sequence[str]) -> list[dict[str, Reads]]:
    """The covariates in few sets, such that no column reads two of a set."""
    study = covariates.study
    columns = {key: _variables(study.designs[key]) for key in covariates.designs}
    columns |= {
        key: [{study.spec.offset or ""}] for key in covariates.encode(covariates.frame[:1]).keys() - columns
    }
    batches: list[dict[str, Reads]] = []
    for name in names:
        partners = set[str]().union(*(read for own in columns.values() for read in own if name in read))
        if (batch := next((batch for batch in batches if not partners & batch.keys()), None)) is None:
            batches.append(batch := {})
        batch[name] = {key: np.array([name in read for read in own], bool) for key, own in columns.items()}
    return batches


def _variables(design: Design) -> list[set[str]]:
    """The covariates behind each raw column."""
    terms = {label(term): tuple(map(written, term.factors)) for spec in design.specs for term in spec.formula}
    return [set(formula_variables(":".join(terms[name]))) for name in design.all_terms]


def _rise(covariates: Covariates, frame: pd.DataFrame, batch: Mapping[str, Reads], h: float) -> Raw:
    """Each raw column's derivative by the covariate of the batch that it reads."""
    names = list(batch)
    fitted, x = covariates.frame[names].to_numpy(float), frame[names].to_numpy(float)
    least, most, spread = fitted.min(0), fitted.max(0), fitted.std(0)
    size = np.where((x > 0) & (least > 0), np.minimum(x, spread), spread)
    # Splines and roots may have no value beyond the range fitted.
    low, high = np.maximum(x - h * size, np.minimum(x, least)), np.minimum(x + h * size, np.maximum(x, most))
    below, above = (_encoded(covariates, frame, names, values) for values in (low, high))
    owner = {key: np.argmax([reads[key] for reads in batch.values()], axis=0) for key in below}
    return {key: (above[key] - below[key]) / (high - low)[:, owner[key]] for key in below}


def _encoded(covariates: Covariates, frame: pd.DataFrame, names: list[str], values: Array) -> Raw:
    changed = pd.DataFrame(np.broadcast_to(values, (len(frame), len(names))), frame.index, names)
    return covariates.encode(pd.concat([frame.drop(columns=names), changed], axis=1))


def _smooth(covariates: Covariates, batch: Mapping[str, Reads]) -> dict[str, Reads]:
    """Without those in which a column is a step, as I(age > 50) is, or infinitely steep at a fitted row."""
    frame, names = covariates.frame.drop_duplicates(), list(batch)
    try:
        fine, coarse = (_rise(covariates, frame, batch, h) for h in (tol.CENTRAL_STEP, 4 * tol.CENTRAL_STEP))
    except ModelError:
        # A factor such as C(day % 7) has no level between its own.
        alone = (_smooth(covariates, {name: batch[name]}) for name in names if len(names) > 1)
        return {name: reads for own in alone for name, reads in own.items()}
    x = frame[names].to_numpy(float)
    own, *ends = (_encoded(covariates, frame, names, values) for values in (x, x.min(0), x.max(0)))
    jumps = {}
    for key in own:
        depends = np.any([(end[key] != own[key]).any(0) for end in ends], axis=0)
        steepest = np.abs(fine[key]).max(0)
        jumps[key] = depends & ((steepest == 0) | (steepest > 1.5 * np.abs(coarse[key]).max(0)))
    return {
        name: reads for name, reads in batch.items() if not any(jumps[key][reads[key]].any() for key in own)
    }


def _moves(covariates: Covariates, rise: Raw, reads: Reads) -> tuple[Array, Raw]:
    """A step of the covariate at each row, and how that moves the standardised columns (columns, rows).

    The move has the same small length at every row, whatever the covariate's units. Where nothing moves, the step is 0.
    """
    rates = {}
    for key in (key for key, own in reads.items() if own.any()):
        if design := covariates.study.designs.get(key):
            own = reads[key][design.kept]
            rates[key] = np.dot(design.whiten[own].T, rise[key].T[design.kept[own]])
        else:
            rates[key] = rise[key].T.copy()
    length = np.sqrt(sum(np.einsum("cn,cn->n", rate, rate) for rate in rates.values()))
    step = np.divide(tol.WIDE_STEP, length, out=np.zeros(len(length)), where=length > 0)
    for rate in rates.values():
        rate *= step
    return step, rates


def _moved(block: Block, moves: Raw, sign: int) -> Block:
    designs, columns = dict(block.designs), dict(block.columns)
    for key, move in moves.items():
        if key in designs:
            designs[key] = (np.add if sign > 0 else np.subtract)(designs[key], move[:, None])
        else:
            columns["offset"] = columns["offset"] + sign * move
    return replace(block, designs=designs, columns=columns)


def _stays_estimable(covariates: Covariates, raw: Raw, rise: Raw, reads: Reads, step: Array) -> Array:
    """(rows,) after a long step. One of two collinear covariates cannot be moved alone."""
    if not covariates.aliased:
        return np.ones(len(step), bool)
    step = np.where(step > 0, step, 1)
    return covariates.estimable({key: x + step[:, None] * rise[key] * reads[key] for key, x in raw.items()})
