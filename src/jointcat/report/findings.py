"""The top of the page: the notices, and then what was found."""

from collections.abc import Iterator

import numpy as np

from jointcat.render.document import Element, Text
from jointcat.render.phrases import counted, p_phrase, series, with_interval
from jointcat.report.alerts import alerts, fault
from jointcat.report.blocks import attempted
from jointcat.report.claims import claims
from jointcat.report.names import odds_of, structure_name
from jointcat.results import text
from jointcat.results.check import Check
from jointcat.results.fit import Fit
from jointcat.results.regression import Regression
from jointcat.selection.gee_check import verdict
from jointcat.selection.ranking import Ranking

_CLOSE = 2
_MOST_PARAMETERS = 3


def notices(ranking: Ranking, check: Check | None) -> Iterator[Text]:
    """Every notice, the grave ones first."""
    found = alerts(ranking)
    if why := fault(ranking.best):
        lead = f"Do not report the best-ranked model: {why}."
        yield Text(" ".join(alert.text for alert in found if alert.grave), "grave", lead)
    if check and check.p_value < 0.05:
        misfit = f"The best-ranked model does not fit the data well ({p_phrase(check.p_value)}): see Checks."
        yield Text(misfit, "caution", "Notice.")
    yield from (Text(alert.text, "caution", "Notice.") for alert in found if not alert.grave)


def findings(ranking: Ranking) -> Iterator[Element]:
    """The effects and the association. Nothing is taken from a fit that must not be reported."""
    best, gee = ranking.best, ranking.gee
    if not fault(best):
        yield from _effects(best, gee if gee and not fault(gee) else None)
        yield _association(ranking)
        if gee:
            yield Text(verdict(best, ranking.gee_check()), "finding", "Checked against GEE.")
    elif gee and stand_in(ranking):
        yield Text(
            "The effects below come from generalised estimating equations (GEE), which need no model of the "
            "association. Nothing is reported on the association itself.",
            lead="The best-ranked model gives no findings.",
        )
        yield from _effects(gee, None)
    else:
        yield Text("Deal with the notice above, and run the analysis again.", lead="There are no findings.")


def stand_in(ranking: Ranking) -> bool:
    """Whether GEE's estimates are reported in place of the best fit's."""
    return bool(fault(ranking.best) and ranking.gee and not fault(ranking.gee))


def _effects(fit: Regression, gee: Regression | None) -> Iterator[Element]:
    study, margins = fit.study, fit.model.margins
    if not margins.design.variables:
        shares = zip(study.levels.values, study.level_counts / fit.nobs, strict=True)
        observed = series([f"{level} in {share:.1%}" for level, share in shares])
        yield Text(
            f"As observed, {study.spec.response} is {observed}.", "finding", "No covariates were used."
        )
        return
    if fit.model.conditional:
        yield Text(
            f"The model takes some clusters to be always at level {study.levels.values[0]}, and the effects "
            "describe the rest. For the whole population, see the comparison with GEE.",
            "caution",
            "These effects hold among susceptible clusters only.",
        )
    yield from attempted("The list of effects", lambda: claims(fit, gee))
    notes = [f"The odds are those of {odds_of(fit)}."] * (margins.link == "logit")
    notes += ["Each effect is adjusted for the other terms."] * (len({*margins.design.terms} - {"1"}) > 1)
    yield Text(" ".join([*notes, "These are associations, and need not be causes."]), "note")
    if not isinstance(fit, Fit):
        yield from (Text(n, "caution", "GEE.") for n in fit.notices if n not in study.notices)


def meanings(fit: Fit) -> dict[str, str]:
    """A sentence on each parameter of the association that has an interval."""
    names = fit.params.index[fit.model.margins.size :]
    sentences = zip(names, text.association_sentences(fit.model, fit.params), strict=False)
    return {name: s.removeprefix(f"{name}: ") for name, s in sentences if not np.isnan(fit.bse[name])}


def _association(ranking: Ranking) -> Text:
    best, ranked = ranking.best, ranking.table.dropna(subset="rank")
    name, size = structure_name(best), best.model.size - best.model.margins.size
    close = ranked["association"][1:][ranked["delta_aic"][1:] < _CLOSE].tolist()
    if len(ranked) == 1:
        lead, sentences = f"The model of the association within a cluster: {name}.", ["No other was ranked."]
    elif close:
        lead = "Several models describe the association within a cluster about equally well."
        sentences = [f"The first of {len(ranked)} is {name}, with {series(close)} within {_CLOSE} in AIC."]
    else:
        lead = f"The best model of the association within a cluster: {name}."
        sentences = [f"It is first of {len(ranked)}, by {ranked['delta_aic'].iloc[1]:.1f} in AIC."]
    if not size and len(ranked) > 1:
        lead = "No model of association within a cluster does better than independence."
    if size > _MOST_PARAMETERS:
        sentences.append(f"Its {counted(size, 'parameter')} are under Association.")
    elif size:
        for term, sentence in meanings(best).items():
            value, interval = with_interval(best.params[term], *best.conf_int().loc[term])
            sentences.append(f"{sentence.removesuffix('.')} ({term} {value}, 95% CI {interval}).")
    return Text(" ".join(sentences), "finding", lead)
