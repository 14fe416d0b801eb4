"""Where the table lies among a sheet's cells. A row below the header is skipped only if it cannot be data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.errors import DataError, listing
from jointcat.io.spelling import MISSING

_ROWS_SEARCHED = 100
_MOST_LEVELS = 10
_FIGURE = "[-+\u2212]?[.,]?[0-9][-+0-9.,:/ eET\xa0\u202f]*"
"""A number or a date, however it is written."""
_SUMMARY = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
_IMPORT_ID = r"""\{\s*["']ImportId["']\s*:"""
_NO_HEADER = "If the file has no header, read it with header=False (--no-header)."


@dataclass(frozen=True)
class Cells:
    """A file's cells as stripped text, by row and column from 0."""

    text: pd.DataFrame
    stored: Array | None = None
    """Which cells a workbook holds as numbers, so that their point is surely a decimal mark."""
    spans: Sequence[tuple[int, int, int]] = ()
    """The row, and the first and last column, of each cell that a workbook merges across columns."""
    lengths: Array | None = None
    """The number of fields in each row of a text file."""
    separator: str | None = None


def table(
    cells: Cells, header: int | None, notes: list[str]
) -> tuple[list[str], pd.DataFrame, dict[str, str]]:
    """The column names, the cells of the data under their row and column numbers, and any labels of the columns."""
    questions: dict[int, str] = {}
    text = cells.text[(cells.text != "").any(axis=1)]
    if text.empty:
        raise DataError("it is empty.")
    if header is False:
        top, body = int(text.index[0]), text
        names = pd.Series([str(j + 1) if (text[j] != "").any() else "" for j in text])
    else:
        top = _header(text, header, notes)
        names, body = text.loc[top], text.loc[top + 1 :]
        body, questions = _without_qualtrics(body, notes)
        body = _without_units(_without_repeats(body, names, notes), notes)
    body = _without_total(_without_footnotes(body, cells, notes), names, notes)
    if body.empty:
        raise DataError(f"it has no data below the column names in row {top + 1}.")
    if empty := pd.RangeIndex(top + 1, body.index[-1]).difference(text.index).tolist():
        notes.append(f"Empty rows were skipped: {_rows(empty)}.")
    if cells.lengths is not None:
        _check_lengths(body, cells, top, int(np.flatnonzero(names != "")[-1]) + 1, notes)
    body = _spread(body, cells.spans, notes)

    kept = [j for j in body if names[j] or (body[j] != "").any()]
    if unnamed := [f"column {j + 1}" for j in kept if not names[j]]:
        notes.append(f"Columns without a name were named {listing(unnamed)}.")
    titles = {j: " ".join(names[j].split()) or f"column {j + 1}" for j in kept}
    return list(titles.values()), body[kept], {titles[j]: text for j, text in questions.items()}


def _header(text: pd.DataFrame, given: int | None, notes: list[str]) -> int:
    """The row of the column names."""
    top = _likeliest_header(text.head(_ROWS_SEARCHED)) if given is None else given - 1
    if top not in text.index:
        raise DataError(
            f"row {given} is empty or beyond its end, so it cannot be the header. Rows count from 1."
        )
    if len(above := text.loc[: top - 1]):
        notes.append(
            f"The column names are in row {top + 1}; the rows above, from {_quote(above.iloc[0])}, were skipped."
        )
    names = text.loc[top]
    figures = names[names.str.fullmatch(_FIGURE)]
    row, only = f"row {top + 1}, {listing(names, 4)},", len(figures) == len(names)
    if given is None and only and (len(above) or not names.is_unique):
        raise DataError(
            f"{row} holds only numbers. {_NO_HEADER} If it has one, give its row with header= (--header)."
        )
    if given is None and (only or (text.loc[top + 1 :, figures.index] == figures).any(axis=None)):
        notes.append(f"The column names were taken from {row} which could be data. {_NO_HEADER}")
    return top


def _likeliest_header(head: pd.DataFrame) -> int:
    """The first row that spans most of the table, unless a fuller row of names comes before any data."""
    filled, figure = (head != "").to_numpy(), head.apply(lambda v: v.str.fullmatch(_FIGURE)).to_numpy()
    words = filled & ~figure & ~head.isin(MISSING).to_numpy()
    count = filled.sum(1)

    def numeric_below(row: int) -> Array:
        result: Array = figure[row + 1 :].sum(0) > words[row + 1 :].sum(0)
        return result

    first = int(np.argmax(count > count.max() / 2))
    like_data = figure[first].any() and (figure[first] == numeric_below(first)).all()
    if like_data and first > 0:
        leftmost = np.argmax(filled.any(0))
        like_title = count[first - 1] == 1 and filled[first - 1, leftmost]
        if not like_title and not figure[first - 1].any():
            return int(head.index[first - 1])  # a header that leaves most columns without a name
    fuller = first + int(np.argmax(count[first:] > count[first]))
    # Between the two may lie only details such as 'Exported, 2024-05-01'.
    near = fuller == first + 1 or (fuller > first and count[first] <= 2)
    if near and not figure[fuller].any() and (words[fuller] & numeric_below(fuller)).any():
        return int(head.index[fuller])
    return int(head.index[first])


def _without_qualtrics(body: pd.DataFrame, notes: list[str]) -> tuple[pd.DataFrame, dict[int, str]]:
    """Drop the row of ImportIds that marks a Qualtrics export, and the questions above it, which are returned."""
    marked = body
    for j in body:
        marked = marked[(marked[j] == "") | marked[j].str.match(_IMPORT_ID)]
        if marked.empty:
            return body, {}
    skipped, questions = body.index.isin(marked.index), {}
    if not skipped[:2].any():
        raise DataError(
            f"row {marked.index[0] + 1} is a heading of a Qualtrics export, but lies among the data, as its row of "
            "questions may. Delete both, or put them back below the column names."
        )
    if not skipped[0]:
        skipped[0] = True
        skipped[1:-1] |= skipped[2:] & (body.iloc[1:-1, 0] == body.iat[0, 0]).to_numpy()  # joined exports
        questions = {j: " ".join(text.split()) for j, text in body.iloc[0].items() if text}
    doubt = "" if questions else " If its row of questions was sorted in among the data, delete that row."
    notes.append(f"The headings of a Qualtrics export, in {_rows(body.index[skipped])}, were skipped.{doubt}")
    return body[~skipped], questions


def _without_repeats(body: pd.DataFrame, names: pd.Series, notes: list[str]) -> pd.DataFrame:
    """Drop the header's repeats, which joined files have. But raters named 1 and 2 can give the grades 1 and 2."""
    again = (body == names).all(axis=1)
    if not again.any():
        return body
    rest, rows = body[~again], _rows(body.index[again])
    words = names[~names.str.fullmatch(_FIGURE) & ~names.isin(MISSING)]
    over_numbers = any(_all_figures(rest[j]) for j in words.index)
    never_values = len(names) > 1 and len(words) > 0 and not rest.isin(words.tolist()).any(axis=None)
    if over_numbers or never_values:
        notes.append(f"The column names are repeated in {rows}; the repeats were skipped.")
        return rest
    notes.append(f"The values in {rows} equal the column names, and were kept as data.")
    return body


def _without_units(body: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop a first row such as '(mg), -, (years)'. Without the brackets, its words could be 'refused, unknown'."""
    if len(body) < 2:
        return body
    row = body.index[0] + 1
    given = body.iloc[0][~body.iloc[0].isin(MISSING)]
    below = body.iloc[1:_ROWS_SEARCHED]
    if (
        given.empty
        or given.str.fullmatch(_FIGURE).any()
        or not all(_all_figures(below[j]) for j in given.index)
    ):
        return body
    if given.str.fullmatch(r"(?:[(\[].*[)\]]|[-%$€£¥]+)").all():
        notes.append(f"Row {row}, {listing(given, 4)}, was skipped as a row of units.")
        return body.iloc[1:]
    notes.append(
        f"Row {row}, {listing(given, 4)}, has words above numbers, and was kept. If it is a row of units, "
        "delete it or name its words in missing= (--missing)."
    )
    return body


def _without_footnotes(body: pd.DataFrame, cells: Cells, notes: list[str]) -> pd.DataFrame:
    """Drop the last rows that hold one phrase each, and that their place shows to be no part of the table."""
    wide = np.flatnonzero((body != "").sum(axis=1) > 1)
    if not len(wide):
        return body
    data, end = body.iloc[: wide[-1] + 1], len(body)
    while end > len(data):
        row, given = body.index[end - 1], body.iloc[end - 1][body.iloc[end - 1] != ""]
        text, above = given.iloc[0], data[given.index[0]]
        after_gap = row - data.index[-1] > end - len(data)
        marked = text.startswith(("#", "*", "`")) or ": " in text
        phrase = marked or len(text.split()) > 2
        apart = (
            after_gap
            or _all_figures(above)
            or (marked and cells.lengths is not None and cells.lengths[row] == 1)
        )
        if not (phrase and apart) or re.fullmatch(_FIGURE, text) or (above == text).any():
            break
        end -= 1
    notes += [f"Row {i + 1}, {_quote(row)}, was skipped as a note." for i, row in body.iloc[end:].iterrows()]
    return body.iloc[:end]


def _without_total(body: pd.DataFrame, names: pd.Series, notes: list[str]) -> pd.DataFrame:
    """Drop the last rows of totals or means. 'Total' can be a level too, as of a resection."""
    summaries: list[pd.Series] = []
    for _, row in body.iloc[:0:-1].head(_MOST_LEVELS).iterrows():
        given = row[row != ""]
        if not _SUMMARY.fullmatch(given.iloc[0]) or (body[given.index[0]] == given.iloc[0]).sum() > 1:
            break
        summaries.insert(0, given)
    data = body.iloc[: len(body) - len(summaries)]
    certain = []
    for given in summaries:
        label, above = given.iloc[0], data[given.index[0]]
        sums = any(_sums_up(cell, data[j]) for j, cell in given.iloc[1:].items())
        below_ids = above.nunique() > _MOST_LEVELS and above[above != ""].str.contains("[0-9]").all()
        margin = (names.str.lower() == label.lower()).any()
        if below_ids or (sums and (margin or _all_figures(above))):
            certain.append(given.name)
            notes.append(f"Row {given.name + 1}, '{label}', was skipped as a summary of the rows above.")
        elif sums or _all_figures(above):
            raise DataError(
                f"row {given.name + 1}, '{label}', could be data or a summary of the rows above. Delete it if it "
                "is a summary, or move it up if it is data."
            )
        else:
            notes.append(f"Row {given.name + 1}, '{label}', was kept as data.")
    return body.drop(index=certain) if certain else body


def _sums_up(cell: str, above: pd.Series) -> bool:
    """Whether a cell is the sum of its column or, rounded, its fractional mean, however the decimals are marked."""
    text = pd.concat([above, pd.Series([cell])]).astype(object).str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce")
    total, parts = values.iloc[-1], values.iloc[:-1]
    is_sum = np.isclose(parts.sum(), total, rtol=1e-4, atol=0)
    is_mean = total % 1 > 0 and np.isclose(parts.mean(), total, rtol=0, atol=0.05)
    return bool((parts.fillna(0) != 0).sum() > 1 and (is_sum or is_mean))


def _check_lengths(body: pd.DataFrame, cells: Cells, top: int, named: int, notes: list[str]) -> None:
    """A separator inside a value moves every later value into the wrong column."""
    assert cells.lengths is not None
    length, width = cells.lengths[body.index], cells.lengths[top]
    usual = max(width, np.median(length))  # every row of data may end with a separator
    wrong = (length > usual) | (body.iloc[:, width:] != "").any(axis=1).to_numpy()
    short = length < named
    mend = "Put quotes around a value that holds the separator, and give every column a name."
    if cells.separator == " ":
        wrong |= short  # between spaces, an empty cell leaves no trace of where it was
        mend = "Put quotes around a value that holds a space, and write a missing one as NA."
    if wrong.any():
        row = body.index[wrong.argmax()]
        raise DataError(
            f"row {row + 1} has {cells.lengths[row]} values, but row {top + 1} has {width}. {mend} If the header "
            "or the separator is another, use header= (--header) or separator= (--separator)."
        )
    if short.any():
        notes.append(f"Cells lacking at the end of {_rows(body.index[short])} were read as missing.")


def _spread(body: pd.DataFrame, spans: Sequence[tuple[int, int, int]], notes: list[str]) -> pd.DataFrame:
    """A cell of data merged across columns, such as one grade for both eyes, belongs to each of them."""
    inside = [(row, first, last) for row, first, last in spans if row in body.index and body.at[row, first]]
    if not inside:
        return body
    values = body.to_numpy(object)
    for row, first, last in inside:
        values[body.index.get_loc(row), first : last + 1] = body.at[row, first]
    rows = _rows(sorted({row for row, _, _ in inside}))
    notes.append(f"Cells merged across columns, in {rows}, were read as the value of each column.")
    return pd.DataFrame(values, body.index).astype(body.dtypes)


def _all_figures(values: pd.Series) -> bool:
    given = values[~values.isin(MISSING)]
    return bool(len(given) and given.str.fullmatch(_FIGURE).all())


def _rows(index: Sequence[int]) -> str:
    return f"{'row' if len(index) == 1 else 'rows'} {listing((i + 1 for i in index), 6)}"


def _quote(row: pd.Series) -> str:
    first = " ".join(row[row != ""].iloc[0].split())
    return f"'{first[:60]}...'" if len(first) > 60 else f"'{first}'"
