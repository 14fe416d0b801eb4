"""The residuals of a square table, and the map of a correspondence analysis."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointcat.render.plot_style import COLOURS, axes, literal, series_style
from jointcat.tables.ratios.plots import ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WRITTEN, _MOST_NAMED = 12, 30


def residual_map(residuals: pd.DataFrame, title: str, ax: "Axes | None") -> "Axes":
    """Depth of colour gives the size. Hatching repeats the sign, for grey print."""
    from matplotlib import colors, patches

    values = residuals.to_numpy()
    reach = max(np.abs(values).max(), 3)
    ax = axes(ax, 6, 4.8)
    shades = colors.LinearSegmentedColormap.from_list("residuals", [COLOURS[1], "white", COLOURS[0]])
    image = ax.imshow(values, shades, vmin=-reach, vmax=reach, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="Residual (hatched: fewer than fitted)")
    for i, j in np.argwhere(values <= -0.05):
        ax.add_patch(patches.Rectangle((j - 0.5, i - 0.5), 1, 1, fill=False, hatch="//", lw=0, ec="0.45"))
    if len(values) <= _MOST_WRITTEN:
        box = {"facecolor": "white", "edgecolor": "none", "boxstyle": "round,pad=0.15"}
        size = 10 if len(values) < 9 else 7
        for (i, j), value in np.ndenumerate(values):
            ax.text(j, i, f"{value:z.1f}", ha="center", va="center", fontsize=size, bbox=box)
    ticks(ax.yaxis, [str(label) for label in residuals.index])
    ticks(ax.xaxis, [str(label) for label in residuals.columns])
    ax.set(ylabel=literal(residuals.index.name), xlabel=literal(residuals.columns.name))
    ax.set_title(title, fontsize=10)
    return ax


def correspondence_map(
    rows: pd.DataFrame, cols: pd.DataFrame, inertia: pd.DataFrame, ax: "Axes | None"
) -> "Axes":
    """A table with two rows or two columns has one axis, so each of its points gets a line to itself."""
    ax = axes(ax, 6.4, 5)
    for number, (points, side) in enumerate(((rows, "rows"), (cols, "columns"))):
        xy, style = points.reindex(columns=[1, 2], fill_value=0).to_numpy(), series_style(number)
        if len(inertia) == 1:
            xy = np.column_stack([xy[:, 0], -np.arange(len(xy)) - number * (len(rows) + 1)])
        name = literal(side if points.index.name is None else points.index.name)
        style |= {
            "linestyle": "none",
            "fillstyle": "none" if number else "full",
            "markersize": 6 + 3 * number,
        }
        ax.plot(*xy.T, label=name, **style)
        # Rows are named above their points and columns below, since they often coincide.
        for i in np.argsort(-(points.to_numpy()[:, :2] ** 2).sum(1))[:_MOST_NAMED]:
            offset, va = ((0, -7), "top") if number else ((0, 7), "bottom")
            text = literal(points.index[i])
            ax.annotate(
                text, xy[i], offset, textcoords="offset points", ha="center", va=va, color=style["color"]
            )
    titles = [f"Axis {k} ({share:.1%} of the inertia)" for k, share in inertia["share"].items()]
    ax.axvline(0, color="grey", linewidth=0.6, zorder=0)
    ax.set_xlabel(titles[0])
    if len(titles) > 1:
        ax.set_ylabel(titles[1])
        ax.axhline(0, color="grey", linewidth=0.6, zorder=0)
        ax.set_aspect("equal", "datalim")
    else:
        ax.set_yticks([])
    ax.margins(0.15)
    ax.legend(frameon=False)
    return ax
