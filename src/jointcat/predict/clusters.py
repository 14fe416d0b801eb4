"""A fit's joint distribution at the data's clusters or at new ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import BLOCK_CELLS, Block
from jointcat.data.frames import Frame, column, columns
from jointcat.data.keys import cluster_codes
from jointcat.data.levels import natural_order
from jointcat.data.study import Study, Table
from jointcat.data.trials import split_trials
from jointcat.errors import DataError, LimitError, ModelError
from jointcat.inference.record import Record
from jointcat.io.spelling import fold
from jointcat.model.joint import State
from jointcat.predict.averages import ROUNDING
from jointcat.predict.rows import beyond_splines, per_row

MAX_PROFILES = 2**20
MAX_LISTED = 100_000_000


def states(fit: Record, table: Table) -> Iterator[State]:
    """The model in each block of a table, in the order of its distinct clusters."""
    return (fit.model.at(fit.theta, block) for block in fit.model.sized(table.clusters.blocks))


class Fault(NamedTuple):
    """Which clusters of a block have no valid distribution, a table row of one, and the edge that it is past."""

    broken: Array
    row: int
    edge: str


def fault(state: State) -> Fault | None:
    """What is wrong with the distribution in a block, if anything."""
    broken, found = np.zeros(len(state.block.weight), bool), None
    for condition in state.conditions():
        bad = ~(condition.value >= -ROUNDING)
        if bad.any():
            broken |= bad.reshape(-1, bad.shape[-1]).any(0)
            *lead, position, cluster = map(int, np.argwhere(bad)[0])
            rows = state.block.row[: position + 1, cluster]
            found = Fault(broken, int(rows[rows >= 0][-1]), condition.describe(tuple(lead)))
    return found


def invalid_clusters(fit: Record, table: Table) -> Array:
    """By cluster code, where the fit is not a distribution."""
    parts = [
        found.broken if (found := fault(state)) else np.zeros(len(state.block.weight), bool)
        for state in states(fit, table)
    ]
    broken: Array = np.concatenate(parts)[table.clusters.member]
    return broken


def gap_rows(study: Study, frame: pd.DataFrame) -> pd.DataFrame:
    """Rows of the data, followed by a row without a response for each unit that a chain passes between them."""
    if not study.needs.chain or study.units is None or study.spec.unit is None or not study.units.ordered:
        return frame
    if len(study.table.cluster) == len(study.table.source) == len(frame):
        return frame
    whole, added = study.completed(frame)
    cluster = cluster_codes(whole, study.spec.series, ~added)
    unit = study.units.codes(whole[study.spec.unit])
    span = pd.Series(unit[~added]).groupby(cluster[~added])
    inner = added & (span.min().to_numpy()[cluster] < unit) & (unit < span.max().to_numpy()[cluster])
    if not inner.any():
        return frame
    extra = whole[inner].rename(columns=lambda name: spelling(frame, name))
    return pd.concat([frame, extra], ignore_index=True)


def spelling(frame: pd.DataFrame, name: str) -> str:
    """The frame's own spelling of a column's name."""
    return name if name in frame else next((c for c in frame.columns if fold(c) == fold(name)), name)


def single_trials(study: Study, new: Frame | None, *, responses: bool = False) -> pd.DataFrame | None:
    """`new`, or under `trials=` a row for each trial of `new` or of the data."""
    if not study.spec.trials:
        return None if new is None else study.read(new)
    response = study.spec.response if responses or new is None else None
    return split_trials(
        study.used if new is None else study.read(new), response, study.spec.trials, singly=True
    )[0]


def in_range(study: Study, new: pd.DataFrame, given: pd.DataFrame | None = None) -> Array:
    """Which new rows are of clusters that have no row beyond a spline's range, there or in `given`."""
    inside = np.ones(len(new), bool)
    for rows in (new,) if given is None else (new, given):
        if (beyond := beyond_splines(study, rows, list(study.designs))).any():
            inside &= ~cluster_ids(study, new).isin(cluster_ids(study, rows[beyond]))
    if len(new) and not inside.any():
        raise DataError(
            "Every new cluster has a row beyond the range on which a spline was fitted. Keep to that range, or use "
            "cr(x, df=3, constraints='center'), a spline that goes on in a straight line."
        )
    return inside


def cluster_ids(study: Study, frame: pd.DataFrame) -> pd.Index:
    """The id of each row's cluster."""
    return columns(frame, study.spec.cluster).set_index(list(study.spec.cluster)).index


def with_every_cluster(study: Study, new: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """A table by cluster, with NaN for those of `new` that it lacks."""
    return table.reindex(cluster_ids(study, new).unique())


def arranged(fit: Record, new: Any, *, y: Array | None = None, collapse: bool = True) -> Table:
    """New rows as clusters, refused where the fit is not a distribution."""
    table = fit.study.arrange(new, y=y, collapse=collapse)
    for state in states(fit, table):
        if found := fault(state):
            raise DataError(
                f"The fit is not a valid distribution at {fit.study.locate(table, found.row)}: that lies beyond "
                f"the edge where {found.edge}. Keep to covariates like those fitted, or use "
                "association='odds-ratio' or 'gaussian', which are valid everywhere."
            )
    return table


def whole_clusters(fit: Record) -> Table:
    """The data's clusters with all their units, wherever the covariates are known and the fit is valid."""
    frame, added = fit.study.completed(fit.study.used)
    estimable = np.zeros(len(frame), bool)
    _, source, known = fit.study.rows(frame, list(fit.study.designs))
    estimable[source[known]] = True
    cluster = cluster_codes(frame, fit.study.spec.cluster, np.ones(len(frame), bool))
    series = cluster_codes(frame, fit.study.spec.series, np.ones(len(frame), bool))
    whole = np.bincount(series[estimable]) == len(fit.model.shape.positions)
    keep = ~added | whole[series]
    table = fit.study.arrange(frame[keep])
    broken = invalid_clusters(fit, table)
    return fit.study.arrange(frame[keep & ~(added & broken[cluster])]) if broken.any() else table


def cluster_index(fit: Record, table: Table) -> pd.Index:
    """The ids of a table's clusters, in order of first appearance."""
    return cluster_ids(fit.study, table.frame.take(table.first_rows()))


def profile_probabilities(fit: Record, new: Any) -> pd.DataFrame:
    """One row per cluster and one column per profile. A unit that a cluster lacks is NaN in the label."""
    f, spec, new = len(fit.levels), fit.study.spec, single_trials(fit.study, new)
    if new is None:
        _require_few(f, fit.model.shape.largest, fit.study.n_clusters if spec.weights is None else 1)
    elif not (inside := in_range(fit.study, new)).all():
        # The trials have been split, and splitting them again changes nothing.
        return with_every_cluster(fit.study, new, profile_probabilities(fit, new[inside]))
    table = whole_clusters(fit) if new is None else arranged(fit, new)
    _require_few(f, table.clusters.largest, len(table.clusters.member))
    units = _unit_labels(fit.study, table)
    width = len(units)
    if spec.group:
        names = sorted(column(table.frame, spec.group).unique().tolist(), key=str)
        units = [(group, unit) for group in names for unit in units]

    # Clusters with the same units share their columns.
    groups: dict[tuple[int, ...], list[tuple[Array, Array]]] = {}
    start = 0
    for block in fit.model.sized(table.clusters.blocks):
        pattern = np.where(block.present, block.unit + width * block.columns.get("group", 0), -1).T
        for own in np.unique(pattern, axis=0):
            index, key = np.flatnonzero((pattern == own).all(1)), tuple(own[own >= 0].tolist())
            groups.setdefault(key, []).append((start + index, _profiles(fit, block.take(index), len(key))))
        start += len(pattern)
    _require_few(sum(f ** len(key) for key in groups), 1, len(table.clusters.member))

    shown, occurs = (
        sorted({u for key in groups for u in key}),
        [fit.levels.index(a) for a in fit.study.levels.values],
    )
    parts, labels = [], []
    for key in sorted(groups, key=lambda key: (-len(key), key)):
        part = np.zeros((start, f ** len(key)))
        place = np.arange(part.shape[1]).reshape([f] * len(key))[np.ix_(*[occurs] * len(key))].ravel()
        for index, p in groups[key]:
            part[index[:, None], place] = p
        parts.append(part)
        labels.append(np.full((len(shown), part.shape[1]), -1, np.int8))
        labels[-1][[shown.index(u) for u in key]] = np.indices([f] * len(key), np.int8).reshape(len(key), -1)
    header = pd.MultiIndex(
        [fit.levels] * len(shown), list(np.hstack(labels)), names=[units[u] for u in shown]
    )
    return pd.DataFrame(np.hstack(parts)[table.clusters.member], cluster_index(fit, table), header)


def _unit_labels(study: Study, table: Table) -> list[Any]:
    """What the unit codes of new rows stand for."""
    if not study.spec.unit:
        return list(range(1, table.clusters.largest + 1))
    known = study.units if study.needs.positions or study.needs.chain else None
    return list((known or natural_order(column(table.frame, study.spec.unit))).values)


def _require_few(f: int, q: int, clusters: int) -> None:
    if q > 64 or f**q > MAX_PROFILES or f**q * clusters > MAX_LISTED:
        raise LimitError(
            f"Clusters of {q} units with {f} levels have too many profiles to list: the limits are 2^20 profiles "
            f"and {MAX_LISTED:,} in all. Pass fewer units or clusters as new=, or use count_probabilities(), "
            "dependence_ratios() or simulate()."
        )


def _profiles(fit: Record, block: Block, size: int) -> Array:
    """(n, f^size) for clusters that all have `size` units."""
    f, (q, n) = fit.model.shape.f, block.y.shape
    result = np.empty(n * f**size)
    step = max(1, int(8 * BLOCK_CELLS / (q * fit.model.kernel.width)))
    for start in range(0, len(result), step):
        cluster, profile = np.divmod(np.arange(start, min(start + step, len(result))), f**size)
        y = np.zeros((q, len(cluster)), np.int8)
        y[:size] = np.unravel_index(profile, [f] * size)
        part = replace(block.take(cluster), y=y)
        result[start : start + step] = np.exp(fit.model.at(fit.theta, part).log_probability(part.evidence(f)))
    return result.reshape(n, -1)


def class_names(fit: Record) -> list[str]:
    """The latent classes of N and L."""
    first = fit.model.at(fit.theta, fit.study.blocks[0])
    names = list(fit.model.kernel.class_margins(first.mu, first.values))
    if not names:
        raise ModelError(f"The structure {fit.model.association.code} has no classes. N and L have.")
    return names


def class_probabilities(fit: Record, new: Any) -> pd.DataFrame:
    """The probability of each level within each latent class, at each row."""
    names = class_names(fit)

    def margins(block: Block) -> Array:
        state = fit.model.at(fit.theta, block)
        return np.stack([p for _, p in fit.model.kernel.class_margins(state.mu, state.values).values()])

    header = pd.MultiIndex.from_tuples(product(names, fit.levels), names=["class", "level"])
    return per_row(fit, new, list(fit.study.designs), margins).set_axis(header, axis=1)
