"""One set of notices for an analysis, whatever form it is shown in."""

from jointcat.diagnostics.observed_fitted import CheckRecord
from jointcat.errors import Notice, listing
from jointcat.inference.notices import notices
from jointcat.selection.gee_check import verdict
from jointcat.selection.ranking import Ranking

_FAILED_CHECKS = ("non-linear", "non-proportional", "association-misfit")


def analysis_notices(ranking: Ranking, check: CheckRecord | None) -> tuple[Notice, ...]:
    """The best fit's own, the checks that it fails, the better-fitting models set aside, and what GEE says."""
    best, table = ranking.best, ranking.table
    found = [*notices(best), *(n for n in (check.notices if check else ()) if n.kind in _FAILED_CHECKS)]
    if len(lower := table["association"][table["delta_aic"] < -2]):
        text = (
            f"Other models of the association fit better (the AIC is lower for {listing(lower, 6)}), but the effects "
            "are not taken from them. The ranking of the models gives the reasons."
        )
        found.append(Notice("set-aside", text))
    if best.status.selective and not best.model.association.parts:
        text = (
            "Being seen depends on earlier responses, which biases a fit that assumes no association. Use gee with "
            "dropout='mar', or a likelihood whose association passes its check."
        )
        found.append(Notice("selective", text))
    if ranking.gee is None:
        found.append(
            Notice("no-gee", f"The fit could not be checked by a second method, GEE. {ranking.gee_failure}")
        )
    elif best.status.converged and not (compared := verdict(best, ranking.gee)).agree:
        found.append(Notice("gee", compared.text))
    return tuple(found)
