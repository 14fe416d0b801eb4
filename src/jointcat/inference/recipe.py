"""How a regression is fitted, without its data; and how that is put in words."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pandas as pd

from jointcat.data.frames import Frame
from jointcat.data.prepare import prepare
from jointcat.data.specification import Needs, Specification
from jointcat.data.study import Study
from jointcat.model.structures.dropout import Dropout

Fitted = TypeVar("Fitted", covariant=True)


@dataclass(frozen=True)
class Method:
    """What summaries, footnotes and the Methods say of an estimator."""

    title: str
    """Such as "GEE, working exchangeable"."""
    phrase: str
    """After "fitted", such as "by maximum likelihood"."""
    models_association: bool = True
    """Whether the phrase is followed by the model of the association."""
    floored: bool = True
    """Whether the default errors are never below the model's own."""
    constraints: Sequence[str] = ()
    dropout: Dropout | None = None
    weighted: bool = False
    """Whether the responses are weighted for dropout."""
    imputations: int = 0
    errors: str = ""
    """After "Standard errors are", where they are none of the usual sandwiches."""


@dataclass(frozen=True)
class Recipe(ABC, Generic[Fitted]):
    """An estimator with its options. Refits, folds, imputations and simulations all go through `fit`."""

    spec: Specification
    covariance: str

    @property
    @abstractmethod
    def needs(self) -> Needs:
        """What it asks of the data."""

    @abstractmethod
    def fit_study(self, study: Study) -> Fitted:
        """Fit data that were prepared with these `needs`, under the study's own formula."""

    def components(self, fit: Any, alpha: float) -> pd.DataFrame | None:
        """`Record.components`, of a record that may also be pooled or saved."""
        return None

    def fit(self, data: Frame) -> Fitted:
        """Fit a frame."""
        return self.fit_study(prepare(self.spec, data, self.needs))

    def estimated(self, data: Frame) -> Fitted:
        """`fit`, for a caller that reads no verdict on the regression's bias, which may then be left out."""
        return self.fit(data)
