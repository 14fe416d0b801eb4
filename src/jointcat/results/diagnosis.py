"""The part of a regression's result that sets it against its rows: residuals, influence, forecasts and validation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from jointcat.arrays import Seed, seeded
from jointcat.data.frames import Frame
from jointcat.diagnostics.cross_validation import cross_validate
from jointcat.diagnostics.influence import influence
from jointcat.diagnostics.residuals import ResidualKind, residuals
from jointcat.errors import ModelError, warn
from jointcat.inference.record import Record
from jointcat.predict.forecast import forecast_probabilities
from jointcat.results import diagnosis_plots
from jointcat.results.coefficients import Coefficients
from jointcat.results.validation import Validation

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Coefficients):
    """The methods of a `Regression` that show which rows it misses, which clusters move it, and how it predicts."""

    @property
    def _single(self) -> Record:
        """The record, if it has one set of data."""
        if self._record.method.imputations:
            raise ModelError("A pooled fit has several sets of data. Call this on the fits that were pooled.")
        return self._record

    def residuals(self, kind: ResidualKind = "quantile", rng: Seed = 0) -> pd.Series:
        """Give randomised quantile residuals (Dunn and Smyth 1996), which are standard normal under a true model.

        Parameters
        ----------
        kind : {"quantile", "marginal"}
            "quantile" places each response in its distribution given the cluster's earlier ones, so the residuals
            are independent too. "marginal" uses the covariates alone, as both do under GEE and with
            crossed random effects.
        rng : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        pandas.Series
            With the index of the data; NaN at a row that the fit left out. Positive is higher than expected.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="gaussian")
        >>> print(fit.residuals().std().round(1))
        1.0
        """
        return residuals(self._single, kind, _own_stream(rng))

    def plot_residuals(
        self,
        along: str | None = None,
        *,
        kind: ResidualKind = "quantile",
        rng: Seed = 0,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the `residuals` against normal quantiles, or along a column with their local means.

        Parameters
        ----------
        along : str, optional
            A column of the data, which need not be in the formula.
        kind : {"quantile", "marginal"}
            As in `residuals`.
        rng : int or numpy.random.Generator, optional
            The seed.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        return diagnosis_plots.residuals(self._single, along, kind, _own_stream(rng), ax)

    def influence(self) -> pd.DataFrame:
        """Estimate how far each cluster moves the estimates, by one step towards the fit without it.

        Returns
        -------
        pandas.DataFrame
            One row per cluster, with `cooks_distance` and a column for each parameter: its estimate, less that
            without the cluster (DFBETA). Under `weights`, one copy of the cluster is left out.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.gee("wheeze ~ age + smoking", wheeze, cluster="id")
        >>> fit.influence().max().round(3).to_dict()
        {'cooks_distance': 0.016, 'Intercept': 0.053, 'age': 0.006, 'smoking': 0.031}
        """
        return influence(self._single)

    def plot_influence(self, term: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each cluster's `influence`, and name the three largest.

        Parameters
        ----------
        term : str, optional
            A parameter, whose changes are shown in standard errors; by default Cook's distance.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        return diagnosis_plots.cluster_influence(self._single, term, ax)

    def forecast_probabilities(self, new: Frame | None = None) -> pd.DataFrame:
        """Predict each row from its cluster's earlier responses only.

        Responses at the same time, such as the fellow eye's, are not used. It takes a likelihood fit with `time`,
        or with units in order.

        Parameters
        ----------
        new : DataFrame, optional
            Clusters with their covariates and the responses seen, leaving the others missing; by default the
            data.

        Returns
        -------
        pandas.DataFrame
            The probability of each level (columns), with the index of `new`. NaN where the fit cannot predict.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="gaussian")
        >>> child = wheeze.head(4).assign(wheeze=[1, 1, None, None])
        >>> fit.forecast_probabilities(child)[1].round(2).tolist()
        [0.16, 0.43, 0.56, 0.53]
        """
        return forecast_probabilities(self._single, new)

    def validate(self, folds: int = 10, given: Literal["past"] | None = None, rng: Seed = 0) -> Validation:
        """Cross-validate the predictions, with whole clusters in each fold.

        Each fold is predicted by the same model fitted to the others, where knots and scalings are learnt anew.

        Parameters
        ----------
        folds : int
            How many. With no more clusters than this, each is left out in turn.
        given : {"past"}, optional
            Forecast each response from its cluster's earlier responses too, and not only from its covariates.
        rng : int or numpy.random.Generator, optional
            The seed of the folds.

        Returns
        -------
        Validation
            The AUC, Brier score, log loss and calibration, with intervals and a plot.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="odds-ratio")
        >>> print(fit.validate(folds=3, given="past").table.loc["auc", "estimate"].round(1))
        0.7
        """
        result = Validation(cross_validate(self._single, folds, given, _own_stream(rng)))
        warn(result.notices)
        return result


def _own_stream(rng: Seed) -> np.random.Generator:
    """Data simulated from the same seed would otherwise share their random numbers with their residuals."""
    return np.random.default_rng(seeded(rng).integers(2**63, size=4))
