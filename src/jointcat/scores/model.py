"""The fitted model of two scores, or of one reduced score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from jointcat.arrays import Seed, seeded
from jointcat.errors import ModelError, Notice, warn
from jointcat.results.draws import as_chains, require_draws
from jointcat.results.text import Summary, grid, number
from jointcat.scores import comparison, prediction, selection, sensitivity
from jointcat.scores.comparison import ScoreComparison
from jointcat.scores.design import Column
from jointcat.scores.mixture import RhoMixture
from jointcat.scores.problem import Problem
from jointcat.scores.reductions import Reductions, correlation, tabulate
from jointcat.scores.search import Columns, Names, named_terms, rules
from jointcat.scores.selection import ScoreSelection
from jointcat.scores.sensitivity import KAPPAS, ScoreSensitivity
from jointcat.scores.sentences import facts
from jointcat.scores.study import ScoreStudy, prepare
from jointcat.scores.text import Shown, sections


@dataclass(frozen=True, eq=False, repr=False)
class ScoreModel(Shown):
    """An exact posterior. Its parameters are the coefficients, `sigma2` and, for two scores, `rho`."""

    study: ScoreStudy
    problem: Problem
    columns: Columns

    @cached_property
    def _posterior(self) -> RhoMixture:
        return self.problem.fit(self.columns)

    @property
    def _fitted(self) -> list[Column]:
        return [self.problem.columns[j] for j in self.columns]

    @property
    def _names(self) -> list[str]:
        return [*(c.name for c in self._fitted), "sigma2", *([] if self.study.reduction else ["rho"])]

    @property
    def label(self) -> str:
        """'bivariate', or the name of the reduced score."""
        return self.study.reduction.kind if self.study.reduction else "bivariate"

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms in the model; a factor is one term."""
        return tuple(dict.fromkeys(column.term for column in self._fitted))

    @property
    def params(self) -> pd.Series:
        """The posterior means."""
        return pd.Series(self._posterior.moments()[0], self._names, name="mean")

    @property
    def sd(self) -> pd.Series:
        """The posterior standard deviations."""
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
        return self.problem.prior.kappa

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
        return float(
            len(self._names) * np.log(self.n_people) - 2 * self._posterior.kernel.max_log_likelihood()
        )

    @property
    def correlation(self) -> float:
        """The correlation of fitted and observed scores, both sides pooled; NaN if the fit is constant."""
        used = self.study.used
        return correlation(
            self.study.x[used][:, self.columns] @ self._posterior.coefficients, self.study.y[used]
        )

    @property
    def nobs(self) -> int:
        """The number of scores used."""
        return self.problem.data.nobs

    @property
    def n_people(self) -> int:
        """The number of people with a score that is used."""
        return self.nobs - self.problem.data.pairs

    @property
    def left_out(self) -> dict[str, int]:
        """How many scores were not used, by reason."""
        return dict(self.study.left_out)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader of the numbers should know."""
        return self.study.notices

    def cov_params(self) -> pd.DataFrame:
        """The posterior covariance of the coefficients."""
        return pd.DataFrame(self._posterior.covariance, self.prior_mean.index, self.prior_mean.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed credible intervals, in the columns `lower` and `upper`."""
        ends = [self._posterior.quantiles(level) for level in prediction.tails(alpha)]
        return pd.DataFrame(np.transpose(ends), self._names, ["lower", "upper"])

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per parameter: its `term`, the `side` that it acts on, mean, sd, interval and prior mean."""
        targets = self.study.targets
        sides = {c.name: "both" if len(c.sides) == 2 else targets[c.sides[0]] for c in self._fitted}
        table = pd.concat([self.params, self.sd, self.conf_int(alpha), self.prior_mean], axis=1)
        table.insert(0, "side", [sides.get(name, "") for name in table.index])
        return table.rename_axis("term").reset_index()

    def predict(
        self, new: Any = None, *, alpha: float = 0.05, interval: str = "prediction", baseline: Any = None
    ) -> pd.DataFrame:
        """Each score's predicted value with `_lower` and `_upper`, for each row of `new` or of the data.

        `interval` is "prediction" for a new score, or "mean" for its mean. With `carry_over`, people are
        looked up in the fit's baseline, or in the one given. A missing covariate gives NaN.
        """
        whole = self.columns == self.problem.usable
        aliased = [
            column
            for column in self.study.layout.columns
            if column not in self.problem.columns and (whole or column.term in self.terms)
        ]
        return prediction.predict(
            self.study, self._posterior, self._fitted, aliased, new, baseline, alpha, interval
        )

    def sample(self, draws: int = 4000, *, rng: Seed = None) -> pd.DataFrame:
        """Independent draws from the posterior, with a column per parameter."""
        require_draws(draws)
        return pd.DataFrame(self._posterior.sample(draws, seeded(rng)), columns=self._names)

    def to_arviz(self, draws: int = 1000, *, rng: Seed = None) -> Any:
        """Four chains of independent draws, for ArviZ's plots."""
        return as_chains(lambda size: self.sample(size, rng=rng), draws)

    def on_columns(self, columns: Columns) -> Self:
        """The sub-model on these positions among the full model's coefficients."""
        return replace(self, columns=columns)

    def with_terms(self, terms: Names) -> Self:
        """The sub-model with just these terms, for the same people. Name 'Intercept' to keep it."""
        wanted = named_terms(self.problem.columns, terms)
        if not wanted:
            raise ModelError("A model needs at least one term, such as 'Intercept'.")
        return self.on_columns(tuple(j for j, c in enumerate(self.problem.columns) if c.term in wanted))

    def with_kappa(self, kappa: float) -> Self:
        """The same model under a prior of another weight."""
        return replace(self, problem=self.problem.with_kappa(kappa))

    def select(
        self, *, keep: Names = (), drop_intercept: bool = False, search: str = "path"
    ) -> ScoreSelection:
        """Choose terms by Bayes factor, on the backward "path" or among "all" subsets.

        `keep` names terms that must stay. The intercept stays too, unless `drop_intercept`.
        """
        return selection.select(self, rules(self._fitted, keep, drop_intercept, search))

    def sensitivity(
        self,
        kappas: Sequence[float] = KAPPAS,
        *,
        terms: Names = None,
        reduction: str | None = "z",
        keep: Names = (),
        drop_intercept: bool = False,
        search: str = "path",
    ) -> ScoreSensitivity:
        """The full model beside its `reduction`, the best model, and the model with `terms`, at each kappa.

        `terms` are by default those that `select` chooses, whose options these are too.
        """
        one = self.reduced(reduction) if reduction and not self.study.reduction else None
        return sensitivity.sensitivity(
            self, one, kappas, terms, rules(self._fitted, keep, drop_intercept, search)
        )

    def reductions(self) -> Reductions:
        """The two scores and their four reductions, for the people who have both in the model."""
        inputs = self.study.inputs
        return tabulate(
            inputs.wave, inputs.wave.people[self.study.used.all(1)], inputs.responses, inputs.scale
        )

    def reduced(self, reduction: str = "z", *, prior_mean: Any = None, V: Any = None) -> "ScoreModel":
        """The model of one score per person, "z", "steps", "worse" or "mean", on the same terms.

        A prior mean or a V that was given as numbers belongs to other coefficients: give this model its own.
        """
        if self.study.reduction:
            raise ModelError(
                f"This is already the model of one score, {self.label}. Use the bivariate model."
            )
        prior = self.problem.prior
        lost = ["prior mean"] if prior_mean is None and not np.isnan(prior.given).all() else []
        lost += ["V"] if V is None and prior.covariance_rule == "given" else []
        v = "identity" if V is None and prior.covariance_rule == "identity" else V
        study, problem = prepare(self.study.inputs, reduction or "", self.kappa, prior.sigma2, prior_mean, v)
        if lost:
            text = (
                f"The default replaces the {' and '.join(lost)} given for the bivariate model's coefficients."
            )
            study = replace(study, notices=(*study.notices, Notice("default-prior", text)))
        model = ScoreModel(study, problem, problem.usable)
        warn(notice for notice in model.notices if notice not in self.notices)
        return model if self.columns == self.problem.usable else model.with_terms(self._in(model, self.terms))

    def compare(
        self,
        reduction: str = "z",
        *,
        folds: int = 10,
        rng: Seed = 0,
        keep: Names = (),
        drop_intercept: bool = False,
        search: str = "path",
    ) -> ScoreComparison:
        """This model beside that of a reduced score, with both cross-validated on the same targets."""
        one, staying = self.reduced(reduction), named_terms(self._fitted, keep)
        how = {
            self.label: rules(self._fitted, staying, drop_intercept, search),
            one.label: rules(one._fitted, self._in(one, tuple(staying)), drop_intercept, search),
        }
        return comparison.compare(self, one, how, folds, rng)

    def _in(self, other: "ScoreModel", terms: Sequence[str]) -> list[str]:
        """What these terms are called in a reduced model."""
        return [c.plain_term for c in self._fitted if c.term in terms and c.plain_term in other.terms]

    def estimates(self, alpha: float = 0.05) -> str:
        """The table of the summary."""
        sided = any(len(column.sides) < len(self.study.targets) for column in self._fitted)
        header = ["", "side", "mean", "sd", f"{100 * (1 - alpha):g}% interval", "prior mean"]
        rows = [
            [term, side, number(mean), number(sd), f"{number(lower)} to {number(upper)}", number(prior)]
            for term, side, mean, sd, lower, upper, prior in self.tidy(alpha).itertuples(index=False)
        ]
        first, *rest = (row if sided else [row[0], *row[2:]] for row in (header, *rows))
        return grid(first, rest, left=(0, 1) if sided else (0,))

    def summary(self, alpha: float = 0.05) -> Summary:
        """The data, the prior, the estimates and the notices."""
        prediction.tails(alpha)
        title = f"{'Reduced score' if self.study.reduction else 'Paired scores'}: {' and '.join(self.study.targets)}"
        fit = f"Log marginal likelihood {self.log_marginal:.2f}, BIC {self.bic:.2f}."
        if not np.isnan(r := self.correlation):
            fit += f" Correlation of fitted and observed {r:.4f}."
        return sections(title, [*facts(self.study, self.problem), fit], [self.estimates(alpha)], self.notices)

    def to_dict(self) -> dict[str, Any]:
        """The main attributes as plain values."""
        plain = ("label", "nobs", "n_people", "left_out", "kappa", "sigma2", "rho", "log_marginal", "bic")
        return {name: getattr(self, name) for name in plain} | {
            "responses": list(self.study.inputs.responses),
            "scores": self.study.inputs.scoring.to_dict(),
            "V": self.problem.prior.covariance_rule,
            "terms": list(self.terms),
            "params": self.params.to_dict(),
            "sd": self.sd.to_dict(),
            "conf_int": {name: list(ends) for name, ends in self.conf_int().iterrows()},
            "prior_mean": self.prior_mean.to_dict(),
            "correlation": self.correlation,
            "notices": list(self.notices),
        }

    def _main_table(self) -> pd.DataFrame:
        return self.tidy().set_index("term")
