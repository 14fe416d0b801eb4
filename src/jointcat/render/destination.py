"""Where output may go, and writing it whole or not at all.

Only a file that jointcat wrote is replaced. Each ends with a comment that holds the checksum of the rest, so
a file that was edited since counts as the user's. In CSV that is a last row, and in JSON a last key.
"""

import hashlib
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
WORD = (".docx",)
LATEX = (".tex",)
MARKDOWN = (".md",)
JSON = (".json",)

_COMMENTS = {
    **dict.fromkeys(HTML + MARKDOWN, "\n\n<!-- {} -->\n"),
    **dict.fromkeys(LATEX, "\n% {}\n"),
    **dict.fromkeys(WORD, "{}"),
    **dict.fromkeys(JSON, ',\n"checksum": "{}"\n}}\n'),
    **dict.fromkeys(CSV, "checksum,{}" + "," * 15 + "\r\n"),
}


def checked(path: str | PathLike[str], suffixes: Sequence[str], inputs: Iterable[str] = ()) -> Path:
    """The file, if it can be written without loss and is none of the `inputs` under any name."""
    if not isinstance(path, str | PathLike):
        raise DataError(f"Give the path of the file to write, not {type(path).__name__}.")
    file = Path(os.path.expanduser(path))
    try:
        if str(path).endswith(("/", os.sep)) or file.is_dir():
            raise OSError("that names a folder")
        if file.exists() and any(os.path.exists(given) and file.samefile(given) for given in inputs):
            raise OSError("it is the input file. Choose another name")
        if file.suffix.lower() not in suffixes:
            raise OSError(f"its name must end in {' or '.join(suffixes)}")
        if file.exists():
            _require_replaceable(file)
        if not file.parent.is_dir():
            raise OSError(f"there is no folder '{file.parent}'")
        tempfile.TemporaryFile(dir=file.parent).close()
    except OSError as error:
        raise _refusal(path, error) from error
    return file


def write(file: Path, content: str | bytes) -> None:
    """Put a finished file in place in one step. A link is replaced, so what it leads to is never touched."""
    body = content.encode(errors="replace") if isinstance(content, str) else content
    draft = file.with_name(f".jointcat-{secrets.token_hex(8)}.tmp")
    try:
        try:
            with draft.open("xb") as opened:
                if file.exists():
                    shutil.copymode(file, draft)
                opened.write(_marked(body, file.suffix.lower()))
                opened.flush()
                os.fsync(opened.fileno())
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _refusal(file, error) from error


def _require_replaceable(file: Path) -> None:
    if not file.is_file():
        raise OSError("it is not an ordinary file")
    if not os.access(file, os.W_OK):
        raise OSError("it is read-only")
    if file.stat().st_size and not _is_marked(file):
        raise OSError(
            "it is not as jointcat wrote it, and may hold data or other work. Choose another name, or delete it"
        )


def checksum(body: bytes) -> str:
    """The text that marks a file as jointcat's own."""
    return f"Written by jointcat {hashlib.sha256(body).hexdigest()[:16]}"


def _marker(body: bytes, suffix: str) -> bytes:
    return _COMMENTS[suffix].format(checksum(body)).encode()


def _marked(body: bytes, suffix: str) -> bytes:
    if suffix in WORD:
        # A zip archive without a comment ends with that comment's length, in two bytes.
        body = body[:-2] + len(_marker(b"", suffix)).to_bytes(2, "little")
    return body + _marker(body, suffix)


def _is_marked(file: Path) -> bool:
    suffix, content = file.suffix.lower(), file.read_bytes()
    body = content[: -len(_marker(b"", suffix))]
    return content == body + _marker(body, suffix)


def _refusal(path: str | PathLike[str], error: OSError) -> DataError:
    return DataError(f"Cannot write '{path}': {error.strerror or error}.")
