"""An analysis of states that include one that nobody leaves: its transition model, and what the report says of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from jointcat import __version__
from jointcat.data import attendance, keys
from jointcat.data.frames import column
from jointcat.data.transitions import PREVIOUS, Histories
from jointcat.diagnostics.memory import check_steps
from jointcat.diagnostics.observed_fitted import CheckRecord
from jointcat.diagnostics.verdicts import LEVEL
from jointcat.errors import JointcatError
from jointcat.inference.transition import TransitionRecord
from jointcat.predict.effects import covariates_of
from jointcat.predict.states import States
from jointcat.render.document import Element, Table, Text
from jointcat.render.phrases import bracketed, capital, in_words, p_phrase, series
from jointcat.render.wording import Wording
from jointcat.report import checks, findings, methods, observed, trust
from jointcat.report.effects import Effects
from jointcat.report.figures import plotted
from jointcat.report.page import Maker, Outline
from jointcat.report.subject import Subject
from jointcat.results.occupancy_plot import stacked
from jointcat.selection.ranking import Ranking
from jointcat.selection.search import Entry
from jointcat.vocabulary import Noun

_MOST_FACTORS, _MOST_ARMS = 3, 6
_ENDS = ["estimate", "lower", "upper"]


@dataclass(frozen=True, eq=False)
class StatesSubject(Subject):
    """A transition model stands alone in its ranking: no marginal model has a likelihood of the same responses."""

    steps: TransitionRecord

    @classmethod
    def of(cls, fit: TransitionRecord, words: Wording) -> "StatesSubject":
        """The subject of one fit."""
        entries = {"transition": Entry(fit.model.association, fit)}
        return cls(Ranking(None, entries, {}, (), fit, None, ""), words, fit)

    @property
    def fit(self) -> TransitionRecord:
        return self.steps

    @cached_property
    def effects(self) -> Effects:
        """Without that of the previous state, which is no finding."""
        whole = Effects.of(self.fit, self.words)
        return replace(whole, covariates=[e for e in whole.covariates if e.compared.name != PREVIOUS])

    @cached_property
    def checked(self) -> CheckRecord:
        return check_steps(self.fit)

    @cached_property
    def trust(self) -> pd.Series:
        """Time in a state compounds every step, so all is rough where the dependence on the past clearly is."""
        own = super().trust
        rough = self.association_p < attendance.LEVEL or own.get(PREVIOUS) == "approximate"
        return own.replace("sound", "approximate") if rough else own

    @cached_property
    def _states(self) -> list[States] | str:
        """By each of the first few factors that are constant in a series, or else overall; or why there are none."""
        fit, covariates = self.fit, covariates_of(self.fit)
        if methods.fault(fit):
            return []
        factors = [
            name
            for name in (effect.compared.name for effect in self.effects.covariates)
            if 1 < len(covariates.levels.get(name, ())) <= _MOST_ARMS
            and keys.varying_row(pd.factorize(covariates.frame[name])[0], fit.study.series) is None
        ]
        by: Sequence[str | None] = factors[:_MOST_FACTORS] or [None]
        try:
            return [States.of(fit, [name], None) for name in by]
        except JointcatError as error:
            return str(error)

    @property
    def obstacle(self) -> str:
        """Why there is no occupancy, though the fit is sound."""
        return self._states if isinstance(self._states, str) else ""

    @cached_property
    def tables(self) -> list[tuple[States, dict[str, pd.DataFrame]]]:
        """Each occupancy, and its tables under the names of the fit's methods."""
        found = []
        for own in [] if isinstance(self._states, str) else self._states:
            tables = {
                "time_in_state": own.table(None, LEVEL, summed=True),
                "occupancy": own.table(None, LEVEL, summed=False),
            }
            if own.by:
                tables["time_differences"] = own.differences(None, None, LEVEL, summed=True)
            found.append((own, tables))
        return found

    @property
    def step(self) -> Noun:
        """What time is counted in: the unit's own noun only where its values are one apart."""
        visits = pd.Series(self.fit.course.visits.values)
        if visits.dtype.kind == "M" and (visits.diff().dropna() == pd.Timedelta(days=1)).all():
            return Noun.of("days")
        name = self.words.name(str(self.words.spec.unit)).casefold().removesuffix("s")
        timed = name in ("hour", "day", "week", "month", "year") and visits.dtype.kind in "iuf"
        return Noun.of(f"{name}s" if timed and (np.diff(visits) == 1).all() else "visits")

    @property
    def clustered(self) -> bool:
        """Steps have no association to describe."""
        return False

    def state(self, level: Any) -> str:
        """Such as "state = Dead"."""
        return f"{self.words.response} = {self.words.level(level)}"


def outline(subject: StatesSubject) -> Outline:
    """Where the report departs from that of a marginal regression."""
    tests = partial(checks.tests_table, check=subject.checked, association="Earlier states add nothing")
    makers: dict[str, tuple[str, Maker] | None] = {
        "agreement": None,
        "findings": ("What was found", _found),
        "whom": ("In whom", _whom),
        "trust": ("How far it can be trusted", _trust),
        "states": ("Time in each state", _times),
        "data": ("The data", _data),
        "checks": None if methods.fault(subject.fit) else ("Checks", tests),
        "methods": ("Methods", _methods),
    }
    tables: dict[str, list[pd.DataFrame]] = {}
    for states, found in subject.tables:
        for name, table in found.items():
            factor = next(iter(states.by), "")
            value = table.rename(columns={factor: "value"}) if name != "time_differences" else table
            tables.setdefault(name, []).append(
                pd.concat([pd.Series(factor, table.index, name="factor"), value], axis=1)
            )
    return Outline(
        makers, _figure, {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}
    )


def _cells(subject: StatesSubject, states: States) -> list[str]:
    """Such as "with arm B"; one empty text for everybody."""
    return [subject.words.setting(name, value) for name, own in states.by.items() for value in own] or [""]


def _found(subject: StatesSubject) -> Iterator[Element]:
    fit, words, step = subject.fit, subject.words, subject.step
    if subject.obstacle:
        yield Text(subject.obstacle, "absent", "Time in each state could not be estimated.")
    visits, unit = fit.course.visits.values, str(words.spec.unit)
    for states, tables in subject.tables:
        yield from _time_findings(subject, states, tables)
        last = tables["occupancy"].groupby([*states.by, "level"], sort=False).tail(1)
        for level in fit.course.absorbing:
            rows = 100 * last.loc[last["level"] == level, _ENDS].to_numpy()
            shares = [
                "{:.1f}% (95% CI {:.1f} to {:.1f})".format(*row) + (cell and f" with {cell}")
                for cell, row in zip(_cells(subject, states), rows, strict=True)
                if not np.isnan(row).any()
            ]
            if shares:
                lead = (
                    f"Share at {subject.state(level)} by {words.name(unit)} {words.value(unit, visits[-1])}:"
                )
                yield Text(f"{series(shares)}.", "finding", lead)
    if subject.tables:
        yield Text(
            f"Those are means over everybody seen at the first {step.one}, each followed from their own first state "
            f"through the {step.counted(len(visits) - 1)} after it.",
            "note",
        )
    if subject.effects.covariates or methods.fault(fit):
        for text in findings.found(subject):
            if isinstance(text, Text) and text.style == "finding" and text.lead:
                yield replace(text, lead=f"From one {step.one} to the next: {text.lead}")
            else:
                yield text


def _time_findings(subject: StatesSubject, states: States, tables: dict[str, pd.DataFrame]) -> Iterator[Text]:
    step, cells, times = subject.step, _cells(subject, states), tables["time_in_state"]
    items, differences = [], tables.get("time_differences")
    for level, own in times.groupby("level", sort=False):
        text = in_words(*own[_ENDS].iloc[0])
        if differences is not None:
            gaps = [
                f"{row.contrast + ': ' if len(cells) > 2 else ''}{in_words(row.estimate, row.lower, row.upper)}"
                + ("" if np.isnan(row.p_value) else f", {p_phrase(row.p_value, 3)}")
                for row in differences[differences["level"] == level].itertuples()
            ]
            text = f"{series([f'{value:.1f}' for value in own['estimate']])} {step.many}, difference {series(gaps)}"
        known = not own["estimate"].isna().any()
        items.append(f"{subject.state(level)}: {text if known else 'not estimable'}")
    total = len(subject.fit.course.visits) - 1
    lead = f"Mean {step.many} in each state, out of {total}."
    if differences is None:
        yield Text("", "finding", lead, items)
    else:
        contrasts = series(list(dict.fromkeys(differences["contrast"])))
        yield Text(f"With {series(cells)} in turn, and for {contrasts}:", "finding", lead, items)


def _whom(subject: StatesSubject) -> Iterator[Text]:
    fit, words, sample = subject.fit, subject.words, subject.sample
    study, histories = fit.study, Histories.of(fit.study.spec, fit.course, fit.study.given)
    people = words.group if study.spec.group else words.cluster
    sentences = [
        f"{study.nobs:,} steps from one {subject.step.one} to the next, in {words.cluster.counted(study.n_clusters)}, "
        "were analysed."
    ]
    for level in fit.course.absorbing:
        reached = sample.count[study.levels.codes(pd.Series([level]), strict=False) == sample.y].sum()
        sentences.append(
            f"{people.counted(round(reached))} reached {subject.state(level)}, which nobody left."
        )
    copies = column(study.given, study.spec.weights).to_numpy(float) if study.spec.weights else 1
    seen = histories.state >= 0
    if missed := round((histories.missed * copies)[seen & histories.steps].sum()):
        sentences.append(f"The states at {Noun.of('missed visits').counted(missed)} were summed over.")
    if late := round(
        ((seen & (histories.last_seen < 0) & (histories.visit > 0)) * np.nan_to_num(copies)).sum()
    ):
        sentences.append(
            f"The means leave out {people.counted(late)} first seen after the first {subject.step.one}."
        )
    yield Text(" ".join([*sentences, *methods.exclusions(sample, words)]))


def _trust(subject: StatesSubject) -> Iterator[Text]:
    found = list(trust.trust(subject))
    if not methods.fault(subject.fit):
        claim = "the next state depends on the past only through the present one"
        if np.isnan(subject.association_p):
            found.insert(0, Text(f"It could not be tested whether {claim}.", "untested"))
        elif subject.association_p < LEVEL:
            lead = "Earlier states still foretell the next one."
            found.insert(0, Text("Time in each state is therefore approximate.", "doubt", lead))
        else:
            found.insert(0, Text(f"The data agree that {claim}.", "passed"))
    yield from sorted(found, key=lambda text: ("doubt", "passed", "untested", "note").index(text.style))


def _figure(subject: StatesSubject) -> Iterator[Element]:
    for states, _ in subject.tables[:1]:
        caption = f"The fitted share in each state at each {subject.step.one}."
        yield from plotted(caption, partial(stacked, states, subject.words), 4.4, 2.2)


def _times(subject: StatesSubject) -> Iterator[Element]:
    words = subject.words
    for states, tables in subject.tables:
        header = [words.heading(words.spec.response), *(capital(c) or "All" for c in _cells(subject, states))]
        parts = [tables["time_in_state"]]
        if states.by:
            parts.append(tables["time_differences"])
            header += [f"Difference, {name}" for name in dict.fromkeys(parts[1]["contrast"])]
        rows = [
            [
                words.level(level),
                *(
                    bracketed(*row)
                    for own in parts
                    for row in own.loc[own["level"] == level, _ENDS].to_numpy()
                ),
            ]
            for level in subject.fit.course.states.values
        ]
        yield Table(f"Mean {subject.step.many} in each state (95% CI)", header, rows)


def _data(subject: StatesSubject) -> Iterator[Element]:
    yield from observed.data(subject)
    yield Text(
        "These are the steps that were analysed. They leave out each first state, and count a level that nobody "
        "leaves only when it is reached.",
        "note",
    )


def _methods(subject: StatesSubject) -> Iterator[Element]:
    fit, words, step = subject.fit, subject.words, subject.step
    terms = series(["the previous state", *methods.covariate_phrases(subject.effects)])
    sentences = [
        f"We analysed {words.response} in {words.cluster.counted(fit.study.n_clusters)}, using "
        f"{methods.regression_name(fit)} on {terms}, fitted {fit.method.phrase}.",
        f"We conditioned on the first state, and took {series([subject.state(a) for a in fit.course.absorbing])} as "
        "absorbing. We summed over the states at any missed visits, which we took as missing at random.",
        *methods.design_sentences(fit, words),
        *methods.exclusions(subject.sample, words),
    ]
    if why := methods.fault(fit):
        sentences.append(f"We do not report that model, because {why}.")
    else:
        sentences.append(methods.errors(fit, words))
    if subject.tables:
        sentences.append(
            f"We found the chance of each state at each {step.one} by the forward recursion from each first state, "
            "averaged it over the sample, and summed it for the time in each state. Its 95% confidence intervals, by "
            "the delta method, allow for the sampling of first states and covariates."
        )
    if subject.association_p < LEVEL:
        sentences.append("A score test showed that earlier states still foretold the next.")
    yield Text(" ".join([*sentences, *trust.caveats(subject), f"We used jointcat {__version__}."]), "methods")
