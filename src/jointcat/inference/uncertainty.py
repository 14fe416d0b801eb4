"""Standard errors and intervals of any function of the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arguments import require_alpha
from jointcat.arrays import Array
from jointcat.estimate.likelihood.kkt import FLAT
from jointcat.model.scales import SCALES
from jointcat.threads import one_blas_thread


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
    degrees: Callable[[Array], Array] | float = np.inf
    """Degrees of freedom: the same for all, or (m,) for m sets of q contrasts (m, q, size). Infinite for normal."""

    def fixed(self, jacobian: Array) -> Array:
        """Which quantities, given by their derivatives (m, size), the user's constraints fix."""
        result: Array = _norm(jacobian @ self.free) <= tol.ROUNDING * _norm(jacobian)
        return result

    def pinned(self, jacobian: Array) -> Array:
        """Which quantities cannot move, by the user's constraints or along the edge."""
        held = _norm(jacobian @ self.tangent) <= tol.NO_EFFECT * _norm(jacobian @ self.free)
        result: Array = held | self.fixed(jacobian)
        return result

    def unidentified(self, jacobian: Array) -> Array:
        """Which quantities change along a flat direction."""
        variance = ((jacobian @ self.covariance) * jacobian).sum(1)
        return _drifts(jacobian @ self.flat, variance) & ~self.pinned(jacobian)

    @cached_property
    def _axes(self) -> tuple[Array, Array]:
        """A root (size, k + 1) of the covariance and its inverse. The last column is 0, so that k may be."""
        scale = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        inverse = np.divide(
            1, scale, out=np.zeros_like(scale), where=scale > tol.ROUNDING * scale.max(initial=0)
        )
        variances, axes = np.linalg.eigh(self.covariance * np.outer(inverse, inverse))
        axes, sizes = axes[:, variances > tol.SINGULAR], np.sqrt(variances[variances > tol.SINGULAR])
        root, back = scale[:, None] * axes * sizes, inverse[:, None] * axes / sizes
        return np.pad(root, ((0, 0), (0, 1))), np.pad(back, ((0, 0), (0, 1))).T

    @one_blas_thread()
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

        root = np.pad(slopes(self._axes[0][:, :-1], tol.WIDE_STEP), ((0, 0), (0, 1)))
        root[_drifts(slopes(self.flat, tol.CENTRAL_STEP), (root**2).sum(1))] = np.nan
        return values, root

    def df(self, root: Array) -> Array:
        """(...) the degrees of freedom of each row (..., k) of a root from `delta`, or of a difference of rows."""
        if not callable(self.degrees):
            return np.full(root.shape[:-1], float(self.degrees))
        back = self._axes[1]
        return self.df_of(root.reshape(-1, root.shape[-1])[:, : len(back)] @ back).reshape(root.shape[:-1])

    def whitened(self, moves: Array) -> Array:
        """(k, m) moves of theta (size, m) along the axes of a root from `delta`."""
        result: Array = self._axes[1] @ moves
        return result

    def df_of(self, contrasts: Array) -> Array:
        """(m,) the degrees of freedom of each linear function (m, size) of theta."""
        if not callable(self.degrees):
            return np.full(len(contrasts), float(self.degrees))
        known = np.isfinite(contrasts).all(1) & contrasts.any(1)
        df = np.full(len(contrasts), np.nan)
        if known.any():
            df[known] = self.degrees(contrasts[known, None])
        return df

    def wald(self, hypothesis: Array, value: Array) -> tuple[float, float]:
        """The F statistic of q contrasts (q, size) with these values, and its second degrees of freedom.

        This is Hotelling's test, as if the covariance were Wishart. NaN where the clusters are too few for it.
        """
        q = len(hypothesis)
        statistic = float(value @ np.linalg.solve(hypothesis @ self.covariance @ hypothesis.T, value)) / q
        df = float(self.degrees(hypothesis[None])[0] if callable(self.degrees) else self.degrees)
        if np.isinf(df):
            return statistic, df
        return (statistic * (df - q + 1) / df, df - q + 1) if df > q - 1 else (np.nan, np.nan)


def quantile(alpha: float | Array, df: Array | float) -> Array:
    """The multiple of a standard error in a two-sided interval."""
    result: Array = -special.stdtrit(df, np.asarray(alpha) / 2)
    return result


def wald_statistic(value: Array, se: Array, null: Array, scale: str) -> Array:
    """The statistic on `scale`, which agrees with `interval`."""
    link = SCALES[scale]
    with np.errstate(all="ignore"):
        result: Array = (link.to(value) - link.to(null)) * link.slope(value) / se
    return result


def p_values(statistic: Array, df: Array | float) -> Array:
    """Two-sided, from t."""
    result: Array = 2 * special.stdtr(df, -np.abs(statistic))
    return result


def interval(value: Array, se: Array, scale: str, alpha: float, df: Array | float) -> Array:
    """(..., 2) a Wald interval built on `scale`, so that it stays within that scale's range."""
    require_alpha(alpha)
    link = SCALES[scale]
    with np.errstate(all="ignore"):
        half = np.where(se == 0, 0, quantile(alpha, df) * se / link.slope(value))
        return link.back(np.stack([link.to(value) - half, link.to(value) + half], axis=-1))


def _norm(rows: Array) -> Array:
    result: Array = np.linalg.norm(rows, axis=1)
    return result


def _drifts(along_flat: Array, variance: Array) -> Array:
    """Whether flat directions would add to a variance, even with the most curvature that counts as flat."""
    result: Array = ~((along_flat**2).sum(1) / FLAT <= 0.1 * variance + tol.LAST_DIGITS)
    return result
