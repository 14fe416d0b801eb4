"""Data and a prior as arrays, from which any sub-model can be fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import DataError, ModelError, listing
from jointcat.scores.design import Column, independent
from jointcat.scores.linear_model import Statistics, kernel, root, statistics
from jointcat.scores.mixture import RhoMixture, integrate
from jointcat.tables.inputs.options import floats
from jointcat.threads import one_blas_thread

MIN_PEOPLE = 5
PriorMean: TypeAlias = Mapping[str, float] | ArrayLike | None
PriorCovariance: TypeAlias = Literal["default", "identity"] | Mapping[str, float] | ArrayLike | None


@dataclass(frozen=True, eq=False)
class Baseline:
    """The root of the baseline's [X, u]. Columns that it lacks are zeros."""

    root: Array
    nobs: int
    present: Array
    estimable: Array

    def least_squares(self, columns: Array) -> Array:
        """The coefficients of a model on these columns, with 0 for those that cannot be estimated."""
        fitted = np.flatnonzero(self.present[columns])
        if not self.estimable[columns[fitted]].all():
            fitted = fitted[independent(self.root[:, columns[fitted]])]
        q, upper = np.linalg.qr(self.root[:, columns[fitted]])
        result = np.zeros(len(columns))
        result[fitted] = np.linalg.solve(upper, q.T @ self.root[:, -1])
        return result


def baseline(x: Array, y: Array) -> Baseline:
    """From the baseline's rows x (scores, p) and y (scores,)."""
    estimable = np.isin(np.arange(x.shape[1]), independent(x))
    return Baseline(root(np.column_stack([x, y])), len(y), (x != 0).any(0), estimable)


@dataclass(frozen=True, eq=False)
class ScorePrior:
    """`given` (p,) is NaN where the user gave no mean. `covariance` is V, or None for N (X'X)^-1."""

    kappa: float
    sigma2: tuple[float, float]
    given: Array
    covariance: Array | None
    baseline: Baseline | None

    @property
    def covariance_rule(self) -> str:
        """'default', 'identity' or 'given'."""
        if self.covariance is None:
            return "default"
        return "identity" if np.array_equal(self.covariance, np.eye(len(self.given))) else "given"


@dataclass(frozen=True, eq=False)
class Problem:
    """Every model that is compared shares these rows. `usable` are the columns that are not aliased."""

    columns: tuple[Column, ...]
    needs: Mapping[str, set[str]]
    """The terms that must stay while each term does."""
    usable: tuple[int, ...]
    data: Statistics
    prior: ScorePrior

    @one_blas_thread()
    def fit(self, columns: Sequence[int]) -> RhoMixture:
        """The posterior of the model on these columns, with the prior rebuilt for it."""
        at, prior = np.array(columns), self.prior
        if prior.baseline:
            mean = prior.baseline.least_squares(at)
        else:
            mean = np.array([0 if self.columns[j].factors else self.data.mean for j in at], float)
        mean = np.where(np.isnan(prior.given[at]), mean, prior.given[at])
        covariance = None if prior.covariance is None else prior.covariance[np.ix_(at, at)]
        return integrate(kernel(self.data, at, mean, covariance, prior.kappa, prior.sigma2))

    def with_kappa(self, kappa: float) -> Self:
        """The same data under a prior of another weight."""
        return replace(self, prior=replace(self.prior, kappa=checked_kappa(kappa)))

    @one_blas_thread()
    def on(self, x: Array, y: Array) -> Self:
        """The same columns and prior for other people."""
        data = checked_statistics(x, y)
        return replace(self, data=data, usable=tuple(independent(x[~np.isnan(y)]).tolist()))


def require_people(used: Array) -> None:
    """Refuse a sample too small for the posterior's moments to exist."""
    if (count := used.all(1).sum()) < MIN_PEOPLE:
        raise DataError(
            f"Only {count} people have both scores and every covariate, and the model needs {MIN_PEOPLE}. "
            "Check the response columns, or drop the covariates that are often missing."
        )


def checked_statistics(x: Array, y: Array) -> Statistics:
    """The sufficient statistics, unless the posterior would have its mass at sigma^2 = 0 or |rho| = 1."""
    used = ~np.isnan(y)
    require_people(used)
    if np.ptp(y[used]) == 0:
        raise DataError(f"The score is constant: it is always {y[used][0]:g}.")
    data = statistics(x, y)
    if data.pairs and (y[:, 0] == y[:, 1])[used.all(1)].all():
        raise DataError(
            "The two scores always agree, so their correlation is 1 and the second adds nothing. Check that "
            "responses names two different measurements, or model one of them alone."
        )
    names = ("sum of the two scores", "difference between the two scores") if data.pairs else ("score",)
    rests = [_unexplained(part) for part in (data.roots[:2] if data.pairs else data.roots[2:])]
    for name, rest in zip(names, rests, strict=True):
        if rest <= max(tol.HALF_DIGITS * sum(rests), tol.ROUNDING**2 * (y[used] ** 2).sum()):
            raise DataError(
                f"The model fits the {name} exactly, which leaves no variance to estimate. There are too "
                "many columns for these people, or a covariate or the other score determines a score."
            )
    return data


def _unexplained(upper: Array) -> float:
    size = np.linalg.norm(upper[:, :-1], axis=0)
    x = upper[:, :-1] / np.where(size > 0, size, 1)
    return float(((upper[:, -1] - x @ np.linalg.lstsq(x, upper[:, -1], rcond=tol.ROUNDING)[0]) ** 2).sum())


def checked_kappa(kappa: Any) -> float:
    """The prior's weight, as a float."""
    value = floats(kappa, "kappa")
    if value.ndim or value <= 0:
        raise ModelError(f"kappa must be one number above 0, not {kappa!r}. sensitivity() compares several.")
    return float(value)


def checked_sigma2_prior(pair: Any) -> tuple[float, float]:
    """alpha and beta of the prior of sigma^2."""
    values = floats(pair, "sigma2_prior")
    if values.shape != (2,) or (values < 0).any():
        raise ModelError(f"sigma2_prior must be two numbers (alpha, beta), each 0 or more, not {pair!r}.")
    return float(values[0]), float(values[1])


def given_mean(mean: Any, names: Sequence[str]) -> Array:
    """`prior_mean` in the order of the coefficients, with NaN where it is silent."""
    result = np.full(len(names), np.nan)
    if isinstance(mean, Mapping | pd.Series):
        for name, value in mean.items():
            if name not in names:
                raise ModelError(f"prior_mean names {name!r}, but the coefficients are {listing(names, 40)}.")
            if (number := floats(value, "prior_mean")).ndim:
                raise ModelError(f"prior_mean must give {name!r} one number, not {value!r}.")
            result[names.index(name)] = number
    elif mean is not None:
        if (values := floats(mean, "prior_mean")).shape not in ((), result.shape):
            raise ModelError(f"prior_mean needs one number for each of {listing(names, 40)}.")
        result[:] = values
    return result


def given_covariance(v: Any, names: Sequence[str]) -> Array | None:
    """`V` as a matrix in the order of the coefficients, or None for the default."""
    if v is None or isinstance(v, str):
        if v not in (None, "default", "identity"):
            raise ModelError(f"V must be 'default', 'identity' or a matrix, not {v!r}.")
        return np.eye(len(names)) if v == "identity" else None
    wanted = f"V needs one row and column, or one variance, for each of {listing(names, 40)}."
    if isinstance(v, Mapping | pd.Series | pd.DataFrame):
        v = pd.Series(v) if isinstance(v, Mapping) else v
        if any(len(labels) != len(names) or set(labels) != set(names) for labels in v.axes):
            raise ModelError(wanted)
        v = v.loc[list(names), list(names)] if v.ndim == 2 else v.loc[list(names)]
    matrix = floats(v, "V")
    matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
    if matrix.shape != (len(names), len(names)):
        raise ModelError(wanted)
    if (np.diag(matrix) > 0).all():
        unit = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
        if np.allclose(unit, unit.T, atol=tol.HALF_DIGITS) and np.linalg.eigvalsh(unit)[0] > tol.LAST_DIGITS:
            return matrix
    raise ModelError("V must be symmetric and positive definite.")
