"""Rubin's rules for fits of multiply imputed data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.design import Design
from jointcat.errors import JointcatError, ModelError, listing
from jointcat.inference.estimand import Estimand
from jointcat.inference.recipe import Method
from jointcat.inference.record import Record
from jointcat.inference.status import Finding, Status
from jointcat.inference.uncertainty import Uncertainty


class Pooled(NamedTuple):
    """Each quantity's estimate, error, degrees of freedom and fraction of missing information."""

    estimate: Array
    std_error: Array
    df: Array
    fmi: Array


def rubin(estimates: Array, variances: Array, complete_df: Array) -> Pooled:
    """From m estimates and variances (m, ...), with Barnard and Rubin's degrees of freedom."""
    m = len(estimates)
    between = (1 + 1 / m) * estimates.var(0, ddof=1)
    total = variances.mean(0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = between / total
        observed = np.where(
            np.isinf(complete_df), np.inf, (complete_df + 1) / (complete_df + 3) * complete_df
        )
        df = 1 / (share**2 / (m - 1) + 1 / (observed * (1 - share)))
    return Pooled(estimates.mean(0), np.sqrt(total), df, share + (1 - share) * 2 / (df + 3))


@dataclass(frozen=True)
class PooledUncertainty(Uncertainty):
    """The total covariance in the first fit's coordinates, with each fit's own in those coordinates too."""

    thetas: Array = field(kw_only=True)
    parts: Sequence[tuple[Array, Uncertainty]] = field(kw_only=True)
    """For each fit, the map from its coefficients to the first fit's, and its uncertainty."""

    def pooled(self, contrasts: Array) -> Pooled:
        """Rubin's rules for linear functions (k, size) of theta."""
        own = [(contrasts @ to_first, uncertainty) for to_first, uncertainty in self.parts]
        variances = np.array([((rows @ u.covariance) * rows).sum(1) for rows, u in own])
        return rubin(
            self.thetas @ contrasts.T, variances, np.mean([u.df_of(rows) for rows, u in own], axis=0)
        )

    def df(self, root: Array) -> Array:
        return self.df_of(root.reshape(-1, root.shape[-1]) @ self._axes[1]).reshape(root.shape[:-1])

    def df_of(self, contrasts: Array) -> Array:
        return self.pooled(contrasts).df

    def wald(self, hypothesis: Array, value: Array) -> tuple[float, float]:
        """The D1 test of Li, Raghunathan and Rubin, whose degrees of freedom stay below the complete data's."""
        q, m = len(hypothesis), len(self.parts)
        if q == 1:
            pooled = self.pooled(hypothesis)
            return float((value[0] / pooled.std_error[0]) ** 2), float(pooled.df[0])
        own = [(hypothesis @ to_first, uncertainty) for to_first, uncertainty in self.parts]
        within = np.mean([rows @ u.covariance @ rows.T for rows, u in own], axis=0)
        rise = (1 + 1 / m) * np.trace(np.linalg.solve(within, np.cov(hypothesis @ self.thetas.T))) / q
        statistic = value @ np.linalg.solve(within, value) / (q * (1 + rise))
        t, rise = q * (m - 1), max(rise, tol.ROUNDING)
        df = (
            4 + (t - 4) * (1 + (1 - 2 / t) / rise) ** 2
            if t > 4
            else t * (1 + 1 / q) * (1 + 1 / rise) ** 2 / 2
        )
        complete = np.mean([u.wald(rows, value)[1] for rows, u in own])
        if np.isfinite(complete):
            statistic *= complete / (complete + q - 1)
        return float(statistic), float(1 / (1 / df + (1 + rise) / complete))


@dataclass(frozen=True, eq=False)
class PooledRecord(Record):
    """The first fit's study and model, at the mean of all the fits' coefficients."""

    uncertainty: PooledUncertainty
    records: tuple[Record, ...]

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        """Pool fits of one model."""
        first, m = records[0], len(records)
        for i, other in enumerate(records[1:], 2):
            if difference := _difference(first, other):
                raise ModelError(
                    f"Only fits of one model can be pooled, but fits 1 and {i} differ in {difference}."
                )
        if failed := [i for i, record in enumerate(records, 1) if not record.status.converged]:
            raise ModelError(
                f"The fits {listing(failed)} did not converge or show separation. Use a simpler model."
            )
        maps = [np.linalg.solve(first.model.to_user, record.model.to_user) for record in records]
        parts = [(to_first, record.uncertainty) for to_first, record in zip(maps, records, strict=True)]
        thetas = np.array([to_first @ record.theta for to_first, record in zip(maps, records, strict=True)])
        within = np.mean([to_first @ u.covariance @ to_first.T for to_first, u in parts], axis=0)
        tangent, flat = (np.hstack([a @ getattr(u, name) for a, u in parts]) for name in ("tangent", "flat"))
        total = within + (1 + 1 / m) * np.atleast_2d(np.cov(thetas.T))
        uncertainty = PooledUncertainty(
            total, first.uncertainty.free, tangent, flat, thetas=thetas, parts=parts
        )
        statuses = [record.status for record in records]
        status = Status(
            unbounded=tuple(dict.fromkeys(name for s in statuses for name in s.unbounded)),
            unidentified=tuple(dict.fromkeys(name for s in statuses for name in s.unidentified)),
            fixed=first.status.fixed,
            active=tuple(dict.fromkeys(edge for s in statuses for edge in s.active)),
            distortion=_in_most([s.distortion for s in statuses]),
            unsettled=_in_most([s.unsettled for s in statuses]),
        )
        return cls(
            first.recipe, first.study, first.model, thetas.mean(0), uncertainty, status, tuple(records)
        )

    @property
    def members(self) -> tuple[Record, ...]:
        return self.records

    @property
    def estimand(self) -> Estimand:
        return self.records[0].estimand

    @property
    def method(self) -> Method:
        return replace(self.records[0].method, imputations=len(self.records))

    def combined(self, table: Callable[[Record], pd.DataFrame]) -> pd.DataFrame:
        """The table of each fit, pooled."""
        tables = [table(record) for record in self.records]
        numbers = ["estimate", "std_error", "df"]
        if not all(own.drop(columns=numbers).equals(tables[0].drop(columns=numbers)) for own in tables):
            raise ModelError(
                "The imputed data sets differ in the values of a covariate. Choose them with at=."
            )
        estimates, errors, df = np.array([own[numbers].to_numpy(float) for own in tables]).transpose(2, 0, 1)
        pooled = rubin(estimates, errors**2, df.mean(0))
        return tables[0].assign(estimate=pooled.estimate, std_error=pooled.std_error, df=pooled.df)


def _in_most(findings: Sequence[Finding | None]) -> Finding | None:
    """Among many imputations, chance alone would raise a finding in some."""
    found = [finding for finding in findings if finding]
    return found[0] if 2 * len(found) >= len(findings) else None


def _difference(a: Record, b: Record) -> str:
    """What keeps two fits from being of one model; empty if nothing does."""
    specs = a.study.spec, b.study.spec
    compared: dict[str, Any] = {
        "their method": type(a) is type(b),
        "their covariance": a.covariance == b.covariance,
    }
    compared |= {
        f.name: getattr(specs[0], f.name) == getattr(specs[1], f.name)
        for f in fields(specs[0])
        if f.name != "formula"
    }
    compared["their response"] = specs[0].response == specs[1].response
    compared["their association"] = a.model.association.code == b.model.association.code
    compared |= {
        f.name: getattr(a.recipe, f.name) == getattr(b.recipe, f.name, None)
        for f in fields(a.recipe)
        if f.name not in ("spec", "covariance", "association")
    }
    compared["their levels"] = a.study.levels.values == b.study.levels.values
    compared["their terms, or the levels of a factor"] = a.model.names == b.model.names
    compared["their number of responses"] = a.study.nobs == b.study.nobs
    if difference := next((name for name, same in compared.items() if not same), ""):
        return difference
    # Centres and knots come from the data, and coefficients of different columns cannot be averaged.
    rows = a.study.examples()
    if all(
        np.allclose(design.raw(rows), _raw(b.study.designs[name], rows))
        for name, design in a.study.designs.items()
    ):
        return ""
    return (
        "what a term means: center(), scale(), poly() and splines take their centres and knots from each imputed "
        "data set. State them, as in I(age - 50) or bs(age, knots=[50], lower_bound=0, upper_bound=100)"
    )


def _raw(design: Design, rows: pd.DataFrame) -> Array:
    """NaN where the rows lie beyond a spline's range."""
    try:
        return design.raw(rows)
    except JointcatError:
        return np.array(np.nan)
