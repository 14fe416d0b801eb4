"""What the kinds of fit share beyond their coefficients: fitting again, and the criteria of a likelihood."""

from dataclasses import dataclass
from typing import Self

from jointcat.arrays import Seed
from jointcat.data.frames import Frame
from jointcat.inference.bootstrap import cluster_bootstrap
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.sandwich import Covariance
from jointcat.results.bootstrap import Bootstrap
from jointcat.results.coefficients import Coefficients


class Fitted(Coefficients):
    """A model that one recipe fitted to one set of data."""

    @property
    def n_params(self) -> int:
        """The number of parameters, less any that constraints hold."""
        return self._record.n_params

    def refit(self, data: Frame) -> Self:
        """Fit the same model to other data.

        Parameters
        ----------
        data : DataFrame
            A frame with the columns that the model reads.

        Returns
        -------
        Self
            A new fit, with the same options and kind of covariance.
        """
        return type(self)(self._record.recipe.fit(data))


class MarginalFit(Fitted):
    """A fit whose clusters can be resampled."""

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
        return Bootstrap(self._record, *cluster_bootstrap(self._record, replicates, rng, n_jobs))


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(Fitted):
    """A fit by maximum likelihood."""

    _record: LikelihoodRecord

    @property
    def llf(self) -> float:
        """The log-likelihood, with no multinomial constant.

        Survey weights are scaled to average 1. That of a transition model is given each series' first state.
        """
        return self._record.llf

    @property
    def aic(self) -> float:
        """Akaike's criterion. A pairwise likelihood has the composite one, and a survey Lumley and Scott's.

        That of a transition model compares only with other transition models of the same data.
        """
        return self._record.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting clusters. NaN for a survey."""
        return self._record.bic

    def with_covariance(self, covariance: Covariance) -> Self:
        """Change the standard errors without fitting again.

        Parameters
        ----------
        covariance : {"auto", "model", "robust"}
            "auto" holds whether or not the model of the dependence is right, "model" trusts it, and "robust" is
            the plain sandwich.

        Returns
        -------
        Self
            The same estimates, with that covariance in every table, interval and test.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="odds-ratio")
        >>> fit.covariance, fit.with_covariance("model").covariance
        ('auto', 'model')
        """
        return type(self)(self._record.with_covariance(covariance))
