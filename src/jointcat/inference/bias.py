"""Whether a regression answers the question that it was asked: one rule for likelihoods and for GEE.

A fit is compared with an estimator that needs no model of the association. That is independence; or, where the
responses foretell dropout, GEE weighted for it (Robins, Rotnitzky and Zhao 1995). The comparison is Hausman's (1978),
without his assumption that the fit is efficient, and takes one scoring step from the fit. The cluster means of the
covariates test the condition of Pepe and Anderson (1994), that other units' covariates say nothing of a response.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import linalg, special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.attendance import LEVEL
from jointcat.data.cluster_means import is_mean_of
from jointcat.data.clusters import Block, Blocks
from jointcat.data.study import Study
from jointcat.data.survey import spread
from jointcat.errors import ModelError
from jointcat.estimate.gee.dropout_weights import DropoutWeights
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.gee.residuals import Residuals
from jointcat.estimate.likelihood.maximum import Estimate
from jointcat.inference.record import Record
from jointcat.inference.sandwich import exchangeable, larger, relies_on_classes
from jointcat.inference.status import Cause, Finding, Status
from jointcat.inference.uncertainty import p_values
from jointcat.p_values import score_test

MATERIAL = 0.5
"""In standard errors, with a known cause. Such a bias lowers a 95% interval's coverage to 92%."""
LARGE = 1.0
"""With no known cause. Where the formula is only roughly right, any two weightings of the data differ by less."""
_GROSS = 0.001
"""The level at which the fitted margins are rejected outright, intercepts included."""
_SUGGESTIVE = 0.05
_WIDEST_TERM = 10

Estimator = Literal["independence", "weighted", "correlated", "likelihood"]
"""How a fit weights a cluster's responses. "correlated" is GEE with a working correlation."""


def assessed(
    fit: Record, estimator: Estimator, weights: DropoutWeights | None = None, estimate: Estimate | None = None
) -> Status:
    """The fit's status with the verdict. `weights` undo dropout, and `estimate` is that of a likelihood."""
    seen = fit.study.attendance
    # With one level to be left, independent rows that stop are a model of the hazard in discrete time.
    hazard = len(fit.study.levels) == len(seen.absorbing) + 1 and estimator == "independence"
    if seen.stops and not hazard:
        return replace(fit.status, distortion=Finding("absorbing", tuple(fit.model.margins.names)))
    status = _compared(fit, estimator, weights, estimate)
    # The coefficients still compare the groups, so the finding names none.
    if seen.absorbing and not status.unsettled:
        return replace(status, unsettled=Finding("absorbing", ()))
    return status


def _compared(
    fit: Record, estimator: Estimator, weights: DropoutWeights | None, estimate: Estimate | None
) -> Status:
    seen, status = fit.study.attendance, fit.status
    if not status.stationary or not fit.uncertainty.free[: fit.model.margins.size].any():
        return status
    with np.errstate(all="ignore"):
        if fit.study.needs.first_missed:
            return _without_reference(fit, estimate)
        if seen.selective and estimator == "likelihood":
            # The weighted rows lack any covariates of the share that is susceptible.
            if weights is None or len(fit.model.population_designs) > 1:
                return _without_reference(fit, estimate)
            return _against_weighted(fit, weights, estimate)
        if seen.selective:
            return status if estimator == "weighted" and seen.dropout_only else _selected(fit)
        if estimator in ("correlated", "likelihood"):
            return _against_independence(fit, estimate)
        if seen.informative_size and estimator == "independence":
            shift = _gained_by_correlation(fit)
            return replace(status, unsettled=shift.finding("size", shift.suggestive) if shift else None)
        means = _ClusterMeans.of(fit)
        return replace(status, contextual=_step(fit, fit.study, means).contextual if means.tested else ())


def _against_independence(fit: Record, estimate: Estimate | None) -> Status:
    seen, association = fit.study.attendance, fit.model.association
    step = _step(fit, fit.study, _ClusterMeans.of(fit))
    shift = _Shift.of(fit, step)
    status = _at_edge(fit, shift, estimate)
    if status.distortion:
        return status
    if seen.informative_size:
        return replace(status, unsettled=shift.finding("size", shift.suggestive | shift.clear))
    status = replace(status, contextual=step.contextual)
    if (shift.material & _reads(fit, step.contextual)).any():
        return replace(status, distortion=shift.finding("other-units", shift.material))
    rows = fit.model.margins.to_user[shift.material, None]
    if estimate and len(rows) and relies_on_classes(fit.study, fit.model, estimate, rows):
        status = replace(status, suspect=status.suspect or shift.finding("classes", shift.material))
    any_margins = all(part.on_odds_scale() == part for part in association.parts)
    if seen.unequal and not seen.ordered and any_margins and not shift.gross.any():
        return replace(status, unsettled=shift.finding("size", shift.clear))
    return replace(status, distortion=shift.finding("association", shift.clear))


def _against_weighted(fit: Record, weights: DropoutWeights, estimate: Estimate | None) -> Status:
    """Either the association or the model of leaving may be the wrong one, so only an edge proves a fault."""
    step = _step(fit, weights.study, _ClusterMeans.of(fit), weights.blocks)
    shift = _Shift.of(fit, replace(step, influence=weights.adjusted(step.influence)))
    status = _at_edge(fit, shift, estimate)
    if status.distortion:
        return status
    both = (shift.material & _reads(fit, step.contextual)).any()
    unsettled = (
        shift.finding("other-units", shift.material) if both else shift.finding("weights", shift.clear)
    )
    return replace(status, unsettled=unsettled, contextual=step.contextual)


def _without_reference(fit: Record, estimate: Estimate | None) -> Status:
    """Nothing can show that an edge is harmless, nor which effect the other units' covariates have left."""
    margins = fit.model.margins
    if estimate and estimate.binding and margins.varying:
        return replace(
            fit.status, distortion=Finding("edge", tuple(margins.names[i] for i in margins.varying))
        )
    means = _ClusterMeans.of(fit)
    contextual = _step(fit, fit.study, means).contextual if means.tested else ()
    names = tuple(margins.names[i] for i in np.flatnonzero(_reads(fit, contextual)))
    return replace(
        fit.status, unsettled=Finding("other-units", names) if names else None, contextual=contextual
    )


def _selected(fit: Record) -> Status:
    """The estimates that selection biases are those that move once the responses are allowed to go together."""
    shift, names = _gained_by_correlation(fit), tuple(fit.model.margins.names)
    found = (
        Finding("selection", names)
        if shift is None
        else shift.finding("selection", shift.distance > MATERIAL)
    )
    return replace(fit.status, distortion=found)


def _at_edge(fit: Record, shift: "_Shift", estimate: Estimate | None) -> Status:
    """An edge that ties the margins to the association pulls them for certain, but perhaps not by much."""
    if not (estimate and estimate.binding):
        return fit.status
    proven = shift.finding("edge", shift.gross | (shift.material & shift.significant))
    return replace(fit.status, distortion=proven, suspect=shift.finding("edge", shift.material))


def _gained_by_correlation(fit: Record) -> "_Shift | None":
    """Exchangeable GEE against independence; None where the design allows no correlation."""
    try:
        correlated = exchangeable(fit.study, fit.model.margins, fit.theta[: fit.model.margins.size])
    except ModelError:
        return None
    return _Shift.of(fit, _step(fit, fit.study), _step(fit, fit.study, equations=correlated))


def _reads(fit: Record, variables: tuple[str, ...]) -> Array:
    """Which of the margins' coefficients belong to a term that reads one of these."""
    margins, reads = fit.model.margins, fit.study.term_variables
    return np.array([bool(reads[margins.design.terms[j]] & set(variables)) for j in margins.columns])


class _ClusterMeans(NamedTuple):
    """Columns whose cluster means are added to the regression, as combinations (m, p) of the standardised ones."""

    columns: Array
    tested: dict[str, list[int]]
    """The rows of `columns` of each covariate. The others are only allowed for."""

    @classmethod
    def of(cls, fit: Record) -> "_ClusterMeans":
        study, design = fit.study, fit.model.margins.design
        seen, raw = study.attendance, np.linalg.inv(design.whiten).T
        # Under selection, the mean time of a cluster's responses is itself a sign of its responses.
        clocks = {*seen.clocks} if seen.selective else set()
        columns, tested = [np.zeros((0, len(raw)))], dict[str, list[int]]()
        for label, reads in study.term_variables.items():
            own = raw[[j for j, term in enumerate(design.terms) if term == label]]
            timing = bool(reads & clocks) and reads <= clocks | seen.constant.keys()
            if not (0 < len(own) <= _WIDEST_TERM and (timing or len(reads) == 1)):
                continue
            own, name, start = np.linalg.qr(own.T)[0].T, min(reads), sum(map(len, columns))
            parted = any(is_mean_of(other, name) for other in design.variables)
            if timing or (not parted and _varies_at_both_levels(study, own)):
                columns.append(own)
                if not timing:
                    tested.setdefault(name, []).extend(range(start, start + len(own)))
        return cls(np.vstack(columns if tested else columns[:1]), tested)


def _means(study: Study, columns: Array, block: Block) -> tuple[Array, Array]:
    """Some columns (m, q, n), and their means (m, n) over each cluster's responses."""
    x = np.tensordot(columns, block.designs["margins"], 1)
    count = block.observed * (block.count if study.spec.trials else 1)
    return x, (x * count).sum(1) / count.sum(0)


def _varies_at_both_levels(study: Study, columns: Array) -> bool:
    within, means = False, []
    for block in study.blocks:
        x, own = _means(study, columns, block)
        within = within or bool((np.abs(x - own[:, None]) * block.observed).max() > tol.NO_EFFECT)
        means.append(own)
    return within and bool(np.ptp(np.hstack(means), axis=1).max() > tol.NO_EFFECT)


@dataclass(frozen=True)
class _Step:
    """One scoring step of GEE from a fit's coefficients, with the fit's penalty."""

    study: Study
    move: Array
    root: Array
    """(size, k) a root of the inverse information."""
    influence: Array
    """(size, distinct clusters)"""
    contextual: tuple[str, ...]
    """The covariates whose cluster means predict the response."""


def _step(
    fit: Record,
    study: Study,
    means: _ClusterMeans | None = None,
    blocks: Blocks | None = None,
    equations: Equations | None = None,
) -> _Step:
    """By default under independence, on the study's own blocks."""
    model, margins = fit.model, fit.model.margins
    equations = equations or Equations.of(study, margins, "independence", blocks)
    theta, size, weight = fit.theta[: margins.size], margins.size, study.cluster_weights
    patterns = np.eye(margins.cuts) if margins.kind == "nominal" else margins.slopes[None]
    added = 0 if means is None else len(means.columns) * len(patterns)
    information, by_block = np.zeros((size + added,) * 2), []
    for block in equations.blocks:
        moves = None
        if means is not None and added:
            mean = _means(study, means.columns, block)[1][:, None, None, None]
            moves = (mean * patterns[..., None, None] * block.present).reshape(added, -1, *block.y.shape)
        everyone = model.population(fit.theta, block) if model.conditional else None
        residuals = Residuals.at(margins, theta, block, equations.working.contrasts, everyone)
        system = equations.working.whitened(residuals, moves).reshape(size + added + 1, -1, len(block.weight))
        by_block.append(np.einsum("pdn,dn->pn", system[:-1], system[-1]))
        rows = (system[:-1] * np.sqrt(block.weight)).reshape(size + added, -1)
        information += rows @ rows.T
    scores = np.hstack(by_block)
    # Thresholds that have met stay together. An edge of the association binds no other estimator.
    basis = linalg.orth(
        (fit.uncertainty.free if model.association.linked else fit.uncertainty.tangent)[:size], tol.NEGLIGIBLE
    )
    root = _inverse_root(information[:size, :size], basis)
    influence = root @ (root.T @ scores[:size])

    contextual = []
    for name, own in means.tested.items() if means else ():
        assert means
        others = np.setdiff1d(range(len(means.columns)), np.concatenate(list(means.tested.values())))
        tested, allowed = (
            size + np.add.outer(np.asarray(rows, int) * len(patterns), range(len(patterns))).ravel()
            for rows in (own, others)
        )
        null = _inverse_root(
            information, np.hstack([np.eye(size + added, size) @ basis, np.eye(size + added)[:, allowed]])
        )
        efficient = scores[tested] - information[tested] @ null @ (null.T @ scores)
        deviations = study.spread(efficient)
        df = study.sampling.df if study.sampling else np.inf
        if score_test(efficient @ weight, deviations @ deviations.T, df)[2] * len(means.tested) < LEVEL:
            contextual.append(name)
    move = root @ (root.T @ (scores[:size] @ weight + equations.penalty(theta)[1]))
    return _Step(study, move, root, influence, tuple(contextual))


def _inverse_root(information: Array, basis: Array) -> Array:
    """Along the `basis`. A direction without information is one of separation, where every score has one sign."""
    sizes, axes = np.linalg.eigh(basis.T @ np.nan_to_num(information) @ basis)
    result: Array = basis @ axes[:, sizes > tol.UNINFORMED] / np.sqrt(sizes[sizes > tol.UNINFORMED])
    return result


@dataclass(frozen=True)
class _Shift:
    """How far each of the margins' coefficients lies from a reference's."""

    names: list[str]
    effects: Array
    """Which are those of covariates."""
    distance: Array
    """In the reference's standard errors."""
    p_value: Array
    """Hausman's."""
    gross: Array
    """Which the reference's own interval rejects outright."""

    @classmethod
    def of(cls, fit: Record, reference: _Step, other: _Step | None = None) -> "_Shift":
        """Of the fit, or of another step from it."""
        study, margins = fit.study, fit.model.margins
        rows, size = margins.to_user, margins.size
        move = reference.move - (other.move if other else 0)
        own = other.influence if other else fit.influence[:size]
        deviations = reference.study.spread(reference.influence)
        errors = np.maximum(*(np.linalg.norm(rows @ root, axis=1) for root in (deviations, reference.root)))
        distance = np.nan_to_num(
            np.abs(rows @ move) / np.where(errors > tol.NEGLIGIBLE * errors.max(), errors, np.inf)
        )
        if reference.study is study:
            apart = study.spread(rows @ (own - reference.influence))
        else:
            ours, theirs = (each.table.clusters.member for each in (study, reference.study))
            apart = spread(
                None, rows @ (own[:, ours] - reference.influence[:, theirs]), study.frequencies, None
            )
        df = study.sampling.df if study.sampling else max(study.n_clusters - 1, 1)
        p_value = p_values(rows @ move / np.linalg.norm(apart, axis=1), df)

        # Among many coefficients, the joint test can overlook the one that a strong covariate has lost.
        gross = p_values(distance, df) * size < _GROSS
        if not (gross.any() or study.sampling) and (k := reference.root.shape[1]):
            back = np.linalg.pinv(reference.root)
            variance = back @ deviations @ deviations.T @ back.T
            if margins.penalised:
                # Responses that all agree leave the sandwich nothing, so it has the floor of the fit's own errors.
                variance = larger(variance, np.eye(k))
            statistic = (back @ move) @ np.linalg.lstsq(variance, back @ move)[0]
            gross[distance.argmax()] = special.chdtrc(k, statistic) < _GROSS and distance.max() > MATERIAL
        return cls(margins.names, np.isin(np.arange(size), margins.varying), distance, p_value, gross)

    @property
    def material(self) -> Array:
        result: Array = self.effects & (self.distance > MATERIAL)
        return result

    @property
    def suggestive(self) -> Array:
        """Material, and unlikely to be chance. With no covariate, the intercepts are what is reported."""
        reported = self.effects if self.effects.any() else ~self.effects
        result: Array = reported & (self.distance > MATERIAL) & (self.p_value < _SUGGESTIVE)
        return result

    @property
    def significant(self) -> Array:
        """With Bonferroni's adjustment."""
        result: Array = self.effects & (self.p_value * self.effects.sum() < LEVEL)
        return result

    @property
    def clear(self) -> Array:
        """Beyond doubt, whatever the cause."""
        result: Array = self.gross | (self.significant & (self.distance > LARGE))
        return result

    def finding(self, cause: Cause, which: Array) -> Finding | None:
        """None if no coefficient is marked. The furthest come first."""
        order = [i for i in np.argsort(-self.distance.round(6), kind="stable") if which[i]]
        return Finding(cause, tuple(self.names[i] for i in order)) if order else None
