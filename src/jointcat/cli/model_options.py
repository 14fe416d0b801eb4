"""The options that state a regression."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import jointcat as jc
from jointcat.cli.inputs import (
    Command,
    Options,
    cluster_options,
    clustered,
    file_options,
    grouped,
    stacked_lists,
)
from jointcat.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

place_options = grouped(
    click.option(
        "--group", metavar="COLUMN", help="Splits a cluster, such as the eye when each has many visits."
    ),
    click.option("--time", metavar="COLUMN", help="When each response was seen: numbers or dates."),
)

model_options = grouped(
    file_options,
    click.argument("formula"),
    cluster_options,
    place_options,
    click.option("--trials", metavar="COLUMN", help="The response counts events out of this column."),
    click.option("--offset", metavar="COLUMN", help="Added to the linear predictor."),
    click.option(
        "--margins", default="cumulative", show_default=True, help="cumulative, adjacent or nominal."
    ),
    click.option(
        "--link", default="logit", show_default=True, help="logit, probit, cloglog, log or identity."
    ),
    click.option("--reference", metavar="LEVEL", help="The reference level of nominal margins."),
    click.option("--thresholds", metavar="TERMS", help="Terms that the cut points vary by."),
)

survey_options = grouped(
    click.option("--survey-weights", metavar="COLUMN", help="Sampling or propensity weights."),
    click.option("--strata", metavar="COLUMN", help="The survey's strata."),
    click.option("--psu", metavar="COLUMN", help="Its primary sampling units; by default the clusters."),
)

crossed_option = click.option(
    "--crossed", metavar="COLUMN", help="A second sampled factor, such as the rater or item: two-way errors."
)

penalty_option = click.option("--penalty", metavar="KIND", help="firth: finite estimates under separation.")

dropout_options = grouped(
    click.option("--dropout", metavar="KIND", help="A model of leaving the study: mcar, mar or mnar."),
    click.option("--dropout-covariates", metavar="TERMS", help="Further terms of that model."),
)

constraint_option = click.option(
    "--constraint", "--constraints", "constraints", multiple=True, help='"name = name" or "name = 1".'
)

_COVARIANCES = "auto holds if the association is wrong; or model or robust."
_PASSED = ("trials", "offset", "margins", "link", "reference", "thresholds")


def covariance_option(
    text: str = _COVARIANCES,
) -> Callable[[Command], Command]:
    """--covariance, with `text` as its help."""
    return click.option("--covariance", default="auto", show_default=True, help=text)


def placed(options: Options) -> dict[str, Any]:
    """The arguments that `place_options` stand for. Stacking groups or times implies them."""
    group = "group" if options["stack_group"] else None
    time = "time" if options["stack_time"] or "time" in stacked_lists(options) else None
    return {"group": options["group"] or group, "time": options["time"] or time}


def modelled(options: Options) -> tuple["pd.DataFrame", dict[str, Any]]:
    """The long frame, and the arguments that these options stand for."""
    frame, arguments = clustered(options)
    arguments |= placed(options) | {name: options[name] for name in _PASSED}
    arguments |= {name: options[name] for name in ("crossed", "penalty") if options.get(name)}
    if options.get("survey_weights"):
        arguments["survey"] = jc.Survey(options["survey_weights"], options["strata"], options["psu"])
    elif options.get("strata") or options.get("psu"):
        raise DataError(
            "--strata and --psu go with --survey-weights. For equal weights, give a column of ones."
        )
    if options.get("dropout"):
        arguments["dropout"] = jc.Dropout(options["dropout"], options["dropout_covariates"])
    elif options.get("dropout_covariates"):
        raise DataError("--dropout-covariates goes with --dropout.")
    return frame, arguments
