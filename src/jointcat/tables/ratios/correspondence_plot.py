"""The map of a correspondence analysis."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointcat.render.plot_style import axes, literal, series_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 30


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
