"""`jointcat.analyze`: the ranking, and the files made from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from jointcat.data.specification import Specification
from jointcat.errors import warn
from jointcat.model.registry import AssociationLike
from jointcat.render import destination
from jointcat.report import export, page
from jointcat.selection.ranking import Ranking, rank


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Ranking):
    """Candidate structures on the same margins and data, ranked by AIC, and their report."""

    def to_html(self, path: str | PathLike[str], *, command: str | None = None) -> None:
        """Write the report as one self-contained page. `command` is shown in place of the Python call."""
        file = destination.checked(path, destination.HTML, self._inputs)
        destination.write(file, page.render(self, file.name, command))

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write the notices, the ranking and the coefficients as one table that is safe in a spreadsheet."""
        destination.write(destination.checked(path, destination.CSV, self._inputs), export.as_csv(self))

    @property
    def _inputs(self) -> list[str]:
        source = page.source(self)
        return [source] if source else []

    def _repr_html_(self) -> str:
        return page.for_notebook(self)


def analyze(
    formula: str,
    data: Any,
    *,
    cluster: str | Sequence[str],
    unit: str | None = None,
    weights: str | None = None,
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
    margins: str = "cumulative",
    link: str = "logit",
    reference: Any = None,
    thresholds: str | None = None,
    associations: Sequence[AssociationLike] | None = None,
) -> Analysis:
    """Fit every structure that suits the data, or those in `associations`, and rank them by AIC.

    The other arguments are those of `fit`. A candidate that fails becomes a row with its reason.
    """
    spec = Specification(
        formula, cluster, unit, weights, levels, offset, margins, link, reference, thresholds
    )
    analysis = Analysis(**vars(rank(spec, data, associations)))
    warn(analysis.best.notices)
    return analysis
