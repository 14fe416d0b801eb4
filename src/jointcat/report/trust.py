"""How far the findings can be trusted: the verdict of each check, in plain words."""

from collections.abc import Iterable, Iterator

import numpy as np

from jointcat.diagnostics.verdicts import failed
from jointcat.errors import Notice
from jointcat.render.document import Text
from jointcat.render.phrases import counted, series
from jointcat.render.term_names import term_names
from jointcat.render.wording import Wording
from jointcat.report.methods import counted_as, fault, linked
from jointcat.report.notices import other_conclusions
from jointcat.report.subject import Subject

_FEW_CLUSTERS, _MOST_NAMED = 20, 3
_MENDED = (
    "units-differ",
    "non-linear",
    "non-proportional",
    "association-misfit",
    "unsettled",
    "within-between",
    "separation",
)
_PLAIN_ALREADY = ("within-between", "these-units", "penalised", "influential")
_DOUBTS = {
    "separation": "Some effects have no finite estimate, because a level of the response never occurs in some subgroup "
    "(separation). The other effects stand.",
    "unsettled": "Some effects are unsettled: two methods disagree, and the data cannot say which is right.",
    "few-degrees": "Very few {clusters} inform some effects, so their intervals are very wide.",
    "few-clusters": "There are too few {clusters} for these standard errors, so the intervals may be too narrow.",
    "aliased": "Some effects cannot be told apart in these data.",
    "odd-label": "Some labels in the data look like mistakes, and were analysed as they stand.",
}


def verdicts(subject: Subject) -> list[Text]:
    """One for each check, styled "doubt", "passed" or "untested". The doubts come first."""
    if fault(subject.fit):
        return [Text("The checks mean nothing until the model can be fitted.", "doubt")]
    found = [
        t for make in (_regression, _second_method, _association, _others, _missing) for t in make(subject)
    ]
    return sorted(found, key=lambda text: ("doubt", "passed", "untested").index(text.style))


def trust(subject: Subject) -> Iterator[Text]:
    """The verdicts, and what no check can show."""
    yield from (found := verdicts(subject))
    if subject.fit.study.sampling and not fault(subject.fit):
        yield Text("The intervals allow for the design of the survey.", "passed")
    elif not found:
        yield Text("This model has no assumption that could be checked.", "untested")
    notes = ["The notices say what may mend a doubt."] if subject.has_notice(*_MENDED) else []
    if (n := subject.fit.study.n_clusters) < _FEW_CLUSTERS:
        notes.append(f"With only {subject.words.cluster.counted(n)}, the checks can miss much.")
    if subject.covariates:
        notes.append("No check can show that a link is a cause.")
    if notes:
        yield Text(" ".join(notes), "note")


def caveats(subject: Subject) -> list[str]:
    """The doubts that bear on the effects, for a footnote or the Methods. GEE's verdict is said apart."""
    if fault(subject.fit):
        return []
    # The effects rest on the association only under selection, or where the errors do.
    rests = _association(subject) if subject.fit.selective or subject.units_differ else ()
    found = (*_regression(subject), *rests, *_others(subject), *_missing(subject))
    return [text.plain for text in found if text.style == "doubt"]


def _regression(subject: Subject) -> Iterator[Text]:
    if (check := subject.check) is None:
        yield Text("The fit could not be checked against the data.", "untested")
        return
    words, tests, names = subject.words, check.regression, term_names(subject.words)
    state = np.where(
        tests.index.isin(failed(tests).index),
        "doubt",
        np.where(tests["p_value"].isna(), "untested", "passed"),
    )
    curved = {e.compared.name for e in subject.effects.covariates if e.compared.form == "curve"}
    steps, measure = f"the steps of {words.response}", subject.effects.measure
    for (test, style), rows in tests.groupby(["test", state]):
        if test == "linearity" and style == "doubt":
            if lines := series([words.name(term) for term in rows["term"] if term not in curved]):
                lead = f"The effect of {lines} is not a straight line."
                yield Text(
                    f"Its {measure} is an average slope, and can be far off at high or low values.",
                    style,
                    lead,
                )
            if curves := series([words.name(term) for term in rows["term"] if term in curved]):
                yield Text(
                    "It is a smoothed summary.", style, f"The curve in {curves} misses part of the pattern."
                )
            continue
        listed = list(dict.fromkeys(names.get(term, words.name(term)) for term in rows["term"]))
        terms, several = series(listed), len(listed) > 1
        effect = f"The {'effects' if several else 'effect'} of {terms}"
        if style == "doubt":
            lead = f"{effect} {'differ' if several else 'differs'} between {steps}."
            yield Text(
                f"{'Each' if several else 'It'} is given as an average: too large at some steps, too small at others.",
                style,
                lead,
            )
        elif style == "untested":
            what = (
                f"the shape fitted for {terms} is right"
                if test == "linearity"
                else f"the effect of {terms} is the same at all {steps}"
            )
            yield Text(f"It could not be tested whether {what}.", style)
        elif test == "linearity":
            shapes = [
                f"the {'curve' if term in curved else 'straight line'} in {words.name(term)}"
                for term in rows["term"]
            ]
            if len(shapes) > 3:
                shapes = [f"the lines or curves in {terms}"]
            yield Text(f"The data show no clear departure from {series(shapes)}.", style)
        else:
            yield Text(f"{effect} {'do' if several else 'does'} not clearly differ between {steps}.", style)


def _second_method(subject: Subject) -> Iterator[Text]:
    words = subject.words
    how = f"which assumes nothing about how {words.siblings} go together"
    if subject.unsettled:
        return
    if subject.has_notice("no-gee"):
        yield Text("The findings could not be compared with those of a second method.", "untested")
    elif subject.has_notice("gee") and subject.gee_effects:
        lead = f"A second method, {how}, does not give the same answer."
        names = [name for name, _, _ in other_conclusions(subject.effects, subject.gee_effects)]
        names[_MOST_NAMED:] = [counted(len(names) - _MOST_NAMED, "other")] * (len(names) > _MOST_NAMED)
        yield Text("Only one of the two shows the effect of", "doubt", lead, names)
    elif subject.has_notice("gee-size"):
        lead = f"A second method, {how}, gives effects of another size."
        yield Text("Its conclusions are the same.", "doubt", lead)
    elif subject.gee_effects:
        yield Text(f"A second method, {how}, gives the same conclusions.", "passed")


def _association(subject: Subject) -> Iterator[Text]:
    words, fit = subject.words, subject.fit
    if not subject.clustered or subject.check is None:
        return
    model = f"model of how {words.siblings} go together"
    p = subject.association_p
    safe = (
        "The intervals above do not rest on it."
        if fit.covariance != "model" and subject.effects.covariates
        else ""
    )
    if subject.units_differ:
        lead = f"{subject.units_named} differ in {words.response}, which the formula does not allow for."
        yield Text(f"The results are averages over them. {safe}".strip(), "doubt", lead)
        return
    if fit.selective:
        rests = f"The effects allow for that by way of the {model}"
        lead = "Earlier responses foretell who was seen, or when."
        if p >= 0.05:
            yield Text(f"{lead} {rests}, which shows no lack of fit.", "passed")
        else:
            yield Text(
                f"{rests}, which {'could not be tested' if np.isnan(p) else 'fits only roughly'}.",
                "doubt",
                lead,
            )
        return
    if not linked(fit):
        model = f"assumption that {words.siblings} are unrelated"
    if np.isnan(p):
        yield Text(f"The {model} could not be tested. {safe}".strip(), "untested")
    elif p < 0.05:
        yield Text(safe, "doubt", f"The {model} fits only roughly.")
    else:
        yield Text(f"The {model} shows no lack of fit.", "passed")


def _others(subject: Subject) -> Iterator[Text]:
    if subject.fit.covariance == "model" and subject.clustered:
        yield Text(
            "They are too narrow if it is wrong.",
            "doubt",
            "The intervals rest on the model of the association.",
        )
    for doubt in doubts(subject.notices, subject.words):
        yield Text("", "doubt", doubt)


def doubts(notices: Iterable[Notice], words: Wording) -> list[str]:
    """What a fit's notices mean for its effects."""
    plain = {kind: text.format(clusters=words.cluster.many) for kind, text in _DOUBTS.items()}
    said = (str(notice) if notice.kind in _PLAIN_ALREADY else plain.get(notice.kind) for notice in notices)
    return list(dict.fromkeys(filter(None, said)))


def _missing(subject: Subject) -> Iterator[Text]:
    sample = subject.sample
    missing = sum(n for why, n in sample.left_out.items() if "missing" in why)
    if missing > 0.05 * sample.given:
        what = counted_as(sample, subject.words).many
        lead = f"{missing / sample.given:.0%} of the {what} are missing or incomplete."
        yield Text(
            "If those differ from the rest in ways that the model does not see, the effects are biased.",
            "doubt",
            lead,
        )
