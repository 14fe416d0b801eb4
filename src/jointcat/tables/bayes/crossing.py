"""Two binary columns of a data frame to labelled 2x2 tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointcat.data.frames import Frame, as_frame, columns, frequencies
from jointcat.data.levels import natural_order
from jointcat.data.notices import reading_notices
from jointcat.errors import DataError, LimitError, Notice, listing
from jointcat.io.names import Name
from jointcat.io.spelling import fold
from jointcat.tables.bayes.counts import binary_levels

MAX_STRATA = 50


def cross(
    data: Frame, pair: tuple[str, str], weights: str | None, strata: str | None, levels: Sequence[Any]
) -> tuple[pd.DataFrame | dict[Any, pd.DataFrame], list[Notice]]:
    """The table, or one for each stratum, and a notice of any incomplete rows. `levels` has an entry a column."""
    names = [*pair, *([strata] if strata else [])]
    roles = [*names, weights] if weights else names
    if len({fold(name) for name in roles}) < len(roles):
        raise DataError(f"Each column can have one role only, but these were named: {listing(roles)}.")
    frame = as_frame(data)
    values = columns(frame, [*(Name(n, labels=own) for n, own in zip(pair, levels, strict=True)), *names[2:]])
    counts = (
        frequencies(columns(frame, [weights], "weights column")[weights]) if weights else np.ones(len(frame))
    )
    complete = values.notna().all(axis=1).to_numpy()
    if not counts[complete].sum():
        raise DataError(f"No pair is left to count: no row has all of {listing(names)} and a weight above 0.")
    lost = counts[~complete].sum()
    notices = reading_notices(frame, roles)
    notices += [Notice("left-out", f"Left out: {lost:.0f} pairs with a missing value.")] if lost else []
    values, counts = values[complete], counts[complete]
    labels = [binary_levels(values[name], declared) for name, declared in zip(pair, levels, strict=True)]
    cell = 2 * labels[0].codes(values[pair[0]]) + labels[1].codes(values[pair[1]])
    index, header = (
        pd.CategoricalIndex(own.values, own.values, ordered=True, name=name)
        for name, own in zip(pair, labels, strict=True)
    )

    def table(rows: Any) -> pd.DataFrame:
        return pd.DataFrame(np.bincount(cell[rows], counts[rows], 4).reshape(2, 2), index, header)

    if not strata:
        return table(slice(None)), notices
    groups = natural_order(values[strata])
    if len(groups) > MAX_STRATA:
        raise LimitError(
            f"'{strata}' has {len(groups)} values, and the limit is {MAX_STRATA} strata. Group them."
        )
    codes = groups.codes(values[strata])
    return {groups.values[k]: table(codes == k) for k in np.unique(codes)}, notices
