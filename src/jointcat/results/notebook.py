"""Results as HTML for Jupyter."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from jointcat.results import text

if TYPE_CHECKING:
    from jointcat.results.regression import Regression


def html_table(title: str, table: pd.DataFrame, notes: Iterable[str]) -> str:
    """A table of text under a title, with a paragraph for each note. Everything is escaped."""
    below = "".join(f"<p>{escape(note)}</p>" for note in notes)
    with pd.option_context("display.max_colwidth", None):
        body = table.to_html(index=False, border=0)
    # The classes keep MathJax from reading a label such as $x$.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title)}</b></p>{body}{below}</div>'


def regression_html(fit: "Regression") -> str:
    """The estimates, how to read them, and the notices."""
    table = fit.tidy().drop(columns="statistic")
    for name in ("estimate", "std_error", "lower", "upper"):
        table[name] = table[name].map(text.number)
    table["p_value"] = table["p_value"].map(text.p_value)
    table = table.rename(columns={"lower": "lower 95%", "upper": "upper 95%"})
    return html_table(
        repr(fit).strip("<>"), table, [*text.data_sentences(fit), *text.reading(fit), *fit.notices]
    )
