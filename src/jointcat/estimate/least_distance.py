"""The shortest vector that meets linear inequalities."""

import numpy as np
from scipy import optimize

from jointcat import tolerances as tol
from jointcat.arrays import Array


def unit_rows(matrix: Array) -> tuple[Array, Array]:
    """The rows at length 1, and their lengths. Rows of zeros stay."""
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    return matrix / np.where(norms > 0, norms, 1)[:, None], norms


def least_distance(rows: Array, floor: Array) -> tuple[Array, Array] | None:
    """The shortest x with rows @ x >= floor and its multipliers, by Lawson and Hanson's reduction to NNLS."""
    size = floor.max(initial=0)
    if size <= 0:
        return np.zeros(rows.shape[1]), np.zeros(len(rows))
    system = np.vstack([rows.T, np.maximum(floor / size, -1e8)])
    target = np.append(np.zeros(rows.shape[1]), 1)
    try:
        weights = optimize.nnls(system, target, maxiter=30 * len(rows) + 100)[0]
    except (RuntimeError, ValueError):
        return None
    residual = system @ weights - target
    if residual[-1] > -tol.SINGULAR:
        return None
    return -size * residual[:-1] / residual[-1], -size * weights / residual[-1]
