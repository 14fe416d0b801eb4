"""What was done, in sentences that a table's footnote and the report's Methods paragraph share."""

from collections.abc import Iterator, Mapping

from jointcat.data.design import formula_variables
from jointcat.data.sample import Sample, shared_units
from jointcat.data.where import in_words
from jointcat.inference.bias_notices import CAUSES
from jointcat.inference.record import Record
from jointcat.model.structure import Association
from jointcat.model.structures.dropout import Dropout
from jointcat.model.structures.random_effects import Effect, RandomEffects
from jointcat.render.nouns import RATERS, noun_of
from jointcat.render.phrases import capital, counted, series
from jointcat.render.term_names import coefficient_names, term_factors
from jointcat.render.wording import Wording
from jointcat.report.effects import Effects
from jointcat.results.sentences import CORRECTIONS, assumption, further_errors, slopes
from jointcat.vocabulary import Noun

_REGRESSIONS = {
    ("binary", "logit"): "logistic regression",
    ("binary", "log"): "log-binomial regression",
    ("binary", "identity"): "identity-link binomial regression",
    ("cumulative", "logit"): "proportional-odds regression",
    ("adjacent", "logit"): "adjacent-category logistic regression",
    ("nominal", "logit"): "multinomial logistic regression",
}
_DROPOUT = {
    "mcar": ([], "completely at random"),
    "mar": (["the previous response"], "at random"),
    "mnar": (["the previous response", "the unseen response"], "not at random"),
}


def fault(fit: Record) -> str:
    """Why none of a fit's estimates may be reported; empty if they may be."""
    separated = set(fit.status.separated)
    # One infinite coefficient leaves the others at the estimates and errors that the remaining rows give.
    if separated and separated >= set(slopes(fit)):
        return "no effect has a finite estimate (separation)"
    if not fit.status.stationary:
        return "the fit did not converge"
    return CAUSES[fit.status.distortion.cause] if fit.status.distortion else ""


def linked(fit: Record) -> bool:
    """Whether the fit models how a cluster's responses go together. A model of dropout alone does not."""
    return fit.model.association.linked


def regression_name(fit: Record) -> str:
    """Such as "marginal proportional-odds regression"."""
    margins = fit.model.margins
    link = margins.link.replace("cloglog", "complementary log-log")
    name = _REGRESSIONS.get((margins.kind, margins.link), f"{margins.kind} {link} regression")
    if margins.specific > 1:
        name = name.replace("proportional", "partial proportional")
    return f"{fit.estimand.adjective} {name}".strip()


def whom(fit: Record, words: Wording) -> str:
    """Whom the coefficients describe; empty for the population."""
    return fit.estimand.among(words.cluster.one, words.cluster.many, words.unit.one, words.unit.many)


def association_name(fit: Record) -> str:
    """Such as "2 latent classes"."""
    parts = tuple(part for part in fit.model.association.parts if not isinstance(part, Dropout))
    return Association(parts).name


def _random_effects(fit: Record) -> RandomEffects | None:
    return next((part for part in fit.model.association.parts if isinstance(part, RandomEffects)), None)


def _factor_nouns(structure: RandomEffects, words: Wording) -> list[str]:
    """Such as "classes within schools", or "levels of site" where a column names nothing, or the same as another."""
    columns = dict.fromkeys(name for factor in structure.factors for name in factor)
    nouns = {name: noun_of(name, {}) for name in columns}
    if len(cluster := words.spec.cluster) == 1 and (words.cluster.one != "cluster" or len(columns) == 1):
        nouns[cluster[0]] = words.cluster
    many = {
        name: noun.many if noun and [*nouns.values()].count(noun) == 1 else f"levels of {words.name(name)}"
        for name, noun in nouns.items()
    }
    return [" within ".join(many[name] for name in reversed(factor)) for factor in structure.factors]


def other_factors(fit: Record, words: Wording) -> list[tuple[str, int]]:
    """The noun and the number of the levels of each random factor but the clusters."""
    if not (structure := _random_effects(fit)):
        return []
    each = zip(structure.factors, _factor_nouns(structure, words), structure.sizes, strict=True)
    return [(noun, size[0]) for factor, noun, size in each if factor != fit.study.spec.cluster]


def component_names(fit: Record, words: Wording) -> dict[str, str]:
    """Such as "SD between schools" for `sd[school]`."""
    if not (structure := _random_effects(fit)):
        return {}
    effects, nouns = structure.effects, _factor_nouns(structure, words)
    levels = {str(level): words.level(level) for level in fit.levels}
    columns, sloped = coefficient_names(words, fit.model.margins), bool(structure.formulas)

    def what(effect: Effect) -> str:
        level = f"{words.response} = {levels[effect.level]}" if effect.level else ""
        slope = f"the slope of {columns.get(effect.column) or words.name(effect.column)}"
        own = "the intercept" if effect.column == "Intercept" else slope
        return " for ".join(filter(None, [own * sloped, level]))

    names = [f"SD {what(e) and f'of {what(e)} '}between {nouns[e.factor]}" for e in effects]
    for a, b in ((effects[i], effects[j]) for i, j in structure.pairs):
        names.append(f"Correlation of {what(a)} and {what(b)}, over {nouns[a.factor]}")
    return dict(zip(fit.model.names[fit.model.margins.size :], names, strict=False))


def counted_as(sample: Sample, words: Wording) -> Noun:
    """What the responses are called. Where each person gives one, they are people."""
    return words.cluster if sample.sizes[1] == 1 and words.cluster.one != "cluster" else words.unit


def numbers(sample: Sample, words: Wording) -> str:
    """Such as "4,098 eyes of 2,049 people"."""
    study = sample.study
    if sample.sizes[1] == 1:
        return counted_as(sample, words).counted(study.nobs)
    if words.rater and not sample.groups and (raters := shared_units(study)):
        if not words.rater.many.endswith(RATERS):
            shown = f"{'of' if words.unit.one == 'rating' else 'to'} {words.rater.counted(raters)}"
            return f"{words.unit.counted(study.nobs)} {shown} by {words.cluster.counted(study.n_clusters)}"
        rated = f"{words.unit.counted(study.nobs)} of {words.cluster.counted(study.n_clusters)}"
        return f"{rated} by {words.rater.counted(raters)}"
    parts = [words.unit.counted(study.nobs), *([words.group.counted(sample.groups)] if sample.groups else [])]
    return f"{' of '.join(parts)} from {words.cluster.counted(study.n_clusters)}"


def selection(sample: Sample, words: Wording) -> list[str]:
    """The rows that the command's --where chose."""
    said = [in_words(text, words.name) for text in sample.study.heading.attrs.get("where", ())]
    joined = " and ".join(f"({text})" if len(said) > 1 and " or " in text else text for text in said)
    return [f"The analysis was limited to {counted_as(sample, words).many} where {joined}."] if said else []


def losses(sample: Sample, words: Wording) -> list[str]:
    """What was left out, and what that did to the clusters."""
    if not sample.left_out:
        return []
    reasons = series([f"{n:,} with {why}" for why, n in sample.left_out.items()])
    was = "was" if sum(sample.left_out.values()) == 1 else "were"
    if sample.sizes[1] == 1 and sample.given == sample.given_clusters:
        return [
            f"Of {counted_as(sample, words).counted(sample.given)} in the data, {reasons} {was} left out."
        ]
    given = f"{words.unit.counted(sample.given)} from {words.cluster.counted(sample.given_clusters)}"
    given = given.replace(" ", " possible ", 1) if sample.scheduled else given
    effects = (
        [f"removed {words.cluster.counted(sample.lost_clusters)} altogether"] if sample.lost_clusters else []
    )
    if sample.incomplete:
        effects.append(
            f"left {words.cluster.counted(sample.incomplete)} in the analysis with fewer {words.unit.many}"
        )
    return [
        f"Of {given}{'' if sample.scheduled else ' in the data'}, {reasons} {was} left out.",
        *([f"That {series(effects)}."] if effects else []),
    ]


def exclusions(sample: Sample, words: Wording) -> list[str]:
    """The `selection` and the `losses`."""
    return [*selection(sample, words), *losses(sample, words)]


def meaning(effects: Effects) -> str:
    """How to read an effect."""
    margins, words = effects.fit.model.margins, effects.words
    event = f"a higher chance of {words.event(margins.levels, margins.levels[-1])}"
    if margins.kind == "nominal":
        base = words.level(margins.levels[margins.reference])
        return f"An odds ratio above 1 makes that level of {words.response} more likely against {base}."
    if margins.kind != "binary":
        event = words.shift(margins.levels)
    start = (
        f"{'An' if effects.measure[0] == 'o' else 'A'} {effects.measure} above {1 if effects.ratio else 0}"
    )
    detail = {
        "odds ratio": {
            "cumulative": ": the odds are those of being beyond any given level",
            "adjacent": ": the odds are those of each level against the one before",
        }.get(margins.kind, ""),
        "risk difference": ": 0.01 is one percentage point",
        "probit coefficient": ": it is a shift, in standard deviations, of a hidden score",
    }.get(effects.measure, "")
    return f"{start} means {event}{detail}."


def covariate_phrases(effects: Effects) -> list[str]:
    """The terms, as in "duration (as bs(duration, df=5))" and "the interaction of treatment and time"."""
    words, phrases = effects.words, []
    alone = {
        label: formula_variables(factors[0])
        for label, factors in term_factors(words).items()
        if len(factors) == 1
    }
    for effect in effects.covariates:
        name = effect.compared.name
        written = [label for label, names in alone.items() if names == [name]]
        form = ""
        cut = effect.compared.form == "levels" and any(label.startswith(("I(", "{")) for label in written)
        if effect.compared.form == "curve" or cut:
            spline = any(label.startswith(("bs(", "cr(", "cs(")) for label in written)
            form = (
                f" (a spline with {effect.compared.curve_df} degrees of freedom)"
                if spline
                else f" (as {' + '.join(written)})"
            )
        if written or name in alone:
            phrases.append(words.name(name) + form)
    return phrases + [
        f"the interaction of {series([words.name(n) for n in own.names])}" for own in effects.interactions
    ]


def design_sentences(fit: Record, words: Wording) -> Iterator[str]:
    """What else the specification says."""
    spec = fit.study.spec
    if not fit.estimand.marginal:
        yield f"The effects are those {whom(fit, words)} only."
    if spec.thresholds:
        names = series([words.name(name) for name in formula_variables(spec.thresholds)])
        yield f"The effect of {names} was free to differ between the steps of {words.response}."
    if spec.offset:
        yield f"{capital(words.name(spec.offset))} was an offset."
    if spec.trials:
        yield f"Each record counted events out of a total ({words.name(spec.trials)})."
    if spec.weights:
        yield f"Each record counted as often as its frequency ({words.name(spec.weights)})."
    if spec.survey:
        yield f"The estimates used the survey weights ({words.name(spec.survey.weights)})."
    if spec.time and fit.study.follows_time:
        yield f"The association followed the actual {words.name(spec.time)} of each {words.unit.one}."
    if constraints := fit.method.constraints:
        yield f"The estimates were constrained by {series(constraints)}."
    if leaving := fit.method.dropout:
        causes, assumed = _DROPOUT[leaving.mechanism]
        terms = series([*causes, *map(words.name, formula_variables(" + ".join(leaving.formulas.values())))])
        if crossed := formula_variables(leaving.formulas.get("dropout:previous", "1")):
            terms += f" (the effect of that response differing by {series([words.name(n) for n in crossed])})"
        model = f"was modelled by logistic regression on {terms}" if terms else "had a constant chance"
        yield f"Leaving the study {model}, so that the later responses were taken as missing {assumed}."


def estimation(fit: Record, words: Wording) -> str:
    """How the regression was fitted, to follow its name."""
    method, within = fit.method, f"the association within {words.cluster.many}"
    how = method.phrase
    if _random_effects(fit):
        how += f" with {association_name(fit)}"
    elif method.models_association and fit.study.nobs > fit.study.n_clusters:
        how += (
            f" with a model of {within} ({association_name(fit)})"
            if linked(fit)
            else f", with no model of {within}"
        )
    return f"{how}, in each of {method.imputations} imputed data sets" if method.imputations else how


def gee_name(fit: Record) -> str:
    """The second method of an analysis."""
    return "generalised estimating equations" + (" weighted for dropout" if fit.method.weighted else "")


def errors(fit: Record, words: Wording) -> str:
    """Where the intervals and p-values come from."""
    pooled = " They were pooled by Rubin's rules, with Barnard and Rubin's degrees of freedom."
    return " ".join([_own_errors(fit, words), *further_errors(fit, "were")]) + (
        pooled if fit.method.imputations else ""
    )


def _own_errors(fit: Record, words: Wording) -> str:
    if sampling := fit.study.sampling:
        strata = sampling.strata
        return (
            f"Standard errors were design-based, from {counted(len(sampling.stratum), 'primary sampling unit')}"
            f"{f' in {strata:,} strata' if strata > 1 else ''}, with t on {sampling.df:,} degrees of freedom."
            f"{' Strata with one unit were centred on the grand mean.' if sampling.lone.any() else ''}"
        )
    if fit.method.errors:
        return f"Standard errors were {fit.method.errors}."
    robust = f"Standard errors were robust to correlation within {words.cluster.many}"
    if fit.covariance == "robust":
        return f"{robust} (the plain sandwich estimator)."
    if fit.covariance == "model" and fit.model.kernel.composite:
        return "Standard errors came from the Godambe information."
    if fit.covariance == "model":
        return f"Standard errors were model-based, and hold only if {assumption(fit)}."
    if fit.covariance in CORRECTIONS:
        df = "t" if fit.method.imputations else f"t on {fit.uncertainty.degrees:g} degrees of freedom"
        return f"{robust} (a sandwich estimator with {CORRECTIONS[fit.covariance]} correction), with {df}."
    floor = ", never below the model's own" if fit.method.floored else ""
    return f"{robust} (the CR2 sandwich estimator{floor}), with Satterthwaite's degrees of freedom."


def priors(fit: Record, words: Wording, labels: Mapping[str, str]) -> str:
    """Each of a posterior's priors, with what it was put on."""
    margins, names = fit.model.margins, coefficient_names(words, fit.model.margins)
    constant = {"binary": "intercept", "nominal": "intercepts"}.get(margins.kind, "thresholds")
    sets = {"the coefficients": set(slopes(fit)), f"the {constant}": set(margins.names) - set(slopes(fit))}
    for phrase, members in sets.items():
        if len({labels[name] for name in members}) == 1:
            names |= dict.fromkeys(members, phrase)
    parts = []
    for label in dict.fromkeys(labels.values()):
        own = dict.fromkeys(names.get(name, name) for name in labels if labels[name] == label)
        parts.append(f"for {series(list(own))}, {label}")
    return f"The priors were: {'; '.join(parts)}."
