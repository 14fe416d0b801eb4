"""Any data frame to clean pandas columns, and wide frames to long ones."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.typing import IntoFrame

from jointcat.arrays import Array
from jointcat.data.cleaning import cleaned, is_text, respelled, spellings
from jointcat.errors import DataError, listing
from jointcat.io.names import position

Frame: TypeAlias = IntoFrame
"""A pandas or polars data frame, or an Arrow table."""


def as_frame(data: Frame) -> pd.DataFrame:
    """A pandas frame that later changes to `data` do not reach."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    other = nw.from_native(data, pass_through=True)
    if isinstance(other, nw.LazyFrame):
        other = other.collect()
    if not isinstance(other, nw.DataFrame):
        raise DataError(
            f"The data must be a pandas or polars data frame, not {type(data).__name__}. "
            "Read a file with jointcat.read(path)."
        )
    frame = other.to_pandas()
    for name, dtype in other.schema.items():
        if isinstance(dtype, nw.Enum):
            frame[name] = pd.Categorical(frame[name].astype(object), dtype.categories, ordered=True)
        elif dtype == nw.Categorical and not frame[name].cat.ordered:
            # Its categories follow the order of the rows, which must not choose a reference level.
            frame[name] = frame[name].astype(frame[name].cat.categories.dtype)
        elif dtype.is_integer() and other[name].null_count():
            # pandas has made floats of them, which would merge long ids.
            whole = other[name].fill_null(0).to_numpy()
            frame[name] = pd.arrays.IntegerArray(whole, other[name].is_null().to_numpy())
    return frame


def as_typed(frame: pd.DataFrame, name: str, role: str = "column") -> pd.Series:
    """One column with spaces stripped and missing values as NaN, but each label as it was spelt."""
    return cleaned(frame.iloc[:, position(frame, name, role)].rename(name))


def column(frame: pd.DataFrame, name: str, role: str = "column") -> pd.Series:
    """One cleaned column. Labels that differ only by case or spaces take their commonest spelling."""
    values = as_typed(frame, name, role)
    return respelled(values, spellings(values))


def columns(frame: pd.DataFrame, names: Iterable[str], role: str = "column") -> pd.DataFrame:
    """Several cleaned columns, indexed by row position."""
    picked = {name: column(frame, name, role).reset_index(drop=True) for name in names}
    return pd.DataFrame(picked, index=pd.RangeIndex(len(frame)), copy=False)


def numbers(values: pd.Series, role: str) -> Array:
    """A column as floats, with NaN where it is missing."""
    plain = values if values.dtype.kind in "biuf" else values.astype(object)
    if is_text(values):
        marked = [label for label in plain.unique() if isinstance(label, str) and "." in label]
        if marked and all(re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", label) for label in marked):
            raise DataError(
                f"The {role} '{values.name}' holds text such as '{marked[0]}', whose point may mark decimals "
                "or thousands. Read the file with its decimal mark: decimal='.' or ',' (--decimal)."
            )
    parsed = pd.to_numeric(plain, errors="coerce").to_numpy(float)
    bad = values.notna().to_numpy() & ~np.isfinite(parsed)
    if bad.any():
        raise DataError(
            f"The {role} '{values.name}' must hold finite numbers, but has {listing(values[bad].unique())}. "
            "Correct those values, or empty the cells. If they are numbers, read the file with their "
            "decimal mark: decimal=',' or '.' (--decimal)."
        )
    result: Array = parsed
    return result


def frequencies(values: pd.Series) -> Array:
    """A column of counts, as floats."""
    counts = numbers(values, "weights column")
    bad = ~(counts >= 0) | (counts != np.round(counts))
    if bad.any():
        raise DataError(
            f"The weights column '{values.name}' has {listing(np.unique(counts[bad]))}. Weights count how "
            "often a cluster occurs, so each must be a whole number, 0 or more, and none may be missing."
        )
    return counts


def stack(
    wide: Frame,
    columns: Mapping[str, Sequence[str]],
    *,
    units: Sequence[object] | None = None,
    ordered: bool = False,
) -> pd.DataFrame:
    """Turn one row per cluster into one row per unit, adding the columns `cluster` and `unit`.

    `columns` maps each new column to the wide columns that hold it, unit by unit:
    `{"grade": ["right", "left"], "oedema": ["rme", "lme"]}`. `cluster` numbers the wide rows from 1.
    The units are named by `units`, or else by the first list. `ordered=True` says that they follow each
    other, as visits do, which chains need.
    """
    frame = as_frame(wide)
    lists = list(columns.values()) if isinstance(columns, Mapping) else []
    if not lists or any(isinstance(names, str) or not len(names) for names in lists):
        raise DataError("Say what to stack as {'grade': ['right', 'left']}: a new name and its columns.")
    labels = list(lists[0] if units is None else units)
    if any(len(names) != len(labels) for names in lists) or len(set(labels)) < len(labels):
        raise DataError(f"Each stacked list needs one column for each of the distinct units {labels}.")
    places = [[position(frame, name) for name in names] for names in lists]
    if len(set(places[0])) < len(places[0]):
        raise DataError(f"{listing(lists[0])} name one column twice. Each unit needs its own.")
    parts = {new: [as_typed(frame, name) for name in names] for new, names in columns.items()}
    rest = frame.iloc[:, np.setdiff1d(np.arange(frame.shape[1]), places)]
    added = ["cluster", "unit", *columns]
    if clash := [name for name in added if name in rest.columns or added.count(name) > 1]:
        raise DataError(f"Stacking would overwrite the column {listing(clash)}. Rename that column first.")

    n, q = len(frame), len(labels)
    row, unit = np.divmod(np.arange(n * q), q)
    long = rest.take(row).reset_index(drop=True)
    long.attrs = dict(frame.attrs)
    long["cluster"] = row + 1
    long["unit"] = pd.Categorical.from_codes(unit, labels, ordered=ordered)
    for new, series in parts.items():
        long[new] = _joined(series).take(unit * n + row).reset_index(drop=True)
    return long


def _joined(parts: list[pd.Series]) -> pd.Series:
    """Columns end to end, keeping an order of categories that covers them all."""
    same = all(part.dtype == parts[0].dtype for part in parts)
    # Left to itself, pandas would make floats of long whole numbers.
    joined = pd.concat(parts if same else [part.astype(object) for part in parts], ignore_index=True)
    joined = joined if same else cleaned(joined)
    declared = [part.dtype for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]
    declared = [dtype for dtype in declared if dtype.ordered] or declared
    if not declared:
        return joined
    widest = max(declared, key=lambda dtype: len(dtype.categories))
    agree = all(
        list(dtype.categories) == [c for c in widest.categories if c in dtype.categories]
        for dtype in declared
    )
    covers = joined.dropna().isin(widest.categories).all()
    return joined.astype(widest) if agree and covers else joined.astype(object)
