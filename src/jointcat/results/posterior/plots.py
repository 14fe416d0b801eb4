"""Priors beside posteriors."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.render.plot_style import COLOURS, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def prior_and_posterior(prior: pd.Series, posterior: pd.Series, ax: "Axes | None") -> "Axes":
    """Two histograms on one density scale, over the posterior and the middle of the prior."""
    ax = axes(ax)
    own, middle = posterior.quantile([0.001, 0.999]).to_numpy(), prior.quantile([0.1, 0.9]).to_numpy()
    # A prior far wider than the posterior would squeeze it to a line.
    reach = own + 1.5 * np.ptp(own) * np.array([-1, 1])
    shown = min(own[0], max(middle[0], reach[0])), max(own[1], min(middle[1], reach[1]))
    for draws, ends, bins, style in (
        (posterior, own, 25, {"label": "posterior", "color": COLOURS[0], "fill": True, "alpha": 0.55}),
        (prior, shown, 14, {"label": "prior", "color": "black", "linestyle": "--", "baseline": None}),
    ):
        counts, edges = np.histogram(draws, bins, (ends[0], ends[1]))
        ax.stairs(counts / len(draws) / np.diff(edges), edges, **style)
    ax.set(xlabel=literal(posterior.name), ylabel="density")
    ax.legend(frameon=False)
    return ax


def panels(prior: pd.DataFrame, posterior: pd.DataFrame) -> Array:
    """One panel for each column, and one legend for all."""
    import matplotlib.pyplot as plt

    count = posterior.shape[1]
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(3.2 * columns, 2.3 * rows + 0.4), layout="constrained")
    made = [
        prior_and_posterior(prior[name], posterior[name], figure.add_subplot(rows, columns, i + 1))
        for i, name in enumerate(posterior)
    ]
    for ax in made:
        ax.legend().remove()
    figure.legend(*made[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return np.array(made)
