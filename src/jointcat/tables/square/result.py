"""The result of `jointcat.square`."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointcat.arguments import require_alpha
from jointcat.arrays import Array
from jointcat.errors import Notice
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.phrases import confidence
from jointcat.tables.square import clustered, homogeneity, plots, square_models
from jointcat.tables.square.base import MatchedResult
from jointcat.tables.square.differences import differences
from jointcat.tables.square.goodness import ResidualKind, TableFit
from jointcat.tables.square.homogeneity import Row
from jointcat.tables.square.square_models import ModelName

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Square(MatchedResult):
    """The result of `square`. The first unit is in the rows of its tables."""

    _TWO_RATERS = True

    @property
    def table(self) -> pd.DataFrame:
        """The counts of the complete pairs, with the same levels on both sides."""
        return self._labelled(self._counts.astype(np.int64))

    def dependence_ratios(self, model: ModelName | None = None) -> pd.DataFrame:
        """Give each cell's dependence ratio.

        Parameters
        ----------
        model : str, optional
            The row of `models` whose implied ratios are wanted. By default, the observed ones.

        Returns
        -------
        DataFrame
            In the shape of `table`, with NaN beside an empty margin.
        """
        cells = self._counts if model is None else self._fit(model).fitted
        with np.errstate(invalid="ignore"):
            return self._labelled(cells * cells.sum() / np.outer(cells.sum(1), cells.sum(0)), empty=np.nan)

    def tests(self, alpha: float = 0.05) -> pd.DataFrame:
        """Test symmetry and equal margins.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals for the matched-pairs odds ratio.

        Returns
        -------
        DataFrame
            `statistic`, `df` and `p_value` of `bowker`, `stuart_maxwell` and `bhapkar`. Where chi-square fails,
            the first two take their p-values from permutations and the last has none. Two levels add four
            versions of McNemar's test, each with `odds_ratio`, `lower` and `upper`. Where pairs share clusters,
            the three versions that need independent pairs are blank.
        """
        require_alpha(alpha)
        counts, (rows, permuted) = self._counts, self._general_tests
        if len(counts) == 2 and (within := self._complete.within):
            first = rows["stuart_maxwell"] | clustered.odds_ratio(self._complete, within, alpha)
            blank: dict[str, Row] = {f"mcnemar_{name}": {} for name in ("corrected", "exact", "mid_p")}
            rows = {"mcnemar": first} | blank | rows
        elif len(counts) == 2:
            mcnemar = homogeneity.mcnemar(int(counts[0, 1]), int(counts[1, 0]), alpha)
            # With two levels, going through all the permutations is McNemar's exact test.
            exact = {name: rows[name] | {"p_value": mcnemar["mcnemar_exact"]["p_value"]} for name in permuted}
            rows = mcnemar | rows | exact
        return homogeneity.tabled(rows)

    def differences(self, alpha: float = 0.05) -> pd.DataFrame:
        """Compare the two units' proportions at each level, with Tango's score interval.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        DataFrame
            By level: its proportion at the `first` unit and at the `second`, the second less the first as
            `estimate`, and `lower` and `upper`. Of two levels, only the higher has a row.

        Examples
        --------
        >>> import jointcat as jc
        >>> jc.square([[60, 14], [6, 6]], levels=["no", "yes"]).differences().round(3).loc["yes"].to_dict()
        {'first': 0.14, 'second': 0.233, 'estimate': 0.093, 'lower': -0.01, 'upper': 0.199}
        """
        table = differences(self._counts, alpha, self._complete)
        table.index = pd.Index(self._complete.levels.values, name="level")
        return table.iloc[1:] if len(table) == 2 else table

    def plot_residuals(
        self, model: ModelName = "symmetry", kind: ResidualKind = "standardised", ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a model's residuals, cell by cell. Cells with fewer cases than fitted are hatched.

        Parameters
        ----------
        model : str
            A row of `models`.
        kind : {"standardised", "pearson", "deviance"}
            As in `residuals`.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        title = f"{kind} residuals: {model}".replace("_", " ").capitalize()
        return plots.residual_map(self.residuals(model, kind), title, ax)

    @cached_property
    def _counts(self) -> Array:
        """(k, k) over the levels of the complete pairs."""
        counts = np.zeros([len(self._complete.levels)] * 2)
        np.add.at(counts, tuple(self._complete.y.T), self._complete.weight)
        return counts

    @property
    def _ordinal(self) -> bool:
        # With two levels every ordinal model is saturated.
        return self._complete.levels.ordered and len(self._complete.levels) > 2

    @cached_property
    def _loglinear(self) -> dict[str, TableFit]:
        return square_models.loglinear_fits(self._counts, self._complete.places, self._ordinal)

    @cached_property
    def _marginal(self) -> tuple[dict[str, TableFit], list[Notice]]:
        return square_models.marginal_fits(
            self._counts, self._ordinal, self._equal_margins.suits_marginal_models
        )

    @property
    def _fits(self) -> dict[str, TableFit]:
        fits = self._loglinear | self._marginal[0]
        return {name: fits[name] for name in square_models.NAMES if name in fits}

    def _fit(self, model: str) -> TableFit:
        # A log-linear model need not wait for the slow ones.
        if isinstance(model, str) and model in self._loglinear:
            return self._loglinear[model]
        return super()._fit(model)

    @cached_property
    def _general_tests(self) -> tuple[dict[str, Row], list[str]]:
        """The tests for any number of levels, and which of them needed permutations."""
        score, n = self._margins_test, self.n_clusters
        if within := self._complete.within:
            symmetry = clustered.symmetry(self._complete, within)
            bowker, large, n = symmetry.row(), symmetry.holds, within.weight @ (within.counts.sum(1) > 0)
        else:
            bowker, large = homogeneity.bowker(self._counts)
        margins = score.row()
        rows = {
            "bowker": bowker,
            "stuart_maxwell": margins,
            "bhapkar": homogeneity.bhapkar(margins, score.holds, n),
        }
        holds = {"bowker": large, "stuart_maxwell": score.holds}
        return rows, [name for name in holds if not holds[name]]

    def _labelled(self, cells: Array, name: str = "", empty: float = 0) -> pd.DataFrame:
        whole, places = np.full([len(self.levels)] * 2, empty, cells.dtype), self._complete.places
        whole[np.ix_(places, places)] = cells
        return pd.DataFrame(whole, *(pd.Index(self.levels, name=unit) for unit in self.units))

    def _own_notices(self) -> Iterator[Notice]:
        rows, permuted = self._general_tests
        yield from self._marginal[1]
        if permuted and self._complete.within and len(self._counts) == 2:
            permuted = ["mcnemar", *permuted]
        yield from homogeneity.notices_on(self.tests(), permuted)
        if np.isnan(rows["bhapkar"]["statistic"]):
            text = "Bhapkar's test is undefined: the differences between the units have no variance."
            yield Notice("undefined", text)

    def _describe(self, alpha: float = 0.05) -> Document:
        (first, second), levels = self.units, self._complete.levels.values
        if len(levels) == 2:
            reading = f"The odds ratio is that of level {levels[1]} at {second} against {first}, in a pair."
        elif self._ordinal:
            reading = f"In the models of asymmetry, a positive parameter means higher levels at {second}."
        else:
            reading = "For the ordinal models and weighted agreement, give the order with levels= (--levels)."
        table, changes = self.table, self.differences(alpha)
        data: list[Element] = [
            Text(reading),
            Table.of(table, f"Pairs: {first} in rows, {second} in columns"),
            Table.of(
                changes, f"Proportions: {second} less {first}, with {confidence(alpha)} score intervals"
            ),
        ]
        models = self.models().to_dict("index")
        for name, row in models.items():
            row["fitted"] = self.fitted(name).to_numpy()
            row["residuals"] = self.residuals(name).to_numpy()
            row["dependence_ratios"] = self.dependence_ratios(name).to_numpy()
        values = {"models": models, "table": table.to_numpy(), "differences": changes.to_dict("index")}
        return self._document(data, self.tests(alpha), values, alpha)
