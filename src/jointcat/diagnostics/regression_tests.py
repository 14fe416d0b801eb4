"""Cluster-robust score tests of the regression itself: linearity, and proportional odds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.design import Design
from jointcat.data.frames import columns
from jointcat.data.survey import summed
from jointcat.estimate.gee.equations import Equations
from jointcat.inference.record import Record
from jointcat.inference.two_way import crossed_scores
from jointcat.p_values import score_test

_KNOTS = (0.05, 0.275, 0.5, 0.725, 0.95)
_MOST_DF = 60
_CLUSTERS_PER_DF = 2
_EMPTY = 1e-8


@dataclass(frozen=True, eq=False)
class _Departure:
    """Terms that the model lacks: each of some columns (j, q, n), with each of some patterns (c, f - 1) of cuts."""

    term: str
    test: str
    columns: Callable[[Block], Array]
    patterns: Array
    df: int

    def moves(self, block: Block) -> Array:
        """(df, f - 1, q, n) how each term moves the predictors."""
        moves = self.columns(block)[:, None, None] * self.patterns[:, :, None, None]
        return moves.reshape(self.df, *moves.shape[2:])


def _moves(fit: Record, departures: list[_Departure], block: Block) -> Array:
    """Those of all the departures. Two thresholds that enclose an empty level can only move together."""
    moves, margins = np.concatenate([d.moves(block) for d in departures]), fit.model.margins
    if margins.kind == "cumulative" and margins.cuts > 1:
        mu = margins.probabilities(margins.predictors(fit.theta[: margins.size, None], block))[0]
        for cut in range(1, margins.cuts):
            np.copyto(moves[:, cut], moves[:, cut - 1], where=mu[cut] < _EMPTY)
    return moves


def regression_tests(fit: Record) -> pd.DataFrame:
    """One row per term and test. A test with too many degrees of freedom for the clusters has no p-value."""
    study, rows = fit.study, []
    departures = [*_curves(fit), *_uneven_cuts(fit)]
    most = min(_MOST_DF, (study.sampling.df if study.sampling else study.n_clusters) / _CLUSTERS_PER_DF)
    tested = [d for d in departures if d.df <= most and fit.status.stationary]
    count = sum(d.df for d in tested)
    scores = fit.added_scores(partial(_moves, fit, tested), count) if tested else []
    sums = []
    if scores:
        total, variance = summed(study.sampling, scores)
        if not study.sampling:
            # Each estimated parameter has taken about one cluster's share from the scores' spread.
            variance /= max(1 - fit.uncertainty.tangent.shape[1] / study.n_clusters, 0.5)
        sums.append((total, variance))
    if scores and study.spec.crossed:
        # A departure must show against the spread of the clusters and against that of the crossed factor.
        equations = Equations.of(study, fit.model.margins, "independence", fit.weighted_blocks)
        theta = fit.theta[: fit.model.margins.size]
        sums.append(summed(None, crossed_scores(equations, theta, partial(_moves, fit, tested))))
    start = 0
    for departure in departures:
        found = (np.nan, departure.df, np.nan)
        if scores and departure in tested:
            own, start = slice(start, start + departure.df), start + departure.df
            df = study.sampling.df if study.sampling else np.inf
            tests = (score_test(total[own], variance[own, own], df) for total, variance in sums)
            found = max(tests, key=lambda test: test[2])
        rows.append((departure.term, departure.test, *found))
    table = pd.DataFrame(rows, columns=["term", "test", "statistic", "df", "p_value"])
    return table.astype({"statistic": float, "df": int, "p_value": float})


def _curves(fit: Record) -> Iterator[_Departure]:
    """A natural cubic spline in each covariate that enters as a number with three values or more."""
    study, margins = fit.study, fit.model.margins
    design = margins.design
    numeric = [name for name in design.variables if name not in design.categories]
    if not numeric:
        return
    frame = columns(study.used, design.variables, "covariate")
    patterns = np.eye(margins.cuts) if margins.kind == "nominal" else margins.slopes[None]
    weight = study.weights
    designs = [block.designs["margins"][:, block.observed] for block in study.blocks]
    inverse = np.linalg.pinv(np.sum([x @ x.T for x in designs], axis=0), hermitian=True)
    for name in numeric:
        if frame[name].dtype.kind not in "iuf":
            continue
        distinct, weights = _tallied(frame[name].to_numpy(), weight)
        if len(distinct) < 3 or not _tells_apart(design, frame, numeric, name, distinct):
            continue
        x = frame[name].to_numpy(float)
        running = np.cumsum(weights)
        knots = np.unique(distinct[np.searchsorted(running / running[-1], _KNOTS)])
        if len(distinct) <= len(_KNOTS) or len(knots) < 3:
            knots = np.unique(np.quantile(distinct, np.linspace(0, 1, len(_KNOTS)), method="nearest"))
        knots = knots.astype(float)
        splines = [_spline(x[block.row[block.observed]], knots) for block in study.blocks]
        own, less = _beyond(designs, inverse, splines)
        if len(own):
            curves = partial(_curve, x, knots, own, less)
            yield _Departure(name, "linearity", curves, patterns, len(own) * len(patterns))


def _tallied(x: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct values and their weights. Sorting values alone is several times quicker than with their rows."""
    if not np.ptp(weights):
        return np.unique(x, return_counts=True)
    distinct, code = np.unique(x, return_inverse=True)
    return distinct, np.bincount(code, weights)


def _tells_apart(design: Design, frame: pd.DataFrame, numeric: list[str], name: str, values: Array) -> bool:
    """Whether the design differs at a covariate's values, even where the other numbers are nearest to 0.

    A term such as I(age > 50) makes no claim about the shape, and has merged clusters of different ages.
    """
    probes = values[np.linspace(0, len(values) - 1, min(len(values), 50)).astype(int)]
    numbers = frame[numeric].select_dtypes("number")
    least = {other: own.iloc[own.abs().argmin()] for other, own in numbers.items()}
    rows = frame.iloc[[0] * len(probes)].assign(**least | {name: probes})
    return len(np.unique(design.raw(rows), axis=0)) == len(probes)


def _spline(x: Array, knots: Array) -> Array:
    """(knots - 1, rows) a basis of the natural cubic splines, without the constant."""
    x, knots = ((values - knots[0]) / np.ptp(knots) for values in (x, knots))
    past = np.maximum(x - knots[:, None], 0)
    cubes = past * past * past
    slopes = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    return np.vstack([x, slopes[:-1] - slopes[-1]])


def _beyond(x: list[Array], inverse: Array, extra: list[Array]) -> tuple[Array, Array]:
    """A and B such that A extra - B x is a basis, with a mean square of 1, for what x does not span of `extra`.

    Both are columns (k, rows) block by block, and `inverse` is that of the sum of the squares of x.
    """
    rows, pairs = sum(own.shape[1] for own in extra), list(zip(x, extra, strict=True))
    mean = np.sum([own.sum(1) for own in extra], axis=0) / rows
    variance = np.sum([((own - mean[:, None]) ** 2).sum(1) for own in extra], axis=0) / rows
    scale = np.maximum(np.sqrt(variance), tol.UNDERFLOW)
    slopes = np.sum([own @ columns.T for columns, own in pairs], axis=0) @ inverse
    roots = np.vstack([np.linalg.qr((own - slopes @ columns).T, "r") for columns, own in pairs])
    _, sizes, axes = np.linalg.svd(roots / (scale * np.sqrt(rows)), full_matrices=False)
    kept = sizes > tol.NO_EFFECT
    basis = axes[kept] / sizes[kept, None] / scale
    return basis, basis @ slopes


def _curve(x: Array, knots: Array, own: Array, less: Array, block: Block) -> Array:
    """(k, q, n) a covariate's spline in the basis of `_beyond`."""
    spline = _spline(x.take(block.row.ravel(), mode="clip"), knots)
    columns = own @ spline - less @ block.designs["margins"].reshape(-1, block.y.size)
    return np.asarray(columns.reshape(-1, *block.y.shape) * block.observed)


def _uneven_cuts(fit: Record) -> Iterator[_Departure]:
    """Thresholds that vary by each term: freely, or as a quartic where there are very many."""
    margins = fit.model.margins
    if margins.sign > 0:
        return
    powers = np.vander(
        np.linspace(-1, 1, margins.cuts), margins.cuts if margins.cuts < 10 else 5, increasing=True
    )
    patterns = np.linalg.qr(powers)[0].T[1:] * margins.steps
    raw = np.linalg.inv(margins.design.whiten).T
    for term in dict.fromkeys(margins.design.terms[margins.specific :]):
        own = raw[[j for j, label in enumerate(margins.design.terms) if label == term]]
        own = np.linalg.qr(own.T)[0].T

        def picked(block: Block, own: Array = own) -> Array:
            return np.tensordot(own, block.designs["margins"], 1)

        yield _Departure(
            term.replace("`", ""), "proportional_odds", picked, patterns, len(own) * len(patterns)
        )
