"""Log-linear models in which groups of cells keep their observed totals.

They are fitted by Newton's method. Empty cells are resolved by linear programming (Fienberg and Rinaldo 2012).
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, optimize

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.tables.monte_carlo import large_enough
from jointcat.tables.square.goodness import TableFit

_FALLS = 1e-5
"""A move that is beyond the linear programme's own tolerance."""
_LOST_RANK = 1e-15
"""Fitted counts can differ by many orders, so only directions lost to rounding leave the information."""
_LAST_GAIN = 1e-12
"""Newton's method squares its error, so the step that gains less than this in G2 is the last."""
_EMPTIED = 1e-8
"""A cell with less of its group than this does not limit a step."""


def fit_loglinear(counts: Array, group: Array, design: Array, names: Sequence[str]) -> TableFit:
    """Maximum likelihood for log m = (a free term for each group) + design @ b.

    `counts` and `group` are (cells,), and `design` is (cells, p), whose first columns are reported under `names`.
    Where zeros put the maximum at infinity, its limit is found exactly: the cells that tend to 0 are set aside,
    and the rest have a finite maximum.
    """
    group = np.unique(group, return_inverse=True)[1]
    # Measure each cell's design from its group's largest cell, which takes the group's term out.
    largest, rising = np.empty(group.max() + 1, int), np.argsort(counts)
    largest[group[rising]] = rising
    contrasts = design - design[largest[group]]
    # The rank on all cells, less 1 for the total.
    n_params = len(largest) - 1 + _row_space(contrasts).shape[1]
    kept = _support(counts, contrasts, counts[largest[group]] > 0)
    basis, own = _row_space(contrasts[kept]), np.unique(group[kept], return_inverse=True)[1]
    coefficients, m, centred = _newton(counts[kept], own, contrasts[kept] @ basis)

    covariance = np.linalg.inv((centred.T * m) @ centred)
    leverage = m / np.bincount(own, m)[own] + m * ((centred @ covariance) * centred).sum(1)
    fitted, variance = np.zeros(len(counts)), np.zeros(len(counts))
    fitted[kept], variance[kept] = m, m * (1 - leverage)
    # Cochran's rule, on the cells that the model does not have to fit exactly.
    holds = large_enough(fitted[variance > tol.NEGLIGIBLE * fitted])
    # Cells fitted above 0, less the rank of the model on those cells.
    df = int(kept.sum() - (own.max() + 1) - basis.shape[1])
    known = np.where((basis**2).sum(1) > 1 - tol.NEGLIGIBLE, 1, np.nan)
    estimates, errors = known * (basis @ coefficients), known * np.sqrt(((basis @ covariance) * basis).sum(1))
    terms = {name: (estimates[j], errors[j]) for j, name in enumerate(names)}
    return TableFit(fitted, df, n_params, holds, variance, terms)


def _row_space(matrix: Array) -> Array:
    """(p, rank) an orthonormal basis."""
    values, vectors = np.linalg.eigh(matrix.T @ matrix)
    result: Array = vectors[:, values > tol.ROUNDING * values.max(initial=1)]
    return result


def _support(counts: Array, contrasts: Array, kept: Array) -> Array:
    """Drop each empty cell that some direction lowers while it raises none and moves no occupied cell."""
    fixed = _row_space(contrasts[counts > 0])
    if fixed.shape[1] == contrasts.shape[1]:
        return kept
    free = linalg.null_space(fixed.T) if fixed.size else np.eye(contrasts.shape[1])
    kept = kept.copy()
    while len(empty := np.flatnonzero(kept & (counts == 0))):
        moves = contrasts[empty] @ free
        moves = moves @ _row_space(moves)
        if not moves.size:
            break
        distinct = np.unique(moves.round(11) + 0.0, axis=0)
        limits = optimize.LinearConstraint(distinct, -1, 0)
        found = optimize.milp(distinct.sum(0), constraints=limits, bounds=optimize.Bounds())
        if found.x is None:
            raise ModelError(f"The empty cells of this table could not be resolved: {found.message}")
        if not (falls := moves @ found.x < -_FALLS).any():
            break
        kept[empty[falls]] = False
    return kept


def _newton(counts: Array, group: Array, design: Array) -> tuple[Array, Array, Array]:
    """The coefficients, the fitted counts, and the design less its fitted mean in each group."""
    totals = np.bincount(group, counts)

    def log_shares(b: Array) -> Array:
        eta, top = design @ b, np.full(len(totals), -np.inf)
        np.maximum.at(top, group, eta)
        eta -= top[group]
        result: Array = eta - np.log(np.bincount(group, np.exp(eta)))[group]
        return result

    b = np.zeros(design.shape[1])
    logs, last = log_shares(b), False
    for _ in range(500):
        shares = np.exp(logs)
        m, means = totals[group] * shares, np.zeros((len(totals), len(b)))
        np.add.at(means, group, shares[:, None] * design)
        centred = design - means[group]
        if last:
            return b, m, centred
        score = centred.T @ (counts - m)
        step = np.linalg.lstsq((centred.T * m) @ centred, score, rcond=_LOST_RANK)[0]
        last = float(score @ step) < _LAST_GAIN
        # A long step can push fitted counts so low that the information loses its rank.
        step *= min(1, 5 / np.abs(centred @ step * (shares > _EMPTIED)).max(initial=1))
        floor = counts @ logs - tol.SINGULAR * counts.sum()
        while counts @ (logs := log_shares(b + step)) < floor:
            step /= 2
        b = b + step
    raise ModelError("The log-linear model did not converge.")
