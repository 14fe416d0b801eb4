"""Rows for the units that a cluster lacks."""

import numpy as np
import pandas as pd

from jointcat.arrays import Array


def lacking(cluster: Array, unit: Array, first: Array, last: Array) -> tuple[Array, Array]:
    """The (cluster, unit) codes, from each cluster's `first` unit to its `last`, that no row has."""
    span = last - first + 1
    start = np.cumsum(span) - span
    absent = np.ones(span.sum(), bool)
    absent[start[cluster] + unit - first[cluster]] = False
    place = np.flatnonzero(absent)
    owner = np.searchsorted(start, place, side="right") - 1
    return owner, place - start[owner] + first[owner]


def filled(frame: pd.DataFrame, cluster: Array, unit: Array, wanted: tuple[Array, Array]) -> pd.DataFrame:
    """The columns of `frame` at the wanted (cluster, unit) codes; NaN where nothing settles the value.

    A value comes from the unit's own row if the data have one. Otherwise it is known only for a column that
    depends on the cluster alone or on the unit alone. Rows with a code of -1 belong to no cluster or unit.
    """
    width = np.int64(max(unit.max(), wanted[1].max(initial=0))) + 1
    pair = np.where((cluster >= 0) & (unit >= 0), cluster * width + unit, -1)
    own = pd.Index(wanted[0] * width + wanted[1]).get_indexer(pair)
    rows = np.flatnonzero(own >= 0)
    result = {}
    for name, values in frame.items():
        known = values.notna().to_numpy()
        source = np.full(len(wanted[0]), -1)
        source[own[rows[known[rows]]]] = rows[known[rows]]
        for have, want in zip((cluster, unit), wanted, strict=True):
            if (source < 0).any():
                source = np.where(source < 0, _shared(values, known, have, want), source)
        result[name] = values.take(source).reset_index(drop=True).where(source >= 0)
    return pd.DataFrame(result, index=pd.RangeIndex(len(wanted[0])))


def _shared(values: pd.Series, known: Array, have: Array, want: Array) -> Array:
    """A row of each wanted group, if the column is constant within every group; else -1."""
    rows = np.flatnonzero(known & (have >= 0))
    example = np.full(max(have.max(), want.max()) + 1, -1)
    example[have[rows]] = rows
    codes = values.to_numpy() if values.dtype.kind in "biuf" else pd.factorize(values)[0]
    constant = (codes[rows] == codes[example[have[rows]]]).all()
    result: Array = np.where(constant, example[want], -1)
    return result
