"""G2 and X2 of the table of profiles, found from the profiles that occur."""

from typing import NamedTuple

import numpy as np
from scipy import special

from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks, row_hashes
from jointcat.inference.record import Record

MAX_CELLS = 2**20


class Goodness(NamedTuple):
    """A stratum holds the clusters with the same covariates and the same units answered."""

    g2: float
    x2: float
    free_cells: int
    """The cells, less one for each stratum."""
    dense: bool
    """Cochran's rule: four cells in five expect 5 clusters or more, and none expects less than 1."""


def goodness(fit: Record, blocks: Blocks) -> Goodness | None:
    """None where there is no table to speak of: most clusters are alone in their stratum, or cells are legion."""
    f, named = fit.model.shape.f, fit.study.units is not None
    if (fit.model.kernel.composite and fit.model.shape.largest > 2) or fit.study.needs.dropout:
        return None
    # Counts of profiles need whole frequencies, and units that can be lined up.
    if fit.study.sampling or fit.study.spec.group or fit.study.follows_time:
        return None
    if named and f ** max(int(block.observed.sum(0).max()) for block in blocks) > MAX_CELLS:
        return None
    pieces = fit.model.sized(blocks)
    scales = f - fit.lacks.sum(1)
    parts = zip(*(_cells(block, scales[block.unit * named], named) for block in pieces), strict=True)
    stratum, cell, log_orders, log_cells = map(np.concatenate, parts)
    weight = np.concatenate([block.weight for block in pieces])
    _, strata, stratum = np.unique(stratum, return_index=True, return_inverse=True)
    if weight.sum() < 2 * len(strata) or log_cells.max() > np.log(MAX_CELLS + 0.5):
        return None
    logp = [fit.model.at(fit.theta, block).log_probability(block.evidence(f)) for block in pieces]
    _, first, cell = np.unique(cell, return_index=True, return_inverse=True)
    seen, size = np.bincount(cell, weight), np.bincount(stratum, weight)[stratum[first]]
    expected = size * np.exp(np.maximum(np.concatenate(logp) + log_orders, -600))[first]
    count = int(np.exp(log_cells[strata]).round().sum())
    # The cells that nobody is in expect what the others leave, and are taken to expect under 5 each.
    unseen = max(seen.sum() - expected.sum(), 0.0)
    dense = (expected >= 5).sum() >= 0.8 * count and expected.min() >= 1 and unseen >= count - len(seen)
    g2, x2 = 2 * seen @ np.log(seen / expected), ((seen - expected) ** 2 / expected).sum() + unseen
    return Goodness(max(float(g2), 0.0), float(x2), count - len(strata), bool(dense))


def _cells(block: Block, f: Array, named: bool) -> tuple[Array, Array, Array, Array]:
    """Each cluster's stratum and cell as hashes, and the logs of its cell's profiles and its stratum's cells.

    `f` (q, n) counts each unit's levels. Unnamed units with equal covariates cannot be told apart, so a cell joins
    all the orders of their responses.
    """
    fields = [block.observed, block.unit * named, *(c for design in block.designs.values() for c in design)]
    fields += block.columns.values()
    kind = row_hashes([np.round(field + 0.0, 9).ravel() for field in fields])
    answer = row_hashes([kind >> 32, kind & 2**32 - 1, block.y.ravel()])
    kind, answer = (own.reshape(block.y.shape) * block.present for own in (kind, answer))
    alike, same = _ranks(kind), _ranks(answer)
    log_orders = special.xlogy(block.observed, alike / same).sum(0)
    log_cells = special.xlogy(block.observed, (alike + f - 1) / alike).sum(0)
    return kind.sum(0), answer.sum(0), log_orders, log_cells


def _ranks(keys: Array) -> Array:
    """(q, n) 1, 2, ... along the equal keys of each cluster, so that their product is a factorial."""
    order = np.argsort(keys, axis=0)
    ordered, position = np.take_along_axis(keys, order, 0), np.arange(len(keys))[:, None]
    first = np.maximum.accumulate(np.where(ordered != np.roll(ordered, 1, 0), position, 0), axis=0)
    ranks = np.empty(keys.shape, int)
    np.put_along_axis(ranks, order, position - first + 1, 0)
    return ranks
