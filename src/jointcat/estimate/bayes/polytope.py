"""The linear bounds on the free coefficients, and smooth coordinates that fill them."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from math import inf, log

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.estimate.bayes.densities import Given
from jointcat.estimate.bayes.interval import place, position
from jointcat.estimate.bayes.priors import Prior
from jointcat.estimate.likelihood.space import Space
from jointcat.model.joint import Model
from jointcat.model.structures.latent import Latent


class Polytope:
    """The z with rows @ z + shift >= 0.

    From the last coefficient to the first, each takes a position between the bounds that the later ones
    leave it.
    """

    def __init__(self, model: Model, space: Space, prior: Prior) -> None:
        rows, shifts = [], []
        for row, shift, what in _bounds(model, prior):
            free = row @ space.basis
            free[np.abs(free) < tol.ROUNDING * np.abs(row).max()] = 0
            if free.any():
                rows.append(free)
                shifts.append(row @ space.origin + shift)
            elif row @ space.origin + shift < -tol.NEGLIGIBLE:
                raise ModelError(f"The constraints break {what}.")
        self.rows, self.shift = np.reshape(rows, (len(rows), space.size)), np.array(shifts)
        # Each bound as (0 for a lower one and 1 for an upper, constant, [(later coefficient, its multiplier)]).
        self._steps: dict[int, list[tuple[int, float, list[tuple[int, float]]]]] = {}
        for row, shift in sorted(zip(rows, shifts, strict=True), key=lambda r: -np.flatnonzero(r[0])[0]):
            j, *later = np.flatnonzero(row).tolist()
            terms = [(k, float(-row[k] / row[j])) for k in later]
            side = 1 if row[j] < 0 else 0
            self._steps.setdefault(j, []).append((side, float(-shift / row[j]), terms))

    def _ends(self, j: int, z: list[float]) -> tuple[list[float], list[list[tuple[int, float]]]]:
        """The lowest and highest z[j], and the later coefficients that each depends on."""
        ends = [-inf, inf]
        sources: list[list[tuple[int, float]]] = [[], []]
        for side, value, terms in self._steps[j]:
            for k, multiplier in terms:
                value += multiplier * z[k]
            tighter = value < ends[1] if side == 1 else value > ends[0]
            if tighter:
                ends[side], sources[side] = value, terms
        return ends, sources

    def fill(self, u: Array) -> tuple[Array, float, Callable[[Array], Array]]:
        """z, the log Jacobian (-inf where bounds cross), and the vector-Jacobian product plus its gradient."""
        z, log_jacobian, tape = u.tolist(), 0.0, []
        for j in self._steps:
            ends, sources = self._ends(j, z)
            if (placed := place(z[j], *ends)) is None:
                return u, -inf, np.positive
            z[j] = placed.z
            log_jacobian += log(placed.slope)
            tape.append((j, placed, sources))

        def vjp(by_z: Array) -> Array:
            by = by_z.tolist()
            for j, placed, sources in reversed(tape):
                for sign, by_end, terms in zip((-1, 1), placed.by_ends, sources, strict=True):
                    for k, multiplier in terms:
                        by[k] += multiplier * (by[j] * by_end + sign * placed.widening)
                by[j] = by[j] * placed.slope + placed.curvature
            return np.array(by)

        return np.array(z), log_jacobian, vjp

    def locate(self, z: Array, room: float = 0.0) -> Array:
        """The u of z, which is first moved to lie at least `room` inside each bound."""
        inside, u = z.tolist(), z.copy()
        for j in self._steps:
            low, high = self._ends(j, inside)[0]
            gap = room * min(1, high - low)
            inside[j] = min(max(inside[j], low + gap), high - gap)
            u[j] = position(inside[j], low, high)
        return u


def _bounds(model: Model, prior: Prior) -> Iterator[tuple[Array, float, str]]:
    """Each (row, shift) with row @ theta + shift >= 0, and what it keeps."""
    own, margins = np.eye(model.size), model.margins
    ranges = list(zip(own, *model.limits, strict=True))
    ranges += [(row, *f.support) for f in prior.factors if isinstance(f, Given) for row in f.rows]
    for row, low, high in ranges:
        for sign, end in ((1, low), (-1, high)):
            if np.isfinite(end):
                yield sign * row, -sign * end, "a parameter's range"
    if margins.kind == "cumulative":
        for lower, higher in pairwise(own[: margins.cuts]):
            yield higher - lower, 0.0, "the order of the thresholds"
    for part in model.association.parts:
        if isinstance(part, Latent):
            if part.share is None:
                yield -own[model.spans["share"]].sum(0), 1.0, "the sum of the shares"
            ratio = "class_odds" if part.scale == "odds" else "kappa"
            top = own[model.spans[ratio]].reshape(part.classes - 1, model.shape.f - 1, -1, model.size)
            # Odds are held as logs. So is a kappa with covariates, whose first coefficient is at their means.
            highest = 1.0 if ratio == "kappa" and part.kappa is None else 0.0
            order = f"the order of the classes: the top level's {ratio} falls from 1 in class 1"
            for row in top[:, -1, 0]:
                yield -row, highest, order
            for earlier, later in pairwise(top[:, -1, 0]):
                yield earlier - later, 0.0, order
