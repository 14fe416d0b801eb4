"""The bivariate model beside the model of one score."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from jointcat.arrays import Seed
from jointcat.errors import Notice
from jointcat.render.document import Document, Element, Heading, Table, Text
from jointcat.render.result import Result
from jointcat.scores.estimates import ScoreEstimates
from jointcat.scores.reductions import Reductions
from jointcat.scores.search import Rules
from jointcat.scores.sensitivity import added_notices, aligned
from jointcat.scores.validation import cross_validate


@dataclass(frozen=True, eq=False, repr=False)
class ScoreComparison(Result):
    """The result of `ScoreModel.compare`: two scores against one.

    Attributes
    ----------
    scores : Reductions
        The two scores and their reductions.
    coefficients : DataFrame
        The means and standard deviations of both full models.
    chosen : DataFrame
        The means of each one's best model.
    fitted : DataFrame
        Each model's correlation with its own response. The targets differ, so these cannot rank the models.
    validation : DataFrame
        Both models' correlations and errors on the same target, for people who were held out.
    reduction : str
        The name of the reduced score.
    folds : int
        The number of folds.
    notices : tuple of Notice
        What a reader of the numbers should know.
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

    def _describe(self) -> Document:
        scores = self.scores._describe()
        body: list[Element] = [
            Text(
                f"{self.scores.n_people} people have both scores. The reduced model is that of {self.reduction}."
            ),
            *scores.body,
            Table.of(self.coefficients, "Full models"),
            Table.of(self.chosen, "Chosen models"),
            Heading("Correlation of fitted and observed"),
            Text("Each model is scored on its own response here, so the two columns cannot rank the models."),
            Table.of(self.fitted),
            Heading("Cross-validation on the same target"),
            Text(
                f"{self.folds} folds of people, with the terms chosen anew in each. mse_gain is the reduced model's "
                "mean squared error less the bivariate model's: above 0, modelling both scores predicts better."
            ),
            Table.of(self.validation),
        ]
        values = {
            **scores.values,
            "reduction": self.reduction,
            **{name: getattr(self, name).to_dict() for name in ("coefficients", "chosen", "fitted")},
            "folds": self.folds,
            "validation": self.validation.reset_index(),
        }
        return Document("Two scores or one", body, self.notices, values)


def compare(
    both: ScoreEstimates,
    one: ScoreEstimates,
    scores: Reductions,
    how: Mapping[str, Rules],
    folds: int,
    rng: Seed,
) -> ScoreComparison:
    """Put the two models side by side. `how` holds each one's rules of selection, by its label."""
    validation = cross_validate(both, one, how, folds, rng)
    models = {"bivariate": both, "reduced": one}
    best = {name: model._best(how[model.label]) for name, model in models.items()}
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
