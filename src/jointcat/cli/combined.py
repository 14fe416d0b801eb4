"""A result with the further analyses that a command was asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from jointcat.errors import Notice
from jointcat.render.document import Document, Heading, Table
from jointcat.render.result import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Combined(Result):
    """The parts follow the main result in the text, and stand under their names in its JSON."""

    main: Document
    parts: Mapping[str, "Document | pd.DataFrame"]

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Every notice, once."""
        documents = [self.main, *(part for part in self.parts.values() if isinstance(part, Document))]
        return tuple(dict.fromkeys(notice for document in documents for notice in document.notices))

    def _describe(self) -> Document:
        body = list(self.main.body)
        for name, part in self.parts.items():
            if isinstance(part, Document):
                body += [Heading(part.title), *part.body]
            else:
                body.append(Table.of(part, name.replace("_", " ").capitalize(), index=False))
        return Document(self.main.title, body, self.notices, {**self.main.values, **self.parts})
