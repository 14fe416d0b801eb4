"""The bivariate model beside the model of one score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from jointcat.arrays import Seed
from jointcat.errors import Notice
from jointcat.results.text import Summary, paragraphs
from jointcat.scores import search
from jointcat.scores.reductions import Reductions
from jointcat.scores.search import Rules
from jointcat.scores.sensitivity import added_notices, aligned
from jointcat.scores.text import Shown, nested, sections, table
from jointcat.scores.validation import cross_validate

if TYPE_CHECKING:
    from jointcat.scores.model import ScoreModel


@dataclass(frozen=True, eq=False, repr=False)
class ScoreComparison(Shown):
    """Two scores against one.

    `coefficients` holds both full models, and `chosen` the means of each one's best model. `fitted` is each
    model's correlation with its own response, so its columns are not comparable; `validation` compares
    predictions of the same target for people who were held out.
    """

    scores: Reductions
    coefficients: pd.DataFrame
    chosen: pd.DataFrame
    fitted: pd.DataFrame
    validation: pd.DataFrame
    reduction: str
    folds: int
    notices: tuple[Notice, ...]

    @property
    def correlations(self) -> pd.DataFrame:
        """The correlations of the two scores and their reductions."""
        return self.scores.correlations

    @property
    def descriptives(self) -> pd.DataFrame:
        """The means, deviations and quartiles of the two scores and their reductions."""
        return self.scores.descriptives

    def summary(self) -> Summary:
        """Every table, with how to read it."""
        own = "Each model is scored on its own response here, so the two columns cannot rank the models."
        held = (
            f"{self.folds} folds of people, with the terms chosen anew in each. mse_gain is the reduced model's "
            "mean squared error less the bivariate model's: above 0, modelling both scores predicts better."
        )
        parts = [
            f"Correlations of the scores\n{table(self.correlations)}",
            f"Descriptives\n{table(self.descriptives, 3)}",
            f"Full models\n{table(self.coefficients)}",
            f"Chosen models\n{table(self.chosen)}",
            f"Correlation of fitted and observed\n{paragraphs([own])}\n{table(self.fitted)}",
            f"Cross-validation on the same target\n{paragraphs([held])}\n{table(self.validation)}",
        ]
        facts = [
            f"{self.scores.n_people} people have both scores. The reduced model is that of {self.reduction}."
        ]
        return sections("Two scores or one", [*facts, *self.scores.rules], parts, self.notices)

    def to_dict(self) -> dict[str, Any]:
        """The tables as plain values."""
        return self.scores.to_dict() | {
            "reduction": self.reduction,
            "coefficients": nested(self.coefficients),
            "chosen": nested(self.chosen),
            "fitted": nested(self.fitted),
            "folds": self.folds,
            "validation": self.validation.reset_index().to_dict("records"),
            "notices": list(self.notices),
        }

    def _main_table(self) -> pd.DataFrame:
        return self.validation


def compare(
    both: "ScoreModel", one: "ScoreModel", how: Mapping[str, Rules], folds: int, rng: Seed
) -> ScoreComparison:
    """Put the two models side by side. `how` holds each one's rules of selection, by its label."""
    scores, validation = both.reductions(), cross_validate(both, one, how, folds, rng)
    models = {"bivariate": both, "reduced": one}
    best = {name: m.on_columns(search.best(m.problem, m.columns, how[m.label])) for name, m in models.items()}
    order = aligned([both.params, one.params])
    coefficients = pd.DataFrame(
        {"bivariate": both.params, "bivariate_sd": both.sd, "reduced": one.params, "reduced_sd": one.sd},
        order,
    )
    chosen = pd.DataFrame({name: model.params for name, model in best.items()}, order).dropna(how="all")
    fitted = pd.DataFrame(
        {name: {"full": models[name].correlation, "chosen": best[name].correlation} for name in models}
    )
    notices = (*scores.notices, *added_notices(both, one))
    return ScoreComparison(scores, coefficients, chosen, fitted, validation, one.label, int(folds), notices)
