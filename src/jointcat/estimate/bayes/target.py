"""The posterior density in coordinates that have no edges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.errors import ModelError
from jointcat.estimate.bayes.polytope import Polytope
from jointcat.estimate.bayes.priors import Prior
from jointcat.estimate.bayes.region import Region
from jointcat.estimate.bayes.shrink import Shrink
from jointcat.estimate.bayes.slide import Slide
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
    """u fills the linear bounds, and each shrink in turn then brings it inside the conditions.

    Whatever the shrinks are, an invalid point has no density, and a valid one has exactly the posterior's.
    """

    region: Region
    prior: Prior
    blocks: Blocks
    shrinks: tuple[Shrink | Slide, ...] = ()

    @classmethod
    def of(
        cls, model: Model, blocks: Blocks, constraints: Sequence[str], priors: Mapping[str, Any] | None
    ) -> "Target":
        """The posterior of a model, as yet without shrinks."""
        if model.kernel.composite:
            raise ModelError(
                f"{model.association.code} has a pairwise likelihood, which gives no posterior. "
                "Use gaussian, odds-ratio or M."
            )
        space = Space.of(model, constraints)
        if not space.size:
            raise ModelError("The constraints fix every parameter, so there is nothing to sample.")
        prior = Prior.of(model, blocks, space, priors)
        return cls(Region(model, blocks, space, Polytope(model, space, prior)), prior, model.sized(blocks))

    def at(self, u: Array) -> Value:
        """The density at u."""
        nothing = Value(-np.inf, np.zeros(len(u)), u, -np.inf)
        z, log_jacobian, pull = self.region.polytope.fill(u)
        pulls = [pull]
        for shrink in self.shrinks if log_jacobian > -np.inf else ():
            z, more, pull = shrink.apply(z)
            log_jacobian += more
            pulls.append(pull)
        if not log_jacobian > -np.inf:
            return nothing
        logp, gradient, _, llf = self.density(z)
        for pull in reversed(pulls):
            gradient = pull(gradient)
        logp += log_jacobian
        return Value(logp, gradient, z, llf) if np.isfinite(logp + gradient @ gradient) else nothing

    def density(self, z: Array) -> Value:
        """The density of free coefficients that lie within the linear bounds."""
        model, space = self.region.model, self.region.space
        theta, llf = space.theta(z), 0.0
        log_prior, gradient = self.prior.at(theta)
        for block in self.blocks:
            state = model.at(theta, block)
            if not all((condition.value >= 0).all() for condition in state.conditions()):
                return Value(-np.inf, np.zeros(len(z)), z, -np.inf)
            logp, scores = state.scores()
            llf += float(logp @ block.weight)
            gradient += scores @ block.weight
        return Value(llf + log_prior, gradient @ space.basis, z, llf)

    def locate(self, z: Array) -> Array | None:
        """The u of a valid z; None if the shrinks cannot reach it."""
        for shrink in reversed(self.shrinks):
            if (before := shrink.undo(z)) is None:
                return None
            z = before
        return self.region.polytope.locate(z)
