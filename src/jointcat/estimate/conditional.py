"""The conditional likelihood of a logistic regression, given each cluster's number of events.

Its denominator is an elementary symmetric polynomial, built unit by unit (Gail, Lubin and Rubinstein 1981). Ordered
levels add that likelihood over every cut (Baetschmann, Staub and Winkelmann 2015).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Blocks
from jointcat.errors import LimitError

_NEVER = -1e30
"""The log of 0, as a number that differences leave finite."""
_CELLS, _MOST_CELLS, _MOST_WORK = 2**19, 4e7, 3e8
_MOST_STEPS = 100


class Sets(NamedTuple):
    """n clusters at one cut, each with some events and some units without."""

    cluster: Array
    """(n,) their places among the distinct clusters."""
    x: Array
    """(p, q, n)"""
    offset: Array
    """(q, n), and `_NEVER` at padding."""
    event: Array
    """(q, n)"""


class Terms(NamedTuple):
    """Each distinct cluster's part of the likelihood."""

    logp: Array
    scores: Array
    """(n, p)"""
    information: Array
    """(n, p, p)"""


def discordant_sets(blocks: Blocks, levels: int) -> Iterator[Sets]:
    """The clusters that say something, at each cut, in pieces that fit the cache."""
    start, work = 0, 0.0
    for block in blocks:
        x, size = block.designs["margins"], block.present.sum(0)
        for cut in range(1, levels):
            above = (block.y >= cut) & block.present
            count = above.sum(0)
            # Counting the rarer outcome, with the signs turned, halves the longest recursion.
            sign, fewer = np.where(2 * count > size, -1, 1), np.minimum(count, size - count)
            event = np.where(sign > 0, above, block.present & ~above)
            offset = np.where(block.present, sign * (0 if block.offset is None else block.offset), _NEVER)
            index = np.flatnonzero(fewer)[np.argsort(fewer[fewer > 0], kind="stable")]
            cells = len(x) * (len(event) * int(fewer.max()) + len(x))
            work += cells * len(index)
            if cells > _MOST_CELLS or work > _MOST_WORK:
                raise LimitError(
                    f"The conditional likelihood is too costly for {len(x)} coefficients in clusters of {len(event):,} "
                    "responses. With hundreds in each cluster, a term C(cluster) in gee() is as good; give it "
                    "covariance='model'."
                )
            step = max(1, _CELLS // cells)
            for own in (index[i : i + step] for i in range(0, len(index), step)):
                yield Sets(start + own, x[..., own] * sign[own], offset[:, own], event[:, own])
        start += len(size)


def set_terms(sets: Sets, theta: Array) -> Terms:
    """The state after each unit is the number of events so far, with the mean sum of their columns."""
    (p, q, n), count = sets.x.shape, sets.event.sum(0)
    eta, most, each = np.tensordot(theta, sets.x, 1) + sets.offset, int(count.max()), np.arange(n)
    total, mean = np.full((most + 1, n), _NEVER), np.zeros((p, most + 1, n))
    total[0] = 0
    taken, gap = np.empty((q, most, n)), np.empty((p, q, most, n))
    for k in range(q):
        with_unit = total[:-1] + eta[k]
        total[1:] = np.logaddexp(total[1:], with_unit)
        taken[k] = np.exp(with_unit - total[1:])
        gap[:, k] = mean[:, :-1] + sets.x[:, k, None] - mean[:, 1:]
        mean[:, 1:] += taken[k] * gap[:, k]
    # By the law of total variance, each state adds its own choice's variance, times the chance of passing it.
    passing = np.zeros((most + 1, n))
    passing[count, each] = 1
    for k in reversed(range(q)):
        moving = passing[1:] * taken[k]
        gap[:, k] *= np.sqrt(moving * (1 - taken[k]))
        passing[1:] -= moving
        passing[:-1] += moving
    root = np.ascontiguousarray(gap.reshape(p, -1, n).transpose(2, 0, 1))
    scores = (sets.x * sets.event).sum(1) - mean[:, count, each]
    return Terms((eta * sets.event).sum(0) - total[count, each], scores.T, root @ root.mT)


def maximise_conditional(blocks: Blocks, levels: int) -> tuple[Array, Terms, float]:
    """The coefficients, the clusters' terms there, and what a further Newton step would gain."""
    pieces, weight = list(discordant_sets(blocks, levels)), np.concatenate([block.weight for block in blocks])
    n, p = len(weight), len(blocks[0].designs["margins"])

    def terms_at(theta: Array) -> Terms:
        whole = Terms(np.zeros(n), np.zeros((n, p)), np.zeros((n, p, p)))
        for sets in pieces:
            for total, part in zip(whole, set_terms(sets, theta), strict=True):
                total[sets.cluster] += part
        return whole

    theta, share = np.zeros(p), 1.0
    terms = terms_at(theta)
    for _ in range(_MOST_STEPS):
        gradient, information = weight @ terms.scores, np.tensordot(weight, terms.information, 1)
        step = np.linalg.solve(information + tol.ROUNDING * np.eye(p), gradient)
        gain = float(gradient @ step) / 2
        if gain < tol.EXHAUSTED:
            break
        trial = terms_at(theta + share * step)
        if weight @ (trial.logp - terms.logp) > -tol.NEGLIGIBLE:
            theta, terms, share = theta + share * step, trial, 1.0
        else:
            share /= 2
    return theta, terms, gain
