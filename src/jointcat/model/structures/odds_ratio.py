"""One global odds ratio between neighbouring units: Dale's model for pairs, and a chain beyond."""

from dataclasses import dataclass

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.specification import Needs
from jointcat.model.kernels.chain import CellPull, Chain
from jointcat.model.structure import Kernel, Shape, Slot, Structure, Values


@dataclass(frozen=True)
class OddsRatio(Structure):
    """`odds-ratio`: Plackett's distribution joins the cumulative margins of neighbouring units.

    `odds_ratio` takes a formula of cluster-level covariates.
    """

    odds_ratio: str | None = None

    @property
    def code(self) -> str:
        return self._label("odds-ratio")

    @property
    def formulas(self) -> dict[str, str]:
        return self._given("odds_ratio")

    @property
    def needs(self) -> Needs:
        return Needs(chain=True, ordinal=True, formulas=self.formulas)

    def slots(self, shape: Shape) -> list[Slot]:
        return [
            Slot("odds_ratio", [""], 1, "log", (1e-10, 1e10), linked=True, null=1, source=self.odds_ratio)
        ]

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        return _Plackett(shape.f)

    def starts(self, shape: Shape) -> list[Values]:
        return [{"odds_ratio": np.array([5.0])}]

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        other = "the other unit" if shape.largest == 2 else "the unit before it"
        event = f"at level {shape.levels[1]}" if shape.f == 2 else "above a given level"
        return (
            f"The odds that a unit is {event} are {value:.3g} times as high if {other} is than if it is not."
        )


class _Plackett(Chain):
    """P(both at or below their cuts) = u v + d, where k d^2 - (1 + k t) d + k m = 0.

    Here k is the odds ratio less 1, t = u (1 - v) + v (1 - u) and m = u (1 - u) v (1 - v). The root below
    never divides by k, and keeps its digits in every tail.
    """

    def __init__(self, f: int) -> None:
        self.width = f * f / 2

    def cells(self, mu: Array, values: Values, block: Block) -> tuple[Array, CellPull]:
        f, q, n = mu.shape
        below, above = np.cumsum(mu[:-1], axis=0), np.cumsum(mu[:0:-1], axis=0)[::-1]
        u, u1, v, v1 = below[:, None, :-1], above[:, None, :-1], below[None, :, 1:], above[None, :, 1:]
        k = values["odds_ratio"][0] - 1
        one, other = u * v1, u1 * v
        t, m = one + other, one * other
        root = np.sqrt(np.maximum(1 + 2 * k * t + (k * (one - other)) ** 2, 1e-30))
        d = 2 * k * m / (1 + k * t + root)
        grid = np.zeros((f + 1, f + 1, q - 1, n))
        grid[1:-1, 1:-1] = d
        cells = np.diff(np.diff(grid, axis=0), axis=1) + mu[:, None, :-1] * mu[None, :, 1:]

        def pull(by_cells: Array) -> tuple[Array, Values]:
            by_d = np.diff(np.diff(by_cells, axis=0), axis=1) / root
            by_k = (by_d * (one - d) * (other - d)).sum((0, 1, 2))
            by_one, by_other = by_d * k * (other - d), by_d * k * (one - d)
            by_below, by_above, by_mu = np.zeros_like(below), np.zeros_like(below), np.zeros_like(mu)
            by_below[:, :-1], by_above[:, :-1] = (by_one * v1).sum(1), (by_other * v).sum(1)
            by_below[:, 1:] += (by_other * u1).sum(0)
            by_above[:, 1:] += (by_one * u).sum(0)
            by_mu[:-1] = np.cumsum(by_below[::-1], axis=0)[::-1]
            by_mu[1:] += np.cumsum(by_above, axis=0)
            by_mu[:, :-1] += np.einsum("abqn,bqn->aqn", by_cells, mu[:, 1:])
            by_mu[:, 1:] += np.einsum("abqn,aqn->bqn", by_cells, mu[:, :-1])
            return by_mu, {"odds_ratio": by_k[None, None]}

        return cells, pull
