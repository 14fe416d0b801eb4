"""Covariances that hold whether or not the association is right, for likelihood and GEE fits alike."""

from dataclasses import replace
from functools import partial
from typing import Literal, get_args

import numpy as np
from scipy import linalg, special

from jointcat import tolerances as tol
from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks, subsample, total_weight
from jointcat.data.study import Study
from jointcat.data.survey import summed
from jointcat.errors import DataError, ModelError, listing
from jointcat.estimate.gee.bounds import Bounds
from jointcat.estimate.gee.dropout_weights import DropoutWeights
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.gee.solve import Solution, free_directions
from jointcat.estimate.likelihood.kkt import FLAT
from jointcat.estimate.likelihood.maximum import Estimate
from jointcat.inference.class_guard import class_driven, has_classes, within_squares
from jointcat.inference.leverage import Leverage, Satterthwaite, inflation, lone_directions
from jointcat.inference.survey_degrees import survey_degrees
from jointcat.inference.two_way import Welch, by_cell, by_crossed
from jointcat.inference.uncertainty import Uncertainty
from jointcat.io.spelling import fold
from jointcat.model.joint import Model
from jointcat.model.margins import Margins

Covariance = Literal["auto", "model", "robust"]
GeeCovariance = Literal["auto", "model", "robust", "mancl-derouen", "kauermann-carroll", "fay-graubard"]

FEW_CLUSTERS = 50
"""Below this the plain sandwich is clearly too small."""
_LARGE_CLUSTER = 30
"""A dummy for each cluster of m responses inflates the slopes by about 1 / (m - 1)."""
_POWERS = {"auto": 0.5, "kauermann-carroll": 0.5, "mancl-derouen": 1.0}
_FAY_GRAUBARD_BOUND = 0.75
_CLUSTERS_FOR_RHO = 3000
"""Enough for a working correlation that only weighs the clusters' leverages."""


def require_covariance(study: Study, covariance: str, choices: object, *, weighted: bool = False) -> None:
    """Refuse a covariance that is unknown, or that the design or the number of clusters rules out."""
    require_choice("covariance", covariance, get_args(choices))
    if study.sampling and covariance not in ("auto", "robust"):
        raise ModelError("The errors of a survey come from its design. Leave covariance at 'auto'.")
    if study.spec.crossed and covariance not in ("auto", "robust"):
        raise ModelError("With crossed=, the errors are two-way sandwiches. Leave covariance at 'auto'.")
    if weighted and covariance == "model":
        raise ModelError("Weighted equations have no model-based covariance. Use covariance='auto'.")
    factors = set(map(fold, study.designs["margins"].categories))
    dummies = factors >= set(map(fold, study.spec.cluster)) and residual_df(study) < 1
    if dummies and (covariance != "model" or study.nobs < _LARGE_CLUSTER * study.n_clusters):
        raise DataError(
            f"The formula has a term for each cluster of {listing(study.spec.cluster)}, which inflates the other "
            "effects: for pairs it squares an odds ratio. To compare units within clusters, leave that term out "
            "and use within(). If the clusters are large centres, make the patient the cluster."
        )
    if (
        covariance != "model"
        and study.n_clusters <= len(study.designs["margins"].kept)
        and residual_df(study) < 1
    ):
        raise DataError(
            f"Too few clusters: errors that allow for clustering need more clusters of {listing(study.spec.cluster)} "
            f"({study.n_clusters}) than the formula has columns that are constant within them. Check cluster=, "
            "drop terms, or trust the association with covariance='model'."
        )


def residual_df(study: Study, within: Array | None = None) -> float:
    """The clusters, less the columns that are constant within them."""
    squares = within_squares(study) if within is None else within
    return float(study.n_clusters - (np.linalg.eigvalsh(squares) < tol.NEGLIGIBLE).sum())


def likelihood_uncertainty(study: Study, model: Model, estimate: Estimate, covariance: str) -> Uncertainty:
    """The errors of a likelihood fit."""
    own = _by_likelihood(study, model, estimate, covariance)
    if covariance == "model" or not (study.spec.crossed or model.margins.penalised):
        return own
    if model.conditional and study.spec.crossed:
        raise ModelError(
            "crossed= needs a regression of everyone, and not of the susceptible. Use N-marginal."
        )
    equations = Equations.of(study, model.margins, "independence")
    return _widened(study, equations, estimate.theta[: model.margins.size], own, covariance)


def _by_likelihood(study: Study, model: Model, estimate: Estimate, covariance: str) -> Uncertainty:
    """Errors by cluster. "auto" is at least the sandwich and the model's own, in every direction."""
    bread, n = estimate.inverse_information, study.n_clusters
    own = Uncertainty(bread, estimate.free, estimate.tangent, estimate.flat)
    if covariance != "auto" and not study.sampling:
        if covariance == "model" and not model.kernel.composite:
            return own
        if covariance == "model" and n < FEW_CLUSTERS:
            # Godambe's errors are a sandwich too, and as much too small with few clusters.
            if (spare := n - estimate.n_free) < 1:
                raise DataError(
                    f"A pairwise fit needs more clusters ({n}) than parameters ({estimate.n_free})."
                )
            return replace(own, covariance=estimate.sandwich * n / spare, degrees=spare)
        return replace(own, covariance=estimate.sandwich)
    blocks, influence = model.sized(study.blocks), [bread @ scores for scores in estimate.scores]
    if study.sampling:
        variance = summed(study.sampling, zip(blocks, influence, strict=True))[1]
        if covariance != "auto":
            return replace(own, covariance=variance, degrees=study.sampling.df)
        leverage = working_leverage(study, model, estimate)
        if has_classes(model):
            variance = _guarded(study, model, estimate, leverage, within_squares(study), variance)
        return replace(own, covariance=variance, degrees=partial(survey_degrees, study.sampling, leverage))

    leverage, within = working_leverage(study, model, estimate), within_squares(study)
    size, df = model.margins.size, residual_df(study, within)
    corrected, weight = np.hstack(influence), np.concatenate([block.weight for block in blocks])
    to_whitened, start, lone = np.linalg.pinv(leverage.root), 0, []
    corrected[size:] *= np.sqrt(n / df)
    for block, design, _ in leverage.pieces():
        part = corrected[:size, start : start + len(block.weight)]
        whitened = to_whitened @ part
        part += leverage.root @ (inflation(design)(whitened, 0.5) - whitened)
        start += len(block.weight)
        lone.append(lone_directions(design))
    variance = larger(estimate.sandwich, larger((corrected * weight) @ corrected.T, bread))
    if has_classes(model):
        variance = _guarded(study, model, estimate, leverage, within, variance)
    alone = np.pad(leverage.root @ np.hstack(lone), ((0, model.size - size), (0, 0)))
    degrees = Satterthwaite(leverage, variance, df)
    return replace(own, covariance=variance, flat=np.hstack([own.flat, as_flat(alone)]), degrees=degrees)


def working_leverage(study: Study, model: Model, estimate: Estimate) -> Leverage:
    """A likelihood has no handy information for each cluster, so that of exchangeable GEE stands in for it."""
    size = model.margins.size
    theta, blocks = estimate.theta[:size], study.blocks
    with np.errstate(all="ignore"):
        if model.conditional:
            blocks = tuple(_susceptible(model, estimate.theta, block) for block in model.sized(blocks))
        if model.association.linked:
            equations = exchangeable(study, model.margins, theta, blocks)
        else:
            equations = Equations.of(study, model.margins, "independence", blocks)
        information = equations.sums(theta)[0]
    variances, axes = np.linalg.eigh(estimate.inverse_information[:size, :size])
    return Leverage.of(equations, theta, information, axes[:, variances > tol.ROUNDING * variances.max()])


def exchangeable(study: Study, margins: Margins, theta: Array, blocks: Blocks | None = None) -> Equations:
    """The equations of exchangeable GEE, with the correlation of the residuals at theta."""
    few = equations = Equations.of(study, margins, "exchangeable", blocks)
    if sum(len(block.weight) for block in equations.blocks) > 2 * _CLUSTERS_FOR_RHO:
        share = _CLUSTERS_FOR_RHO / total_weight(equations.blocks)
        few = replace(equations, blocks=subsample(equations.blocks, share))
    working = equations.working.estimated(few.residuals(theta))
    rho = np.nan_to_num(working.parameters()["correlation"]).clip(0, 0.95)
    return replace(equations, working=replace(working, **{"rho": np.asarray(rho)}))


def relies_on_classes(study: Study, model: Model, estimate: Estimate, hypotheses: Array) -> bool:
    """Whether latent classes decide half the variance of some contrast in any of m sets (m, q, margins' size)."""
    if not has_classes(model):
        return False
    leverage = working_leverage(study, model, estimate)
    moves = class_driven(model, estimate.inverse_information, leverage, within_squares(study)).moves
    relied, whole = hypotheses @ moves[: model.margins.size], hypotheses @ leverage.root
    shares = np.linalg.svdvals(np.linalg.pinv(whole) @ relied) ** 2
    return bool((shares > 0.5).any())


def _susceptible(model: Model, theta: Array, block: Block) -> Block:
    """The block, with each cluster weighted by its chance of being one that the regression describes."""
    state = model.at(theta, block)
    logs = model.kernel.class_log_joint(state.mu, state.values, block.evidence(model.shape.f), block)
    return replace(block, weight=block.weight * special.softmax(logs, axis=0)[:-1].sum(0))


def _guarded(
    study: Study, model: Model, estimate: Estimate, leverage: Leverage, within: Array, variance: Array
) -> Array:
    """Where classes make a comparison precise, add its squared distance from GEE's, and be no surer than GEE."""
    contrasts, moves, strength = class_driven(model, estimate.inverse_information, leverage, within)
    if not len(strength):
        return variance
    own, size = contrasts @ variance @ contrasts.T, model.margins.size
    distance = np.zeros(len(own))
    # Where being seen depends on the responses, it is GEE that is biased.
    if not (study.attendance.selective or study.needs.first_missed):
        distance = np.sqrt(strength) * (moves[:size].T @ leverage.equations.sums(leverage.theta)[1])
    wanted = larger(own + np.outer(distance, distance), np.diag(strength))
    result: Array = variance + moves @ (wanted - own) @ moves.T
    return result


def larger(a: Array, b: Array) -> Array:
    """The matrix that is the larger of two covariances along each of their common axes. b spans a."""
    scale = np.sqrt(np.maximum(np.diag(b), tol.UNDERFLOW))
    variances, axes = np.linalg.eigh(b / np.outer(scale, scale))
    kept = variances > tol.SINGULAR
    root, back = (
        scale[:, None] * axes[:, kept] * np.sqrt(variances[kept]),
        axes[:, kept] / np.sqrt(variances[kept]),
    )
    ratios, turn = np.linalg.eigh(back.T @ np.nan_to_num(a / np.outer(scale, scale)) @ back)
    result: Array = b + (root @ turn * np.maximum(ratios - 1, 0)) @ (root @ turn).T
    return result


def as_flat(lone: Array) -> Array:
    """Moves of one standard error, scaled so that a quantity loses its error once they are a tenth of its variance."""
    result: Array = lone * np.sqrt(FLAT)
    return result


def gee_leverage(solution: Solution, bounds: Bounds) -> Leverage:
    """Along the bounds that are closed, and without the directions of separation."""
    equations = solution.equations
    basis = free_directions(equations.margins, bounds.slopes[bounds.closed(solution.theta)], solution.flat.T)
    return Leverage.of(equations, solution.theta, solution.information, basis)


def gee_uncertainty(
    study: Study, leverage: Leverage, flat: Array, dropout: DropoutWeights | None, covariance: str
) -> Uncertainty:
    """The errors of a GEE fit."""
    own = _by_equations(study, leverage, flat, dropout, covariance)
    if covariance == "model" or not (study.spec.crossed or leverage.equations.margins.penalised):
        return own
    # The floor and the crossed factor give an error also in the directions in which all clusters agree.
    own = replace(own, tangent=linalg.orth(np.hstack([leverage.root, own.flat])))
    return _widened(study, leverage.equations.independent, leverage.theta, own, covariance)


def _widened(
    study: Study, equations: Equations, theta: Array, own: Uncertainty, covariance: str
) -> Uncertainty:
    """With the floor of a penalised fit, and a crossed factor's part. Both come from the equations of independence."""
    size = len(theta)
    # Other parameters follow the margins as their covariance says, which keeps to any edge.
    follow = own.covariance[size:, :size] @ np.linalg.pinv(own.covariance[:size, :size], tol.ROUNDING)
    lift = np.vstack([np.eye(size), follow])
    basis = linalg.orth(own.tangent[:size], tol.NEGLIGIBLE)
    # A flat direction of the association moves the margins only by rounding, and takes none of theirs away.
    basis = basis @ np.linalg.svd(basis.T @ own.flat[:size])[0]
    basis = basis[:, ~own.unidentified(np.pad(basis.T, ((0, 0), (0, len(lift) - size))))]
    leverage = Leverage.of(equations, theta, equations.sums(theta)[0], basis)
    if equations.margins.penalised:
        floor = lift @ _if_exchangeable(study, leverage) @ lift.T
        # A sandwich may be singular, and spans the floor only once a trace of that is added.
        own = replace(own, covariance=larger(floor, own.covariance + tol.HALF_DIGITS * floor))
    if not study.spec.crossed:
        return own
    crossed, cells = (
        _by_equations(
            study.with_blocks(blocks),
            replace(leverage, equations=replace(equations, blocks=blocks)),
            np.zeros((size, 0)),
            None,
            covariance,
        )
        for blocks in (by_crossed(equations.blocks), by_cell(equations.blocks))
    )
    second, both = (lift @ part.covariance @ lift.T for part in (crossed, cells))
    total = own.covariance + second - both
    if covariance == "robust":
        variances, axes = np.linalg.eigh(total)
        total = (axes * np.maximum(variances, 0)) @ axes.T
    else:
        total = larger(both, larger(second, larger(total, own.covariance + tol.HALF_DIGITS * both)))
    flat = np.hstack([own.flat, lift @ crossed.flat])
    return replace(
        own, covariance=total, flat=flat, degrees=Welch(own, crossed) if covariance == "auto" else np.inf
    )


def _if_exchangeable(study: Study, leverage: Leverage) -> Array:
    """The covariance under independence's weights, if all pairs of a cluster had the residuals' mean correlation.

    Where responses all agree, their residuals are near 0, and so is the sandwich. This does not rest on them.
    """
    equations, k = leverage.equations, leverage.root.shape[1]
    if max(block.count.sum(0).max() for block in study.blocks) < 2:
        return np.asarray(leverage.root @ leverage.root.T)
    working = exchangeable(study, equations.margins, leverage.theta).working
    pairs = np.zeros((k, k))
    for residuals in replace(equations, working=working).residuals(leverage.theta):
        block, design = residuals.block, np.tensordot(leverage.root.T, residuals.system()[:-1], 1)
        whole = (design * np.sqrt(block.count)).sum(2)
        pairs += np.tensordot(whole * block.weight, whole, ([1, 2], [1, 2]))
    rho = float(np.mean(working.parameters()["correlation"]))
    return np.asarray(leverage.root @ ((1 - rho) * np.eye(k) + rho * pairs) @ leverage.root.T)


def _by_equations(
    study: Study, leverage: Leverage, flat: Array, dropout: DropoutWeights | None, covariance: str
) -> Uncertainty:
    """Errors by cluster. "auto" is CR2 with Satterthwaite's degrees of freedom, or a survey's own."""
    root, k = leverage.root, leverage.root.shape[1]
    meat, lone = np.eye(k), np.zeros((k, 0))
    if covariance != "model" and k:
        scores = []
        for _, design, residual in leverage.pieces():
            own = np.einsum("kdn,dn->kn", design, residual)
            if covariance == "fay-graubard":
                own = _fay_graubard(leverage, design, own)
            elif covariance in _POWERS and not study.sampling:
                own = inflation(design)(own, _POWERS[covariance])
            scores.append(own)
            lone = np.hstack([lone, lone_directions(design)])
        deviations = study.spread(dropout.adjusted(np.hstack(scores)) if dropout else np.hstack(scores))
        meat = deviations @ deviations.T
    variances, axes = np.linalg.eigh(meat)
    flat = np.hstack([flat, as_flat(root @ lone)])
    tangent = linalg.orth(np.hstack([root @ axes[:, variances > tol.COLLINEAR], flat]))
    uncertainty = Uncertainty(
        root @ meat @ root.T, free_directions(leverage.equations.margins), tangent, flat
    )
    if study.sampling and covariance == "auto":
        return replace(uncertainty, degrees=partial(survey_degrees, study.sampling, leverage))
    if study.sampling:
        return replace(uncertainty, degrees=study.sampling.df)
    if covariance in ("auto", "kauermann-carroll"):
        return replace(uncertainty, degrees=Satterthwaite(leverage, uncertainty.covariance))
    return (
        uncertainty if covariance in ("model", "robust") else replace(uncertainty, degrees=residual_df(study))
    )


def _fay_graubard(leverage: Leverage, design: Array, scores: Array) -> Array:
    """This correction depends on how the model is parametrised, so it is made on the user's own columns."""
    root = leverage.equations.margins.to_user @ leverage.root
    back = np.linalg.pinv(root).T
    own = np.einsum("pdn,pdn->pn", np.tensordot(back, design, 1), np.tensordot(root, design, 1))
    return np.asarray(root.T @ (back @ scores / np.sqrt(1 - np.minimum(own, _FAY_GRAUBARD_BOUND))))
