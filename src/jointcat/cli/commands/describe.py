"""The command `describe`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import cluster_options, clustered, file_options, items, json_option, load
from jointcat.cli.output import show
from jointcat.cli.writing import (
    TABLES,
    input_files,
    out_option,
    report_written,
    save_table,
    word_options,
    worded,
)
from jointcat.errors import DataError
from jointcat.render import destination


@click.command()
@file_options
@click.argument("columns", nargs=-1, required=True)
@click.option("--by", metavar="COLUMN", help="Set this column's values side by side.")
@cluster_options
@click.option("--group", metavar="COLUMN", help="A part of a cluster with several rows, such as an eye.")
@click.option("--categorical", multiple=True, metavar="A,B", help="Numbers that are codes or grades.")
@click.option("--median", multiple=True, metavar="A,B", help="Numbers to give by median and quartiles.")
@word_options
@out_option
@json_option
def describe(columns: tuple[str, ...], **options: Any) -> None:
    """Describe the participants, as in a paper's Table 1.

    DATA is a file or a bundled data set. COLUMNS are those to describe. One that is constant within each cluster
    counts once for each.
    """
    out, words = options["out"], worded(options)
    file = out and destination.checked(out, TABLES + destination.HTML, input_files(options))
    if options["levels"]:
        raise DataError("--levels orders a response, and describe has none.")
    if any(options[name] for name in ("cluster", "stack", "carry", "stack_group", "stack_time")):
        frame, arguments = clustered(options)
        del arguments["levels"]
    else:
        frame, arguments = load(options, {}), {name: options[name] for name in ("unit", "weights")}
    group = options["group"] or ("group" if options["stack_group"] else None)
    kinds: dict[str, Any] = {name: items(*options[name]) for name in ("categorical", "median")}
    table = jc.describe(frame, items(*columns), options["by"], group=group, **arguments, **kinds, **words)
    show(table, options["as_json"], ())
    if file:
        save_table(table, file)
        report_written(out)
