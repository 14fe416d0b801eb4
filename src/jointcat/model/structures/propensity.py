"""B and D: a continuous class P ~ Dirichlet(xi), with p_k(a) = mu_k(a) P_a / E P_a above the baseline."""

from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import ClassVar

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.errors import LimitError, ModelError
from jointcat.model.kernels.cells import joint_cells
from jointcat.model.kernels.mixture import Mixture, Pull, applied, baseline
from jointcat.model.structure import Condition, Kernel, Shape, Slot, Structure, Values

MAX_WORK = 20_000_000
"""Quadrature nodes times units times distinct clusters."""
MAX_NODES = 5000
MOST_PROFILES_CHECKED = 1024
_STEP = 1e-30


@dataclass(frozen=True)
class Propensity(Structure):
    """`B` (two levels) or `D`: each cluster has its own Beta or Dirichlet propensities.

    `xi` takes a formula of cluster-level covariates.
    """

    xi: str | None = None
    letter: str = field(default="D", compare=False, repr=False, kw_only=True)
    layer: ClassVar[int] = 2

    @property
    def code(self) -> str:
        return self._label(self.letter, "letter")

    @property
    def formulas(self) -> dict[str, str]:
        return self._given("xi")

    def slots(self, shape: Shape) -> list[Slot]:
        tags = [str(level) for level in shape.levels]
        # Only at so large a cap is independence valid for every margin, to rounding error.
        return [Slot("xi", tags, 1e30, "log", (1e-6, 1e30), linked=True, source=self.xi)]

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        if self.letter == "B" and shape.f > 2:
            raise ModelError(f"B is for two levels, and the response has {shape.f}. Use D.")
        nodes = (shape.largest // 2 + 1) ** (shape.f - 1)
        if nodes > MAX_NODES or nodes * shape.largest * shape.distinct > MAX_WORK:
            raise LimitError(
                f"{self.letter} is too costly for {shape.distinct} distinct clusters of {shape.largest} units "
                f"and {shape.f} levels: the limits are {MAX_NODES:,} quadrature nodes and {MAX_WORK:,} for "
                "nodes x units x clusters. Use L, L3 or gaussian."
            )
        return _Propensity(shape, nodes)

    def starts(self, shape: Shape) -> list[Values]:
        even = np.ones(shape.f)
        return [{"xi": xi} for xi in (even, 2 * shape.frequencies, np.r_[0.3, 2 * even[1:]], 10 * even)]

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        return (
            f"The weight of level {tag} in a cluster's propensities is {value:.3g}; the smaller the weights, "
            "the more clusters differ."
        )


class _Propensity(Mixture):
    """The integrand is a polynomial of degree q, so q // 2 + 1 Gauss-Jacobi nodes per axis are exact."""

    def __init__(self, shape: Shape, nodes: int) -> None:
        self.shape, self.width = shape, nodes / 2

    def classes(self, values: Values, q: int) -> tuple[Array, Array, Pull]:
        xi = values["xi"][:, 0]
        # One imaginary step per xi gives the nodes' derivatives to rounding error.
        stepped = xi[:, None] * (1 + 1j * _STEP * np.eye(len(xi))[:, :, None])
        log_weight, s = _dirichlet_nodes(stepped, max(q, self.shape.largest) // 2 + 1)

        def pull(by_log_weight: Array, by_s: Array) -> Values:
            by_log_xi = applied(log_weight.imag.swapaxes(0, 1)[:, :, None], by_log_weight[:, None])
            slopes = np.moveaxis(s.imag, 2, 0).reshape(len(xi), -1, 1, xi.shape[1])
            by_log_xi += applied(slopes, by_s.reshape(-1, *by_s.shape[2:]))
            return {"xi": by_log_xi / _STEP / xi[:, None]}

        return log_weight[:, 0].real, s[:, :, :1].real, pull

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        f, q, _ = mu.shape
        levels, largest = self.shape.levels, max(q, self.shape.largest)
        if f == 2:
            # Necessary and sufficient; docs/models.md has the proof.
            low, high = values["xi"]
            others = block.present.sum(0) - 1
            excess = low * others / (high * (low + high + others))
            text = f"P(level {levels[0]} | every other unit is at level {levels[1]}) = 0"
            return [Condition(mu[0] - mu[1] * excess, lambda _: text)]
        if f**largest > MOST_PROFILES_CHECKED:
            s = _dirichlet_nodes(values["xi"], largest // 2 + 1)[1]
            text = (
                f"P(level {levels[0]}) = 0 at a quadrature node (a sufficient condition, imposed because "
                "the profiles are too many to check)"
            )
            return [Condition(baseline(mu, s), lambda _: text)]
        cells = joint_cells(list(mu.swapaxes(0, 1)), _excess(values["xi"][:, 0], q))[0][..., None, :]
        return [Condition(cells, lambda i: f"P(profile {', '.join(str(levels[a]) for a in i)}) = 0")]


def _excess(xi: Array, q: int) -> Array:
    """(f, ..., f, 1 or n) each cell's dependence ratio less 1, from the Dirichlet's moments."""
    counts = _level_counts(len(xi), q)
    # The ratio is prod_a r(xi_a, n_a) / r(sum xi, sum n), where r(x, n) = (x)_n / x^n.
    sizes = np.concatenate([xi.sum(0)[None], xi[1:]])
    logs = np.cumsum(np.log1p(np.r_[0, :q][:, None, None] / sizes), axis=0)
    above = logs[counts[1:], np.arange(1, len(xi))[:, None]].sum(0)
    result: Array = np.expm1(above - logs[q - counts[0], 0]).reshape(*[len(xi)] * q, -1)
    return result


@cache
def _level_counts(f: int, q: int) -> Array:
    """(f, f^q) how often each level occurs in each profile."""
    result: Array = (np.indices([f] * q).reshape(q, -1) == np.arange(f)[:, None, None]).sum(1)
    return result


def _dirichlet_nodes(xi: Array, m: int) -> tuple[Array, Array]:
    """log w (C, ...) and P_a / E P_a (C, f - 1, ...) by stick breaking, for xi (f, ...)."""
    # Level 0 takes what is left of the stick.
    rest = np.cumsum(np.concatenate([xi[:1], xi[:1:-1]]), axis=0)[::-1]
    # Find the smaller part of each break, as 1 less the larger would lose all its digits.
    flip = xi[1:].real > rest.real
    small, log_weights = _beta_nodes(np.where(flip, rest, xi[1:]), np.where(flip, xi[1:], rest), m)
    taken, left = np.where(flip, 1 - small, small), np.where(flip, small, 1 - small)
    axes = np.arange(len(xi) - 1)
    index = np.array(list(product(range(m), repeat=len(axes))))
    share = taken[index, axes]
    share[:, 1:] *= np.cumprod(left[index, axes][:, :-1], axis=1)
    return log_weights[index, axes].sum(1), share * xi.sum(0) / xi[1:]


def _beta_nodes(a: Array, b: Array, m: int) -> tuple[Array, Array]:
    """Nodes and log weights (m, ...) of Gauss's rule for Beta(a, b)."""
    j = np.arange(1.0, m + 1).reshape(-1, *[1] * a.ndim)
    total = a + b
    # The continued fraction of the moments gives the recurrence without cancellation.
    even = j * (b + (j - 1)) / ((total + (2 * j - 2)) * (total + (2 * j - 1)))
    odd = (a + j) * (total + (j - 1)) / ((total + (2 * j - 1)) * (total + 2 * j))
    odd = np.concatenate([(a / total)[None], odd[:-1]])
    centre = np.concatenate([odd[:1], odd[1:] + even[:-1]])
    # About the mean, so that the nodes of a narrow distribution keep their distances.
    mean, centre, spread = centre[0], centre - centre[0], np.sqrt(odd * even)

    matrix = np.zeros((*a.shape, m, m), centre.dtype)
    i = np.arange(m)
    matrix[..., i, i] = np.moveaxis(centre, 0, -1)
    matrix[..., i[1:], i[:-1]] = matrix[..., i[:-1], i[1:]] = np.moveaxis(spread[:-1], 0, -1)
    roots, vectors = np.linalg.eigh(np.nan_to_num(matrix.real))
    if np.iscomplexobj(matrix):
        roots = roots + 1j * (vectors * (matrix.imag @ vectors)).sum(-2)
    x = np.moveaxis(roots, -1, 0)

    # Eigenvectors lose the smallest weights, which large clusters need: use 1 / sum_j p_j(x)^2.
    before, now, squares, log_scale = np.zeros_like(x), np.ones_like(x), np.ones_like(x), np.zeros(x.shape)
    for k in range(m - 1):
        before, now = now, ((x - centre[k]) * now - spread[k - 1] * before) / spread[k]
        squares += now * now
        if k % 16 == 15:
            size = np.sqrt(squares.real)
            before, now, squares = before / size, now / size, squares / size**2
            log_scale += 2 * np.log(size)
    return mean + x, -np.log(squares) - log_scale
