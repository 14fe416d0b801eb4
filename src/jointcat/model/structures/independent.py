"""I: independent units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.model.kernel import Density, Kernel, Values, pick
from jointcat.model.kernels.mixture import product_counts, product_density
from jointcat.model.shape import Shape
from jointcat.model.structure import Candidate, Slot, Structure


@dataclass(frozen=True)
class Independent(Structure):
    """`I`: the units of a cluster are independent."""

    @property
    def code(self) -> str:
        return "I"

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Structure]]:
        return {"independen(?:t|ce)|i": cls}

    @classmethod
    def candidates(cls, shape: Shape) -> Iterator[Candidate]:
        yield Candidate("I")

    def slots(self, shape: Shape) -> list[Slot]:
        return []

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        return Product()

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        return f"The {shape.words.unit.many} of {shape.words.cluster.a} are independent."


class Product(Kernel):
    """P(y) = prod_k mu_k(y_k)."""

    _takes_counts = True

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        return Density(*product_density(mu, seen, block.columns.get("count")), {})

    def _coupling(self, mu: Array, values: Values, seen: Array, block: Block) -> tuple[Array, list[Array]]:
        return self.density(mu, values, seen, block).by_mu, []

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        return pick(mu, rng)

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        return product_counts(mu[level:].sum(0))
