"""The intracluster correlation of the responses themselves, by analysis of variance of a fit's residuals.

Each sum of squares is set equal to its expectation, which allows for the fitted coefficients (Searle, Casella and
McCulloch 1992, chapter 5). For arms alone this is the estimator of Donner and Klar (2000).

The estimate of a rare event's ICC varies the more the larger the truth is. So each limit of an interval takes the
variance at that limit, as in Zou and Donner (2004), here from the moments of the beta-binomial.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.design import split_formula
from jointcat.data.random_terms import level_codes, nested_order, split_bars
from jointcat.data.study import Study
from jointcat.data.trials import row_trials
from jointcat.errors import ModelError, listing
from jointcat.inference.bias_notices import marked
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import interval

_MOST_STEPS = 200


class _Stratum(NamedTuple):
    """The responses, the groups or the clusters, as cells."""

    cell: Array
    """(rows,) the cell that each row is in."""
    row: Array
    """(cells,) a row of each."""
    copies: Array
    """(cells,) how often each occurs in its cluster."""
    size: Array
    residual: Array
    """(cells, scores) totals, as is `basis` (cells, k)."""
    basis: Array


@dataclass(frozen=True)
class _Anova:
    """Each distinct cluster's part of the sums of squares, from the responses' up to the clusters'."""

    study: Study
    squares: Array
    """(strata, clusters)"""
    expected: Array
    """(strata, components, clusters) the multiple of each variance component in `squares`."""
    sizes: list[tuple[Array, Array]]
    """Of the groups and of the clusters, with how often each occurs."""

    @classmethod
    def of(cls, fit: Record) -> Self:
        study = fit.study
        strata = _strata(fit)
        cluster, weight = strata[-1].cell, study.cluster_weights

        def by_cluster(stratum: _Stratum, values: Array) -> Array:
            return np.bincount(cluster[stratum.row], stratum.copies * values)

        def expected(i: int, j: int) -> Array:
            own, other, finer = strata[i], strata[j], strata[min(i, j)]
            at, there = own.cell[finer.row], other.cell[finer.row]
            fitted = np.vecdot(own.basis[at], other.basis[there])
            spread = other.basis.T * (other.copies * weight[cluster[other.row]]) @ other.basis
            return by_cluster(finer, finer.size * (finer.size - 2 * fitted) / own.size[at]) + by_cluster(
                own, np.vecdot(own.basis @ spread, own.basis) / own.size
            )

        squares = np.array([by_cluster(own, (own.residual**2).sum(1) / own.size) for own in strata])
        multiples = np.array([[expected(i, j) for j in range(len(strata))] for i in range(len(strata))])
        sizes = [(own.size, weight[cluster[own.row]]) for own in strata[1:]]
        found = cls(study, -np.diff(squares, axis=0, append=0), -np.diff(multiples, axis=0, append=0), sizes)
        if (np.diag(found.multiples) < tol.DIFFERENCED * study.nobs).any() or found.df.min() < 0.5:
            raise ModelError(
                f"The terms of '{study.spec.formula}' leave no variation between clusters or within them, so there "
                "is no ICC. Leave out terms that name the clusters or their groups."
            )
        return found

    @property
    def multiples(self) -> Array:
        result: Array = self.expected @ self.study.cluster_weights
        return result

    @property
    def df(self) -> Array:
        return self.multiples[:, 0]

    def table(self) -> tuple[pd.DataFrame, Array]:
        """The share of the variance that lies above each stratum but the first, and its variance by normal theory."""
        squares, inverse = self.squares @ self.study.cluster_weights, np.linalg.inv(self.multiples)
        components = inverse @ squares
        shared = np.triu(np.ones_like(inverse))[1:]
        estimate = shared @ components / components.sum()
        gradient = (shared - estimate[:, None]) @ inverse / components.sum()
        influence = gradient @ (self.squares - components @ self.expected)
        df = self.study.sampling.df if self.study.sampling else self.df[-1]
        sandwich = (self.study.spread(influence) ** 2).sum(1) * self.study.n_clusters / self.df[-1]
        # With few clusters the sandwich is often far too small, so it is never below the normal theory's variance.
        normal = gradient**2 @ (2 * squares**2 / self.df)
        error = np.sqrt(np.maximum(sandwich, normal))
        return pd.DataFrame({"estimate": estimate, "std_error": error, "df": df}), normal

    def inflation(self, correlation: Array) -> Array:
        """How many times the responses' skewness multiplies the variance of each estimate, at these true values."""
        counts = self.study.level_counts
        share, scores = counts / counts.sum(), _scores(self.study)
        second, third = (share @ (scores - share @ scores) ** k for k in (2, 3))
        kurtosis = 1 + (third**2 / second**2).sum() / second.sum()
        return np.array(
            [
                copies @ _variance(r, kurtosis, n) / (copies @ _variance(r, 1, n))
                for r, (n, copies) in zip(correlation.clip(0, 1 - tol.IMPRECISE), self.sizes, strict=True)
            ]
        )

    def lowest(self, estimate: Array) -> Array:
        """The correlations at which the mean of a group, or of a cluster, would not vary."""
        size = np.diag(self.multiples) / self.df
        result: Array = -(1 + (size[:-1] - 1) * np.r_[0, estimate[:-1]]) / np.diff(size)
        return result


def icc(fit: Record, alpha: float) -> pd.DataFrame:
    """A row for the pairs that share each of the `_groups` but none within it, and one for those that share none."""
    anova = _Anova.of(fit)
    table = fit.combined(lambda own: (anova if own is fit else _Anova.of(own)).table()[0])
    estimate, se, df = table.to_numpy().T
    lowest = anova.lowest(estimate)
    width, (own, normal), ends = 1 - lowest, anova.table(), np.array([estimate, estimate])
    between = se**2 - own["std_error"].to_numpy() ** 2  # what imputations add
    for side in (0, 1):
        for _ in range(_MOST_STEPS):
            error = np.sqrt(np.maximum(se**2, normal * anova.inflation(ends[side]) + between))
            # The logit between the limits is twice Fisher's z.
            share = interval((estimate - lowest) / width, error / width, "logit", alpha, df)[:, side]
            last, ends[side] = ends[side].copy(), lowest + width * share
            if not (np.abs(ends[side] - last) > tol.NEGLIGIBLE).any():
                break
    ends[:, estimate > 1 - tol.NEGLIGIBLE] = np.nan
    names = [f"same {', '.join(fit.study.spec.cluster)}"]
    for group in _groups(fit.study):
        names[:1] = [f"{names[0]}, {which} {group}" for which in ("same", "other")]
    columns = {"estimate": estimate.clip(-1, 1), "std_error": se, "lower": ends[0], "upper": ends[1]}
    return marked(fit, pd.DataFrame(columns, pd.Index(names, name="pair")))


def _variance(r: float, kurtosis: float, n: Array) -> Array:
    """Of the estimating function of a beta-binomial cluster of each size, whose standardised responses are z.

    That function is the sum of z z' over pairs, less r (n - 1) times the sum of z squared, all over n.
    """
    pairs, slope = n * (n - 1), r * (n - 1)
    z31, z22 = r * kurtosis, r * kurtosis + 1 - r
    z211 = r * (2 * r * kurtosis + 1 - r) / (1 + r)
    z1111 = 3 * r * z211 / (1 + 2 * r)
    products = pairs * (2 * z22 + (n - 2) * (4 * z211 + (n - 3) * z1111))
    mixed, squares = pairs * (2 * z31 + (n - 2) * z211), n * kurtosis + pairs * z22
    result: Array = (products - 2 * slope * mixed + slope**2 * squares) / n**2
    return result


def _scores(study: Study) -> Array:
    """(levels, scores) the midranks, or under nominal margins each level's indicator."""
    counts = study.level_counts
    midranks = (np.cumsum(counts) - counts / 2)[:, None] / counts.sum()
    return np.eye(len(counts)) if study.spec.margins == "nominal" else midranks


def _groups(study: Study) -> dict[str, Array]:
    """What is nested in the clusters, from the outermost in, with a code at each used row.

    Groups count only if they differ from both the responses and the clusters.
    """
    spec = study.spec
    if spec.crossed:
        raise ModelError(
            "With crossed=, an analysis of variance within and between clusters would be biased. Use mixed() and its "
            "variance_partition()."
        )
    if spec.group:
        responses = row_trials(study.used, spec.trials).sum() if spec.trials else len(study.used)
        series = study.series
        nested = len(np.unique(study.table.cluster[: len(series)])) < len(np.unique(series)) < responses
        return {spec.group: series} if nested else {}
    factors = list(dict.fromkeys(bar.factor for bar in split_bars(split_formula(spec.formula)[1])[1]))
    codes = [level_codes(study, factor) for factor in factors]
    if (order := nested_order(codes)) is None:
        raise ModelError(
            "With crossed factors, an analysis of variance within and between clusters would be biased. The shares of "
            "variance_partition() are the correlations on the latent scale."
        )
    return {
        ":".join(name for name in factors[i] if name not in factors[outer]): codes[i]
        for outer, i in pairwise(order)
    }


def _strata(fit: Record) -> list[_Stratum]:
    """From the responses up to the clusters."""
    study, blocks = fit.study, fit.study.blocks
    row = np.concatenate([block.row[block.observed] for block in blocks])
    count = np.concatenate([block.count[block.observed] for block in blocks])
    cluster = study.table.clusters.member[study.table.cluster[row]]
    trials = row_trials(study.used, study.spec.trials)[row] if study.spec.trials else np.ones(len(row))
    if np.bincount(cluster, trials).max() < 2:
        raise ModelError(
            f"Every cluster of {listing(study.spec.cluster)} has one response, so there is no ICC."
        )
    residual, basis = _residuals(fit, count * study.cluster_weights[cluster])
    rows, each = np.arange(len(row)), count / trials
    strata = [_Stratum(rows, rows, trials, each, each[:, None] * residual, each[:, None] * basis)]
    for codes in (*(group[row] for group in reversed(_groups(study).values())), cluster):
        _, first, cell = np.unique(codes, return_index=True, return_inverse=True)
        total = sparse.csr_array((count, (cell, rows)))
        strata.append(
            _Stratum(cell, first, np.ones(len(first)), total.sum(1), total @ residual, total @ basis)
        )
    return strata


def _residuals(fit: Record, weight: Array) -> tuple[Array, Array]:
    """The scores less their fitted means (rows, scores), and the orthonormal directions in which those means can move.

    The residuals are made orthogonal to these, so that it does not matter which estimator gave the means.
    """
    study, scores = fit.study, _scores(fit.study)

    def means(theta: Array) -> Array:
        return np.vstack([fit.model.population(theta, b)[:, b.observed].T @ scores for b in study.blocks])

    fitted, moves = fit.uncertainty.delta(means, fit.theta)
    root = np.sqrt(weight)[:, None]
    basis = linalg.orth(np.nan_to_num(moves).reshape(len(weight), -1) * root, tol.DIFFERENCED) / root
    y = np.concatenate([block.y[block.observed] for block in study.blocks])
    residual = scores[y] - fitted.reshape(len(y), -1)
    return residual - basis @ (basis.T * weight @ residual), basis
