"""Inverse links, accurate in both tails."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from jointcat.arrays import Array


@dataclass(frozen=True)
class Link:
    """`tails(eta)` gives F, 1 - F and the density, within `bounds`; `quantile` is the inverse of F."""

    tails: Callable[[Array], tuple[Array, Array, Array]]
    quantile: Callable[[Array], Array]
    bounds: tuple[float, float] = (-np.inf, np.inf)
    variance: float = np.nan
    """Of the distribution F, if it is one."""
    step: float = np.nan
    """That of a trapezoid rule which averages F to within about 1e-10."""


def _logistic(eta: Array) -> tuple[Array, Array, Array]:
    odds = np.exp(np.minimum(eta, 700.0))
    above = 1 / (1 + odds)
    below = odds * above
    return below, above, below * above


def _normal(eta: Array) -> tuple[Array, Array, Array]:
    tail = special.ndtr(-np.abs(eta))
    low, rest = eta < 0, 1 - tail
    return np.where(low, tail, rest), np.where(low, rest, tail), np.exp(-eta * eta / 2) / np.sqrt(2 * np.pi)


def _extreme(eta: Array) -> tuple[Array, Array, Array]:
    hazard = np.exp(np.minimum(eta, 700.0))
    above = np.exp(-hazard)
    return -np.expm1(-hazard), above, hazard * above


def _cloglog(p: Array) -> Array:
    result: Array = np.log(-np.log1p(-p))
    return result


def _exponential(eta: Array) -> tuple[Array, Array, Array]:
    eta = np.minimum(eta, 700.0)
    risk = np.exp(eta)
    return risk, -np.expm1(eta), risk


def _linear(eta: Array) -> tuple[Array, Array, Array]:
    return eta, 1 - eta, np.ones_like(eta)


LINKS = {
    "logit": Link(_logistic, special.logit, variance=np.pi**2 / 3, step=0.8),
    "probit": Link(_normal, special.ndtri, variance=1, step=0.8),
    "cloglog": Link(_extreme, _cloglog, variance=np.pi**2 / 6, step=0.4),
    "log": Link(_exponential, np.log, (-np.inf, 0)),
    "identity": Link(_linear, np.positive, (0, 1)),
}
