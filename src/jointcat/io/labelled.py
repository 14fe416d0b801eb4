"""Stata, SPSS and SAS files, with value labels as ordered categories."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jointcat.errors import DataError, listing
from jointcat.io.missing import Missing, blanked, by_column, code_key
from jointcat.io.spelling import BLANK, known_order, plain

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_labelled(
    path: Path, catalog: Path | None, missing: Missing, notes: list[str], *, labels: bool
) -> pd.DataFrame:
    """The file's own missing codes are missing. SAS keeps its labels in a `catalog` file."""
    try:
        import pyreadstat
    except ImportError as error:
        raise DataError(
            'Stata, SPSS and SAS files need pyreadstat. In the folder of jointcat: pip install ".[stats-files]"'
        ) from error

    reader = READERS[path.suffix.lower()]
    if catalog is None and reader == "read_sas7bdat":
        beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        catalog = next((file for file in beside if file.is_file()), None)
    try:
        frame, about = getattr(pyreadstat, reader)(str(path), dates_as_pandas_datetime=True)
        sets, ranges = dict(about.value_labels), {}
        if reader == "read_sav":
            ranges = pyreadstat.read_sav(str(path), metadataonly=True, user_missing=True)[1].missing_ranges
        if catalog is not None:
            sets |= pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
            notes.append(f"Value labels come from '{catalog.name}'.")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise DataError(f"{error}.") from error
    if ranges:
        notes.append(f"The file's own missing codes were read as missing in {listing(ranges)}.")
    frame = frame.infer_objects()

    meanings = [
        _valid(sets.get(about.variable_to_label.get(name), {}), frame[name], ranges.get(name, []))
        for name in frame
    ]
    frame = with_value_labels(frame, meanings, missing, notes, labels=labels)
    frame.attrs["labels"] = {name: text for name, text in about.column_names_to_labels.items() if text}
    return frame


def with_value_labels(
    frame: pd.DataFrame,
    meanings: Sequence[Mapping[Any, str]],
    missing: Missing,
    notes: list[str],
    *,
    labels: bool,
) -> pd.DataFrame:
    """`frame` without the user's missing codes and, if `labels`, with each column's `meanings` for its codes."""
    absent = by_column(frame, missing)
    for meaning, own in zip(meanings, absent, strict=True):
        # The user's codes for missing may be values or labels.
        keys = set(map(code_key, own))
        own += [code for code, label in meaning.items() if {code_key(code), code_key(label)} & keys]
    frame = blanked(frame, absent, notes)
    for j, (meaning, own) in enumerate(zip(meanings, absent, strict=True)):
        kept = {code: label for code, label in meaning.items() if code not in own}
        if labels and kept and frame.iloc[:, j].isin(list(kept)).any():
            frame.isetitem(j, _categories(frame.iloc[:, j], kept, notes))
    return frame


def _valid(
    meaning: Mapping[Any, str], values: pd.Series, ranges: Sequence[Mapping[str, Any]]
) -> dict[Any, str]:
    """The labels, but for those of missing codes such as Stata's .a or a range that SPSS declares."""
    kind = (int, float) if pd.api.types.is_numeric_dtype(values) else str
    return {
        code: label.strip(BLANK)
        for code, label in meaning.items()
        if isinstance(code, kind) and pd.notna(code) and not any(r["lo"] <= code <= r["hi"] for r in ranges)
    }


def _categories(values: pd.Series, meaning: Mapping[Any, str], notes: list[str]) -> pd.Series:
    """Codes without a label stay numbers, so that an age with 999 as 'refused' cannot pass for a factor."""
    seen = values.dropna().unique().tolist()
    shown = {code: meaning.get(code) or plain(code) for code in sorted({*meaning, *seen})}
    uses = Counter(shown.values())
    if shared := {code: f"{label} ({plain(code)})" for code, label in shown.items() if uses[label] > 1}:
        notes.append(
            f"In '{values.name}', codes that share a label were kept apart: {listing(shared.values())}."
        )
        shown |= shared

    order = list(shown.values())
    pair = known_order(order, among=[shown[code] for code in seen])
    if pair and order.index(pair[0]) > order.index(pair[1]):
        notes.append(
            f"In '{values.name}', '{pair[0]}' was put before '{pair[1]}', against the order of their codes."
        )
        swapped = dict(zip(pair, reversed(pair), strict=True))
        order = [swapped.get(label, label) for label in order]
    # Labels on one side of plain numbers, as in 0, 1, 2 and 9 for 'refused', may be no part of their scale.
    numbers = [code for code in seen if code not in meaning]
    one_sided = bool(numbers) and (min(meaning) > max(numbers) or max(meaning) < min(numbers))
    return (
        values.astype(object).map(shown).astype(pd.CategoricalDtype(pd.Index(order), ordered=not one_sided))
    )
