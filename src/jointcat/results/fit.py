"""The result of a likelihood fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from jointcat.arrays import Array, Seed
from jointcat.association.base import Association
from jointcat.association.model import Model
from jointcat.data.prepare import prepare
from jointcat.data.study import Study
from jointcat.estimate.maximum import Estimate, maximise
from jointcat.estimate.space import Space
from jointcat.results import implied, joint, simulation, text
from jointcat.results.notices import optimum_notices
from jointcat.results.regression import Regression
from jointcat.results.uncertainty import Uncertainty


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Regression):
    """Margins and an association, fitted by maximum likelihood over the valid region."""

    estimate: Estimate
    constraints: tuple[str, ...]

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
        return cls(
            study, model, estimate.theta, uncertainty, converged, notices, estimate, tuple(constraints)
        )

    def refit(self, data: Any) -> Self:
        """The same model fitted to other data."""
        study = prepare(self.study.spec, data, self.study.needs)
        return self.of(study, self.model.association, self.constraints)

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
        sentences = text.association_sentences(self.model, self.params)
        return text.report(self, f"Association {self.association}", facts, sentences, alpha)

    def to_dict(self) -> dict[str, Any]:
        """The main attributes as plain values."""
        names = ("association", "llf", "aic", "bic", "n_params", "at_boundary", "composite")
        return super().to_dict() | {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return f"<Fit {self.formula!r}, association {self.association}, llf {self.llf:.4f}>"
