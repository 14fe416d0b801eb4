"""The options that say where the data are and how to model them."""

import csv
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import click

import jointcat as jc
from jointcat.errors import DataError, listing

Command = TypeVar("Command", bound=Callable[..., Any])
Options = Mapping[str, Any]


def items(text: str) -> list[str]:
    """A list separated by commas; quote an item that holds one."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), [])]


def grouped(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several options as one decorator."""

    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")

file_options = grouped(
    click.argument("data"),
    click.option("--sheet", metavar="NAME", help="The workbook's sheet, where several hold data."),
    click.option("--header", type=click.IntRange(1), metavar="ROW", help="The row of column names, from 1."),
    click.option("--separator", metavar="CHARACTER", help="What separates a text file's values, or 'tab'."),
    click.option("--decimal", metavar="MARK", help="The decimal mark: '.' or ','."),
    click.option("--dates", metavar="ORDER", help="How to read 01/02/2024: day-first or month-first."),
    click.option(
        "--missing", multiple=True, metavar="[COLUMN=]A,B", help="Further codes for missing, such as age=999."
    ),
    click.option("--encoding", metavar="NAME", help="A text file's encoding, if not UTF or Windows-1252."),
    click.option("--codes", is_flag=True, help="Read Stata, SPSS or SAS codes in place of value labels."),
    click.option("--catalog", metavar="FILE", help="The SAS catalog that holds the value labels."),
)
_READING = ("sheet", "header", "separator", "decimal", "dates", "encoding", "catalog")

cluster_options = grouped(
    click.option("--stack", multiple=True, metavar="NAME=A,B", help="Stack wide columns, one row per unit."),
    click.option("--ordered", is_flag=True, help="The stacked columns follow each other, as visits do."),
    click.option("--cluster", multiple=True, metavar="COLUMN", help="The column(s) that identify a cluster."),
    click.option("--unit", metavar="COLUMN", help="The column that names the eye, rater or visit."),
    click.option("--weights", metavar="COLUMN", help="How often each cluster occurs."),
    click.option("--levels", metavar="A,B,C", help="The response's levels, from lowest to highest."),
)

model_options = grouped(
    file_options,
    click.argument("formula"),
    cluster_options,
    click.option("--offset", metavar="COLUMN", help="Added to the linear predictor."),
    click.option(
        "--margins", default="cumulative", show_default=True, help="cumulative, adjacent or nominal."
    ),
    click.option("--link", default="logit", show_default=True, help="logit, probit or cloglog."),
    click.option("--reference", metavar="LEVEL", help="The reference level of nominal margins."),
    click.option("--thresholds", metavar="TERMS", help="Terms that the cut points vary by."),
)


def load(options: Options) -> Any:
    """The frame that `file_options` name: a file, or else a bundled data set.

    What the reader skipped or changed goes to standard error.
    """
    name = options["data"]
    given = {key: options[key] for key in _READING if options.get(key) is not None}
    if options.get("missing"):
        given["missing"] = _missing(options["missing"])
    if os.path.exists(name) and not (os.path.isdir(name) and name in jc.datasets.names()):
        frame = jc.read(name, labels=not options.get("codes"), **given)
        for sentence in frame.attrs["reading"]:
            click.echo(f"Reading: {sentence}", err=True)
        return frame
    if name not in jc.datasets.names():
        raise DataError(
            f"'{name}' is neither a file nor a bundled data set ({listing(jc.datasets.names())})."
        )
    if given:
        raise DataError(f"--{next(iter(given))} is for files, but '{name}' is a bundled data set.")
    return jc.datasets.load(name)


def _missing(texts: Iterable[str]) -> dict[str | None, list[str]]:
    codes: dict[str | None, list[str]] = {}
    for text in texts:
        name, _, values = text.rpartition("=")
        codes.setdefault(name.strip() or None, []).extend(items(values))
    return codes


def clustered(options: Options) -> tuple[Any, dict[str, Any]]:
    """The long frame, and the arguments that `cluster_options` stand for."""
    frame = load(options)
    cluster, unit = [name for text in options["cluster"] for name in items(text)], options["unit"]
    if options["stack"]:
        pairs = [text.partition("=") for text in options["stack"]]
        if not all(name.strip() and columns for name, _, columns in pairs):
            raise DataError("--stack reads NAME=COLUMN,COLUMN, as in --stack grade=right,left.")
        frame = jc.stack(
            frame, {name.strip(): items(columns) for name, _, columns in pairs}, ordered=options["ordered"]
        )
        cluster, unit = cluster or ["cluster"], unit or "unit"
    elif options["ordered"]:
        raise DataError("--ordered goes with --stack. In long data, number the units to put them in order.")
    elif not cluster:
        raise DataError(
            "Name the clusters with --cluster COLUMN, or stack wide columns with --stack NAME=A,B."
        )
    levels = items(options["levels"]) if options["levels"] else None
    return frame, {"cluster": cluster, "unit": unit, "weights": options["weights"], "levels": levels}


def modelled(options: Options) -> tuple[Any, dict[str, Any]]:
    """The long frame, and the arguments that `model_options` stand for."""
    frame, arguments = clustered(options)
    return frame, arguments | {
        k: options[k] for k in ("offset", "margins", "link", "reference", "thresholds")
    }
