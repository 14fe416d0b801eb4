"""The posterior density in coordinates that have no edges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.errors import ModelError
from jointcat.estimate.bayes.interval_map import IntervalMap
from jointcat.estimate.bayes.polytope import Polytope
from jointcat.estimate.bayes.priors import Prior
from jointcat.estimate.bayes.radial_map import RadialMap
from jointcat.estimate.bayes.region import Region
from jointcat.estimate.likelihood.objective import Likelihood
from jointcat.estimate.likelihood.space import Space
from jointcat.model.joint import Model


class Value(NamedTuple):
    """The log-density at u and its gradient, with the coefficients z there and their log-likelihood."""

    logp: float
    gradient: Array
    z: Array
    llf: float


@dataclass(frozen=True)
class Target:
    """u fills the linear bounds, and each map in turn then brings it inside the conditions.

    Whatever the maps are, an invalid point has no density, and a valid one has exactly the posterior's.
    """

    region: Region
    prior: Prior
    likelihood: Likelihood
    maps: tuple[RadialMap | IntervalMap, ...] = ()

    @classmethod
    def of(
        cls, model: Model, blocks: Blocks, constraints: Sequence[str], priors: Mapping[str, Any] | None
    ) -> "Target":
        """The posterior of a model, as yet without maps."""
        if model.kernel.composite:
            raise ModelError(
                f"{model.association.code} has a pairwise likelihood, which gives no posterior. "
                "Use gaussian, odds-ratio or M."
            )
        space = Space.of(model, constraints)
        if not space.size:
            raise ModelError("The constraints fix every parameter, so there is nothing to sample.")
        prior = Prior.of(model, blocks, space, priors)
        return cls(
            Region(model, blocks, space, Polytope(model, space, prior)),
            prior,
            Likelihood(model, blocks, space, remembers=False),  # chains share it, in any order
        )

    def at(self, u: Array) -> Value:
        """The density at u."""
        nothing = Value(-np.inf, np.zeros(len(u)), u, -np.inf)
        z, log_jacobian, vjp = self.region.polytope.fill(u)
        vjps = [vjp]
        for step in self.maps:
            if not log_jacobian > -np.inf:
                break
            z, more, vjp = step.apply(z)
            log_jacobian += more
            vjps.append(vjp)
        if not log_jacobian > -np.inf:
            return nothing
        logp, gradient, _, llf = self.density(z)
        for vjp in reversed(vjps):
            gradient = vjp(gradient)
        logp += log_jacobian
        return Value(logp, gradient, z, llf) if np.isfinite(logp + gradient @ gradient) else nothing

    def density(self, z: Array) -> Value:
        """The density of free coefficients that lie within the linear bounds."""
        point, space = self.likelihood.at(z), self.region.space
        if point.llf == -np.inf:
            return Value(-np.inf, point.gradient, z, -np.inf)
        log_prior, gradient = self.prior.at(space.theta(z))
        return Value(point.llf + log_prior, point.gradient + gradient @ space.basis, z, point.llf)

    def locate(self, z: Array) -> Array | None:
        """The u of a valid z; None if the maps cannot reach it."""
        for step in reversed(self.maps):
            if (before := step.undo(z)) is None:
                return None
            z = before
        return self.region.polytope.locate(z)
