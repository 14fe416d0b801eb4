"""The difference of two paired proportions, with Tango's score interval."""

import numpy as np
import pandas as pd
from scipy import optimize

from jointcat.arrays import Array
from jointcat.tables.ratios.measures import normal_quantile


def differences(counts: Array, alpha: float) -> pd.DataFrame:
    """For each level of a square table: its share in the rows, in the columns, and the second less the first."""
    n, z = counts.sum(), normal_quantile(alpha)
    gained, lost = counts.sum(0) - np.diag(counts), counts.sum(1) - np.diag(counts)
    table = {
        "first": counts.sum(1) / n,
        "second": counts.sum(0) / n,
        "estimate": (gained - lost) / n,
        "lower": [-_upper_limit(down, up, n, z) for up, down in zip(gained, lost, strict=True)],
        "upper": [_upper_limit(up, down, n, z) for up, down in zip(gained, lost, strict=True)],
    }
    return pd.DataFrame(table)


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

    # The variance can be 0 at the estimate itself, so start just above it.
    return float(optimize.brentq(excess, (up - down + 1e-3 * min(z**2, 1)) / n, 1, xtol=1e-15))
