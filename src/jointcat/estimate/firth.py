"""Firth's (1993) penalty: half the log-determinant of the margins' information under independence.

That is Jeffreys' prior. It keeps estimates finite under separation (Heinze and Schemper 2002; Kosmidis and Firth
2021). It needs no derivative of a kernel, and so serves every association and GEE.
"""

from dataclasses import replace

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.model.margins import Margins


def firth(margins: Margins, theta: Array, blocks: Blocks) -> tuple[float, Array]:
    """The penalty at the margins' coefficients, and its gradient; -inf where there is no information."""
    return scaled_firth(margins, theta, blocks, 1)[:2]


def scaled_firth(margins: Margins, theta: Array, blocks: Blocks, scale: float) -> tuple[float, Array, float]:
    """The penalty where all predictors are multiplied by `scale`, and its derivatives by theta and by that."""
    theta, blocks, by_scale = scale * theta, scaled_offsets(blocks, scale), 0.0
    sizes, axes = np.linalg.eigh(np.nan_to_num(independent_information(margins, theta, blocks)))
    # Far out along a separated direction, rounding would decide the least eigenvalue. The penalty levels off before.
    sizes, gradient = sizes + tol.ROUNDING * sizes.sum(), np.zeros(margins.size)
    if not sizes[0] > 0:
        return -np.inf, gradient, by_scale
    root = _loads(margins).swapaxes(1, 2) @ axes * np.sqrt(1 / sizes + tol.ROUNDING * (1 / sizes).sum())
    for block in blocks:
        eta = margins.predictors(theta[:, None], block)
        whitened = np.tensordot(root, block.designs["margins"], (1, 0))
        variance = np.einsum("asqn,bsqn->abqn", whitened, whitened)
        # A unit's information depends on its own predictors alone, so one difference serves all units.
        rises = [
            (variance * (_information(margins, eta + h, block) - _information(margins, eta - h, block))).sum(
                (0, 1)
            )
            for h in tol.CENTRAL_STEP * np.eye(margins.cuts)[..., None, None]
        ]
        by_eta = np.array(rises) / (4 * tol.CENTRAL_STEP)
        gradient += margins.scores(by_eta, block).sum(1)
        by_scale += float(np.vdot(by_eta, eta))
    return float(np.log(sizes).sum() / 2), scale * gradient, by_scale / scale


def scaled_offsets(blocks: Blocks, scale: float) -> Blocks:
    """The blocks, with any offset multiplied."""
    return tuple(
        own if own.offset is None else replace(own, columns={**own.columns, "offset": scale * own.offset})
        for own in blocks
    )


def independent_information(margins: Margins, theta: Array, blocks: Blocks) -> Array:
    """(size, size) the expected information on the margins' coefficients, were the responses independent."""
    by_column = []
    for block in blocks:
        x = block.designs["margins"].reshape(-1, block.y.size)
        each = _information(margins, margins.predictors(theta[:, None], block), block)
        by_column.append([[(x * own.ravel()) @ x.T for own in row] for row in each])
    loads = _loads(margins)
    result: Array = (loads[:, None] @ np.sum(by_column, 0) @ loads.swapaxes(1, 2)).sum((0, 1))
    return result


def _loads(margins: Margins) -> Array:
    """(f - 1, size, columns) the multiple of each coefficient times each column in each predictor."""
    result: Array = margins.loads[..., None] * np.eye(len(margins.design.kept))[margins.columns]
    return result


def _information(margins: Margins, eta: Array, block: Block) -> Array:
    """(f - 1, f - 1, q, n) each unit's expected information on its predictors, times how much it counts."""
    mu, vjp = margins.probabilities(eta)
    roots = np.eye(len(mu))[..., None, None] / np.sqrt(np.maximum(mu, tol.UNDERFLOW))
    slopes = np.array([vjp(root) for root in roots])
    result: Array = np.einsum("caqn,cbqn->abqn", slopes, slopes) * (
        block.count * block.observed * block.weight
    )
    return result
