"""Marginal probabilities at rows of covariates."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.frames import Frame, columns
from jointcat.errors import DataError, Notice, listing, warn
from jointcat.inference.record import Record
from jointcat.predict.averages import ROUNDING, require_necessary


def predict(fit: Record, new: Frame | None, susceptible: bool) -> pd.DataFrame:
    """The probability of each level (columns) at each row of `new`, by default the data."""
    require_necessary(fit, susceptible)
    model = fit.model
    table = per_row(
        fit,
        new,
        model.population_designs,
        lambda block: model.population(fit.theta, block, susceptible)[None],
    )
    return table.set_axis(fit.levels, axis=1)


def per_row(
    fit: Record, new: Frame | None, designs: Sequence[str], margins: Callable[[Block], Array]
) -> pd.DataFrame:
    """Sets of margins (k, f, 1, rows) as a table in the caller's order, with empty levels restored."""
    frame = fit.study.given if new is None else fit.study.read(new)
    rows = np.flatnonzero(fit.study.familiar(frame)) if new is None else np.arange(len(frame))
    if columns(frame, fit.study.variables(designs), "covariate").isna().any(axis=1).all():
        return (
            per_row(fit, fit.study.used[:1], designs, margins)[:0]
            .reindex(range(len(frame)))
            .set_axis(frame.index)
        )
    block, source, estimable = fit.study.rows(frame.take(rows), designs)
    rows, p = rows[source], margins(block)[:, :, 0]
    invalid = estimable & ~(p >= -ROUNDING).all((0, 1))
    if invalid.any() and new is not None:
        raise DataError(
            f"The fit gives no valid probabilities at row {frame.index[rows[invalid][0]]}: its covariates "
            "lie beyond those fitted, where thresholds cross or a class's probability passes 1."
        )
    if (blank := invalid | ~estimable).any():
        text = f"The fit cannot estimate the rows {listing(frame.index[rows[blank]], 6)}; they are NaN."
        warn([Notice("not-estimable", text)])
    occurs = [fit.levels.index(level) for level in fit.study.levels.values]
    known = np.zeros((int((~blank).sum()), len(p), len(fit.levels)))
    known[:, :, occurs] = np.moveaxis(p[:, :, ~blank], -1, 0).clip(0, 1)
    table = np.full((len(frame), *known.shape[1:]), np.nan)
    table[rows[~blank]] = known
    return pd.DataFrame(table.reshape(len(frame), -1), frame.index)
