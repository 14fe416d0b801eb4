"""Documents as text for a terminal."""

from collections.abc import Iterable
from textwrap import fill

from jointcat.render.document import Element, Heading, Table, Text

WIDTH = 100
_BULLETS = {"item": "- ", "finding": "- ", "doubt": "! ", "passed": "+ ", "untested": "? "}


def write(elements: Iterable[Element]) -> str:
    """A blank line sets off each heading and each table."""
    lines: list[str] = []
    previous: Element | None = None
    for element in elements:
        apart = isinstance(element, Heading | Table) or isinstance(previous, Table)
        if lines and apart and not (isinstance(previous, Heading) and isinstance(element, Table)):
            lines.append("")
        if isinstance(element, Heading):
            lines.append(element.text)
        elif isinstance(element, Text):
            lines.append(_paragraph(element))
        elif isinstance(element, Table):
            lines += [*filter(None, [element.caption]), *_aligned(element)]
            lines += [_paragraph(Text(note)) for note in element.notes]
        previous = element
    return "\n".join(lines)


def _paragraph(text: Text) -> str:
    bullet = _BULLETS.get(text.style, "")
    return fill(text.plain, WIDTH, initial_indent=bullet, subsequent_indent="  ", break_on_hyphens=False)


def _aligned(table: Table) -> list[str]:
    rows = [[f"  {row[0]}", *row[1:]] if kind == "indented" else row for kind, row in table.marked_rows]
    above = [cell for text, count in table.spans for cell in [text, *[""] * (count - 1)]]
    rows = [row for row in (above, table.header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    left = {0, *table.words}
    padded = (
        [c.ljust(widths[j]) if j in left else c.rjust(widths[j]) for j, c in enumerate(row)] for row in rows
    )
    return ["  ".join(row).rstrip() for row in padded]
