"""The commands `ratios` and `square`."""

from collections.abc import Mapping
from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import cluster_options, clustered, file_options, items, json_option, load
from jointcat.cli.output import show
from jointcat.errors import DataError


def _response(response: str | None, options: Mapping[str, Any]) -> str:
    if response is None and len(options["stack"]) != 1:
        raise DataError("Name the response after the data, or stack its columns with --stack NAME=A,B.")
    return response or str(options["stack"][0].partition("=")[0].strip())


def _counts(frame: Any) -> Any:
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


class _RatioOutput:
    """A table of ratios as `show` reads it. A data frame's own `to_dict` means something else."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def summary(self) -> str:
        return str(self.table.summary(most=len(self.table)))

    def to_dict(self) -> dict[str, Any]:
        values = {name: getattr(self.table, name) for name in ("interval", "alpha", "notices")}
        return {"ratios": self.table.to_dict("records"), **values}


@click.command()
@file_options
@click.argument("response", required=False)
@cluster_options
@click.option("--by", multiple=True, metavar="COLUMN", help="Give the ratios within each stratum.")
@click.option("--order", default=2, show_default=True, help="How many units a ratio joins.")
@click.option("--neighbours", is_flag=True, help="Only units that follow each other.")
@click.option("--baseline", is_flag=True, help="Include the lowest level.")
@click.option("--interval", default="analytic", show_default=True, help="analytic or bootstrap.")
@click.option("--alpha", default=0.05, show_default=True, help="0.05 gives 95% intervals.")
@click.option("--replicates", default=1000, show_default=True, help="Bootstrap samples.")
@click.option("--seed", "--rng", "rng", type=click.IntRange(min=0), help="Makes the bootstrap repeatable.")
@click.option("--shrink", is_flag=True, help="Add empirical-Bayes ratios and their quantiles.")
@json_option
def ratios(response: str | None, by: tuple[str, ...], shrink: bool, as_json: bool, **options: Any) -> None:
    """Observed dependence ratios, with their intervals and kindred measures.

    DATA is a file or a bundled data set. RESPONSE is a column; --stack supplies it. --json has every measure.
    """
    response = _response(response, options)
    frame, arguments = clustered(options)
    names = ("order", "neighbours", "baseline", "interval", "alpha", "replicates", "rng")
    arguments |= {name: options[name] for name in names}
    table = jc.ratios(frame, response, by=[name for text in by for name in items(text)], **arguments)
    table = table.shrink() if shrink else table
    show(_RatioOutput(table), as_json, table.notices)


@click.command()
@file_options
@click.argument("response", required=False)
@cluster_options
@click.option("--table", is_flag=True, help="DATA is a table of counts, with row labels in its first column.")
@json_option
def square(response: str | None, table: bool, as_json: bool, **options: Any) -> None:
    """Symmetry, marginal homogeneity and agreement of paired responses, or of matched sets of more.

    DATA is a file or a bundled data set. RESPONSE is a column; --stack supplies it.
    """
    result: Any
    if table:
        if response or any(options[name] for name in ("stack", "ordered", "cluster", "unit", "weights")):
            raise DataError("--table reads counts, so of the options for paired data it takes only --levels.")
        levels = items(options["levels"]) if options["levels"] else None
        result = jc.square(_counts(load(options)), levels=levels)
    else:
        from jointcat.data.frames import column

        response = _response(response, options)
        frame, arguments = clustered(options)
        several = arguments["unit"] and column(frame, arguments["unit"], "unit column").nunique() > 2
        result = (jc.matched if several else jc.square)(frame, response, **arguments)
    show(result, as_json, result.notices)
