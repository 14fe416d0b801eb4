"""When a chi-square holds, and the p-value from random tables where it does not.

The rule is Cochran's (1954). The p-value is Hope's (1968), and the random tables are Patefield's (1981).
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array

_MOST_DRAWS, _FEWEST_DRAWS = 9999, 999
_FITTING_ERROR = 1e-6
"""A fitted count of 5 may come out this much lower."""
_WORK = 20_000_000
_CHUNK = 1_000_000


def chi_square_p(statistic: float, df: float) -> float:
    """The upper tail. With no degrees of freedom nothing can speak against the hypothesis, so it is 1."""
    return float(special.chdtrc(df, statistic)) if df else 1.0


def large_enough(expected: Array, repeats: Array | None = None) -> bool:
    """Cochran's rule: four fifths of the expected counts are 5 or more. Each stands for `repeats` cells."""
    return not expected.size or bool(
        np.average(expected.ravel() > 5 - _FITTING_ERROR, weights=repeats) >= 0.8
    )


def monte_carlo_p(observed: float, draw: Callable[[int, np.random.Generator], Array], cost: int) -> float:
    """The share of random statistics that reach the observed one, which counts as one of them.

    `draw(n, generator)` gives n statistics, and `cost` is the size of the array behind each. The seed is fixed,
    so one table has one p-value. It is NaN where too few draws are affordable.
    """
    draws = min(_MOST_DRAWS, _WORK // cost)
    if draws < _FEWEST_DRAWS:
        return np.nan
    generator, step = np.random.default_rng(0), _CHUNK // cost
    found = np.concatenate([draw(min(step, draws - done), generator) for done in range(0, draws, step)])
    return (1 + int((found >= observed - tol.NEGLIGIBLE * (1 + abs(observed))).sum())) / (1 + draws)


def independence_p(counts: Array, statistic: Callable[[Array], Array]) -> float:
    """The p-value of a `statistic` of (..., rows, columns) tables, among all those with the same margins."""
    from scipy.stats import random_table

    # SciPy's tables hold 32-bit counts.
    if counts.sum() >= 2**31:
        return np.nan
    tables = random_table(counts.sum(1), counts.sum(0))
    return monte_carlo_p(
        float(statistic(counts)), lambda n, rng: statistic(tables.rvs(n, random_state=rng)), counts.size
    )
