"""Any data frame to clean pandas columns, and wide frames to long ones."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.errors import DataError, listing

MISSING = ("", "NA", "NaN", ".")


def as_frame(data: Any) -> pd.DataFrame:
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
        elif dtype == nw.Categorical:
            # Its categories follow the order of the rows, which must not choose a reference level.
            frame[name] = frame[name].astype("str")
    return frame


def is_text(values: pd.Series) -> bool:
    """Whether a column holds strings or other objects, with no declared categories."""
    return bool(values.dtype == object or isinstance(values.dtype, pd.StringDtype))


def column(frame: pd.DataFrame, name: str, role: str = "column") -> pd.Series:
    """One column, found whatever its letter case, with spaces stripped and missing values as NaN."""
    found = [c for c in frame.columns if c == name]
    found = found or [c for c in frame.columns if fold(c) == fold(name)]
    if not found:
        raise DataError(f"The {role} '{name}' is not in the data. The columns are {listing(frame, 40)}.")
    if len(found) > 1:
        raise DataError(f"Several columns could be the {role} '{name}': {listing(found)}. Rename them.")
    return _clean(frame[found[0]]).rename(name)


def columns(frame: pd.DataFrame, names: Iterable[str], role: str = "column") -> pd.DataFrame:
    """Several cleaned columns, indexed by row position."""
    picked = {name: column(frame, name, role).reset_index(drop=True) for name in names}
    return pd.DataFrame(picked, index=pd.RangeIndex(len(frame)), copy=False)


def fold(label: object) -> str:
    """A label without its letter case or spacing, for matching."""
    return " ".join(str(label).split()).casefold()


def _clean(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_categories([c for c in values.cat.categories if c in MISSING])
    if is_text(values):
        codes, labels = pd.factorize(values)
        stripped = [v.strip() if isinstance(v, str) else v for v in labels]
        kept = pd.Series([np.nan if v in MISSING else v for v in stripped] + [np.nan], dtype=object)
        kept = kept if (codes < 0).any() else kept[:-1]
        return kept.infer_objects().take(codes).set_axis(values.index)
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind in "OU":
        return _clean(values.astype(object))
    if pd.api.types.is_extension_array_dtype(values) and values.dtype.kind in "biuf":
        # Floats would merge long integer ids.
        plain = object if values.dtype.kind in "iu" else float
        target = plain if values.hasnans else values.dtype.numpy_dtype
        return pd.Series(values.to_numpy(target, na_value=np.nan if values.hasnans else 0), values.index)
    return values


def numbers(values: pd.Series, role: str) -> Array:
    """A column as floats, with NaN where it is missing."""
    plain = values if values.dtype.kind in "biuf" else values.astype(object)
    parsed = pd.to_numeric(plain, errors="coerce").to_numpy(float)
    bad = values.notna().to_numpy() & ~np.isfinite(parsed)
    if bad.any():
        raise DataError(
            f"The {role} '{values.name}' must hold finite numbers, but has {listing(values[bad].unique())}. "
            "Correct those values, or empty the cells."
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
    wide: Any,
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
    parts = {new: [column(frame, name) for name in names] for new, names in columns.items()}
    stacked = {fold(name) for names in lists for name in names}
    rest = frame.loc[:, [fold(name) not in stacked for name in frame.columns]]
    added = ["cluster", "unit", *columns]
    if clash := [name for name in added if name in rest.columns or added.count(name) > 1]:
        raise DataError(f"Stacking would overwrite the column {listing(clash)}. Rename that column first.")

    n, q = len(frame), len(labels)
    row, unit = np.divmod(np.arange(n * q), q)
    long = rest.take(row).reset_index(drop=True)
    long["cluster"] = row + 1
    long["unit"] = pd.Categorical.from_codes(unit, labels, ordered=ordered)
    for new, series in parts.items():
        long[new] = _joined(series).take(unit * n + row).reset_index(drop=True)
    return long


def _joined(parts: list[pd.Series]) -> pd.Series:
    """Columns end to end, keeping an order of categories that covers them all."""
    joined = pd.concat(parts, ignore_index=True)
    declared = [part.dtype for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]
    if not declared:
        return joined
    widest = max(declared, key=lambda dtype: len(dtype.categories))
    agree = all(
        list(dtype.categories) == [c for c in widest.categories if c in dtype.categories]
        for dtype in declared
    )
    covers = joined.dropna().isin(widest.categories).all()
    return joined.astype(widest) if agree and covers else joined.astype(object)
