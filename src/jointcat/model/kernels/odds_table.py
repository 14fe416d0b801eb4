"""The one table p(a, b) = u_a v_b psi(a, b) that has given margins and odds ratios.

Tables are (R, C, ...), with any number of them along the last axes. Every cell keeps its relative accuracy:
the linear solves never subtract, and the largest column takes up all the rounding.
"""

from collections.abc import Callable

import numpy as np

from jointcat.arrays import Array

_SETTLED = 1e-7
"""A Newton step this short leaves an error of about its square."""
_MOST_STEPS = 200
_LONGEST = 6.0

TableVjp = Callable[[Array], tuple[Array, Array, Array]]
"""From the derivative by the cells to those by the rows' margin, the columns' margin and log psi."""


def odds_table(rows: Array, columns: Array, psi: Array) -> tuple[Array, TableVjp]:
    """The cells from positive margins (R, ...) and (C, ...), which each sum to 1, and psi (R, C, ...)."""
    if len(rows) < len(columns):
        cells, transposed = odds_table(columns, rows, psi.swapaxes(0, 1))

        def turned(by_cells: Array) -> tuple[Array, Array, Array]:
            by_columns, by_rows, by_log_psi = transposed(by_cells.swapaxes(0, 1))
            return by_rows, by_columns, by_log_psi.swapaxes(0, 1)

        return cells.swapaxes(0, 1), turned

    given = _two_by_two(rows, columns, psi) if len(rows) == 2 else _newton(rows, columns, psi)
    cells = given * rows[:, None]

    def vjp(by_cells: Array) -> tuple[Array, Array, Array]:
        # A change of margins moves log p by a row and a column effect: fit those by weighted least squares.
        by_rows = np.einsum("ab...,ab...->a...", given, by_cells)
        centred = by_cells - by_rows[:, None]
        by_columns = _solve(cells, given, np.einsum("ab...,ab...->b...", cells, centred), columns)
        shift = np.einsum("ab...,b...->a...", given, by_columns)
        centred -= by_columns
        centred += shift[:, None]
        return by_rows - shift, by_columns, np.multiply(centred, cells, out=centred)

    return cells, vjp


def _two_by_two(rows: Array, columns: Array, psi: Array) -> Array:
    """P(column | row). The first row's odds t solve c0 ratio t^2 + b t = c1, by whichever form does not cancel."""
    (r0, r1), (c0, c1), ratio = rows, columns, psi[0, 0] * psi[1, 1] / (psi[0, 1] * psi[1, 0])
    b = r0 * c0 - r1 * c1 + ratio * (r1 * c0 - r0 * c1)
    half = (np.abs(b) + np.sqrt(b * b + 4 * ratio * c0 * c1)) / 2
    odds = np.where(b > 0, c1 / half, half / (ratio * c0))
    given = np.empty((2, 2, *odds.shape))
    for row, own in zip(given, (odds, ratio * odds), strict=True):
        np.divide(1, 1 + own, out=row[0])
        np.multiply(own, row[0], out=row[1])
    return given


def _newton(rows: Array, columns: Array, psi: Array) -> Array:
    """P(column | row), by Newton's method on log v. A table leaves the iteration once it has settled."""
    batch = np.broadcast_shapes(rows.shape[1:], columns.shape[1:], psi.shape[2:])
    r, c = (np.broadcast_to(x, (len(x), *batch)).reshape(len(x), -1) for x in (rows, columns))
    given = _normalised(np.broadcast_to(psi, (len(r), len(c), *batch)).reshape(len(r), len(c), -1) * c)
    result, todo = given, np.arange(r.shape[1])
    reach, last = np.full(len(todo), _LONGEST), np.zeros_like(c)
    for _ in range(_MOST_STEPS):
        # A sweep of proportional fitting is slow but sure, and puts the rare columns in their place.
        given = _normalised(given * (c / np.einsum("abn,an->bn", given, r)))
        cells = given * r[:, None]
        sums = cells.sum(0)
        error = np.log(c / sums)
        error[np.abs(error) < 1e-15] = (
            0  # between columns that are barely linked, rounding would ask for a long step
        )
        step = _solve(cells, given, sums * error, c)
        # A step that turns back has overshot, so the next may go only half as far.
        reach = np.where((step * last).sum(0) < 0, np.minimum(reach, np.abs(last).max(0)) / 2, reach * 1.2)
        length = np.abs(step).max(0)
        last = step * (np.minimum(reach, _LONGEST) / np.maximum(length, np.minimum(reach, _LONGEST)))
        given = _normalised(given * np.exp(last))
        moving = length > _SETTLED
        if 4 * moving.sum() < 3 * len(moving):
            result[..., todo] = given
            given, r, c, last, reach, todo = (x[..., moving] for x in (given, r, c, last, reach, todo))
        if not len(todo):
            break
    result[..., todo] = given
    return result.reshape(*result.shape[:2], *batch)


def _normalised(table: Array) -> Array:
    table /= table.sum(1, keepdims=True)
    return table


def _solve(cells: Array, given: Array, target: Array, columns: Array) -> Array:
    """(C, ...) x with (diag(column sums) - cells' given) x = target, and 0 at the largest column.

    The matrix is a graph Laplacian, so elimination needs only sums of its positive off-diagonal weights.
    """
    count = len(target)
    if count == 2:
        weight = np.maximum(np.einsum("a...,a...->...", cells[:, 0], given[:, 1]), 1e-300)
        free = np.stack([columns[0] < columns[1], columns[0] >= columns[1]])
        result: Array = target * free / weight
        return result
    weights = np.einsum("ab...,ac...->bc...", cells, given)
    grounded = np.arange(count).reshape(-1, *[1] * (columns.ndim - 1)) == columns.argmax(0)
    leak, x = np.where(grounded, 1e100, 1e-300) + np.zeros_like(target), target.copy()
    for j in range(count):
        later = weights[j, j + 1 :]
        pivot = leak[j] + later.sum(0)
        share = later / pivot
        weights[j + 1 :, j + 1 :] += share[:, None] * later
        leak[j + 1 :] += share * leak[j]
        x[j + 1 :] += share * x[j]
        x[j] /= pivot
        later[...] = share
    for j in reversed(range(count - 1)):
        x[j] += (weights[j, j + 1 :] * x[j + 1 :]).sum(0)
    return x
