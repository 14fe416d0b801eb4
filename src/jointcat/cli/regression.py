"""What the commands `fit`, `gee` and `mixed` do: fit or pool, print, and write a table."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import jointcat as jc
from jointcat.cli.inputs import Options, grouped, json_option
from jointcat.cli.model_options import (
    crossed_option,
    dropout_options,
    modelled,
    penalty_option,
    survey_options,
)
from jointcat.cli.output import show
from jointcat.cli.writing import table_options, table_writer
from jointcat.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

regression_options = grouped(
    dropout_options,
    survey_options,
    crossed_option,
    penalty_option,
    click.option(
        "--imputation",
        metavar="COLUMN",
        help="Numbers the imputed data sets in the file: fit each, and pool. mice's .imp needs no option.",
    ),
    table_options,
    json_option,
)


def run(fit: Callable[..., Any], options: Options, *own: str) -> None:
    """Run a function such as `jc.fit`, with the command's `own` options as further arguments."""
    from jointcat.data.imputed import imputation_column
    from jointcat.progress import tracked

    write_table = table_writer(options)
    frame, arguments = modelled(options)
    arguments |= {name: options[name] for name in own}
    imputation = options["imputation"] or imputation_column(frame)
    if imputation is None:
        result = fit(options["formula"], frame, **arguments)
    else:
        parts = _imputations(frame, imputation)
        if not options["imputation"]:
            click.echo(f"Reading: '{imputation}' numbers imputed data sets, whose fits are pooled.", err=True)
        each = tracked(parts, len(parts), "Fitting imputations")
        result = jc.pool([fit(options["formula"], part, **arguments) for part in each])
    show(result, options["as_json"], result.notices)
    write_table(result)


def _imputations(frame: "pd.DataFrame", name: str) -> list["pd.DataFrame"]:
    """The completed data sets that the column `name` numbers."""
    from jointcat.data.frames import column
    from jointcat.io.spelling import fold, number

    numbers = column(frame, name, "imputation column")
    if numbers.isna().any():
        raise DataError(f"The imputation column '{name}' has missing values.")
    parts = {key: frame[(numbers == key).to_numpy()] for key in numbers.unique()}
    gaps = {key: part.isna().to_numpy().sum(0) for key, part in parts.items()}
    for key in [key for key in parts if number(key) == 0 or fold(key) == "original data"]:
        # mice, Stata and SPSS all store the incomplete data beside the imputations, as number 0.
        others = [other for other in parts if other != key]
        if not others or not all((gaps[key] > gaps[other]).any() for other in others):
            continue
        if all(len(parts[other]) < len(parts[key]) for other in others):
            raise DataError(
                f"The imputations have fewer rows than {name} = {key}, the data before imputation. If they hold "
                "only the incomplete rows, as in Stata's style mlong, save them again after `mi convert flong`. "
                f'If the other rows were removed on purpose, add --where "`{name}` > 0".'
            )
        click.echo(f"Reading: {name} = {key} holds the data before imputation, and is left out.", err=True)
        del parts[key]
    return list(parts.values())
