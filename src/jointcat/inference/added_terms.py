"""A likelihood's efficient scores for terms that its model lacks, for score tests (Boos 1992)."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks, compacted, reweighted
from jointcat.estimate.likelihood.margin_hessian import directions
from jointcat.inference.record import MOVED_CELLS, Record

_NUDGE = 1e-5
_CLUSTERS_PER_PARAMETER = 1000
"""Of a sample. It leaves a test's statistic within 1%, even under a wrong association."""


class _Piece(NamedTuple):
    block: Block
    moves: Array
    """(count, f - 1, q, n)"""
    by_eta: Array
    scores: Array
    """(k, n) the model's own, by standardised coefficients."""


@np.errstate(all="ignore")
def efficient_scores(
    fit: Record, inverse_information: Array, moves: Callable[[Block], Array], count: int
) -> list[tuple[Block, Array]]:
    """As `Record.added_scores`."""
    model, blocks = fit.model, fit.study.blocks
    variances, axes = np.linalg.eigh(inverse_information)
    kept = variances > tol.ROUNDING * variances[-1]
    root = axes[:, kept] * np.sqrt(variances[kept])

    def pieces(blocks: Blocks) -> Iterator[_Piece]:
        for whole in model.sized(blocks):
            for piece in whole.split(MOVED_CELLS / (count * model.margins.cuts)):
                block = replace(piece, memory={})
                along, (_, by_eta, scores) = moves(block), model.at(fit.theta, block).derivatives()
                yield _Piece(block, along, by_eta, root.T @ scores)

    # The cross-derivatives move only a test's variance, and take several passes, so a sample gives them on large data.
    enough = _CLUSTERS_PER_PARAMETER * model.size
    sample = _by_leverage(blocks, enough) if model.shape.distinct > enough else ()
    slopes, parts = np.zeros((count, root.shape[1])), []
    for piece in pieces(sample):
        slopes += _cross_derivatives(fit, root, piece)
    for piece in pieces(blocks):
        added = np.einsum("maqn,aqn->mn", piece.moves, piece.by_eta)
        parts.append((replace(piece.block, memory=None), added, piece.scores))
        if not sample:
            slopes += _cross_derivatives(fit, root, piece)
    return [(block, added + slopes @ scores) for block, added, scores in parts]


def _by_leverage(blocks: Blocks, size: float) -> Blocks:
    """A systematic sample with Horvitz and Thompson's (1952) weights. It takes all the clusters of a rare level."""
    weight = np.concatenate([block.weight for block in blocks])
    # The columns are uncorrelated, so their squares are the leverages.
    squares = [sum(np.einsum("pqn,pqn,qn->n", x, x, b.present) for x in b.designs.values()) for b in blocks]
    leverage = weight * np.hstack(squares)
    chance = np.minimum(size * leverage / leverage.sum(), 1)
    taken = np.diff(np.floor(np.r_[0, chance.cumsum()] + 0.5))
    return compacted(reweighted(blocks, weight * taken / np.maximum(chance, tol.UNDERFLOW)))


def _cross_derivatives(fit: Record, root: Array, piece: _Piece) -> Array:
    """(count, k) by differences along the moves or the coefficients, whichever are fewer and stay valid."""
    model, block, moves = fit.model, piece.block, piece.moves
    ways, loads = moves, np.eye(len(moves))[..., None]
    if moves[0, ..., 0].size < len(moves):
        # A cluster has fewer predictors than there are moves.
        flat = (moves * block.present).reshape(len(moves), -1, len(block.weight))
        ways = np.reshape(list(directions(flat)), (-1, *moves.shape[1:]))
        loads = np.einsum("waqn,maqn->wmn", ways, moves)
    total = np.zeros((len(moves), root.shape[1]))
    if len(ways) < root.shape[1] and not (fit.status.active or model.margins.lacking):
        for way, load in zip(ways, loads, strict=True):
            change = root.T @ model.at(fit.theta, block, _NUDGE * way).scores()[1] - piece.scores
            total += (load * block.weight) @ change.T / _NUDGE
        return total
    for column, axis in zip(total.T, root.T, strict=True):
        change = model.at(fit.theta + tol.ERROR_STEP * axis, block).derivatives()[1] - piece.by_eta
        column += np.tensordot(moves, change * block.weight, 3) / tol.ERROR_STEP
    return total
