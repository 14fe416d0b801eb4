"""A factor's effect at each value of another column, with the counts behind it and the test of interaction."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.frames import column
from jointcat.data.keys import varying_row
from jointcat.data.trials import row_trials
from jointcat.errors import ModelError
from jointcat.inference.record import Record
from jointcat.inference.reformulate import Term, reads, reformulated, terms_of
from jointcat.io.spelling import fold
from jointcat.p_values import f_p_value
from jointcat.predict.averages import Outcome
from jointcat.predict.effects import EVERY_CUT, Comparison, compared_cells, covariates_of, pairs_compared
from jointcat.predict.population import Population
from jointcat.predict.scenarios import MOST_LISTED_VALUES, At, Covariates, Scenarios


@dataclass(frozen=True)
class Split:
    """The effects within one column's values."""

    fit: Record
    """One in which the effect can differ between them."""
    refitted: bool
    factor: str
    arms: list[Any]
    """The factor's values, the reference last."""
    name: str
    values: list[Any]
    at: dict[str, list[Any]]
    """The values chosen for other covariates."""
    table: pd.DataFrame
    """Rows by value, event and arm."""

    @classmethod
    def of(
        cls,
        given: Record,
        events: Callable[[Record], Outcome],
        factor: str,
        by: str,
        how: Comparison,
        at: At,
        alpha: float,
    ) -> Self:
        """Odds ratios are the regression's own. Risks are standardised over each subgroup's own rows."""
        fit = _crossed(given, factor, by)
        covariates = covariates_of(fit)
        name, factor = names = covariates.names([by, factor])
        grid = Scenarios.of(covariates, names, at, "balanced")
        odds = how.measure == "odds-ratio"
        outcome = replace(events(fit), own_equation=odds)
        # A visit is no subgroup of people: all who started count at each.
        spec = fit.study.spec
        visits = fit is given and fold(name) in map(fold, filter(None, [spec.unit, spec.time]))

        typical = [grid] if fit is given else _typical(grid, name, factor)

        def cells(own: Covariates) -> list[Scenarios]:
            if odds:
                return [replace(each, covariates=own) for each in typical]
            if visits:
                return [Scenarios(own, grid.by, grid.at, own.started)]
            return [
                Scenarios(own, {**grid.by, name: [value]}, grid.at, _within(own.started, name, value))
                for value in grid.by[name]
            ]

        pairs = pairs_compared(grid, [factor], how.reference, False)
        table = compared_cells(outcome, pairs, [factor], how, alpha, cells)
        shape = len(grid.by[name]), len(table) // len(grid.by[name]) // len(pairs), len(pairs)
        value, event, pair = np.indices(shape).reshape(3, -1)
        seen, totals = _counts(outcome, grid)
        if table["level"].eq(EVERY_CUT).all():
            seen = np.full(seen.shape, np.nan)
        counts: dict[str, Array] = {}
        for prefix, arm in (("", pairs[pair, 0]), ("reference_", pairs[pair, 1])):
            counts |= {f"{prefix}events": seen[value, arm, event], f"{prefix}total": totals[value, arm]}
        start = pd.DataFrame({"subgroup": name, "value": pd.Series(grid.by[name], dtype=object).array[value]})
        table = pd.concat([start, table.iloc[:, :2], pd.DataFrame(counts), table.iloc[:, 2:]], axis=1)
        table["p_interaction"] = _interaction(fit, typical, pairs)
        everyone = grid.words if odds else covariates.started.words
        table["over"] = everyone if odds or visits else f"each subgroup of {everyone}"
        arms = [grid.by[factor][i] for i in [*pairs[:, 0], pairs[0, 1]]]
        return cls(fit, fit is not given, factor, arms, name, grid.by[name], dict(grid.at), table)


def _crossed(fit: Record, factor: str, by: str) -> Record:
    """The fit itself if a term crosses the two. Otherwise one with each of the factor's terms by subgroup."""
    spec, (factor,) = fit.study.spec, covariates_of(fit).names([factor])
    values = column(fit.study.used, by, "subgroup column")
    terms, thresholds = terms_of(spec.terms), terms_of(spec.thresholds)
    own = [term for term in terms + thresholds if factor in reads(term)]
    by = next((name for term in terms + thresholds for name in reads(term) if fold(name) == fold(by)), by)
    if by == factor or not own:
        raise ModelError(
            f"subgroups takes a covariate of '{spec.formula}', and another column to split it by."
        )
    if values.nunique() < 2:
        raise ModelError(
            f"'{by}' has fewer than two values among the responses analysed, so it makes no subgroups."
        )
    if any(by in reads(term) for term in own):
        return fit
    if values.dtype.kind in "iuf" and values.nunique() > MOST_LISTED_VALUES and by != spec.unit:
        raise ModelError(
            f"'{by}' is a number with {values.nunique()} values. Cut it into groups first, as with pandas.cut, or "
            f"put its interaction with {factor} in the formula and choose values with at=."
        )
    # The subgroups take over from what they settle, as a visit does its month. Kept, it would hide their effects.
    known = values.notna().to_numpy()
    codes = pd.factorize(values[known])[0]
    settled = {
        name
        for name in map(str, covariates_of(fit).frame)
        if name != factor and varying_row(pd.factorize(column(fit.study.used, name)[known])[0], codes) is None
    }

    def unsettled(term: Term) -> Term:
        return tuple(part for part in term if not reads((part,)) <= settled)

    own = list(map(unsettled, own))
    crossed = [(), *(tuple(part for part in term if factor not in reads((part,))) for term in own), *own]
    kept = [term for term in terms if unsettled(term) == term or unsettled(term) not in crossed]
    return reformulated(fit, kept + [(*term, f"C(`{by}`)") for term in crossed], thresholds)


def _typical(grid: Scenarios, name: str, factor: str) -> list[Scenarios]:
    """Each subgroup at its own mean of the numbers that change the effect. The overall mean may lie far outside it."""
    covariates, study = grid.covariates, grid.covariates.study
    frame, terms = covariates.frame, [own for own in study.term_variables.values() if factor in own]
    numbers = set().union(*terms) - {*covariates.levels, *grid.by, *grid.at}
    if not numbers:
        return [grid]
    unit = pd.factorize(column(study.used, study.spec.unit))[0] if study.spec.unit else None

    def mean(number: str, inside: Array) -> float:
        x = frame[number].to_numpy(float)
        # Visits count equally, so that subgroups which leave at different rates are compared at the same time.
        if unit is not None and varying_row(x, unit) is None:
            return float(np.unique(x[inside]).mean())
        return float(np.average(x[inside], weights=covariates.weight[inside]))

    found = []
    for value in grid.by[name]:
        at = {number: [mean(number, (frame[name] == value).to_numpy())] for number in numbers}
        found.append(replace(grid, by={**grid.by, name: [value]}, at={**grid.at, **at}))
    return found


def _within(population: Population, name: str, value: Any) -> Population:
    """The rows at one value. The other clusters stay, with no weight, as they are part of the sample."""
    inside = (population.rows[name] == value).to_numpy()
    if not inside.any():
        raise ModelError(f"No row has {name} = {value}, so that is no subgroup.")
    rows = population.rows.take(np.where(inside, np.arange(len(inside)), inside.argmax()))
    return replace(population, rows=rows, weight=population.weight * inside)


def _counts(outcome: Outcome, grid: Scenarios) -> tuple[Array, Array]:
    """The events (values, arms, events) among the responses (values, arms). Imputed data give their means."""
    shape, tallies = (*map(len, grid.by.values()), outcome.members.shape[1]), []
    for fit in outcome.fit.members:
        study, rows = fit.study, covariates_of(fit).frame
        count = study.frequencies[study.table.cluster[: len(rows)]]
        if study.spec.trials:
            count = count * row_trials(study.used, study.spec.trials)
        for name, values in grid.at.items():
            if grid.covariates.listed(name) or name == study.spec.unit:
                count = count * rows[name].isin(values).to_numpy()
        codes = [pd.Index(values).get_indexer(rows[name].astype(object)) for name, values in grid.by.items()]
        cell = np.ravel_multi_index([*codes, study.responses(study.used)], shape, mode="clip")
        tallies.append(np.bincount(cell, count * (np.min(codes, 0) >= 0), np.prod(shape)).reshape(shape))
    by_level = np.mean(tallies, axis=0)
    return by_level @ outcome.members[outcome.varies].T, by_level.sum(-1)


def _interaction(fit: Record, grids: list[Scenarios], pairs: Array) -> float:
    """Wald's test that the effects on the linear predictors are the same in each subgroup that has them."""
    margins, uncertainty, covariates = fit.model.margins, fit.uncertainty, grids[0].covariates
    parts, (_, arms) = [next(grid.pieces())[0] for grid in grids], grids[0].by.values()
    raw = {name: np.vstack([part[name] for part in parts]) for name in parts[0]}
    shape = len(raw["margins"]) // len(arms), len(arms)
    x = margins.design.standardise(raw["margins"])[:, margins.columns]
    rows = (x[:, None] * margins.loads).reshape(*shape, *margins.loads.shape)
    effects, known = rows[:, pairs[:, 0]] - rows[:, pairs[:, 1]], covariates.estimable(raw).reshape(shape)
    differences = []
    for pair, own in zip(pairs, effects.swapaxes(0, 1), strict=True):
        present = own[known[:, pair].all(1)]
        differences.append((present[1:] - present[:1]).reshape(-1, margins.size))
    changes = np.vstack(differences)
    changes = changes[np.abs(changes).max(1) > tol.NEGLIGIBLE * np.abs(x).max()]
    if not len(changes):
        return np.nan
    hypothesis = np.pad(
        linalg.orth(changes.T, tol.HALF_DIGITS).T, ((0, 0), (0, fit.model.size - margins.size))
    )
    variances, axes = np.linalg.eigh(hypothesis @ uncertainty.covariance @ hypothesis.T)
    if variances[0] <= tol.ROUNDING * variances[-1] or uncertainty.unidentified(hypothesis).any():
        return np.nan
    hypothesis = (axes / np.sqrt(variances)).T @ hypothesis
    statistic, residual = uncertainty.wald(hypothesis, hypothesis @ fit.theta)
    return f_p_value(statistic, len(hypothesis), residual)
