"""A regression's terms and coefficients in the study's words."""

import re
from collections.abc import Sequence

from jointcat.data.design import Design, formula_variables
from jointcat.data.term_labels import labelled_terms
from jointcat.model.margins import Margins
from jointcat.render.wording import Wording
from jointcat.vocabulary import Vocabulary

CROSS = " \N{MULTIPLICATION SIGN} "


def term_factors(words: Wording) -> dict[str, tuple[str, ...]]:
    """The factors of each term of the formula and of the thresholds, under the term's label."""
    terms = labelled_terms(words.spec.terms) | labelled_terms(words.spec.thresholds or "1")
    return {label: factors for label, factors in terms.items() if factors != ("1",)}


def term_names(words: Wording) -> dict[str, str]:
    """Each term by the covariates that it reads, such as "duration of diabetes" for a spline in it."""
    return {
        label: words.name(label) if words.has(label) else CROSS.join(_factor(words, f) for f in factors)
        for label, factors in term_factors(words).items()
    }


def coefficient_names(words: Wording, margins: Margins) -> dict[str, str]:
    """Such as "rater B against A" for `unit[T.B]`."""
    design, terms = margins.design, term_factors(words)
    columns = [
        _column(words, design, name, terms.get(term.replace("`", ""), ()))
        for name, term in zip(design.names, design.terms, strict=True)
    ]
    levels = [words.level(level) for level in margins.levels]
    parts = [f"threshold between {levels[a]} and {levels[a + 1]}" for a in range(margins.cuts)]
    if margins.kind == "nominal":
        base = levels.pop(margins.reference)
        parts = [f"{words.response} {level} against {base}" for level in levels]
    own = [
        part if name == "Intercept" and margins.kind != "nominal" else f"{column}, for {part}"
        for name, column in zip(design.names[: margins.specific], columns, strict=False)
        for part in parts
    ]
    return dict(zip(margins.names, [*own, *columns[margins.specific :]], strict=True))


def vocabulary(words: Wording, margins: Margins) -> Vocabulary:
    """The study's words, for the layers that write notices and explain parameters."""
    spec = words.spec
    columns = {name: words.name(name) for name in (spec.response, *margins.design.variables)}
    names = coefficient_names(words, margins) | term_names(words) | columns
    levels = {str(level): words.level(level) for level in margins.levels}
    return Vocabulary(words.cluster, words.group, words.unit, names, levels, words.measure(spec.time or ""))


def _plain(factor: str) -> str:
    return (factor[1:-1] if factor.startswith("{") else factor).replace("`", "")


def _factor(words: Wording, factor: str) -> str:
    names = formula_variables(factor)
    return words.name(names[0] if len(names) == 1 and not words.has(_plain(factor)) else _plain(factor))


def _column(words: Wording, design: Design, name: str, factors: Sequence[str]) -> str:
    pattern = ":".join(rf"{re.escape(_plain(factor))}(?:\[(.*)\])?" for factor in factors)
    if not (match := re.fullmatch(pattern, name.replace("`", ""), re.DOTALL)):
        return "intercept" if name == "Intercept" else name
    return CROSS.join(_part(words, design, *pair) for pair in zip(factors, match.groups(), strict=True))


def _part(words: Wording, design: Design, factor: str, tag: str | None) -> str:
    """One factor of a column. `tag` is what stands in its brackets."""
    names, plain = formula_variables(factor), _plain(factor)
    levels = design.categories.get(names[0], []) if len(names) == 1 else []
    by_text = {str(level): level for level in levels}
    if tag is None:
        return words.label(plain)
    if tag in by_text:
        return words.setting(names[0], by_text[tag])
    if tag.startswith("T.") and tag[2:] in by_text:
        columns = "\n".join(design.all_names).replace("`", "")
        rest = [level for text, level in by_text.items() if f"{plain}[T.{text}]" not in columns]
        against = f" against {words.amount(names[0], rest[0])}" if len(rest) == 1 else ""
        return words.setting(names[0], by_text[tag[2:]]) + against
    if tag.isdigit() and not levels:
        return f"{_factor(words, factor)}, part {tag} of its curve"
    return f"{plain}[{tag}]"
