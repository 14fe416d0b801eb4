"""Whether two fits are of the same data, and whether one's model lies within the other's."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.linalg import orth

from jointcat.arrays import Array
from jointcat.data.frames import column, columns
from jointcat.estimate.likelihood.space import Space
from jointcat.model.structure import Shape, Structure
from jointcat.model.structures.dropout import MECHANISMS, Dropout
from jointcat.model.structures.gaussian import Gaussian
from jointcat.model.structures.latent import Latent
from jointcat.model.structures.markov import Markov
from jointcat.model.structures.necessary import Necessary
from jointcat.model.structures.propensity import Propensity
from jointcat.model.structures.saturated import Saturated
from jointcat.model.terms import Functional
from jointcat.results.fit import Fit
from jointcat.results.regression import Regression
from jointcat.selection.embedding import embedded, every_step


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
    """None if `small` is not known to be nested in `big`; "regular" if chi-square applies, else "boundary"."""
    if small.n_params >= big.n_params or small.study.levels.values != big.study.levels.values:
        return None
    rows = aligned_rows(small, big)
    if rows is None or not _same_units(small, big, rows):
        return None
    inner, outer = ({part.layer: part for part in fit.model.association.parts} for fit in (small, big))
    imitated = _imitated(inner, outer, big.model.shape)
    kept = {layer: part for layer, part in inner.items() if layer not in imitated}
    if not all(layer in outer and _part_within(part, outer[layer]) for layer, part in kept.items()):
        return None
    unknown = [slot.name for layer in imitated.values() for slot in outer[layer].slots(big.model.shape)]
    if (theta := embedded(small, big, rows, unknown)) is None:
        return None
    # Without N, L or a class, the larger model is at an edge where some of its parameters mean nothing.
    mixed = any(
        layer not in kept or getattr(kept[layer], "classes", 0) != getattr(outer[layer], "classes", 0)
        for layer in outer.keys() & {1, 2}
    )
    irregular = mixed or _on_edge(small, big) or _uncorrelated(small, big) or _loose_function(big, theta)
    return "boundary" if irregular else "regular"


def _same_units(small: Fit, big: Fit, rows: tuple[pd.DataFrame, pd.DataFrame]) -> bool:
    """Whether the fits put the units in the same places, where the smaller structure cares."""
    needs = small.study.needs
    if not (needs.chain or needs.ordered or needs.positions):
        return True
    codes = [
        study.units.codes(column(own, study.spec.unit)) if study.units and study.spec.unit else np.zeros(0)
        for study, own in zip((small.study, big.study), rows, strict=True)
    ]
    # Two units without names are exchangeable in every structure that allows them.
    return np.array_equal(codes[0], codes[1]) or (not len(codes[0]) and big.model.shape.largest == 2)


def _imitated(inner: Mapping[int, Structure], outer: Mapping[int, Structure], shape: Shape) -> dict[int, int]:
    """The layers of the smaller structure that a part of another kind can imitate, each with that part's layer."""
    marginal, table = Necessary(marginal=True), outer.get(4)
    if isinstance(table, Saturated) and 4 not in inner:
        # These have dependence ratios that are the same at any margins, and for any set of units.
        pair = len(shape.positions) == 2 and (shape.f == 2 or not table.symmetric)
        return {
            layer: 4
            for layer, part in inner.items()
            if not part.formulas
            and (part == marginal or isinstance(part, Latent | Propensity) or (pair and part == Markov()))
        }
    by_class = (
        inner.get(1) == marginal != outer.get(1) and 2 not in inner and isinstance(outer.get(2), Latent)
    )
    return {1: 2} if by_class else {}


def _part_within(a: Structure, b: Structure) -> bool:
    """Whether b is a, or a larger structure of its kind. Covariates are compared by their columns, later."""
    if isinstance(a, Markov) and isinstance(b, Markov):
        return a.order == b.order and (
            not a.needs.positions or not b.stationary or (a.stationary and a.tau == b.tau)
        )
    if isinstance(a, Dropout) and isinstance(b, Dropout):
        return MECHANISMS.index(a.mechanism) <= MECHANISMS.index(b.mechanism)
    if isinstance(a, Latent) and isinstance(b, Latent):
        return a.classes <= b.classes
    if isinstance(a, Saturated) and isinstance(b, Saturated):
        return a.symmetric or not b.symmetric
    if isinstance(a, Gaussian) and isinstance(b, Gaussian):
        return (a.correlation, a.pairwise) == (b.correlation, b.pairwise)
    return a.constant() == b.constant()


def _on_edge(small: Fit, big: Fit) -> bool:
    """Whether the data or the constraints hold a fit where the larger model's parameters are not free to move."""
    kinds = {notice.kind for fit in (small, big) for notice in fit.notices}
    if small.at_boundary or kinds & {"boundary", "not-identified"}:
        return True
    model = small.model
    at_limit = np.isclose(small.theta, model.limits, rtol=1e-9, atol=1e-9).any(0)
    fixed = np.array(big.model.names)[big.uncertainty.fixed(big.model.to_user)]
    if not np.isin(np.array(model.names)[at_limit], fixed).all():
        return True
    if "share" not in model.terms:
        return False
    # Equal classes, or an empty last one, are fewer classes by another route.
    states = [model.at(small.theta, block).values for block in small.study.blocks]
    count = len(model.terms["share"].slot.tags)
    kappa = np.hstack([values["kappa"].reshape(count, -1) for values in states])
    pairs = combinations([np.ones_like(kappa[0]), *kappa], 2)
    empty = all(np.allclose(values["share"].sum(0), 1) for values in states)
    return empty or any(np.allclose(a, b) for a, b in pairs)


def _uncorrelated(small: Fit, big: Fit) -> bool:
    """Whether the smaller fit has rho = 0, the lowest that the full Gaussian model of three units or more has."""
    if "rho" not in big.model.terms or big.model.shape.largest == 2:
        return False
    states = (small.model.at(small.theta, block) for block in small.study.blocks)
    return any(np.min(state.values.get("rho", 0.0)) < 1e-8 for state in states)


def _loose_function(big: Fit, theta: Array) -> bool:
    """Whether a parameter of a function for tau has no effect at theta, as a1 in 1 + a0 exp(a1 t) at a0 = 0."""
    if not isinstance(term := big.model.terms.get("tau"), Functional):
        return False
    span, block = big.model.spans["tau"], every_step(big)
    moves = orth(Space.of(big.model, big.constraints).basis[span])
    slopes = [
        (
            term.values((theta[span] + h)[:, None], block)[0]
            - term.values((theta[span] - h)[:, None], block)[0]
        ).ravel()
        for h in 1e-5 * moves.T
    ]
    return bool(slopes) and bool(np.linalg.matrix_rank(np.array(slopes) / 2e-5, tol=1e-5) < len(slopes))
