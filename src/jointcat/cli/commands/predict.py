"""The command `predict`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import file_options, load


@click.command()
@click.argument("saved")
@file_options
def predict(saved: str, **options: Any) -> None:
    """Give each new row's probability of each level, as CSV.

    SAVED is a fit that --save wrote. DATA is a file with its covariates.
    """
    fit = jc.load(saved)
    if not hasattr(fit, "predict"):
        raise jc.ModelError(f"'{saved}' compares units within clusters, so it has no probabilities to give.")
    table = fit.predict(load(options, {})).add_prefix("p_")
    click.echo(table.rename(lambda row: row + 1).to_csv(index_label="row", lineterminator="\n"), nl=False)
