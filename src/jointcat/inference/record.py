"""The frozen record of a fitted regression, which all inference, prediction and checking take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.study import Study
from jointcat.inference.status import Status
from jointcat.inference.uncertainty import Uncertainty
from jointcat.model.joint import Model


@dataclass(frozen=True, eq=False)
class Record:
    """The data, the model, its coefficients and what is known of them."""

    study: Study
    model: Model
    theta: Array
    """The coefficients on the standardised columns; `params` is what users read."""
    uncertainty: Uncertainty
    status: Status
    covariance: str
    """The name of the covariance in `uncertainty`."""

    @property
    def levels(self) -> list[Any]:
        """The response's levels, lowest first."""
        return list(self.study.declared.values)

    @property
    def selective(self) -> bool:
        """Whether being seen depends on the responses, so that those seen do not stand for their margins."""
        return self.study.attendance.selective or self.study.needs.first_missed

    @property
    def dropout_weights(self) -> Array | None:
        """How many people each of the study's `used` rows stands for, if the fit weights them for dropout."""
        return None

    @property
    def influence(self) -> Array:
        """(size, distinct clusters) how far one copy of each cluster moves theta."""
        return np.zeros((self.model.size, len(self.study.cluster_weights)))

    @property
    def lacks(self) -> Array:
        """(units or 1, f) true for the levels that lie outside a unit's own scale."""
        study, lacking = self.study, self.model.margins.lacking
        units, absent = study.units.values if study.units else (None,), lacking.levels if lacking else {}
        return np.array([[level in absent.get(unit, ()) for level in study.levels.values] for unit in units])

    @cached_property
    def natural(self) -> tuple[Array, Array]:
        """The reported parameters and their covariance; NaN for one that is fixed, pinned or not identified."""
        (values, jacobian), uncertainty = self.model.natural(self.theta), self.uncertainty
        covariance = jacobian @ uncertainty.covariance @ jacobian.T
        none = uncertainty.pinned(self.model.to_user) | uncertainty.unidentified(self.model.to_user)
        none |= np.isinf(values)
        covariance[none] = covariance[:, none] = np.nan
        return values, covariance

    @property
    def params(self) -> pd.Series:
        """The estimates by name."""
        return pd.Series(self.natural[0], self.model.names, name="estimate", copy=True)

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return pd.Series(np.sqrt(np.abs(np.diag(self.natural[1]))), self.model.names, name="std_error")

    @cached_property
    def df(self) -> Array:
        """Each parameter's degrees of freedom; NaN where it has no error."""
        return np.where(self.bse.isna(), np.nan, self.uncertainty.df_of(self.model.to_user))

    @property
    def no_association(self) -> tuple[float, float] | None:
        """The signed root of a likelihood ratio and its p-value, where they replace the association's Wald test."""
        return None

    def combined(self, table: Callable[["Record"], pd.DataFrame]) -> pd.DataFrame:
        """A table with `estimate`, `std_error` and `df`, as this record's data give it."""
        return table(self)
