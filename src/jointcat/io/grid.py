"""Where the table lies among a sheet's cells: below titles, and above totals and footnotes."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.errors import DataError, listing
from jointcat.io.spelling import MISSING

_ROWS_SEARCHED = 100
_FIGURE = "[-+\u2212]?[.,]?[0-9][-+0-9.,:/ eET\xa0\u202f]*"
"""A number or a date, however it is written."""
_SUMMARY = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True)
class Cells:
    """A file's cells as stripped text, by row and column from 0."""

    text: pd.DataFrame
    stored: Array | None = None
    """Which cells a workbook holds as numbers, so that their point is surely a decimal mark."""
    lengths: Array | None = None
    """The number of fields in each row of a text file."""
    point: bool = False
    """Whether 1.234 has a decimal point unless other numbers show otherwise, as between commas."""


def table(cells: Cells, header: int | None, notes: list[str]) -> tuple[list[str], pd.DataFrame]:
    """The column names, and the cells of the data under their row and column numbers."""
    text = cells.text[(cells.text != "").any(axis=1)]
    if text.empty:
        raise DataError("it is empty.")
    top = _header_row(text.head(_ROWS_SEARCHED)) if header is None else header - 1
    if top not in text.index:
        raise DataError(
            f"row {header} is empty or beyond its end, so it cannot be the header. Rows count from 1."
        )
    if len(above := text.loc[: top - 1]):
        notes.append(
            f"The column names are in row {top + 1}; the rows above, from {_quote(above.iloc[0])}, were skipped."
        )
    names, body = text.loc[top], text.loc[top + 1 :]
    if (again := (body == names).all(axis=1)).any():
        notes.append(
            f"The column names are repeated in {_rows(body.index[again])}; the repeats were skipped."
        )
        body = body[~again]
    body = _without_footer(_without_units(body, notes), notes)
    if body.empty:
        raise DataError(f"it has no data below the column names in row {top + 1}.")
    if empty := pd.RangeIndex(top + 1, body.index[-1]).difference(text.index).tolist():
        notes.append(f"Empty rows were skipped: {_rows(pd.Index(empty))}.")
    if cells.lengths is not None:
        _check_lengths(body, cells.lengths, top, int(np.flatnonzero(names != "")[-1]) + 1, notes)

    kept = [j for j in body if names[j] or (body[j] != "").any()]
    if unnamed := [f"column {j + 1}" for j in kept if not names[j]]:
        notes.append(f"Columns without a name were named {listing(unnamed)}.")
    return [" ".join(names[j].split()) or f"column {j + 1}" for j in kept], body[kept]


def _header_row(head: pd.DataFrame) -> int:
    """The first row that spans most of the table, unless a fuller row of names comes before any data."""
    filled, figure = (head != "").to_numpy(), _figures(head).to_numpy()
    words = filled & ~figure & ~head.isin(MISSING).to_numpy()
    count = filled.sum(1)
    first = int(np.argmax(count > count.max() / 2))
    numeric = figure[first + 1 :].sum(0) > words[first + 1 :].sum(0)
    like_data = numeric.any() and (figure[first] == numeric).all()
    if like_data and first and count[first - 1] > 1 and not figure[first - 1].any():
        return int(head.index[first - 1])  # a header that leaves most columns without a name
    fuller = first + int(np.argmax(count[first:] > count[first]))
    # Between the two may lie only details such as 'Exported, 2024-05-01'.
    if fuller > first and (fuller == first + 1 or count[first] <= 2) and not figure[fuller].any():
        numeric = figure[fuller + 1 :].sum(0) > words[fuller + 1 :].sum(0)
        if (words[fuller] & numeric).any():
            return int(head.index[fuller])
    return int(head.index[first])


def _without_units(body: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop a first row that has nothing but words, each over a column of numbers."""
    if len(body) < 3:
        return body
    given = body.head(_ROWS_SEARCHED).loc[:, body.iloc[0] != ""]
    figure, missing = _figures(given), given.isin(MISSING)
    if (figure | missing).iloc[0].any() or not ((figure | missing).iloc[1:].all() & figure.any()).all():
        return body
    notes.append(f"Row {body.index[0] + 1}, {listing(given.iloc[0], 4)}, was skipped as a row of units.")
    return body.iloc[1:]


def _without_footer(body: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop the last rows that are footnotes or totals."""
    skipped = []
    while len(body) > 1:
        last, rest = body.iloc[-1], body.iloc[:-1]
        given = last[last != ""]
        label, beside = given.iloc[0], rest[given.index[0]]
        if re.fullmatch(_FIGURE, label) or label in MISSING or (beside == label).any():
            break
        if _SUMMARY.fullmatch(label):
            # 'Total' can be a level too, as of a resection.
            alone = beside.tail(_ROWS_SEARCHED).head(-3).str.fullmatch(_FIGURE).all() and len(rest) > 3
            if not (alone or any(_sums_up(cell, rest[j]) for j, cell in given.items())):
                break
        elif len(given) > 1 or body.shape[1] == 1 or not _is_note(label, body.index[-1] - body.index[-2] > 1):
            break
        skipped.append(f"Row {body.index[-1] + 1}, {_quote(last)}, was skipped as a total or a note.")
        body = rest
    notes += reversed(skipped)
    return body


def _is_note(text: str, after_gap: bool) -> bool:
    return after_gap or len(text.split()) > 2 or text.startswith(("#", "*", "`")) or ": " in text


def _sums_up(cell: str, above: pd.Series) -> bool:
    """Whether a cell is the sum of its column, however the decimals are marked."""
    values = pd.to_numeric(pd.concat([above, pd.Series([cell])]).str.replace(",", "."), errors="coerce")
    total, parts = values.iloc[-1], values.iloc[:-1]
    return bool((parts.fillna(0) != 0).sum() > 1 and np.isclose(parts.sum(), total, rtol=1e-4, atol=0))


def _check_lengths(body: pd.DataFrame, lengths: Array, top: int, named: int, notes: list[str]) -> None:
    """A separator inside a value moves every later value into the wrong column."""
    length = lengths[body.index]
    usual = max(lengths[top], np.median(length))  # every row of data may end with a separator
    spills = (length > usual) | (body.iloc[:, lengths[top] :] != "").any(axis=1).to_numpy()
    if spills.any():
        row = body.index[spills.argmax()]
        raise DataError(
            f"row {row + 1} has {lengths[row]} values, but the header in row {top + 1} has {lengths[top]}. Put "
            "quotes around a value that holds the separator, and give every column a name. If the header or "
            "the separator is another, use header= (--header) or separator= (--separator)."
        )
    if (short := length < named).any():
        notes.append(f"Cells lacking at the end of {_rows(body.index[short])} were read as missing.")


def _figures(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.apply(lambda values: values.str.fullmatch(_FIGURE))


def _rows(index: pd.Index) -> str:
    return f"{'row' if len(index) == 1 else 'rows'} {listing(index + 1, 6)}"


def _quote(row: pd.Series) -> str:
    first = " ".join(row[row != ""].iloc[0].split())
    return f"'{first[:60]}...'" if len(first) > 60 else f"'{first}'"
