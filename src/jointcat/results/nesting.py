"""Whether two fits are of the same data, and whether one's model lies within the other's."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.association.base import Structure
from jointcat.association.dropout import MECHANISMS, Dropout
from jointcat.association.gaussian import Gaussian
from jointcat.association.latent import Latent
from jointcat.association.markov import Markov
from jointcat.association.necessary import Necessary
from jointcat.association.propensity import Propensity
from jointcat.association.saturated import Saturated
from jointcat.association.scales import SCALES
from jointcat.association.terms import Functional
from jointcat.data.design import formula_terms
from jointcat.data.frames import columns
from jointcat.estimate.space import Space
from jointcat.results.fit import Fit
from jointcat.results.regression import Regression


def aligned_rows(a: Regression, b: Regression) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The rows of two fits in one order, or None if they are not the same responses in the same clusters."""
    rows, keys = [], []
    for study in (a.study, b.study):
        spec, used = study.spec, study.used
        key = columns(used, spec.keys if a.study.spec.unit == b.study.spec.unit else spec.cluster)
        key = key.set_axis(range(key.shape[1]), axis=1).astype(str)
        key["y"] = np.array([str(level) for level in study.levels.values])[study.responses(used)]
        key["weight"] = columns(used, [spec.weights]).iloc[:, 0].astype(float) if spec.weights else 1.0
        hashes = pd.util.hash_pandas_object(key, index=False).to_numpy()
        order = np.argsort(hashes, kind="stable")
        rows.append(used.take(order))
        keys.append(hashes[order])
    return (rows[0], rows[1]) if np.array_equal(*keys) else None


def nesting(small: Fit, big: Fit) -> str | None:
    """None if `small` is not nested in `big`; "regular" if chi-square applies; "boundary" if it does not."""
    rows = aligned_rows(small, big)
    if rows is None or small.n_params >= big.n_params or small.study.levels.values != big.study.levels.values:
        return None
    irregular = _association_within(small, big)
    generator = np.random.default_rng(0)
    if irregular is None or not _constraints_hold(small, big, generator):
        return None
    if not _margins_within(small, big, rows, generator):
        return None
    # A parameter held at its limit, by a constraint or by the data, breaks the chi-square too.
    at_limit = np.isin(small.theta, [0, 1]) & (small.theta == small.model.limits).any(0)
    fixed_there = {name for name, held in zip(small.model.names, at_limit, strict=True) if held}
    free_now = {
        name
        for name, held in zip(big.model.names, big.uncertainty.fixed(big.model.to_user), strict=True)
        if not held
    }
    unsettled = any(notice.kind == "not-identified" for fit in (small, big) for notice in fit.notices)
    on_edge = any(notice.kind == "boundary" for notice in small.notices)
    return "boundary" if irregular or unsettled or on_edge or fixed_there & free_now else "regular"


def _association_within(small: Fit, big: Fit) -> bool | None:
    """None if not nested, else whether the smaller structure lies on the edge of the larger."""
    inner, outer = ({part.layer: part for part in fit.model.association.parts} for fit in (small, big))
    pairs = big.model.shape.largest == 2
    if (
        (marginal := Necessary(marginal=True)) == inner.get(1)
        and 2 not in inner
        and isinstance(outer.get(2), Latent)
    ):
        inner = {layer: part for layer, part in inner.items() if outer.get(1) == marginal or layer != 1}
    if outer.get(4) is not None and 4 not in inner:
        # These have dependence ratios that are the same at any margins, and for any set of units.
        inner = {
            layer: part
            for layer, part in inner.items()
            if part.formulas
            or not (part == marginal or isinstance(part, Latent | Propensity) or (pairs and part == Markov()))
        }
    if inner.keys() - outer.keys():
        return None
    irregular = False
    for layer, part in outer.items():
        if layer not in inner:
            irregular |= layer in (1, 2) or (isinstance(part, Gaussian) and not pairs)
        elif not _part_within(inner[layer], part, big):
            return None
        else:
            irregular |= getattr(inner[layer], "classes", 0) != getattr(part, "classes", 0)
            # Equal classes, and so a chi-square with too many degrees of freedom, by another route.
            irregular |= isinstance(part, Latent) and _all_one(small)
    return irregular


def _all_one(fit: Fit) -> bool:
    return bool((fit.params.iloc[fit.model.spans["kappa"]] == 1).all())


def _part_within(a: Structure, b: Structure, big: Fit) -> bool:
    if type(a) is not type(b) or not _formulas_within(a.formulas, b.formulas):
        return False
    if isinstance(a, Markov) and isinstance(b, Markov):
        if a.needs.positions:
            return a.order == b.order and (not b.stationary or (a.stationary and a.tau is b.tau))
        term = big.model.terms.get("tau")
        return a.order == b.order and (not isinstance(term, Functional) or _can_be_constant(term, big))
    if isinstance(a, Dropout) and isinstance(b, Dropout):
        return MECHANISMS.index(a.mechanism) <= MECHANISMS.index(b.mechanism)
    if isinstance(a, Latent) and isinstance(b, Latent):
        return a.classes <= b.classes
    if isinstance(a, Saturated) and isinstance(b, Saturated):
        return a.symmetric or not b.symmetric
    return a.constant() == b.constant()


def _can_be_constant(term: Functional, big: Fit) -> bool:
    theta = term.start(np.full(len(term.slot.tags), 1.37))
    return bool(np.allclose(term.values(theta[:, None], big.study.blocks[0])[0], 1.37, atol=1e-6))


def _formulas_within(small: Mapping[str, str], big: Mapping[str, str]) -> bool:
    def terms(formula: str) -> set[frozenset[str]]:
        return {frozenset(term) for term in formula_terms(f"{formula} + 1")}

    return all(terms(formula) <= terms(big.get(name, "1")) for name, formula in small.items())


def _somewhere(fit: Fit, near: Array, generator: np.random.Generator) -> Array:
    """Coefficients in general position that satisfy the fit's constraints."""
    space = Space.of(fit.model, fit.constraints)
    result: Array = space.origin + space.basis @ (
        space.nearest(near) + generator.uniform(0, 1e-3, space.size)
    )
    return result


def _constraints_hold(small: Fit, big: Fit, generator: np.random.Generator) -> bool:
    """Whether the larger fit's constraints on the association hold throughout the smaller model."""
    values = dict(
        zip(small.model.names, small.model.natural(_somewhere(small, small.theta, generator))[0], strict=True)
    )
    space, own = Space.of(big.model, big.constraints), slice(big.model.margins.size, None)
    wanted = []
    for p in big.model.parameters[own]:
        absent = (
            big.model.terms[p.slot].slot.neutral
            if p.slot not in small.model.terms
            else generator.uniform(0.1, 0.9)
        )
        value = values.get(p.name, 0.0 if p.tag is None and not p.name.endswith("Intercept") else absent)
        wanted.append(SCALES[p.scale].to(np.array(value)))
    to_user = big.model.to_user[own]
    return _spanned(to_user @ space.basis, np.array(wanted) - to_user @ space.origin)


def _margins_within(
    small: Fit, big: Fit, rows: tuple[pd.DataFrame, ...], generator: np.random.Generator
) -> bool:
    """Whether the larger regression can give the margins of the smaller, whatever their links and columns."""
    inner, outer = small.model.margins, big.model.margins
    near = small.theta.copy()
    near[: inner.size] = (
        inner.flat(small.study.level_counts) + generator.uniform(-0.03, 0.03, inner.size) / inner.cuts
    )
    theta = _somewhere(small, near, generator)[: inner.size, None]
    block = small.study.rows(rows[0], ["margins"])[0]
    eta = inner.predictors(theta, block)
    if (inner.kind, inner.link, inner.reference) != (outer.kind, outer.link, outer.reference):
        with np.errstate(all="ignore"):
            eta = outer.linked(inner.probabilities(eta)[0])
    space, block = Space.of(big.model, big.constraints), big.study.rows(rows[1], ["margins"])[0]
    origin = space.origin[: outer.size, None]
    base = outer.predictors(origin, block)
    moves = [
        outer.predictors(origin + move[:, None], block) - base
        for move in space.basis[: outer.size].T
        if move.any()
    ]
    return _spanned(np.reshape(moves, (len(moves), base.size)).T, (eta - base).ravel())


def _spanned(matrix: Array, target: Array) -> bool:
    if not np.isfinite(target).all():
        return False
    return bool(np.abs(target - matrix @ np.linalg.lstsq(matrix, target)[0]).max(initial=0) < 1e-8)
