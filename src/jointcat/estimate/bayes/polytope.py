"""The linear bounds on the free coefficients, and smooth coordinates that fill them."""

from collections.abc import Iterator
from itertools import pairwise
from math import exp, inf, log, log1p

import numpy as np

from jointcat.arrays import Array
from jointcat.association.latent import Latent
from jointcat.association.model import Model
from jointcat.errors import ModelError
from jointcat.estimate.bayes.densities import Given
from jointcat.estimate.bayes.priors import Prior
from jointcat.estimate.space import Space


class Polytope:
    """The z with rows @ z + shift >= 0.

    From the last coefficient to the first, each takes a position between the bounds that the later ones
    leave it: a logit between two bounds, or a log from one.
    """

    def __init__(self, model: Model, space: Space, prior: Prior) -> None:
        rows, shifts = [], []
        for row, shift, what in _bounds(model, prior):
            free = row @ space.basis
            free[np.abs(free) < 1e-12 * np.abs(row).max()] = 0
            if free.any():
                rows.append(free)
                shifts.append(row @ space.origin + shift)
            elif row @ space.origin + shift < -1e-9:
                raise ModelError(f"The constraints break {what}.")
        self.rows, self.shift = np.reshape(rows, (len(rows), space.size)), np.array(shifts)
        # Each bound as (side, constant, [(later coefficient, its multiplier)]).
        self._steps: dict[int, list[tuple[int, float, list[tuple[int, float]]]]] = {}
        for row, shift in sorted(zip(rows, shifts, strict=True), key=lambda r: -np.flatnonzero(r[0])[0]):
            j, *later = np.flatnonzero(row).tolist()
            terms = [(k, float(-row[k] / row[j])) for k in later]
            self._steps.setdefault(j, []).append((int(row[j] < 0), float(-shift / row[j]), terms))

    def _ends(self, j: int, z: list[float]) -> tuple[list[float], list[list[tuple[int, float]]]]:
        """The lowest and highest z[j], and the later coefficients that each depends on."""
        ends = [-inf, inf]
        sources: list[list[tuple[int, float]]] = [[], []]
        for side, value, terms in self._steps[j]:
            for k, multiplier in terms:
                value += multiplier * z[k]
            if value < ends[1] if side else value > ends[0]:
                ends[side], sources[side] = value, terms
        return ends, sources

    def fill(self, u: Array) -> tuple[Array, float, "Tape"]:
        """z, the log of the Jacobian (-inf where the bounds cross), and the way back for a gradient."""
        z, log_jacobian, tape = u.tolist(), 0.0, Tape()
        for j in self._steps:
            (low, high), sources = self._ends(j, z)
            x, width = z[j], high - low
            if not (width > 0 and abs(x) < 300):
                return u, -inf, tape
            if width < inf:
                p, q = 1 / (1 + exp(-x)), 1 / (1 + exp(x))
                z[j] = low + width * p if x < 0 else high - width * q
                log_jacobian += log(width) - abs(x) - 2 * log1p(exp(-abs(x)))
                tape.append((j, width * p * q, q - p, (q, p), 1 / width, sources))
            else:
                gap = exp(x) if high == inf else -exp(x)
                z[j] = (low if high == inf else high) + gap
                log_jacobian += x
                tape.append((j, gap, 1.0, (1.0, 1.0), 0.0, sources))
        return np.array(z), log_jacobian, tape

    def locate(self, z: Array, room: float = 1e-300) -> Array:
        """The u of z, which is first moved to lie at least `room` inside each bound."""
        inside, u = z.tolist(), z.copy()
        for j in self._steps:
            low, high = self._ends(j, inside)[0]
            gap = max(1e-300, min(room, room * (high - low)))
            inside[j] = min(max(inside[j], low + gap), high - gap)
            below, above = (log(max(d, gap)) for d in (inside[j] - low, high - inside[j]))
            u[j] = below if high == inf else above if low == -inf else below - above
        return u


class Tape(list[tuple[int, float, float, tuple[float, float], float, list[list[tuple[int, float]]]]]):
    """For each bounded coefficient: dz/du, dlog J/du, dz by its two ends, dlog J by the higher, and their sources."""

    def pull(self, by_z: Array) -> Array:
        """The gradient by u of a function of z plus the log of the Jacobian."""
        by = by_z.tolist()
        for j, slope, own, by_ends, by_high, sources in reversed(self):
            for by_end, jacobian, terms in zip(by_ends, (-by_high, by_high), sources, strict=True):
                for k, multiplier in terms:
                    by[k] += multiplier * (by[j] * by_end + jacobian)
            by[j] = by[j] * slope + own
        return np.array(by)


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
            # With covariates, a kappa's first coefficient is its log at their means.
            top = own[model.spans["kappa"]].reshape(part.classes - 1, model.shape.f - 1, -1, model.size)
            order = "the order of the classes: the top level's kappa falls from 1 in class 1"
            for row in top[:, -1, 0]:
                yield -row, float(part.kappa is None), order
            for earlier, later in pairwise(top[:, -1, 0]):
                yield earlier - later, 0.0, order
