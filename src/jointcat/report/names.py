"""Models in words."""

from jointcat.model.structure import Structure
from jointcat.model.structures.gaussian import Gaussian
from jointcat.model.structures.latent import Latent
from jointcat.model.structures.markov import Markov
from jointcat.model.structures.necessary import Necessary
from jointcat.model.structures.odds_ratio import OddsRatio
from jointcat.model.structures.propensity import Propensity
from jointcat.model.structures.saturated import Saturated
from jointcat.results.fit import Fit
from jointcat.results.regression import Regression

_STRUCTURES = {
    Necessary: "susceptible subgroup",
    Propensity: "continuous propensity",
    Saturated: "free dependence ratios",
    OddsRatio: "global odds ratio",
}
_MARGINS = {
    "binary": "binary {} regression",
    "cumulative": "cumulative {} regression",
    "adjacent": "adjacent-category {} regression",
    "nominal": "baseline-category {} regression",
}


def structure_name(fit: Fit) -> str:
    """Such as "susceptible subgroup + 2 latent classes"."""
    return " + ".join(map(_part, fit.model.association.parts)) or "independence"


def _part(part: Structure) -> str:
    if isinstance(part, Latent):
        return f"{part.classes} latent classes"
    if isinstance(part, Markov):
        return "second-order " * (part.order == 2) + "Markov chain"
    if isinstance(part, Gaussian):
        return "correlated normal scores"
    return _STRUCTURES.get(type(part), part.code)


def regression_name(fit: Regression) -> str:
    """Such as "cumulative logit regression"."""
    margins = fit.model.margins
    return _MARGINS[margins.kind].format(margins.link.replace("cloglog", "complementary log-log"))


def odds_of(fit: Regression) -> str:
    """What an odds ratio of the regression is the odds of."""
    margins, y = fit.model.margins, fit.study.spec.response
    return {
        "binary": f"{y} = {margins.levels[-1]}",
        "cumulative": f"{y} being above any given level",
        "adjacent": f"each level of {y} against the one below",
        "nominal": f"a level of {y} against {margins.levels[margins.reference]}",
    }[margins.kind]
