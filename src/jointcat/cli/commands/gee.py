"""The command `gee`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.model_options import covariance_option, model_options
from jointcat.cli.regression import regression_options, run


@click.command()
@model_options
@click.option(
    "--working",
    default="independence",
    show_default=True,
    help="independence, exchangeable, nested, ar1, unstructured or odds-ratio.",
)
@covariance_option("auto is CR2 with Satterthwaite's t; or robust, model, mancl-derouen or fay-graubard.")
@regression_options
def gee(**options: Any) -> None:
    """Fit a marginal regression by generalised estimating equations.

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms".
    """
    run(jc.gee, options, "working", "covariance")
