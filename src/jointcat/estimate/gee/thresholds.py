"""Steps that keep cumulative thresholds from crossing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize

from jointcat.arrays import Array
from jointcat.estimate.gee.equations import Equations

_NARROWEST = 1e-6
"""Thresholds this close count as equal. At 0 the level between them would have infinite information."""


@dataclass(frozen=True)
class Gaps:
    """The distances between neighbouring thresholds, which are linear in theta."""

    terms: Array
    """(m, r) the distinct rows of the columns that thresholds vary by; none for other margins."""
    cuts: int
    size: int

    @classmethod
    def of(cls, equations: Equations) -> Self:
        """The gaps at every row of the data."""
        margins, r = equations.margins, equations.margins.specific
        if margins.kind != "cumulative":
            return cls(np.zeros((0, 0)), margins.cuts, margins.size)
        rows = np.vstack([block.designs["margins"][:r, block.present].T for block in equations.blocks])
        return cls(rows[:1] if r == 1 else np.unique(rows, axis=0), margins.cuts, margins.size)

    def widths(self, theta: Array) -> Array:
        """(m, cuts - 1)"""
        own = theta[: self.terms.shape[1] * self.cuts].reshape(-1, self.cuts)
        return np.diff(self.terms @ own, axis=1)

    def slopes(self, which: Array) -> Array:
        """(count, size) the derivatives of the widths marked in `which`."""
        row, cut = np.nonzero(which)
        own = self.terms[row, :, None] * np.diff(np.eye(self.cuts), axis=0)[cut, None]
        own = own.reshape(len(row), self.terms.shape[1] * self.cuts)
        return np.pad(own, ((0, 0), (0, self.size - own.shape[1])))

    def closed(self, theta: Array) -> Array:
        """(m, cuts - 1) where two thresholds meet."""
        return self.widths(theta) < 2 * _NARROWEST

    def confined(self, theta: Array, root: Array, move: Array) -> Array:
        """The point nearest to `move` whose step, root @ move, leaves each gap a tenth of its width."""
        widths = self.widths(theta)
        room = np.maximum(widths - np.maximum(widths / 10, _NARROWEST), 0)
        watched, nearest = np.zeros(widths.shape, bool), move
        while widths.size:
            slack = np.where(watched, 0, room + self.widths(root @ nearest))
            if not slack.min() < -1e-3 * _NARROWEST:
                break
            watched.flat[slack.argmin()] = True
            rows = self.slopes(watched) @ root
            sizes = np.linalg.norm(rows, axis=1)
            short = (-room[watched] - rows @ move) / sizes
            # Lawson and Hanson's least-distance programme, scaled so that its answer is of size 1.
            scale = short.max()
            system, target = np.vstack([rows.T / sizes, short / scale]), np.eye(len(move) + 1)[-1]
            residual = system @ optimize.nnls(system, target, maxiter=100 * len(rows))[0] - target
            nearest = move - scale * residual[:-1] / residual[-1]
        return nearest
