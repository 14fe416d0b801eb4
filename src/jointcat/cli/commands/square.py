"""The command `square`."""

from typing import TYPE_CHECKING, Any

import click

import jointcat as jc
from jointcat.cli.inputs import (
    cluster_options,
    clustered,
    file_options,
    items,
    json_option,
    load,
    response_column,
)
from jointcat.cli.output import show
from jointcat.errors import DataError

if TYPE_CHECKING:
    import pandas as pd


@click.command()
@file_options
@click.argument("response", required=False)
@cluster_options
@click.option(
    "--group", metavar="COLUMN", help="Splits a cluster into matched sets, such as a patient's eyes."
)
@click.option("--table", is_flag=True, help="DATA is a table of counts, with row labels in its first column.")
@json_option
def square(response: str | None, table: bool, as_json: bool, **options: Any) -> None:
    """Symmetry, marginal homogeneity and agreement of paired responses, or of matched sets of more.

    DATA is a file or a bundled data set. RESPONSE is a column; --stack supplies it. With --stack, --cluster
    names what rows share, such as the patient.
    """
    result: Any
    if table:
        paired = (
            "stack",
            "stack_group",
            "stack_time",
            "ordered",
            "cluster",
            "unit",
            "group",
            "carry",
            "weights",
        )
        if response or any(options[name] for name in paired):
            raise DataError("--table reads counts, so of the options for paired data it takes only --levels.")
        levels = items(options["levels"]) or None
        result = jc.square(_counts(load(options, {None: levels})), levels=levels)
    else:
        from jointcat.data.frames import column

        response = response_column(response, options)
        frame, arguments = clustered(options)
        # A stacked row, or each of its groups, is one set.
        implied = "group" if options["stack_group"] else "cluster" if options["stack"] else None
        arguments["group"] = options["group"] or (None if options["unit"] else implied)
        several = arguments["unit"] and column(frame, arguments["unit"], "unit column").nunique() > 2
        result = (jc.matched if several else jc.square)(frame, response, **arguments)
    show(result, as_json, result.notices)


def _counts(frame: "pd.DataFrame") -> "pd.DataFrame":
    """A file's table of counts under the row labels in its first column."""
    from jointcat.io.spelling import number

    corner = frame.columns[0]
    if number(str(corner)) is not None:
        raise DataError(
            f"The table starts with the number {corner}, so its first column seems to hold counts. Put the row "
            "labels in the first column and the column labels in the first row, with a name or nothing in the corner."
        )
    table = frame.set_index(corner)
    # The reader leaves a header as text, so a grade such as 0,5 there keeps its decimal comma.
    dotted = {name: str(name).replace(",", ".") for name in table.columns}
    return table.rename(columns={name: text for name, text in dotted.items() if number(text) in table.index})
