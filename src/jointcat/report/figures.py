"""Plots as images inside the page."""

import re
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator
from io import StringIO
from threading import Lock
from typing import TYPE_CHECKING, Any

from jointcat.render.document import Element, Picture
from jointcat.report.blocks import attempted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLE: dict[str, Any] = {
    # The browser sets the letters, so a label may be in any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "jointcat",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.4",
}
# matplotlib's settings are global, and contexts that overlap would restore each other's.
_ONE_AT_A_TIME = Lock()
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def plotted(caption: str, draw: Callable[["Axes"], object], width: float, height: float) -> Iterator[Element]:
    """A plot whose axes have this size in inches, or why there is none. Labels add to the size."""
    return attempted("A plot", lambda: [_picture(caption, draw, width, height)])


def _picture(caption: str, draw: Callable[["Axes"], object], width: float, height: float) -> Picture:
    from matplotlib import style
    from matplotlib.figure import Figure

    with _ONE_AT_A_TIME, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, out = Figure((width, height)), StringIO()
        draw(figure.subplots(gridspec_kw={"left": 0, "right": 1, "bottom": 0, "top": 1}))
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(out, format="svg", bbox_inches="tight", pad_inches=0.15, metadata=blank)
    svg = _NOT_XML.sub(" ", "".join(out.getvalue().partition("<svg")[1:]))
    points = float(svg.partition('width="')[2].partition("pt")[0])
    return Picture(caption, data_url("image/svg+xml", svg), points)


def data_url(kind: str, text: str) -> str:
    """A file that lives inside the page."""
    return f"data:{kind};base64,{b64encode(text.encode(errors='replace')).decode()}"
