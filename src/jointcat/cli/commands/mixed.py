"""The command `mixed`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.model_options import covariance_option, model_options
from jointcat.cli.regression import regression_options, run

_NOT_TAKEN = (
    "cluster", "unit", "group", "ordered", "carry", "crossed",
    "dropout", "dropout_covariates", "survey_weights", "strata", "psu",
)  # fmt: skip
"""The other regressions' options that the formula replaces, or that do not apply."""
_OWN_HELP = {
    "margins": "cumulative or nominal.",
    "link": "logit, probit or cloglog.",
    "time": "Orders a cluster's responses: numbers or dates. Averages then count each cluster once.",
}


@click.command()
@model_options
@covariance_option("auto holds if a random slope is missing; or model or robust.")
@regression_options
def mixed(**options: Any) -> None:
    """Fit a regression with random effects.

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms + (1 | id)", as in lme4. After --stack, the
    rows of the file are the levels of the column 'cluster'.
    """
    from jointcat.data.random_terms import bars_of

    def fit(formula: str, frame: Any, **arguments: Any) -> Any:
        return jc.mixed(
            formula, frame, **{name: own for name, own in arguments.items() if name not in _NOT_TAKEN}
        )

    unset = dict.fromkeys(_NOT_TAKEN) | {
        "cluster": bars_of(options["formula"])[0].factor,
        "carry": (),
        "ordered": False,
    }
    run(fit, options | unset, "covariance")


mixed.params = [option for option in mixed.params if option.name not in _NOT_TAKEN]
for _option in mixed.params:
    if isinstance(_option, click.Option):
        _option.help = _OWN_HELP.get(str(_option.name), _option.help)
