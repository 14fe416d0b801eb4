"""The options that give a study's words, and that write a table for a paper."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import Options, grouped, items
from jointcat.errors import DataError
from jointcat.render import destination

TABLES = destination.WORD + destination.LATEX + destination.MARKDOWN

word_options = grouped(
    click.option(
        "--label", multiple=True, metavar="NAME=TEXT", help='Such as "age=Age (years)" or "arm[1]=Active".'
    ),
    click.option("--nouns", metavar="A,B", help="What clusters and units are, such as people,eyes."),
    click.option("--title", metavar="TEXT", help="The title of the report or the table."),
)

out_option = click.option(
    "--out", metavar="FILE", help="Write a table for a paper as .docx, .tex, .md or .html."
)

table_options = grouped(
    word_options,
    out_option,
    click.option("--crude", is_flag=True, help="In that table, put crude effects beside the adjusted ones."),
    click.option(
        "--save", metavar="FILE", help="Save the fit as .json, without its data, for `jointcat predict`."
    ),
)


def worded(options: Options) -> dict[str, Any]:
    """The arguments that `word_options` stand for."""
    labels = {}
    for given in options["label"]:
        name, _, text = given.partition("=")
        if not name.strip() or not text.strip():
            raise DataError(f"--label reads NAME=TEXT, as in --label \"age=Age (years)\", not '{given}'.")
        labels[name.strip()] = text
    nouns = None if options["nouns"] is None else items(options["nouns"])
    return {"labels": labels or None, "nouns": nouns, "title": options["title"]}


def input_files(options: Options) -> list[str]:
    """What no output may replace."""
    return [path for path in (options["data"], options["catalog"]) if path]


def table_writer(options: Options) -> Callable[[Any], None]:
    """Check `table_options` before any work, and give the function that then writes a result's files."""
    out, save, words, inputs = options["out"], options["save"], worded(options), input_files(options)
    if out is None and any(words.values()):
        raise DataError("--label, --nouns and --title give the words of a table. Name its file with --out.")
    if out is None and options["crude"]:
        raise DataError("--crude adds a column to a table. Name its file with --out.")
    table_file = None if out is None else destination.checked(out, TABLES + destination.HTML, inputs)
    saved_file = None if save is None else destination.checked(save, destination.JSON, inputs)

    def write(result: Any) -> None:
        if table_file:
            save_table(jc.table(result, **words, crude=options["crude"]), table_file)
            report_written(out)
        if saved_file:
            result.save(saved_file)
            report_written(save)

    return write


def save_table(table: "jc.PaperTable", file: Path) -> None:
    """Write a table in the form that the file's name asks for."""
    writers: dict[str, Callable[[Path], object]] = {
        ".docx": table.to_docx,
        ".tex": table.to_latex,
        ".md": table.to_markdown,
    }
    writers.get(file.suffix.lower(), table.to_html)(file)


def report_written(out: str) -> None:
    """Say so on standard error, which leaves standard output to the result."""
    click.echo(f"Wrote {click.format_filename(out)}", err=True)
