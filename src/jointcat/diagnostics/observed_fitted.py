"""Observed against fitted: the tables and the tests of a model check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arguments import require_alpha, require_count
from jointcat.arrays import Array, Seed, seeded
from jointcat.data.clusters import Blocks
from jointcat.diagnostics import tallies
from jointcat.diagnostics.association_test import association_test
from jointcat.diagnostics.expected import MAX_DRAWN, Plan, draws, independent, too_large
from jointcat.diagnostics.profile_table import Goodness, goodness
from jointcat.diagnostics.regression_tests import regression_tests
from jointcat.diagnostics.tallies import Layout, Tally
from jointcat.diagnostics.verdicts import association_notices, regression_notices
from jointcat.errors import ModelError, Notice
from jointcat.estimate.likelihood.maximum import maximise
from jointcat.estimate.likelihood.space import Space
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import interval
from jointcat.predict.ratios import on_own_scales
from jointcat.replicates import replicate
from jointcat.threads import one_blas_thread

REPLICATES = 99
QUICK_WORK = 6e5
"""The most work in one replicate of a bootstrap that runs unasked."""
_TESTS = ["statistic", "df", "p_value", "test"]


@dataclass(frozen=True)
class CheckRecord:
    """The tables and tests of a check, as `Check` documents them."""

    title: str
    margins: pd.DataFrame
    ratios: pd.DataFrame
    counts: pd.DataFrame
    markov: pd.DataFrame
    tests: pd.DataFrame
    regression: pd.DataFrame
    alpha: float
    notices: tuple[Notice, ...]
    alike: Sequence[Any] | None = None
    """The pairs of units that the test of the association found too alike; None without that test."""


@one_blas_thread()
def check_margins(fit: Record, alpha: float = 0.05) -> CheckRecord:
    """The part of a check that needs no model of the association."""
    require_alpha(alpha)
    layout, regression = Layout.of(fit.study), regression_tests(fit)
    tables = _tables(fit, layout, Tally.of(layout, fit.study.blocks), None, alpha)
    if weighted := fit.weighted_blocks:
        # Weighted equations describe everyone, so the margins seen are weighted too. The pairs are those seen.
        shares = _margins(
            fit, layout, Tally.of(layout, weighted).margins, independent(fit, layout, weighted)[0]
        )
        tables = (shares.assign(n=tables[0]["n"]), *tables[1:])
    notices = (*regression_notices(fit, regression), *_missing_notices(fit, layout))
    return CheckRecord(
        fit.study.spec.formula, *tables, pd.DataFrame(columns=_TESTS), regression, alpha, notices
    )


@one_blas_thread()
def check(
    fit: LikelihoodRecord, replicates: int | None, alpha: float, rng: Seed, n_jobs: int | None
) -> CheckRecord:
    """The whole check of a likelihood fit."""
    require_alpha(alpha)
    if replicates is not None:
        require_count("replicates", replicates, 0)
    if fit.study.counted:
        return check_margins(fit, alpha)
    layout, blocks, generator = Layout.of(fit.study), fit.study.blocks, seeded(rng)
    plan = Plan.of(fit, layout)
    seen, expected = Tally.of(layout, blocks), plan.expected(fit, blocks, generator)
    table = goodness(fit, blocks)
    statistics = _statistics(seen, expected, table)
    tests = pd.DataFrame(
        {"statistic": statistics, "df": np.nan, "p_value": np.nan, "test": ""}, columns=_TESTS
    )
    regression, verdict = regression_tests(fit), association_test(fit, layout, generator)
    notices = [
        *regression_notices(fit, regression),
        *association_notices(fit, verdict.p_value, verdict.pairs),
    ]
    notices += [*_missing_notices(fit, layout, plan), *_drawn_notices(plan)]
    settled = False
    if table is not None and not fit.status.unidentified:
        df = table.free_cells - fit.n_params
        tests.loc[["G2", "X2"], "df"] = df if df >= 0 else np.nan
        settled = df > 0 and table.dense and fit.status.converged and not fit.status.at_boundary
        if settled:
            tests.loc[["G2", "X2"], "p_value"] = special.chdtrc(df, [table.g2, table.x2])
            tests.loc[["G2", "X2"], "test"] = "chi-square"
        elif df == 0 and table.g2 < tol.SAME_LIKELIHOOD:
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
                tests.loc[name, "p_value"] = (
                    1 + (values >= statistics[name] - tol.SAME_LIKELIHOOD).sum()
                ) / (1 + len(values))
            tests.loc[name, "test"] = f"bootstrap ({len(values)} of {replicates})"
    elif replicates and not verdict.obstacle:
        notices.append(Notice("no-p-value", f"There is no bootstrap: {obstacle}."))
    elif not settled and verdict.obstacle:
        bootstrap = f"check(replicates={REPLICATES}) gives bootstrap p-values, at the cost of as many fits."
        if obstacle:
            bootstrap = f"There is no bootstrap: {obstacle}."
        notices.append(
            Notice("no-p-value", f"The association is not tested, as {verdict.obstacle}. {bootstrap}")
        )
    if not verdict.obstacle:
        tests.loc["association"] = [*verdict[:3], "score test"]
    title = f"{fit.study.spec.formula}, association {fit.model.association.code}"
    tables = _tables(fit, layout, seen, expected, alpha)
    return CheckRecord(title, *tables, tests, regression, alpha, tuple(notices), verdict.pairs)


def _quick(fit: LikelihoodRecord, plan: Plan) -> bool:
    """Judged by size and not by the clock, so that one input gives one output."""
    cells = sum(len(block.y) * block.weight.sum() for block in fit.study.blocks)
    width = fit.model.kernel.width * fit.model.kernel.nodes
    return bool(plan.work + (cells * width + 3000) * (20 + 2 * fit.n_params) <= QUICK_WORK)


def _obstacle(fit: LikelihoodRecord, plan: Plan) -> str:
    if not fit.estimate.stationary:
        return "the fit did not converge"
    if fit.study.sampling:
        return "it would ignore the survey's design"
    if too_large(fit, plan.whole):
        return f"a replicate would have over {MAX_DRAWN:,} responses"
    return "the units after dropout cannot be simulated" if fit.study.needs.dropout and not plan.whole else ""


def _statistics(seen: Tally, expected: Tally, table: Goodness | None) -> dict[str, float]:
    """G2 and X2, and Freeman and Tukey's distance of the pairs and the counts, which rare cells do not swamp."""
    found = {} if table is None else {"G2": table.g2, "X2": table.x2}
    for name in ("pairs", "counts") if len(seen.pairs) else ("counts",):
        found[name] = float(
            4 * ((np.sqrt(getattr(seen, name)) - np.sqrt(getattr(expected, name))) ** 2).sum()
        )
    return found


def _replicate(
    fit: LikelihoodRecord, plan: Plan, tabled: bool, generator: np.random.Generator
) -> dict[str, float]:
    blocks: Blocks = tuple(draws(fit, plan.whole, fit.study.blocks, 1, generator))
    estimate = maximise(fit.model, blocks, Space.of(fit.model, fit.constraints), fit.theta)
    if not estimate.stationary:
        raise ModelError("The fit did not converge.")
    refit = replace(fit, theta=estimate.theta)
    table = goodness(refit, blocks) if tabled else None
    return _statistics(Tally.of(plan.layout, blocks), plan.expected(refit, blocks, generator), table)


def _missing_notices(fit: Record, layout: Layout, plan: Plan | None = None) -> tuple[Notice, ...]:
    if plan is not None and "margins" in plan.drawn:
        return (Notice("dropout", "The fitted values describe the responses that are seen before dropout."),)
    sizes = np.concatenate([block.observed.sum(0) for block in fit.study.blocks])
    # Without units or times, clusters may simply differ in size.
    absent = (fit.study.units or fit.study.spec.time) and not fit.study.spec.trials and np.ptp(sizes)
    if not absent and "a missing response" not in fit.study.left_out:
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
    return [Notice("simulated", text)] if drawn else []


def _margins(fit: Record, layout: Layout, seen: Array, fitted: Array) -> pd.DataFrame:
    """Each level's share at each unit, from numbers (units, f)."""
    n, shown = seen.sum(1, keepdims=True), slice(1 if layout.f == 2 else 0, None)
    levels = fit.study.levels.values[shown]
    table = pd.DataFrame(list(product(layout.units or ("all",), levels)), columns=["unit", "level"])
    with np.errstate(invalid="ignore"):
        return table.assign(
            n=_whole(n.repeat(len(levels))),
            observed=(seen / n)[:, shown].ravel(),
            fitted=(fitted / fitted.sum(1, keepdims=True))[:, shown].ravel(),
        )


def _whole(counts: Array) -> Array:
    """As integers, unless they are too many for those, as the pairs of a billion trials are."""
    result: Array = counts.round().astype(int if counts.max(initial=0) < 2**62 else float)
    return result


def _tables(
    fit: Record, layout: Layout, seen: Tally, expected: Tally | None, alpha: float
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The margins, ratios, counts and Markov tables."""
    levels, units, blocks = fit.study.levels.values, layout.units or ("all",), fit.study.blocks
    fitted, apart = independent(fit, layout, blocks)
    fitted = fitted if expected is None else expected.margins
    by_pairs, by_runs = tallies.log_errors(layout, fit.study, seen)
    df = fit.study.sampling.df if fit.study.sampling else np.inf

    def table(keys: dict[str, Any], n: Array, observed: Array, log_error: Array) -> pd.DataFrame:
        rows = pd.DataFrame(list(product(*keys.values())), columns=list(keys))
        # A handful of pairs that all agree has no spread, which is not certainty.
        log_error = np.where(log_error > tol.NEGLIGIBLE, log_error, np.nan)
        ends = interval(observed.ravel(), (observed * log_error).ravel(), "log", alpha, df)
        n = _whole(np.broadcast_to(n, observed.shape).ravel())
        return rows.assign(n=n, observed=observed.ravel(), lower=ends[:, 0], upper=ends[:, 1])

    margins = _margins(fit, layout, seen.margins, fitted)

    groups = layout.labels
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
    counts = counts[:0] if fit.study.counted else counts
    ratios, markov = (
        on_own_scales(fit, rows[rows["n"] > 0]).reset_index(drop=True) for rows in (ratios, markov)
    )
    return margins, ratios, counts, markov
