"""Results as text that a clinician can read."""

from collections.abc import Iterable, Sequence
from textwrap import fill

import numpy as np
import pandas as pd

from jointcat.model.joint import Model
from jointcat.model.margins import Margins
from jointcat.model.structures.latent import Latent
from jointcat.model.structures.necessary import Necessary
from jointcat.render.phrases import number as number
from jointcat.render.phrases import p_value as p_value
from jointcat.render.result import Summary as Summary
from jointcat.results.regression import Regression

WIDTH = 100


def grid(header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Aligned columns; those in `left` are flush left."""
    table = [header, *rows]
    widths = [max(len(row[j]) for row in table) for j in range(len(header))]
    return "\n".join(
        "  ".join(c.ljust(widths[j]) if j in left else c.rjust(widths[j]) for j, c in enumerate(row)).rstrip()
        for row in table
    )


def paragraphs(sentences: Iterable[str], bullet: str = "") -> str:
    """Each sentence wrapped on its own lines."""
    indent = " " * len(bullet)
    return "\n".join(
        fill(s, WIDTH, initial_indent=bullet, subsequent_indent=indent or "  ", break_on_hyphens=False)
        for s in sentences
    )


def report(
    fit: Regression, title: str, facts: Sequence[str], sentences: Sequence[str], alpha: float
) -> Summary:
    """A whole summary: the data, `facts` on the fit, the regression, the association, and the notices."""
    table = fit.tidy(alpha).set_index("term")
    margins = table[table["part"] == "margins"]
    ratios = fit.odds_ratios(alpha) if fit.model.margins.link == "logit" else None
    sections = [
        f"{title}: {fit.formula}\n" + paragraphs([*data_sentences(fit), *facts]),
        "Regression\n" + paragraphs([equation(fit), *reading(fit)]),
        _estimates(margins, ratios, alpha),
    ]
    for part in ("association", "dropout"):
        if len(rows := table[table["part"] == part]):
            sections.append(f"{part.capitalize()}\n{_estimates(rows, None, alpha)}")
    if sentences:
        sections.append(paragraphs(sentences))
    if fit.notices:
        sections.append("Notices\n" + paragraphs(fit.notices, "- "))
    return Summary("\n\n".join(sections))


def _estimates(table: pd.DataFrame, ratios: pd.DataFrame | None, alpha: float) -> str:
    def span(row: pd.Series, digits: int) -> str:
        return (
            ""
            if np.isnan(row["lower"])
            else f"{number(row['lower'], digits)} to {number(row['upper'], digits)}"
        )

    level, shown = f"{100 * (1 - alpha):g}% interval", ratios is not None and len(ratios) > 0
    rows = []
    for name, row in table.iterrows():
        cells = [
            str(name),
            number(row["estimate"]),
            number(row["std_error"]),
            span(row, 4),
            p_value(row["p_value"]),
        ]
        if ratios is not None and shown:
            known = name in ratios.index and not np.isnan(row["std_error"])
            cells += (
                [number(ratios.loc[name, "odds_ratio"], 3), span(ratios.loc[name], 3)] if known else ["", ""]
            )
        rows.append(cells)
    return grid(["", "estimate", "std error", level, "p", *(["odds ratio", level] if shown else [])], rows)


def data_sentences(fit: Regression) -> list[str]:
    """What was used, what was left out, and the order of the levels."""
    study = fit.study
    sizes = np.concatenate([block.observed.sum(0) for block in study.blocks])
    size = str(sizes.max()) if sizes.min() == sizes.max() else f"{sizes.min()} to {sizes.max()}"
    joint = ", " if fit.model.margins.kind == "nominal" else " < "
    sentences = [f"{fit.nobs} responses in {fit.n_clusters} clusters of {size}."]
    if study.left_out:
        sentences[0] += (
            " Left out: "
            + ", ".join(f"{n} row{'s' * (n > 1)} with {why}" for why, n in study.left_out.items())
            + "."
        )
    return [*sentences, f"Levels of {study.spec.response}: {joint.join(map(str, fit.levels))}."]


def equation(fit: Regression) -> str:
    """The fitted regression, written out."""
    margins, y = fit.model.margins, fit.study.spec.response
    given = " | susceptible" if fit.model.conditional else ""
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


def reading(fit: Regression) -> list[str]:
    """How to read the coefficients."""
    sentences = [_direction(fit.model.margins)]
    if fit.model.conditional:
        sentences.append("The coefficients describe susceptible clusters only, not the whole population.")
    return sentences


def _direction(margins: Margins) -> str:
    if margins.kind == "binary":
        return f"A positive coefficient makes level {margins.levels[1]} more likely."
    if margins.kind == "nominal":
        return f"A positive coefficient makes its level more likely against level {margins.levels[margins.reference]}."
    varying = " A positive term of a threshold makes the levels below it more likely." * (
        margins.specific > 1
    )
    return f"A positive coefficient makes higher levels more likely.{varying}"


def association_sentences(model: Model, params: pd.Series) -> list[str]:
    """One plain sentence for each parameter of the association and of the dropout model."""
    owner = {slot.name: part for part in model.association.parts for slot in part.slots(model.shape)}
    sentences = []
    for parameter in model.parameters[model.margins.size :]:
        value, slot = params[parameter.name], model.terms[parameter.slot].slot
        if parameter.tag is not None:
            sentence = owner[slot.name].explain(slot.name, parameter.tag, value, model.shape)
        elif ":" not in parameter.name:
            sentence = f"A parameter of the function that gives {slot.name} at each step."
        else:
            sentence = _covariate_sentence(slot.name, slot.link, parameter.name.split(":", 1)[1], value)
        if setting := _setting(model, owner[slot.name].layer):
            sentence = f"{setting}, {sentence[0].lower()}{sentence[1:]}"
        sentences.append(f"{parameter.name}: {sentence}")
    return sentences or ["The units of a cluster are taken to be independent."]


def _setting(model: Model, layer: int) -> str:
    """Whom a parameter describes, where other structures lie around its own."""
    around = {part.layer for part in model.association.parts if part.layer < layer}
    if Latent.layer in around:
        return "Within a class"
    return "Among the susceptible" if Necessary.layer in around else ""


def _covariate_sentence(slot: str, link: str, column: str, value: float) -> str:
    what = {"log": slot, "logit": f"the odds of {slot}", "identity": "the odds of leaving"}.get(link, slot)
    size = np.tanh(value) if link == "atanh" else np.exp(min(value, 700))
    if column == "Intercept":
        return f"With every covariate at 0 or at its reference level, {what} would be {size:.3g}."
    if link == "atanh":
        return f"One unit more of {column} adds {value:.3g} to Fisher's z of {slot}."
    return f"One unit more of {column} multiplies {what} by {size:.3g}."
