"""The options that say where the data are and how to model them."""

import csv
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

import jointcat as jc
from jointcat.errors import DataError, listing

if TYPE_CHECKING:
    import pandas as pd

Command = TypeVar("Command", bound=Callable[..., Any])
Options = Mapping[str, Any]
Levels = Mapping[str | None, Sequence[str] | None]
"""The labels declared for each column, where None stands for all."""


def items(*texts: str | None) -> list[str]:
    """Lists separated by commas, end to end; quote an item that holds one."""
    rows = (next(csv.reader([text], skipinitialspace=True)) for text in texts if text)
    return [item.strip() for row in rows for item in row]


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
    click.option(
        "--sheet", metavar="NAME", help="The workbook's sheet or R data frame, if there are several."
    ),
    click.option("--header", type=click.IntRange(1), metavar="ROW", help="The row of column names, from 1."),
    click.option("--no-header", is_flag=True, help="The file has no column names: call them 1, 2, ..."),
    click.option("--separator", metavar="CHARACTER", help="What separates the values; or 'tab' or 'space'."),
    click.option("--decimal", metavar="MARK", help="The decimal mark: '.' or ','."),
    click.option("--dates", metavar="ORDER", help="How to read 01/02/2024: day-first or month-first."),
    click.option(
        "--missing", multiple=True, metavar="[COLUMN=]A,B", help="Further codes for missing, such as age=999."
    ),
    click.option(
        "--not-missing",
        multiple=True,
        metavar="[COLUMN=]A,B",
        help="Labels that only look missing: region=NA.",
    ),
    click.option("--encoding", metavar="NAME", help="A text file's encoding, if not UTF or Windows-1252."),
    click.option("--codes", is_flag=True, help="Read Stata, SPSS or SAS codes in place of value labels."),
    click.option("--catalog", metavar="FILE", help="The SAS catalog that holds the value labels."),
    click.option(
        "--where", multiple=True, metavar="CONDITION", help="Keep the rows where, say, \"arm == 'active'\"."
    ),
)
_READING = ("sheet", "header", "separator", "decimal", "dates", "encoding", "catalog")

cluster_options = grouped(
    click.option(
        "--stack",
        multiple=True,
        metavar="NAME=A,B",
        help="Stack wide columns, one row per unit. Also NAME=s1:s96 or 'NAME=tooth*'.",
    ),
    click.option("--stack-group", metavar="A,B", help="Each stacked column's group, as the column 'group'."),
    click.option("--stack-time", metavar="0,6", help="Each stacked column's time, as the column 'time'."),
    click.option("--ordered", is_flag=True, help="The stacked columns follow each other, as visits do."),
    click.option("--cluster", multiple=True, metavar="COLUMN", help="The column(s) that identify a cluster."),
    click.option("--unit", metavar="COLUMN", help="The column that names the eye, rater or visit."),
    click.option(
        "--carry",
        multiple=True,
        metavar="COLUMN",
        help="Copy a value given once to its cluster's other rows.",
    ),
    click.option("--weights", metavar="COLUMN", help="How often each cluster occurs."),
    click.option("--levels", metavar="A,B,C", help="The response's levels, from lowest to highest."),
)


def load(options: Options, levels: Levels) -> "pd.DataFrame":
    """The rows that `file_options` name, from a file or else a bundled data set.

    What was skipped or changed goes to standard error.
    """
    frame = _read(options, levels)
    return _kept(frame, frame, options["where"])


def _read(options: Options, levels: Levels) -> "pd.DataFrame":
    from jointcat.io.spelling import looks_missing

    name, not_missing = options["data"], _codes(options["not_missing"])
    for column, labels in levels.items():
        if words := [label for label in labels or () if looks_missing(label)]:
            not_missing.setdefault(column, []).extend(words)
    given = {key: options[key] for key in _READING if options[key] is not None}
    if options["no_header"]:
        if "header" in given:
            raise DataError("Give --header or --no-header, not both.")
        given["header"] = False
    if options["missing"]:
        given["missing"] = _codes(options["missing"])
    if os.path.exists(name) and not (os.path.isdir(name) and name in jc.datasets.names()):
        frame = jc.read(name, labels=not options["codes"], not_missing=not_missing, **given)
        for sentence in frame.attrs["reading"]:
            click.echo(f"Reading: {sentence}", err=True)
        return frame
    if name not in jc.datasets.names():
        raise DataError(
            f"'{name}' is neither a file nor a bundled data set ({listing(jc.datasets.names())})."
        )
    if wrong := [key for key in ("no_header", "not_missing", *given) if options[key]]:
        raise DataError(f"--{wrong[0].replace('_', '-')} is for files, but '{name}' is a bundled data set.")
    return jc.datasets.load(name)


def _codes(texts: Iterable[str]) -> dict[str | None, list[str]]:
    codes: dict[str | None, list[str]] = {}
    for text in texts:
        name, _, values = text.rpartition("=")
        codes.setdefault(name.strip() or None, []).extend(items(values))
    return codes


def _record(frame: "pd.DataFrame", sentence: str) -> None:
    click.echo(f"Reading: {sentence}", err=True)
    frame.attrs["reading"] = (*frame.attrs.get("reading", ()), sentence)


def _kept(frame: "pd.DataFrame", tested: "pd.DataFrame", conditions: Sequence[str]) -> "pd.DataFrame":
    """The rows of `frame` at which `tested` meets every condition. They keep their numbers, for messages."""
    if not conditions:
        return frame
    import numpy as np

    from jointcat.data.where import meeting

    kept = frame.take(np.flatnonzero(np.all([meeting(tested, text) for text in conditions], axis=0)))
    shown = " and ".join(f'"{text}"' for text in conditions)
    if not len(kept):
        raise DataError(f"No row meets --where {shown}.")
    _record(kept, f"Of {len(frame)} rows, the {len(kept)} that meet {shown} were kept.")
    kept.attrs["where"] = tuple(conditions)
    return kept


def _with_design(
    kept: "pd.DataFrame", whole: "pd.DataFrame", cluster: Sequence[str], options: Options
) -> "pd.DataFrame":
    """A survey's subgroup, and at weight 0 the clusters outside it, whose PSUs still count in its errors."""
    from jointcat.data.frames import column, columns
    from jointcat.data.imputed import imputation_column
    from jointcat.io.names import position

    inside, imputation = whole.index.isin(kept.index), options.get("imputation") or imputation_column(whole)
    ids = columns(whole, [*cluster, *filter(None, [imputation])])
    code = ids.groupby(list(ids), dropna=False, observed=True).ngroup()
    outside = ~code.isin(code[inside])
    if imputation:
        outside &= column(whole, imputation).isin(column(kept, imputation))
    weight = column(whole, options["survey_weights"], "survey weights column")
    frame = whole.copy()
    frame.isetitem(position(whole, options["survey_weights"]), weight.mask(outside, 0))
    frame = frame[inside | outside]
    frame.attrs = kept.attrs
    return frame


def clustered(options: Options) -> tuple["pd.DataFrame", dict[str, Any]]:
    """The long frame, and the arguments that `cluster_options` stand for.

    Columns are stacked, then carried, and then the rows are chosen, so a value can come from a row that goes.
    """
    lists = stacked_lists(options)
    cluster = items(*options["cluster"])
    if not (lists or cluster or options.get("survey_weights")):
        mixed = " A formula with '|' is for jointcat mixed." if "|" in options.get("formula", "") else ""
        raise DataError(
            f"Name the clusters with --cluster COLUMN, or stack wide columns with --stack NAME=A,B.{mixed}"
        )
    unit, levels = options["unit"], items(options["levels"]) or None
    wide = frame = _read(options, dict.fromkeys(_response_columns(lists), levels))
    if lists:
        group, time = (_values(options[key]) for key in ("stack_group", "stack_time"))
        frame = jc.stack(wide, lists, group=group, time=time, ordered=options["ordered"])
        cluster, unit = cluster or ["cluster"], unit or "unit"
    if not cluster:
        from jointcat.data.cluster_means import ROW

        frame[ROW], cluster = range(len(frame)), [ROW]
    _carry(frame, items(*options["carry"]), cluster)
    tested = frame
    if lists and options["where"]:
        # A condition may name the stacked columns too.
        stacked = wide.loc[:, ~wide.columns.isin(frame.columns)]
        tested = frame.join(stacked.take(frame["cluster"] - 1).set_axis(frame.index))
    whole = frame
    frame = _kept(frame, tested, options["where"])
    if options.get("survey_weights") and len(frame) < len(whole):
        frame = _with_design(frame, whole, cluster, options)
    return frame, {"cluster": cluster, "unit": unit, "weights": options["weights"], "levels": levels}


def response_column(response: str | None, options: Options) -> str:
    """For a command without a formula: the column named after the data, or else the one that --stack makes."""
    if response is None and len(options["stack"]) != 1:
        raise DataError("Name the response after the data, or stack its columns with --stack NAME=A,B.")
    return response or next(iter(stacked_lists(options)), "")


def stacked_lists(options: Options) -> dict[str, list[str]]:
    """The wide columns under each name that --stack gives."""
    pairs = [text.partition("=") for text in options["stack"]]
    lists = {name.strip(): items(columns) for name, _, columns in pairs}
    if len(lists) < len(pairs) or not all(name and columns for name, columns in lists.items()):
        raise DataError(
            "--stack reads NAME=COLUMN,COLUMN, as in --stack grade=right,left, with each name once."
        )
    if not lists and options["ordered"]:
        raise DataError("--ordered goes with --stack. In long data, number the units to put them in order.")
    if not lists and (options["stack_group"] or options["stack_time"]):
        raise DataError("--stack-group and --stack-time go with --stack.")
    return lists


def _values(text: str | None) -> list[Any] | None:
    """A list, of numbers if every item spells one."""
    from jointcat.io.spelling import number

    if text is None:
        return None
    numbers = [number(item) for item in items(text)]
    return items(text) if None in numbers else numbers


def _response_columns(lists: Mapping[str, list[str]]) -> list[str]:
    """The file's columns that hold the command's response."""
    from jointcat.io.spelling import fold

    typed = click.get_current_context().params
    response = (typed.get("formula") or typed.get("response") or "").partition("~")[0].strip(" `")
    stacked = [columns for name, columns in lists.items() if not response or fold(name) == fold(response)]
    return stacked[0] if stacked else [response] if response else []


def _carry(frame: "pd.DataFrame", names: Sequence[str], cluster: Sequence[str]) -> None:
    from jointcat.data.carry import carried
    from jointcat.data.frames import column
    from jointcat.io.names import position

    for name in names:
        values = carried(frame, name, cluster)
        filled = values.count() - column(frame, name).count()
        frame.isetitem(place := position(frame, name), values)
        _record(
            frame,
            f"In '{frame.columns[place]}', each cluster's value was copied to its empty cells ({filled} in all).",
        )
