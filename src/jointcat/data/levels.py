"""The levels of a response and the units of a cluster, each in its right order."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.errors import DataError, LimitError, listing
from jointcat.io.spelling import fold, known_order, label_key, looks_missing, number, plain

MAX_LEVELS = 50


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
        loose: dict[float | str, int] = {}
        if any(label not in exact for label in found):
            for i, key in enumerate(map(_key, self.values)):
                loose[key] = -1 if key in loose else i
        places = [exact[label] if label in exact else loose.get(_key(label), -1) for label in found]
        unknown = [plain(label) for label, place in zip(found, places, strict=True) if place < 0]
        if unknown and strict:
            raise DataError(
                f"The column '{values.name}' has {listing(unknown)}, which is not among "
                f"{listing(self.values)}. Correct the value, or add it to the list."
            )
        result: Array = np.array([*places, -1], np.int32)[codes]
        return result

    def named(self, given: Any, name: object) -> Array:
        """The positions of one label or a list of them, which a caller gives for the column `name`."""
        labels = list(given) if pd.api.types.is_list_like(given) and not isinstance(given, dict) else [given]
        if not labels or not all(map(pd.api.types.is_scalar, labels)) or pd.isna(labels).any():
            raise DataError(f"Choose among the values of '{name}', {listing(self.values)}, not {given!r}.")
        return self.codes(pd.Series(labels, dtype=object, name=name))

    def subset(self, keep: Array) -> "Labels":
        """The labels where `keep` is true."""
        return Labels(tuple(v for v, kept in zip(self.values, keep, strict=True) if kept), self.ordered)


def response_levels(values: pd.Series, declared: Sequence[Any] | None, *, need_order: bool) -> Labels:
    """The levels of a response: those declared, else those of the column. Never the alphabet's order."""
    values = values.drop_duplicates()
    if declared is None:
        if need_order:
            _refuse_proportions(values)
        _require_few(values.name, values.nunique())
        levels = natural_order(values)
    else:
        if not _is_list(declared) or not _distinct(declared, values):
            raise DataError(f"levels must be a list that names each level once, not {declared!r}.")
        # Text from a command line stands for the data's own numbers.
        numeric = values.dtype.kind in "iuf" and all(number(label) is not None for label in declared)
        levels = Labels(tuple(plain(number(v) if numeric else v) for v in declared), ordered=True)
    _require_few(values.name, len(levels))
    if levels.ordered:
        return levels
    if pair := known_order(levels.values, among=levels.values):
        return Labels(pair, ordered=True)
    words = [label for label in levels.values if number(label) is None]
    if len(words) < len(levels) and (need_order or not isinstance(values.dtype, pd.CategoricalDtype)):
        raise DataError(
            f"The response '{values.name}' holds numbers but also {listing(words)}. Correct those values, "
            "delete any row of units, or read them as missing with missing= (--missing). If they are levels, "
            "list all the levels in order with levels= (--levels)."
        )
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
    found = [plain(v) for v in (values.cat.categories if categorical else values.drop_duplicates().dropna())]
    if categorical and values.cat.ordered:
        return Labels(tuple(found), ordered=True)
    if all(number(label) is not None for label in found):
        by_number: dict[float, Any] = {}
        for label in sorted(found, key=str, reverse=True):
            other = by_number.setdefault(number(label) or 0, label)
            if other is not label and str(other).isdigit() and str(label).isdigit():
                raise DataError(
                    f"The column '{values.name}' has both {listing([label, other])}. If they are the same, "
                    "write them alike; if not, give one another name."
                )
        return Labels(tuple(by_number[value] for value in sorted(by_number)), ordered=True)
    if pd.api.types.infer_dtype(found) in ("date", "datetime", "timedelta", "period", "time", "interval"):
        return Labels(tuple(sorted(found, key=_instant)), ordered=True)
    return Labels(tuple(found if categorical else sorted(found, key=fold)), ordered=False)


def require_named_present(values: pd.Series, declared: Sequence[Any] | None) -> None:
    """Refuse a response whose level 'NA' may have been read as missing before it came here."""
    lost = [word for word in declared or () if looks_missing(word) and not values.isin([word]).any()]
    if lost and values.hasnans and not isinstance(values.dtype, pd.CategoricalDtype):
        raise DataError(
            f"levels names '{lost[0]}', but '{values.name}' has missing values and no such label. To keep it as the "
            f"file is read, use jointcat.read(path, not_missing={{'{values.name}': '{lost[0]}'}}) (--not-missing)."
        )


def _refuse_proportions(values: pd.Series) -> None:
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return
    found = [number(label) for label in values.dropna().unique()]
    shares = [value for value in found if value is not None and 0 <= value <= 1]
    if len(shares) == len(found) and (between := sorted(value for value in shares if 0 < value < 1)):
        raise DataError(
            f"The response '{values.name}' holds proportions, such as {between[0]:g}. Model the count of events, "
            'as "events ~ ...", and name the column of their totals with trials= (--trials). If these values '
            "are the levels of a scale, list them with levels= (--levels)."
        )


def _is_list(declared: Any) -> bool:
    return pd.api.types.is_list_like(declared, allow_sets=False) and all(
        map(pd.api.types.is_hashable, declared)
    )


def _distinct(declared: Sequence[Any], values: pd.Series) -> bool:
    """Only an ordered categorical tells apart labels that differ by case alone."""
    exact = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
    return len({label if exact else _key(label) for label in declared}) == len(declared)


def _require_few(name: object, count: int) -> None:
    if count > MAX_LEVELS:
        raise LimitError(
            f"The response '{name}' has {count} levels, and the limit is {MAX_LEVELS}. "
            "Group the levels, or use a model for continuous scores."
        )


def _instant(label: Any) -> Any:
    """Python will not compare a date with a datetime."""
    return pd.Timestamp(label) if isinstance(label, date) else label


def _key(label: Any) -> float | str:
    if isinstance(label, date):
        return label_key(str(pd.Timestamp(label)).removesuffix(" 00:00:00"))
    value = None if isinstance(label, bool | np.bool_) else number(label)
    return label_key(label) if value is None else value
