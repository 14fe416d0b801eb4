"""Intervals and tests under Firth's penalty, from the penalised profile (Heinze and Schemper 2002).

A smooth function's limits are its extremes over the coefficients whose deviance is below a cut-off (Cox and Hinkley
1974). The likelihood is that of independent responses. It is centred on the fit's own estimate, and its
deviance is rescaled by the ratio of the fit's variance to the profile's, as in Rao and Scott's (1984) correction.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import BLOCK_CELLS, Blocks, singletons
from jointcat.estimate.firth import firth, independent_information
from jointcat.inference.uncertainty import Uncertainty, quantile
from jointcat.model.joint import Model
from jointcat.threads import one_blas_thread

Curve = Callable[[Array], tuple[float, Array]]
"""A smooth function's value and gradient."""
_FAR = 1e4
"""In standard errors, as good as infinite."""
_NEAR = 3e-3
"""In standard errors. One linear step from this near leaves about its square."""
_SPRING = 4.0
"""Its stiffness, against the likelihood's at the top. Any gives the same profile."""
_LEAP = 4.0
"""A function that moves so many times further than the spring's anchor has leapt."""
_FIRST = 4.0
"""In standard errors, the furthest that a path's first point is."""
_MOST_STEPS = 40


@dataclass(frozen=True)
class PenalisedProfile:
    """The penalised likelihood, in coordinates z that are 0 at its maximum and count standard errors."""

    fall: Curve
    """Half the deviance at z."""
    theta: Array
    """The fit's own."""
    moves: Array
    """(size, k) of theta, for each coordinate."""
    covariance: Array
    """That of theta for which the deviance would need no rescaling."""
    known: dict[tuple[float, ...], list[float]] = field(default_factory=dict)
    """The results of `linear`, which summaries and tables ask for many times."""

    @classmethod
    @one_blas_thread()
    def of(
        cls,
        model: Model,
        blocks: Blocks,
        theta: Array,
        uncertainty: Uncertainty,
        *,
        own: bool,
        scale: float = 1,
    ) -> Self:
        """Of a `model` with no association parameter, which may be a fit's `own` and trusted.

        Its coefficients are about `scale` times the fit's.
        """
        size = model.size
        basis = linalg.orth(uncertainty.free[:size], tol.NEGLIGIBLE)

        def root(at: Array) -> Array:
            sizes, axes = np.linalg.eigh(basis.T @ independent_information(model.margins, at, blocks) @ basis)
            return np.asarray(basis @ axes / np.sqrt(sizes))

        best = scale * theta[:size]
        axes = root(best)
        loss = partial(_loss, model, blocks, best, axes, 0)
        z = np.zeros(axes.shape[1])
        least, z = _descend(loss, z, loss(z), np.eye(len(z)), tol.ROUNDING)
        best = best + axes @ z
        axes = root(best)
        moves = np.pad(axes / scale, ((0, len(theta) - size), (0, 0)))
        fall = partial(_loss, model, blocks, best, axes, least)
        return cls(fall, theta, moves, uncertainty.covariance if own else moves @ moves.T)

    def linear(self, row: Array, se: float, df: float, alpha: float) -> list[float]:
        """The `limits` of row @ theta, against 0."""
        key = (alpha, *np.round([*row / se, np.log(se), df], 9))
        if key not in self.known:
            self.known[key] = self.limits(lambda theta: (float(row @ theta), row), se, df, alpha, 0)
        return self.known[key]

    @one_blas_thread()
    @np.errstate(all="ignore")
    def limits(self, curve: Curve, se: float, df: float, alpha: float, null: float | None) -> list[float]:
        """The interval of a function of theta that has this error, and the statistic for any `null` value."""
        value, gradient = curve(self.theta)
        unit = np.linalg.norm(gradient @ self.moves)
        ratio = se / np.sqrt(gradient @ self.covariance @ gradient)
        cut_off, ends, statistic = float(quantile(alpha, df)) * ratio, [], np.nan if null is None else 0.0

        def rise(side: int, z: Array) -> tuple[float, Array]:
            here, slopes = curve(self.theta + self.moves @ z)
            return side * (here - value) / unit, side * slopes @ self.moves / unit

        for side in (-1, 1):
            path = _Path(self.fall, partial(rise, side), side * gradient @ self.moves / unit)
            ends.append(value + side * unit * path.rise_at(cut_off))
            if null is not None and side * (null - value) > tol.NEGLIGIBLE * unit:
                statistic = -side * path.root_at(abs(null - value) / unit) / ratio
        return [*ends, statistic]


class _Point(NamedTuple):
    """A point of a profile."""

    z: Array
    rise: float
    root: float
    """Of the deviance."""
    slope: float
    """Of half the deviance, by the rise."""


class _Path:
    """The profile of a function as it rises from its best value, in standard errors.

    A spring pulls the function towards an anchor. Wherever it comes to rest, the likelihood is the highest for that
    value, and the spring's force is the profile's slope. That takes no constraint, whose steps can run wild.
    """

    def __init__(self, fall: Curve, rise: Curve, toward: Array) -> None:
        self.fall, self.rise, self.toward, self.spring = fall, rise, toward, _SPRING
        self.points = {0.0: _Point(0 * toward, 0, 0, 0)}
        self.inverse = np.eye(len(toward)) - np.outer(toward, toward) / (1 + 1 / _SPRING)

    def rise_at(self, root: float) -> float:
        """Where the root of the deviance is this; infinite if it never is."""

        def left(point: _Point) -> float:
            return (root - point.root) * point.root / max(point.slope, tol.UNDERFLOW)

        for point in self._towards("root", root):
            if abs(root - point.root) < _NEAR:
                return point.rise + left(point)
            if point.root < root and point.rise > _FAR:
                return np.inf
            if abs(root - point.root) * root < tol.SETTLED * point.slope:
                break  # the function is at the edge of its range
        return point.rise

    def root_at(self, rise: float) -> float:
        """The root of the deviance at this rise."""
        for point in self._towards("rise", rise):
            if abs(change := (rise - point.rise) * point.slope / max(point.root, tol.UNDERFLOW)) < _NEAR:
                return point.root + change
        return point.root

    def _towards(self, name: str, goal: float) -> Iterator[_Point]:
        """Points that close in on the goal, by secants of logarithms, and by halving where those leave the bracket."""
        for _ in range(_MOST_STEPS):
            known = {anchor: getattr(point, name) for anchor, point in self.points.items()}
            high = min((anchor for anchor in known if known[anchor] > goal), default=np.inf)
            low = max(anchor for anchor in known if anchor < high)
            if high < np.inf and self.points[high].rise - self.points[low].rise > _LEAP * (high - low):
                self._stiffen(self.points[low], self.points[high])
                continue
            if high < low * (1 + tol.SETTLED):
                yield self.points[low]
                return
            gaps = [(np.log(anchor), np.log(goal / own)) for anchor, own in known.items() if own > 0]
            anchor = min(goal, _FIRST) * (1 + 1 / self.spring)
            if gaps:
                (here, gap), *rest = sorted(gaps, key=lambda pair: abs(pair[1]))
                slope = (rest[0][1] - gap) / (here - rest[0][0]) if rest else 1
                anchor = np.exp(here + np.clip(gap / max(slope, tol.SETTLED), -1, 1))
            if not low < anchor < high:
                anchor = (low + high) / 2 if high < np.inf else 3 * low
            self.points[anchor] = self._rest(anchor, self.points[low])
            yield self.points[anchor]

    def _stiffen(self, *kept: _Point) -> None:
        """A spring leaps over a part of the profile that bends down faster than its own energy bends up."""
        self.spring *= _LEAP**2
        self.points = {own.rise + own.slope / self.spring: own for own in (self.points[0], *kept)}

    def _rest(self, anchor: float, inner: _Point) -> _Point:
        """Under separation the path bends far from its tangent, so the search goes on from the points known."""
        near, *rest = sorted(self.points, key=lambda known: abs(known - anchor))
        z, way = self.points[near].z, self.toward / (1 + 1 / self.spring)
        way = (z - self.points[rest[0]].z) / (near - rest[0]) if rest else way
        found: dict[float, _Point] = {}

        def energy(z: Array) -> tuple[float, Array]:
            (fall, by_fall), (rise, by_rise) = self.fall(z), self.rise(z)
            force = self.spring * (anchor - rise)
            value, gradient = fall + force**2 / self.spring / 2, by_fall - force * by_rise
            if not np.isfinite(value + gradient.sum()):
                return np.inf, 0 * z
            found[value] = _Point(z, rise, np.sqrt(2 * max(fall, 0)), force)
            return value, gradient

        start = z + way * (anchor - near)
        if not (first := energy(start))[0] <= (inner.root**2 + self.spring * (anchor - inner.rise) ** 2) / 2:
            start, first = inner.z, energy(inner.z)
        return found[_descend(energy, start, first, self.inverse, _NEAR**2)[0]]


def _descend(
    function: Curve, z: Array, first: tuple[float, Array], inverse: Array, enough: float
) -> tuple[float, Array]:
    """The least value and its place, by BFGS. It updates the `inverse` Hessian, for the next search to start from.

    SciPy's line search spends some fifty evaluations on finding that only rounding is left.
    """
    value, gradient = first
    for _ in range(10 * _MOST_STEPS):
        step = -inverse @ gradient
        while -gradient @ step > enough:
            lower, slopes = function(z + step)
            if lower < value + 0.1 * gradient @ step:
                break
            step = step / 3
        else:
            break
        change, z, value, gradient = slopes - gradient, z + step, lower, slopes
        if (bend := change @ step) > 0:
            inverse -= np.outer(step, change @ inverse) / bend
            inverse += np.outer(step - inverse @ change, step) / bend
        else:
            inverse *= 2
    return value, z


def single_responses(blocks: Blocks) -> Blocks:
    """The distinct responses, each as a cluster, which is all that a likelihood of independence needs."""
    rows, weight = [], []
    for block in blocks:
        offset = np.zeros(block.y.shape) if block.offset is None else block.offset
        rows.append(np.concatenate([[block.y, offset], block.designs["margins"]])[:, block.observed].T)
        weight.append((block.count * block.weight)[block.observed])
    distinct, code = np.unique(np.vstack(rows), axis=0, return_inverse=True)
    block = singletons({"margins": distinct[:, 2:]}, distinct[:, 1])
    y, total = distinct[None, :, 0].astype(np.int8), np.bincount(code, np.concatenate(weight))
    return tuple(replace(block, y=y, weight=total).split(BLOCK_CELLS))


@np.errstate(all="ignore")
def _loss(
    model: Model, blocks: Blocks, origin: Array, axes: Array, least: float, z: Array
) -> tuple[float, Array]:
    """Minus the penalised log-likelihood at origin + axes z, less its `least`. Infinite where it is not valid."""
    theta = origin + axes @ z
    value, gradient = 0.0, np.zeros(len(theta))
    for block in blocks:
        state = model.at(theta, block)
        # Where thresholds cross, the information overflows.
        if not state.mu.min() >= 0:
            return np.inf, 0 * z
        logp, scores = state.scores()
        value, gradient = value + logp @ block.weight, gradient + scores @ block.weight
    penalty, slopes = firth(model.margins, theta, blocks)
    value, gradient = value + penalty, gradient + slopes
    return (-value - least, -gradient @ axes) if np.isfinite(value + gradient.sum()) else (np.inf, 0 * z)
