"""Tables of marginal probabilities, their contrasts, and average marginal effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations as pairs_of
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from jointcat import tolerances as tol
from jointcat.arguments import require_alpha, require_choice
from jointcat.arrays import Array
from jointcat.errors import LimitError, ModelError, Notice, listing, warn
from jointcat.inference.bias_notices import marked
from jointcat.inference.multiplicity import adjusted
from jointcat.inference.penalised import Curve
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import interval, p_values, quantile
from jointcat.model.scales import SCALES
from jointcat.predict.averages import Estimates, Outcome, cells_of
from jointcat.predict.scenarios import MAX_COMBINATIONS, At, Covariates, Names, Over, Scenarios, combinations
from jointcat.predict.slopes import slopes

EVERY_CUT = "every cut"
MEASURES = {"difference": "identity", "ratio": "log", "odds-ratio": "logit"}
"""The scale on which each measure is a difference."""
MEASURE_NOUNS = {"difference": "risk difference", "ratio": "risk ratio", "odds-ratio": "odds ratio"}


@dataclass(frozen=True)
class Comparison:
    """How values are compared: with `reference`, else every pair, else with the formula's reference level."""

    measure: str
    reference: Any
    pairwise: bool = False
    adjust: str | None = "none"
    """None is Holm's within each group."""
    family: str | None = None
    """None is each group; or where that has one pair and an adjustment is named, all the groups."""
    common: bool = False
    """Give one row for all the events, where they agree."""
    null: float | None = None
    alternative: str = "two-sided"

    def __post_init__(self) -> None:
        require_choice("measure", self.measure, MEASURES)
        require_choice("alternative", self.alternative, ("two-sided", "less", "greater"))
        if self.adjust is not None:
            require_choice("adjust", self.adjust, ("holm", "bonferroni", "max-t", "none"))
        if self.family is not None:
            require_choice("family", self.family, ("group", "table"))
        low, high = (-1, 1) if self.measure == "difference" else (0, np.inf)
        null: object = self.null
        if null is not None and (
            isinstance(null, bool) or not isinstance(null, Real) or not low < float(null) < high
        ):
            wanted = "a ratio above 0" if high > 1 else "a difference between -1 and 1 (0.1 is ten points)"
            raise ModelError(f"null must be {wanted}, not {null!r}.")

    @property
    def tested(self) -> float:
        """The null value, on the scale where the measure is a difference."""
        if self.null is None:
            return 0
        return self.null if self.measure == "difference" else float(np.log(self.null))

    def families(self, rows: int, events: int, pairs: int) -> Array:
        """A code for each row's family of tests, where rows run by group, event and pair."""
        if self.family == "table":
            return np.zeros(rows, int)
        across = self.family is None and self.adjust is not None and pairs == 1
        return np.arange(rows) % events if across else np.arange(rows) // pairs


class Differences(NamedTuple):
    """Rows by group, event and contrast, and a root (rows, k) of the covariance of their estimates."""

    table: pd.DataFrame
    root: Array


def covariates_of(fit: Record) -> Covariates:
    """The columns that the fit's marginal probabilities depend on."""
    covariates, weights = Covariates.of(fit.study, fit.model.population_designs), fit.dropout_weights
    return (
        covariates
        if weights is None
        else replace(covariates, weight=covariates.weight * weights, dropout_weights=weights)
    )


def probability_table(outcome: Outcome, by: Sequence[str], at: At, over: Over, alpha: float) -> pd.DataFrame:
    """One row per cell and event: the estimate, its error, its interval (built on the logit scale) and `estimable`."""

    def scenarios(fit: Record) -> Scenarios:
        return Scenarios.of(covariates_of(fit), by, at, over)

    def estimates(fit: Record) -> pd.DataFrame:
        p, root = replace(outcome, fit=fit).probabilities(scenarios(fit))
        columns = {"estimate": p, "std_error": np.linalg.norm(root, axis=-1), "df": fit.uncertainty.df(root)}
        return pd.DataFrame(
            {"level": outcome.labels * len(p)} | {name: x.ravel() for name, x in columns.items()}
        )

    table = outcome.fit.combined(estimates)
    se = table["std_error"].where(np.resize(outcome.varies, len(table))).to_numpy()
    p, df = table["estimate"].to_numpy(), table["df"].to_numpy()
    ends = interval(p, se, "logit", alpha, df)
    if outcome.profiled:
        profile, cells = outcome.fit.profile, cells_of(scenarios(outcome.fit))
        for i in np.flatnonzero(se > 0):
            cell, event = divmod(int(i), len(outcome.labels))
            curve = outcome.curve([(1, cells[cell])], event, "logit")
            ends[i] = special.expit(
                profile.limits(curve, se[i] / (p[i] * (1 - p[i])), df[i], alpha, None)[:2]
            )
    known = table["std_error"].notna()
    return table.drop(columns="df").assign(std_error=se, lower=ends[:, 0], upper=ends[:, 1], estimable=known)


def marginal_probabilities(outcome: Outcome, by: Names, at: At, over: Over, alpha: float) -> pd.DataFrame:
    """One row per cell and event."""
    covariates = covariates_of(outcome.fit)
    names = covariates.names(by)
    scenarios = Scenarios.of(covariates, names, at, over)
    return _finished(outcome, scenarios, scenarios.cells, probability_table(outcome, names, at, over, alpha))


def compared_events(
    fit: Record, measure: str, level: Any, cumulative: bool | None, susceptible: bool
) -> tuple[Outcome, bool]:
    """The events, and whether one row may stand for all: by default so for an odds ratio under cumulative margins."""
    proportional = measure == "odds-ratio" and fit.model.margins.kind == "cumulative"
    common = proportional and cumulative is None and level is None
    return Outcome.of(fit, common if cumulative is None else cumulative, susceptible, level), common


def contrasts(
    outcome: Outcome, factor: Names, within: Names, how: Comparison, at: At, over: Over, alpha: float
) -> pd.DataFrame:
    """One row per group, event and pair."""
    covariates = covariates_of(outcome.fit)
    compared, groups = covariates.names(factor), covariates.names(within)
    names = covariates.names([*groups, *compared])
    scenarios = Scenarios.of(covariates, names, at, over)
    pairs = pairs_compared(scenarios, compared, how.reference, how.pairwise)
    table = compared_cells(
        outcome, pairs, compared, how, alpha, lambda own: [Scenarios.of(own, names, at, over)]
    )
    return _finished(outcome, scenarios, combinations({name: scenarios.by[name] for name in groups}), table)


def compared_cells(
    outcome: Outcome,
    pairs: Array,
    compared: list[str],
    how: Comparison,
    alpha: float,
    cells: Callable[[Covariates], list[Scenarios]],
) -> pd.DataFrame:
    """The contrasts with their tests. `cells` gives a data set's scenarios, once for each separate population."""
    require_alpha(alpha)
    parts: list[Differences] = []

    def differences(fit: Record) -> pd.DataFrame:
        own = replace(outcome, fit=fit)
        found = [_compared(own, each, compared, pairs, how.measure) for each in cells(covariates_of(fit))]
        # The populations share the error of the coefficients, and each has its own from being a sample.
        k = len(fit.uncertainty.whitened(fit.theta))
        root = np.vstack([r[:, :k] for _, r in found]), linalg.block_diag(*(r[:, k:] for _, r in found))
        parts.append(Differences(_stacked(fit, found), np.hstack(root)))
        return parts[-1].table

    table, events = outcome.fit.combined(differences), int(outcome.varies.sum())
    if how.common and _proportional(table, events, len(pairs)):
        table, events = table[np.arange(len(table)) // len(pairs) % events == 0].assign(level=EVERY_CUT), 1
    root, family = _pooled_root(parts)[table.index], how.families(len(table), events, len(pairs))
    estimates = table.reset_index(drop=True)
    table = _inferred(outcome.fit, estimates, alpha, how.tested, how.alternative)
    if how.adjust != "none" and np.bincount(family).max() > 1:
        p, level = _adjusted(table, root, family, how, alpha)
        table[["lower", "upper"]] = _limits(outcome.fit, estimates, level, None)[:, :2]
        table.insert(len(table.columns) - 1, "p_adjusted", p)
    if how.measure != "difference":
        # A profile that gets this far stops only where a probability underflows.
        ends = table[["lower", "upper"]]
        table[["lower", "upper"]] = ends.mask(
            ends.abs() > -np.log(tol.UNDERFLOW) / 2, np.copysign(np.inf, ends)
        )
        with np.errstate(over="ignore"):
            table[["estimate", "lower", "upper"]] = np.exp(table[["estimate", "lower", "upper"]])
        table["std_error"] *= table["estimate"]
    return table


def _proportional(table: pd.DataFrame, events: int, pairs: int) -> bool:
    """Whether every cut of the scale has the same contrasts."""
    estimates = table["estimate"].to_numpy().reshape(-1, events, pairs)
    return np.allclose(estimates, estimates[:, :1], rtol=tol.IMPRECISE, atol=tol.NEGLIGIBLE, equal_nan=True)


def _pooled_root(parts: Sequence[Differences]) -> Array:
    """A root of Rubin's total covariance, which for one data set is its own."""
    m, estimates = len(parts), np.column_stack([part.table["estimate"] for part in parts])
    between = (estimates - estimates.mean(1, keepdims=True)) * np.sqrt((1 + 1 / m) / max(m - 1, 1))
    return np.hstack([*(part.root / np.sqrt(m) for part in parts), between])


def marginal_effects(
    outcome: Outcome, variables: Names, within: Names, at: At, over: Over, alpha: float
) -> pd.DataFrame:
    """One row per covariate, group, event and contrast."""
    fit, covariates = outcome.fit, covariates_of(outcome.fit)
    groups = covariates.names(within)
    base = Scenarios.of(covariates, groups, at, over)
    if base.population is None:
        raise ModelError("Marginal effects are averages over rows: give over='data' or a data frame.")
    in_terms = {name for design in covariates.designs for name in fit.study.designs[design].variables}
    names = covariates.names(variables) or [
        name
        for name in covariates.frame
        if name in in_terms and name not in groups and covariates.frame[name].nunique() > 1
    ]
    if not names:
        raise ModelError(f"'{fit.study.spec.formula}' has no covariate to give an effect of.")

    def effects(member: Record) -> pd.DataFrame:
        own, events = covariates if member is fit else covariates_of(member), replace(outcome, fit=member)
        numbers = [name for name in names if name not in covariates.levels]
        parts = _sloped(events, Scenarios.of(own, groups, at, over), numbers) if numbers else {}
        for name in (name for name in names if name not in numbers):
            scenarios = Scenarios.of(own, own.names([*groups, name]), at, over)
            pairs = pairs_compared(scenarios, [name], None, False)
            parts[name] = _compared(events, scenarios, [name], pairs, "difference")
        table, sizes = (
            _stacked(member, [parts[name] for name in names]),
            [len(parts[name].table) for name in names],
        )
        table.insert(0, "variable", np.repeat(np.array(names, object), sizes))
        return table

    table, cells = _inferred(fit, fit.combined(effects), alpha), base.cells
    sizes = table["variable"].value_counts()[names] // len(cells)
    place = np.concatenate([np.arange(len(cells)).repeat(size) for size in sizes])
    return _finished(outcome, base, cells.take(place), table)


def pairs_compared(scenarios: Scenarios, compared: list[str], reference: Any, pairwise: bool) -> Array:
    """(pairs, 2) positions among the combinations of `compared`: the one compared, and the one against."""
    cells = list(combinations({name: scenarios.by[name] for name in compared}).itertuples(False, None))
    if len(cells) < 2:
        raise ModelError(f"A contrast needs two values or more of {listing(compared) or 'a covariate'}.")
    covariates, first = scenarios.covariates, cells[0]
    # Values that at= lists keep their own order.
    own = tuple(
        covariates.reference(name) if scenarios.by[name] is covariates.levels.get(name) else value
        for name, value in zip(compared, first, strict=True)
    )
    if reference is None and pairwise:
        if len(cells) ** 2 > 2 * MAX_COMBINATIONS:
            raise LimitError(f"{len(cells)} values make over {MAX_COMBINATIONS:,} pairs. Give a reference=.")
        order = sorted(range(len(cells)), key=lambda i: [a != b for a, b in zip(cells[i], own, strict=True)])
        return np.array(list(pairs_of(order if own != first else range(len(cells)), 2)))[:, ::-1]
    wanted = own
    if reference is not None:
        given = list(reference) if isinstance(reference, tuple | list) else [reference]
        values = scenarios.covariates.values
        wanted = tuple(values(name, [value])[0] for name, value in zip(compared, given, strict=False))
        if len(given) != len(compared) or wanted not in cells:
            known = listing(cell[0] if len(cell) == 1 else cell for cell in cells)
            raise ModelError(f"The reference {reference!r} is not among the values compared: {known}.")
    return np.array([(i, cells.index(wanted)) for i, cell in enumerate(cells) if cell != wanted])


def _compared(
    outcome: Outcome, scenarios: Scenarios, compared: list[str], pairs: Array, measure: str
) -> Differences:
    """Differences on the measure's scale, with their errors."""
    cells = combinations({name: scenarios.by[name] for name in compared})
    labels = [", ".join(map(_label, cell)) for cell in cells.itertuples(False, None)]
    p, root = outcome.probabilities(scenarios)
    scale, (first, second) = SCALES[MEASURES[measure]], pairs.T
    with np.errstate(all="ignore"):
        # A ratio to a probability that separation drives to 0 is only where the search stopped.
        values = np.where(np.isnan(root).any(-1) & (measure != "difference"), np.nan, scale.to(p))
        values = values.reshape(-1, len(cells), p.shape[1])
        root = (root / scale.slope(p)[..., None]).reshape(*values.shape, -1)
        estimate, own = values[:, first] - values[:, second], np.linalg.norm(root, axis=-1)
        root = root[:, first] - root[:, second]
    # What is left of a difference that the model holds at 0 is rounding, and no evidence.
    root[np.linalg.norm(root, axis=-1) <= tol.IMPRECISE * (own[:, first] + own[:, second])] = 0
    sign = "-" if measure == "difference" else "/"
    blocks = cells_of(scenarios) if outcome.profiled else []

    def curve(group: int, pair: int, event: int) -> Curve:
        a, b = group * len(cells) + pairs[pair]
        return outcome.curve([(1, blocks[a]), (-1, blocks[b])], event, MEASURES[measure])

    return _long(outcome, [f"{labels[a]} {sign} {labels[b]}" for a, b in pairs], estimate, root, curve)


def _sloped(outcome: Outcome, scenarios: Scenarios, names: list[str]) -> dict[str, Differences]:
    found, rises = slopes(outcome, scenarios, names)
    for name in (name for name in names if name not in found):
        text = f"A term is not smooth in '{name}', so there is no slope. Compare two values with risk_differences."
        warn([Notice("not-estimable", text)])
    k = len(outcome.fit.uncertainty.whitened(outcome.fit.theta))
    blank = np.full((len(scenarios.cells), len(outcome.labels), k), np.nan)

    def rows(name: str) -> Differences:
        def curve(cell: int, _: int, event: int) -> Curve:
            return outcome.curve(rises[name][cell] if name in found else [], event, "identity")

        values, root = found.get(name, Estimates(blank[..., 0], blank))
        return _long(outcome, ["slope"], values[:, None], root[:, None], curve)

    return {name: rows(name) for name in names}


def _long(
    outcome: Outcome, names: list[str], estimate: Array, root: Array, curve: Callable[[int, int, int], Curve]
) -> Differences:
    """(groups, contrasts, events) as rows, without the events that cannot vary. A profile needs each as a `curve`."""
    events = np.flatnonzero(outcome.varies)
    group, event, contrast = np.indices((len(estimate), len(events), len(names))).reshape(3, -1)
    at = group, contrast, events[event]
    table = pd.DataFrame(
        {
            "level": [outcome.labels[a] for a in events[event]],
            "contrast": [names[i] for i in contrast],
            "estimate": estimate[at],
            "std_error": np.linalg.norm(root[at], axis=-1),
        }
    )
    if outcome.profiled:
        table["curve"] = pd.Series(list(map(curve, *at)), dtype=object)
    return Differences(table, root[at])


def _stacked(fit: Record, parts: Sequence[Differences]) -> pd.DataFrame:
    """As one table, with `df`: one pass over the clusters finds them all."""
    k = len(fit.uncertainty.whitened(fit.theta))
    root = np.vstack([own.root[:, :k] for own in parts])
    table = pd.concat([own.table for own in parts], ignore_index=True)
    return table.assign(df=fit.uncertainty.df(root) if np.isfinite(root).any() else np.nan)


def _inferred(
    fit: Record, table: pd.DataFrame, alpha: float, null: float = 0, alternative: str = "two-sided"
) -> pd.DataFrame:
    """Add the tests, and intervals, which are two-sided under any alternative."""
    require_alpha(alpha)
    df, (lower, upper, t) = table["df"].to_numpy(), _limits(fit, table, np.full(len(table), alpha), null).T
    p = (
        p_values(t, df)
        if alternative == "two-sided"
        else special.stdtr(df, t if alternative == "less" else -t)
    )
    return table.drop(columns=["df", "curve"], errors="ignore").assign(
        lower=lower, upper=upper, statistic=t, df=df, p_value=p, estimable=table["std_error"].notna()
    )


def _limits(fit: Record, table: pd.DataFrame, alpha: Array, null: float | None) -> Array:
    """(rows, 3) each interval at its own level, and the statistic for any `null`: Wald's, or the profile's."""
    estimate, se, df = table[["estimate", "std_error", "df"]].to_numpy(float).T
    half = np.where(se == 0, 0, se * quantile(alpha, df))
    found = np.column_stack(
        [estimate - half, estimate + half, (estimate - (null or 0)) / np.where(se > 0, se, np.nan)]
    )
    for i in np.flatnonzero(se > 0) if "curve" in table else ():
        found[i] = fit.profile.limits(table["curve"].iloc[i], se[i], df[i], alpha[i], null)
    return found


def _adjusted(
    table: pd.DataFrame, root: Array, family: Array, how: Comparison, alpha: float
) -> tuple[Array, Array]:
    """Adjusted p-values, and the levels that make intervals hold for a family. A row without a test is in none."""
    p, df = table["p_value"].to_numpy(), table["df"].to_numpy()
    found, level = np.full(len(p), np.nan), np.full(len(p), alpha)
    sides = 2 if how.alternative == "two-sided" else 1
    for rows in table.groupby(np.where(np.isnan(p), np.nan, family)).indices.values():
        found[rows], level[rows] = adjusted(
            p[rows], df[rows], root[rows], how.adjust or "holm", alpha, sides=sides
        )
    return found, level


def _label(value: object) -> str:
    """A covariate's value in a contrast's name."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _beside(cells: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The cells' covariates to the left of their rows. One named like a result's column gets an underscore."""
    left = cells.take(np.repeat(np.arange(len(cells)), len(table) // len(cells))).reset_index(drop=True)
    return pd.concat([left.rename(columns={name: f"{name}_" for name in table}), table], axis=1)


def warn_not_estimable(estimable: Array) -> None:
    """Say how many results are missing, and why that happens."""
    if not estimable.all():
        text = (
            f"{(~estimable).sum()} of {estimable.size} results cannot be estimated: they need an empty cell, an "
            "aliased column, a coefficient with no finite or unique estimate, or covariates at which the fit is "
            "not valid. Leave such values out with at= or over=."
        )
        warn([Notice("not-estimable", text)])


def _finished(
    outcome: Outcome, scenarios: Scenarios, cells: pd.DataFrame, table: pd.DataFrame
) -> pd.DataFrame:
    """The table beside its cells, with what it was averaged over and any doubt of the fit."""
    warn_not_estimable(table["estimable"].to_numpy())
    return _beside(cells, marked(outcome.fit, table.assign(over=scenarios.words)))
