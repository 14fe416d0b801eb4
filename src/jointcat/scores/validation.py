"""Cross-validation over people of the bivariate and the reduced model, on the same targets."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arguments import require_count
from jointcat.arrays import Array, Seed, seeded
from jointcat.errors import DataError, LimitError, ModelError
from jointcat.progress import tracked
from jointcat.scores import search
from jointcat.scores.design import MAX_CELLS
from jointcat.scores.estimates import ScoreEstimates
from jointcat.scores.reductions import correlation
from jointcat.scores.search import Rules

VARIANTS = ("full", "chosen")


def cross_validate(
    both: ScoreEstimates, one: ScoreEstimates, how: Mapping[str, Rules], folds: int, rng: Seed
) -> pd.DataFrame:
    """A row per target and set of terms. People with two usable scores are held out, each once."""
    study, rule = both._study, one._study.reduction
    assert rule
    scored = one._study.used[:, 0]
    require_count("folds", folds, 2)
    if folds > scored.sum():
        raise ModelError(f"folds must be from 2 to {scored.sum()}, the people with both scores, not {folds}.")
    # Each fold passes over the data, and both models are chosen in each fold and once in all.
    searches = search.most_searches(both._problem, both._columns, how[both.label])
    if folds > (most := min(3 * MAX_CELLS // study.x[:, 0].size, searches // 2 - 1)):
        raise LimitError(
            f"For these data and this search the limit is {most:,} folds, not {folds:,}. Use fewer folds or terms, "
            "search='path' or keep=."
        )
    # Sorted by their values first, so that the order of the rows does not choose the folds.
    people = np.flatnonzero(scored)
    people = people[np.lexsort(np.hstack([study.x[people].reshape(len(people), -1), study.y[people]]).T)]
    fold = np.full(len(scored), -1)
    fold[seeded(rng).permutation(people)] = np.arange(len(people)) % folds

    targets = {"each side": study.y, rule.kind: one._study.y}
    predicted = {
        (target, variant, label): np.full(y.shape, np.nan)
        for target, y in targets.items()
        for variant in VARIANTS
        for label in ("bivariate", "reduced")
    }
    for k in tracked(range(folds), folds, "Cross-validation"):
        held, known = fold == k, scored & (fold != k)
        try:
            fits = [_refitted(model, ~held, how[model.label]) for model in (both, one)]
        except DataError as error:
            raise DataError(f"Cannot cross-validate without fold {k + 1} of {folds}: {error}") from error
        for variant, pair, single in zip(VARIANTS, *fits, strict=True):
            joined = pair @ np.c_[list(rule.weights)] if rule.weights else _carry(pair, one._study.y, known)
            predicted["each side", variant, "bivariate"][held] = pair[held]
            predicted["each side", variant, "reduced"][held] = _carry(single, study.y, known)[held]
            predicted[rule.kind, variant, "bivariate"][held] = joined[held]
            predicted[rule.kind, variant, "reduced"][held] = single[held]

    rows = {
        (target, variant): _scores(
            y[scored],
            predicted[target, variant, "bivariate"][scored],
            predicted[target, variant, "reduced"][scored],
        )
        for target, y in targets.items()
        for variant in VARIANTS
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["target", "terms"])


def _refitted(model: ScoreEstimates, training: Array, how: Rules) -> list[Array]:
    """Everyone's predictions from the full and the chosen model. The choice sees the training people only."""
    x = model._study.x
    problem = model._problem.on(x[training], model._study.y[training])
    full = tuple(j for j in model._columns if j in problem.usable)
    return [x[..., at] @ problem.fit(at).coefficients for at in (full, search.best(problem, full, how))]


def _carry(predictions: Array, target: Array, known: Array) -> Array:
    """Predictions of one thing as predictions of another, by least squares among the training people."""
    x = np.column_stack([np.ones(len(predictions)), predictions - predictions[known].mean(0)])
    result: Array = x @ np.linalg.lstsq(x[known], target[known], rcond=tol.COLLINEAR)[0]
    return result


def _scores(y: Array, bivariate: Array, reduced: Array) -> dict[str, float]:
    first, second = ((y - bivariate) ** 2).mean(1), ((y - reduced) ** 2).mean(1)
    return {
        "r_bivariate": correlation(y.ravel(), bivariate.ravel()),
        "r_reduced": correlation(y.ravel(), reduced.ravel()),
        "rmse_bivariate": np.sqrt(first.mean()),
        "rmse_reduced": np.sqrt(second.mean()),
        "mse_gain": (second - first).mean(),
        "gain_se": (second - first).std(ddof=1) / np.sqrt(len(y)),
    }
