"""Tables and notices as text, and tables as plain values."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from jointcat.errors import Notice
from jointcat.render.phrases import joined
from jointcat.results.text import Summary, grid, number, p_value, paragraphs


def tabulated(table: pd.DataFrame, *, index: bool = True) -> str:
    """A frame in aligned columns."""
    cells, left = [[joined(label) for label in table.index]] if index else [], [0] if index else []
    for name, values in table.items():
        if values.dtype.kind == "f":
            cells.append([p_value(v) if name == "p_value" else number(v) for v in values])
        else:
            left += [] if values.dtype.kind in "iu" else [len(cells)]
            cells.append(["" if v is pd.NA else joined(v) for v in values])
    return grid([""] * index + [str(name) for name in table.columns], zip(*cells, strict=True), left)


def sections(parts: Iterable[str], notices: Sequence[Notice]) -> Summary:
    """A summary: its parts, then the notices."""
    return Summary("\n\n".join([*parts, *(["Notices\n" + paragraphs(notices, "- ")] if notices else [])]))


def by_name(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Each row of a frame under its label."""
    return {joined(name): row for name, row in zip(table.index, table.to_dict("records"), strict=True)}


def listed(notices: Sequence[Notice]) -> list[str]:
    """Notices as plain strings."""
    return [str(notice) for notice in notices]
