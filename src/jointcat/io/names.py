"""Finding a column by the name that a user gave."""

import re
from collections.abc import Iterable
from typing import Any, Self
from unicodedata import normalize

import pandas as pd

from jointcat.errors import DataError, listing
from jointcat.io.spelling import fold, number


class Name(str):
    """A column's name, with what is already known of that column."""

    exact: bool
    """Whether it could mean something else, as BASELINE in `I(age - BASELINE)`, and so needs the exact spelling."""
    labels: tuple[Any, ...]
    """Its declared levels. These are never missing, though one may be 'NA'."""

    def __new__(cls, name: object, *, exact: bool = False, labels: Iterable[Any] | None = None) -> Self:
        self = super().__new__(cls, name)
        self.exact, self.labels = exact, () if labels is None else tuple(labels)
        return self


def position(frame: pd.DataFrame, name: str, role: str = "column") -> int:
    """Where a column is: by its exact name, else whatever its letter case, spaces and underscores."""
    labels = frame.columns.tolist()
    for key in (str, fold, lambda label: fold(label).replace("_", "").replace(" ", "")):
        found = [j for j, label in enumerate(labels) if key(label) == key(name)]
        if len(found) > 1:
            rivals = listing(frame.columns[found])
            raise DataError(f"Several columns could be the {role} '{name}': {rivals}. Rename them.")
        if not found:
            continue
        spelt = str(labels[found[0]]).strip()
        if isinstance(name, Name) and name.exact and normalize("NFKC", spelt) != normalize("NFKC", name):
            raise DataError(
                f"The formula computes with '{name}', which is not in the data. If the column '{spelt}' is meant, "
                "spell it so. A formula cannot see Python's variables: write a constant as its value."
            )
        return found[0]
    raise DataError(
        f"The {role} '{name}' is not in the data. The columns are {listing(frame, 40)}.{_hint(frame, name, role)}"
    )


def _hint(frame: pd.DataFrame, name: str, role: str) -> str:
    if name in frame.index.names:
        return " It is in the index: use data.reset_index()."
    if dotted := [label for label in map(str, frame.columns) if label.startswith(f"{name}.")]:
        return f" Inside a function, put a name with a point in backticks: `{dotted[0]}`."
    if role == "response" and (ratio := re.fullmatch(r"(\w+) */ *(\w+)", name)):
        return f' For events out of trials, write "{ratio[1]} ~ ..." and give trials= (--trials {ratio[2]}).'
    if isinstance(name, Name) and name.exact:
        return " A formula cannot see Python's variables: write a constant as its value."
    if "source" in frame.attrs and number(name) is not None:
        return " If the file has no header, read it with header=False (--no-header)."
    if frame.attrs.get("reading"):
        return " If those are not the file's column names, give their row with header= (--header)."
    return ""
