"""The map of a square table's residuals."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointcat.render.plot_style import COLOURS, axes, literal
from jointcat.tables.ratios.plots import ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WRITTEN = 12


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
