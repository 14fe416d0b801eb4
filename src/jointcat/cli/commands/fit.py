"""The command `fit`."""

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
    "--association", required=True, metavar="CODE", help="Such as gaussian, odds-ratio, L-odds or NM."
)
@click.option(
    "--constraint", "--constraints", "constraints", multiple=True, help='"name = name" or "name = 1".'
)
@click.option(
    "--covariance",
    default="auto",
    show_default=True,
    help="auto holds if the association is wrong; or model or robust.",
)
@dropout_options
@survey_options
@imputation_option
@table_options
@json_option
def fit(formula: str, imputation: str | None, as_json: bool, **options: Any) -> None:
    """Fit one model by maximum likelihood.

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms".
    """
    write_table = table_writer(options)
    frame, arguments = modelled(options)
    arguments |= {name: options[name] for name in ("association", "constraints", "covariance")}
    result = fitted(lambda rows: jc.fit(formula, rows, **arguments), frame, imputation)
    show(result, as_json, result.notices)
    write_table(result)
