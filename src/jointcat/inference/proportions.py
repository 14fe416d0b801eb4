"""An interval for a proportion that keeps a width at 0 and at 1."""

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arguments import require_alpha
from jointcat.arrays import Array


def korn_graubard(p: Array, se: Array, count: Array, alpha: float) -> tuple[Array, Array]:
    """Clopper and Pearson's limits at the effective sample size, which is at most `count` (Korn and Graubard 1998)."""
    require_alpha(alpha)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(se < tol.ROUNDING, count, np.minimum(p * (1 - p) / se**2, count))
    events, others = np.maximum(size * p, tol.ROUNDING), np.maximum(size * (1 - p), tol.ROUNDING)
    return special.betaincinv(events, others + 1, alpha / 2), special.betaincinv(
        events + 1, others, 1 - alpha / 2
    )
