"""Fisher scoring: first under independence, where a likelihood guides it, and then under the working structure."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.gee.steps import Anderson, Pace
from jointcat.estimate.gee.thresholds import Gaps
from jointcat.estimate.gee.working import IndefiniteError, Working
from jointcat.estimate.likelihood.kkt import FLAT

_MOST_ITERATIONS = 200
_CONVERGED = 1e-8
"""The length of the last step, in model-based standard errors."""
_ROUGHLY = 0.01
"""Under separation each step moves some predictor by more than this, so a smaller one rules it out."""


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
        theta = _start(equations, counts)
        if type(equations.working) is Working:
            return _independent(equations, gaps, theta, negligible, 0)
        start = _independent(equations.independent, gaps, theta, negligible, _ROUGHLY)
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


def _independent(
    equations: Equations, gaps: Gaps, theta: Array, negligible: float, enough: float
) -> Solution:
    """Also stops once a step moves no predictor by `enough`."""
    columns = np.max([np.abs(block.designs["margins"]).max((1, 2)) for block in equations.blocks], axis=0)
    reach = columns[equations.margins.columns]
    information, score, quasi = equations.sums(theta)
    pace = Pace()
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
        if sizes[0] > FLAT and reach @ np.abs(root @ move) < enough:
            return replace(found, theta=theta + root @ move)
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
    theta, pace, anderson, weakened = start.theta, Pace(), Anderson(), False
    best: Solution | None = None
    for iteration in range(start.iterations + 1, start.iterations + _MOST_ITERATIONS + 1):
        if equations.working.iterated and not weakened:
            equations = replace(equations, working=equations.working.estimated(equations.residuals(theta)))
        try:
            information, score, quasi = equations.sums(theta)
        except IndefiniteError:
            equations, weakened = replace(equations, working=equations.working.weakened()), True
            theta, pace, anderson, best = start.theta, Pace(), Anderson(), None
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
        if (better := anderson.of(theta, root @ move, root.T @ information)) is not None:
            step, pace = root @ gaps.confined(theta, root, better), Pace()
        theta = theta + step
    if best is None:
        raise ModelError(
            "The working structure cannot be evaluated at these data. Use working='independence'."
        )
    return best
