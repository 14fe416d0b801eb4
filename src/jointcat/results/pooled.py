"""The result of pooling fits of multiply imputed data."""

from dataclasses import dataclass

import pandas as pd

from jointcat.inference.pooling import PooledRecord
from jointcat.render.document import Document, Table
from jointcat.results.description import describe
from jointcat.results.regression import Regression


@dataclass(frozen=True, eq=False, repr=False)
class PooledFit(Regression):
    """The result of `pool`: one model fitted to several imputed data sets, under Rubin's rules.

    Effects are computed in each fit, and then pooled.
    """

    _record: PooledRecord

    @property
    def n_imputations(self) -> int:
        """The number of fits."""
        return len(self._record.records)

    @property
    def fmi(self) -> pd.Series:
        """Each parameter's fraction of missing information."""
        fit = self._record
        fmi = pd.Series(fit.uncertainty.pooled(fit.model.to_user).fmi, fit.model.names, name="fmi")
        return fmi.where(fit.bse.notna())

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Put the pooled estimates, tests and intervals in one table.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            The columns of `Regression.tidy`, and `fmi`.
        """
        return super().tidy(alpha).assign(fmi=self.fmi.to_numpy())

    def _describe(self, alpha: float = 0.05) -> Document:
        m, method = self.n_imputations, self._record.method.title.replace("Association", "association")
        facts = [
            f"Rubin's rules pool {m} imputed data sets, each with covariance '{self.covariance}'. Intervals and tests "
            "use t with Barnard and Rubin's degrees of freedom."
        ]
        missing = Table.of(self.fmi.dropna().to_frame(""), "Fraction of missing information", digits=3)
        values = {"n_imputations": m, "fmi": self.fmi}
        return describe(self._record, f"Pooled fit, {method}", facts, [missing], self.notices, values, alpha)

    def __repr__(self) -> str:
        return f"<PooledFit {self.formula!r}, {self.n_imputations} imputations>"
