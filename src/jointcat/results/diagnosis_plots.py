"""Plots of residuals and of the clusters' influence."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from jointcat.arrays import Array
from jointcat.data.frames import column
from jointcat.data.subsets import given_clusters
from jointcat.diagnostics.influence import influence
from jointcat.diagnostics.residuals import Brackets, brackets
from jointcat.errors import ModelError, listing
from jointcat.inference.record import Record
from jointcat.render.phrases import joined
from jointcat.render.plot_style import COLOURS, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 5000
_MOST_COPIES = 200_000
_BANDS, _MOST_LEVELS = 12, 40
_NAMED = 3


def residuals(
    fit: Record, along: str | None, kind: str, rng: np.random.Generator, ax: "Axes | None"
) -> "Axes":
    """A normal quantile plot; or the residuals along a column, with their means in bands."""
    study = fit.study
    values = None if along is None else column(study.given, along)
    found, cluster = brackets(fit, kind, rng), given_clusters(study)
    if study.frequencies.max() > 1 and not study.spec.trials:
        # A row that stands for several clusters has a residual for each, or common patterns would look rare.
        copies = study.frequencies[cluster[found.row]]
        copies = (copies * min(1, _MOST_COPIES / copies.sum()) + rng.random(len(copies))).astype(int)
        row = found.row.repeat(copies)
        z = Brackets(np.arange(len(row)), found.mass.repeat(copies, axis=1)).draw(len(row), rng)
    else:
        row = np.unique(found.row)
        z = found.draw(len(cluster), rng)[row]
    row, z = row[~np.isnan(z)], z[~np.isnan(z)]
    if values is None:
        return _quantiles(z, axes(ax, 5, 4.8))
    known = values.notna().to_numpy()[row]
    return _along(values.take(row[known]), z[known], cluster[row[known]], rng, ax)


def _quantiles(z: Array, ax: "Axes") -> "Axes":
    z, n = np.sort(z), len(z)
    # Evenly spaced scores keep every point in the tails, where they can be told apart.
    shown = np.unique((special.ndtr(np.linspace(-6, 6, _MOST_POINTS)) * n).astype(int).clip(0, n - 1))
    expected = special.ndtri((shown + 0.5) / n)
    band = [special.ndtri(special.betaincinv(shown + 1, n - shown, tail)) for tail in (0.025, 0.975)]
    ax.fill_between(
        expected, band[0], band[1], color="0.88", linewidth=0, label="95% of each, if independent"
    )
    ax.plot(expected, expected, color="0.4", linestyle=":", linewidth=1)
    ax.plot(expected, z[shown], "o", color=COLOURS[0], markersize=2.5)
    ax.set(xlabel="Normal quantile", ylabel="Quantile residual")
    ax.legend(frameon=False, loc="upper left")
    return ax


def _along(
    values: pd.Series, z: Array, cluster: Array, rng: np.random.Generator, ax: "Axes | None"
) -> "Axes":
    numeric = values.dtype.kind in "iuf"
    band, labels = pd.factorize(values, sort=True)
    if not numeric and len(labels) > _MOST_LEVELS:
        raise ModelError(f"'{values.name}' has {len(labels)} labels, and a plot has room for {_MOST_LEVELS}.")
    x, ax = values.to_numpy(float) if numeric else band, axes(ax)
    jitter = 0.15 * np.diff(np.unique(x)).min(initial=np.ptp(x) or 1)
    if numeric and len(labels) > _BANDS:
        band = np.unique(
            np.searchsorted(np.quantile(x, np.arange(1, _BANDS) / _BANDS), x), return_inverse=True
        )[1]
    size = np.bincount(band)
    mean = np.bincount(band, z) / size
    # Marginal residuals of one cluster are correlated, so the error is at least the clustered one.
    totals = pd.Series(z - mean[band]).groupby([band, cluster]).sum()
    se = np.sqrt(np.maximum((totals**2).groupby(level=0).sum().to_numpy(), size)) / size
    shown = rng.permutation(len(z))[:_MOST_POINTS]
    ax.plot(x[shown] + rng.uniform(-jitter, jitter, len(shown)), z[shown], ".", color="0.75", markersize=2.5)
    ax.axhline(0, color="0.3", linestyle=":", linewidth=1)
    style = "o-" if numeric else "o"
    label = "Mean, with 95% interval"
    ax.errorbar(
        np.bincount(band, x) / size, mean, 1.96 * se, fmt=style, color=COLOURS[1], markersize=4, label=label
    )
    if not numeric:
        ax.set_xticks(
            range(len(labels)), [literal(joined(name)) for name in labels], rotation=90 * (len(labels) > 8)
        )
    ax.set(xlabel=literal(values.name), ylabel="Quantile residual")
    ax.legend(frameon=False, loc="upper right")
    return ax


def cluster_influence(fit: Record, term: str | None, ax: "Axes | None") -> "Axes":
    """Each cluster's Cook's distance, or its change in one parameter; the largest are named."""
    if term is not None and term not in fit.model.names:
        raise ModelError(f"The fit has no parameter {term!r}. It has {listing(fit.model.names)}.")
    table = influence(fit)
    values = (table.iloc[:, 0] if term is None else table[term] / fit.bse[term]).to_numpy()
    ax, place = axes(ax), np.arange(1, len(values) + 1)
    ax.vlines(place, 0, values, color=COLOURS[0], linewidth=0.8)
    for i in np.argsort(-np.abs(values))[:_NAMED]:
        ax.plot(place[i], values[i], "o", color=COLOURS[1], markersize=4)
        ax.annotate(
            literal(joined(table.index[i])), (place[i], values[i]), (4, 0), textcoords="offset points"
        )
    ax.set_xlabel(f"{literal(', '.join(fit.study.spec.cluster))}, in order of appearance")
    ax.locator_params("x", integer=True)
    ax.set_ylabel("Cook's distance" if term is None else f"Change in {literal(term)}, in standard errors")
    return ax
