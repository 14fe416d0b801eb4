"""What a reader must see before any result."""

from dataclasses import dataclass

from jointcat.results.fit import Fit
from jointcat.results.regression import Regression
from jointcat.selection.gee_check import disagree, verdict
from jointcat.selection.ranking import Ranking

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
    """The best fit's notices, and what GEE and robust errors say against it."""
    best = ranking.best
    found = [Alert(notice.kind, str(notice)) for notice in best.notices]
    if fault(best):
        return found
    if ranking.gee is None:
        found.append(Alert("no-gee", f"The fit could not be checked by GEE. {ranking.gee_failure}"))
    elif disagree(best, table := ranking.gee_check()):
        found.append(Alert("gee", f"GEE gives a different answer. {verdict(best, table)}"))
    return found + _narrow(best)


def _narrow(fit: Fit) -> list[Alert]:
    """GEE's errors cannot judge these: under a strong association they are larger even if the model is right."""
    if fit.n_clusters <= fit.n_params:
        return []
    wider = (fit.robust().bse / fit.bse).iloc[: fit.model.margins.size].dropna()
    # The second term allows for the sandwich's own noise.
    if not (wider > 1.25 + 2 / fit.n_clusters**0.5).any():
        return []
    text = (
        f"The model's intervals may be too narrow: for {wider.idxmax()}, the cluster-robust standard error is "
        f"{wider.max():.1f} times as large. Compare with GEE."
    )
    return [Alert("narrow-intervals", text)]
