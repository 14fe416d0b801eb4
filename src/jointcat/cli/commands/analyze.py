"""The command `analyze`."""

import os
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import items, json_option
from jointcat.cli.model_options import (
    covariance_option,
    crossed_option,
    model_options,
    modelled,
    survey_options,
)
from jointcat.cli.output import show
from jointcat.cli.writing import TABLES, input_files, report_written, save_table, word_options, worded
from jointcat.render import destination


class _Recorded(click.Command):
    """A command that keeps its words as they were typed."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        return super().parse_args(ctx, args)


def _typed(paths: Iterable[str]) -> str:
    """The running command, with only the name of any file outside the working folder."""
    shown: dict[str, str] = {}
    for path in paths:
        if Path(path).anchor or path.startswith("~") or ".." in Path(path).parts:
            name = "./" * Path(path).name.startswith("-") + Path(path).name
            shown |= {option + path: option + name for option in ("", "--out=", "--catalog=")}
    words = [shown.get(word, word) for word in click.get_current_context().meta["words"]]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["jointcat", "analyze", *words])


@click.command(cls=_Recorded)
@model_options
@survey_options
@crossed_option
@covariance_option()
@click.option("--associations", metavar="A,B", help="The candidates, in place of those that suit the data.")
@word_options
@click.option(
    "--out",
    metavar="FILE",
    help="The report as .html, its numbers as .csv, or a table for a paper as .docx, .tex or .md.",
)
@json_option
def analyze(formula: str, associations: str | None, out: str | None, as_json: bool, **options: Any) -> None:
    """Fit and rank the association structures that suit the data.

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms".
    """
    inputs, words = input_files(options), worded(options)
    file = (
        None if out is None else destination.checked(out, destination.HTML + destination.CSV + TABLES, inputs)
    )
    frame, arguments = modelled(options | {"formula": formula})
    result = jc.analyze(
        formula,
        frame,
        associations=items(associations) or None,
        covariance=options["covariance"],
        **arguments,
        **words,
    )
    if out and file:
        if file.suffix.lower() in destination.CSV:
            result.to_csv(file)
        elif file.suffix.lower() in destination.HTML:
            result.to_html(file, command=_typed([*inputs, out]))
        else:
            save_table(jc.table(result), file)
    show(result, as_json, result.notices)
    if out:
        report_written(out)
