"""Priors of the dependence ratio before truncation, as densities of y = log tau.

The families are those of North's thesis, chapter 4.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.tables.bayes.cells import LOG_RATIO_LIMITS, TINY

_DIVISOR = 1e-290
"""Stands in for 0 below a fraction's line, with room for the sum of such fractions to stay finite."""
_ROOT_TWO_PI = np.sqrt(2 * np.pi)


class RatioPrior:
    """A density of y on `limits`. The quadrature breaks at its `kinks`."""

    text: str
    limits: tuple[float, float] = LOG_RATIO_LIMITS
    kinks: tuple[float, ...] = ()
    most_strata = 10
    """How many strata that share only their two margins take a minute or two under this prior."""

    def log_density(self, y: Array) -> Array:
        """The log-density of y."""
        raise NotImplementedError

    def between(self, lower: Array, upper: Array) -> Array:
        """The log-probability that y lies between two values."""
        raise NotImplementedError

    def log_truncated(self, y: Array, lower: Array, upper: Array) -> Array:
        """The log-density of y, renormalised between two bounds."""
        with np.errstate(divide="ignore", invalid="ignore"):
            mass = self.between(lower, upper)
            start, end = np.maximum(lower, self.limits[0]), np.minimum(upper, self.limits[1])
            # Between bounds this close, subtraction leaves no digits.
            if (narrow := (end - start < tol.HALF_DIGITS) & (end > start)).any():
                start, end = start[narrow], end[narrow]
                mass[narrow] = self.log_density((start + end) / 2) + np.log(end - start)
        density: Array = self.log_density(y) - np.where(mass > -np.inf, mass, np.inf)
        return density


class Flat(RatioPrior):
    """Uniform in tau, which is a distribution only between bounds."""

    text = "uniform"

    def log_truncated(self, y: Array, lower: Array, upper: Array) -> Array:
        density: Array = y - (upper + np.log(np.maximum(-np.expm1(lower - upper), TINY)))
        return density


@dataclass(frozen=True)
class Gamma(RatioPrior):
    """A gamma distribution. With a small shape, much of its mass lies below the least positive float."""

    shape: float
    rate: float
    text: str

    def log_density(self, y: Array) -> Array:
        z = np.minimum(y + np.log(self.rate), 600)
        density: Array = self.shape * z - np.exp(z) - special.gammaln(self.shape)
        return density

    def between(self, lower: Array, upper: Array) -> Array:
        start, end = self.rate * np.exp(lower), self.rate * np.exp(upper)
        if self.shape == 1:
            mass: Array = np.log(-np.expm1(start - end)) - start
            return mass
        mass = special.gammainc(self.shape, end) - special.gammainc(self.shape, start)
        if (tail := start > self.shape + 5 * np.sqrt(self.shape)).any():
            mass[tail] = special.gammaincc(self.shape, start[tail]) - special.gammaincc(self.shape, end[tail])
        mass = np.log(mass)
        # Below the least float, the first terms of the series serve.
        if (deep := (mass < -650) & (end < self.shape)).any():
            series = special.hyp1f1(1, self.shape + 1, end[deep]) / self.shape
            mass[deep] = self.log_density(upper[deep]) + np.log(series)
        return mass


@dataclass(frozen=True)
class LogNormal(RatioPrior):
    """log tau is normal."""

    mean: float
    sd: float
    text: str

    def log_density(self, y: Array) -> Array:
        density: Array = -(((y - self.mean) / self.sd) ** 2) / 2 - np.log(self.sd * _ROOT_TWO_PI)
        return density

    def between(self, lower: Array, upper: Array) -> Array:
        start, end = (lower - self.mean) / self.sd, (upper - self.mean) / self.sd
        return _log_difference(
            special.log_ndtr(np.minimum(end, -start)), special.log_ndtr(np.minimum(start, -end))
        )


class VagueLogNormal(RatioPrior):
    """log tau is normal(0, s), truncated at each s, with s uniform on (0, 100)."""

    text = "log-normal(0, s), s uniform on (0, 100),"
    kinks = (0.0,)
    most_strata = 2
    _TOP = 100.0
    _RULE = special.roots_sh_legendre(20)

    def log_density(self, y: Array) -> Array:
        density = special.exp1(np.maximum((y / self._TOP) ** 2 / 2, TINY)) / (2 * self._TOP * _ROOT_TWO_PI)
        logs: Array = np.log(np.maximum(density, TINY))
        return logs

    def log_truncated(self, y: Array, lower: Array, upper: Array) -> Array:
        # Gauss's rule in log s, from the least s that can give y.
        span = np.log(self._TOP / np.clip(np.abs(y) / 5, _DIVISOR, self._TOP / 2))
        total: Array | float = 0.0
        for place, weight in zip(*self._RULE, strict=True):
            rate = np.exp(place * span) / (self._TOP * np.sqrt(2))
            inside = special.erf(upper * rate) + special.erf(-lower * rate)
            total = total + weight * np.exp(-((y * rate) ** 2)) / np.maximum(inside, _DIVISOR)
        logs: Array = np.log(np.maximum(total * span * 2 / (self._TOP * _ROOT_TWO_PI), TINY))
        return logs


class Frozen(RatioPrior):
    """Any continuous SciPy distribution of tau."""

    most_strata = 3

    def __init__(self, distribution: Any, text: str) -> None:
        self.distribution, self.text = distribution, text
        with np.errstate(divide="ignore"):
            lower, upper = np.log(np.maximum(distribution.support(), 0))
            # Panels that end at these quantiles cannot step over a narrow peak.
            marks = np.log(np.maximum(distribution.ppf([0.01, 0.5, 0.99]), 0))
        self.limits = (max(lower, LOG_RATIO_LIMITS[0]), min(upper, LOG_RATIO_LIMITS[1]))
        self.kinks = tuple(marks[np.isfinite(marks)])

    def log_density(self, y: Array) -> Array:
        with np.errstate(all="ignore"):
            density = self.distribution.logpdf(np.exp(y)) + y
        return np.where(np.isfinite(density), density, -np.inf)

    def between(self, lower: Array, upper: Array) -> Array:
        start, end, law = np.exp(lower), np.exp(upper), self.distribution
        high = start > law.median()
        mass = np.empty(start.shape)
        with np.errstate(all="ignore"):
            mass[high] = _log_difference(law.logsf(start[high]), law.logsf(end[high]))
            mass[~high] = _log_difference(law.logcdf(end[~high]), law.logcdf(start[~high]))
        return mass


def _log_difference(larger: Array, smaller: Array) -> Array:
    difference: Array = larger + np.log(-np.expm1(smaller - larger))
    return difference
