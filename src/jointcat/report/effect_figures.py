"""The figures of the effects: fitted probabilities beside observed shares, and a forest plot."""

from collections.abc import Iterator
from dataclasses import replace
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from jointcat import tolerances as tol
from jointcat.diagnostics.verdicts import LEVEL
from jointcat.predict.averages import Outcome
from jointcat.predict.effects import covariates_of
from jointcat.predict.scenarios import MOST_LISTED_VALUES, Covariates, Over
from jointcat.render.document import Element
from jointcat.render.phrases import capital, series
from jointcat.render.plot_style import no_effect
from jointcat.report.effects import Effect, Effects
from jointcat.report.figures import ABOVE, plotted
from jointcat.results import effect_plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FIGURES, _MOST_SERIES, _MOST_LEVELS, _MOST_ROWS = 3, 6, 30, 24
_POINTS, _POINTS_OF_LINE = 33, 15
_STAND_INS, _MORE_STAND_INS = 100, 1000


def drawn_effects(effects: Effects) -> list[Effect]:
    """The covariates that get a figure: curves first, then interactions. An interacting pair shares one."""
    variables = effects.fit.model.margins.design.variables
    suited = [
        effect
        for effect in effects.covariates
        if effect.compared.name in variables and effect.rows and len(effect.compared.values) <= _MOST_LEVELS
    ]

    def order(effect: Effect) -> tuple[bool, bool, int]:
        compared = effect.compared
        return compared.form != "curve", not compared.within, len(compared.changes)

    chosen: list[Effect] = []
    for effect in sorted(suited, key=order):
        if not any(effect.compared.name in _subgroups(other) for other in chosen):
            chosen.append(effect)
    # The first stands beside the findings.
    return sorted(chosen[:_MOST_FIGURES], key=lambda effect: not effect.p_value < LEVEL)


def _subgroups(effect: Effect) -> dict[str, list[Any]]:
    """Those that get curves of their own: all, or else those of one covariate, or none."""
    within = dict(effect.compared.within)
    if len(effect.compared.changes) <= _MOST_SERIES:
        return within
    return next(({name: values} for name, values in within.items() if len(values) <= _MOST_SERIES), {})


def probabilities(effects: Effects, effect: Effect) -> Iterator[Element]:
    """The fitted probabilities along a covariate, averaged over the data, beside the observed shares."""
    fit, words, name = effects.fit, effects.words, effect.compared.name
    covariates, at = covariates_of(fit), _subgroups(effect)
    groups, discrete = list(at), name in covariates.levels
    outcome = chosen_outcome(effects, _MOST_SERIES // int(np.prod([len(values) for values in at.values()])))
    if not discrete:
        points = _POINTS_OF_LINE if effect.compared.form == "line" else _POINTS
        at[name] = np.linspace(covariates.frame[name].min(), covariates.frame[name].max(), points).tolist()
    others = [other for other in covariates.frame if other not in (name, *groups)]
    # Few rows can stand for the data only if the other covariates act through one number.
    drawn = [own.compared for own in effects.covariates if own.compared.name in (name, *groups)]
    crossed = any(other in compared.within for compared in drawn for other in others)
    count = _MORE_STAND_INS if crossed or fit.model.margins.specific > 1 else _STAND_INS
    over = stand_ins(outcome, covariates, others, count)
    found = effect_plots.curves(outcome, words, name, groups, at, over, 0.05, discrete=discrete)
    weighted = " with the survey weights" if fit.study.sampling else ""
    caption = f"{'Filled marks and bars' if discrete else 'Lines and bands'}: fitted probabilities with 95% intervals"
    if others:
        listed = (
            series([words.name(other) for other in others])
            if len(others) <= 4
            else f"the other {len(others)} covariates"
        )
        caption += f", averaged{weighted} over {listed} as found in everyone who started"
    caption += f". Open marks: the shares observed{weighted}"
    if not discrete and covariates.frame[name].nunique() > MOST_LISTED_VALUES:
        caption += f" in groups of similar {words.name(name)}"
    if numbers := [words.name(group) for group in groups if group not in covariates.levels]:
        caption += f", at the nearest {series(numbers)}"
    unlike = {"are not adjusted": others, "leave out those who were not seen": fit.selective}
    why = series([text for text, holds in unlike.items() if holds])
    caption += f". They {why}, and so may differ from a right fit." if why else "."
    columns = max(1, min(3, 44 // (8 + max(len(own.legend) for own in found.series))))
    found = found._replace(axis_title=found.axis_title.removesuffix(", 95% interval"))
    return plotted(
        caption, lambda ax: effect_plots.draw(ax, found, words, ABOVE | {"ncols": columns}), 3.5, 2.4
    )


def chosen_outcome(effects: Effects, most: int) -> Outcome:
    """At most so many events: cuts that divide the responses evenly, or the commonest unordered levels."""
    ordered = effects.fit.model.margins.kind in ("cumulative", "adjacent")
    outcome, counts = Outcome.of(effects.fit, ordered, False), effects.fit.study.level_counts
    shares, kept = outcome.members @ counts / counts.sum(), np.flatnonzero(outcome.varies)
    # A level that never occurs repeats its neighbour's cut.
    kept = np.sort(kept[np.unique(outcome.members[kept], axis=0, return_index=True)[1]])
    if len(kept) > most and ordered:
        targets = np.arange(1, min(most, 4) + 1) / (min(most, 4) + 1)
        kept = np.unique(kept[np.abs(shares[kept, None] - targets).argmin(0)])
    elif len(kept) > most:
        kept = np.sort(kept[np.argsort(-shares[kept])[:most]])
    return replace(outcome, labels=[outcome.labels[a] for a in kept], members=outcome.members[kept])


def stand_ins(outcome: Outcome, covariates: Covariates, others: list[str], count: int) -> Over:
    """The data; or where their rows are many, each replaced by one of a few whose covariates give a like risk."""
    population = covariates.started
    rows = population.rows
    if not others or len(rows[others].drop_duplicates()) <= count:
        return "data"
    held = {name: rows[name].iloc[[0] * len(rows)].array for name in rows if name not in others}
    block = covariates.block(covariates.encode(rows.assign(**held)))
    margins = outcome.fit.model.margins
    order = np.argsort(
        margins.predictors(outcome.fit.theta[: margins.size, None], block).mean(0)[0], kind="stable"
    )
    running = np.cumsum(population.weight[order]) / population.weight.sum() * count
    middles = np.searchsorted(running, np.floor(running - tol.NEGLIGIBLE) + 0.5).clip(max=len(rows) - 1)
    return replace(population, rows=rows.take(order[middles][np.argsort(order)]))


def forest(effects: Effects) -> Iterator[Element]:
    """Every comparison on one axis, where there are enough to compare and few enough to read."""
    rows = [(effect, row) for effect in effects.covariates for row in effect.rows if row.size.known]
    sizes = np.array([row.size[:3] for _, row in rows]).T
    if (
        not 2 < len(rows) <= _MOST_ROWS
        or not np.isfinite(sizes).all()
        or (effects.ratio and sizes.min() <= 0)
    ):
        return
    names = [
        fill(f"{capital(effects.words.name(effect.compared.name))}, {effect.comparison(row)}", 32)
        for effect, row in rows
    ]

    def draw(ax: "Axes") -> None:
        effect_plots.forest(ax, names, sizes)
        no_effect(ax, ratio=effects.ratio)
        ax.set_xlabel(capital(effects.measure) + (" (log scale)" if effects.ratio else ""))

    lines = 1 + max(name.count("\n") for name in names)
    caption = "The effects of the table, with their 95% intervals. The dotted line stands for no effect."
    yield from plotted(caption, draw, 2.3, (0.08 + 0.15 * lines) * len(rows))
