"""The command `transition`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import items, json_option
from jointcat.cli.model_options import covariance_option, model_options, modelled, penalty_option
from jointcat.cli.output import show
from jointcat.cli.writing import table_options, table_writer
from jointcat.errors import ModelError


@click.command()
@model_options
@click.option(
    "--absorbing", metavar="A,B", help='Levels that nobody leaves; by default detected, and "" for none.'
)
@click.option(
    "--by", metavar="COLUMN", help="Give and compare the time in each state by this column, such as the arm."
)
@penalty_option
@covariance_option()
@table_options
@json_option
def transition(formula: str, absorbing: str | None, by: str | None, **options: Any) -> None:
    """Regress each state on the one before, for the time in each state.

    DATA is a file or a bundled data set. FORMULA reads "state ~ terms", and --unit names the visit.
    """
    from jointcat.cli.combined import Combined

    write_table = table_writer(options)
    frame, arguments = modelled(options)
    if refused := [f"--{name}" for name in ("time", "trials") if arguments.pop(name)]:
        raise ModelError(f"A transition model steps through the visits in --unit, and takes no {refused[0]}.")
    given = None if absorbing is None else items(absorbing)
    fit = jc.transition(formula, frame, absorbing=given, covariance=options["covariance"], **arguments)
    tables = {"time_in_state": fit.time_in_state(by)}
    if by:
        tables["time_differences"] = fit.time_differences(by)
    result = Combined(
        fit._describe(), tables | ({"occupancy": fit.occupancy(by)} if options["as_json"] else {})
    )
    show(result, options["as_json"], result.notices)
    write_table(fit)
