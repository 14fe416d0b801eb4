"""The delta method for a user's function of the named parameters."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.errors import ModelError, Notice, listing, warn
from jointcat.estimate.likelihood.space import parameter_index
from jointcat.model.scales import SCALES

if TYPE_CHECKING:
    from jointcat.results.regression import Regression


def delta_method(
    fit: "Regression", function: Callable[[pd.Series], Any], scale: str, null: float | None, alpha: float
) -> pd.DataFrame:
    """One row for each value of the function."""
    if not callable(function):
        raise ModelError(
            "delta_method takes a function of the parameters, such as lambda p: p['x'] / p['z']."
        )
    if scale not in SCALES:
        raise ModelError(f"scale must be one of {listing(SCALES)}, not {scale!r}.")
    model, uncertainty = fit.model, fit.uncertainty
    held, fitted = uncertainty.pinned(model.to_user), fit.params.to_numpy()

    def at(theta: Array) -> pd.Series:
        return _called(function, pd.Series(np.where(held, fitted, model.natural(theta)[0]), model.names))

    estimate = at(fit.theta)
    with np.errstate(all="ignore"):
        if not np.isfinite(SCALES[scale].to(np.append(estimate, [] if null is None else null))).all():
            raise ModelError(
                f"The function gives {listing(estimate)}"
                + f" and null is {null}" * (null is not None)
                + ". Every "
                f"value must be finite, and inside the range of the {scale} scale."
            )
    values, root = uncertainty.delta(lambda theta: at(theta).to_numpy(), fit.theta)
    se = np.linalg.norm(root, axis=1)
    if np.isnan(se).any():
        text = f"The fit does not identify the function's value {listing(estimate.index[np.isnan(se)])}."
        warn([Notice("not-estimable", text)])
    se[se <= 1e-10 * np.abs(values)] = np.nan
    tested = SCALES[scale].back(np.zeros(1)) if null is None else np.array(null)
    statistic, ends = (
        uncertainty.statistic(values, se, tested, scale),
        uncertainty.interval(values, se, scale, alpha),
    )
    columns = {"estimate": values, "std_error": se, "lower": ends[:, 0], "upper": ends[:, 1]}
    return pd.DataFrame(
        columns | {"statistic": statistic, "p_value": uncertainty.p_values(statistic)}, estimate.index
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
