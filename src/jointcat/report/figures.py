"""Plots as images inside the page."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator
from io import StringIO
from threading import Lock
from typing import TYPE_CHECKING, Any

from jointcat.render.document import Element, Picture
from jointcat.render.to_docx import NOT_XML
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
_STYLE: dict[str, Any] = {
    # The browser sets the letters, so a label may be in any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "jointcat",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.4",
    "savefig.transparent": True,
}
# matplotlib's settings are global, and contexts that overlap would restore each other's.
_ONE_AT_A_TIME = Lock()


def plotted(caption: str, draw: Callable[["Axes"], object], width: float, height: float) -> Iterator[Element]:
    """A plot whose axes have this size in inches, or why there is none. Labels add to the size."""
    return attempted("A plot", lambda: [_picture(caption, draw, width, height)])


def _picture(caption: str, draw: Callable[["Axes"], object], width: float, height: float) -> Picture:
    from matplotlib import style
    from matplotlib.figure import Figure

    # For this module alone, so it need not be undone: undoing a filter would undo other threads' too.
    warnings.filterwarnings(
        "ignore", "Glyph .* missing|Matplotlib currently does not support", module=__name__
    )
    with _ONE_AT_A_TIME, style.context(["default", _STYLE]):
        figure, out = Figure((width, height)), StringIO()
        draw(figure.subplots(gridspec_kw={"left": 0, "right": 1, "bottom": 0, "top": 1}))
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(out, format="svg", bbox_inches="tight", pad_inches=0.08, metadata=blank)
    svg = NOT_XML.sub(" ", "".join(out.getvalue().partition("<svg")[1:]))
    points = float(svg.partition('width="')[2].partition("pt")[0])
    return Picture(caption, data_url("image/svg+xml", svg), _ENLARGED * points)


def data_url(kind: str, text: str) -> str:
    """A file that lives inside the page."""
    return f"data:{kind};base64,{b64encode(text.encode(errors='replace')).decode()}"
