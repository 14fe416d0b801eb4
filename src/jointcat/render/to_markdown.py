"""Tables as Markdown."""

import re

from jointcat.render.document import Table

# "<0.001" starts no tag, so it needs no backslash.
_MARKUP = re.compile(r"[\\`*_\[\]>|&~$^@#{}]|<(?!\d)|(?<=\w):(?=//)|(?<=www)\.")


def write(table: Table) -> str:
    """A pipe table between its caption and its notes."""
    from tabulate import tabulate

    rows = []
    for kind, row in table.marked_rows:
        name, *cells = map(_escaped, row)
        rows.append([{"heading": f"**{name}**", "indented": f"&emsp;{name}"}.get(kind, name), *cells])
    align = ["left" if j in (0, *table.words) else "right" for j in range(len(table.header))]
    header = list(map(_escaped, table.flat_header))
    grid = tabulate(rows, header, "pipe", colalign=align, disable_numparse=True)
    return "\n\n".join([f"**{_escaped(table.caption)}**", grid, *map(_escaped, table.notes)]) + "\n"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
