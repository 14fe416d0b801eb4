"""Whom an effect is averaged over, and the error that comes of their being a sample (Ye, Shao, Yi and Zhao 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.frames import Frame, as_frame, column, columns, frequencies
from jointcat.data.gaps import filled, lacking
from jointcat.data.missed import MOST_VISITS_PER_RESPONSE
from jointcat.data.study import Study
from jointcat.data.survey import Sampling, sampling_weights
from jointcat.data.trials import row_trials
from jointcat.errors import DataError, listing
from jointcat.inference.record import Record
from jointcat.io.spelling import fold


@dataclass(frozen=True)
class Population:
    """Rows of covariates, and how much each counts."""

    rows: pd.DataFrame
    weight: Array
    cluster: Array | None
    """Each row's cluster code, beyond the fit's if it has no response; None where the rows are fixed."""
    words: str

    @classmethod
    def started(cls, study: Study, designs: Sequence[str], dropout_weights: Array | None) -> Self:
        """Everyone who started, with the covariates of the named designs."""
        rows = columns(study.used, study.variables(designs), "covariate")
        weight, cluster = study.weights, study.table.cluster[: len(rows)]
        everyone = f"{study.n_clusters:,} clusters"
        if not study.attendance.ordered:
            return cls(rows, weight, cluster, f"{study.nobs:,} responses of {everyone}")
        series, units = study.series, study.units if study.units and study.units.ordered else None
        size = np.bincount(series)
        if units and (missed := _missed_visits(study, designs, len(size))):
            (extra, example), (silent, own) = missed, _never_seen(study, designs)
            added = [part for part in (extra, silent) if len(part)]
            return cls(
                pd.concat([rows, *added], ignore_index=True).astype(rows.dtypes) if added else rows,
                np.r_[weight, (np.bincount(series, weight) / size)[series[example]], np.ones(len(own))],
                np.r_[cluster, cluster[example], len(study.table.clusters.member) + own],
                f"{study.n_clusters + len(np.unique(own)):,} clusters at every {study.spec.unit}",
            )
        if dropout_weights is not None:
            return cls(rows, weight * dropout_weights, cluster, f"{everyone}, weighted for dropout")
        once = study.spec.group or "cluster"
        if study.spec.time and not units:
            # Responses at one time, such as a ward's patients in one period, are different individuals.
            times = pd.Series(pd.factorize(column(study.used, study.spec.time))[0]).groupby(series).nunique()
            size, once = times.to_numpy(), once if times.sum() == len(series) else "individual"
        return cls(rows, weight / size[series], cluster, f"{everyone}, each {once} once")

    @classmethod
    def given(cls, study: Study, data: Frame, names: Sequence[str]) -> Self:
        """The rows of another frame, weighted by whichever of the fit's columns of weights it has."""
        spec, frame = study.spec, as_frame(data)
        frame = frame if set(names) <= set(frame.columns) else study.read(frame)
        weight, own = np.ones(len(frame)), set(map(fold, frame.columns))
        if spec.weights and fold(spec.weights) in own:
            weight *= frequencies(column(frame, spec.weights, "weights column"))
        if spec.trials and fold(spec.trials) in own:
            weight *= row_trials(frame, spec.trials)
        if spec.survey and fold(spec.survey.weights) in own:
            weight *= sampling_weights(frame, spec.survey, np.ones(len(frame), bool))
        rows = columns(frame, names, "covariate").iloc[weight > 0]
        if not len(rows):
            raise DataError("The frame in over= has no rows to average over.")
        if gaps := [name for name in names if rows[name].isna().any()]:
            raise DataError(
                f"The frame in over= has missing values of {listing(gaps)}. Drop or fill those rows."
            )
        return cls(rows, weight[weight > 0], None, f"the {len(rows):,} rows given")


def _missed_visits(study: Study, designs: Sequence[str], count: int) -> tuple[pd.DataFrame, Array] | None:
    """Their covariates, and for each a used row of its series; None unless all are known."""
    spec, frame, source, units = study.spec, study.frame, study.table.source, study.units
    assert units and spec.unit
    if count * len(units) == len(source):
        return pd.DataFrame(), np.zeros(0, int)
    if count * len(units) > MOST_VISITS_PER_RESPONSE * len(source):
        return None
    series = keys.cluster_codes(frame, spec.series, np.isin(np.arange(len(frame)), source), limited=False)
    unit, first = units.codes(column(frame, spec.unit), strict=False), np.zeros(count, int)
    wanted = lacking(series[source], unit[source], first, first + len(units) - 1)
    extra = filled(columns(frame, study.variables(designs)), series, unit, wanted)
    if extra.isna().to_numpy().any() or not study.familiar(extra, designs).all():
        return None
    return extra, np.unique(series[source], return_index=True)[1][wanted[0]]


def _never_seen(study: Study, designs: Sequence[str]) -> tuple[pd.DataFrame, Array]:
    """Every visit of the clusters that have covariates and no response, and a code from 0 for each.

    Weights of either kind are given for those who answered, so with them there are none.
    """
    spec, frame, units = study.spec, study.frame, study.units
    assert units and spec.unit
    none = pd.DataFrame(), np.zeros(0, int)
    if spec.weights or spec.survey or spec.trials or len(frame) == len(study.table.source):
        return none
    used = np.isin(np.arange(len(frame)), study.table.source)
    named = columns(frame, spec.series).notna().all(axis=1).to_numpy()
    silent = named & (keys.cluster_codes(frame, spec.cluster, used, limited=False) < 0)
    if not silent.any():
        return none
    frame = frame[silent]
    cluster, series = (
        keys.cluster_codes(frame, names, silent[silent], limited=False)
        for names in (spec.cluster, spec.series)
    )
    # The rows of the fit tell the covariates that depend on the visit alone.
    both = pd.concat([frame, study.used])
    own = np.divmod(np.arange((series.max() + 1) * len(units)), len(units))
    unit, known = (
        units.codes(column(both, spec.unit), strict=False),
        np.r_[series, series.max() + 1 + study.series],
    )
    rows = filled(columns(both, study.variables(designs)), known, unit, own)
    code = cluster[np.unique(series, return_index=True)[1]][own[0]]
    whole = ~np.isin(code, code[rows.isna().any(axis=1).to_numpy() | ~study.familiar(rows, designs)])
    return rows[whole], np.unique(code[whole], return_inverse=True)[1]


@dataclass(frozen=True)
class SampledRows:
    """How a population's distinct rows fall into independent units: kinds of cluster, or a survey's PSUs."""

    members: sparse.csr_array
    """(rows, units) each unit's share of each row, over the root of its number of clusters."""
    shares: Array
    """(rows,)"""
    sampling: Sampling | None
    influence: Array
    """(units, k) on the coefficients, along the axes of their covariance."""
    shrink: Array
    """(k, k) K, such that I - Q K Q' is a root of I - Q Q', for the `influence` Q."""
    crossed: sparse.csr_array | None = None
    """(rows, levels) each level's share of each row, where a crossed factor is a sample too."""

    @classmethod
    def of(cls, fit: Record, cluster: Array, row: Array, weight: Array) -> Self:
        """Each entry of the arrays gives a cluster's code, one of its distinct rows, and that row's weight."""
        study, member = fit.study, fit.study.table.clusters.member
        members = sparse.csr_array((weight / weight.sum(), (row, cluster)))
        influence, codes = fit.uncertainty.whitened(fit.influence), np.arange(members.shape[1])
        if study.sampling and study.psu is not None:
            shape = len(codes), len(study.sampling.stratum)
            merge = sparse.csr_array((np.ones(len(codes)), (codes, study.psu[member])), shape)
            influence = study.spread(influence)
        else:
            # Clusters with the same rows are one unit, so that few distinct rows give few units.
            unseen = 0, len(codes) - len(member)
            copies = np.pad(study.frequencies, unseen, constant_values=1)
            signature = np.random.default_rng(0).random(members.shape[0]) @ members / copies
            kind = np.unique(signature, return_inverse=True)[1]
            merge = sparse.csr_array((np.bincount(kind, copies)[kind] ** -0.5, (codes, kind)))
            influence = np.pad(influence[:, member], ((0, 0), unseen)) * copies @ merge
        # A model's own covariance can be below the sandwich, which would make a correlation exceed 1.
        sizes, axes = np.linalg.eigh(np.nan_to_num(influence @ influence.T))
        influence = (axes / np.sqrt(sizes.clip(1))) @ axes.T @ influence
        shrink = (axes / (1 + np.sqrt(1 - sizes.clip(0, 1)))) @ axes.T
        crossed = None
        if study.spec.crossed:
            # The entries start with the study's own rows, which alone have a level.
            seen = slice(len(study.table.source))
            level = keys.crossed_codes(study.used, study.spec.crossed, np.ones(seen.stop, bool))
            share = weight[seen] / max(weight[seen].sum(), tol.UNDERFLOW)
            crossed = sparse.csr_array((share, (row[seen], level)), (members.shape[0], level.max() + 1))
        return cls(members @ merge, members.sum(1), study.sampling, influence.T, shrink, crossed)

    def widened(self, root: Array, values: Array) -> Array:
        """The root (m, k) of the covariance of the means of the rows' `values` (m, rows), with columns added."""
        own = np.nan_to_num(values - (values @ self.shares)[:, None]) @ self.members
        own = self.sampling.centred(own) if self.sampling else own
        shared = own @ self.influence
        parts = [root + shared, own - shared @ self.shrink @ self.influence.T]
        if self.crossed is not None:
            levels, centred = self.crossed.shape[1], values - (values @ self.crossed.sum(1))[:, None]
            parts.append(np.nan_to_num(centred) @ self.crossed * np.sqrt(levels / (levels - 1)))
        return np.hstack(parts)
