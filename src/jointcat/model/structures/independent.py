"""I: independent units."""

from dataclasses import dataclass

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.model.kernels.mixture import product_counts
from jointcat.model.structure import Density, Kernel, Shape, Slot, Structure, Values, pick


@dataclass(frozen=True)
class Independent(Structure):
    """`I`: the units of a cluster are independent."""

    @property
    def code(self) -> str:
        return "I"

    def slots(self, shape: Shape) -> list[Slot]:
        return []

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        return Product()

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        return "The units of a cluster are independent."


class Product(Kernel):
    """P(y) = prod_k mu_k(y_k)."""

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        factor = np.maximum((mu * seen).sum(0), 1e-300)
        return Density(np.log(factor).sum(0), seen / factor, {})

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        return pick(mu, rng)

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        return product_counts(mu[level:].sum(0))
