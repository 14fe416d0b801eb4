"""The result of generalised estimating equations."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import orth

from jointcat.arrays import Seed
from jointcat.data.clusters import total_weight
from jointcat.data.prepare import prepare
from jointcat.data.study import Study
from jointcat.diagnostics.observed_fitted import check_regression
from jointcat.errors import DataError, ModelError, listing
from jointcat.estimate.gee.covariance import CORRECTED, COVARIANCES, Sandwich
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.gee.solve import solve
from jointcat.estimate.gee.thresholds import Gaps
from jointcat.inference.uncertainty import Uncertainty
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.results import gee_text, text
from jointcat.results.bootstrap import Bootstrap, cluster_bootstrap
from jointcat.results.check import Check
from jointcat.results.regression import Regression

_SMALL_SAMPLE = "mancl-derouen"


@dataclass(frozen=True, eq=False, repr=False)
class GeeFit(Regression):
    """A marginal regression fitted by generalised estimating equations."""

    working: str
    covariance: str
    """The covariance in use; never "auto"."""
    requested: str
    """The covariance as it was asked for."""
    sandwich: Sandwich

    @classmethod
    def of(cls, study: Study, working: str = "independence", covariance: str = "auto") -> Self:
        """Fit a prepared study. Any `Needs` will do."""
        model = Model.of(study, Association())
        _chosen(study, covariance)
        equations = Equations.of(study, model.margins, working)
        gaps = Gaps.of(equations)
        solution = solve(equations, gaps, study.level_counts)
        solution.theta.setflags(write=False)
        return cls._with(study, model, working, covariance, Sandwich(solution, gaps))

    @classmethod
    def _with(cls, study: Study, model: Model, working: str, requested: str, sandwich: Sandwich) -> Self:
        covariance, solution, root = _chosen(study, requested), sandwich.solution, sandwich.root
        meat, lone = sandwich.meat(covariance)
        variances, axes = np.linalg.eigh(meat)
        flat = np.hstack([solution.flat, root @ lone])
        uncertainty = Uncertainty(
            root @ meat @ root.T,
            np.eye(model.size),
            orth(np.hstack([root @ axes[:, variances > 1e-10], flat])),
            flat,
            _residual_df(study) if covariance in CORRECTED else np.inf,
        )
        notices = (*study.notices, *gee_text.notices(study, model, sandwich, covariance, uncertainty))
        converged = solution.stationary and not solution.flat.size
        return cls(
            study,
            model,
            solution.theta,
            uncertainty,
            converged,
            notices,
            working,
            covariance,
            requested,
            sandwich,
        )

    def refit(self, data: Any) -> Self:
        """The same model fitted to other data."""
        return self.of(prepare(self.study.spec, data, self.study.needs), self.working, self.requested)

    def with_covariance(self, covariance: str) -> Self:
        """The same estimates with another covariance. The equations are not solved again."""
        return self._with(self.study, self.model, self.working, covariance, self.sandwich)

    def check(self, *, alpha: float = 0.05) -> Check:
        """Observed against fitted margins: the part of `Fit.check` that needs no likelihood."""
        return check_regression(self, alpha)

    def bootstrap(self, replicates: int = 999, *, rng: Seed = 0, n_jobs: int | None = None) -> Bootstrap:
        """The cluster bootstrap: standard errors and percentile intervals from resampled clusters."""
        refit = partial(self.of, working=self.working, covariance=self.requested)
        return cluster_bootstrap(self, refit, replicates, rng=rng, n_jobs=n_jobs)

    def standard_errors(self) -> pd.DataFrame:
        """Every kind of standard error, side by side."""
        return pd.DataFrame({kind: self.with_covariance(kind).bse for kind in COVARIANCES})

    @property
    def df(self) -> float:
        """The degrees of freedom of t tests and intervals; infinite where they are normal."""
        return self.uncertainty.df

    @property
    def working_params(self) -> pd.Series:
        """The working correlations or odds ratios. They weight the equations, and have no standard errors."""
        return pd.Series(self.sandwich.solution.equations.working.parameters(), name="estimate", dtype=float)

    @property
    def n_params(self) -> int:
        """The number of coefficients."""
        return self.model.size

    @property
    def quasi_llf(self) -> float:
        """The log-likelihood of independent responses, at these estimates."""
        return self.sandwich.solution.quasi_likelihood

    @cached_property
    def cic(self) -> float:
        """The correlation information criterion, QIC's penalty. It compares working structures."""
        return self.sandwich.cic

    @property
    def qic(self) -> float:
        """Pan's criterion, -2 `quasi_llf` + 2 `cic`; lower is better. It always uses the robust covariance."""
        return -2 * self.quasi_llf + 2 * self.cic

    @property
    def qicu(self) -> float:
        """QIC with the number of coefficients as its penalty. It compares formulas only."""
        return -2 * self.quasi_llf + 2 * self.n_params

    def summary(self, alpha: float = 0.05) -> text.Summary:
        """The fit in tables and plain sentences."""
        facts = [
            f"QIC {self.qic:.2f}, QICu {self.qicu:.2f}, CIC {self.cic:.2f} with {self.n_params} coefficients.",
            gee_text.covariance_sentence(self.covariance, self.requested, self.df),
        ]
        sentences = gee_text.working_sentences(self.working, self.working_params, self.model.margins)
        return text.report(self, f"GEE, working {self.working}", facts, sentences, alpha)

    def to_dict(self) -> dict[str, Any]:
        """The main attributes as plain values."""
        names = ("working", "covariance", "df", "qic", "qicu", "cic", "quasi_llf", "n_params")
        own = {name: getattr(self, name) for name in names}
        return super().to_dict() | own | {"working_params": self.working_params.to_dict()}

    def __repr__(self) -> str:
        return f"<GeeFit {self.formula!r}, working {self.working}, {self.covariance} covariance>"


def _residual_df(study: Study) -> float:
    """Clusters less columns: a column counts once, however many thresholds or levels it has a coefficient for."""
    return total_weight(study.blocks) - len(study.designs["margins"].kept)


def _chosen(study: Study, covariance: str) -> str:
    """The covariance that a request stands for, where there are clusters enough for it."""
    if not isinstance(covariance, str) or covariance not in ("auto", *COVARIANCES):
        raise ModelError(f"covariance must be one of {listing(('auto', *COVARIANCES))}, not {covariance!r}.")
    clusters = total_weight(study.blocks)
    if covariance != "model" and _residual_df(study) < 1:
        raise DataError(
            f"Too few clusters: a sandwich covariance needs more clusters of {listing(study.spec.cluster)} "
            f"({clusters:.0f}) than the formula has columns ({len(study.designs['margins'].kept)}). Check "
            "cluster=, drop terms, or trust the working structure with covariance='model'."
        )
    if covariance == "auto":
        return "robust" if clusters >= gee_text.MANY_CLUSTERS else _SMALL_SAMPLE
    return covariance
