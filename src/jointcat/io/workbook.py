"""A sheet of an Excel or OpenDocument workbook to cells."""

from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from jointcat.errors import DataError, listing
from jointcat.io.grid import Cells
from jointcat.io.spelling import BLANK, fold

_DIGITS_KEPT = 1e15


def workbook_cells(path: Path, sheet: str | None, notes: list[str]) -> Cells:
    """The named sheet, or the only visible one that holds a table."""
    merges = path.suffix.lower() != ".ods"  # the library has none for OpenDocument
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            names = [s.name for s in sheets]
            if sheet is None:
                wanted = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
            elif not (wanted := [name for name in names if fold(name) == fold(sheet)]):
                raise DataError(f"it has no sheet named '{sheet}'. Its sheets are {listing(names, 40)}.")
            found = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in wanted]
    except CalamineError as error:
        raise DataError(f"it is not a workbook that can be opened ({error}).") from error
    tables = [s for s in found if s.width > 1 and s.height > 1] or [s for s in found if s.width]
    if not tables:
        raise DataError("it is empty." if sheet is None else f"the sheet '{sheet}' is empty.")
    if len(tables) > 1:
        raise DataError(
            f"several sheets hold data: {listing([s.name for s in tables], 40)}. Choose one with sheet= (--sheet)."
        )
    if len(names) > 1:
        notes.append(f"The sheet '{tables[0].name}' was read, of the workbook's {len(names)}.")
    rows: list[list[Any]] = tables[0].to_python(skip_empty_area=False, preserve_errors=True)
    if merges:
        _unmerge(rows, tables[0].merged_cell_ranges or [], notes)
    text = pd.DataFrame([[_text(cell) for cell in row] for row in rows], dtype="str")
    return Cells(text, stored=np.array([[type(cell) in (int, float) for cell in row] for row in rows]))


def _unmerge(rows: list[list[Any]], ranges: list[Any], notes: list[str]) -> None:
    """A cell merged over several rows, such as a patient's id, belongs to each of them."""
    tall = [
        (top, bottom, j)
        for (top, j), (bottom, _) in ranges
        if top < bottom and top < len(rows) and j < len(rows[0])
    ]
    for top, bottom, j in tall:
        for row in rows[top + 1 : bottom + 1]:
            row[j] = rows[top][j]
    if tall:
        notes.append(
            f"Cells merged over several rows were read as the value of each row ({len(tall)} in all)."
        )


def _text(cell: Any) -> str:
    """A cell as a CSV file would hold it, so that both are read by the same rules."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        if abs(cell) >= _DIGITS_KEPT and float(f"{cell:.15g}") == cell:
            return f"{cell:.14E}"
        return str(int(cell)) if float(cell).is_integer() else repr(cell)
    return cell.isoformat() if isinstance(cell, date) else str(cell).strip(BLANK)
