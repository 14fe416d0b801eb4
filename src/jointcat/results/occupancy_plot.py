"""State occupancy as stacked bands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jointcat.arrays import Array
from jointcat.predict.scenarios import combinations
from jointcat.predict.states import States
from jointcat.render.phrases import capital
from jointcat.render.plot_style import SEQUENTIAL, literal
from jointcat.render.wording import Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GAP = 0.08
_MOST_TICKS = 10


def stacked(states: States, words: Wording, ax: "Axes") -> "Axes":
    """A stack of bars for each visit, with the cells side by side on one axes."""
    from matplotlib import colormaps, ticker

    course, shares = states.fit.course, states.estimates.values
    unit, visits = str(words.spec.unit), course.visits.values[1:]
    colours = colormaps[SEQUENTIAL](np.linspace(1, 0, len(course.states)))
    starts = np.arange(len(shares)) * len(visits) * (1 + _GAP)
    cells = combinations(states.by).astype(object).to_dict("records") or [{}]
    for start, cell, own in zip(starts, cells, shares, strict=True):
        _stack(ax, start, own, colours, [literal(words.level(level)) for level in course.states.values])
        title = ", ".join(words.setting(name, value) for name, value in cell.items())
        ax.text(start + len(visits) / 2, 1.02, literal(capital(title)), ha="center", va="bottom")
    step = -(-len(visits) // max(_MOST_TICKS // len(shares), 2))
    shown = np.arange(len(visits))[::-step][::-1]
    labels = [literal(words.value(unit, visits[i])) for i in shown]
    ax.set_xticks(np.add.outer(starts, shown + 0.5).ravel(), labels * len(shares))
    ax.set(xlim=(0, starts[-1] + len(visits)), ylim=(0, 1), xlabel=literal(words.heading(unit)))
    ax.set_ylabel(literal(f"Share of {(words.group if words.spec.group else words.cluster).many}"))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(
        handles=list(ax.patches)[-len(colours) :][::-1],
        title=literal(words.heading(words.spec.response)),
        frameon=False,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
    )
    return ax


def _stack(ax: "Axes", start: float, shares: Array, colours: Array, names: Sequence[str]) -> None:
    edges, top = start + np.arange(len(shares) + 1), np.cumsum(shares, axis=1).T
    for high, share, colour, name in zip(top, shares.T, colours, names, strict=True):
        ax.stairs(high, edges, baseline=high - share, fill=True, facecolor=colour, label=name)
