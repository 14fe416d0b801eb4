"""Densities of priors and posteriors."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from jointcat.render.plot_style import axes, literal, series_style
from jointcat.tables.bayes.marginal import Marginal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def densities(
    curves: Mapping[str, Marginal], name: str, lone: str, ax: "Axes | None", prior: Marginal | None = None
) -> "Axes":
    """Curves over the range that holds their mass, above any `prior`. A single curve is labelled `lone`."""
    ax = axes(ax)
    is_ratio = next(iter(curves.values()))._is_ratio
    low, near, far, high = np.array([m.ppf([0.0005, 0.25, 0.75, 0.9995]) for m in curves.values()]).T
    # A long tail must not squeeze the rest out of sight.
    end = np.minimum(high, np.maximum(far + 6 * (far - near), 3 if is_ratio else 1)).max()
    margin = (end - low.min()) * (0.05 if prior is None else 0.4)
    start, end = max(low.min() - margin, 0), min(end + margin, np.inf if is_ratio else 1)
    edges = np.linspace(start, end, 402)
    x = (edges[1:] + edges[:-1]) / 2
    if prior is not None:
        ax.fill_between(x, prior.pdf(x), facecolor="0.88", edgecolor="0.5", label="Prior")
    for label, marginal in curves.items():
        # Its own quantiles show a curve that is far narrower than the others.
        own = np.union1d(x, np.clip(marginal.ppf(np.linspace(0.001, 0.999, 200)), x[0], x[-1]))
        style = series_style([line.get_gid() for line in ax.lines].count("density"))
        del style["marker"]
        ax.plot(
            own, marginal.pdf(own), label=literal(label if len(curves) > 1 else lone), gid="density", **style
        )
    if is_ratio and start < 1 < end:
        ax.axvline(1, color="0.6", linewidth=0.8, zorder=0)
    ax.set(xlabel=literal(f"Dependence ratio, {name}" if is_ratio else f"Margin, {name}"), ylabel="Density")
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)
    ax.margins(x=0)
    ax.legend()
    return ax
