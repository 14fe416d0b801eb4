"""Rows of data as matched sets of responses on one scale."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jointcat.data.frames import Frame, column
from jointcat.data.rows import response_columns
from jointcat.errors import DataError
from jointcat.tables.inputs.profiles import Profiles, profiles, studied
from jointcat.tables.inputs.scale import with_unused_grades


def matched_sets(
    data: Frame,
    response: str | Sequence[str],
    cluster: str | Sequence[str] | None,
    unit: str | None,
    weights: str | None,
    levels: Sequence[Any] | None,
) -> Profiles:
    """The distinct sets in sorted order, on their whole scale."""
    try:
        study = studied(data, response, cluster, unit, weights, levels)
    except DataError as error:
        shown, _, mend = str(error).rpartition("\n")
        if not shown or "--group" not in mend:
            raise
        # The models' mend names an argument that these analyses lack.
        raise DataError(
            f"{shown}\nA matched set has one response for each unit. Remove any row that was entered twice. If "
            "ids restart in each centre, add that column to cluster= (--cluster). If a cluster has parts, such as two "
            "eyes, analyse one at a time (--where), or use gee with group= (--group)."
        ) from None
    sets = profiles(study)
    rows = sets.y.view(f"V{len(sets.units)}").ravel()
    _, first, member = np.unique(rows, return_index=True, return_inverse=True)
    sets = replace(sets, y=sets.y[first], weight=np.bincount(member, sets.weight))
    types = [column(study.frame, name).dtype for name in response_columns(study.frame, study.spec)]
    declared = levels is not None or any(getattr(dtype, "ordered", False) for dtype in types)
    return sets if declared else with_unused_grades(sets)
