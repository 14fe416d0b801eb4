"""The mixture of products: P(y) = sum_c w_c prod_k p_ck(y_k), with p_ck(a) = mu_k(a) s_c(a) above level 0.

The weights w are (C, 1 or n) and the multipliers s are (C, f - 1, 1 or q, 1 or n). A class's probabilities
may be negative, as they are at some quadrature nodes of B and D; only the sum has to be a probability.
"""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.model.kernel import TINY, Density, Kernel, Values, pick

Vjp = Callable[[Array, Array], Values]
"""From the derivatives by log w (C, n) and by s (C, f - 1, 1 or q, n) to those by the parameters."""


class Mixture(Kernel):
    """A kernel that is given by its classes."""

    @abstractmethod
    def classes(self, values: Values, q: int) -> tuple[Array, Array, Vjp]:
        """log w, s, and the way back to the parameters."""

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        log_weight, s, vjp = self.classes(values, mu.shape[1])
        sign = seen[1:].view(np.int8) - seen[0].view(np.int8)
        slope = mu[1:] * sign
        # As a change from independence, which keeps the digits of a rare level 0.
        factor = applied(s - 1, slope)
        factor += (mu * seen).sum(0)
        void, count = log_weight == np.log(TINY), block.columns.get("count")
        if factor.min() >= TINY:
            logp, share = combine(log_weight + log_product(factor, count), void)
        else:
            zero = np.abs(factor) < TINY
            factor[zero] = TINY
            negative = (factor < 0) & (True if count is None else count % 2 == 1)
            parity = np.where(np.logical_xor.reduce(negative, axis=1), -1, 1)
            logs = (np.log(np.abs(factor)) * (1 if count is None else count)).sum(1)
            logp, share = combine(log_weight + logs, void | zero.any(1), parity)
        by_factor = np.divide(share[:, None] * (1 if count is None else count), factor, out=factor)
        by_mu = np.zeros_like(mu)
        np.multiply(applied(s.swapaxes(0, 1), by_factor), sign, out=by_mu[1:])
        if s.shape[2] == 1:
            by_s = np.einsum("cqn,aqn->can", by_factor, slope)[:, :, None]
        else:
            by_s = by_factor[:, None] * slope
        return Density(logp, by_mu, vjp(share, by_s))

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        # Unit by unit from the conditional distribution, which also serves signed classes.
        log_weight, s, _ = self.classes(values, mu.shape[1])
        y: Array = np.empty(mu.shape[1:], int)
        weight = np.exp(log_weight)
        for k in range(len(y)):
            joint: Array = (
                weight[:, None] * scaled(mu[:, k, None], s[:, :, [min(k, s.shape[2] - 1)]])[:, :, 0]
            )
            y[k] = pick(joint.sum(0), rng)
            weight = joint[:, y[k], np.arange(y.shape[1])]
            weight /= weight.sum(0)
        return y

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        log_weight, s, _ = self.classes(values, mu.shape[1])
        affected = (s * mu[1:])[:, level - 1 :].sum(1)
        result: Array = (np.exp(log_weight)[:, None] * product_counts(affected)).sum(0)
        return result


def baseline(mu: Array, s: Array) -> Array:
    """(C, q, n) each class's probability of level 0; exactly mu(0) where s is 1."""
    result = applied(1 - s, mu[1:])
    result += mu[0]
    return result


def applied(s: Array, x: Array) -> Array:
    """(i, q, n) the sum over j of s (i, j, 1 or q, 1 or n) times x (j, q, n)."""
    if len(x) == 1:
        return np.asarray(s[:, 0] * x)
    if s[0, 0].size == 1:
        return np.asarray(np.dot(s[:, :, 0, 0], x.reshape(len(x), -1))).reshape(len(s), *x.shape[1:])
    return np.asarray(np.einsum("ijqn,jqn->iqn", s, x))


def scaled(mu: Array, s: Array) -> Array:
    """(C, f, q, n) each class's margins."""
    return np.concatenate([baseline(mu, s)[:, None], s * mu[1:]], axis=1)


def unscaled(by_p: Array, mu: Array, s: Array) -> tuple[Array, Array]:
    """From the derivative by `scaled(mu, s)` to those by mu and by s."""
    above = by_p[:, 1:] - by_p[:, :1]
    by_mu = np.zeros_like(mu)
    by_mu[1:] = (above * s).sum(0)
    return by_mu, above * mu[1:]


def combine(log_terms: Array, void: Array | None = None, sign: Array | int = 1) -> tuple[Array, Array]:
    """The log of the sum of terms (C, n), and each term's share of it.

    A `void` term holds TINY for a factor that is 0. It adds nothing, however small the other terms of a large
    cluster are, but keeps a share so that the derivative by that factor survives.
    """
    if void is None or not void.any():
        top = log_terms.max(0)
        terms = counted = sign * np.exp(log_terms - top)
    else:
        void = np.broadcast_to(void, log_terms.shape)
        void = void & ~void.all(0)
        top = np.where(void, -np.inf, log_terms).max(0)
        terms = sign * np.exp(np.minimum(log_terms - top, np.where(void, np.log(TINY) + 50, 0)))
        counted = terms * ~void
    total = np.maximum(counted.sum(0), TINY)
    return top + np.log(total), terms / total


def product_counts(p: Array) -> Array:
    """(..., q + 1, n) the number of events among independent units with probabilities (..., q, n)."""
    q = p.shape[-2]
    counts = np.zeros((*p.shape[:-2], q + 1, p.shape[-1]))
    counts[..., 0, :] = 1
    for k in range(q):
        moved = counts[..., : k + 1, :] * p[..., k, None, :]
        counts[..., : k + 1, :] -= moved
        counts[..., 1 : k + 2, :] += moved
    return counts


def log_product(factors: Array, count: Array | None = None) -> Array:
    """(..., n) the log of the product of positive factors (..., q, n), each to the power `count` (q, n).

    One logarithm serves where that is safe.
    """
    if count is not None:
        return np.asarray((count * np.log(factors)).sum(-2))
    with np.errstate(all="ignore"):
        product = np.multiply.reduce(factors, -2)
    safe = product.min(initial=1) > tol.SAFE_PRODUCT and product.max(initial=1) < 1e200
    return np.asarray(np.log(product) if safe else np.log(factors).sum(-2))


def product_density(mu: Array, seen: Array, count: Array | None = None) -> tuple[Array, Array]:
    """The log-probability (n,) of independent units that each occur `count` times, and its derivative by mu."""
    by_mu = seen.astype(float)
    factor = np.maximum(np.einsum("fqn,fqn->qn", mu, by_mu), tol.UNDERFLOW)
    by_mu *= (1 if count is None else count) / factor
    return log_product(factor, count), by_mu
