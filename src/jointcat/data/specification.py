"""What the user, and what an association, ask of the data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jointcat.data import design as formulas
from jointcat.data import keys
from jointcat.errors import ModelError


@dataclass(frozen=True)
class Specification:
    """The arguments that every model takes."""

    formula: str
    cluster: str | Sequence[str]
    unit: str | None = None
    weights: str | None = None
    levels: Sequence[Any] | None = None
    offset: str | None = None
    margins: str = "cumulative"
    link: str = "logit"
    reference: Any = None
    thresholds: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "cluster", keys.cluster_names(self.cluster))
        if isinstance(self.levels, set | frozenset) or not isinstance(self.levels, Iterable | None):
            raise ModelError(f"levels must be a list, from lowest to highest, not {self.levels!r}.")
        if self.levels is not None and not isinstance(self.levels, str):
            object.__setattr__(self, "levels", tuple(self.levels))
        for name in ("unit", "weights", "offset", "thresholds"):
            if not isinstance(getattr(self, name), str | None):
                raise ModelError(f"{name} must be text that names a column of the data.")

    @property
    def response(self) -> str:
        """The formula's left-hand side."""
        return formulas.split_formula(self.formula)[0]

    @property
    def terms(self) -> str:
        """The formula's right-hand side."""
        return formulas.split_formula(self.formula)[1]

    @property
    def keys(self) -> list[str]:
        """The columns that identify a row."""
        return [*self.cluster, *([self.unit] if self.unit else [])]


@dataclass(frozen=True)
class Needs:
    """What an association asks of the data."""

    chain: bool = False
    """Units follow each other, so a gap between two responses gets a row."""
    ordered: bool = False
    """Units have an order, though gaps need no row."""
    ordinal: bool = False
    """Levels have an order."""
    positions: bool = False
    """Parameters belong to named units, so new data can have no others."""
    dropout: bool = False
    """Clusters start at the first unit and never return after leaving."""
    first_missed: bool = False
    """The first unit after a cluster leaves gets a row."""
    formulas: Mapping[str, str] = field(default_factory=dict)
    """The covariates of each association parameter."""
    by_unit: frozenset[str] = frozenset()
    """The parameters whose covariates may vary within a cluster."""

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(
            self.chain or other.chain,
            self.ordered or other.ordered,
            self.ordinal or other.ordinal,
            self.positions or other.positions,
            self.dropout or other.dropout,
            self.first_missed or other.first_missed,
            {**self.formulas, **other.formulas},
            self.by_unit | other.by_unit,
        )
