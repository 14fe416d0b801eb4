"""A paragraph for a paper, and what reproduces the analysis."""

import platform
from collections.abc import Iterator
from dataclasses import fields
from importlib.metadata import version
from typing import Any

import numpy as np

from jointcat import __version__
from jointcat.data.survey import Survey
from jointcat.model.structure import Association, Structure
from jointcat.render.document import Element, Text
from jointcat.render.phrases import counted, series
from jointcat.report.names import regression_name
from jointcat.report.subject import Subject, fault
from jointcat.results.sentences import covariance_sentence

_CAVEATS = {
    "gee": "The two methods gave different estimates.",
    "boundary": "The maximum lay on the boundary of the parameter space, where Wald intervals are only a guide.",
}
_LIBRARIES = ("numpy", "scipy", "pandas", "formulaic")


def paragraph(subject: Subject) -> Iterator[Element]:
    """What was done, in the past tense."""
    best, study = subject.best, subject.ranking.best.study
    spec, design = study.spec, best._record.model.margins.design
    terms = [term.replace("`", "") for term in dict.fromkeys(design.terms) if term not in ("1", "Intercept")]
    sentences = [
        f"We analysed {counted(best.nobs, 'response')} of {spec.response} in {counted(best.n_clusters, 'cluster')} "
        f"by {'marginal ' * (not best._record.model.conditional)}{regression_name(best)} "
        + (f"on {series(terms)}." if terms else "with no covariates.")
    ]
    sentences += [f"The thresholds varied with {spec.thresholds}."] * bool(spec.thresholds)
    sentences += [f"The offset was {spec.offset}."] * bool(spec.offset)
    if lost := [f"{counted(n, 'row')} with {why}" for why, n in study.left_out.items() if "missing" in why]:
        assumption = "completely at random" if best.composite or best.association == "I" else "at random"
        sentences.append(
            f"We left out {series(lost)} and kept the rest of their clusters, which assumes that responses are "
            f"missing {assumption}."
        )
    sentences += _choice(subject)
    if why := fault(best):
        sentences.append(f"We do not report that model, because {why}.")
    else:
        sentences.append(covariance_sentence(best._record, likelihood=True))
        if subject.gee:
            sentences.append(
                "We checked the regression against generalised estimating equations with an independence working "
                "correlation."
            )
    kinds = set() if why else {notice.kind for notice in subject.notices}
    sentences += [caveat for kind, caveat in _CAVEATS.items() if kind in kinds]
    yield Text(" ".join([*sentences, f"We used jointcat {__version__}."]), "methods")


def _choice(subject: Subject) -> list[str]:
    best = subject.best
    method = "maximum pairwise likelihood" if best.composite else "maximum likelihood"
    fits = [entry.fit for entry in subject.ranking.entries.values() if entry.fit and not entry.reason]
    if len(fits) == 1:
        return [
            f"The association within clusters ({best._record.model.association.name}) was fitted with it by {method}."
        ]
    names = "; ".join(dict.fromkeys(fit.model.association.name for fit in fits))
    criterion = "the composite AIC" if best.composite else "Akaike's information criterion (AIC)"
    return [
        f"We fitted it by {method} jointly with each of {len(fits)} structures for the association within "
        f"clusters ({names}), and ranked them by {criterion}.",
        f"The first was {best._record.model.association.name} (AIC {best.aic:.1f}; next {fits[1].aic:.1f}).",
    ]


def reproduction(subject: Subject, name: str, command: str | None) -> Iterator[Element]:
    """The command, or else the Python call that writes the file `name`, and the versions."""
    yield Text(command or _call(subject, name), "code")
    where = (
        "A file outside the working folder is shown by its name alone."
        if command
        else "Here data is the frame that was analysed, with one row for each unit."
    )
    versions = [f"jointcat {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{library} {version(library)}" for library in _LIBRARIES]
    yield Text(f"{where} Versions: {', '.join(versions)}.", "note")


def _call(subject: Subject, name: str) -> str:
    spec = subject.ranking.best.study.spec
    given = _changed(spec) | {"cluster": spec.cluster[0] if len(spec.cluster) == 1 else spec.cluster}
    given |= {} if subject.best.covariance == "auto" else {"covariance": subject.best.covariance}
    given |= {} if subject.ranking.requested is None else {"associations": subject.ranking.requested}
    words = [_source(given.pop("formula")), "data", *(f"{key}={_source(v)}" for key, v in given.items())]
    return f"import jointcat as jc\njc.analyze({', '.join(words)}).to_html({name!r})"


def _changed(record: Any) -> dict[str, Any]:
    """The fields of a dataclass that are not at their defaults."""
    return {f.name: value for f in fields(record) if (value := getattr(record, f.name)) != f.default}


def _source(value: Any) -> str:
    """A value as Python text."""
    if isinstance(value, Association):
        return " + ".join(map(_source, value.parts)) or "'I'"
    if isinstance(value, Structure | Survey):
        options = (f"{key}={_source(option)}" for key, option in _changed(value).items())
        return f"jc.{type(value).__name__}({', '.join(options)})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_source, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_source(item)}" for key, item in value.items()) + "}"
    if callable(value):
        return str(getattr(value, "__name__", "function")).replace("<lambda>", "function")
    return repr(value.item() if isinstance(value, np.generic) else value)
