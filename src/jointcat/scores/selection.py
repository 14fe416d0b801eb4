"""Model choice by Bayes factor."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from jointcat.errors import Notice
from jointcat.progress import tracked
from jointcat.results.text import Summary, paragraphs
from jointcat.scores import search
from jointcat.scores.search import Columns, Rules
from jointcat.scores.text import Shown, sections, table

if TYPE_CHECKING:
    from jointcat.scores.model import ScoreModel

FEW_TERMS = 8


@dataclass(frozen=True, eq=False, repr=False)
class ScoreSelection(Shown):
    """`path` and `subsets` have a row per model, with `log_bf` against the full model and `bic`.

    `subsets` is sorted best first, and is None where there were too many to try unasked.
    """

    best: "ScoreModel"
    path: pd.DataFrame
    subsets: pd.DataFrame | None
    notices: tuple[Notice, ...]

    def summary(self) -> Summary:
        """The path, the leading subsets and the chosen model."""
        path = self.path.assign(terms=self.path["terms"].map(len))
        path["chosen"] = ["*" if terms == self.best.terms else "" for terms in self.path["terms"]]
        parts = [f"Backward path\n{table(path, 2, index=False)}"]
        if self.subsets is not None:
            top = self.subsets.head(5)
            top = top.drop(columns="terms").assign(terms=top["terms"].map(" + ".join))
            parts.append(f"The best of all {len(self.subsets)} subsets\n{table(top, 2, index=False)}")
        parts.append(f"{paragraphs(['Chosen: ' + ' + '.join(self.best.terms)])}\n{self.best.estimates()}")
        facts = [
            "log_bf is the log Bayes factor against the full model: higher is better. A lower BIC is better."
        ]
        return sections("Model choice", facts, parts, self.notices)

    def to_dict(self) -> dict[str, Any]:
        """The tables and the chosen model as plain values."""
        return {
            "best": self.best.to_dict(),
            "path": self.path.to_dict("records"),
            "subsets": None if self.subsets is None else self.subsets.to_dict("records"),
            "notices": list(self.notices),
        }

    def _main_table(self) -> pd.DataFrame:
        return self.path


def select(model: "ScoreModel", how: Rules) -> ScoreSelection:
    """Walk the path, and try all subsets where they are few or asked for."""
    problem, start = model.problem, model.columns

    def row(columns: Columns) -> dict[str, Any]:
        smaller = model.on_columns(columns)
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
    return ScoreSelection(model.on_columns(chosen), path, subsets, tuple(notices))
