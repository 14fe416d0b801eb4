"""What every plot shares: its axes, and styles that survive grey print and colour blindness."""

from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, without its pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
LINES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
SEQUENTIAL = "cividis"


def axes(ax: "Axes | None", width: float = 6.4, height: float = 4.2) -> "Axes":
    """The axes given, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    new: Axes = plt.subplots(figsize=(width, height), layout="constrained")[1]
    return new


def series_style(i: int) -> dict[str, Any]:
    """Colour, marker and line of the i-th series, so that no one of them has to tell series apart."""
    return {
        "color": COLOURS[i % len(COLOURS)],
        "marker": MARKERS[i % len(MARKERS)],
        "linestyle": LINES[i % len(LINES)],
    }


def literal(label: object) -> str:
    """A user's label as plain text: `$x$` is not mathematics, and `_x` is not hidden from a legend."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def no_effect(ax: "Axes", which: Literal["x", "y"] = "x", *, ratio: bool) -> None:
    """Mark 0 with a dotted line; or for ratios 1, on a `ratio_axis`. It comes after the data, whose range it reads."""
    (ax.axvline if which == "x" else ax.axhline)(1 if ratio else 0, color="0.4", linestyle=":", linewidth=1)
    if ratio:
        ratio_axis(ax, which)


def ratio_axis(ax: "Axes", which: Literal["x", "y"] = "x") -> None:
    """Put an axis on the log scale, with plain numbers at its ticks."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    low, high = axis.get_view_interval()
    steps = (1, 2, 3, 5) if high / low < 15 else (1, 2, 5) if high / low < 300 else (1,)
    wide = high / low > 6
    axis.set_major_locator(
        ticker.LogLocator(subs=steps, numticks=6) if wide else ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
    )
    axis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axis.set_minor_locator(ticker.NullLocator())
