"""The real line mapped onto an interval: by a logit between two ends, or by a log from one."""

from math import exp, inf, log
from typing import NamedTuple

from jointcat import tolerances as tol


class Placed(NamedTuple):
    """A point z of an interval, as a function of its position t and of the interval's two ends."""

    z: float
    slope: float
    """dz/dt."""
    by_ends: tuple[float, float]
    curvature: float
    """The derivative of log |slope| by t."""
    widening: float
    """The derivative of log |slope| by the higher end, and minus that by the lower."""


def place(t: float, low: float, high: float) -> Placed | None:
    """The point at position t; None if the interval is empty or t is absurdly far out."""
    width = high - low
    if (low, high) == (-inf, inf):
        return Placed(t, 1.0, (0.0, 0.0), 0.0, 0.0)
    if not (width > tol.NO_MASS and abs(t) < 300):
        return None
    if width < inf:
        p, q = 1 / (1 + exp(-t)), 1 / (1 + exp(t))
        return Placed(low + width * p if t < 0 else high - width * q, width * p * q, (q, p), q - p, 1 / width)
    if high == inf:
        return Placed(low + exp(t), exp(t), (1.0, 0.0), 1.0, 0.0)
    return Placed(high - exp(-t), exp(-t), (0.0, 1.0), -1.0, 0.0)


def position(z: float, low: float, high: float) -> float:
    """The inverse of `place`."""
    if (low, high) == (-inf, inf):
        return z
    below, above = (log(max(gap, tol.NO_MASS)) if gap < inf else 0.0 for gap in (z - low, high - z))
    return below - above
