"""The effects of one or several fits as the rows of one table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from jointcat import __version__
from jointcat.data.sample import Sample
from jointcat.inference.record import Record
from jointcat.render.document import RowKind, Table
from jointcat.render.phrases import bracketed, capital, confidence, p_value, series
from jointcat.render.term_names import CROSS
from jointcat.render.wording import Wording
from jointcat.report import methods
from jointcat.report.effects import Effect, Effects, Size
from jointcat.report.export import effect_rows

Key = tuple[str, str, str]
"""A row's block, its covariate, and its own name; that is empty for the covariate's first row."""
Cells = tuple[str, str]
_COMPONENTS = "Variance components"


class Column(NamedTuple):
    """One fit, as a table shows it."""

    name: str
    effects: Effects
    sample: Sample
    fault: str = ""
    caveats: Sequence[str] = ()
    crude: bool = False
    """Whether each covariate has a fit of its own. The `caveats` then stand for the method."""

    @property
    def bayesian(self) -> bool:
        """Whether its intervals are a posterior's, which have no p beside them."""
        return self.effects.fit.draws is not None

    def components(self, alpha: float) -> list[tuple[str, Size]]:
        """What the model has to show below its effects."""
        table = None if self.crude else self.effects.fit.components(alpha)
        if table is None:
            return []
        rows = table.rename(methods.component_names(self.effects.fit, self.effects.words))
        return [(str(name), Size(*row)) for name, *row in rows[["estimate", "lower", "upper"]].itertuples()]


def effects_table(columns: Sequence[Column], caption: str, alpha: float) -> Table:
    """The effects, with a row for each reference level."""
    cells = [dict(_cells(column.effects)) for column in columns]
    keys = _merged([list(own) for own in cells])
    headings = {key[:2] for key in keys if key[2]}
    rows: list[list[str]] = []
    kinds: list[RowKind] = []
    widths = [1 if column.bayesian else 2 for column in columns]
    for i, (block, covariate, name) in enumerate(keys):
        if block and (i == 0 or keys[i - 1][0] != block):
            rows.append([block] + [""] * sum(widths))
            kinds.append("heading")
        own = (
            column.get((block, covariate, name), ("", ""))[:width]
            for column, width in zip(cells, widths, strict=True)
        )
        rows.append([name or covariate, *(cell for pair in own for cell in pair)])
        kinds.append(
            "indented" if name else "heading" if (block, covariate) in headings and not block else ""
        )
    header = ["Covariate"]
    for column, width in zip(columns, widths, strict=True):
        level = f"{confidence(alpha)} {'CrI' if column.bayesian else 'CI'}"
        header += [f"{capital(column.effects.measure)} ({level})", "p"][:width]
    names = [column.name + (" (do not report)" if column.fault else "") for column in columns]
    spans = [("", 1), *zip(map(str.strip, names), widths, strict=True)] if any(names) else []
    return Table(caption, header, rows, kinds=kinds, spans=spans)


def paper_table(columns: Sequence[Column], title: str | None, alpha: float) -> Table:
    """`effects_table` with any variance components, the numbers analysed and a footnote on the method."""
    table = effects_table(columns, title or _caption(columns), alpha)
    components = _rows(
        columns,
        [{name: capital(bracketed(*size[:3])) for name, size in c.components(alpha)} for c in columns],
    )
    rows, kinds = list(table.rows), list(table.kinds)
    if components:
        rows += [[_COMPONENTS] + [""] * (len(table.header) - 1), *components]
        kinds.append("heading")
        kinds += ["indented" for _ in components]
    totals = _rows(columns, [_numbers(column) for column in columns])
    kinds += ["total" for _ in totals]
    return replace(table, rows=rows + totals, kinds=kinds, notes=with_software(_notes(columns)))


def paper_frame(columns: Sequence[Column], alpha: float) -> pd.DataFrame:
    """The effects and components with every digit."""
    rows = []
    for column in columns:
        rows += [{"model": column.name} | row for row in effect_rows(column.effects)]
        for name, size in column.components(alpha):
            words = {
                "model": column.name,
                "covariate": name,
                "comparison": "",
                "measure": "variance component",
            }
            rows.append(words | dict(zip(Size._fields[:4], size, strict=False)))
    return pd.DataFrame(rows)


def with_software(notes: Sequence[str]) -> list[str]:
    """Footnotes that end by naming the program."""
    return [*notes, f"Computed with jointcat {__version__}."]


def method_sentences(fit: Record, words: Wording) -> list[str]:
    """The regression, its estimator, its design and its errors."""
    regression = f"{capital(methods.regression_name(fit))} of {words.response}"
    posterior = "Estimates are posterior medians, with equal-tailed intervals."
    return [
        f"{regression}, fitted {methods.estimation(fit, words)}.",
        *methods.design_sentences(fit, words),
        methods.errors(fit, words) if fit.draws is None else posterior,
    ]


def _rows(columns: Sequence[Column], cells: Sequence[Mapping[str, str]]) -> list[Sequence[str]]:
    """A row for each name that some column has a cell for, with no p."""
    rows: dict[str, list[str]] = {name: [name] for own in cells for name in own}
    for own, column in zip(cells, columns, strict=True):
        for name, row in rows.items():
            row += [own.get(name, "")] if column.bayesian else [own.get(name, ""), ""]
    return list(rows.values())


def reading_notes(columns: Sequence[Column]) -> list[str]:
    """How to read the rows."""
    every = [column.effects for column in columns]
    notes = [*map(methods.meaning, every)]
    if any(len(own.covariates) > 1 for own in every):
        but = " but the crude ones" if any(column.crude for column in columns) else ""
        notes.append(f"Each effect{but} is adjusted for the other covariates of its model.")
    if any(effect.compared.form == "curve" for own in every for effect in own.covariates):
        notes.append("A curved effect is shown at a few values across the data.")
    if any(effect.df > 1 and not np.isnan(effect.p_value) for own in every for effect in own.covariates):
        notes.append("The p beside a covariate's name tests its whole effect.")
    sized = [own for own in every if any(term.size for term in own.interactions)]
    if hows := sorted({"ratio of" if own.ratio else "difference between" for own in sized}):
        notes.append(f"An interaction is the {' or '.join(hows)} the effects in its two subgroups.")
    return list(dict.fromkeys(notes))


def _cells(effects: Effects) -> Iterator[tuple[Key, Cells]]:
    words, nominal = effects.words, effects.fit.model.margins.kind == "nominal"
    blocks = (
        dict.fromkeys(row.event for effect in effects.covariates for row in effect.rows) if nominal else [""]
    )
    for block in blocks:
        for effect in effects.covariates:
            yield from _covariate_cells(effects, effect, block)
    together = f"Tests over all levels of {words.response}" if nominal else ""
    for effect in effects.covariates if nominal else ():
        if not np.isnan(effect.p_value):
            yield (together, capital(words.name(effect.compared.name)), ""), ("", p_value(effect.p_value, 3))
    for names, p, size in effects.interactions:
        if size or not np.isnan(p):
            name = f"Interaction: {CROSS.join(map(words.name, names))}"
            yield (together, name, ""), (effects.shown(size) if size else "", p_value(p, 3))


def _covariate_cells(effects: Effects, effect: Effect, event: str) -> Iterator[tuple[Key, Cells]]:
    """With an `event`, the rows of that one level of a nominal response."""

    def cells(size: Size) -> Cells:
        return capital(effects.shown(size)), p_value(size.p_value, 3)

    compared, block = effect.compared, capital(event)
    name, rows = (
        capital(effects.words.name(compared.name)),
        [row for row in effect.rows if event in ("", row.event)],
    )
    if compared.form == "line":
        name += f", {compared.values[0]}"
        if len(rows) == 1:
            yield (block, name, ""), cells(rows[0].size)
            return
    overall = p_value(effect.p_value, 3) if effect.df > 1 and not event else ""
    yield (block, name, ""), ("" if rows else "Not estimable", overall)
    if effect.reference:
        yield (block, name, capital(effect.reference)), ("Reference", "")
    for row in rows:
        parts = [row.value if effect.reference else "", row.subgroup]
        parts.append(f"for {row.event}" if row.event and not event else "")
        yield (block, name, capital(", ".join(filter(None, parts)))), cells(row.size)


def _merged(lists: Sequence[list[Key]]) -> list[Key]:
    """Every key once. Each block and each covariate stays together, and the interactions come last."""
    keys = list(dict.fromkeys(key for own in lists for key in own))
    blocks, covariates = (
        {part: i for i, part in enumerate(dict.fromkeys(key[:n] for key in keys))} for n in (1, 2)
    )
    return sorted(
        keys, key=lambda key: (blocks[key[:1]], key[1].startswith("Interaction: "), covariates[key[:2]])
    )


def _numbers(column: Column) -> dict[str, str]:
    words, sample = column.effects.words, column.sample
    counts = [(words.cluster.many, sample.study.n_clusters), (words.group.many, sample.groups)]
    counts += methods.other_factors(column.effects.fit, words)
    counts += [(words.unit.many, sample.study.nobs)] if sample.sizes[1] > 1 else []
    return {f"{capital(many)} analysed": f"{n:,}" for many, n in counts if n}


def _caption(columns: Sequence[Column]) -> str:
    measures = series(list(dict.fromkeys(f"{column.effects.measure}s" for column in columns)))
    responses = series(list(dict.fromkeys(column.effects.words.response for column in columns)))
    return f"{capital(measures)} for {responses}"


def _notes(columns: Sequence[Column]) -> list[str]:
    names = {True: "CrI, credible interval", False: "CI, confidence interval"}
    short = "; ".join(dict.fromkeys(names[column.bayesian] for column in columns))
    own = [_method(column) for column in columns]
    # What holds for every fit, such as the rows left out, is said once.
    common = [s for s in own[0] if len(own) > 1 and all(s in sentences for sentences in own)]
    notes = [" ".join([f"{short}.", *reading_notes(columns)])]
    for column, sentences in zip(columns, own, strict=True):
        if rest := " ".join(sentence for sentence in sentences if sentence not in common):
            notes.append(f"{column.name}: {rest}" if column.name else rest)
    return [*notes, *([f"All models: {' '.join(common)}"] if common else [])]


def _method(column: Column) -> list[str]:
    fit, words = column.effects.fit, column.effects.words
    if column.crude:
        return list(column.caveats)
    return [
        *([f"Do not report these estimates: {column.fault}."] if column.fault else []),
        *method_sentences(fit, words),
        *column.caveats,
        *methods.exclusions(column.sample, words),
    ]
