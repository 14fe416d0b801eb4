"""The entry point of the paired-score model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointcat.data.design import formula_terms, formula_variables
from jointcat.data.frames import as_frame, column
from jointcat.errors import ModelError, listing, warn
from jointcat.io.spelling import fold
from jointcat.scores.grades import scoring
from jointcat.scores.model import ScoreModel
from jointcat.scores.reductions import scale
from jointcat.scores.study import Inputs, carried_names, prepare
from jointcat.scores.waves import has_column, in_baseline, read_wave, response_pair, same_column


def paired_scores(
    data: Any,
    responses: Sequence[str] = ("left", "right"),
    *,
    common: str = "1",
    specific: Mapping[str, str] | None = None,
    baseline: Any = None,
    carry_over: str | Sequence[str] | None = None,
    kappa: float = 1,
    prior_mean: Any = None,
    V: Any = "default",
    sigma2_prior: tuple[float, float] = (1, 0),
    scores: Mapping[Any, float] | None = None,
    levels: Sequence[Any] | None = None,
    weights: str | None = None,
    steps: str | Sequence[float] | None = None,
    worse: str = "higher",
) -> ScoreModel:
    """The Bayesian linear model of two scores per person (Angers and Biswas, 2002), computed exactly.

    u = X theta + e, where a person's two errors have variance sigma^2 and correlation rho, and
    theta ~ N(prior mean, sigma^2 V / kappa).

    `data` has one row per person, and `responses` names its two grade columns. `common` holds the terms with
    one coefficient for both sides; `specific` maps a response to terms of its own. `baseline`, an earlier
    visit with the same columns, sets the prior mean by least squares, and `carry_over` names the id
    column(s) by which its grades also join as covariates. `prior_mean` overrides the mean, by name or in
    order. `V` is "default" for N (X'X)^-1, "identity", or a matrix. `sigma2_prior` is (alpha, beta).

    Grades that are numbers are their own scores. `scores` maps labels to numbers; `levels`, or an ordered
    categorical, scores labels 1, 2, 3, ... `weights` is a column that counts the people in each row. `steps`
    lists the levels of the person-level scale, or is "wesdr", and `worse` says whether a "higher" or a
    "lower" score is the worse.
    """
    frame, names = as_frame(data), response_pair(responses)
    keys = tuple(map(str, np.atleast_1d([] if carry_over is None else carry_over)))
    if keys and baseline is None:
        raise ModelError("carry_over needs baseline= (--baseline): the visit whose grades are carried over.")
    formulas = _formulas(names, common, {} if specific is None else specific)
    variables = {name for formula in formulas for name in formula_variables(formula)}
    if clash := [name for name in names if any(same_column(v, name) for v in variables)]:
        raise ModelError(
            f"The response {listing(clash)} cannot also be a covariate. For the grades of an earlier visit, "
            "use baseline= with carry_over=."
        )
    if keys:
        carried = carried_names(names)
        if clash := [name for name in carried if name in variables and has_column(frame, name)]:
            raise ModelError(f"carry_over makes the column {listing(clash)}, which the data have. Rename it.")
        added = "".join(f" + `{name}`" for name in carried)
        formulas = formulas[0], formulas[1] + added, formulas[2] + added

    rule = scoring([column(frame, name, "response") for name in names], scores, levels)
    wave, earlier = read_wave(frame, names, rule, weights), None
    if baseline is not None:
        with in_baseline():
            earlier = read_wave(as_frame(baseline), names, rule, weights)
    order = scale(steps, worse, rule, [wave, earlier] if earlier else [wave])
    inputs = Inputs(names, formulas, rule, order, wave, earlier, keys)
    study, problem = prepare(inputs, None, kappa, sigma2_prior, prior_mean, V)
    model = ScoreModel(study, problem, problem.usable)
    # Integrate now, so that a posterior that cannot be computed is refused here.
    _ = model.log_marginal
    warn(model.notices)
    return model


def _formulas(responses: tuple[str, str], common: str, specific: Mapping[str, str]) -> tuple[str, str, str]:
    """The common formula and each side's. A side's has an intercept only so that its factors are contrasts."""
    if not isinstance(specific, Mapping) or not all(isinstance(t, str) for t in (common, *specific.values())):
        raise ModelError(
            "Give terms as text: common='age + sex', and specific={response: terms}, "
            f"as in {{'{responses[0]}': 'oedema + pressure'}}."
        )
    own = {fold(side): terms for side, terms in specific.items()}
    if len(own) < len(specific) or own.keys() - set(map(fold, responses)):
        raise ModelError(
            f"specific names {listing(specific)}, but its keys must be the responses, {listing(responses)}."
        )
    if any(terms.strip() and formula_terms(terms) == [("1",)] for terms in own.values()):
        raise ModelError("The intercept is common. To give one side a shift, make a column of ones its term.")
    left, right = (f"{own.get(fold(side), '').strip() or 1} + 1" for side in responses)
    return common.strip() or "1", left, right
