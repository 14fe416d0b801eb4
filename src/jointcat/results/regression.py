"""What likelihood and GEE fits share: coefficients, their errors, marginal predictions and effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block, total_weight
from jointcat.data.frames import as_frame, columns
from jointcat.data.study import Study
from jointcat.errors import DataError, ModelError, Notice, listing, warn
from jointcat.inference import delta as derived
from jointcat.inference import wald
from jointcat.inference.uncertainty import Uncertainty
from jointcat.model.joint import Model
from jointcat.predict import effects
from jointcat.predict.averages import ROUNDING as ROUNDING
from jointcat.predict.averages import Outcome, require_necessary
from jointcat.predict.scenarios import At, Names
from jointcat.results import effect_plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """A fitted marginal regression. Tables are made anew at each call, so changing one changes nothing here."""

    study: Study
    model: Model
    theta: Array
    """The coefficients on the standardised columns; `params` is what users read."""
    uncertainty: Uncertainty
    converged: bool
    notices: tuple[Notice, ...]

    @property
    def formula(self) -> str:
        """The formula as given."""
        return self.study.spec.formula

    @property
    def levels(self) -> list[Any]:
        """The response's levels, lowest first."""
        return list(self.study.declared.values)

    @property
    def nobs(self) -> int:
        """The number of responses."""
        return int(self.study.level_counts.sum())

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return int(total_weight(self.study.blocks))

    @cached_property
    def _natural(self) -> tuple[Array, Array]:
        values, jacobian = self.model.natural(self.theta)
        covariance = jacobian @ self.uncertainty.covariance @ jacobian.T
        none = self.uncertainty.pinned(self.model.to_user) | self.uncertainty.unidentified(self.model.to_user)
        covariance[none] = covariance[:, none] = np.nan
        return values, covariance

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self.model.names, name=name, copy=True)

    @property
    def params(self) -> pd.Series:
        """The estimates. Association parameters are on their natural scale unless their name says otherwise."""
        return self._series(self._natural[0], "estimate")

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`; NaN for one that is fixed, pinned by the edge or not identified."""
        return pd.DataFrame(self._natural[1], self.model.names, self.model.names, copy=True)

    def corr_params(self) -> pd.DataFrame:
        """The correlations of the estimates."""
        return self.cov_params() / np.outer(self.bse, self.bse)

    @property
    def bse(self) -> pd.Series:
        """Standard errors."""
        return self._series(np.sqrt(np.abs(np.diag(self._natural[1]))), "std_error")

    @property
    def tvalues(self) -> pd.Series:
        """Wald statistics on the scale of the intervals: coefficients against 0, and ratios against 1."""
        null = np.array([np.nan if p.null is None else p.null for p in self.model.parameters])
        statistic = np.full(len(null), np.nan)
        for i, (scale, value, se) in enumerate(zip(self._scales(), self._natural[0], self.bse, strict=True)):
            statistic[i] = self.uncertainty.statistic(value, se, null[i], scale)
        return self._series(statistic, "statistic")

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided. NaN for nu, share, kappa and xi, where independence lies on an edge: see `compare`."""
        return self._series(self.uncertainty.p_values(self.tvalues.to_numpy()), "p_value")

    def _scales(self) -> list[str]:
        # Constraints can hold the classes in an order that leaves a kappa above 1.
        pairs = zip(self.model.parameters, self._natural[0], strict=True)
        return ["log" if p.interval == "logit" and value > 1 else p.interval for p, value in pairs]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals that respect each parameter's range, in the columns `lower` and `upper`."""
        triples = zip(self._natural[0], self.bse.to_numpy(), self._scales(), strict=True)
        ends = [self.uncertainty.interval(value, se, scale, alpha) for value, se, scale in triples]
        ends = np.maximum(ends, [[p.limits[0]] for p in self.model.parameters]).tolist()
        return pd.DataFrame(ends, self.model.names, ["lower", "upper"])

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per parameter: its `term`, the `part` of the model, estimate, error, test and interval."""
        table = pd.concat([self.params, self.bse, self.tvalues, self.pvalues, self.conf_int(alpha)], axis=1)
        slots = [p.slot.partition(":")[0] for p in self.model.parameters]
        table.insert(0, "part", [slot if slot in ("margins", "dropout") else "association" for slot in slots])
        return table.rename_axis("term").reset_index()

    def odds_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """exp(coefficient) with its interval, for each covariate's column under the logit link."""
        margins = self.model.margins
        if margins.link != "logit":
            raise ModelError(f"The coefficients of a {margins.link} model are not log odds ratios.")
        first = margins.specific * margins.cuts if margins.sign < 0 else 0
        rows = [
            i for i, j in enumerate(margins.columns) if i >= first and margins.design.names[j] != "Intercept"
        ]
        with np.errstate(over="ignore"):
            return np.exp(
                pd.concat([self.params.rename("odds_ratio"), self.conf_int(alpha)], axis=1).iloc[rows]
            )

    def predict(self, new: Any = None, *, susceptible: bool = False) -> pd.DataFrame:
        """The probability of each level (columns) at each row of `new`, by default the data.

        Under N these describe the whole population unless `susceptible=True`. A row with a missing covariate,
        or whose mean the fit cannot estimate, is NaN.
        """
        require_necessary(self, susceptible)
        names = self.model.population_designs
        table = self.per_row(
            new, names, lambda block: self.model.population(self.theta, block, susceptible)[None]
        )
        return table.set_axis(self.levels, axis=1)

    def per_row(self, new: Any, designs: Sequence[str], margins: Callable[[Block], Array]) -> pd.DataFrame:
        """Sets of margins (k, f, 1, rows) as a table in the caller's order, with empty levels restored."""
        frame = self.study.frame if new is None else as_frame(new)
        rows = np.flatnonzero(self.study.familiar(frame)) if new is None else np.arange(len(frame))
        if columns(frame, self.study.variables(designs), "covariate").isna().any(axis=1).all():
            return (
                self.per_row(self.study.used[:1], designs, margins)[:0]
                .reindex(range(len(frame)))
                .set_axis(frame.index)
            )
        block, source, estimable = self.study.rows(frame.take(rows), designs)
        rows, p = rows[source], margins(block)[:, :, 0]
        invalid = estimable & ~(p >= -ROUNDING).all((0, 1))
        if invalid.any() and new is not None:
            raise DataError(
                f"The fit gives no valid probabilities at row {frame.index[rows[invalid][0]]}: its covariates "
                "lie beyond those fitted, where thresholds cross or a class's probability passes 1."
            )
        if (blank := invalid | ~estimable).any():
            text = f"The fit cannot estimate the rows {listing(frame.index[rows[blank]], 6)}; they are NaN."
            warn([Notice("not-estimable", text)])
        occurs = [self.levels.index(level) for level in self.study.levels.values]
        known = np.zeros((int((~blank).sum()), len(p), len(self.levels)))
        known[:, :, occurs] = np.moveaxis(p[:, :, ~blank], -1, 0).clip(0, 1)
        table = np.full((len(frame), *known.shape[1:]), np.nan)
        table[rows[~blank]] = known
        return pd.DataFrame(table.reshape(len(frame), -1), frame.index)

    def wald_tests(self) -> pd.DataFrame:
        """One test for each term of the margins, of the association's covariates and of dropout's.

        A term is tested given all others but the interactions that contain it (type II).
        """
        return wald.wald_tests(self)

    def marginal_probabilities(
        self,
        by: Names = None,
        *,
        at: At = None,
        over: Any = "balanced",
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
            Outcome.of(self, cumulative, susceptible, level), by, at, over, alpha
        )

    def contrasts(
        self,
        factor: Names,
        within: Names = None,
        *,
        measure: str = "difference",
        reference: Any = None,
        adjust: str = "holm",
        family: str = "group",
        at: At = None,
        over: Any = "balanced",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Compare every pair of a factor's `marginal_probabilities`, or each with a `reference`.

        `measure` is "difference", "ratio" or "odds-ratio", and `adjust` is "holm", "bonferroni" or "none".
        A family of tests is one group of `within` at one level, or with `family="table"` every row. Under either
        adjustment the intervals are Bonferroni's, and hold for a whole family at once.
        """
        outcome = Outcome.of(self, cumulative, susceptible, level)
        comparison = effects.Comparison(measure, reference, True, adjust, family)
        return effects.contrasts(outcome, factor, within, comparison, at, over, alpha)

    def risk_differences(
        self,
        factor: Names,
        within: Names = None,
        *,
        reference: Any = None,
        at: At = None,
        over: Any = "data",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The mean risk if every row had one value of `factor`, less that if all had the `reference` (the first)."""
        outcome = Outcome.of(self, cumulative, susceptible, level)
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
        over: Any = "data",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """As `risk_differences`, for the ratio of the two mean risks."""
        outcome = Outcome.of(self, cumulative, susceptible, level)
        return effects.contrasts(
            outcome, factor, within, effects.Comparison("ratio", reference), at, over, alpha
        )

    def marginal_effects(
        self,
        variables: Names = None,
        within: Names = None,
        *,
        at: At = None,
        over: Any = "data",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Average marginal effects: a number's mean slope through all its terms, and a factor's risk differences."""
        outcome = Outcome.of(self, cumulative, susceptible, level)
        return effects.marginal_effects(outcome, variables, within, at, over, alpha)

    def delta_method(
        self,
        function: Callable[[pd.Series], Any],
        *,
        scale: str = "identity",
        null: float | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The estimate, error, interval and test of a function of `params` that gives a number, a list or a dict.

        The interval and the test are built on `scale`: "identity", "log", "logit" or "atanh". `null` is the value
        tested; by default the one that is 0 on that scale.
        """
        return derived.delta_method(self, function, scale, null, alpha)

    def plot_coefficients(
        self, *, odds_ratios: bool = False, alpha: float = 0.05, ax: "Axes | None" = None
    ) -> "Axes":
        """The covariates' coefficients, or their odds ratios, with intervals."""
        return effect_plots.coefficients(self, odds_ratios, alpha, ax)

    def plot_probabilities(
        self,
        along: str,
        by: Names = None,
        *,
        at: At = None,
        over: Any = "balanced",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """`marginal_probabilities` along a covariate's range, with a curve for each level and group of `by`."""
        outcome = Outcome.of(self, cumulative, susceptible, level)
        return effect_plots.probabilities(outcome, along, by, at, over, alpha, ax)

    def plot_interaction(
        self,
        factor: str,
        by: Names = None,
        *,
        at: At = None,
        over: Any = "balanced",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """`marginal_probabilities` at the levels of a factor, with a line for each level and group of `by`."""
        outcome = Outcome.of(self, cumulative, susceptible, level)
        return effect_plots.interaction(outcome, factor, by, at, over, alpha, ax)

    def _repr_html_(self) -> str:
        # Imported here because the sentences that it shows are written from this class.
        from jointcat.results.notebook import regression_html

        return regression_html(self)

    def to_dict(self) -> dict[str, Any]:
        """The main attributes as plain values."""
        return {
            "formula": self.formula,
            "levels": self.levels,
            "nobs": self.nobs,
            "n_clusters": self.n_clusters,
            "converged": self.converged,
            "params": self.params.to_dict(),
            "bse": self.bse.to_dict(),
            "pvalues": self.pvalues.to_dict(),
            "conf_int": {name: list(ends) for name, ends in self.conf_int().iterrows()},
            "left_out": dict(self.study.left_out),
            "notices": [str(notice) for notice in self.notices],
        }
