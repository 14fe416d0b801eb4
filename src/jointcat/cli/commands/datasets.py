"""The command `datasets`."""

import click

import jointcat as jc
from jointcat.cli.inputs import json_option
from jointcat.cli.output import print_json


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
