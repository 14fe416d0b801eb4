"""A posterior as text."""

from collections.abc import Mapping, Sequence

import pandas as pd

from jointcat.errors import listing
from jointcat.results import text
from jointcat.results.regression import Regression


def report(
    mean: Regression,
    table: pd.DataFrame,
    facts: Sequence[str],
    priors: Mapping[str, str],
    notices: Sequence[str],
    alpha: float,
) -> text.Summary:
    """The data, `facts` on the sample, the parameters in `table` (as `tidy` gives it), priors and notices."""
    table = table.set_index("term")
    title = f"Posterior under association {mean.model.association.code}: {mean.formula}"
    sections = [
        f"{title}\n" + text.paragraphs([*text.data_sentences(mean), *facts]),
        "Regression\n" + text.paragraphs([text.equation(mean), *text.reading(mean)]),
        _estimates(table[table["part"] == "margins"], alpha),
    ]
    for part in ("association", "dropout"):
        if len(rows := table[table["part"] == part]):
            sections.append(f"{part.capitalize()}\n{_estimates(rows, alpha)}")
    sections.append(text.paragraphs(text.association_sentences(mean.model, table["mean"])))
    lines = [
        f"{listing((name for name in priors if priors[name] == label), 6)}: {label}"
        for label in dict.fromkeys(priors.values())
    ]
    sections.append("Priors (their product, cut to the valid region)\n" + text.paragraphs(lines, "- "))
    if notices:
        sections.append("Notices\n" + text.paragraphs(notices, "- "))
    return text.Summary("\n\n".join(sections))


def _estimates(table: pd.DataFrame, alpha: float) -> str:
    rows = [
        [str(name), text.number(row["mean"])]
        + (
            [
                text.number(row["sd"]),
                f"{text.number(row['lower'])} to {text.number(row['upper'])}",
                f"{row['r_hat']:.3f}",
                f"{row['ess_bulk']:.0f}",
                f"{row['ess_tail']:.0f}",
            ]
            if row["sd"]
            else ["fixed", "", "", "", ""]
        )
        for name, row in table.iterrows()
    ]
    level = f"{100 * (1 - alpha):g}% credible interval"
    return text.grid(["", "mean", "sd", level, "R-hat", "bulk ESS", "tail ESS"], rows)
