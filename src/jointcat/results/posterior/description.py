"""A regression's posterior as a document."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jointcat.errors import Notice, listing
from jointcat.inference.record import Record
from jointcat.render.document import Document, Element, Heading, Table, Text
from jointcat.render.phrases import confidence, number, span
from jointcat.results.sentences import association_sentences, data_sentences, equation, reading


def describe(
    mean: Record,
    table: pd.DataFrame,
    facts: Sequence[str],
    priors: Mapping[str, str],
    notices: Sequence[Notice],
    values: Mapping[str, Any],
    alpha: float,
) -> Document:
    """The data, `facts` on the sample, the parameters in `table` (`tidy` by term), priors and notices."""
    body: list[Element] = [*map(Text, [*data_sentences(mean), *facts]), Heading("Regression")]
    body += [
        *map(Text, [equation(mean), *reading(mean)]),
        _estimates(table[table["part"] == "margins"], alpha),
    ]
    for part in ("association", "dropout"):
        if len(rows := table[table["part"] == part]):
            body += [Heading(part.capitalize()), _estimates(rows, alpha)]
    body += map(Text, association_sentences(mean.model, table["mean"]))
    body.append(Heading("Priors (their product, cut to the valid region)"))
    for label in dict.fromkeys(priors.values()):
        body.append(
            Text(f"{listing((name for name in priors if priors[name] == label), 6)}: {label}", "item")
        )
    title = f"Posterior under association {mean.model.association.code}: {mean.study.spec.formula}"
    return Document(title, body, notices, values)


def _estimates(table: pd.DataFrame, alpha: float) -> Table:
    rows = []
    for name, row in table.iterrows():
        spread = ["fixed", "", "", "", ""]
        if row["sd"]:
            mixing = [f"{row['r_hat']:.3f}", f"{row['ess_bulk']:.0f}", f"{row['ess_tail']:.0f}"]
            spread = [number(row["sd"]), span(row["lower"], row["upper"]), *mixing]
        rows.append([str(name), number(row["mean"]), *spread])
    level = f"{confidence(alpha)} credible interval"
    return Table("", ["", "mean", "sd", level, "R-hat", "bulk ESS", "tail ESS"], rows)
