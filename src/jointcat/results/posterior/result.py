"""The result of `jointcat.bayes`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointcat.arguments import require_count
from jointcat.arrays import Array, Seed, seeded
from jointcat.data.frames import Frame
from jointcat.diagnostics import posterior_predictive as checks
from jointcat.diagnostics.mixing import Mixing, sampling_notices
from jointcat.errors import LimitError, ModelError, Notice, warn
from jointcat.estimate.bayes.rejection import prior_sample
from jointcat.estimate.bayes.sample import Sample
from jointcat.estimate.bayes.target import Target
from jointcat.estimate.likelihood.space import parameter_index
from jointcat.inference.posterior import PosteriorRecord
from jointcat.model.scales import SCALES
from jointcat.predict import posterior as derived
from jointcat.render.document import Document
from jointcat.results.posterior import arviz, criteria, plots
from jointcat.results.posterior.base import BasePosterior
from jointcat.results.posterior.check import PredictiveCheck
from jointcat.results.posterior.description import describe

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_STORED = 100_000_000
"""Log-likelihoods in `to_arviz`."""
MOST_PANELS = 30
_PLAIN = ("formula", "association", "levels", "nobs", "n_clusters", "converged", "divergences", "dic", "p_d")


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(BasePosterior):
    """The result of `bayes`: draws of the margins and the association. Tables are made anew at each call."""

    _record: PosteriorRecord
    _target: Target
    _sample: Sample
    _notices: tuple[Notice, ...]

    @property
    def formula(self) -> str:
        """The formula as given."""
        return self._record.study.spec.formula

    @property
    def association(self) -> str:
        """The structure's code."""
        return self._record.model.association.code

    @property
    def levels(self) -> list[Any]:
        """The response's levels, lowest first."""
        return self._record.levels

    @property
    def nobs(self) -> int:
        """The number of responses."""
        return self._record.study.nobs

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return self._record.study.n_clusters

    @property
    def priors(self) -> dict[str, str]:
        """Each parameter's prior in words."""
        return dict(self._target.prior.labels)

    @property
    def draws(self) -> pd.DataFrame:
        """One row per (chain, draw), and one column per parameter."""
        index = pd.MultiIndex.from_product(map(range, self._sample.llf.shape), names=["chain", "draw"])
        return self._natural(self._record.thetas).set_axis(index)

    @property
    def params(self) -> pd.Series:
        """The posterior means, named as in `Fit.params`."""
        return self.draws.mean().rename("mean")

    @property
    def sd(self) -> pd.Series:
        """The posterior standard deviations; 0 for a parameter that the constraints fix."""
        return self.draws.std().mask(self._fixed, 0.0).rename("sd")

    @property
    def diagnostics(self) -> pd.DataFrame:
        """`r_hat`, `ess_bulk`, `ess_tail` and the mean's Monte Carlo error `mcse`, for parameters that vary."""
        return self._mixing.table.copy()

    @property
    def divergences(self) -> int:
        """How many transitions after tuning diverged."""
        return int(self._sample.statistics["diverging"].sum())

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader must know about the data and the draws."""
        return (*self._notices, *sampling_notices(self._mixing))

    @property
    def converged(self) -> bool:
        """Whether every R-hat is below 1.01, every effective sample size above 400, and nothing diverged."""
        return self._mixing.converged

    @property
    def p_d(self) -> float:
        """DIC's effective number of parameters."""
        return self._complexity[0]

    @property
    def dic(self) -> float:
        """The mean deviance plus `p_d`, with no multinomial constant; lower is better."""
        return float(-2 * self._sample.llf.mean() + self.p_d)

    def loo(self) -> criteria.Loo:
        """Cross-validate by leaving out one cluster at a time, with Pareto-smoothed importance sampling.

        Returns
        -------
        Loo
            The expected log predictive probability, in all and by cluster.
        """
        efficiency = float(self._mixing.table["ess_bulk"].mean()) / self._sample.llf.size
        result = criteria.leave_one_out(self._record, self._sample, efficiency)
        warn(result.notices)
        return result

    def predict(
        self,
        new: Frame | None = None,
        *,
        susceptible: bool = False,
        interval: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Give the posterior mean probability of each level.

        Parameters
        ----------
        new : DataFrame, optional
            One row for each prediction. By default, the data.
        susceptible : bool
            Under N, describe the susceptible and not the whole population.
        interval : bool
            Add credible intervals.
        alpha : float
            One minus their level.

        Returns
        -------
        DataFrame
            A column for each level; with `interval`, under each of `mean`, `lower` and `upper`.
        """
        table = derived.predictions(self._record, self._record.thetas, new, susceptible, self._tails(alpha))
        return table if interval else table["mean"].set_axis(self.levels, axis=1)

    def dependence_ratios(
        self,
        order: int = 2,
        *,
        units: Sequence[Any] | None = None,
        new: Frame | None = None,
        alpha: float = 0.05,
        draws: int = 1000,
    ) -> pd.DataFrame:
        """Give the posterior of the dependence ratios that the model implies.

        Parameters
        ----------
        order : int
            How many units a ratio joins.
        units : sequence, optional
            The units to choose among. By default, all.
        new : DataFrame, optional
            The clusters to average over, or sets of covariates, as in `Fit.dependence_ratios`. By default, the data.
        alpha : float
            One minus the level of the intervals.
        draws : int
            How many evenly spaced draws to use at most.

        Returns
        -------
        DataFrame
            By `units` and `levels`: the mean `ratio`, its `sd`, `lower` and `upper`.
        """
        return derived.ratios(self._record, self._spaced(draws), order, units, new, self._tails(alpha))

    def check(self, *, draws: int = 1000, alpha: float = 0.05, rng: Seed = 0) -> PredictiveCheck:
        """Compare the data's counts with those of one replicate of the data for each draw.

        Parameters
        ----------
        draws : int
            How many evenly spaced draws to use at most.
        alpha : float
            One minus the share of the replicates that the intervals hold.
        rng : int or numpy.random.Generator, optional
            Draws the replicates. The default gives the same check every time.

        Returns
        -------
        PredictiveCheck
            The `margins` and the `counts`, as in the check of a fit.
        """
        margins, counts = checks.predictive_check(
            self._record, self._spaced(draws), self._tails(alpha), seeded(rng)
        )
        return PredictiveCheck(margins, counts, alpha, tuple(sampling_notices(self._mixing)))

    def prior_draws(self, draws: int = 4000, *, rng: Seed = None) -> pd.DataFrame:
        """Draw independently from the prior, as cut to the valid region.

        Parameters
        ----------
        draws : int
            How many.
        rng : int or numpy.random.Generator, optional
            Makes the draws repeatable.

        Returns
        -------
        DataFrame
            One row for each draw, and one column for each parameter.
        """
        require_count("draws", draws)
        return self._natural(prior_sample(self._target, draws, seeded(rng)))

    def plot_prior(
        self, parameter: str | None = None, ax: "Axes | None" = None, *, draws: int = 4000, rng: Seed = 0
    ) -> "Axes | Array":
        """Draw a parameter's prior against its posterior.

        Parameters
        ----------
        parameter : str, optional
            By default, a figure of all that vary.
        ax : matplotlib.axes.Axes, optional
            Where to draw a named parameter.
        draws : int
            How many draws from the prior make its histogram.
        rng : int or numpy.random.Generator, optional
            Draws them. The default gives the same plot every time.

        Returns
        -------
        matplotlib.axes.Axes or ndarray
            The axes of a named parameter, or an array of them all.
        """
        require_count("draws", draws, 2)
        own, names = self.draws, self._record.model.names
        shown = list(self._mixing.table.index)
        if parameter is not None:
            if (name := names[parameter_index(names, str(parameter))]) not in shown:
                raise ModelError(f"The constraints fix '{name}', so it has no distribution to plot.")
            return plots.prior_and_posterior(self.prior_draws(draws, rng=rng)[name], own[name], ax)
        if ax is not None or len(shown) > MOST_PANELS:
            raise ModelError(
                f"Name the parameter to plot when you give ax=, or there are over {MOST_PANELS}."
            )
        return plots.panels(self.prior_draws(draws, rng=rng), own[shown])

    def to_arviz(self, *, log_likelihood: bool = True) -> Any:
        """Give the chains, the sampler's statistics and each cluster's log-likelihood to ArviZ.

        Clusters are labelled by their ids, as in `loo`. With weights, one of weight w appears w times, as
        "id #1", "id #2" and so on, so that `arviz.loo` and `arviz.compare` are right.

        Parameters
        ----------
        log_likelihood : bool
            Include the log-likelihood of each cluster at each draw.

        Returns
        -------
        arviz.InferenceData
        """
        drawn, mean = self._sample, self._record
        chains = {name: values.to_numpy().reshape(drawn.llf.shape) for name, values in self.draws.items()}
        statistics = {name: values.copy() for name, values in drawn.statistics.items()}
        if not log_likelihood:
            return arviz.container(chains, statistics, {})
        if self.n_clusters * drawn.llf.size > MAX_STORED:
            raise LimitError(
                f"The log-likelihood of {self.n_clusters:,} clusters at {drawn.llf.size:,} draws is over the "
                f"limit of {MAX_STORED:,} values. Pass log_likelihood=False; loo() has no such limit."
            )
        distinct = np.concatenate(list(criteria.log_likelihoods(mean, drawn)), axis=-1)
        pointwise = distinct[..., mean.study.table.clusters.member.repeat(mean.study.frequencies.astype(int))]
        return arviz.container(
            chains, statistics, {"log_likelihood": pointwise}, criteria.cluster_labels(mean)
        )

    @cached_property
    def _fixed(self) -> Array:
        return self._record.uncertainty.fixed(self._record.model.to_user)

    @cached_property
    def _mixing(self) -> Mixing:
        varying, shape = self.draws.loc[:, ~self._fixed], self._sample.llf.shape
        rows = [arviz.mixing(varying[name].to_numpy().reshape(shape)) for name in varying]
        return Mixing(pd.DataFrame(rows, varying.columns), self.divergences, self._sample.llf.size)

    @cached_property
    def _complexity(self) -> tuple[float, bool]:
        return criteria.effective_parameters(self._record, self._sample)

    def _spaced(self, most: int) -> Array:
        require_count("draws", most, 2)
        thetas = self._record.thetas
        rows = np.linspace(0, len(thetas) - 1, min(most, len(thetas))).astype(int)
        return np.asarray(thetas[rows])

    def _natural(self, thetas: Array) -> pd.DataFrame:
        model = self._record.model
        values = thetas @ model.to_user.T
        values[:, self._fixed] = values[0, self._fixed]
        return pd.DataFrame(
            {p.name: SCALES[p.scale].back(values[:, i]) for i, p in enumerate(model.parameters)}
        )

    def _quantiles(self, levels: Array) -> Array:
        quantiles: Array = np.quantile(self.draws, levels, axis=0).T
        return quantiles

    def _draw(self, draws: int, generator: np.random.Generator) -> Array:
        rows = np.resize(generator.permutation(self._sample.llf.size), draws)
        values: Array = self.draws.to_numpy()[rows]
        return values

    def _further_columns(self) -> pd.DataFrame:
        part = pd.Series({p.name: p.part for p in self._record.model.parameters}, name="part")
        return pd.concat([part, self._mixing.table], axis=1)

    def _describe(self, alpha: float = 0.05) -> Document:
        chains, draws = self._sample.llf.shape
        mixing, table = self._mixing, self.tidy(alpha).set_index("term")
        how = "" if self._complexity[1] else " (half the variance of the deviance)"
        facts = [
            f"{chains} chains of {draws} draws: largest R-hat {mixing.table['r_hat'].max():.3f}, smallest effective "
            f"sample size {mixing.effective.min():.0f}, {self.divergences} divergences.",
            f"DIC {self.dic:.2f}, with {self.p_d:.1f} effective parameters{how}.",
        ]
        values = {name: getattr(self, name) for name in _PLAIN} | self._summary_values(table)
        values |= {
            "diagnostics": mixing.table.to_dict(),
            "priors": self.priors,
            "left_out": self._record.study.left_out,
        }
        return describe(self._record, table, facts, self.priors, self.notices, values, alpha)
