"""Rows that claim the same place in a cluster, and the mend that suits the data."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.frames import column, columns
from jointcat.data.specification import Specification
from jointcat.errors import DataError
from jointcat.io.spelling import fold

_MOST_ROWS, _FEWEST_REPEATS = 20_000, 3
_PARTS = re.compile(r"(^|[\W_])(eye|side|ear|hand|foot|limb|knee|hip|tooth|joint|lat|laterality)s?($|[\W_])")
_PLACES = re.compile(r"centre|center|site|clinic|hospital|school|practice|study|trial|country|cohort")
_MEASURES = re.compile(r"param|testcd|^(measure|variable|outcome|instrument)$|_instrument$")
_SIDES = {"left", "right", "l", "r", "od", "os", "le", "re"}


def require_distinct(
    frame: pd.DataFrame, spec: Specification, series: Array, place: Array, name: str
) -> None:
    """Refuse a code `place` of the column `name` that occurs twice in one group of a cluster."""
    pair = series * (np.int64(place.max()) + 1) + place
    known = (series >= 0) & (place >= 0)
    ordered = np.sort(pair[known])
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(twice):
        return
    keys = list(dict.fromkeys([*spec.series, name]))
    rows = np.flatnonzero(known & np.isin(pair, twice[:3]))[:8]
    shown = columns(frame.take(rows), keys).set_axis(frame.index[rows])
    sample = np.flatnonzero(np.isin(series, series[known & np.isin(pair, twice)][:_MOST_ROWS]) & known)
    what = "unit" if name == spec.unit else "time"
    raise DataError(
        f"The same cluster and {what} occur twice or more ({len(twice)} repeats), as in these rows:\n"
        f"{shown.to_string()}\n{_mend(frame.take(sample), spec, keys, series[sample], pair[sample])}"
    )


def _mend(frame: pd.DataFrame, spec: Specification, keys: Sequence[str], series: Array, pair: Array) -> str:
    """Look for the column that tells the repeats apart, and for what it is."""
    if (
        spec.time == keys[-1] != spec.unit
        and spec.unit
        and _distinct(series, pair) == _distinct(series, series)
    ):
        return f"Each of these clusters was seen at one time, so leave out time=: unit='{spec.unit}' places its rows."
    given = {fold(name) for name in (*keys, spec.response)}
    codes = {
        str(name): pd.factorize(values.astype(str))[0]
        for name, values in frame.items()
        if fold(name) not in given
    }
    kinds = {
        name: _kind(name, frame, codes, series)
        for name, code in codes.items()
        if _distinct(pair, code) == len(pair) and 2 * code.max() < len(pair)
    }
    # Among a few repeats, any column with a slip in it would tell them apart.
    if len(pair) - _distinct(pair, pair) < _FEWEST_REPEATS:
        kinds = {name: kind for name, kind in kinds.items() if kind}
    if not kinds:
        parts = (
            ""
            if spec.group
            else (
                " If a cluster has parts that share their visits, such as two eyes, name them with group= (--group)."
            )
        )
        return (
            f"Remove any row that was entered twice.{parts} If ids restart in each centre, give both columns: "
            "cluster=['centre', 'id'] (--cluster centre,id)."
        )
    name = min(kinds, key=lambda name: (not kinds[name], codes[name].max()))
    kind, wider = kinds[name], [name, *spec.cluster]
    as_cluster = f"give cluster={wider} (--cluster {','.join(wider)})."
    as_group = f"give group='{name}' (--group {name}), which keeps the parts of a cluster together."
    if kind == "measure":
        return f"The rows seem to hold several measures, by '{name}'. Keep one of them (--where \"{name} == ...\")."
    if kind == "place":
        return f"The ids seem to restart in each '{name}': {as_cluster}"
    part = spec.group or spec.unit
    if spec.unit and part == spec.unit and _is_part(spec.unit, column(frame, spec.unit)):
        return (
            f"Each '{part}' seems to have a series of rows, by '{name}': give group='{part}' and unit='{name}' "
            f"(--group {part} --unit {name})."
        )
    if spec.group:
        as_group = f"join it with '{spec.group}' in one column, and give that as group= (--group)."
    elif kind == "group":
        return f"Each cluster seems to have a series of rows for each '{name}': {as_group}"
    return (
        f"'{name}' tells these rows apart. If it names parts of one cluster, such as two eyes, {as_group} If "
        f"the ids restart in each '{name}', as they may in centres, {as_cluster}"
    )


def _is_part(name: str, values: pd.Series) -> bool:
    return bool(_PARTS.search(fold(name))) or {fold(label) for label in values.unique()} <= _SIDES


def _kind(name: str, frame: pd.DataFrame, codes: dict[str, Array], series: Array) -> str:
    """Whether a column splits a cluster ("group"), holds clusters ("place") or names a "measure"; else empty."""
    if _is_part(name, frame.loc[:, frame.columns.astype(str) == name].iloc[:, 0]):
        return "group"
    if _MEASURES.search(fold(name)):
        return "measure"
    # Different people who share an id would hardly all share their age too.
    people = _distinct(series, series)
    traits = (code for other, code in codes.items() if other != name and code.max() > 2)
    same_people = people > 4 and any(_distinct(series, code) == people for code in traits)
    if _PLACES.search(fold(name)):
        return "" if same_people else "place"  # a site may be one of the body
    return "group" if same_people else ""


def _distinct(a: Array, b: Array) -> int:
    return len(np.unique(a * (np.int64(b.max()) + 2) + b))
