"""The Methods paragraph of an analysis."""

from collections.abc import Iterator

import numpy as np

from jointcat import __version__
from jointcat.render.document import Element, Text
from jointcat.render.phrases import series
from jointcat.report import methods
from jointcat.report.subject import Subject
from jointcat.report.trust import caveats


def paragraph(subject: Subject) -> Iterator[Element]:
    """What was done, in the past tense."""
    fit, words = subject.fit, subject.words
    terms = methods.covariate_phrases(subject.effects)
    sentences = [
        f"We analysed {words.response} in {methods.numbers(subject.sample, words)} by {methods.regression_name(fit)} "
        + (f"on {series(terms)}." if terms else "with no covariates."),
        *methods.design_sentences(fit, words),
        *_data(subject),
        *_choice(subject),
    ]
    if why := methods.fault(fit):
        sentences.append(f"We do not report that model, because {why}.")
    else:
        sentences += [methods.errors(fit, words), *_checks(subject), *caveats(subject)]
        if fit.status.at_boundary:
            sentences.append(
                "Some parameters lay at the edge of their range, and the errors take them as fixed there."
            )
    yield Text(" ".join([*sentences, f"We used jointcat {__version__}."]), "methods")


def _data(subject: Subject) -> Iterator[str]:
    fit, words, sample = subject.fit, subject.words, subject.sample
    # The command records the rows that --where chose among its notes on reading.
    yield from (
        str(note) for note in fit.study.given.attrs.get("reading", ()) if str(note).endswith("were kept.")
    )
    yield from methods.losses(sample, words) or ["Nothing was left out."]
    if "a missing response" in sample.left_out and not fit.study.needs.dropout:
        linked = sample.incomplete and fit.model.association.parts and not fit.composite
        seen = (
            f"the covariates and on the other responses from the same {words.cluster.one}"
            if linked
            else "the covariates"
        )
        yield f"We assumed that whether a response is missing depends only on {seen}."
    if "a missing covariate" in sample.left_out:
        yield "We assumed that whether a covariate is missing does not depend on the response, given the covariates."
    if fit.study.spec.time and fit.study.follows_time:
        yield f"The association followed the actual {words.name(fit.study.spec.time)} of each {words.unit.one}."


def _choice(subject: Subject) -> Iterator[str]:
    fit, words, say, entries = (
        subject.fit,
        subject.words,
        subject.rewording(),
        subject.ranking.entries.values(),
    )
    fitted = [entry for entry in entries if entry.fit]
    if len(fitted) == 1:
        yield f"It was fitted {methods.estimation(fit, words)}."
    else:
        names = "; ".join(dict.fromkeys(say(entry.association.name) for entry in fitted))
        criterion = "Akaike's information criterion (AIC)"
        if fit.study.sampling or fit.composite:
            criterion = (
                "the design-based AIC of Lumley and Scott" if fit.study.sampling else "the composite AIC"
            )
        yield (
            f"We fitted it by {methods.likelihood_name(fit)} with each of {len(fitted)} models of the association "
            f"within {words.cluster.many} ({names}), and compared them by {criterion}."
        )
        if aside := sum(bool(entry.reason) for entry in fitted):
            yield (
                f"We set aside {aside} of them, which did not give sound effects for the whole population or could "
                "not be compared."
            )
        ranked = [entry.fit.aic for entry in fitted if entry.fit and not entry.reason]
        runner_up = f"; next {ranked[1]:.1f}" if len(ranked) > 1 else ""
        best = f"{methods.association_name(fit, words)} (AIC {fit.aic:.1f}{runner_up})"
        yield f"We report the best{' of the rest' if aside else ''}: {best}."
    if unfitted := len(entries) - len(fitted):
        others = "One further candidate was" if unfitted == 1 else f"{unfitted} further candidates were"
        yield f"{others} not fitted, being unpromising or unsuited to the data."
    if len(fitted) > 1:
        yield "Intervals and p-values do not allow for that choice."


def _checks(subject: Subject) -> Iterator[str]:
    done = []
    if check := subject.check:
        kinds = set(check.regression.dropna(subset="p_value")["test"])
        parallel = "proportional odds" if subject.fit.model.margins.link == "logit" else "parallel lines"
        done = [
            text
            for kind, text in (
                ("linearity", "the shape of each continuous effect"),
                ("proportional_odds", parallel),
            )
            if kind in kinds
        ]
        done += [] if np.isnan(check.tests["p_value"].get("association", np.nan)) else ["the association"]
    if done:
        yield f"We checked {series(done)} by robust score tests."
    if subject.ranking.gee and subject.fit.model.association.parts and subject.effects.covariates:
        yield "As a second method we used generalised estimating equations with an independence working correlation."
    if any(notice.kind == "association-misfit" for notice in subject.notices):
        yield "The model did not fully describe the association."
