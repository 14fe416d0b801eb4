"""G2 and X2 of the table of profiles, found from the profiles that occur."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.results.regression import Regression

MAX_CELLS = 2**20


class Goodness(NamedTuple):
    """A stratum holds the clusters with the same covariates and the same units answered."""

    g2: float
    x2: float
    free_cells: int
    """The cells, less one for each stratum."""
    dense: bool
    """Cochran's rule: four cells in five expect 5 clusters or more, and none expects less than 1."""


def goodness(fit: Regression, blocks: Blocks) -> Goodness | None:
    """None where there is no table to speak of: most clusters are alone in their stratum, or cells are legion."""
    f, largest = fit.model.shape.f, fit.model.shape.largest
    if fit.study.units and max(block.observed.sum(0).max() for block in blocks) * np.log(f) > np.log(
        MAX_CELLS
    ):
        return None
    if (fit.model.kernel.composite and largest > 2) or fit.study.needs.dropout:
        return None
    pieces = fit.model.sized(blocks)
    table = pd.concat([_cells(block, f, fit.study.units is not None) for block in pieces], ignore_index=True)
    strata = table.groupby("stratum").agg(size=("weight", "sum"), log_cells=("log_cells", "first"))
    if strata["size"].sum() < 2 * len(strata) or strata["log_cells"].max() > np.log(MAX_CELLS):
        return None
    table["logp"] = table["log_orders"] + np.concatenate(
        [fit.model.at(fit.theta, block).log_probability(block.evidence(f)) for block in pieces]
    )
    cells = table.groupby(["stratum", "cell"]).agg(seen=("weight", "sum"), logp=("logp", "first"))
    seen, size = cells["seen"].to_numpy(), strata["size"][cells.index.get_level_values(0)].to_numpy()
    expected = size * np.exp(np.maximum(cells["logp"].to_numpy(), -600))
    count = int(np.exp(strata["log_cells"]).round().sum())
    # The cells that nobody is in expect what the others leave, and are taken to expect under 5 each.
    unseen = max(seen.sum() - expected.sum(), 0.0)
    dense = (expected >= 5).sum() >= 0.8 * count and expected.min() >= 1 and unseen >= count - len(seen)
    g2, x2 = 2 * seen @ np.log(seen / expected), ((seen - expected) ** 2 / expected).sum() + unseen
    return Goodness(max(float(g2), 0.0), float(x2), count - len(strata), bool(dense))


def _cells(block: Block, f: int, named: bool) -> pd.DataFrame:
    """Each cluster's stratum and cell as hashes.

    Unnamed units with equal covariates cannot be told apart, so a cell joins all the orders of their responses.
    """
    fields = [block.observed, block.unit * named, *(c for design in block.designs.values() for c in design)]
    fields += [] if block.offset is None else [block.offset]
    kind = _hashed([np.round(field + 0.0, 9) + 0.0 for field in fields]) * block.present
    answer = _hashed([kind, block.y]) * block.present
    alike, same = _ranks(kind), _ranks(answer)
    return pd.DataFrame(
        {
            "stratum": kind.sum(0),
            "cell": answer.sum(0),
            "weight": block.weight,
            "log_orders": special.xlogy(block.observed, alike).sum(0)
            - special.xlogy(block.observed, same).sum(0),
            "log_cells": special.xlogy(block.observed, (alike + f - 1) / alike).sum(0),
        }
    )


def _hashed(fields: list[Array]) -> Array:
    frame = pd.DataFrame(dict(enumerate(field.ravel() for field in fields)))
    # A second pass mixes the bits, so that sums of hashes do not collide.
    result: Array = pd.util.hash_array(pd.util.hash_pandas_object(frame, index=False).to_numpy())
    return result.reshape(fields[0].shape)


def _ranks(keys: Array) -> Array:
    """(q, n) 1, 2, ... along the equal keys of each cluster, so that their product is a factorial."""
    order = np.argsort(keys, axis=0)
    ordered, position = np.take_along_axis(keys, order, 0), np.arange(len(keys))[:, None]
    first = np.maximum.accumulate(np.where(ordered != np.roll(ordered, 1, 0), position, 0), axis=0)
    ranks = np.empty(keys.shape, int)
    np.put_along_axis(ranks, order, position - first + 1, 0)
    return ranks
