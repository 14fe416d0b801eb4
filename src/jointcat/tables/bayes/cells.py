"""The cells of a 2x2 table, from the logits of its margins and the logarithm of its ratio."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array

# The logits and log-ratios that double precision can carry.
LOGIT_LIMIT = 700.0
LOG_RATIO_LIMITS = (-1e5, 650.0)
TINY = 1e-305
"""Stands in for 0 under a logarithm. It lies below exp(-LOGIT_LIMIT), so it never exceeds a margin."""


@dataclass(frozen=True)
class Margin:
    """A probability in the forms that keep their digits near 0 and near 1."""

    logit: Array
    log: Array
    value: Array
    rest: Array

    @classmethod
    def at(cls, logit: Array) -> Self:
        """The probability with this logit."""
        odds = np.exp(-logit)
        value = 1 / (1 + odds)
        return cls(logit, -np.log1p(odds), value, odds * value)

    def __getitem__(self, index: Any) -> "Margin":
        return Margin(self.logit[index], self.log[index], self.value[index], self.rest[index])


def log_likelihood(counts: Array, first: Margin, second: Margin, log_tau: Array) -> Array:
    """The sum of n log p over the cells 11, 10, 01 and 00. An empty cell adds nothing."""
    n11, n10, n01, n00 = counts
    total: Array = (n11 + n10) * first.log + n11 * log_tau + (n11 + n01) * second.log
    excess = np.expm1(log_tau)
    for n, other in ((n10, second), (n01, first)):
        if n:
            total += n * np.log(np.maximum(other.rest - other.value * excess, TINY))
    if n00:
        total += n00 * np.log(
            np.maximum(first.rest * second.rest + first.value * second.value * excess, TINY)
        )
    return total


def ratio_bounds(first: Margin, second: Margin) -> tuple[Array, Array]:
    """The logarithms of the least and the greatest tau that these margins allow."""
    with np.errstate(divide="ignore"):
        lower = np.log1p(-np.exp(-np.maximum(first.logit + second.logit, 0)))
    return lower, -np.maximum(first.log, second.log)


def margin_bounds(log_tau: Array | float) -> tuple[Array, Array]:
    """The greatest logit of a margin, and the greatest sum of the two logits, that this ratio allows."""
    with np.errstate(divide="ignore"):
        each = -np.log(np.expm1(np.clip(log_tau, 0, LOGIT_LIMIT)))
        both = -np.log(np.abs(np.expm1(np.minimum(log_tau, 0))))
    return each, both


@dataclass(frozen=True)
class Guess:
    """A normal approximation in (logit mu1, logit mu2, log tau), which tells the quadrature where to start."""

    mean: Array
    covariance: Array

    @classmethod
    def of(cls, counts: Array) -> Self:
        """By the delta method from a Dirichlet distribution."""
        n = counts + 0.75
        p = n / n.sum()
        rows, columns = np.array([1, 1, 0, 0]), np.array([1, 0, 1, 0])
        mu1, mu2 = p @ rows, p @ columns
        slopes = np.array(
            [
                (rows - mu1) / (mu1 * (1 - mu1)),
                (columns - mu2) / (mu2 * (1 - mu2)),
                rows * columns / p[0] - rows / mu1 - columns / mu2 + 1,
            ]
        )
        mean = np.log([mu1 / (1 - mu1), mu2 / (1 - mu2), p[0] / (mu1 * mu2)])
        return cls(mean, (slopes * p) @ slopes.T / n.sum())

    def given(self, axis: int, known: dict[int, Array]) -> tuple[Array, float]:
        """The centre of one coordinate when others are known, and how far its mass reaches."""
        others = list(known)
        centre, variance = self.mean[axis : axis + 1], self.covariance[axis, axis]
        if others:
            shared = self.covariance[others, axis]
            slopes = np.linalg.solve(self.covariance[others][:, others], shared)
            centre = centre + sum(b * (known[j] - self.mean[j]) for b, j in zip(slopes, others, strict=True))
            variance = max(variance - slopes @ shared, tol.ROUNDING * variance)
        return centre, 6.2 * float(np.sqrt(variance))
