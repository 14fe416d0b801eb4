"""A regression in plain sentences: its data, its equation, its errors and its association."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from jointcat.data.study import Study
from jointcat.inference.record import Record
from jointcat.model.joint import Model
from jointcat.model.margins import Margins
from jointcat.render.phrases import counted, number
from jointcat.vocabulary import PLAIN, Vocabulary

_MOST_SHOWN = 28
CORRECTIONS = {
    "mancl-derouen": "Mancl and DeRouen's",
    "fay-graubard": "Fay and Graubard's",
}


def data_sentences(fit: Record) -> list[str]:
    """What was used, what was left out, and the order of the levels."""
    study, spec = fit.study, fit.study.spec
    sizes = study.digest.counts.sizes if study.digest else _sizes(study)
    size = " to ".join(f"{n:.0f}" for n in dict.fromkeys(sizes))
    sentences = [f"{study.nobs} responses in {study.n_clusters} clusters of {size}."]
    if any(notice.kind == "unclustered" for notice in study.notices):
        sentences.append("No cluster has two responses, so nothing is clustered.")
    if study.left_out:
        reasons = (f"{counted(n, 'row')} with {why}" for why, n in study.left_out.items())
        sentences[0] += f" Left out: {', '.join(reasons)}."
    if spec.group:
        sentences.append(f"Each cluster has up to {fit.model.shape.groups} groups, by {spec.group}.")
    if spec.trials:
        return [
            *sentences,
            f"Each trial is a response: '{spec.trials}' counts a row's trials, and '{spec.response}' those at level 1.",
        ]
    joint = ", " if fit.model.margins.kind == "nominal" else " < "
    return [*sentences, f"Levels of {spec.response}: {joint.join(map(str, fit.levels))}."]


def _sizes(study: Study) -> tuple[int, int]:
    sizes = np.concatenate(
        [(b.observed * (b.count if study.spec.trials else 1)).sum(0) for b in study.blocks]
    )
    return round(sizes.min()), round(sizes.max())


def covariance_sentence(fit: Record) -> str:
    """Which standard errors are shown."""
    return " ".join([_errors(fit), *further_errors(fit, "are")])


def further_errors(fit: Record, verb: str) -> Iterator[str]:
    """What a crossed factor and a penalty add, in the tense of `verb`."""
    spec = fit.study.spec
    if spec.crossed:
        yield f"The errors {verb} two-way, and so allow for the sampling of each {spec.crossed} too."
    if spec.penalty:
        profile = (
            "" if fit.method.imputations else f"; intervals {verb} from the penalised profile likelihood"
        )
        scaled = ", rescaled to those errors" if profile else ""
        yield f"The estimates {verb} penalised by Firth's method{profile}{scaled}."


def assumption(fit: Record) -> str:
    """What model-based errors take for granted."""
    if fit.method.models_association:
        return "the model of the association is right"
    if fit.estimand.marginal:
        return "the working structure is true"
    return f"the responses are independent given the {fit.estimand.given}"


def _errors(fit: Record) -> str:
    survey, sampling = fit.study.spec.survey, fit.study.sampling
    if survey and sampling:
        strata = f" in {sampling.strata} strata" if sampling.strata > 1 else ""
        return (
            f"Estimates are weighted by {survey.weights}. Standard errors come from the design's "
            f"{len(sampling.stratum)} PSUs{strata}, with t on {sampling.df} df."
        )
    if fit.method.errors:
        return f"Standard errors are {fit.method.errors}."
    if fit.covariance == "robust":
        return "Plain cluster-robust (sandwich) standard errors, with normal intervals."
    if fit.covariance == "model" and fit.model.kernel.composite:
        return "Godambe standard errors."
    if fit.covariance == "model":
        return f"Model-based standard errors, which hold only if {assumption(fit)}."
    if fit.covariance in CORRECTIONS:
        df = fit.uncertainty.degrees
        return f"Cluster-robust standard errors with {CORRECTIONS[fit.covariance]} correction, and t on {df:g} df."
    floor = ", and never below the model's own" if fit.method.floored else ""
    return (
        f"Standard errors are cluster-robust with the CR2 correction{floor}. Intervals and tests use t with "
        "Satterthwaite's degrees of freedom."
    )


def slopes(fit: Record) -> list[str]:
    """The names of the regression's coefficients, less its intercepts or thresholds."""
    names = fit.model.margins.names
    return [names[i] for i in fit.model.margins.varying]


def equation(fit: Record) -> str:
    """The fitted regression, written out."""
    margins, y = fit.model.margins, fit.study.spec.response
    given = fit.estimand.given and f" | {fit.estimand.given}"
    own = margins.specific * margins.cuts
    shared = fit.params.iloc[own : margins.size]
    terms = [f"{b:+.4g}" + ("" if name == "Intercept" else f" {name}") for name, b in shared.items()]
    terms += [f"+{fit.study.spec.offset}"] if fit.study.spec.offset else []
    right = " ".join(f"{term[0]} {term[1:]}" for term in terms).removeprefix("+ ")
    right = "-" + right[2:] if right.startswith("- ") else right
    if margins.kind == "binary":
        return f"{margins.link} P({y} = {margins.levels[1]}{given}) = {right}"
    if margins.kind == "nominal":
        left = f"log P({y} = a{given}) / P({y} = {margins.levels[margins.reference]}{given})"
        return f"{left} = the sum of level a's terms below" + (f" + {right}" if right else "")
    left = f"{margins.link} P({y} <= a{given})"
    if margins.kind == "adjacent":
        left = f"log P({y} = a{given}) / P({y} = next level{given})"
    return f"{left} = threshold a" + (f" - ({right})" if right else "")


def reading(fit: Record) -> list[str]:
    """How to read the coefficients."""
    sentences = [_direction(fit.model.margins)]
    if not fit.estimand.marginal:
        sentences.append(
            f"The coefficients are effects {fit.estimand.among()} only, not in the whole population."
        )
    return sentences


def _direction(margins: Margins) -> str:
    if margins.kind == "binary":
        return f"A positive coefficient makes level {margins.levels[1]} more likely."
    if margins.kind == "nominal":
        return f"A positive coefficient makes its level more likely against level {margins.levels[margins.reference]}."
    sentence = "A positive coefficient makes higher levels more likely."
    if margins.specific > 1:
        sentence += " A positive term of a threshold makes the levels below it more likely."
    if (margins.steps > 1).any():
        sentence += " It is the effect on one step of the scale, and an unused level counts as a step."
    return sentence


def association_sentences(model: Model, params: pd.Series, words: Vocabulary = PLAIN) -> list[str]:
    """One plain sentence for each parameter of the association and of the dropout model."""
    owner = {slot.name: part for part in model.association.parts for slot in part.slots(model.shape)}
    sentences = []
    for parameter in model.parameters[model.margins.size :]:
        value, slot = params[parameter.name], model.terms[parameter.slot].slot
        if parameter.tag is not None:
            sentence = owner[slot.name].explain(
                slot.name, parameter.tag, value, replace(model.shape, words=words)
            )
        elif ":" not in parameter.name:
            sentence = f"A parameter of the function that gives {slot.name} at each step."
        else:
            sentence = _covariate_sentence(slot.name, slot.link, parameter.name.split(":", 1)[1], value)
        if setting := model.association.setting_of(owner[slot.name]):
            sentence = f"{setting}, {sentence[0].lower()}{sentence[1:]}"
        sentences.append(f"{parameter.name}: {sentence}")
    return sentences or ["The units of a cluster are taken to be independent."]


def _covariate_sentence(slot: str, link: str, column: str, value: float) -> str:
    what = {"log": slot, "logit": f"the odds of {slot}", "identity": "the odds of leaving"}.get(link, slot)
    size = np.tanh(value) if link == "atanh" else np.exp(min(value, 700))
    if column == "Intercept":
        return f"With every covariate at 0 or at its reference level, {what} would be {size:.3g}."
    if link == "atanh":
        return f"One unit more of {column} adds {value:.3g} to Fisher's z of {slot}."
    return f"One unit more of {column} multiplies {what} by {size:.3g}."


def working_sentences(working: str, params: pd.Series, fit: Record) -> list[str]:
    """The working parameters and their meaning."""
    if working == "independence":
        return ["The estimates weight the units of a cluster as if they were independent."]
    margins, study = fit.model.margins, fit.study
    apart = (
        "one step" if not study.needs.real_time else "one day" if study.origin else f"1 in {study.spec.time}"
    )
    residuals = "Pearson residuals" if margins.cuts == 1 or margins.kind == "nominal" else "rank residuals"
    meaning = {
        "exchangeable": f"correlation of the {residuals} of any two units",
        "nested": f"correlations of the {residuals} of two units in different groups, and in the same group",
        "ar1": f"correlation of the {residuals} of two units {apart} apart",
        "unstructured": f"correlation of the {residuals} of each pair of units",
        "odds-ratio": "odds ratio of two units, ignoring covariates"
        if margins.cuts == 1
        else "odds ratio of neighbouring levels at two units, ignoring covariates",
    }[working]
    if len(params) == 1:
        return [f"Working {meaning}: {number(params.iloc[0])}."]
    shown = [f"{name}: {number(value)}" for name, value in params.iloc[:_MOST_SHOWN].items()]
    if len(params) > _MOST_SHOWN:
        shown.append(f"and {len(params) - _MOST_SHOWN} more in working_params.")
    return [f"Working {meaning}:", *shown]
