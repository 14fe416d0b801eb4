"""The heat map of observed ratios, and their line plot over time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.levels import Labels
from jointcat.errors import LimitError, ModelError
from jointcat.render.phrases import joined
from jointcat.render.plot_style import SEQUENTIAL, axes, literal, series_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

MAX_LINES = 25
_MOST_TICKS, _MOST_WRITTEN = 40, 12
_NAMES = {
    "ratio": "Dependence ratio",
    "ebgm": "Shrunken dependence ratio",
    "durbin": "Durbin's measure",
    "proportion_of_max": "Proportion of maximum",
    "odds_ratio": "Odds ratio",
    "yule_q": "Yule's Q",
    "pmi": "PMI",
    "npmi": "Normalised PMI",
}
_BEYOND = {(False, False): "neither", (True, False): "min", (False, True): "max", (True, True): "both"}
_RATIOS = ("ratio", "ebgm", "odds_ratio")


@dataclass(frozen=True)
class RowKeys:
    """What tells the rows of a table of ratios apart: the columns of its strata, and its units in order."""

    strata: tuple[str, ...] = ()
    units: Labels | None = None
    unit_name: str = "unit"
    pooled: bool = False
    """Whether `units` are kinds of pairs, of which each row has one."""


def heatmap(table: pd.DataFrame, keys: RowKeys, measure: str, ax: "Axes | None") -> "Axes":
    """Rows are a stratum's first units at their levels, and columns the second units at theirs."""
    from matplotlib import colormaps, colors, ticker

    (unit, units), (level, levels) = _coded(table, keys, "units"), _coded(table, keys, "levels")
    if keys.pooled:
        # The columns are the second's levels alone.
        unit, units = np.column_stack([unit, np.full(len(unit), len(units))]), [*units, "second"]
    if unit.shape[1] != 2:
        raise ModelError("A heat map shows pairs: ask for ratios of order 2.")
    stratum, strata = _strata(table, keys)
    item, values = unit * len(levels) + level, table[measure].to_numpy(float)
    if len(np.unique(unit)) > 2 and not keys.pooled and measure not in ("confidence", "count_1", "count_2"):
        item, values, stratum = np.vstack([item, item[:, ::-1]]), np.tile(values, 2), np.tile(stratum, 2)
    size = len(units) * len(levels)
    (rows, i), (cols, j) = (
        np.unique(x, return_inverse=True) for x in (stratum * size + item[:, 0], item[:, 1])
    )
    if len(rows) * len(cols) > 25_000_000:
        raise LimitError(f"A heat map of {len(rows):,} by {len(cols):,} cells is too large. Filter the rows.")
    matrix = np.full((len(rows), len(cols)), np.nan)
    matrix[i, j] = values

    logged = measure in _RATIOS
    low, high = _colour_range(values, logged)
    norm = (colors.LogNorm if logged else colors.Normalize)(low, high)
    shown = np.clip(matrix, low, high)
    ax = axes(ax, 7, 3.5 if len(rows) < 4 else 6)
    image = ax.imshow(shown, colormaps[SEQUENTIAL], norm, aspect="auto", interpolation="nearest")
    beyond = _BEYOND[(values < low).any(), (values > high).any()]
    bar = ax.figure.colorbar(image, ax=ax, label=_name(measure), extend=beyond)
    if logged:
        steps = ticker.LogLocator(subs=(1, 2, 5)) if high > 5 * low else ticker.MaxNLocator(6)
        bar.set_ticks(steps)
        bar.ax.yaxis.set_major_formatter("{x:g}")
        bar.ax.minorticks_off()
    if max(matrix.shape) <= _MOST_WRITTEN:
        for a, b in np.argwhere(~np.isnan(matrix)):
            colour = "black" if norm(shown[a, b]) > 0.5 else "white"
            ax.text(b, a, f"{matrix[a, b]:.3g}", ha="center", va="center", color=colour, fontsize=9)

    def label(code: int) -> str:
        u, a = divmod(code % size, len(levels))
        return f"{joined(units[u])}: {levels[a]}" if len(levels) > 1 else joined(units[u])

    ticks(ax.yaxis, [label(code) + strata[code // size] for code in rows])
    ticks(ax.xaxis, [label(code) for code in cols])
    title = keys.unit_name + (f", at level {levels[0]}" if len(levels) == 1 else ": level")
    ax.set(xlabel=literal(title), ylabel=literal(title))
    return ax


def over_time(table: pd.DataFrame, keys: RowKeys, measure: str, lag: int, ax: "Axes | None") -> "Axes":
    """One line for each stratum and combination of levels, along the runs of units that are `lag` apart."""
    unit, units = _coded(table, keys, "units")
    if len(units) > unit.shape[1] and not (keys.units and keys.units.ordered):
        raise ModelError(
            f"A plot over time needs units in order, and '{keys.unit_name}' has none. Use numbers, dates or "
            "an ordered categorical, or draw the heat map."
        )
    if not (kept := (np.diff(unit) == lag).all(1)).any():
        raise ModelError(f"No row has units that are {lag!r} step(s) apart.")
    table, unit = table[kept], unit[kept]
    stratum, strata = _strata(table, keys)
    cell, cells = pd.factorize(table["levels"])
    lines = np.unique(stratum * len(cells) + cell)
    if len(lines) > MAX_LINES:
        raise LimitError(f"That is {len(lines)} lines, and the limit is {MAX_LINES}. Filter the rows first.")
    steps, first, x = np.unique(unit[:, 0], return_index=True, return_inverse=True)

    ax = axes(ax, 7)
    for number, line in enumerate(lines):
        s, c = divmod(line, len(cells))
        own = (stratum == s) & (cell == c)
        # A step without a row breaks the line.
        rows = pd.DataFrame(table[own]).set_axis(x[own]).reindex(range(len(steps)))
        at, style = rows.index + 0.2 * (number - (len(lines) - 1) / 2) / len(lines), series_style(number)
        name = literal(f"Levels {joined(cells[c])}{strata[s]}")
        ax.plot(at, rows[measure], label=name, markersize=6 if len(steps) <= _MOST_TICKS else 2, **style)
        if measure == "ratio" and {"lower", "upper"} <= set(rows):
            ax.vlines(at, rows["lower"], rows["upper"], color=style["color"], linewidth=1, alpha=0.6)
    if measure in _RATIOS:
        ax.axhline(1, color="grey", linewidth=0.8, zorder=0)
    ticks(ax.xaxis, [joined(tuple(units[u] for u in run)) for run in unit[first]])
    ax.set(xlabel=literal(keys.unit_name), ylabel=_name(measure), xlim=(-0.5, len(steps) - 0.5))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9 if len(lines) < 15 else 7)
    return ax


def ticks(axis: "Axis", labels: list[str]) -> None:
    """Label the positions 0, 1, ..., thinned and turned where they would overlap."""
    at = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    texts = [literal(labels[k]) for k in at]
    crowded = getattr(axis, "axis_name", "") == "x" and len(texts) * max(map(len, texts)) > 50
    axis.set_ticks(at, texts, rotation=90 if crowded else 0, fontsize=7 if len(texts) > 20 else 10)


def _name(measure: str) -> str:
    return _NAMES.get(measure, literal(measure).capitalize())


def _colour_range(values: Array, logged: bool) -> tuple[float, float]:
    """The range of the values that a scale can show, widened if it is a point. A log scale includes 1."""
    finite = values[np.isfinite(values)]
    if logged:
        low, high = finite[finite > 0].min(initial=1), finite.max(initial=1)
        return (low, high) if low < high else (0.5, 2)
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def _coded(table: pd.DataFrame, keys: RowKeys, name: str) -> tuple[Array, list[Any]]:
    """(R, m) codes of a column of tuples, and their labels: the units in their order, else as they come."""
    if name == "units" and keys.pooled and keys.units:
        return keys.units.codes(table[name])[:, None], list(keys.units.values)
    if table[name].map(len).nunique() > 1:
        raise ModelError("A plot shows ratios of one order. Filter the rows.")
    codes, found = pd.factorize(np.array([label for row in table[name] for label in row], object))
    labels = list(found)
    if name == "units" and keys.units:
        codes = keys.units.codes(pd.Series(found, name=name))[codes]
        labels = list(keys.units.values)
    return codes.reshape(len(table), -1), labels


def _strata(table: pd.DataFrame, keys: RowKeys) -> tuple[Array, list[str]]:
    """Each row's stratum, and what each stratum adds to a label."""
    codes, names = np.zeros(len(table), int), [""]
    if keys.strata:
        codes, found = pd.MultiIndex.from_frame(table[list(keys.strata)]).factorize()
        pairs = [tuple(f"{k} = {v}" for k, v in zip(keys.strata, row, strict=True)) for row in found]
        names = [f" ({joined(row)})" for row in pairs]
    if pd.DataFrame({"s": codes, "u": table["units"].array, "l": table["levels"].array}).duplicated().any():
        raise ModelError("Several rows have the same units, levels and stratum. Plot one table at a time.")
    return codes, names
