"""B and D: a continuous class P ~ Dirichlet(xi), with p_k(a) = mu_k(a) P_a / E P_a above the baseline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.errors import LimitError, ModelError
from jointcat.model.kernel import Condition, Kernel, Values
from jointcat.model.kernels.cells import joint_cells
from jointcat.model.kernels.dirichlet import dirichlet_excess, dirichlet_nodes
from jointcat.model.kernels.mixture import Mixture, Vjp, applied, baseline
from jointcat.model.shape import Shape
from jointcat.model.structure import Candidate, Slot, Structure
from jointcat.model.structures.latent import Latent

MAX_WORK = 20_000_000
"""Quadrature nodes times units times distinct clusters."""
MAX_NODES = 5000
MAX_RULE = 4_000_000
"""The work of finding the nodes: the square of their number on one axis, for each distinct xi."""
MOST_PROFILES_CHECKED = 1024
_STEP = 1e-30


@dataclass(frozen=True)
class Propensity(Structure):
    """`B` (two levels) or `D`: each cluster has its own Beta or Dirichlet propensities.

    Parameters
    ----------
    xi : str, optional
        A formula of cluster-level covariates for the distribution's weights.
    letter : {"D", "B"}
        "B" refuses more than two levels. A fit of two levels is always called B.
    """

    xi: str | None = None
    letter: Literal["D", "B"] = field(default="D", compare=False, repr=False, kw_only=True)
    layer: ClassVar[int] = 2

    @property
    def code(self) -> str:
        return self._label(self.letter, "letter")

    @property
    def name(self) -> str:
        return "continuous propensity"

    @property
    def formulas(self) -> dict[str, str]:
        return self._given("xi")

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Structure]]:
        return {"b": lambda: cls(letter="B"), "d": cls}

    @classmethod
    def candidates(cls, shape: Shape) -> Iterator[Candidate]:
        if shape.largest > 2:
            yield Candidate("D", ("L",))
        elif shape.largest == 2 and shape.f > 2:
            yield Candidate("D", ("N",))

    def on_odds_scale(self) -> Structure:
        return Latent(scale="odds")

    def adapted(self, shape: Shape) -> Structure:
        return replace(self, letter="B") if shape.f == 2 else self

    def degenerate(self, values: Values, shape: Shape) -> bool:
        return "xi" not in values

    def slots(self, shape: Shape) -> list[Slot]:
        tags = [str(level) for level in shape.levels]
        # Only at so large a cap is independence valid for every margin, to rounding error.
        return [Slot("xi", tags, 1e30, "log", (1e-6, 1e30), linked=True, source=self.xi)]

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        if self.letter == "B" and shape.f > 2:
            raise ModelError(f"B is for two levels, and the response has {shape.f}. Use D.")
        axis = shape.largest // 2 + 1
        nodes, rule = axis ** (shape.f - 1), axis**2 * (2 * shape.distinct if self.xi else 1)
        if nodes > MAX_NODES or nodes * shape.largest * shape.distinct > MAX_WORK or rule > MAX_RULE:
            raise LimitError(
                f"{self.letter} is too costly for {shape.distinct} distinct clusters of {shape.largest} units "
                f"and {shape.f} levels: the limits are {MAX_NODES:,} quadrature nodes, {MAX_WORK:,} for "
                f"nodes x units x clusters, and {MAX_RULE:,} for (units / 2)^2, times twice the clusters if xi "
                "has covariates. Use L, L3 or gaussian."
            )
        return _Propensity(shape, nodes)

    def starts(self, shape: Shape) -> list[Values]:
        even = np.ones(shape.f)
        return [{"xi": xi} for xi in (even, 2 * shape.frequencies, np.r_[0.3, 2 * even[1:]], 10 * even)]

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        return (
            f"The weight of level {shape.words.level(tag)} in {shape.words.cluster.a}'s propensities is {value:.3g}; "
            f"the smaller the weights, the more {shape.words.cluster.many} differ."
        )


def _stepped_nodes(xi: Array, m: int) -> tuple[Array, Array]:
    """One imaginary step per xi gives the nodes' derivatives to rounding error."""
    return dirichlet_nodes(xi[:, None] * (1 + 1j * _STEP * np.eye(len(xi))[:, :, None]), m)


@lru_cache(maxsize=2)
def _shared_nodes(xi: tuple[float, ...], m: int) -> tuple[Array, Array]:
    """Without covariates, one rule serves every block of a pass."""
    return _stepped_nodes(np.array(xi)[:, None], m)


class _Propensity(Mixture):
    """The integrand is a polynomial of degree q, so q // 2 + 1 Gauss-Jacobi nodes per axis are exact."""

    def __init__(self, shape: Shape, nodes: int) -> None:
        self.shape, self.width = shape, nodes / 2
        self._takes_counts = shape.f == 2  # with more levels, the conditions list each unit

    def classes(self, values: Values, q: int) -> tuple[Array, Array, Vjp]:
        xi, m = values["xi"][:, 0], max(q, self.shape.largest) // 2 + 1
        log_weight, s = _shared_nodes(tuple(xi[:, 0]), m) if xi.shape[1] == 1 else _stepped_nodes(xi, m)

        def vjp(by_log_weight: Array, by_s: Array) -> Values:
            by_log_xi = applied(log_weight.imag.swapaxes(0, 1)[:, :, None], by_log_weight[:, None])
            slopes = np.moveaxis(s.imag, 2, 0).reshape(len(xi), -1, 1, xi.shape[1])
            by_log_xi += applied(slopes, by_s.reshape(-1, *by_s.shape[2:]))
            return {"xi": by_log_xi / _STEP / xi[:, None]}

        return log_weight[:, 0].real, s[:, :, :1].real, vjp

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        f, q, _ = mu.shape
        levels, largest = self.shape.levels, max(q, self.shape.largest)
        if f == 2:
            # Necessary and sufficient; docs/models.md has the proof.
            low, high = values["xi"]
            others = block.count.sum(0) - 1
            excess = low * others / (high * (low + high + others))
            text = f"P(level {levels[0]} | every other unit is at level {levels[1]}) = 0"
            return [Condition(mu[0] - mu[1] * excess, lambda _: text)]
        if f**largest > MOST_PROFILES_CHECKED:
            s = dirichlet_nodes(values["xi"], largest // 2 + 1)[1]
            text = (
                f"P(level {levels[0]}) = 0 at a quadrature node (a sufficient condition, imposed because "
                "the profiles are too many to check)"
            )
            return [Condition(baseline(mu, s), lambda _: text)]
        cells = joint_cells(list(mu.swapaxes(0, 1)), dirichlet_excess(values["xi"][:, 0], q))[0][..., None, :]
        return [Condition(cells, lambda i: f"P(profile {', '.join(str(levels[a]) for a in i)}) = 0")]
