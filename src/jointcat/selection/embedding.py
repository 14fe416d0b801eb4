"""Whether a larger model has coefficients, within its constraints, that give a typical point of a smaller one."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import linalg

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.estimate.likelihood.space import Space
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.model.scales import SCALES
from jointcat.model.terms import Constant, Functional, Regressed

_EXACT = 1e-8


def embedded(
    small: LikelihoodRecord,
    big: LikelihoodRecord,
    rows: tuple[pd.DataFrame, pd.DataFrame],
    unknown: Collection[str],
) -> tuple[Array, Array] | None:
    """The larger model's coefficients at such a point, and its regression's contrasts that stay fixed; or None.

    `unknown` names the parameters that stand in for a part of another kind, as those of L do for N.
    """
    generator = np.random.default_rng(0)
    theta = _typical(small, generator)
    inner, outer = (
        fit.study.rows(own, list(fit.study.designs))[0] for fit, own in zip((small, big), rows, strict=True)
    )
    if (found := _margins(small, big, theta[None, : small.model.margins.size], inner, outer)) is None:
        return None
    margins = found[0]
    # Random values stand for those that are not worked out: no constraint holds at them.
    target = np.r_[margins, generator.uniform(0.1, 0.9, big.model.size - len(margins))]
    for name, span in big.model.spans.items():
        if (spread := _covariate_map(name, inner, outer)) is None:
            return None
        if name not in unknown and (known := _term(small, big, name, theta, spread)) is not None:
            target[span] = known
        elif isinstance(big.model.terms[name], Functional):
            return None
    space = Space.of(big.model, big.constraints)
    if _solution(space.basis, target - space.origin) is None:
        return None
    # The moves that the larger regression allows, less those that the smaller one makes.
    size, moves = small.model.margins.size, Space.of(small.model, small.constraints).basis
    steps = tol.WIDE_STEP * linalg.orth(moves[:size]).T
    moved = _margins(small, big, theta[:size] + np.vstack([steps, -steps]), inner, outer, exact=False)
    assert moved is not None
    free = linalg.orth(space.basis[: big.model.margins.size])
    tested = linalg.null_space((moved[: len(steps)] - moved[len(steps) :]) @ free, tol.NO_EFFECT).T @ free.T
    return target, np.pad(tested, ((0, 0), (0, big.model.size - len(free))))


def _typical(fit: LikelihoodRecord, generator: np.random.Generator) -> Array:
    """Coefficients in general position that satisfy the fit's constraints, with margins that are valid."""
    margins, space, near = fit.model.margins, Space.of(fit.model, fit.constraints), fit.theta.copy()
    near[: margins.size] = margins.flat(fit.study.level_counts)
    near[: margins.size] += generator.uniform(-0.03, 0.03, margins.size) / margins.cuts
    result: Array = space.origin + space.basis @ (
        space.nearest(near) + generator.uniform(0, tol.ERROR_STEP, space.size)
    )
    return result


def _margins(
    small: LikelihoodRecord,
    big: LikelihoodRecord,
    thetas: Array,
    inner: Block,
    outer: Block,
    *,
    exact: bool = True,
) -> Array | None:
    """(m, size) the larger margins that match m sets of the smaller by their probabilities, whatever their links."""
    a, b = small.model.margins, big.model.margins
    base, targets = b.predictors(np.zeros((b.size, 1)), outer), []
    for theta in thetas:
        eta = a.predictors(theta[:, None], inner)
        if (a.kind, a.link, a.reference) != (b.kind, b.link, b.reference):
            with np.errstate(all="ignore"):
                eta = b.linked(a.probabilities(eta)[0])
        targets.append((eta - base).ravel())
    moves = np.column_stack([(b.predictors(move[:, None], outer) - base).ravel() for move in np.eye(b.size)])
    wanted = np.reshape(targets, (len(thetas), base.size)).T
    found = _solution(moves, wanted) if exact else np.linalg.lstsq(moves, wanted)[0]
    return None if found is None else found.T


def _term(
    small: LikelihoodRecord, big: LikelihoodRecord, name: str, theta: Array, spread: Array
) -> Array | None:
    """The coefficients of one of the larger model's terms, where they can be worked out."""
    term, own = big.model.terms[name], small.model.terms.get(name)
    if own is None:
        return _constant(big, name, np.full(len(term.slot.tags), float(term.slot.neutral)))
    if (mapping := _mapping(small, big, name)) is None:
        return None
    values = theta[small.model.spans[name]]
    if isinstance(own, Constant):
        return _constant(big, name, SCALES[own.parameters[0].scale].back(mapping @ values))
    if isinstance(own, Regressed) and isinstance(term, Regressed):
        result: Array = (mapping @ values.reshape(len(own.slot.tags), -1) @ spread).ravel()
        return result
    same = type(own) is type(term) and own.parameters == term.parameters
    return values if same and name not in big.model.designs else None


def _mapping(small: LikelihoodRecord, big: LikelihoodRecord, name: str) -> Array | None:
    """The matrix from the coefficients of a slot's values in the smaller model to those in the larger."""
    tags = [list(fit.model.terms[name].slot.tags) for fit in (small, big)]
    if tags[0] == tags[1]:
        return np.eye(len(tags[0]))
    inner, outer = (
        next(
            part
            for part in model.association.parts
            if name in (slot.name for slot in part.slots(model.shape))
        )
        for model in (small.model, big.model)
    )
    return outer.embedding(inner, name, big.model.shape) if type(inner) is type(outer) else None


def _covariate_map(name: str, inner: Block, outer: Block) -> Array | None:
    """A parameter's smaller columns (rows) as sums of its larger ones; None if they are not."""
    ones = np.ones((1, *inner.y.shape))
    a, b = (block.designs.get(name, ones)[:, 0].T for block in (inner, outer))
    found = _solution(b, a)
    return None if found is None else found.T


def _constant(big: LikelihoodRecord, name: str, values: Array) -> Array | None:
    """Coefficients that give these values everywhere. A user's function may have none."""
    term = big.model.terms[name]
    theta = term.start(values)
    if isinstance(term, Functional):
        found = term.values(theta[:, None], every_step(big))[0]
        return theta if np.allclose(found, values[:, None, None], rtol=0, atol=tol.NO_EFFECT) else None
    return theta


def every_step(fit: LikelihoodRecord) -> Block:
    """One cluster with every unit and no covariates, which is all that a function of the step reads."""
    unit = np.arange(len(fit.model.shape.positions))[:, None]
    return Block(0 * unit, unit, unit, np.ones(1), {})


def _solution(matrix: Array, target: Array) -> Array | None:
    """x with matrix @ x = target, if there is one."""
    if not np.isfinite(target).all():
        return None
    x: Array = np.linalg.lstsq(matrix, target)[0]
    return x if np.abs(target - matrix @ x).max(initial=0) < _EXACT * max(1, np.abs(target).max()) else None
