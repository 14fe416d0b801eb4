"""Whether a larger model has coefficients, within its constraints, that give a typical point of a smaller one."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.estimate.likelihood.space import Space
from jointcat.model.structures.saturated import Saturated
from jointcat.model.terms import Constant, Functional, Regressed
from jointcat.results.fit import Fit

_EXACT = 1e-8


def embedded(
    small: Fit, big: Fit, rows: tuple[pd.DataFrame, pd.DataFrame], unknown: Collection[str]
) -> Array | None:
    """The larger model's coefficients at such a point, or None. The structures must be nested.

    `unknown` names the parameters that stand in for a part of another kind, as those of L do for N.
    """
    generator = np.random.default_rng(0)
    theta = _typical(small, generator)
    inner, outer = (
        fit.study.rows(own, list(fit.study.designs))[0] for fit, own in zip((small, big), rows, strict=True)
    )
    margins = _margins(small, big, theta, inner, outer)
    if margins is None:
        return None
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
    return target if _solution(space.basis, target - space.origin) is not None else None


def _typical(fit: Fit, generator: np.random.Generator) -> Array:
    """Coefficients in general position that satisfy the fit's constraints, with margins that are valid."""
    margins, space, near = fit.model.margins, Space.of(fit.model, fit.constraints), fit.theta.copy()
    near[: margins.size] = margins.flat(fit.study.level_counts)
    near[: margins.size] += generator.uniform(-0.03, 0.03, margins.size) / margins.cuts
    result: Array = space.origin + space.basis @ (
        space.nearest(near) + generator.uniform(0, 1e-3, space.size)
    )
    return result


def _margins(small: Fit, big: Fit, theta: Array, inner: Block, outer: Block) -> Array | None:
    """Compared by their probabilities, whatever the links, columns and offsets."""
    a, b = small.model.margins, big.model.margins
    eta = a.predictors(theta[: a.size, None], inner)
    if (a.kind, a.link, a.reference) != (b.kind, b.link, b.reference):
        with np.errstate(all="ignore"):
            eta = b.linked(a.probabilities(eta)[0])
    base = b.predictors(np.zeros((b.size, 1)), outer)
    moves = [(b.predictors(move[:, None], outer) - base).ravel() for move in np.eye(b.size)]
    return _solution(np.column_stack(moves), (eta - base).ravel())


def _term(small: Fit, big: Fit, name: str, theta: Array, spread: Array) -> Array | None:
    """The coefficients of one of the larger model's terms, where they can be worked out."""
    term, own = big.model.terms[name], small.model.terms.get(name)
    if own is None:
        return _constant(big, name, np.full(len(term.slot.tags), float(term.slot.neutral)))
    if (source := _sources(small, big, name)) is None:
        return None
    values = theta[small.model.spans[name]]
    if isinstance(own, Constant):
        return _constant(big, name, own.values(values[:, None], every_step(small))[0].ravel()[source])
    if isinstance(own, Regressed) and isinstance(term, Regressed):
        result: Array = (values.reshape(len(own.slot.tags), -1)[source] @ spread).ravel()
        return result
    same = type(own) is type(term) and own.parameters == term.parameters
    return values if same and name not in big.model.designs else None


def _sources(small: Fit, big: Fit, name: str) -> Array | None:
    """For each of the larger slot's values, which of the smaller slot's it equals."""
    tags = [list(fit.model.terms[name].slot.tags) for fit in (small, big)]
    if tags[0] == tags[1]:
        return np.arange(len(tags[0]))
    parts = [fit.model.association.parts[-1] for fit in (small, big)]
    if not (isinstance(parts[0], Saturated) and isinstance(parts[1], Saturated)):
        return None
    # The symmetric ratios, each repeated for its permutations.
    kernels: list[Any] = [getattr(fit.model.kernel, "inner", fit.model.kernel) for fit in (small, big)]
    inner, outer = (kernel.index for kernel in kernels)
    source = np.empty(len(tags[1]), int)
    source[outer[outer >= 0]] = inner[outer >= 0]
    return source


def _covariate_map(name: str, inner: Block, outer: Block) -> Array | None:
    """A parameter's smaller columns (rows) as sums of its larger ones; None if they are not."""
    ones = np.ones((1, *inner.y.shape))
    a, b = (block.designs.get(name, ones)[:, 0].T for block in (inner, outer))
    found = _solution(b, a)
    return None if found is None else found.T


def _constant(big: Fit, name: str, values: Array) -> Array | None:
    """Coefficients that give these values everywhere. A user's function may have none."""
    term = big.model.terms[name]
    theta = term.start(values)
    if isinstance(term, Functional):
        found = term.values(theta[:, None], every_step(big))[0]
        return theta if np.allclose(found, values[:, None, None], rtol=0, atol=1e-6) else None
    return theta


def every_step(fit: Fit) -> Block:
    """One cluster with every unit and no covariates, which is all that a function of the step reads."""
    unit = np.arange(len(fit.model.shape.positions))[:, None]
    return Block(0 * unit, unit, unit, np.ones(1), {}, None)


def _solution(matrix: Array, target: Array) -> Array | None:
    """x with matrix @ x = target, if there is one."""
    if not np.isfinite(target).all():
        return None
    x: Array = np.linalg.lstsq(matrix, target)[0]
    return x if np.abs(target - matrix @ x).max(initial=0) < _EXACT * max(1, np.abs(target).max()) else None
