"""Newton's method on a mixed model's likelihood, with the rule refined until the likelihood stops moving."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.estimate.firth import scaled_firth
from jointcat.estimate.likelihood.kkt import FLAT
from jointcat.estimate.mixed.crossed import Crossed
from jointcat.estimate.mixed.nested import Nested, Point
from jointcat.estimate.mixed.problem import Problem

LARGEST_SD = 30.0
"""Beyond this, on columns of unit size, a spread is taken to be infinite."""
CONVERGED = 1e-5
"""What a further step may gain."""
_LONGEST = 3.0
_NEAR = 2.0
"""The gain at which the rule is first put to the test."""


def likelihood_of(problem: Problem, steps: Sequence[int] | None = None) -> Nested:
    """By the method that suits its factors."""
    return Crossed(problem, steps) if problem.outer else Nested(problem, steps)


def newton_step(point: Point) -> tuple[Array, float]:
    """The step, which leads away from a saddle too, and what it would gain."""
    sizes, axes = np.linalg.eigh(point.information)
    slope = axes.T @ point.gradient
    along = slope / np.maximum(np.abs(sizes), tol.NO_EFFECT)
    # An sd of 0 always has a slope of 0, also where the likelihood rises from there.
    along = np.where(sizes < -FLAT, np.copysign(np.maximum(np.abs(along), 0.1), along), along)
    return axes @ along, float(slope @ along - sizes.clip(None, 0) @ along**2) / 2


def _penalised(point: Point, problem: Problem, blocks: Blocks) -> Point:
    """With Firth's penalty on the population's predictors, if the margins have it.

    At the subject-specific ones, which are larger, it would pull as many times too hard.
    """
    if not problem.margins.penalised:
        return point

    def penalty(at: Array) -> tuple[float, Array]:
        scale, by_roots = problem.attenuation(at)
        value, by_theta, by_scale = scaled_firth(problem.margins, at[: problem.fixed], blocks, scale)
        return value, np.pad(by_theta, (0, len(at) - problem.fixed)) + by_scale * by_roots

    value, slope = penalty(point.coefficients)
    falls = np.array([slope - penalty(point.coefficients + h)[1] for h in tol.WIDE_STEP * np.eye(len(slope))])
    information = point.information + (falls + falls.T) / (2 * tol.WIDE_STEP)
    return replace(
        point, llf=point.llf + value, gradient=point.gradient + slope, information=information, penalty=value
    )


def _shortened(problem: Problem, point: Point, step: Array) -> Array:
    """The likelihood is far from quadratic in the roots, so a step may at most double one, or take 60% off it."""
    own, fixed, at = step.copy(), problem.fixed, point.coefficients
    for factor in problem.factors:
        root, move = at[factor.places], step[factor.places]
        room = max(np.linalg.norm(root) * (1 if root @ move > 0 else 0.6), 0.1)
        own[factor.places] *= room / max(np.linalg.norm(move), room)
    if (own != step).any():
        slope = point.gradient[:fixed] - point.information[:fixed, fixed:] @ own[fixed:]
        best = np.r_[np.linalg.lstsq(point.information[:fixed, :fixed], slope)[0], own[fixed:]]
        uphill = point.gradient @ best > 0
        own = best if uphill else step * np.linalg.norm(own[fixed:]) / np.linalg.norm(step[fixed:]) / 2
    result: Array = own * min(1, max(_LONGEST, np.abs(at).max() / 2) / np.abs(own).max())
    return result


def maximise(likelihood: Nested, start: Array, blocks: Blocks) -> tuple[Point, float]:
    """The last point, and what a further step would gain."""

    def at(coefficients: Array, slack: float = 0.0) -> Point:
        return _penalised(likelihood.at(coefficients, slack), likelihood.problem, blocks)

    problem, point = likelihood.problem, at(start, 100.0)
    tested = np.full(problem.size - problem.fixed, np.inf)
    """The roots at which the rule was last found fine enough."""
    length, gain = 1.0, np.inf
    for _ in range(150):
        if not np.isfinite(point.information).all():
            break
        step, gain = newton_step(point)
        roots = point.coefficients[problem.fixed :]
        stale = np.linalg.norm(roots - tested) > 0.15 * np.linalg.norm(roots) + 0.05
        if stale and (gain < _NEAR or length < 0.2):
            tested = roots
            if length < 1:
                point = at(point.coefficients)
            if likelihood.refine(point):
                # The finer rule costs most, so it starts where the coarse one points.
                ahead = point.coefficients + _shortened(problem, point, step)
                trusted = length == 1 and gain > CONVERGED and problem.valid(ahead)
                point, length = at(ahead if trusted else point.coefficients, gain / 10), 1.0
                continue
        if gain < CONVERGED or length < tol.SETTLED or np.abs(roots).max() > LARGEST_SD:
            break
        moved = point.coefficients + length * _shortened(problem, point, step)
        trial = at(moved, gain / 10) if problem.valid(moved) else None
        # Within the rule's own error, the gradient is the better judge.
        if trial and (
            trial.llf > point.llf
            or (trial.llf > point.llf - likelihood.error - gain / 10 and newton_step(trial)[1] < gain / 2)
        ):
            point, length = trial, min(1.0, 3 * length)
        else:
            length /= 3
    return (point if length == 1 else at(point.coefficients)), gain


def settled(likelihood: Nested, point: Point, blocks: Blocks) -> tuple[Point, Array]:
    """The optimum after a last step, with its observed information; and which entries of the roots rest at 0."""
    problem = likelihood.problem
    if problem.margins.penalised:
        point = likelihood.at(point.coefficients)
    information = likelihood.information(point)
    point = _penalised(replace(point, information=information), problem, blocks)
    step, gain = newton_step(point)
    if gain < 100 * CONVERGED and np.abs(step).max() < 0.1 and problem.valid(point.coefficients + step):
        point = replace(point, coefficients=point.coefficients + step, llf=point.llf + gain)
    small = np.abs(point.coefficients) < 0.05
    small &= point.coefficients**2 * np.diag(information) < 10 * CONVERGED
    zero = np.zeros(problem.size, bool)
    for factor in problem.factors:
        i, j = factor.free
        zero[factor.places] = small[factor.places] & small[factor.places[i == j]][j]
    return replace(point, coefficients=np.where(zero, 0, point.coefficients), information=information), zero
