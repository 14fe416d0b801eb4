"""The sections in order, as HTML."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jointcat.progress import tracked
from jointcat.render.document import Element, Text
from jointcat.render.phrases import counted
from jointcat.render.to_html import template
from jointcat.report import checks, effect_figures, export, findings, methods, models, observed, trust
from jointcat.report.blocks import attempted, shortened
from jointcat.report.figures import data_url
from jointcat.report.paper_layout import Column, effects_table, reading_notes
from jointcat.report.paragraph import paragraph
from jointcat.report.reproduction import reproduction
from jointcat.report.subject import Subject

Maker = Callable[[Any], Iterable[Element]]
"""It takes the subject."""
_GRAVE = ("separation", "not-converged")


class Section(NamedTuple):
    """A part of the page under its heading."""

    title: str
    blocks: list[Element]


@dataclass(frozen=True)
class Outline:
    """Where a report departs from that of a marginal regression."""

    makers: Mapping[str, tuple[str, Maker] | None] = field(default_factory=dict)
    """Sections by name, in place of the usual ones. None leaves one out."""
    figure: Maker | None = None
    """That of the first screen. The plots of the effects, which would answer another question, are then left out."""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Further numbers for the CSV and the JSON."""


def summary(subject: Subject, outline: Outline) -> dict[str, Section]:
    """The first screen, which every form of the report shares."""
    makers: dict[str, tuple[str, Maker]] = {
        "findings": ("What was found", findings.found),
        "whom": ("In whom", findings.whom),
        "trust": ("How far it can be trusted", trust.trust),
    }
    return {name: _section(subject, *(outline.makers.get(name) or maker)) for name, maker in makers.items()}


def render(
    subject: Subject, outline: Outline, first: dict[str, Section], name: str, command: str | None
) -> str:
    """The whole page around the `summary` that is its `first` screen, for a file called `name`."""
    words, sound = subject.words, not methods.fault(subject.fit)
    covariates = sound and bool(subject.covariates)
    makers: dict[str, tuple[str, Maker] | None] = {
        "states": None,
        "effects": ("Effects", partial(_effects, curves=outline.figure is None)) if covariates else None,
        "notices": ("Notices", _notices) if subject.notices else None,
        "data": ("The data", observed.data),
        "agreement": ("Agreement", observed.agreement) if observed.has_agreement(subject) else None,
        "checks": ("Checks", checks.checks) if sound else None,
        "second-method": ("A second method", checks.beside_gee),
        "association": (f"Association within {words.cluster.many}", models.association)
        if subject.clustered
        else None,
        "coefficients": ("Coefficients", models.coefficients),
        "methods": ("Methods", paragraph),
        "to-reproduce": ("To reproduce", partial(reproduction, name=name, command=command)),
    }
    makers = {key: outline.makers.get(key, maker) for key, maker in makers.items()}
    wanted = {key: maker for key, maker in makers.items() if maker}
    sections = {
        key: _section(subject, *maker)
        for key, maker in tracked(wanted.items(), len(wanted), "Writing the report")
    }
    figure = outline.figure or (partial(_figures, which=slice(1)) if covariates else None)
    doubts = sum(isinstance(block, Text) and block.style == "doubt" for block in first["trust"].blocks)
    verdict = f"{counted(doubts, 'reason')} for care" if doubts else "no check failed"
    facts = [subject.origin, methods.numbers(subject.sample, words), verdict if sound else "no findings"]
    return template("page.html").render(
        title=findings.title(subject),
        facts=list(filter(None, facts)),
        summary=first,
        figure=list(attempted("A plot", partial(figure, subject))) if figure else [],
        sections={key: section for key, section in sections.items() if section.blocks},
        tables=data_url("text/csv", export.as_csv(subject, sentences(first), outline.tables)),
        tables_name=f"{Path(name).stem}-tables.csv",
    )


def sentences(sections: dict[str, Section]) -> list[str]:
    """The paragraphs of some sections, as plain text."""
    return [
        block.plain for section in sections.values() for block in section.blocks if isinstance(block, Text)
    ]


def _section(subject: Subject, title: str, make: Maker) -> Section:
    return Section(title, list(attempted("This section", partial(make, subject))))


def _figures(subject: Subject, which: slice) -> Iterator[Element]:
    for effect in effect_figures.drawn_effects(subject.effects)[which]:
        yield from effect_figures.probabilities(subject.effects, effect)


def _effects(subject: Subject, *, curves: bool) -> Iterator[Element]:
    columns = [Column("", subject.effects, subject.sample)]
    caption = f"Effects on {subject.words.response} {methods.whom(subject.fit, subject.words)}".strip()
    table = effects_table(columns, caption, 0.05)
    yield from shortened(replace(table, notes=[" ".join(reading_notes(columns))]))
    yield from effect_figures.forest(subject.effects)
    if curves:
        yield from _figures(subject, slice(1, None))


def _notices(subject: Subject) -> Iterator[Element]:
    for notice in sorted(subject.notices, key=lambda notice: notice.kind not in _GRAVE):
        yield Text(notice, "grave" if notice.kind in _GRAVE else "caution")
