"""The best fit against the data, and beside GEE."""

from collections.abc import Iterator
from functools import partial
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointcat.diagnostics.observed_fitted import CheckRecord
from jointcat.diagnostics.verdicts import failed
from jointcat.errors import ModelError
from jointcat.render.document import Element, Table, Text
from jointcat.render.phrases import bracketed, capital, counted, p_value
from jointcat.render.plot_style import COLOURS, literal, no_effect
from jointcat.render.term_names import term_names
from jointcat.report.blocks import MOST_ROWS, shortened
from jointcat.report.figures import ABOVE, plotted
from jointcat.report.methods import gee_name
from jointcat.report.paper_layout import Column, effects_table
from jointcat.report.subject import Subject
from jointcat.results.effect_plots import forest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LISTED, _MOST_PLOTTED, _MOST_COUNTS = 6, 21, 9


def checks(subject: Subject) -> Iterator[Element]:
    """The tests, and the association as observed and as fitted."""
    if (check := subject.check) is None:
        raise ModelError(str(subject.checked))
    yield from tests_table(subject, check, f"Association within {subject.words.cluster.many}")
    yield from _ratios(subject, check.ratios)
    if "fitted" in check.counts and len(check.counts) > 2:
        yield from _counts(subject, check.counts)
    if subject.clustered and any(notice.kind in ("missing", "dropout") for notice in check.notices):
        yield Text(
            "What is expected refers to the responses that were seen. If being seen depends on the responses, even a "
            "right model will differ from what is observed.",
            "note",
        )


def tests_table(subject: Subject, check: CheckRecord, association: str) -> Iterator[Element]:
    """Each test with its verdict. `association` names the row of that test."""
    regression = check.regression
    words, names, doubts = subject.words, term_names(subject.words), failed(regression).index
    rows = []
    for i, term, test, df, p in regression[["term", "test", "df", "p_value"]].itertuples():
        name = names.get(term, words.name(term))
        what = (
            f"Shape of the effect of {name}" if test == "linearity" else f"Same effect of {name} at each step"
        )
        verdict = "not tested" if np.isnan(p) else "fails" if i in doubts else "passes"
        rows.append([what, str(df), p_value(p, 3), verdict])
    if not np.isnan(p := subject.association_p):
        df = check.tests.loc["association", "df"]
        rows.append([association, f"{df:.0f}", p_value(p, 3), "fails" if p < 0.05 else "passes"])
    notes = ["A small p says that the data depart from the model; df is the test's degrees of freedom."]
    if (regression["test"] == "proportional_odds").any():
        notes.append(
            f"A step divides the levels of {words.response} into a lower and a higher part. That an effect is the same "
            "at each is the assumption of proportional odds, or of parallel lines."
        )
    if (regression.groupby("test").size() > 1).any():
        notes.append("A test fails if its p is below 0.05 divided by the number of tests of its kind.")
    if rows:
        table = Table(
            "Tests of the model", ["Assumption", "df", "p", "Verdict"], rows, (3,), notes=[" ".join(notes)]
        )
        yield from shortened(table)


def _ratios(subject: Subject, ratios: pd.DataFrame) -> Iterator[Element]:
    words, model = subject.words, "fitted" if "fitted" in ratios else "independent"
    known = ratios.dropna(subset=["lower", "upper", model]).query(f"lower > 0 and {model} > 0")
    if not len(known):
        return
    inside = known[model].between(known["lower"], known["upper"]).sum()
    source = "the model" if model == "fitted" else "the covariates alone"
    scale = subject.fit.study.levels.values
    levels = "two given levels" if len(scale) > 2 else f"{words.event(scale, scale[1])} together"
    yield Text(
        f"A dependence ratio says how many times more often two {words.siblings} "
        f"have {levels} than they would if they were unrelated. The ratio expected from {source} lies within "
        f"the 95% interval of the observed one for {inside:,} of {counted(len(known), 'kind')} of pair."
    )
    caption = "Dependence ratios" + (", with the survey weights" if subject.fit.study.sampling else "")
    if len(known) > _MOST_PLOTTED:
        # The furthest from the model would be those of the rarest pairs, and would suggest a misfit.
        width = np.log(known["upper"] / known["lower"])
        known = known.loc[width.nsmallest(_MOST_PLOTTED // 2).index].sort_index()
        caption += f": the {len(known)} that the data measure best"
    names = [_pair(subject, units, levels) for units, levels in known[["units", "levels"]].to_numpy()]
    if len(known) <= _MOST_LISTED:
        rows = [
            [name, bracketed(*seen, ratio=True), f"{expected:.2f}"]
            for name, (*seen, expected) in zip(
                names, known[["observed", "lower", "upper", model]].to_numpy(), strict=True
            )
        ]
        yield Table(caption, ["Pair", "Observed (95% CI)", "Expected"], rows)
        return
    names = [fill(name, 32) for name in names]

    def draw(ax: "Axes") -> None:
        forest(ax, names, known[["observed", "lower", "upper"]].to_numpy().T, "Observed")
        ax.plot(
            known[model], range(len(known)), "s", color=COLOURS[1], markerfacecolor="none", label="Expected"
        )
        ax.set_xlabel("Dependence ratio (log scale)")
        ax.legend(frameon=False, ncols=2, **ABOVE)
        no_effect(ax, ratio=True)

    lines = 1 + max(name.count("\n") for name in names)
    caption += f". Each is taken over all {words.cluster.many} with such a pair, whatever their covariates."
    yield from plotted(caption, draw, 2.4, (0.04 + 0.15 * lines) * len(known))


def _pair(subject: Subject, units: Any, levels: tuple[Any, Any]) -> str:
    """A row of the check's ratios in the study's words."""
    words, spec = subject.words, subject.words.spec
    first, second = map(words.level, levels)
    if isinstance(units, tuple):
        a, b = (words.value(str(spec.unit), unit) for unit in units)
        if len(subject.fit.study.levels) > 2:
            return capital(
                f"{a} at {first}, {b} at {second}"
                if isinstance(units[0], str)
                else f"{first} at {words.name(str(spec.unit))} {a}, {second} at {b}"
            )
        return capital(
            f"{words.setting(str(spec.unit), units[0])} and {words.amount(str(spec.unit), units[1])}"
        )
    kinds = {
        "all": f"any two {words.unit.many}",
        "same group": f"same {words.group.one}",
        "different groups": f"different {words.group.many}",
    }
    time = subject.vocabulary.time
    parts = (kinds.get(part) or part for part in units.split(", "))
    kind = ", ".join(
        part.replace(f"apart in {spec.time}", f"{time} apart") if time else part for part in parts
    )
    return capital(f"{kind}: {first} with {second}" if len(subject.fit.study.levels) > 2 else kind)


def _counts(subject: Subject, counts: pd.DataFrame) -> Iterator[Element]:
    words, levels = subject.words, subject.fit.study.levels.values
    event = words.event(levels, levels[1], or_above=True)
    if subject.fit.model.margins.kind == "nominal":
        event = f"{words.response} other than {words.level(levels[0])}"
    caption = f"{capital(words.cluster.many)} by their number of {words.unit.many} with {event}"
    caption += ", with the survey weights" if subject.fit.study.sampling else ""
    if len(counts) > _MOST_COUNTS:
        yield from plotted(f"{caption}.", partial(_plot_counts, subject, counts), 3.5, 1.8)
        return
    rows = [
        [str(k), f"{seen:,}", f"{fitted:,.1f}"]
        for k, seen, fitted in counts[["affected", "observed", "fitted"]].itertuples(False)
    ]
    yield Table(caption, [capital(words.unit.many), "Observed", "Expected"], rows)


def _plot_counts(subject: Subject, counts: pd.DataFrame, ax: "Axes") -> None:
    width = -(-len(counts) // MOST_ROWS)
    sums = counts.groupby(counts["affected"] // width)[["observed", "fitted"]].sum()
    middle, words = sums.index * width + (width - 1) / 2, subject.words
    ax.bar(middle, sums["observed"], 0.85 * width, color="0.75", label="Observed")
    ax.plot(middle, sums["fitted"], "o-", color=COLOURS[0], markersize=3, label="Expected")
    grouped = f", in groups of {width}" if width > 1 else ""
    ax.set(
        xlabel=literal(f"Number of {words.unit.many}{grouped}"), ylabel=literal(capital(words.cluster.many))
    )
    ax.legend(frameon=False, ncols=2, **ABOVE)


def beside_gee(subject: Subject) -> Iterator[Element]:
    """The effects of the best fit beside those of GEE."""
    words = subject.words
    if not subject.gee_effects:
        return
    same = "agree: they reach the same conclusions, and no effect differs by over one standard error"
    yield Text(
        f"{capital(gee_name(subject.gee_effects.fit))} (GEE) fit the same regression with no model of how "
        f"{words.siblings} go together. Here the two methods "
        f"{'differ, as a notice says' if subject.has_notice('gee', 'gee-size') else same}."
    )
    columns = [
        Column("Chosen model", subject.effects, subject.sample),
        Column("GEE", subject.gee_effects, subject.sample),
    ]
    yield from shortened(effects_table(columns, "The effects by the two methods", 0.05))
