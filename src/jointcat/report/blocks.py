"""The pieces of a page. They hold plain text, which the template escapes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from jointcat.errors import JointcatError
from jointcat.results import text

MOST_ROWS = 40


@dataclass(frozen=True)
class Text:
    """A paragraph, which may start with a bold `lead`. `style` is its CSS class."""

    text: str
    style: str = ""
    lead: str = ""


@dataclass(frozen=True)
class Table:
    """Rows of text. The first column names each row, and the columns in `words` hold no numbers."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = ()
    style: str = ""


@dataclass(frozen=True)
class Picture:
    """A plot as a data URL, with its width in points."""

    caption: str
    url: str
    width: float


Block = Text | Table | Picture


def attempted(what: str, make: Callable[[], Iterable[Block]]) -> Iterator[Block]:
    """The blocks that can be made, and the reason in place of the rest."""
    try:
        yield from make()
    except JointcatError as error:
        yield Text(str(error), "absent", f"{what} could not be made.")


def shortened(table: Table) -> Iterator[Block]:
    """A table of estimates, cut where it would run over pages."""
    yield Table(table.caption, table.header, table.rows[:MOST_ROWS], table.words, table.style)
    if len(table.rows) > MOST_ROWS:
        yield Text(f"The other {len(table.rows) - MOST_ROWS:,} rows are in the CSV tables.", "note")


def with_interval(estimate: float, lower: float, upper: float, *, ratio: bool = False) -> tuple[str, str]:
    """An estimate and its interval, with decimals enough to tell the ends apart and a ratio from 0."""
    if not 0 < upper - lower < math.inf:
        return f"{estimate:.3g}", ""
    finest = min(upper - lower, lower) if ratio and lower > 0 else upper - lower
    digits = max(1 if abs(estimate) >= 10 else 2, 1 - math.floor(math.log10(finest)))
    vast = max(abs(lower), abs(upper)) >= 1e6 or (ratio and lower < 1e-3) or digits > 12
    shown = [f"{value:.3g}" if vast else f"{value:z.{digits}f}" for value in (estimate, lower, upper)]
    return shown[0], f"{shown[1]} to {shown[2]}"


def in_words(estimate: float, lower: float, upper: float, *, ratio: bool = False) -> str:
    """Such as "1.13 (95% CI 1.02 to 1.24)"."""
    value, interval = with_interval(estimate, lower, upper, ratio=ratio)
    return f"{value} (95% CI {interval})" if interval else f"{value} (no interval)"


def p_phrase(p: float) -> str:
    """Such as "p = 0.0312"."""
    shown = text.p_value(p)
    return f"p < {shown[1:]}" if shown.startswith("<") else f"p = {shown}"


def series(items: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(n: int, noun: str) -> str:
    """Such as "1 row" or "2,049 rows"."""
    return f"{n:,} {noun}" + "s" * (n != 1)
