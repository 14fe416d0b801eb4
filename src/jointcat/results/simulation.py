"""New responses drawn from a model."""

from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array, Seed
from jointcat.association.dropout import Selection
from jointcat.data.frames import as_frame, column, fold, frequencies
from jointcat.data.keys import cluster_codes
from jointcat.errors import DataError, LimitError, listing
from jointcat.results.joint import arranged, states
from jointcat.results.regression import Regression

MAX_ROWS = 100_000_000


def simulate(fit: Regression, new: Any, rng: Seed) -> pd.DataFrame:
    """The rows of the fit, or `new`, with fresh responses."""
    study, kernel, generator = fit.study, fit.model.kernel, np.random.default_rng(rng)
    frame = study.used if new is None else as_frame(new)
    if isinstance(kernel, Selection) and new is None:
        frame = study.completed(frame)[0]
    frame = _expanded(fit, frame)
    table = arranged(fit, frame, collapse=False)
    y = np.full(len(table.cluster), -1)
    for state in states(fit, table):
        drawn, present = kernel.draw(state.mu, state.values, state.block, generator), state.block.present
        if isinstance(kernel, Selection):
            if not present.all() or len(present) < kernel.units:
                raise DataError(
                    "To simulate dropout, every cluster needs a row with covariates for each of the units "
                    f"{listing(fit.model.shape.positions)}, at which the fit is valid."
                )
            drawn = np.where(kernel.remaining(drawn, len(state.mu), state.values, generator), drawn, -1)
        y[state.block.row[present]] = drawn[present]
    return frame.assign(**{_spelling(frame, study.spec.response): _labelled(fit, y[: len(frame)])})


def _spelling(frame: pd.DataFrame, name: str) -> str:
    """The frame's own spelling of a column's name."""
    return name if name in frame else next((c for c in frame.columns if fold(c) == fold(name)), name)


def _expanded(fit: Regression, frame: pd.DataFrame) -> pd.DataFrame:
    """A cluster of weight w as w clusters of weight 1, numbered from 1."""
    spec = fit.study.spec
    if spec.weights is None:
        return frame
    name = _spelling(frame, spec.weights)
    if name not in frame or ((weight := frequencies(column(frame, name)).astype(int)) == 1).all():
        return frame.assign(**{name: 1})
    if weight.sum() > MAX_ROWS:
        raise LimitError(f"The weights make {weight.sum():,} rows, and the limit is {MAX_ROWS:,}. Pass new=.")
    row = np.repeat(np.arange(len(frame)), weight)
    copy = np.arange(len(row)) - np.repeat(np.cumsum(weight) - weight, weight)
    cluster = cluster_codes(frame, spec.cluster, np.ones(len(frame), bool)).astype(np.int64)
    ids = np.unique(cluster[row] * weight.max() + copy, return_inverse=True)[1]
    order = np.argsort(ids, kind="stable")
    changes = {name: 1, _spelling(frame, spec.cluster[-1]): ids[order] + 1}
    return frame.take(row[order]).reset_index(drop=True).assign(**changes)


def _labelled(fit: Regression, y: Array) -> Any:
    """Level codes as labels that carry their order: numbers as they are, and text as a categorical."""
    levels = pd.Index(fit.levels)
    codes = np.append(levels.get_indexer(list(fit.study.levels.values)), -1)[y]
    if levels.dtype.kind in "biuf" and levels.is_monotonic_increasing:
        return pd.Series(levels[codes]).where(codes >= 0).to_numpy()
    return pd.Categorical.from_codes(codes, levels, ordered=fit.study.declared.ordered)
