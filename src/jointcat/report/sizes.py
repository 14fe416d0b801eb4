"""An effect as a clinician would say it: its size in words, the chances that it stands for, and a bottom line."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from jointcat.arrays import Array
from jointcat.data.frames import column
from jointcat.data.levels import Labels
from jointcat.diagnostics.verdicts import LEVEL
from jointcat.predict.effects import covariates_of
from jointcat.predict.scenarios import Covariates, Scenarios
from jointcat.render.document import Table
from jointcat.render.phrases import capital, series
from jointcat.report import methods
from jointcat.report.effect_figures import chosen_outcome, stand_ins
from jointcat.report.effects import Effect, Effects, Size
from jointcat.report.subject import Subject

_MOST_VALUES, _MOST_ARMS, _MOST_COLUMNS, _STAND_INS = 6, 3, 6, 300
_FIRM = 0.01
"""A p-value between this and the level of the tests is only modest evidence."""
_CARE = ("influential", "few-clusters", "few-degrees", "these-units", "penalised", "within-between")


def size_in_words(effects: Effects, effect: Effect, who: str) -> str:
    """Such as "Each year goes with about 13% higher odds (11% to 14%)."; empty on the scale of a link."""
    size, what = effect.rows[0].size, effects.measure.removesuffix(" ratio")
    if not effects.ratio or not 0 < size.lower < size.upper < np.inf:
        return ""
    if not effect.p_value < LEVEL:
        return f"The data allow anything from {_change(size.lower)} to {_change(size.upper)} {what}."
    if size.upper >= 3 and size.estimate > 1:
        estimate, lower, upper = map(_rounded, size[:3])
        return f"{who} about {estimate} times the {what} ({lower} to {upper})."
    near, far = sorted(100 * abs(end - 1) for end in (size.lower, size.upper))
    return f"{who} about {_change(size.estimate)} {what} ({_rounded(near)}% to {_rounded(far)}%)."


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.10g}"


def _change(ratio: float) -> str:
    if ratio >= 3:
        return f"{_rounded(ratio)} times the"
    percent = 100 * abs(ratio - 1)
    return f"{_rounded(percent) if ratio > 0.005 else 'over 99'}% {'higher' if ratio > 1 else 'lower'}"


def course(effects: Effects, sizes: Sequence[Size]) -> str:
    """Such as "rises and then levels off", along the values at which a curve is compared with its first."""
    heights = np.array([0, *(size.coefficient for size in sizes)])
    steps = np.diff(heights)
    # A step counts once it is a tenth of the curve's whole height.
    ways = [way for way, _ in groupby(np.sign(steps) * (np.abs(steps) > np.ptp(heights) / 10))]
    moves = [way for way, _ in groupby(way for way in ways if way)]
    margins = effects.fit.model.margins
    # The chance of a binary event rises with the predictor, whichever way its two levels are numbered.
    sign = -1 if margins.kind != "binary" and effects.words.direction(margins.levels) == -1 else 1
    if len(moves) > 2:
        return "goes up and down"
    verbs = ["rises" if sign * way > 0 else "falls" for way in moves]
    return " and then ".join(verbs + ["levels off"] * (len(moves) == 1 and not ways[-1]))


class Chances(NamedTuple):
    """Fitted probabilities at some values of a covariate, averaged over the others."""

    name: str
    values: list[Any]
    events: list[str]
    members: Array
    """(events, levels) which levels make up each."""
    estimates: Array
    """(values, events)"""


def chances(effects: Effects, effect: Effect, events: int) -> Chances | None:
    """At a factor's few levels, or at ordinary values of a number. None where some cannot be estimated."""
    fit, name = effects.fit, effect.compared.name
    covariates = covariates_of(fit)
    if name not in covariates.frame or fit.study.attendance.stepwise:
        return None
    values = covariates.levels.get(name) or covariates.round_values(name, 3)
    if effect.compared.form == "line":
        values = _low_and_high(covariates, name, values)
    if len(values) > _MOST_VALUES:
        return None
    outcome = chosen_outcome(effects, events)
    over = stand_ins(outcome, covariates, [other for other in covariates.frame if other != name], _STAND_INS)
    estimates, root = outcome.probabilities(Scenarios.of(covariates, [name], {name: values}, over))
    if np.isnan(estimates).any() or np.isnan(root).any():
        return None
    said = [effects.words.event(fit.levels, level, or_above=outcome.cumulative) for level in outcome.labels]
    return Chances(name, list(values), said, outcome.members, estimates)


def _low_and_high(covariates: Covariates, name: str, values: list[Any]) -> list[Any]:
    """Two ordinary values of a number. One with few values has its rare ones among the round `values` too."""
    x = covariates.frame[name]
    low, high = np.quantile(x, [0.05, 0.95], weights=covariates.weight, method="inverted_cdf").tolist()
    if len(inside := [value for value in values if low <= value <= high]) > 1:
        return [inside[0], inside[-1]]
    return [low, high] if low < high else [values[0], values[-1]]


def chance_sentence(subject: Subject, effect: Effect) -> str:
    """The chance of one event. A few groups of clusters, as the arms of a trial are, get their own numbers too."""
    if (found := chances(subject.effects, effect, 1)) is None:
        return ""
    words, factor = subject.words, effect.compared.form == "levels"
    shown = _percentages(found.estimates[:, 0])
    places = [
        f"{'for' if factor else 'at'} {level_name(subject.effects, found.name, value, named=not (i or factor))}"
        for i, value in enumerate(found.values)
    ]
    if factor and words.is_flag(found.name, found.values) and len(words.name(found.name)) > 1:
        places = [f"without {words.name(found.name)}", "with it"]
    parts = [
        f"{share} {place}{seen}"
        for share, place, seen in zip(shown, places, _seen(subject, found), strict=True)
    ]
    adjusted = "adjusted " if len(subject.effects.covariates) > 1 else ""
    among = methods.whom(subject.fit, words)
    return f"The {adjusted}chance of {found.events[0]}{among and f' {among}'} is {series(parts)}."


def level_name(effects: Effects, name: str, value: Any, *, named: bool = False) -> str:
    """A value as the data have it; a bare code, a yes or a side also needs its covariate's name."""
    words = effects.words
    text = words.amount(name, value)
    return words.setting(name, value).replace(" = ", " ") if named or words.is_bare(name, text) else text


def _percentages(shares: Array) -> list[str]:
    digits = 0 if 0.01 <= shares.min() <= shares.max() <= 0.99 and np.ptp(shares) >= 0.02 else 1
    return [
        "under 0.1%" if share < 0.001 else "over 99.9%" if share > 0.999 else f"{share:.{digits}%}"
        for share in shares
    ]


def _seen(subject: Subject, found: Chances) -> list[str]:
    """The events and the responses at each level, where whole clusters share one."""
    sample, words, study = subject.sample, subject.words, subject.fit.study
    none = [""] * len(found.values)
    if found.name not in covariates_of(subject.fit).levels or len(none) > _MOST_ARMS or study.sampling:
        return none
    arm = Labels(tuple(found.values), ordered=False).codes(column(study.used, found.name), strict=False)
    first = np.unique(sample.cluster, return_index=True)[1]
    if (arm != arm[first][np.searchsorted(sample.cluster[first], sample.cluster)]).any() or arm.min() < 0:
        return none
    event = found.members[0][sample.y]
    totals, events = (np.bincount(arm, sample.count * own, len(none)) for own in (1, event))
    clusters = np.bincount(arm[first], study.frequencies[study.table.cluster[first]], len(none))
    return [
        f" (seen in {k:,.0f} of {methods.counted_as(sample, words).counted(n)}"
        + (f" from {words.cluster.counted(m)})" if subject.clustered else ")")
        for k, n, m in zip(events, totals, clusters, strict=True)
    ]


def chance_table(effects: Effects, effect: Effect) -> Table | None:
    """For unordered levels, whose odds ratios are too many to read."""
    if (found := chances(effects, effect, _MOST_COLUMNS)) is None:
        return None
    words = effects.words
    header = [event.removeprefix(f"{words.response} = ") for event in found.events]
    rows = [
        [capital(words.amount(found.name, value)), *_percentages(own)]
        for value, own in zip(found.values, found.estimates, strict=True)
    ]
    adjusted = "Adjusted chance" if len(effects.covariates) > 1 else "Chance"
    caption = f"{adjusted} of each level of {words.response}, by {words.name(found.name)}"
    spans = [("", 1), (capital(words.response), len(header))]
    return Table(caption, [words.heading(found.name), *header], rows, spans=spans)


def bottom_line(subject: Subject, effect: Effect) -> str:
    """This finding's own trust."""
    name, reads = effect.compared.name, subject.fit.study.term_variables
    terms = [term.replace("`", "") for term in reads if name in reads[term] or term.replace("`", "") == name]
    rough = (subject.trust[terms] != "sound").any()
    by_gee = subject.gee_effects.covariates if subject.gee_effects else ()
    second = next((own for own in by_gee if own.compared.name == name), None)
    if np.isnan(effect.p_value):
        return ""
    if second and not np.isnan(second.p_value) and (second.p_value < LEVEL) != (effect.p_value < LEVEL):
        return "The evidence is borderline: only one of two methods shows a link."
    if effect.p_value >= LEVEL:
        return "A link is neither shown nor ruled out."
    link = "The link is solid" if effect.p_value < _FIRM else "The evidence for the link is modest"
    if any(
        n.kind in _CARE and (n.kind != "influential" or subject.words.name(name) in n)
        for n in subject.notices
    ):
        link = "The link is clear, but see the reasons for care" if effect.p_value < _FIRM else link
    return f"{link}; its size is rough." if rough else f"{link}."
