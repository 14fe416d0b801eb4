"""The Methods paragraph of an analysis."""

from collections.abc import Iterator

import numpy as np

from jointcat import __version__
from jointcat.diagnostics.verdicts import parallel_name
from jointcat.render.document import Element, Text
from jointcat.render.phrases import series
from jointcat.report import methods
from jointcat.report.subject import Subject
from jointcat.report.trust import caveats

_FAMILIES = {"latent classes": "latent classes", "Markov": "Markov chains"}


def paragraph(subject: Subject) -> Iterator[Element]:
    """What was done, in the past tense."""
    fit, words = subject.fit, subject.words
    terms = methods.covariate_phrases(subject.effects)
    sentences = [
        f"We analysed {words.response} in {methods.numbers(subject.sample, words)}, using "
        f"{methods.regression_name(fit)} " + (f"on {series(terms)}." if terms else "with no covariates."),
        *methods.design_sentences(fit, words),
        *_data(subject),
        *_choice(subject),
    ]
    if why := methods.fault(fit):
        sentences.append(f"We do not report that model, because {why}.")
    else:
        if terms:
            sentences.append(f"We give {subject.effects.measure}s with 95% confidence intervals.")
        sentences.append(methods.errors(fit, words))
        if fit.status.active or fit.status.unbounded:
            sentences.append(
                "Some parameters lay at the edge of their range, and the errors took them as fixed there."
            )
        sentences += _checks(subject)
    yield Text(" ".join([*sentences, f"We used jointcat {__version__}."]), "methods")


def _data(subject: Subject) -> Iterator[str]:
    fit, words, sample = subject.fit, subject.words, subject.sample
    yield from methods.selection(sample, words)
    if fit.study.attendance.selective:
        yield "A score test showed that the responses foretold who was seen or when, so we did not assume independence."
    other = "other " if methods.selection(sample, words) else ""
    yield from methods.losses(sample, words) or [
        f"No {other}{methods.counted_as(sample, words).many} were left out."
    ]
    if "a missing response" in sample.left_out and not fit.study.needs.dropout:
        linked = sample.incomplete and methods.linked(fit) and not fit.composite
        seen = (
            f"the covariates and on the other responses from the same {words.cluster.one}"
            if linked
            else "the covariates"
        )
        yield f"We assumed that whether a response is missing depends only on {seen}."
    if "a missing covariate" in sample.left_out:
        yield "We assumed that whether a covariate is missing does not depend on the response, given the covariates."


def _choice(subject: Subject) -> Iterator[str]:
    fit, words, entries = subject.fit, subject.words, subject.ranking.entries.values()
    fitted = [entry for entry in entries if entry.fit]
    tried = [*(entry.association for entry in fitted), *subject.ranking.ended]
    if len(tried) == 1:
        yield f"We fitted the regression {methods.estimation(fit, words)}."
        return
    parts = [[part.name for part in own.parts] or [own.name] for own in tried]
    families = (family for own in parts for name in own for word, family in _FAMILIES.items() if word in name)
    others = (name for own in parts for name in own if not any(word in name for word in _FAMILIES))
    names = series(sorted({*families, *others}, key=str.casefold))
    names += ", alone or combined" if max(map(len, parts)) > 1 else ""
    criterion = "Akaike's information criterion (AIC)"
    if fit.study.sampling or fit.composite:
        criterion = "the design-based AIC of Lumley and Scott" if fit.study.sampling else "the composite AIC"
    yield (
        f"We fitted the regression {fit.method.phrase} with each of {len(tried)} models of the "
        f"association within {words.cluster.many} ({names}), and compared them by {criterion}."
    )
    aside = any(entry.reason for entry in fitted)
    ranked = [entry.fit.aic for entry in fitted if entry.fit and not entry.reason]
    runner_up = f"; next {ranked[1]:.1f}" if len(ranked) > 1 else ""
    best = f"{methods.association_name(fit)} (AIC {fit.aic:.1f}{runner_up})"
    yield f"We chose the best{' of those that gave sound population effects' if aside else ''}: {best}."
    yield "Intervals and p-values do not allow for that choice."


def _checks(subject: Subject) -> Iterator[str]:
    if check := subject.check:
        kinds = set(check.regression.dropna(subset="p_value")["test"])
        done = {
            "the shape of each continuous effect": "linearity" in kinds,
            parallel_name(subject.fit): "proportional_odds" in kinds,
            "the association": not np.isnan(subject.association_p),
        }
        if any(done.values()):
            yield f"We checked {series([name for name in done if done[name]])} by robust score tests."
    if subject.has_notice("association-misfit") and methods.linked(subject.fit):
        yield "The model did not fully describe the association."
    if doubts := caveats(subject):
        yield f"These limits apply. {' '.join(doubts)}"
    if subject.gee_effects:
        verdict = f"reached {'other' if subject.has_notice('gee') else 'the same'} conclusions"
        verdict += ", but with effects of another size" if subject.has_notice("gee-size") else ""
        yield (
            f"As a second method we used {methods.gee_name(subject.gee_effects.fit)}, with an independence working "
            f"correlation, which {verdict}."
        )
