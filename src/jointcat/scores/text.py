"""How the results of the paired-score model show themselves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointcat.errors import Notice
from jointcat.results.text import Summary, grid, number, paragraphs
from jointcat.tables import layout


class Shown(ABC):
    """A result that prints as its summary, and shows its main table in a notebook."""

    @abstractmethod
    def summary(self) -> Summary:
        """The result as text."""

    @abstractmethod
    def _main_table(self) -> pd.DataFrame: ...

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return str(self._main_table().to_html(escape=True, na_rep=""))


def sections(title: str, facts: Sequence[str], parts: Sequence[str], notices: Sequence[Notice]) -> Summary:
    """A title with its sentences, then the parts, then the notices."""
    return layout.sections([f"{title}\n{paragraphs(facts)}".rstrip(), *parts], notices)


def table(frame: pd.DataFrame, digits: int = 4, *, index: bool = True) -> str:
    """A frame as aligned text, with blanks for missing values."""

    def cell(value: Any) -> str:
        return number(float(value), digits) if isinstance(value, float | np.floating) else str(value)

    labels = frame.index.nlevels if index else 0
    rows = [
        [*map(str, (label if isinstance(label, tuple) else [label])[:labels]), *map(cell, values)]
        for label, values in zip(frame.index, frame.itertuples(index=False), strict=True)
    ]
    text = [labels + j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "iuf"]
    return grid([*[""] * labels, *map(str, frame.columns)], rows, left=[*range(labels), *text])


def nested(frame: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """A frame as {column: {row: value}}."""
    return {str(name): values.to_dict() for name, values in frame.items()}
