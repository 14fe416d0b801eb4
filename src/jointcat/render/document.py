"""What a result says, before any writer gives it a form. All text is plain: the writers escape it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import pandas as pd

from jointcat.errors import Notice
from jointcat.render.phrases import joined, number, p_value


@dataclass(frozen=True)
class Heading:
    """The title of what follows."""

    text: str


@dataclass(frozen=True)
class Text:
    """A paragraph, which may start with a bold `lead`. `style` is its CSS class; "item" is one of a list."""

    text: str
    style: str = ""
    lead: str = ""
    items: Sequence[str] = ()
    """A list that `text` introduces."""
    after: str = ""
    """A last sentence, which is set apart."""

    @property
    def plain(self) -> str:
        """All of it as running text."""
        listed = f"{'; '.join(self.items)}." if self.items else ""
        return " ".join(filter(None, [self.lead, self.text, listed, self.after]))


RowKind = Literal["", "heading", "indented", "total"]


@dataclass(frozen=True)
class Table:
    """Rows of text. The first column names each row, and the other columns in `words` hold no numbers."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = ()
    style: str = ""
    kinds: Sequence[RowKind] = ()
    """Of each row, where they differ."""
    spans: Sequence[tuple[str, int]] = ()
    """Headings above `header`, each with the number of columns under it."""
    notes: Sequence[str] = ()
    """Footnotes."""

    @property
    def marked_rows(self) -> list[tuple[RowKind, Sequence[str]]]:
        """Each row after its kind."""
        plain: list[RowKind] = [""] * len(self.rows)
        return list(zip(self.kinds or plain, self.rows, strict=True))

    @property
    def flat_header(self) -> list[str]:
        """The header with the `spans` written into it, for a form that has only one row of headings."""
        above = [text for text, count in self.spans for _ in range(count)] or [""] * len(self.header)
        return [f"{top}: {own}" if top else own for top, own in zip(above, self.header, strict=True)]

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        caption: str = "",
        *,
        index: bool = True,
        digits: int = 4,
        formats: Mapping[str, Callable[[Any], str]] | None = None,
    ) -> Self:
        """A frame's cells as text. Missing values are blank, and `formats` overrides the default by column."""
        formats = {"p_value": p_value, **(formats or {})}
        levels = range(frame.index.nlevels if index else 0)
        columns = [[joined(label) for label in frame.index.get_level_values(i)] for i in levels]
        words = list(levels)

        def cell(value: Any) -> str:
            return number(value, digits) if isinstance(value, float) else joined(value)

        for name, values in frame.items():
            if values.dtype.kind not in "iuf":
                words.append(len(columns))
            write = formats.get(name, cell)
            columns.append(
                [write(v) if known else "" for v, known in zip(values, values.notna(), strict=True)]
            )
        header = [""] * len(levels) + [joined(name) for name in frame.columns]
        return cls(caption, header, list(zip(*columns, strict=True)), words)


@dataclass(frozen=True)
class Picture:
    """A plot as a data URL, with its width in points."""

    caption: str
    url: str
    width: float


Element = Heading | Text | Table | Picture


@dataclass(frozen=True)
class Document:
    """A result's description. People get the `body`, programs get the `values`, and both get the `notices`."""

    title: str
    body: Sequence[Element]
    notices: Sequence[Notice] = ()
    values: Mapping[str, Any] = field(default_factory=dict)
    """Numbers, text, series, frames and other documents, by name."""

    def elements(self) -> list[Element]:
        """The title, the body and the notices, in reading order."""
        elements = [Heading(self.title), *self.body]
        if self.notices:
            elements += [Heading("Notices"), *(Text(notice, "item") for notice in self.notices)]
        return elements
