"""Matched sets that share clusters, as eyes share a patient, and their design effects (Rao and Scott 1992)."""

from dataclasses import dataclass, replace
from typing import Self

from scipy import sparse

from jointcat import tolerances as tol
from jointcat.arrays import Array


@dataclass(frozen=True)
class Clusters:
    """G independent clusters that hold n distinct sets."""

    counts: sparse.csr_array
    """(G, n) how often each holds each set."""
    weight: Array
    """(G,) how often each occurs."""

    def among(self, kept: Array) -> Self:
        """The same clusters with only some of the distinct sets."""
        return replace(self, counts=self.counts[:, kept])

    def design_effect(self, influence: Array, counted: Array) -> tuple[float, float]:
        """How many times the clusters raise an estimate's variance, at least once, and its degrees of freedom.

        `influence` (n,) is how far each set moves the estimate, which rests on the sets that are `counted`.
        """
        size = self.counts @ counted.astype(float)
        share = size / (self.weight @ size)
        # Kish's effective number of clusters, which is smaller where a few hold most of the sets.
        df = max(1 / (self.weight @ share**2) - 1, 1)
        independent = (self.weight @ self.counts) @ influence**2
        if independent < tol.NO_SPREAD or share.max() == 1:
            # With no spread to learn from, a cluster's sets count as one.
            return float(self.weight @ (size * share)), df
        # A cluster pulls the estimate towards itself by its share, which shrinks its residual.
        clustered = self.weight @ ((self.counts @ influence) ** 2 / (1 - share))
        return max(float(clustered / independent), 1), df
