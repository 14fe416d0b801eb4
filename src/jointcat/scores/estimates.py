"""What the posterior of one score model says: its estimates, predictions and sub-models."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.frames import Frame
from jointcat.errors import ModelError, Notice, listing
from jointcat.render.document import Document, Table, Text
from jointcat.render.phrases import confidence, number, span
from jointcat.results.posterior.base import ExactPosterior
from jointcat.scores import prediction
from jointcat.scores.design import Column
from jointcat.scores.mixture import RhoMixture
from jointcat.scores.problem import Problem
from jointcat.scores.reductions import correlation
from jointcat.scores.search import Columns, Names, Rules, best, named_terms
from jointcat.scores.sentences import facts
from jointcat.scores.study import ScoreStudy

_PLAIN = ("label", "nobs", "n_people", "left_out", "kappa", "sigma2", "rho", "log_marginal", "bic")


@dataclass(frozen=True, eq=False, repr=False)
class ScoreEstimates(ExactPosterior):
    """The part of `ScoreModel` that concerns one model. The analyses of several models build on it."""

    _LEAST_ALPHA = 1e-6
    """Further out, the error of the interpolated distribution of rho would show."""

    _study: ScoreStudy
    _problem: Problem
    _columns: Columns

    @property
    def label(self) -> str:
        """The name of the reduced score, or "bivariate"."""
        return self._study.reduction.kind if self._study.reduction else "bivariate"

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms in the model; a factor is one term."""
        return tuple(dict.fromkeys(column.term for column in self._fitted))

    @property
    def params(self) -> pd.Series:
        """The posterior mean of each parameter, by name."""
        return pd.Series(self._posterior.moments()[0], self._names, name="mean")

    @property
    def sd(self) -> pd.Series:
        """The posterior standard deviation of each parameter, by name."""
        return pd.Series(self._posterior.moments()[1], self._names, name="sd")

    @property
    def rho(self) -> float:
        """The posterior mean of the correlation of a person's two errors; NaN for a reduced score."""
        return float(self.params.get("rho", np.nan))

    @property
    def sigma2(self) -> float:
        """The posterior mean of the error variance."""
        return float(self.params["sigma2"])

    @property
    def kappa(self) -> float:
        """The weight of the prior."""
        return self._problem.prior.kappa

    @property
    def prior_mean(self) -> pd.Series:
        """The prior means of the coefficients."""
        return pd.Series(self._posterior.kernel.prior_mean, [c.name for c in self._fitted], name="prior_mean")

    @property
    def log_marginal(self) -> float:
        """The log marginal likelihood, less log(beta^(alpha/2) / Gamma(alpha/2)), which all models share."""
        return self._posterior.log_marginal

    @cached_property
    def bic(self) -> float:
        """BIC at the maximum of the likelihood, with people as the sample size."""
        penalty = len(self._names) * np.log(self.n_people)
        return float(penalty - 2 * self._posterior.kernel.max_log_likelihood())

    @cached_property
    def correlation(self) -> float:
        """The correlation of fitted and observed scores, both sides pooled; NaN if the fit is constant."""
        study, coefficients = self._study, np.zeros(len(self._problem.columns))
        coefficients[list(self._columns)] = self._posterior.coefficients
        return correlation((study.x @ coefficients)[study.used], study.y[study.used])

    @property
    def nobs(self) -> int:
        """The number of scores used."""
        return self._problem.data.nobs

    @property
    def n_people(self) -> int:
        """The number of people with a score that is used."""
        return self.nobs - self._problem.data.pairs

    @property
    def left_out(self) -> dict[str, int]:
        """How many scores were not used, by reason."""
        return dict(self._study.left_out)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader of the numbers should know."""
        return self._study.notices

    def cov_params(self) -> pd.DataFrame:
        """Give the posterior covariance of the coefficients.

        Returns
        -------
        DataFrame
            With the coefficients' names on both sides.
        """
        return pd.DataFrame(self._posterior.covariance, self.prior_mean.index, self.prior_mean.index)

    def predict(
        self,
        new: Frame | None = None,
        *,
        alpha: float = 0.05,
        interval: Literal["prediction", "mean"] = "prediction",
        baseline: Frame | None = None,
    ) -> pd.DataFrame:
        """Predict each score, with a credible interval.

        Parameters
        ----------
        new : DataFrame, optional
            One row for each person. By default, the data of the fit.
        alpha : float
            One minus the level of the intervals.
        interval : {"prediction", "mean"}
            Whether the interval is for a new score or for its mean.
        baseline : DataFrame, optional
            With `carry_over`, where to look up these people's earlier grades. By default, the fit's baseline.

        Returns
        -------
        DataFrame
            Each score's column, and the same with `_lower` and `_upper`. A missing covariate gives NaN.
        """
        require_choice("interval", interval, ("prediction", "mean"))
        whole = self._columns == self._problem.usable
        aliased = [
            column
            for column in self._study.layout.columns
            if column not in self._problem.columns and (whole or column.term in self.terms)
        ]
        return prediction.predict(
            self._study, self._posterior, self._fitted, aliased, new, baseline, self._tails(alpha), interval
        )

    def with_terms(self, terms: Names) -> Self:
        """Fit a sub-model to the same people.

        Parameters
        ----------
        terms : str or sequence of str
            The terms to keep. Name "Intercept" to keep that too.

        Returns
        -------
        ScoreModel
        """
        wanted = named_terms(self._problem.columns, terms)
        if not wanted:
            raise ModelError("A model needs at least one term, such as 'Intercept'.")
        for term, others in self._study.stand_ins.items():
            if term in wanted and (lacking := sorted(others - wanted)):
                raise ModelError(
                    f"A column of '{term}' was dropped as aliased with {listing(lacking)}. Keep both, or fit "
                    "the smaller formula with paired_scores."
                )
        return self._on(tuple(j for j, c in enumerate(self._problem.columns) if c.term in wanted))

    def with_kappa(self, kappa: float) -> Self:
        """Fit the same model under a prior of another weight.

        Parameters
        ----------
        kappa : float
            The weight, above 0.

        Returns
        -------
        ScoreModel
        """
        return replace(self, _problem=self._problem.with_kappa(kappa))

    @cached_property
    def _posterior(self) -> RhoMixture:
        return self._problem.fit(self._columns)

    @property
    def _fitted(self) -> list[Column]:
        return [self._problem.columns[j] for j in self._columns]

    @property
    def _names(self) -> list[str]:
        errors = ["sigma2"] if self._study.reduction else ["sigma2", "rho"]
        return [column.name for column in self._fitted] + errors

    def _on(self, columns: Columns) -> Self:
        """The sub-model on these positions among the full model's coefficients."""
        return replace(self, _columns=columns)

    def _best(self, how: Rules) -> Self:
        return self._on(best(self._problem, self._columns, how))

    def _quantiles(self, levels: Array) -> Array:
        return np.column_stack([self._posterior.quantiles(level) for level in levels])

    def _draw(self, draws: int, generator: np.random.Generator) -> Array:
        return self._posterior.sample(draws, generator)

    def _further_columns(self) -> pd.DataFrame:
        targets = self._study.targets
        sides = {c.name: "both" if len(c.sides) == 2 else targets[c.sides[0]] for c in self._fitted}
        side = pd.Series({name: sides.get(name, "") for name in self._names}, name="side")
        return pd.concat([side, self.prior_mean], axis=1)

    def _describe(self, alpha: float = 0.05) -> Document:
        study, table = self._study, self.tidy(alpha).set_index("term")
        shown = table[["side", "mean", "sd"]].assign(
            **{
                f"{confidence(alpha)} interval": list(map(span, table["lower"], table["upper"])),
                "prior mean": table["prior_mean"],
            }
        )
        if all(len(column.sides) == len(study.targets) for column in self._fitted):
            del shown["side"]
        fit = f"Log marginal likelihood {self.log_marginal:.2f}, BIC {self.bic:.2f}."
        if not np.isnan(self.correlation):
            fit += f" Correlation of fitted and observed {number(self.correlation)}."
        values: dict[str, Any] = {name: getattr(self, name) for name in _PLAIN}
        values |= {
            "responses": study.inputs.responses,
            "scores": study.inputs.scoring.by_label(),
            "V": self._problem.prior.covariance_rule,
            "terms": self.terms,
            **self._summary_values(table),
            "prior_mean": self.prior_mean,
            "correlation": self.correlation,
        }
        kind = "Reduced score" if study.reduction else "Paired scores"
        sentences = map(Text, [*facts(study, self._problem), fit])
        return Document(
            f"{kind}: {' and '.join(study.targets)}", [*sentences, Table.of(shown)], self.notices, values
        )
