"""Tables as LaTeX, to be read into a document that loads booktabs."""

import re
from functools import cache
from itertools import accumulate
from math import ceil
from typing import Any

from jointcat.render.document import Table

_LINE = 72
"""The characters of small type that fit across the narrowest common page."""
_MOST_LINES = 52
"""The lines of small type that fit down such a page. A float that is taller loses its end."""
_GAP = 2
"""The space between two columns, in characters."""


def write(table: Table) -> str:
    """A floating table, or a longtable where the rows would not fit on a page."""
    shares = _shares(table)
    head = [r"\toprule", *_spans(table, shares), _row(list(map(_escaped, table.header))), r"\midrule"]
    body = []
    for i, (kind, row) in enumerate(table.marked_rows):
        name, *cells = map(_escaped, row)
        name = {"heading": rf"\textbf{{{name}}}", "indented": rf"\hangindent=1em\quad {name}"}.get(kind, name)
        if kind == "total" and table.kinds[i - 1] != "total":
            body.append(r"\midrule")
        body.append(_row([name, *cells]))
    body.append(r"\bottomrule")
    caption = rf"\caption{{{_escaped(table.caption)}}}"
    notes = [rf"\par\smallskip\noindent{{\footnotesize {_escaped(note)}\par}}" for note in table.notes]
    size = r"\footnotesize\setlength{\tabcolsep}{3pt}" if shares else r"\small"
    aligned = ["l" if j in (0, *table.words) else "r" for j in range(len(table.header))]
    columns = "".join(map(_wrapping, shares) if shares else aligned)
    if _height(table, shares) > _MOST_LINES:
        start = [
            r"% Needs \usepackage{booktabs,longtable}",
            rf"{{{size}",
            rf"\begin{{longtable}}{{{columns}}}",
        ]
        head = [_row([caption]), *head, r"\endfirsthead", *head, r"\endhead"]
        end = [r"\end{longtable}}", *notes]
    else:
        start = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}[htbp]",
            caption,
            rf"\smallskip{{\centering{size}",
        ]
        start.append(rf"\begin{{tabular}}{{{columns}}}")
        end = [r"\end{tabular}\par}", *notes, r"\end{table}"]
    return "\n".join([*start, *head, *body, *end]) + "\n"


def _shares(table: Table) -> list[float]:
    """Each column's share of the line, where the table would pass the margin unless its cells wrap."""
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    names = sum(len(text) + _GAP for text, _ in table.spans)
    if max(sum(widths) + _GAP * len(widths), widths[0] + names) <= _LINE:
        return []
    widths = [max(map(len, column)) for column in zip(*table.rows, strict=True)]
    line = 1.15 * _LINE
    if sum(widths[1:]) + _GAP * len(widths) > 0.75 * line:
        # An interval then stands below its estimate.
        cells = zip(*table.rows, strict=True)
        widths = [
            max(len(part) for cell in column for part in re.split(r" (?=\()", cell)) for column in cells
        ]
    shares = [(max(width, 5) + _GAP) / line for width in widths[1:]]
    shares = [share * min(1, 0.84 / sum(shares)) for share in shares]
    return [0.995 - sum(shares), *shares]


def _height(table: Table, shares: list[float]) -> float:
    """About how many lines the table and its notes take."""
    room = [1.15 * _LINE * share for share in shares] or [_LINE] * len(table.header)
    rows = sum(
        max(ceil(len(cell) / width) for cell, width in zip(row, room, strict=True)) for row in table.rows
    )
    return 6 + rows + sum(1 + len(note) / (1.15 * _LINE) for note in table.notes)


def _wrapping(share: float) -> str:
    return rf"p{{\dimexpr{share:.3f}\linewidth-2\tabcolsep}}"


def _spans(table: Table, shares: list[float]) -> list[str]:
    if not table.spans:
        return []
    ends = list(accumulate(count for _, count in table.spans))
    cells = " & ".join(
        rf"\multicolumn{{{n}}}{{{_wrapping(sum(shares[end - n : end])) if shares else 'c'}}}"
        rf"{{\centering {_escaped(text)}}}"
        for (text, n), end in zip(table.spans, ends, strict=True)
    )
    rules = (
        rf"\cmidrule(lr){{{end - n + 1}-{end}}}"
        for (text, n), end in zip(table.spans, ends, strict=True)
        if text
    )
    return [rf"{cells} \tabularnewline", " ".join(rules)]


def _row(cells: list[str]) -> str:
    """The alignments act only in cells that wrap. They also keep a leading [ or * from the line above."""
    name, *others = cells
    start = name if name.startswith(r"\caption") else rf"\raggedright {name}"
    numbers = (rf"\raggedleft {cell.replace(' to ', '~to~')}" if cell else "" for cell in others)
    return " & ".join([start, *numbers]) + r" \tabularnewline"


def _escaped(text: str) -> str:
    printable = "".join(c for c in " ".join(text.split()) if c.isprintable())
    return re.sub(r"-(?=-)", "-{}", _encoder().unicode_to_latex(printable))


@cache
def _encoder() -> Any:
    from pylatexenc import latexencode

    # In TeX's own fonts these stand for other signs.
    own = {ord("|"): r"\textbar", ord("`"): r"\textasciigrave"}
    rule = latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, own)
    return latexencode.UnicodeToLatexEncoder(conversion_rules=[rule, "defaults"], unknown_char_warning=False)
