"""The distribution of one parameter, tabulated on its logit or log scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import LimitError, ModelError
from jointcat.estimate.bayes.quadrature import TOLERANCE, Integrals, Lines, Values, integrate, interpolate
from jointcat.model.scales import SCALES, Scale
from jointcat.tables.bayes.cells import LOG_RATIO_LIMITS, LOGIT_LIMIT
from jointcat.tables.inputs.options import floats

RESOLVED = 1e-5
"""The least probability of a tail that the quadrature resolves."""
_TAIL_VARIANCE = 2e-3
"""If such a tail holds more than this share of the variance, the moments get integrals of their own."""
_POINTS = 1025
_PLACES = np.linspace(0, 1, _POINTS)
_SIMPSON = np.r_[1, np.tile([4, 2], _POINTS // 2)[:-1], 1] / (3 * (_POINTS - 1))

Density = Callable[[Array], Values]


@dataclass(frozen=True, repr=False)
class Marginal:
    """One parameter's distribution, with the methods of a frozen SciPy distribution.

    Attributes
    ----------
    mean, sd : float
        Its mean and standard deviation, which can be infinite.
    """

    _is_ratio: bool
    _grid: Array
    _density: Array
    _below: Array
    mean: float
    sd: float

    def __repr__(self) -> str:
        return f"Marginal(mean={self.mean:.6g}, sd={self.sd:.6g})"

    def pdf(self, x: ArrayLike) -> Array:
        """Evaluate the density.

        Parameters
        ----------
        x : array_like
            Values of the parameter.

        Returns
        -------
        ndarray
            The density at each.
        """
        values = floats(x, "x", finite=False)
        slope = _scale(self._is_ratio).slope(values)
        density: Array = np.interp(self._scaled(values), self._grid, self._density, 0, 0)
        return density / np.where(slope > 0, slope, 1)

    def cdf(self, x: ArrayLike) -> Array:
        """Evaluate the distribution function.

        Parameters
        ----------
        x : array_like
            Values of the parameter.

        Returns
        -------
        ndarray
            The probability of each value or less.
        """
        below: Array = np.interp(self._scaled(floats(x, "x", finite=False)), self._grid, self._below)
        return below

    def sf(self, x: ArrayLike) -> Array:
        """Evaluate the upper tail.

        Parameters
        ----------
        x : array_like
            Values of the parameter.

        Returns
        -------
        ndarray
            The probability of more than each value.
        """
        return 1 - self.cdf(x)

    def ppf(self, q: ArrayLike) -> Array:
        """Find quantiles.

        Parameters
        ----------
        q : array_like
            Levels between 0 and 1.

        Returns
        -------
        ndarray
            The quantile at each.
        """
        levels = floats(q, "q")
        if not ((levels > 0) & (levels < 1)).all():
            raise ModelError(f"A quantile's level lies between 0 and 1, not {q!r}.")
        return _scale(self._is_ratio).back(self._invert(levels))

    def _invert(self, q: Array) -> Array:
        """Quantiles on the logit or log scale."""
        points: Array = np.interp(q, self._below, self._grid)
        return points

    def _scaled(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return _scale(self._is_ratio).to(np.clip(x, 0, np.inf if self._is_ratio else 1))


def _scale(is_ratio: bool) -> Scale:
    return SCALES["log" if is_ratio else "logit"]


def along(f: Density, line: Lines, tolerance: float = TOLERANCE, curve: bool = False) -> Integrals:
    """Integrate a log-density along one line."""

    def integrand(_: Array, x: Array) -> Values:
        logs, extras = f(x.ravel())
        return logs.reshape(x.shape), [extra.reshape(x.shape) for extra in extras]

    found = integrate(integrand, line, tolerance, curve=curve)
    if not np.isfinite(found.log_total[0]):
        raise ModelError(
            "No table fits the prior: tau cannot exceed 1 / the larger margin, nor fall below "
            "(mu1 + mu2 - 1) / (mu1 mu2). Widen the prior of the margins or of tau."
        )
    return found


def tabulate(
    f: Density, line: Lines, is_ratio: bool, tolerance: float = TOLERANCE
) -> tuple[Marginal, Integrals]:
    """The distribution whose log-density, on the logit or log scale, is f up to a constant."""
    found = along(f, line, tolerance, curve=True)
    if _unfinished(found, LOG_RATIO_LIMITS if is_ratio else (-LOGIT_LIMIT, LOGIT_LIMIT)):
        raise LimitError(
            "The posterior has mass closer to 0 or 1 than double precision can hold. Use a prior that is "
            "less extreme there."
        )
    order = np.argsort(found.start)
    logs, width = found.log_values[order] - found.log_total[0], (found.end - found.start)[order, None]
    grid, density = found.start[order, None] + width * _PLACES, interpolate(logs, _PLACES)
    weights = (density * width * _SIMPSON).ravel()
    grid, density, weights = grid.ravel(), density.ravel() / weights.sum(), weights / weights.sum()
    below = np.r_[0, np.cumsum(np.abs(np.diff(grid)) * (density[1:] + density[:-1]))]
    below /= below[-1]
    values = _scale(is_ratio).back(np.minimum(grid, 300))
    mean = weights @ values
    spread = weights * (values - mean) ** 2
    marginal = Marginal(is_ratio, np.maximum.accumulate(grid), density, below, mean, np.sqrt(spread.sum()))
    if is_ratio and spread[below > 1 - RESOLVED].sum() > _TAIL_VARIANCE * spread.sum():
        # A tail too thin to matter to the quantiles can still hold the moments, or make them infinite.
        mean = _moment(f, line, 1, found.log_total[0], tolerance)
        square = _moment(f, line, 2, found.log_total[0], tolerance) if mean < np.inf else np.inf
        if square > 1.01 * mean**2 or mean == np.inf:
            marginal = replace(
                marginal, mean=mean, sd=np.sqrt(square - mean**2) if square < np.inf else np.inf
            )
    return marginal, found


def from_points(x: Array, weights: Array) -> Marginal:
    """A margin's distribution from weighted logits, smoothed through its normal scores."""
    from scipy.interpolate import PchipInterpolator

    order = np.argsort(x)
    knots = np.linspace(-3.5, 3.5, 29)
    quantiles = np.interp(special.ndtr(knots), np.cumsum(weights[order]) - weights[order] / 2, x[order])
    ends = quantiles[[0, -1]] + 4 * (quantiles[[0, -1]] - quantiles[[2, -3]])
    curve = PchipInterpolator(np.r_[-5.5, knots, 5.5], np.r_[ends[0], quantiles, ends[1]])
    scores = np.linspace(-5.5, 5.5, _POINTS)
    density = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi) / np.maximum(curve(scores, 1), tol.UNDERFLOW)
    values = special.expit(x)
    mean = weights @ values
    sd = np.sqrt(weights @ (values - mean) ** 2)
    return Marginal(False, curve(scores), density, special.ndtr(scores), mean, sd)


def _moment(f: Density, line: Lines, power: int, log_total: float, tolerance: float) -> float:
    found = along(lambda y: (f(y)[0] + power * y, []), line, tolerance)
    return np.inf if _unfinished(found, LOG_RATIO_LIMITS) else float(np.exp(found.log_total[0] - log_total))


def _unfinished(found: Integrals, limits: tuple[float, float]) -> bool:
    """Whether the integrand is still alive where floats run out."""
    ends = np.r_[found.log_values[found.start <= limits[0], 0], found.log_values[found.end >= limits[1], -1]]
    return bool((ends > found.log_total[0] - 14).any())
