"""The factors of a prior. Each is a log-density, up to a constant, of linear combinations x = rows @ theta."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.model.links import LINKS
from jointcat.model.margins import Margins
from jointcat.model.scales import SCALES


@dataclass(frozen=True)
class Factor(ABC):
    """One independent part of a prior."""

    rows: Array

    @abstractmethod
    def at(self, x: Array) -> tuple[float, Array]:
        """The log-density and its gradient."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """(count, rows) independent values of x."""


@dataclass(frozen=True)
class Uniform(Factor):
    """Uniform between the limits, which the valid region enforces."""

    limits: tuple[float, float]

    def at(self, x: Array) -> tuple[float, Array]:
        return 0.0, np.zeros(len(x))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform(*self.limits, (count, len(self.rows)))


@dataclass(frozen=True)
class Normal(Factor):
    """Normal."""

    mean: float
    sd: float

    def at(self, x: Array) -> tuple[float, Array]:
        gradient = (self.mean - x) / self.sd**2
        return float(gradient @ (x - self.mean)) / 2, gradient

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return rng.normal(self.mean, self.sd, (count, len(self.rows)))


@dataclass(frozen=True)
class Logistic(Factor):
    """Logistic around 0."""

    scale: float

    def at(self, x: Array) -> tuple[float, Array]:
        half = x / (2 * self.scale)
        return -2 * float(np.logaddexp(half, -half).sum()), -np.tanh(half) / self.scale

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return rng.logistic(0, self.scale, (count, len(self.rows)))


@dataclass(frozen=True)
class LogLogistic(Factor):
    """log x is standard logistic."""

    def at(self, x: Array) -> tuple[float, Array]:
        return -2 * float(np.log1p(x).sum()), -2 / (1 + x)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return np.exp(rng.logistic(size=(count, len(self.rows))))


@dataclass(frozen=True)
class Given(Factor):
    """A SciPy distribution of each parameter, whose coefficient x is on `scale`."""

    frozen: Any
    scale: str
    support: Array
    """Its lowest and highest x."""

    def at(self, x: Array) -> tuple[float, Array]:
        scale, room = SCALES[self.scale], np.minimum(x - self.support[0], self.support[1] - x)
        # Coefficients come in any units, so the step follows x itself.
        step = np.minimum(tol.SHORT_STEP * np.abs(x), tol.ERROR_STEP * room) + tol.UNDERFLOW
        value = scale.back(np.array([x, x - step, x + step]))
        density = self.frozen.logpdf(value) + np.log(scale.slope(value))
        return float(density[0].sum()), (density[2] - density[1]) / (2 * step)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        scale = SCALES[self.scale]
        low, high = self.frozen.cdf(scale.back(self.support))
        return scale.to(self.frozen.ppf(rng.uniform(low, high, (count, len(self.rows)))))


@dataclass(frozen=True)
class Dirichlet(Factor):
    """The level probabilities that predictors (f - 1, patterns) give are Dirichlet at each pattern."""

    margins: Margins
    alpha: Array
    """(f, 1, 1)."""
    offset: float

    def at(self, x: Array) -> tuple[float, Array]:
        eta = x.reshape(self.margins.cuts, 1, -1) + self.offset
        mu, vjp = self.margins.probabilities(eta)
        # The Jacobian is the product of the probabilities for log odds, or of the link's densities.
        if self.margins.kind in ("adjacent", "nominal"):
            return float((self.alpha * np.log(mu)).sum()), vjp(self.alpha / mu).ravel()
        density = np.log(
            LINKS[self.margins.link].tails(np.array([eta, eta - tol.CENTRAL_STEP, eta + tol.CENTRAL_STEP]))[2]
        )
        value = ((self.alpha - 1) * np.log(mu)).sum() + density[0].sum()
        return float(value), (
            vjp((self.alpha - 1) / mu) + (density[2] - density[1]) / (2 * tol.CENTRAL_STEP)
        ).ravel()

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        mu = rng.dirichlet(self.alpha.ravel(), (count, len(self.rows) // self.margins.cuts)).T
        return (self.margins.linked(mu) - self.offset).reshape(-1, count).T
