"""Plots of coefficients, and of marginal probabilities beside the shares that were observed."""

from collections.abc import Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jointcat.arrays import Array
from jointcat.errors import ModelError, listing
from jointcat.inference.coefficients import effect_sizes, measure, parameter_table
from jointcat.inference.estimand import POPULATION, SUSCEPTIBLE, Estimand
from jointcat.inference.record import Record
from jointcat.io.spelling import number
from jointcat.predict.averages import Outcome
from jointcat.predict.effects import covariates_of, probability_table, warn_not_estimable
from jointcat.predict.ratios import ratio_along
from jointcat.predict.scenarios import At, Covariates, Names, Over, Scenarios, combinations
from jointcat.render.phrases import capital, confidence, joined
from jointcat.render.plot_style import COLOURS, axes, literal, no_effect, series_style
from jointcat.render.term_names import coefficient_names
from jointcat.render.wording import Wording
from jointcat.results.observed_shares import observed_shares
from jointcat.results.sentences import slopes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 61
_MOST_SERIES = 24


class Series(NamedTuple):
    """One event in one subgroup."""

    legend: str
    fitted: Array
    """(3, values) the estimates and the ends of their intervals."""
    observed: Array
    """(2, points) places on the axis, and the shares seen there."""


class Curves(NamedTuple):
    """Fitted probabilities along one covariate."""

    name: str
    values: list[Any]
    discrete: bool
    """Whether the values stand at the places 0, 1, 2, ..."""
    ordered: bool
    series: list[Series]
    axis_title: str
    estimable: Array


def coefficients(fit: Record, odds_ratios: bool, alpha: float, ax: "Axes | None") -> "Axes":
    """A forest plot of the covariates' coefficients."""
    margins = fit.model.margins
    if odds_ratios:
        table = effect_sizes(fit, alpha).rename(columns={measure(fit): "estimate"})
        if not measure(fit).endswith("ratio"):
            raise ModelError(f"The coefficients of a {margins.link} model are not logs of ratios.")
    else:
        table = parameter_table(fit, alpha).loc[slopes(fit)]
    if not len(table):
        raise ModelError(f"'{fit.study.spec.formula}' has no covariate's coefficient to plot.")
    names = coefficient_names(_words(fit), margins)
    ax = axes(ax, height=1.2 + 0.3 * len(table))
    forest(
        ax, [capital(names[name]) for name in table.index], table[["estimate", "lower", "upper"]].to_numpy().T
    )
    no_effect(ax, ratio=odds_ratios)
    what = measure(fit).replace("_", " ").capitalize() if odds_ratios else f"Coefficient ({margins.link})"
    ax.set_xlabel(_axis_title(what, fit.estimand, alpha))
    return ax


def forest(ax: "Axes", names: Sequence[str], values: Array, legend: str | None = None) -> None:
    """A row for each name, with its (3, names) estimate and interval."""
    # An estimate without an error may be infinite, and would squeeze the others into a line.
    (estimate, lower, upper), known, y = values, ~np.isnan(values[1]), np.arange(len(names))
    ax.hlines(y[known], lower[known], upper[known], color=COLOURS[0])
    ax.plot(estimate[known], y[known], "o", color=COLOURS[0], markersize=4.5, label=legend)
    ax.set_yticks(y, [literal(n if k else f"{n} (no interval)") for n, k in zip(names, known, strict=True)])
    ax.set_ylim(len(names) - 0.5, -0.5)


def probabilities(
    outcome: Outcome,
    along: str,
    by: Names,
    at: At,
    over: Over,
    alpha: float,
    ax: "Axes | None",
    *,
    discrete: bool,
) -> "Axes":
    """Curves with bands along a number. A factor, or a number taken as `discrete`, gets points with intervals."""
    covariates, words = covariates_of(outcome.fit), _words(outcome.fit)
    name, at = _one(covariates, along), {} if at is None else at
    discrete = discrete or name in covariates.levels
    if not discrete and isinstance(at, dict) and name not in covariates.names(list(at)):
        at = at | {name: np.linspace(covariates.frame[name].min(), covariates.frame[name].max(), _POINTS)}
    found = curves(outcome, words, name, by, at, over, alpha, discrete=discrete)
    warn_not_estimable(found.estimable)
    ax = axes(ax, width=7.6)
    # Outside, because matplotlib's best place takes no account of intervals.
    draw(ax, found, words, {"loc": "upper left", "bbox_to_anchor": (1, 1)})
    return ax


def _words(fit: Record) -> Wording:
    return Wording.of(fit.study.spec, fit.study.heading)


def _one(covariates: Covariates, given: str) -> str:
    if len(names := covariates.names(given)) != 1:
        raise ModelError(f"Name one covariate for the horizontal axis, among {listing(covariates.frame)}.")
    return names[0]


def curves(
    outcome: Outcome,
    words: Wording,
    name: str,
    by: Names,
    at: At,
    over: Over,
    alpha: float,
    *,
    discrete: bool,
) -> Curves:
    """What `draw` shows: a series for each event and each group of `by`."""
    fit, covariates = outcome.fit, covariates_of(outcome.fit)
    groups = covariates.names(by)
    scenarios = Scenarios.of(covariates, covariates.names([*groups, name]), at, over)
    cells = combinations({g: scenarios.by[g] for g in groups})
    events = [words.event(fit.levels, level, or_above=outcome.cumulative) for level in outcome.labels]
    if len(cells) * len(events) > _MOST_SERIES:
        raise ModelError(
            f"The plot would have {len(cells) * len(events)} lines, and the limit is {_MOST_SERIES}. Choose one "
            "level with level=, or fewer values with at=."
        )
    table = probability_table(outcome, list(scenarios.by), at, over, alpha)
    fitted = table[["estimate", "lower", "upper"]].to_numpy().T.reshape(3, len(cells), -1, len(events))
    # Nobody observed who is susceptible, or the imputed values.
    seen = (
        None
        if outcome.susceptible or fit.method.imputations or fit.study.evidence is None
        else observed_shares(outcome, scenarios, discrete)
    )
    series = []
    for g in range(len(cells)):
        for a, event in enumerate(events):
            parts = [words.setting(group, cells[group].iloc[g]) for group in groups]
            if len(events) > 1:
                short = event.removeprefix(words.response).removeprefix(" =").strip()
                parts.append(event if groups and number(short) is not None else short)
            points = np.zeros((2, 0)) if seen is None else seen[g][[0, 1 + a]]
            series.append(Series(", ".join(parts), fitted[:, g, :, a], points))
    what = f"Probability of {events[0] if len(events) == 1 else words.response}"
    dtype = covariates.frame[name].dtype
    # Numbers may be mere codes, as those of race are, and every labelled column of a Stata file comes as ordered.
    ranked = getattr(dtype, "ordered", False) and "source" not in fit.study.heading.attrs
    is_time = name in (words.spec.time, words.spec.unit) and dtype.kind in "iufmM" and not words.rater
    ordered = name not in covariates.levels or is_time or ranked
    title = _axis_title(what, SUSCEPTIBLE if outcome.susceptible else POPULATION, alpha)
    return Curves(name, scenarios.by[name], discrete, ordered, series, title, table["estimable"].to_numpy())


def draw(ax: "Axes", found: Curves, words: Wording, legend: dict[str, Any]) -> None:
    """Fitted values are lines or filled marks, and observed shares are open marks. `legend` says where that goes."""
    count = len(found.series)
    for i, (name, fitted, (place, share)) in enumerate(found.series):
        style = series_style(i)
        colour, label = style["color"], literal(capital(name))
        if found.discrete:
            shift = (i - (count - 1) / 2) * min(0.2, 0.7 / count)
            x, place = np.arange(len(found.values)) + shift, place + shift + min(0.12, 0.3 / count)
            ax.plot(
                x,
                fitted[0],
                label=label,
                markersize=4.5,
                **(style if found.ordered else style | {"linestyle": "none"}),
            )
            ax.vlines(x, fitted[1], fitted[2], color=colour, linewidth=1)
        else:
            order = np.argsort(found.values)
            x, (estimate, lower, upper) = np.array(found.values)[order], fitted[:, order]
            # The legend shows the mark of the observed shares, and the curve itself has none.
            ax.plot(x, estimate, label=label, markevery=[], markerfacecolor="none", markersize=4.5, **style)
            ax.fill_between(x, lower, upper, color=colour, alpha=0.15, linewidth=0)
        ax.scatter(
            place,
            share,
            22,
            marker=style["marker"],
            facecolors="none",
            edgecolors=colour,
            zorder=3,
            clip_on=False,
        )
    if found.discrete:
        labels = [literal(words.value(found.name, value)) for value in found.values]
        crowded: dict[str, Any] = (
            {"rotation": 45, "ha": "right"} if len(labels) * max(map(len, labels)) > 48 else {}
        )
        ax.set_xticks(np.arange(len(labels)), labels, **crowded)
        ax.set_xlim(-0.5, len(labels) - 0.5)
    ax.set_xlabel(literal(words.heading(found.name)))
    ax.set_ylabel(literal(fill(found.axis_title, 44)))
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.02))
    if count > 1:
        ax.legend(frameon=False, handlelength=3, **legend)


def _axis_title(what: str, estimand: Estimand, alpha: float) -> str:
    return f"{what} {estimand.among()}".strip() + f", {confidence(alpha)} interval"


def dependence_ratio(
    fit: Record, along: str, levels: Any, units: Any, at: At, alpha: float, ax: "Axes | None"
) -> "Axes":
    """A pair's ratio along a covariate, with its band and the highest value that the margins allow."""
    covariates = Covariates.of(fit.study, list(fit.study.designs))
    name, words = _one(covariates, along), _words(fit)
    table = ratio_along(fit, covariates, name, levels, units, at, alpha)
    ax, factor = axes(ax, width=7.6), name in covariates.levels
    x = np.arange(len(table)) if factor else table[name].to_numpy(float)
    if factor:
        ax.vlines(x, table["lower"], table["upper"], color=COLOURS[0])
        ax.set_xticks(x, [literal(words.value(name, value)) for value in table[name]])
    else:
        ax.fill_between(x, table["lower"], table["upper"], color=COLOURS[0], alpha=0.15, linewidth=0)
    ax.plot(x, table["ratio"], "o" if factor else "-", color=COLOURS[0], label="Fitted")
    ax.plot(x, table["bound"], "_" if factor else "--", color="0.3", markersize=16, label="Upper bound")
    no_effect(ax, "y", ratio=True)
    what = f"Dependence ratio at levels {joined(table['levels'].iloc[0])}"
    ax.set(
        xlabel=literal(words.heading(name)), ylabel=literal(fill(_axis_title(what, POPULATION, alpha), 44))
    )
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
