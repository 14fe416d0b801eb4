"""The table that `jointcat.ratios` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from jointcat.arguments import require_choice, require_count
from jointcat.errors import ModelError, Notice
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.phrases import confidence
from jointcat.render.result import Result, Summary
from jointcat.tables.ratios import plots
from jointcat.tables.ratios.plots import RowKeys
from jointcat.tables.ratios.shrink import shrink

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = ("units", "levels", "n", "count", "expected", "ratio", "lower", "upper", "maximum", "durbin")


class Ratios(pd.DataFrame):  # type: ignore[misc]
    """The result of `ratios`: a pandas data frame. Its plots and summary use the rows that it holds.

    Attributes
    ----------
    interval : {"analytic", "bootstrap"}
        How the intervals were found.
    alpha : float
        One minus their level.
    notices : tuple of Notice
        What was left out, and how many ratios are undefined or unstable.
    """

    _metadata: ClassVar[list[str]] = ["notices", "interval", "alpha", "_row_keys"]
    notices: tuple[Notice, ...] = ()
    interval: str = "analytic"
    alpha: float = 0.05
    _row_keys = RowKeys()

    @property
    def _constructor(self) -> type["Ratios"]:
        return Ratios

    def shrink(self, quantiles: Sequence[float] = (0.05, 0.95)) -> "Ratios":
        """Add empirical-Bayes ratios, from a prior fitted to these rows.

        Parameters
        ----------
        quantiles : sequence of float
            The levels of the posterior quantiles to add.

        Returns
        -------
        Ratios
            A copy with `ebgm`, the quantiles and `weight`, as in `jointcat.shrink`.
        """
        if self._row_keys.pooled:
            raise ModelError("Shrinkage needs counts of independent clusters, and pooled pairs are not such.")
        if not {"count", "expected"} <= set(self.columns):
            raise ModelError("Shrinkage needs the columns count and expected.")
        defined = (self["expected"] > 0).to_numpy()
        rows = self[defined]
        fitted = shrink(rows["count"], rows["expected"], truncated=False, quantiles=quantiles)
        result: Ratios = self.copy()
        for name in fitted.table.columns.drop(["count", "expected", "ratio"]):
            result[name] = float("nan")
            result.loc[defined, name] = fitted.table[name].to_numpy()
        result.notices = (*self.notices, *fitted.notices)
        return result

    def summary(self, most: int = 200) -> Summary:
        """Write the main columns as text.

        Parameters
        ----------
        most : int
            The number of rows to show at most.

        Returns
        -------
        Summary
            Text that ends with any notices.
        """
        require_count("most", most)
        return RatioListing(self, most).summary()

    def plot_heatmap(self, measure: str = "ratio", ax: "Axes | None" = None) -> "Axes":
        """Draw one cell for each pair of units and levels.

        Parameters
        ----------
        measure : str
            The numeric column that colours the cells.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        self._require_plottable(measure)
        return plots.heatmap(self, self._row_keys, measure, ax)

    def plot_over_time(self, measure: str = "ratio", lag: int = 1, ax: "Axes | None" = None) -> "Axes":
        """Draw a line along the ordered units, for each stratum and combination of levels.

        Parameters
        ----------
        measure : str
            The numeric column to draw.
        lag : int
            How many steps apart the units of a ratio are.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        self._require_plottable(measure)
        require_count("lag", lag)
        return plots.over_time(self, self._row_keys, measure, lag, ax)

    def _require_plottable(self, measure: str) -> None:
        strata = self._row_keys.strata
        require_choice("measure", measure, (c for c in self.select_dtypes("number") if c not in strata))
        if not len(self) or not {"units", "levels", *strata} <= set(self.columns):
            raise ModelError("A plot needs at least one row, and the columns of units, levels and strata.")


@dataclass(frozen=True, eq=False, repr=False)
class RatioListing(Result):
    """A table of ratios for the writers. `Ratios` is no `Result`, since a frame's `to_dict` is pandas's own."""

    table: Ratios
    most: int
    """The rows shown to people. Programs get them all."""

    def _describe(self) -> Document:
        table = self.table
        wanted = [*table._row_keys.strata, *_SHOWN]
        if "ebgm" in table:
            wanted += table.loc[:, "ebgm":].columns[:3].tolist()
        whole = dict.fromkeys(("n", "count"), "{:.15g}".format)
        body: list[Element] = [Table.of(table.head(self.most).filter(wanted), index=False, formats=whole)]
        if table._row_keys.pooled:
            body.insert(
                0, Text("Pairs are pooled, so the counts are of pairs. The intervals allow for the clusters.")
            )
        if len(table) > self.most:
            body.append(Text(f"... and {len(table) - self.most:,} more rows."))
        title = f"Observed dependence ratios with {confidence(table.alpha)} {table.interval} intervals"
        values = {"ratios": table.reset_index(drop=True), "interval": table.interval, "alpha": table.alpha}
        return Document(title, body, table.notices, values)
