"""Units with scales of their own: under thresholds by unit, a unit may lack levels that another has."""

from typing import Any, NamedTuple

import numpy as np

from jointcat.arrays import Array
from jointcat.data.design import formula_variables
from jointcat.data.study import Study
from jointcat.io.spelling import fold

_ENDLESS = 60.0
"""A threshold this far out stands for infinity, under every link."""
_CLOSED = 1e-10


class Lacking(NamedTuple):
    """Equalities `rows @ theta = values` on the thresholds, which give the lacking levels probability 0."""

    rows: Array
    values: Array
    outward: Array
    """The move of the thresholds' coefficients that takes the infinite ones further out."""
    levels: dict[Any, list[Any]]
    """The levels that each unit lacks."""


def lacking_levels(study: Study, columns: int) -> Lacking | None:
    """None unless the first `columns` tell the units apart, and some unit lacks a level."""
    spec, units, f = study.spec, study.units, len(study.levels)
    varying = [fold(name) for name in formula_variables(spec.thresholds or "1")]
    if units is None or varying != [fold(spec.unit)] or columns != len(units):
        return None
    occurs, terms = np.zeros((len(units), f), bool), np.zeros((len(units), columns))
    for block in study.blocks:
        occurs[block.unit[block.observed], block.y[block.observed]] = True
        terms[block.unit[block.observed]] = block.designs["margins"][:columns, block.observed].T
    # A unit with a single level has no scale at all: that is separation.
    occurs[occurs.sum(1) < 2] = True
    if occurs.all():
        return None
    below, cuts = np.cumsum(occurs, axis=1)[:, :-1], np.eye(f - 1)
    side = (below == occurs.sum(1, keepdims=True)).astype(float) - (below == 0)
    rows, values = [], []
    for unit, cut in np.argwhere((side != 0) | ~occurs[:, :-1]):
        rows.append(np.kron(terms[unit], cuts[cut] if side[unit, cut] else cuts[cut] - cuts[cut - 1]))
        values.append(side[unit, cut] * _ENDLESS + cut / f if side[unit, cut] else _CLOSED)
    lacked = {
        unit: list(study.levels.subset(~own).values) for unit, own in zip(units.values, occurs, strict=True)
    }
    shared = len(study.designs["margins"].kept) - columns
    return Lacking(
        np.pad(rows, ((0, 0), (0, shared))),
        np.array(values),
        np.pad(np.linalg.solve(terms, side).ravel(), (0, shared)),
        {unit: levels for unit, levels in lacked.items() if levels},
    )
