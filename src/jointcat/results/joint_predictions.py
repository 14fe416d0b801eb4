"""The half of a likelihood fit that predicts several units together."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from jointcat.arrays import Seed
from jointcat.data.frames import Frame
from jointcat.predict import accuracy, clusters, joint, ratios, simulation
from jointcat.predict.scenarios import At
from jointcat.results import effect_plots
from jointcat.results.regression import Regression

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class JointPredictions(Regression):
    """The methods of `Fit` that need the joint distribution of a cluster."""

    def profile_probabilities(self, new: Frame | None = None) -> pd.DataFrame:
        """List the probability of every combination of a cluster's levels.

        The data's own clusters are completed with the units that they lack, where the covariates are known and
        the fit is valid.

        Parameters
        ----------
        new : DataFrame, optional
            The units to predict, with the fit's cluster, unit, group, time and covariate columns; by default the
            data.

        Returns
        -------
        pandas.DataFrame
            One row per cluster, and one column per profile, labelled by a tuple of levels. A cluster that still
            lacks units has columns of its own, with NaN in their labels.
        """
        return clusters.profile_probabilities(self._record, new)

    def class_probabilities(self, new: Frame | None = None) -> pd.DataFrame:
        """Predict each row's response within each class of N or L.

        Parameters
        ----------
        new : DataFrame, optional
            The units to predict, with the fit's cluster, unit, group, time and covariate columns; by default the
            data.

        Returns
        -------
        pandas.DataFrame
            One row per row of `new`, in columns (class, level).
        """
        return clusters.class_probabilities(self._record, new)

    def count_probabilities(
        self,
        new: Frame | None = None,
        *,
        level: Any = None,
        given: Frame | None = None,
        at: Any = None,
        until: Any = None,
        interval: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Predict how many of a cluster's units are affected.

        Parameters
        ----------
        new : DataFrame, optional
            The units to predict, with the fit's cluster, unit, group, time and covariate columns; by default the
            data.
        level : level, optional
            A unit is affected from this level on; by default above the lowest.
        given : DataFrame, optional
            Other rows of the clusters in `new`, with the responses seen. The prediction is conditional on them.
        at : value, optional
            Predict only the rows at this time or, in a fit without times, at this unit.
        until : value, optional
            Predict only the rows up to and including this time or unit.
        interval : bool
            Add intervals, under a first level of columns: `estimate`, `lower` and `upper`.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            One row per cluster, and a column for each number from 0.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="odds-ratio")
        >>> fit.count_probabilities(wheeze.head(4)).round(2).iloc[0].tolist()
        [0.66, 0.2, 0.09, 0.04, 0.01]
        """
        question = joint.Question(new, given, at, until, alpha if interval else None)
        return joint.count_probabilities(self._record, question, level)

    def any_probability(
        self,
        new: Frame | None = None,
        *,
        level: Any = None,
        given: Frame | None = None,
        at: Any = None,
        until: Any = None,
        interval: bool = False,
        alpha: float = 0.05,
    ) -> pd.Series | pd.DataFrame:
        """Predict whether at least one of a cluster's units is affected.

        Parameters
        ----------
        new, level, given, at, until, alpha
            As in `count_probabilities`.
        interval : bool
            Add intervals.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            One probability per cluster; with `interval`, the columns `estimate`, `lower` and `upper`.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="odds-ratio")
        >>> child = wheeze.head(4)  # ages 7 to 10
        >>> fit.any_probability(child.tail(3), given=child.head(1).assign(wheeze=1)).round(2).tolist()
        [0.54]
        """
        question = joint.Question(new, given, at, until, alpha if interval else None)
        return joint.any_probability(self._record, question, level)

    def all_probability(
        self,
        new: Frame | None = None,
        *,
        level: Any = None,
        given: Frame | None = None,
        at: Any = None,
        until: Any = None,
        interval: bool = False,
        alpha: float = 0.05,
    ) -> pd.Series | pd.DataFrame:
        """Predict whether every one of a cluster's units is affected.

        Parameters
        ----------
        new, level, given, at, until, alpha
            As in `count_probabilities`.
        interval : bool
            Add intervals.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            One probability per cluster; with `interval`, the columns `estimate`, `lower` and `upper`.
        """
        question = joint.Question(new, given, at, until, alpha if interval else None)
        return joint.any_probability(self._record, question, level, every=True)

    def worst_probabilities(
        self,
        new: Frame | None = None,
        *,
        given: Frame | None = None,
        at: Any = None,
        until: Any = None,
        interval: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Predict the highest level among a cluster's units. The levels must have an order.

        Parameters
        ----------
        new, given, at, until, interval, alpha
            As in `count_probabilities`.

        Returns
        -------
        pandas.DataFrame
            One row per cluster, and one column per level.
        """
        question = joint.Question(new, given, at, until, alpha if interval else None)
        return joint.worst_probabilities(self._record, question)

    def conditional_probabilities(
        self,
        new: Frame | None = None,
        *,
        units: Sequence[Any] | None = None,
        interval: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Predict each row from the responses in its cluster's other rows, as one eye from its fellow.

        A row's own response is ignored, and missing responses are summed out.

        Parameters
        ----------
        new : DataFrame, optional
            Clusters with their covariates and the responses seen, leaving the others missing; by default the
            data.
        units : list, optional
            Predict only the rows of these units.
        interval : bool
            Add intervals, under a first level of columns: `estimate`, `lower` and `upper`.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            The probability of each level (columns), with the index of `new`.
        """
        return joint.conditional_probabilities(self._record, new, units, alpha if interval else None)

    def accuracy(self, *, level: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Give each rater's or test's sensitivity and specificity, taking two latent classes for the truth.

        Class 1 has the condition. With ``Latent(kappa=unit)`` and the unit in the formula, this is the model of
        Dawid and Skene (1979) and Hui and Walter (1980). It takes the raters to err independently of each other.

        Parameters
        ----------
        level : level, optional
            A call is positive from this level on; by default above the lowest.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `std_error`, `lower` and `upper`, by `measure` and unit. Each is averaged over the covariates
            of that unit's responses.

        Examples
        --------
        >>> import jointcat as jc
        >>> calls = jc.stack(jc.datasets.load("pathologists"), {"y": list("ABCDEFG")})
        >>> keys = {"cluster": "cluster", "unit": "unit", "weights": "count"}
        >>> fit = jc.fit("y ~ unit", calls, association=jc.Latent(kappa="unit"), **keys)
        >>> fit.accuracy().loc["sensitivity", "estimate"].round(2).tolist()
        [1.0, 0.98, 0.76, 0.54, 0.98, 0.42, 1.0]
        """
        return accuracy.accuracy(self._record, level, alpha)

    def class_membership(
        self, new: Frame | None = None, *, interval: bool = False, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Give each cluster's probability of being in each class of N or L, given its responses.

        Parameters
        ----------
        new, interval, alpha
            As in `conditional_probabilities`.

        Returns
        -------
        pandas.DataFrame
            One row per cluster, and one column per class.
        """
        return joint.class_membership(self._record, new, alpha if interval else None)

    def dependence_ratios(
        self,
        order: int = 2,
        *,
        units: Sequence[Any] | None = None,
        new: Frame | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Give the dependence ratios that the fit implies, at the levels above the lowest.

        A ratio is a joint probability over the product of its margins. Where it depends on covariates, it is
        averaged over clusters: the sum of their joint probabilities over the sum of their products of margins.

        Parameters
        ----------
        order : int
            How many units each ratio joins.
        units : list, optional
            The units to choose among; by default all.
        new : DataFrame, optional
            The clusters to average over; by default the data's. Without the cluster column, each row is a set of
            covariates, and gets ratios of its own.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            `units`, `levels`, `ratio`, `std_error`, `lower` and `upper`. For sets of covariates, also those
            covariates and the highest ratio that their margins allow, `bound`.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="odds-ratio")
        >>> import pandas as pd
        >>> ratios = fit.dependence_ratios(units=[7, 8], new=pd.DataFrame({"smoking": [0, 1]}))
        >>> ratios[["smoking", "ratio", "bound"]].round(1)
           smoking  ratio  bound
        0        0    3.2    6.3
        1        1    2.8    5.2
        """
        return ratios.dependence_ratios(self._record, order, units, new, alpha).reset_index(drop=True)

    def plot_dependence_ratio(
        self,
        along: str,
        *,
        levels: Any = None,
        units: Sequence[Any] | None = None,
        at: At = None,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw a pair's dependence ratio along a covariate, with its interval and its upper bound.

        Parameters
        ----------
        along : str
            The column on the horizontal axis.
        levels : level or pair of levels, optional
            The levels of the two units; by default the highest.
        units : list, optional
            The two units; by default the first two.
        at : dict, optional
            The values of covariates. By default the others are at their means or commonest levels.
        alpha : float
            One minus the level of the intervals.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        return effect_plots.dependence_ratio(self._record, along, levels, units, at, alpha, ax)

    def simulate(self, new: Frame | None = None, *, rng: Seed = None) -> pd.DataFrame:
        """Draw fresh responses from the fit.

        Parameters
        ----------
        new : DataFrame, optional
            Rows to draw for; by default those of the fit, which keep their pattern of missing responses unless a
            dropout model draws a new one.
        rng : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        pandas.DataFrame
            The rows with a new response. A cluster of weight w becomes w clusters.
        """
        return simulation.simulate(self._record, new, rng)
