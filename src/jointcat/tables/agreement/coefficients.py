"""Coefficients of agreement beyond chance, for any number of raters and with ratings missing.

Each is (observed - expected) / (1 - expected). The observed agreement is the mean credit of a cluster's pairs
of ratings, and the expected one is a quadratic form in the shares of the levels. The coefficients differ in
that form's matrix, and in how they weigh the clusters (Gwet 2014). The ordinal metric is Krippendorff's (2011).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.inference.uncertainty import p_values, quantile
from jointcat.tables.inputs.clusters import Clusters
from jointcat.tables.inputs.profiles import Profiles

_COLUMNS = ["estimate", "std_error", "lower", "upper", "p_value", "observed", "expected"]
_FEWEST_CLUSTERS = 20


@dataclass(frozen=True)
class Ratings:
    """n distinct clusters, as one coefficient reads them."""

    weight: Array
    """(n,) how often each occurs."""
    agreement: Array
    """(n,) the mean credit of its pairs."""
    size: Array
    """(n,) the number of its ratings."""
    in_observed: Array
    """(n,) how much it counts in the observed agreement."""
    in_shares: Array
    """(n,) and in the shares of the levels."""
    first: Array
    """(n, f) the share of each level in a pair's first rating."""
    second: Array
    ranks: Array | None = None
    """(f,) the levels' midranks, where the credit is made from them."""

    def averaged(self) -> tuple[Array, Array, Array, Array]:
        """`in_observed` and `in_shares` scaled to sum to 1 over all clusters, and the two mean shares."""
        u, v = (part / (self.weight @ part) for part in (self.in_observed, self.in_shares))
        return u, v, (self.weight * v) @ self.first, (self.weight * v) @ self.second


@dataclass(frozen=True)
class Coefficient:
    """An estimate with its delta-method error."""

    value: float
    error: float
    observed: float
    expected: float
    debiased: float
    """The value less the bias that comes from squaring estimated shares."""
    influence: Array
    """(n,) how far one more of each cluster would move the value."""


def agreement_table(sets: Profiles, alpha: float, *, cohen: bool) -> pd.DataFrame:
    """Every coefficient, plain and on an ordered scale weighted. Cohen's kappa is for two raters."""
    f, size = len(sets.levels), len(sets.declared)
    tallies, member = np.unique(sets.level_counts(), axis=0, return_inverse=True)
    weight = np.bincount(member, sets.weight)
    gap = np.abs(np.subtract.outer(range(size), range(size))) / (size - 1)
    credits = {"": np.eye(size)}
    if sets.declared.ordered and size > 2:
        credits |= {"_linear": 1 - gap, "_quadratic": 1 - gap**2}
    pooled = partial(_row, alpha=alpha, within=sets.within, member=member)

    rows: dict[str, dict[str, list[float]]] = {}
    for suffix, whole in credits.items():
        credit = whole[np.ix_(sets.places, sets.places)]
        padding = _padding(f, neighbours=bool(suffix))
        by_cluster = partial(_of_tallies, tallies, weight, credit, by_rating=False)
        by_rating = partial(_of_tallies, tallies, weight, credit, by_rating=True)
        found = {"kappa": _cohen(sets, credit, padding, alpha)} if cohen else {}
        found["fleiss_kappa"] = pooled(by_cluster, credit, padding, tested=True)
        found["gwet_ac1"] = pooled(by_cluster, (1 - np.eye(f)) * whole.sum() / (size * (size - 1)), padding)
        found["krippendorff_alpha"] = pooled(by_rating, credit, padding, tested=True)
        found["brennan_prediger"] = pooled(by_cluster, np.full((f, f), whole.mean()), padding)
        for name, row in found.items():
            rows.setdefault(name, {})[name + suffix] = row
    alphas, paired = rows["krippendorff_alpha"], (weight * (tallies.sum(1) > 1)) @ tallies
    if len(credits) > 1:
        ranks = _midranks(paired / paired.sum())
        credit = 1 - np.subtract.outer(ranks, ranks) ** 2
        by_rank = partial(_of_tallies, tallies, weight, credit, by_rating=True, ranks=ranks)
        alphas["krippendorff_alpha_ordinal"] = pooled(by_rank, credit, padding, tested=True)
    for name, row in alphas.items():
        alphas[name] = _without_replacement(row, paired.sum())
    named = {name: row for family in rows.values() for name, row in family.items()}
    table = pd.DataFrame.from_dict(named, "index", columns=_COLUMNS).rename_axis("measure")
    # The padding pulls the interval away from the ends of the range, where the estimate may lie.
    table["lower"] = np.minimum(table["lower"], table["estimate"])
    table["upper"] = np.maximum(table["upper"], table["estimate"])
    return table


def _padding(f: int, *, neighbours: bool) -> Array:
    """Two made-up clusters, spread over the cells of a table: one agrees, and one does not.

    As in Agresti and Coull's interval for a share, they keep a rare level or a run of agreements from making
    the interval falsely narrow. They enter no estimate.
    """
    apart = np.eye(f, k=1) + np.eye(f, k=-1) if neighbours else 1 - np.eye(f)
    padding: Array = np.eye(f) / f + apart / apart.sum()
    return padding


def _midranks(shares: Array) -> Array:
    """The share below the middle of each level, along the last axis."""
    ranks: Array = shares.cumsum(-1) - shares / 2
    return ranks


def _cohen(sets: Profiles, credit: Array, padding: Array, alpha: float) -> list[float]:
    """Of the complete pairs, where each of the two raters has shares of their own."""
    complete, level = sets.y.min(1) >= 0, np.eye(len(credit))

    def read(padding: Array) -> Ratings:
        i, j = np.vstack([sets.y[complete], np.argwhere(padding)]).T
        weight, ones = np.append(sets.weight[complete], padding[padding > 0]), np.ones(len(i))
        return Ratings(weight, credit[i, j], 2 * ones, ones, ones, level[i], level[j])

    within = sets.within and sets.within.among(complete)
    return _row(read, credit, padding, alpha, within, np.arange(complete.sum()), tested=True)


def _of_tallies(
    tallies: Array,
    weight: Array,
    credit: Array,
    padding: Array,
    *,
    by_rating: bool,
    ranks: Array | None = None,
) -> Ratings:
    """Raters are exchangeable. Each cluster counts once or, `by_rating`, once for each rating that has a fellow."""
    sizes = tallies.sum(1)
    usual = round(np.average(sizes[sizes > 1], weights=weight[sizes > 1]))
    i, j = np.nonzero(padding)
    level = np.eye(len(credit))
    tallies = np.vstack([tallies, (usual - usual // 2) * level[i] + usual // 2 * level[j]])
    sizes = tallies.sum(1)
    agreement = (tallies * (tallies @ credit - 1)).sum(1) / np.maximum(sizes * (sizes - 1), 1)
    in_observed = np.where(sizes > 1, sizes if by_rating else 1, 0)
    in_shares = in_observed if by_rating else np.ones(len(sizes))
    shares = tallies / sizes[:, None]
    weight = np.append(weight, padding[i, j])
    return Ratings(weight, agreement, sizes, in_observed, in_shares, shares, shares, ranks)


def _without_replacement(row: list[float], n_ratings: float) -> list[float]:
    """Krippendorff's correction: a rating cannot be paired with itself by chance."""
    kept = 1 - 1 / n_ratings
    estimate, error, *inference, observed, expected = row
    return [1 - kept * (1 - estimate), kept * error, *inference, 1 - kept * (1 - observed), expected]


def _row(
    read: Callable[[Array], Ratings],
    chance: Array,
    padding: Array,
    alpha: float,
    within: Clusters | None,
    member: Array,
    *,
    tested: bool = False,
) -> list[float]:
    """`tested` says that independent ratings give a coefficient of 0, so that its error there is known.

    Sets `within` larger clusters count as fewer, by their design effect. `member` is each one's row of the ratings.
    """
    ratings = read(np.zeros_like(padding))
    found, n = _coefficient(ratings, chance), ratings.weight[ratings.size > 1].sum()
    effect, df = 1.0, n - 1
    if within:
        effect, df = within.design_effect(found.influence[member], ratings.size[member] > 1)
    widened = read(effect * padding)
    padded = _coefficient(replace(widened, weight=widened.weight / effect), chance)
    # Fisher's z above 0, where the range ends at 1. Below 0 it can pass -1, so the scale stays as it is.
    above = max(padded.debiased, 0)
    centre = np.arctanh(above) + min(padded.debiased, 0)
    error = padded.error / (1 - above**2)
    ends = centre + np.array([-1, 1]) * quantile(alpha, df) * error
    lower, upper = np.where(ends > 0, np.tanh(ends), ends)
    if found.value >= -1:
        lower = np.maximum(lower, -1)
    p_value = float(p_values(centre / error, df))
    if tested and not within and n >= _FEWEST_CLUSTERS and (null := _null_error(ratings, chance)):
        p_value = float(p_values(np.divide(found.observed - found.expected, null), np.inf))
    if np.isnan(found.value):
        p_value = np.nan
    return [found.value, found.error * np.sqrt(effect), lower, upper, p_value, found.observed, found.expected]


def _coefficient(ratings: Ratings, chance: Array) -> Coefficient:
    w, (u, v, first, second) = ratings.weight, ratings.averaged()
    observed, expected = 1 - (w * u) @ (1 - ratings.agreement), first @ chance @ second
    if expected > 1 - tol.LAST_DIGITS:
        return Coefficient(np.nan, np.nan, observed, expected, np.nan, 0 * w)
    value = (observed - expected) / (1 - expected)
    # How far each cluster moves the shares, and through them the expected agreement.
    moves = [v[:, None] * (ratings.first - first), v[:, None] * (ratings.second - second)]
    on_expected = moves[0] @ chance @ second + moves[1] @ chance @ first
    influence = (u * (ratings.agreement - observed) - (1 - value) * on_expected) / (1 - expected)
    if ratings.ranks is not None:
        # A cluster also moves the midranks, and through them the credit of every pair that differs.
        coincidences = (
            ratings.first.T * w * u * ratings.size / np.maximum(ratings.size - 1, 1)
        ) @ ratings.first
        excess = coincidences - (1 - value) * np.outer(first, first)
        by_rank = -4 * (excess * np.subtract.outer(ratings.ranks, ratings.ranks)).sum(1)
        influence += _midranks(moves[0]) @ by_rank / (1 - expected)
    unbiased = expected - w @ ((moves[0] @ chance) * moves[1]).sum(1)
    value, error = (x if abs(x) > tol.LAST_DIGITS else 0.0 for x in (value, np.sqrt(w @ influence**2)))
    return Coefficient(value, error, observed, expected, (observed - unbiased) / (1 - unbiased), influence)


def _null_error(ratings: Ratings, credit: Array) -> float | None:
    """The error of observed less expected if all ratings are independent; None where it is far from normal."""
    w, (u, v, first, second) = ratings.weight, ratings.averaged()
    expected, chance = first @ credit @ second, np.outer(first, second)
    # A pair's credit is a part for each rating, and this rest.
    own = credit @ second - expected
    rest = credit - own[:, None] - first @ credit
    square, fourth = ((chance * rest**power).sum() for power in (2, 4))
    pairs = ratings.size * (ratings.size - 1) / 2
    # For a rare level, this rule asks that chance alone would give five pairs that agree on it.
    if square < tol.NO_SPREAD or (w @ pairs) * square**2 < 5 * fourth:
        return None
    # The ratings' own parts cancel, unless lone ratings enter the shares.
    lone = 4 * (first @ own**2) * (w @ ((u - v) ** 2 / ratings.size))
    return float(np.sqrt(square * (w @ (u**2 / np.maximum(pairs, 1))) + lone))
