"""Adjustments for one family of t tests: Holm's, Bonferroni's, and max-t (Hothorn, Bretz and Westfall 2008)."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import LimitError
from jointcat.inference.uncertainty import quantile

MOST_CORRELATED_TESTS = 1000
_BATCHES, _DIRECTIONS, _BINS = 32, 4096, 2000


def adjusted(p: Array, df: Array, root: Array, how: str, alpha: float, *, sides: int) -> tuple[Array, float]:
    """The adjusted p-values, and the alpha at which the two-sided intervals hold together.

    `root` (tests, k) is a root of the estimates' covariance.
    """
    count = len(p)
    bonferroni = np.minimum(p * count, 1)
    if how == "bonferroni" or count == 1:
        return bonferroni, alpha / count
    if how == "holm":
        order = np.argsort(p)
        steps = np.maximum.accumulate(p[order] * np.arange(count, 0, -1)).clip(max=1)
        return steps[np.argsort(order)], alpha / count
    if count > MOST_CORRELATED_TESTS:
        raise LimitError(
            f"max-t takes up to {MOST_CORRELATED_TESTS:,} tests, not {count:,}. Use adjust='holm'."
        )
    # Each test keeps its own degrees of freedom: it enters by its p-value.
    typical = float(np.median(df))
    tails = {n: _tail_of_largest(root, typical, n) for n in {sides, 2}}
    found = np.array([tails[sides](own) for own in p])
    level = optimize.brentq(lambda a: tails[2](a) - alpha, alpha / count / 2, (1 + alpha) / 2)
    return found.clip(p, bonferroni), float(np.clip(level, alpha / count, alpha))


def _tail_of_largest(root: Array, df: float, sides: int) -> Callable[[float], float]:
    """From one test's p-value to the chance that some test of the family has a smaller one.

    The multivariate t is a direction times a radius. Fixed random directions are averaged over, and the radius is
    integrated exactly (Genz and Bretz 2009, section 4.1), which leaves an error of about 0.0002 near 0.05.
    """
    unit = root / np.linalg.norm(root, axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(unit @ unit.T)
    loads = (axes * np.sqrt(variances.clip(0)))[:, variances > tol.COLLINEAR]
    rank, rng, parts = loads.shape[1], np.random.default_rng(0), []
    for _ in range(_BATCHES):
        z = rng.standard_normal((rank, _DIRECTIONS))
        t = loads @ z / np.linalg.norm(z, axis=0)
        parts.append(np.abs(t).max(0) if sides == 2 else np.r_[t.max(0), -t.min(0)])
    largest = np.concatenate(parts)
    bins = np.floor(largest * _BINS).astype(int) + _BINS + 1
    counts, sums = np.bincount(bins), np.bincount(bins, largest)
    reach, weight = sums[counts > 0] / counts[counts > 0], counts[counts > 0] / len(largest)

    def tail(p: float) -> float:
        t = quantile(2 * np.clip(p, tol.NO_MASS, 1 - tol.LAST_DIGITS) / sides, df)
        radius = (t / reach).clip(0) ** 2
        beyond = special.chdtrc(rank, radius) if np.isinf(df) else special.fdtrc(rank, df, radius / rank)
        return float(weight @ np.where(reach > 0, beyond, 1 - beyond))

    return tail
