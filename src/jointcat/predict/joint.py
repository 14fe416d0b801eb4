"""Predictions for whole clusters, and for one unit or the class given a cluster's responses."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat.arrays import Array
from jointcat.data.clusters import BLOCK_CELLS, Block
from jointcat.data.frames import as_frame, column, columns
from jointcat.data.rows import response_values
from jointcat.data.study import Table
from jointcat.errors import LimitError, ModelError, listing
from jointcat.model.joint import State
from jointcat.predict.clusters import arranged, class_names, cluster_index, gap_rows, invalid_clusters, states
from jointcat.results.regression import Regression

MAX_CONDITIONAL = 2_000_000_000
"""Units to predict, times their clusters' sizes, the levels and the kernel's width."""
MAX_WITH_GAPS = 14


def count_probabilities(fit: Regression, new: Any, level: Any) -> pd.DataFrame:
    """One row per cluster, and one column for each number of units at `level` or above."""
    cut = _cut(fit, level)

    def counts(state: State, given: Array) -> Array:
        block = state.block
        if cut == fit.model.shape.f:
            return np.ones((1, len(block.weight)))
        result = fit.model.kernel.counts(state.mu, state.values, block, cut)
        for i in np.flatnonzero((block.present & ~given).any(0)):
            result[:, i] = _counts_among(fit, block.take(np.array([i])), np.flatnonzero(given[:, i]), cut)
        result[np.arange(len(result))[:, None] > given.sum(0)] = 0
        return result[: given.sum(0).max() + 1]

    return _per_cluster(fit, new, counts).rename_axis(columns="affected")


def any_probability(fit: Regression, new: Any, level: Any) -> pd.Series:
    """For each cluster, the probability that some unit is at `level` or above."""
    cut = _cut(fit, level)
    table = _per_cluster(fit, new, lambda state, given: 1 - _all_below(state, given, cut)[None])
    return table[0].rename("probability")


def worst_probabilities(fit: Regression, new: Any) -> pd.DataFrame:
    """One row per cluster: the distribution of its highest level."""
    f = fit.model.shape.f
    _require_order(fit)

    def worst(state: State, given: Array) -> Array:
        return np.diff([_all_below(state, given, cut) for cut in range(1, f + 1)], axis=0, prepend=0)

    return _declared(fit, _per_cluster(fit, new, worst))


def conditional_probabilities(fit: Regression, new: Any, units: Sequence[Any] | None) -> pd.DataFrame:
    """One row per row: the unit's distribution, given the responses of the other units of its cluster."""
    frame = fit.study.frame if new is None else as_frame(new)
    table, source = _table(fit, new, responses=True)
    f, wanted = fit.model.shape.f, np.ones(len(frame), bool)
    if units is not None:
        if fit.study.units is None or fit.study.spec.unit is None:
            raise ModelError("units= needs a fit with unit=.")
        chosen = fit.study.units.codes(pd.Series(list(units), name=fit.study.spec.unit))
        wanted = np.isin(fit.study.units.codes(column(frame, fit.study.spec.unit), strict=False), chosen)
    # Padding and gaps both find the -1 at the end.
    place = np.r_[np.where((source >= 0) & wanted[source], source, -1), -1]
    blocks = table.clusters.blocks
    places = [place[np.minimum(block.row, len(source))] for block in blocks]
    if sum(int((p >= 0).sum()) * len(p) for p in places) * f * fit.model.kernel.width > MAX_CONDITIONAL:
        raise LimitError(
            f"Predicting each of up to {table.clusters.largest} units from the others is over the limit of "
            f"{MAX_CONDITIONAL:,} steps. Choose some with units=[...], or pass fewer clusters as new=."
        )
    result = np.full((len(frame), f), np.nan)
    for block, at in zip(blocks, places, strict=True):
        position, cluster = np.nonzero(at >= 0)
        for part in _pieces(fit, block, len(cluster)):
            state = fit.model.at(fit.theta, block.take(cluster[part]))
            seen, logs = state.block.evidence(f), []
            for level in np.eye(f, dtype=bool):
                seen[:, position[part], np.arange(len(part))] = level[:, None]
                logs.append(state.log_probability(seen))
            result[at[position[part], cluster[part]]] = special.softmax(logs, axis=0).T
    return _declared(fit, pd.DataFrame(result, frame.index))[wanted]


def class_membership(fit: Regression, new: Any) -> pd.DataFrame:
    """One row per cluster: the probability of each latent class, given the cluster's responses."""
    names, (table, _) = class_names(fit), _table(fit, new, responses=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = [
            fit.model.kernel.class_log_joint(s.mu, s.values, s.block.evidence(len(s.mu)), s.block)
            for s in states(fit, table)
        ]
        shares = special.softmax(np.hstack(parts), axis=0).T
    return pd.DataFrame(
        shares[table.clusters.member], cluster_index(fit, table), pd.Index(names, name="class")
    )


def _require_order(fit: Regression) -> None:
    if fit.study.spec.margins == "nominal" and fit.model.shape.f > 2:
        raise ModelError(
            "Nominal levels have no order, so none is above another. Use profile_probabilities()."
        )


def _cut(fit: Regression, level: Any) -> int:
    """The code of the first level that counts as affected."""
    declared = 1
    if level is not None:
        _require_order(fit)
        declared = int(fit.study.declared.codes(pd.Series([level], name=fit.study.spec.response))[0])
    cut = sum(value in fit.study.levels.values for value in fit.levels[: max(declared, 0)])
    if not cut:
        above = fit.levels[fit.levels.index(fit.study.levels.values[0]) + 1 :]
        raise ModelError(
            f"Every unit is at level {fit.levels[max(declared, 0)]!r} or above. Choose level= from {listing(above)}."
        )
    return cut


def _declared(fit: Regression, table: pd.DataFrame) -> pd.DataFrame:
    """Columns by the levels that occur, with the empty levels restored."""
    empty = np.where(table[0].isna(), np.nan, 0.0)
    code = {level: a for a, level in enumerate(fit.study.levels.values)}
    values = [table[code[level]].to_numpy() if level in code else empty for level in fit.levels]
    return pd.DataFrame(np.column_stack(values), table.index, fit.levels)


def _all_below(state: State, given: Array, cut: int) -> Array:
    if cut == len(state.mu):
        return np.ones(given.shape[1])
    level = np.arange(len(state.mu))[:, None, None]
    seen = np.where(state.block.present, (level < cut) | ~given, level == 0)
    return np.exp(state.log_probability(seen))


def _pieces(fit: Regression, block: Block, n: int) -> Iterator[Array]:
    """0, ..., n - 1 in runs, each as long as the copies of a cluster that one block may hold."""
    step = max(1, int(8 * BLOCK_CELLS / (len(block.y) * fit.model.kernel.width)))
    return (np.arange(start, min(start + step, n)) for start in range(0, n, step))


def _counts_among(fit: Regression, cluster: Block, units: Array, cut: int) -> Array:
    """(q + 1,) the count among some units of one chain; the kernel would count those between them too."""
    if len(units) > MAX_WITH_GAPS:
        raise LimitError(
            f"A count that skips units of a chain takes {MAX_WITH_GAPS} units at most, not {len(units)}. "
            "Add a row for each skipped unit, to count it too."
        )
    f, counts = fit.model.shape.f, np.zeros(len(cluster.y) + 1)
    for pattern in _pieces(fit, cluster, 2 ** len(units)):
        affected = (pattern >> np.arange(len(units))[:, None]) % 2
        state = fit.model.at(fit.theta, cluster.take(0 * pattern))
        seen = state.block.evidence(f)
        seen[:, units] = (np.arange(f) >= cut)[:, None, None] == affected
        counts += np.bincount(affected.sum(0), np.exp(state.log_probability(seen)), len(counts))
    return counts


def _per_cluster(fit: Regression, new: Any, compute: Callable[[State, Array], Array]) -> pd.DataFrame:
    """`compute(state, given)` (k, n) as a row per cluster. `given` (q, n) is false at padding and at gaps."""
    table, source = _table(fit, new, responses=False)
    parts = [
        pd.DataFrame(compute(state, state.block.present & (state.block.row < len(source))).T)
        for state in states(fit, table)
    ]
    result = pd.concat(parts).fillna(0.0).clip(0, 1).take(table.clusters.member)
    result.index = cluster_index(fit, table)
    if new is None:
        # Without one of its rows, a cluster's answer would be that of a smaller cluster.
        spec, frame = fit.study.spec, fit.study.frame
        lost = np.setdiff1d(np.arange(len(frame)), source)
        ids = columns(frame.take(lost), spec.cluster).set_index(list(spec.cluster)).index
        result[result.index.isin(ids)] = np.nan
    return result


def _table(fit: Regression, new: Any, *, responses: bool) -> tuple[Table, Array]:
    """`new` or the data as clusters, and the position there of each of the table's rows, or -1."""
    study = fit.study
    if new is not None:
        frame = as_frame(new)
        y = study.responses(frame) if responses else None
        return arranged(fit, frame, y=y, collapse=not responses), np.arange(len(frame))
    used = np.isin(np.arange(len(study.frame)), study.table.source)
    y = study.levels.codes(response_values(study.frame, study.spec), strict=False)

    def table_of(rows: Array) -> tuple[Table, Array]:
        source = np.flatnonzero(rows)
        frame = gap_rows(study, study.frame.take(source))
        source = np.pad(source, (0, len(frame) - len(source)), constant_values=-1)
        shown = np.where(source >= 0, y[source], -1) if responses else None
        return study.arrange(frame, y=shown, collapse=not responses), source

    rows = used | _predictable(fit, y)
    table, source = table_of(rows)
    broken = invalid_clusters(fit, table)[table.cluster[: rows.sum()]]
    if not broken.any():
        return table, source
    rows[source[: len(broken)][broken]] = False
    return table_of(used | rows)


def _predictable(fit: Regression, y: Array) -> Array:
    """Which rows of the data have ids, covariates and any response that the fit can take."""
    study, frame = fit.study, fit.study.frame
    known = columns(frame, study.spec.keys).notna().all(axis=1).to_numpy() & study.familiar(frame)
    known &= (y >= 0) | response_values(frame, study.spec).isna().to_numpy()
    if study.units and study.spec.unit and (study.needs.positions or study.needs.chain):
        known &= study.units.codes(column(frame, study.spec.unit), strict=False) >= 0
    rows = np.flatnonzero(known)
    _, source, estimable = study.rows(frame.take(rows), list(study.designs))
    return np.isin(np.arange(len(frame)), rows[source[estimable]])
