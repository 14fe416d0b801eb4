"""Degrees of freedom without the clusters that they came from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.inference.leverage import Leverage, Satterthwaite, inflation
from jointcat.inference.record import Record
from jointcat.inference.two_way import Welch
from jointcat.inference.wald import wald_tests

_MOST_COEFFICIENTS = 20
"""The sums grow as the fourth power, and take about a megabyte here."""
_MOST_WORK = 1e10


@dataclass(frozen=True)
class LeverageSums:
    """The fourth moments over clusters that `Leverage.degrees` depends on. Each matrix is by pairs a <= b."""

    root: Array
    first: Array
    """The sum of the shares H."""
    own: Array
    """The sum of H x H, less that of B^2 x B^2, where B = H (I - H)^-1/2."""
    crossed: Array
    """The sum of B x B."""

    @classmethod
    def of(cls, leverage: Leverage) -> Self | None:
        """None where they would be too many. Beyond the exact formula, 1 / (1 - h) is taken to its third term."""
        k = leverage.root.shape[1]
        clusters = sum(len(block.weight) for block in leverage.equations.blocks)
        if not 0 < k <= _MOST_COEFFICIENTS or clusters * k**4 > _MOST_WORK:
            return None
        a, b = np.triu_indices(k)
        first, own, crossed = np.zeros(len(a)), *np.zeros((2, len(a), len(a)))
        for block, design, _ in leverage.pieces():
            inflate, weight = inflation(design), block.weight
            inflated = inflate(np.einsum("adn,bdn->abn", design, design), 0.5)
            share = inflate(inflated, -0.5)
            base = inflated if leverage.is_exact(1) else share
            h, square = share[a, b], np.einsum("acn,bcn->abn", base, base)[a, b]
            first += h @ weight
            if leverage.is_exact(1):
                own += (h * weight) @ h.T - (square * weight) @ square.T
                crossed += (inflated[a, b] * weight) @ inflated[a, b].T
            else:
                mixed = (h * weight) @ square.T
                own += (h * weight) @ h.T + (mixed + mixed.T) / 2 + (square * weight) @ square.T
        return cls(leverage.root, first, own, crossed)

    def degrees(self, hypotheses: Array) -> Array:
        """As `Leverage.degrees`."""
        m, q, k = *hypotheses.shape[:2], self.root.shape[1]
        if q > k:
            return np.full(m, np.nan)
        pair = np.zeros((k, k), int)
        pair[np.triu_indices(k)] = pair.T[np.triu_indices(k)] = np.arange(len(self.first))
        own, crossed = (sums[pair[:, :, None, None], pair] for sums in (self.own, self.crossed))
        result = np.empty(m)
        for i, axes in enumerate(np.linalg.qr((hypotheses @ self.root).mT)[0]):
            onto, table = axes @ axes.T, np.einsum("acbd,cs,dt->satb", crossed, axes, axes, optimize=True)
            variance = np.einsum("abcd,ac,bd->", own, onto, onto) + np.einsum("abcd,ab,cd->", own, onto, onto)
            variance += (table**2).sum() + np.einsum("satb,tasb->", table, table)
            result[i] = (q + 1) * (self.first[pair] * onto).sum() ** 2 / q / variance if variance else np.nan
        return result


@dataclass(frozen=True)
class SavedDegrees:
    """Those of the parameters and of the terms' tests as they were, and a rule for any other contrast."""

    known: list[tuple[Array, float]]
    """An orthonormal basis (q, size) of each hypothesis, and its degrees of freedom."""
    rule: Callable[[Array], Array] | None
    """Without one, a contrast takes the fewest of the known ones that it is correlated with."""
    covariance: Array

    @classmethod
    def of(cls, fit: Record, degrees: Callable[[Array], Array]) -> "SavedDegrees":
        """Ask the fit's own `degrees` for what its tables need."""
        if isinstance(degrees, cls):
            return degrees
        known: list[tuple[Array, float]] = []

        def noted(hypotheses: Array) -> Array:
            found = degrees(hypotheses)
            known.extend((linalg.orth(own.T).T, float(df)) for own, df in zip(hypotheses, found, strict=True))
            return found

        asked = replace(fit, uncertainty=replace(fit.uncertainty, degrees=noted))
        asked.uncertainty.df_of(fit.model.to_user)
        wald_tests(asked)
        return cls(known, _rule(degrees), fit.uncertainty.covariance)

    def __call__(self, hypotheses: Array) -> Array:
        result = np.full(len(hypotheses), np.nan) if self.rule is None else self.rule(hypotheses)
        singles = [(basis[0], df) for basis, df in self.known if len(basis) == 1 and np.isfinite(df)]
        for i, own in enumerate(hypotheses):
            basis = linalg.orth(own.T).T
            same = (df for known, df in self.known if len(known) == len(basis) and _spans(known, basis))
            if (found := next(same, None)) is not None:
                result[i] = found
            elif self.rule is None and singles:
                rows, df = map(np.array, zip(*singles, strict=True))
                loads = np.linalg.lstsq(rows.T, basis.T)[0]
                shares = (loads**2).sum(1) * ((rows @ self.covariance) * rows).sum(1)
                result[i] = df[shares >= tol.NO_EFFECT * shares.max()].min()
        return result


def _rule(degrees: object) -> Callable[[Array], Array] | None:
    """The same rule from sums over the clusters, if it has that form."""
    if isinstance(degrees, Welch):
        first, second = _rule(degrees.first.degrees), _rule(degrees.second.degrees)
        if first and second:
            return Welch(replace(degrees.first, degrees=first), replace(degrees.second, degrees=second))
    if isinstance(degrees, Satterthwaite) and isinstance(degrees.regression, Leverage):
        sums = LeverageSums.of(degrees.regression)
        return replace(degrees, regression=sums) if sums else None
    return None


def _spans(known: Array, basis: Array) -> bool:
    return bool(np.abs(basis - basis @ known.T @ known).max() < tol.IMPRECISE)
