"""Fisher scoring: first under independence, where a likelihood guides it, and then under the working structure."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.estimate.convergence import FLAT
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.gee.thresholds import Gaps
from jointcat.estimate.gee.working import IndefiniteError, Working

_MOST_ITERATIONS = 200
_CONVERGED = 1e-8
"""The length of the last step, in model-based standard errors."""


@dataclass(frozen=True)
class Solution:
    """Where the iteration ended."""

    equations: Equations
    """With the working parameters at theta."""
    theta: Array
    information: Array
    quasi_likelihood: float
    flat: Array
    """(size, k) the directions in which the coefficients run to infinity."""
    distance: float
    """The length of the next step, in standard errors."""
    iterations: int
    weakened: bool = False
    """Whether the working matrix was indefinite, and so was moved toward independence and held there."""

    @property
    def stationary(self) -> bool:
        """Whether the equations hold."""
        return self.distance < 100 * _CONVERGED


def solve(equations: Equations, gaps: Gaps, counts: Array) -> Solution:
    """Solve the equations. `counts` are the levels' frequencies."""
    negligible = 1e-11 * float(counts.sum())
    with np.errstate(all="ignore"):
        start = _independent(equations.independent, gaps, _start(equations, counts), negligible)
        if type(equations.working) is Working:
            return start
        return _correlated(equations, gaps, start, negligible)


def _start(equations: Equations, counts: Array) -> Array:
    """Coefficients that give the overall frequencies, as nearly as the offset allows."""
    margins = equations.margins
    theta = margins.flat(counts)
    outer = np.zeros((len(margins.design.kept) + 1,) * 2)
    for block in equations.blocks:
        if block.offset is None:
            return theta
        rows = np.concatenate([block.designs["margins"], block.offset[None]])
        outer += np.tensordot(rows * (block.present * block.weight), rows, ([1, 2], [1, 2]))
    slopes = np.linalg.lstsq(outer[:-1, :-1], outer[:-1, -1])[0]
    slopes[: margins.specific] *= margins.sign
    return np.asarray(theta - slopes[margins.columns])


def _independent(equations: Equations, gaps: Gaps, theta: Array, negligible: float) -> Solution:
    information, score, quasi = equations.sums(theta)
    pace = _Pace()
    for iteration in range(_MOST_ITERATIONS + 1):
        if not np.isfinite(information).all():
            raise ModelError("The estimating equations overflow at these data. Check the offset.")
        sizes, axes = np.linalg.eigh(information)
        floor = max(negligible, 1e-14 * sizes[-1])
        # Under separation the score vanishes with the information, and nothing is gained by going on.
        flat = (sizes < floor) & (np.abs(score @ axes) < 100 * floor)
        root = axes[:, ~flat] / np.sqrt(np.maximum(sizes[~flat], floor))
        move = gaps.confined(theta, root, score @ root)
        # Once one direction has run away, those that are nearly as flat are on their way too.
        runaway = axes[:, sizes < (max(floor, FLAT) if sizes[0] < floor else 0)]
        found = Solution(
            equations,
            theta,
            information,
            quasi,
            runaway,
            float(np.linalg.norm(move)),
            iteration,
        )
        if found.distance < _CONVERGED:
            break
        step = pace.of(root @ move, information)
        for _ in range(60):
            information, score, quasi = equations.sums(theta + step)
            if quasi >= found.quasi_likelihood * (1 + 1e-13):
                break
            step = pace.halved()
        else:
            break
        theta = theta + step
    return found


def _correlated(equations: Equations, gaps: Gaps, start: Solution, negligible: float) -> Solution:
    """Directions of separation stay where independence left them. Without a root, the nearest miss is kept."""
    basis = null_space(start.flat.T) if start.flat.size else np.eye(len(start.theta))
    theta, pace, weakened = start.theta, _Pace(), False
    best: Solution | None = None
    for iteration in range(start.iterations + 1, start.iterations + _MOST_ITERATIONS + 1):
        if equations.working.iterated and not weakened:
            equations = replace(equations, working=equations.working.estimated(equations.residuals(theta)))
        try:
            information, score, quasi = equations.sums(theta)
        except IndefiniteError:
            equations, weakened = replace(equations, working=equations.working.weakened()), True
            theta, pace, best = start.theta, _Pace(), None
            continue
        if not (np.isfinite(information).all() and np.isfinite(score).all()):
            break
        sizes, axes = np.linalg.eigh(basis.T @ information @ basis)
        if (sizes < negligible / 1000).any():
            break
        root = basis @ axes / np.sqrt(sizes)
        move = gaps.confined(theta, root, score @ root)
        distance = float(np.linalg.norm(move))
        if best is None or distance < best.distance:
            best = Solution(equations, theta, information, quasi, start.flat, distance, iteration, weakened)
        if distance < _CONVERGED:
            break
        step = pace.of(root @ move, information)
        while np.abs(step).max() > 2 and step @ information @ step > 4:
            step = pace.halved()
        theta = theta + step
    if best is None:
        raise ModelError(
            "The working structure cannot be evaluated at these data. Use working='independence'."
        )
    return best


class _Pace:
    """Shortens scoring steps where they overshoot, by the secant through the last two."""

    def __init__(self) -> None:
        self._share = 1.0
        self._last = np.zeros(0)

    def of(self, step: Array, information: Array) -> Array:
        if self._last.size:
            left = (step @ information @ self._last) / (self._last @ information @ self._last)
            secant = self._share / (1 - left) if left < 1 else 1.0
            # Full steps are kept while they work: near the root they can converge quadratically.
            self._share = 1.0 if self._share == 1 and left > -0.2 else float(np.clip(secant, 0.01, 1))
        self._last = step
        return self._share * step

    def halved(self) -> Array:
        self._share /= 2
        return self._share * self._last
