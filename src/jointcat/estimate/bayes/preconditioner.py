"""A centre and axes in which the posterior is nearly a standard normal."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.estimate.bayes.target import Target


class Preconditioner(NamedTuple):
    """u = centre + axes @ x."""

    centre: Array
    axes: Array

    def scatter(self, spread: float, count: int, rng: np.random.Generator) -> Array:
        """(count, free) normal points around the centre."""
        result: Array = self.centre + spread * rng.standard_normal((count, len(self.centre))) @ self.axes.T
        return result


def inner_point(target: Target, optimum: Array, rng: np.random.Generator) -> Array:
    """The best of some valid z near the coefficients `optimum`, which may rest on an edge."""
    model, space, polytope = target.region.model, target.region.space, target.region.polytope
    flat = model.margins.flat(model.shape.frequencies)
    safe = [model.theta(margins, {}) for margins in (optimum[: model.margins.size], flat)]
    thetas = [
        optimum + step * (end - optimum) for end in safe for step in (0.003, 0.03, 0.3, 0.9, 0.99, 0.9999)
    ]
    points = np.array([polytope.locate(space.nearest(theta), tol.ERROR_STEP) for theta in thetas])
    # Constraints and priors can rule independence out, and then only a search finds the inside.
    for spread in (0, 0.01, 0.1, *[0.3, 1, 3] * 20):
        tries = [polytope.fill(u) for u in points + spread * rng.standard_normal(points.shape)]
        tries += [polytope.fill(points[-1] + spread * rng.standard_normal(space.size)) for _ in range(8)]
        densities = np.nan_to_num([target.density(z).logp + more for z, more, _ in tries], nan=-np.inf)
        if densities.max() > -1e300:
            return tries[int(densities.argmax())][0]
    raise ModelError(
        f"No valid distribution of {model.association.code} was found that the priors and the constraints "
        "allow. A ratio cannot exceed 1 / (the largest margin), thresholds cannot cross, and the top level's "
        "kappa is at most 1."
    )


def near_mode(target: Target, u: Array) -> Preconditioner:
    """Damped Newton steps from u. The curvature is taken across a standard deviation, which smooths kinks."""
    here, axes = target.at(u), 0.01 * np.eye(len(u))
    for step in range(30):
        hessian = np.array([_hessian_product(target, u, axis) @ axes for axis in axes.T])
        curvatures, turn = np.linalg.eigh((hessian + hessian.T) / 2)
        scale = np.clip(np.abs(curvatures), 0.01, 1e8) ** -0.5
        # No axis needs to be longer than a weak prior is wide.
        turn, lengths, _ = np.linalg.svd(axes @ turn * scale)
        axes = turn * np.minimum(lengths, 3)
        move, before = axes @ (here.gradient @ axes), here.logp
        for share in 0.4 ** np.arange(12):
            if (there := target.at(u + share * move)).logp > before:
                u, here = u + share * move, there
                break
        if here.logp - before < 0.05 and (scale.max() < 2 or step > 4):
            break
    return Preconditioner(u, axes)


def _hessian_product(target: Target, u: Array, axis: Array) -> Array:
    """The fall of the gradient along an axis; 0 where an edge leaves no room to see it."""
    for h in 0.2 ** np.arange(5):
        below, above = target.at(u - h * axis), target.at(u + h * axis)
        if below.logp + above.logp > -np.inf:
            result: Array = (below.gradient - above.gradient) / (2 * h)
            return result
    return np.zeros(len(u))


def is_nearly_normal(target: Target, scaling: Preconditioner, rng: np.random.Generator) -> bool:
    """Whether the gradient is close to a standard normal's, even at twice its spread."""
    for x in 2 * rng.standard_normal((20, len(scaling.centre))):
        error = target.at(scaling.centre + scaling.axes @ x).gradient @ scaling.axes + x
        if error @ error > 0.3 * (x @ x + 1):
            return False
    return True


def matched(scaling: Preconditioner, x: Array, gradients: Array) -> Preconditioner:
    """A better scaling from a trial run's draws and gradients (m, free), both in the old one.

    A normal's covariance is both that of its draws and the inverse of that of its gradients, so take the
    geometric mean of the two.
    """

    def power(matrix: Array, exponent: float) -> Array:
        values, vectors = np.linalg.eigh(matrix)
        result: Array = (vectors * values**exponent) @ vectors.T
        return result

    ridge = np.eye(x.shape[1]) * x.shape[1] / len(x) * 0.1
    draws, slopes = (np.atleast_2d(np.cov(values.T)) + ridge for values in (x, gradients))
    root, inverse = power(slopes, 0.5), power(slopes, -0.5)
    covariance = inverse @ power(root @ draws @ root, 0.5) @ inverse
    with suppress(np.linalg.LinAlgError):
        return Preconditioner(
            scaling.centre + scaling.axes @ x.mean(0), scaling.axes @ np.linalg.cholesky(covariance)
        )
    return scaling
