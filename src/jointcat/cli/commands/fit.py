"""The command `fit`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.model_options import constraint_option, covariance_option, model_options
from jointcat.cli.regression import regression_options, run


@click.command()
@model_options
@click.option(
    "--association", required=True, metavar="CODE", help="Such as gaussian, odds-ratio, L-odds or NM."
)
@constraint_option
@covariance_option()
@regression_options
def fit(**options: Any) -> None:
    """Fit one model by maximum likelihood.

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms".
    """
    run(jc.fit, options, "association", "constraints", "covariance")
