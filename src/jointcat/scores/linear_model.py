"""The normal linear model given rho, from sufficient statistics.

A person's sum and difference are independent, with variances sigma^2 (1 + rho) and sigma^2 (1 - rho), and a
lone score has variance sigma^2. Three triangular matrices therefore hold all that the data say.

The model and its conjugate prior are those of Angers and Biswas (2002).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.estimate.bayes.quadrature import lattice
from jointcat.threads import one_blas_thread

_DOUBLED = np.array([-2.0, 2.0, 0.0])


@dataclass(frozen=True)
class Statistics:
    """`roots` (3, p + 1, p + 1): R of the QR of [X, u] for the sums, the differences and the lone scores."""

    roots: Array
    pairs: int
    nobs: int
    mean: float


def statistics(x: Array, y: Array) -> Statistics:
    """From x (people, sides, p) and y (people, sides), which is NaN where a score is not used."""
    w = np.concatenate([x, y[..., None]], axis=-1)
    used = ~np.isnan(y)
    paired = used.sum(1) == 2
    first, second = w[paired, 0], w[paired, -1]
    parts = (first + second) / np.sqrt(2), (first - second) / np.sqrt(2), w[used & ~paired[:, None]]
    return Statistics(
        np.array([root(part) for part in parts]), int(paired.sum()), int(used.sum()), float(y[used].mean())
    )


def root(rows: Array) -> Array:
    """The square triangular matrix with the same cross product as `rows`."""
    size = rows.shape[1]
    return np.asarray(np.linalg.qr(np.vstack([rows, np.zeros((size, size))]), mode="r"))


@dataclass(frozen=True)
class LinearModel:
    """One model, in coordinates d where X'X = I and the prior precision is diagonal.

    theta = prior_mean + to_user @ d. `x` is (3, rows, k) and `residual` (3, rows) is u - X prior_mean.
    """

    x: Array
    residual: Array
    precision: Array
    log_det_prior: float
    prior_mean: Array
    to_user: Array
    pairs: int
    nobs: int
    alpha: float
    beta: float

    @property
    def df(self) -> float:
        """v = alpha + N, the degrees of freedom of the coefficients given rho."""
        return self.alpha + self.nobs

    def given(self, z: Array) -> tuple[Array, Array, Array]:
        """At each z = atanh(rho): the precision P, the mean of d, and the sum of squares S."""
        matrix, shift, squares = self._solve(z, self.precision)
        return matrix, shift, self.beta + squares

    def log_density(self, z: Array) -> Array:
        """log k(rho) with the prior of rho, as a density in z."""
        matrix, _, squares = self.given(z)
        result: Array = (
            gammaln(self.df / 2)
            - self.nobs / 2 * np.log(np.pi)
            + (self.log_det_prior - np.linalg.slogdet(matrix)[1]) / 2
            - self.df / 2 * np.log(squares)
        )
        # 1 - rho^2 = 1 / cosh(z)^2, which is also the Jacobian.
        return result + (self.pairs - 2) * np.log(np.cosh(z)) - np.log(2) if self.pairs else result

    @one_blas_thread()
    def max_log_likelihood(self) -> float:
        """The log-likelihood at its maximum over the coefficients, sigma^2 and rho."""

        def profile(z: Array) -> Array:
            variance = self._solve(z, 0 * self.precision)[2] / self.nobs
            result: Array = self.pairs * np.log(np.cosh(z)) - self.nobs / 2 * (
                np.log(2 * np.pi * variance) + 1
            )
            return result

        if not self.pairs:
            return float(profile(np.zeros(1))[0])
        z, values, step = lattice(profile, self.nobs, depth=0)
        top = z[values.argmax()]
        # The peak is nearly a parabola, so two rounds of interpolation leave an error under 1e-9.
        for width in (step, step / 50):
            before, middle, after = profile(top + width * np.array([-1, 0, 1]))
            slope, bend = (after - before) / 2, max(2 * middle - before - after, tol.ROUNDING)
            move = min(max(slope / bend, -1), 1)
            top += width * move
        return float(middle + slope * move - bend * move**2 / 2)

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        turned = self.x.transpose(0, 2, 1)
        return (turned @ self.x).reshape(3, -1), (turned @ self.residual[..., None])[..., 0]

    def _solve(self, z: Array, precision: Array) -> tuple[Array, Array, Array]:
        # 1 / (1 + rho), 1 / (1 - rho) and 1.
        weight = (1 + np.exp(z[:, None] * _DOUBLED)) / 2
        matrix = (weight @ self._products[0]).reshape(len(z), len(precision), -1) + np.diag(precision)
        cross = weight @ self._products[1]
        shift = np.linalg.solve(matrix, cross[..., None])[..., 0]
        # As a sum of squares, S does not suffer the cancellation of s - c'P^-1 c.
        rest = self.residual[..., None] - self.x @ shift.T
        return matrix, shift, ((rest**2).sum(1).T * weight).sum(1) + shift**2 @ precision


def kernel(
    data: Statistics,
    columns: Array,
    prior_mean: Array,
    covariance: Array | None,
    kappa: float,
    sigma2_prior: tuple[float, float],
) -> LinearModel:
    """The model on some columns. A `covariance` of None stands for V = N (X'X)^-1."""
    size, raw = len(columns), data.roots[:, :, columns]
    x, upper = np.linalg.qr(raw.reshape(-1, size))
    to_user = solve_triangular(upper, np.eye(size))
    if covariance is None:
        precision = np.full(size, kappa / data.nobs)
        log_det = np.log(precision).sum()
    else:
        lower = np.linalg.cholesky(covariance)
        _, singular, turn = np.linalg.svd(solve_triangular(lower, to_user, lower=True))
        x, to_user, precision = x @ turn.T, to_user @ turn.T, kappa * singular**2
        log_det = size * np.log(kappa) - 2 * np.log(np.abs(np.diag(lower) * np.diag(upper))).sum()
    residual = data.roots[:, :, -1] - raw @ prior_mean
    return LinearModel(
        x.reshape(raw.shape),
        residual,
        precision,
        float(log_det),
        prior_mean,
        to_user,
        data.pairs,
        data.nobs,
        *sigma2_prior,
    )
