"""A figure as SVG whose letters the browser sets, so that a label may be in any script."""

from io import StringIO
from typing import Any

from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from jointcat.render.to_docx import NOT_XML

_MARGIN = 6


class _Renderer(RendererSVG):
    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        """A letter that matplotlib's font lacks is measured as a wide one, where matplotlib would warn."""
        font = get_font(findfont(prop))
        known = "".join(letter if font.get_char_index(ord(letter)) else "W" for letter in s)
        base: Any = super()
        return base.get_text_width_height_descent(known, prop, ismath)


def as_svg(figure: Figure) -> tuple[str, float]:
    """A figure of 72 dots an inch, cut to what it shows, and its width. `savefig` would draw it twice for that."""
    out, blank = StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
    renderer: Any = _Renderer(*figure.bbox.size, out, metadata=blank)  # type: ignore[no-untyped-call]
    figure.draw(renderer)
    box = figure.get_tightbbox(renderer).transformed(figure.dpi_scale_trans).padded(_MARGIN)
    renderer.finalize()
    size = f'width="{box.width:.0f}pt" height="{box.height:.0f}pt"'
    view = f"{box.x0:.0f} {figure.bbox.height - box.y1:.0f} {box.width:.0f} {box.height:.0f}"
    spaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    inner = out.getvalue().partition("<svg")[2].partition(">")[2]
    return f'<svg {spaces} {size} viewBox="{view}">{NOT_XML.sub(" ", inner)}', box.width
