"""Tests that matched responses have the same margins, or are symmetric."""

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from jointcat.arrays import Array
from jointcat.tables.inputs.profiles import Profiles
from jointcat.tables.ratios.measures import normal_quantile
from jointcat.tables.square.goodness import chi_square_p

Row = dict[str, float]


def chi_square(statistic: float, df: int) -> Row:
    """A row of a table of tests."""
    return {"statistic": float(statistic), "df": int(df), "p_value": chi_square_p(statistic, df)}


def tabled(rows: dict[str, Row]) -> pd.DataFrame:
    """Tests by name."""
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="test")).astype({"df": "Int64"})


def mantel_haenszel(clusters: Profiles) -> Row:
    """The score test that units are exchangeable: Cochran's Q for two levels, Stuart-Maxwell for two units."""
    q, w = len(clusters.units), clusters.weight
    totals = np.array([np.bincount(unit, w, len(clusters.levels)) for unit in clusters.y.T])
    tallies = clusters.level_counts()

    def covariance(weight: Array) -> Array:
        result: Array = (q * np.diag(weight @ tallies) - (tallies.T * weight) @ tallies) / q
        return result

    # The rank depends on which profiles occur, not on how often, and is safer found without the weights.
    basis = linalg.orth(covariance(np.ones(len(w))), rcond=1e-10)
    gaps = (totals - totals.mean(0)) @ basis
    statistic = (q - 1) * (gaps.T * np.linalg.solve(basis.T @ covariance(w) @ basis, gaps.T)).sum()
    return chi_square(statistic, (q - 1) * basis.shape[1])


def bhapkar(score: Row, n: float) -> Row:
    """The Wald form of the Stuart-Maxwell test. It has no value where the differences have no variance."""
    rest = 1 - score["statistic"] / n
    return chi_square(score["statistic"] / rest if rest > 1e-10 else np.nan, int(score["df"]))


def bowker(counts: Array) -> Row:
    """Each pair of mirror cells that is not empty gives one degree of freedom."""
    used = np.triu(counts + counts.T, 1) > 0
    return chi_square(((counts - counts.T)[used] ** 2 / (counts + counts.T)[used]).sum(), used.sum())


def mcnemar(up: int, down: int, alpha: float) -> dict[str, Row]:
    """Four versions of the test, each with the interval for the odds ratio up / down that inverts it."""
    n, z = up + down, normal_quantile(alpha)
    tail, beyond = (_at_least(max(up, down) + more, n, 0.5) for more in (0, 1))
    rows = {
        "mcnemar": chi_square((up - down) ** 2 / max(n, 1), min(n, 1)),
        "mcnemar_corrected": chi_square(max(abs(up - down) - 1, 0) ** 2 / max(n, 1), min(n, 1)),
        "mcnemar_exact": {"p_value": min(2 * tail, 1)},
        "mcnemar_mid_p": {"p_value": min(tail + beyond, 1)},
    }

    def wilson(x: float) -> float:
        return float((x + z**2 / 2 - z * np.sqrt(x * (n - x) / n + z**2 / 4)) / (n + z**2))

    def lowest_shares(x: int) -> list[float]:
        """By each test, the lower limit of the share of discordant pairs that go the way of these x."""
        if x == 0:
            return [0.0] * 4
        mid = optimize.brentq(
            lambda p: _at_least(x, n, p) + _at_least(x + 1, n, p) - alpha, 0, 1, xtol=1e-300
        )
        return [wilson(x), wilson(x - 0.5), special.betaincinv(x, n - x + 1, alpha / 2), mid]

    for row, low, high in zip(rows.values(), lowest_shares(up), lowest_shares(down), strict=True):
        row["odds_ratio"] = up / down if down else np.inf if up else np.nan
        row["lower"], row["upper"] = low / (1 - low), (1 - high) / high if high else np.inf
    return rows


def _at_least(x: int, n: int, p: float) -> float:
    """A binomial's upper tail."""
    return 1.0 if x <= 0 else 0.0 if x > n else float(special.betainc(x, n - x + 1, p))
