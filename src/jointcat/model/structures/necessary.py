"""N: a necessary factor, without which every unit is at the lowest level."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.errors import ModelError
from jointcat.model.kernel import TINY, Condition, Density, Kernel, Values
from jointcat.model.kernels.mixture import combine, scaled, unscaled
from jointcat.model.shape import Shape
from jointcat.model.structure import Candidate, Slot, Structure
from jointcat.model.structures.independent import Product


@dataclass(frozen=True)
class Necessary(Structure):
    """`N`: only a share `nu` of clusters is susceptible, and the rest are at the lowest level throughout.

    Parameters
    ----------
    nu : str, optional
        A formula of cluster-level covariates for the share.
    marginal : bool
        Let the regression describe the whole population (`N-marginal`), and not the susceptible.

    Examples
    --------
    >>> import jointcat as jc
    >>> (jc.Necessary() + jc.Markov()).code
    'NM'
    """

    nu: str | None = None
    marginal: bool = False
    layer: ClassVar[int] = 1
    setting: ClassVar[str] = "Among the susceptible"
    population_slots: ClassVar[tuple[str, ...]] = ("nu",)

    @property
    def code(self) -> str:
        return self._label("N-marginal" if self.marginal else "N", "marginal")

    @property
    def name(self) -> str:
        return "susceptible subgroup"

    @property
    def formulas(self) -> dict[str, str]:
        return self._given("nu")

    @property
    def conditional(self) -> bool:
        return not self.marginal

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Structure]]:
        return {"n": cls, "n-marginal": lambda: cls(marginal=True)}

    @classmethod
    def candidates(cls, shape: Shape) -> Iterator[Candidate]:
        # Exchangeable binary units have one ratio for each order from 2 to q, and so q - 1 parameters to spend.
        chain = "odds-ratio" if shape.f == 2 else "M-odds"
        fewest_units = {"I": 2, "M": 3, chain: 3} | dict.fromkeys(["L", "L-odds", "D", "M2", "LM"], 4)
        for inner, fewest in fewest_units.items():
            if shape.largest >= fewest:
                yield Candidate(f"N + {inner}", () if inner == "I" else (inner, "N"))

    def population(self, mu: Array, values: Values, susceptible: bool) -> Array:
        if susceptible != self.marginal:
            return mu
        factor = 1 / values["nu"][0] if susceptible else values["nu"][0]
        return np.concatenate([mu[:1] + (1 - factor) * mu[1:].sum(0), factor * mu[1:]])

    def degenerate(self, values: Values, shape: Shape) -> bool:
        return "nu" not in values

    def holds(self, inner: Structure) -> bool:
        return inner.layer in (2, 3)

    def slots(self, shape: Shape) -> list[Slot]:
        return [Slot("nu", [""], 1, "logit", (0, 1), source=self.nu)]

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        if inner and inner.composite:
            raise ModelError("N needs a full likelihood inside it, and this Gaussian model is pairwise.")
        return _Necessary(inner or Product(), self.marginal, shape)

    def starts(self, shape: Shape) -> list[Values]:
        affected = 1 - shape.frequencies[0]
        return [{"nu": np.array([affected + part * (1 - affected)])} for part in (0.75, 0.25)]

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        words = shape.words
        return (
            f"{value:.1%} of {words.cluster.many} are susceptible; in the rest every {words.unit.one} is at level "
            f"{words.level(shape.levels[0])}."
        )


def _inflation(mu: Array, values: Values) -> Array:
    """(1, f - 1, 1, 1 or n) what turns the population's margins into those of the susceptible."""
    return np.repeat(1 / values["nu"], len(mu) - 1, axis=0)[None]


class _Necessary(Kernel):
    """P(y) = nu inner(y) + (1 - nu) [y is all 0]."""

    def __init__(self, inner: Kernel, marginal: bool, shape: Shape) -> None:
        self.inner, self.marginal, self.lowest = inner, marginal, shape.levels[0]
        self.width, self.nodes, self.error = inner.width, inner.nodes, inner.error
        self._takes_counts = inner._takes_counts

    def _susceptible(self, mu: Array, values: Values) -> Array:
        return scaled(mu, _inflation(mu, values))[0] if self.marginal else mu

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        inner = self.inner.density(self._susceptible(mu, values), values, seen, block)
        nu = values["nu"][0, 0]
        clear = seen[0].all(0)
        immune = np.maximum(1 - nu, TINY)
        terms = np.stack([np.log(nu) + inner.logp, np.where(clear, np.log(immune), -np.inf)])
        logp, share = combine(terms, np.stack([np.zeros(len(nu), bool), nu >= 1]))
        by_nu, by_mu = share[0] / nu - share[1] / immune, share[0] * inner.by_mu
        if self.marginal:
            by_mu, by_s = unscaled(by_mu[None], mu, _inflation(mu, values))
            by_nu -= by_s.sum((0, 1, 2)) / nu**2
        by_values = {name: share[0] * by for name, by in inner.by_values.items()}
        return Density(logp, by_mu, by_values | {"nu": by_nu[None, None]})

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        susceptible = self._susceptible(mu, values)
        own = Condition(susceptible[0], lambda _: f"P(level {self.lowest} | susceptible) = 0")
        inner = self.inner.conditions(susceptible, values, block)
        return [own, *inner] if self.marginal else inner

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        y = self.inner.draw(self._susceptible(mu, values), values, block, rng)
        result: Array = y * (rng.random(y.shape[1]) < values["nu"][0])
        return result

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        nu = values["nu"][0, 0]
        counts: Array = nu * self.inner.counts(self._susceptible(mu, values), values, block, level)
        counts[0] += 1 - nu
        return counts

    def class_margins(self, mu: Array, values: Values) -> dict[str, tuple[Array, Array]]:
        nu, susceptible = values["nu"][0, 0], self._susceptible(mu, values)
        inner = self.inner.class_margins(susceptible, values) or {"susceptible": (np.ones(1), susceptible)}
        immune = np.zeros_like(mu)
        immune[0] = 1
        return {name: (nu * w, p) for name, (w, p) in inner.items()} | {"not susceptible": (1 - nu, immune)}

    def class_log_joint(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        nu, susceptible = values["nu"][0, 0], self._susceptible(mu, values)
        inner = np.log(nu) + self.inner.class_log_joint(susceptible, values, seen, block)
        return np.vstack([inner, np.where(seen[0].all(0), np.log(1 - nu), -np.inf)])
