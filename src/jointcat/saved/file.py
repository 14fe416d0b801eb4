"""The file of a saved fit: one JSON object with its format's version and a checksum."""

import json
import os
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from jointcat import __version__
from jointcat.errors import DataError
from jointcat.render import destination
from jointcat.saved.codec import encoded

FORMAT, VERSION = "jointcat fit", 1


def write(path: str | PathLike[str], kind: str, content: Mapping[str, Any]) -> None:
    """Write whole or not at all. Only an unedited file of jointcat's is replaced."""
    file = destination.checked(path, destination.JSON)
    head = {"format": FORMAT, "format_version": VERSION, "jointcat_version": __version__, "result": kind}
    # The writer closes the object with the checksum.
    destination.write(file, _body({key: encoded(own) for key, own in (head | dict(content)).items()}))


def read(path: str | PathLike[str]) -> dict[str, Any]:
    """The object, still encoded, once it is known to be whole and of a format that this version reads."""
    if not isinstance(path, str | PathLike):
        raise DataError(f"Give the path of a saved fit, not {type(path).__name__}.")
    try:
        found = json.loads(Path(os.path.expanduser(path)).read_bytes())
    except OSError as error:
        raise DataError(f"Cannot read '{path}': {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"'{path}' is damaged, or is not a saved fit: it is not valid JSON.") from error
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise DataError(f"'{path}' is not a fit that jointcat saved. save() and --save write one.")
    if found.get("format_version") != VERSION:
        raise DataError(
            f"'{path}' has format {found.get('format_version')}, from jointcat {found.get('jointcat_version')}. This "
            f"is jointcat {__version__}, which reads format {VERSION}. Install a newer version."
        )
    if found.pop("checksum", None) != destination.checksum(_body(found).encode()):
        raise DataError(
            f"'{path}' is damaged or was edited: its checksum does not match. Save the fit again."
        )
    return found


def _body(found: Mapping[str, Any]) -> str:
    """The text before the checksum. Reading writes it anew, so that line endings and spaces do not matter."""
    return "{\n" + ",\n".join(
        f"{json.dumps(key)}: {json.dumps(own, separators=(',', ':'))}" for key, own in found.items()
    )
