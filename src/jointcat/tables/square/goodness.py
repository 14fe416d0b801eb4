"""A model fitted to a table of counts, and how well it fits.

G2, X2 and the residuals are as in Agresti (2013).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.errors import Notice
from jointcat.inference.uncertainty import interval, p_values
from jointcat.tables.monte_carlo import chi_square_p

ResidualKind = Literal["pearson", "deviance", "standardised"]


@dataclass(frozen=True)
class TableFit:
    """Fitted counts in the shape of the observed ones. They may leave out cells that are empty."""

    fitted: Array
    df: int
    n_params: int
    chi_square_holds: bool
    """Whether the counts are large enough for G2 to give a p-value."""
    residual_variance: Array | None = None
    """Of observed less fitted."""
    terms: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Each parameter's estimate and standard error; NaN where the data give no finite, unique value."""
    notices: tuple[Notice, ...] = ()
    wald_holds: bool = True
    """The same for the parameters' errors."""

    def at(self, cells: Array) -> Self:
        """The same fit, with only these of its numbered cells, in their shape."""
        variance = None if self.residual_variance is None else self.residual_variance[cells]
        return replace(self, fitted=self.fitted[cells], residual_variance=variance)


def goodness(counts: Array, fits: Mapping[str, TableFit], n_cells: int) -> pd.DataFrame:
    """One row per model. `llf` has no multinomial constant, as in a regression fit."""
    n, total, rows = counts[counts > 0], counts.sum(), []
    for fit in fits.values():
        m = fit.fitted[counts > 0]
        # An empty cell adds its fitted count to X2, and together they hold what the others leave.
        g2, x2 = 2 * n @ np.log(n / m), ((n - m) ** 2 / m).sum() + total - m.sum()
        g2, x2 = (float(value) if value > tol.IMPRECISE and fit.df else 0.0 for value in (g2, x2))
        llf = float(n @ np.log(n / total) - g2 / 2)
        aic, unadjusted = 2 * fit.n_params - 2 * llf, n_cells - 1 - fit.n_params
        p_value = chi_square_p(g2, fit.df) if fit.chi_square_holds or not fit.df else np.nan
        rows.append((g2, x2, fit.df, p_value, aic, llf, fit.n_params, unadjusted))
    names = ["g2", "x2", "df", "p_value", "aic", "llf", "n_params", "df_unadjusted"]
    return pd.DataFrame(rows, pd.Index(fits, name="model"), names)


def parameters(fits: Mapping[str, TableFit], alpha: float) -> pd.DataFrame:
    """The models' parameters with Wald intervals, indexed by model and term."""
    rows = [(name, term, *values) for name, fit in fits.items() for term, values in fit.terms.items()]
    table = pd.DataFrame(rows, columns=["model", "term", "estimate", "std_error"])
    table = table.set_index(["model", "term"]).astype(float)
    estimate, error = table["estimate"], table["std_error"]
    lower, upper = interval(estimate.to_numpy(), error.to_numpy(), "identity", alpha, np.inf).T
    holds = [fits[name].wald_holds for name, _ in table.index]
    p_value = np.where(holds, p_values(estimate / error, np.inf), np.nan)
    return table.assign(lower=lower, upper=upper, p_value=p_value)


def residuals(counts: Array, fit: TableFit, kind: ResidualKind) -> Array:
    """Observed less fitted, on the scale `kind`. It is 0 in a cell that the model must fit exactly."""
    m = fit.fitted
    variances = {"pearson": m, "deviance": m, "standardised": fit.residual_variance}
    known = {name: variance for name, variance in variances.items() if variance is not None}
    require_choice("The kind of residual", kind, known)
    variance = known[kind]
    if kind == "deviance":
        result: Array = np.sign(counts - m) * np.sqrt(2 * np.maximum(special.kl_div(counts, m), 0))
        return result
    free = variance > tol.NEGLIGIBLE * m
    return np.where(free, (counts - m) / np.sqrt(np.where(free, variance, 1)), 0)


def fit_notices(fits: Mapping[str, TableFit], table: pd.DataFrame) -> list[Notice]:
    """What empty and small cells have done to the models in `table`."""
    adjusted = table.index[table["df"] < table["df_unadjusted"]]
    sparse = table.index[table["p_value"].isna()]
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
        "sparse": (
            sparse,
            "The counts are too small for G2 to follow chi-square. Use the tests, or two_way for independence, "
            "and compare by AIC these models, which have no p-value",
        ),
        "no-estimate": (unknown, "Empty cells leave a parameter with no finite, unique estimate in"),
    }
    notices = [
        Notice(kind, f"{text}: {', '.join(names)}.") for kind, (names, text) in found.items() if len(names)
    ]
    return notices + [notice for fit in fits.values() for notice in fit.notices]
