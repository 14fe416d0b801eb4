"""Firth's (1993) penalty: half the log-determinant of the margins' information under independence.

That is Jeffreys' prior. It keeps estimates finite under separation (Heinze and Schemper 2002; Kosmidis and Firth
2021). It needs no derivative of a kernel, and so serves every association and GEE.
"""

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.model.margins import Margins


def firth(margins: Margins, theta: Array, blocks: Blocks) -> tuple[float, Array]:
    """The penalty at the margins' coefficients, and its gradient; -inf where the information is singular."""
    information, gradient = np.zeros((margins.size,) * 2), np.zeros(margins.size)
    predictors = [margins.predictors(theta[:, None], block) for block in blocks]
    for block, eta in zip(blocks, predictors, strict=True):
        x = _design(margins, block)
        weighted = np.einsum("abqn,sbqn->saqn", _information(margins, eta, block), x)
        information += np.tensordot(x, weighted, ([1, 2, 3], [1, 2, 3]))
    sizes, axes = np.linalg.eigh(np.nan_to_num(information))
    if not sizes[0] > 0:
        return -np.inf, gradient
    for block, eta in zip(blocks, predictors, strict=True):
        whitened = np.tensordot((axes / np.sqrt(sizes)).T, _design(margins, block), 1)
        variance = np.einsum("saqn,sbqn->abqn", whitened, whitened)
        # A unit's information depends on its own predictors alone, so one difference serves all units.
        by_eta = [
            (variance * (_information(margins, eta + h, block) - _information(margins, eta - h, block))).sum(
                (0, 1)
            )
            for h in tol.CENTRAL_STEP * np.eye(margins.cuts)[..., None, None]
        ]
        gradient += margins.scores(np.array(by_eta), block).sum(1) / (4 * tol.CENTRAL_STEP)
    return float(np.log(sizes).sum() / 2), gradient


def _design(margins: Margins, block: Block) -> Array:
    """(size, f - 1, q, n) the predictors' derivatives by the coefficients."""
    result: Array = margins.loads.T[..., None, None] * block.designs["margins"][margins.columns, None]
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
