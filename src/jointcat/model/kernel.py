"""What the kernel of a structure computes: the joint distribution of a cluster, from arrays alone.

Shapes throughout: f levels, q units, n clusters. `mu` is (f, q, n); padding has all its mass at level 0.
`seen` is (f, q, n), true for the levels that each unit may take, which form a run. A parameter's values are
(k, 1 or q, 1 or n). A `vjp` is a vector-Jacobian product: it carries a derivative by a function's result back
to the derivatives by its arguments.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from jointcat.arrays import Array, running_sums
from jointcat.data.clusters import Block
from jointcat.errors import LimitError

Values = dict[str, Array]

TINY = 1e-100
"""Stands in for a zero factor, so that the derivative by that factor survives division by it."""
MAX_ENUMERATED = 14


class Density(NamedTuple):
    """What `Kernel.density` returns.

    Attributes
    ----------
    logp : ndarray
        (n,) each cluster's log-probability.
    by_mu : ndarray
        (f, q, n) its derivatives by the margins.
    by_values : dict of ndarray
        (k, 1 or q, n) its derivatives by the values of each slot.
    """

    logp: Array
    by_mu: Array
    by_values: Values


class Condition(NamedTuple):
    """Quantities that a valid distribution keeps at 0 or above.

    Attributes
    ----------
    value : ndarray
        (..., 1 or q, 1 or n) the quantities.
    describe : callable
        From the leading indices of one of them to what it means for it to be 0, in words.
    """

    value: Array
    describe: Callable[[tuple[int, ...]], str]


class Kernel(ABC):
    """The joint distribution of a cluster, given its margins and the values of a structure's parameters.

    A subclass needs only `density`. The other methods follow from it, at more cost than a formula of their own.
    Arrays have f levels, q units and n clusters, in that order.

    Attributes
    ----------
    width : float
        Memory per unit, against that of independence. Wide kernels get smaller blocks.
    nodes : float
        How many times over a quadrature multiplies the work.
    error : float
        The numerical error of one cluster's log-probability, where it is more than rounding.
    composite : bool
        True where `density` is a pairwise likelihood.
    on_predictor : bool
        True for a kernel that works on the linear predictors (f - 1, q, n). It finds them in
        ``values["predictor"]``, and gives its derivative by them under that name in `Density.by_values`.
    """

    width: float = 1
    nodes: float = 1
    error: float = 0
    composite: bool = False
    on_predictor: bool = False
    _takes_counts: bool = False
    """Whether units are exchangeable, and `density` and `conditions` read a block's column "count" of equal ones."""

    @abstractmethod
    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        """Compute each cluster's term of the log-likelihood.

        Parameters
        ----------
        mu : ndarray
            (f, q, n) each unit's margins. Padding has all its mass at level 0.
        values : dict of ndarray
            (k, 1 or q, 1 or n) the values of each slot.
        seen : ndarray
            (f, q, n) true for the levels that each unit may take: one at a response, all where it is missing.
        block : Block
            Which units are padding, and their codes, groups and times.

        Returns
        -------
        Density
            The log-probabilities (n,), and their derivatives by `mu` and by each slot's values (k, 1 or q, n).
        """

    def log_probability(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        """Compute the log-probability that every unit takes a level in `seen`.

        Parameters
        ----------
        mu, values, seen, block
            As in `density`.

        Returns
        -------
        ndarray
            (n,)
        """
        return self.density(mu, values, seen, block).logp

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        """Draw the responses of each cluster.

        Parameters
        ----------
        mu, values, block
            As in `density`.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ndarray
            (q, n) the levels' codes.
        """
        level = np.arange(len(mu))[:, None]
        seen = block.present | (level[..., None] == 0)
        for k in range(mu.shape[1]):
            logs = []
            for a in range(len(mu)):
                seen[:, k] = level == a * block.present[k]
                logs.append(self.log_probability(mu, values, seen, block))
            seen[:, k] = level == pick(special.softmax(logs, axis=0), rng) * block.present[k]
        result: Array = seen.argmax(0)
        return result

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        """Compute the distribution of the number of units at a level or above.

        Parameters
        ----------
        mu, values, block
            As in `density`.
        level : int
            The code of a level above the lowest.

        Returns
        -------
        ndarray
            (q + 1, n)
        """
        seen = block.present | (np.arange(len(mu))[:, None, None] == 0)
        return self.counts_among(mu, values, seen, block, level, block.present)

    def counts_among(
        self, mu: Array, values: Values, seen: Array, block: Block, level: int, counted: Array
    ) -> Array:
        """Compute `counts` for some of the units, given what is seen of the others.

        Parameters
        ----------
        mu, values, seen, block, level
            As in `density` and `counts`.
        counted : ndarray
            (q, n) true at the units that are counted.

        Returns
        -------
        ndarray
            (q + 1, n)
        """
        size = counted.sum(0)
        if size.max() > MAX_ENUMERATED:
            raise LimitError(
                f"This count lists every pattern of its units, and takes {MAX_ENUMERATED} at most, not "
                f"{size.max()}. Count all the units of a chain with none skipped or given, or use simulate()."
            )
        above, place = np.arange(len(mu))[:, None, None] >= level, np.cumsum(counted, axis=0)
        logs = np.full((len(counted) + 1, len(size)), -np.inf)
        for pattern in product([False, True], repeat=size.max()):
            affected = np.array([False, *pattern])[place] & counted
            logp = self.log_probability(mu, values, np.where(counted, above == affected, seen), block)
            # A smaller cluster would meet each of its patterns several times.
            own = affected.sum(0) == sum(pattern)
            logs[sum(pattern), own] = np.logaddexp(logs[sum(pattern), own], logp[own])
        result: Array = special.softmax(logs, axis=0)
        return result

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        """List what validity asks, besides the parameters' own limits.

        Parameters
        ----------
        mu, values, block
            As in `density`.

        Returns
        -------
        list of Condition
            Quantities that a valid distribution keeps at 0 or above.
        """
        return []

    def class_margins(self, mu: Array, values: Values) -> dict[str, tuple[Array, Array]]:
        """Describe the latent classes, if there are any.

        Parameters
        ----------
        mu, values
            As in `density`.

        Returns
        -------
        dict
            For each class by name, its share (1 or n,) and its margins (f, q, n).
        """
        return {}

    def class_log_joint(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        """Compute log P(class, seen).

        Parameters
        ----------
        mu, values, seen, block
            As in `density`.

        Returns
        -------
        ndarray
            (classes, n) in the order of `class_margins`; one row if there is no class.
        """
        return self.log_probability(mu, values, seen, block)[None]

    def _coupling(
        self, mu: Array, values: Values, seen: Array, block: Block
    ) -> tuple[Array, list[Array]] | None:
        """The derivative by mu, and a few like arrays whose squares sum to the second derivatives between units."""
        return None


def pick(probabilities: Array, rng: np.random.Generator) -> Array:
    """A random index along the first axis, in proportion to the probabilities."""
    running = running_sums(np.maximum(probabilities, 0))
    result: Array = (running[:-1] <= rng.random(running.shape[1:]) * running[-1]).sum(0)
    return result
