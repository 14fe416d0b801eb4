"""Information criteria and likelihood-ratio tests for several fits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat.arrays import Array, Seed, seeded
from jointcat.data.frames import column, columns
from jointcat.data.prepare import prepare
from jointcat.errors import DataError, ModelError
from jointcat.predict.simulation import fitted_rows, simulate_at
from jointcat.replicates import replicate
from jointcat.results.fit import Fit
from jointcat.selection.nesting import aligned_rows, nesting

_LOWER = 1e-4
"""A log-likelihood further below that of a nested fit is a local optimum, and not rounding."""


def compare(*fits: Fit, replicates: int = 99, rng: Seed = 0, n_jobs: int | None = None) -> pd.DataFrame:
    """One row per fit, with `aic`, `bic` and a likelihood-ratio test `against` the largest fit nested in it.

    Where the smaller model lies on an edge of the larger (I in N, L in L3), chi-square does not apply, and the
    p-value comes from a parametric bootstrap; `replicates=0` leaves it out. `test` says how the p-value was found,
    or why there is none.
    """
    _require_comparable(fits)
    generator = seeded(rng)
    by_size = sorted(enumerate(fits), key=lambda pair: (-pair[1].n_params, -pair[1].llf))
    rows = []
    for fit in fits:
        row: dict[str, Any] = {"formula": fit.formula, "association": fit.association}
        row |= {name: getattr(fit, name) for name in ("n_params", "llf", "aic", "bic", "converged")}
        for i, other in by_size:
            if _testable(other) and _testable(fit) and (kind := nesting(other, fit)):
                row |= {"against": i, "df": fit.n_params - other.n_params}
                row |= _test(other, fit, kind, replicates, generator, n_jobs)
                break
        rows.append(row)
    tests = ["against", "statistic", "df", "p_value", "test"]
    table = pd.DataFrame(rows, columns=[*(name for name in rows[0] if name not in tests), *tests])
    table.insert(5, "delta_aic", table["aic"] - table["aic"].min())
    return table.astype(
        {"against": "Int64", "df": "Int64", "statistic": float, "p_value": float, "test": "str"}
    )


def _test(
    small: Fit, big: Fit, kind: str, replicates: int, generator: np.random.Generator, n_jobs: int | None
) -> dict[str, Any]:
    """The statistic, its p-value, and how that was found or why there is none."""
    if big.llf < small.llf - _LOWER:
        return {"test": "none: the larger fit is at a lower optimum"}
    statistic = max(2 * (big.llf - small.llf), 0.0)
    found: dict[str, Any] = {"statistic": statistic}
    if "robust" in (small.cov_type, big.cov_type):
        return found | {"test": "none: a likelihood ratio is not robust"}
    if kind == "regular":
        p = special.chdtrc(big.n_params - small.n_params, statistic)
        return found | {"p_value": p, "test": "chi-square"}
    if not replicates:
        return found | {"test": "none: needs the bootstrap"}
    if (rows := _shared_rows(small, big)) is None:
        return found | {"test": "none: a column differs between the fits' data"}
    task = partial(_statistic, small, big, *rows)
    null = replicate(task, replicates, rng=generator, n_jobs=n_jobs, description="Bootstrap").values
    p = (1 + sum(value >= statistic - 1e-6 for value in null)) / (1 + len(null)) if null else np.nan
    return found | {"p_value": p, "test": f"bootstrap ({len(null)} of {replicates})"}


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


def _shared_rows(small: Fit, big: Fit) -> tuple[pd.DataFrame, Array] | None:
    """One frame that both models can be fitted to, and its gaps; None if they mean different things by a name."""
    aligned = aligned_rows(small, big)
    assert aligned is not None
    a, b = (
        columns(
            own, dict.fromkeys([*study.variables(), *study.spec.keys, *filter(None, [study.spec.weights])])
        )
        for study, own in zip((small.study, big.study), aligned, strict=True)
    )
    if any((a[name].to_numpy(object) != b[name].to_numpy(object)).any() for name in a if name in b):
        return None
    return fitted_rows(big.study, pd.concat([b, a.drop(columns=b.columns, errors="ignore")], axis=1))


def _statistic(
    small: Fit, big: Fit, frame: pd.DataFrame, gap: Array, generator: np.random.Generator
) -> float:
    """The likelihood-ratio statistic on data drawn from the smaller model."""
    data, spec = simulate_at(small, frame, gap, generator), small.study.spec
    data[big.study.spec.response] = column(data, spec.response)
    refits = []
    for fit in (small, big):
        # Only the smaller fit's ids and weights describe the simulated clusters.
        own = replace(fit.study.spec, cluster=spec.cluster, weights=spec.weights)
        refits.append(fit.of(prepare(own, data, fit.study.needs), fit.model.association, fit.constraints))
    if not all(fit.estimate.stationary for fit in refits):
        raise ModelError("A fit did not converge.")
    return 2 * (refits[1].llf - refits[0].llf)
