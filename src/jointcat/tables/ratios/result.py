"""The table that `jointcat.ratios` returns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from jointcat.data.levels import Labels
from jointcat.errors import ModelError, Notice
from jointcat.results.text import Summary
from jointcat.tables.layout import sections, tabulated
from jointcat.tables.ratios import plots as ratio_plots
from jointcat.tables.ratios.shrink import shrink

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = ("units", "levels", "n", "count", "expected", "ratio", "lower", "upper", "maximum", "durbin")


class Ratios(pd.DataFrame):  # type: ignore[misc]
    """A data frame of observed ratios. Its plots and summary use the rows that it holds, so filter it first."""

    _metadata: ClassVar[list[str]] = ["notices", "strata", "unit_labels", "unit_name", "interval", "alpha"]
    notices: tuple[Notice, ...] = ()
    strata: tuple[str, ...] = ()
    unit_labels: Labels | None = None
    unit_name: str = "unit"
    interval: str = "analytic"
    alpha: float = 0.05

    @property
    def _constructor(self) -> type["Ratios"]:
        return Ratios

    def shrink(self, quantiles: Sequence[float] = (0.05, 0.95)) -> "Ratios":
        """These rows with their empirical-Bayes ratios `ebgm` and quantiles, from a prior fitted to them."""
        defined = (self["expected"] > 0).to_numpy()
        rows = self[defined]
        fitted = shrink(rows["count"], rows["expected"], truncated=False, quantiles=quantiles)
        result: Ratios = self.copy()
        for name in fitted.table.columns[3:]:
            result[name] = float("nan")
            result.loc[defined, name] = fitted.table[name].to_numpy()
        result.notices = (*self.notices, *fitted.notices)
        return result

    def summary(self, most: int = 200) -> Summary:
        """The main columns as text, with the notices. At most `most` rows are shown."""
        shrunk = self.columns[self.columns.get_loc("ebgm") :][:3] if "ebgm" in self.columns else ()
        table = pd.DataFrame(self.head(most))[[c for c in (*self.strata, *_SHOWN, *shrunk) if c in self]]
        heading = f"Observed dependence ratios with {100 * (1 - self.alpha):g}% {self.interval} intervals"
        rest = f"\n... and {len(self) - most:,} more rows." if len(self) > most else ""
        return sections([f"{heading}\n{tabulated(table, index=False)}{rest}"], self.notices)

    def plot_heatmap(self, measure: str = "ratio", ax: "Axes | None" = None) -> "Axes":
        """One cell for each pair of units and levels, coloured by the column `measure`."""
        return ratio_plots.heatmap(self, self._measure(measure), ax)

    def plot_over_time(self, measure: str = "ratio", lag: int = 1, ax: "Axes | None" = None) -> "Axes":
        """The column `measure` at units `lag` steps apart: a line for each stratum and combination of levels."""
        return ratio_plots.over_time(self, self._measure(measure), lag, ax)

    def _measure(self, name: Any) -> str:
        numeric = [c for c in self.select_dtypes("number").columns if c not in self.strata]
        if name not in numeric:
            raise ModelError(f"There is no measure {name!r}. Choose from {', '.join(numeric)}.")
        if not len(self) or not {"units", "levels", *self.strata} <= set(self.columns):
            raise ModelError("A plot needs at least one row, and the columns of units, levels and strata.")
        return str(name)
