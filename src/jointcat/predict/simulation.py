"""New responses drawn from a model."""

from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array, Seed, seeded
from jointcat.data import keys
from jointcat.data.design import formula_variables
from jointcat.data.frames import column, frequencies
from jointcat.data.specification import Needs, Specification
from jointcat.data.study import Study, Table
from jointcat.data.trials import row_trials, split_trials
from jointcat.errors import DataError, LimitError, ModelError, listing
from jointcat.inference.record import Record
from jointcat.model.joint import Model
from jointcat.model.structures.dropout import DropoutKernel
from jointcat.predict.clusters import arranged, gap_rows, spelling

MAX_ROWS = 100_000_000


def simulate(fit: Record, new: Any, rng: Seed) -> pd.DataFrame:
    """The rows of the fit, or `new`, with fresh responses."""
    study = fit.study
    require_no_absorbing(study, "its simulate() keeps them there")
    if new is None and study.spec.trials:
        origin = split_trials(study.given, study.spec.response, study.spec.trials, singly=not study.counted)[
            1
        ]
        new = study.given.take(np.unique(origin[study.table.source]))
    if new is None:
        return simulate_at(fit, *fitted_rows(study, study.used), rng)
    frame = study.read(new)
    return simulate_at(fit, frame, np.zeros(len(frame), bool), rng)


def require_no_absorbing(study: Study, instead: str) -> None:
    """Refuse draws that would bring the dead back. `instead` says what a transition model offers."""
    if absorbing := study.attendance.absorbing:
        raise ModelError(
            f"Nobody leaves {study.spec.response} = {listing(absorbing)}, but draws from this model would. Use "
            f"transition with absorbing={list(absorbing)!r}: {instead}."
        )


def fitted_rows(study: Study, used: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """The rows that a copy of the study needs, and which of them are gaps that stay without a response."""
    if study.needs.dropout:
        whole = study.completed(used)[0]
        return whole, np.zeros(len(whole), bool)
    frame = gap_rows(study, used)
    return frame, np.arange(len(frame)) >= len(used)


def simulate_at(fit: Record, frame: pd.DataFrame, gap: Array, rng: Seed) -> pd.DataFrame:
    """The rows with fresh responses, which are missing at the gaps."""
    study = fit.study
    frame, source = expanded(study.spec, frame, study.needs)
    singles, origin = trial_rows(study.spec, frame)
    y = draw(fit.model, fit.theta, arranged(fit, singles, collapse=False), rng)
    return with_responses(study, frame, np.where(gap[source][origin], -1, y), origin)


def trial_rows(spec: Specification, frame: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """A row for each response to draw, and the row of the frame that it belongs to."""
    return (
        split_trials(frame, None, spec.trials, singly=True) if spec.trials else (frame, np.arange(len(frame)))
    )


def draw(model: Model, theta: Array, table: Table, rng: Seed) -> Array:
    """A level's code, or -1 after dropout, for each row of a table whose clusters are not collapsed."""
    kernel, generator = model.kernel, seeded(rng)
    y = np.full(len(table.cluster), -1)
    for state in model.drawn_states(theta, table, generator):
        block, present = state.block, state.block.present
        drawn = kernel.draw(state.mu, state.values, block, generator)
        if isinstance(kernel, DropoutKernel):
            if (block.group_sums(1 * present)[present] < kernel.units).any():
                raise DataError(
                    "To simulate dropout, every cluster needs a row with covariates for each of the units "
                    f"{listing(model.shape.positions)}."
                )
            drawn = np.where(
                kernel.remaining(drawn, len(state.mu), state.values, block, generator), drawn, -1
            )
        y[block.row[present]] = drawn[present]
    return y[: len(table.frame)]


def with_responses(study: Study, frame: pd.DataFrame, y: Array, origin: Array) -> pd.DataFrame:
    """The frame with the levels that the codes stand for as its response, or with each row's number of events."""
    if study.spec.trials:
        # A row without trials has had a draw too.
        events = np.minimum(np.bincount(origin, y > 0), row_trials(frame, study.spec.trials))
        response = pd.Series(events).astype("Int64" if np.isnan(events).any() else int).array
    else:
        response = _labelled(study, y)
    return frame.assign(**{spelling(frame, study.spec.response): response})


def expanded(spec: Specification, frame: pd.DataFrame, needs: Needs) -> tuple[pd.DataFrame, Array]:
    """A cluster of weight w as w clusters of weight 1, numbered from 1; and the row that each row copies."""
    if spec.weights is None or not len(frame):
        return frame, np.arange(len(frame))
    name = spelling(frame, spec.weights)
    if name not in frame or ((weight := frequencies(column(frame, name)).astype(int)) == 1).all():
        return frame.assign(**{name: 1}), np.arange(len(frame))
    if not 0 < weight.sum() <= MAX_ROWS:
        raise LimitError(f"The weights make {weight.sum():,} rows; a simulation takes 1 to {MAX_ROWS:,}.")
    cluster = keys.cluster_codes(frame, spec.cluster, np.ones(len(frame), bool)).astype(np.int64)
    if (varying := keys.varying_row(weight, cluster)) is not None:
        where = keys.describe(frame, spec.cluster, varying)
        raise DataError(f"The weights column '{name}' varies within the cluster {where}.")
    sides = [spec.terms, spec.thresholds or "1", *needs.formulas.values()]
    covariates = {variable for terms in sides for variable in formula_variables(terms)}
    if not (free := [key for key in spec.cluster if key not in covariates]):
        raise DataError(
            f"The copies of a weighted cluster need new ids, but {listing(spec.cluster)} is also a covariate. "
            "Give the clusters an id column of their own."
        )
    row = np.repeat(np.arange(len(frame)), weight)
    copy = np.arange(len(row)) - np.repeat(np.cumsum(weight) - weight, weight)
    ids = np.unique(cluster[row] * weight.max() + copy, return_inverse=True)[1]
    order = np.argsort(ids, kind="stable")
    changes = {name: 1, spelling(frame, free[-1]): ids[order] + 1}
    return frame.take(row[order]).reset_index(drop=True).assign(**changes), row[order]


def _labelled(study: Study, y: Array) -> Any:
    """Level codes as labels that carry their order: numbers as they are, and text as a categorical."""
    levels = pd.Index(study.declared.values)
    codes = np.append(levels.get_indexer(list(study.levels.values)), -1)[y]
    if levels.dtype.kind in "biuf" and levels.is_monotonic_increasing:
        return pd.Series(levels[codes]).where(codes >= 0).to_numpy()
    return pd.Categorical.from_codes(codes, levels, ordered=study.declared.ordered)
