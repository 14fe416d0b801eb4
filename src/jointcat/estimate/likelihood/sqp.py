"""A trust-region quasi-Newton search that never leaves the valid region.

Outside that region a mixture's "likelihood" is unbounded, which misleads the constrained optimisers in SciPy,
as they step outside. Here a step that breaks a condition adds it to the watch, and is solved again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from jointcat.arrays import Array
from jointcat.estimate.likelihood.objective import ROUNDING, Likelihood, Point, Watch

_MARGIN = 1e-11
"""How far inside a condition a step aims, so that rounding leaves it valid."""
_WIDEST = 8.0
_PATIENCE = 20


@dataclass(frozen=True)
class Summit:
    """Where a climb ended, the conditions near it, and its estimate of minus the Hessian."""

    point: Point
    watch: Watch
    metric: Array


def climb(
    start: Point, watch: Watch, metric: Array | None, tolerance: float, known: Sequence[Summit] = ()
) -> Summit:
    """Climb from a valid point until the next step promises less than `tolerance`, or nears a known summit."""
    likelihood, point, radius = watch.likelihood, start, 1.0
    fresh = metric is None
    metric = outer_metric(likelihood, point) if metric is None else metric
    values, slopes = watch.linearised(point)
    idle: dict[object, int] = {}
    heights, blocked = [point.llf], 0
    for _ in range(300 + 25 * len(start.z) if len(start.z) else 0):
        problem = _Step(point, metric, values, slopes, len(watch.places))
        if problem.promise() < tolerance + 2e-16 * abs(point.llf) or radius < 1e-11:
            break
        move, multipliers = problem.within(radius)
        length = float(np.linalg.norm(move / point.scale))
        corrected = problem.corrected(move, watch)
        trial = None if corrected is None else likelihood.at(point.z + corrected)
        if trial is not None and (wider := watch.adding(trial.broken)) is not watch:
            watch, blocked = wider, blocked + 1
            values, slopes = watch.linearised(point)
            radius = 0.7 * length if blocked > 2 else radius
            continue
        promised = problem.gain(move)
        usable = trial is not None and trial.underflows <= point.underflows
        if trial is None or not (usable and trial.llf - point.llf > 1e-4 * max(promised, 0)):
            radius = 0.3 * min(length, radius)
            continue

        ratio = (trial.llf - point.llf) / max(promised, 1e-300)
        radius = (
            0.5 * length
            if ratio < 0.1
            else min(max(radius, 2.5 * length), _WIDEST)
            if ratio > 0.6
            else radius
        )
        values, new_slopes = watch.linearised(trial)
        change = point.gradient - trial.gradient + multipliers @ (slopes - new_slopes)
        metric = _updated(metric, trial.z - point.z, change, rescale=fresh and len(heights) < 5)
        point, slopes, blocked = trial, new_slopes, 0
        heights.append(point.llf)
        if _futile(point, heights, known) or _crawling(heights, tolerance):
            break

        near = values <= 1e-3 * np.linalg.norm(slopes * point.scale, axis=1)
        idle = {p: 0 if near[i] or multipliers[i] else idle.get(p, 0) + 1 for i, p in enumerate(watch.places)}
        keep = np.array([count < 5 for count in idle.values()] + [True] * (len(values) - len(idle)), bool)
        if not keep.all():
            watch = Watch(likelihood, tuple(p for p in watch.places if idle[p] < 5))
            values, slopes = values[keep], slopes[keep]
    return Summit(point, watch, metric)


def _futile(point: Point, heights: Sequence[float], known: Sequence[Summit]) -> bool:
    """Whether the climb is about to reach a known summit, or is far too slow to pass the highest."""
    for summit in known:
        if point.llf <= summit.point.llf and np.abs((point.z - summit.point.z) / point.scale).max() < 0.01:
            return True
    gap = max((summit.point.llf for summit in known), default=-np.inf) - point.llf
    return len(heights) > _PATIENCE and gap > 30 * (point.llf - heights[-_PATIENCE])


def _crawling(heights: Sequence[float], tolerance: float) -> bool:
    return len(heights) > _PATIENCE and heights[-1] - heights[-_PATIENCE] < 30 * tolerance


def promise(point: Point, watch: Watch, metric: Array) -> float:
    """What the best step that keeps the watched conditions would gain, by this curvature."""
    return _Step(point, metric, *watch.linearised(point), len(watch.places)).promise()


def outer_metric(likelihood: Likelihood, point: Point) -> Array:
    """The scores' sum of squares, with a ridge for when there are fewer clusters than parameters."""
    outer = point.outer if point.outer is not None else likelihood.at(point.z, outer=True).outer
    assert outer is not None
    basis, scale = likelihood.space.basis, point.scale
    metric = np.nan_to_num(basis.T @ outer @ basis)
    # At an edge one cluster's score can be astronomical, and no step would then seem worth taking.
    shrink = np.sqrt(np.minimum(1, 1e4 * likelihood.cells * (1 + abs(point.llf)) / (1 + np.diag(metric))))
    metric *= np.outer(shrink, shrink)
    result: Array = metric + np.diag(1e-3 * np.diag(metric) + 1e-2 / scale**2)
    return result


def restore(likelihood: Likelihood, z: Array) -> Point | None:
    """A valid point near z, by Gauss-Newton steps onto the broken conditions; None if there seems to be none."""
    watch = Watch(likelihood)
    for attempt in range(80):
        z = likelihood.space.nearest(likelihood.space.theta(z))
        point = likelihood.at(z)
        if np.isfinite(point.llf):
            return point
        watch = watch.adding(point.broken)
        values, slopes = watch.linearised(point)
        rows, norms = _unit_rows(slopes * point.scale)
        for margin in 0.02 * 0.8**attempt * np.array([1, 1e-2, 1e-6]):
            wanted = np.where(norms > 0, margin - np.nan_to_num(values) / (norms + (norms == 0)), -1)
            if (found := _least_distance(rows, wanted)) is not None:
                break
        if found is None or not found[0].any():
            return None
        z = z + point.scale * found[0] / max(1, 2 * float(np.linalg.norm(found[0])))
    return None


class _Step:
    """The quadratic model at a point, in scaled coordinates, under the linearised conditions."""

    def __init__(self, point: Point, metric: Array, values: Array, slopes: Array, watched: int) -> None:
        self.point, self.metric, self.watched = point, metric, watched
        self.scale = point.scale
        curvatures, self.axes = np.linalg.eigh(metric * np.outer(self.scale, self.scale))
        self.curvatures = np.maximum(curvatures, max(1e-14 * curvatures[-1], 1e-12))
        self.pull = self.axes.T @ (point.gradient * self.scale)
        self.rows, norms = _unit_rows(slopes * self.scale)
        self.norms = np.where(norms > 0, norms, np.inf)
        distance = np.maximum(values, 0) / self.norms
        self.floor = np.minimum(_MARGIN * (np.arange(len(values)) < watched) - distance, 0)
        self.damping = 0.0
        self._free = self._solve(self.floor)

    def _solve(self, floor: Array) -> tuple[Array, Array] | None:
        """The best move with rows @ move >= floor, and the conditions' multipliers."""
        root = np.sqrt(self.curvatures + self.damping)
        best, turned = self.pull / root, self.rows @ self.axes / root
        rows, norms = _unit_rows(turned)
        norms[norms == 0] = np.inf
        found = _least_distance(rows, (floor - turned @ best) / norms)
        if found is None:
            return None
        return self.scale * (self.axes @ ((best + found[0]) / root)), found[1] / norms / self.norms

    def gain(self, move: Array) -> float:
        return float(self.point.gradient @ move - move @ self.metric @ move / 2)

    def promise(self) -> float:
        return np.inf if self._free is None else abs(self.gain(self._free[0]))

    def within(self, radius: float) -> tuple[Array, Array]:
        """The best move no longer than about `radius`."""
        found = self._free
        for _ in range(60):
            length = np.inf if found is None else float(np.linalg.norm(found[0] / self.scale))
            if found is not None and length <= 1.2 * radius:
                return found
            # The move shrinks no faster than 1 / (its own curvature + damping).
            move = None if found is None else self.axes.T @ (found[0] / self.scale)
            own = 1.0 if move is None else length**2 / (move**2 / (self.curvatures + self.damping)).sum()
            self.damping = max(1.5 * self.damping, self.damping + own * (min(length / radius, 1e4) - 1))
            found = self._solve(self.floor)
        return np.zeros_like(self.scale), np.zeros(len(self.floor))

    def corrected(self, move: Array, watch: Watch) -> Array | None:
        """The move, bent back inside the watched conditions where their curvature carries it out."""
        floor = self.floor.copy()
        for _ in range(6):
            values = watch.values((self.point.z + move)[:, None])[:, 0]
            if (values >= -ROUNDING / 2).all():
                return move
            out = np.flatnonzero(values < -ROUNDING / 2)
            floor[out] = self.rows[out] @ (move / self.scale) - 1.05 * values[out] / self.norms[out] + _MARGIN
            if not np.isfinite(values).all() or (found := self._solve(floor)) is None:
                return None
            move = found[0]
        return None


def _unit_rows(matrix: Array) -> tuple[Array, Array]:
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    return matrix / (norms + (norms == 0))[:, None], norms


def _least_distance(rows: Array, floor: Array) -> tuple[Array, Array] | None:
    """The shortest x with rows @ x >= floor and its multipliers, by Lawson and Hanson's reduction to NNLS."""
    size = floor.max(initial=0)
    if size <= 0:
        return np.zeros(rows.shape[1]), np.zeros(len(rows))
    system = np.vstack([rows.T, np.maximum(floor / size, -1e8)])
    target = np.append(np.zeros(rows.shape[1]), 1)
    try:
        weights = optimize.nnls(system, target, maxiter=30 * len(rows) + 100)[0]
    except (RuntimeError, ValueError):
        return None
    residual = system @ weights - target
    if residual[-1] > -1e-13:
        return None
    return -size * residual[:-1] / residual[-1], -size * weights / residual[-1]


def _updated(metric: Array, move: Array, change: Array, *, rescale: bool) -> Array:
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
