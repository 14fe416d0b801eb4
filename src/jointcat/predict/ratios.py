"""The dependence ratios that a fit of any family implies."""

from collections.abc import Sequence
from itertools import combinations, product
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.errors import DataError, LimitError, ModelError
from jointcat.predict.clusters import arranged
from jointcat.results.regression import Regression

MAX_RATIOS = 20_000
_MOST_SETS = 400


def dependence_ratios(
    fit: Regression, order: int | None, units: Sequence[Any] | None, new: Any, alpha: float
) -> pd.DataFrame:
    """sum_i P_i(levels) / sum_i prod_k mu_ik(level) over the clusters i that have the units."""
    study, f = fit.study, fit.model.shape.f
    order = 2 if order is None else order
    if not isinstance(order, int | np.integer) or order < 2:
        raise ModelError(f"A dependence ratio has an order of 2 or more, not {order!r}.")
    labels = fit.model.shape.positions
    chosen = list(range(len(labels)))
    if units is not None:
        if study.units is None:
            raise ModelError("units= needs a fit with unit=.")
        chosen = sorted(
            set(
                study.units.codes(
                    pd.Series(np.atleast_1d(np.array(units, object)), name=study.spec.unit)
                ).tolist()
            )
        )
    if order > len(chosen):
        raise ModelError(f"A ratio of order {order} needs as many units, and there are {len(chosen)}.")
    if (comb(len(chosen), order) if study.units else 1) * (f - 1) ** order > MAX_RATIOS:
        raise LimitError(
            f"That is over the limit of {MAX_RATIOS:,} ratios. Choose fewer units with units=[...]."
        )

    blocks = study.blocks if new is None else arranged(fit, new).clusters.blocks
    cells = np.array(list(product(range(1, f), repeat=order)))
    tables = []
    for members in combinations(chosen, order) if study.units else [tuple(range(order))]:
        sets = [members] if study.units else _any_units(max(len(block.y) for block in blocks), order)
        if parts := [part for one in sets for part in restricted(fit, blocks, one, cells)]:
            ratio, root = fit.uncertainty.delta(_Ratio(fit, parts, len(cells)), fit.theta)
            table = pd.DataFrame({"ratio": ratio, "std_error": np.linalg.norm(root, axis=1)})
            table[["lower", "upper"]] = fit.uncertainty.interval(
                ratio, table["std_error"].to_numpy(), "log", alpha
            )
            table.insert(0, "levels", [tuple(study.levels.values[a] for a in cell) for cell in cells])
            table.insert(0, "units", [tuple(labels[u] for u in members)] * len(cells))
            tables.append(table)
    if not tables:
        raise DataError(f"No cluster has {order} of these units together.")
    return pd.concat(tables, ignore_index=True)


def _any_units(size: int, order: int) -> list[tuple[int, ...]]:
    """The sets of positions that a ratio of units without names averages over: all, or a fixed sample."""
    if comb(size, order) <= _MOST_SETS:
        return list(combinations(range(size), order))
    generator = np.random.default_rng(0)
    return [tuple(sorted(generator.choice(size, order, replace=False).tolist())) for _ in range(_MOST_SETS)]


class _Ratio:
    """The ratios of one set of units, as a function of theta."""

    def __init__(self, fit: Regression, parts: list[tuple[Block, Array]], count: int) -> None:
        self.model, self.parts, self.count = fit.model, parts, count

    def __call__(self, theta: Array) -> Array:
        joint, apart = np.zeros(self.count), np.zeros(self.count)
        for block, cell in self.parts:
            seen = block.evidence(self.model.shape.f)
            margins = (self.model.population(theta, block) * seen).sum(0).prod(0)
            together = np.exp(self.model.at(theta, block).log_probability(seen))
            joint += np.bincount(cell, block.weight * together, self.count)
            apart += np.bincount(cell, block.weight * margins, self.count)
        return joint / apart


def restricted(
    fit: Regression, blocks: Blocks, members: Sequence[int], cells: Array
) -> list[tuple[Block, Array]]:
    """A copy, for each cell, of the clusters with these units, cut down to them and any links between them."""
    linked = fit.study.needs.chain and fit.model.shape.largest > 2
    kept = list(range(members[0], members[-1] + 1)) if linked else list(members)
    y = np.full((len(kept), len(cells)), -1, np.int8)
    y[[kept.index(u) for u in members]] = cells.T
    parts = []
    for block in blocks:
        wanted = block.present & np.isin(block.unit, kept)
        whole = np.flatnonzero(wanted.sum(0) == len(kept))
        position = np.nonzero(wanted[:, whole].T)[1].reshape(len(whole), len(kept)).T
        step = max(1, int(2**17 / (len(kept) * fit.model.kernel.width)))
        for start in range(0, len(whole) * len(cells), step):
            cell, i = np.divmod(np.arange(start, min(start + step, len(whole) * len(cells))), len(whole))
            at = position[:, i], whole[i]
            designs = {name: columns[:, *at] for name, columns in block.designs.items()}
            offset = None if block.offset is None else block.offset[at]
            parts.append(
                (Block(y[:, cell], block.row[at], block.unit[at], block.weight[at[1]], designs, offset), cell)
            )
    return parts
