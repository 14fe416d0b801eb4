"""How far the responses of those who left must depart from the model, in each arm, to change a conclusion."""

from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.errors import Notice
from jointcat.inference.uncertainty import quantile
from jointcat.predict.tipping import Grid
from jointcat.render import plot_style as plotting
from jointcat.render.document import Document, Table, Text
from jointcat.render.phrases import confidence, p_phrase, p_value, with_interval
from jointcat.render.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRATEGIES = {
    "mar": "missing at random",
    "jump-to-reference": "jump to reference",
    "copy-reference": "copy reference",
}
_MOST_LABELLED = 13
"""Shifts on an axis whose cells still have room for a p-value."""


@dataclass(frozen=True, eq=False, repr=False)
class TippingPoint(Result):
    """The result of `Fit.tipping_point`: one effect, pooled at every pair of shifts of two arms.

    Attributes
    ----------
    notices : tuple of Notice
        Any doubts of the fit that made the imputations.
    """

    _grid: Grid
    notices: tuple[Notice, ...]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each pair, `shift_treated` and `shift_reference`.

        It has `estimate`, `std_error`, `lower`, `upper`, `statistic`, `df`, `p_value`, `fmi`, and `tipped`: whether
        the conclusion differs from that with no shift.
        """
        verdict = self._verdicts
        return self._grid.table.assign(tipped=(verdict != verdict[self._zero, self._zero]).ravel())

    @property
    def imputed(self) -> pd.DataFrame:
        """The share of each level among the responses imputed after leaving, by arm and shift."""
        return self._grid.imputed.copy()

    @property
    def points(self) -> pd.Series:
        """By arm, the smallest shift of that arm alone that tips the conclusion; NaN if none in the grid does.

        It is interpolated between the grid's shifts.
        """
        sizes, zero, verdict = self._sizes, self._zero, self._verdicts
        statistic, limit = self._square("statistic"), quantile(self._grid.alpha, self._square("df"))
        points = []
        for line in (np.s_[:, zero], np.s_[zero, :]):
            crossings = []
            for path in (np.arange(zero, len(sizes)), np.arange(zero, -1, -1)):
                if (changed := verdict[line][path] != verdict[zero, zero]).any():
                    ends = path[changed.argmax() - 1 : changed.argmax() + 1]
                    side = verdict[zero, zero] or verdict[line][ends[1]]
                    before, after = side * statistic[line][ends] - limit[line][ends]
                    crossings.append(np.interp(before / (before - after), [0, 1], sizes[ends]))
            points.append(min(crossings, key=abs, default=np.nan))
        return pd.Series(points, pd.Index(self._grid.arms, name=self._grid.arm), name="shift")

    @property
    def sentence(self) -> str:
        """The effect with no shift, and where the conclusion tips."""
        grid, table = self._grid, self.table
        start = table.iloc[self._zero * (len(self._sizes) + 1)]
        value, interval = with_interval(start["estimate"], start["lower"], start["upper"])
        against = "" if grid.null in (0, 1) else f" against {grid.null:g}"
        first = (
            f"Under {_STRATEGIES[grid.strategy]}, the {grid.effect} is {value} ({confidence(grid.alpha)} CI "
            f"{interval}, {p_phrase(start['p_value'], 3)}{against})."
        )
        change = "stops being" if start["p_value"] < grid.alpha else "becomes"
        tipped, span = table[table["tipped"]], f"from {self._sizes[0]:g} to {self._sizes[-1]:g}"
        if tipped.empty:
            return (
                f"{first} No pair of shifts {span} in the log odds of those who left changes that conclusion."
            )
        condition = "significant if, at each visit after leaving, the log odds shift"
        alone = [
            f"by about {shift:+.2f} with {grid.arm} = {arm} alone (odds times {np.exp(shift):.2g})"
            for arm, shift in self.points.dropna().items()
        ]
        if alone:
            return f"{first} It {change} {condition} {', or '.join(alone)}."
        both = tipped[["shift_treated", "shift_reference"]].to_numpy()
        a, b = both[np.hypot(*both.T).argmin()]
        return (
            f"{first} No shift {span} in one arm alone changes that conclusion. It {change} {condition} "
            f"by {a:+g} with {grid.arm} = {grid.arms[0]} and by {b:+g} with "
            f"{grid.arm} = {grid.arms[1]}."
        )

    @property
    def _sizes(self) -> Array:
        return np.unique(self._grid.table["shift_treated"])

    @property
    def _zero(self) -> int:
        return int(np.argmax(self._sizes == 0))

    def _square(self, name: str) -> Array:
        """A column as (treated, reference)."""
        result: Array = self._grid.table[name].to_numpy().reshape(len(self._sizes), -1)
        return result

    @property
    def _verdicts(self) -> Array:
        """The sign of each significant effect; else 0."""
        result: Array = np.sign(self._square("statistic")) * (self._square("p_value") < self._grid.alpha)
        return result

    def _describe(self) -> Document:
        grid, table = self._grid, self.table
        shifts, (treated, reference) = [f"{size:g}" for size in self._sizes], grid.arms
        marked = table["p_value"].map(lambda p: p_value(p, 3)) + np.where(table["tipped"], "*", " ")
        rows = [
            [shift, *own]
            for shift, own in zip(shifts, marked.to_numpy().reshape(len(shifts), -1), strict=True)
        ]
        shares = self.imputed.dropna().rename(index="{:g}".format, level=1)
        body: list[Text | Table] = [
            Text(self.sentence),
            Text(
                f"{grid.leavers[0]:,} left with {grid.arm} = {treated}, and {grid.leavers[1]:,} with {grid.arm} = "
                f"{reference}. At each pair of shifts, Rubin's rules pool {grid.m} imputed data sets, each analysed "
                "by GEE under working independence."
            ),
            Table(
                f"p-values by the shift of {treated} (rows) and of {reference} (columns); * has tipped",
                ["", *shifts],
                rows,
            ),
            Table.of(shares, "Share of each level among the responses imputed after leaving", digits=3),
        ]
        values = {"sentence": self.sentence, "points": self.points, "table": table, "n_imputations": grid.m}
        return Document("Tipping point", body, self.notices, values)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the grid of p-values, with the cells in colour where the conclusion has tipped.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on. The cell with no shift has a frame.
        """
        from matplotlib.colors import ListedColormap
        from matplotlib.patches import Patch, Rectangle

        grid, count, ax = self._grid, len(self._sizes), plotting.axes(ax, 6.4, 5.4)
        verdict, places = self._verdicts, np.arange(count)
        # The conclusion with no shift is grey, and each of the other two has a colour.
        shade = (verdict - verdict[self._zero, self._zero]) * (-verdict[self._zero, self._zero] or 1) % 3
        colours = ListedColormap(["#F2F2F2", *plotting.COLOURS[5:]])
        ax.pcolormesh(places, places, shade, cmap=colours, vmin=0, vmax=2, edgecolors="white", linewidth=0.5)
        words = {-1: "Significant, below", 0: "Not significant", 1: "Significant, above"}
        patches = [
            Patch(
                facecolor=colours(int(shade[verdict == own][0])),
                edgecolor="grey",
                label=f"{words[own]} {grid.null:g}" if own else words[own],
            )
            for own in np.unique(verdict)
        ]
        ax.legend(
            handles=patches,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.12),
            ncols=3,
            frameon=False,
            fontsize="small",
        )
        ax.add_patch(Rectangle((self._zero - 0.5, self._zero - 0.5), 1, 1, fill=False, linewidth=1.5))
        if count <= _MOST_LABELLED:
            for (i, j), p in np.ndenumerate(self._square("p_value")):
                ax.text(j, i, p_value(p, 3), ha="center", va="center", fontsize=min(10, 75 / count))
        step = -(-count // _MOST_LABELLED)
        ticks = places[self._zero % step :: step]
        for axis, arm in zip((ax.yaxis, ax.xaxis), grid.arms, strict=True):
            axis.set_ticks(ticks, [f"{size:.3g}" for size in self._sizes[ticks]])
            axis.set_label_text(plotting.literal(f"Shift in the log odds after leaving, {grid.arm} = {arm}"))
        ax.set_title(plotting.literal(fill(f"p-values of the {grid.effect}", 65)), fontsize="medium")
        return ax
