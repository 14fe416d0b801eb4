"""How much each cluster determines the regression: the CR2 correction, and Satterthwaite's degrees of freedom.

All work in coordinates where the working information is the identity. A cluster then has a whitened design W
and residual e. Its score is W'e, and its share of the information is H = W'W.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Protocol, Self

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block, total_weight
from jointcat.estimate.gee.equations import Equations

WHOLE = 1 - 1e-6
"""A cluster with this leverage is fitted exactly."""
_LIGHT = 0.02
_MOST_EXACT_CLUSTERS, _MOST_EXACT_WORK = 1000, 2e7
_CELLS = 2**20


@dataclass(frozen=True)
class Leverage:
    """The clusters' whitened designs at a solution."""

    equations: Equations
    theta: Array
    root: Array
    """(size, k) a root of the inverse of the working information."""

    @classmethod
    def of(cls, equations: Equations, theta: Array, information: Array, basis: Array) -> Self:
        """Along the directions `basis` (size, k) in which the coefficients are free and finite."""
        sizes, axes = np.linalg.eigh(basis.T @ information @ basis)
        kept = sizes > tol.LAST_DIGITS * sizes.max(initial=0)
        return cls(equations, theta, basis @ axes[:, kept] / np.sqrt(sizes[kept]))

    def pieces(self) -> Iterator[tuple[Block, Array, Array]]:
        """Block by block, the design (k, d, n) and the residual (d, n)."""
        for residuals in self.equations.residuals(self.theta):
            system = self.equations.working.whitened(residuals)
            system = system.reshape(len(system), -1, system.shape[-1])
            yield residuals.block, np.tensordot(self.root.T, system[:-1], 1), system[-1]

    def degrees(self, hypotheses: Array) -> Array:
        """(m,) the degrees of freedom of the CR2 variance of each of m sets of q contrasts (m, q, size).

        One contrast has Bell and McCaffrey's; several have those of Pustejovsky and Tipton's Wishart.
        """
        m, q, _ = hypotheses.shape
        k = self.root.shape[1]
        if q > k:
            return np.full(m, np.nan)
        contrasts = np.linalg.qr((hypotheses @ self.root).mT)[0].mT
        exact = self.is_exact(q)
        step = max(1, _CELLS // (k * q) ** 2) if exact else m
        return np.concatenate([self._degrees(contrasts[i : i + step], exact) for i in range(0, m, step)])

    def is_exact(self, q: int) -> bool:
        """Whether the degrees of freedom of q contrasts have every product of two clusters."""
        blocks = self.equations.blocks
        work = sum(len(block.weight) for block in blocks) * (self.root.shape[1] * q) ** 2
        return bool(total_weight(blocks) <= _MOST_EXACT_CLUSTERS and work <= _MOST_EXACT_WORK)

    def _degrees(self, contrasts: Array, exact: bool) -> Array:
        m, q, k = contrasts.shape
        mean, variance = np.zeros(m), np.zeros(m)
        crossed = np.zeros((m, q * k, q * k) if exact else 0)
        for block, design, _ in self.pieces():
            step = max(1, _CELLS // (q * max(q, k, design.shape[1]) * design.shape[2]))
            inflate = inflation(design) if exact else None
            for start in range(0, m, step):
                part, weight = slice(start, start + step), block.weight
                # C'HC, and HC with the inflation of the cluster's residuals.
                loads = np.tensordot(contrasts[part], design, 1)
                if inflate:
                    moved = np.einsum("kdn,mqdn->mqkn", design, loads)
                    inflated = inflate(moved, 0.5)
                    others = np.einsum("mskn,mtkn->mstn", inflated, inflated)
                    own = np.einsum("msk,mtkn->mstn", contrasts[part], inflate(inflated, -0.5))
                    flat = inflated.reshape(len(moved), q * k, -1)
                    crossed[part] += (flat * weight) @ flat.mT
                    variance[part] += (_wishart(own) - _wishart(others)) @ weight
                    mean[part] += np.einsum("mssn->mn", own) @ weight
                else:
                    # The products of different clusters are about h / (1 - h) times a cluster's own.
                    small = loads if q <= loads.shape[2] else loads.swapaxes(1, 2)
                    own = np.einsum("msdn,mtdn->mstn", small, small)
                    trace = np.einsum("mssn->mn", own)
                    leverage = _along(design, loads) / np.maximum(trace, tol.UNDERFLOW)
                    shared = leverage < WHOLE
                    variance[part] += (shared * _wishart(own) / np.where(shared, 1 - leverage, 1)) @ weight
                    mean[part] += (shared * trace) @ weight
        if exact:
            table = crossed.reshape(m, q, k, q, k)
            variance += (table**2).sum((1, 2, 3, 4)) + np.einsum("msatb,mtasb->m", table, table)
        with np.errstate(divide="ignore", invalid="ignore"):
            result: Array = (q + 1) * mean**2 / q / variance
        return result


class _Regression(Protocol):
    @property
    def root(self) -> Array: ...

    def degrees(self, hypotheses: Array) -> Array: ...


@dataclass(frozen=True)
class Satterthwaite:
    """The degrees of freedom of the regression's part of each contrast, joined by Welch's rule to those of the rest."""

    regression: _Regression
    covariance: Array
    residual: float = np.inf
    """Those of the parameters beyond the regression."""

    def __call__(self, hypotheses: Array) -> Array:
        size, residual = len(self.regression.root), self.residual
        if size == len(self.covariance):
            return self.regression.degrees(hypotheses)
        parts = [
            (hypotheses[..., own], self.covariance[own, own]) for own in (slice(size), slice(size, None))
        ]
        regression, rest = (((rows @ variance) * rows).sum((1, 2)) for rows, variance in parts)
        df, counts = np.full(len(hypotheses), residual), regression > tol.NEGLIGIBLE * rest
        if counts.any():
            own, a, b = (
                self.regression.degrees(hypotheses[counts, :, :size]),
                regression[counts],
                rest[counts],
            )
            share = a / (a + b)
            welch = 1 / (share**2 / own + (1 - share) ** 2 / residual)
            df[counts] = np.minimum(welch, np.maximum(own, residual))
        return df


def inflation(design: Array) -> Callable[[Array, float], Array]:
    """A map of each cluster's vectors (..., k, n) by (I - H) to minus a power; to 0 where it is fitted exactly."""
    bound = np.einsum("kdn,kdn->n", design, design)
    heavy = bound > _LIGHT
    leverages, axes = _spectrum(design[..., heavy])

    def inflate(vectors: Array, power: float) -> Array:
        flat = vectors.reshape(prod(vectors.shape[:-2]), *vectors.shape[-2:])
        result, term = flat.copy(), flat
        # The binomial series is far quicker than a decomposition for each cluster.
        remainder, j = bound[~heavy].max(initial=0), 0
        while remainder ** (j + 1) > tol.SOLVED:
            term = _shrunk(design, term) * ((power + j) / (j + 1))
            result, j = result + term, j + 1
        factor = np.where(leverages > WHOLE, 0, np.maximum(1 - leverages, 1 - WHOLE) ** -power)
        own = flat[..., heavy].transpose(2, 0, 1)
        result[..., heavy] = (own + (own @ axes.mT * (factor - 1)[:, None]) @ axes).transpose(1, 2, 0)
        return result.reshape(vectors.shape)

    return inflate


def _spectrum(design: Array) -> tuple[Array, Array]:
    """The eigenvalues (n, r) of each H, and their directions (n, r, k)."""
    each = np.ascontiguousarray(design.T)
    if len(design) <= design.shape[1]:
        leverages, axes = np.linalg.eigh(each.mT @ each)
        return leverages, axes.mT
    # The smaller product has the same eigenvalues. A direction without leverage is never moved along.
    leverages, turn = np.linalg.eigh(each @ each.mT)
    return leverages, turn.mT @ each / np.sqrt(np.maximum(leverages, tol.LAST_DIGITS))[..., None]


def lone_directions(design: Array) -> Array:
    """(k, m) the directions that one of these clusters fixes by itself, so that its residual is 0 along them."""
    leverages, axes = _spectrum(design[..., np.einsum("kdn,kdn->n", design, design) > WHOLE])
    result: Array = axes[leverages > WHOLE].T
    return result


def _shrunk(design: Array, vectors: Array) -> Array:
    """(..., k, n) H times the vectors."""
    result: Array = np.einsum("kdn,...dn->...kn", design, np.einsum("kdn,...kn->...dn", design, vectors))
    return result


def _along(design: Array, loads: Array) -> Array:
    """(m, n) the trace of C'HHC."""
    k, d, n = design.shape
    if k <= d:
        return np.asarray((np.einsum("kdn,mqdn->mqkn", design, loads) ** 2).sum((1, 2)))
    own, flat = (np.ascontiguousarray(np.moveaxis(x, -1, 0)) for x in (design, loads.reshape(-1, d, n)))
    return np.asarray(np.vecdot(flat @ (own.mT @ own), flat).T.reshape(len(loads), -1, n).sum(1))


def _wishart(products: Array) -> Array:
    """(m, n) tr(A A) + tr(A)^2 of symmetric matrices (m, q, q, n)."""
    result: Array = (products**2).sum((1, 2)) + np.einsum("mssn->mn", products) ** 2
    return result
