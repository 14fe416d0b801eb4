"""The frozen record of a fitted regression, which all inference, prediction and checking take."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.data.study import Study
from jointcat.errors import Notice
from jointcat.inference.estimand import POPULATION, SUSCEPTIBLE, Estimand
from jointcat.inference.penalised import PenalisedProfile, single_responses
from jointcat.inference.recipe import Method, Recipe
from jointcat.inference.status import Status
from jointcat.inference.uncertainty import Uncertainty, interval, p_values
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.model.structures.dropout import Dropout

MOVED_CELLS = 2**20
"""How many moves of a predictor `added_scores` holds at once."""


@dataclass(frozen=True, eq=False)
class Record:
    """A recipe, the model that it fitted, and what is known of the coefficients.

    A kind of model is a subclass with its own `Recipe`. It overrides the members below where the defaults do not
    describe it, and nothing above this layer asks which kind it holds.
    """

    recipe: "Recipe[Record]"
    study: Study
    model: Model
    theta: Array
    """The coefficients on the standardised columns; `params` is what users read."""
    uncertainty: Uncertainty
    status: Status

    @property
    def covariance(self) -> str:
        """The name of the covariance in `uncertainty`."""
        return self.recipe.covariance

    @property
    def settled_recipe(self) -> "Recipe[Record]":
        """The recipe with what these data decided, so that fits of other formulas can be compared with this one."""
        return self.recipe

    @property
    def estimand(self) -> Estimand:
        """Whom the coefficients describe."""
        return SUSCEPTIBLE if self.model.conditional else POPULATION

    @property
    def method(self) -> Method:
        """The estimator in words."""
        association = self.model.association
        leaving = next((part for part in association.parts if isinstance(part, Dropout)), None)
        return Method(f"Association {association.code}", "by maximum likelihood", dropout=leaving)

    @property
    def n_params(self) -> int:
        """The number of parameters that are free."""
        return self.model.size

    @property
    def criteria(self) -> dict[str, float]:
        """The information criteria that `select` may use, its default first. NaN where the fit has none."""
        return {}

    @property
    def draws(self) -> Array | None:
        """(draws, size) of theta, where intervals are quantiles of a posterior."""
        return None

    @property
    def weighted_blocks(self) -> Blocks | None:
        """The blocks with the estimator's own weights as their counts, if it has any."""
        return None

    @property
    def members(self) -> Sequence["Record"]:
        """The fits that it pools, or itself."""
        return (self,)

    @property
    def description(self) -> Mapping[str, Any] | None:
        """The parts of its summary that were computed from rows which it no longer has."""
        return None

    def components(self, alpha: float) -> pd.DataFrame | None:
        """Rows that a paper's table shows below the effects, such as variance components.

        The index holds their names, and the columns are `estimate`, `lower` and `upper`.
        """
        return self.recipe.components(self, alpha)

    def own_notices(self) -> Iterator[Notice]:
        """Those that only this estimator can have."""
        yield from ()

    def resampled(self, study: Study) -> "Record":
        """The same model at other weights of the clusters."""
        return self.recipe.fit_study(study)

    def added_scores(self, moves: Callable[[Block], Array], count: int) -> list[tuple[Block, Array]]:
        """Each cluster's scores (count, n) for terms that the model lacks, less what its own estimates take.

        `moves` gives how each term moves a block's predictors, (count, f - 1, q, n). With no scores there is no test.
        """
        return []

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

    def limits(self, rows: Array, alpha: float) -> Array:
        """(m, 3) the interval and the p-value of linear functions (m, size) of the margins' coefficients."""
        value, df = rows @ self.theta, self.uncertainty.df_of(rows)
        se = np.sqrt(np.abs(((rows @ self.uncertainty.covariance) * rows).sum(1)))
        ends, statistic = interval(value, se, "identity", alpha, df), value / se
        for i, row in enumerate(rows if self.profiled else ()):
            *ends[i], statistic[i] = self.profile.linear(row, se[i], df[i], alpha)
        return np.column_stack([ends, p_values(statistic, df)])

    @property
    def profiled(self) -> bool:
        """Whether intervals and tests come from the penalised `profile`, and are not Wald's."""
        return self.model.margins.penalised and self.status.stationary and not self.method.imputations

    @cached_property
    def profile(self) -> PenalisedProfile:
        """The penalised likelihood of independence around the estimates."""
        blocks = single_responses(self.weighted_blocks or self.study.blocks)
        own = (
            self.covariance == "model"
            and self.method.models_association
            and not self.model.association.linked
        )
        model = self.model.using(Association())
        return PenalisedProfile.of(model, blocks, self.theta, self.uncertainty, own=own)

    @property
    def no_association(self) -> tuple[float, float] | None:
        """The signed root of a likelihood ratio and its p-value, where they replace the association's Wald test."""
        return None

    def combined(self, table: Callable[["Record"], pd.DataFrame]) -> pd.DataFrame:
        """A table with `estimate`, `std_error` and `df`, as this record's data give it."""
        return table(self)
