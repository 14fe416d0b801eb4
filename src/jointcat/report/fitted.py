"""The sections on the models: their ranking, the best one's estimates and checks, and GEE."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointcat.data.design import formula_terms, formula_variables
from jointcat.predict.effects import covariates_of
from jointcat.render.document import Element, Table, Text
from jointcat.render.phrases import joined, p_phrase, with_interval
from jointcat.render.plot_style import COLOURS
from jointcat.report.alerts import fault
from jointcat.report.blocks import MOST_ROWS, shortened
from jointcat.report.figures import plotted
from jointcat.report.findings import meanings, stand_in
from jointcat.report.names import structure_name
from jointcat.report.observed import shared_units
from jointcat.results import text
from jointcat.results.check import Check
from jointcat.results.fit import Fit
from jointcat.results.regression import Regression
from jointcat.selection.gee_check import verdict
from jointcat.selection.ranking import Ranking

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES, _MOST_COUNTS, _MOST_LABELLED = 7, 9, 28


def ranked(ranking: Ranking) -> Iterator[Element]:
    """Every candidate, and why any has no rank."""
    rows = []
    for row in ranking.table.itertuples():
        fit = ranking.fits.get(row.association)
        numbers = ["" if row.reason else f"{v:.2f}" for v in (row.llf, row.aic, row.delta_aic, row.bic)]
        flags = "not ranked" if row.reason else row.flags.replace("-", " ")
        about = [structure_name(fit), str(fit.n_params)] if fit else ["", ""]
        rows.append([row.association, *about, *numbers, flags])
    header = ["Model", "Association", "Parameters", "Log-likelihood", "AIC", "Above best", "BIC", "Notices"]
    caption = "The same regression under each association, best first; a lower AIC is better"
    if ranking.best.composite:
        caption += ". The likelihoods and criteria are pairwise"
    yield Table(caption, header, rows, (1, 7), "ranking")
    yield from (Text(reason, "note", f"{code}:") for code, reason in ranking.reasons.items())


def effects(ranking: Ranking) -> Iterator[Element]:
    """The regression that the findings come from."""
    best, gee = ranking.best, ranking.gee
    fit = gee if gee and stand_in(ranking) else best
    if fit is gee:
        yield Text("These estimates come from GEE, and not from the best-ranked model.", "caution")
    elif why := fault(fit):
        yield Text(
            "Its estimates are shown only to help find the cause.",
            "grave",
            f"Do not report this model: {why}.",
        )
    if fit.model.margins.size <= MOST_ROWS:
        yield Text(text.equation(fit), "code")
    yield Text(" ".join(text.reading(fit)))
    yield from _coefficients(fit, "Coefficients" + " in susceptible clusters" * fit.model.conditional)
    if not fault(fit) and fit.model.margins.design.variables:
        yield from _effect_plots(fit)


def _coefficients(fit: Regression, caption: str) -> Iterator[Element]:
    margins, rows = fit.model.margins, []
    odds = fit.odds_ratios() if margins.link == "logit" else pd.DataFrame()
    for row in fit.tidy().head(margins.size).itertuples():
        known = not np.isnan(row.std_error)
        interval = f"{text.number(row.lower)} to {text.number(row.upper)}" if known else "none"
        cells = [row.term, _number(row.estimate), text.number(row.std_error), interval]
        ratio = (
            with_interval(*odds.loc[row.term], ratio=True) if known and row.term in odds.index else ("", "")
        )
        rows.append([*cells, text.p_value(row.p_value), *(ratio if len(odds) else ())])
    # Covariates first: the thresholds are seldom of interest, and may be many.
    constant = [margins.design.names[j] == "Intercept" for j in margins.columns]
    rows = [rows[i] for i in np.argsort(constant, kind="stable")]
    header = ["", "Estimate", "SE", "95% CI", "p", *(["Odds ratio", "95% CI"] if len(odds) else [])]
    return shortened(Table(caption, header, rows))


def _number(value: float) -> str:
    # A coefficient that is exactly 0 comes back from the standardised columns as rounding error.
    return text.number(0 if abs(value) < 1e-14 else value)


def _effect_plots(fit: Regression) -> Iterator[Element]:
    margins, covariates = fit.model.margins, covariates_of(fit)
    count = sum(margins.design.names[j] != "Intercept" for j in margins.columns)
    if 2 < count <= MOST_ROWS:
        odds = margins.link == "logit" and len(fit.odds_ratios()) == count
        caption = "The effects, each on its covariate's own scale."
        yield from plotted(
            caption, lambda ax: fit.plot_coefficients(odds_ratios=odds, ax=ax), 4.4, 0.2 * count + 0.2
        )
    written = [
        name for term in formula_terms(fit.study.spec.terms) for name in formula_variables(":".join(term))
    ]
    names = [
        name
        for name in [*written, *margins.design.variables]
        if name not in covariates.levels or 1 < len(covariates.levels[name]) <= MOST_ROWS
    ]
    if names and len(margins.levels) <= _MOST_CURVES:
        name = names[0]
        caption = f"Fitted probabilities in the whole population, by {name}"
        caption += ", with other numbers at their means and other factors balanced" * (
            covariates.frame.shape[1] > 1
        )
        ordinal = margins.kind in ("cumulative", "adjacent")
        yield from plotted(
            f"{caption}.", lambda ax: fit.plot_probabilities(name, cumulative=ordinal, ax=ax), 4.6, 2.4
        )


def association(fit: Fit) -> Iterator[Element]:
    """The parameters of the best fit's association, and what each means."""
    table, why = fit.tidy().iloc[fit.model.margins.size :], fault(fit)
    if not len(table):
        yield Text("The best-ranked model takes the units of a cluster to be independent.")
        return
    if why:
        yield Text("", "grave", f"Do not report this model: {why}.")
    sentences = meanings(fit)
    rows = [
        [
            row.term,
            *with_interval(row.estimate, row.lower, row.upper),
            "" if why else sentences.get(row.term, "No interval: see the notices."),
        ]
        for row in table.itertuples()
    ]
    caption = f"{fit.association}: {structure_name(fit)}"
    caption += ", given the covariates" * bool(fit.model.margins.design.variables)
    yield from shortened(Table(caption, ["", "Estimate", "95% CI", "" if why else "Meaning"], rows, (3,)))


def checked(fit: Fit) -> Check:
    """The best fit's check with no bootstrap, pooled over units whose labels may be ids."""
    if not shared_units(fit.study):
        fit = replace(fit, study=replace(fit.study, units=None))
    return fit.check(0)


def checks(fit: Fit, check: Check) -> Iterator[Element]:
    """The best fit against the data."""
    if not np.isnan(check.p_value):
        lead = "The model does not fit well." if check.p_value < 0.05 else "No lack of fit was found."
        test = f"G² = {check.g2:.2f} on {check.df:.0f} df against the table of response profiles"
        yield Text(f"{test}, {p_phrase(check.p_value)}.", lead=lead)
    # Among many units, the largest gap is only noise.
    if (units := check.margins["unit"].nunique()) <= _MOST_LABELLED:
        gaps = (check.margins["observed"] - check.margins["fitted"]).abs()
        worst = check.margins.astype(object).loc[gaps.idxmax()]
        where = f" at {fit.study.spec.unit} = {joined(worst['unit'])}" * (units > 1)
        yield Text(
            f"The fitted share of a level is furthest from the data for level {joined(worst['level'])}{where}: "
            f"{worst['fitted']:.1%} against {worst['observed']:.1%} observed in {worst['n']:,} responses."
        )
    if len(known := check.ratios.dropna(subset=["lower", "upper", "fitted"])) > 1:
        inside = known["fitted"].between(known["lower"], known["upper"]).sum()
        yield Text(
            f"Of {len(known):,} observed ratios with a 95% interval, {inside:,} cover the fitted ratio."
        )
    if count := len(check.ratios):
        caption = "Observed and fitted dependence ratios. In a good fit, most fitted values lie within the intervals."
        yield from plotted(
            caption, check.plot_ratios, 4.6, 0.4 + 0.15 * count if count <= _MOST_LABELLED else 3
        )
    caption = f"Clusters by their number of units above level {joined(fit.study.levels.values[0])}"
    if fit.model.margins.kind == "nominal":
        caption = caption.replace("above level", "not at level", 1)
    if len(counts := check.counts) <= _MOST_COUNTS:
        rows = [
            ["Observed", *(f"{n:,}" for n in counts["observed"])],
            ["Fitted", *(f"{n:,.1f}" for n in counts["fitted"])],
        ]
        yield Table(caption, ["", *map(str, counts["affected"])], rows)
    else:
        yield from plotted(f"{caption}.", partial(_plot_counts, counts), 4.6, 2)
    for notice in check.notices:
        if notice.kind == "no-p-value":
            yield Text(
                "There is no chi-square test of fit for these data. In Python, best.check(99) gives a bootstrap test.",
                "note",
            )
        else:
            yield Text(notice, "note")


def _plot_counts(counts: pd.DataFrame, ax: "Axes") -> None:
    width = -(-len(counts) // MOST_ROWS)
    sums = counts.groupby(counts["affected"] // width)[["observed", "fitted"]].sum()
    middle = sums.index * width + (width - 1) / 2
    ax.bar(middle, sums["observed"], 0.85 * width, color="0.8", label="Observed")
    ax.plot(middle, sums["fitted"], "o-", color=COLOURS[0], markersize=3, label="Fitted")
    ax.set(xlabel="Number of units" + f", in groups of {width}" * (width > 1), ylabel="Clusters")
    ax.legend(frameon=False)


def beside_gee(ranking: Ranking) -> Iterator[Element]:
    """The best fit beside GEE."""
    best, table = ranking.best, ranking.gee_check()
    assert ranking.gee is not None
    about = "GEE fits the same regression with no model of the association."
    if why := fault(best):
        yield Text(about, "grave", f"Do not report the estimates of {best.association}: {why}.")
    else:
        yield Text(f"{about} {verdict(best, table)}")
    header = {"estimate": best.association, "std_error": "SE", "gee": "GEE", "gee_std_error": "Robust SE"}
    rows = [[str(term), *map(_number, row)] for term, row in table.iterrows()]
    caption = "Mean fitted probability" if best.model.conditional else "Coefficients"
    yield from shortened(Table(f"{caption} by the two methods", ["", *map(header.__getitem__, table)], rows))
    if best.model.conditional and not why and not fault(ranking.gee):
        yield from _coefficients(ranking.gee, "Coefficients in the whole population, by GEE")
    yield from (Text(n, "note", "GEE:") for n in ranking.gee.notices if n not in best.notices)
