"""The result of `analyze`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import pandas as pd

from jointcat.errors import ModelError, Notice
from jointcat.render import destination, to_json
from jointcat.render.document import Document, Element, Heading
from jointcat.render.result import Result
from jointcat.report import checks, export, findings, models, page, states
from jointcat.report.figures import ONE_AT_A_TIME
from jointcat.report.subject import Subject
from jointcat.results.check import Check
from jointcat.results.fit import Fit
from jointcat.results.gee import GeeFit
from jointcat.results.transition import TransitionFit
from jointcat.selection.gee_check import beside_gee
from jointcat.selection.ranking import Ranking


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Result):
    """Candidate structures on the same margins and data, ranked by AIC, with the checks of the best and a report.

    `jointcat.analyze` makes it. Its summary, its page, its CSV and `to_dict` hold the same findings and notices.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> analysis = jc.analyze("wheeze ~ age", wheeze, cluster="id", unit="age", associations=["I", "gaussian"])
    >>> analysis.table["association"].tolist()
    ['gaussian', 'I']
    >>> analysis.findings[0].split(". ")[:2]
    ['Higher age goes with a lower chance of wheeze', 'Each year goes with about 11% lower odds (2.8% to 18%)']
    """

    _subject: Subject

    @property
    def _ranking(self) -> Ranking:
        return self._subject.ranking

    @cached_property
    def _outline(self) -> page.Outline:
        return page.Outline()

    @cached_property
    def _first(self) -> dict[str, page.Section]:
        return page.summary(self._subject, self._outline)

    @cached_property
    def best(self) -> Fit | TransitionFit:
        """Of the fits that may be reported, that with the lowest AIC; with an absorbing level, the transition model."""
        return Fit(self._ranking.best)

    @cached_property
    def fits(self) -> Mapping[str, Fit | TransitionFit]:
        """Every fit by its code, the best first."""
        ranking = self._ranking
        records = {code: entry.fit for code, entry in ranking.entries.items() if entry.fit}
        (first, _), *others = (records | {code: fit for code, (_, fit) in ranking.same.items()}).items()
        return {first: self.best} | {
            code: Fit(fit.with_covariance(self.best.covariance)) for code, fit in others
        }

    @property
    def table(self) -> pd.DataFrame:
        """One row per candidate that was fitted, best first. One that failed or cannot be the best has a `reason`."""
        return self._ranking.table

    @cached_property
    def gee(self) -> GeeFit | None:
        """The same margins by GEE with independent working correlations, weighted for any dropout; None if it fails."""
        return GeeFit(self._ranking.gee) if self._ranking.gee else None

    @property
    def trust(self) -> pd.Series:
        """By term: "sound"; "approximate", where the link holds and its size is rough; or "unsettled"."""
        return self._subject.trust.copy()

    @property
    def findings(self) -> list[str]:
        """What was found, in whom, and how far it can be trusted: the report's first screen, by paragraph."""
        return page.sentences(self._first)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """The best fit's own, the checks that it fails with their mends, and any disagreement with GEE."""
        return self._subject.notices

    def check(self) -> Check:
        """Give the best fit's check, which has no bootstrap.

        Returns
        -------
        Check
            The tests of the regression and of the association, and the observed against the fitted.
        """
        if isinstance(checked := self._subject.checked, str):
            raise ModelError(checked)
        return Check(checked)

    def gee_check(self) -> pd.DataFrame:
        """Set the best fit beside GEE.

        Returns
        -------
        DataFrame
            By term: `estimate`, `std_error`, `gee` and `gee_std_error`. Under conditional N, whose intercepts mean
            something else, the two methods' probabilities.
        """
        if self._ranking.gee is None:
            raise ModelError(f"There is no check by GEE. {self._ranking.gee_failure}")
        return beside_gee(self._ranking.best, self._ranking.gee)

    def to_html(self, path: str | PathLike[str], *, command: str | None = None) -> None:
        """Write the report as one page that stands alone.

        Parameters
        ----------
        path : str or path
            The file, whose name ends in ``.html`` or ``.htm``. Only an unedited file of jointcat's is replaced.
        command : str, optional
            Shown in place of the Python call that reproduces the analysis.
        """
        file = destination.checked(path, destination.HTML)
        with ONE_AT_A_TIME:
            html = page.render(self._subject, self._outline, self._first, file.name, command)
        destination.write(file, html)

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write the findings, notices, effects, ranking and coefficients as one table that is safe in a spreadsheet.

        Parameters
        ----------
        path : str or path
            The file, whose name ends in ``.csv``. Only an unedited file of jointcat's is replaced.
        """
        file = destination.checked(path, destination.CSV)
        destination.write(file, export.as_csv(self._subject, self.findings, self._outline.tables))

    def _describe(self) -> Document:
        subject = self._subject
        body: list[Element] = [
            block for title, blocks in self._first.values() for block in (Heading(title), *blocks)
        ]
        if subject.gee_effects:
            body += [Heading("A second method"), *checks.beside_gee(subject)]
        if own := self._outline.makers.get("states"):
            body += [Heading(own[0]), *own[1](subject)]
        if subject.clustered:
            body += [
                Heading(f"Association within {subject.words.cluster.many}"),
                *models.association(subject),
            ]
        body += [Heading("Coefficients"), *models.coefficients(subject)]
        return Document(findings.title(subject), body, self.notices)

    def to_dict(self) -> dict[str, Any]:
        # These are not in `_describe`, so that a summary need not wait for them.
        subject = self._subject
        values: dict[str, Any] = {
            "findings": self.findings,
            "effects": export.reported_effects(subject),
            "trust": self.trust,
            "table": self.table,
            "best": self.best._describe(),
            "gee": self.gee._describe() if self.gee else None,
            **self._outline.tables,
        }
        if check := subject.check:
            values["check"] = {
                "regression": check.regression,
                "tests": check.tests.rename_axis("name").reset_index(),
            }
        return dict(to_json.plain(values | {"notices": self.notices}))


@dataclass(frozen=True, eq=False, repr=False)
class StatesAnalysis(Analysis):
    """The analysis of a response with a level that nobody leaves."""

    _subject: states.StatesSubject

    @cached_property
    def _outline(self) -> page.Outline:
        return states.outline(self._subject)

    @cached_property
    def best(self) -> TransitionFit:
        """The transition model."""
        return TransitionFit(self._subject.fit)
