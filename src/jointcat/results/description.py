"""A fitted regression as a document."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointcat.errors import Notice
from jointcat.inference.coefficients import effect_sizes, measure, parameter_table
from jointcat.inference.record import Record
from jointcat.inference.wald import wald_tests
from jointcat.render.document import Document, Element, Heading, Table, Text
from jointcat.render.phrases import confidence, number, p_phrase, p_value, span
from jointcat.render.to_json import plain
from jointcat.results.sentences import data_sentences, equation, reading


def describe(
    fit: Record,
    title: str,
    facts: Sequence[str],
    closing: Sequence[Element],
    notices: Sequence[Notice],
    values: Mapping[str, Any],
    alpha: float,
) -> Document:
    """The data, `facts` on the fit, the regression, the other parameters and `closing`."""
    body, common = _parameters(fit, alpha)
    lead = map(Text, [*data_sentences(fit), *facts])
    return Document(
        f"{title}: {fit.study.spec.formula}", [*lead, *body, *closing], notices, common | dict(values)
    )


def kept_parts(fit: Record, document: Document) -> dict[str, Any]:
    """What a saved fit keeps of a document: all but the parameters, which it can give at any level."""
    body, common = _parameters(fit, 0.05)
    start = list(document.body).index(body[0])
    return {
        "title": document.title,
        "before": list(document.body[:start]),
        "after": list(document.body[start + len(body) :]),
        "notices": list(document.notices),
        "values": plain({name: value for name, value in document.values.items() if name not in common}),
    }


def restored(fit: Record, parts: Mapping[str, Any], alpha: float) -> Document:
    """The reverse of `kept_parts`."""
    body, common = _parameters(fit, alpha)
    elements = [*parts["before"], *body, *parts["after"]]
    return Document(parts["title"], elements, tuple(parts["notices"]), common | parts["values"])


def _parameters(fit: Record, alpha: float) -> tuple[list[Element], dict[str, Any]]:
    study, table = fit.study, parameter_table(fit, alpha)
    body: list[Element] = [Heading("Regression")]
    body += map(Text, [equation(fit), *reading(fit)])
    if measure(fit) == "risk_difference":
        body.append(Text("Each covariate's coefficient is a risk difference."))
    ratios = effect_sizes(fit, alpha) if measure(fit).endswith("ratio") else None
    body.append(estimates(table[table["part"] == "margins"], alpha, ratios))
    common = {
        "formula": study.spec.formula,
        "levels": fit.levels,
        "nobs": study.nobs,
        "n_clusters": study.n_clusters,
        "converged": fit.status.converged,
        "covariance": fit.covariance,
        "params": table["estimate"],
        "bse": table["std_error"],
        "df": table["df"],
        "pvalues": table["p_value"],
        "conf_int": dict(zip(table.index, table[["lower", "upper"]].to_numpy(), strict=True)),
        "left_out": study.left_out,
    }
    if study.spec.thresholds:
        common["wald_tests"] = tests = wald_tests(fit)
        shown = tests[tests["part"].isin(["margins", "proportional odds"]) & tests["p_value"].notna()]
        shown = shown.replace({"part": {"margins": "any effect"}}).rename(
            columns={"part": "test of", "test": ""}
        )
        if len(shown):
            body.append(Table.of(shown, "Tests of whole terms", index=False))
    for part in ("association", "dropout"):
        if len(rows := table[table["part"] == part]):
            heading = "Dropout" if part == "dropout" else fit.model.association.parts[-1].heading
            body += [Heading(heading), estimates(rows, alpha)]
    if test := fit.no_association:
        body.append(Text(f"The test of no association ({p_phrase(test[1])}) is by the likelihood ratio."))
    return body, common


def estimates(table: pd.DataFrame, alpha: float, ratios: pd.DataFrame | None = None) -> Table:
    """Rows of `parameter_table`, beside the `effect_sizes` that are ratios."""
    level, finite = f"{confidence(alpha)} interval", np.isfinite(table["df"]).any()
    cells = pd.DataFrame(
        {"estimate": table["estimate"].map(number), "std error": table["std_error"].map(number)}
    )
    if finite:
        cells["df"] = table["df"].map(lambda df: number(df, 1 if df < 100 else 0))
    cells[level] = list(map(span, table["lower"], table["upper"]))
    cells["p"] = table["p_value"].map(p_value)
    header = ["", *cells]
    if ratios is not None and len(ratios):
        known = ratios.dropna(subset="lower")
        cells["ratio"] = known.iloc[:, 0].map(lambda value: number(value, 3))
        cells["span"] = pd.Series(
            [span(low, high, 3) for low, high in known[["lower", "upper"]].to_numpy()], known.index, object
        )
        header += [ratios.columns[0].replace("_", " "), level]
    return Table("", header, list(cells.astype(object).fillna("").itertuples(name=None)))
