"""A plan in the words of a protocol."""

import math

import numpy as np

from jointcat.arrays import Array
from jointcat.planning.design import Design
from jointcat.planning.inputs import listed
from jointcat.planning.question import Question
from jointcat.render.phrases import counted, series


def percent(share: float) -> str:
    """Such as "12.5%"."""
    return f"{100 * share:.3g}%"


def distribution(probabilities: Array) -> str:
    """A risk, or every level's probability."""
    return series([percent(p) for p in (probabilities if len(probabilities) > 2 else probabilities[1:])])


def paragraph(question: Question, effect: float, clusters: int, power: float) -> str:
    """The design, the assumptions, the test and its power: enough to repeat the calculation."""
    design, responses = question.design, question.responses
    binary = len(responses.control) == 2
    expected = (
        f"We assume {'a risk' if binary else 'probabilities of the levels, from the lowest,'} of "
        f"{distribution(responses.control)} under control and {distribution(responses.treated(effect))} under "
        f"treatment, {'an' if binary else 'a common'} odds ratio of {math.exp(effect):.3g}"
    )
    if responses.trend:
        step = math.exp(responses.trend)
        expected += f". That is in the first period, and each later one multiplies the odds by {step:.3g}"
    analysis = (
        f"The analysis is {'a logistic' if binary else 'a proportional-odds'} regression on the treatment"
        f"{' and the period, as a factor' if design.periods > 1 else ''}, by generalised estimating equations with "
        f"the {question.working} working correlation, Kauermann and Carroll's standard errors and Satterthwaite's "
        "degrees of freedom"
    )
    # Rounded down, so that a protocol never claims more than there is.
    shown = min(math.floor(round(100 * power, 2)), 99)
    test = f"A {'one' if question.sides == 1 else 'two'}-sided test at the {percent(question.alpha)} level"
    sentences = [
        *_layout(design, question.dealt(clusters)), expected, *_correlations(design, binary), *_losses(design),
        analysis, f"{test} then has {shown}% power to {aim(question)}",
    ]  # fmt: skip
    return " ".join(f"{sentence}." for sentence in sentences)


def aim(question: Question) -> str:
    """What a rejection shows."""
    if len(question.tails) == 2:
        return "detect this effect"
    shown = f"show that the odds ratio is {'above' if question.side > 0 else 'below'}"
    if not question.null:
        return f"{shown} 1"
    at_margin = distribution(question.responses.treated(question.null))
    return f"{shown} the margin of {math.exp(question.null):.3g}, which is {at_margin} under treatment"


def _layout(design: Design, counts: Array) -> list[str]:
    several = design.periods > 1
    names = design.sequences if several else [("control", "treatment")[int(s)] for s in design.sequences]
    dealt = series([f"{count:,} to {name}" for count, name in zip(counts, names, strict=True)])
    trial = f"The trial randomises {counted(int(counts.sum()), 'cluster')}: {dealt}"
    if several:
        trial += (
            f", where each digit is one of {design.periods} periods, with 0 for control and 1 for treatment"
        )
    size = f"A cluster gives {design.size:,g} response{'s' * (design.size > 1)}"
    if design.cv or design.size % 1:
        size += " on average"
    if several:
        size += " in each period"
    if several and design.size > 1:
        size += f", from {'the same' if len(listed(design.icc)) == 3 else 'different'} members"
    if design.cv:
        size += f", and the sizes have a coefficient of variation of {design.cv:.3g}"
    return [trial, size]


def _correlations(design: Design, binary: bool) -> list[str]:
    if design.size == 1 and design.periods == 1:
        return []
    members, own = design._correlations
    opening = f"Under control the intracluster correlation of the {'responses' if binary else 'ranks'} is"
    if design.periods == 1:
        return [f"{opening} {members[0]:.3g}"]
    between = "between neighbouring periods" if design.decay < 1 else "between periods"
    parts = [f"{members[0]:.3g} within a period", f"{members[1]:.3g} {between}"]
    if design.size == 1:
        parts = [f"{own[1]:.3g} {between}"]
    elif len(listed(design.icc)) == 3:
        parts.append(f"{own[1]:.3g} for one member {between}")
    fading = f"Each further period apart multiplies a correlation by {design.decay:.3g}"
    return [f"{opening} {series(parts)}", *[fading] * (design.decay < 1)]


def _losses(design: Design) -> list[str]:
    sentences = []
    for lost, whom in [(design.dropout, "clusters"), (design.attrition, "each cluster's members")]:
        if np.any(lost):
            when = (
                " by each period in turn" if np.ndim(lost) else " by the last period" * (design.periods > 1)
            )
            shares = series([percent(share) for share in listed(lost)])
            sentences.append(f"We allow for the loss of {shares} of {whom}{when}, completely at random")
    return sentences
