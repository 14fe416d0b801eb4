"""How good predictions are: discrimination, accuracy and calibration, each with its influence function."""

from typing import NamedTuple

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array

_MOST_STEPS = 50


class Measure(NamedTuple):
    """A weighted summary of the rows."""

    estimate: float
    influence: Array
    """(rows,) its derivative by each row's weight."""


def mean(values: Array, weight: Array) -> Measure:
    """The weighted mean."""
    estimate = float(values @ weight / weight.sum())
    return Measure(estimate, (values - estimate) / weight.sum())


def events(p: Array, y: Array, ordered: bool) -> tuple[Array, Array]:
    """(m, rows) the probabilities and the outcomes of being above each cut or, with no order, at each level."""
    level = np.arange(len(p))[:, None]
    if ordered:
        return np.cumsum(p[:0:-1], axis=0)[::-1], y >= level[1:]
    return p, y == level


def measures(p: Array, y: Array, weight: Array, ordered: bool) -> dict[str, Measure]:
    """From the levels' probabilities (f, rows) and the codes of the responses."""
    chances, outcomes = events(p, y, ordered)
    if ordered:
        auc = concordance(chances.sum(0), y, weight)
    else:
        each = [
            concordance(own, 1 * seen, weight) for own, seen in zip(p, outcomes, strict=True) if seen.any()
        ]
        auc = Measure(
            float(np.mean([m.estimate for m in each])), np.mean([m.influence for m in each], axis=0)
        )
    errors = (p - (y == np.arange(len(p))[:, None])) ** 2
    return {
        "auc": auc,
        "brier": mean(errors[1] if len(p) == 2 else errors.sum(0), weight),
        "log_loss": mean(-np.log(np.maximum(p[y, np.arange(len(y))], tol.MACHINE)), weight),
        "calibration_slope": calibration_slope(chances, outcomes, weight),
    }


def concordance(score: Array, y: Array, weight: Array) -> Measure:
    """Harrell's c: of the pairs at different levels, the share that the scores put in order. A tie counts half."""
    rank = np.unique(score.round(12), return_inverse=True)[1]
    f, ranks = int(y.max()) + 1, int(rank.max()) + 1
    cells = np.bincount(y.astype(int) * ranks + rank, weight, f * ranks).reshape(f, ranks)
    # For each level and score, the weight at that level which has a lower score.
    lower, totals = np.cumsum(cells, axis=1) - cells / 2, cells.sum(1)
    higher = totals[:, None] - lower
    agree = (np.cumsum(lower, axis=0) - lower + higher.sum(0) - np.cumsum(higher, axis=0))[y, rank]
    pairs = totals.sum() - totals[y]
    if not pairs.any():
        return Measure(np.nan, np.full(len(y), np.nan))
    estimate = float(agree @ weight / (pairs @ weight))
    return Measure(estimate, 2 * (agree - estimate * pairs) / (pairs @ weight))


def calibration_slope(chances: Array, outcomes: Array, weight: Array) -> Measure:
    """The slope of Cox's (1958) logistic regression on the predicted log odds, with an intercept for each event."""
    varies = outcomes.any(1) & ~outcomes.all(1)
    x, outcomes = special.logit(chances[varies].clip(tol.ROUNDING, 1 - tol.ROUNDING)), outcomes[varies]
    x -= (x @ weight / weight.sum())[:, None]
    intercepts, slope = special.logit(outcomes @ weight / weight.sum())[:, None], 0.0
    # Newton's method, in steps of at most 2 on the log odds. Constant predictions have no slope.
    for _ in range(_MOST_STEPS * (np.abs(x).max(initial=0) > tol.HALF_DIGITS)):
        fitted = special.expit(intercepts + slope * x)
        error, curvature = outcomes - fitted, np.maximum(fitted * (1 - fitted), tol.ALMOST_ZERO) * weight
        total = curvature.sum(1, keepdims=True)
        centre = (curvature * x).sum(1, keepdims=True) / total
        influence = (error * (x - centre)).sum(0) / (curvature * (x - centre) ** 2).sum()
        step = float(influence @ weight)
        move = (error @ weight)[:, None] / total - step * centre
        shrink = 1 / max(1, np.abs(move).max() / 2, abs(step) * x.std() / 2)
        intercepts, slope = intercepts + shrink * move, slope + shrink * step
        if abs(step) + np.abs(move).max() < tol.SETTLED:
            return Measure(slope, influence)
    return Measure(np.nan, np.full(len(weight), np.nan))
