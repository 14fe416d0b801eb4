"""The terms of a regression in plain words."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from jointcat.data.design import formula_terms, formula_variables
from jointcat.report.blocks import Text, counted, in_words, p_phrase
from jointcat.report.names import odds_of
from jointcat.results.regression import Regression

_MOST_TERMS, _MOST_LISTED = 8, 4


def claims(fit: Regression) -> Iterator[Text]:
    """A finding for each term, in the formula's order."""
    tests = fit.wald_tests().query("part == 'margins'")
    spec = fit.study.spec
    terms = {
        ":".join(factors).replace("`", ""): factors
        for factors in [*formula_terms(spec.thresholds or "1"), *formula_terms(spec.terms)]
    }
    variables = {label: formula_variables(":".join(factors)) for label, factors in terms.items()}
    uses = Counter(name for names in variables.values() for name in names)
    uses.update(formula_variables(spec.thresholds or "1"))
    for term, p in tests[["term", "p_value"]].head(_MOST_TERMS).itertuples(index=False):
        label = term.replace("`", "")
        factors, names = terms.get(label, ()), variables.get(label, [])
        # Where a covariate is in two terms, or in `thresholds`, no one coefficient is its effect.
        alone = len(factors) == 1 and all(uses[name] == 1 for name in names)
        contrasts = _contrasts(fit, term, names) if alone else []
        if np.isnan(p):
            yield Text("See the notices.", "finding", f"The effect of {label} cannot be tested.")
        elif len(contrasts) == 1 and fit.model.margins.kind != "nominal":
            yield _single(fit, label, *contrasts[0])
        else:
            yield _joint(fit, label, len(factors) > 1, contrasts, p)
    if len(tests) > _MOST_TERMS:
        yield Text(f"See Effects for {counted(len(tests) - _MOST_TERMS, 'more term')}.", "note")


def _contrasts(fit: Regression, term: str, names: list[str]) -> list[tuple[str, str, str]]:
    """Each coefficient of a number or a treatment-coded factor, with the level and reference of the factor."""
    margins = fit.model.margins
    design = margins.design
    own = [j for j, label in enumerate(design.all_terms) if label == term]
    if (np.abs(design.aliases[own]) > 1e-8).any() and design.dropped:
        return []
    columns = [design.all_names[j] for j in own]
    if len(columns) == 1 and not columns[0].endswith("]"):
        meaning = {columns[0]: ("", "")}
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
    if fit.model.margins.link == "logit":
        return in_words(*fit.odds_ratios().loc[name], ratio=True)
    return in_words(fit.params[name], *fit.conf_int().loc[name])


def _measure(fit: Regression) -> str:
    link = fit.model.margins.link
    return "Odds ratio" if link == "logit" else f"{link.capitalize()} coefficient"


def _no_link(fit: Regression, label: str) -> str:
    return f"No clear link between {label} and {fit.study.spec.response}."


def _single(fit: Regression, label: str, name: str, level: str, reference: str) -> Text:
    way, p = "higher" if fit.params[name] > 0 else "lower", fit.pvalues[name]
    outcome = f"{way} {fit.study.spec.response}"
    if fit.model.margins.kind == "binary":
        outcome = f"a {way} probability of {odds_of(fit)}"
    lead = (
        f"{level} goes with {outcome} than {reference}." if level else f"Higher {label} goes with {outcome}."
    )
    step = f"{level} against {reference}" if level else f"each increase of 1 in {label}"
    detail = f"{_measure(fit)} {_size(fit, name)} for {step}; {p_phrase(p)}."
    return Text(detail, "finding", lead if p < 0.05 else _no_link(fit, label))


def _joint(
    fit: Regression, label: str, crossed: bool, contrasts: list[tuple[str, str, str]], p: float
) -> Text:
    margins, y = fit.model.margins, fit.study.spec.response
    if crossed:
        lead = f"The interaction {label} matters for {y}." if p < 0.05 else f"No clear interaction {label}."
    else:
        lead = f"The distribution of {y} varies with {label}." if p < 0.05 else _no_link(fit, label)
    test = f"Wald test, {p_phrase(p)}."
    if not 0 < len(contrasts) <= _MOST_LISTED:
        return Text(f"{test} No single number gives this effect: see Effects.", "finding", lead)
    others = [a for i, a in enumerate(margins.levels) if i != margins.reference]
    sizes = []
    for i, (name, level, reference) in enumerate(contrasts):
        step = f"{level} against {reference}" if level else f"each increase of 1 in {label}"
        if margins.kind == "nominal":
            step += f", on {y} = {others[i % len(others)]} against {margins.levels[margins.reference]}"
        sizes.append(f"{_size(fit, name)} for {step}")
    return Text(f"{test} {_measure(fit)} {'; '.join(sizes)}.", "finding", lead)
