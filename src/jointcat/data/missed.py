"""The responses that a study lacks, with a row for each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.frames import column, columns
from jointcat.data.gaps import filled, lacking
from jointcat.data.rows import response_columns, response_values
from jointcat.data.study import Study
from jointcat.data.times import times
from jointcat.errors import DataError, ModelError
from jointcat.io.names import position

MOST_VISITS_PER_RESPONSE = 6
"""Units that so few clusters share are each one's own dates, and no schedule."""


@dataclass(frozen=True)
class Missed:
    """The data, followed by a row for each scheduled visit that they lack. The arrays have an entry for each row."""

    frame: pd.DataFrame
    y: Array
    """The codes of the responses that the fit used; else -1."""
    wanted: Array
    """True where a response is to be imputed."""
    left: Array
    """True at those that follow the last response of their series; where there is no order, at all."""
    series: Array
    place: Array
    """The order of a series' rows."""

    @classmethod
    def of(cls, study: Study) -> Self:
        """A series that the fit left out for its covariates stays out. One with no response at all is imputed."""
        spec, given = study.spec, study.given
        if spec.trials:
            raise ModelError(
                "A row of trials has no single response to impute. Give a row for each response."
            )
        known = columns(given, spec.series).notna().all(axis=1).to_numpy()
        if spec.weights:
            known = known & (pd.to_numeric(column(given, spec.weights), errors="coerce") != 0).to_numpy()
        frame, series = given, np.where(known, keys.cluster_codes(given, spec.series, known), -1)
        unit = np.zeros(len(given), int)
        if spec.unit and study.units:
            unit = study.units.codes(column(given, spec.unit), strict=False)
        design = [spec.weights, *(vars(spec.survey).values() if spec.survey else [])]
        timed = [spec.time] if study.follows_time else []
        needed = [*spec.series, *study.variables(), *filter(None, [spec.unit, *design, *timed])]
        needed = list(dict.fromkeys(given.columns[position(given, name)] for name in needed))

        answered = response_values(given, spec).notna().to_numpy()
        scheduled = bool(study.units and study.units.ordered)
        if scheduled:
            frame, series, unit = _with_visits(study, series, unit, answered, needed)
        answered = np.pad(answered, (0, len(frame) - len(given)))
        wanted = ~answered & (series >= 0) & (unit >= 0)
        if not (scheduled or wanted.any()) and study.attendance.unequal:
            raise DataError(
                "No response is empty, and the rows that a cluster lacks are not known. Give the scheduled visit as "
                "unit=, in numbers or as an ordered categorical, or give each missing response a row."
            )
        frame = _with_covariates(frame, needed, series, unit if spec.unit else None, wanted)
        if spec.time and scheduled and spec.time not in {*timed, *study.variables()}:
            frame = _with_usual_times(frame, spec.time, unit, wanted)

        unknown = frame[needed].isna()
        blank = wanted & (unknown.any(axis=1).to_numpy() | ~study.familiar(frame))
        fitted = np.isin(series, series[study.table.source])
        if len(lost := np.flatnonzero(blank & fitted & unknown.any(axis=1).to_numpy())):
            where = keys.describe(frame, replace(spec, time=None).keys, lost[0])
            raise DataError(
                f"To impute the response at {where}, the model needs '{unknown.iloc[lost[0]].idxmax()}' there. It "
                "depends on both the cluster and the unit, so it cannot be filled in. Give the missed visits rows "
                "that have it, or fit the scheduled time in place of the actual one."
            )
        wanted &= fitted | ~np.isin(series, series[blank])

        y = np.full(len(frame), -1)
        y[study.table.source] = study.responses(study.used)
        place = unit.astype(float)
        if spec.time and not scheduled:
            place = times(frame, spec.time, wanted, study.origin)[0]
        last = pd.Series(np.where(answered, place, -np.inf)).groupby(series).transform("max").to_numpy()
        left = wanted & (place > last) if scheduled or spec.time else wanted
        return cls(frame, y, wanted, left, series, place)


def _with_visits(
    study: Study, series: Array, unit: Array, answered: Array, needed: list[str]
) -> tuple[pd.DataFrame, Array, Array]:
    """The data with a row for every unit of every series, and the codes of both."""
    given, units, placed = study.given, study.units, (series >= 0) & (unit >= 0)
    assert units
    first = np.zeros(series.max() + 1, int)
    if len(first) * len(units) > MOST_VISITS_PER_RESPONSE * len(given):
        raise DataError(
            f"The {len(units):,} values of '{study.spec.unit}' are no schedule that the clusters share, so the "
            "missed visits are not known. Give the scheduled visit as unit=."
        )
    absent = lacking(series[placed], unit[placed], first, first + len(units) - 1)
    if not len(absent[0]):
        return given, series, unit
    # A column that is blank beside some response, such as one measured at baseline only, is not carried.
    carried = given[answered].notna().all() | given.columns.isin(needed)
    carried.iloc[[position(given, name) for name in response_columns(given, study.spec)]] = False
    extra = filled(given.loc[:, carried], series, unit, absent).dropna(axis=1, how="all")
    whole = pd.concat([given, extra], ignore_index=True)
    whole.attrs = given.attrs
    return whole, np.r_[series, absent[0]], np.r_[unit, absent[1]]


def _with_covariates(
    frame: pd.DataFrame, names: list[str], series: Array, unit: Array | None, wanted: Array
) -> pd.DataFrame:
    """Blanks at the wanted rows filled, in the columns that depend on the series alone or on the unit alone."""
    gaps, rows = [name for name in names if frame[name].iloc[wanted].isna().any()], np.flatnonzero(wanted)
    if not gaps:
        return frame
    if unit is None:
        unit = np.arange(len(frame))
    found, frame = filled(frame[gaps], series, unit, (series[rows], unit[rows])), frame.copy()
    for name in gaps:
        frame.iloc[rows, position(frame, name)] = found[name].array
    return frame


def _with_usual_times(frame: pd.DataFrame, name: str, unit: Array, wanted: Array) -> pd.DataFrame:
    """A missed visit at the median time of its unit. The model does not read it, but a refit needs a value."""
    own = frame.iloc[:, position(frame, name)]
    usual = own.groupby(unit).transform("quantile", 0.5, interpolation="lower")
    return frame.assign(**{str(own.name): own.mask(wanted & own.isna().to_numpy(), usual.array)})
