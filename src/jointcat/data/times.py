"""When each response was seen."""

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.frames import column
from jointcat.errors import DataError, listing
from jointcat.io.spelling import date_hint

_DAY = pd.Timedelta(days=1)


def times(
    frame: pd.DataFrame, name: str, used: Array, origin: pd.Timestamp | None = None
) -> tuple[Array, pd.Timestamp | None]:
    """A column of times as floats, and its origin: dates become days since `origin`, or since the first."""
    values = column(frame, name, "time column")
    keys.require(frame, values.notna().to_numpy() | ~used, f"The time column '{name}' is missing")
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    elif values.dtype.kind not in "iufmM":
        values = values.astype(object)
    kind = pd.api.types.infer_dtype(values)
    if kind.startswith("date"):
        dates = pd.to_datetime(values, utc=True)
        origin = dates[used].min() if origin is None else origin
        return ((dates - origin) / _DAY).to_numpy(float), origin
    if kind.startswith("timedelta"):
        return (pd.to_timedelta(values) / _DAY).to_numpy(float), None
    parsed: Array = pd.to_numeric(values, errors="coerce").to_numpy(float)
    if (bad := used & ~np.isfinite(parsed)).any():
        odd = values[bad].unique().tolist()
        raise DataError(
            f"The time column '{name}' must hold numbers or dates, but has {listing(odd, 4)} at the rows "
            f"{listing(frame.index[bad], 6)}. Convert dates with pandas.to_datetime, and name visits that have "
            f"only labels with unit= (--unit).{date_hint(odd)}"
        )
    return parsed, None
