"""What every posterior shares: that of a regression, of a 2x2 table and of paired scores."""

from abc import abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from jointcat.arguments import require_alpha, require_count
from jointcat.arrays import Array, Seed, seeded
from jointcat.errors import ModelError, Notice
from jointcat.render.result import IntervalResult
from jointcat.results.posterior import arviz

_CHAINS = 4


class BasePosterior(IntervalResult):
    """The summaries and draws that every posterior has."""

    _LEAST_ALPHA: ClassVar[float] = 0.0
    """Below this, the tails are beyond the accuracy of the method."""

    @property
    @abstractmethod
    def params(self) -> pd.Series:
        """The mean of each parameter, by name."""

    @property
    @abstractmethod
    def sd(self) -> pd.Series:
        """The standard deviation of each parameter, by name."""

    @property
    @abstractmethod
    def notices(self) -> tuple[Notice, ...]:
        """What a reader of the numbers should know."""

    @abstractmethod
    def _quantiles(self, levels: Array) -> Array:
        """(parameters, levels)."""

    @abstractmethod
    def _draw(self, draws: int, generator: np.random.Generator) -> Array:
        """(draws, parameters)."""

    def quantile(self, q: float | Sequence[float] = (0.025, 0.5, 0.975)) -> pd.Series | pd.DataFrame:
        """Give quantiles of each parameter.

        Parameters
        ----------
        q : float or sequence of float
            Levels between 0 and 1.

        Returns
        -------
        Series or DataFrame
            By parameter: a series for one level, or a frame with a column for each of several.
        """
        levels = np.array(q, object, ndmin=1)
        if not len(levels) or not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
            raise ModelError(f"A quantile's level lies between 0 and 1, not {q!r}.")
        levels = levels.astype(float)
        table = pd.DataFrame(self._quantiles(levels), self.params.index, levels)
        return table if np.ndim(q) else table.iloc[:, 0]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give credible intervals with equal tails.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        DataFrame
            `lower` and `upper`, by parameter.
        """
        return self.quantile(self._tails(alpha)).set_axis(["lower", "upper"], axis=1)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the parameters.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        DataFrame
            One row for each parameter: `term`, `mean`, `sd`, `lower`, `median` and `upper`. A regression adds
            its `part` and the diagnostics of the chains; paired scores add `side` and `prior_mean`.
        """
        lower, upper = self._tails(alpha)
        quantiles = self.quantile([lower, 0.5, upper]).set_axis(["lower", "median", "upper"], axis=1)
        table = pd.concat([self.params, self.sd, quantiles], axis=1).join(self._further_columns())
        return table.rename_axis("term").reset_index()

    def sample(self, draws: int = 4000, *, rng: Seed = None) -> pd.DataFrame:
        """Draw the parameters jointly.

        Tables and paired scores give independent draws. A regression deals out the draws of its chains in a
        random order, and repeats them only when there are too few.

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
        return pd.DataFrame(self._draw(draws, seeded(rng)), columns=self.params.index)

    def _further_columns(self) -> pd.DataFrame:
        """What `tidy` adds, by parameter."""
        return pd.DataFrame()

    def _tails(self, alpha: float) -> tuple[float, float]:
        require_alpha(alpha)
        if alpha < self._LEAST_ALPHA:
            raise ModelError(
                f"This posterior resolves an alpha down to {self._LEAST_ALPHA:g}, not {alpha:g}."
            )
        return alpha / 2, 1 - alpha / 2

    @staticmethod
    def _summary_values(table: pd.DataFrame) -> dict[str, Any]:
        """The JSON that all posteriors have, from `tidy` indexed by term."""
        ends = dict(zip(table.index, table[["lower", "upper"]].to_numpy(), strict=True))
        return {"params": table["mean"], "sd": table["sd"], "median": table["median"], "conf_int": ends}


class ExactPosterior(BasePosterior):
    """A posterior found by quadrature, which has no chains of its own."""

    def to_arviz(self, draws: int = 1000, *, rng: Seed = None) -> Any:
        """Give four chains of independent draws, for ArviZ's plots. Needs the ``bayes`` extra.

        Parameters
        ----------
        draws : int
            The length of each chain.
        rng : int or numpy.random.Generator, optional
            Makes the draws repeatable.

        Returns
        -------
        arviz.InferenceData
        """
        require_count("draws", draws)
        values = self.sample(_CHAINS * draws, rng=rng)
        return arviz.container(
            {name: v.to_numpy().reshape(_CHAINS, draws) for name, v in values.items()}, {}, {}
        )
