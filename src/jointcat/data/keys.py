"""Which cluster and which unit each row belongs to."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.cleaning import respelled, spellings
from jointcat.data.frames import as_typed, column, columns, frequencies
from jointcat.errors import DataError, LimitError, listing
from jointcat.io.dtypes import is_text
from jointcat.io.spelling import EXACT, ROUNDED_ID, plain

MAX_UNITS = 10_000


def cluster_names(cluster: str | Sequence[str]) -> tuple[str, ...]:
    """The `cluster` argument as a tuple of columns."""
    names = (cluster,) if isinstance(cluster, str) else cluster
    if not isinstance(names, list | tuple) or not names or not all(map(pd.api.types.is_scalar, names)):
        raise DataError("cluster must name the column, or a list of columns, that identifies a cluster.")
    return tuple(names)


def cluster_codes(frame: pd.DataFrame, names: Sequence[str], used: Array, *, limited: bool = True) -> Array:
    """Codes from 0, by first appearance among the used rows; -1 for a cluster with no used row."""
    ids = {name: _ids(frame, name) for name in names}
    for name in names:
        require(frame, ids[name].notna().to_numpy() | ~used, f"The cluster column '{name}' is missing")
    codes = pd.factorize(ids[names[0]])[0]
    for name in names[1:]:
        more, labels = pd.factorize(ids[name])
        codes = pd.factorize((codes + 1) * (len(labels) + 1) + more)[0]
    if not used.all():
        codes = pd.Index(pd.unique(codes[used])).get_indexer(codes)
    result: Array = codes.astype(np.int32)
    if limited and (largest := np.bincount(result[used]).max()) > MAX_UNITS:
        raise LimitError(
            f"A cluster of {listing(names)} has {largest} units, and the limit is {MAX_UNITS:,}. Check that "
            "cluster names the right column, or split the clusters. For events out of many trials, use gee."
        )
    return result


def _ids(frame: pd.DataFrame, name: str) -> pd.Series:
    """A cluster column, unless its ids may have been merged or split by how they were written."""
    ids = as_typed(frame, name, "cluster column")
    groups = spellings(ids)
    for group in groups:
        if len({str(plain(label)) for label in group}) > 1:
            raise DataError(
                f"The cluster column '{name}' has {listing(group)}, which differ only by case or spaces. "
                "If they are one cluster, write them alike; if not, number the clusters."
            )
    rounded = ids.iloc[:0]
    if ids.dtype.kind == "f":
        rounded = ids[ids.abs() >= (EXACT if ids.dtype.itemsize > 4 else 2**24)]
    elif is_text(ids):
        rounded = ids[ids.astype("str").str.fullmatch(ROUNDED_ID)]
    if len(rounded):
        raise DataError(
            f"The cluster column '{name}' has long ids that were rounded, such as {rounded.iloc[0]}, so "
            "different clusters may share one. Export the ids again as text."
        )
    return respelled(ids, groups)


def crossed_codes(frame: pd.DataFrame, name: str, used: Array) -> Array:
    """A code for the crossed factor at each used row."""
    codes = group_codes(frame, name, used, "crossed column")[used]
    if np.ptp(codes) == 0:
        raise DataError(f"The crossed column '{name}' has one value, so it cannot be a sample of several.")
    return codes


def group_codes(frame: pd.DataFrame, name: str, used: Array, role: str = "group column") -> Array:
    """Codes in the order of the labels, which the order of the rows cannot change; -1 where missing."""
    values = column(frame, name, role)
    require(frame, values.notna().to_numpy() | ~used, f"The {role} '{name}' is missing")
    codes, labels = pd.factorize(values)
    result: Array = np.append(np.argsort(np.argsort(labels.astype(str))), -1)[codes]
    return result


def row_weights(frame: pd.DataFrame, name: str, used: Array) -> Array:
    """The frequency at each used row, and NaN elsewhere."""
    weight = np.full(len(frame), np.nan)
    weight[used] = frequencies(column(frame, name, "weights column")[used])
    return weight


def cluster_weights(frame: pd.DataFrame, name: str, cluster: Sequence[str], used: Array) -> Array:
    """`row_weights`, once they are the same throughout each cluster."""
    weight = row_weights(frame, name, used)
    if (row := varying_row(weight[used], cluster_codes(frame, cluster, used)[used])) is not None:
        where = describe(frame, cluster, np.flatnonzero(used)[row])
        raise DataError(
            f"The weights column '{name}' varies within the cluster {where}. A weight counts "
            "whole clusters, so all of a cluster's rows need the same one. For a row's number of trials use "
            "trials= (--trials), and for sampling weights survey= (--survey-weights)."
        )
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
        raise DataError(f"{fault} at the rows {listing(frame.index[~holds], 6)}. Correct or remove them.")


def describe(frame: pd.DataFrame, names: Sequence[str], row: int) -> str:
    """A row by its keys, as 'id = 12, visit = 3'."""
    picked = columns(frame.iloc[[row]], names)
    return ", ".join(f"{name} = {plain(picked[name].iloc[0])}".removesuffix(" 00:00:00") for name in picked)
