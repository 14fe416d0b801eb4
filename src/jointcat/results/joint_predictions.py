"""The half of a likelihood fit that predicts several units together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from jointcat.arrays import Seed
from jointcat.data.frames import Frame
from jointcat.predict import clusters, joint, ratios, simulation
from jointcat.predict.scenarios import At
from jointcat.results import effect_plots
from jointcat.results.regression import Regression

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class JointPredictions(Regression):
    """The methods of `Fit` that need the joint distribution of a cluster."""

    def profile_probabilities(self, new: Frame | None = None) -> pd.DataFrame:
        """The probability of every profile (columns, as tuples of levels) for each cluster (rows).

        The data's own clusters are completed with the units that they lack where the covariates are known and
        the fit is valid. Any other cluster has its own columns, with NaN for the absent units.
        """
        return clusters.profile_probabilities(self._record, new)

    def class_probabilities(self, new: Frame | None = None) -> pd.DataFrame:
        """P(level | class) at each row, in columns (class, level), for N and L."""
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
        """For each cluster (rows), the distribution of the number of affected units (columns 0, 1, ...).

        A unit is affected above the lowest level, or from `level` on. A cluster's units are its rows of `new`,
        or those `at` one time or unit, or `until` one. `given` holds other rows of the same clusters, with the
        responses seen. `interval` adds a first level of columns: `estimate`, `lower` and `upper`.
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
        """For each cluster, the probability that at least one unit is affected. As `count_probabilities`."""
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
        """For each cluster, the probability that every unit is affected. As `count_probabilities`."""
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
        """For each cluster (rows), the distribution of its highest level (columns). As `count_probabilities`."""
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
        """Each row's distribution given the responses in its cluster's other rows, as of one eye given its fellow.

        Missing responses are summed out. `units` keeps the rows of those units only.
        """
        return joint.conditional_probabilities(self._record, new, units, alpha if interval else None)

    def class_membership(
        self, new: Frame | None = None, *, interval: bool = False, alpha: float = 0.05
    ) -> pd.DataFrame:
        """For each cluster (rows), the probability of each class of N or L (columns), given its responses."""
        return joint.class_membership(self._record, new, alpha if interval else None)

    def dependence_ratios(
        self,
        order: int = 2,
        *,
        units: Sequence[Any] | None = None,
        new: Frame | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The implied ratio of every `order` of the `units` at levels above the lowest, with its interval.

        Where a ratio depends on covariates it is averaged over the clusters of the data, or of `new`: the sum
        of their joint probabilities over the sum of their products of margins. If `new` has no cluster column,
        each of its rows is a set of covariates, and gets its own ratios with their upper `bound`.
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
        """The ratio of two `units` (the first two) at two `levels` (the highest) along a covariate, with its bound.

        Other covariates are at their means or commonest levels, unless `at` gives them.
        """
        return effect_plots.dependence_ratio(self._record, along, levels, units, at, alpha, ax)

    def simulate(self, new: Frame | None = None, *, rng: Seed = None) -> pd.DataFrame:
        """The rows of the fit, or `new`, with fresh responses. Weighted clusters are expanded."""
        return simulation.simulate(self._record, new, rng)
