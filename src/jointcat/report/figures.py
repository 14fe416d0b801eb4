"""Plots as images inside the page."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from threading import RLock
from typing import TYPE_CHECKING, Any

from jointcat.render.document import Element, Picture
from jointcat.report.blocks import attempted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ABOVE: dict[str, Any] = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "borderaxespad": 0.2,
    "columnspacing": 1.2,
}
"""Where a legend goes, so that a plot fits a narrow screen."""
_ENLARGED = 1.15
_ROOM = 8
"""Inches around the axes, for labels and the legend. What is not used is cut off."""
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "jointcat",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.4",
    "axes.facecolor": "none",
    "axes.titley": 1,  # or else matplotlib measures every tick to place a title
}
# matplotlib's settings and the warning filters are global, and contexts that overlap would restore each other's.
ONE_AT_A_TIME = RLock()


def plotted(caption: str, draw: Callable[["Axes"], object], width: float, height: float) -> Iterator[Element]:
    """A plot whose axes have this size in inches, or why there is none. Labels add to the size."""
    return attempted("A plot", lambda: [_picture(caption, draw, width, height)])


def _picture(caption: str, draw: Callable[["Axes"], object], width: float, height: float) -> Picture:
    from matplotlib import style
    from matplotlib.figure import Figure

    from jointcat.report.svg import as_svg

    with ONE_AT_A_TIME, style.context(["default", _STYLE]):
        figure = Figure((width + 2 * _ROOM, height + 2 * _ROOM), dpi=72, frameon=False)
        across, up = figure.get_size_inches()
        draw(figure.add_axes((_ROOM / across, _ROOM / up, width / across, height / up)))
        svg, points = as_svg(figure)
    return Picture(caption, data_url("image/svg+xml", svg), _ENLARGED * points)


def data_url(kind: str, text: str) -> str:
    """A file that lives inside the page."""
    return f"data:{kind};base64,{b64encode(text.encode(errors='replace')).decode()}"
