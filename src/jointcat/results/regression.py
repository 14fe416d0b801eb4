"""What likelihood, GEE and pooled fits share: coefficients, their errors, marginal predictions and effects."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from jointcat.data.frames import Frame
from jointcat.errors import ModelError, Notice, warn
from jointcat.inference.coefficients import effect_sizes, measure, parameter_table
from jointcat.inference.delta import delta_method
from jointcat.inference.notices import notices
from jointcat.inference.record import Record
from jointcat.inference.wald import untested, wald_tests
from jointcat.predict import effects
from jointcat.predict.averages import Outcome
from jointcat.predict.rows import predict
from jointcat.predict.scenarios import At, Names, Over
from jointcat.render.result import IntervalResult
from jointcat.results import effect_plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Regression(IntervalResult):
    """A fitted marginal regression. Tables are made anew at each call, so changing one changes nothing here."""

    _record: Record

    @property
    def formula(self) -> str:
        """The formula as given."""
        return self._record.study.spec.formula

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
    def converged(self) -> bool:
        """Whether the estimates are a finite optimum or root."""
        return self._record.status.converged

    @property
    def covariance(self) -> str:
        """The name of the covariance behind every error, interval and test."""
        return self._record.covariance

    @cached_property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader must know, as sentences that each have a `kind`."""
        return notices(self._record)

    @property
    def params(self) -> pd.Series:
        """The estimates. Association parameters are on their natural scale unless their name says otherwise."""
        return self._record.params

    @property
    def bse(self) -> pd.Series:
        """Standard errors."""
        return self._record.bse

    @property
    def df(self) -> pd.Series:
        """Each parameter's degrees of freedom; infinite where intervals are normal."""
        return pd.Series(self._record.df, self._record.model.names, name="df", copy=True)

    @property
    def tvalues(self) -> pd.Series:
        """Test statistics on the scale of the intervals: coefficients against 0, and ratios against 1."""
        return parameter_table(self._record)["statistic"].rename_axis(None)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided. NaN for nu, share, kappa and xi, where independence lies on an edge: see `compare`."""
        return parameter_table(self._record)["p_value"].rename_axis(None)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`; NaN for one that is fixed, pinned by the edge or not identified."""
        names = self._record.model.names
        return pd.DataFrame(self._record.natural[1], names, names, copy=True)

    def corr_params(self) -> pd.DataFrame:
        """The correlations of the estimates."""
        return self.cov_params() / np.outer(self.bse, self.bse)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals that respect each parameter's range, in the columns `lower` and `upper`."""
        return parameter_table(self._record, alpha)[["lower", "upper"]].rename_axis(None)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per parameter: its `term`, the `part` of the model, estimate, error, test, `df` and interval."""
        return parameter_table(self._record, alpha).reset_index()

    def effect_sizes(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each covariate's `odds_ratio`, `risk_ratio` or `risk_difference`, as the link gives, with interval and p."""
        return effect_sizes(self._record, alpha)

    def odds_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """exp(coefficient) with its interval, for each covariate's column under the logit link."""
        if measure(self._record) != "odds_ratio":
            link = self._record.model.margins.link
            raise ModelError(
                f"The coefficients of a {link} model are not log odds ratios. Use effect_sizes()."
            )
        return self.effect_sizes(alpha).drop(columns="p_value")

    def predict(self, new: Frame | None = None, *, susceptible: bool = False) -> pd.DataFrame:
        """The probability of each level (columns) at each row of `new`, by default the data.

        Under N these describe the whole population unless `susceptible=True`. A row with a missing covariate,
        or whose mean the fit cannot estimate, is NaN.
        """
        return predict(self._record, new, susceptible)

    def wald_tests(self) -> pd.DataFrame:
        """One test for each term of the margins, of the association's covariates and of dropout's.

        A term is tested given all others but the interactions that contain it (type II). A term of `thresholds`
        is also tested for proportional odds.
        """
        table = wald_tests(self._record)
        warn(untested(table))
        return table

    def marginal_probabilities(
        self,
        by: Names = None,
        *,
        at: At = None,
        over: Over = "balanced",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The probability of each level, with its interval, at every combination of the covariates `by`.

        `over="balanced"` gives estimated marginal means: the predictor is averaged equally over the other
        factors, with numbers at their means. `over="data"`, or a frame, averages the probabilities of those
        rows. `at` chooses a covariate's values, `level` one level, and `cumulative=True` a level or above.
        Under N the probabilities are the population's unless `susceptible=True`.
        """
        return effects.marginal_probabilities(
            Outcome.of(self._record, cumulative, susceptible, level), by, at, over, alpha
        )

    def contrasts(
        self,
        factor: Names,
        within: Names = None,
        *,
        measure: Literal["difference", "ratio", "odds-ratio"] = "difference",
        reference: Any = None,
        adjust: Literal["holm", "bonferroni", "none"] = "holm",
        family: Literal["group", "table"] = "group",
        at: At = None,
        over: Over = "balanced",
        level: Any = None,
        cumulative: bool | None = None,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Compare every pair of a factor's `marginal_probabilities`, or each with a `reference`.

        `measure` is "difference", "ratio" or "odds-ratio", and `adjust` is "holm", "bonferroni" or "none".
        A family of tests is one group of `within` at one level, or with `family="table"` every row. Under either
        adjustment the intervals are Bonferroni's, and hold for a whole family at once. Under cumulative margins an odds
        ratio is by default that of being above a cut, in one row where every cut has the same.
        """
        proportional = measure == "odds-ratio" and self._record.model.margins.kind == "cumulative"
        common = proportional and cumulative is None and level is None
        outcome = Outcome.of(self._record, common or bool(cumulative), susceptible, level)
        comparison = effects.Comparison(measure, reference, True, adjust, family, common)
        return effects.contrasts(outcome, factor, within, comparison, at, over, alpha)

    def risk_differences(
        self,
        factor: Names,
        within: Names = None,
        *,
        reference: Any = None,
        at: At = None,
        over: Over = "data",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The mean risk if every row had one value of `factor`, less that if all had the `reference` (the first)."""
        outcome = Outcome.of(self._record, cumulative, susceptible, level)
        return effects.contrasts(
            outcome, factor, within, effects.Comparison("difference", reference), at, over, alpha
        )

    def risk_ratios(
        self,
        factor: Names,
        within: Names = None,
        *,
        reference: Any = None,
        at: At = None,
        over: Over = "data",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """As `risk_differences`, for the ratio of the two mean risks."""
        outcome = Outcome.of(self._record, cumulative, susceptible, level)
        return effects.contrasts(
            outcome, factor, within, effects.Comparison("ratio", reference), at, over, alpha
        )

    def marginal_effects(
        self,
        variables: Names = None,
        within: Names = None,
        *,
        at: At = None,
        over: Over = "data",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Average marginal effects: a number's mean slope through all its terms, and a factor's risk differences."""
        outcome = Outcome.of(self._record, cumulative, susceptible, level)
        return effects.marginal_effects(outcome, variables, within, at, over, alpha)

    def delta_method(
        self,
        function: Callable[[pd.Series], Any],
        *,
        scale: Literal["identity", "log", "logit", "atanh"] = "identity",
        null: float | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The estimate, error, interval and test of a function of `params` that gives a number, a list or a dict.

        The interval and the test are built on `scale`: "identity", "log", "logit" or "atanh". `null` is the value
        tested; by default the one that is 0 on that scale.
        """
        return delta_method(self._record, function, scale, null, alpha)

    def plot_coefficients(
        self, *, odds_ratios: bool = False, alpha: float = 0.05, ax: "Axes | None" = None
    ) -> "Axes":
        """The covariates' coefficients, or their odds ratios, with intervals."""
        return effect_plots.coefficients(self._record, odds_ratios, alpha, ax)

    def plot_probabilities(
        self,
        along: str,
        by: Names = None,
        *,
        at: At = None,
        over: Over = "balanced",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """`marginal_probabilities` along a covariate's range, with a curve for each level and group of `by`."""
        outcome = Outcome.of(self._record, cumulative, susceptible, level)
        return effect_plots.probabilities(outcome, along, by, at, over, alpha, ax)

    def plot_interaction(
        self,
        factor: str,
        by: Names = None,
        *,
        at: At = None,
        over: Over = "balanced",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """`marginal_probabilities` at the levels of a factor, with a line for each level and group of `by`."""
        outcome = Outcome.of(self._record, cumulative, susceptible, level)
        return effect_plots.interaction(outcome, factor, by, at, over, alpha, ax)
