"""The user's own word on what is missing, and on what only looks so."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import pandas as pd

from jointcat.errors import DataError, listing
from jointcat.io.dtypes import is_text, sorted_categories
from jointcat.io.ranges import positions
from jointcat.io.spelling import MISSING, fold, number

Codes = str | float | Sequence[Any]
Missing = Codes | Mapping[str | None, Codes] | None
"""Codes for every column, or a mapping from columns to their codes, in which None stands for all."""


def by_column(frame: pd.DataFrame, given: Missing) -> list[list[Any]]:
    """The codes of each column."""
    codes: list[list[Any]] = [[] for _ in frame.columns]
    if given is None:
        return codes
    named: Mapping[str | None, Any] = given if isinstance(given, Mapping) else {None: given}
    for name, own in named.items():
        listed = list(own) if pd.api.types.is_list_like(own) else [own]
        if wrong := [code for code in listed if not isinstance(code, str | Real)]:
            raise DataError(f"codes for missing must be text or numbers, not {wrong[0]!r}.")
        for j in range(len(codes)) if name is None else positions(frame, name):
            codes[j] += listed
    return codes


def blanked(frame: pd.DataFrame, codes: Sequence[Sequence[Any]], notes: list[str]) -> pd.DataFrame:
    """`frame` with NaN at each column's codes."""
    frame = frame.copy(deep=False)
    for j, own in enumerate(codes):
        if not own:
            continue
        values, keys = frame.iloc[:, j], set(map(code_key, own))
        if found := [label for label in values.dropna().unique() if code_key(label) in keys]:
            hit = values.isin(found)
            notes.append(f"In '{values.name}', {listing(found)} was read as missing ({hit.sum()} in all).")
            # Floats would merge long ids.
            values = (values.astype("Int64") if values.dtype.kind == "i" else values).mask(hit)
        if values.dtype == "category":
            values = values.cat.remove_categories([c for c in values.cat.categories if code_key(c) in keys])
        frame.isetitem(j, values)
    return frame


def with_labels(frame: pd.DataFrame, words: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """`frame` with categories for the text that holds its column's `words`, since a category is never missing."""
    frame = frame.copy(deep=False)
    for j, own in enumerate(words):
        if own and is_text(values := frame.iloc[:, j]) and values.isin(own).any():
            frame.isetitem(j, sorted_categories(values.mask(values.isin(MISSING) & ~values.isin(own))))
    return frame


def code_key(label: Any) -> float | str:
    """Text files write 999 as 999.0 or 999,0 too; but the id 0999 is another."""
    text = fold(label)
    if text[:1] == "0" and text[1:2].isdigit():
        return text
    value = number(text.replace(",0", ".0") if text.endswith((",0", ",00")) else text)
    return text if value is None else value
