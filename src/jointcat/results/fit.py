"""The result of a likelihood fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jointcat.arguments import require_alpha
from jointcat.arrays import Seed
from jointcat.data.frames import Frame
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
    """The result of `fit`: margins and an association, at their maximum likelihood over the valid region.

    A fit is immutable. Beside the tables and effects of every `Regression`, it has criteria, checks of its
    association, and predictions for whole clusters.
    """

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
        """Fit the same model to other data.

        Parameters
        ----------
        data : DataFrame
            A frame with the columns that the model reads.

        Returns
        -------
        Fit
            A new fit, with the same constraints and kind of covariance.
        """
        return Fit(self._record.recipe.fit(data))

    def with_covariance(self, covariance: Covariance) -> "Fit":
        """Change the standard errors without fitting again.

        Parameters
        ----------
        covariance : {"auto", "model", "robust"}
            "auto" holds whether or not the association is right, "model" trusts it, and "robust" is the plain
            sandwich.

        Returns
        -------
        Fit
            The same estimates, with that covariance in every table, interval and test.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="odds-ratio")
        >>> fit.covariance, fit.with_covariance("model").covariance
        ('auto', 'model')
        """
        return Fit(self._record.with_covariance(covariance))

    def profile_intervals(
        self, names: str | Sequence[str] | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Find profile-likelihood intervals, which hold near an edge where Wald's do not.

        Unless the covariance is "model", a regression term's interval is widened as its standard error is. That
        of an association parameter takes the association to be right.

        Parameters
        ----------
        names : str or list of str, optional
            The parameters; by default all. Each costs about 15 fits.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            `lower` and `upper`, by parameter. An end is that of the range if the likelihood never falls far
            enough.
        """
        return profile_intervals(self._record, names, alpha)

    def bootstrap(self, replicates: int = 999, *, rng: Seed = 0, n_jobs: int | None = None) -> Bootstrap:
        """Resample whole clusters, and fit each sample again. A survey's fit is refused.

        Parameters
        ----------
        replicates : int
            The number of samples.
        rng : int or numpy.random.Generator
            The seed.
        n_jobs : int, optional
            The number of workers; -1 is one for each core.

        Returns
        -------
        Bootstrap
            Standard errors, percentile intervals and the draws.
        """
        fit = self._record
        return Bootstrap(fit, *cluster_bootstrap(fit, replicates, rng, n_jobs))

    def check(
        self, replicates: int | None = None, *, alpha: float = 0.05, rng: Seed = 0, n_jobs: int | None = None
    ) -> Check:
        """Test the regression and the association, and set observed against fitted margins, ratios and counts.

        Parameters
        ----------
        replicates : int, optional
            The size of a parametric bootstrap, for the statistics that chi-square does not suit. By default 99 if
            it is needed and the fit is small, and otherwise 0. The score tests need none.
        alpha : float
            One minus the level of the intervals.
        rng : int or numpy.random.Generator
            The seed.
        n_jobs : int, optional
            The number of workers; -1 is one for each core.

        Returns
        -------
        Check
            The tests and tables. Its notices say what failed, and what mends it.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="odds-ratio")
        >>> [notice.kind for notice in fit.check(replicates=0).notices]
        ['association-misfit']
        """
        return Check(check(self._record, replicates, alpha, rng, n_jobs))

    def dropout_sensitivity(
        self,
        values: Sequence[float] = (-2, -1, -0.5, 0, 0.5, 1, 2),
        *,
        scores: Sequence[float] | None = None,
        alpha: float = 0.05,
    ) -> DropoutSensitivity:
        """Fit again under MNAR, with the effect of the unseen response on leaving fixed at several values.

        Parameters
        ----------
        values : list of float
            The values of ``dropout:current``, a log odds ratio. 0 is MAR.
        scores : list of float, optional
            What multiplies the value for each level above the lowest; by default 1.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        DropoutSensitivity
            The fits, and a table and a plot of their estimates.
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
            covariance_sentence(fit),
        ]
        sentences = [Text(sentence) for sentence in association_sentences(fit.model, self.params)]
        names = ("association", "llf", "aic", "bic", "n_params", "at_boundary", "composite")
        values = {name: getattr(self, name) for name in names}
        return describe(fit, fit.method.title, facts, sentences, self.notices, values, alpha)

    def __repr__(self) -> str:
        return f"<Fit {self.formula!r}, association {self.association}, llf {self.llf:.4f}>"
