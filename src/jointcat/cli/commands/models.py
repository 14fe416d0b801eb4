"""The commands `analyze`, `fit` and `datasets`."""

import os
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import items, json_option, model_options, modelled
from jointcat.cli.output import print_json, show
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
@click.option("--associations", metavar="A,B", help="The candidates, in place of those that suit the data.")
@click.option("--out", metavar="FILE", help="Write the report to FILE.html, or its tables to FILE.csv.")
@json_option
def analyze(formula: str, associations: str | None, out: str | None, as_json: bool, **options: Any) -> None:
    """Fit and rank the association structures that suit the data.

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms".
    """
    inputs = [path for path in (options["data"], options["catalog"]) if path]
    file = None if out is None else destination.checked(out, destination.HTML + destination.CSV, inputs)
    frame, arguments = modelled(options)
    result = jc.analyze(
        formula, frame, associations=items(associations) if associations else None, **arguments
    )
    if out and file:
        if file.suffix.lower() in destination.CSV:
            result.to_csv(file)
        else:
            result.to_html(file, command=_typed([*inputs, out]))
    show(result, as_json, result.best.notices)
    if out:
        click.echo(f"Wrote {click.format_filename(out)}", err=True)


@click.command()
@model_options
@click.option(
    "--association", required=True, metavar="CODE", help="Such as N, L, NM, gaussian or odds-ratio."
)
@click.option(
    "--constraint", "--constraints", "constraints", multiple=True, help='"name = name" or "name = 1".'
)
@click.option("--dropout", metavar="KIND", help="A dropout model: mcar, mar or mnar.")
@json_option
def fit(
    formula: str,
    association: str,
    constraints: tuple[str, ...],
    dropout: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit one model by maximum likelihood.

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms".
    """
    from jointcat.progress import busy

    frame, arguments = modelled(options)
    with busy("Fitting"):
        result = jc.fit(
            formula, frame, association=association, constraints=constraints, dropout=dropout, **arguments
        )
    show(result, as_json, result.notices)


@click.command()
@click.argument("name", required=False)
@json_option
def datasets(name: str | None, as_json: bool) -> None:
    """List the bundled data sets, or print the one NAMEd as CSV."""
    table = jc.datasets.catalogue() if name is None else jc.datasets.load(name)
    if as_json:
        print_json({name or "datasets": table.to_dict("records")})
    elif name:
        click.echo(table.to_csv(index=False), nl=False)
    else:
        for row in table.itertuples():
            click.echo(f"{row.name}\n  {row.content}\n  Credit: {row.credit}")
