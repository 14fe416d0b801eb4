"""Model choice by Bayes factor (Angers and Biswas 2002)."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from jointcat.errors import Notice
from jointcat.progress import tracked
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.result import Result
from jointcat.scores import search
from jointcat.scores.estimates import ScoreEstimates
from jointcat.scores.search import Columns, Rules

Chosen = TypeVar("Chosen", bound=ScoreEstimates)
FEW_TERMS = 8


@dataclass(frozen=True, eq=False, repr=False)
class ScoreSelection(Result, Generic[Chosen]):
    """The result of `ScoreModel.select`.

    Attributes
    ----------
    best : ScoreModel
        The model with the largest Bayes factor. Its intervals take no account of the selection.
    path : DataFrame
        For each model on the backward path: the term `dropped`, the `terms` left, `log_bf` against the full
        model, and `bic`.
    subsets : DataFrame or None
        The same for all subsets, best first, with their `probability`. None where they were too many to try.
    notices : tuple of Notice
        Whether a model off the path is better.
    """

    best: Chosen
    path: pd.DataFrame
    subsets: pd.DataFrame | None
    notices: tuple[Notice, ...]

    def _describe(self) -> Document:
        path = self.path.assign(terms=self.path["terms"].map(len))
        path["chosen"] = ["*" if terms == self.best.terms else "" for terms in self.path["terms"]]
        body: list[Element] = [
            Text(
                "log_bf is the log Bayes factor against the full model: higher is better. A lower BIC is better."
            ),
            Table.of(path, "Backward path", index=False, digits=2),
        ]
        if self.subsets is not None:
            top = self.subsets.head(5)
            top = top.drop(columns="terms").assign(terms=top["terms"].map(" + ".join))
            body.append(Table.of(top, f"The best of all {len(self.subsets)} subsets", index=False, digits=2))
        best = self.best._describe()
        body.append(Text(f"Chosen: {' + '.join(self.best.terms)}"))
        body += [element for element in best.body if isinstance(element, Table)]
        return Document("Model choice", body, self.notices, vars(self) | {"best": best})


def select(model: Chosen, how: Rules) -> ScoreSelection[Chosen]:
    """Walk the path, and try all subsets where they are few or asked for."""
    problem, start = model._problem, model._columns

    def row(columns: Columns) -> dict[str, Any]:
        smaller = model._on(columns)
        return {
            "terms": smaller.terms,
            "log_bf": smaller.log_marginal - model.log_marginal,
            "bic": smaller.bic,
        }

    few = len(search.free_terms(problem, start, how.keep)) <= FEW_TERMS
    everything = search.subsets(problem, start, how.keep) if few or how.exhaustive else []
    steps = search.backward(problem, start, how.keep)
    path = pd.DataFrame([{"dropped": term} | row(columns) for term, columns, _ in steps])
    chosen, subsets, notices = steps[np.argmax(path["log_bf"])][1], None, []
    if everything:
        subsets = pd.DataFrame([row(columns) for columns in tracked(everything, len(everything), "Subsets")])
        subsets["probability"] = softmax(subsets["log_bf"].to_numpy())
        top = everything[np.argmax(subsets["log_bf"])]
        subsets = subsets.sort_values("log_bf", ascending=False, kind="stable", ignore_index=True)
        if how.exhaustive:
            chosen = top
        elif top != chosen:
            text = (
                f"A model off the path is better by {subsets['log_bf'][0] - path['log_bf'].max():.2f} in log "
                f"Bayes factor: {' + '.join(subsets['terms'][0])}. search='all' (--search all) chooses it."
            )
            notices.append(Notice("off-path", text))
    return ScoreSelection(model._on(chosen), path, subsets, tuple(notices))
