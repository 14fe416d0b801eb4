"""Plackett's table: one odds ratio at every pair of cuts of two ordered margins."""

from collections.abc import Callable

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array, running_sums, tails


def plackett_cells(
    first: Array, second: Array, odds_ratio: Array
) -> tuple[Array, Callable[[Array], tuple[Array, Array, Array]]]:
    """Cells (f, f, ...) from two margins (f, ...), and the vector-Jacobian product to all three arguments.

    P(both at or below their cuts) = u v + d, where k d^2 - (1 + k t) d + k m = 0. Here k is the odds ratio less 1,
    t = u (1 - v) + v (1 - u) and m = u (1 - u) v (1 - v). The root below never divides by k, and keeps its digits
    in every tail.
    """
    (u, u1), (v, v1) = tails(first), tails(second)
    k, one, other = odds_ratio - 1, u[:, None] * v1, u1[:, None] * v
    t, m = one + other, one * other
    root = np.sqrt(np.maximum(1 + 2 * k * t + (k * (one - other)) ** 2, tol.ALMOST_ZERO))
    d = 2 * k * m / (1 + k * t + root)
    grid = np.zeros((len(first) + 1, len(first) + 1, *d.shape[2:]))
    grid[1:-1, 1:-1] = d
    cells = np.diff(np.diff(grid, axis=0), axis=1) + first[:, None] * second

    def vjp(by_cells: Array) -> tuple[Array, Array, Array]:
        by_d = np.diff(np.diff(by_cells, axis=0), axis=1) / root
        by_k = (by_d * (one - d) * (other - d)).sum((0, 1))
        by_one, by_other = by_d * k * (other - d), by_d * k * (one - d)
        by_first = _by_levels((by_one * v1).sum(1), (by_other * v).sum(1))
        by_second = _by_levels((by_other * u1[:, None]).sum(0), (by_one * u[:, None]).sum(0))
        by_first += np.einsum("ab...,b...->a...", by_cells, second)
        by_second += np.einsum("ab...,a...->b...", by_cells, first)
        return by_first, by_second, by_k

    return cells, vjp


def _by_levels(by_below: Array, by_above: Array) -> Array:
    by_mu = np.zeros((len(by_below) + 1, *by_below.shape[1:]))
    by_mu[:-1] = running_sums(by_below[::-1])[::-1]
    by_mu[1:] += running_sums(by_above)
    return by_mu
