"""Tests of matched sets that share clusters: score tests with the variance of the clusters' totals.

For two units and two levels that is the statistic of Obuchowski (1998), but for her factor (G - 1) / G.
Among few clusters, p comes from flipping the signs of those totals (Hemerik, Goeman and Finos 2020).
"""

import numpy as np
from scipy import linalg, sparse

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.inference.uncertainty import quantile
from jointcat.tables.inputs.clusters import Clusters
from jointcat.tables.inputs.profiles import Profiles
from jointcat.tables.monte_carlo import monte_carlo_p
from jointcat.tables.ratios.measures import quotient
from jointcat.tables.square.homogeneity import MANY_DISCORDANT, Row, chi_square, odds_limits, wilson


class ScoreTest:
    """That `scores` (sets, p), which are whole numbers, have a mean of 0."""

    def __init__(self, clusters: Clusters, scores: sparse.csr_array) -> None:
        totals = clusters.counts @ scores
        moved = abs(totals).sum(1) > 0
        self._totals, self._weight = totals[moved], clusters.weight[moved]
        values, vectors = linalg.eigh((self._totals.T @ (self._totals * self._weight[:, None])).toarray())
        kept = values > tol.ROUNDING * values.max(initial=1)
        self._whiten = vectors[:, kept] / np.sqrt(values[kept])
        self.statistic = float(((self._weight @ self._totals @ self._whiten) ** 2).sum())
        self.df = int(kept.sum())
        self.holds = not self.df or self._weight.sum() >= MANY_DISCORDANT
        """Whether the statistic is near chi-square."""

    def row(self) -> Row:
        """By chi-square where that holds, and otherwise by flipping signs, which leaves the variance as it is."""
        row = chi_square(self.statistic, self.df)
        if self.holds:
            return row
        totals = self._totals.toarray().repeat(self._weight.astype(int), axis=0)
        # In one order, however the data came.
        standard = totals[np.lexsort(totals.T)] @ self._whiten

        def flipped(draws: int, generator: np.random.Generator) -> Array:
            statistics: Array = ((generator.choice([-1, 1], (draws, len(totals))) @ standard) ** 2).sum(1)
            return statistics

        return row | {"p_value": monte_carlo_p(self.statistic, flipped, len(totals))}


def equal_margins(sets: Profiles, clusters: Clusters) -> ScoreTest:
    """A set's scores are the indicators of each later unit's level, less those of the first unit's."""
    level = sparse.eye_array(len(sets.levels), format="csr")[:, 1:]
    first, *later = (level[codes] for codes in sets.y.T)
    return ScoreTest(clusters, sparse.hstack([unit - first for unit in later], format="csr"))


def symmetry(pairs: Profiles, clusters: Clusters) -> ScoreTest:
    """A pair scores 1 or -1, by its side of the diagonal, for its two mirror cells."""
    mirror = np.unique(np.sort(pairs.y, axis=1), axis=0, return_inverse=True)[1]
    side = np.sign(np.diff(pairs.y)[:, 0]).astype(float)
    return ScoreTest(clusters, sparse.csr_array((side, (np.arange(len(side)), mirror))))


def odds_ratio(pairs: Profiles, clusters: Clusters, alpha: float) -> Row:
    """The matched-pairs odds ratio, with Wilson's interval at the effective numbers of discordant pairs."""
    rises, falls = pairs.y[:, 1] > pairs.y[:, 0], pairs.y[:, 1] < pairs.y[:, 0]
    up, down = float(pairs.weight @ rises), float(pairs.weight @ falls)
    lowest = [0.0, 0.0]
    if n := up + down:
        effect, df = clusters.design_effect((down * rises - up * falls) / n, rises | falls)
        lowest = [wilson(x / effect, n / effect, float(quantile(alpha, df))) for x in (up, down)]
    return {"odds_ratio": quotient(up, down)} | odds_limits(*lowest)
