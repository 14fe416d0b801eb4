"""The result of a likelihood fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from jointcat.arrays import Array, Seed
from jointcat.data.prepare import prepare
from jointcat.data.study import Study
from jointcat.diagnostics import observed_fitted as checking
from jointcat.errors import DataError
from jointcat.estimate.likelihood.maximum import Estimate, maximise
from jointcat.estimate.likelihood.space import Space
from jointcat.inference import profile
from jointcat.inference.notices import optimum_notices
from jointcat.inference.uncertainty import Uncertainty
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.predict import clusters as joint
from jointcat.predict import joint as predictions
from jointcat.predict import ratios as implied
from jointcat.predict import simulation
from jointcat.results import sensitivity, text
from jointcat.results.bootstrap import Bootstrap, cluster_bootstrap
from jointcat.results.check import Check
from jointcat.results.regression import Regression

FEW_CLUSTERS = 50


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Regression):
    """Margins and an association, fitted by maximum likelihood over the valid region."""

    estimate: Estimate
    constraints: tuple[str, ...]
    cov_type: str = "model"
    """Where the errors come from: the "model", or "robust" after `robust()`."""

    @classmethod
    def of(
        cls,
        study: Study,
        association: Association,
        constraints: Sequence[str] = (),
        start: Array | None = None,
    ) -> Self:
        """Fit a prepared study, from the fixed starts or from the coefficients `start`."""
        model = Model.of(study, association)
        estimate = maximise(model, study.blocks, Space.of(model, constraints), start)
        covariance = estimate.sandwich if model.kernel.composite else estimate.inverse_information
        uncertainty = Uncertainty(covariance, estimate.free, estimate.tangent, estimate.flat)
        notices = (*study.notices, *optimum_notices(study, model, estimate, uncertainty))
        converged = estimate.stationary and all(notice.kind != "separation" for notice in notices)
        estimate.theta.setflags(write=False)
        fit = cls(study, model, estimate.theta, uncertainty, converged, notices, estimate, tuple(constraints))
        # Godambe's errors are a sandwich too, and as much too small with few clusters.
        return fit.robust() if fit.composite and fit.n_clusters < FEW_CLUSTERS else fit

    def refit(self, data: Any) -> Self:
        """The same model fitted to other data."""
        study = prepare(self.study.spec, data, self.study.needs)
        again = self.of(study, self.model.association, self.constraints)
        return again.robust() if self.cov_type == "robust" else again

    def robust(self) -> Self:
        """The same estimates with cluster-robust (sandwich) errors, in every table and interval.

        With n clusters under 50 and p parameters, variances grow by n / (n - p) and intervals use t(n - p).
        """
        n, df = self.n_clusters, self.n_clusters - self.n_params
        if df < 1:
            raise DataError(f"Robust errors need more clusters ({n}) than parameters ({self.n_params}).")
        covariance = self.estimate.sandwich * (n / df if n < FEW_CLUSTERS else 1)
        uncertainty = replace(self.uncertainty, covariance=covariance, df=df if n < FEW_CLUSTERS else np.inf)
        return replace(self, uncertainty=uncertainty, cov_type="robust")

    def profile_intervals(
        self, names: str | Sequence[str] | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Profile-likelihood intervals, `lower` and `upper`, which hold near an edge where Wald's do not."""
        return profile.profile_intervals(self, names, alpha)

    def bootstrap(self, replicates: int = 999, *, rng: Seed = 0, n_jobs: int | None = None) -> Bootstrap:
        """The cluster bootstrap: standard errors and percentile intervals from resampled clusters."""
        refit = partial(
            self.of, association=self.model.association, constraints=self.constraints, start=self.theta
        )
        return cluster_bootstrap(self, refit, replicates, rng=rng, n_jobs=n_jobs)

    def check(
        self, replicates: int | None = None, *, alpha: float = 0.05, rng: Seed = 0, n_jobs: int | None = None
    ) -> Check:
        """Observed against fitted margins, ratios and counts, the Markov check, and tests of fit.

        Where chi-square does not apply, p-values come from a parametric bootstrap: by default 99 replicates if
        the fit is small, and none otherwise. `replicates=0` never runs one.
        """
        return checking.check(self, replicates, alpha, rng, n_jobs)

    def dropout_sensitivity(
        self,
        values: Sequence[float] = (-2, -1, -0.5, 0, 0.5, 1, 2),
        *,
        scores: Sequence[float] | None = None,
        alpha: float = 0.05,
    ) -> sensitivity.DropoutSensitivity:
        """The fit again under MNAR, with `dropout:current` fixed at each of the values.

        Each level above the lowest gets the value times its entry in `scores`, by default 1.
        """
        return sensitivity.dropout_sensitivity(self, values, scores, alpha)

    @property
    def association(self) -> str:
        """The structure's code."""
        return self.model.association.code

    @property
    def composite(self) -> bool:
        """True for a pairwise likelihood, whose `llf`, `aic` and `bic` compare only with other pairwise ones."""
        return self.model.kernel.composite

    @property
    def llf(self) -> float:
        """The log-likelihood, with no multinomial constant."""
        return self.estimate.llf

    @property
    def n_params(self) -> int:
        """The number of parameters that the constraints leave free."""
        return self.estimate.n_free

    @property
    def _penalty(self) -> float:
        estimate = self.estimate
        return (
            float((estimate.inverse_information * estimate.outer).sum()) if self.composite else self.n_params
        )

    @property
    def aic(self) -> float:
        """Akaike's criterion; for a pairwise likelihood, the composite one with penalty tr(J H^-1)."""
        return -2 * self.llf + 2 * self._penalty

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting clusters."""
        return -2 * self.llf + float(np.log(self.n_clusters)) * self._penalty

    @property
    def at_boundary(self) -> bool:
        """Whether the optimum is on the edge of the valid region, or at infinity."""
        return any(notice.kind in ("boundary", "unbounded", "separation") for notice in self.notices)

    def profile_probabilities(self, new: Any = None) -> pd.DataFrame:
        """The probability of every profile (columns, as tuples of levels) for each cluster (rows).

        The data's own clusters are completed with the units that they lack where the covariates are known and
        the fit is valid. Any other cluster has its own columns, with NaN for the absent units.
        """
        return joint.profile_probabilities(self, new)

    def class_probabilities(self, new: Any = None) -> pd.DataFrame:
        """P(level | class) at each row, in columns (class, level), for N and L."""
        return joint.class_probabilities(self, new)

    def count_probabilities(self, new: Any = None, *, level: Any = None) -> pd.DataFrame:
        """For each cluster (rows), the distribution of the number of affected units (columns 0, 1, ...).

        A unit is affected above the lowest level, or from `level` on. A cluster's units are its rows.
        """
        return predictions.count_probabilities(self, new, level)

    def any_probability(self, new: Any = None, *, level: Any = None) -> pd.Series:
        """For each cluster, the probability that at least one unit is affected."""
        return predictions.any_probability(self, new, level)

    def worst_probabilities(self, new: Any = None) -> pd.DataFrame:
        """For each cluster (rows), the distribution of its highest level (columns)."""
        return predictions.worst_probabilities(self, new)

    def conditional_probabilities(
        self, new: Any = None, *, units: Sequence[Any] | None = None
    ) -> pd.DataFrame:
        """Each row's distribution given the responses in its cluster's other rows, as of one eye given its fellow.

        Missing responses are summed out. `units` keeps the rows of those units only.
        """
        return predictions.conditional_probabilities(self, new, units)

    def class_membership(self, new: Any = None) -> pd.DataFrame:
        """For each cluster (rows), the probability of each class of N or L (columns), given its responses."""
        return predictions.class_membership(self, new)

    def dependence_ratios(
        self, order: int = 2, *, units: Sequence[Any] | None = None, new: Any = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The implied ratio of every `order` of the `units` at levels above the lowest, with its interval.

        Where a ratio depends on covariates it is averaged over the clusters of the data, or of `new`: the sum
        of their joint probabilities over the sum of their products of margins.
        """
        return implied.dependence_ratios(self, order, units, new, alpha)

    def simulate(self, new: Any = None, *, rng: Seed = None) -> pd.DataFrame:
        """The rows of the fit, or `new`, with fresh responses. Weighted clusters are expanded."""
        return simulation.simulate(self, new, rng)

    def summary(self, alpha: float = 0.05) -> text.Summary:
        """The fit in tables and plain sentences."""
        kind = "Pairwise log-likelihood" if self.composite else "Log-likelihood"
        prefix = "composite " if self.composite else ""
        facts = [
            f"{kind} {self.llf:.4f} with {self.n_params} parameters; {prefix}AIC {self.aic:.2f}, "
            f"{prefix}BIC {self.bic:.2f}." + (" Godambe standard errors." if self.composite else "")
        ]
        if self.cov_type == "robust":
            df = self.uncertainty.df
            few = f", corrected for few clusters, with t on {df:g} df" if np.isfinite(df) else ""
            facts.append(f"Standard errors, intervals and p-values are cluster-robust{few}.")
        sentences = text.association_sentences(self.model, self.params)
        return text.report(self, f"Association {self.association}", facts, sentences, alpha)

    def to_dict(self) -> dict[str, Any]:
        """The main attributes as plain values."""
        names = ("association", "llf", "aic", "bic", "n_params", "at_boundary", "composite", "cov_type")
        return super().to_dict() | {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return f"<Fit {self.formula!r}, association {self.association}, llf {self.llf:.4f}>"
