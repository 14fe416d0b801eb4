"""A model fitted to a table of counts, and how well it fits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat.arrays import Array
from jointcat.errors import ModelError, Notice, listing
from jointcat.tables.ratios.measures import normal_quantile


@dataclass(frozen=True)
class TableFit:
    """Fitted counts in the shape of the observed ones. They may leave out cells that are empty."""

    fitted: Array
    df: int
    n_params: int
    residual_variance: Array | None = None
    terms: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Each parameter's estimate and standard error."""
    notices: tuple[Notice, ...] = ()


def chi_square_p(statistic: float, df: float) -> float:
    """The upper tail. With no degrees of freedom nothing can speak against the hypothesis, so it is 1."""
    return float(special.chdtrc(df, statistic)) if df else 1.0


def goodness(counts: Array, fits: Mapping[str, TableFit], n_cells: int) -> pd.DataFrame:
    """One row per model. `llf` has no multinomial constant, as in a regression fit."""
    n, total, rows = counts[counts > 0], counts.sum(), []
    for fit in fits.values():
        m = fit.fitted[counts > 0]
        # An empty cell adds its fitted count to X2, and together they hold what the others leave.
        g2, x2 = 2 * n @ np.log(n / m), ((n - m) ** 2 / m).sum() + total - m.sum()
        g2, x2 = (float(value) if value > 1e-7 and fit.df else 0.0 for value in (g2, x2))
        llf = float(n @ np.log(n / total) - g2 / 2)
        aic, unadjusted = 2 * fit.n_params - 2 * llf, n_cells - 1 - fit.n_params
        rows.append((g2, x2, fit.df, chi_square_p(g2, fit.df), aic, llf, fit.n_params, unadjusted))
    names = ["g2", "x2", "df", "p_value", "aic", "llf", "n_params", "df_unadjusted"]
    return pd.DataFrame(rows, pd.Index(fits, name="model"), names)


def parameters(fits: Mapping[str, TableFit], alpha: float) -> pd.DataFrame:
    """The models' parameters with Wald intervals, indexed by model and term."""
    rows = [(name, term, *values) for name, fit in fits.items() for term, values in fit.terms.items()]
    table = pd.DataFrame(rows, columns=["model", "term", "estimate", "std_error"])
    table = table.set_index(["model", "term"]).astype(float)
    estimate, error, z = table["estimate"], table["std_error"], normal_quantile(alpha)
    p_value = 2 * special.ndtr(-(estimate / error).abs())
    return table.assign(lower=estimate - z * error, upper=estimate + z * error, p_value=p_value)


def residuals(counts: Array, fit: TableFit, kind: str) -> Array:
    """Observed less fitted, on the scale `kind`. It is 0 in a cell that the model must fit exactly."""
    m = fit.fitted
    variances = {"pearson": m, "deviance": m, "standardised": fit.residual_variance}
    if (variance := variances.get(kind)) is None:
        kinds = [name for name, known in variances.items() if known is not None]
        raise ModelError(f"The kind of residual must be one of {listing(kinds)}, not {kind!r}.")
    if kind == "deviance":
        result: Array = np.sign(counts - m) * np.sqrt(2 * np.maximum(special.kl_div(counts, m), 0))
        return result
    free = variance > 1e-9 * m
    return np.where(free, (counts - m) / np.sqrt(np.where(free, variance, 1)), 0)


def chosen(fits: Mapping[str, TableFit], name: Any) -> TableFit:
    """The fit that the user names."""
    if not isinstance(name, str) or name not in fits:
        raise ModelError(f"There is no model {name!r} for this table. Choose from {listing(fits)}.")
    return fits[name]


def fit_notices(fits: Mapping[str, TableFit], table: pd.DataFrame) -> list[Notice]:
    """What empty and small cells have done to the models in `table`."""
    adjusted = table.index[table["df"] < table["df_unadjusted"]]
    sparse = [
        name
        for name, fit in fits.items()
        if fit.df and (fit.fitted >= 5).sum() < 0.8 * max((fit.fitted > 0).sum(), fit.df + 1)
    ]
    unknown = [name for name, fit in fits.items() if np.isnan(list(fit.terms.values())).any()]
    found = {
        "zero-cells": (
            adjusted,
            "Cells that must be fitted as 0 were taken out of the degrees of freedom of",
        ),
        "saturated": (
            table.index[table["df"] == 0],
            "With no degrees of freedom there is nothing to test in",
        ),
        "sparse": (sparse, "Over a fifth of the fitted counts are below 5, so the p-values are rough for"),
        "no-estimate": (unknown, "Empty cells leave a parameter with no finite, unique estimate in"),
    }
    notices = [
        Notice(kind, f"{text}: {', '.join(names)}.") for kind, (names, text) in found.items() if len(names)
    ]
    return notices + [notice for fit in fits.values() for notice in fit.notices]
