"""CSV and TSV files to cells."""

import csv
import io
from itertools import islice, zip_longest
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pandas as pd

from jointcat.data.files.layout import Cells
from jointcat.data.spelling import BLANK
from jointcat.errors import DataError

# Among all encodings, detectors mistake Windows-1252 for its neighbours and garble accents.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_LINES = 300
_CHUNK_ROWS = 50_000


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

    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    chunks, lengths = [], list[int]()
    try:
        # The garbage collector would search every row that is a list, again and again.
        while rows := list(islice(map(tuple, reader), _CHUNK_ROWS)):
            lengths += map(len, rows)
            fields = zip_longest([""], *rows, fillvalue="")
            chunks.append(pd.DataFrame({j: pd.array(field[1:], "str") for j, field in enumerate(fields)}))
    except csv.Error as error:
        raise DataError(
            f"a quotation mark at or above line {reader.line_num} has no partner ({error})."
        ) from error
    if not chunks:
        raise DataError("it is empty.")
    text = pd.concat(chunks, ignore_index=True).fillna("").apply(lambda cells: cells.str.strip(BLANK))
    return Cells(text, lengths=np.array(lengths), point=separator == ",")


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
