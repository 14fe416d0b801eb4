"""The commands `analyze`, `fit` and `datasets`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import items, json_option, model_options, modelled
from jointcat.cli.output import print_json, show


@click.command()
@model_options
@click.option("--associations", metavar="A,B", help="The candidates, in place of those that suit the data.")
@json_option
def analyze(formula: str, associations: str | None, as_json: bool, **options: Any) -> None:
    """Fit and rank the association structures that suit the data.

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms".
    """
    frame, arguments = modelled(options)
    result = jc.analyze(
        formula, frame, associations=items(associations) if associations else None, **arguments
    )
    show(result, as_json, result.best.notices)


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
    frame, arguments = modelled(options)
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
