"""Labelled 2x2 tables to counts in the order 11, 10, 01, 00."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.frames import column
from jointcat.data.levels import Labels, natural_order, response_levels
from jointcat.errors import DataError, LimitError, listing
from jointcat.io.names import Name
from jointcat.io.spelling import fold
from jointcat.tables.inputs.crosstabs import is_count, without_totals

CELLS = ("n11", "n10", "n01", "n00")
MAX_COUNT = 10**10
# With one of these labels alone in a margin, the absent one is known.
_PAIRS = ((0, 1), (False, True), ("no", "yes"), ("absent", "present"))


@dataclass(frozen=True)
class Tables:
    """`counts` (K, 4), the names of the strata (none for one table), and the two events in words."""

    counts: Array
    strata: tuple[str, ...]
    events: tuple[str, str]


def read_tables(table: Any, cells: Mapping[str, Any], levels: Any) -> Tables:
    """One table, a dict of tables, or the four `cells`."""
    given = {name: n for name, n in cells.items() if n is not None}
    if (table is None) == (not given):
        raise DataError(
            "Give either a labelled table, such as pd.crosstab(a, b), or n11=, n10=, n01= and n00=."
        )
    table = given or table
    stratified = isinstance(table, Mapping) and not any(key in CELLS for key in table)
    parts = list(table.values()) if stratified else [table]
    strata = tuple(map(_stratum, table)) if stratified else ()
    if not parts or len(set(strata)) < len(strata):
        raise DataError(
            f"Strata need one table or more, with names that differ, not {listing(strata) or 'none'}."
        )
    if bare := [part for part in parts if not isinstance(part, Mapping | pd.DataFrame)]:
        raise DataError(
            f"Without row labels, this {type(bare[0]).__name__} does not say which row and column hold the "
            "event. Give a labelled pandas table, such as pd.crosstab(a, b), or the counts n11=, n10=, "
            "n01= and n00=."
        )
    parts = [_inner(part) if isinstance(part, pd.DataFrame) else part for part in parts]
    frames = [part for part in parts if isinstance(part, pd.DataFrame)]
    axes = _axes(frames, levels) if frames else []
    counts = np.array(
        [_named(part) if isinstance(part, Mapping) else _labelled(part, axes) for part in parts]
    )
    if counts.sum() > MAX_COUNT:
        raise LimitError(f"The counts sum to {counts.sum():.3g}, and the limit is {MAX_COUNT:.0e}.")
    events = [f"{name} = {labels.values[1]}" for name, labels in axes] or ["first = 1", "second = 1"]
    return Tables(counts, strata, (events[0], events[1]))


def _stratum(key: object) -> str:
    return ",".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _named(cells: Mapping[str, Any]) -> Array:
    if set(cells) != set(CELLS):
        raise DataError(f"A table needs the four counts {listing(CELLS)}, but has {listing(cells)}.")
    return _counts([cells[name] for name in CELLS])


def _counts(values: Sequence[Any]) -> Array:
    if bad := [n for n in values if not is_count(n)]:
        raise DataError(
            f"Counts must be whole numbers, 0 or more, but the table has {listing(bad)}. Give counts, not "
            "proportions, and 0 for an empty cell."
        )
    return np.array(values, float)


def _inner(frame: pd.DataFrame) -> pd.DataFrame:
    """The checked counts, without the totals that `pd.crosstab(margins=True)` adds."""
    counts = _counts(frame.to_numpy(object).ravel().tolist()).reshape(frame.shape)
    return without_totals(pd.DataFrame(counts, *frame.axes))[0]


def _labels(frame: pd.DataFrame, axis: int, name: str, declared: Any) -> pd.Series:
    index = frame.axes[axis]
    if index.nlevels > 1:
        raise DataError("The table has several levels of labels. Give strata as a dict of 2x2 tables.")
    kept = declared if isinstance(declared, list | tuple) else None
    labels = column(index.to_frame(index=False, name=name), Name(name, labels=kept))
    if labels.isna().any():
        raise DataError(f"The table has a row or column for missing values of '{name}'. Leave it out.")
    return labels


def _axes(frames: list[pd.DataFrame], levels: Any) -> list[tuple[str, Labels]]:
    """The name and the (no event, event) labels of the rows and of the columns, alike in all strata."""
    names = {(frame.index.name, frame.columns.name) for frame in frames}
    if any(a != b and (b, a) in names for a, b in names):
        raise DataError("Some tables are transposed. Put the same variable in the rows of every stratum.")
    if any(all(isinstance(i, pd.RangeIndex) and i.name is None for i in frame.axes) for frame in frames):
        raise DataError(
            "The table has no labels, so it does not say which row and column hold the event. Use "
            "pd.crosstab(a, b), or the counts n11=, n10=, n01= and n00=."
        )
    nested = isinstance(levels, list | tuple) and all(isinstance(v, list | tuple | None) for v in levels)
    declared = levels if nested and len(levels) == 2 else (levels, levels)
    axes = []
    for axis, default in enumerate(("row", "column")):
        name = default if (own := frames[0].axes[axis].name) is None else str(own)
        found = pd.concat([_labels(frame, axis, name, declared[axis]) for frame in frames], ignore_index=True)
        axes.append((name, binary_levels(found, declared[axis])))
    return axes


def binary_levels(values: pd.Series, declared: Any) -> Labels:
    """A binary variable's labels, with the event last."""
    if declared is not None:
        if not isinstance(declared, list | tuple) or len(declared) != 2:
            raise DataError(
                f"levels names the two labels of '{values.name}', the event last, not {declared!r}."
            )
        return response_levels(values, declared, need_order=True)
    found = natural_order(values).values
    distinct = {fold(label) for label in found}
    if len(distinct) > 2:
        raise DataError(
            f"'{values.name}' must have two levels, but has {listing(found)}. Merge levels, and leave out totals."
        )
    if len(distinct) == 2 and (labels := response_levels(values, None, need_order=False)).ordered:
        return labels
    for pair in _PAIRS:
        if distinct <= set(map(fold, pair)):
            return Labels(pair, ordered=True)
    raise DataError(
        f"The labels of '{values.name}', {listing(found)}, do not say which is the event. Name both with "
        "levels= (--levels), the event last."
    )


def _labelled(frame: pd.DataFrame, axes: list[tuple[str, Labels]]) -> Array:
    rows, columns = (
        own.codes(_labels(frame, axis, name, own.values)) for axis, (name, own) in enumerate(axes)
    )
    cell = 3 - 2 * rows[:, None] - columns
    return np.bincount(cell.ravel(), frame.to_numpy().ravel(), 4)
