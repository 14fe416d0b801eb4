"""How far the findings can be trusted: the verdict of each check, in plain words."""

from collections.abc import Iterator

import numpy as np

from jointcat.diagnostics.verdicts import failed
from jointcat.render.document import Text
from jointcat.render.phrases import capital, series
from jointcat.render.term_names import term_names
from jointcat.report.methods import fault
from jointcat.report.subject import Subject

_FEW_CLUSTERS = 20
_DOUBTS = {
    "selective": "Who was seen depends on earlier responses, and this model does not allow for that, so its effects "
    "may be biased.",
    "few-clusters": "There are too few {clusters} for these standard errors, so the intervals may be too narrow.",
    "aliased": "Some effects cannot be told apart in these data.",
    "odd-label": "Some labels in the data look like mistakes, and were analysed as they stand.",
}


def verdicts(subject: Subject) -> list[Text]:
    """One for each check, styled "doubt", "passed" or "untested". The doubts come first."""
    if fault(subject.fit):
        return [Text("The checks mean nothing until the model can be fitted.", "doubt")]
    found = [*_regression(subject), *_second_method(subject), *_association(subject), *_others(subject)]
    return sorted(found, key=lambda text: ("doubt", "passed", "untested").index(text.style))


def trust(subject: Subject) -> Iterator[Text]:
    """The verdicts, and what no check can show."""
    yield from (found := verdicts(subject))
    notes = (
        ["The notices say what mends each doubt."]
        if any(text.style == "doubt" for text in found) and subject.notices
        else []
    )
    if (n := subject.fit.study.n_clusters) < _FEW_CLUSTERS:
        notes.append(f"With only {subject.words.cluster.counted(n)}, the checks can miss much.")
    if subject.fit.model.margins.design.variables:
        notes.append("No check can show that a link is a cause.")
    if notes:
        yield Text(" ".join(notes), "note")


def caveats(subject: Subject) -> list[str]:
    """The doubts that bear on the effects, for a footnote or the Methods."""
    if fault(subject.fit):
        return []
    found = (*_regression(subject), *_second_method(subject), *_others(subject))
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
        terms = series(list(dict.fromkeys(names.get(term, words.name(term)) for term in rows["term"])))
        if style == "doubt":
            lead = f"The effect of {terms} differs between {steps}."
            yield Text(
                f"Each {measure} for it is an average: too large at some steps, too small at others.",
                style,
                lead,
            )
        elif style == "untested":
            what = (
                f"the shape fitted for {terms} is right"
                if test == "linearity"
                else f"the effect of {terms} is the same at all {steps}"
            )
            yield Text(f"The data are too few to test whether {what}.", style)
        elif test == "linearity":
            shapes = [
                f"the {'curve' if term in curved else 'straight line'} in {words.name(term)}"
                for term in rows["term"]
            ]
            if len(shapes) > 3:
                shapes = [f"the lines or curves in {terms}"]
            yield Text(f"The data show no clear departure from {series(shapes)}.", style)
        else:
            yield Text(f"The effect of {terms} does not clearly differ between {steps}.", style)


def _second_method(subject: Subject) -> Iterator[Text]:
    """Under independence the second method solves the same equations, and so confirms nothing."""
    words, kinds = subject.words, {notice.kind for notice in subject.notices}
    how = f"which assumes nothing about how {words.unit.many} from the same {words.cluster.one} go together"
    if "no-gee" in kinds:
        yield Text("The findings could not be compared with those of a second method.", "untested")
    elif "gee" in kinds:
        lead = f"A second method, {how}, does not give the same answer."
        yield Text("Treat the findings that differ as unsettled.", "doubt", lead)
    elif subject.fit.model.association.parts and subject.fit.model.margins.effects:
        yield Text(f"A second method, {how}, gives the same conclusions.", "passed")


def _association(subject: Subject) -> Iterator[Text]:
    words, fit = subject.words, subject.fit
    if subject.sample.sizes[1] < 2 or subject.check is None:
        return
    model = f"model of how {words.unit.many} from the same {words.cluster.one} go together"
    p = subject.check.tests["p_value"].get("association", np.nan)
    safe = "The intervals above do not rest on it." if fit.covariance != "model" else ""
    if not any(part.layer > 0 for part in fit.model.association.parts):
        if safe and not p >= 0.05:
            yield Text(f"No {model} was used, but the intervals allow for their being alike.", "passed")
            return
        model = f"assumption that {words.unit.many} from the same {words.cluster.one} are unrelated"
    if np.isnan(p):
        yield Text(f"The {model} could not be tested. {safe}".strip(), "untested")
    elif p < 0.05:
        yield Text(safe, "doubt", f"The {model} fits only roughly.")
    else:
        yield Text(f"The {model} shows no lack of fit.", "passed")


def _others(subject: Subject) -> Iterator[Text]:
    words, sample = subject.words, subject.sample
    if subject.fit.covariance == "model" and sample.sizes[1] > 1:
        yield Text(
            "They are too narrow if it is wrong.",
            "doubt",
            "The intervals rest on the model of the association.",
        )
    for kind in dict.fromkeys(notice.kind for notice in subject.notices):
        if kind in _DOUBTS:
            yield Text("", "doubt", capital(_DOUBTS[kind].format(clusters=words.cluster.many)))
    missing = sum(n for why, n in sample.left_out.items() if "missing" in why)
    if missing > 0.05 * sample.given:
        lead = f"{missing / sample.given:.0%} of the data were left out for missing values."
        yield Text(
            "If those differ from the rest in ways that the model does not see, the effects are biased.",
            "doubt",
            lead,
        )
