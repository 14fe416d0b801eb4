"""The one table p(a, b) = u_a v_b psi(a, b) that has given margins and odds ratios.

Tables are (R, C, ...), with any number of them along the last axes. Every cell keeps its relative accuracy:
the linear solves never subtract, and the largest column takes up all the rounding.
"""

from collections.abc import Callable

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Memory, row_hashes
from jointcat.model.kernels.repeats import distinct

_SETTLED = 1e-6
"""A Newton step this short leaves an error of about its square."""
_MOST_STEPS = 200
_LONGEST = 6.0
_SWEEPS = 7
"""Before the first Newton step."""

TableVjp = Callable[[Array], tuple[Array, Array, Array]]
"""From the derivative by the cells to those by the rows' margin, the columns' margin and log psi."""


def odds_table(rows: Array, columns: Array, psi: Array, memory: Memory = None) -> tuple[Array, TableVjp]:
    """The cells from positive margins (R, ...) and (C, ...), which each sum to 1, and psi (R, C, ...)."""
    if len(rows) < len(columns):
        cells, transposed = odds_table(columns, rows, psi.swapaxes(0, 1), memory)

        def turned(by_cells: Array) -> tuple[Array, Array, Array]:
            by_columns, by_rows, by_log_psi = transposed(by_cells.swapaxes(0, 1))
            return by_rows, by_columns, by_log_psi.swapaxes(0, 1)

        return cells.swapaxes(0, 1), turned

    given = given_row(rows, columns, psi, memory)
    cells = given * rows[:, None]

    def vjp(by_cells: Array) -> tuple[Array, Array, Array]:
        # A change of margins moves log p by a row and a column effect: fit those by weighted least squares.
        by_rows = np.einsum("ab...,ab...->a...", given, by_cells)
        centred = by_cells - by_rows[:, None]
        by_columns = _solver(cells, given, columns)(np.einsum("ab...,ab...->b...", cells, centred))
        shift = np.einsum("ab...,b...->a...", given, by_columns)
        centred -= by_columns
        centred += shift[:, None]
        return by_rows - shift, by_columns, np.multiply(centred, cells, out=centred)

    return cells, vjp


def given_row(rows: Array, columns: Array, psi: Array, memory: Memory = None) -> Array:
    """(R, C, ...) P(column | row), with the arguments of `odds_table`."""
    if len(rows) == len(columns) == 2:
        return _two_by_two(rows, columns, psi)
    shape, batch = psi.shape[:2], np.broadcast_shapes(rows.shape[1:], columns.shape[1:], psi.shape[2:])
    r, c = (np.broadcast_to(x, (len(x), *batch)).reshape(len(x), -1) for x in (rows, columns))
    memory = {} if memory is None else memory
    each = psi[0, 0].size > 1
    psi = (np.broadcast_to(psi, shape + batch) if each else psi).reshape(*shape, -1)
    found = None if each else distinct(row_hashes([*r, *c]))
    if found:
        r, c = r.take(found[0], 1), c.take(found[0], 1)
    key = f"v of {shape} by {batch}"
    memory[key] = _newton(r, c, psi, memory.get(key))
    given = _given(psi, memory[key])
    return (given.take(found[1], 2) if found else given).reshape(shape + batch)


def _two_by_two(rows: Array, columns: Array, psi: Array) -> Array:
    """P(column | row). The first row's odds t solve c0 ratio t^2 + b t = c1, by whichever form does not cancel."""
    (r0, r1), (c0, c1), ratio = rows, columns, psi[0, 0] * psi[1, 1] / (psi[0, 1] * psi[1, 0])
    b = r0 * (c0 - ratio * c1) + r1 * (ratio * c0 - c1)
    twice = np.sqrt(b * b + 4 * ratio * c0 * c1)
    twice += np.abs(b)
    odds = twice * (0.5 / (ratio * c0))
    if b.max(initial=0) > 0:
        odds = np.where(b > 0, 2 * c1 / twice, odds)
    given = np.empty((2, 2, *odds.shape))
    for row, own in zip(given, (odds, ratio * odds), strict=True):
        np.divide(1, 1 + own, out=row[0])
        np.multiply(own, row[0], out=row[1])
    return given


def _newton(r: Array, c: Array, psi: Array, start: Array | None) -> Array:
    """v (C, m) from margins (R, m) and (C, m) and psi (R, C, 1 or m), by Newton's method on its logarithm.

    Any `start` is the last pass's solution. A table leaves the iteration once it has settled.
    """
    shared = psi.shape[2] == 1
    if start is not None and start.shape == c.shape and 0 < start.min() <= start.max() < np.inf:
        v = _swept(psi, r, c, start, 1)
    elif np.array_equal(r, c) and np.array_equal(psi, psi.swapaxes(0, 1)):
        v = _balanced(psi, c)
    else:
        v = _swept(psi, r, c, c, _SWEEPS)
    result, todo = np.empty_like(v), np.arange(r.shape[1])
    reach, last = np.full(len(todo), _LONGEST), np.zeros_like(c)
    for _ in range(_MOST_STEPS):
        given = _given(psi, v)
        cells = given * r[:, None]
        solve = _solver(cells, given, c)
        step = solve(_shortfall(cells.sum(0), c))
        # A step that turns back has overshot, so the next may go only half as far.
        reach = np.where((step * last).sum(0) < 0, np.minimum(reach, np.abs(last).max(0)) / 2, reach * 1.2)
        length, longest = np.abs(step).max(0), np.minimum(reach, _LONGEST)
        last = step * (longest / np.maximum(length, longest))
        v *= np.exp(last)
        moving = length > _SETTLED
        if few := 4 * moving.sum() < 3 * len(moving):
            result[:, todo] = v
            kept = np.flatnonzero(moving)
            v, r, c, last, reach, todo = (x.take(kept, -1) for x in (v, r, c, last, reach, todo))
            psi = psi if shared else psi.take(kept, -1)
        if not len(todo):
            break
        v = _swept(psi, r, c, v, 1)
        if not few:
            # A second step with the same matrix is cheap, and near the solution it saves a whole one.
            again = solve(_shortfall(v * _product(psi.swapaxes(0, 1), r / _product(psi, v)), c))
            v *= 1 + np.where((length < 0.5) & (np.abs(again).max(0) < length), again, 0)
    result[:, todo] = v
    return result


def _shortfall(sums: Array, columns: Array) -> Array:
    """About sums * log(columns / sums); 0 for rounding, which asks for a long step between barely linked columns."""
    error = (columns - sums) / (columns + sums)
    result: Array = 2 * sums * error * (np.abs(error) > 5e-16)
    return result


def _swept(psi: Array, rows: Array, columns: Array, v: Array, sweeps: int) -> Array:
    """v after proportional fitting, which is slow but sure and cheap, and puts the rare columns in their place."""
    for _ in range(sweeps):
        v = columns / _product(psi.swapaxes(0, 1), rows / _product(psi, v))
    return v


def _balanced(psi: Array, margin: Array) -> Array:
    """v of a symmetric table, as of two eyes. Each step about halves its error (Knight, Ruiz and Uçar 2014)."""
    v: Array = np.sqrt(margin)
    for _ in range(int(-np.log2(_SETTLED)) + 2):
        v = np.sqrt(v * margin / _product(psi, v))
    return v


def _product(psi: Array, v: Array) -> Array:
    result: Array = psi[..., 0] @ v if psi.shape[2] == 1 else np.einsum("abn,bn->an", psi, v)
    return result


def _given(psi: Array, v: Array) -> Array:
    table: Array = psi * v
    table *= (1 / _product(psi, v))[:, None]
    return table


def _solver(cells: Array, given: Array, columns: Array) -> Callable[[Array], Array]:
    """A map that overwrites t (C, ...) with the x that has (diag(column sums) - cells' given) x = t.

    x is 0 at the largest column. The matrix is a graph Laplacian, so elimination needs only sums of its
    positive off-diagonal weights.
    """
    count = len(columns)
    if count == 2:
        weight = np.maximum(np.einsum("a...,a...->...", cells[:, 0], given[:, 1]), tol.UNDERFLOW)
        free = np.array([columns[0] < columns[1], columns[0] >= columns[1]], float)
        return lambda target: target / weight * free
    # The last entry of a row ties its column to 0.
    weights, pivots = np.empty((count, count + 1, *cells.shape[2:])), np.empty(cells.shape[1:])
    largest, tied, shares = columns.max(0), np.zeros(columns.shape[1:], bool), []
    for j, row in enumerate(weights):
        np.einsum("a...,ac...->c...", cells[:, j], given[:, j + 1 :], out=row[j + 1 : count])
        pinned = (columns[j] == largest) > tied
        row[count], tied = pinned * 1e100 + tol.UNDERFLOW, tied | pinned
        shares.append(weights[:j, j] / pivots[:j])
        if j:
            row[j + 1 :] += np.einsum("i...,ic...->c...", shares[j], weights[:j, j + 1 :])
        pivots[j] = row[j + 1 :].sum(0)

    def solve(x: Array) -> Array:
        for j in range(1, count):
            x[j] += np.einsum("i...,i...->...", shares[j], x[:j])
        x[-1] /= pivots[-1]
        for j in reversed(range(count - 1)):
            x[j] += np.einsum("c...,c...->...", weights[j, j + 1 : count], x[j + 1 :])
            x[j] /= pivots[j]
        return x

    return solve
