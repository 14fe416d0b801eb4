"""The result of a likelihood fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from jointcat.arguments import require_alpha
from jointcat.arrays import Seed
from jointcat.data.frames import Frame
from jointcat.data.prepare import prepare
from jointcat.diagnostics.observed_fitted import check
from jointcat.errors import warn
from jointcat.inference.bootstrap import cluster_bootstrap
from jointcat.inference.dropout_sensitivity import refit_under_mnar
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.profile import profile_intervals
from jointcat.inference.sandwich import Covariance
from jointcat.render.document import Document, Text
from jointcat.results.bootstrap import Bootstrap
from jointcat.results.check import Check
from jointcat.results.description import describe
from jointcat.results.joint_predictions import JointPredictions
from jointcat.results.sensitivity import DropoutSensitivity
from jointcat.results.sentences import association_sentences, covariance_sentence


@dataclass(frozen=True, eq=False, repr=False)
class Fit(JointPredictions):
    """Margins and an association, fitted by maximum likelihood over the valid region."""

    _record: LikelihoodRecord

    @property
    def association(self) -> str:
        """The structure's code."""
        return self._record.model.association.code

    @property
    def constraints(self) -> tuple[str, ...]:
        """The constraints as given."""
        return self._record.constraints

    @property
    def composite(self) -> bool:
        """True for a pairwise likelihood, whose `llf`, `aic` and `bic` compare only with other pairwise ones."""
        return self._record.composite

    @property
    def llf(self) -> float:
        """The log-likelihood, with no multinomial constant. Survey weights are scaled to average 1."""
        return self._record.llf

    @property
    def n_params(self) -> int:
        """The number of parameters that the constraints leave free."""
        return self._record.n_params

    @property
    def aic(self) -> float:
        """Akaike's criterion. A pairwise likelihood has the composite one, and a survey Lumley and Scott's."""
        return self._record.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting clusters. NaN for a survey."""
        return self._record.bic

    @property
    def at_boundary(self) -> bool:
        """Whether the optimum is on the edge of the valid region, or at infinity."""
        return self._record.status.at_boundary

    def refit(self, data: Frame) -> "Fit":
        """The same model fitted to other data."""
        fit = self._record
        study = prepare(fit.study.spec, data, fit.model.association.needs)
        return Fit(fit.of(study, fit.model.association, fit.constraints, fit.covariance))

    def with_covariance(self, covariance: Covariance) -> "Fit":
        """The same estimates with another covariance, in every table and interval."""
        return Fit(self._record.with_covariance(covariance))

    def profile_intervals(
        self, names: str | Sequence[str] | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Profile-likelihood intervals, `lower` and `upper`, which hold near an edge where Wald's do not."""
        return profile_intervals(self._record, names, alpha)

    def bootstrap(self, replicates: int = 999, *, rng: Seed = 0, n_jobs: int | None = None) -> Bootstrap:
        """The cluster bootstrap: standard errors and percentile intervals from resampled clusters."""
        fit = self._record
        covariance = "robust" if fit.composite else "model"
        refit = partial(
            fit.of,
            association=fit.model.association,
            constraints=fit.constraints,
            covariance=covariance,
            start=fit.theta,
        )
        return Bootstrap(fit, *cluster_bootstrap(fit, refit, replicates, rng, n_jobs))

    def check(
        self, replicates: int | None = None, *, alpha: float = 0.05, rng: Seed = 0, n_jobs: int | None = None
    ) -> Check:
        """Tests of the regression and of the association, and observed against fitted margins, ratios and counts.

        Where chi-square does not apply to the table of profiles, its p-values come from a parametric bootstrap:
        by default 99 replicates if the fit is small, and none otherwise. `replicates=0` never runs one.
        """
        return Check(check(self._record, replicates, alpha, rng, n_jobs))

    def dropout_sensitivity(
        self,
        values: Sequence[float] = (-2, -1, -0.5, 0, 0.5, 1, 2),
        *,
        scores: Sequence[float] | None = None,
        alpha: float = 0.05,
    ) -> DropoutSensitivity:
        """The fit again under MNAR, with `dropout:current` fixed at each of the values.

        Each level above the lowest gets the value times its entry in `scores`, by default 1.
        """
        require_alpha(alpha)
        fits = {
            value: Fit(record) for value, record in refit_under_mnar(self._record, values, scores).items()
        }
        result = DropoutSensitivity(fits, alpha)
        warn(result.notices)
        return result

    def _describe(self, alpha: float = 0.05) -> Document:
        fit = self._record
        kind, prefix = ("Pairwise log-likelihood", "composite ") if self.composite else ("Log-likelihood", "")
        if fit.study.sampling:
            kind, prefix = f"Weighted {kind.lower()}", "design-based "
        bic = "" if np.isnan(self.bic) else f", {prefix}BIC {self.bic:.2f}"
        facts = [
            f"{kind} {self.llf:.4f} with {self.n_params} parameters; {prefix}AIC {self.aic:.2f}{bic}.",
            covariance_sentence(fit, likelihood=True),
        ]
        sentences = [Text(sentence) for sentence in association_sentences(fit.model, self.params)]
        names = ("association", "llf", "aic", "bic", "n_params", "at_boundary", "composite")
        values = {name: getattr(self, name) for name in names}
        return describe(fit, f"Association {self.association}", facts, sentences, self.notices, values, alpha)

    def __repr__(self) -> str:
        return f"<Fit {self.formula!r}, association {self.association}, llf {self.llf:.4f}>"
