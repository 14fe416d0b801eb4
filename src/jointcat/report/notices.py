"""One set of notices for an analysis, whatever form it is shown in."""

from collections.abc import Iterator

import numpy as np

from jointcat.diagnostics.influence import deciding_clusters
from jointcat.diagnostics.observed_fitted import CheckRecord
from jointcat.diagnostics.verdicts import LEVEL, association_notices, regression_notices
from jointcat.errors import Notice
from jointcat.inference.bias_notices import bias_notices
from jointcat.inference.notices import notices
from jointcat.inference.record import Record
from jointcat.render.phrases import p_phrase, series
from jointcat.render.term_names import CROSS
from jointcat.report.effects import Effects, Size
from jointcat.report.methods import fault, gee_name, linked
from jointcat.selection.ranking import Ranking
from jointcat.vocabulary import Vocabulary

_MOST_NAMED = 4
HARMLESS = "This does not change the findings."
_HARMLESS = ("set-aside", "time-unused", "empty-level", "empty-unit", "unit-scales", "no-gee", "unclustered")
_ODDITIES = {
    "boundary": "the best fit lies at a limit of what the model can describe",
    "unbounded": "a parameter has no finite estimate, as when some combination of levels never occurs",
    "not-identified": "the data cannot tell some parameters apart",
}


def analysis_notices(ranking: Ranking, check: CheckRecord | None, words: Vocabulary) -> Iterator[Notice]:
    """The best fit's own, the checks that it fails, and the better-fitting models that were set aside."""
    best, table = ranking.best, ranking.table
    yield from (_plain(best, notice) for notice in notices(best, words))
    if best.model.margins.penalised:
        yield Notice(
            "penalised",
            "A level of the response never occurs in some subgroup (separation), so an ordinary estimate would be "
            "infinite. Firth's penalty keeps all finite. For that subgroup, rely on the interval's end nearer to no "
            "effect, and not on the estimate.",
        )
    if check and not fault(best):
        yield from regression_notices(best, check.regression, words)
        if check.alike is None:
            yield from (notice for notice in check.notices if notice.kind == "association-misfit")
        else:
            yield from association_notices(
                best, check.tests["p_value"].get("association", np.nan), check.alike, words
            )
    if not fault(best):
        yield from deciding_clusters(best, words)
    if len(lower := table["association"][table["delta_aic"] < -2]):
        names = series([ranking.entries[code].association.name for code in lower[:3]])
        text = (
            f"Other models of the association fit better ({names}), but the effects are not taken from them. The "
            "ranking of the models gives the reasons."
        )
        yield Notice("set-aside", text)
    if ranking.gee and not best.status.contextual and not best.selective:
        yield from (
            notice
            for notice in bias_notices(ranking.gee, words)
            if notice.kind in ("within-between", "cluster-mean")
        )


def unchecked(ranking: Ranking) -> Iterator[Notice]:
    """Why GEE gives no second opinion, where the best fit could have had one."""
    best = ranking.best
    if best.selective and not linked(best):
        return
    if why := fault(ranking.gee) if ranking.gee and linked(best) and not fault(best) else ranking.gee_failure:
        why = f"In it, {why}." if ranking.gee else why
        yield Notice("no-gee", f"The fit could not be checked by a second method, GEE. {why}")


def _plain(fit: Record, notice: Notice) -> Notice:
    """An optimum's oddity that concerns the association alone needs no technical terms."""
    status, margins = fit.status, set(fit.model.margins.names)
    names = {"boundary": status.pinned, "unbounded": status.unbounded, "not-identified": status.unidentified}
    if notice.kind not in _ODDITIES or (
        notice.kind == "not-identified" and not notice.startswith("Not identified")
    ):
        return notice
    if margins & set(names[notice.kind]) or (
        notice.kind == "boundary" and fit.model.margins.link in ("log", "identity")
    ):
        return notice
    return Notice(notice.kind, f"In the model of the association, {_ODDITIES[notice.kind]}. {HARMLESS}")


def with_bearing(fit: Record, notice: Notice) -> Notice:
    """A notice that ends by saying whether it touches the findings."""
    if notice.kind in ("reading", "cluster-mean") or notice.endswith(HARMLESS):
        return notice
    rests = fit.selective or fit.study.attendance.stepwise or fit.covariance == "model"
    safe = notice.kind == "association-misfit" and not rests
    harmless = notice.kind in _HARMLESS or (safe and bool(fit.model.margins.varying))
    return Notice(notice.kind, f"{notice} {HARMLESS if harmless else 'This bears on the findings.'}")


def disagreement(own: Effects, gee: Effects) -> Iterator[Notice]:
    """One, unless both methods give each reported effect and test the same conclusion and much the same size."""
    differing = [
        f"{name} ({p_phrase(a.p_value, 3)}, and by GEE {p_phrase(b.p_value, 3)})"
        for name, a, b in other_conclusions(own, gee)
    ]
    gaps = {
        name: abs(a.coefficient - b.coefficient) / b.std_error
        for (name, a), (_, b) in zip(_claims(own), _claims(gee), strict=True)
        if b.std_error > 0 and not np.isnan(a.p_value + b.p_value)
    }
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


def other_conclusions(own: Effects, gee: Effects) -> Iterator[tuple[str, Size, Size]]:
    """What only one of two methods shows, or each in another direction."""
    for (name, a), (_, b) in zip(_claims(own), _claims(gee), strict=True):
        clear = a.p_value < LEVEL
        differs = clear != (b.p_value < LEVEL) or (clear and a.coefficient * b.coefficient < 0)
        if differs and not np.isnan(a.p_value + b.p_value):
            yield name, a, b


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
