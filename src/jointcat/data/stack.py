"""Wide frames to long ones."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from jointcat.data.cleaning import cleaned
from jointcat.data.frames import Frame, as_frame, as_typed
from jointcat.errors import DataError, listing
from jointcat.io.dtypes import sorted_categories
from jointcat.io.names import Name, position
from jointcat.io.ranges import SEVERAL, positions
from jointcat.io.spelling import MISSING, fold


def stack(
    wide: Frame,
    columns: Mapping[str, str | Sequence[str]],
    *,
    units: Sequence[object] | None = None,
    group: Sequence[object] | None = None,
    time: Sequence[object] | None = None,
    ordered: bool = False,
) -> pd.DataFrame:
    """Turn one row per cluster into one row per unit.

    Parameters
    ----------
    wide : pandas or polars DataFrame
        One row per cluster. The columns that are not stacked are repeated.
    columns : dict
        Each new column, and the wide columns that hold it, unit by unit:
        ``{"grade": ["right", "left"], "oedema": ["rme", "lme"]}``. For each person's own dates of visits, stack
        them under the name ``"time"``. A pattern such as ``"tooth*"`` or a range such as ``"s1:s96"`` may stand
        for a list, or for a part of one.
    units : list, optional
        The name of each unit. By default, the names in the first list; with `group`, 1, 2, ... within each group.
    group : list, optional
        The part of the cluster, such as the eye, that each stacked column belongs to. Units need then be distinct
        only within a group.
    time : list, optional
        When each stacked column was seen, as numbers or dates.
    ordered : bool
        Whether the units follow each other, as visits do, which chains need.

    Returns
    -------
    pandas.DataFrame
        One row per unit, with the new columns, ``cluster`` (the wide row, from 1), ``unit``, and ``group`` and
        ``time`` if they were given. It keeps the ``attrs`` of `wide`, and adds the lists as "stacked".

    Examples
    --------
    >>> import pandas as pd
    >>> import jointcat as jc
    >>> wide = pd.DataFrame({"r0": [1], "l0": [0], "r6": [2], "l6": [1]})
    >>> jc.stack(wide, {"y": ["r0", "l0", "r6", "l6"]}, group=["right", "left"] * 2, time=[0, 0, 6, 6])
       cluster unit  group  time  y
    0        1    1  right     0  1
    1        1    1   left     0  0
    2        1    2  right     6  2
    3        1    2   left     6  1
    """
    frame = as_frame(wide)
    lists, notes = _listed(frame, columns)
    if not isinstance(ordered, bool | np.bool_):
        raise DataError(f"ordered must be True or False, not {ordered!r}.")
    q = len(lists[0])
    if any(len(names) != q for names in lists):
        raise DataError(
            " ".join([f"Each stacked list needs one column for each of the {q} units of the first.", *notes])
        )
    given = {"group": group, "time": time}
    keys = {name: _one_each(name, values, q) for name, values in given.items() if values is not None}
    keys = {"unit": _units(units, lists[0], keys.get("group"), ordered=bool(ordered)), **keys}

    places = [[position(frame, name) for name in names] for names in lists]
    if len(set(places[0])) < q:
        raise DataError(f"{listing(lists[0])} name one column twice. Each unit needs its own.")
    rest = frame.iloc[:, np.setdiff1d(np.arange(frame.shape[1]), places)]
    added = ["cluster", *keys, *columns]
    if twice := [name for name in columns if added.count(name) > 1]:
        raise DataError(
            f"Stacking makes the column {listing(twice)} itself. Give the stacked list another name."
        )
    if clash := [name for name in added if name in rest.columns]:
        raise DataError(f"Stacking would overwrite the column {listing(clash)}. Rename that column first.")

    row, unit = np.divmod(np.arange(len(frame) * q), q)
    long = rest.take(row).reset_index(drop=True)
    long["cluster"] = row + 1
    for name, values in keys.items():
        long[name] = values.take(unit).array
    for new, names in zip(columns, lists, strict=True):
        long[new] = _joined(frame, names).take(unit * len(frame) + row).reset_index(drop=True)
    long.attrs = dict(frame.attrs) | {
        "stacked": {new: list(map(str, own)) for new, own in zip(columns, lists, strict=True)}
    }
    if notes:
        long.attrs["reading"] = (*frame.attrs.get("reading", ()), *notes)
    if isinstance(labels := frame.attrs.get("labels"), Mapping):
        sources = {new: frame.columns[place] for new, place in zip(columns, places, strict=True)}
        long.attrs["labels"] = _labels(labels, sources)
    return long


def _listed(frame: pd.DataFrame, columns: Any) -> tuple[list[list[str]], list[str]]:
    """Each list with its patterns and ranges written out, and a sentence on each list that had one."""
    usage = (
        "Say what to stack as {'grade': ['right', 'left']}: a new name, and its columns, pattern or range."
    )
    if not isinstance(columns, Mapping) or not columns:
        raise DataError(usage)
    lists: list[list[str]] = []
    notes = []
    for new, given in columns.items():
        items = [given] if isinstance(given, str) and SEVERAL.search(given) else given
        if not _is_list(items):
            raise DataError(usage)
        names = [name for item in items for name in _written_out(frame, item)]
        if names != list(items):
            names = _aligned(names, lists[0]) if lists else names
            shown = listing(names) if len(names) <= 6 else f"{listing(names[:3])}, ..., {listing(names[-2:])}"
            notes.append(f"The {len(names)} columns {shown} were stacked as '{new}'.")
        lists.append(names)
    return lists, notes


def _written_out(frame: pd.DataFrame, item: str) -> list[str]:
    """A plain name keeps the caller's spelling, which names its unit."""
    found = frame.columns[positions(frame, item)].tolist()
    return found if SEVERAL.search(str(item)) else [item]


def _aligned(names: list[str], first: list[str]) -> list[str]:
    """x_left goes with y_left, wherever the two lie in the frame."""
    own, wanted = _distinctive(names), _distinctive(first)
    return [names[own.index(part)] for part in wanted] if sorted(own) == sorted(wanted) else names


def _distinctive(names: list[str]) -> list[str]:
    """Names without the start and end that they all share."""
    folded = [fold(name) for name in names]
    start = _shared_length(folded)
    end = _shared_length([name[start:][::-1] for name in folded])
    return [name[start : len(name) - end] for name in folded]


def _shared_length(names: list[str]) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


def _is_list(values: Any) -> bool:
    """A set has no order, and text is not a list of its letters."""
    return (
        not isinstance(values, Mapping)
        and pd.api.types.is_list_like(values, allow_sets=False)
        and (hasattr(values, "__len__") and len(values) > 0)
    )


def _one_each(name: str, values: Any, count: int) -> pd.Series:
    if not _is_list(values) or len(values) != count:
        raise DataError(
            f"{name} must be a list with one value for each of the {count} stacked columns, not {values!r}."
        )
    listed = pd.Series(list(values))
    if listed.isna().any() or not all(map(pd.api.types.is_hashable, listed)):
        raise DataError(f"{name} must hold plain values, none of them missing, not {values!r}.")
    return listed


def _units(given: Any, names: list[str], group: pd.Series | None, *, ordered: bool) -> pd.Series:
    if given is None and group is not None:
        labels = group.groupby(group, sort=False).cumcount() + 1
    else:
        labels = _one_each("units", names if given is None else given, len(names))
    if pd.concat([labels, group], axis=1).duplicated().any():
        within = "" if group is None else " within each group"
        raise DataError(f"The units must be distinct{within}, but they are {listing(labels)}.")
    return labels.astype(pd.CategoricalDtype(labels.unique(), ordered))


def _labels(labels: Mapping[str, str], sources: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """A new column has the variable label that its sources share. Theirs stay too, since they name the units."""
    result = {name: text for name, text in labels.items() if name not in sources}
    for new, names in sources.items():
        first, *others = (labels.get(name) for name in names)
        if first and all(other == first for other in others):
            result[new] = first
    return result


def _joined(frame: pd.DataFrame, names: list[str]) -> pd.Series:
    """Columns end to end, keeping an order of categories that covers them all."""
    parts = [as_typed(frame, name) for name in names]
    declared = [part.dtype for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]
    # Text such as 'NA' stays, as levels= may yet name it.
    keep = [
        word for word in MISSING if word and (not declared or any(word in d.categories for d in declared))
    ]
    parts = [as_typed(frame, Name(name, labels=keep)) for name in names]
    if all(part.dtype == parts[0].dtype for part in parts):
        joined = pd.concat(parts, ignore_index=True)
    else:
        # Left to itself, pandas would make floats of long whole numbers.
        joined = cleaned(pd.concat([part.astype(object) for part in parts], ignore_index=True), keep)
    if not declared:
        return joined
    declared = [dtype for dtype in declared if dtype.ordered] or declared
    widest = max(declared, key=lambda dtype: len(dtype.categories))
    agree = all(
        list(dtype.categories) == [c for c in widest.categories if c in dtype.categories]
        for dtype in declared
    )
    if agree and joined.dropna().isin(widest.categories).all():
        return joined.astype(widest)
    return sorted_categories(joined) if keep else joined.astype(object)
