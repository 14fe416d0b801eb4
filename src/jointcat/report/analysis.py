"""The result of `analyze`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike

import pandas as pd

from jointcat.errors import ModelError, Notice
from jointcat.render import destination
from jointcat.render.document import Document, Element, Heading, Table
from jointcat.render.result import Result
from jointcat.report import export, findings, fitted, page
from jointcat.report.subject import Subject
from jointcat.results.check import Check
from jointcat.results.fit import Fit
from jointcat.results.gee import GeeFit
from jointcat.selection.gee_check import beside_gee
from jointcat.selection.ranking import Ranking


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Result):
    """Candidate structures on the same margins and data, ranked by AIC, with the checks of the best and a report."""

    _ranking: Ranking

    @cached_property
    def _subject(self) -> Subject:
        return Subject(self._ranking)

    @property
    def best(self) -> Fit:
        """The fit with the lowest AIC among those whose regression may be reported."""
        return self._subject.best

    @cached_property
    def fits(self) -> Mapping[str, Fit]:
        """Every fit by its code, the best first."""
        ranking = self._ranking
        records = {code: entry.fit for code, entry in ranking.entries.items() if entry.fit}
        (first, _), *others = (records | {code: fit for code, (_, fit) in ranking.same.items()}).items()
        return {first: self.best} | {
            code: Fit(fit.with_covariance(self.best.covariance)) for code, fit in others
        }

    @property
    def table(self) -> pd.DataFrame:
        """One row per candidate, best first. One that failed, was not tried or cannot be the best has a `reason`."""
        return self._ranking.table

    @property
    def gee(self) -> GeeFit | None:
        """The same margins by GEE with independent working correlations; None if that fails."""
        return self._subject.gee

    @property
    def notices(self) -> tuple[Notice, ...]:
        """The best fit's own, the checks that it fails, and any disagreement with GEE."""
        return self._subject.notices

    def check(self) -> Check:
        """The best fit's check, with no bootstrap."""
        if isinstance(checked := self._subject.checked, str):
            raise ModelError(checked)
        return checked

    def gee_check(self) -> pd.DataFrame:
        """The best fit's coefficients beside GEE's; under conditional N, their probabilities."""
        if self._ranking.gee is None:
            raise ModelError(f"There is no check by GEE. {self._ranking.gee_failure}")
        return beside_gee(self._ranking.best, self._ranking.gee)

    def to_html(self, path: str | PathLike[str], *, command: str | None = None) -> None:
        """Write the report as one self-contained page. `command` is shown in place of the Python call."""
        file = destination.checked(path, destination.HTML, ())
        destination.write(file, page.render(self._subject, file.name, command))

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write the findings, notices, ranking and coefficients as one table that is safe in a spreadsheet."""
        destination.write(destination.checked(path, destination.CSV, ()), export.as_csv(self._subject))

    def _describe(self) -> Document:
        subject, best = self._subject, self.best._describe()
        found = list(findings.findings(subject))
        body: list[Element] = [
            *fitted.ranked(subject),
            Heading("Findings"),
            *found,
            Heading(best.title),
            *best.body,
        ]
        values = {
            "findings": findings.sentences(found),
            "table": self.table,
            "best": best,
            "gee": self.gee._describe() if self.gee else None,
        }
        if isinstance(subject.checked, Check):
            tests = subject.checked._describe()
            values["check"] = {name: tests.values[name] for name in ("regression", "tests")}
        if self._ranking.gee:
            compared = self.gee_check().rename(columns={"estimate": self.best.association, "gee": "GEE"})
            compared = compared.rename(
                columns=lambda name: "std error" if name.endswith("std_error") else name
            )
            body.append(Table.of(compared, "Check by GEE, which assumes nothing about the association"))
        return Document(f"Structures for {self.best.formula}, best first", body, self.notices, values)
