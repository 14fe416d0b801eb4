"""Observed against fitted: the tables and the tests of a model check."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat.arrays import Array, Seed, seeded
from jointcat.data.clusters import Blocks
from jointcat.diagnostics import tallies
from jointcat.diagnostics.expected import Plan, draws, independent
from jointcat.diagnostics.profile_table import Goodness, goodness
from jointcat.diagnostics.tallies import Layout, Tally
from jointcat.errors import ModelError, Notice
from jointcat.estimate.likelihood.maximum import maximise
from jointcat.estimate.likelihood.space import Space
from jointcat.replicates import replicate
from jointcat.results.check import Check
from jointcat.results.regression import Regression

if TYPE_CHECKING:
    from jointcat.results.fit import Fit

REPLICATES = 99
QUICK_WORK = 6e5
"""The most work in one replicate of a bootstrap that runs unasked."""
_TESTS = ["statistic", "df", "p_value", "test"]


def check_regression(fit: Regression, alpha: float = 0.05) -> Check:
    """The part of a check that needs no likelihood: fitted margins, and the association as observed."""
    layout, blocks = Layout.of(fit.study), fit.study.blocks
    tables = _tables(fit, layout, Tally.of(layout, blocks), None, alpha)
    return Check(fit.formula, *tables, pd.DataFrame(columns=_TESTS), alpha, _missing_notices(fit, layout))


def check(fit: "Fit", replicates: int | None, alpha: float, rng: Seed, n_jobs: int | None) -> Check:
    """The whole check of a likelihood fit."""
    fit.uncertainty.quantile(alpha)
    layout, blocks, generator = Layout.of(fit.study), fit.study.blocks, seeded(rng)
    plan = Plan.of(fit, layout)
    seen, expected = Tally.of(layout, blocks), plan.expected(fit, blocks, generator)
    table = goodness(fit, blocks)
    statistics = _statistics(seen, expected, table)
    tests = pd.DataFrame(
        {"statistic": statistics, "df": np.nan, "p_value": np.nan, "test": ""}, columns=_TESTS
    )
    notices = [*_missing_notices(fit, layout, plan), *_drawn_notices(plan)]
    settled = False
    if table is not None and not any(notice.kind == "not-identified" for notice in fit.notices):
        df = table.free_cells - fit.n_params
        tests.loc[["G2", "X2"], "df"] = df if df >= 0 else np.nan
        settled = df > 0 and table.dense and fit.converged and not fit.at_boundary
        if settled:
            tests.loc[["G2", "X2"], "p_value"] = special.chdtrc(df, [table.g2, table.x2])
            tests.loc[["G2", "X2"], "test"] = "chi-square"
        elif df == 0 and table.g2 < 1e-6:
            notices.append(Notice("saturated", "The model is saturated: it fits its table exactly."))
            settled = True
    if replicates is None:
        replicates = 0 if settled or not _quick(fit, plan) else REPLICATES
    obstacle = _obstacle(fit, plan)
    if replicates and not obstacle:
        task = partial(_replicate, fit, plan, table is not None)
        null = replicate(task, replicates, rng=generator, n_jobs=n_jobs, description="Checking").values
        for name in tests.index[tests["test"] == ""]:
            values = np.array([found[name] for found in null if name in found])
            if len(values):
                tests.loc[name, "p_value"] = (1 + (values >= statistics[name] - 1e-6).sum()) / (
                    1 + len(values)
                )
            tests.loc[name, "test"] = f"bootstrap ({len(values)} of {replicates})"
    elif not settled:
        text = "Chi-square does not apply to this table and fit" + (
            f", and there is no bootstrap: {obstacle}."
            if obstacle
            else f". check(replicates={REPLICATES}) gives bootstrap p-values, at the cost of as many fits."
        )
        notices.append(Notice("no-p-value", text))
    title = f"{fit.formula}, association {fit.association}"
    return Check(title, *_tables(fit, layout, seen, expected, alpha), tests, alpha, tuple(notices))


def _quick(fit: "Fit", plan: Plan) -> bool:
    """Judged by size and not by the clock, so that one input gives one output."""
    cells = sum(len(block.y) * block.weight.sum() for block in fit.study.blocks)
    width = fit.model.kernel.width * (10 if "rho" in fit.model.terms else 1)
    return bool(plan.work + (cells * width + 3000) * (20 + 2 * fit.n_params) <= QUICK_WORK)


def _obstacle(fit: "Fit", plan: Plan) -> str:
    if not fit.estimate.stationary:
        return "the fit did not converge"
    return "the units after dropout cannot be simulated" if fit.study.needs.dropout and not plan.whole else ""


def _statistics(seen: Tally, expected: Tally, table: Goodness | None) -> dict[str, float]:
    """G2 and X2, and Freeman and Tukey's distance of the pairs and the counts, which rare cells do not swamp."""
    found = {} if table is None else {"G2": table.g2, "X2": table.x2}
    for name in ("pairs", "counts") if len(seen.pairs) else ("counts",):
        found[name] = float(
            4 * ((np.sqrt(getattr(seen, name)) - np.sqrt(getattr(expected, name))) ** 2).sum()
        )
    return found


def _replicate(fit: "Fit", plan: Plan, tabled: bool, generator: np.random.Generator) -> dict[str, float]:
    blocks: Blocks = tuple(draws(fit, plan.whole, fit.study.blocks, 1, generator))
    estimate = maximise(fit.model, blocks, Space.of(fit.model, fit.constraints), fit.theta)
    if not estimate.stationary:
        raise ModelError("The fit did not converge.")
    refit = replace(fit, theta=estimate.theta)
    table = goodness(refit, blocks) if tabled else None
    return _statistics(Tally.of(plan.layout, blocks), plan.expected(refit, blocks, generator), table)


def _missing_notices(fit: Regression, layout: Layout, plan: Plan | None = None) -> tuple[Notice, ...]:
    if plan is not None and "margins" in plan.drawn:
        return (Notice("dropout", "The fitted values describe the responses that are seen before dropout."),)
    sizes = np.concatenate([block.observed.sum(0) for block in fit.study.blocks])
    if sizes.min() == sizes.max() and "a missing response" not in fit.study.left_out:
        return ()
    text = (
        "The fitted values are for the units that have a response. If responses are missing for reasons that "
        "depend on the responses, even a right model will differ from what is observed."
    )
    return (Notice("missing", text),)


def _drawn_notices(plan: Plan) -> list[Notice]:
    names = {"margins": "margins", "pairs": "ratios", "counts": "counts", "runs": "Markov quotients"}
    drawn = [shown for name, shown in names.items() if name in plan.drawn]
    text = (
        f"Fitted by simulation, from about {max(plan.copies, 1):,.0f} copies of the data: {', '.join(drawn)}."
    )
    return [Notice("simulated", text)] * bool(drawn)


def _tables(
    fit: Regression, layout: Layout, seen: Tally, expected: Tally | None, alpha: float
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The margins, ratios, counts and Markov tables."""
    levels, units, blocks = fit.study.levels.values, layout.units or ("all",), fit.study.blocks
    fitted, apart = independent(fit, layout, blocks)
    fitted = fitted if expected is None else expected.margins
    by_pairs, by_runs = tallies.log_errors(layout, blocks, seen)
    normal = replace(fit.uncertainty, df=np.inf)

    def table(keys: dict[str, Any], n: Array, observed: Array, log_error: Array) -> pd.DataFrame:
        rows = pd.DataFrame(list(product(*keys.values())), columns=list(keys))
        # A handful of pairs that all agree has no spread, which is not certainty.
        log_error = np.where(log_error > 1e-9, log_error, np.nan)
        ends = normal.interval(observed.ravel(), (observed * log_error).ravel(), "log", alpha)
        n = np.broadcast_to(n, observed.shape).ravel().round().astype(int)
        return rows.assign(n=n, observed=observed.ravel(), lower=ends[:, 0], upper=ends[:, 1])

    n, shown = seen.margins.sum(1, keepdims=True), slice(1 if layout.f == 2 else 0, None)
    margins = pd.DataFrame(list(product(units, levels[shown])), columns=["unit", "level"])
    margins["n"] = n.repeat(len(levels[shown])).round().astype(int)
    margins["observed"] = (seen.margins / n)[:, shown].ravel()
    with np.errstate(invalid="ignore"):
        margins["fitted"] = (fitted / fitted.sum(1, keepdims=True))[:, shown].ravel()

    groups = [
        "all" if g is None else f"{g} apart" if layout.grouping == "lag" else (units[g[0]], units[g[1]])
        for g in layout.pairs
    ]
    keys = {"units": groups, "levels": list(product(levels[1:], repeat=2))}
    ratios = table(keys, seen.pairs.sum((1, 2), keepdims=True), tallies.ratios(seen.pairs), by_pairs)
    ratios["independent"] = tallies.ratios(apart).ravel()

    runs = ["all" if k is None else units[k : k + 3] for k in layout.runs]
    keys = {"units": runs, "levels": [tuple(levels[a] for a in cell) for cell in layout.triples]}
    markov = table(keys, seen.runs[3], tallies.quotients(seen.runs), by_runs)

    counts = pd.DataFrame(
        {"affected": np.arange(len(seen.counts)), "observed": seen.counts.round().astype(int)}
    )
    if expected is not None:
        ratios["fitted"] = tallies.ratios(expected.pairs).ravel()
        markov["fitted"] = tallies.quotients(expected.runs).ravel()
        counts["fitted"] = expected.counts
    counts = counts[: len(counts) if fit.study.needs.dropout else layout.largest + 1]
    ratios, markov = (rows[rows["n"] > 0].reset_index(drop=True) for rows in (ratios, markov))
    return margins, ratios, counts, markov
