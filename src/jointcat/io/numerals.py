"""Columns of text to numbers, by the decimal mark that the file's own numbers show."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.io.spelling import EXACT, ROUNDED_ID

MARKS = (".", ",")
_SPACES = " '\xa0\u202f\u2009\u2019"


def possible_marks(written: pd.Series) -> list[str]:
    """The decimal marks under which every cell is a number: both for 12 and for 1,234, one for 1,5."""
    first = written.head(50)  # spares a column of words the full search
    return [
        m
        for m in MARKS
        if first.str.fullmatch(_pattern(m)).all() and written.str.fullmatch(_pattern(m)).all()
    ]


def settled(possible: Sequence[list[str]], given: str | None, *, point: bool) -> str | None:
    """The file's decimal mark, for the columns that could have either."""
    shown = {marks[0] for marks in possible if len(marks) == 1}
    if given:
        return given
    if len(shown) == 1:
        return shown.pop()
    return "." if point and not shown else None


def canonical(written: pd.Series, mark: str) -> pd.Series:
    """Numbers with a decimal point and no thousands marks."""
    bare = written.str.replace(f"[{_other(mark)}{_SPACES}+]", "", regex=True)
    return (
        bare.str.replace(mark, ".")
        .str.replace("\u2212", "-")
        .where(~written.str.fullmatch(ROUNDED_ID), written.str.replace(",", "."))
    )


def as_numbers(text: pd.Series) -> pd.Series | str:
    """Canonical text, NaN where missing, as numbers; or why numbers could merge distinct ids."""
    given = text.drop_duplicates().dropna()
    if (padded := given.str.fullmatch("-?0[0-9]+")).any():
        return f"'{given[padded].iloc[0]}' has a leading zero"
    if (rounded := given.str.fullmatch(ROUNDED_ID)).any():
        return f"'{given[rounded].iloc[0]}' may be a long id that was rounded"
    values: Array = text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    if given.str.fullmatch("-?[0-9]+").all():
        if np.nanmax(np.abs(values)) >= 2**63:
            return "its numbers are too long to hold exactly"
        if not text.hasnans:
            return text.astype("int64[pyarrow]").astype(np.int64)
        if np.nanmax(np.abs(values)) >= EXACT:
            whole = text.fillna("0").astype("int64[pyarrow]").to_numpy(np.int64)
            return pd.Series(pd.arrays.IntegerArray(whole, text.isna().to_numpy()), text.index)
    # Member 10 of family 1, '1.10', is not member 1; but '2.0' is '2'.
    if given.str.fullmatch(r"[1-9][0-9]*[.eE][0-9]+").all():
        spelt = given[~given.str.fullmatch(r"[0-9]+\.0+")]
        same = spelt.astype("float64[pyarrow]")
        if (twice := same.duplicated()).any():
            one, other = spelt[same == same[twice].iloc[0]].iloc[:2]
            return f"'{one}' and '{other}' may be different ids"
    return pd.Series(values, text.index)


def _pattern(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_other(mark)}{_SPACES}][0-9]{{3}})+"
    return f"[-+\u2212]?(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,3}})?"


def _other(mark: str) -> str:
    return "," if mark == "." else "."
