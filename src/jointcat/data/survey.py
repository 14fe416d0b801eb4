"""Sampling weights, strata and primary sampling units, and the variance of a total under them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.clusters import Block
from jointcat.data.frames import column, columns, numbers
from jointcat.errors import DataError, ModelError
from jointcat.io.spelling import plain


@dataclass(frozen=True)
class Survey:
    """The design of a survey, or the propensity weights of an observational study.

    Parameters
    ----------
    weights : str
        The column of sampling or propensity weights. Their scale does not matter. They may vary within a cluster
        only under independence: ``association="I"``, or GEE's default working structure.
    strata : str, optional
        The column of strata.
    psu : str, optional
        The column of primary sampling units, whose labels may restart in each stratum. By default each
        cluster is one.

    Examples
    --------
    >>> import jointcat as jc
    >>> jc.Survey(weights="w", strata="region", psu="village")
    Survey(weights='w', strata='region', psu='village')
    """

    weights: str
    strata: str | None = None
    psu: str | None = None

    def __post_init__(self) -> None:
        given = [self.weights, *(name for name in (self.strata, self.psu) if name is not None)]
        if not all(isinstance(name, str) for name in given):
            raise ModelError("Survey takes the names of columns, as in Survey(weights='w', strata='region').")


@dataclass(frozen=True)
class Sampling:
    """The primary sampling units of all rows, also of those that a fit leaves out."""

    stratum: Array
    """The stratum's code of each primary sampling unit."""
    df: int
    """The PSUs that have a response in the fit, less their strata (Korn and Graubard), and at least 1."""
    weight: Array
    """Each PSU's squared weights over its weights: how much its variance exceeds its information. 1 on average."""
    uneven: bool = False
    """Whether the weights vary within some cluster."""

    @property
    def strata(self) -> int:
        """The number of strata."""
        return int(self.stratum.max()) + 1

    @property
    def lone(self) -> Array:
        """Whether each PSU is the only one of its stratum."""
        result: Array = np.bincount(self.stratum)[self.stratum] == 1
        return result

    @property
    def inflation(self) -> Array:
        """For each PSU the root of m / (m - 1), in a stratum of m; 1 for a lone PSU."""
        size = np.bincount(self.stratum)
        result: Array = np.sqrt(size / np.maximum(size - 1, 1))[self.stratum]
        return result

    def centred(self, totals: Array) -> Array:
        """The PSUs' totals (k, PSUs) less their strata's means, scaled so that their squares sum to a variance.

        A lone PSU is centred on the mean of all PSUs, as by lonely.psu = "adjust" in R's survey package.
        """
        size = np.bincount(self.stratum)
        means = _by_code(self.stratum, totals, len(size)) / size
        means[:, size == 1] = totals.mean(1, keepdims=True)
        result: Array = (totals - means[:, self.stratum]) * self.inflation
        return result


def summed(
    sampling: Sampling | None, parts: Iterable[tuple[Block, Array]], *, diagonal: bool = False
) -> tuple[Array, Array]:
    """The weighted total (k,) of the clusters' values (k, n), and its variance (k, k) or its `diagonal`.

    Without a survey that is the values' sum of squares; with one, the spread of PSUs within strata.
    """
    totals: list[Array] = []
    squares: Any = 0.0
    by_psu: Any = 0.0
    for block, values in parts:
        weighted = values * block.weight
        totals.append(weighted.sum(1))
        if sampling is None:
            squares += np.einsum("kn,kn->k", weighted, values) if diagonal else weighted @ values.T
        else:
            psu, count = block.columns["psu"][0], len(sampling.stratum)
            by_psu += _by_code(psu, weighted, count)
    if sampling is not None:
        root = sampling.centred(by_psu)
        squares = (root**2).sum(1) if diagonal else root @ root.T
    return np.sum(totals, axis=0), squares


def spread(sampling: Sampling | None, values: Array, weight: Array, psu: Array | None) -> Array:
    """A root (k, clusters or PSUs) of the variance of the weighted total of the clusters' values (k, n)."""
    if sampling is None or psu is None:
        result: Array = values * np.sqrt(weight)
        return result
    return sampling.centred(_by_code(psu, values * weight, len(sampling.stratum)))


def _by_code(codes: Array, values: Array, count: int) -> Array:
    return np.array([np.bincount(codes, row, count) for row in values]).reshape(len(values), count)


def sampling_weights(frame: pd.DataFrame, survey: Survey, used: Array) -> Array:
    """The weight of each row, once every used row has one that is not negative."""
    weight = numbers(column(frame, survey.weights, "survey weights column"), "survey weights column")
    keys.require(frame, ~np.isnan(weight) | ~used, f"The survey weight '{survey.weights}' is missing")
    keys.require(frame, ~(weight < 0), f"The survey weight '{survey.weights}' is negative")
    return weight


def _design_columns(frame: pd.DataFrame, survey: Survey, names: Sequence[str]) -> pd.DataFrame:
    strata = [survey.strata] if survey.strata else []
    return columns(frame, dict.fromkeys([*strata, *([survey.psu] if survey.psu else names)]), "design column")


def lone_strata(frame: pd.DataFrame, survey: Survey, names: Sequence[str]) -> list[Any]:
    """The labels of the strata that have one PSU. `names` are the cluster's columns."""
    if not survey.strata:
        return []
    strata = _design_columns(frame, survey, names).dropna().drop_duplicates()[survey.strata]
    return [plain(label) for label in strata.drop_duplicates(keep=False)]


def sampling_units(
    frame: pd.DataFrame, survey: Survey, names: Sequence[str], cluster: Array, used: Array
) -> tuple[Sampling, Array]:
    """The design, and each row's PSU. `names` are the cluster's columns, and `cluster` its codes."""
    ids = _design_columns(frame, survey, names)
    for name, values in ids.items():
        keys.require(frame, values.notna().to_numpy() | ~used, f"The design column '{name}' is missing")
    known = ids.notna().all(axis=1).to_numpy()
    psu = np.where(known, keys.cluster_codes(ids, list(ids), known, limited=False), -1)
    if (row := keys.varying_row(psu[used], cluster[used])) is not None:
        wider = ",".join(dict.fromkeys([*ids, *names]))
        raise DataError(
            f"The cluster {keys.describe(frame, names, np.flatnonzero(used)[row])} lies in several strata or "
            f"PSUs. If its ids restart in each, give cluster={wider.split(',')} (--cluster {wider}); otherwise "
            "correct the design columns."
        )
    stratum = np.zeros(psu.max() + 1, int)
    if survey.strata:
        stratum[psu[known]] = pd.factorize(ids[survey.strata][known])[0]
    if np.bincount(stratum).max() < 2:
        where = f"Every stratum of '{survey.strata}'" if survey.strata else "The survey"
        raise DataError(
            f"{where} has one PSU, so the design gives no variance. Check the columns of strata and PSUs. To "
            "analyse a subgroup, keep every row and leave the others' responses missing."
        )
    answered = np.unique(psu[used])
    weight = sampling_weights(frame, survey, used)[used]
    sums, squares = (np.bincount(psu[used], weight**power, len(stratum)) for power in (1, 2))
    df = max(len(answered) - len(np.unique(stratum[answered])), 1)
    return Sampling(stratum, df, squares / np.where(sums > 0, sums, 1) * sums.sum() / squares.sum()), psu
