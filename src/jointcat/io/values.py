"""Cells of text to columns of numbers, dates, booleans or labels. A column in doubt stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.errors import listing
from jointcat.io import numerals
from jointcat.io.dates import ORDERS, readings
from jointcat.io.dtypes import default_text, is_text
from jointcat.io.grid import Cells
from jointcat.io.spelling import MISSING, NOT_AVAILABLE, NUMBER


@dataclass(frozen=True)
class _Column:
    name: str
    text: pd.Series
    """NaN where missing."""
    written: pd.Series
    """The cells that are neither missing nor held as numbers by a workbook."""
    marks: list[str]
    dates: dict[str, pd.Series]


def typed(
    names: Sequence[str],
    body: pd.DataFrame,
    cells: Cells,
    decimal: str | None,
    dates: str | None,
    notes: list[str],
) -> pd.DataFrame:
    """The cells of `body` as a frame. `decimal` and `dates` settle what the file leaves open."""
    columns = []
    for name, (j, text) in zip(names, body.items(), strict=True):
        stored = None if cells.stored is None else cells.stored[text.index, j]
        columns.append(_column(name, text, stored, notes))
    # Between commas, 1.234 has a decimal point unless other numbers show otherwise.
    mark = numerals.settled([c.marks for c in columns], decimal, point=cells.separator in (",", " "))
    shown = {next(iter(c.dates)) for c in columns if len(c.dates) == 1}
    order = dates or (shown.pop() if len(shown) == 1 else None)

    made = []
    for c in columns:
        if c.text.dtype == "category":
            made.append(c.text)
        elif c.marks:
            made.append(_numbers(c, mark, notes, forced=decimal is not None))
        elif c.dates:
            made.append(_dates(c, order, notes, forced=dates is not None))
        else:
            made.append(_labels(c, notes))
    made = [default_text(values) if is_text(values) else values for values in made]
    return pd.concat(made, axis=1).set_axis(names, axis=1).reset_index(drop=True)


def _column(name: str, cells: pd.Series, stored: Array | None, notes: list[str]) -> _Column:
    if cells.dtype == "category":
        return _Column(name, cells, cells, [], {})
    column = _parsed(name, cells.where(~cells.isin(MISSING)), stored)
    if column.marks or column.dates:
        return column
    labels = column.text.drop_duplicates().dropna()
    if len(unavailable := labels[labels.str.lower().isin(NOT_AVAILABLE)]):
        hit = cells.isin(unavailable.tolist())
        without = _parsed(name, column.text.mask(hit), stored)
        if without.marks or without.dates or _all_boolean(without.text):
            notes.append(f"In '{name}', {listing(unavailable)} was read as missing ({hit.sum()} in all).")
            return without
    if labels.str.fullmatch("[A-Z]{2,4}").all() and (count := (cells == "NA").sum()):
        notes.append(
            f"In '{name}', 'NA' was read as missing ({count} in all). If it is a label like '{labels.iloc[0]}', "
            "name it in not_missing= (--not-missing)."
        )
    return column


def _parsed(name: str, text: pd.Series, stored: Array | None) -> _Column:
    written = (text if stored is None else text[~stored]).dropna()
    marks = numerals.possible_marks(written.drop_duplicates())
    return _Column(name, text, written, marks, {} if marks else readings(text))


def _all_boolean(text: pd.Series) -> bool:
    return bool(text.drop_duplicates().dropna().str.lower().isin(["true", "false"]).all())


def _numbers(c: _Column, mark: str | None, notes: list[str], *, forced: bool) -> pd.Series:
    if c.text.isna().all():
        return pd.Series(np.nan, c.text.index)
    marked = c.written[c.written.str.contains("[.,]")]
    if not forced and (len(c.marks) == 1 or marked.empty):
        mark = c.marks[0]
    elif not forced and mark and mark not in marked.iloc[0]:
        mark = None  # another column, perhaps of codes, is too little to multiply this one by 1000
    if mark not in c.marks:
        reason = "could mark decimals or thousands" if mark is None else "does not fit the decimal mark given"
        notes.append(f"In '{c.name}', the mark in '{marked.iloc[0]}' {reason}, so it stays text (--decimal).")
        return c.text
    point = "." if mark == "." else ""
    text, changed = c.text.copy(), c.written[c.written.str.contains(f"[^-0-9{point}]")]
    text[changed.index] = numerals.canonical(changed, mark)
    values = numerals.as_numbers(text)
    if isinstance(values, str):
        notes.append(f"In '{c.name}', {values}, so it stays text.")
        return text
    if len(odd := changed[changed.str.contains("[, '\xa0\u202f]" if point else "[., '\xa0\u202f]")]):
        notes.append(f"In '{c.name}', numbers such as '{odd.iloc[0]}' were read as {text[odd.index[0]]}.")
    return values


def _dates(c: _Column, order: str | None, notes: list[str], *, forced: bool) -> pd.Series:
    first, *others = c.dates.values()
    if others and first.equals(others[0]):
        return first
    if not forced and not others:
        order = next(iter(c.dates))  # the only one that fits
    if order not in c.dates:
        reason = f"could be {' or '.join(ORDERS)}" if order is None else f"are not all {order}"
        notes.append(
            f"In '{c.name}', dates such as '{c.written.iloc[0]}' {reason}, so it stays text (--dates)."
        )
        return c.text
    notes.append(f"In '{c.name}', the dates were read {order}.")
    return c.dates[order]


def _labels(c: _Column, notes: list[str]) -> pd.Series:
    labels = c.text.drop_duplicates().dropna()
    if _all_boolean(labels):
        truth = c.text.str.lower() == "true"
        return truth.astype("boolean").mask(c.text.isna()) if c.text.hasnans else truth
    words = labels[~labels.str.replace(",", ".").str.fullmatch(NUMBER)]
    if 0 < len(words) < len(labels) and c.text.isin(words).sum() < c.text.count() / 2:
        strays = listing((re.sub(r"\s+", " ", word)[:40] for word in words), 4)
        notes.append(
            f"In '{c.name}', there are numbers but also {strays}, first in row {words.index[0] + 1}, so it stays text."
        )
    return c.text.str.normalize("NFC") if labels.str.contains("[^ -~]").any() else c.text
