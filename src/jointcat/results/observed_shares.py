"""The shares of some events as they were observed along a covariate, to stand beside a fitted curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.predict.averages import Outcome
from jointcat.predict.scenarios import MOST_LISTED_VALUES, Covariates, Scenarios

_ROWS_PER_BIN, _MOST_BINS = 80, 10


def observed_shares(outcome: Outcome, scenarios: Scenarios, discrete: bool) -> list[Array]:
    """For each cell of the other covariates in `by`, (1 + events, points): places along the last one, and shares.

    Rows count by their weights. A factor's places are 0, 1, 2, ..., and a number's are the means of its bins.
    """
    covariates, study = scenarios.covariates, outcome.fit.study
    *groups, name = scenarios.by
    events = outcome.members[:, study.responses(study.used)]
    cell, kept = np.zeros(len(covariates.frame), int), np.ones(len(covariates.frame), bool)
    for group, values in scenarios.at.items():
        if group in covariates.levels:
            kept &= _nearest(covariates, group, values) >= 0
    for group in groups:
        code = _nearest(covariates, group, scenarios.by[group])
        cell, kept = cell * len(scenarios.by[group]) + code, kept & (code >= 0)
    if discrete:
        x = _nearest(covariates, name, scenarios.by[name]).astype(float)
        kept &= x >= 0
    else:
        x = covariates.frame[name].to_numpy(float)
        kept &= (min(scenarios.by[name]) <= x) & (x <= max(scenarios.by[name]))
    found = []
    for g in range(len(scenarios.cells) // len(scenarios.by[name])):
        own = kept & (cell == g)
        weight, bins = covariates.weight[own], _bins(x[own], covariates.weight[own], discrete)
        sums = np.array([np.bincount(bins, weight * row) for row in (x[own], *events[:, own])])
        found.append(sums / np.bincount(bins, weight))
    return found


def _nearest(covariates: Covariates, name: str, values: Sequence[Any]) -> Array:
    """Each row's position among the values: its own level or -1, and for a number the nearest."""
    column = covariates.frame[name]
    if name in covariates.levels:
        exact: Array = pd.Index(values).get_indexer(column.astype(object))
        return exact
    nearest: Array = np.abs(column.to_numpy(float)[:, None] - np.array(values, float)).argmin(1)
    return nearest


def _bins(x: Array, weight: Array, discrete: bool) -> Array:
    """Codes from 0. The bins narrow towards the ends, where a curve is most likely to be wrong."""
    if not discrete and len(np.unique(x)) > MOST_LISTED_VALUES:
        count = int(np.clip(len(x) // _ROWS_PER_BIN, 3, _MOST_BINS))
        shares = (1 - np.cos(np.pi * np.arange(1, count) / count)) / 2
        x = np.searchsorted(np.quantile(x, shares, weights=weight, method="inverted_cdf"), x)
    codes: Array = np.unique(x, return_inverse=True)[1]
    return codes
