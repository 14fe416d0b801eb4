"""Rows of data as matched sets of responses on one scale."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.frames import Frame, as_frame, column
from jointcat.data.rows import response_columns
from jointcat.errors import DataError, listing
from jointcat.tables.inputs.clusters import Clusters
from jointcat.tables.inputs.profiles import Profiles, profiles, studied
from jointcat.tables.inputs.scale import with_unused_grades


def matched_sets(
    data: Frame,
    response: str | Sequence[str],
    cluster: str | Sequence[str] | None,
    unit: str | None,
    group: str | None,
    weights: str | None,
    levels: Sequence[Any] | None,
) -> Profiles:
    """The distinct sets in sorted order, on their whole scale. Rows of wide data, or groups, may share a cluster."""
    wide, frame = not isinstance(response, str), as_frame(data)
    outer = keys.cluster_names(cluster) if cluster is not None and (wide or group is not None) else ()
    if wide:
        cluster = group
    elif outer and group is not None:
        cluster = list(dict.fromkeys([*outer, group]))
    try:
        study = studied(frame, response, cluster, unit, weights, levels)
    except DataError as error:
        shown, _, mend = str(error).rpartition("\n")
        if not shown or "--group" not in mend:
            raise
        # The models' mend names an argument that these analyses lack.
        raise DataError(
            f"{shown}\nA matched set has one response for each unit. Remove any row that was entered twice. If "
            "ids restart in each centre, add that column to cluster= (--cluster). If a cluster has parts, such as two "
            "eyes, name their column with group= (--group), or analyse one at a time (--where)."
        ) from None
    sets = profiles(study)
    rows = sets.y.view(f"V{len(sets.units)}").ravel()
    _, first, member = np.unique(rows, return_index=True, return_inverse=True)
    sets = replace(sets, y=sets.y[first], weight=np.bincount(member, sets.weight))
    if outer:
        table = study.table
        codes, row = np.unique(table.cluster, return_index=True)
        source = table.source[row] // (len(response) if wide else 1)
        sets = replace(
            sets, within=_shared(frame, outer, weights, source, member[table.clusters.member[codes]])
        )
    types = [column(study.frame, name).dtype for name in response_columns(study.frame, study.spec)]
    declared = levels is not None or any(getattr(dtype, "ordered", False) for dtype in types)
    return sets if declared else with_unused_grades(sets)


def _shared(
    frame: pd.DataFrame, names: Sequence[str], weights: str | None, rows: Array, profiles: Array
) -> Clusters | None:
    """From a row of the frame for each set, and its distinct profile. None if no two sets share a cluster."""
    used = np.isin(np.arange(len(frame)), rows)
    codes = keys.cluster_codes(frame, names, used, limited=False)[rows]
    weight = np.ones(codes.max() + 1)
    if len(weight) == len(rows):
        return None
    if weights:
        weight[codes] = keys.cluster_weights(frame, weights, names, used)[rows]
    if weight.sum() < 2:
        raise DataError(
            f"All sets are in one cluster of {listing(names)}, and errors need two or more clusters."
        )
    return Clusters(sparse.csr_array((np.ones(len(rows)), (codes, profiles))), weight)
