"""When each response was seen."""

from contextlib import suppress

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.frames import column
from jointcat.errors import DataError, listing
from jointcat.io.spelling import date_hint

_DAY = pd.Timedelta(days=1)


def moment(value: object, name: str, origin: pd.Timestamp | None) -> float:
    """One time that a caller names, on the scale of `times`. A date may be ISO text."""
    if origin is not None and isinstance(value, str):
        with suppress(ValueError):
            value = pd.to_datetime(value, format="ISO8601")
    if pd.api.types.is_scalar(value):
        with suppress(DataError):
            found, own = times(pd.DataFrame({name: [value]}), name, np.ones(1, bool), origin)
            if (own is None) == (origin is None):
                return float(found[0])
    kind = "one number" if origin is None else "one date, such as '2024-03-31'"
    raise DataError(f"A time of '{name}' is {kind}, not {value!r}.")


def times(
    frame: pd.DataFrame, name: str, used: Array, origin: pd.Timestamp | None = None
) -> tuple[Array, pd.Timestamp | None]:
    """A column of times as floats, and its origin: dates become days since `origin`, or since the first."""
    values = column(frame, name, "time column")
    keys.require(frame, values.notna().to_numpy() | ~used, f"The time column '{name}' is missing")
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    elif isinstance(values.dtype, pd.DatetimeTZDtype):
        values = values.dt.tz_localize(None)  # a change of the clocks must not make equal gaps unequal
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


def gap_bands(gaps: Array) -> tuple[Array, list[str]]:
    """The upper edges of a few bands of gaps that about double, and each band's range in words."""
    ends: list[float] = []
    for end in np.quantile(gaps, [0.08, 0.2, 0.4, 0.7], method="inverted_cdf"):
        if not ends or end > 1.41 * ends[-1]:
            ends.append(end * (1 + tol.NEGLIGIBLE))
    edges = np.array([*(end for end in ends if end < gaps.max()), np.inf])
    bands = pd.Series(gaps).groupby(np.searchsorted(edges, gaps)).agg(["min", "max"])
    return edges, [" to ".join(dict.fromkeys(f"{end:.4g}" for end in own)) for own in bands.to_numpy()]
