"""The verdict on a regression in sentences: its cause, and what mends or settles it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from jointcat.data.cluster_means import is_mean_of
from jointcat.data.prepare import prepare
from jointcat.errors import JointcatError, Notice, listing
from jointcat.inference.coefficients import measure
from jointcat.inference.gee import GeeRecord
from jointcat.inference.record import Record
from jointcat.inference.status import Cause, Finding
from jointcat.inference.uncertainty import interval
from jointcat.model.structure import Association
from jointcat.p_values import p_words
from jointcat.vocabulary import PLAIN, Vocabulary

CAUSES: dict[Cause, str] = {
    "edge": "the association limits the margins, and has distorted the regression",
    "association": "the association has distorted the regression",
    "other-units": "the other responses' covariates predict a response too, which has distorted the regression",
    "selection": "the responses foretell who is seen or when, which biases this kind of fit",
    "weights": "the likelihood and GEE weighted for dropout disagree",
    "absorbing": "the rows stop at a level that nobody leaves, and this fit takes those who reached it for missing",
}


def bias_notices(fit: Record, words: Vocabulary = PLAIN) -> Iterator[Notice]:
    """On a regression that is biased or unsettled, and on effects that differ within and between clusters."""
    status = fit.status
    if found := status.distortion:
        text = f"Do not report these estimates: {CAUSES[found.cause]}. {_affects(found, words)} "
        text += _mend(fit, found.cause)
        yield Notice("distorted-margins", text)
    if found := status.unsettled:
        yield unsettled_notice(fit, found, words)
    if status.contextual:
        yield Notice("within-between", _within_and_between(fit, words))
        yield Notice(
            "cluster-mean", f"The formula {parted_formula(fit)!r} has both effects, within and between."
        )


def unsettled_notice(fit: Record, found: Finding, words: Vocabulary) -> Notice:
    """The cause, the coefficients, and what would settle them."""
    if found.cause == "absorbing":
        return Notice("distorted-margins", _absorbed(fit))
    why, mend = unsettled_cause(found.cause, words), _settled_by(fit, found.cause, words)
    return Notice("unsettled", f"Unsettled: {why}. {_affects(found, words)} {mend}")


def marked(fit: Record, table: pd.DataFrame) -> pd.DataFrame:
    """A table of a biased or unsettled fit gets a column `note`, which goes with it wherever it is copied."""
    if found := fit.status.distortion:
        return table.assign(note=f"do not report: {CAUSES[found.cause]}")
    found, probabilities = fit.status.unsettled, "over" in table
    if found and (found.cause != "absorbing" or probabilities):
        return table.assign(note=f"unsettled: {unsettled_cause(found.cause)}")
    if probabilities and fit.study.attendance.stepwise:
        return table.assign(note="one step, given the previous state: occupancy() has the whole course")
    return table


def unsettled_cause(cause: Cause, words: Vocabulary = PLAIN) -> str:
    """Why the data cannot say which of two estimates is right."""
    if cause == "absorbing":
        return "nobody leaves a level, which these probabilities do not allow for"
    if cause == "other-units":
        return f"the responses foretell who is seen, and the other {words.unit.many}' covariates predict them too"
    if cause == "size":
        return f"the {words.cluster.many} differ in size, and methods that weight them differently disagree"
    if cause == "association":
        return "the responses foretell who is seen or when, and the association that allows for this fits only roughly"
    return CAUSES[cause]


def _absorbed(fit: Record) -> str:
    """What a level that nobody leaves does to a fit whose coefficients stand."""
    if fit.study.attendance.stops:
        what = "are those of reaching it at one visit, and not the share who have reached it"
    else:
        what = "can be far off, and can even show its share falling"
    level = f"{fit.study.spec.response} = {listing(fit.study.attendance.absorbing)}"
    return f"Nobody leaves {level}, so this fit's probabilities {what}. {_mend(fit, 'absorbing')}"


def _settled_by(fit: Record, cause: Cause, words: Vocabulary) -> str:
    """What would decide between the two."""
    if cause == "size":
        return (
            "If the rows are visits, give their order with unit= or time= (--unit, --time). If they have none, "
            f"independence describes the average {words.unit.one}, and a model of the association is nearer the "
            f"average {words.cluster.one}."
        )
    if cause == "other-units":
        return f"The formula {parted_formula(fit)!r} would settle it."
    return "A richer formula, or an association that fits better, may settle it."


def _affects(found: Finding, words: Vocabulary) -> str:
    return f"That affects {words.listing(found.names, 6)}."


def _mend(fit: Record, cause: Cause) -> str:
    seen, association = fit.study.attendance, fit.model.association
    if cause == "absorbing":
        return (
            f"Use transition with absorbing={list(seen.absorbing)!r}, which gives the share in each state at each "
            "scheduled visit."
        )
    if cause == "other-units":
        return (
            f"Use the formula {parted_formula(fit)!r}. For the marginal effect alone, use gee with "
            "working='independence'."
        )
    if cause == "selection":
        what = "who leaves" if seen.dropout_only else "when the next response is seen"
        weighted = ", or gee with working='independence' and unit=, which weights for it"
        can_weight = seen.dropout_only and not fit.study.sampling
        return (
            f"They foretell {what} ({p_words(min(seen.leaving, seen.timing))}). Use analyze, or fit with an "
            f"association that suits the data{weighted if can_weight else ''}."
        )
    if not association.linked:
        return "Use working='independence', or a richer formula."
    free = Association(tuple(part.on_odds_scale() for part in association.parts))
    if free == association:
        return "Compare with GEE, and try a richer formula, or another association, as analyze does."
    return f"Compare with GEE, and try {free.code}, its version on the odds scale, which puts no limit on the margins."


def parted_formula(fit: Record) -> str:
    """The formula with the cluster mean of each covariate whose mean predicts the response."""
    categories, means = fit.model.margins.design.categories, []
    for name in fit.status.contextual:
        written = name if name.isidentifier() else f"`{name}`"
        means += (
            [f"{written} == {level!r}" for level in categories[name][1:]] if name in categories else [written]
        )
    return " + ".join([fit.study.spec.formula.strip(), *(f"cluster_mean({mean})" for mean in means)])


def _within_and_between(fit: Record, words: Vocabulary) -> str:
    formula, names = parted_formula(fit), fit.status.contextual
    sentences = [
        f"The effect of {words.listing(names)} within {words.cluster.a} differs from that between "
        f"{words.cluster.many}: the other {words.unit.many}' values predict a response too. "
        "One coefficient is a blend of the two."
    ]
    try:
        spec = replace(fit.study.spec, formula=formula)
        parted = GeeRecord.solved(prepare(spec, fit.study.given), "independence", "auto", None)
    except JointcatError:
        parted = None
    # Under selection, unweighted GEE would give neither effect.
    if parted and parted.status.converged and not fit.selective:
        sentences += [text for name in names if (text := _two_effects(parted, name, words))]
    return " ".join(sentences)


def _two_effects(parted: GeeRecord, name: str, words: Vocabulary) -> str:
    """Where the covariate has one coefficient, and is in no other term."""
    margins, reads = parted.model.margins, parted.study.term_variables
    terms = [reads[margins.design.terms[j]] for j in margins.columns]
    own = [i for i, term in enumerate(terms) if name in term]
    mean = [i for i, term in enumerate(terms) if any(is_mean_of(v, name) for v in term)]
    column = margins.design.names[margins.columns[own[0]]].replace("`", "") if own else ""
    levels = margins.design.categories.get(name, [None, None])
    plain = column in (name, f"{name}[T.{levels[1]}]", f"C({name})[T.{levels[1]}]")
    if len(own) != 1 or len(mean) != 1 or not plain:
        return ""
    rows = np.cumsum(margins.to_user[[own[0], mean[0]]], axis=0)
    value, se = rows @ parted.theta, np.sqrt(((rows @ parted.uncertainty.covariance) * rows).sum(1))
    sizes = np.column_stack([value, interval(value, se, "identity", 0.05, parted.uncertainty.df_of(rows))])
    within, between = (
        "{:.3g} (95% CI {:.3g} to {:.3g})".format(*row)
        for row in (np.exp(sizes) if measure(parted).endswith("ratio") else sizes)
    )
    what = measure(parted).replace("_", " ")
    return (
        f"For {words.listing([name])}, the {what} is {within} within {words.cluster.a}, and {between} between "
        f"{words.cluster.many}."
    )
