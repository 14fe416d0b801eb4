"""Whether two fits are of the same data, and whether one's model lies within the other's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import orth

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.frames import column, columns
from jointcat.data.prepare import prepare
from jointcat.data.random_terms import MixedSpecification
from jointcat.data.study import Study
from jointcat.estimate.likelihood.space import Space
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.record import Record
from jointcat.inference.status import named
from jointcat.io.spelling import fold
from jointcat.model.kernel import Values
from jointcat.model.terms import Functional
from jointcat.selection.embedding import embedded, every_step


def aligned_rows(a: Record, b: Record) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The rows of two fits in one order, or None if they are not the same responses in the same clusters."""
    rows, keys = [], []
    shared = [name for name in a.study.spec.keys if name in b.study.spec.keys]
    # A mixed model's cluster is only one of its factors, and a smaller model may lack it.
    mixed = any(isinstance(fit.study.spec, MixedSpecification) for fit in (a, b))
    if mixed:
        held = set.intersection(*({fold(name) for name in fit.study.frame} for fit in (a, b)))
        shared = [name for name in (*a.study.spec.keys, *b.study.spec.keys) if fold(name) in held]
    for study in (a.study, b.study):
        if study.spec.trials and not study.counted:
            # Independence keeps the counts, where other structures have a row for each trial.
            study = prepare(study.spec, study.given, replace(study.needs, counted=True))
        spec, used = study.spec, study.used
        key = columns(used, dict.fromkeys(shared if mixed else [*spec.cluster, *shared]))
        key = key.set_axis(range(key.shape[1]), axis=1).astype(str)
        key["y"] = np.array([str(level) for level in study.levels.values])[study.responses(used)]
        key["weight"] = study.weights.round(9)
        hashes = pd.util.hash_pandas_object(key, index=False).to_numpy()
        order = np.argsort(hashes, kind="stable")
        rows.append(used.take(order))
        keys.append(hashes[order])
    return (rows[0], rows[1]) if np.array_equal(*keys) else None


class Nesting(NamedTuple):
    """How one fit lies within another."""

    regular: bool
    """Whether chi-square applies, as the smaller model lies on no edge of the larger."""
    tested: Array
    """(m, size) the contrasts of the larger fit's regression that the smaller one holds fixed."""
    variances: int | None = None
    """How many random effects the smaller one lacks, if the larger has any."""


def nesting(small: LikelihoodRecord, big: LikelihoodRecord) -> Nesting | None:
    """None if `small` is not known to be nested in `big`."""
    if small.n_params >= big.n_params or small.study.levels.values != big.study.levels.values:
        return None
    rows = aligned_rows(small, big)
    if rows is None or not _same_units(small, big, rows):
        return None
    shape, outer = big.model.shape, big.model.association.parts
    # The slots of a part that imitates one of another kind have values that are not worked out.
    unknown: list[str] = []
    for part in small.model.association.parts:
        if not any(own.layer == part.layer and own.contains(part, shape) for own in outer):
            taken = {other.layer for other in small.model.association.parts}
            stand_ins = [own for own in outer if own.layer not in taken and own.imitates(part, shape)]
            if not stand_ins:
                return None
            unknown += [slot.name for slot in stand_ins[0].slots(shape)]
    if (found := embedded(small, big, rows, unknown)) is None:
        return None
    theta, tested = found
    if outer and (variances := outer[0]._added_variances(small.model.association)) is not None:
        return Nesting(not variances, tested, variances)
    values = _values(small)
    edge = any(part.degenerate(values, shape) for part in (*outer, *small.model.association.parts))
    return Nesting(not (edge or _on_edge(small, big) or _loose_function(big, theta)), tested)


def _same_units(
    small: LikelihoodRecord, big: LikelihoodRecord, rows: tuple[pd.DataFrame, pd.DataFrame]
) -> bool:
    """Whether the fits put the units in the same places, where the smaller structure cares."""
    needs, specs = small.study.needs, (small.study.spec, big.study.spec)
    linked = needs.chain or needs.real_time
    if (linked or "rho_group" in small.model.terms) and specs[0].group != specs[1].group:
        return False
    if (linked or needs.timed) and _clock(small.study) != _clock(big.study):
        return False
    if not (needs.chain or needs.ordered or needs.positions):
        return True
    codes = [
        study.units.codes(column(own, study.spec.unit)) if study.units and study.spec.unit else np.zeros(0)
        for study, own in zip((small.study, big.study), rows, strict=True)
    ]
    # Two units without names are exchangeable in every structure that allows them.
    return np.array_equal(codes[0], codes[1]) or (not len(codes[0]) and big.model.shape.largest == 2)


def _clock(study: Study) -> str | None:
    """The column that a structure takes its times from, if it reads any."""
    return (study.spec.time or study.spec.unit) if study.follows_time else None


def _values(fit: LikelihoodRecord) -> Values:
    """(k, m) the values that each slot takes in the data."""
    states = [fit.model.at(fit.theta, block).values for block in fit.study.blocks]
    return {
        name: np.hstack([own[name].reshape(len(own[name]), -1) for own in states]) for name in fit.model.terms
    }


def _on_edge(small: LikelihoodRecord, big: LikelihoodRecord) -> bool:
    """Whether the data or the constraints hold a fit where the larger model's parameters are not free to move."""
    if small.status.at_boundary or small.status.unidentified or big.status.active or big.status.unidentified:
        return True
    at_limit = np.asarray(
        np.isclose(small.theta, small.model.limits, rtol=tol.NEGLIGIBLE, atol=tol.NEGLIGIBLE).any(0)
    )
    return not set(named(small.model, at_limit)) <= set(big.status.fixed)


def _loose_function(big: LikelihoodRecord, theta: Array) -> bool:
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
        for h in tol.CENTRAL_STEP * moves.T
    ]
    return bool(slopes) and bool(
        np.linalg.matrix_rank(np.array(slopes) / (2 * tol.CENTRAL_STEP), tol=tol.DIFFERENCED) < len(slopes)
    )
