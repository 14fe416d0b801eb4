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
    keys = (
        (np.where((cluster >= 0) & (unit >= 0), cluster * width + unit, -1), wanted[0] * width + wanted[1]),
        (cluster, wanted[0]),
        (unit, wanted[1]),
    )
    result = {}
    for name, values in frame.items():
        codes = pd.factorize(values)[0]
        source = np.full(len(wanted[0]), -1)
        for have, want in keys:
            rows = np.flatnonzero((codes >= 0) & (have >= 0))
            groups, first, group = np.unique(have[rows], return_index=True, return_inverse=True)
            if (codes[rows] == codes[rows[first]][group]).all():
                found = np.append(rows[first], -1)[pd.Index(groups).get_indexer(want)]
                source = np.where(source < 0, found, source)
        result[name] = values.take(source).reset_index(drop=True).where(source >= 0)
    return pd.DataFrame(result, index=pd.RangeIndex(len(wanted[0])))
