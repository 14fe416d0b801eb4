"""Standard errors and intervals of any function of the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.estimate.likelihood.kkt import FLAT
from jointcat.model.scales import SCALES


@dataclass(frozen=True)
class Uncertainty:
    """The covariance of theta, and the directions (size, k) that it says nothing about."""

    covariance: Array
    free: Array
    """Large moves that the user's constraints allow."""
    tangent: Array
    """Those that the edge of the valid region allows too."""
    flat: Array
    """Those that the data cannot tell apart."""
    df: float = np.inf
    """Degrees of freedom of t; infinite for normal intervals."""

    def fixed(self, jacobian: Array) -> Array:
        """Which quantities, given by their derivatives (m, size), the user's constraints fix."""
        result: Array = _norm(jacobian @ self.free) <= 1e-12 * _norm(jacobian)
        return result

    def pinned(self, jacobian: Array) -> Array:
        """Which quantities cannot move, by the user's constraints or along the edge."""
        held = _norm(jacobian @ self.tangent) <= 1e-6 * _norm(jacobian @ self.free)
        result: Array = held | self.fixed(jacobian)
        return result

    def unidentified(self, jacobian: Array) -> Array:
        """Which quantities change along a flat direction."""
        variance = np.einsum("ij,jk,ik->i", jacobian, self.covariance, jacobian)
        return _drifts(jacobian @ self.flat, variance) & ~self.pinned(jacobian)

    def delta(self, function: Callable[[Array], Array], theta: Array) -> tuple[Array, Array]:
        """A function's values (m,), and a root R (m, k) of their covariance R R'.

        A row of R is NaN where the value is not identified. Differences run along the covariance's own axes,
        so they keep to the constraints and to the edge.
        """
        values = np.ravel(function(theta))

        def slopes(moves: Array, h: float) -> Array:
            with np.errstate(all="ignore"):
                rises = [
                    np.ravel(function(theta + h * m)) - np.ravel(function(theta - h * m)) for m in moves.T
                ]
            return np.reshape(rises, (moves.shape[1], len(values))).T / (2 * h)

        scale = np.sqrt(np.maximum(np.diag(self.covariance), 1e-300))
        variances, axes = np.linalg.eigh(self.covariance / np.outer(scale, scale))
        root = slopes((scale[:, None] * axes * np.sqrt(np.abs(variances)))[:, variances > 1e-13], 1e-4)
        root = np.column_stack([root, np.zeros(len(values))])
        root[_drifts(slopes(self.flat, 1e-5), (root**2).sum(1))] = np.nan
        return values, root

    def quantile(self, alpha: float) -> float:
        """The multiple of a standard error in a two-sided interval."""
        if not 0 < alpha < 1:
            raise ModelError(f"alpha must lie between 0 and 1 (0.05 gives 95% intervals), not {alpha}.")
        return float(-special.stdtrit(self.df, alpha / 2))

    def statistic(self, value: Array, se: Array, null: Array, scale: str) -> Array:
        """The Wald statistic on `scale`, which agrees with `interval`."""
        link = SCALES[scale]
        with np.errstate(all="ignore"):
            result: Array = (link.to(value) - link.to(null)) * link.slope(value) / se
        return result

    def p_values(self, statistic: Array) -> Array:
        """Two-sided."""
        result: Array = 2 * special.stdtr(self.df, -np.abs(statistic))
        return result

    def interval(self, value: Array, se: Array, scale: str, alpha: float) -> Array:
        """(..., 2) a Wald interval built on `scale`, so that it stays within that scale's range."""
        link = SCALES[scale]
        with np.errstate(all="ignore"):
            half = np.where(se == 0, 0, self.quantile(alpha) * se / link.slope(value))
            return link.back(np.stack([link.to(value) - half, link.to(value) + half], axis=-1))


def _norm(rows: Array) -> Array:
    result: Array = np.linalg.norm(rows, axis=1)
    return result


def _drifts(along_flat: Array, variance: Array) -> Array:
    """Whether flat directions would add to a variance, even with the most curvature that counts as flat."""
    result: Array = ~((along_flat**2).sum(1) / FLAT <= 0.1 * variance + 1e-14)
    return result
