"""Which cluster and which unit each row belongs to."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.frames import column, columns, frequencies
from jointcat.errors import DataError, LimitError, listing

MAX_UNITS = 10_000


def cluster_names(cluster: str | Sequence[str]) -> tuple[str, ...]:
    """The `cluster` argument as a tuple of columns."""
    names = (cluster,) if isinstance(cluster, str) else cluster
    if not isinstance(names, list | tuple) or not names:
        raise DataError("cluster must name the column, or a list of columns, that identifies a cluster.")
    return tuple(names)


def cluster_codes(frame: pd.DataFrame, names: Sequence[str], used: Array) -> Array:
    """Codes from 0, by first appearance among the used rows; -1 for a cluster with no used row."""
    ids = columns(frame, names, "cluster column")
    for name in names:
        require(frame, ids[name].notna().to_numpy() | ~used, f"The cluster column '{name}' is missing")
    codes = pd.factorize(ids[names[0]])[0]
    for name in names[1:]:
        more, labels = pd.factorize(ids[name])
        codes = pd.factorize((codes + 1) * (len(labels) + 1) + more)[0]
    if not used.all():
        codes = pd.Index(pd.unique(codes[used])).get_indexer(codes)
    result: Array = codes.astype(np.int32)
    if (largest := np.bincount(result[used]).max()) > MAX_UNITS:
        raise LimitError(
            f"A cluster of {listing(names)} has {largest} units, and the limit is {MAX_UNITS:,}. Check that "
            "cluster names the right column, or split the clusters."
        )
    return result


def require_distinct(frame: pd.DataFrame, keys: Sequence[str], cluster: Array, unit: Array) -> None:
    """Refuse a (cluster, unit) that occurs twice. `keys` are the columns to show."""
    pair = cluster * (np.int64(unit.max()) + 1) + unit
    known = (cluster >= 0) & (unit >= 0)
    ordered = np.sort(pair[known], kind="stable")
    if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
        rows = np.flatnonzero(known & np.isin(pair, twice[:3]))[:8]
        shown = columns(frame.take(rows), keys).set_axis(frame.index[rows])
        raise DataError(
            f"The same cluster and unit occur twice or more ({len(twice)} repeats), as in these rows:\n"
            f"{shown.to_string()}\n"
            "If ids restart in each centre, give both columns: cluster=['centre', 'id']."
        )


def row_weights(frame: pd.DataFrame, name: str, used: Array) -> Array:
    """The frequency at each used row, and NaN elsewhere."""
    weight = np.full(len(frame), np.nan)
    weight[used] = frequencies(column(frame, name, "weights column")[used])
    return weight


def varying_row(values: Array, cluster: Array) -> int | None:
    """A row whose values differ from those of another row in its cluster, if there is one."""
    example = np.empty(cluster.max() + 1, int)
    example[cluster] = np.arange(len(cluster))
    differs = (values != values[example[cluster]]).reshape(len(cluster), -1).any(1)
    return int(differs.argmax()) if differs.any() else None


def require(frame: pd.DataFrame, holds: Array, fault: str) -> None:
    """Refuse the rows where something that every response needs does not hold."""
    if not holds.all():
        raise DataError(f"{fault} at the rows {listing(frame.index[~holds], 6)}. Fill it in or remove them.")


def describe(frame: pd.DataFrame, names: Sequence[str], row: int) -> str:
    """A row by its keys, as 'id = 12, visit = 3'."""
    picked = columns(frame.iloc[[row]], names)
    return ", ".join(f"{name} = {picked[name].iloc[0]}" for name in picked)
