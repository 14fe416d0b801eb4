"""What a structure declares, and what its kernel computes.

Shapes throughout: f levels, q units, n clusters. `mu` is (f, q, n); padding has all its mass at level 0.
`seen` is (f, q, n), true for the levels that each unit may take, which form a run. A parameter's values are
(k, 1 or q, 1 or n).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.specification import Needs
from jointcat.data.study import Study
from jointcat.errors import ModelError

Values = dict[str, Array]
TINY = 1e-100
"""Stands in for a zero factor, so that the derivative by that factor survives division by it."""


@dataclass(frozen=True)
class Shape:
    """What a structure may know about the data."""

    levels: tuple[Any, ...]
    frequencies: Array
    units: tuple[Any, ...] | None
    largest: int
    distinct: int

    @classmethod
    def of(cls, study: Study) -> Self:
        """The shape of a study."""
        return cls(
            study.levels.values,
            study.level_counts / study.level_counts.sum(),
            study.units.values if study.units else None,
            study.table.clusters.largest,
            sum(len(block.weight) for block in study.blocks),
        )

    @property
    def f(self) -> int:
        """The number of levels."""
        return len(self.levels)

    @property
    def positions(self) -> tuple[Any, ...]:
        """The units, or 1, 2, ... where they have no names."""
        return self.units or tuple(range(1, self.largest + 1))


@dataclass(frozen=True)
class Slot:
    """k parameters of one kind, such as every kappa."""

    name: str
    tags: Sequence[str]
    """What stands in each one's brackets; empty for no brackets."""
    neutral: float
    """A value at which, with the structure's other neutral values, the structure adds nothing."""
    link: str
    """The scale of covariates and of intervals."""
    limits: tuple[float, float]
    linked: bool = False
    """Search on the link scale. The limits then stand for infinity; otherwise a fit may rest on them."""
    null: float | None = None
    """The value that a p-value tests, if one lies inside the range."""
    source: Any = None
    """None for constants, a formula, or a `Steps`."""
    interval_links: Sequence[str] | None = None
    """For parameters whose range is narrower than the link's."""


class Density(NamedTuple):
    """Each cluster's log-probability (n,), and its derivatives by `mu` and by each parameter's values."""

    logp: Array
    by_mu: Array
    by_values: Values


class Condition(NamedTuple):
    """Quantities (..., 1 or q, 1 or n) that a valid distribution keeps at 0 or above."""

    value: Array
    describe: Callable[[tuple[int, ...]], str]
    """What it means for the quantity at these leading indices to be 0."""


class Kernel(ABC):
    """The joint distribution of a cluster."""

    width: float = 1
    """Work per unit, against that of independence. Wide kernels get smaller blocks."""
    composite: bool = False
    """True where `density` is a pairwise likelihood."""

    @abstractmethod
    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        """Each cluster's term of the log-likelihood."""

    @abstractmethod
    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        """(q, n) random levels."""

    @abstractmethod
    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        """(q + 1, n) the distribution of the number of units at `level` or above, for a level above 0."""

    def log_probability(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        """(n,) the log-probability that every unit takes a level in `seen`."""
        return self.density(mu, values, seen, block).logp

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        """What validity asks, besides the parameters' own limits."""
        return []

    def class_margins(self, mu: Array, values: Values) -> dict[str, tuple[Array, Array]]:
        """For each latent class, its share (1 or n,) and its margins (f, q, n)."""
        return {}

    def class_log_joint(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        """(classes, n) log P(class, seen), in the order of `class_margins`; one row if there is no class."""
        return self.log_probability(mu, values, seen, block)[None]


@dataclass(frozen=True)
class Structure(ABC):
    """An association structure, as users write it."""

    layer: ClassVar[int] = 3
    """Superpositions nest by layer, the lowest outermost."""

    @property
    @abstractmethod
    def code(self) -> str:
        """The short name."""

    @abstractmethod
    def slots(self, shape: Shape) -> list[Slot]:
        """The parameters."""

    @abstractmethod
    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        """The distribution, around the rest of a superposition if there is any."""

    @abstractmethod
    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        """One plain sentence on a parameter's value."""

    @property
    def formulas(self) -> dict[str, str]:
        """The covariates of each parameter that has any."""
        return {}

    @property
    def needs(self) -> Needs:
        """What the structure asks of the data."""
        return Needs(formulas=self.formulas)

    def holds(self, inner: "Structure") -> bool:
        """Whether `inner` may lie directly inside this structure."""
        return False

    def starts(self, shape: Shape) -> list[Values]:
        """Where searches begin. Parameters that are left out begin at their neutral value."""
        return [{}]

    def constant(self) -> Self:
        """The structure without covariates on its parameters."""
        changes: dict[str, Any] = dict.fromkeys(self.formulas)
        return replace(self, **changes)

    def special_case(self) -> "Structure | None":
        """A smaller structure, nested in this one, whose fit gives starts through `extend`."""
        return None

    def extend(self, values: Values) -> list[Values]:
        """Starts from the special case's values. The first gives the same distribution."""
        return [values]

    def relabel(self, values: Values) -> Values | None:
        """The same distribution with its classes in the documented order, if they are not so already."""
        return None

    def _given(self, *names: str) -> dict[str, str]:
        """The named fields that hold a formula."""
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        for name, value in given.items():
            if not isinstance(value, str):
                raise ModelError(
                    f"{name}= takes a formula of covariates, such as 'sex'. To fix its value, use "
                    f"constraints=['{name} = {value}']."
                )
        return given

    def _label(self, code: str, *in_code: str) -> str:
        """The code, followed by any options that it does not show."""
        options = [
            f"{field.name}={_shown(value)}"
            for field in fields(self)
            if field.name not in in_code and (value := getattr(self, field.name)) != field.default
        ]
        return f"{code}({', '.join(options)})" if options else code

    def __add__(self, other: "Structure | Association") -> "Association":
        return Association((self,)) + other


@dataclass(frozen=True)
class Association:
    """Structures joined by `+`, outermost first. No structure at all is independence."""

    parts: tuple[Structure, ...] = ()

    def __post_init__(self) -> None:
        parts = sorted((part for part in self.parts if part.code != "I"), key=lambda part: part.layer)
        object.__setattr__(self, "parts", tuple(parts))
        for i in range(1, len(parts)):
            if not parts[i - 1].holds(parts[i]):
                raise ModelError(
                    f"{parts[i - 1].code} and {parts[i].code} cannot be joined. Superpositions are "
                    "NL, NB, ND, NM, NM2, LM and NLM, and N around a full Gaussian or odds-ratio model."
                )

    def __add__(self, other: "Structure | Association") -> "Association":
        if not isinstance(other, Structure | Association):
            raise ModelError(f"Only structures such as jointcat.Latent() can be joined by +, not {other!r}.")
        return Association(self.parts + (other.parts if isinstance(other, Association) else (other,)))

    @property
    def code(self) -> str:
        """The short name, such as "NL"."""
        codes = [part.code for part in self.parts if part.layer >= 0] or ["I"]
        joint = "" if all(code.isalnum() and code.isupper() for code in codes) else " + "
        return " + ".join([joint.join(codes), *(part.code for part in self.parts if part.layer < 0)])

    @property
    def needs(self) -> Needs:
        """What the parts together ask of the data."""
        needs = Needs()
        for part in self.parts:
            needs |= part.needs
        return needs


def pick(probabilities: Array, rng: np.random.Generator) -> Array:
    """A random index along the first axis, in proportion to the probabilities."""
    running = np.cumsum(np.maximum(probabilities, 0), axis=0)
    result: Array = (running[:-1] <= rng.random(running.shape[1:]) * running[-1]).sum(0)
    return result


def _shown(value: object) -> str:
    return "function" if callable(value) or isinstance(value, Mapping) else str(value)
