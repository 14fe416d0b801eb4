"""The record of a likelihood fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.specification import Needs
from jointcat.data.study import Study
from jointcat.estimate.gee.dropout_weights import DropoutWeights
from jointcat.estimate.likelihood.maximum import Estimate, maximise
from jointcat.estimate.likelihood.space import Space
from jointcat.inference.added_terms import efficient_scores
from jointcat.inference.bias import Estimator, assessed
from jointcat.inference.recipe import Method, Recipe
from jointcat.inference.record import Record
from jointcat.inference.sandwich import Covariance, likelihood_uncertainty, require_covariance
from jointcat.inference.status import likelihood_status
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.threads import one_blas_thread


@dataclass(frozen=True)
class LikelihoodRecipe(Recipe["LikelihoodRecord"]):
    """Maximum likelihood under an association."""

    association: Association
    constraints: tuple[str, ...] = ()

    @property
    def needs(self) -> Needs:
        return self.association.needs

    def fit_study(self, study: Study) -> "LikelihoodRecord":
        return LikelihoodRecord.of(study, self.association, self.constraints, self.covariance)


@dataclass(frozen=True, eq=False)
class LikelihoodRecord(Record):
    """Margins and an association, fitted by maximum likelihood over the valid region."""

    recipe: LikelihoodRecipe
    estimate: Estimate

    @classmethod
    def of(
        cls,
        study: Study,
        association: Association,
        constraints: Sequence[str] = (),
        covariance: str = "auto",
        start: Array | None = None,
    ) -> Self:
        """Fit a prepared study, from the fixed starts or from the coefficients `start`."""
        model = Model.of(study, association)
        require_covariance(study, covariance, Covariance)
        estimate = maximise(model, study.blocks, Space.of(model, constraints), start)
        weights = DropoutWeights.needed(study) if model.association.linked else None
        return cls.at(study, model, estimate, tuple(constraints), covariance).assessed(weights)

    @classmethod
    @one_blas_thread()
    def at(
        cls, study: Study, model: Model, estimate: Estimate, constraints: tuple[str, ...], covariance: str
    ) -> Self:
        """The record of an optimum, not yet `assessed`."""
        estimate.theta.setflags(write=False)
        uncertainty = likelihood_uncertainty(study, model, estimate, covariance)
        status = likelihood_status(study, model, estimate, bool(constraints))
        recipe = LikelihoodRecipe(study.spec, covariance, model.association, constraints)
        return cls(recipe, study, model, estimate.theta, uncertainty, status, estimate)

    @one_blas_thread()
    def assessed(self, weights: DropoutWeights | None) -> Self:
        """With the verdict on its regression. `weights` are those that the study needs."""
        estimator: Estimator = "likelihood" if self.model.association.linked else "independence"
        return replace(self, status=assessed(self, estimator, weights, self.estimate))

    def resampled(self, study: Study) -> Self:
        """The same model at other weights of the clusters. What the data defined, such as the median gap, stays."""
        estimate = maximise(self.model, study.blocks, Space.of(self.model, self.constraints), self.theta)
        return self.at(study, self.model, estimate, self.constraints, "robust" if self.composite else "model")

    def with_covariance(self, covariance: str) -> Self:
        """The same estimates with other errors."""
        require_covariance(self.study, covariance, Covariance)
        uncertainty = likelihood_uncertainty(self.study, self.model, self.estimate, covariance)
        return replace(self, uncertainty=uncertainty, recipe=replace(self.recipe, covariance=covariance))

    def added_scores(self, moves: Callable[[Block], Array], count: int) -> list[tuple[Block, Array]]:
        return efficient_scores(self, self.estimate.inverse_information, moves, count)

    @property
    def constraints(self) -> tuple[str, ...]:
        """As they were given."""
        return self.recipe.constraints

    @property
    def method(self) -> Method:
        kinds = [
            kind for kind, holds in (("weighted", self.study.sampling), ("pairwise", self.composite)) if holds
        ]
        phrase = " ".join(["by maximum", *kinds, "likelihood"])
        return replace(super().method, phrase=phrase, constraints=self.constraints)

    @property
    def criteria(self) -> dict[str, float]:
        # Separation leaves a likelihood at its supremum, so it still has its criteria.
        found = {"aic": self.aic} if self.study.sampling else {"aic": self.aic, "bic": self.bic}
        return found if self.status.stationary else dict.fromkeys(found, np.nan)

    @property
    def influence(self) -> Array:
        result: Array = self.estimate.inverse_information @ np.hstack(self.estimate.scores)
        return result

    @property
    def llf(self) -> float:
        """The log-likelihood, with no multinomial constant and no penalty."""
        return self.estimate.llf - self.estimate.penalty

    @property
    def n_params(self) -> int:
        """The number of parameters that the constraints leave free."""
        flat = self.estimate.flat
        if not self.model.margins.lacking:
            return self.estimate.n_free
        # The association of a level that a unit's scale lacks moves no cluster's probability.
        return self.estimate.n_free - int(
            (np.linalg.eigvalsh(flat.T @ self.estimate.outer @ flat) < tol.ROUNDING).sum()
        )

    @property
    def composite(self) -> bool:
        """True for a pairwise likelihood."""
        return self.model.kernel.composite

    @cached_property
    def penalty(self) -> float:
        """The number of parameters; for a pairwise or a survey-weighted likelihood, the effective number."""
        bread = self.estimate.inverse_information
        if self.study.sampling:
            return float(
                (np.linalg.pinv(bread, tol.SINGULAR, hermitian=True) * self.uncertainty.covariance).sum()
            )
        return float((bread * self.estimate.outer).sum()) if self.composite else self.n_params

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return -2 * self.llf + 2 * self.penalty

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting clusters. A survey has none."""
        if self.study.sampling:
            return np.nan
        return -2 * self.llf + float(np.log(self.study.n_clusters)) * self.penalty

    @cached_property
    def no_association(self) -> tuple[float, float] | None:
        """Wald's test of an association's only parameter is poor near an edge, and the likelihood ratio is not."""
        model = self.model
        own = [i for i, p in enumerate(model.parameters) if p.part == "association"]
        if self.covariance != "auto" or self.composite or self.study.sampling or self.constraints:
            return None
        if len(own) != 1 or not self.status.stationary or self.status.unidentified:
            return None
        if (null := model.parameters[own[0]].null) is None:
            return None
        without = model.using(Association(tuple(part for part in model.association.parts if part.layer < 0)))
        smaller = maximise(without, self.study.blocks, Space.of(without), np.delete(self.theta, own))
        root = np.sqrt(max(2 * (self.estimate.llf - smaller.llf), 0)) * np.sign(
            self.natural[0][own[0]] - null
        )
        return float(root), float(2 * special.ndtr(-abs(root)))
