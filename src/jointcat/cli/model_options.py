"""The options that state a regression."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import jointcat as jc
from jointcat.cli.inputs import Options, cluster_options, clustered, file_options, grouped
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

dropout_options = grouped(
    click.option("--dropout", metavar="KIND", help="A model of leaving the study: mcar, mar or mnar."),
    click.option("--dropout-covariates", metavar="TERMS", help="Further terms of that model."),
)

imputation_option = click.option(
    "--imputation", metavar="COLUMN", help="Numbers the imputed data sets in the file: fit each, and pool."
)

_PASSED = ("trials", "offset", "margins", "link", "reference", "thresholds")


def placed(options: Options) -> dict[str, Any]:
    """The arguments that `place_options` stand for. Stacking groups or times implies them."""
    stacked = {text.partition("=")[0].strip() for text in options["stack"]}
    implied = [
        name for name in ("group", "time") if options[f"stack_{name}"] or (name == "time" and name in stacked)
    ]
    return {name: options[name] or (name if name in implied else None) for name in ("group", "time")}


def modelled(options: Options) -> tuple["pd.DataFrame", dict[str, Any]]:
    """The long frame, and the arguments that these options stand for."""
    frame, arguments = clustered(options)
    arguments |= placed(options) | {name: options[name] for name in _PASSED}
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


def fitted(fit: Callable[["pd.DataFrame"], Any], frame: "pd.DataFrame", imputation: str | None) -> Any:
    """The fit of the frame, or the pooled fits of the data sets that its column `imputation` numbers."""
    from jointcat.data.frames import column
    from jointcat.io.spelling import number
    from jointcat.progress import tracked

    if imputation is None:
        return fit(frame)
    numbers = column(frame, imputation, "imputation column")
    if numbers.isna().any():
        raise DataError(f"The imputation column '{imputation}' has missing values.")
    parts = {key: frame[(numbers == key).to_numpy()] for key in numbers.unique()}
    gaps = {key: int(part.isna().to_numpy().sum()) for key, part in parts.items()}
    for key in [key for key in parts if number(key) == 0 and gaps[key] > min(gaps.values())]:
        # mice, Stata and SPSS all store the incomplete data beside the imputations, as number 0.
        click.echo(
            f"Reading: {imputation} = {key} holds the data before imputation, and is left out.", err=True
        )
        del parts[key]
    return jc.pool([fit(part) for part in tracked(parts.values(), len(parts), "Fitting imputations")])
