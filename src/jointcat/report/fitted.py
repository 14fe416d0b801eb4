"""The sections on the models: their subject, the best one's estimates and checks, and GEE."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointcat.data.design import formula_terms, formula_variables
from jointcat.errors import ModelError
from jointcat.predict.effects import covariates_of
from jointcat.render.document import Element, Table, Text
from jointcat.render.phrases import joined, number, p_phrase, p_value, with_interval
from jointcat.render.plot_style import COLOURS
from jointcat.report.blocks import MOST_ROWS, shortened
from jointcat.report.figures import plotted
from jointcat.report.findings import meanings
from jointcat.report.subject import Subject, fault
from jointcat.results.check import Check
from jointcat.results.fit import Fit
from jointcat.results.regression import Regression
from jointcat.results.sentences import equation, reading
from jointcat.selection import gee_check
from jointcat.selection.gee_check import verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES, _MOST_COUNTS, _MOST_LABELLED = 7, 9, 28


def ranked(subject: Subject) -> Iterator[Element]:
    """Every candidate, and why any has no rank."""
    rows = []
    for row in subject.ranking.table.itertuples():
        entry = subject.ranking.entries[row.association]
        if entry.fit:
            numbers = [f"{v:.2f}".replace("nan", "") for v in (row.llf, row.aic, row.delta_aic, row.bic)]
            flags = ", ".join(filter(None, ["set aside" if row.reason else "", row.flags]))
            rows.append([row.association, entry.association.name, str(row.n_params), *numbers, flags])
    header = ["Model", "Association", "Parameters", "Log-likelihood", "AIC", "Above best", "BIC", "Notices"]
    caption = "The same regression under each association, best first; a lower AIC is better"
    if subject.best.composite:
        caption += ". The likelihoods and criteria are pairwise"
    yield Table(caption, header, rows, (1, 7), "ranking")
    yield from (
        Text(reason, "item", f"{', '.join(codes)}:") for reason, codes in subject.ranking.reasons.items()
    )


def effects(subject: Subject) -> Iterator[Element]:
    """The regression that the findings come from."""
    fit = subject.best
    if why := fault(fit):
        yield Text(
            "Its estimates are shown only to help find the cause.",
            "grave",
            f"Do not report this model: {why}.",
        )
    if fit._record.model.margins.size <= MOST_ROWS:
        yield Text(equation(fit._record), "code")
    yield Text(" ".join(reading(fit._record)))
    yield from _coefficients(fit, "Coefficients" + " in susceptible clusters" * fit._record.model.conditional)
    if not fault(fit) and fit._record.model.margins.design.variables:
        yield from _effect_plots(fit)


def _coefficients(fit: Regression, caption: str) -> Iterator[Element]:
    margins, rows = fit._record.model.margins, []
    odds = fit.odds_ratios() if margins.link == "logit" else pd.DataFrame()
    for row in fit.tidy().head(margins.size).itertuples():
        known = not np.isnan(row.std_error)
        interval = f"{number(row.lower)} to {number(row.upper)}" if known else "none"
        cells = [row.term, _number(row.estimate), number(row.std_error), interval]
        ratio = (
            with_interval(*odds.loc[row.term], ratio=True) if known and row.term in odds.index else ("", "")
        )
        rows.append([*cells, p_value(row.p_value), *(ratio if len(odds) else ())])
    # Covariates first: the thresholds are seldom of interest, and may be many.
    constant = [margins.design.names[j] == "Intercept" for j in margins.columns]
    rows = [rows[i] for i in np.argsort(constant, kind="stable")]
    header = ["", "Estimate", "SE", "95% CI", "p", *(["Odds ratio", "95% CI"] if len(odds) else [])]
    return shortened(Table(caption, header, rows))


def _number(value: float) -> str:
    # A coefficient that is exactly 0 comes back from the standardised columns as rounding error.
    return number(0 if abs(value) < 1e-14 else value)


def _effect_plots(fit: Regression) -> Iterator[Element]:
    margins, covariates = fit._record.model.margins, covariates_of(fit._record)
    count = sum(margins.design.names[j] != "Intercept" for j in margins.columns)
    if 2 < count <= MOST_ROWS:
        odds = margins.link == "logit" and len(fit.odds_ratios()) == count
        caption = "The effects, each on its covariate's own scale."
        yield from plotted(
            caption, lambda ax: fit.plot_coefficients(odds_ratios=odds, ax=ax), 4.4, 0.2 * count + 0.2
        )
    written = [
        name
        for term in formula_terms(fit._record.study.spec.terms)
        for name in formula_variables(":".join(term))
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
    table, why = fit.tidy().iloc[fit._record.model.margins.size :], fault(fit)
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
    caption = f"{fit.association}: {fit._record.model.association.name}"
    caption += ", given the covariates" * bool(fit._record.model.margins.design.variables)
    yield from shortened(Table(caption, ["", "Estimate", "95% CI", "" if why else "Meaning"], rows, (3,)))


def checks(fit: Fit, check: Check) -> Iterator[Element]:
    """The best fit against the data."""
    if len(check.regression):
        yield Table.of(
            check.regression.replace("_", " ", regex=True), "Tests of the regression", index=False, digits=2
        )
    for name, what in (("association", "The association"), ("G2", "The table of response profiles")):
        if name in check.tests.index and not np.isnan(p := check.tests.loc[name, "p_value"]):
            lead = f"{what} does not fit well." if p < 0.05 else f"{what} shows no lack of fit."
            statistic, df = check.tests.loc[name, ["statistic", "df"]]
            yield Text(f"Chi-square {statistic:.2f} on {df:.0f} df, {p_phrase(p)}.", lead=lead)
    # Among many units, the largest gap is only noise.
    if (units := check.margins["unit"].nunique()) <= _MOST_LABELLED:
        gaps = (check.margins["observed"] - check.margins["fitted"]).abs()
        worst = check.margins.astype(object).loc[gaps.idxmax()]
        where = f" at {fit._record.study.spec.unit} = {joined(worst['unit'])}" * (units > 1)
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
    caption = f"Clusters by their number of units above level {joined(fit._record.study.levels.values[0])}"
    if fit._record.model.margins.kind == "nominal":
        caption = caption.replace("above level", "not at level", 1)
    if len(counts := check.counts) <= _MOST_COUNTS:
        rows = [
            ["Observed", *(f"{n:,}" for n in counts["observed"])],
            ["Fitted", *(f"{n:,.1f}" for n in counts["fitted"])],
        ]
        yield Table(caption, ["", *map(str, counts["affected"])], rows)
    else:
        yield from plotted(f"{caption}.", partial(_plot_counts, counts), 4.6, 2)
    yield from (Text(n, "note") for n in check.notices if n.kind in ("missing", "simulated", "no-p-value"))


def _plot_counts(counts: pd.DataFrame, ax: "Axes") -> None:
    width = -(-len(counts) // MOST_ROWS)
    sums = counts.groupby(counts["affected"] // width)[["observed", "fitted"]].sum()
    middle = sums.index * width + (width - 1) / 2
    ax.bar(middle, sums["observed"], 0.85 * width, color="0.8", label="Observed")
    ax.plot(middle, sums["fitted"], "o-", color=COLOURS[0], markersize=3, label="Fitted")
    ax.set(xlabel="Number of units" + f", in groups of {width}" * (width > 1), ylabel="Clusters")
    ax.legend(frameon=False)


def beside_gee(subject: Subject) -> Iterator[Element]:
    """The best fit beside GEE."""
    if subject.gee is None:
        raise ModelError(subject.ranking.gee_failure)
    best, table = subject.best, gee_check.beside_gee(subject.ranking.best, subject.gee._record)
    about = "GEE fits the same regression with no model of the association."
    if why := fault(best):
        yield Text(about, "grave", f"Do not report the estimates of {best.association}: {why}.")
    else:
        yield Text(f"{about} {verdict(best._record, subject.gee._record).text}")
    header = {"estimate": best.association, "std_error": "SE", "gee": "GEE", "gee_std_error": "Robust SE"}
    rows = [[str(term), *map(_number, row)] for term, row in table.iterrows()]
    caption = "Mean fitted probability" if best._record.model.conditional else "Coefficients"
    yield from shortened(Table(f"{caption} by the two methods", ["", *map(header.__getitem__, table)], rows))
    yield from (Text(n, "note", "GEE:") for n in subject.gee.notices if n not in best.notices)
