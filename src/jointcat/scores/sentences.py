"""The data and the prior of a score model, in words."""

import numpy as np

from jointcat.scores.problem import Problem, ScorePrior
from jointcat.scores.study import ScoreStudy


def facts(study: ScoreStudy, problem: Problem) -> list[str]:
    """What was used and left out, how it was scored, and the prior."""
    data, inputs = problem.data, study.inputs
    if study.reduction:
        unit, used = "people", f"{data.nobs} people."
    else:
        lone = data.nobs - 2 * data.pairs
        unit, used = "scores", f"{data.nobs} scores of {data.pairs + lone} people"
        used += f", {lone} of whom have one score." if lone else "."
    if study.left_out:
        used += f" Left out: {', '.join(f'{n} {unit} with {why}' for why, n in study.left_out.items())}."
    sentences = [used]
    if scores := inputs.scoring.by_label():
        sentences.append(f"Scores: {', '.join(f'{label} = {value:g}' for label, value in scores.items())}.")
    if study.reduction:
        sentences.append(study.reduction.describe(inputs.responses))
    sentences.append(_prior(problem.prior))
    meaning = "" if study.reduction else ", and rho the correlation of a person's two errors"
    return [*sentences, f"sigma2 is the error variance of a score{meaning}."]


def _prior(prior: ScorePrior) -> str:
    source = "0 for slopes and the mean score for the intercept"
    if prior.baseline:
        source = f"least squares on {prior.baseline.nobs} baseline scores"
    if (given := ~np.isnan(prior.given)).any():
        source = "given" if given.all() else f"given for {given.sum()} coefficients, otherwise {source}"
    v = {"default": "= N (X'X)^-1", "identity": "= I", "given": "given"}[prior.covariance_rule]
    alpha, beta = prior.sigma2
    return f"Prior mean: {source}. kappa = {prior.kappa:g}, V {v}, alpha = {alpha:g}, beta = {beta:g}."
