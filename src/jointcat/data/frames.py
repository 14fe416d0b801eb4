"""Any data frame to clean pandas columns."""

import re
from collections.abc import Hashable, Iterable
from typing import TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.typing import IntoFrame

from jointcat.arrays import Array
from jointcat.data.cleaning import cleaned, respelled, spellings
from jointcat.errors import DataError, listing
from jointcat.io.dtypes import PANDAS_2, is_text, unordered
from jointcat.io.names import Name, position

Frame: TypeAlias = IntoFrame
"""A pandas or polars data frame, or an Arrow table."""


def as_frame(data: Frame) -> pd.DataFrame:
    """A pandas frame that later changes to `data` do not reach."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=PANDAS_2)  # pandas 3 copies on write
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
            frame[name] = unordered(frame[name])
        elif dtype.is_integer() and other[name].null_count():
            # pandas has made floats of them, which would merge long ids.
            whole = other[name].fill_null(0).to_numpy()
            frame[name] = pd.arrays.IntegerArray(whole, other[name].is_null().to_numpy())
    return frame


def as_typed(frame: pd.DataFrame, name: str, role: str = "column") -> pd.Series:
    """One column with spaces stripped and missing values as NaN, but each label as it was spelt."""
    title, values = _plain(name), frame.iloc[:, position(frame, name, role)]
    values.name, values.attrs = title, {}  # pandas would copy the attributes at every step
    return cleaned(values, name.labels if isinstance(name, Name) else ())


def column(frame: pd.DataFrame, name: str, role: str = "column") -> pd.Series:
    """One cleaned column. Labels that differ only by case or spaces take their commonest spelling."""
    values = as_typed(frame, name, role)
    return respelled(values, spellings(values))


def columns(frame: pd.DataFrame, names: Iterable[str], role: str = "column") -> pd.DataFrame:
    """Several cleaned columns, indexed by row position."""
    picked = {_plain(name): column(frame, name, role).reset_index(drop=True) for name in names}
    return pd.DataFrame(picked, index=pd.RangeIndex(len(frame)), copy=False)


def _plain(name: str) -> str:
    if not isinstance(name, Hashable):
        raise DataError(f"A column's name must be text, not {name!r}.")
    return str(name) if isinstance(name, Name) else name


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
    if (bad := ~(counts >= 0)).any():
        raise DataError(
            f"The weights column '{values.name}' has {listing(np.unique(counts[bad]))}. Weights count how "
            "often a cluster occurs, so each must be a whole number, 0 or more, and none may be missing."
        )
    if (fractional := counts != np.round(counts)).any():
        raise DataError(
            f"The weights column '{values.name}' has {listing(np.unique(counts[fractional]), 4)}, but weights= "
            "is the whole number of times a cluster occurs. A regression takes sampling or other weights as "
            f"survey=jointcat.Survey(weights='{values.name}') (--survey-weights {values.name})."
        )
    return counts
