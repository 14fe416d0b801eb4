"""A column of any dtype to plain numbers, dates, text or categories, with NaN where it is missing."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.errors import DataError
from jointcat.io.dtypes import default_text, is_text
from jointcat.io.spelling import BLANK, EXACT, MISSING, UNCALCULATED, alike


def cleaned(values: pd.Series, declared: Collection[Any] = ()) -> pd.Series:
    """A column in a NumPy, text or categorical dtype, with its labels stripped of spaces.

    Text such as 'NA' is missing, unless it is a category or among the `declared` labels.
    """
    dtype = values.dtype
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biuf":
        import pyarrow as pa

        return cleaned(pa.array(values).to_pandas().set_axis(values.index).rename(values.name), declared)
    if (bare := _bare(values)) is not None and not bare.isin([*MISSING, UNCALCULATED]).any():
        return default_text(values)
    if is_text(values) or isinstance(dtype, pd.CategoricalDtype):
        codes, labels = _coded(values)
        stripped = [normalize("NFC", v.strip(BLANK)) if isinstance(v, str) else v for v in labels]
        if UNCALCULATED in stripped:
            raise DataError(
                f"The column '{values.name}' has formulas whose values the workbook does not hold. Open it in a "
                "spreadsheet, which calculates them, and save it again."
            )
        if isinstance(dtype, pd.StringDtype) and stripped == labels and not set(labels) & set(MISSING):
            return default_text(values)
        kept = declared if is_text(values) else MISSING
        missing = [word for word in MISSING if word == "" or word not in kept]
        return _relabelled(
            values, codes, [None if isinstance(v, str) and v in missing else v for v in stripped]
        )
    if isinstance(dtype, pd.SparseDtype):
        return cleaned(values.sparse.to_dense())
    if pd.api.types.is_extension_array_dtype(dtype) and dtype.kind in "biuf":
        if not values.hasnans:
            return values.astype(dtype.numpy_dtype)
        # Floats would merge long ids, and turn False and True into 0 and 1.
        exact = dtype.kind == "b" or (dtype.kind != "f" and (values.abs() >= EXACT).any())
        target = object if exact else float
        return pd.Series(values.to_numpy(target, na_value=np.nan), values.index, name=values.name)
    return values


def spellings(values: pd.Series) -> list[list[Any]]:
    """Each set of a cleaned column's labels that differ only by case or spaces, the commonest first.

    An ordered categorical has none: whoever lists 'AA', 'Aa' and 'aa' in order means three labels.
    """
    if not (is_text(values) or (isinstance(values.dtype, pd.CategoricalDtype) and not values.cat.ordered)):
        return []
    if (bare := _bare(values)) is not None and bare.str.lower().nunique() == len(bare):
        return []
    codes, labels = _coded(values)
    if not (groups := alike(labels)):
        return []
    counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]

    def rank(i: int) -> tuple[bool, int, str]:
        return isinstance(labels[i], str), -counts[i], str(labels[i])

    return [[labels[i] for i in sorted(group, key=rank)] for group in groups]


def respelled(values: pd.Series, groups: list[list[Any]]) -> pd.Series:
    """A column with each set of `spellings` written as its first."""
    if not groups:
        return values
    chosen = {label: group[0] for group in groups for label in group}
    codes, labels = _coded(values)
    return _relabelled(values, codes, [chosen.get(label, label) for label in labels])


def _bare(values: pd.Series) -> pd.Series | None:
    """The labels, if all are ASCII without spaces: a million ids like that need no loop in Python."""
    if not isinstance(values.dtype, pd.StringDtype) or len(values) < 10_000:
        return None
    labels = pd.Series(values.unique()).dropna()
    return labels if labels.str.fullmatch("[!-~]+").all() else None


def _coded(values: pd.Series) -> tuple[Array, list[Any]]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.codes.to_numpy(np.int32), values.cat.categories.tolist()
    try:
        codes, labels = pd.factorize(values)
    except TypeError as error:
        raise DataError(f"The column '{values.name}' must hold one value in each cell, not lists.") from error
    return codes, labels.tolist()


def _relabelled(values: pd.Series, codes: Array, labels: list[Any]) -> pd.Series:
    """The column whose rows are `labels[codes]`; a code of -1 or a label of None is missing."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        if labels == values.cat.categories.tolist():
            return values
        place, kept = pd.factorize(pd.Series(labels, dtype=object))
        data = pd.Categorical.from_codes(np.append(place, -1)[codes], kept.tolist(), values.cat.ordered)
        return pd.Series(data, values.index, name=values.name)
    table = pd.Series([np.nan if v is None else v for v in labels] + [np.nan], dtype=object)
    table = table if (codes < 0).any() else table[:-1]
    if isinstance(values.dtype, pd.StringDtype):
        table = default_text(table)
    elif not any(isinstance(v, int | np.integer | Decimal) and abs(float(v)) >= EXACT for v in labels):
        table = table.map(lambda v: float(v) if isinstance(v, Decimal) else v).infer_objects()
    return table.take(codes).set_axis(values.index).rename(values.name)
