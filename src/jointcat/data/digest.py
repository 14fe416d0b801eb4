"""What a saved fit keeps of its data: counts and summaries, with no row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Counts:
    """Who was given, left out and analysed. Frequency weights and trials count in full; survey weights do not."""

    given: int
    given_clusters: int
    left_out: Mapping[str, int]
    """Responses by reason."""
    incomplete: int
    """The clusters that are analysed without some of their responses."""
    groups: int
    sizes: tuple[int, int]
    """Of the smallest and of the largest cluster."""


@dataclass(frozen=True)
class Profile:
    """One covariate on its own."""

    values: list[Any]
    """A factor's levels, a number's few values, or a grid inside its range."""
    mean: float
    sd: float
    points: Mapping[int, list[Any]]
    """The round values at which a table shows it, by about how many are wanted."""


@dataclass(frozen=True)
class Digest:
    """Stands in for a study's evidence."""

    counts: Counts
    columns: list[str]
    """Those that the model reads."""
    attrs: Mapping[str, Any]
    """Their labels and nouns."""
    profiles: Mapping[str, Profile]
    """Those of factors that lie within others list the combinations that occur, so their values align."""
