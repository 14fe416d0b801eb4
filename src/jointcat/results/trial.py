"""What a trial's report asks of a regression beyond its effects."""

from dataclasses import dataclass

import pandas as pd

from jointcat.predict.intraclass import icc
from jointcat.results.coefficients import Coefficients


@dataclass(frozen=True, eq=False, repr=False)
class TrialMethods(Coefficients):
    """The part of a `Regression` that gives the intracluster correlation."""

    def icc(self, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate the intracluster correlation of the responses, given the formula's covariates.

        This is the ICC that a trial is planned with: the correlation of two responses themselves, or of their
        midranks if they are ordinal. It is smaller than a latent correlation such as `rho`. It comes from an analysis
        of variance of the residuals of the responses seen, and does not rest on the model of the association.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `std_error`, `lower` and `upper`. With `group`, the first row is for two responses of the
            same group, and the second for those of different groups in one cluster.

        Examples
        --------
        >>> import jointcat as jc
        >>> fit = jc.gee("wheeze ~ age + smoking", jc.datasets.load("wheeze"), cluster="id")
        >>> fit.icc().round(2)  # doctest: +NORMALIZE_WHITESPACE
                 estimate  std_error  lower  upper
        pair
        same id      0.35       0.04   0.28   0.42
        """
        return icc(self._record, alpha)
