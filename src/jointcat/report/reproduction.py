"""The command or the call that reproduces an analysis."""

import platform
from collections.abc import Iterator
from dataclasses import fields
from importlib.metadata import version
from typing import Any

import numpy as np

from jointcat import __version__
from jointcat.data.cluster_means import ROW
from jointcat.data.survey import Survey
from jointcat.model.structure import Association, Structure
from jointcat.render.document import Element, Text
from jointcat.report.subject import Subject

_LIBRARIES = ("numpy", "scipy", "pandas", "formulaic")


def reproduction(subject: Subject, name: str, command: str | None) -> Iterator[Element]:
    """The command, or else the Python call that writes the file `name`, and the versions."""
    yield Text(command or _call(subject, name), "code")
    where = (
        "A file outside the working folder is shown by its name alone."
        if command
        else "Here data is the frame that was analysed."
    )
    versions = [f"jointcat {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{library} {version(library)}" for library in _LIBRARIES]
    yield Text(f"{where} Versions: {', '.join(versions)}.", "note")


def _call(subject: Subject, name: str) -> str:
    spec = subject.fit.recipe.spec
    given = _changed(spec) | {"cluster": spec.cluster[0] if len(spec.cluster) == 1 else spec.cluster}
    if spec.cluster == (ROW,):
        del given["cluster"]
    given.pop("penalty", None)  # the analysis chose it
    given |= {} if subject.fit.covariance == "auto" else {"covariance": subject.fit.covariance}
    given |= {} if subject.ranking.requested is None else {"associations": subject.ranking.requested}
    given |= {key: value for key, value in subject.words.given.items() if value}
    words = [_source(given.pop("formula")), "data", *(f"{key}={_source(v)}" for key, v in given.items())]
    return f"import jointcat as jc\njc.analyze({', '.join(words)}).to_html({name!r})"


def _changed(record: Any) -> dict[str, Any]:
    """The fields of a dataclass that are not at their defaults."""
    return {f.name: value for f in fields(record) if (value := getattr(record, f.name)) != f.default}


def _source(value: Any) -> str:
    """A value as Python text."""
    if isinstance(value, Association):
        return " + ".join(map(_source, value.parts)) or "'I'"
    if isinstance(value, Structure | Survey):
        options = (f"{key}={_source(option)}" for key, option in _changed(value).items())
        return f"jc.{type(value).__name__}({', '.join(options)})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_source, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_source(item)}" for key, item in value.items()) + "}"
    if callable(value):
        return str(getattr(value, "__name__", "function")).replace("<lambda>", "function")
    return repr(value.item() if isinstance(value, np.generic) else value)
