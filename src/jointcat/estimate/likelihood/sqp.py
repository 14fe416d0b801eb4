"""A trust-region SQP method with quasi-Newton curvature, whose iterates never leave the valid region.

Outside that region a mixture's "likelihood" is unbounded, which misleads the constrained optimisers in SciPy,
as they step outside. Here a step that breaks a condition adds it to the working set, and is solved again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.estimate.least_distance import least_distance, unit_rows
from jointcat.estimate.likelihood.objective import ROUNDING, Likelihood, Place, Point, WorkingSet

_MARGIN = 1e-11
"""How far inside a condition a step aims, so that rounding leaves it valid."""
_WIDEST = 8.0
_PATIENCE = 20
FUTILITY = 6.0
"""A search seldom goes on to gain more than so many times its predicted or its latest increase."""
_SECANTS = 3
_CLUSTERS_PER_PARAMETER = 3
"""With fewer, the scores' sum of squares is too nearly singular to stand for the curvature at every step."""
_IDLE_STEPS = 5
"""A condition leaves the working set after so many steps at a distance."""


@dataclass(frozen=True)
class LocalOptimum:
    """Where a search ended, the conditions near it, and its estimate of minus the Hessian."""

    point: Point
    working_set: WorkingSet
    metric: Array


def trust_region_sqp(
    start: Point,
    working_set: WorkingSet,
    metric: Array | None,
    tolerance: float,
    known: Sequence[LocalOptimum] = (),
    floor: float = -np.inf,
) -> LocalOptimum:
    """Ascend from a valid point until the predicted increase is under `tolerance`.

    A search that is about to reach a `known` optimum returns that one. It also ends early where the
    log-likelihood `floor` is out of reach.
    """
    likelihood, point, radius = working_set.likelihood, start, 1.0
    fresh = metric is None
    metric = outer_metric(likelihood, point) if metric is None else metric
    distinct = sum(len(block.weight) for block in likelihood.blocks)
    by_scores = fresh and distinct > _CLUSTERS_PER_PARAMETER * len(point.z)
    values, slopes = working_set.linearised(point)
    secants: list[tuple[Array, Array]] = []
    idle: dict[Place, int] = {}
    heights, blocked = [point.llf], 0
    for _ in range(300 + 25 * len(start.z) if len(start.z) else 0):
        problem = _Subproblem(point, metric, values, slopes, len(working_set.places))
        increase = problem.predicted_increase()
        if increase < tolerance + tol.MACHINE * abs(point.llf) or radius < tol.EXHAUSTED:
            break
        # Until a fresh metric has had a few updates, it says little of what is left to gain.
        lately = point.llf - heights[-3:][0]
        if (len(heights) > 3 or not fresh) and floor - point.llf > FUTILITY * max(increase, lately):
            break
        move, multipliers = problem.within(radius)
        length = _length(move / point.scale)
        corrected = problem.corrected(move, working_set)
        trial = None if corrected is None else likelihood.at(point.z + corrected)
        if trial is not None and (wider := working_set.adding(trial.broken)) is not working_set:
            working_set, blocked = wider, blocked + 1
            values, slopes = working_set.linearised(point)
            if blocked > 2:
                radius = 0.7 * length
            continue
        agreement = _agreement(point, trial, problem.gain(move), likelihood.noise)
        if trial is None or not agreement > tol.SETTLED:
            radius = 0.3 * min(length, radius)
            if increase < 1 and trial is not None and np.isfinite(trial.llf):
                by_scores = False  # so near the top, an overshoot shows a curvature that the scores lack
            continue
        if agreement < 0.1:
            radius = 0.5 * length
        elif agreement > 0.6:
            radius = min(max(radius, 2.5 * length), _WIDEST)
        values, new_slopes = working_set.linearised(trial)
        change = point.gradient - trial.gradient + multipliers @ (slopes - new_slopes)
        secants.append((trial.z - point.z, change))
        if by_scores:
            metric = _structured(outer_metric(likelihood, trial), secants[-_SECANTS:])
        else:
            metric = _updated(metric, *secants[-1], rescale=fresh and len(heights) < 5)
        point, slopes, blocked = trial, new_slopes, 0
        heights.append(point.llf)
        if joined := next((o for o in known if _near(point, o, roughly=floor > -np.inf)), None):
            return joined
        if _futile(heights, known) or _crawling(heights, tolerance):
            break
        near = (values <= tol.ERROR_STEP * np.linalg.norm(slopes * point.scale, axis=1)) | (multipliers != 0)
        idle = {place: 0 if near[i] else idle.get(place, 0) + 1 for i, place in enumerate(working_set.places)}
        if stale := [i for i, steps in enumerate(idle.values()) if steps >= _IDLE_STEPS]:
            working_set = WorkingSet(likelihood, tuple(p for p in idle if idle[p] < _IDLE_STEPS))
            values, slopes = np.delete(values, stale), np.delete(slopes, stale, axis=0)
    return LocalOptimum(point, working_set, metric)


def _length(move: Array) -> float:
    return sqrt(move @ move)


def _agreement(point: Point, trial: Point | None, predicted: float, noise: float) -> float:
    """The actual increase over the predicted one; 0 for a step that cannot be taken."""
    if trial is None or (trial.underflows and not point.underflows):
        return 0.0
    actual = trial.llf - point.llf
    # Below the error of a quadrature, only the gradient still tells which way is up.
    if max(predicted, abs(actual)) < noise:
        actual = float((point.gradient + trial.gradient) @ (trial.z - point.z)) / 2
    return actual / max(predicted, tol.UNDERFLOW)


def _near(point: Point, optimum: LocalOptimum, *, roughly: bool) -> bool:
    """Whether a point is just below an optimum, or `roughly` so: within a standard error."""
    apart = point.z - optimum.point.z
    if point.llf > optimum.point.llf:
        return False
    return bool(np.abs(apart / point.scale).max() < 0.01 or (roughly and apart @ optimum.metric @ apart < 1))


def _futile(heights: Sequence[float], known: Sequence[LocalOptimum]) -> bool:
    """Whether the search is far too slow to pass the highest known optimum."""
    gap = max((optimum.point.llf for optimum in known), default=-np.inf) - heights[-1]
    return len(heights) > _PATIENCE and gap > 30 * (heights[-1] - heights[-_PATIENCE])


def _crawling(heights: Sequence[float], tolerance: float) -> bool:
    return len(heights) > _PATIENCE and heights[-1] - heights[-_PATIENCE] < 30 * tolerance


def predicted_increase(point: Point, working_set: WorkingSet, metric: Array) -> float:
    """What the best step that keeps the working set's conditions would gain, by this curvature."""
    values, slopes = working_set.linearised(point)
    return _Subproblem(point, metric, values, slopes, len(working_set.places)).predicted_increase()


def outer_metric(likelihood: Likelihood, point: Point) -> Array:
    """The scores' sum of squares, with a ridge for when there are fewer clusters than parameters."""
    outer = likelihood.outer(likelihood.scored(point.z)[1])
    basis, scale = likelihood.space.basis, point.scale
    metric = np.nan_to_num(basis.T @ outer @ basis)
    # At an edge one cluster's score can be astronomical, and no step would then seem worth taking.
    shrink = np.sqrt(np.minimum(1, 1e4 * likelihood.cells * (1 + abs(point.llf)) / (1 + np.diag(metric))))
    metric *= np.outer(shrink, shrink)
    result: Array = metric + np.diag(1e-3 * np.diag(metric) + 1e-2 / scale**2)
    return result


def restore(likelihood: Likelihood, z: Array) -> Point | None:
    """A valid point near z, by Gauss-Newton steps onto the broken conditions; None if there seems to be none."""
    working_set = WorkingSet(likelihood)
    for attempt in range(80):
        z = likelihood.space.nearest(likelihood.space.theta(z))
        point = likelihood.at(z)
        if np.isfinite(point.llf):
            return point
        working_set = working_set.adding(point.broken)
        values, slopes = working_set.linearised(point)
        rows, norms = unit_rows(slopes * point.scale)
        for margin in 0.02 * 0.8**attempt * np.array([1, 1e-2, tol.NO_EFFECT]):
            wanted = np.where(norms > 0, margin - np.nan_to_num(values) / np.where(norms > 0, norms, 1), -1)
            if (found := least_distance(rows, wanted)) is not None:
                break
        if found is None or not found[0].any():
            return None
        z = z + point.scale * found[0] / max(1, 2 * float(np.linalg.norm(found[0])))
    return None


class _Subproblem:
    """The quadratic model at a point, in scaled coordinates, under the linearised conditions."""

    def __init__(self, point: Point, metric: Array, values: Array, slopes: Array, conditions: int) -> None:
        self.point, self.metric = point, metric
        self.scale = point.scale
        curvatures, self.axes = np.linalg.eigh(metric * np.outer(self.scale, self.scale))
        self.curvatures = np.maximum(curvatures, max(tol.LAST_DIGITS * curvatures[-1], tol.ROUNDING))
        self.gradient = self.axes.T @ (point.gradient * self.scale)
        self.rows, norms = unit_rows(slopes * self.scale)
        self.norms = np.where(norms > 0, norms, np.inf)
        distance = np.maximum(values, 0) / self.norms
        # The parameters' own limits follow the conditions, and may be reached exactly.
        margin = np.where(np.arange(len(values)) < conditions, _MARGIN, 0)
        self.floor = np.minimum(margin - distance, 0)
        self.damping = 0.0
        self._free = self._solve(self.floor)

    def _solve(self, floor: Array) -> tuple[Array, Array] | None:
        """The best move with rows @ move >= floor, and the conditions' multipliers."""
        root = np.sqrt(self.curvatures + self.damping)
        best, turned = self.gradient / root, self.rows @ self.axes / root
        if ((short := floor - turned @ best) <= 0).all():
            return self.scale * (self.axes @ (best / root)), np.zeros(len(floor))
        rows, norms = unit_rows(turned)
        norms[norms == 0] = np.inf
        found = least_distance(rows, short / norms)
        if found is None:
            return None
        return self.scale * (self.axes @ ((best + found[0]) / root)), found[1] / norms / self.norms

    def gain(self, move: Array) -> float:
        return float(self.point.gradient @ move - move @ self.metric @ move / 2)

    def predicted_increase(self) -> float:
        return np.inf if self._free is None else abs(self.gain(self._free[0]))

    def within(self, radius: float) -> tuple[Array, Array]:
        """The best move no longer than about `radius`."""
        found = self._free
        for _ in range(60):
            length = np.inf if found is None else _length(found[0] / self.scale)
            if found is not None and length <= 1.2 * radius:
                return found
            # The move shrinks no faster than 1 / (its own curvature + damping).
            move = None if found is None else self.axes.T @ (found[0] / self.scale)
            own = 1.0 if move is None else length**2 / (move**2 / (self.curvatures + self.damping)).sum()
            self.damping = max(1.5 * self.damping, self.damping + own * (min(length / radius, 1e4) - 1))
            found = self._solve(self.floor)
        return np.zeros_like(self.scale), np.zeros(len(self.floor))

    def corrected(self, move: Array, working_set: WorkingSet) -> Array | None:
        """The move, bent back inside the working set's conditions where their curvature carries it out."""
        floor = self.floor.copy()
        for _ in range(6):
            values = working_set.values((self.point.z + move)[:, None])[:, 0]
            if (values >= -ROUNDING / 2).all():
                return move
            out = np.flatnonzero(values < -ROUNDING / 2)
            floor[out] = self.rows[out] @ (move / self.scale) - 1.05 * values[out] / self.norms[out] + _MARGIN
            if not np.isfinite(values).all() or (found := self._solve(floor)) is None:
                return None
            move = found[0]
        return None


def _structured(outer: Array, secants: Sequence[tuple[Array, Array]]) -> Array:
    """The scores' sum of squares (Berndt and others 1974), sized and then corrected by the latest steps.

    Unlike a curvature that is only ever updated, it keeps up where the true one changes by orders of magnitude.
    """
    move, change = secants[-1]
    metric: Array = outer * np.clip(move @ change / (move @ outer @ move), 1 / 2, 2)
    for move, change in secants:
        metric = _updated(metric, move, change)
    return metric


def _updated(metric: Array, move: Array, change: Array, *, rescale: bool = False) -> Array:
    """BFGS with Powell's damping, which keeps the metric positive definite."""
    image = metric @ move
    expected, found = move @ image, move @ change
    if not (0 < expected < np.inf and abs(found) < 1e8 * expected):
        return metric
    if rescale and 0 < found < expected:
        # Far from the optimum, squared scores overstate the curvature in every direction.
        ratio = max(found / expected, 0.1)
        metric, image, expected = ratio * metric, ratio * image, ratio * expected
    if found < 0.2 * expected:
        mix = 0.8 * expected / (expected - found)
        change, found = mix * change + (1 - mix) * image, 0.2 * expected
    result: Array = metric - np.outer(image, image) / expected + np.outer(change, change) / found
    return result
