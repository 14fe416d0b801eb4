"""Whether a covariate is a number or a factor. Where its values leave that in doubt, it is refused."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointcat.data.expressions import Use
from jointcat.data.frames import numbers
from jointcat.data.levels import Labels
from jointcat.errors import DataError, LimitError, listing
from jointcat.io.dtypes import is_text, sorted_categories
from jointcat.io.spelling import EXACT, NUMERIC_DATE, date_hint, fold, number

MAX_COLUMNS = 1000
_MOST_NUMBERED_GROUPS = 12
_MARKED_NUMBER = r"[-+\u2212]?[0-9][0-9.,\s']*"
_MEASUREMENT = r"[-+\u2212<>(=$€£\s]*[0-9][0-9.,\s]*[^0-9]{0,8}"
_DATE = rf"{NUMERIC_DATE}|[0-9]{{4}}[-/][0-9]{{2}}[-/][0-9]{{2}}.*"


def for_fitting(values: pd.Series, use: Use, whole: pd.Series) -> pd.Series:
    """The fitted rows of a column as floats, or as a factor with only the levels that occur.

    `whole` is the column at every row: a stray word in an unused row has still turned its numbers into text.
    """
    name = str(values.name)
    if values.dtype == object:
        kind = pd.api.types.infer_dtype(values)
        if kind in ("date", "datetime"):
            values = pd.to_datetime(values)
        elif kind in ("boolean", "integer", "floating", "mixed-integer-float"):
            values = values.infer_objects()
    by_type = use & (Use.BARE | Use.NUMBER)
    if by_type and (values.dtype.kind in "mM" or isinstance(values.dtype, pd.PeriodDtype)):
        raise DataError(
            f"The covariate '{name}' holds dates or times. Give days as numbers, or {_factor(name)}."
        )
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.remove_unused_categories()
        labels = values.cat.categories.tolist()
        if by_type and any(isinstance(label, int | float) for label in labels):
            _refuse_stray_words(name, labels, [isinstance(label, str) for label in labels])
    elif is_text(values) and not (by_type and _spells_numbers(name, whole.dropna().unique().tolist(), use)):
        if Use.BARE in use:
            _refuse_slips(name, values.unique().tolist())
        values = sorted_categories(values)
    elif values.dtype.kind in "biuf" or is_text(values):
        values = _numeric(values, use)
    if values.dtype == "category" and use & (Use.BARE | Use.FACTOR):
        _refuse_hidden(name, values.cat.categories.tolist())
    if (Use.FACTOR in use or values.dtype == "category") and (count := values.nunique()) > MAX_COLUMNS:
        raise LimitError(
            f"The factor '{name}' has {count} levels, and the limit is {MAX_COLUMNS}. Group them, or "
            "leave it out of the formula."
        )
    return values


def as_fitted(values: pd.Series, use: Use, dtype: Any, levels: Sequence[Any] | None) -> pd.Series:
    """New rows of a column that the fit saw with this dtype and, if it is a factor, these levels."""
    if levels is None:
        return _numeric(values, use) if dtype.kind in "biuf" else values
    codes = Labels(tuple(levels), ordered=False).codes(values, strict=False)
    if (codes < 0).any():
        raise DataError(
            f"The column '{values.name}' has the level {listing(values[codes < 0].unique())}, which the fit "
            f"never saw with a response. Its levels are {listing(levels)}."
        )
    table = pd.Series(
        levels, dtype=dtype if dtype != "category" else pd.CategoricalDtype(levels, dtype.ordered)
    )
    return table.take(codes).set_axis(values.index)


def _numeric(values: pd.Series, use: Use) -> pd.Series:
    """Narrow types overflow in products and powers, and a sum of booleans is their `or`."""
    if Use.FACTOR in use and values.dtype.kind in "bi" and Use.NUMBER not in use:
        return values
    if Use.WHOLE in use and values.dtype.kind in "biu":
        return values.astype(np.int64)
    if values.dtype.kind not in "biuf":
        values = pd.Series(numbers(values, "covariate"), values.index, name=values.name)
    elif Use.FACTOR in use and values.dtype.itemsize < 8:
        # Through text, so that a level is named 0.1 and not 0.10000000149.
        values = values.astype(str)
    values = values.astype(float)
    whole = Use.WHOLE in use and ((values % 1 == 0) & (values.abs() < EXACT)).all()
    return values.astype(np.int64) if whole else values


def _spells_numbers(name: str, labels: list[Any], use: Use) -> bool:
    """Whether text is surely numbers. False means surely labels; what could be either is refused."""
    words = [number(label) is None for label in labels]
    text = [label for label in labels if isinstance(label, str)]
    if not any(words):
        if Use.NUMBER in use or len(text) < len(labels) or not all(t.lstrip("-").isdigit() for t in text):
            return True
        if len(labels) > _MOST_NUMBERED_GROUPS or any(re.match("0[0-9]", label) for label in text):
            raise DataError(
                f"The covariate '{name}' holds numbers stored as text, such as '{min(text)}'. If it is a "
                f"factor, write {_factor(name)}; if it is a number, write I({_quoted(name)}.astype(float))."
            )
        return False
    if dates := [label for label in text if re.fullmatch(_DATE, label)]:
        raise DataError(
            f"The covariate '{name}' holds dates, such as '{dates[0]}'. Give days as numbers, or "
            f"{_factor(name)}.{date_hint(dates)}"
        )
    odd = [str(label) for label, word in zip(labels, words, strict=True) if word]
    if all(re.fullmatch(_MARKED_NUMBER, label) for label in odd):
        raise DataError(
            f"The covariate '{name}' has {listing(odd, 4)}, where a comma or a point may mark decimals or "
            "thousands. Read the file with its decimal mark, decimal=',' or '.' (--decimal), and write all "
            f"of the column's numbers alike. If it is a factor, write {_factor(name)}."
        )
    unmarked = {label for label in odd if not re.fullmatch(_MARKED_NUMBER, label)}
    _refuse_stray_words(name, labels, [str(label) in unmarked for label in labels])
    measured = [label for label in text if re.fullmatch(_MEASUREMENT, label)]
    if Use.NUMBER in use or len(measured) > _MOST_NUMBERED_GROUPS:
        raise DataError(
            f"The covariate '{name}' must hold plain numbers, but has {listing(measured or labels, 4)}. "
            f"Remove any units and signs from the cells; if it is a factor, write {_factor(name)}."
        )
    return False


def _refuse_stray_words(name: str, labels: list[Any], words: list[bool]) -> None:
    if any(words) and not all(words):
        stray = [label for label, word in zip(labels, words, strict=True) if word]
        raise DataError(
            f"The covariate '{name}' holds numbers but also {listing(stray)}. Correct those values, delete "
            f"any row of units, or read them as missing with missing= (--missing). If it is a factor, write "
            f"{_factor(name)}; if the words are value labels of a scale, read its codes with labels=False (--codes)."
        )


def _refuse_slips(name: str, labels: list[Any]) -> None:
    """'active.' beside 'active' is more likely a slip of the hand than a level."""
    bare = {fold(label): label for label in labels}
    for key, label in bare.items():
        if (stem := key.rstrip(".,;:")) != key and stem in bare:
            raise DataError(
                f"The covariate '{name}' has both {listing([bare[stem], label])}. If they are the same, "
                f"write them alike; if not, write {_factor(name)}."
            )


def _refuse_hidden(name: str, labels: list[Any]) -> None:
    """formulaic gives such a level no column, which would merge it with the reference."""
    if hidden := [label for label in labels if isinstance(label, str) and label.startswith("__")]:
        raise DataError(
            f"The factor '{name}' has the level {listing(hidden)}, but a level cannot begin with two "
            "underscores. Rename it."
        )


def _quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


def _factor(name: str) -> str:
    return f"C({_quoted(name)})"
