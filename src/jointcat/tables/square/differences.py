"""The difference of two paired proportions, with Tango's (1998) score interval."""

import numpy as np
import pandas as pd
from scipy import optimize

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.inference.uncertainty import quantile
from jointcat.tables.inputs.profiles import Profiles
from jointcat.tables.ratios.measures import normal_quantile

_NUDGE = 1e-3
"""In pairs: the variance can be 0 at the estimate itself, so the search starts this far above it."""


def differences(counts: Array, alpha: float, pairs: Profiles | None = None) -> pd.DataFrame:
    """For each level of a square table: its share in the rows, in the columns, and the second less the first.

    Where its `pairs` share clusters, the interval is that of the counts over their design effect.
    """
    n, z, rows = counts.sum(), normal_quantile(alpha), []
    for level, (first, second) in enumerate(zip(counts.sum(1), counts.sum(0), strict=True)):
        up, down, effect = second - counts[level, level], first - counts[level, level], 1.0
        if pairs and pairs.within:
            change = (pairs.y == level) @ np.array([-1, 1])
            effect, df = pairs.within.design_effect(change - (up - down) / n, np.ones(len(change), bool))
            z = float(quantile(alpha, df))
        fall, rise = (
            _upper_limit(a / effect, b / effect, n / effect, z) for a, b in ((down, up), (up, down))
        )
        rows.append((first / n, second / n, (up - down) / n, -fall, rise))
    return pd.DataFrame(rows, columns=["first", "second", "estimate", "lower", "upper"])


def _upper_limit(up: float, down: float, n: float, z: float) -> float:
    """The greatest difference that the score test accepts, where `up` of n pairs rise and `down` fall."""
    if up == n:
        return 1.0

    def excess(difference: float) -> float:
        # The most likely share of falling pairs at this difference is the larger root of a quadratic.
        middle = up + down - (2 * n - up + down) * difference
        falling = (middle + np.sqrt(max(middle**2 + 8 * n * down * difference * (1 - difference), 0))) / (
            4 * n
        )
        variance = n * (2 * falling + difference * (1 - difference))
        return float(n * difference - (up - down) - z * np.sqrt(max(variance, 0)))

    return float(optimize.brentq(excess, (up - down + _NUDGE * min(z**2, 1)) / n, 1, xtol=tol.ROOT))
