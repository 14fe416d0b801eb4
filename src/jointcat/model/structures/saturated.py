"""The saturated structure: every dependence ratio of every order is free."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from math import comb
from typing import Any, ClassVar

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.specification import Needs
from jointcat.errors import LimitError, ModelError
from jointcat.model.kernel import Condition, Density, Kernel, Values, pick
from jointcat.model.kernels.cells import joint_cells, outer
from jointcat.model.shape import Shape
from jointcat.model.structure import Candidate, Slot, Structure
from jointcat.model.structures.latent import Latent
from jointcat.model.structures.markov import Markov, pair_levels, pair_tags
from jointcat.model.structures.necessary import Necessary
from jointcat.model.structures.propensity import Propensity

MAX_RATIOS = 400
MAX_PROFILES = 2**14
MAX_CELLS = 20_000_000
_SPECIAL_CASES = ("N-marginal", "N", "L3", "L", "D", "M2", "M", "M-odds", "M-odds-symmetric")
_MOST_TRIED = 30


@dataclass(frozen=True)
class Saturated(Structure):
    """`saturated`: every dependence ratio of every order is free.

    Parameters
    ----------
    symmetric : bool
        Share the ratios between permutations of the units (`saturated-symmetric`).
    tau : str, optional
        A formula of cluster-level covariates for every ratio.
    """

    symmetric: bool = False
    tau: str | None = None
    layer: ClassVar[int] = 4

    @property
    def code(self) -> str:
        return self._label("saturated-symmetric" if self.symmetric else "saturated", "symmetric")

    @property
    def name(self) -> str:
        return "free dependence ratios"

    @property
    def formulas(self) -> dict[str, str]:
        return self._given("tau")

    @property
    def needs(self) -> Needs:
        return Needs(positions=True, formulas=self.formulas)

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Structure]]:
        return {"saturated": cls, "saturated-symmetric": lambda: cls(symmetric=True)}

    @classmethod
    def candidates(cls, shape: Shape) -> Iterator[Candidate]:
        f, q = shape.f, shape.largest
        named = len(shape.units) == q if shape.units else (f, q) == (2, 2)
        if named and not shape.groups and 1 < q < 6 and f**q - q * (f - 1) - 1 <= _MOST_TRIED:
            yield Candidate(
                "saturated", ("L" if q > 2 else "M-odds" if f > 2 else "odds-ratio",), _SPECIAL_CASES
            )

    def on_odds_scale(self) -> Structure:
        return Markov(scale="odds", pattern="symmetric" if self.symmetric else "free")

    def contains(self, other: Structure, shape: Shape) -> bool:
        return isinstance(other, Saturated) and (other.symmetric or not self.symmetric)

    def embedding(self, other: Structure, slot: str, shape: Shape) -> Array | None:
        assert isinstance(other, Saturated)
        (tags, outer), (fewer, inner) = self._ratios(shape), other._ratios(shape)
        matrix = np.zeros((len(tags), len(fewer)))
        matrix[outer[outer >= 0], inner[outer >= 0]] = 1
        return matrix

    def imitates(self, other: Structure, shape: Shape) -> bool:
        # These have dependence ratios that are the same at any margins, and for any set of units.
        if other == Markov():
            return len(shape.positions) == 2 and (shape.f == 2 or not self.symmetric)
        if isinstance(other, Latent):
            return other.scale == "ratio" and not other.formulas
        return other in (Necessary(marginal=True), Propensity())

    def _ratios(self, shape: Shape) -> tuple[list[str], Array]:
        """The ratios' tags, and for each cell (f, ..., f) its ratio's position, or -1."""
        f, units = shape.f, shape.positions
        q = len(units)
        if shape.units is None and not self.symmetric and (f, q) != (2, 2):
            raise ModelError("The saturated ratios belong to named units: give unit= (--unit).")
        count = comb(q + f - 1, q) - f if self.symmetric else f**q - q * (f - 1) - 1
        if count > MAX_RATIOS or f**q > MAX_PROFILES or f**q * shape.distinct > MAX_CELLS:
            raise LimitError(
                f"saturated is too costly for {shape.distinct} distinct clusters of {q} units and {f} levels: "
                f"the limits are {MAX_RATIOS} ratios, {MAX_PROFILES:,} profiles and {MAX_CELLS:,} for "
                "profiles x clusters. Use L, M or gaussian."
            )
        tags = {}
        for cell in product(range(f), repeat=q):
            above = [(unit, shape.levels[a]) for unit, a in zip(units, cell, strict=True) if a]
            if len(above) < 2:
                continue
            if self.symmetric or q == 2:
                names = [shape.levels[a] for a in (sorted(cell) if self.symmetric else cell) if a]
            else:
                names = [unit if f == 2 else f"{unit}={level}" for unit, level in above]
            tags[cell] = "" if (f, q) == (2, 2) else ",".join(map(str, names))
        by_order = sorted(tags, key=lambda cell: (-cell.count(0), [a == 0 for a in cell]))
        place = {tag: i for i, tag in enumerate(dict.fromkeys(tags[cell] for cell in by_order))}
        index = np.full([f] * q, -1)
        for cell, tag in tags.items():
            index[cell] = place[tag]
        return list(place), index

    def slots(self, shape: Shape) -> list[Slot]:
        return [Slot("tau", self._ratios(shape)[0], 1, "log", (0, np.inf), null=1, source=self.tau)]

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        return _Table(self._ratios(shape)[1], shape.levels)

    def starts(self, shape: Shape) -> list[Values]:
        tags, index = self._ratios(shape)
        # Half of the clusters have all their units at one level, and half are independent.
        tau = np.full(len(tags), 0.5)
        for cell in zip(*np.nonzero(index >= 0), strict=True):
            if len(above := {a for a in cell if a}) == 1:
                tau[index[cell]] = 0.5 + 0.5 * shape.frequencies[above.pop()] ** (1 - np.count_nonzero(cell))
        return [{"tau": tau}, {}]

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        if len(shape.positions) == 2 and tag in pair_tags(shape):
            (a, b), (first, second) = map(shape.words.level, pair_levels(tag, shape)), shape.positions
            event = f"Level {a} at {first} with level {b} at {second}"
        elif self.symmetric:
            event = f"The combination of levels {tag} at as many given {shape.words.unit.many}"
        else:
            level = shape.words.level(shape.levels[1])
            event = f"Level {level} at all of {tag}" if shape.f == 2 else f"The combination {tag}"
        return f"{event} is {value:.3g} times as likely as under independence."


class _Table(Kernel):
    """All f^Q cells over the Q units of the data. A unit that a cluster lacks is held at level 0."""

    def __init__(self, index: Array, levels: tuple[Any, ...]) -> None:
        self.index, self.levels, self.width = index, levels, index.size / index.ndim / 2

    def _spread(self, array: Array, block: Block) -> list[Array]:
        """(f, q, n) by position to one (f, n) per unit."""
        k, i = np.nonzero(block.present)
        if block.unit.max() >= self.index.ndim:
            raise ModelError(f"The saturated fit describes clusters of {self.index.ndim} units at most.")
        grid = np.zeros((self.index.ndim, len(array), array.shape[2]))
        grid[:, 0] = 1
        grid[block.unit[k, i], :, i] = array[:, k, i].T
        return list(grid)

    def _cells(self, mu: Array, values: Values, block: Block) -> tuple[Array, Any]:
        tau = values["tau"][:, 0]
        excess = np.concatenate([tau - 1, np.zeros_like(tau[:1])])[self.index]
        return joint_cells(self._spread(mu, block), excess)

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        cells, vjp = self._cells(mu, values, block)
        agree, n = outer(self._spread(seen, block)), mu.shape[2]
        p = np.maximum((cells * agree).reshape(-1, n).sum(0), tol.UNDERFLOW)
        by_units, by_excess = vjp(agree / p)
        by_tau = np.zeros((len(values["tau"]) + 1, n))
        np.add.at(by_tau, self.index.ravel(), by_excess.reshape(-1, n))
        by_mu = np.take_along_axis(np.stack(by_units, axis=1), block.unit[None], axis=1)
        return Density(np.log(p), by_mu, {"tau": by_tau[:-1, None]})

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        cells = self._cells(mu, values, block)[0][..., None, :]
        return [Condition(cells, lambda i: f"P(profile {', '.join(str(self.levels[a]) for a in i)}) = 0")]

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        chosen = pick(self._cells(mu, values, block)[0].reshape(self.index.size, -1), rng)
        return np.take_along_axis(np.array(np.unravel_index(chosen, self.index.shape)), block.unit, axis=0)

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        affected = (np.indices(self.index.shape) >= level).sum(0).ravel()
        cells = self._cells(mu, values, block)[0].reshape(self.index.size, -1)
        result: Array = (affected == np.arange(mu.shape[1] + 1)[:, None]) @ cells
        return result
