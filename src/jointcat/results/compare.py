"""Information criteria and likelihood-ratio tests for several fits."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat.arrays import Seed
from jointcat.data.frames import column
from jointcat.errors import DataError, ModelError
from jointcat.replicates import replicate
from jointcat.results.fit import Fit
from jointcat.results.nesting import aligned_rows, nesting


def compare(*fits: Fit, replicates: int = 99, rng: Seed = 0, n_jobs: int | None = None) -> pd.DataFrame:
    """One row per fit, with `aic`, `bic` and a likelihood-ratio test `against` the largest fit nested in it.

    Where the smaller model lies on an edge of the larger (I in N, L in L3), chi-square does not apply, and the
    p-value comes from a parametric bootstrap; `replicates=0` leaves it out.
    """
    _require_comparable(fits)
    generator = np.random.default_rng(rng)
    rows = []
    for fit in fits:
        row: dict[str, Any] = {"formula": fit.formula, "association": fit.association}
        row |= {name: getattr(fit, name) for name in ("n_params", "llf", "aic", "bic", "converged")}
        by_size = sorted(enumerate(fits), key=lambda pair: (-pair[1].n_params, -pair[1].llf))
        usable = [(i, other) for i, other in by_size if _testable(other) and _testable(fit)]
        for i, other in usable:
            if kind := nesting(other, fit):
                statistic, df = max(2 * (fit.llf - other.llf), 0.0), fit.n_params - other.n_params
                row |= {"against": i, "statistic": statistic, "df": df}
                if kind == "regular":
                    row |= {"p_value": special.chdtrc(df, statistic), "test": "chi-square"}
                elif replicates:
                    task = partial(_statistic, other, fit, *aligned_rows(other, fit) or ())
                    null = replicate(task, replicates, rng=generator, n_jobs=n_jobs).values
                    p = (1 + sum(value >= statistic - 1e-6 for value in null)) / (1 + len(null))
                    row |= {
                        "p_value": p if null else np.nan,
                        "test": f"bootstrap ({len(null)} of {replicates})",
                    }
                break
        rows.append(row)
    tests = ["against", "statistic", "df", "p_value", "test"]
    table = pd.DataFrame(rows, columns=[*(name for name in rows[0] if name not in tests), *tests])
    table.insert(5, "delta_aic", table["aic"] - table["aic"].min())
    return table.astype({"against": "Int64", "df": "Int64", "statistic": float, "p_value": float})


def _testable(fit: Fit) -> bool:
    return fit.estimate.stationary and not fit.composite


def _require_comparable(fits: Sequence[Fit]) -> None:
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise ModelError("compare takes likelihood fits: compare(fit1, fit2). Compare GEE fits by their qic.")
    first = fits[0]
    for fit in fits[1:]:
        if fit.composite != first.composite:
            raise ModelError("A pairwise likelihood cannot be compared with a full one.")
        if fit.study.needs.dropout != first.study.needs.dropout:
            raise ModelError("A dropout model adds to the likelihood. Give the other fits dropout='mcar'.")
        if aligned_rows(first, fit) is None:
            raise DataError(
                f"The fits are not of the same data ({first.nobs} and {fit.nobs} responses), so their likelihoods "
                "cannot be compared. Remove the rows with a missing covariate first, and fit each model again."
            )


def _statistic(
    small: Fit, big: Fit, small_rows: pd.DataFrame, big_rows: pd.DataFrame, generator: np.random.Generator
) -> float:
    """The likelihood-ratio statistic on data drawn from the smaller model."""
    extra = {name: column(big_rows, name).array for name in [*big.study.variables(), *big.study.spec.keys]}
    frame = small_rows.assign(**extra)
    data = small.simulate(big.study.completed(frame)[0] if big.study.needs.dropout else frame, rng=generator)
    data[big.study.spec.response] = column(data, small.study.spec.response)
    refits = [fit.refit(data) for fit in (small, big)]
    if not all(fit.estimate.stationary for fit in refits):
        raise ModelError("A fit did not converge.")
    return 2 * (refits[1].llf - refits[0].llf)
