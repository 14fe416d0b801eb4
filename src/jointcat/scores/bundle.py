"""A model with the analyses that were asked of it, as one result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jointcat.errors import Notice
from jointcat.results.text import Summary
from jointcat.scores.model import ScoreModel


@dataclass(frozen=True)
class Bundle:
    """Each of `parts` has `summary()`, `to_dict()` and `notices`."""

    model: ScoreModel
    parts: Mapping[str, Any]

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Every notice, once."""
        return tuple(dict.fromkeys(n for part in (self.model, *self.parts.values()) for n in part.notices))

    def summary(self) -> Summary:
        """The summaries, one after another."""
        return Summary("\n\n\n".join(part.summary() for part in (self.model, *self.parts.values())))

    def to_dict(self) -> dict[str, Any]:
        """The model's attributes, with each part under its name."""
        return self.model.to_dict() | {name: part.to_dict() for name, part in self.parts.items()}
