"""Tests that matched responses have the same margins, or are symmetric.

They are those of McNemar (1947), Bowker (1948), Cochran (1950), Stuart (1955) and Bhapkar (1966).
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import Notice
from jointcat.tables.inputs.profiles import Profiles
from jointcat.tables.monte_carlo import chi_square_p, large_enough, monte_carlo_p
from jointcat.tables.ratios.measures import normal_quantile, quotient

Row = dict[str, float]
# That of a level in ten discordant pairs, which is the usual minimum for McNemar's chi-square.
ENOUGH_INFORMATION = 2.5
MANY_DISCORDANT = 200


def chi_square(statistic: float, df: int, *, holds: bool = True) -> Row:
    """A row of a table of tests, with no p-value unless the approximation `holds`."""
    p_value = chi_square_p(statistic, df) if holds or not df else np.nan
    return {"statistic": float(statistic), "df": int(df), "p_value": p_value}


def tabled(rows: dict[str, Row]) -> pd.DataFrame:
    """Tests by name."""
    columns = dict.fromkeys(["statistic", "df", "p_value", *(name for row in rows.values() for name in row)])
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="test"), list(columns), float)
    return table.astype({"df": "Int64"})


def notices_on(tests: pd.DataFrame, permuted: list[str]) -> Iterator[Notice]:
    """Which tests have a p-value from permutations, and which have none."""
    blank = tests.index[tests["p_value"].isna() & tests["statistic"].notna()]
    if permuted := [name for name in permuted if name not in blank]:
        text = "Too few clusters are discordant for chi-square, so p comes from permuting their responses in"
        yield Notice("permutation", f"{text}: {', '.join(permuted)}.")
    if len(blank):
        yield Notice("sparse", f"The counts are too small to give a p-value for: {', '.join(blank)}.")


class EqualMargins:
    """The score test that units are exchangeable: Cochran's Q for two levels, Stuart-Maxwell for two units."""

    def __init__(self, clusters: Profiles) -> None:
        self.clusters, q, w = clusters, len(clusters.units), clusters.weight
        tallies = clusters.level_counts()
        self._discordant = tallies.max(1) < q

        def covariance(weight: Array) -> Array:
            result: Array = (q * np.diag(weight @ tallies) - (tallies.T * weight) @ tallies) / q
            return result

        # The rank depends on which profiles occur, not on how often, and is safer found without the weights.
        basis, variance = linalg.orth(covariance(np.ones(len(w))), rcond=tol.COLLINEAR), covariance(w)
        self._precision = (q - 1) * basis @ np.linalg.solve(basis.T @ variance @ basis, basis.T)
        self.statistic = float(self._distance(clusters.unit_counts()))
        self.df = (q - 1) * basis.shape[1]
        self.information = float(
            min((v / q for v in np.diag(variance) if v > tol.NEGLIGIBLE), default=np.inf)
        )
        """The variance of a unit's count of the level that varies least."""

    @property
    def holds(self) -> bool:
        """Whether the statistic is near chi-square. Among many discordant clusters a rare level adds little."""
        many = self.clusters.weight[self._discordant].sum() >= MANY_DISCORDANT
        return bool(self.information >= ENOUGH_INFORMATION or many)

    @property
    def suits_marginal_models(self) -> bool:
        """Whether G2 of a model of the margins is near chi-square.

        The fit moves the margins by reweighting the profiles, and what that takes grows with the square of q.
        """
        return self.information >= ENOUGH_INFORMATION * len(self.clusters.units) ** 2 / 4

    def row(self) -> Row:
        """By chi-square where that holds, and otherwise by permuting each cluster's responses."""
        row = chi_square(self.statistic, self.df)
        if not self.holds:
            sets = np.sort(self.clusters.y[self._discordant], axis=1)
            sets = sets.repeat(self.clusters.weight[self._discordant].astype(int), axis=0)
            # In one order, however the data came.
            sets = sets[np.lexsort(sets.T)]
            row["p_value"] = monte_carlo_p(self.statistic, partial(self._permuted, sets), sets.size)
        return row

    def _permuted(self, sets: Array, draws: int, generator: np.random.Generator) -> Array:
        y = generator.permuted(np.broadcast_to(sets, (draws, *sets.shape)), axis=2)
        return self._distance(np.stack([(y == a).sum(1) for a in range(len(self.clusters.levels))], axis=-1))

    def _distance(self, totals: Array) -> Array:
        """Of (..., q, f) counts from their mean over the units."""
        gaps = totals - totals.mean(-2, keepdims=True)
        distance: Array = ((gaps @ self._precision) * gaps).sum((-2, -1))
        return distance


def bhapkar(score: Row, holds: bool, n: float) -> Row:
    """The Wald form of the Stuart-Maxwell test. It has no value where the differences have no variance."""
    statistic, df = score["statistic"], int(score["df"])
    rest = 1 - statistic / n
    # Dividing by `rest` makes it reject too often unless the pairs are many.
    return chi_square(statistic / rest if rest > tol.COLLINEAR else np.nan, df, holds=holds and n >= 25 * df)


def bowker(counts: Array) -> tuple[Row, bool]:
    """The test of symmetry, and whether chi-square holds. If not, p comes from tossing each pair for its side."""
    used = np.triu(counts + counts.T, 1) > 0
    totals = (counts + counts.T)[used].astype(np.int64)

    def distance(above: Array) -> Array:
        result: Array = ((2.0 * above - totals) ** 2 / totals).sum(-1)
        return result

    def tossed(draws: int, generator: np.random.Generator) -> Array:
        return distance(generator.binomial(totals, 0.5, (draws, len(totals))))

    row, holds = chi_square(float(distance(counts[used])), len(totals)), large_enough(totals / 2)
    if not holds:
        row["p_value"] = monte_carlo_p(row["statistic"], tossed, len(totals))
    return row, holds


def mcnemar(up: int, down: int, alpha: float) -> dict[str, Row]:
    """Four versions of the test, each with the interval for the odds ratio up / down that inverts it."""
    n, z = up + down, normal_quantile(alpha)
    tail, beyond = (_at_least(max(up, down) + more, n, 0.5) for more in (0, 1))
    rows = {
        "mcnemar": chi_square((up - down) ** 2 / max(n, 1), min(n, 1), holds=n >= 10),
        "mcnemar_corrected": chi_square(max(abs(up - down) - 1, 0) ** 2 / max(n, 1), min(n, 1)),
        "mcnemar_exact": {"p_value": min(2 * tail, 1)},
        "mcnemar_mid_p": {"p_value": min(tail + beyond, 1)},
    }

    def lowest_shares(x: int) -> list[float]:
        """By each test, the lower limit of the share of discordant pairs that go the way of these x."""
        if x == 0:
            return [0.0] * 4
        mid = optimize.brentq(
            lambda p: _at_least(x, n, p) + _at_least(x + 1, n, p) - alpha, 0, 1, xtol=tol.UNDERFLOW
        )
        return [wilson(x, n, z), wilson(x - 0.5, n, z), special.betaincinv(x, n - x + 1, alpha / 2), mid]

    for row, low, high in zip(rows.values(), lowest_shares(up), lowest_shares(down), strict=True):
        row |= {"odds_ratio": quotient(up, down)} | odds_limits(low, high)
    return rows


def wilson(x: float, n: float, z: float) -> float:
    """The lower score limit of the share x / n."""
    return float((x + z**2 / 2 - z * np.sqrt(x * (n - x) / n + z**2 / 4)) / (n + z**2)) if x else 0.0


def odds_limits(up: float, down: float) -> Row:
    """The interval for the odds of a rise, from the lower limits of the shares of rises and of falls."""
    return {"lower": up / (1 - up), "upper": (1 - down) / down if down else np.inf}


def _at_least(x: int, n: int, p: float) -> float:
    """A binomial's upper tail."""
    if x <= 0:
        return 1.0
    return float(special.betainc(x, n - x + 1, p)) if x <= n else 0.0
