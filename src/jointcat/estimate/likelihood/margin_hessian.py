"""The second derivatives by the margins' coefficients, which act only through a cluster's few predictors."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.survey import summed
from jointcat.estimate.likelihood.objective import Likelihood
from jointcat.model.joint import Model


def margin_hessian(likelihood: Likelihood, z: Array, passes: int, *, central: bool) -> Array | None:
    """The Hessian at a valid z, or None where it would take so many `passes` over the data, or more."""
    model, theta, cuts = likelihood.model, likelihood.space.theta(z), likelihood.model.margins.cuts
    hessian, waiting = np.zeros((model.margins.size,) * 2), []
    most = (passes - 1) // cuts  # directions, each of which takes a pass for every cut
    if most < 1:
        return None
    for b, block in enumerate(likelihood.blocks):
        if not central and most > 1 and (coupling := model.at(theta, block).coupling()):
            hessian += _from_coupling(model, theta, block, *coupling)
        elif len(ways := list(islice(directions(block.designs["margins"] * block.present), most + 1))) > most:
            return None
        else:
            waiting.append((b, ways))
    h = max(tol.CENTRAL_STEP if central else tol.FORWARD_STEP, 100 * model.kernel.error)
    for b, ways in waiting:
        block = likelihood.blocks[b]
        for way in ways:
            for cut in np.eye(cuts):
                nudge = cut[:, None, None] * way
                ahead = model.at(theta, block, h * nudge).scores()[1]
                behind = (
                    model.at(theta, block, -h * nudge).scores()[1] if central else likelihood.scored(z)[1][b]
                )
                change = (ahead - behind)[: len(hessian)] * (block.weight / (2 * h if central else h))
                hessian += change @ model.margins.scores(nudge, block).T
    return hessian


def directions(x: Array) -> Iterator[Array]:
    """(q, n) an orthonormal basis of each cluster's columns (k, q, n), which are overwritten.

    All the columns that are constant in a cluster share one direction.
    """
    cluster = np.arange(x.shape[2])
    while (squares := np.einsum("kqn,kqn->kn", x, x)).max(initial=0) > tol.NO_SPREAD:
        longest = squares.max(0)
        way = x[squares.argmax(0), :, cluster].T / np.sqrt(np.where(longest > tol.NO_SPREAD, longest, np.inf))
        yield way
        x -= np.einsum("kqn,qn->kn", x, way)[:, None] * way


def _from_coupling(model: Model, theta: Array, block: Block, by_eta: Array, factors: list[Array]) -> Array:
    """With the part between units known, one difference for each cut gives every unit's own part."""
    margins, h = model.margins, tol.FORWARD_STEP
    x, loads = block.designs["margins"].reshape(-1, block.y.size), margins.loads
    scores = ((block, margins.scores(factor, block)) for factor in factors)
    hessian = np.zeros((margins.size,) * 2) + summed(None, scores)[1]
    for a, nudge in enumerate(h * np.eye(margins.cuts)):
        change = (model.at(theta, block, nudge[:, None, None]).derivatives()[1] - by_eta) / h
        change -= sum(factor * factor[a].sum(0) for factor in factors)
        for load, own in zip(loads, change * block.weight, strict=True):
            if own.any():
                hessian += (
                    np.outer(load, loads[a]) * ((x * own.ravel()) @ x.T)[np.ix_(*[margins.columns] * 2)]
                )
    return hessian
