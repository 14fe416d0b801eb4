"""What a reader must see before any result."""

from dataclasses import dataclass

from jointcat.analysis.gee_check import doubts
from jointcat.analysis.ranking import Ranking
from jointcat.results.regression import Regression

_FAULTS = {
    "separation": "some coefficients have no finite estimate (separation)",
    "not-converged": "the fit did not converge",
    "distorted-margins": "its fitted probabilities disagree with the data (distorted margins)",
}


@dataclass(frozen=True)
class Alert:
    """A notice. A `grave` one means that the best fit's estimates are not findings."""

    kind: str
    text: str

    @property
    def grave(self) -> bool:
        return self.kind in _FAULTS


def fault(fit: Regression) -> str:
    """Why a fit's estimates must not be reported; empty if they may be."""
    kinds = {notice.kind for notice in fit.notices}
    found = [why for kind, why in _FAULTS.items() if kind in kinds]
    return " and ".join(found) or ("" if fit.converged else _FAULTS["not-converged"])


def alerts(ranking: Ranking) -> list[Alert]:
    """The best fit's notices, and what GEE says against it."""
    found = [Alert(notice.kind, str(notice)) for notice in ranking.best.notices]
    if ranking.gee and not fault(ranking.best):
        found += [Alert("gee", doubt) for doubt in doubts(ranking.best, ranking.gee_check())]
    return found
