"""Where output may go, and writing it whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from jointcat.errors import DataError

HTML = (".html", ".htm")
CSV = (".csv",)
CSV_START = "\ufefftable,name,estimate,std_error,lower,upper,p_value,"
"""How an export begins. The byte-order mark tells Excel that it is UTF-8."""


def checked(path: str | PathLike[str], suffixes: Sequence[str], inputs: Iterable[str]) -> Path:
    """The file, if it can be written and is none of the `inputs` under any name."""
    if not isinstance(path, str | PathLike):
        raise DataError(f"Give the path of the file to write, not {type(path).__name__}.")
    file = Path(os.path.expanduser(path))
    try:
        if str(path).endswith(("/", os.sep)):
            raise OSError("that names a folder")
        if file.exists():
            _require_replaceable(file, inputs)
        if file.suffix.lower() not in suffixes:
            raise OSError(f"its name must end in {' or '.join(suffixes)}")
        if not file.parent.is_dir():
            raise OSError(f"there is no folder '{file.parent}'")
        tempfile.TemporaryFile(dir=file.parent).close()
    except OSError as error:
        raise _refusal(path, error) from error
    return file


def _require_replaceable(file: Path, inputs: Iterable[str]) -> None:
    if any(os.path.exists(given) and file.samefile(given) for given in inputs):
        raise OSError("it is the input file. Choose another name")
    if not file.is_file():
        raise OSError("it is a folder" if file.is_dir() else "it is not an ordinary file")
    if not os.access(file, os.W_OK):
        raise OSError("it is read-only")
    if file.suffix.lower() in CSV:
        # A frame need not remember the file that it came from, and any other CSV could be that file.
        start = CSV_START.encode()
        with file.open("rb") as opened:
            if opened.read(len(start)) not in (start, b""):
                raise OSError("it is not an earlier export, and may hold data. Choose another name")


def write(file: Path, text: str) -> None:
    """Put a finished file in place in one step. A link is replaced, so what it leads to is never touched."""
    draft = file.with_name(f".jointcat-{secrets.token_hex(8)}.tmp")
    try:
        try:
            with draft.open("xb") as opened:
                if file.exists():
                    shutil.copymode(file, draft)
                opened.write(text.encode(errors="replace"))
                opened.flush()
                os.fsync(opened.fileno())
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _refusal(file, error) from error


def _refusal(path: str | PathLike[str], error: OSError) -> DataError:
    return DataError(f"Cannot write '{path}': {error.strerror or error}.")
