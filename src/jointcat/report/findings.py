"""The top of the page: the notices, and then what was found."""

import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from jointcat.errors import JointcatWarning
from jointcat.render.document import Element, Text
from jointcat.render.phrases import counted, series, with_interval
from jointcat.report.blocks import attempted
from jointcat.report.claims import claims
from jointcat.report.names import odds_of
from jointcat.report.subject import Subject, fault
from jointcat.results.fit import Fit
from jointcat.results.regression import Regression
from jointcat.results.sentences import association_sentences
from jointcat.selection.gee_check import verdict

_CLOSE = 2
_MOST_PARAMETERS = 3


def notices(subject: Subject) -> Iterator[Text]:
    """Every notice, the grave ones first."""
    grave = [notice for notice in subject.notices if notice.kind in ("separation", "not-converged")]
    if why := fault(subject.best):
        yield Text(" ".join(grave), "grave", f"Do not report the best-ranked model: {why}.")
    yield from (Text(notice, "caution", "Notice.") for notice in subject.notices if notice not in grave)


def findings(subject: Subject) -> Iterator[Element]:
    """The effects and the association. Nothing is taken from a fit that must not be reported."""
    best, gee = subject.best, subject.gee
    if fault(best):
        yield Text("Deal with the notice, and run the analysis again.", lead="There are no findings.")
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", JointcatWarning)
        effects = list(_effects(best, gee if gee and not fault(gee) else None))
    yield from effects
    yield _association(subject)
    if gee and (compared := verdict(best._record, gee._record)).agree:
        yield Text(compared.text, "finding", "Checked against GEE.")


def sentences(elements: Iterable[Element]) -> list[str]:
    """The findings as plain text."""
    return [f"{element.lead} {element.text}".strip() for element in elements if isinstance(element, Text)]


def _effects(fit: Regression, gee: Regression | None) -> Iterator[Element]:
    study, margins = fit._record.study, fit._record.model.margins
    if not margins.design.variables:
        shares = zip(study.levels.values, study.level_counts / fit.nobs, strict=True)
        observed = series([f"{level} in {share:.1%}" for level, share in shares])
        yield Text(
            f"As observed, {study.spec.response} is {observed}.", "finding", "No covariates were used."
        )
        return
    yield from attempted("The list of effects", lambda: claims(fit, gee))
    notes = [f"The odds are those of {odds_of(fit)}."] * (margins.link == "logit")
    notes += ["Each effect is adjusted for the other terms."] * (len({*margins.design.terms} - {"1"}) > 1)
    yield Text(" ".join([*notes, "These are associations, and need not be causes."]), "note")


def meanings(fit: Fit) -> dict[str, str]:
    """A sentence on each parameter of the association that has an interval."""
    names = fit.params.index[fit._record.model.margins.size :]
    sentences = zip(names, association_sentences(fit._record.model, fit.params), strict=False)
    return {name: s.removeprefix(f"{name}: ") for name, s in sentences if not np.isnan(fit.bse[name])}


def _association(subject: Subject) -> Text:
    best, ranked = subject.best, subject.ranking.table.dropna(subset="rank")
    name, size = (
        best._record.model.association.name,
        best._record.model.size - best._record.model.margins.size,
    )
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
