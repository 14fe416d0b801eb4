"""The terms of a regression in plain words."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from jointcat.data.design import formula_variables
from jointcat.data.term_labels import labelled_terms
from jointcat.predict.effects import covariates_of
from jointcat.predict.effects import label as shown
from jointcat.render.document import Text
from jointcat.render.phrases import counted, in_words, p_phrase
from jointcat.report.names import odds_of
from jointcat.results.regression import Regression

_MOST_TERMS, _MOST_LISTED = 8, 4


def claims(fit: Regression, gee: Regression | None) -> Iterator[Text]:
    """A finding for each term, in the formula's order. `gee` tests a term that the fit cannot."""
    p_values, spec = _p_values(fit), fit._record.study.spec
    terms = labelled_terms(spec.thresholds or "1") | labelled_terms(spec.terms)
    variables = {label: formula_variables(":".join(factors)) for label, factors in terms.items()}
    uses = Counter(name for names in variables.values() for name in names)
    by_cut = set(formula_variables(spec.thresholds or "1"))
    for term, p in list(p_values.items())[:_MOST_TERMS]:
        label, test = term.replace("`", ""), "Wald test"
        crossed, names = len(terms.get(label, ())) > 1, variables.get(label, [])
        # Where a covariate is in two terms, or in `thresholds`, no one coefficient is its effect.
        shared = any(uses[name] > 1 for name in names)
        contrasts = [] if crossed or shared or by_cut & set(names) else _contrasts(fit, term, names)
        if np.isnan(p) and gee:
            p, contrasts = _p_values(gee).get(term, p), []
            test = "The model cannot test this (see the notices); Wald test by GEE in the whole population"
        label = names[0] if contrasts and contrasts[0][1] else label
        if np.isnan(p):
            yield Text("See the notices.", "finding", f"The effect of {label} cannot be tested.")
        elif len(contrasts) == 1 and fit._record.model.margins.kind != "nominal":
            yield _single(fit, label, *contrasts[0])
        else:
            lead = _lead(fit, label, p, crossed=crossed, shared=shared)
            yield Text(f"{test}, {p_phrase(p)}. {_sizes(fit, label, contrasts)}", "finding", lead)
    if len(p_values) > _MOST_TERMS:
        yield Text(f"See Effects for {counted(len(p_values) - _MOST_TERMS, 'more term')}.", "note")


def _p_values(fit: Regression) -> dict[str, float]:
    tests = fit.wald_tests()
    return dict(tests.loc[tests["part"] == "margins", ["term", "p_value"]].to_numpy())


def _contrasts(fit: Regression, term: str, names: list[str]) -> list[tuple[str, str, str]]:
    """Each coefficient of a number or a treatment-coded factor, with the level and reference of the factor."""
    margins = fit._record.model.margins
    design = margins.design
    own = [j for j, label in enumerate(design.all_terms) if label == term]
    if (np.abs(design.aliases[own]) > 1e-8).any() and design.dropped:
        return []
    columns = [design.all_names[j] for j in own]
    if len(columns) == 1 and not columns[0].endswith("]"):
        meaning, values = {columns[0]: ("", "")}, covariates_of(fit._record).levels.get(term, [])
        if len(values) == 2 and float(values[1]) - float(values[0]) == 1:
            meaning = {columns[0]: (f"{term} = {shown(values[1])}", f"{term} = {shown(values[0])}")}
    else:
        levels = design.categories.get(names[0], []) if len(names) == 1 else []
        coded = {c: a for a in levels for c in columns if c.endswith(f"[T.{a}]")}
        rest = [a for a in levels if a not in coded.values()]
        if len(coded) < len(columns) or len(rest) != 1:
            return []
        meaning = {c: (f"{names[0]} = {a}", f"{names[0]} = {rest[0]}") for c, a in coded.items()}
    pairs = zip(margins.names, (design.names[j] for j in margins.columns), strict=True)
    return [(name, *meaning[column]) for name, column in pairs if column in meaning]


def _size(fit: Regression, name: str) -> str:
    if fit._record.model.margins.link == "logit":
        return in_words(*fit.odds_ratios().loc[name], ratio=True)
    return in_words(fit.params[name], *fit.conf_int().loc[name])


def _measure(fit: Regression) -> str:
    link = fit._record.model.margins.link
    return "Odds ratio" if link == "logit" else f"{link.capitalize()} coefficient"


def _no_link(fit: Regression, label: str) -> str:
    return f"No clear link between {label} and {fit._record.study.spec.response}."


def _single(fit: Regression, label: str, name: str, level: str, reference: str) -> Text:
    way, p = "higher" if fit.params[name] > 0 else "lower", fit.pvalues[name]
    outcome = f"{way} {fit._record.study.spec.response}"
    if fit._record.model.margins.kind == "binary":
        outcome = f"a {way} probability of {odds_of(fit)}"
    lead = (
        f"{level} goes with {outcome} than {reference}." if level else f"Higher {label} goes with {outcome}."
    )
    detail = f"{_measure(fit)} {_size(fit, name)} for {_step(label, level, reference)}; {p_phrase(p)}."
    return Text(detail, "finding", lead if p < 0.05 else _no_link(fit, label))


def _step(label: str, level: str, reference: str) -> str:
    return f"{level} against {reference}" if level else f"each increase of 1 in {label}"


def _lead(fit: Regression, label: str, p: float, *, crossed: bool, shared: bool) -> str:
    y = fit._record.study.spec.response
    if crossed:
        return f"The interaction {label} matters for {y}." if p < 0.05 else f"No clear interaction {label}."
    if p < 0.05:
        return f"The distribution of {y} varies with {label}."
    if shared:
        return f"The term {label} shows no clear effect, but its covariate is in other terms too."
    return _no_link(fit, label)


def _sizes(fit: Regression, label: str, contrasts: list[tuple[str, str, str]]) -> str:
    if not 0 < len(contrasts) <= _MOST_LISTED:
        return "No single number gives this effect: see Effects."
    margins, y = fit._record.model.margins, fit._record.study.spec.response
    others = [a for i, a in enumerate(margins.levels) if i != margins.reference]
    sizes = []
    for i, (name, level, reference) in enumerate(contrasts):
        sizes.append(f"{_size(fit, name)} for {_step(label, level, reference)}")
        if margins.kind == "nominal":
            sizes[-1] += f", on {y} = {others[i % len(others)]} against {margins.levels[margins.reference]}"
    return f"{_measure(fit)} {'; '.join(sizes)}."
