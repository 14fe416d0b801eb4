"""Marginal probabilities at rows of covariates."""

import ast
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from jointcat.arrays import Array
from jointcat.data.clusters import Block, singletons
from jointcat.data.covariates import as_fitted
from jointcat.data.expressions import stand_in, uses
from jointcat.data.frames import Frame, column
from jointcat.data.parsing import explained
from jointcat.data.study import Study
from jointcat.data.transforms import MENDED
from jointcat.errors import DataError, Notice, listing, warn
from jointcat.inference.record import Record
from jointcat.predict.averages import ROUNDING, require_necessary


def predict(fit: Record, new: Frame | None, susceptible: bool, *, quiet: bool = False) -> pd.DataFrame:
    """The probability of each level (columns) at each row of `new`, by default the data."""
    require_necessary(fit, susceptible)
    model = fit.model
    table = per_row(
        fit,
        new,
        model.population_designs,
        lambda block: model.population(fit.theta, block, susceptible)[None],
        quiet=quiet,
    )
    return table.set_axis(fit.levels, axis=1)


def per_row(
    fit: Record,
    new: Frame | None,
    designs: Sequence[str],
    margins: Callable[[Block], Array],
    *,
    quiet: bool = False,
) -> pd.DataFrame:
    """Sets of margins (k, f, 1, rows) as a table in the caller's order, with empty levels restored.

    If `quiet`, every row that the fit cannot predict is NaN, with no error and no notice.
    """
    study = fit.study
    frame, strict = study.given if new is None else study.read(new), new is not None and not quiet
    beyond = beyond_splines(study, frame, designs, quiet=quiet)
    rows = np.flatnonzero(~beyond if strict else ~beyond & study.familiar(frame, designs))
    own = frame if len(rows) == len(frame) else frame.take(rows)
    missing = [column(own, name, "covariate").isna().to_numpy() for name in study.variables(designs)]
    if not len(rows) or np.any(missing, axis=0).all():
        # A row of zeros stands in, only to count the sets of margins.
        zeros = {name: np.zeros((1, len(study.designs[name].kept))) for name in designs}
        with np.errstate(all="ignore"):
            sets = len(margins(singletons(zeros, None)))
        return pd.DataFrame(np.nan, frame.index, range(sets * len(fit.levels)))
    block, source, estimable = study.rows(own, designs)
    rows, p = rows[source], margins(block)[:, :, 0]
    invalid = estimable & ~(p >= -ROUNDING).all((0, 1))
    if invalid.any() and strict:
        raise DataError(
            f"The fit gives no valid probabilities at row {frame.index[rows[invalid][0]]}: its covariates "
            "lie beyond those fitted, where thresholds cross or a class's probability passes 1."
        )
    blank = invalid | ~estimable
    if blank.any() and not quiet:
        text = f"The fit cannot estimate the rows {listing(frame.index[rows[blank]], 6)}; they are NaN."
        warn([Notice("not-estimable", text)])
    occurs = [fit.levels.index(level) for level in study.levels.values]
    known = np.zeros((int((~blank).sum()), len(p), len(fit.levels)))
    known[:, :, occurs] = np.moveaxis(p[:, :, ~blank], -1, 0).clip(0, 1)
    table = np.full((len(frame), *known.shape[1:]), np.nan)
    table[rows[~blank]] = known
    return pd.DataFrame(table.reshape(len(frame), -1), frame.index)


def beyond_splines(study: Study, frame: pd.DataFrame, names: Sequence[str], *, quiet: bool = False) -> Array:
    """Which rows lie outside the range of a spline that does not extrapolate. A notice names them."""
    beyond = np.zeros(len(frame), bool)
    for design in map(study.designs.__getitem__, names):
        for spec in design.specs:
            for term, state in spec.transform_state.items():
                if "lower_bound" not in state or not (argument := _bounded_argument(term)):
                    continue
                values = {
                    stand_in(name): as_fitted(column(frame, name, "covariate"), *design.kinds[name], None)
                    for name in uses(argument)
                }
                with explained(term):
                    # The fit's own state keeps the centre of bs(center(x)).
                    x = stateful_eval(
                        argument, TRANSFORMS | MENDED | values, {}, dict(spec.transform_state), spec
                    )
                beyond |= np.asarray((x < state["lower_bound"]) | (x > state["upper_bound"]))
    if beyond.any() and not quiet:
        text = (
            f"The rows {listing(frame.index[beyond], 6)} lie beyond the range on which a spline was fitted, so "
            "what depends on them is NaN. cr(x, df=3, constraints='center') goes on in a straight line."
        )
        warn([Notice("not-estimable", text)])
    return beyond


def _bounded_argument(term: str) -> str | None:
    """What a spline is of, if it refuses values outside its bounds."""
    call = ast.parse(term, mode="eval").body
    assert isinstance(call, ast.Call)
    options = {word.arg: ast.unparse(word.value) for word in call.keywords}
    default = "'raise'" if ast.unparse(call.func) == "bs" else ""
    if options.get("extrapolation", default) != "'raise'":
        return None
    return ast.unparse(call.args[0]) if call.args else options["x"]
