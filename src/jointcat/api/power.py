"""`jointcat.power`."""

import math
from collections.abc import Sequence
from typing import Literal

from scipy import special

from jointcat.arguments import require_alpha, require_choice, require_count
from jointcat.arrays import Array
from jointcat.errors import LimitError, ModelError, Notice
from jointcat.planning.analysis import PlannedWorking, checked_working
from jointcat.planning.design import Design
from jointcat.planning.inputs import RAREST, number, probabilities
from jointcat.planning.pilot import pilot_control
from jointcat.planning.question import MAX_CELLS, MAX_LEVELS, MAX_ODDS_RATIO, Question
from jointcat.planning.responses import Responses
from jointcat.planning.result import Power
from jointcat.results.regression import Regression
from jointcat.threads import one_blas_thread


def power(
    design: Design,
    control: float | Sequence[float] | Array | Regression,
    *,
    treated: float | None = None,
    odds_ratio: float | None = None,
    clusters: int | None = None,
    power: float | None = None,
    alpha: float = 0.05,
    sides: int = 2,
    margin: float | None = None,
    risk_margin: float | None = None,
    direction: Literal["lower", "higher"] | None = None,
    trend: float = 1.0,
    working: PlannedWorking | None = None,
) -> Power:
    """Find the power of a trial, the clusters that it needs, or the effect that it can detect.

    Give two of the effect, `clusters` and `power`, and the third is solved for. The power is that of the Wald test
    of `gee` with its default errors, from the sandwich variance of the expected responses (Rochon 1998).

    Parameters
    ----------
    design : Design
        The sequences, the clusters' sizes and their correlations.
    control : float, sequence of float, or Regression
        The risk under control in the first period, or the probabilities of the ordered levels from the lowest. A
        pilot fit gives its own, averaged over its rows.
    treated : float, optional
        The effect, as the risk of a binary response under treatment.
    odds_ratio : float, optional
        Or the effect as a population-averaged odds ratio, of the event or of higher levels.
    clusters : int, optional
        The number randomised, in all sequences together.
    power : float, optional
        The power that is wanted, such as 0.9. The clusters are rounded up to fill the sequences.
    alpha : float
        The level of the test.
    sides : int
        1 or 2. With a margin, 2 asks that the two-sided interval exclude it, which is one side at ``alpha / 2``.
    margin : float, optional
        A margin of non-inferiority, as an odds ratio: above 1 if the event, or a higher level, is bad.
    risk_margin : float, optional
        Or the margin as a difference from the `control` risk: positive if the event is bad. It is tested as the odds
        ratio that it makes with that risk.
    direction : {"lower", "higher"}, optional
        Whether the trial sets out to show an odds ratio below or above 1, or the margin. By default it is from the
        margin toward 1, or else that of the effect. An effect that is solved for is "lower" by default.
    trend : float
        The odds ratio of each period against the one before, under either treatment.
    working : {"independence", "exchangeable", "nested"}, optional
        The analysis's working structure. By default, the simplest that suits the design.

    Returns
    -------
    Power
        The `power`, `clusters` and `odds_ratio`, with the analysis, a paragraph for the protocol, and `simulate`.

    Examples
    --------
    >>> import jointcat as jc
    >>> clinics = jc.Design(["0", "1"], size=50, icc=0.05)
    >>> round(jc.power(clinics, control=0.2, treated=0.12, clusters=30).power, 2)
    0.63
    >>> jc.power(clinics, control=0.2, treated=0.12, power=0.9).clusters
    60
    """
    if not isinstance(design, Design):
        raise ModelError(
            f"design must be such as jointcat.Design(['0', '1'], size=20, icc=0.05), not {design!r}."
        )
    notices: list[Notice] = []
    if isinstance(control, Regression):
        control, notices = pilot_control(control)
    levels = probabilities("control", control)
    if design.periods * (len(levels) - 1) > MAX_CELLS or len(levels) > MAX_LEVELS:
        raise LimitError(
            f"Group the levels: the limits are {MAX_LEVELS} levels, and {MAX_CELLS} for periods times thresholds."
        )
    effect, null = _effect(levels, treated, odds_ratio), _null(levels, margin, risk_margin)
    if [effect, clusters, power].count(None) != 1:
        raise ModelError(
            "Give two of the effect (treated= or odds_ratio=), clusters= and power=. The third is solved for."
        )
    require_alpha(alpha)
    if isinstance(sides, bool) or sides not in (1, 2):
        raise ModelError(f"sides must be 1 or 2, not {sides!r}.")
    if clusters is not None:
        require_count("clusters", clusters)
    if power is not None:
        power = number("power", power, alpha, 1, hint="It lies between alpha and 1: 80% is 0.8.")
    drift = _log_ratio("trend", trend)
    if drift and design.periods == 1:
        raise ModelError("trend= is between periods, and these sequences have only one.")
    if abs(drift) * (design.periods - 1) > math.log(MAX_ODDS_RATIO):
        raise ModelError(
            f"trend={trend:g} is the odds ratio of each period against the one before. Over {design.periods} "
            f"periods it changes the odds more than {MAX_ODDS_RATIO:,}-fold."
        )
    side = -1 if (-null or effect or 0) <= 0 else 1
    if direction is not None:
        require_choice("direction", direction, ("lower", "higher"))
        side = -1 if direction == "lower" else 1

    with one_blas_thread():
        responses = Responses.of(design, levels, drift)
        question = Question(responses, checked_working(design, working), alpha, int(sides), null, side)
        if clusters is None:
            assert effect is not None and power is not None
            clusters = question.clusters_for(effect, power)
        elif effect is None:
            assert power is not None
            effect = question.effect_for(clusters, power)
        assert effect is not None
        achieved = question.power_at(effect, clusters)
    return Power(
        achieved, int(clusters), float(odds_ratio or math.exp(effect)), question, power, tuple(notices)
    )


def _log_ratio(name: str, value: object) -> float:
    hint = "It is an odds ratio, so 1 is no difference."
    return math.log(number(name, value, 1 / MAX_ODDS_RATIO, MAX_ODDS_RATIO, closed="[]", hint=hint))


def _against_control(name: str, levels: Array, risk: object) -> float:
    """The log odds ratio of a risk."""
    risk = number(name, risk, RAREST, 1 - RAREST, closed="[]", hint="It is a risk: 20% is 0.2.")
    effect = float(special.logit(risk) - special.logit(levels[1]))
    return _log_ratio(f"The odds ratio of {name}", math.exp(effect))


def _effect(levels: Array, treated: float | None, odds_ratio: float | None) -> float | None:
    if treated is None:
        return None if odds_ratio is None else _log_ratio("odds_ratio", odds_ratio)
    if odds_ratio is not None:
        raise ModelError("Give the effect as treated= or as odds_ratio=, not both.")
    if len(levels) > 2:
        raise ModelError(
            "The effect on an ordinal response is one odds ratio for all levels: give odds_ratio=."
        )
    return _against_control("treated", levels, float(probabilities("treated", treated)[-1]))


def _null(levels: Array, margin: float | None, risk_margin: float | None) -> float:
    if risk_margin is None:
        return 0.0 if margin is None else _log_ratio("margin", margin)
    if margin is not None or len(levels) > 2:
        raise ModelError("risk_margin= is for a binary response, in place of the odds ratio margin=.")
    difference = number("risk_margin", risk_margin, -1, 1, hint="5 points is 0.05.")
    return _against_control("control + risk_margin", levels, float(levels[1]) + difference)
