"""The result of the cluster bootstrap."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arguments import require_alpha
from jointcat.errors import Notice, listing
from jointcat.inference.record import Record
from jointcat.render.document import Document, Table
from jointcat.render.phrases import confidence
from jointcat.render.result import IntervalResult


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(IntervalResult):
    """The estimates of resampled clusters.

    Attributes
    ----------
    draws : pandas.DataFrame
        A row for each replicate that worked: NaN where it leaves a parameter open, infinite where one runs off.
    failures : dict
        Why each of the others failed, by its number.
    """

    _fit: Record
    draws: pd.DataFrame
    failures: dict[int, str]

    @property
    def params(self) -> pd.Series:
        """The estimates from the data themselves."""
        return self._fit.params

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader must know about the replicates."""
        notices, failed = [], len(self.failures)
        if failed:
            reason = pd.Series(self.failures).mode()[0]
            text = f"{failed} of {failed + len(self.draws)} replicates failed. Most often: {reason}"
            notices.append(Notice("failed", text))
        if len(partly := self.draws.columns[self.draws.isna().any() & self.draws.notna().any()]):
            text = (
                f"Up to {self.draws[partly].isna().sum().max()} replicates do not identify {listing(partly)}, whose "
                "intervals rest on the other replicates."
            )
            notices.append(Notice("not-identified", text))
        if pinned := self._fit.status.pinned:
            text = f"On an edge, percentiles are too narrow: profile {listing(pinned)} instead."
            notices.append(Notice("boundary", text))
        if min(self.draws.count().loc[lambda n: n > 0], default=0) < 39:
            notices.append(Notice("too-few", "A 95% percentile interval needs 39 replicates or more."))
        return tuple(notices)

    @property
    def bse(self) -> pd.Series:
        """The standard deviations of the draws; infinite where a draw is."""
        endless = np.isinf(self.draws)
        return self.draws.mask(endless).std().mask(endless.any(), np.inf).rename("std_error")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give percentile intervals.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            `lower` and `upper`, by parameter. NaN where the draws are too few to reach that far into the tails.
        """
        require_alpha(alpha)
        rows = []
        for _, draws in self.draws.items():
            ordered = np.sort(draws.dropna())
            k = int((len(ordered) + 1) * alpha / 2 + tol.NEGLIGIBLE)
            rows.append([ordered[k - 1], ordered[-k]] if k else [np.nan] * 2)
        return pd.DataFrame(rows, self.params.index, ["lower", "upper"])

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Put the estimates, errors and intervals in one table.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            One row per parameter: `term`, `estimate`, `std_error`, `lower`, `upper`, and its number of
            `replicates`.
        """
        parts = [self.params, self.bse, self.conf_int(alpha), self.draws.count().rename("replicates")]
        return pd.concat(parts, axis=1).rename_axis("term").reset_index()

    def _describe(self, alpha: float = 0.05) -> Document:
        table = self.tidy(alpha).set_index("term").rename(columns={"std_error": "std error"})
        values = {
            "params": self.params,
            "bse": self.bse,
            "conf_int": {name: list(ends) for name, ends in self.conf_int(alpha).iterrows()},
            "replicates": len(self.draws),
            "n_failed": len(self.failures),
        }
        title = f"Cluster bootstrap, with {confidence(alpha)} percentile intervals"
        return Document(title, [Table.of(table)], self.notices, values)
