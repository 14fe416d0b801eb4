"""The command `power`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import items, json_option
from jointcat.cli.output import show


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    kind: Any = click.INT if option.name == "allocation" else click.FLOAT
    return None if text is None else [kind.convert(item, option, context) for item in items(text)]


@click.command()
@click.argument("sequences", nargs=-1, required=True)
@click.option("--size", type=float, help="A cluster's mean number of responses in a period.  [default: 1]")
@click.option(
    "--icc", callback=_numbers, metavar="A[,B[,C]]", help="Same period, other periods, same member."
)
@click.option("--allocation", callback=_numbers, metavar="A,B", help="The ratio of clusters, such as 1,2.")
@click.option("--cv", type=float, help="The coefficient of variation of the clusters' sizes.")
@click.option("--decay", type=float, help="What each further period multiplies a correlation by.")
@click.option("--dropout", callback=_numbers, metavar="SHARE", help="Of whole clusters, by the last period.")
@click.option("--attrition", callback=_numbers, metavar="SHARE", help="Of a cluster's members, likewise.")
@click.option(
    "--control",
    callback=_numbers,
    required=True,
    metavar="P[,P...]",
    help="A risk, or each level's probability.",
)
@click.option("--treated", type=float, help="The risk under treatment.")
@click.option("--odds-ratio", type=float, help="Or the effect as an odds ratio.")
@click.option("--clusters", type=int, help="In all sequences together.")
@click.option("--power", type=float, help="The power that is wanted, such as 0.9.")
@click.option("--alpha", type=float, help="The level of the test.  [default: 0.05]")
@click.option("--sides", type=int, help="1 or 2.  [default: 2]")
@click.option("--margin", type=float, help="A margin of non-inferiority, as an odds ratio.")
@click.option("--risk-margin", type=float, help="Or as a difference from the control risk.")
@click.option(
    "--direction", metavar="SIDE", help="lower or higher: the side that the trial sets out to show."
)
@click.option("--trend", type=float, help="The odds ratio of each period against the one before.")
@click.option("--working", metavar="NAME", help="independence, exchangeable or nested.")
@click.option("--curve", is_flag=True, help="Add the power at other numbers of clusters.")
@click.option("--icc-table", is_flag=True, help="Add the power and the clusters needed at other ICCs.")
@click.option("--simulate", type=int, metavar="N", help="Run the analysis on N simulated trials.")
@click.option(
    "--seed", "--rng", type=click.IntRange(0), default=0, show_default=True, help="Of the simulation."
)
@click.option("--jobs", type=int, help="Its workers.  [default: one per 500 trials, up to the cores]")
@json_option
def power(
    sequences: tuple[str, ...],
    curve: bool,
    icc_table: bool,
    simulate: int | None,
    seed: int,
    jobs: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """The power of a trial, the clusters that it needs, or the effect that it can detect.

    Each of SEQUENCES has a 0 (control) or a 1 (treated) for each period: 0 1 is a parallel trial, 01 10 a crossover,
    and 011 001 a stepped wedge. Give two of the effect, --clusters and --power.

    \b
    jointcat power 0 1 --size 50 --icc 0.05 --control 0.2 --treated 0.12 --power 0.9
    """
    from dataclasses import fields

    from jointcat.cli.combined import Combined

    given = {name: value for name, value in options.items() if value is not None}
    layout = {field.name: given.pop(field.name) for field in fields(jc.Design) if field.name in given}
    result = jc.power(jc.Design(items(*sequences), **layout), **given)
    parts = {}
    if curve:
        parts["curve"] = result.curve()
    if icc_table:
        parts["sensitivity"] = result.icc_table().reset_index()
    if simulate is not None:
        result = result.simulate(simulate, rng=seed, n_jobs=jobs)
    show(Combined(result._describe(), parts), as_json, result.notices)
