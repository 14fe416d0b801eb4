"""The user's own codes for a missing value."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jointcat.errors import listing
from jointcat.io.names import position
from jointcat.io.spelling import fold, number

Codes = str | float | Sequence[Any]
Missing = Codes | Mapping[str | None, Codes] | None


def blanked(frame: pd.DataFrame, missing: Missing, notes: list[str]) -> pd.DataFrame:
    """`frame` with NaN at the codes: those for every column, or a mapping from columns (None is all)."""
    if missing is None:
        return frame
    codes: list[list[Any]] = [[] for _ in frame.columns]
    for name, given in missing.items() if isinstance(missing, Mapping) else [(None, missing)]:
        for j in range(len(codes)) if name is None else [position(frame, name)]:
            codes[j] += list(given) if pd.api.types.is_list_like(given) else [given]  # type: ignore[arg-type]
    frame = frame.copy(deep=False)
    for j, wanted in enumerate(codes):
        values, keys = frame.iloc[:, j], set(map(_key, wanted))
        if keys and (found := [label for label in values.dropna().unique() if _key(label) in keys]):
            hit = values.isin(found)
            notes.append(f"In '{values.name}', {listing(found)} was read as missing ({hit.sum()} in all).")
            # Floats would merge long ids.
            frame.isetitem(j, (values.astype("Int64") if values.dtype.kind == "i" else values).mask(hit))
        if keys and values.dtype == "category":
            unused = [label for label in values.cat.categories if _key(label) in keys]
            frame.isetitem(j, frame.iloc[:, j].cat.remove_categories(unused))
    return frame


def _key(label: Any) -> float | str:
    """Text files write 999 as 999.0 or 999,0 too; but the id 0999 is another."""
    text = fold(label)
    value = (
        None
        if text[:1] == "0" and text[1:2].isdigit()
        else number(text.replace(",0", ".0") if text.endswith((",0", ",00")) else text)
    )
    return text if value is None else value
