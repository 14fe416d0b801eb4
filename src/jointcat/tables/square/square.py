"""`jointcat.square`: two matched responses on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.frames import as_frame
from jointcat.errors import DataError, ModelError, Notice, listing, warn
from jointcat.tables.agreement import kappa as agreement
from jointcat.tables.inputs.crosstabs import aligned, require_overlap
from jointcat.tables.inputs.profiles import profiles, studied
from jointcat.tables.square import goodness, homogeneity, square_models
from jointcat.tables.square import plots as table_plots
from jointcat.tables.square.base import MatchedResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def square(
    table: Any,
    response: Any = None,
    *,
    cluster: str | Sequence[str] | None = None,
    unit: str | None = None,
    weights: str | None = None,
    levels: Sequence[Any] | None = None,
) -> "Square":
    """Models of symmetry, tests and agreement for a square table.

    Give a labelled table, `square(pd.crosstab(right, left))`; two columns, `square(right, left)`; one row per
    pair, `square(wide, ["right", "left"])`; or one per unit, `square(long, "grade", cluster="id", unit="eye")`.
    `levels` lists the scale from lowest to highest.
    """
    table, response = _in_pandas(table), _in_pandas(response)
    if all(isinstance(side, pd.Series | pd.Categorical | np.ndarray | list) for side in (table, response)):
        table = _side_by_side(table, response)
        response = list(table.columns)
    if response is None:
        if (cluster, unit, weights) != (None, None, None):
            raise ModelError("cluster=, unit= and weights= describe paired data: name the response too.")
        pairs = aligned(table, levels)
    else:
        pairs = profiles(studied(table, response, cluster, unit, weights, levels))
        if len(pairs.units) != 2:
            raise DataError(
                f"A square table has two units, and these data have {len(pairs.units)}: "
                f"{listing(pairs.units.values)}. For more than two use matched."
            )
        pairs = pairs.complete()
        if levels is None:
            require_overlap(pairs.levels, set(pairs.y[:, 0]), set(pairs.y[:, 1]))
    warn(pairs.notices)
    return Square(replace(pairs, y=pairs.y.astype(int)))


def _in_pandas(side: Any) -> Any:
    """A polars or Arrow column as a pandas one; anything else as it is."""
    other = nw.from_native(side, pass_through=True, allow_series=True)
    if isinstance(side, pd.Series) or not isinstance(other, nw.Series):
        return side
    return as_frame(other.to_frame().to_native()).iloc[:, 0].rename(other.name or None)


def _side_by_side(first: Any, second: Any) -> pd.DataFrame:
    if any(np.array(side, object).ndim != 1 for side in (first, second)):
        raise DataError("Give a table alone, or two columns of responses. A table's labels go in levels=.")
    sides = [pd.Series(side) for side in (first, second)]
    labelled = isinstance(first, pd.Series) and isinstance(second, pd.Series)
    if len(first) != len(second) or (labelled and not first.index.equals(second.index)):
        raise DataError("The two columns differ in length or in their row labels, so they are not pairs.")
    names = [side.name for side in sides]
    names = names if None not in names and names[0] != names[1] else ["row", "column"]
    return pd.DataFrame({name: side.array for name, side in zip(names, sides, strict=True)})


@dataclass(frozen=True, eq=False, repr=False)
class Square(MatchedResult):
    """A square table. Its first unit is in the rows."""

    @cached_property
    def _counts(self) -> Array:
        """(k, k) over the levels that occur."""
        counts = np.zeros([len(self.clusters.levels)] * 2)
        np.add.at(counts, tuple(self.clusters.y.T), self.clusters.weight)
        return counts

    @property
    def _places(self) -> Array:
        """Where the levels that occur stand on the whole scale."""
        return np.array([self.levels.index(label) for label in self.clusters.levels.values])

    @property
    def _ordinal(self) -> bool:
        # With two levels every ordinal model is saturated, and every weighted kappa is the plain one.
        return self.clusters.levels.ordered and len(self.clusters.levels) > 2

    @cached_property
    def _loglinear(self) -> dict[str, goodness.TableFit]:
        return square_models.loglinear_fits(self._counts, self._places, self._ordinal)

    @cached_property
    def _marginal(self) -> tuple[dict[str, goodness.TableFit], list[Notice]]:
        return square_models.marginal_fits(self._counts, self._ordinal)

    @property
    def _fits(self) -> dict[str, goodness.TableFit]:
        fits = self._loglinear | self._marginal[0]
        return {name: fits[name] for name in square_models.NAMES if name in fits}

    def _fit(self, model: str) -> goodness.TableFit:
        return goodness.chosen(self._loglinear if model in list(self._loglinear) else self._fits, model)

    def _labelled(self, cells: Array, empty: float = 0) -> pd.DataFrame:
        whole = np.full([len(self.levels)] * 2, empty, cells.dtype)
        whole[np.ix_(self._places, self._places)] = cells
        return pd.DataFrame(whole, *(pd.Index(self.levels, name=unit) for unit in self.units))

    @property
    def table(self) -> pd.DataFrame:
        """The counts, with the same levels on both sides."""
        return self._labelled(self._counts.astype(np.int64))

    def models(self) -> pd.DataFrame:
        return goodness.goodness(self._counts, self._fits, self._counts.size)

    def fitted(self, model: str) -> pd.DataFrame:
        """A model's fitted counts."""
        return self._labelled(self._fit(model).fitted)

    def residuals(self, model: str, kind: str = "pearson") -> pd.DataFrame:
        """A model's residuals: "pearson", "deviance", or "standardised" to variance 1."""
        return self._labelled(goodness.residuals(self._counts, self._fit(model), kind))

    def dependence_ratios(self, model: str | None = None) -> pd.DataFrame:
        """The ratio of each cell as a model implies it, or as observed. It is NaN beside an empty margin."""
        cells = self._counts if model is None else self._fit(model).fitted
        with np.errstate(invalid="ignore"):
            return self._labelled(cells * cells.sum() / np.outer(cells.sum(1), cells.sum(0)), np.nan)

    def tests(self, alpha: float = 0.05) -> pd.DataFrame:
        """Bowker, Stuart-Maxwell and Bhapkar; for two levels McNemar too, with the matched-pairs odds ratio."""
        counts, score = self._counts, homogeneity.mantel_haenszel(self.clusters)
        rows = homogeneity.mcnemar(int(counts[0, 1]), int(counts[1, 0]), alpha) if len(counts) == 2 else {}
        rows |= {"bowker": homogeneity.bowker(counts), "stuart_maxwell": score}
        return homogeneity.tabled(rows | {"bhapkar": homogeneity.bhapkar(score, counts.sum())})

    def _tests_at(self, alpha: float) -> pd.DataFrame:
        return self.tests(alpha)

    def agreement(self, alpha: float = 0.05) -> pd.DataFrame:
        weighted = self.clusters.declared.ordered and len(self.levels) > 2
        return agreement.cohen(
            self._counts, self._places / (len(self.levels) - 1) if weighted else None, alpha
        )

    def plot_residuals(
        self, model: str = "symmetry", kind: str = "standardised", ax: "Axes | None" = None
    ) -> "Axes":
        """A model's residuals, cell by cell. Cells with fewer cases than fitted are hatched."""
        title = f"{kind} residuals: {model}".replace("_", " ").capitalize()
        return table_plots.residual_map(self.residuals(model, kind), title, ax)

    def _own_notices(self) -> list[Notice]:
        notices = list(self._marginal[1])
        if np.isnan(self.tests().loc["bhapkar", "statistic"]):
            text = "Bhapkar's test is undefined: no pair agrees, and the differences have no variance."
            notices.append(Notice("undefined", text))
        return notices

    def _description(self) -> tuple[pd.DataFrame, list[str]]:
        (first, second), levels = self.units, self.clusters.levels.values
        sentences = [f"Rows are {first} and columns are {second}."]
        if len(levels) == 2:
            sentences.append(
                f"The odds ratio is that of level {levels[1]} at {second} against {first}, in a pair."
            )
        elif self._ordinal:
            sentences.append(
                f"In the models of asymmetry, a positive parameter means higher levels at {second}."
            )
        else:
            sentences.append(
                "For the ordinal models and weighted kappa, give the order with levels= (--levels)."
            )
        return self.table, sentences

    def to_dict(self) -> dict[str, Any]:
        """The main tables as plain values, with each model's fitted counts, residuals and ratios."""
        values = super().to_dict() | {"table": self.table.to_numpy().tolist()}
        for name, row in values["models"].items():
            for part in (self.fitted, self.residuals, self.dependence_ratios):
                row[part.__name__] = part(name).to_numpy().tolist()
        return values
