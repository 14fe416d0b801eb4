"""Files to frames."""

from numbers import Integral
from os import PathLike
from pathlib import Path

import pandas as pd

from jointcat.errors import DataError
from jointcat.io.dates import ORDERS
from jointcat.io.grid import Cells, table
from jointcat.io.labelled import READERS, read_labelled
from jointcat.io.missing import Missing, blanked
from jointcat.io.numerals import MARKS
from jointcat.io.values import typed

_KINDS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "a workbook"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys(READERS, "Stata, SPSS or SAS"),
}
_OPTIONS = {
    "text": ("header", "separator", "decimal", "dates", "encoding"),
    "a workbook": ("sheet", "header", "decimal", "dates"),
    "Parquet": (),
    "Stata, SPSS or SAS": ("catalog",),
}


def read(
    path: str | PathLike[str],
    *,
    sheet: str | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    missing: Missing = None,
    encoding: str | None = None,
    labels: bool = True,
    catalog: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file.

    Missing is an empty cell, `NA`, `NaN` or `.`; `None` is a label. `missing` adds codes, as a list or by
    column: `{"age": 999}`. What was skipped or changed is in `attrs["reading"]`, as sentences, and the
    file's path in `attrs["source"]`.

    The other options settle what a file leaves open: the name of the `sheet`; the `header`'s row, from 1;
    the `separator`; the `decimal` mark, "." or ","; `dates`, "day-first" or "month-first"; and the
    `encoding`. A column left in doubt stays text, and a model that uses it names the option.
    `labels=False` reads codes in place of value labels, and `catalog` is the file of a SAS data set's labels.
    """
    if not isinstance(path, str | PathLike):
        raise DataError(f"read takes the path of a file, not {type(path).__name__}.")
    file, notes = Path(path).expanduser(), list[str]()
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
        if not file.stat().st_size and file.is_file():
            raise DataError("it is empty.")
        if kind == "Parquet":
            frame = blanked(_parquet(file), missing, notes)
        elif kind == "Stata, SPSS or SAS":
            frame = read_labelled(file, Path(catalog) if catalog else None, missing, notes, labels=labels)
        else:
            cells = _cells(file, kind, sheet, encoding, separator, notes)
            names, body = table(cells, header, notes)
            body = blanked(body.set_axis(names, axis=1), missing, notes).set_axis(body.columns, axis=1)
            frame = typed(names, body, cells, decimal, dates, notes)
    except (OSError, DataError) as error:
        raise DataError(f"Cannot read '{path}': {getattr(error, 'strerror', None) or error}") from error
    frame.attrs |= {"reading": tuple(notes), "source": str(file.absolute())}
    return frame


def _check(options: dict[str, object], kind: str) -> None:
    for name, value in options.items():
        if value is not None and name not in _OPTIONS[kind]:
            raise DataError(f"the option {name} does not apply to {kind}.")
    for name, allowed in (("decimal", MARKS), ("dates", ORDERS)):
        if options[name] not in (None, *allowed):
            raise DataError(f"{name} must be '{allowed[0]}' or '{allowed[1]}', not {options[name]!r}.")
    for name in ("separator", "encoding"):
        if not isinstance(options[name], str | None):
            raise DataError(f"{name} must be text, not {options[name]!r}.")
    if not isinstance(options["header"], Integral | None):
        raise DataError("header must be the number of the row that holds the column names, from 1.")


def _cells(
    file: Path, kind: str, sheet: str | None, encoding: str | None, separator: str | None, notes: list[str]
) -> Cells:
    if kind == "text":
        from jointcat.io.delimited import delimited_cells

        return delimited_cells(file, encoding, separator, notes)
    from jointcat.io.workbook import workbook_cells

    return workbook_cells(file, sheet, notes)


def _parquet(file: Path) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with file.open("rb") as opened:
            stored = pq.ParquetFile(opened).read()
        # As floats, whole numbers with a null would merge long ids.
        frame = stored.to_pandas(integer_object_nulls=True)
    except pa.ArrowException as error:
        raise DataError(f"it is not a Parquet file that can be opened ({error})") from error
    for field in stored.schema:
        if field.name not in frame:
            continue
        if pa.types.is_integer(field.type) and frame[field.name].dtype == object:
            frame[field.name] = (
                pd.UInt64Dtype() if field.type == pa.uint64() else pd.Int64Dtype()
            ).__from_arrow__(stored[field.name])
        elif (
            pa.types.is_dictionary(field.type)
            and not field.type.ordered
            and not stored.schema.pandas_metadata
        ):
            # Its categories follow the order of the rows, which must not choose a reference level.
            frame[field.name] = frame[field.name].astype(frame[field.name].cat.categories.dtype)
    return frame.reset_index(drop=not any(name and name not in frame for name in frame.index.names))
