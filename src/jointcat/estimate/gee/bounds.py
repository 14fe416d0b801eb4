"""Steps that keep every probability positive: thresholds from crossing, and log or identity risks in range."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.least_distance import least_distance, unit_rows
from jointcat.model.links import LINKS

_NARROWEST = 1e-6
"""This little room counts as none. At 0 the level would have infinite information."""


@dataclass(frozen=True)
class Bounds:
    """The room of `Margins.room` at the rows of the data, which is linear in theta."""

    slopes: Array
    """(m, size)"""
    constant: Array
    level: Array
    """(m,) the code of the level whose probability is 0 without that room."""

    @classmethod
    def of(cls, equations: Equations) -> Self:
        """The bounds at every row of the data."""
        margins, r, blocks = equations.margins, equations.margins.specific, equations.blocks
        if margins.kind == "cumulative":
            terms = np.vstack([block.designs["margins"][:r, block.present].T for block in blocks])
            terms = terms[:1] if r == 1 else np.unique(terms, axis=0)
            gaps = np.kron(terms, np.diff(np.eye(margins.cuts), axis=0))
            slopes = np.pad(gaps, ((0, 0), (0, margins.size - gaps.shape[1])))
            return cls(slopes, np.zeros(len(gaps)), np.tile(np.arange(1, margins.cuts), len(terms)))
        low, high = LINKS[margins.link].bounds
        if np.isinf(high):
            return cls(np.zeros((0, margins.size)), np.zeros(0), np.zeros(0, int))
        x = np.vstack([block.designs["margins"][:, block.present].T for block in blocks])
        offset = np.concatenate([b.columns.get("offset", 0 * b.y)[b.present] for b in blocks])
        if np.isinf(low):
            return cls(-x, high - offset, np.zeros(len(x), int))
        return cls(np.vstack([-x, x]), np.r_[high - offset, offset - low], np.repeat([0, 1], len(x)))

    def room(self, theta: Array) -> Array:
        """(m,)"""
        result: Array = self.slopes @ theta + self.constant
        return result

    def closed(self, theta: Array) -> Array:
        """(m,) where no room is left."""
        return self.room(theta) < 2 * _NARROWEST

    def confined(self, theta: Array, root: Array, move: Array) -> Array:
        """The point nearest to `move` whose step, root @ move, leaves each bound a tenth of its room."""
        room = self.room(theta)
        room = np.maximum(room - np.maximum(room / 10, _NARROWEST), 0)
        working_set, nearest = np.zeros(len(room), bool), move
        while len(room):
            slack = np.where(working_set, 0, room + self.slopes @ (root @ nearest))
            if not slack.min() < -tol.ERROR_STEP * _NARROWEST:
                break
            working_set[slack.argmin()] = True
            rows, sizes = unit_rows(self.slopes[working_set] @ root)
            found = least_distance(rows, -room[working_set] / sizes - rows @ move)
            if found is None:
                return np.zeros_like(move)
            nearest = move + found[0]
        return nearest
