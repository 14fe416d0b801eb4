"""Empirical-Bayes shrinkage of ratios from small counts: DuMouchel's (1999) gamma-Poisson mixture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special

from jointcat import tolerances as tol
from jointcat.arguments import require_flag
from jointcat.arrays import Array
from jointcat.errors import DataError, LimitError, ModelError, Notice, listing, warn
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.result import Result
from jointcat.tables.inputs.options import floats

FEWEST = 20
MAX_DISTINCT = 1_000_000
_SHOWN = 20
_NAMES = ("alpha1", "beta1", "alpha2", "beta2", "p")
# Left free, a shape often runs to infinity, and the spike that it makes gives quantiles of no width.
_TIGHTEST = np.log(100)
# The search runs in the logs of each component's shape and mean, and the logit of p.
_BOUNDS = [(-12, _TIGHTEST), (-20, 20), (-12, _TIGHTEST), (-20, 20), (-20, 20)]
_STOPPING = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 500}
"""A mixture's likelihood is nearly flat along ridges, where SciPy's defaults would stop early."""
_AT_BOUND = 1e-6
"""A log shape this close to its bound is held there."""
_LEAST_SHARE = 1e-3
"""A component with less of the prior than this moves no ratio."""
_STARTS = ((0.2, 2, 2, 0.5, 1 / 3), (2, 6, 2, 1, 0.1), (10, 1.5, 10, 0.8, 0.5), (1, 1, 50, 1, 0.05))


@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage(Result):
    """The result of `shrink`.

    Attributes
    ----------
    table : DataFrame
        For each count: `count`, `expected`, `ratio`, the posterior geometric mean `ebgm`, the quantiles, and
        `weight`, the posterior share of the prior's first component.
    params : Series
        The prior, p Gamma(alpha1, rate beta1) + (1 - p) Gamma(alpha2, rate beta2).
    llf : float
        The log-likelihood of the counts under that prior.
    truncated : bool
        Whether counts of 0 were taken to be unlisted.
    notices : tuple of Notice
        What a reader of the numbers should know.
    """

    table: pd.DataFrame
    params: pd.Series
    llf: float
    truncated: bool
    notices: tuple[Notice, ...]

    def _describe(self) -> Document:
        zeros = ", with zeros taken as unlisted" if self.truncated else ""
        prior = ", ".join(f"{name} = {value:.4g}" for name, value in self.params.items())
        body: list[Element] = [
            Text(f"{len(self.table):,} counts{zeros}. Log-likelihood {self.llf:.4f}."),
            Text(f"Prior: {prior}."),
            Table.of(self.table.nlargest(_SHOWN, "ebgm"), "Largest"),
        ]
        values = vars(self) | {"table": self.table.reset_index(drop=True)}
        return Document("Gamma-Poisson shrinkage", body, self.notices, values)


def shrink(
    counts: ArrayLike,
    expected: ArrayLike,
    *,
    truncated: bool | None = None,
    quantiles: Sequence[float] = (0.05, 0.95),
    prior: Sequence[float] | None = None,
) -> Shrinkage:
    """Shrink ratios of counts to their expected values, by DuMouchel's empirical-Bayes method.

    A count is Poisson with mean ratio x expected, and the true ratios follow a mixture of two gammas.

    Parameters
    ----------
    counts, expected : array_like
        Two columns of the same length: whole numbers, and their positive expected values.
    truncated : bool, optional
        Whether counts of 0 were never listed. By default that is assumed if there is none.
    quantiles : sequence of float
        The levels of the posterior quantiles to give.
    prior : sequence of float, optional
        (alpha1, beta1, alpha2, beta2, p): two shapes and rates, and the first component's share. By default it
        is fitted by maximum likelihood, which takes 20 counts or more.

    Returns
    -------
    Shrinkage
        The shrunken ratios, and the prior.

    Examples
    --------
    >>> import jointcat as jc
    >>> known = jc.shrink([16, 2], [0.41, 0.05], prior=(3.26, 0.4, 2.02, 1.91, 0.065))
    >>> known.table[["ratio", "ebgm"]].round(1)
       ratio  ebgm
    0   39.0  23.2
    1   40.0   6.0
    """
    index, n, e = _checked(counts, expected)
    if truncated is None:
        truncated = bool(n.min() > 0)
    require_flag("truncated", truncated)
    if truncated and n.min() == 0:
        raise DataError("truncated=True says that counts of 0 are not listed, but there are some.")
    shares = np.atleast_1d(floats(quantiles, "quantiles"))
    if shares.ndim > 1 or not ((shares > 0) & (shares < 1)).all():
        raise ModelError(f"The quantiles must lie between 0 and 1, not {quantiles!r}.")
    distinct, member, times = np.unique(n + 1j * e, return_inverse=True, return_counts=True)
    data = (distinct.real, distinct.imag, times, truncated)
    x, notices = _fitted(*data) if prior is None else (_given(prior), ())

    shape, rate, p = np.exp(x[[0, 2]])[:, None], np.exp(x[[0, 2]] - x[[1, 3]])[:, None], special.expit(x[4])
    log_density = _components(x, distinct.real, distinct.imag, False)[0]
    weight = special.softmax(log_density + special.log_expit([[x[4]], [-x[4]]]), axis=0)
    a, b = shape + distinct.real, rate + distinct.imag
    posterior = {"ebgm": np.exp((weight * (special.digamma(a) - np.log(b))).sum(0))}
    posterior |= {f"q{100 * share:02g}": _quantile(share, a, b, weight) for share in shares}
    table = {"count": n.astype(np.int64), "expected": e, "ratio": n / e}
    table |= {name: values[member] for name, values in (posterior | {"weight": weight[0]}).items()}
    params = pd.Series([*np.hstack([shape, rate]).ravel(), p], _NAMES)
    warn(notices)
    return Shrinkage(pd.DataFrame(table, index), params, -_loss(x, *data)[0] * len(n), truncated, notices)


def _checked(counts: Any, expected: Any) -> tuple[pd.Index, Array, Array]:
    shapes = {np.asarray(column, object).shape for column in (counts, expected)}
    if len(shapes) > 1 or len(shapes.pop()) != 1 or not len(counts):
        raise DataError("counts and expected must be two columns of the same length, with at least one row.")
    labelled = [column.index for column in (counts, expected) if isinstance(column, pd.Series)]
    if len(labelled) == 2 and not labelled[0].equals(labelled[1]):
        raise DataError("counts and expected have different row labels. Take both from one table.")
    n = floats(counts, "counts", finite=False)
    e = floats(expected, "expected", finite=False)
    if (bad := ~np.isfinite(n) | (n < 0) | (n != np.round(n))).any():
        raise DataError(
            f"Counts must be whole numbers, 0 or more, but there is {listing(np.unique(n[bad]))}."
        )
    if (bad := ~np.isfinite(e) | (e <= 0)).any():
        raise DataError(f"Expected counts must be above 0, but there is {listing(np.unique(e[bad]))}.")
    return labelled[0] if labelled else pd.RangeIndex(len(n)), n, e


def _given(prior: Sequence[float]) -> Array:
    values = floats(prior, "prior")
    if values.shape != (5,) or (values <= 0).any():
        raise ModelError(f"The prior must be five positive numbers, {', '.join(_NAMES)}, not {prior!r}.")
    a1, b1, a2, b2, p = values
    if p >= 1:
        raise ModelError(f"The prior's p must be below 1, not {p}. For a single gamma, give it twice.")
    return np.append(np.log([a1, a1 / b1, a2, a2 / b2]), special.logit(p))


def _fitted(n: Array, e: Array, times: Array, truncated: bool) -> tuple[Array, tuple[Notice, ...]]:
    if times.sum() < FEWEST:
        raise DataError(
            f"The prior is fitted to the ratios themselves, which takes {FEWEST} or more, and there are "
            f"{times.sum()}. Give jointcat.shrink a prior=, or use bayes_table for a single table."
        )
    if len(n) > MAX_DISTINCT:
        raise LimitError(
            f"There are {len(n):,} distinct rows, and the limit for fitting the prior is {MAX_DISTINCT:,}. Fit it "
            "to a random sample of rows, and give its params to jointcat.shrink as prior=."
        )
    least = 1 if truncated else 0
    if n.max() == least:
        raise DataError(f"Every count is {n.max():.0f}, so the prior cannot be fitted.")
    centre = 1 if truncated else (times @ n) / (times @ e)
    fits = []
    for a1, mean1, a2, mean2, p in _STARTS:
        start = np.append(np.log([a1, mean1 * centre, a2, mean2 * centre]), special.logit(p))
        fits.append(
            optimize.minimize(
                _loss, start, (n, e, times, truncated), jac=True, bounds=_BOUNDS, options=_STOPPING
            )
        )
    best = min(fits, key=lambda fit: fit.fun)
    x = best.x
    if x[1] < x[3]:
        # The component with the larger mean comes first.
        x = np.array([x[2], x[3], x[0], x[1], -x[4]])
    notices = []
    if ((x[[0, 2]] > _TIGHTEST - _AT_BOUND) & (special.expit([x[4], -x[4]]) > _LEAST_SHARE)).any():
        text = (
            "A component of the prior is held at its smallest spread, 10% of its mean: its counts vary hardly "
            "more than Poisson counts with one ratio would. Its ratios shrink to nearly one value."
        )
        notices.append(Notice("boundary", text))
    if best.nit >= _STOPPING["maxiter"]:
        notices.append(Notice("not-converged", "The search for the prior did not converge."))
    return x, tuple(notices)


def _components(x: Array, n: Array, e: Array, truncated: bool) -> tuple[Array, Array, Array]:
    """(2, rows) negative binomial log-probabilities, and their slopes by log shape and by log mean."""
    shape, mean = np.exp(x[[0, 2]])[:, None], np.exp(x[[1, 3]])[:, None] * e
    counts, member = np.unique(n, return_inverse=True)
    log_zero, share = -shape * np.log1p(mean / shape), mean / (shape + mean)
    ways = special.gammaln(shape + counts) - special.gammaln(shape) - special.gammaln(counts + 1)
    value = ways[:, member] + log_zero + n * np.log(share)
    by_mean = n * (1 - share) - shape * share
    by_shape = (
        shape * (special.digamma(shape + counts) - special.digamma(shape))[:, member] + log_zero - by_mean
    )
    if truncated:
        positive = -np.expm1(log_zero)
        odds = np.exp(log_zero) / positive
        return (
            value - np.log(positive),
            by_shape + odds * (log_zero + shape * share),
            by_mean - odds * shape * share,
        )
    return value, by_shape, by_mean


def _loss(x: Array, n: Array, e: Array, times: Array, truncated: bool) -> tuple[float, Array]:
    """Minus the mean log-likelihood, and its gradient. Each component is truncated before they are mixed."""
    value, by_shape, by_mean = _components(x, n, e, truncated)
    value += special.log_expit([[x[4]], [-x[4]]])
    total, mass = np.logaddexp(*value), times / times.sum()
    weight = np.exp(value - total) * mass
    slopes = np.column_stack([(weight * by_shape).sum(1), (weight * by_mean).sum(1)])
    return -float(mass @ total), -np.append(slopes, weight[0].sum() - special.expit(x[4]))


def _quantile(share: float, shape: Array, rate: Array, weight: Array) -> Array:
    """A quantile of each mixture of two gammas. It lies between theirs, so bisect its log."""
    low, high = np.sort(np.log(np.maximum(special.gammaincinv(shape, share) / rate, tol.UNDERFLOW)), axis=0)
    for _ in range(44):
        middle = (low + high) / 2
        below = (weight * special.gammainc(shape, rate * np.exp(middle))).sum(0) < share
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    result: Array = np.exp((low + high) / 2)
    return result
