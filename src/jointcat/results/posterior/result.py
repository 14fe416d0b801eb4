"""The result of `jointcat.bayes`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from jointcat.arrays import Array, Seed, seeded
from jointcat.data.study import Study
from jointcat.diagnostics import posterior_predictive as checks
from jointcat.diagnostics.mixing import sampling_notices
from jointcat.errors import LimitError, ModelError, Notice, listing, warn
from jointcat.estimate.bayes.rejection import prior_sample
from jointcat.estimate.bayes.sample import Sample, Settings, sample
from jointcat.estimate.bayes.target import Target
from jointcat.estimate.likelihood.space import parameter_index
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.notices import distortion_notices
from jointcat.inference.record import Record
from jointcat.inference.status import Status
from jointcat.model.joint import Model
from jointcat.model.scales import SCALES
from jointcat.model.structure import Association
from jointcat.predict import posterior as derived
from jointcat.render.document import Document
from jointcat.render.result import IntervalResult
from jointcat.results.posterior import arviz, criteria, plots
from jointcat.results.posterior.report import report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_STORED = 100_000_000
"""Log-likelihoods in `to_arviz`."""
MOST_PANELS = 30


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(IntervalResult):
    """Draws of the margins and the association. Tables are made anew at each call."""

    _mean: Record
    """The model at the posterior mean of its coefficients."""
    _target: Target
    _sample: Sample
    _notices: tuple[Notice, ...]

    @classmethod
    def of(
        cls,
        study: Study,
        association: Association,
        constraints: Sequence[str],
        priors: Mapping[str, Any] | None,
        settings: Settings,
        rng: Seed,
    ) -> Self:
        """Sample the posterior of a prepared study."""
        target = Target.of(Model.of(study, association), study.blocks, constraints, priors)
        fit = LikelihoodRecord.of(study, association, constraints, "model")
        drawn = sample(target, fit.theta, settings, seeded(rng))
        mean = Record(study, fit.model, drawn.theta.mean((0, 1)), fit.uncertainty, Status(), "model")
        return cls(mean, target, drawn, (*study.notices, *_data_notices(fit)))

    @property
    def formula(self) -> str:
        """The formula as given."""
        return self._mean.study.spec.formula

    @property
    def association(self) -> str:
        """The structure's code."""
        return self._mean.model.association.code

    @property
    def levels(self) -> list[Any]:
        """The response's levels, lowest first."""
        return self._mean.levels

    @property
    def nobs(self) -> int:
        """The number of responses."""
        return self._mean.study.nobs

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return self._mean.study.n_clusters

    @property
    def priors(self) -> dict[str, str]:
        """Each parameter's prior in words."""
        return dict(self._target.prior.labels)

    def _natural(self, thetas: Array) -> pd.DataFrame:
        model = self._mean.model
        values = thetas @ model.to_user.T
        values[:, self._fixed] = values[0, self._fixed]
        return pd.DataFrame(
            {p.name: SCALES[p.scale].back(values[:, i]) for i, p in enumerate(model.parameters)}
        )

    @cached_property
    def _fixed(self) -> Array:
        return self._mean.uncertainty.fixed(self._mean.model.to_user)

    @property
    def draws(self) -> pd.DataFrame:
        """One row per (chain, draw), and one column per parameter."""
        index = pd.MultiIndex.from_product(map(range, self._sample.llf.shape), names=["chain", "draw"])
        return self._natural(self._thetas()).set_axis(index)

    @property
    def params(self) -> pd.Series:
        """The posterior means, named as in `Fit.params`."""
        return self.draws.mean().rename("mean")

    @property
    def sd(self) -> pd.Series:
        """The posterior standard deviations; 0 for a parameter that the constraints fix."""
        return self.draws.std().mask(self._fixed, 0.0).rename("sd")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed credible intervals, in the columns `lower` and `upper`."""
        return self.draws.quantile(derived.tails(alpha)).set_axis(["lower", "upper"]).T

    @cached_property
    def _diagnostics(self) -> pd.DataFrame:
        varying, shape = self.draws.loc[:, ~self._fixed], self._sample.llf.shape
        rows = [arviz.mixing(varying[name].to_numpy().reshape(shape)) for name in varying]
        return pd.DataFrame(rows, varying.columns)

    @property
    def diagnostics(self) -> pd.DataFrame:
        """`r_hat`, `ess_bulk`, `ess_tail` and the mean's Monte Carlo error `mcse`, for parameters that vary."""
        return self._diagnostics.copy()

    @property
    def divergences(self) -> int:
        """How many transitions after tuning diverged."""
        return int(self._sample.statistics["diverging"].sum())

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader must know about the data and the draws."""
        return (*self._notices, *sampling_notices(self._diagnostics, self.divergences, self._sample.llf.size))

    @property
    def converged(self) -> bool:
        """Whether every R-hat is below 1.01, every effective sample size above 400, and nothing diverged."""
        return all(notice.kind != "not-converged" for notice in self.notices)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per parameter: its `term`, the `part` of the model, estimates, interval and diagnostics."""
        estimates = [self.params, self.sd, self.draws.median().rename("median"), self.conf_int(alpha)]
        table = pd.concat([*estimates, self._diagnostics], axis=1).reset_index(drop=True)
        names = pd.DataFrame(
            [(p.name, p.part) for p in self._mean.model.parameters], columns=["term", "part"]
        )
        return pd.concat([names, table], axis=1)

    @cached_property
    def _complexity(self) -> tuple[float, bool]:
        return criteria.effective_parameters(self._mean, self._sample)

    @property
    def p_d(self) -> float:
        """DIC's effective number of parameters."""
        return self._complexity[0]

    @property
    def dic(self) -> float:
        """The mean deviance plus `p_d`, with no multinomial constant; lower is better."""
        return float(-2 * self._sample.llf.mean() + self.p_d)

    def loo(self) -> criteria.Loo:
        """Cross-validation that leaves out one cluster at a time."""
        efficiency = float(self._diagnostics["ess_bulk"].mean()) / self._sample.llf.size
        result = criteria.Loo.of(self._mean, self._sample, efficiency)
        warn(result.notices)
        return result

    def _thetas(self, most: int | None = None) -> Array:
        """(m, size) all the draws, or at most so many, evenly spaced."""
        thetas = self._sample.theta.reshape(-1, self._mean.model.size)
        if most is not None and _count(most) < len(thetas):
            thetas = thetas[np.linspace(0, len(thetas) - 1, most).astype(int)]
        return thetas

    def predict(
        self, new: Any = None, *, susceptible: bool = False, interval: bool = False, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The posterior mean probability of each level (columns) at each row of `new`, by default the data.

        With `interval=True` the columns are (`mean`, `lower` or `upper`; level). Under N the probabilities
        describe the whole population unless `susceptible=True`.
        """
        table = derived.predictions(self._mean, self._thetas(), new, susceptible, alpha)
        return table if interval else table["mean"].set_axis(self.levels, axis=1)

    def dependence_ratios(
        self,
        order: int = 2,
        *,
        units: Sequence[Any] | None = None,
        new: Any = None,
        alpha: float = 0.05,
        draws: int = 1000,
    ) -> pd.DataFrame:
        """The ratios of `Fit.dependence_ratios`, with mean, `sd` and credible interval over so many draws."""
        return derived.ratios(self._mean, self._thetas(draws), order, units, new, alpha)

    def check(self, *, draws: int = 1000, alpha: float = 0.05, rng: Seed = None) -> pd.DataFrame:
        """A posterior predictive check: observed counts, and those of one replicate of the data per draw.

        `p_higher` is the share of replicates above the observed count, ties halved; near 0 or 1 it shows misfit.
        """
        return checks.predictive_check(self._mean, self._thetas(draws), alpha, seeded(rng))

    def prior_draws(self, draws: int = 4000, *, rng: Seed = None) -> pd.DataFrame:
        """Independent draws from the prior as cut to the valid region, with one column per parameter."""
        return self._natural(prior_sample(self._target, _count(draws), seeded(rng)))

    def plot_prior(
        self, parameter: str | None = None, ax: "Axes | None" = None, *, draws: int = 4000, rng: Seed = 0
    ) -> Any:
        """A parameter's prior against its posterior. Without a name, a figure of all, and an array of axes."""
        own, names = self.draws, self._mean.model.names
        shown = list(self._diagnostics.index)
        if parameter is not None:
            if (name := names[parameter_index(names, parameter)]) not in shown:
                raise ModelError(f"The constraints fix '{name}', so it has no distribution to plot.")
            return plots.prior_and_posterior(self.prior_draws(draws, rng=rng)[name], own[name], ax)
        if ax is not None or len(shown) > MOST_PANELS:
            raise ModelError(
                f"Name the parameter to plot when you give ax=, or there are over {MOST_PANELS}."
            )
        return plots.panels(self.prior_draws(draws, rng=rng), own[shown])

    def to_arviz(self, *, log_likelihood: bool = True) -> Any:
        """The draws, the sampler's statistics and each cluster's log-likelihood, as ArviZ's own container.

        A cluster of weight w appears w times, so that `arviz.loo` and `arviz.compare` are right.
        """
        drawn, mean, pointwise = self._sample, self._mean, {}
        if log_likelihood:
            if self.n_clusters * drawn.llf.size > MAX_STORED:
                raise LimitError(
                    f"The log-likelihood of {self.n_clusters:,} clusters at {drawn.llf.size:,} draws is over the "
                    f"limit of {MAX_STORED:,} values. Pass log_likelihood=False; loo() has no such limit."
                )
            distinct = np.concatenate(list(criteria.log_likelihoods(mean, drawn)), axis=-1)
            pointwise["log_likelihood"] = distinct[
                ..., mean.study.table.clusters.member.repeat(criteria.copies(mean))
            ]
        # ArviZ keeps these two names for its axes, and reads a slash as a path.
        posterior = {
            name + "_" * (name in ("chain", "draw")): values.to_numpy().reshape(drawn.llf.shape)
            for name, values in self.draws.rename(
                columns=lambda n: n.replace("/", "\N{DIVISION SLASH}")
            ).items()
        }
        return arviz.container(posterior, {k: v.copy() for k, v in drawn.statistics.items()}, pointwise)

    def _describe(self, alpha: float = 0.05) -> Document:
        (chains, draws), checked = self._sample.llf.shape, self._diagnostics
        facts = [
            f"{chains} chains of {draws} draws: largest R-hat {checked['r_hat'].max():.3f}, smallest effective "
            f"sample size {checked[['ess_bulk', 'ess_tail']].min(axis=None):.0f}, {self.divergences} divergences.",
            f"DIC {self.dic:.2f}, with {self.p_d:.1f} effective parameters"
            + ("." if self._complexity[1] else " (half the variance of the deviance)."),
        ]
        return report(self._mean, self.tidy(alpha), facts, self.priors, self.notices, self._values(), alpha)

    def _values(self) -> dict[str, Any]:
        names = (
            "formula",
            "association",
            "levels",
            "nobs",
            "n_clusters",
            "converged",
            "divergences",
            "dic",
            "p_d",
        )
        return {name: getattr(self, name) for name in names} | {
            "params": self.params.to_dict(),
            "sd": self.sd.to_dict(),
            "conf_int": {name: list(ends) for name, ends in self.conf_int().iterrows()},
            "diagnostics": self._diagnostics.to_dict(),
            "priors": self.priors,
            "left_out": dict(self._mean.study.left_out),
            "notices": [str(notice) for notice in self.notices],
        }

    def __repr__(self) -> str:
        return f"<Posterior {self.formula!r}, association {self.association}, {self._sample.llf.size} draws>"


def _count(draws: int) -> int:
    if not isinstance(draws, int | np.integer) or draws < 2:
        raise ModelError(f"draws must be a whole number, 2 or more, not {draws!r}.")
    return draws


def _data_notices(fit: Record) -> list[Notice]:
    """What the likelihood alone shows, and a prior does not cure."""
    notices = list(distortion_notices(fit))
    vague = fit.uncertainty.unidentified(fit.model.to_user)
    if vague.any():
        names = listing(np.array(fit.model.names)[vague].tolist())
        advice = (
            f"The data alone do not determine {names}: the result depends on the prior. Try other priors."
        )
        notices.append(Notice("prior-dependent", advice))
    return notices
