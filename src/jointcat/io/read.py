"""`jointcat.read`: its options, and the reader for each kind of file."""

from numbers import Integral
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Literal

import pandas as pd

from jointcat.errors import DataError
from jointcat.io.dates import ORDERS
from jointcat.io.grid import Cells, table
from jointcat.io.labelled import READERS, read_labelled
from jointcat.io.missing import Missing, blanked, by_column, with_labels
from jointcat.io.numerals import MARKS
from jointcat.io.values import typed

_KINDS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "a workbook"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys(READERS, "Stata, SPSS or SAS"),
    **dict.fromkeys((".rds", ".rdata", ".rda"), "R's files"),
}
_OPTIONS = {
    "text": ("header", "separator", "decimal", "dates", "encoding"),
    "a workbook": ("sheet", "header", "decimal", "dates"),
    "Parquet": (),
    "Stata, SPSS or SAS": ("catalog",),
    "R's files": ("sheet",),
}


def read(
    path: str | PathLike[str],
    *,
    sheet: str | None = None,
    header: int | Literal[False] | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    missing: Missing = None,
    not_missing: Missing = None,
    encoding: str | None = None,
    labels: bool = True,
    catalog: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Read a text file, a workbook, or a Parquet, R, Stata, SPSS or SAS file.

    Most files need no option. A column left in doubt stays text, and a model that uses it names the option
    that settles it. A row that could be data is never dropped.

    Parameters
    ----------
    path : str or path
        The file, whose extension gives its kind. Text may be packed as ``.gz``, ``.bz2`` or ``.xz``.
    sheet : str, optional
        The name of a workbook's sheet, or of a data frame in an R file. By default, the only visible one that
        holds a table.
    header : int or False, optional
        The row of the column names, from 1. By default it is found below any titles. ``False`` says that there
        is none, and names the columns ``"1"``, ``"2"``, ...
    separator : str, optional
        What separates the values of a text file: one character, ``"tab"`` or ``"space"``.
    decimal : {".", ","}, optional
        The decimal mark, where the file's own numbers do not show it.
    dates : {"day-first", "month-first"}, optional
        How to read ``01/02/2024``, where the file's own dates do not show it.
    missing : str, number, list or dict, optional
        Further codes for missing, for all columns or by column: ``{"age": 999}``. An empty cell, ``NA``,
        ``NaN`` and ``.`` are missing anyway, and so is ``n/a`` among numbers.
    not_missing : str, list or dict, optional
        Text that is a label though it looks missing, for all columns or by column: ``{"region": "NA"}``. Such a
        column becomes a categorical.
    encoding : str, optional
        The encoding of a text file that is in neither UTF-8, UTF-16 nor Windows-1252.
    labels : bool
        Whether the value labels of Stata, SPSS, SAS or R's haven are read, as ordered categories, in place of codes.
    catalog : str or path, optional
        The file of a SAS data set's value labels. By default, a catalog beside it with its name or ``formats``.

    Returns
    -------
    pandas.DataFrame
        Its ``attrs["reading"]`` says in sentences what was skipped or changed, and a model's summary repeats
        those that concern it. ``attrs["source"]`` is the file's name, and ``attrs["labels"]`` maps the columns
        to their variable labels, or to the questions of a Qualtrics export.

    Raises
    ------
    DataError
        If the file cannot be read, or could be read in two ways.

    Examples
    --------
    >>> from pathlib import Path
    >>> import jointcat as jc
    >>> _ = Path("eyes.csv").write_text("id;age;right;left\\n1;61,5;0;1\\n2;999;2;2\\n")
    >>> eyes = jc.read("eyes.csv", missing={"age": 999})
    >>> eyes["age"].tolist()
    [61.5, nan]
    >>> eyes.attrs["reading"][0]
    "In 'age', '999' was read as missing (1 in all)."
    """
    if not isinstance(path, str | PathLike):
        raise DataError(f"read takes the path of a file, not {type(path).__name__}.")
    file, notes = Path(expanduser(path)), list[str]()
    kind = _KINDS.get(file.suffix.lower(), "text")
    options: dict[str, object] = {
        "sheet": sheet,
        "header": header,
        "separator": separator,
        "decimal": decimal,
        "dates": dates,
        "encoding": encoding,
        "catalog": catalog,
    }
    try:
        _check(options, kind)
        if not isinstance(labels, bool):
            raise DataError(f"labels must be True or False, not {labels!r}.")
        if not file.stat().st_size and file.is_file():
            raise DataError("it is empty.")
        if kind in ("text", "a workbook"):
            cells = _cells(file, kind, sheet, encoding, separator, notes)
            names, body, questions = table(cells, header, notes)
            text = body.set_axis(names, axis=1)
            text = with_labels(blanked(text, by_column(text, missing), notes), by_column(text, not_missing))
            frame = typed(names, text.set_axis(body.columns, axis=1), cells, decimal, dates, notes)
            if questions:
                frame.attrs["labels"] = questions
        else:
            frame = _stored(file, kind, sheet, catalog, missing, notes, labels=labels)
            frame = with_labels(frame, by_column(frame, not_missing))
    except (OSError, DataError) as error:
        raise DataError(f"Cannot read '{path}': {getattr(error, 'strerror', None) or error}") from error
    # pandas saves attrs into Parquet files and pickles, so they hold no folder.
    frame.attrs |= {"reading": tuple(notes), "source": file.name}
    return frame


def _check(options: dict[str, object], kind: str) -> None:
    for name, value in options.items():
        if value is not None and name not in _OPTIONS[kind]:
            raise DataError(f"the option {name} does not apply to {kind}.")
    for name in ("separator", "decimal", "dates", "encoding"):
        if not isinstance(options[name], str | None):
            raise DataError(f"{name} must be text, not {options[name]!r}.")
    for name, allowed in (("decimal", MARKS), ("dates", ORDERS)):
        if options[name] not in (None, *allowed):
            raise DataError(f"{name} must be '{allowed[0]}' or '{allowed[1]}', not {options[name]!r}.")
    if not isinstance(options["catalog"], str | PathLike | None):
        raise DataError(f"catalog must be the path of a file, not {options['catalog']!r}.")
    if not isinstance(options["header"], Integral | None):
        raise DataError("header must be the number of the row that holds the column names, from 1, or False.")


def _cells(
    file: Path, kind: str, sheet: str | None, encoding: str | None, separator: str | None, notes: list[str]
) -> Cells:
    if kind == "text":
        from jointcat.io.delimited import delimited_cells

        return delimited_cells(file, encoding, separator, notes)
    from jointcat.io.workbook import workbook_cells

    return workbook_cells(file, sheet, notes)


def _stored(
    file: Path,
    kind: str,
    sheet: str | None,
    catalog: str | PathLike[str] | None,
    missing: Missing,
    notes: list[str],
    *,
    labels: bool,
) -> pd.DataFrame:
    """A file that holds the types of its columns."""
    if kind == "R's files":
        from jointcat.io.r_data import read_r

        return read_r(file, sheet, missing, notes, labels=labels)
    if kind != "Parquet":
        return read_labelled(
            file, Path(expanduser(catalog)) if catalog else None, missing, notes, labels=labels
        )
    from jointcat.io.parquet import read_parquet

    frame = read_parquet(file)
    return blanked(frame, by_column(frame, missing), notes)
