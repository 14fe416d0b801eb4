"""CSV and TSV files to cells."""

import csv
import io
from itertools import islice
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa

from jointcat.arrays import Array
from jointcat.errors import DataError
from jointcat.io.grid import Cells
from jointcat.io.spelling import BLANK

# Among all encodings, detectors mistake Windows-1252 for its neighbours and garble accents.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_LINES = 300
_CHUNK_FIELDS = 20_000


def delimited_cells(path: Path, encoding: str | None, separator: str | None, notes: list[str]) -> Cells:
    """Every cell as text."""
    lines = io.StringIO(_decoded(path.read_bytes(), encoding, notes), newline="")
    if separator is None:
        sample = "".join(islice(lines, _SAMPLE_LINES)).replace("\0", "")
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"]) if sample else None
        if sample and dialect is None:
            raise DataError("its separator is not clear. Give it with separator= (--separator).")
        separator = (dialect and dialect.delimiter) or ","
        lines.seek(0)
    separator = "\t" if separator in ("tab", r"\t") else separator
    if len(separator) != 1 or separator in '"\r\n':
        raise DataError(f"the separator must be one character or 'tab', not {separator!r}.")

    fields, lengths = _fields(lines, separator)
    if not lengths.any():
        raise DataError("it is empty.")
    cells = fields.str.strip(BLANK).array
    starts = np.cumsum(lengths) - lengths + 1
    text = pd.DataFrame({j: cells.take(np.where(j < lengths, starts + j, 0)) for j in range(lengths.max())})
    return Cells(text, lengths=lengths, point=separator == ",")


def _fields(lines: io.StringIO, separator: str) -> tuple[pd.Series, Array]:
    """An empty field to fill short rows, then all others row after row; and the number in each row."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    chunks, fields, lengths = [], [""], []
    try:
        for row in reader:
            fields += row
            lengths.append(len(row))
            if len(fields) > _CHUNK_FIELDS:
                chunks.append(pa.array(fields, pa.large_string()))
                fields = []
    except csv.Error as error:
        raise DataError(
            f"a quotation mark at or above line {reader.line_num} has no partner ({error})."
        ) from error
    whole = pa.concat_arrays([*chunks, pa.array(fields, pa.large_string())])
    return pd.Series(whole, dtype="str"), np.array(lengths)


def _decoded(data: bytes, encoding: str | None, notes: list[str]) -> str:
    encoding = (
        encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise DataError("it is not text. Save it as CSV, or give it its right extension, such as .xlsx.")
    try:
        text = data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise DataError(
            f"it is not {encoding} text. Name its encoding with encoding= (--encoding)."
        ) from error
    if not encoding.lower().startswith("utf") and not text.isascii():
        notes.append(f"The text was read as {encoding}.")
    return text.removeprefix("\ufeff")
