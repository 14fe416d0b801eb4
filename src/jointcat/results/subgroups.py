"""The result of `subgroups`: its frame, its layout and its forest plot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointcat.errors import Notice
from jointcat.inference.bias_notices import marked
from jointcat.inference.notices import notices
from jointcat.inference.record import Record
from jointcat.predict.effects import MEASURE_NOUNS, Comparison
from jointcat.predict.subgroups import Split
from jointcat.render.document import Document, RowKind, Table
from jointcat.render.phrases import capital, confidence, p_value, series, with_interval
from jointcat.render.plot_style import axes, literal, ratio_axis, series_style
from jointcat.render.result import Result
from jointcat.render.wording import Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ADJUSTMENTS = {"holm": "Holm's method", "bonferroni": "Bonferroni's method", "max-t": "the max-t method"}


@dataclass(frozen=True, eq=False, repr=False)
class Subgroups(Result):
    """A factor's effect in each subgroup or at each visit. `jointcat.table` lays it out for a paper."""

    _record: Record
    _splits: Sequence[Split]
    _how: Comparison
    _cumulative: bool
    _alpha: float

    @property
    def table(self) -> pd.DataFrame:
        """A row for each `subgroup` column, `value`, `level` and `contrast`.

        It has the `events` and `total` of the arm compared, `reference_events` and `reference_total`, the columns of
        `contrasts`, and `p_interaction`.
        """
        return pd.concat([marked(own.fit, own.table) for own in self._splits], ignore_index=True)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Those on the estimates and errors of the fits behind the table."""
        found = (n for own in self._splits for n in notices(own.fit) if n not in own.fit.study.notices)
        return tuple(dict.fromkeys(found))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the effects as a forest plot, with the counts and the tests of interaction.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        words, how = self._words, self._how
        names: list[str] = []
        beside: list[str] = []
        points, headings = [], []
        for split in self._splits:
            headings.append(len(names))
            names.append(capital(words.name(split.name)))
            p = p_value(split.table["p_interaction"].iloc[0], 3)
            beside.append(p and f"Interaction p {'' if p[0] == '<' else '= '}{p.replace('<', '< ')}")
            for name, rows in self._lines(split, words):
                for arm, row in enumerate(rows):
                    points.append((arm, len(names), row.estimate, row.lower, row.upper))
                    counts = _count(row.events, row.total), _count(row.reference_events, row.reference_total)
                    names.append(f"{name} ({' vs '.join(n.partition(' ')[0] for n in counts)})")
                    beside.append(self._size(row))
        ax, found = axes(ax, width=8.2, height=1.3 + 0.3 * len(names)), np.array(points)
        contrasts = self._contrasts(words)
        for arm, label in enumerate(contrasts):
            _, y, estimate, lower, upper = found[(found[:, 0] == arm) & ~np.isnan(found[:, 3])].T
            style: dict[str, Any] = series_style(arm) | {"linestyle": "none"}
            ax.hlines(y, lower, upper, color=style["color"])
            ax.plot(estimate, y, markersize=4.5, label=literal(label), **style)
        ax.axvline(0 if how.measure == "difference" else 1, color="0.4", linestyle=":", linewidth=1)
        if how.null is not None:
            ax.axvline(how.null, color="0.4", linestyle="--", linewidth=1)
        if how.measure != "difference":
            ratio_axis(ax)
        ax.set_yticks(range(len(names)), [literal(name) for name in names])
        ax.set_ylim(len(names) - 0.5, -0.5)
        for i in headings:
            ax.get_yticklabels()[i].set_fontweight("bold")
        for y, text in enumerate(beside):
            ax.text(1.02, y, text, va="center", transform=ax.get_yaxis_transform())
        ax.tick_params(axis="y", length=0)
        if len(contrasts) > 1:
            ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
        whole = "simultaneous " if "p_adjusted" in self.table else ""
        ax.set_xlabel(literal(fill(f"{self._caption(words)}, {whole}{confidence(self._alpha)} interval", 60)))
        return ax

    @property
    def _words(self) -> Wording:
        return Wording.of(self._record.study.spec, self._record.study.heading)

    def _describe(self) -> Document:
        table = self._layout(self._words)
        return Document("Effects by subgroup", [table], self.notices, {"table": self.table})

    def _layout(self, words: Wording) -> Table:
        """The counts of each arm, then the effect and p of each contrast, then the test of interaction."""
        first, frame = self._splits[0], self.table
        tested = "p_adjusted" if "p_adjusted" in frame else "p_value"
        rows: list[list[str]] = []
        kinds: list[RowKind] = []
        contrasts = self._contrasts(words)
        for split in self._splits:
            blank = [""] * (3 * len(contrasts) + 1)
            rows.append(
                [capital(words.name(split.name)), *blank, p_value(split.table["p_interaction"].iloc[0], 3)]
            )
            kinds.append("heading")
            for name, own in self._lines(split, words):
                counts = [_count(row.events, row.total) for row in own]
                counts.append(_count(own[0].reference_events, own[0].reference_total))
                tests = [(self._size(row), p_value(getattr(row, tested, row.p_value), 3)) for row in own]
                rows.append([name, *counts, *(cell for pair in tests for cell in pair), ""])
                kinds.append("indented")
        effect = f"{capital(MEASURE_NOUNS[self._how.measure])} ({confidence(self._alpha)} CI)"
        header = ["Subgroup", *(capital(self._arm(words, arm)) for arm in first.arms)]
        header += [effect, "p" if tested == "p_value" else "Adjusted p"] * len(contrasts) + [
            "p for interaction"
        ]
        spans = [("", len(first.arms) + 1), *((capital(text), 2) for text in contrasts), ("", 1)]
        notes = [" ".join(self._notes(words))]
        caption = words.title or self._caption(words)
        return Table(
            caption, header, rows, kinds=kinds, spans=spans if len(contrasts) > 1 else (), notes=notes
        )

    def _lines(self, split: Split, words: Wording) -> Iterator[tuple[str, list[Any]]]:
        """Each value and event in words, with its row for each contrast."""
        rows, size = list(split.table.itertuples()), len(split.arms) - 1
        for start in range(0, len(rows), size):
            name = capital(words.amount(split.name, rows[start].value))
            if self.table["level"].nunique() > 1:
                name += f", {self._event(words, rows[start].level)}"
            yield name, rows[start : start + size]

    def _arm(self, words: Wording, value: Any) -> str:
        factor = self._splits[0].factor
        text = words.amount(factor, value)
        return text if len(text) > 3 and text[0].isalpha() else words.setting(factor, value)

    def _contrasts(self, words: Wording) -> list[str]:
        *others, reference = (self._arm(words, arm) for arm in self._splits[0].arms)
        return [f"{arm} against {reference}" for arm in others]

    def _event(self, words: Wording, level: Any) -> str:
        levels = self._record.levels
        return (
            words.event(levels, level, or_above=self._cumulative) if level in levels else words.shift(levels)
        )

    def _caption(self, words: Wording) -> str:
        levels, contrasts = self.table["level"].unique(), self._contrasts(words)
        event = self._event(words, levels[0]) if len(levels) == 1 else words.response
        against = contrasts[0] if len(contrasts) == 1 else f"by {words.name(self._splits[0].factor)}"
        return f"{capital(MEASURE_NOUNS[self._how.measure])}s for {event}, {against}"

    def _size(self, row: Any) -> str:
        if np.isnan(row.lower):
            return "Not estimable"
        value, span = with_interval(
            row.estimate, row.lower, row.upper, ratio=self._how.measure != "difference"
        )
        return f"{value} ({span})" if span else value

    def _notes(self, words: Wording) -> Iterator[str]:
        fit, how, frame, first = self._record, self._how, self.table, self._splits[0]
        counted = words.unit.many if frame["events"].isna().all() else f"events/{words.unit.many} (%)"
        source = "averaged over the imputed data sets" if fit.method.imputations else "as observed"
        source += ", unweighted" if fit.study.sampling else ""
        yield f"CI, confidence interval. The counts are {counted}, {source}."
        if how.measure != "odds-ratio":
            yield f"The risks come from the model, and are averaged over {series(frame['over'].unique().tolist())}."
        elif whom := fit.estimand.among(
            words.cluster.one, words.cluster.many, words.unit.one, words.unit.many
        ):
            yield f"The odds ratios are those {whom}."
        for name, values in first.at.items():
            yield f"The effects are those at {words.name(name)} {series([words.amount(name, v) for v in values])}."
        if added := [words.name(own.name) for own in self._splits if own.refitted]:
            each = ", one at a time" if len(added) > 1 else ""
            yield f"The model was refitted with {words.name(first.factor)} crossed with {series(added)}{each}."
        for own in self._splits:
            if lost := fit.study.nobs - own.fit.study.nobs:
                yield f"That left out {words.unit.counted(lost)} with no {words.name(own.name)}."
        yield f"An interaction is tested by Wald's method, on the {fit.model.margins.link} scale."
        if how.null is not None or how.alternative != "two-sided":
            null = how.null if how.null is not None else 0 if how.measure == "difference" else 1
            side = {"less": "is below", "greater": "is above"}.get(how.alternative, "differs from")
            sided = "" if how.alternative == "two-sided" else " (one-sided; the intervals are two-sided)"
            yield f"Each p tests whether the {MEASURE_NOUNS[how.measure]} {side} {null:g}{sided}."
        if "p_adjusted" in frame:
            method = _ADJUSTMENTS[str(how.adjust)]
            yield f"Under each heading, the p-values are adjusted by {method}, and the intervals hold together."


def _count(events: float, total: float) -> str:
    """Such as "31/120 (25.8)", or the total alone where no one event is compared."""
    if np.isnan(events) or not total:
        return f"{total:,.0f}"
    return f"{events:,.0f}/{total:,.0f} ({100 * events / total:.1f})"
