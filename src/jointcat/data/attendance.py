"""Whether the responses foretell who is seen, or when.

Each outcome, such as "a later row exists", is regressed on the place in the series and on the covariates. The
response is then added as a factor: alone, times each covariate that is constant within a series, and times the place.
So is the response before it. Each gets a cluster-robust score test. This is the idea of Ridout's (1991) test of
dropout. It reads the data alone, so every fit of one regression gets the same verdict.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.absorbing import absorbing_levels
from jointcat.data.clusters import Rows
from jointcat.data.design import Design
from jointcat.data.keys import varying_row
from jointcat.data.levels import Labels
from jointcat.data.specification import Specification
from jointcat.data.survey import Sampling, spread
from jointcat.p_values import score_test

LEVEL = 0.01
_MOST_LEVELS = 5
"""More levels of the response, or places that are crossed with it, are grouped."""
_MOST_CROSSED = 20
"""Columns that are crossed with the response in one joint test. Each other covariate has a test of its own."""
_WIDEST = 100
"""A factor with more levels is not crossed with the response."""
_MOST_PLACES = 30
"""More visits or times are cut into this many bands."""
_PLACE, _EARLIER = "(place)", "(earlier)"


@dataclass(frozen=True)
class Attendance:
    """Which rows the clusters have. The p-values are 1 where there is nothing to test."""

    ordered: bool
    """Whether the rows of a series have a known order."""
    unequal: bool = False
    """Whether the series differ in their number of rows."""
    leaving: float = 1.0
    """That a response foretells whether a later row exists."""
    timing: float = 1.0
    """That it foretells the gap to the next row."""
    size: float = 1.0
    """With no order: that it foretells the number of rows."""
    leavers: float = 0.0
    """The series that end before the last unit."""
    constant: Mapping[str, int] = field(default_factory=dict)
    """The columns of each covariate that is constant within a series. Those that leaving most depends on come first."""
    modifiers: tuple[str, ...] = ()
    """The covariates, and the unit, that clearly change how leaving depends on the response."""
    remembers: bool = False
    """Whether the response before the last foretells leaving too, which no model of leaving here can follow."""
    clocks: tuple[str, ...] = ()
    """The covariates that tell only the place in the series."""
    absorbing: tuple[Any, ...] = ()
    """The levels that nobody leaves."""
    stops: bool = False
    """Whether the rows stop at such a level, and do not repeat it. That is not counted as `leaving`."""
    stepwise: bool = False
    """Whether each row is a step from the state before, as in a transition model."""

    @property
    def selective(self) -> bool:
        """Whether the responses foretell who is seen next, or when."""
        return min(self.leaving, self.timing) < LEVEL

    @property
    def dropout_only(self) -> bool:
        """Whether they foretell leaving and not the gaps, so that weights can undo it. None stands for the dead."""
        return self.leaving < LEVEL <= self.timing and not (self.stops or self.remembers)

    @property
    def informative_size(self) -> bool:
        """Whether they foretell a cluster's size, with no order to say why."""
        return self.size < LEVEL


def attendance(
    spec: Specification,
    rows: Rows,
    levels: Labels,
    units: Labels | None,
    design: Design,
    covariates: pd.DataFrame,
    sampling: Sampling | None,
) -> Attendance:
    """Test the rows that have a response. `covariates` has a row for each."""
    scheduled = units is not None and units.ordered
    place = rows.unit if scheduled else rows.columns.get("time") if spec.time and not spec.trials else None
    sizes = np.bincount(rows.series, rows.columns.get("count") if spec.trials else None)
    unequal = bool(sizes.min() < sizes.max())
    copies = None if spec.survey else rows.weight
    if place is None:
        totals = np.bincount(rows.cluster, sizes[rows.series] / np.bincount(rows.series)[rows.series])
        found = _along_clock(rows, copies, levels, design, covariates, 0 if spec.trials else int(sizes.max()))
        if found.stops or not (unequal or np.ptp(totals) > 0.5):
            return found
        test = _Test.of(spec, rows, design, covariates, sampling)
        strata = np.zeros(len(rows.y), int) if rows.unit is None else rows.unit
        outcomes = [sizes[rows.series], totals[rows.cluster]][: 2 if spec.group else 1]
        everywhere = np.arange(len(rows.y))
        p = min(test.p_values(np.log(outcome), everywhere, strata)[0] for outcome in outcomes)
        return replace(found, unequal=True, size=p * len(outcomes))

    if sizes.max() < 2:
        return Attendance(ordered=True)
    final, stops = absorbing_levels(rows.series, place, rows.y, copies, place if scheduled else _bands(place))
    absorbing = tuple(levels.values[code] for code in final)
    complete = units is not None and scheduled and len(rows.y) == len(sizes) * len(units)
    if complete and not _may_have_clock(rows, design, covariates):
        return Attendance(ordered=True, absorbing=absorbing)
    position, before, after, earlier = _neighbours(rows.series, place)
    strata = position * (_MOST_PLACES + 1) + _bands(place)

    clocks, gaps = [], [place[after] - place[before]]
    for name in design.variables:
        values = _codes(covariates[name], design)
        if varying_row(values, pd.factorize(place)[0]) is None:
            clocks.append(name)
        elif name not in design.categories and ((rise := values[after] - values[before]) > 0).all():
            clocks.append(name)
            gaps.append(rise)
    test, later = _Test.of(spec, rows, design, covariates, sampling), np.zeros(len(rows.y))
    later[before] = 1
    may_leave = ~(stops & np.isin(rows.y, final))
    leaving, by_covariate = test.p_values(
        later[may_leave], np.flatnonzero(may_leave), strata, (position, earlier)
    )
    gaps = [gap for gap in gaps if gap.max() > gap[gap > 0].min(initial=gap.max()) * (1 + tol.NEGLIGIBLE)]
    timing = [test.p_values(np.log(gap[gap > 0]), before[gap > 0], strata)[0] for gap in gaps]
    ends_early = (later == 0) & (place < place.max()) & may_leave
    ranked = sorted(test.constant, key=lambda name: by_covariate.get(name, 1))
    return Attendance(
        ordered=True,
        unequal=unequal,
        leaving=leaving,
        timing=min(timing, default=1) * max(len(timing), 1),
        leavers=float(ends_early.sum() if copies is None else copies @ ends_early),
        constant={name: test.constant[name].shape[1] for name in ranked},
        modifiers=tuple(
            str(spec.unit) if name == _PLACE else name
            for name, p in by_covariate.items()
            if p < LEVEL and name != _EARLIER and (scheduled or name != _PLACE)
        ),
        remembers=by_covariate.get(_EARLIER, 1) < LEVEL,
        clocks=tuple(clocks),
        absorbing=absorbing,
        stops=stops,
    )


def _neighbours(series: Array, place: Array) -> tuple[Array, Array, Array, Array]:
    """Each row's position; the rows with a later place, and a row there; and each row's only one before, or -1.

    Rows of a series that share a place are treated alike, whatever their order.
    """
    order = np.lexsort((place, series))
    opens = np.r_[True, (np.diff(series[order]) != 0) | (np.diff(place[order]) != 0)]
    first, step = order[opens], np.empty(len(order), int)
    step[order] = np.cumsum(opens) - 1
    position = np.arange(len(first)) - np.searchsorted(series[first], series[first])
    before = np.flatnonzero(np.r_[position[1:] > 0, False][step])
    earlier = np.where((position > 0) & (np.roll(np.bincount(step), 1) == 1), np.roll(first, 1), -1)
    return position[step], before, first[step[before] + 1], earlier[step]


def _along_clock(
    rows: Rows, copies: Array | None, levels: Labels, design: Design, covariates: pd.DataFrame, longest: int
) -> Attendance:
    """With no order given, a number that no series repeats and all share may still show a level that nobody leaves."""
    few = rows.series < 100
    for name in design.variables if longest > 2 else ():
        if covariates[name].dtype.kind not in "iuf":
            continue
        values = covariates[name].to_numpy()
        pairs = pd.DataFrame({"series": rows.series[few], "value": values[few]})
        if pairs["value"].nunique() <= 2 * longest and not pairs.duplicated().any():
            final, stops = absorbing_levels(rows.series, values, rows.y, copies, _bands(values))
            if len(final):
                absorbing = tuple(levels.values[code] for code in final)
                return Attendance(
                    ordered=False, unequal=stops, clocks=(name,), absorbing=absorbing, stops=stops
                )
    return Attendance(ordered=False)


def _may_have_clock(rows: Rows, design: Design, covariates: pd.DataFrame) -> bool:
    """A quick look at a few complete series: whether some number rises along each, by steps of its own."""
    assert rows.unit is not None
    few = np.flatnonzero(rows.series < 100)
    few = few[np.lexsort((rows.unit[few], rows.series[few]))]
    for name in design.variables:
        if name not in design.categories:
            values = _codes(covariates[name].iloc[few], design)
            rises = np.diff(values.reshape(-1, rows.unit.max() + 1), axis=1)
            if (rises > 0).all() and not np.allclose(rises, rises[0]):
                return True
    return False


def _codes(values: pd.Series, design: Design) -> Array:
    """A covariate as numbers."""
    if values.name in design.categories:
        labels = Labels(tuple(design.categories[str(values.name)]), ordered=False)
        return labels.codes(values, strict=False).astype(float)
    result: Array = pd.to_numeric(values).to_numpy(float)
    return result


def _bands(place: Array) -> Array:
    distinct, codes = np.unique(place, return_inverse=True)
    if len(distinct) <= _MOST_PLACES:
        return codes
    return np.searchsorted(np.quantile(place, np.linspace(0, 1, _MOST_PLACES + 1)[1:-1]), place)


@dataclass(frozen=True)
class _Test:
    """What the tests of one study share. The arrays have a row for each response."""

    rows: Rows
    sampling: Sampling | None
    response: Array
    """Indicators of the levels."""
    constant: Mapping[str, Array]
    null: Array
    """The columns of the null model."""

    @classmethod
    def of(
        cls,
        spec: Specification,
        rows: Rows,
        design: Design,
        covariates: pd.DataFrame,
        sampling: Sampling | None,
    ) -> "_Test":
        constant: dict[str, Array] = {}
        widths = {name: max(len(design.categories.get(name, ())) - 1, 1) for name in design.variables}
        for name in sorted(widths, key=widths.__getitem__):
            values = _codes(covariates[name], design)
            if widths[name] < _WIDEST and np.ptp(values) and varying_row(values, rows.series) is None:
                constant[name] = _standardised(values, factor=name in design.categories)
        null = np.hstack([design.standardise(rows.raw["margins"]), *constant.values()])
        return cls(rows, sampling, _indicators(rows, spec.margins != "nominal"), constant, null)

    @cached_property
    def _first(self) -> Array:
        """A row of each cluster."""
        return np.unique(self.rows.cluster, return_index=True)[1]

    def p_values(
        self, outcome: Array, at: Array, strata: Array, history: tuple[Array, Array] | None = None
    ) -> tuple[float, dict[str, float]]:
        """That the response foretells an outcome of the rows `at`; and that each covariate changes this.

        With a `history`, each row's position and the row before it, those two are tested like covariates.
        """
        rows, n = self.rows, len(self._first)
        # Where all have one outcome, as at the last visit, the response has no effect to share with other places.
        varies = pd.Series(outcome).groupby(strata[at]).transform("std").to_numpy() > tol.NEGLIGIBLE
        outcome, at = outcome[varies], at[varies]
        if not len(at):
            return 1.0, {}
        copies = np.ones(len(rows.y)) if rows.weight is None else rows.weight
        count = rows.columns["count"][at] if "count" in rows.columns else np.ones(len(at))
        weight, codes, index = copies[at] * count, pd.factorize(strata[at])[0], np.arange(len(at))
        means = sparse.csr_array((weight / np.bincount(codes, weight)[codes], (codes, index)))
        null = self.null[at]
        null -= (means @ null)[codes]
        gram = (null.T * weight) @ null
        inverse = np.linalg.pinv(gram + tol.RIDGE * weight.sum() * np.eye(len(gram)), hermitian=True)

        def residuals(values: Array) -> Array:
            values = values - (means @ values)[codes]
            result: Array = values - null @ (inverse @ (null.T @ (values * weight[:, None])))
            return result

        if (spare := residuals(outcome[:, None])).std() < tol.NO_EFFECT:
            return 1.0, {}
        alone = residuals(self.response[at])
        by_cluster = sparse.csr_array((count, (rows.cluster[at], index)), (n, len(at)))
        psu = rows.columns["psu"][self._first] if self.sampling else None

        def p(added: Array, left: Array) -> float:
            scores, df = (by_cluster @ (added * left)).T, self.sampling.df if self.sampling else np.inf
            root, total = (
                spread(self.sampling, scores, copies[self._first], psu),
                scores @ copies[self._first],
            )
            # Where a small cell has no leaver, the sandwich is far too small, so the plain variance must agree.
            plain = (added.T * weight * count) @ added * np.average(left[:, 0] ** 2, weights=weight)
            found = [score_test(total, variance, df)[2] for variance in (root @ root.T, plain)]
            return float(np.nan_to_num(max(found), nan=1))

        def crossed(columns: Array) -> Array:
            return residuals(np.einsum("na,nc->nac", alone, columns).reshape(len(at), -1))

        def beyond(known: Array, added: Array) -> float:
            both = np.hstack([spare, added])
            both -= known @ (
                np.linalg.pinv((known.T * weight) @ known, hermitian=True) @ (known.T * weight) @ both
            )
            return p(both[:, 1:], both[:, :1])

        found, joint, apart = {}, [alone], []
        for name, own in self.constant.items():
            found[name] = beyond(alone, added := crossed(own[at]))
            if (
                own.shape[1] < _MOST_LEVELS
                and sum(x.shape[1] for x in joint) <= _MOST_CROSSED * alone.shape[1]
            ):
                joint.append(added)
            else:
                apart.append(name)
        known = np.hstack(joint)
        if history and history[0].max() > 1:
            position, earlier = history[0][at], history[1][at]
            band = (
                np.minimum(position, history[0].max() - 1)
                * min(_MOST_LEVELS, history[0].max())
                // history[0].max()
            )
            by_place = crossed(_standardised(band, factor=True))
            found[_PLACE] = beyond(known, by_place)
            last = self.response[earlier] * (earlier >= 0)[:, None]
            found[_EARLIER] = beyond(
                np.hstack([known, by_place]), np.hstack([residuals(last), crossed(last)])
            )
            apart += [_PLACE, _EARLIER]
        # Among many products, the response's own effect could be overlooked, so it has half of the level.
        others = [found[name] for name in apart] + ([p(known, spare)] if len(joint) > 1 else [])
        overall = 2 * min(p(alone, spare), len(others) * min(others)) if others else p(alone, spare)
        return min(overall, 1.0), found


def _standardised(values: Array, *, factor: bool) -> Array:
    """(rows, k) a number, or the indicators of a factor's codes but the first."""
    own = values[:, None] == np.unique(values)[1:] if factor else values[:, None]
    result: Array = (own - own.mean(0)) / own.std(0).clip(tol.UNDERFLOW)
    return result


def _indicators(rows: Rows, ordinal: bool) -> Array:
    """(rows, levels - 1), with many levels grouped by their rank, or else into the commonest and the rest."""
    shares = np.bincount(rows.y, rows.weight)
    group = np.arange(len(shares))
    if len(shares) > _MOST_LEVELS and ordinal:
        group = ((np.cumsum(shares) - shares / 2) / shares.sum() * _MOST_LEVELS).astype(int)
    elif len(shares) > _MOST_LEVELS:
        group = np.minimum(np.argsort(np.argsort(-shares, kind="stable")), _MOST_LEVELS - 1)
    result: Array = (group[:, None] == np.unique(group)[1:]).astype(float)[rows.y]
    return result
