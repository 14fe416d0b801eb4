"""The result of a stepwise search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointcat.errors import Notice
from jointcat.render.document import Document, Element, Heading, Table
from jointcat.render.result import IntervalResult
from jointcat.results.fit import Fit
from jointcat.results.gee import GeeFit
from jointcat.selection.stepwise import Trial, lr_p_value


@dataclass(frozen=True, eq=False, repr=False)
class Selection(IntervalResult):
    """The result of `select`: the chosen fit, and the way to it.

    Any attribute or method of `best` can be used from here too.

    Attributes
    ----------
    best : Fit or GeeFit
        The chosen fit.
    criterion : str
        What the steps were judged by: "aic", "bic", "qic" or "lr".
    """

    best: Fit | GeeFit
    criterion: str
    _path: tuple[Trial, ...]
    _tried: tuple[Trial, ...]
    _own_notices: tuple[Notice, ...]

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Those of the search, and then those of the chosen fit."""
        return (*self._own_notices, *self.best.notices)

    @property
    def path(self) -> pd.DataFrame:
        """The start, and one row for each step taken."""
        return self._table(self._path).drop(columns="reason")

    @property
    def tried(self) -> pd.DataFrame:
        """Every model that each step looked at. One that could not be chosen has a `reason`."""
        return self._table(self._tried).assign(taken=[trial in self._path for trial in self._tried])

    def _table(self, trials: Sequence[Trial]) -> pd.DataFrame:
        table = pd.DataFrame(trials).astype({"n_params": "Int64"}).replace({"score": {np.inf: np.nan}})
        if self.criterion == "lr":
            table["score"] = (table["score"] - self._path[0].score).clip(lower=0)
            table.insert(5, "p_value", [lr_p_value(self._path[0], trial) for trial in trials])
        return table.rename(columns={"score": self.criterion})

    def _describe(self, alpha: float = 0.05) -> Document:
        name = "likelihood ratio" if self.criterion == "lr" else self.criterion.upper()
        path = self.path.drop(columns="formula").rename(
            columns={"n_params": "parameters", self.criterion: name}
        )
        best = self.best._describe(alpha)
        body: list[Element] = [
            Table.of(path.round({name: 2}), index=False, digits=2),
            Heading(best.title),
            *best.body,
        ]
        values = {"criterion": self.criterion, "path": self.path, "best": best}
        return Document(f"Selection by {name} from {self._path[0].formula}", body, self.notices, values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "best":
            raise AttributeError(name)
        return getattr(self.best, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *(name for name in dir(self.best) if not name.startswith("_"))})
