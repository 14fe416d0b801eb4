"""Text files with a separator, such as CSV, to cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jointcat.errors import DataError
from jointcat.io.dtypes import TEXT
from jointcat.io.grid import Cells
from jointcat.io.quoting import outline, trimmed, with_doubled_quotes
from jointcat.io.spelling import BLANK

# Among all encodings, detectors mistake Windows-1252 for its neighbours and garble accents.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_UNPACK: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_SEPARATORS = ",;\t|"
_NAMED = {"tab": "\t", r"\t": "\t", "space": " "}
_SAMPLE_ROWS = 300
_LONGEST_CELL = 2**31 - 1
_CHUNK_ROWS = 500


def delimited_cells(path: Path, encoding: str | None, separator: str | None, notes: list[str]) -> Cells:
    """Every cell as text."""
    text = with_doubled_quotes(_decoded(_unpacked(path), encoding, notes))
    sample = outline(text, _SAMPLE_ROWS)
    separator = _sniffed(sample) if separator is None else _NAMED.get(separator, separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise DataError(f"the separator must be one character, 'tab' or 'space', not {separator!r}.")

    rows = _rows(trimmed(text) if separator == " " else text, separator)
    del text
    lengths = pc.list_value_length(rows).to_numpy()
    if not lengths.any():
        raise DataError("it is empty.")
    fields = pd.Series(pc.list_flatten(rows), dtype=TEXT).str.strip(BLANK).array
    starts = np.cumsum(lengths) - lengths
    columns = [
        fields.take(np.where(j < lengths, starts + j, -1), allow_fill=True) for j in range(lengths.max())
    ]
    cells = Cells(pd.DataFrame(dict(enumerate(columns))).fillna(""), lengths=lengths, separator=separator)
    return _with_row_names(cells, notes) if _has_row_names(cells, sample[-1]) else cells


def _sniffed(sample: list[str]) -> str:
    if not sample:
        return ","
    # Labels hold spaces too, so a space is a candidate only if the first line has no other.
    bare = re.sub('"[^"]*"', "", sample[0])
    spaces = [" "] if " " in bare and not set(bare) & set(_SEPARATORS) else []
    dialect = clevercsv.Sniffer().sniff("".join(sample).replace("\0", ""), delimiters=[*_SEPARATORS, *spaces])
    if dialect is None:
        raise DataError("its separator is not clear. Give it with separator= (--separator).")
    return dialect.delimiter or ","


def _rows(text: str, separator: str) -> pa.ListArray:
    """Each row as a list of fields. pandas would hide short rows, and let a stray quote swallow whole ones."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    kind, chunks = pa.list_(pa.large_string()), []
    usual = csv.field_size_limit(_LONGEST_CELL)
    try:
        while chunk := list(islice(reader, _CHUNK_ROWS)):
            chunks.append(pa.array(chunk, kind))
    except csv.Error as error:
        raise DataError(
            f"a quotation mark at or above line {reader.line_num} has no partner ({error}). If the "
            f"separator is not {separator!r}, give it with separator= (--separator)."
        ) from error
    finally:
        csv.field_size_limit(usual)
    return pa.chunked_array(chunks, kind).combine_chunks()


def _has_row_names(cells: Cells, line: str) -> bool:
    """R's write.table starts each row with a name, for which the header has no field."""
    assert cells.lengths is not None
    body = cells.text[cells.lengths > 0].iloc[1:]
    if body.empty or (cells.lengths[body.index] != cells.lengths[0] + 1).any():
        return False
    # Between commas, a decimal comma in every row would look the same.
    as_r_writes = cells.separator in (" ", "\t") or re.match('"[0-9]+"', line) is not None
    return bool(as_r_writes and body[0].is_unique and (body.iloc[:, -1] != "").any())


def _with_row_names(cells: Cells, notes: list[str]) -> Cells:
    assert cells.lengths is not None
    text = cells.text.copy()
    text.iloc[0] = ["row names", *text.iloc[0, :-1]]
    notes.append(
        "Each row has one value more than the header, so the first was read as 'row names', as in R."
    )
    return replace(cells, text=text, lengths=np.r_[text.shape[1], cells.lengths[1:]])


def _unpacked(path: Path) -> bytes:
    try:
        return _UNPACK.get(path.suffix.lower(), bytes)(path.read_bytes())
    except (EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        raise DataError(f"it is damaged or cut short ({error}).") from error


def _decoded(data: bytes, encoding: str | None, notes: list[str]) -> str:
    encoding = (
        encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise DataError(
            "it is not text. Unpack it, save it as CSV, or give it its right extension, such as .xlsx."
        )
    try:
        text = data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise DataError(
            f"it is not {encoding} text. Name its encoding with encoding= (--encoding)."
        ) from error
    if not encoding.lower().startswith("utf") and not text.isascii():
        notes.append(f"The text was read as {encoding}.")
    return text.removeprefix("\ufeff")
