"""A test of the association that needs no refitting.

Each cluster gives a few sums of products of its residuals, which errors in the margins hardly move. Their means
and covariances under the fit come from fresh responses for the same clusters. So does their regression on the
scores, which allows for the estimated parameters.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block, repeated, responses
from jointcat.data.survey import summed
from jointcat.diagnostics.expected import MANY_RESPONSES
from jointcat.diagnostics.forecast_test import forecast_test
from jointcat.diagnostics.tallies import Layout
from jointcat.diagnostics.unit_pairs import UnitPairs
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.p_values import f_p_value, score_test

_WORK = 1e5
"""Responses drawn, times the kernel's nodes."""
_MOST_COPIES = 200
_SPARE = 200
"""The fewest degrees of freedom of the statistics' covariance."""
_DESIGN_CELLS = 2**21
_MOST_PAIRS = 21
_USUAL_SIZE = 20


class AssociationTest(NamedTuple):
    """Without a test the numbers are NaN, and `obstacle` says why."""

    statistic: float = np.nan
    df: float = np.nan
    p_value: float = np.nan
    obstacle: str = ""
    pairs: tuple[tuple[Any, Any], ...] = ()
    """The pairs of units that are clearly more alike than the fit allows, the most so first."""


def association_test(fit: LikelihoodRecord, layout: Layout, rng: np.random.Generator) -> AssociationTest:
    """Observed less expected products of residuals, pooled over like pairs."""
    if obstacle := _obstacle(fit, layout):
        return AssociationTest(obstacle=obstacle)
    if fit.selective:
        return AssociationTest(*forecast_test(fit, _features(fit)))
    study, model, tangent = fit.study, fit.model, fit.estimate.tangent
    blocks = model.sized(study.blocks)
    weight = np.concatenate([block.weight for block in blocks])
    units = sum(block.present.sum(0) @ block.weight for block in blocks)
    cells = units * model.kernel.nodes * max(1, model.size / _USUAL_SIZE)  # a draw keeps every score
    # Two copies, the fewest that give a variance, make it 1.5 times that of exact means, and four 1.25 times.
    fewest = 4 if (distinct := responses(blocks)) < MANY_RESPONSES else 2
    times = np.clip(_WORK / cells, fewest * min(1, max(distinct, _WORK) / units), _MOST_COPIES)
    least = 1 + np.ceil((model.size + _SPARE) / len(weight))
    copies = np.maximum(np.ceil(weight * times), least).astype(int)
    pairs, owner = UnitPairs.of(fit), np.repeat(np.arange(len(weight)), copies)
    ends = np.cumsum([len(block.weight) for block in blocks])[:-1]
    found = [
        _against_draws(fit, layout, pairs, *own, rng)
        for own in zip(blocks, fit.estimate.scores, np.split(copies, ends), strict=True)
    ]
    gaps, values = map(np.hstack, zip(*found, strict=True))
    del found

    # The means have an error of their own, which the second factor allows for.
    share = (weight * (1 + weight / copies) / (copies - 1))[owner]
    covariance, k = (values * share) @ values.T, tangent.shape[1]
    slopes = np.linalg.lstsq(covariance[:k, :k], covariance[:k, k:], rcond=tol.COLLINEAR)[0]
    values, gaps = (x[k:] - slopes.T @ x[:k] for x in (values, gaps))
    scale = np.sqrt(np.maximum(np.diag(covariance)[k:], tol.ROUNDING))
    variances, axes = np.linalg.eigh((values * share) @ values.T / np.outer(scale, scale))
    to_standard = (
        axes[:, variances > tol.SIMULATED] / np.sqrt(variances[variances > tol.SIMULATED])
    ).T / scale
    if not (df := len(to_standard)):
        return AssociationTest(obstacle="the model is free to fit every pattern that the test looks at")
    if study.sampling:
        parts = np.split(to_standard @ gaps, ends, axis=1)
        return AssociationTest(
            *score_test(*summed(study.sampling, zip(blocks, parts, strict=True)), study.sampling.df)
        )
    statistic = float(((to_standard @ gaps @ weight) ** 2).sum())
    # Rare patterns give the statistic heavier tails than chi-square's, so match its variance too.
    fourth = ((to_standard @ values) ** 2).sum(0) ** 2 @ (weight / copies * (copies / (copies - 1)) ** 2)[
        owner
    ]
    spread = 1 + fourth / (2 * df)
    # The covariance is an estimate, from which the scores take k degrees of freedom: Hotelling's test.
    total = share.sum() ** 2 / (share @ share) * (1 - len(weight) / len(share))
    left = max(total - k - df + 1, 1)
    pooled = AssociationTest(statistic, df, f_p_value(statistic / df * left / total, df / spread, left))
    if (worst := pairs.test(float((copies / weight).min()))) is None:
        return pooled
    # Pooling hides a few pairs, such as mirror joints. Where it has, Sidak's rule joins the two tests.
    if _pooling(layout, model.shape.ordered).shape == (pairs.count, pairs.count):
        return pooled._replace(pairs=worst.pairs)
    lower = min(pooled, AssociationTest(worst.statistic, 1, worst.p_value), key=lambda test: test.p_value)
    return lower._replace(p_value=lower.p_value * (2 - lower.p_value), pairs=worst.pairs)


def _against_draws(
    fit: LikelihoodRecord,
    layout: Layout,
    pairs: UnitPairs,
    block: Block,
    scores: Array,
    copies: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """The scores and products of a block's clusters, and of their drawn copies, less the means of those copies."""
    model, tangent, drawn = fit.model, fit.estimate.tangent, []
    seen = np.hstack([_products(fit, layout, piece, pairs, drawn=False) for piece in layout.pieces((block,))])
    step = max(1, _DESIGN_CELLS // (len(block.y) * model.size))
    copied = repeated(replace(block, weight=block.weight / copies), copies, step)
    for piece in (piece for part in copied for piece in layout.pieces(model.sized((part,)))):
        state = model.at(fit.theta, piece)
        y = np.where(piece.observed, model.kernel.draw(state.mu, state.values, piece, rng), piece.y)
        fresh = replace(piece, y=y.astype(np.int8))
        with np.errstate(all="ignore"):
            own = np.nan_to_num(replace(state, block=fresh).scores()[1])
        drawn.append(np.vstack([tangent.T @ own, _products(fit, layout, fresh, pairs, drawn=True)]))
    values = np.hstack(drawn)
    means = np.add.reduceat(values, np.cumsum(copies) - copies, axis=1) / copies
    return np.vstack([tangent.T @ scores, seen]) - means, values - means.repeat(copies, 1)


def _obstacle(fit: LikelihoodRecord, layout: Layout) -> str:
    reasons = {
        "no cluster has two responses": layout.largest < 2,
        "the fit did not converge": not fit.status.stationary,
        "the likelihood is pairwise": fit.composite,
        "the responses foretell the clusters' sizes, in no known order": fit.study.attendance.informative_size,
        "being seen may depend on the unseen responses": fit.study.needs.first_missed,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _products(fit: LikelihoodRecord, layout: Layout, block: Block, pairs: UnitPairs, *, drawn: bool) -> Array:
    """(m, n) each cluster's sums of products of residuals. Those of single pairs of units are added to `pairs`."""
    model, size = fit.model, block.observed.sum(0)
    mu = model.population(fit.theta, block)
    features = _features(fit)
    residuals = np.tensordot(features, (block.evidence(len(mu)) - mu) * block.observed, 1)
    pairs.add(block, residuals, drawn=drawn)
    tables = layout.pair_tables(residuals, block)
    # Ordered levels have one leading feature, the rank. Nominal ones agree or do not.
    overall = (tables[:, 0, 0] if model.shape.ordinal else np.einsum("gaan->gn", tables)) / size
    by_kind, table = _pooling(layout, model.shape.ordered) @ overall, tables.sum(0) / size
    by_level = (table + table.swapaxes(0, 1))[np.triu_indices(len(features))]
    height = (np.tensordot(features[0], mu, 1) * block.observed).sum(0) / size
    sums = [*by_kind, *by_level, overall.sum(0) * height]
    if layout.largest > 2:
        sums += [((block.y == 0) | ~block.observed).all(0), ((block.y > 0) | ~block.observed).all(0)]
    return np.vstack(sums)


def _features(fit: LikelihoodRecord) -> Array:
    """(m, f) scores of the levels: the mid-rank and the two outer thirds, or the commonest nominal levels."""
    shares = fit.model.shape.frequencies
    if len(shares) == 2:
        return np.array([[0.0, 1.0]])
    if not fit.model.shape.ordinal:
        return np.eye(len(shares))[np.argsort(-shares, kind="stable")[:4]]
    rank = np.cumsum(shares) - shares / 2
    return np.array([rank, rank <= max(rank[0], 1 / 4), rank >= min(rank[-1], 3 / 4)])


def _pooling(layout: Layout, ordered: bool) -> Array:
    """(kinds, groups) which of the layout's groups of pairs are tested together."""
    kind = np.arange(len(layout.pairs))
    if layout.grouping == "units" and ordered:
        kind = np.digitize([b - a for a, b in layout.pairs], [2, 3, 5])
    elif layout.grouping == "lag":
        kind = np.digitize(layout.pairs, [2, 3, 5])
    elif len(kind) > _MOST_PAIRS:
        kind = 0 * kind
    result: Array = (kind == np.unique(kind)[:, None]).astype(float)
    return result
