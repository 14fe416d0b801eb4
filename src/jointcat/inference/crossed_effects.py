"""Errors of a mixed model with crossed factors that survive a missing random slope.

No set of rows is independent of all others, so there is no one sandwich. For each factor in turn, the other factors'
effects are held as nuisance parameters, and its levels' scores are corrected by CR2 (Bell and McCaffrey 2002). What
their spread has beyond the model's own is added to the model's covariance. This sum is the project's own; it follows
the two-way errors of Cameron, Gelbach and Miller (2011), and `benchmarks/mixed.py` measures its coverage.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.estimate.mixed.effects import Linearised
from jointcat.inference.leverage import WHOLE
from jointcat.inference.uncertainty import Uncertainty

_MOST_LEVERAGE = 0.75
"""A row's residual is enlarged for the other factors' effects by 4 at most, as by Fay and Graubard (2001)."""


class _Levels(NamedTuple):
    """One factor's, where the working information of the regression is the identity."""

    shares: Array
    """(levels, k, k) of that information."""
    copies: Array
    excess: Array
    """(k, k) of the squared scores over their expected value."""


def crossed_uncertainty(own: Uncertainty, working: Linearised) -> Uncertainty:
    """From the model's `own`."""
    root, factors = _factors(working)
    back = np.pad(root.T, ((0, 0), (0, len(own.covariance) - len(root))))
    covariance = own.covariance + back.T @ sum(factor.excess for factor in factors) @ back
    return Uncertainty(
        covariance, own.free, own.tangent, own.flat, partial(_degrees, factors, back, covariance)
    )


def _factors(working: Linearised) -> tuple[Array, list[_Levels]]:
    """A root (p, k) of the inverse of the working information, and each factor's part."""
    problem, information = working.problem, working.information
    pull = np.einsum("an,anp->np", information[0] * problem.weight, problem.jacobian)
    follow = working.solve(-np.vstack([design.T @ pull for design in working.designs]))
    # How each coefficient moves the rows, once the effects have taken up what they can.
    moves = problem.jacobian.copy()
    for design, own in zip(working.designs, follow, strict=True):
        moves[0] += design @ own.reshape(-1, problem.fixed)
    total = np.tensordot(
        moves, np.einsum("abn,bnp->anp", information * problem.weight, moves), ((0, 1), (0, 1))
    )
    for own, copies in zip(follow, working.copies, strict=True):
        total += np.einsum("j,jdp,jdq->pq", copies, own, own)
    sizes, axes = np.linalg.eigh(total)
    kept = sizes > tol.ROUNDING * sizes.max()
    root = axes[:, kept] / np.sqrt(sizes[kept])
    moves = moves @ root
    weighed, scores = (
        np.einsum("abn,bnp->anp", information, moves),
        np.einsum("an,anp->np", working.score, moves),
    )

    leverages, found = list(_row_leverages(working)), []
    for i, factor in enumerate(problem.factors):
        own, copies = follow[i] @ root, working.copies[i]
        times = problem.weight / copies[factor.codes]
        members = sparse.csc_array((times, factor.codes, np.arange(len(times) + 1)))
        # Each row's score as if the other factors' effects had been fitted without it.
        taken = np.minimum(sum(leverages) - leverages[i], _MOST_LEVERAGE)
        restored = (taken / (1 - taken) / information[0, 0].clip(tol.UNDERFLOW))[:, None] * weighed[0]
        effects = members @ (working.loads[i][0] * working.score[0, :, None])
        added = members @ (working.score[0, :, None] * restored)
        shares = own.mT @ own
        for p in range(root.shape[1]):
            shares[:, p] += members @ np.einsum("an,anq->nq", moves[..., p], weighed)
        expected = np.tensordot(copies, shares, 1) + (restored.T * problem.weight) @ weighed[0]
        # The coefficients were not fitted to what was added, so its total is taken out.
        each = members @ scores - np.einsum("jd,jdp->jp", effects, own) + added - shares @ (copies @ added)
        h, turn = np.linalg.eigh(shares)
        along = np.einsum("jp,jpq->jq", each, turn) * (h < WHOLE) / np.sqrt(1 - h.clip(None, WHOLE))
        each = np.einsum("jpq,jq->jp", turn, along)
        excess, turn = np.linalg.eigh((each.T * copies) @ each - expected)
        found.append(_Levels(shares, copies, (turn * excess.clip(0)) @ turn.T))
    return root, found


def _row_leverages(working: Linearised) -> Iterator[Array]:
    """For each factor, (rows,) how much of one response's residual its level's effects take."""
    problem, information = working.problem, working.information[0, 0]
    one = information if problem.count is None else information / problem.count
    for factor, (loads,), copies in zip(problem.factors, working.loads, working.copies, strict=True):
        weight = information * problem.weight / copies[factor.codes]
        precision = np.tile(np.eye(loads.shape[1]), (factor.levels, 1, 1))
        np.add.at(precision, factor.codes, weight[:, None, None] * loads[:, None] * loads[..., None])
        yield one * np.einsum("nd,nde,ne->n", loads, np.linalg.inv(precision)[factor.codes], loads)


def _degrees(factors: list[_Levels], back: Array, covariance: Array, hypotheses: Array) -> Array:
    """(m,) Satterthwaite's, from the factor that limits them most; for several contrasts, their harmonic mean."""
    found = np.empty(len(hypotheses))
    for i, rows in enumerate(hypotheses):
        variances, axes = np.linalg.eigh(rows @ covariance @ rows.T)
        directions = back @ rows.T @ axes / np.sqrt(variances.clip(tol.UNDERFLOW))
        inverse = np.full(len(rows), 1 / max(factor.copies.sum() for factor in factors))
        for shares, copies, excess in factors:
            moved = shares @ directions
            own = (moved * directions).sum(1).clip(tol.UNDERFLOW)
            leverage = (moved * moved).sum(1) / own
            whole = copies @ own
            spread = copies @ np.where(
                leverage < WHOLE, (own / whole) ** 2 / (1 - leverage.clip(0, WHOLE)), 0
            )
            share = np.minimum(whole + (excess @ directions * directions).sum(0), 1)
            inverse = np.maximum(inverse, share**2 * np.minimum(spread, 1))
        found[i] = 1 / inverse.mean()
    return found
