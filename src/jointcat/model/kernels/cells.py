"""The joint cells of a few units from their margins and dependence ratios, by Möbius inversion."""

from collections.abc import Callable, Sequence

import numpy as np

from jointcat.arrays import Array


def joint_cells(
    margins: Sequence[Array], excess: Array
) -> tuple[Array, Callable[[Array], tuple[list[Array], Array]]]:
    """Cells (f, ..., f, *batch) of m units, and the way back to derivatives by the margins and the excess.

    Each margin is (f, *batch). `excess` (f, ..., f, *batch) is the dependence ratio less 1 of the units whose
    index is above 0. Working with the excess keeps independence exact.
    """
    m = len(margins)
    moments = [np.concatenate([np.ones_like(mu[:1]), mu[1:]]) for mu in margins]
    products = outer(moments)
    cells = excess * products
    for axis in range(m):
        view = cells.swapaxes(axis, 0)
        view[0] -= view[1:].sum(0)
    cells += outer(margins)

    def vjp(by_cells: Array) -> tuple[list[Array], Array]:
        by_moment = by_cells.copy()
        for axis in range(m):
            view = by_moment.swapaxes(axis, 0)
            view[1:] -= view[0]
        by_margins = _others(by_cells, margins)
        for total, part in zip(by_margins, _others(by_moment * excess, moments), strict=True):
            total[1:] += part[1:]
        return by_margins, by_moment * products

    return cells, vjp


def outer(factors: Sequence[Array]) -> Array:
    """(f, ..., f, *batch) from factors (f, *batch)."""
    result = factors[0]
    for axis, factor in enumerate(factors[1:], 1):
        result = result[(*[slice(None)] * axis, None)] * factor
    return result


def _others(table: Array, factors: Sequence[Array]) -> list[Array]:
    """For each axis, the table summed against the factors of all the other axes."""
    if len(factors) == 1:
        return [table]
    rest = outer(factors[1:])
    size = len(table) ** (len(factors) - 1)
    batch = factors[0].shape[1:]
    first = np.einsum("ar...,r...->a...", table.reshape(len(table), size, *batch), rest.reshape(size, *batch))
    return [first, *_others(np.einsum("a...,a...->...", table, factors[0]), factors[1:])]
