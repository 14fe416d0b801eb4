"""Models in words."""

from jointcat.results.regression import Regression

_MARGINS = {
    "binary": "binary {} regression",
    "cumulative": "cumulative {} regression",
    "adjacent": "adjacent-category {} regression",
    "nominal": "baseline-category {} regression",
}


def regression_name(fit: Regression) -> str:
    """Such as "cumulative logit regression"."""
    margins = fit._record.model.margins
    return _MARGINS[margins.kind].format(margins.link.replace("cloglog", "complementary log-log"))


def odds_of(fit: Regression) -> str:
    """What an odds ratio of the regression is the odds of."""
    margins, y = fit._record.model.margins, fit._record.study.spec.response
    return {
        "binary": f"{y} = {margins.levels[-1]}",
        "cumulative": f"{y} being above any given level",
        "adjacent": f"each level of {y} against the one below",
        "nominal": f"a level of {y} against {margins.levels[margins.reference]}",
    }[margins.kind]
