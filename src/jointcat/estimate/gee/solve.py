"""Fisher scoring: first under independence, where a likelihood guides it, and then under the working structure."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.estimate.gee.bounds import Bounds
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.gee.steps import Anderson, Damping
from jointcat.estimate.gee.working import IndefiniteError, Working
from jointcat.estimate.likelihood.kkt import FLAT
from jointcat.model.margins import Margins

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


def solve(equations: Equations, bounds: Bounds, counts: Array, near: Array | None = None) -> Solution:
    """Solve the equations. `counts` are the levels' frequencies, and `near` is a root of like data."""
    negligible = tol.EXHAUSTED * float(counts.sum())
    with np.errstate(all="ignore"):
        theta = _start(equations, bounds, counts) if near is None else near.copy()
        if type(equations.working) is Working:
            return _independent(equations, bounds, theta, negligible, 0)
        start = _independent(equations.independent, bounds, theta, negligible, _ROUGHLY)
        return _correlated(equations, bounds, start, negligible)


def free_directions(margins: Margins, *barred: Array) -> Array:
    """(size, k) a basis of the moves that keep each of the rows `barred`, and the units' own scales, as they are."""
    rows = np.vstack([margins.lacking.rows if margins.lacking else np.zeros((0, margins.size)), *barred])
    result: Array = null_space(np.linalg.qr(rows, "r"), tol.NEGLIGIBLE) if len(rows) else np.eye(margins.size)
    return result


def _start(equations: Equations, bounds: Bounds, counts: Array) -> Array:
    """Coefficients that give the overall frequencies, as nearly as the offset allows."""
    margins = equations.margins
    theta = margins.flat(counts)
    if margins.lacking:
        rows, values = margins.lacking.rows, margins.lacking.values
        return np.asarray(theta + np.linalg.lstsq(rows, values - rows @ theta)[0])
    if margins.kind == "binary" and len(bounds.level):
        if bounds.room(theta).min() <= 0:
            raise ModelError(
                f"The offset puts some risks outside 0 to 1 under link='{margins.link}'. Use the logit link."
            )
        return theta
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
    equations: Equations, bounds: Bounds, theta: Array, negligible: float, enough: float
) -> Solution:
    """Also stops once a step moves no predictor by `enough`."""
    columns = np.max([np.abs(block.designs["margins"]).max((1, 2)) for block in equations.blocks], axis=0)
    reach = columns[equations.margins.columns]
    information, score, quasi = equations.sums(theta)
    damping, basis = Damping(), free_directions(equations.margins)
    for iteration in range(_MOST_ITERATIONS + 1):
        if not np.isfinite(information).all():
            raise ModelError("The estimating equations overflow at these data. Check the offset.")
        sizes, axes = np.linalg.eigh(basis.T @ information @ basis)
        axes = basis @ axes
        floor = max(negligible, tol.LAST_DIGITS * sizes[-1])
        # Under separation the score vanishes with the information, and nothing is gained by going on.
        flat = (sizes < floor) & (np.abs(score @ axes) < 100 * floor)
        root = axes[:, ~flat] / np.sqrt(np.maximum(sizes[~flat], floor))
        move = bounds.confined(theta, root, score @ root)
        # Once one direction has run away, those that are nearly as flat are on their way too.
        runaway = axes[:, sizes < (max(floor, FLAT) if sizes[0] < floor else 0)]
        found = Solution(
            equations, theta, information, quasi, runaway, float(np.linalg.norm(move)), iteration
        )
        if found.distance < _CONVERGED:
            break
        if sizes[0] > FLAT and reach @ np.abs(root @ move) < enough:
            return replace(found, theta=theta + root @ move)
        step = damping.of(root @ move, information)
        for _ in range(60):
            information, score, quasi = equations.sums(theta + step)
            if quasi >= found.quasi_likelihood - tol.SINGULAR * abs(found.quasi_likelihood):
                break
            step = damping.halved()
        else:
            break
        theta = theta + step
    return found


def _correlated(equations: Equations, bounds: Bounds, start: Solution, negligible: float) -> Solution:
    """Directions of separation stay where independence left them. Without a root, the nearest miss is kept."""
    basis = free_directions(equations.margins, start.flat.T)
    theta, damping, anderson, weakened = start.theta, Damping(), Anderson(), False
    best: Solution | None = None
    for iteration in range(start.iterations + 1, start.iterations + _MOST_ITERATIONS + 1):
        if not weakened:
            equations = replace(equations, working=equations.working.estimated(equations.residuals(theta)))
        try:
            information, score, quasi = equations.sums(theta)
        except IndefiniteError:
            equations, weakened = replace(equations, working=equations.working.weakened()), True
            theta, damping, anderson, best = start.theta, Damping(), Anderson(), None
            continue
        if not (np.isfinite(information).all() and np.isfinite(score).all()):
            break
        sizes, axes = np.linalg.eigh(basis.T @ information @ basis)
        if (sizes < negligible / 1000).any():
            break
        root = basis @ axes / np.sqrt(sizes)
        move = bounds.confined(theta, root, score @ root)
        distance = float(np.linalg.norm(move))
        if best is None or distance < best.distance:
            best = Solution(equations, theta, information, quasi, start.flat, distance, iteration, weakened)
        if distance < _CONVERGED:
            break
        step = damping.of(root @ move, information)
        while np.abs(step).max() > 2 and step @ information @ step > 4:
            step = damping.halved()
        if (better := anderson.of(theta, root @ move, root.T @ information)) is not None:
            step, damping = root @ bounds.confined(theta, root, better), Damping()
        theta = theta + step
    if best is None:
        raise ModelError(
            "The working structure cannot be evaluated at these data. Use working='independence'."
        )
    return best
