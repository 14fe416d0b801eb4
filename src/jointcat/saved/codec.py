"""Plain values, arrays and known records to JSON and back. A file can name only the types that are listed here."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from enum import Flag
from typing import Any

import numpy as np
import pandas as pd

from jointcat.data.attendance import Attendance
from jointcat.data.cluster_means import mean_expressions
from jointcat.data.design import Design
from jointcat.data.digest import Counts, Digest, Profile
from jointcat.data.expressions import Use
from jointcat.data.levels import Labels
from jointcat.data.random_terms import MixedSpecification
from jointcat.data.specification import Needs, Specification
from jointcat.data.survey import Survey
from jointcat.data.transitions import Course
from jointcat.errors import ModelError, Notice
from jointcat.inference.estimand import Estimand
from jointcat.inference.leverage import Satterthwaite
from jointcat.inference.recipe import Method, Recipe
from jointcat.inference.status import Finding, Status
from jointcat.inference.two_way import Welch
from jointcat.inference.uncertainty import Uncertainty
from jointcat.io.names import Name
from jointcat.model.shape import Shape
from jointcat.model.structure import Association, Structure
from jointcat.model.unit_scales import Lacking
from jointcat.render.document import Heading, Table, Text
from jointcat.saved.degrees import LeverageSums, SavedDegrees
from jointcat.saved.encoder import Encoder
from jointcat.saved.formulas import require_known_transforms
from jointcat.vocabulary import Noun, Vocabulary

_RECORDS: list[type] = [
    Association, Attendance, Counts, Course, Design, Digest, Encoder, Estimand, Finding, Heading, Labels, Lacking,
    LeverageSums, Method, Needs, Profile, Satterthwaite, SavedDegrees, Shape, Specification, Status, Survey, Table,
    Text, Uncertainty, MixedSpecification, Noun, Vocabulary, Welch,
]  # fmt: skip
_SIMPLE: dict[str, Any] = {
    "float": float,
    "tuple": tuple,
    "set": frozenset,
    "map": dict,
    "use": Use,
    "timestamp": pd.Timestamp,
    "date": date.fromisoformat,
    "timedelta": pd.Timedelta,
    "dtype": pd.api.types.pandas_dtype,
    "categories": lambda own: pd.CategoricalDtype(*own),
    "interval": lambda own: pd.Interval(*own),
    "array": lambda own: np.array(own[2], {"b": bool, "i": int, "f": float}[own[0]]).reshape(own[1]),
    "notice": lambda own: Notice(*own),
    "column": lambda own: Name(own[0], exact=own[1], labels=own[2]),
}


def _subclasses(base: type) -> Iterator[type]:
    own: type
    for own in base.__subclasses__():
        yield own
        yield from _subclasses(own)


def _records() -> dict[str, type]:
    """Structures and recipes are those that the program has already defined; the package's own come first."""
    found = [*_RECORDS, *_subclasses(Structure), *_subclasses(Recipe)]
    return {
        own.__name__: own for own in sorted(found, key=lambda own: own.__module__.startswith("jointcat."))
    }


def encoded(value: Any) -> Any:
    """JSON's own values stand as they are. Any other is an object whose `type` says how to read its `value`."""
    if isinstance(value, np.generic):
        value = value.item()
    if (simple := _simple(value)) is not None:
        return {"type": simple[0], "value": encoded(simple[1])}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encoded(item) for item in value]
    if isinstance(value, Mapping):
        return {key: encoded(item) for key, item in value.items()}
    if type(value).__name__ not in _records():
        what = "a function" if callable(value) else f"a {type(value).__name__}"
        raise ModelError(f"This fit holds {what}, and a saved fit can hold only plain values and no code.")
    _require_safe(value)
    names = [own.name for own in fields(value)] if is_dataclass(value) else value._fields
    return {"type": type(value).__name__, "value": {name: encoded(getattr(value, name)) for name in names}}


def _simple(value: Any) -> tuple[str, Any] | None:
    match value:
        case float() if not math.isfinite(value):
            return "float", str(value)
        case Notice():
            return "notice", [value.kind, str(value)]
        case Name():
            return "column", [str(value), value.exact, value.labels]
        case Flag():
            return "use", value.value
        case tuple() if not hasattr(value, "_fields"):
            return "tuple", list(value)
        case frozenset() | set():
            return "set", sorted(value)
        case Mapping() if "type" in value or any(type(key) is not str for key in value):
            return "map", [[key, item] for key, item in value.items()]
        case np.ndarray():
            return "array", [value.dtype.kind.replace("u", "i"), list(value.shape), value.ravel().tolist()]
        case date():
            return "timestamp" if hasattr(value, "hour") else "date", value.isoformat()
        case pd.Timedelta():
            return "timedelta", value.isoformat()
        case pd.Interval():
            return "interval", [value.left, value.right, value.closed]
        case pd.CategoricalDtype():
            return "categories", [value.categories.tolist(), bool(value.ordered)]
        case np.dtype() | pd.api.extensions.ExtensionDtype():
            return "dtype", str(value)
    return None


def decoded(value: Any) -> Any:
    """The reverse of `encoded`."""
    if isinstance(value, list):
        return [decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "type" not in value:
        return {key: decoded(item) for key, item in value.items()}
    kind, own = value["type"], value["value"]
    if kind in _SIMPLE:
        return _SIMPLE[kind](decoded(own))
    if kind not in (records := _records()):
        raise ModelError(
            f"The saved fit uses '{kind}'. If that is a structure of your own, define it before loading."
        )
    record = records[kind](**{name: decoded(item) for name, item in own.items()})
    _require_safe(record)
    return record


def _require_safe(record: Any) -> None:
    """Every formula that predicting or fitting again would evaluate."""
    sides: list[str | None] = []
    if isinstance(record, Specification):
        call = "(" in record.response or "{" in record.response
        means = [f"I({own})" for own in mean_expressions(record.formula)]
        sides = [record.terms, record.thresholds, record.response if call else None, *means]
    elif isinstance(record, Needs | Structure):
        sides = list(record.formulas.values())
    elif isinstance(record, Design) and not all(isinstance(spec, Encoder) for spec in record.specs):
        raise ModelError("A saved design needs its encoders.")
    for side in filter(None, sides):
        require_known_transforms(side)
