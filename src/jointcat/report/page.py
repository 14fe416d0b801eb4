"""The sections in order, as HTML."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from jointcat.errors import JointcatError, JointcatWarning
from jointcat.progress import tracked
from jointcat.render.document import Element, Text
from jointcat.render.phrases import counted
from jointcat.render.to_html import template
from jointcat.report import export, findings, fitted, methods, observed
from jointcat.report.blocks import attempted
from jointcat.report.figures import data_url
from jointcat.report.names import regression_name
from jointcat.selection.ranking import Ranking

Maker = Callable[[], Iterable[Element]]


def source(ranking: Ranking) -> str:
    """The path of the file that the data came from, if the frame records it."""
    return str(ranking.study.frame.attrs.get("source") or "")


def render(ranking: Ranking, name: str, command: str | None) -> str:
    """The whole page, for a file called `name`."""
    best, study, origin = ranking.best, ranking.best.study, Path(source(ranking)).name
    with warnings.catch_warnings():
        # The page shows its own notices.
        warnings.simplefilter("ignore", JointcatWarning)
        check = None
        try:
            check = fitted.checked(best)
            checks: Maker = partial(fitted.checks, best, check)
        except JointcatError as error:
            checks = partial(list, [Text(str(error), "absent", "This section could not be made.")])
        makers: dict[str, Maker] = {
            "Findings": partial(findings.findings, ranking),
            "Data": partial(observed.reading, study, origin),
            "Observed margins and ratios": partial(observed.observed, study, check),
            "Ranked models": partial(fitted.ranked, ranking),
            "Effects": partial(fitted.effects, ranking),
            "Association": partial(fitted.association, best),
            "Checks": checks,
            "Comparison with GEE": partial(fitted.beside_gee, ranking),
            "Square table": partial(observed.pairs, study),
            "Methods": partial(methods.paragraph, ranking),
            "To reproduce": partial(methods.reproduction, ranking, name, command),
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
        notices=list(findings.notices(ranking, check)),
        sections=sections,
        tables=data_url("text/csv", export.as_csv(ranking)),
        tables_name=f"{Path(name).stem}-tables.csv",
    )


def for_notebook(ranking: Ranking) -> str:
    """The notices and the ranking, above the best fit's own table."""
    blocks = [*findings.notices(ranking, None), *fitted.ranked(ranking)]
    return template("notebook.html").render(blocks=blocks) + ranking.best._repr_html_()
