"""The part of a regression's result that describes its parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from jointcat.errors import ModelError, Notice, warn
from jointcat.inference.bias_notices import marked
from jointcat.inference.coefficients import effect_sizes, measure, parameter_table, wald_table
from jointcat.inference.delta import delta_method
from jointcat.inference.notices import notices
from jointcat.inference.record import Record
from jointcat.inference.wald import untested, wald_tests
from jointcat.render.document import Document
from jointcat.render.result import IntervalResult
from jointcat.results import effect_plots
from jointcat.results.description import kept_parts, restored
from jointcat.saved import file
from jointcat.saved.record import as_values, without_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(IntervalResult):
    """The estimates of a `Regression`, with their errors and tests.

    If the regression is biased or unsettled, its tables have a further column `note` that says so.
    """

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

    def _described(self, *alpha: float) -> Document:
        parts = self._record.members[0].description
        return restored(self._record, parts, *alpha or [0.05]) if parts else self._describe(*alpha)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as one JSON file, which `load` reads. It holds no row, id or path.

        Parameters
        ----------
        path : str or path
            The file, whose name ends in ``.json``. Only an unedited file of jointcat's is replaced.
        """
        fit = without_rows(self._record)
        parts = kept_parts(fit, replace(self, _record=fit)._described())
        fits = [as_values(without_rows(member)) for member in fit.members]
        fits[0]["description"] = parts
        file.write(path, type(self).__name__, {"fits": fits})

    def cov_params(self) -> pd.DataFrame:
        """Give the covariance of `params`.

        Returns
        -------
        pandas.DataFrame
            A row and a column for each parameter. NaN for one that is fixed, pinned by the edge or not
            identified.
        """
        names = self._record.model.names
        return pd.DataFrame(self._record.natural[1], names, names, copy=True)

    def corr_params(self) -> pd.DataFrame:
        """Give the correlations of the estimates.

        Returns
        -------
        pandas.DataFrame
            A row and a column for each parameter.
        """
        return self.cov_params() / np.outer(self.bse, self.bse)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give Wald intervals that respect each parameter's range.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            `lower` and `upper`, by parameter.
        """
        return wald_table(self._record, alpha)[["lower", "upper"]].rename_axis(None)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Put the estimates, tests and intervals in one table.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            One row per parameter: `term`, the `part` of the model, `estimate`, `std_error`, `statistic`, `df`,
            `p_value`, `lower` and `upper`.
        """
        return marked(self._record, parameter_table(self._record, alpha).reset_index())

    def effect_sizes(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the covariates' effects on the scale that the link implies.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            One row per coefficient, without intercepts. The first column is `odds_ratio` (logit), `risk_ratio`
            (log), `risk_difference` (identity) or `coefficient`; then `lower`, `upper` and `p_value`.
        """
        return marked(self._record, effect_sizes(self._record, alpha))

    def odds_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the covariates' odds ratios. The link must be logit.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            `odds_ratio`, `lower` and `upper` for each coefficient, without intercepts.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.gee("wheeze ~ age + smoking", wheeze, cluster="id")
        >>> fit.odds_ratios().round(2)
                 odds_ratio  lower  upper
        age            0.89   0.82   0.97
        smoking        1.31   0.92   1.86
        """
        if measure(self._record) != "odds_ratio":
            link = self._record.model.margins.link
            raise ModelError(
                f"The coefficients of a {link} model are not log odds ratios. Use effect_sizes()."
            )
        return self.effect_sizes(alpha).drop(columns="p_value")

    def wald_tests(self) -> pd.DataFrame:
        """Test each term of the margins, of the association's covariates and of the dropout model.

        A term is tested given all others but the interactions that contain it (type II). A term of `thresholds`
        is also tested for proportional odds.

        Returns
        -------
        pandas.DataFrame
            `part`, `term`, `df`, `statistic`, `p_value`, and the `test`'s distribution.
        """
        table = wald_tests(self._record)
        warn(untested(table))
        return marked(self._record, table)

    def delta_method(
        self,
        function: Callable[[pd.Series], Any],
        *,
        scale: Literal["identity", "log", "logit", "atanh"] = "identity",
        null: float | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Estimate any smooth function of the parameters, with its error.

        Parameters
        ----------
        function : callable
            From `params` to a number, a list or a dict of numbers.
        scale : {"identity", "log", "logit", "atanh"}
            Where the interval and the test are built.
        null : float, optional
            The value tested; by default the one that is 0 on `scale`.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            One row per value, with `estimate`, `std_error`, `lower`, `upper`, `statistic`, `df` and `p_value`.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.gee("wheeze ~ age + smoking", wheeze, cluster="id")
        >>> import numpy as np
        >>> fit.delta_method(lambda p: np.exp(3 * p["age"]), scale="log")[["estimate", "lower", "upper"]].round(2)
           estimate  lower  upper
        0      0.71   0.55   0.92
        """
        return marked(self._record, delta_method(self._record, function, scale, null, alpha))

    def plot_coefficients(
        self, *, odds_ratios: bool = False, alpha: float = 0.05, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the covariates' coefficients with their intervals.

        Parameters
        ----------
        odds_ratios : bool
            Draw odds ratios, or risk ratios under the log link, on a log axis.
        alpha : float
            One minus the level of the intervals.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        return effect_plots.coefficients(self._record, odds_ratios, alpha, ax)
