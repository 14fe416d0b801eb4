"""Frames that hold several imputed data sets, one below the other."""

import pandas as pd

from jointcat.errors import DataError

_NUMBERED_BY = {".imp": "mice", "_mi_m": "Stata", "Imputation_": "SPSS", "_Imputation_": "SAS"}


def imputation_column(frame: pd.DataFrame) -> str | None:
    """The column with which an imputing program has numbered the frame's data sets, if there are several."""
    names = (name for name in _NUMBERED_BY if name in frame.columns)
    return next((name for name in names if len(frame[[name]].dropna().drop_duplicates()) > 1), None)


def require_one_data_set(frame: pd.DataFrame) -> None:
    """As one data set, imputations would count each person several times, and made-up values as seen."""
    if name := imputation_column(frame):
        raise DataError(
            f"The column '{name}' shows that these are several imputed data sets, as {_NUMBERED_BY[name]} writes "
            "them. Fit each completed one and combine the fits with jc.pool, as the commands fit and gee do, or "
            f'choose one with --where "`{name}` == 1". If the column means something else, rename it.'
        )
