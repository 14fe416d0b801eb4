"""The command `gee`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import json_option
from jointcat.cli.model_options import (
    dropout_options,
    fitted,
    imputation_option,
    model_options,
    modelled,
    survey_options,
)
from jointcat.cli.output import show
from jointcat.cli.writing import table_options, table_writer


@click.command()
@model_options
@click.option(
    "--working",
    default="independence",
    show_default=True,
    help="independence, exchangeable, nested, ar1, unstructured or odds-ratio.",
)
@click.option(
    "--covariance",
    default="auto",
    show_default=True,
    help="auto is CR2 with Satterthwaite's t; or robust, model, mancl-derouen or fay-graubard.",
)
@dropout_options
@survey_options
@imputation_option
@table_options
@json_option
def gee(formula: str, imputation: str | None, as_json: bool, **options: Any) -> None:
    """Fit a marginal regression by generalised estimating equations.

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms".
    """
    write_table = table_writer(options)
    frame, arguments = modelled(options)
    arguments |= {name: options[name] for name in ("working", "covariance")}
    result = fitted(lambda rows: jc.gee(formula, rows, **arguments), frame, imputation)
    show(result, as_json, result.notices)
    write_table(result)
