"""The dtypes of text and of labels, under pandas 2 and 3."""

import numpy as np
import pandas as pd

from jointcat.io.spelling import MISSING, in_order

PANDAS_2 = pd.__version__.startswith("2.")
TEXT = (
    pd.StringDtype("pyarrow_numpy") if pd.__version__.startswith("2.2") else pd.StringDtype("pyarrow", np.nan)
)
"""Text held by Arrow, with NaN for missing: the default of pandas 3."""


def is_text(values: pd.Series) -> bool:
    """Whether a column holds strings or other objects, with no declared categories."""
    return bool(values.dtype == object or isinstance(values.dtype, pd.StringDtype))


def default_text(values: pd.Series) -> pd.Series:
    """Text in the dtype that this version of pandas gives it."""
    text = values.astype(TEXT)
    return text.astype(object) if PANDAS_2 else text


def sorted_categories(values: pd.Series) -> pd.Series:
    """Labels as categories, in the order that text has as a factor."""
    codes, labels = pd.factorize(values)
    categories = pd.CategoricalDtype(in_order(labels.tolist()))
    place = np.append(categories.categories.get_indexer(labels), -1)
    return pd.Series(
        pd.Categorical.from_codes(place[codes], dtype=categories), values.index, name=values.name
    )


def unordered(values: pd.Series) -> pd.Series:
    """Categories whose order means nothing as plain values, unless a label such as 'NA' would then be missing."""
    if values.isin(MISSING).any():
        return sorted_categories(values)
    return pd.Series(np.asarray(values), values.index, name=values.name)
