"""Each covariate's effect with no adjustment for the others."""

from dataclasses import replace

from jointcat.errors import ModelError
from jointcat.inference.reformulate import reads, reformulated, terms_of
from jointcat.render.phrases import series
from jointcat.report import methods
from jointcat.report.comparisons import Points
from jointcat.report.effects import Effect, Effects, Interaction
from jointcat.report.paper_layout import Column


def crude_column(adjusted: Column, name: str, alpha: float, points: Points) -> Column:
    """One fit for each set of covariates that share terms, by the same method and on the same responses."""
    fit, words = adjusted.effects.fit, adjusted.effects.words
    if adjusted.bayesian:
        raise ModelError(
            "crude=True refits the model, which a posterior cannot do. Put several posteriors in a dict."
        )
    sides = terms_of(fit.study.spec.terms), terms_of(fit.study.spec.thresholds)
    groups: list[set[str]] = []
    for names in map(reads, sides[0] + sides[1]):
        groups = [g for g in groups if not g & names] + [names.union(*(g for g in groups if g & names))]
    covariates: list[Effect] = []
    interactions: list[Interaction] = []
    remarks = ["Each covariate was fitted alone, by the same method and on the same data."]
    if any(len(group) > 1 for group in groups):
        remarks.append("Covariates that share a term were fitted together.")
    if whom := methods.whom(fit, words):
        remarks.append(f"These too are effects {whom}.")
    everything = set[str]().union(*groups)
    for group in groups:
        alone = reformulated(fit, *([term for term in side if reads(term) <= group] for side in sides))
        effects = Effects.of(alone, replace(words, spec=alone.study.spec), alpha, points)
        # A recipe may add a term of its own to every formula, as that of transitions does.
        covariates += [own for own in effects.covariates if own.compared.name not in everything - group]
        interactions += effects.interactions
        listed = series([words.name(name) for name in sorted(group)])
        if alone.study.nobs != fit.study.nobs:
            remarks.append(f"The fit of {listed} had {words.unit.counted(alone.study.nobs)}.")
        if fault := methods.fault(alone):
            remarks.append(f"Do not report the crude effect of {listed}: {fault}.")
    order = [effect.compared.name for effect in adjusted.effects.covariates]
    covariates.sort(key=lambda effect: order.index(effect.compared.name))
    return Column(
        name, Effects(fit, words, covariates, interactions), adjusted.sample, caveats=remarks, crude=True
    )
