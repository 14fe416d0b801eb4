"""What the fits that give probabilities share beyond their coefficients: marginal predictions and effects."""

from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from jointcat.data.frames import Frame
from jointcat.predict import effects
from jointcat.predict.averages import Outcome
from jointcat.predict.rows import predict
from jointcat.predict.scenarios import At, Names, Over
from jointcat.results import effect_plots
from jointcat.results.diagnosis import Diagnosis
from jointcat.results.trial import TrialMethods

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Regression(TrialMethods, Diagnosis):
    """A fitted regression: what `Fit`, `GeeFit`, `MixedFit`, `TransitionFit` and `PooledFit` share.

    Tables are made anew at each call, so changing one changes nothing here.
    """

    def predict(self, new: Frame | None = None, *, susceptible: bool = False) -> pd.DataFrame:
        """Predict each row's own response from its covariates. A pooled fit averages the predictions of its fits.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the fit's covariates; by default the data.
        susceptible : bool
            Under N, describe the susceptible and not the whole population.

        Returns
        -------
        pandas.DataFrame
            The probability of each level (columns), with the index of `new`. A row with a missing covariate, or
            whose mean the fit cannot estimate, is NaN.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.gee("wheeze ~ age + smoking", wheeze, cluster="id")
        >>> fit.predict(wheeze.head(2)).round(2)
              0     1
        0  0.84  0.16
        1  0.85  0.15
        """
        first, *others = (predict(fit, new, susceptible) for fit in self._record.members)
        return sum((table.to_numpy() for table in others), first) / (1 + len(others)) if others else first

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
        """Estimate the probability of each level at chosen values of covariates.

        Parameters
        ----------
        by : str or list of str, optional
            The columns whose combinations are shown; by default there is one overall answer.
        at : dict, optional
            The values of covariates, such as ``{"age": [40, 60]}``: those to show or compare, or else to average
            over.
        over : {"balanced", "data"} or DataFrame
            "balanced" averages the linear predictor equally over the other factors, with numbers at their means.
            "data" averages the probabilities of everyone who started, and a frame those of its own rows.
        level : level, optional
            One level of the response; by default the higher of two, or else every level.
        cumulative : bool
            Take the probability of a level or above.
        susceptible : bool
            Under N, describe the susceptible and not the whole population.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            One row per combination and `level`, with `estimate`, `std_error`, `lower`, `upper`, `estimable`,
            and `over`, which says what was averaged over.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.gee("wheeze ~ age + smoking", wheeze, cluster="id")
        >>> fit.marginal_probabilities("smoking")[["smoking", "estimate", "lower", "upper"]].round(2)
           smoking  estimate  lower  upper
        0        0      0.14   0.11   0.17
        1        1      0.17   0.14   0.22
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
        null: float | None = None,
        alternative: Literal["two-sided", "less", "greater"] = "two-sided",
        adjust: Literal["holm", "bonferroni", "max-t", "none"] | None = None,
        family: Literal["group", "table"] | None = None,
        at: At = None,
        over: Over = "balanced",
        level: Any = None,
        cumulative: bool | None = None,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Compare the `marginal_probabilities` of a factor's values, adjusting for multiple tests.

        Parameters
        ----------
        factor : str or list of str
            The column whose values are compared; for several, their combinations.
        within : str or list of str, optional
            Columns at each of whose values the answer is given separately.
        measure : {"difference", "ratio", "odds-ratio"}
            How two probabilities are compared.
        reference : value or tuple, optional
            Compare each value with this one; by default every pair is compared.
        null : float, optional
            The value that is tested, such as a margin of non-inferiority; by default that of no effect.
        alternative : {"two-sided", "less", "greater"}
            Where the effect lies against `null` if the test rejects. The intervals stay two-sided.
        adjust : {"holm", "bonferroni", "max-t", "none"}, optional
            The adjustment of the p-values; by default Holm's, within each group. The intervals then hold for a whole
            family at once: they are Bonferroni's, or those of max-t, which allows for the tests' correlation.
        family : {"group", "table"}, optional
            A family of tests is one group of `within` at one level, or every row. By default it is the group; but
            where that has only one pair, an `adjust` that is given runs across the groups.
        at, over, level, susceptible, alpha
            As in `marginal_probabilities`.
        cumulative : bool, optional
            Take the probability of a level or above. By default only an odds ratio under cumulative margins with
            no `level` does, and has one row where every cut gives the same.

        Returns
        -------
        pandas.DataFrame
            One row per group, `level` and `contrast`, with `estimate`, `std_error`, `lower`, `upper`,
            `statistic`, `df`, `p_value`, `estimable`, and `over`, which says what was averaged over. An
            adjustment of several tests adds `p_adjusted`.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.gee("wheeze ~ age + smoking", wheeze, cluster="id")
        >>> fit.contrasts("age", reference=7)["contrast"].tolist()
        ['8 - 7', '9 - 7', '10 - 7']
        """
        outcome, common = effects.compared_events(self._record, measure, level, cumulative, susceptible)
        comparison = effects.Comparison(measure, reference, True, adjust, family, common, null, alternative)
        return effects.contrasts(outcome, factor, within, comparison, at, over, alpha)

    def risk_differences(
        self,
        factor: Names,
        within: Names = None,
        *,
        reference: Any = None,
        null: float | None = None,
        alternative: Literal["two-sided", "less", "greater"] = "two-sided",
        at: At = None,
        over: Over = "data",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Subtract the mean risk with every row at the `reference` from that with every row at another value.

        Parameters
        ----------
        factor : str or list of str
            The column whose values are compared; for several, their combinations.
        within : str or list of str, optional
            Columns at each of whose values the answer is given separately.
        reference : value or tuple, optional
            The value of `factor` to compare with; by default the formula's reference level.
        null : float, optional
            The value that is tested, such as a margin of non-inferiority; by default that of no effect.
        alternative : {"two-sided", "less", "greater"}
            Where the effect lies against `null` if the test rejects. The intervals stay two-sided.
        at, over, level, cumulative, susceptible, alpha
            As in `marginal_probabilities`.

        Returns
        -------
        pandas.DataFrame
            One row per group, `level` and `contrast`, with `estimate`, `std_error`, `lower`, `upper`,
            `statistic`, `df`, `p_value`, `estimable`, and `over`, which says what was averaged over.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.gee("wheeze ~ age + smoking", wheeze, cluster="id")
        >>> fit.risk_differences("smoking")[["contrast", "estimate"]].round(3)
          contrast  estimate
        0    1 - 0     0.036
        """
        outcome = Outcome.of(self._record, cumulative, susceptible, level)
        comparison = effects.Comparison("difference", reference, null=null, alternative=alternative)
        return effects.contrasts(outcome, factor, within, comparison, at, over, alpha)

    def risk_ratios(
        self,
        factor: Names,
        within: Names = None,
        *,
        reference: Any = None,
        null: float | None = None,
        alternative: Literal["two-sided", "less", "greater"] = "two-sided",
        at: At = None,
        over: Over = "data",
        level: Any = None,
        cumulative: bool = False,
        susceptible: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Divide the mean risk with every row at one value by that with every row at the `reference`.

        Parameters
        ----------
        factor, within, reference, null, alternative
            As in `risk_differences`.
        at, over, level, cumulative, susceptible, alpha
            As in `marginal_probabilities`.

        Returns
        -------
        pandas.DataFrame
            One row per group, `level` and `contrast`, with `estimate`, `std_error`, `lower`, `upper`,
            `statistic`, `df`, `p_value`, `estimable`, and `over`, which says what was averaged over.
        """
        outcome = Outcome.of(self._record, cumulative, susceptible, level)
        comparison = effects.Comparison("ratio", reference, null=null, alternative=alternative)
        return effects.contrasts(outcome, factor, within, comparison, at, over, alpha)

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
        """Average each number's slope on the probability scale, and each factor's risk differences.

        A covariate's effect runs through every term that reads it.

        Parameters
        ----------
        variables : str or list of str, optional
            The columns whose effects are wanted; by default all.
        within : str or list of str, optional
            Columns at each of whose values the answer is given separately.
        at, level, cumulative, susceptible, alpha
            As in `marginal_probabilities`.
        over : "data" or DataFrame
            The rows to average over: everyone who started, or those of this frame.

        Returns
        -------
        pandas.DataFrame
            One row per `variable`, group, `level` and `contrast`, with `estimate`, `std_error`, `lower`, `upper`,
            `statistic`, `df`, `p_value`, `estimable`, and `over`, which says what was averaged over.
        """
        outcome = Outcome.of(self._record, cumulative, susceptible, level)
        return effects.marginal_effects(outcome, variables, within, at, over, alpha)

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
        """Draw `marginal_probabilities` along a covariate, as curves with bands.

        Parameters
        ----------
        along : str
            The column on the horizontal axis. A factor gives `plot_interaction`.
        by : str or list of str, optional
            Columns whose values each get their own lines.
        at, over, level, cumulative, susceptible, alpha
            As in `marginal_probabilities`.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        outcome = Outcome.of(self._record, cumulative, susceptible, level)
        return effect_plots.probabilities(outcome, along, by, at, over, alpha, ax, discrete=False)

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
        """Draw `marginal_probabilities` at each value of a factor, as points with intervals.

        Parameters
        ----------
        factor : str
            The column on the horizontal axis.
        by, ax
            As in `plot_probabilities`.
        at, over, level, cumulative, susceptible, alpha
            As in `marginal_probabilities`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        outcome = Outcome.of(self._record, cumulative, susceptible, level)
        return effect_plots.probabilities(outcome, factor, by, at, over, alpha, ax, discrete=True)
