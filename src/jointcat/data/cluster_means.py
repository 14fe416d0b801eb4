"""`cluster_mean(x)` in a formula: the term that parts the effects within and between clusters (Mundlak 1978).

A design must give each row alone what it gave among the others, so the mean is made a column of the data, under
the name of its call.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointcat.data import design as formulas
from jointcat.data import keys
from jointcat.data.frames import columns
from jointcat.errors import DataError, listing
from jointcat.io.spelling import fold

_QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""
_INSIDE = rf"""(?:{_QUOTED}|[^()`'"]|\((?:{_QUOTED}|[^()`'"]|\([^()]*\))*\))+"""
_CALL = re.compile(rf"`cluster_mean\(([^`]+)\)`|{_QUOTED}|(?<![\w.])cluster_mean\(({_INSIDE})\)")
ROW = "(row)"
"""Stands for the cluster where each row is a person."""


def as_columns(terms: str) -> str:
    """A right-hand side with each call written as the name of its column."""
    return _CALL.sub(lambda call: f"`{_name(call[2])}`" if call[2] else call[0], terms)


def mean_expressions(formula: str) -> list[str]:
    """What a formula takes the cluster means of."""
    return [call[1] or call[2] for call in _CALL.finditer(formula) if call[1] or call[2]]


def with_cluster_means(frame: pd.DataFrame, formula: str, cluster: Sequence[str]) -> pd.DataFrame:
    """The frame with the columns that the formula calls for. One that it already has is kept."""
    if ROW in cluster and ROW not in frame:
        frame = frame.assign(**{ROW: np.arange(len(frame))})
    for expression in mean_expressions(formula):
        if _name(expression) in frame:
            continue
        if not set(map(fold, cluster)) <= set(map(fold, frame.columns)):
            raise DataError(
                f"The term '{_name(expression)}' needs the cluster column {listing(cluster)}, or a column of its "
                "own name."
            )
        code = f"I({expression})"
        inputs = columns(frame, formulas.formula_variables(code), "covariate").reset_index(drop=True)
        complete, named = inputs.dropna(), columns(frame, cluster).notna().all(axis=1).to_numpy()
        if expression.strip(" `") in inputs and not pd.api.types.is_numeric_dtype(complete.iloc[:, 0]):
            raise DataError(
                f"cluster_mean takes a number, and {expression} holds labels. For the share at one of them, write "
                f"cluster_mean({expression} == {complete.iloc[0, 0]!r})."
            )
        values = formulas.evaluate(code, complete).reindex(inputs.index)
        means = values.groupby(keys.cluster_codes(frame, cluster, named, limited=False)).transform("mean")
        frame = frame.assign(**{_name(expression): np.where(named, means, np.nan)})
    return frame


def is_mean_of(column: str, name: str) -> bool:
    """Whether a column is the cluster mean of a covariate, or of one of its levels."""
    return column == _name(name) or column.startswith(f"cluster_mean({name} == ")


def _name(expression: str) -> str:
    return f"cluster_mean({expression.replace('`', '').strip()})"
