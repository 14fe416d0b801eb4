"""One set of notices for an analysis, whatever form it is shown in."""

from collections.abc import Iterator

import numpy as np

from jointcat.diagnostics.influence import deciding_clusters
from jointcat.diagnostics.observed_fitted import CheckRecord
from jointcat.diagnostics.verdicts import LEVEL
from jointcat.errors import Notice, listing
from jointcat.inference.bias_notices import bias_notices
from jointcat.inference.notices import notices
from jointcat.render.phrases import p_phrase, series
from jointcat.render.term_names import CROSS
from jointcat.report.effects import Effects, Size
from jointcat.report.methods import fault, gee_name, linked
from jointcat.selection.ranking import Ranking

_FAILED_CHECKS = ("non-linear", "non-proportional", "association-misfit")
_MOST_NAMED = 4


def analysis_notices(ranking: Ranking, check: CheckRecord | None) -> Iterator[Notice]:
    """The best fit's own, the checks that it fails, and the better-fitting models that were set aside."""
    best, table = ranking.best, ranking.table
    yield from notices(best)
    if best.model.margins.penalised:
        yield Notice(
            "penalised",
            "A level of the response never occurs in some subgroup (separation), so an ordinary estimate would be "
            "infinite. Firth's penalty keeps all finite. For that subgroup, rely on the interval's end nearer to no "
            "effect, and not on the estimate.",
        )
    if check and not fault(best):
        yield from (notice for notice in check.notices if notice.kind in _FAILED_CHECKS)
    if not fault(best):
        yield from deciding_clusters(best)
    if len(lower := table["association"][table["delta_aic"] < -2]):
        text = (
            f"Other models of the association fit better (the AIC is lower for {listing(lower, 6)}), but the effects "
            "are not taken from them. The ranking of the models gives the reasons."
        )
        yield Notice("set-aside", text)
    if ranking.gee and not best.status.contextual and not best.selective:
        yield from (
            notice
            for notice in bias_notices(ranking.gee)
            if notice.kind in ("within-between", "cluster-mean")
        )
    if best.selective and not linked(best):
        return
    if why := fault(ranking.gee) if ranking.gee and linked(best) and not fault(best) else ranking.gee_failure:
        why = f"In it, {why}." if ranking.gee else why
        yield Notice("no-gee", f"The fit could not be checked by a second method, GEE. {why}")


def disagreement(own: Effects, gee: Effects) -> Iterator[Notice]:
    """One, unless both methods give each reported effect and test the same conclusion and much the same size."""
    differing, gaps = [], {}
    for (name, a), (_, b) in zip(_claims(own), _claims(gee), strict=True):
        if np.isnan(a.p_value + b.p_value):
            continue
        clear = a.p_value < LEVEL
        if clear != (b.p_value < LEVEL) or (clear and a.coefficient * b.coefficient < 0):
            differing.append(f"{name} ({p_phrase(a.p_value, 3)}, and by GEE {p_phrase(b.p_value, 3)})")
        if b.std_error > 0:
            gaps[name] = abs(a.coefficient - b.coefficient) / b.std_error
    if len(differing) > _MOST_NAMED + 1:
        differing[_MOST_NAMED:] = [f"{len(differing) - _MOST_NAMED} others"]
    if differing:
        how = f"reaches another conclusion at the 5% level for {series(differing)}."
    elif max(gaps.values(), default=0) > 1:
        name = max(gaps, key=gaps.__getitem__)
        how = f"reaches the same conclusions, but its estimate for {name} is {gaps[name]:.1f} standard errors away."
    else:
        return
    yield Notice("gee" if differing else "gee-size", f"A second method, {gee_name(gee.fit)} (GEE), {how}")


def _claims(effects: Effects) -> Iterator[tuple[str, Size]]:
    """Every p-value that is reported, with any size. A spline's own coefficients are not among them."""
    for effect in effects.covariates:
        name = effects.words.name(effect.compared.name)
        if len(effect.rows) > 1:
            yield f"{name} as a whole", Size(p_value=effect.p_value)
        for row in effect.rows:
            yield f"{name}, {effect.comparison(row)}", row.size
    for names, p, _ in effects.interactions:
        yield CROSS.join(map(effects.words.name, names)), Size(p_value=p)
