"""Events out of trials, as rows whose responses are all alike."""

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.frames import column, numbers
from jointcat.errors import DataError, LimitError
from jointcat.io.names import position

MAX_TRIALS = 20_000_000
"""In all, where each needs a row."""
PART = "(trials)"
"""The column that counts a split row's own trials. The user's stays as it is, since a formula may read it."""


def row_trials(frame: pd.DataFrame, trials: str) -> Array:
    """The number of trials that each row stands for, whether or not the rows have been split."""
    return whole_numbers(frame, PART if PART in frame else trials, "trials column")


def whole_numbers(frame: pd.DataFrame, name: str, role: str) -> Array:
    """A column of counts as floats, with NaN where it is missing."""
    values = numbers(column(frame, name, role), role)
    if (bad := (values < 0) | (values % 1 > 0)).any():
        raise DataError(
            f"With trials=, the {role} '{name}' must count in whole numbers, but has {values[bad][0]:g} at row "
            f"{frame.index[bad][0]}. The response is the number of events, not their share."
        )
    return values


def split_trials(
    frame: pd.DataFrame, response: str | None, trials: str, *, singly: bool
) -> tuple[pd.DataFrame, Array]:
    """Each row as one row of its events and one of its other trials, or with `singly` a row for each trial.

    The result is events out of `row_trials`. Also returns the row that each row came from. A row without a
    response or without trials stays as one, with no response. New data need no `response`.
    """
    total = row_trials(frame, trials)
    events = np.zeros(len(frame)) if response is None else whole_numbers(frame, response, "response")
    keys.require(frame, ~np.isnan(total) | np.isnan(events), f"The trials column '{trials}' is missing")
    keys.require(
        frame, ~(events > total), f"The response '{response}' has more events than '{trials}' has trials"
    )
    blank = np.isnan(events) | (total == 0)
    sizes = np.column_stack([np.where(blank, 1, events), np.where(blank, 0, total - events)]).ravel()
    if singly and sizes.sum() > MAX_TRIALS:
        raise LimitError(
            f"This needs a row for each of the {sizes.sum():,.0f} trials, and the limit is {MAX_TRIALS:,}. Only the "
            "regression of gee, or of fit with association='I', takes counts of any size."
        )
    part = np.repeat(np.arange(len(sizes)), (sizes if singly else sizes > 0).astype(int))
    origin, size = part // 2, np.ones(len(part)) if singly else sizes[part]
    split = frame.take(origin).assign(**{PART: size})
    if response is not None:
        split.isetitem(position(frame, response), np.where(blank[origin], np.nan, size * (part % 2 == 0)))
    return split, origin
