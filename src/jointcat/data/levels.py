"""The levels of a response and the units of a cluster, each in its right order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.frames import fold
from jointcat.errors import DataError, LimitError, listing

MAX_LEVELS = 50
_KNOWN_ORDERS = (("no", "yes"), ("false", "true"), ("absent", "present"))


@dataclass(frozen=True)
class Labels:
    """Labels in order. `ordered` is false where that order means nothing."""

    values: tuple[Any, ...]
    ordered: bool

    def __len__(self) -> int:
        return len(self.values)

    def codes(self, values: pd.Series, *, strict: bool = True) -> Array:
        """The position of each value, or -1 where it is missing. With `strict`, other labels are refused."""
        codes, found = pd.factorize(values)
        exact = {label: i for i, label in enumerate(self.values)}
        loose = {_key(label): i for i, label in enumerate(self.values)}
        places = [exact.get(label, loose.get(_key(label), -1)) for label in found]
        unknown = [_plain(label) for label, place in zip(found, places, strict=True) if place < 0]
        if unknown and strict:
            raise DataError(
                f"The column '{values.name}' has {listing(unknown)}, which is not among "
                f"{listing(self.values)}. Correct the value, or add it to the list."
            )
        result: Array = np.array([*places, -1], np.int32)[codes]
        return result

    def subset(self, keep: Array) -> "Labels":
        """The labels where `keep` is true."""
        return Labels(tuple(v for v, kept in zip(self.values, keep, strict=True) if kept), self.ordered)


def response_levels(values: pd.Series, declared: Sequence[Any] | None, *, need_order: bool) -> Labels:
    """The levels of a response: those declared, else those of the column. Never the alphabet's order."""
    if declared is None:
        levels = natural_order(values)
    else:
        if isinstance(declared, str) or len({_key(label) for label in declared}) < len(declared):
            raise DataError(f"levels must be a list that names each level once, not {declared!r}.")
        # Text from a command line stands for the data's own numbers.
        numeric = values.dtype.kind in "iuf" and all(_number(label) is not None for label in declared)
        levels = Labels(tuple(_plain(_number(v) if numeric else v) for v in declared), ordered=True)
    if len(levels) > MAX_LEVELS:
        raise LimitError(
            f"The response '{values.name}' has {len(levels)} levels, and the limit is {MAX_LEVELS}. "
            "Group the levels, or use a model for continuous scores."
        )
    if levels.ordered:
        return levels
    for known in _KNOWN_ORDERS:
        if {fold(label) for label in levels.values} == set(known):
            spelling = {fold(label): label for label in reversed(levels.values)}
            return Labels(tuple(spelling[word] for word in known), ordered=True)
    if need_order and len(levels) > 1:
        raise DataError(
            f"The levels of '{values.name}' have no order: {listing(levels.values, MAX_LEVELS)}. List them "
            "from lowest to highest with levels= (--levels), or use an ordered categorical. "
            "For levels without an order, use margins='nominal'."
        )
    return levels


def natural_order(values: pd.Series) -> Labels:
    """A column's labels: ordered if they are numbers, dates or an ordered categorical."""
    categorical = isinstance(values.dtype, pd.CategoricalDtype)
    found = list(values.cat.categories if categorical else values.dropna().unique())
    if categorical and values.cat.ordered:
        return Labels(tuple(map(_plain, found)), ordered=True)
    if all(_number(label) is not None for label in found):
        by_number = {_number(label) or 0: _plain(label) for label in found}
        return Labels(tuple(by_number[number] for number in sorted(by_number)), ordered=True)
    if pd.api.types.infer_dtype(found) in ("date", "datetime", "timedelta", "period", "time", "interval"):
        return Labels(tuple(sorted(found)), ordered=True)
    return Labels(tuple(map(_plain, found if categorical else sorted(found, key=str))), ordered=False)


def _number(label: Any) -> float | None:
    try:
        number = float(label)
    except (TypeError, ValueError):
        return None
    return number if np.isfinite(number) else None


def _key(label: Any) -> float | str:
    number = None if isinstance(label, bool | np.bool_) else _number(label)
    return fold(label) if number is None else number


def _plain(label: Any) -> Any:
    """A Python value, with 2.0 as 2: one missing cell turns a column of integers into floats."""
    value = label.item() if isinstance(label, np.generic) else label
    return int(value) if isinstance(value, float) and value.is_integer() else value
