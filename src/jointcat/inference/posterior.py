"""The record of a posterior."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointcat.arrays import Array
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.recipe import Method
from jointcat.inference.record import Record
from jointcat.inference.status import Status


@dataclass(frozen=True, eq=False)
class PosteriorRecord(Record):
    """The mean and the covariance of the draws. Its recipe gives the maximum of the likelihood."""

    thetas: Array
    """(draws, size)"""

    @classmethod
    def of(cls, mode: LikelihoodRecord, thetas: Array) -> Self:
        """A prior cures what the likelihood leaves open, but not a regression that is biased."""
        covariance, flat = np.atleast_2d(np.cov(thetas.T)), np.zeros((mode.model.size, 0))
        uncertainty = replace(
            mode.uncertainty, covariance=covariance, tangent=mode.uncertainty.free, flat=flat
        )
        status = Status(distortion=mode.status.distortion, unsettled=mode.status.unsettled)
        return cls(mode.recipe, mode.study, mode.model, thetas.mean(0), uncertainty, status, thetas)

    @property
    def draws(self) -> Array:
        return self.thetas

    @property
    def method(self) -> Method:
        return replace(super().method, phrase="by Bayesian sampling")
