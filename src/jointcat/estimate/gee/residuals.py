"""Each response as f - 1 uncorrelated residuals of variance 1, and their derivatives.

A unit's `contrasts` (f - 1, f, q, n) are scores for its levels that have mean 0 and are orthonormal under its
margins. The residual is the score of the level seen; with two levels it is Pearson's.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from jointcat.arrays import Array, tails
from jointcat.data.clusters import Block
from jointcat.model.margins import Margins

_TINY = 1e-150
"""The least probability: products of two must not underflow."""

Contrasts = Callable[[Array], Array]


def sequential(mu: Array) -> Array:
    """Each level against all those above it. These keep their digits however rare a level is."""
    contrasts = np.zeros((len(mu) - 1, *mu.shape))
    above = mu[-1]
    for a in reversed(range(len(mu) - 1)):
        rest = above + mu[a]
        contrasts[a, a] = np.sqrt(above / (mu[a] * rest))
        contrasts[a, a + 1 :] = contrasts[a, a] * (-mu[a] / above)
        above = rest
    return contrasts


def ranked(mu: Array) -> Array:
    """Contrasts whose first is the standardised mid-rank, P(Y < a) - P(Y > a)."""
    contrasts = sequential(mu)
    rank, (below, above) = np.zeros_like(mu), tails(mu)
    rank[1:] += below
    rank[:-1] -= above
    rank /= np.sqrt((mu * rank**2).sum(0))
    # A Householder reflection. The rank falls with every sequential contrast, so `axis` is never short.
    axis = np.einsum("caqn,aqn->cqn", contrasts, mu * rank)
    axis[0] -= 1
    contrasts -= (2 * axis / (axis**2).sum(0))[:, None] * np.einsum("cqn,caqn->aqn", axis, contrasts)
    return contrasts


def rotated(frequencies: Array, mu: Array) -> Array:
    """Contrasts that favour no order: those at the overall `frequencies`, turned the shortest way to mu."""
    home, root = np.sqrt(frequencies / frequencies.sum()), np.sqrt(mu)
    basis = null_space(home[None]).T
    turn = np.tensordot(basis, root, 1) / (1 + np.tensordot(home, root, 1))
    result: Array = (basis[..., None, None] - turn[:, None] * (root + home[:, None, None])) / root
    return result


@dataclass(frozen=True)
class Residuals:
    """One block at given coefficients. Contrasts and residuals carry the root of each unit's count."""

    margins: Margins
    block: Block
    mu: Array
    contrasts: Array
    values: Array
    """(f - 1, q, n)"""
    _vjp: Callable[[Array], Array]

    @classmethod
    def at(
        cls, margins: Margins, theta: Array, block: Block, kind: Contrasts, everyone: Array | None = None
    ) -> "Residuals":
        """The residuals of a block that has no unit without a response.

        Where the margins are those of the susceptible, `everyone` holds those of the population.
        """
        mu, own_vjp = margins.probabilities(margins.predictors(theta[:, None], block))
        vjp = own_vjp
        if everyone is not None:
            share, mu = everyone[1:].sum(0) / np.maximum(mu[1:].sum(0), _TINY), everyone

            def vjp(by_mu: Array) -> Array:
                return own_vjp(share * by_mu)

        mu = np.maximum(mu, _TINY)
        contrasts = kind(mu)
        if "count" in block.columns or block.row[-1].min() < 0:
            contrasts *= np.sqrt(block.count)
        return cls(margins, block, mu, contrasts, _at_response(contrasts, block), vjp)

    @property
    def quasi_likelihood(self) -> float:
        """The log-likelihood that the block would have if its units were independent."""
        seen = _at_response(self.mu[None], self.block)[0]
        return float((np.log(seen) * self.block.count).sum(0) @ self.block.weight)

    def system(self, extra: Array | None = None) -> Array:
        """(size + m + 1, f - 1, q, n): each contrast's mean differentiated by theta, and last the residuals.

        Between them stand the derivatives along any `extra` moves (m, f - 1, q, n) of the predictors.
        """
        margins, x = self.margins, self.block.designs["margins"]
        by_eta = np.stack([self._vjp(contrast) for contrast in self.contrasts], axis=1)
        system = np.empty((margins.size + (0 if extra is None else len(extra)) + 1, *self.values.shape))
        r, own = margins.specific, margins.specific * margins.cuts
        np.multiply(x[:r, None, None], by_eta, out=system[:own].reshape(r, *by_eta.shape))
        np.multiply(x[r:, None], np.tensordot(margins.slopes, by_eta, 1), out=system[own : margins.size])
        if extra is not None:
            system[margins.size : -1] = np.einsum("maqn,acqn->mcqn", extra, by_eta)
        system[-1] = self.values
        return system


def _at_response(by_level: Array, block: Block) -> Array:
    """(m, q, n) from (m, f, q, n)."""
    cells = block.y.size
    index = block.y.ravel().astype(np.intp) * cells + np.arange(cells)
    return by_level.reshape(len(by_level), -1).take(index, axis=1).reshape(-1, *block.y.shape)
