"""`jointcat.mixed`."""

from collections.abc import Sequence
from typing import Any, Literal

from jointcat.data.frames import Frame
from jointcat.data.random_terms import MixedSpecification, bars_of
from jointcat.data.specification import PenaltyName
from jointcat.errors import warn
from jointcat.inference.mixed import MixedRecipe
from jointcat.inference.sandwich import Covariance
from jointcat.progress import busy
from jointcat.results.mixed import MixedFit


def mixed(
    formula: str,
    data: Frame,
    *,
    time: str | None = None,
    weights: str | None = None,
    trials: str | None = None,
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
    margins: Literal["cumulative", "nominal"] = "cumulative",
    link: Literal["logit", "probit", "cloglog"] = "logit",
    reference: Any = None,
    thresholds: str | None = None,
    penalty: PenaltyName | None = None,
    covariance: Covariance = "auto",
) -> MixedFit:
    """Fit a regression with normal random effects by maximum likelihood.

    One factor, or nested ones, are integrated by adaptive quadrature, whose rule is refined until the likelihood
    stops moving. Of crossed factors, the one with the most levels is, and the others are left to Laplace's method.

    Parameters
    ----------
    formula : str
        ``"response ~ terms"``, with random terms as in lme4: ``(1 | id)``, ``(week | id)``, ``(week || id)``,
        ``(1 | school/class)`` or ``(1 | image) + (1 | rater)``. There may be three factors, each with three effects.
        A formula can run Python, so take it only from people you trust.
    data : DataFrame
        A pandas or polars frame with one row per response.
    time : str, optional
        A column of numbers or dates that orders a cluster's responses, for residuals and forecasts. The estimates
        stay the same, but averages over the data then count each cluster once, as in `fit`.
    weights : str, optional
        A column of whole numbers that counts how often each cluster occurs. The clusters are the levels of the
        outermost of nested factors, or else of the factor with the most levels.
    trials, levels, offset, reference
        As in `fit`.
    margins : {"cumulative", "nominal"}
        The regression of more than two levels: on being above each cut, or on each level against the `reference`.
        A nominal response takes one factor, and each random term has an effect for each of those levels.
    link : {"logit", "probit", "cloglog"}
        Nominal margins are logit.
    thresholds : str, optional
        Terms that the cut points vary by, and that are so freed from proportional odds.
    penalty : {"firth"}, optional
        Firth's penalty on the regression, which gives finite estimates where a group has no events.
    covariance : {"auto", "model", "robust"}
        "auto" holds if a random slope is missing, and is corrected for few clusters. "model" trusts the random
        effects, as lme4 does. "robust" is the plain sandwich, which crossed factors do not have.

    Returns
    -------
    MixedFit
        Subject-specific coefficients, the population's probabilities, the variance components and each level's
        effects.

    Examples
    --------
    >>> import jointcat as jc
    >>> fit = jc.mixed("wheeze ~ age + smoking + (1 | id)", jc.datasets.load("wheeze"))
    >>> fit.params.round(1).to_dict()
    {'Intercept': -1.5, 'age': -0.2, 'smoking': 0.4, 'sd[id]': 2.2}
    """
    cluster = bars_of(formula)[0].factor  # until the data say which factor is outermost
    recipe = MixedRecipe.of(MixedSpecification.of(locals()), covariance)
    with busy("Fitting"):
        result = MixedFit(recipe.fit(data))
    warn(result.notices)
    return result
