"""Information criteria and likelihood-ratio tests for several fits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array, Seed, seeded
from jointcat.data.frames import column, columns
from jointcat.data.study import Study
from jointcat.data.trials import PART
from jointcat.errors import DataError, ModelError, listing
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.sandwich import relies_on_classes
from jointcat.model.structure import Association
from jointcat.p_values import f_p_value
from jointcat.predict.simulation import fitted_rows, simulate_at
from jointcat.replicates import replicate
from jointcat.selection.nesting import Nesting, aligned_rows, nesting

_LOWER = 1e-4
"""A log-likelihood further below that of a nested fit is a local optimum, and not rounding."""
_LOWER_INTEGRAL = 0.05
"""The same where two mixed models may have other rules."""


def comparison(
    fits: Sequence[LikelihoodRecord], replicates: int, rng: Seed, n_jobs: int | None
) -> pd.DataFrame:
    """One row per fit, with its criteria and a likelihood-ratio test against the largest fit nested in it."""
    _require_comparable(fits)
    generator = seeded(rng)
    by_size = sorted(enumerate(fits), key=lambda pair: (-pair[1].n_params, -pair[1].llf))
    # Mixed models of the same rows may count other clusters, and BIC needs one number.
    rows, fewest = [], min(fit.study.n_clusters for fit in fits)
    for fit in fits:
        row: dict[str, Any] = {"formula": fit.study.spec.formula, "association": fit.model.association.code}
        row |= {name: getattr(fit, name) for name in ("n_params", "llf", "aic", "bic")}
        if fit.study.n_clusters > fewest:
            row["bic"] += np.log(fewest / fit.study.n_clusters) * fit.penalty
        row["converged"] = fit.status.converged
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
    small: LikelihoodRecord,
    big: LikelihoodRecord,
    kind: Nesting,
    replicates: int,
    generator: np.random.Generator,
    n_jobs: int | None,
) -> dict[str, Any]:
    """The statistic, its p-value, and how that was found or why there is none."""
    if big.llf < small.llf - (_LOWER if kind.variances is None else _LOWER_INTEGRAL):
        return {"test": "none: the larger fit is at a lower optimum"}
    statistic = max(2 * (big.llf - small.llf), 0.0)
    found: dict[str, Any] = {"statistic": statistic}
    df, covariances = big.n_params - small.n_params, {small.covariance, big.covariance}
    if len(covariances) > 1:
        raise ModelError(
            f"The fits have different covariances, {listing(sorted(covariances))}. Use with_covariance()."
        )
    if small.study.spec.crossed != big.study.spec.crossed:
        raise ModelError("The fits have different covariances. Give both the same crossed=.")
    if big.study.sampling and len(kind.tested) < df:
        return found | {"test": "none: under a survey, compare associations by aic"}
    if len(kind.tested) == df and (plain := _without_classes(small, big, kind.tested)):
        found = _test(*plain, 0, generator, n_jobs)
        return found | {"test": f"{found['test']}, without the classes"}
    if len(kind.tested) and covariances != {"model"}:
        ratios, residual = _rescaling(big, kind.tested)
        ratios = np.r_[ratios, np.ones(df - len(ratios))]
        if kind.regular or len(kind.tested) == df:
            # Rao and Scott's second-order correction: a scaled F with the sum's own mean and variance.
            p = f_p_value(statistic / ratios.sum(), ratios.sum() ** 2 / (ratios**2).sum(), residual)
            return {"statistic": statistic / ratios.mean(), "p_value": p, "test": "rescaled F"}
        statistic /= ratios.mean()
    elif kind.regular:
        return found | {"p_value": special.chdtrc(df, statistic), "test": "chi-square"}
    elif kind.variances == 1:
        # The new variance is estimated as 0 half the time (Stram and Lee 1994).
        mixture = special.chdtrc([max(df - 1, tol.NO_MASS), df], statistic).mean()
        p = mixture if statistic > tol.ROUGH_LIKELIHOOD else 1.0
        return found | {"p_value": p, "test": "mixture of chi-squares"}
    if not replicates:
        return found | {"test": "none: needs the bootstrap"}
    if (rows := _shared_rows(small, big)) is None:
        return found | {"test": "none: a column differs between the fits' data"}
    task = partial(_statistic, small, big, *rows)
    null = replicate(task, replicates, rng=generator, n_jobs=n_jobs, description="Bootstrap").values
    p = (
        (1 + sum(value >= statistic - tol.SAME_LIKELIHOOD for value in null)) / (1 + len(null))
        if null
        else np.nan
    )
    return found | {"p_value": p, "test": f"bootstrap ({len(null)} of {replicates})"}


def _without_classes(
    small: LikelihoodRecord, big: LikelihoodRecord, tested: Array
) -> tuple[LikelihoodRecord, LikelihoodRecord, Nesting] | None:
    """The same regressions under independence, where those are valid and the classes would decide the test.

    The likelihood ratio then jumps between optima, and no scaling gives it its level.
    """
    unlike = (
        f.constraints or not f.estimand.marginal or f.selective or f.study.needs.dropout for f in (small, big)
    )
    if (
        big.covariance != "auto"
        or any(unlike)
        or not relies_on_classes(
            big.study, big.model, big.estimate, tested[None, :, : big.model.margins.size]
        )
    ):
        return None
    a, b = (LikelihoodRecord.of(fit.study, Association()) for fit in (small, big))
    return (a, b, kind) if _testable(a) and _testable(b) and (kind := nesting(a, b)) else None


def _rescaling(fit: LikelihoodRecord, tested: Array) -> tuple[Array, float]:
    """The eigenvalues of the contrasts' covariance against the model's own, and their degrees of freedom."""
    variances, axes = np.linalg.eigh(tested @ fit.estimate.inverse_information @ tested.T)
    # A contrast that the edge pins has no variance, and adds little to the statistic.
    varies = variances > tol.ROUNDING * np.diag(fit.estimate.inverse_information)[tested.any(0)].max()
    rows = (axes[:, varies] / np.sqrt(variances[varies])).T @ tested
    if not len(rows):
        return np.ones(0), np.inf
    df = np.nan_to_num(fit.uncertainty.df_of(rows), nan=1, posinf=np.inf)
    with np.errstate(divide="ignore"):
        return np.linalg.eigvalsh(rows @ fit.uncertainty.covariance @ rows.T), float(1 / (1 / df).mean())


def _testable(fit: LikelihoodRecord) -> bool:
    return fit.estimate.stationary and not fit.composite


def _require_comparable(fits: Sequence[LikelihoodRecord]) -> None:
    first = fits[0]
    for fit in fits[1:]:
        if fit.composite != first.composite:
            raise ModelError("A pairwise likelihood cannot be compared with a full one.")
        if fit.study.needs.dropout != first.study.needs.dropout:
            raise ModelError("A dropout model adds to the likelihood. Give the other fits dropout='mcar'.")
        if fit.study.spec.survey != first.study.spec.survey:
            raise ModelError(
                "The fits have different survey designs, so their likelihoods cannot be compared."
            )
        if aligned_rows(first, fit) is None:
            raise DataError(
                f"The fits are not of the same data ({first.study.nobs} and {fit.study.nobs} responses), "
                "so their likelihoods "
                "cannot be compared. Remove the rows with a missing covariate first, and fit each model again."
            )


def _shared_rows(small: LikelihoodRecord, big: LikelihoodRecord) -> tuple[pd.DataFrame, Array] | None:
    """One frame that both models can be fitted to, and its gaps; None if they mean different things by a name."""
    aligned = aligned_rows(small, big)
    assert aligned is not None
    a, b = (columns(own, _read(fit.study)) for fit, own in zip((small, big), aligned, strict=True))
    if any((a[name].to_numpy(object) != b[name].to_numpy(object)).any() for name in a if name in b):
        return None
    return fitted_rows(big.study, pd.concat([b, a.drop(columns=b.columns, errors="ignore")], axis=1))


def _read(study: Study) -> list[str]:
    """The columns that a fit reads, but for its response."""
    counts = [study.spec.weights, *([study.spec.trials, PART] if study.spec.trials else [])]
    return list(dict.fromkeys([*study.variables(), *study.spec.keys, *filter(None, counts)]))


def _statistic(
    small: LikelihoodRecord,
    big: LikelihoodRecord,
    frame: pd.DataFrame,
    gap: Array,
    generator: np.random.Generator,
) -> float:
    """The likelihood-ratio statistic on data drawn from the smaller model."""
    data, spec = simulate_at(small, frame, gap, generator), small.study.spec
    data[big.study.spec.response] = column(data, spec.response)
    refits = []
    for fit in (small, big):
        # Only the smaller fit's ids and weights describe the simulated clusters.
        own = replace(fit.study.spec, cluster=spec.cluster, weights=spec.weights)
        refits.append(replace(fit.recipe, spec=own, covariance="model").fit(data))
    if not all(fit.estimate.stationary for fit in refits):
        raise ModelError("A fit did not converge.")
    return 2 * (refits[1].llf - refits[0].llf)
