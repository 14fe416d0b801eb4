"""The command `gee`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import json_option, model_options, modelled
from jointcat.cli.output import show


@click.command()
@model_options
@click.option(
    "--working",
    default="independence",
    show_default=True,
    help="independence, exchangeable, ar1, unstructured or odds-ratio.",
)
@click.option(
    "--covariance",
    default="auto",
    show_default=True,
    help="robust, model, mancl-derouen, kauermann-carroll or fay-graubard; auto corrects below 50 clusters.",
)
@json_option
def gee(formula: str, working: str, covariance: str, as_json: bool, **options: Any) -> None:
    """Fit a marginal regression by generalised estimating equations.

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms".
    """
    from jointcat.progress import busy

    frame, arguments = modelled(options)
    with busy("Fitting"):
        result = jc.gee(formula, frame, working=working, covariance=covariance, **arguments)
    show(result, as_json, result.notices)
