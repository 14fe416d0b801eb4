"""Raw columns to uncorrelated ones of unit size, without those that earlier columns determine."""

import numpy as np
from scipy.linalg import qr, solve_triangular

from jointcat.arrays import Array

_CHUNK = 8192
_COLLINEAR = 1e-11
_ROUNDING = 1e-14


def whitening(
    raw: Array, weight: Array | None, *, intercept: bool, order: Array | None = None
) -> tuple[Array, Array, Array, Array]:
    """`kept`, `centre`, `whiten` and `aliases` of a `Design`. An intercept is the first column.

    Of collinear columns, the last in `order` is dropped.
    """
    mean = (np.ones(len(raw)) / len(raw) if weight is None else weight / weight.sum()) @ raw
    centre = np.r_[0, mean[1:]] if intercept else np.zeros(len(mean))
    root = _root(raw, centre, weight)
    order = np.arange(len(mean)) if order is None else order
    kept = np.sort(order[_independent(root[:, order], mean[order], (mean - centre)[order])])
    upper = np.linalg.qr(root[:, kept], mode="r")
    upper *= np.sign(np.diag(upper))[:, None]
    whiten = solve_triangular(upper, np.eye(len(kept)))

    dropped = np.setdiff1d(np.arange(len(mean)), kept)
    aliases = -np.eye(len(mean))[:, dropped]
    aliases[kept] = whiten @ (root[:, kept] @ whiten).T @ root[:, dropped]
    aliases[:1] -= centre @ aliases
    return kept, centre[kept], whiten, aliases


def _root(raw: Array, centre: Array, weight: Array | None) -> Array:
    """R of the centred, weighted columns' QR, by chunks; a cross product would square the condition."""
    width = raw.shape[1]
    root = np.zeros((width, width))
    for start in range(0, len(raw) if width else 0, _CHUNK):
        chunk = raw[start : start + _CHUNK]
        both = np.empty((width + len(chunk), width), order="F")
        both[:width] = root
        np.subtract(chunk, centre, out=both[width:])
        if weight is not None:
            both[width:] *= np.sqrt(weight[start : start + _CHUNK, None])
        root = qr(both, mode="raw", overwrite_a=True, check_finite=False)[1]
    result: Array = root / np.sqrt(len(raw) if weight is None else weight.sum())
    return result


def _independent(root: Array, mean: Array, uncentred: Array) -> Array:
    """The columns that are not combinations of earlier ones, to within those columns' rounding."""
    size = np.linalg.norm(root, axis=0)
    spread = np.sqrt(np.abs(size**2 - uncentred**2))
    rounding = _ROUNDING * (np.abs(mean) + size + 10 * np.abs(uncentred))
    # `recipe` writes each vector of the basis as a combination of the columns.
    basis, recipe, kept = np.zeros_like(root), np.zeros_like(root), list[int]()
    for j, values in enumerate(root.T):
        known = basis[: len(kept)]
        along = known @ values
        rest = values - along @ known
        rest -= (known @ rest) @ known
        combination = -along @ recipe[: len(kept)]
        combination[j] = 1
        if (left := np.linalg.norm(rest)) > max(_COLLINEAR * spread[j], np.abs(combination) @ rounding):
            basis[len(kept)], recipe[len(kept)] = rest / left, combination / left
            kept.append(j)
    return np.array(kept, int)
