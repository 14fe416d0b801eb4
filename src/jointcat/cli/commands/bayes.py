"""The command `bayes`."""

from typing import Any

import click

import jointcat as jc
from jointcat.cli.inputs import json_option
from jointcat.cli.model_options import constraint_option, dropout_options, model_options, modelled
from jointcat.cli.output import show
from jointcat.errors import ModelError


@click.command()
@model_options
@click.option("--association", required=True, metavar="CODE", help="Any with a full likelihood, such as NL.")
@constraint_option
@dropout_options
@click.option(
    "--prior", "--priors", "priors", multiple=True, metavar="NAME=PRIOR", help='Such as "tau=gamma(1, 1)".'
)
@click.option("--draws", type=int, help="Draws kept in each chain.  [default: 1000]")
@click.option("--tune", type=int, help="Tuning steps in each chain.  [default: 300]")
@click.option("--chains", type=int, help="[default: 4]")
@click.option("--target-accept", type=float, help="Raise it, to 0.99 say, against divergences.")
@click.option("--n-jobs", type=int, help="Run the chains in so many processes.")
@click.option("--rng", "--seed", "rng", type=click.IntRange(0), help="The same seed gives the same draws.")
@click.option("--loo", is_flag=True, help="Add cross-validation that leaves out one cluster at a time.")
@json_option
def bayes(formula: str, priors: tuple[str, ...], loo: bool, as_json: bool, **options: Any) -> None:
    """Sample the posterior of one model. Needs: pip install ".[bayes]".

    DATA is a file or a bundled data set. FORMULA reads "response ~ terms".
    """
    from jointcat.cli.combined import Combined

    frame, arguments = modelled(options)
    model = ("association", "constraints")
    sampler = ("draws", "tune", "chains", "target_accept", "n_jobs", "rng")
    arguments |= {name: options[name] for name in model + sampler if options[name] is not None}
    result = jc.bayes(formula, frame, priors=_named(priors), **arguments)
    combined = Combined(result._describe(), {"loo": result.loo()._describe()} if loo else {})
    show(combined, as_json, combined.notices)


def _named(priors: tuple[str, ...]) -> dict[str, str]:
    named = {}
    for text in priors:
        # A name can hold an equals sign, as kappa[class=2] does; a prior cannot.
        name, _, prior = (part.strip() for part in text.rpartition("="))
        if not name or name in named:
            raise ModelError(
                f"--prior reads NAME=PRIOR, as in 'tau=gamma(1, 1)', once per name; not '{text}'."
            )
        named[name] = prior
    return named
