"""The delta method for a user's function of the named parameters."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.errors import ModelError, Notice, listing, warn
from jointcat.estimate.likelihood.space import parameter_index
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import interval, p_values, wald_statistic
from jointcat.model.scales import SCALES


def delta_method(
    fit: Record, function: Callable[[pd.Series], Any], scale: str, null: float | None, alpha: float
) -> pd.DataFrame:
    """One row for each value of the function."""
    if not callable(function):
        raise ModelError(
            "delta_method takes a function of the parameters, such as lambda p: p['x'] / p['z']."
        )
    require_choice("scale", scale, SCALES)
    if null is not None and (isinstance(null, bool) or not isinstance(null, Real)):
        raise ModelError(f"null must be one number, not {null!r}.")
    model, uncertainty = fit.model, fit.uncertainty
    held, fitted = uncertainty.pinned(model.to_user), fit.params.to_numpy()

    def at(theta: Array) -> pd.Series:
        return _called(function, pd.Series(np.where(held, fitted, model.natural(theta)[0]), model.names))

    estimate = at(fit.theta)
    with np.errstate(all="ignore"):
        if not np.isfinite(SCALES[scale].to(np.append(estimate, [] if null is None else null))).all():
            tested = "" if null is None else f" and null is {null}"
            raise ModelError(
                f"The function gives {listing(estimate)}{tested}. Every value must be finite, and inside the "
                f"range of the {scale} scale."
            )
    values, root = uncertainty.delta(lambda theta: at(theta).to_numpy(), fit.theta)
    se = np.linalg.norm(root, axis=1)
    if np.isnan(se).any():
        text = f"The fit does not identify the function's value {listing(estimate.index[np.isnan(se)])}."
        warn([Notice("not-estimable", text)])
    se[se <= tol.COLLINEAR * np.abs(values)] = np.nan
    against, df = SCALES[scale].back(np.zeros(1)) if null is None else np.array(null), uncertainty.df(root)
    statistic, ends = wald_statistic(values, se, against, scale), interval(values, se, scale, alpha, df)
    columns = {"estimate": values, "std_error": se, "lower": ends[:, 0], "upper": ends[:, 1]}
    return pd.DataFrame(
        columns | {"statistic": statistic, "df": df, "p_value": p_values(statistic, df)}, estimate.index
    )


def _called(function: Callable[[pd.Series], Any], params: pd.Series) -> pd.Series:
    try:
        with np.errstate(all="ignore"):
            result = function(params)
    except KeyError as error:
        if error.args:
            parameter_index(list(params.index), str(error.args[0]))
        raise ModelError(
            f"There is no parameter {error}. The parameters are {listing(params.index, 200)}."
        ) from error
    try:
        return pd.Series(result if isinstance(result, Mapping | pd.Series) else np.ravel(result)).astype(
            float
        )
    except (TypeError, ValueError):
        raise ModelError(
            f"The function must return a number, or a list or dict of numbers, not {result!r}."
        ) from None
