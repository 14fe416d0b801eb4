"""The likelihood of steps between states, summed over the states at missed visits by the forward-backward recursion."""

from dataclasses import dataclass

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.model.kernel import Density, Kernel, Values
from jointcat.model.kernels.mixture import product_density


@dataclass(frozen=True)
class SummedSteps(Kernel):
    """A response after m missed visits is followed by 1 + m L units: one step from the last state seen, and then
    at each visit one from each of the L levels that can be left.
    """

    absorbing: tuple[bool, ...]
    """For each level."""

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        missed = block.columns["missed"] * block.present
        direct = block.observed & (missed == 0)
        logp, by_mu = product_density(np.where(direct, mu, 1 / len(mu)), seen | ~direct)
        by_mu *= direct
        ends = np.array(self.absorbing)[:, None]
        living = np.flatnonzero(~ends)
        # With the longest gaps first, those that are still open at each visit are a leading slice.
        unit, cluster = np.nonzero(missed)
        order = np.argsort(-missed[unit, cluster], kind="stable")
        unit, cluster = unit[order], cluster[order]
        length = missed[unit, cluster]

        forward, steps = mu[:, unit + 1, cluster], []
        for visit in range(length.max(initial=0)):
            n = int((length > visit).sum())
            at = unit[:n] + 2 + visit * len(living) + np.arange(len(living))[:, None], cluster[:n]
            before, chances = forward[living, :n], mu[:, *at]
            forward[:, :n] = np.einsum("an,ban->bn", before, chances) + ends * forward[:, :n]
            steps.append((n, at, before, chances))
        reached = seen[:, unit, cluster]
        chance = np.maximum((forward * reached).sum(0), tol.UNDERFLOW)
        backward = reached / chance
        for n, at, before, chances in reversed(steps):
            by_mu[:, *at] = backward[:, None, :n] * before
            backward[living, :n] = np.einsum("bn,ban->an", backward[:, :n], chances)
        by_mu[:, unit + 1, cluster] = backward
        return Density(logp + np.bincount(cluster, np.log(chance), len(logp)), by_mu, {})
