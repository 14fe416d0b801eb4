"""Errors for clusters that are crossed with a second sampled factor (Cameron, Gelbach and Miller 2011)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.attendance import LEVEL
from jointcat.data.clusters import Block, Blocks, regrouped
from jointcat.data.study import Study
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.gee.residuals import Residuals, ranked, sequential
from jointcat.inference.uncertainty import Uncertainty
from jointcat.model.margins import Margins
from jointcat.p_values import f_p_value


def by_crossed(blocks: Blocks) -> Blocks:
    """The responses, with each level of the crossed factor as a cluster."""
    counted = [
        replace(b, weight=np.ones(len(b.weight)), columns={**b.columns, "count": b.count * b.weight})
        for b in blocks
    ]
    return regrouped(counted, [block.columns["crossed"] for block in blocks])


def by_cell(blocks: Blocks) -> Blocks:
    """The responses, with those of one cluster at one level of the crossed factor as a cluster."""
    levels = 1 + max(int(block.columns["crossed"].max()) for block in blocks)
    starts = np.cumsum([0, *(len(block.weight) for block in blocks)])
    codes = [
        (start + np.arange(len(block.weight))) * levels + block.columns["crossed"]
        for start, block in zip(starts, blocks, strict=False)
    ]
    return regrouped(blocks, codes)


def crossed_scores(
    equations: Equations, theta: Array, moves: Callable[[Block], Array]
) -> list[tuple[Block, Array]]:
    """As `Record.added_scores`, under independence and for each level of the crossed factor."""
    size, information, parts = len(theta), 0.0, []
    for residuals in replace(equations, blocks=by_crossed(equations.blocks)).residuals(theta):
        system = residuals.system(moves(residuals.block))
        information += np.tensordot(system[:-1], system[:size], ([1, 2, 3], [1, 2, 3]))
        parts.append((residuals.block, (system[:-1] * system[-1]).sum((1, 2))))
    own, added = np.split(np.asarray(information), [size])
    taken = added @ np.linalg.pinv(own, tol.ROUNDING)
    return [(block, scores[size:] - taken @ scores[:size]) for block, scores in parts]


@dataclass(frozen=True)
class Welch:
    """The degrees of freedom of a sum of two variances, and at most those of the larger."""

    first: Uncertainty
    second: Uncertainty

    def __call__(self, hypotheses: Array) -> Array:
        variances, degrees = np.zeros((2, 2, len(hypotheses)))
        for i, part in enumerate((self.first, self.second)):
            rows = hypotheses[..., : len(part.covariance)]
            variances[i] = ((rows @ part.covariance) * rows).sum((1, 2))
            degrees[i], counts = np.inf, variances[i] > tol.NEGLIGIBLE * variances[0]
            if counts.any():
                degrees[i, counts] = part.degrees(rows[counts]) if callable(part.degrees) else part.degrees
        with np.errstate(divide="ignore", invalid="ignore"):
            welch = variances.sum(0) ** 2 / (variances**2 / degrees).sum(0)
        result: Array = np.minimum(welch, np.where(variances[0] > variances[1], *degrees))
        return result


def unsampled_units(study: Study, margins: Margins, theta: Array) -> list[str]:
    """The terms that compare units without an order, where those units differ by more than the formula says."""
    units = study.units
    if study.spec.crossed or units is None or units.ordered or len(units) < 3:
        return []
    differ, terms = unit_effects(study, margins, theta)
    return terms if differ else []


def unit_effects(study: Study, margins: Margins, theta: Array) -> tuple[bool, list[str]]:
    """Whether the units differ by more than the formula says, and its terms that are constant within them.

    The test is the F test of units in a two-way analysis of variance of the residuals.
    """
    units, equations = study.units, Equations.of(study, margins, "independence")
    assert units

    def totals(values: Callable[[Block], Array]) -> Array:
        """(..., units) weighted sums over the responses."""
        sums = (
            _by_unit(values(block) * block.present * block.weight, block, len(units))
            for block in equations.blocks
        )
        return np.asarray(sum(sums))

    to_raw, terms = np.linalg.inv(margins.design.whiten).T, np.array(margins.design.terms)
    counts = totals(lambda block: np.ones(block.y.shape))

    def raw(block: Block) -> Array:
        return np.tensordot(to_raw, block.designs["margins"], 1)

    means, squares = totals(raw) / counts, totals(lambda block: raw(block) ** 2) / counts
    constant = (squares - means**2).max(1) < tol.NEGLIGIBLE * squares.max(1)
    named = [str(term) for term in dict.fromkeys(terms) if term != "1" and constant[terms == term].all()]
    df = len(units) - np.linalg.matrix_rank(np.vstack([means[constant], np.ones(len(units))]))
    spare = counts.sum() - study.cluster_weights.sum() - len(units) + 1
    if df < 1 or spare < 1:
        return False, named
    by_unit, total = np.zeros(len(units)), 0.0
    for block, centred in _centred_residuals(equations, theta):
        by_unit += _by_unit(centred * block.weight, block, len(units))
        total += float((centred**2).sum(0) @ block.weight)
    between = float((by_unit**2 / counts).sum())
    statistic = between / df / max((total - between) / spare, tol.UNDERFLOW)
    return bool(f_p_value(statistic, df, spare) < LEVEL), named


def _by_unit(values: Array, block: Block, units: int) -> Array:
    rows = values.reshape(-1, block.y.size)
    return np.array([np.bincount(block.unit.ravel(), row, units) for row in rows]).reshape(
        *values.shape[:-2], -1
    )


def _centred_residuals(equations: Equations, theta: Array) -> Iterator[tuple[Block, Array]]:
    for block in equations.blocks:
        values = Residuals.at(
            equations.margins, theta, block, ranked if equations.margins.cuts > 1 else sequential
        ).values[0]
        yield block, (values - values.sum(0) / block.present.sum(0)) * block.present
