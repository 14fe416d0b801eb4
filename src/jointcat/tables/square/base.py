"""What the results for square tables and for matched sets share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from jointcat.errors import Notice
from jointcat.render.phrases import joined
from jointcat.results.text import Summary, paragraphs
from jointcat.tables.agreement.kappa import agreement_notices
from jointcat.tables.inputs.profiles import Profiles
from jointcat.tables.layout import by_name, listed, sections, tabulated
from jointcat.tables.square import goodness


@dataclass(frozen=True, eq=False, repr=False)
class MatchedResult(ABC):
    """Models, tests and agreement for clusters with a response at every unit. Models are fitted on first use."""

    clusters: Profiles

    @property
    def n_clusters(self) -> int:
        """The number of pairs or sets used."""
        return int(self.clusters.weight.sum())

    @property
    def units(self) -> list[Any]:
        """The units; in a square table, the rows' and then the columns'."""
        return list(self.clusters.units.values)

    @property
    def levels(self) -> list[Any]:
        """Every level of the scale."""
        return list(self.clusters.declared.values)

    @property
    @abstractmethod
    def _fits(self) -> Mapping[str, goodness.TableFit]: ...

    @abstractmethod
    def _own_notices(self) -> list[Notice]: ...

    @abstractmethod
    def _description(self) -> tuple[pd.DataFrame, list[str]]:
        """A table of the data, and sentences on how to read the results."""

    @abstractmethod
    def models(self) -> pd.DataFrame:
        """One row per model: `g2`, `x2`, `df`, `p_value` (of G2), `aic`, `llf`, `n_params`, `df_unadjusted`."""

    @abstractmethod
    def tests(self) -> pd.DataFrame:
        """One row per test: `statistic`, `df` and `p_value`."""

    @abstractmethod
    def agreement(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per kappa, with its error and interval, and the `observed` and `expected` agreement."""

    def parameters(self, alpha: float = 0.05) -> pd.DataFrame:
        """The parameters that describe asymmetry or association, as log odds ratios, by model and term."""
        return goodness.parameters(self._fits, alpha)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What was left out, and what empty or small cells do to the results."""
        y = self.clusters.y
        text = "No cluster is discordant, so nothing speaks against symmetry or equal margins: p is 1."
        return (
            *self.clusters.notices,
            *[Notice("no-discordant", text)] * bool((y == y[:, :1]).all()),
            *self._own_notices(),
            *goodness.fit_notices(self._fits, self.models()),
            *agreement_notices(self.agreement()),
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """The data, the models, the tests and the agreement, as text."""
        table, sentences = self._description()
        scale = (" < " if self.clusters.declared.ordered else ", ").join(map(str, self.levels))
        heading = f"{self.n_clusters} clusters of {joined(self.clusters.units.values)}. Levels: {scale}."
        level = f", with {100 * (1 - alpha):g}% intervals"
        tests = self._tests_at(alpha)
        tables = {
            "Models": self.models()[["g2", "x2", "df", "p_value", "aic"]],
            f"Parameters{level}": self.parameters(alpha),
            "Tests" + level * ("lower" in tests): tests,
            f"Agreement{level}": self.agreement(alpha),
        }
        parts = [f"{title}\n{tabulated(rows)}" for title, rows in tables.items() if len(rows)]
        return sections([paragraphs([heading, *sentences]), tabulated(table), *parts], self.notices)

    def _tests_at(self, alpha: float) -> pd.DataFrame:
        return self.tests()

    def to_dict(self) -> dict[str, Any]:
        """The main tables as plain values."""
        return {
            "n_clusters": self.n_clusters,
            "units": self.units,
            "levels": self.levels,
            "models": by_name(self.models()),
            "parameters": self.parameters().reset_index().to_dict("records"),
            "tests": by_name(self.tests()),
            "agreement": by_name(self.agreement()),
            "notices": listed(self.notices),
        }

    def __repr__(self) -> str:
        shape = f"{len(self.units)} units, {len(self.levels)} levels"
        return f"<{type(self).__name__} of {self.n_clusters} clusters, {shape}>"

    def _repr_html_(self) -> str:
        return str(self.models().to_html())
