"""Files to frames."""

from os import PathLike

import pandas as pd

from jointcat.data.frames import MISSING
from jointcat.errors import DataError


def read(path: str | PathLike[str]) -> pd.DataFrame:
    """Read a CSV file. Missing is an empty cell, `NA`, `NaN` or `.`; `None` is a label."""
    try:
        return pd.read_csv(path, keep_default_na=False, na_values=MISSING)
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read '{path}': {error}") from error
