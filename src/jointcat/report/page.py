"""The sections in order, as HTML."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from jointcat.errors import JointcatWarning
from jointcat.progress import tracked
from jointcat.render.document import Element, Text
from jointcat.render.phrases import counted
from jointcat.render.to_html import template
from jointcat.report import export, findings, fitted, methods, observed
from jointcat.report.blocks import attempted
from jointcat.report.figures import data_url
from jointcat.report.names import regression_name
from jointcat.report.subject import Subject
from jointcat.results.check import Check

Maker = Callable[[], Iterable[Element]]


def render(subject: Subject, name: str, command: str | None) -> str:
    """The whole page, for a file called `name`."""
    best, study = subject.best, subject.ranking.best.study
    origin = Path(study.given.attrs.get("source") or "").name
    with warnings.catch_warnings():
        # The page shows its own notices.
        warnings.simplefilter("ignore", JointcatWarning)
        check = subject.checked if isinstance(subject.checked, Check) else None
        checks: Maker = partial(
            list, [Text(str(subject.checked), "absent", "This section could not be made.")]
        )
        if check:
            checks = partial(fitted.checks, best, check)
        makers: dict[str, Maker] = {
            "Findings": partial(findings.findings, subject),
            "Data": partial(observed.reading, study, origin),
            "Observed margins and ratios": partial(observed.observed, study, check),
            "Ranked models": partial(fitted.ranked, subject),
            "Effects": partial(fitted.effects, subject),
            "Association": partial(fitted.association, best),
            "Checks": checks,
            "Comparison with GEE": partial(fitted.beside_gee, subject),
            "Square table": partial(observed.pairs, study),
            "Methods": partial(methods.paragraph, subject),
            "To reproduce": partial(methods.reproduction, subject, name, command),
        }
        if study.table.clusters.largest != 2:
            del makers["Square table"]
        sections = {
            title: list(attempted("This section", make))
            for title, make in tracked(makers.items(), len(makers), "Writing the report")
        }
    size = f"{counted(best.nobs, 'response')} in {counted(best.n_clusters, 'cluster')}"
    left = sum(study.left_out.values())
    facts = [
        origin,
        f"{size} of {observed.cluster_sizes(study)}",
        f"{counted(left, 'row')} left out" * bool(left),
    ]
    return template("page.html").render(
        formula=best.formula,
        facts=[*filter(None, facts), regression_name(best)],
        notices=list(findings.notices(subject)),
        sections=sections,
        tables=data_url("text/csv", export.as_csv(subject)),
        tables_name=f"{Path(name).stem}-tables.csv",
    )
