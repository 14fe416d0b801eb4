"""Stata, SPSS and SAS files, with value labels as ordered categories."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jointcat.errors import DataError, listing
from jointcat.io.missing import Missing, blanked
from jointcat.io.spelling import plain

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
            'Stata, SPSS and SAS files need pyreadstat: pip install "jointcat[stats-files]"'
        ) from error

    reader = READERS[path.suffix.lower()]
    if catalog is None and reader == "read_sas7bdat":
        beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        catalog = next((file for file in beside if file.is_file()), None)
    try:
        frame, about = getattr(pyreadstat, reader)(str(path), dates_as_pandas_datetime=True)
        sets, skipped = dict(about.value_labels), {}
        if reader == "read_sav":
            skipped = pyreadstat.read_sav(str(path), metadataonly=True, user_missing=True)[1].missing_ranges
        if catalog is not None:
            sets |= pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
            notes.append(f"Value labels come from '{catalog.name}'.")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise DataError(f"{error}.") from error
    if skipped:
        notes.append(f"The file's own missing codes were read as missing in {listing(skipped)}.")
    frame = frame.infer_objects()

    named = {
        name: _valid(sets[key], frame[name], skipped.get(name, []))
        for name, key in about.variable_to_label.items()
        if labels and key in sets and name in frame
    }
    # The user's codes for missing may be values or labels.
    result = blanked(frame, missing, notes)
    for name, meaning in named.items():
        codes = blanked(
            pd.DataFrame(list(meaning), columns=[name]).reindex(columns=frame.columns), missing, []
        )
        result[name] = _categories(result[name], {code: meaning[code] for code in codes[name].dropna()})
    result = blanked(result, missing, notes)
    for name, meaning in named.items():
        if not result[name].isin(meaning.values()).any():
            result[name] = frame[name].where(result[name].notna())
    if shown := [name for name in named if result[name].dtype == "category"]:
        notes.append(f"Value labels, in the order of their codes, were read for {listing(shown, 40)}.")
    return result


def _valid(
    meaning: Mapping[Any, str], values: pd.Series, skipped: Sequence[Mapping[str, Any]]
) -> dict[Any, str]:
    """The labels, but for those of missing codes such as Stata's .a or a range that SPSS declares."""
    numeric = pd.api.types.is_numeric_dtype(values)
    return {
        code: label
        for code, label in meaning.items()
        if isinstance(code, str) != numeric
        and code == code
        and not any(r["lo"] <= code <= r["hi"] for r in skipped)
    }


def _categories(values: pd.Series, meaning: Mapping[Any, str]) -> pd.Series:
    """Codes without a label stay numbers, so that an age with 999 as 'refused' cannot pass for a factor."""
    codes = sorted({*meaning, *values.dropna().tolist()})
    shown = [meaning.get(code) or plain(code) for code in codes]
    order = pd.CategoricalDtype(pd.Index(list(dict.fromkeys(shown))), ordered=True)
    return values.astype(object).map(dict(zip(codes, shown, strict=True))).astype(order)
