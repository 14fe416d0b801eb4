"""The candidates, the association of the best one, and its coefficients."""

import re
from collections.abc import Iterator

import numpy as np

from jointcat import tolerances as tol
from jointcat.inference.coefficients import parameter_table
from jointcat.render.document import Element, Table, Text
from jointcat.render.phrases import capital, counted, number, p_value, series, span, with_interval
from jointcat.render.term_names import coefficient_names
from jointcat.report import findings, methods
from jointcat.report.blocks import shortened
from jointcat.report.subject import Subject
from jointcat.results.sentences import association_sentences, slopes

_CLOSE = 2
_FLAGS = {
    "not-converged": "did not converge",
    "separation": "separation",
    "distorted-margins": "distorts the effects",
    "unsettled": "effects unsettled",
    "not-identified": "has no unique estimate",
    "unbounded": "a parameter has no finite estimate",
    "boundary": "at the edge of its range",
}
_GLOSSARY = {
    "independence": "Independence: the {unit.many} from one {cluster.one} are unrelated.",
    "normal scores": "Normal scores: each level is a band of a hidden continuous score, and the scores are correlated.",
    "random line": "A random line: each {cluster.one} has a hidden level and trend in time.",
    "global odds": "Global odds ratio: one odds ratio links two {unit.many}, wherever the scale is cut.",
    "Markov": "Markov chain: each {unit.one} is linked to the one before, or in a pair to the other.",
    "latent classes": "Latent classes: the {cluster.many} fall into hidden classes of higher and lower risk.",
    "susceptible": "Susceptible subgroup: some {cluster.many} can only ever have the lowest level.",
    "propensity": "Continuous propensity: each {cluster.one} has a hidden risk of any size.",
    "free dependence": "Free dependence ratios: every combination of levels has its own parameter.",
}
_PARAMETERS = {
    **dict.fromkeys(["rho", "rho_group", "correlation"], "Correlation"),
    **dict.fromkeys(["tau", "tau12", "tau13", "tau123"], "Dependence ratio"),
    "odds_ratio": "Odds ratio",
    "decay": "Fading with time",
    "sd_intercept": "Spread of the levels",
    "sd_slope": "Spread of the trends",
    "nu": "Share susceptible",
    "share": "Share in the class",
    "kappa": "Risk ratio between classes",
    "class_odds": "Odds ratio between classes",
    "xi": "Shape of the hidden risk",
}
_SCALES = {"logit": "log odds", "log": "log risks", "identity": "risks"}


def association(subject: Subject) -> Iterator[Element]:
    """How alike a cluster's responses are, the models of that, and the best one's parameters."""
    fit, table = subject.fit, subject.ranking.table.dropna(subset="rank")
    text = f"The model used is: {methods.association_name(fit)} (code {fit.model.association.code})."
    if close := table["association"][1:][table["delta_aic"][1:] < _CLOSE].tolist():
        text += f" The data support {counted(len(close), 'other')} about as well."
    yield Text(f"{findings.likeness(subject)} {text}".strip())
    yield from ranked(subject)
    yield from _parameters(subject)


def ranked(subject: Subject) -> Iterator[Element]:
    """Every candidate, and why any has no rank."""
    words, entries, rows = subject.words, subject.ranking.entries, []
    for row in subject.ranking.table.itertuples():
        if entries[row.association].fit:
            numbers = [f"{v:.2f}".replace("nan", "") for v in (row.llf, row.aic, row.delta_aic)]
            flags = [
                "set aside" if row.reason else "",
                *(_FLAGS.get(flag, flag) for flag in row.flags.split(", ")),
            ]
            name = capital(entries[row.association].association.name)
            rows.append([name, row.association, str(row.n_params), *numbers, "; ".join(filter(None, flags))])
    criterion = (
        "design-based " if subject.fit.study.sampling else "composite " if subject.fit.composite else ""
    )
    shown = " ".join(entry.association.name for entry in entries.values() if entry.fit)
    glossary = " ".join(text for phrase, text in _GLOSSARY.items() if phrase in shown)
    notes = [
        f"The {criterion}AIC (Akaike's information criterion) weighs a model's fit against its number of parameters. "
        "Lower is better, and a difference below 2 matters little. The code names the model to jointcat.",
        glossary.format(unit=words.unit, cluster=words.cluster),
    ]
    header = ["Model", "Code", "Parameters", "Log-likelihood", "AIC", "AIC above best", "Warnings"]
    caption = "The same regression under each model of the association, best first"
    yield Table(caption, header, rows, (1, 6), "ranking", notes=list(filter(None, notes)))
    for reason, codes in subject.ranking.reasons.items():
        names = series([entries[code].association.name for code in codes])
        yield Text(reason, "item", f"{capital(names)}:")


def _parameters(subject: Subject) -> Iterator[Element]:
    fit = subject.fit
    table = parameter_table(fit).iloc[fit.model.margins.size :]
    if not len(table) or methods.fault(fit):
        return
    rows = []
    parameters = fit.model.parameters[fit.model.margins.size :]
    sentences = association_sentences(fit.model, fit.params, subject.vocabulary)
    for (name, row), own, sentence in zip(table.iterrows(), parameters, sentences, strict=True):
        value, interval = with_interval(row["estimate"], row["lower"], row["upper"], ratio=row["lower"] > 0)
        meaning = sentence.removeprefix(f"{name}: ") if interval else "It has no interval: see the notices."
        meaning = re.sub(r"[\d.]+e\+0[345]\b", lambda large: f"{float(large[0]):,.0f}", meaning)
        # A parameter without a tag is a term of a regression, on the scale of its link.
        what = _PARAMETERS.get("" if own.tag is None else own.slot, "Coefficient")
        rows.append([f"{what} ({name})", f"{value} ({interval})" if interval else value, meaning])
    caption = "The parameters of the model used" + (", given the covariates" if subject.covariates else "")
    yield from shortened(Table(caption, ["Parameter", "Estimate (95% CI)", "Meaning"], rows, (2,)))


def coefficients(subject: Subject) -> Iterator[Element]:
    """The regression on its own scale, from which every fitted probability follows."""
    fit, words, margins = subject.fit, subject.words, subject.fit.model.margins
    if why := methods.fault(fit):
        yield Text(
            "They are shown only to help find the cause.", "grave", f"Do not report these estimates: {why}."
        )
    scale = _SCALES.get(margins.link, f"on the {margins.link} scale")
    spec = fit.study.spec
    formula = spec.formula + (f", with thresholds={spec.thresholds!r}" if spec.thresholds else "")
    about = f"The formula was {formula}. The coefficients are {scale}, or differences on that scale."
    if margins.kind in ("cumulative", "adjacent"):
        chance = "the log odds" if margins.link == "logit" else "the chance, on that scale,"
        gives = f"is {chance} that {words.response} is at or before the first of its two levels"
        if margins.kind == "adjacent":
            gives = "is the log odds of its first level against its second"
        about += f" A threshold {gives}, when every other term is 0."
        if margins.specific > 1:
            about += " Its own terms are added to it, so their signs are opposite to those of the effects."
        about += " The other coefficients are subtracted from it."
    yield Text(about)
    names, table, rows = coefficient_names(words, margins), parameter_table(fit).iloc[: margins.size], []
    # Covariates first: the thresholds are seldom of interest, and may be many.
    constant = ~table.index.isin(slopes(fit))
    for name, row in table.iloc[np.argsort(constant, kind="stable")].iterrows():
        # A coefficient that is exactly 0 comes back from the search as rounding error.
        zero = abs(row["estimate"]) < np.fmax(tol.LAST_DIGITS, tol.NO_EFFECT * row["std_error"])
        estimate = number(0 if zero else row["estimate"])
        cells = [
            "not finite" if name in fit.status.separated else estimate,
            number(row["std_error"]),
            span(row["lower"], row["upper"]) or "none",
            p_value(row["p_value"], 3),
        ]
        rows.append([capital(names[name]), *cells])
    caption = f"Coefficients {methods.whom(fit, words)}".strip()
    yield from shortened(
        Table(caption, ["Term", "Estimate", "Standard error", "95% CI", "p"], rows, style="coefficients")
    )
