"""What an association structure declares."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.specification import Needs
from jointcat.data.study import Table
from jointcat.errors import ModelError
from jointcat.model.kernel import Kernel, Values
from jointcat.model.shape import Shape


@dataclass(frozen=True)
class Slot:
    """k parameters of one kind, such as every kappa.

    Attributes
    ----------
    name : str
        What the parameters are called.
    tags : sequence of str
        What stands in each one's brackets; ``[""]`` for one parameter without brackets.
    neutral : float
        A value at which, with the structure's other neutral values, the structure adds nothing.
    link : {"identity", "log", "logit", "atanh"}
        The scale of covariates and of intervals.
    limits : tuple of float
        The lowest and the highest value.
    linked : bool
        Search on the link scale. The limits then stand for infinity; otherwise a fit may rest on them.
    null : float, optional
        The value that a p-value tests, if one lies inside the range.
    source : str, optional
        A formula of covariates. Without one the values are constants.
    interval_links : sequence of str, optional
        The scale of each interval, for parameters whose range is narrower than the link's.
    """

    name: str
    tags: Sequence[str]
    neutral: float
    link: Literal["identity", "log", "logit", "atanh"]
    limits: tuple[float, float]
    linked: bool = False
    null: float | None = None
    source: Any = None
    interval_links: Sequence[str] | None = None


Recoding = Callable[[Array], Array]


@dataclass(frozen=True)
class Structure(ABC):
    """An association structure, as users write it. Subclass it, as a frozen dataclass, to add one.

    `code`, `slots`, `kernel` and `explain` are enough to fit, rank, compare, simulate and report it. The other
    methods say how it combines with other structures. `register` adds its codes and its candidates.

    Attributes
    ----------
    layer : int
        Superpositions nest by layer, the lowest outermost: N is 1, classes are 2, and chains are 3.
    setting : str
        Whom the parameters of a structure inside this one describe, such as "Within a class".
    heading : str
        What a summary calls its parameters.
    population_slots : tuple of str
        The slots that `population` reads.
    """

    layer: ClassVar[int] = 3
    setting: ClassVar[str] = ""
    heading: ClassVar[str] = "Association"
    population_slots: ClassVar[tuple[str, ...]] = ()

    @property
    @abstractmethod
    def code(self) -> str:
        """The short name, such as "L3"."""

    @property
    def name(self) -> str:
        """The name in a report, such as "3 latent classes"."""
        return self.code

    @property
    def formulas(self) -> dict[str, str]:
        """The covariates of each parameter that has any."""
        return {}

    @property
    def needs(self) -> Needs:
        """What the structure asks of the data."""
        return Needs(formulas=self.formulas)

    @property
    def conditional(self) -> bool:
        """Whether the regression describes only a part of the population."""
        return False

    @abstractmethod
    def slots(self, shape: Shape) -> list[Slot]:
        """Declare the parameters.

        Parameters
        ----------
        shape : Shape
            The levels, units and sizes of the data.

        Returns
        -------
        list of Slot
        """

    @abstractmethod
    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        """Build the distribution, or refuse data that do not suit it.

        Parameters
        ----------
        shape : Shape
            The levels, units and sizes of the data.
        inner : Kernel or None
            The rest of a superposition, if there is any.

        Returns
        -------
        Kernel
        """

    @abstractmethod
    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        """Say what a parameter's value means.

        Parameters
        ----------
        slot, tag : str
            The parameter's slot, and what stands in its brackets.
        value : float
            Its estimate.
        shape : Shape
            The levels, units and sizes of the data.

        Returns
        -------
        str
            One plain sentence.
        """

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., "Structure"]]:
        """List the codes that stand for this structure.

        Returns
        -------
        dict
            Regular expressions in lower case, each with a function from its groups to the structure.
        """
        return {re.escape(cls().code.lower()): cls}

    @classmethod
    def candidates(cls, shape: Shape) -> Iterator["Candidate"]:
        """List what `analyze` should consider, with this structure outermost.

        Parameters
        ----------
        shape : Shape
            The levels, units and sizes of the data.

        Yields
        ------
        Candidate
        """
        if shape.largest > 1:
            yield Candidate(cls())

    def on_odds_scale(self) -> "Structure":
        """Name the like structure on the odds scale, which puts no limit on the margins.

        Returns
        -------
        Structure
            This one, if it has no such version.
        """
        return self

    def adapted(self, shape: Shape) -> "Structure":
        """Settle the options that depend on the data.

        Parameters
        ----------
        shape : Shape
            The levels, units and sizes of the data.

        Returns
        -------
        Structure
        """
        return self

    def holds(self, inner: "Structure") -> bool:
        """Tell whether another structure may lie directly inside this one.

        Parameters
        ----------
        inner : Structure
            One of a deeper layer.

        Returns
        -------
        bool
        """
        return False

    def around(self, inner: str) -> str:
        """Write the code of a superposition.

        Parameters
        ----------
        inner : str
            The code of what lies inside this structure.

        Returns
        -------
        str
        """
        compact = re.fullmatch(r"[A-Z]\d*", self.code) and re.fullmatch(r"[A-Z][\w-]*", inner)
        return self.code + inner if compact else f"{self.code} + {inner}"

    def population(self, mu: Array, values: Values, susceptible: bool) -> Array:
        """Turn the regression's margins into those of the whole population.

        Parameters
        ----------
        mu : ndarray
            (f, q, n) the margins that the regression gives.
        values : dict of ndarray
            Those of `population_slots`.
        susceptible : bool
            Give the margins of the susceptible instead.

        Returns
        -------
        ndarray
            (f, q, n)
        """
        return mu

    def starts(self, shape: Shape) -> list[Values]:
        """List where searches begin.

        Parameters
        ----------
        shape : Shape
            The levels, units and sizes of the data.

        Returns
        -------
        list of dict
            Values (k,) by slot. A slot that is left out begins at its neutral value.
        """
        return [{}]

    def constant(self) -> Self:
        """Drop the covariates of the parameters.

        Returns
        -------
        Structure
        """
        changes: dict[str, Any] = dict.fromkeys(self.formulas)
        return replace(self, **changes)

    def special_case(self) -> "Structure | None":
        """Name a smaller structure, nested in this one, whose fit gives starts through `extend`.

        Returns
        -------
        Structure or None
        """
        return None

    def extend(self, values: Values, shape: Shape) -> list[Values]:
        """Make starts from the fit of the `special_case`.

        Parameters
        ----------
        values : dict of ndarray
            The special case's values.
        shape : Shape
            The levels, units and sizes of the data.

        Returns
        -------
        list of dict
            The first gives the same distribution.
        """
        return [values]

    def relabel(self, values: Values) -> Values | None:
        """Put the classes in their documented order.

        Parameters
        ----------
        values : dict of ndarray
            (k,) the values of each slot.

        Returns
        -------
        dict or None
            Values that give the same distribution, or None if they are in order already.
        """
        return None

    def contains(self, other: "Structure", shape: Shape) -> bool:
        """Tell whether a structure of the same layer is this one or a special case of it.

        Parameters
        ----------
        other : Structure
            Its covariates are compared by their columns, elsewhere.
        shape : Shape
            The levels, units and sizes of the data.

        Returns
        -------
        bool
        """
        return self.constant() == other.constant()

    def embedding(self, other: "Structure", slot: str, shape: Shape) -> Array | None:
        """Map the coefficients of a structure that this one `contains` to its own, where their tags differ.

        Parameters
        ----------
        other : Structure
            The smaller structure.
        slot : str
            A slot of both.
        shape : Shape
            The levels, units and sizes of the data.

        Returns
        -------
        ndarray or None
            A matrix with a row for each of this slot's values, or None if there is no linear map.
        """
        return None

    def imitates(self, other: "Structure", shape: Shape) -> bool:
        """Tell whether this structure can give every distribution of one in another layer.

        Parameters
        ----------
        other : Structure
            The structure of the other layer.
        shape : Shape
            The levels, units and sizes of the data.

        Returns
        -------
        bool
        """
        return False

    def degenerate(self, values: Values, shape: Shape) -> bool:
        """Tell whether a smaller model lies on an edge of this one, where chi-square does not apply.

        Parameters
        ----------
        values : dict of ndarray
            (k, m) the values that each slot of the smaller fit takes. It may lack this structure's slots.
        shape : Shape
            The levels, units and sizes of the data.

        Returns
        -------
        bool
        """
        return False

    def _spread(self, coefficients: Array, block: Block) -> tuple[Array, Array] | None:
        """The mean (s, q, n) and a root (s, s, q, n) of normal shifts of the predictors, if it adds any.

        `coefficients` are those of all its slots. It may read the designs of its `formulas`.
        """
        return None

    def _drawn(self, coefficients: Array, table: Table, rng: np.random.Generator) -> Array | None:
        """(s, table rows) a draw of those shifts, which rows of different clusters may share."""
        return None

    def _added_variances(self, smaller: "Association") -> int | None:
        """How many of its variances are 0 in an association within it, if that is all that lies on an edge."""
        return None

    def _recentred(self, shape: Shape) -> tuple["Structure", Recoding, Recoding] | None:
        """The same model with coefficients that are less correlated, and the maps there and back."""
        return None

    def _unbounded(self) -> tuple["Structure", Recoding] | None:
        """The same model with coefficients in which an optimum at an edge is an ordinary one, and the map back."""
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
    """Structures joined by ``+``, as in ``Necessary() + Markov()``.

    Parameters
    ----------
    parts : tuple of Structure
        The structures, which are put in order with the outermost first. None at all is independence.
    """

    parts: tuple[Structure, ...] = ()

    def __post_init__(self) -> None:
        parts = sorted((part for part in self.parts if part.code != "I"), key=lambda part: part.layer)
        object.__setattr__(self, "parts", tuple(parts))
        for i in range(1, len(parts)):
            if not parts[i - 1].holds(parts[i]):
                raise ModelError(
                    f"{parts[i - 1].code} and {parts[i].code} cannot be joined. Superpositions are "
                    "NL, NB, ND, NM, NM2, LM and NLM, their versions on the odds scale such as LM-odds, and N around a "
                    "full Gaussian or odds-ratio model."
                )

    def __add__(self, other: "Structure | Association") -> "Association":
        if not isinstance(other, Structure | Association):
            raise ModelError(f"Only structures such as jointcat.Latent() can be joined by +, not {other!r}.")
        return Association(self.parts + (other.parts if isinstance(other, Association) else (other,)))

    @property
    def code(self) -> str:
        """The short name, such as "NL"."""
        parts = [part for part in self.parts if part.layer >= 0]
        code = parts[-1].code if parts else "I"
        for part in reversed(parts[:-1]):
            code = part.around(code)
        return " + ".join([code, *(part.code for part in self.parts if part.layer < 0)])

    def adapted(self, shape: Shape) -> "Association":
        """Settle the options of each part that depend on the data.

        Parameters
        ----------
        shape : Shape
            The levels, units and sizes of the data.

        Returns
        -------
        Association
        """
        return Association(tuple(part.adapted(shape) for part in self.parts))

    @property
    def name(self) -> str:
        """Such as "susceptible subgroup + 2 latent classes"."""
        return " + ".join(part.name for part in self.parts) or "independence"

    def setting_of(self, part: Structure) -> str:
        """Say whom a part's parameters describe, where others lie around it.

        Parameters
        ----------
        part : Structure
            One of the parts.

        Returns
        -------
        str
            Such as "Within a class"; empty for the whole population.
        """
        return next((own.setting for own in self.parts[::-1] if own.layer < part.layer and own.setting), "")

    @property
    def linked(self) -> bool:
        """Whether it says how a cluster's responses go together. A model of dropout alone does not."""
        return any(part.layer > 0 for part in self.parts)

    @property
    def needs(self) -> Needs:
        """What the parts together ask of the data."""
        needs = Needs(counted=not self.parts)
        for part in self.parts:
            needs |= part.needs
        return needs


class Candidate(NamedTuple):
    """An association that `analyze` considers.

    Attributes
    ----------
    association : str or Structure
        A code or a structure.
    builds_on : tuple of str
        The codes of cheaper candidates, whose fits tell whether this one is worth its cost. It is considered
        only where all of them are.
    contains : tuple of str
        The codes of further candidates that are special cases of it. It is never the best without their being tried.
    """

    association: str | Structure
    builds_on: tuple[str, ...] = ()
    contains: tuple[str, ...] = ()


def _shown(value: object) -> str:
    return "function" if callable(value) or isinstance(value, Mapping) else str(value)
