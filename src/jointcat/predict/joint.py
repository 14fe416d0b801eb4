"""Predictions for whole clusters, and for one unit or the class given a cluster's responses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import BLOCK_CELLS, Block
from jointcat.data.frames import Frame, column, columns
from jointcat.data.rows import response_values
from jointcat.data.study import Study, Table
from jointcat.data.times import moment, times
from jointcat.errors import DataError, LimitError, ModelError, listing
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import interval
from jointcat.model.joint import State
from jointcat.predict.clusters import (
    arranged,
    class_names,
    cluster_ids,
    cluster_index,
    gap_rows,
    in_range,
    invalid_clusters,
    single_trials,
    with_every_cluster,
)
from jointcat.predict.rows import beyond_splines

MAX_CONDITIONAL = 2_000_000_000
"""Units to predict, times their clusters' sizes, the levels and the kernel's width."""

Computed = Callable[[State, Array], Array]
"""(k, n) from the model in a block, and which of its units (q, n) are to be predicted."""


@dataclass(frozen=True)
class Question:
    """Which rows a prediction for whole clusters is about, and what is known of their clusters."""

    new: Frame | None
    given: Frame | None
    at: Any
    until: Any
    alpha: float | None
    """None for no intervals."""


def count_probabilities(fit: Record, question: Question, level: Any) -> pd.DataFrame:
    """One row per cluster, and one column for each number of units at `level` or above."""
    cut, kernel = first_affected(fit, level), fit.model.kernel

    def counts(state: State, wanted: Array) -> Array:
        block = state.block
        if cut == fit.model.shape.f:
            return np.ones((1, len(block.weight)))
        result = kernel.counts(state.mu, state.values, block, cut)
        # The kernel's own count would take in the units that are given, or that a chain only passes.
        if len(partly := np.flatnonzero((block.present & ~wanted).any(0))):
            own = block.take(partly)
            values = {name: x if x.shape[-1] == 1 else x[..., partly] for name, x in state.values.items()}
            seen = own.evidence(len(state.mu))
            result[:, partly] = kernel.counts_among(
                state.mu[..., partly], values, seen, own, cut, wanted[:, partly]
            )
        result[np.arange(len(result))[:, None] > wanted.sum(0)] = 0
        return result[: wanted.sum(0).max() + 1]

    return _joined(_per_cluster(fit, question, counts), lambda table: table.rename_axis(columns="affected"))


def any_probability(
    fit: Record, question: Question, level: Any, *, every: bool = False
) -> pd.Series | pd.DataFrame:
    """For each cluster, the probability that some unit, or `every` unit, is at `level` or above."""
    above = np.arange(fit.model.shape.f) >= first_affected(fit, level)

    def chance(state: State, wanted: Array) -> Array:
        return (_all_within(state, wanted, above) if every else 1 - _all_within(state, wanted, ~above))[None]

    parts = {name: table[0] for name, table in _per_cluster(fit, question, chance).items()}
    return parts["estimate"].rename("probability") if question.alpha is None else pd.DataFrame(parts)


def worst_probabilities(fit: Record, question: Question) -> pd.DataFrame:
    """One row per cluster: the distribution of its highest level."""
    levels = np.arange(fit.model.shape.f)
    _require_order(fit)

    def worst(state: State, wanted: Array) -> Array:
        return np.diff([_all_within(state, wanted, levels <= top) for top in levels], axis=0, prepend=0)

    return _joined(_per_cluster(fit, question, worst), lambda table: by_declared_level(fit, table))


def conditional_probabilities(
    fit: Record, new: Frame | None, units: Sequence[Any] | None, alpha: float | None
) -> pd.DataFrame:
    """One row per row: the unit's distribution, given the responses of the other units of its cluster."""
    study, f = fit.study, fit.model.shape.f
    if study.spec.trials:
        raise ModelError(
            "A row of trials has no single response to predict. Use count_probabilities(given=)."
        )
    frame = study.frame if new is None else study.read(new)
    inside = np.ones(len(frame), bool) if new is None else in_range(study, frame)
    table, source = _table(fit, None if new is None else frame[inside], responses=True)
    source = np.where(source < 0, -1, np.flatnonzero(inside)[source])
    wanted = np.ones(len(frame), bool)
    if units is not None:
        if study.units is None or study.spec.unit is None:
            raise ModelError("units= needs a fit with unit=.")
        chosen = study.units.named(units, study.spec.unit)
        wanted = np.isin(study.units.codes(column(frame, study.spec.unit), strict=False), chosen)
    # Padding and gaps both find the -1 at the end.
    place = np.r_[np.where((source >= 0) & wanted[source], source, -1), -1]
    blocks = table.clusters.blocks
    places = [place[np.minimum(block.row, len(source))] for block in blocks]
    if sum(int((p >= 0).sum()) * len(p) for p in places) * f * fit.model.kernel.width > MAX_CONDITIONAL:
        raise LimitError(
            f"Predicting each of up to {table.clusters.largest} units from the others is over the limit of "
            f"{MAX_CONDITIONAL:,} steps. Choose some with units=[...], or pass fewer clusters as new=."
        )
    known = np.isin(np.arange(len(frame)), place)

    def distributions(theta: Array) -> Array:
        result = np.zeros((len(frame), f))
        for block, at in zip(blocks, places, strict=True):
            position, cluster = np.nonzero(at >= 0)
            step = max(1, int(8 * BLOCK_CELLS / (len(block.y) * fit.model.kernel.width)))
            for start in range(0, len(cluster), step):
                k, i = position[start : start + step], cluster[start : start + step]
                result[at[k, i]] = given_the_others(fit, theta, block.take(i), k).T
        return result[known]

    rows = np.where(known, np.cumsum(known) - 1, -1)
    parts = {
        name: x.reindex(rows).set_axis(frame.index)
        for name, x in _estimated(fit, distributions, alpha).items()
    }
    return _joined(parts, lambda table: by_declared_level(fit, table)[wanted])


def given_the_others(fit: Record, theta: Array, block: Block, position: Array) -> Array:
    """(f, n) the distribution of each cluster's unit at `position`."""
    target = np.arange(len(block.y))[:, None] == position
    if fit.study.needs.real_time:
        # Such a chain links a response to the last one seen, and not through other visits to come.
        row, block = block.row[position, np.arange(len(position))], block.keeping(block.observed | target)
        target = block.row == row
    state, f = fit.model.at(theta, block), fit.model.shape.f
    seen = block.evidence(f)
    logs = [
        state.log_probability(np.where(target, level[:, None, None], seen)) for level in np.eye(f, dtype=bool)
    ]
    result: Array = special.softmax(logs, axis=0)
    return result


def class_membership(fit: Record, new: Frame | None, alpha: float | None) -> pd.DataFrame:
    """One row per cluster: the probability of each latent class, given the cluster's responses."""
    names, kernel = pd.Index(class_names(fit), name="class"), fit.model.kernel
    rows = single_trials(fit.study, new, responses=True)
    if rows is not None and not (inside := in_range(fit.study, rows)).all():
        return with_every_cluster(fit.study, rows, class_membership(fit, rows[inside], alpha))
    table = _table(fit, rows, responses=True)[0]
    blocks = fit.model.sized(table.clusters.blocks)

    def shares(theta: Array) -> Array:
        states = (fit.model.at(theta, block) for block in blocks)
        with np.errstate(divide="ignore", invalid="ignore"):
            parts = [
                kernel.class_log_joint(s.mu, s.values, s.block.evidence(len(s.mu)), s.block) for s in states
            ]
            return np.asarray(special.softmax(np.hstack(parts), axis=0).T)

    def labelled(part: pd.DataFrame) -> pd.DataFrame:
        return part.take(table.clusters.member).set_axis(cluster_index(fit, table)).set_axis(names, axis=1)

    return _joined(_estimated(fit, shares, alpha), labelled)


def _estimated(
    fit: Record, function: Callable[[Array], Array], alpha: float | None
) -> dict[str, pd.DataFrame]:
    """A table of probabilities at the estimate, and given `alpha` the ends of its intervals, on the logit scale."""
    p = function(fit.theta).clip(0, 1)
    parts = {"estimate": p}
    if alpha is not None:
        root = fit.uncertainty.delta(function, fit.theta)[1]
        se = np.linalg.norm(root, axis=1) * ((p > tol.ROUNDING) & (p < 1 - tol.ROUNDING)).ravel()
        ends = interval(p.ravel(), se, "logit", alpha, fit.uncertainty.df(root)).reshape(*p.shape, 2)
        parts |= {"lower": ends[..., 0], "upper": ends[..., 1]}
    return {name: pd.DataFrame(values) for name, values in parts.items()}


def _joined(parts: dict[str, pd.DataFrame], finish: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    """The estimates alone, or beside their intervals under a first level of columns."""
    finished = {name: finish(table) for name, table in parts.items()}
    return finished["estimate"] if len(parts) == 1 else pd.concat(finished, axis=1)


def _require_order(fit: Record) -> None:
    if fit.study.spec.margins == "nominal" and fit.model.shape.f > 2:
        raise ModelError(
            "Nominal levels have no order, so none is above another. Use profile_probabilities()."
        )


def first_affected(fit: Record, level: Any) -> int:
    """The code of the first level that counts as affected."""
    declared = 1
    if level is not None:
        _require_order(fit)
        declared = int(fit.study.declared.named([level], fit.study.spec.response)[0])
    cut = sum(value in fit.study.levels.values for value in fit.levels[: max(declared, 0)])
    if not cut:
        above = fit.levels[fit.levels.index(fit.study.levels.values[0]) + 1 :]
        raise ModelError(
            f"Every unit is at level {fit.levels[max(declared, 0)]!r} or above. Choose level= from {listing(above)}."
        )
    return cut


def by_declared_level(fit: Record, table: pd.DataFrame) -> pd.DataFrame:
    """Columns by the levels that occur, with the empty levels restored."""
    empty = np.where(table[0].isna(), np.nan, 0.0)
    code = {level: a for a, level in enumerate(fit.study.levels.values)}
    values = [table[code[level]].to_numpy() if level in code else empty for level in fit.levels]
    return pd.DataFrame(np.column_stack(values), table.index, fit.levels)


def _all_within(state: State, wanted: Array, levels: Array) -> Array:
    """(n,) the probability that each wanted unit takes one of a run of levels, given the responses of the others."""
    if levels.all() or not levels.any():
        return np.full(wanted.shape[1], float(levels[0]))
    seen = state.block.evidence(len(levels))
    logp = state.log_probability(np.where(wanted, levels[:, None, None], seen))
    return np.asarray(np.exp(logp - state.log_probability(seen) if state.block.observed.any() else logp))


def _per_cluster(fit: Record, question: Question, compute: Computed) -> dict[str, pd.DataFrame]:
    """What `compute` gives, as a row per cluster."""
    study, new = fit.study, single_trials(fit.study, question.new)
    frame = study.frame if new is None else study.read(new)
    chosen = _at_times(study, frame, question.at, question.until)
    given = None if question.given is None else single_trials(study, question.given, responses=True)
    if new is not None and not (inside := in_range(study, frame[chosen], given)).all():
        rest = frame[chosen][inside]
        history = None if given is None else given[cluster_ids(study, given).isin(cluster_ids(study, rest))]
        found = _per_cluster(fit, replace(question, new=rest, given=history), compute)
        return {name: with_every_cluster(study, frame[chosen], part) for name, part in found.items()}
    if given is None:
        table, source = _table(fit, None if new is None else frame[chosen], responses=False, chosen=chosen)
        wanted = source >= 0
    elif new is None:
        raise ModelError("given= holds what was seen, so it needs new=: the rows to predict.")
    else:
        table = _with_history(fit, frame[chosen], given)
        wanted = np.arange(len(table.source)) < chosen.sum()
    blocks, wanted = fit.model.sized(table.clusters.blocks), np.r_[wanted, False]

    def computed(theta: Array) -> Array:
        parts = [compute(fit.model.at(theta, b), wanted[np.minimum(b.row, len(wanted) - 1)]) for b in blocks]
        size = max(map(len, parts))
        return np.hstack([np.pad(part, ((0, size - len(part)), (0, 0))) for part in parts]).T

    index = cluster_index(fit, table)
    parts = {
        name: part.take(table.clusters.member).set_axis(index)
        for name, part in _estimated(fit, computed, question.alpha).items()
    }
    if new is None:
        # Without one of its rows, a cluster's answer would be that of a smaller cluster.
        lost = frame.take(np.setdiff1d(np.flatnonzero(chosen), source))
        incomplete = index.isin(cluster_ids(study, lost))
        for part in parts.values():
            part[incomplete] = np.nan
    return parts


def _at_times(study: Study, frame: pd.DataFrame, at: Any, until: Any) -> Array:
    """Which rows lie `at` a time or unit, or no later than `until`."""
    spec, chosen = study.spec, np.ones(len(frame), bool)
    if at is None and until is None:
        return chosen
    name = spec.time or spec.unit
    if name is None or (study.units and not spec.time and until is not None and not study.units.ordered):
        raise ModelError("at= and until= need a fit with time=, or with units that follow each other.")

    if spec.time or study.units is None:
        place = times(frame, name, np.zeros(len(frame), bool), study.origin)[0]
    else:
        codes = study.units.codes(column(frame, name), strict=False)
        place = np.where(codes < 0, np.nan, codes)

    def placed(value: Any) -> float:
        if spec.time or study.units is None:
            return moment(value, name, study.origin)
        return float(study.units.named([value], name)[0])

    if at is not None:
        chosen &= np.isclose(place, placed(at), rtol=tol.ROUNDING, atol=0)
    if until is not None:
        chosen &= (place <= placed(until)) | np.isclose(place, placed(until), rtol=tol.ROUNDING, atol=0)
    if not chosen.any():
        raise DataError(f"No row has such a value of '{name}'. Give the rows to predict as new=.")
    return chosen


def _with_history(fit: Record, new: pd.DataFrame, given: pd.DataFrame) -> Table:
    """The rows to predict, followed by the responses that their clusters have in `given`."""
    study = fit.study
    spec = study.spec if study.follows_time else replace(study.spec, time=None)
    names = dict.fromkeys([*spec.keys, *study.variables()])
    y, own, known = study.responses(given), columns(new, names), columns(given, names)
    ids = [cluster_ids(study, rows) for rows in (known, own)]
    kept = (y >= 0) & ids[0].isin(ids[1])
    if not kept.any():
        raise DataError("given= has no response in any cluster of new=. Both need the same cluster ids.")
    both = pd.concat([own, known[kept]], ignore_index=True)
    return arranged(fit, both, y=np.r_[np.full(len(own), -1), y[kept]], collapse=False)


def _table(
    fit: Record, new: Frame | None, *, responses: bool, chosen: Array | bool = True
) -> tuple[Table, Array]:
    """`new` or the data as clusters, and the position there of each of the table's rows, or -1."""
    study = fit.study
    # A gap in a chain looks like a row to predict, so clusters with gaps must not collapse.
    collapse = not (responses or study.needs.chain)
    if new is not None:
        frame = study.read(new)
        y = study.responses(frame) if responses else None
        return arranged(fit, frame, y=y, collapse=collapse), np.arange(len(frame))
    used = np.isin(np.arange(len(study.frame)), study.table.source) & chosen
    y = study.levels.codes(response_values(study.frame, study.spec), strict=False)

    def table_of(rows: Array) -> tuple[Table, Array]:
        source = np.flatnonzero(rows)
        frame = gap_rows(study, study.frame.take(source))
        source = np.pad(source, (0, len(frame) - len(source)), constant_values=-1)
        shown = np.where(source >= 0, y[source], -1) if responses else None
        return study.arrange(frame, y=shown, collapse=collapse), source

    rows = used | (predictable(study, study.frame, y) & chosen)
    table, source = table_of(rows)
    broken = invalid_clusters(fit, table)[table.cluster[: rows.sum()]]
    if not broken.any():
        return table, source
    rows[source[: len(broken)][broken]] = False
    return table_of(used | rows)


def predictable(study: Study, frame: pd.DataFrame, y: Array) -> Array:
    """Which rows have ids, covariates and any response that the fit can take. `y` holds their level codes."""
    known = columns(frame, [*study.spec.keys, *study.variables()]).notna().all(axis=1).to_numpy()
    known = known & study.familiar(frame) & ~beyond_splines(study, frame, list(study.designs), quiet=True)
    known &= (y >= 0) | response_values(frame, study.spec).isna().to_numpy()
    if study.units and study.spec.unit and (study.needs.positions or study.needs.chain):
        known &= study.units.codes(column(frame, study.spec.unit), strict=False) >= 0
    if known.any() and any(design.aliases.any() for design in study.designs.values()):
        known[known] = study.rows(frame[known], list(study.designs))[2]
    result: Array = known
    return result
