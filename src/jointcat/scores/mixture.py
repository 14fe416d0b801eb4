"""The exact posterior: Student t and inverse gamma distributions, mixed over a quadrature of rho.

The model is that of Angers and Biswas (2002), with quadrature in place of their importance sampling.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.optimize.elementwise import find_root
from scipy.special import chdtrc, chdtri, sici, stdtr, stdtrit

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import DataError
from jointcat.estimate.bayes.quadrature import REACH, lattice
from jointcat.scores.linear_model import LinearModel
from jointcat.threads import one_blas_thread

_CHUNK = 500
_MOST_AT_EDGE = 1e-4
"""With more of the posterior at the ends of the lattice, what lies beyond them would show in a summary."""


@dataclass(frozen=True, eq=False)
class RhoMixture:
    """Parameters come in the order coefficients, sigma^2, and rho if there are pairs."""

    kernel: LinearModel
    z: Array
    """The nodes, in atanh(rho)."""
    weight: Array
    step: float
    log_marginal: float

    @cached_property
    def _given(self) -> tuple[Array, Array, Array]:
        """At each node: P^-1, the coefficients' mean, and S."""
        matrix, shift, squares = self.kernel.given(self.z)
        return np.linalg.inv(matrix), self.kernel.prior_mean + shift @ self.kernel.to_user.T, squares

    @cached_property
    def coefficients(self) -> Array:
        """The posterior means of the coefficients."""
        result: Array = self.weight @ self._given[1]
        return result

    @cached_property
    def covariance(self) -> Array:
        """The posterior covariance of the coefficients."""
        inverse, means, squares = self._given
        within = np.tensordot(self.weight * squares / (self.kernel.df - 2), inverse, 1)
        apart = means - self.coefficients
        result: Array = self.kernel.to_user @ within @ self.kernel.to_user.T + self.weight * apart.T @ apart
        return result

    @one_blas_thread()
    def moments(self) -> tuple[Array, Array]:
        """The means and standard deviations of all parameters."""
        df = self.kernel.df
        sigma2, rho = self._given[2] / (df - 2), np.tanh(self.z)
        means = np.r_[self.coefficients, self.weight @ sigma2, self.weight @ rho]
        variances = np.r_[
            np.diag(self.covariance),
            self.weight @ (2 * sigma2**2 / (df - 4) + (sigma2 - means[-2]) ** 2),
            self.weight @ (rho - means[-1]) ** 2,
        ]
        end = None if self.kernel.pairs else -1
        return means[:end], np.sqrt(variances[:end])

    def quantiles(self, level: float) -> Array:
        """One quantile of every parameter."""
        df, squares = self.kernel.df, self._given[2]
        coefficients = self.linear_quantiles(np.eye(len(self.coefficients)), level, noise=False)
        each = squares[None] / chdtri(df, level)
        sigma2 = self._mixed(lambda at, _: chdtrc(df, squares / at[:, None]), each, level)
        if not self.kernel.pairs:
            return np.concatenate([coefficients, sigma2])
        z = brentq(lambda at: self._z_cdf(np.array([at]))[0] - level, -REACH - 1, REACH + 1)
        return np.concatenate([coefficients, sigma2, [np.tanh(z)]])

    @one_blas_thread()
    def linear_quantiles(self, x: Array, level: float, *, noise: bool) -> Array:
        """A quantile of x'theta at each row of x, or with `noise` of a new score there."""
        chunks = [self._linear(x[i : i + _CHUNK], level, noise) for i in range(0, len(x), _CHUNK)]
        return np.concatenate([np.empty(0), *chunks])

    @one_blas_thread()
    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        """(draws, parameters), independent of each other."""
        z = np.zeros(draws)
        if self.kernel.pairs:
            fine = (self.z[:, None] + self.step * np.arange(-8, 8) / 16).ravel()
            z = np.interp(rng.random(draws), np.maximum.accumulate(self._z_cdf(fine)), fine)
        parts = []
        for at in np.array_split(z, -(-draws // _CHUNK)):
            matrix, shift, squares = self.kernel.given(at)
            sigma2 = squares / rng.chisquare(self.kernel.df, len(at))
            upper = np.linalg.cholesky(matrix, upper=True)
            noise = np.linalg.solve(upper, rng.standard_normal((*shift.shape, 1)))[..., 0]
            theta = (
                self.kernel.prior_mean + (shift + np.sqrt(sigma2)[:, None] * noise) @ self.kernel.to_user.T
            )
            parts.append(np.column_stack([theta, sigma2, np.tanh(at)]))
        return np.vstack(parts)[:, : None if self.kernel.pairs else -1]

    def _linear(self, x: Array, level: float, noise: bool) -> Array:
        inverse, means, squares = self._given
        df, turned = self.kernel.df, x @ self.kernel.to_user
        centre = x @ means.T
        variance = ((turned @ inverse) * turned).sum(-1).T
        if noise:
            variance += 1
        scale = np.sqrt(variance * squares / df)
        # A row of zeros has a mean of exactly 0.
        divisor = np.where(scale > 0, scale, 1)
        return self._mixed(
            lambda at, rows: stdtr(df, (at[:, None] - centre[rows]) / divisor[rows]),
            centre + scale * stdtrit(df, level),
            level,
        )

    def _mixed(self, cdf: Callable[[Array, Array], Array], each: Array, level: float) -> Array:
        """Quantiles of mixtures, which lie between those of their components, `each` (rows, nodes)."""
        low, high = each.min(1), each.max(1)
        found = find_root(
            lambda at, rows: cdf(at, rows.astype(int)) @ self.weight - level,
            (low, high),
            args=(np.arange(len(each)),),
            tolerances={"fatol": tol.SOLVED * min(level, 1 - level)},
        )
        # The bracket fails only where the components' quantiles agree to rounding.
        return np.where(found.status == -1, each @ self.weight, found.x)

    def _z_cdf(self, at: Array) -> Array:
        """The integral of the sinc interpolant, which is as exact as the trapezoid rule."""
        return np.array([(0.5 + sici(np.pi * (a - self.z) / self.step)[0] / np.pi) @ self.weight for a in at])


def integrate(kernel: LinearModel) -> RhoMixture:
    """Integrate rho out; a model of one score has no rho."""
    if not kernel.pairs:
        return RhoMixture(kernel, np.zeros(1), np.ones(1), 1.0, float(kernel.log_density(np.zeros(1))[0]))
    z, values, step = lattice(kernel.log_density, kernel.df)
    mass = np.exp(values - values.max())
    weight = mass / mass.sum()
    if weight[np.abs(z) > REACH - 1].sum() > _MOST_AT_EDGE:
        raise DataError(
            "The posterior of rho cannot be told from 1 or -1: the prior mean is far from the data, or one "
            "score all but determines the other. Lower kappa, check the prior mean, or model one score."
        )
    return RhoMixture(kernel, z, weight, step, float(values.max() + np.log(mass.sum() * step)))
