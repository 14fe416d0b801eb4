"""Plots of coefficients and of marginal probabilities."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jointcat.arrays import Array
from jointcat.errors import ModelError, listing
from jointcat.inference.coefficients import effect_sizes, measure, parameter_table
from jointcat.inference.record import Record
from jointcat.predict.averages import Outcome
from jointcat.predict.effects import covariates_of, label, probability_table, warn_not_estimable
from jointcat.predict.ratios import ratio_along
from jointcat.predict.scenarios import At, Covariates, Names, Over, Scenarios, combinations
from jointcat.render.phrases import confidence, joined
from jointcat.render.plot_style import COLOURS, axes, literal, series_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 61
_MOST_SERIES = 24


def coefficients(fit: Record, odds_ratios: bool, alpha: float, ax: "Axes | None") -> "Axes":
    """A forest plot of the covariates' coefficients."""
    margins = fit.model.margins
    if odds_ratios:
        table = effect_sizes(fit, alpha).rename(columns={measure(fit): "estimate"})
        if not measure(fit).endswith("ratio"):
            raise ModelError(f"The coefficients of a {margins.link} model are not logs of ratios.")
    else:
        rows = [i for i, j in enumerate(margins.columns) if margins.design.names[j] != "Intercept"]
        table = parameter_table(fit, alpha).iloc[rows]
    if not len(table):
        raise ModelError(f"'{fit.study.spec.formula}' has no covariate's coefficient to plot.")
    ax = axes(ax, height=1.2 + 0.3 * len(table))
    # An estimate without an error may be infinite, and would squeeze the others into a line.
    known, y = table["lower"].notna().to_numpy(), np.arange(len(table))
    ax.hlines(y[known], table["lower"][known], table["upper"][known], color=COLOURS[0])
    ax.plot(table["estimate"][known], y[known], "o", color=COLOURS[0])
    ax.axvline(int(odds_ratios), color="0.4", linestyle=":", linewidth=1)
    ax.set_yticks(
        y, [literal(n if k else f"{n} (no interval)") for n, k in zip(table.index, known, strict=True)]
    )
    ax.set_ylim(len(table) - 0.5, -0.5)
    if odds_ratios:
        _ratio_axis(ax)
    what = measure(fit).replace("_", " ").capitalize() if odds_ratios else f"Coefficient ({margins.link})"
    ax.set_xlabel(_axis_title(what, fit.model.conditional, alpha))
    return ax


def _ratio_axis(ax: "Axes", which: str = "x") -> None:
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    low, high = axis.get_view_interval()
    steps = (1, 2, 5) if high / low < 1000 else (1,)
    axis.set_major_locator(ticker.LogLocator(subs=steps) if high / low > 8 else ticker.MaxNLocator(6))
    axis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axis.set_minor_locator(ticker.NullLocator())


def probabilities(
    outcome: Outcome, along: str, by: Names, at: At, over: Over, alpha: float, ax: "Axes | None"
) -> "Axes":
    """Curves with bands along a number; for a factor, the interaction plot."""
    covariates = covariates_of(outcome.fit)
    name = _one(covariates, along)
    if name in covariates.levels:
        return interaction(outcome, along, by, at, over, alpha, ax)
    at = {} if at is None else at
    if isinstance(at, dict) and name not in covariates.names(list(at)):
        at = at | {name: np.linspace(covariates.frame[name].min(), covariates.frame[name].max(), _POINTS)}
    values, series = _series(outcome, covariates, name, by, at, over, alpha)
    ax, order = axes(ax, width=7.6), np.argsort(values)
    x = np.array(values)[order]
    for i, (legend, curve) in enumerate(series):
        estimate, lower, upper = curve[:, order]
        ax.plot(x, estimate, label=legend, markevery=max(1, len(x) // 6), markersize=4, **series_style(i))
        ax.fill_between(x, lower, upper, color=series_style(i)["color"], alpha=0.15, linewidth=0)
    return _finished(ax, outcome, name, len(series), alpha)


def interaction(
    outcome: Outcome, factor: str, by: Names, at: At, over: Over, alpha: float, ax: "Axes | None"
) -> "Axes":
    """Points with intervals at each level of a factor, joined within each series."""
    covariates = covariates_of(outcome.fit)
    name = _one(covariates, factor)
    values, series = _series(outcome, covariates, name, by, at, over, alpha)
    ax, places = axes(ax, width=7.6), np.arange(len(values))
    for i, (legend, (estimate, lower, upper)) in enumerate(series):
        x = places + (i - (len(series) - 1) / 2) * min(0.08, 0.5 / len(series))
        ax.plot(x, estimate, label=legend, **series_style(i))
        ax.vlines(x, lower, upper, color=series_style(i)["color"], linewidth=1)
    labels = [literal(label(value)) for value in values]
    crowded: dict[str, Any] = (
        {"rotation": 45, "ha": "right"} if len(labels) * max(map(len, labels)) > 60 else {}
    )
    ax.set_xticks(places, labels, **crowded)
    ax.set_xlim(-0.5, len(values) - 0.5)
    return _finished(ax, outcome, name, len(series), alpha)


def _one(covariates: Covariates, given: str) -> str:
    if len(names := covariates.names(given)) != 1:
        raise ModelError(f"Name one covariate for the horizontal axis, among {listing(covariates.frame)}.")
    return names[0]


def _series(
    outcome: Outcome, covariates: Covariates, name: str, by: Names, at: At, over: Over, alpha: float
) -> tuple[list[Any], list[tuple[str, Array]]]:
    """The values on the axis, and each series' legend with its (3, values) estimates and interval."""
    groups = covariates.names(by)
    scenarios = Scenarios.of(covariates, covariates.names([*groups, name]), at, over)
    cells, events = combinations({g: scenarios.by[g] for g in groups}), outcome.labels
    if len(cells) * len(events) > _MOST_SERIES:
        raise ModelError(
            f"The plot would have {len(cells) * len(events)} lines, and the limit is {_MOST_SERIES}. Choose one "
            "level with level=, or fewer values with at=."
        )
    table = probability_table(outcome, list(scenarios.by), at, over, alpha)
    warn_not_estimable(table["estimable"].to_numpy())
    curves = np.stack(
        [table[k].to_numpy().reshape(len(cells), -1, len(events)) for k in ("estimate", "lower", "upper")]
    )
    series = []
    for g in range(len(cells)):
        for a in range(len(events)):
            parts = [f"{group} = {label(cells[group].iloc[g])}" for group in groups]
            parts += [outcome.event(a)] if len(events) > 1 else []
            series.append((literal(", ".join(parts)), curves[:, g, :, a]))
    return scenarios.by[name], series


def _finished(ax: "Axes", outcome: Outcome, name: str, count: int, alpha: float) -> "Axes":
    event = f"P({outcome.event(0)})" if len(outcome.labels) == 1 else "Probability"
    ax.set_xlabel(literal(name))
    ax.set_ylabel(literal(_axis_title(event, outcome.susceptible, alpha)))
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.02))
    if count > 1:
        # Outside, because matplotlib's best place takes no account of intervals.
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), handlelength=3)
    return ax


def _axis_title(what: str, susceptible: bool, alpha: float) -> str:
    return f"{what}{' in the susceptible' if susceptible else ''}, {confidence(alpha)} interval"


def dependence_ratio(
    fit: Record, along: str, levels: Any, units: Any, at: At, alpha: float, ax: "Axes | None"
) -> "Axes":
    """A pair's ratio along a covariate, with its band and the highest value that the margins allow."""
    covariates = Covariates.of(fit.study, list(fit.study.designs))
    name = _one(covariates, along)
    table = ratio_along(fit, covariates, name, levels, units, at, alpha)
    ax, factor = axes(ax, width=7.6), name in covariates.levels
    x = np.arange(len(table)) if factor else table[name].to_numpy(float)
    if factor:
        ax.vlines(x, table["lower"], table["upper"], color=COLOURS[0])
        ax.set_xticks(x, [literal(label(value)) for value in table[name]])
    else:
        ax.fill_between(x, table["lower"], table["upper"], color=COLOURS[0], alpha=0.15, linewidth=0)
    ax.plot(x, table["ratio"], "o" if factor else "-", color=COLOURS[0], label="Fitted")
    ax.plot(x, table["bound"], "_" if factor else "--", color="0.3", markersize=16, label="Upper bound")
    ax.axhline(1, color="0.4", linestyle=":", linewidth=1)
    _ratio_axis(ax, "y")
    what = f"Dependence ratio at levels {joined(table['levels'].iloc[0])}"
    ax.set(xlabel=literal(name), ylabel=literal(_axis_title(what, False, alpha)))
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
