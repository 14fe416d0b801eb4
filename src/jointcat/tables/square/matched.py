"""`jointcat.matched`: several matched responses on one scale, such as raters'."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.errors import DataError, LimitError, Notice, listing, warn
from jointcat.tables.agreement import kappa as agreement
from jointcat.tables.inputs.profiles import profiles, studied
from jointcat.tables.square import goodness, homogeneity
from jointcat.tables.square.base import MatchedResult
from jointcat.tables.square.matched_models import matched_fits


def matched(
    data: Any,
    response: str | Sequence[str],
    *,
    cluster: str | Sequence[str] | None = None,
    unit: str | None = None,
    weights: str | None = None,
    levels: Sequence[Any] | None = None,
) -> "Matched":
    """Models of symmetry, tests and agreement for matched sets. A set that lacks a response is left out.

    Give one row per set, `matched(wide, ["A", "B", "C"])`, or one row per unit,
    `matched(long, "rating", cluster="slide", unit="rater")`.
    """
    sets = profiles(studied(data, response, cluster, unit, weights, levels)).complete()
    if len(sets.units) < 2:
        raise DataError(
            f"Matched sets need two or more units, and there is only {listing(sets.units.values)}."
        )
    y, member = np.unique(sets.y, axis=0, return_inverse=True)
    warn(sets.notices)
    return Matched(replace(sets, y=y.astype(int), weight=np.bincount(member, sets.weight)))


@dataclass(frozen=True, eq=False, repr=False)
class Matched(MatchedResult):
    """Matched sets of responses."""

    @cached_property
    def _fitted(self) -> tuple[dict[str, goodness.TableFit], list[Notice]]:
        return matched_fits(self.clusters)

    @property
    def _fits(self) -> dict[str, goodness.TableFit]:
        return self._fitted[0]

    def _by_profile(self, values: Array, name: str) -> pd.Series:
        labels = pd.Index(self.clusters.levels.values)
        index = pd.MultiIndex.from_arrays([labels[codes] for codes in self.clusters.y.T], names=self.units)
        return pd.Series(values, index, name=name)

    @property
    def table(self) -> pd.Series:
        """The count of each profile that occurs."""
        return self._by_profile(self.clusters.weight.astype(np.int64), "count")

    @property
    def margins(self) -> pd.DataFrame:
        """The share of each level (columns) at each unit (rows)."""
        sets = self.clusters
        shares = [np.bincount(codes, sets.weight, len(sets.levels)) / self.n_clusters for codes in sets.y.T]
        return pd.DataFrame(shares, self.units, sets.levels.values).reindex(
            columns=self.levels, fill_value=0.0
        )

    def models(self) -> pd.DataFrame:
        n_cells = len(self.clusters.levels) ** len(self.units)
        return goodness.goodness(self.clusters.weight, self._fits, n_cells)

    def _fit(self, model: str) -> goodness.TableFit:
        if not self._fits:
            raise LimitError(self._fitted[1][0])
        return goodness.chosen(self._fits, model)

    def fitted(self, model: str) -> pd.Series:
        """A model's fitted count of each profile that occurs."""
        return self._by_profile(self._fit(model).fitted, "fitted")

    def residuals(self, model: str, kind: str = "pearson") -> pd.Series:
        """A model's "pearson" or "deviance" residual at each profile that occurs."""
        return self._by_profile(goodness.residuals(self.clusters.weight, self._fit(model), kind), "residual")

    def tests(self) -> pd.DataFrame:
        """Equal margins, by Cochran's Q (Mantel-Haenszel above two levels), and given quasi-symmetry."""
        name = "cochran_q" if len(self.clusters.levels) == 2 else "mantel_haenszel"
        rows = {name: homogeneity.mantel_haenszel(self.clusters)}
        if "quasi_symmetry" in self._fits:
            g2 = self.models()["g2"]
            gain = max(g2["complete_symmetry"] - g2["quasi_symmetry"], 0)
            rows["symmetry_given_quasi_symmetry"] = homogeneity.chi_square(gain, int(rows[name]["df"]))
        return homogeneity.tabled(rows)

    def agreement(self, alpha: float = 0.05) -> pd.DataFrame:
        return agreement.fleiss(self.clusters, alpha)

    def _own_notices(self) -> list[Notice]:
        return self._fitted[1]

    def _description(self) -> tuple[pd.DataFrame, list[str]]:
        levels = self.clusters.levels.values
        level = f"level {levels[1]}" if len(levels) == 2 else "its level"
        return self.margins, [
            f"A parameter is a unit's log odds ratio of {level} to level {levels[0]}, against {self.units[0]} "
            "in the same cluster. The share of each level at each unit:"
        ]

    def to_dict(self) -> dict[str, Any]:
        """The main tables as plain values."""
        return super().to_dict() | {"margins": self.margins.to_numpy().tolist()}
