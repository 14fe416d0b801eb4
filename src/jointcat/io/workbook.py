"""A sheet of an Excel or OpenDocument workbook to cells."""

from datetime import date
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from jointcat.errors import DataError, listing
from jointcat.io import sheet_xml
from jointcat.io.dtypes import TEXT
from jointcat.io.grid import Cells
from jointcat.io.sheet_xml import Place
from jointcat.io.spelling import BLANK, UNCALCULATED, fold

_DIGITS_KEPT = 1e15


def workbook_cells(path: Path, sheet: str | None, notes: list[str]) -> Cells:
    """The named sheet, or the only visible one that holds a table."""
    try:
        rows, uncalculated, merged = _contents(path, sheet, notes)
    except (CalamineError, BadZipFile, KeyError, ParseError) as error:
        raise DataError(f"it is not a workbook that can be opened ({error}).") from error
    # Formulas without a value may lie beyond the cells that have one.
    height, width = np.max([(len(rows) - 1, len(rows[0]) - 1), *uncalculated], axis=0) + 1
    values = np.full((height, width), "", object)
    values[: len(rows), : len(rows[0])] = rows
    for place in uncalculated:
        values[place] = UNCALCULATED
    if uncalculated:
        notes.append(
            f"Formulas without a stored value were read as {UNCALCULATED} ({len(uncalculated)} in all)."
        )

    merged = [((top, left), last) for (top, left), last in merged if top < height and left < width]
    # A cell merged over several rows, such as a patient's id, belongs to each of them.
    tall = [(top, bottom, left) for (top, left), (bottom, _) in merged if top < bottom]
    for top, bottom, left in tall:
        values[top : bottom + 1, left] = values[top, left]
    if tall:
        notes.append(
            f"Cells merged over several rows were read as the value of each row ({len(tall)} in all)."
        )
    spans = [
        (i, left, right)
        for (top, left), (bottom, right) in merged
        if left < right
        for i in range(top, bottom + 1)
    ]
    stored = np.array([[type(cell) in (int, float) for cell in row] for row in values])
    for i, left, right in spans:
        stored[i : i + 1, left : right + 1] = stored[i : i + 1, [left]]
    return Cells(pd.DataFrame([[_text(cell) for cell in row] for row in values], dtype=TEXT), stored, spans)


def _contents(
    path: Path, sheet: str | None, notes: list[str]
) -> tuple[list[list[Any]], list[Place], list[tuple[Place, Place]]]:
    """The sheet's values, its formulas that have none, and its merged ranges."""
    parts: list[str] = []
    if is_zipfile(path):
        with ZipFile(path) as archive:
            parts = archive.namelist()
    open_document = "content.xml" in parts
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        chosen = _chosen(book, sheet, notes, merges=not open_document)
    rows: list[list[Any]] = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    if not open_document and "xl/workbook.xml" not in parts:
        return rows, [], chosen.merged_cell_ranges
    with ZipFile(path) as archive:
        if open_document:
            return rows, *sheet_xml.open_document(archive, chosen.name)
        return rows, sheet_xml.excel_uncalculated(archive, chosen.name), chosen.merged_cell_ranges


def _chosen(book: CalamineWorkbook, sheet: str | None, notes: list[str], *, merges: bool) -> CalamineSheet:
    sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    names = [s.name for s in sheets]
    if sheet is None:
        wanted = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
    elif not (wanted := [name for name in names if fold(name) == fold(sheet)]):
        raise DataError(f"it has no sheet named '{sheet}'. Its sheets are {listing(names, 40)}.")
    found = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in wanted]
    tables = [s for s in found if s.width > 1 and s.height > 1] or [s for s in found if s.width]
    if not tables:
        raise DataError("it is empty." if sheet is None else f"the sheet '{sheet}' is empty.")
    if len(tables) > 1:
        raise DataError(
            f"several sheets hold data: {listing([s.name for s in tables], 40)}. Choose one with sheet= (--sheet)."
        )
    if len(names) > 1:
        notes.append(f"The sheet '{tables[0].name}' was read, of the workbook's {len(names)}.")
    return tables[0]


def _text(cell: Any) -> str:
    """A cell as a CSV file would hold it, so that both are read by the same rules."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        if abs(cell) >= _DIGITS_KEPT and float(f"{cell:.15g}") == cell:
            return f"{cell:.14E}"
        return str(int(cell)) if float(cell).is_integer() else repr(cell)
    return cell.isoformat() if isinstance(cell, date) else str(cell).strip(BLANK)
