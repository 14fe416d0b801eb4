"""The result of a transition model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from jointcat.arrays import Seed
from jointcat.data.transitions import PREVIOUS
from jointcat.diagnostics.memory import check_steps
from jointcat.errors import ModelError, listing
from jointcat.inference.transition import TransitionRecord
from jointcat.predict.occupancy import simulate_states
from jointcat.predict.scenarios import At, Names
from jointcat.predict.states import States
from jointcat.render import plot_style
from jointcat.render.document import Document
from jointcat.render.wording import Wording
from jointcat.results.check import Check
from jointcat.results.description import describe
from jointcat.results.fitted import LikelihoodFit
from jointcat.results.occupancy_plot import stacked
from jointcat.results.regression import Regression
from jointcat.results.sentences import covariance_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class TransitionFit(Regression, LikelihoodFit):
    """The result of `transition`: a regression of each state on the one before.

    Its coefficients, and the probabilities that it has as a `Regression`, describe one step. `occupancy` and
    `time_in_state` describe the whole course of everybody who was seen at the first visit.
    """

    _record: TransitionRecord

    @property
    def absorbing(self) -> list[Any]:
        """The levels that nobody leaves, as given or as detected."""
        return list(self._record.recipe.absorbing)

    def occupancy(
        self, by: Names = None, *, levels: Any = None, at: At = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Estimate the share of people in each state at each visit after the first.

        Each person is followed from their own first state and covariates. The errors allow for those being a sample.

        Parameters
        ----------
        by : str or list of str, optional
            Columns such as the arm. Everybody is given each of their values in turn.
        levels : level or list, optional
            States that are taken together; by default each has its own rows.
        at : dict, optional
            The values of covariates to show, such as ``{"age": [40, 60]}``, or one value to hold another at.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            One row per value of `by`, visit and `level`, with `estimate`, `std_error`, `lower`, `upper`, and `over`,
            which says who was averaged over.

        Examples
        --------
        >>> import jointcat as jc
        >>> ward = jc.datasets.load("ward")
        >>> fit = jc.transition("state ~ treated + day + age", ward, cluster="patient", unit="day", absorbing=6)
        >>> fit.occupancy("treated", levels=6).query("day == 28")["estimate"].round(3).tolist()
        [0.065, 0.034]
        """
        return States.of(self._record, [by], at).table(levels, alpha, summed=False)

    def time_in_state(
        self, by: Names = None, *, levels: Any = None, at: At = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Estimate the mean number of visits after the first that are spent in a state.

        It is the sum of `occupancy`, so with daily visits it is in days.

        Parameters
        ----------
        by, levels, at, alpha
            As in `occupancy`.

        Returns
        -------
        pandas.DataFrame
            One row per value of `by` and `level`, with `estimate`, `std_error`, `lower`, `upper` and `over`.
        """
        return States.of(self._record, [by], at).table(levels, alpha, summed=True)

    def time_differences(
        self,
        factor: str,
        within: Names = None,
        *,
        reference: Any = None,
        levels: Any = None,
        at: At = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Subtract `time_in_state` with everybody at the `reference` from that with everybody at another value.

        Parameters
        ----------
        factor : str
            The column whose values are compared, such as the arm.
        within : str or list of str, optional
            Columns at each of whose values the answer is given separately.
        reference : value, optional
            The value of `factor` to compare with; by default the formula's reference level.
        levels, at, alpha
            As in `occupancy`.

        Returns
        -------
        pandas.DataFrame
            One row per group, `contrast` and `level`, with `estimate`, `std_error`, `lower`, `upper`, `statistic`,
            `df`, `p_value` and `over`.

        Examples
        --------
        >>> import jointcat as jc
        >>> ward = jc.datasets.load("ward")
        >>> fit = jc.transition("state ~ treated + day + age", ward, cluster="patient", unit="day", absorbing=6)
        >>> fit.time_differences("treated", levels=1)[["contrast", "estimate"]].round(2)
          contrast  estimate
        0    1 - 0      3.67
        """
        return self._compared(factor, within, at).differences(reference, levels, alpha, summed=True)

    def occupancy_differences(
        self,
        factor: str,
        within: Names = None,
        *,
        reference: Any = None,
        levels: Any = None,
        at: At = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Subtract `occupancy` with everybody at the `reference` from that with everybody at another value.

        Parameters
        ----------
        factor, within, reference
            As in `time_differences`.
        levels, at, alpha
            As in `occupancy`.

        Returns
        -------
        pandas.DataFrame
            As `time_differences`, with a row for each visit after the first.
        """
        return self._compared(factor, within, at).differences(reference, levels, alpha, summed=False)

    def _compared(self, factor: str, within: Names, at: At) -> States:
        if not isinstance(factor, str) or factor == self._record.study.spec.unit:
            raise ModelError(
                f"factor names one column that sets people apart, such as the arm, not {factor!r}."
            )
        return States.of(self._record, [within, factor], at)

    def plot_occupancy(self, by: Names = None, *, at: At = None, ax: "Axes | None" = None) -> "Axes":
        """Draw `occupancy` as a stack of the states at each visit.

        Parameters
        ----------
        by : str or list of str, optional
            Columns whose values are drawn side by side.
        at : dict, optional
            The values of covariates to show, such as ``{"age": [40, 60]}``, or one value to hold another at.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        study, states = self._record.study, States.of(self._record, [by], at)
        return stacked(states, Wording.of(study.spec, study.heading), plot_style.axes(ax, 7.2))

    def check(self) -> Check:
        """Test linearity, proportional odds, and that states before the previous one add nothing.

        Returns
        -------
        Check
            Its `regression`, and the Markov assumption as the row `association` of its `tests`.
        """
        return Check(check_steps(self._record))

    def simulate(self, *, rng: Seed = None) -> pd.DataFrame:
        """Draw a new course for everybody who was seen at the first visit, from their state there.

        Parameters
        ----------
        rng : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        pandas.DataFrame
            The model's columns, with a row at every visit up to the first at an absorbing level.
        """
        return simulate_states(self._record, rng)

    def _describe(self, alpha: float = 0.05) -> Document:
        fit, unit = self._record, self._record.study.spec.unit
        steps = f"Each response is a step from the state at the {unit} before, which the formula calls '{PREVIOUS}'."
        steps += f" Absorbing: {listing(self.absorbing)}." if self.absorbing else ""
        steps += " The states at missed visits are summed over." if fit.model.association.parts else ""
        criteria = f"Log-likelihood {self.llf:.2f}, AIC {self.aic:.2f} with {self.n_params} coefficients."
        values = {name: getattr(self, name) for name in ("absorbing", "llf", "aic", "bic", "n_params")}
        facts = [steps, criteria, covariance_sentence(fit)]
        return describe(fit, fit.method.title, facts, [], self.notices, values, alpha)

    def __repr__(self) -> str:
        return f"<TransitionFit {self.formula!r}, absorbing {self.absorbing}>"
