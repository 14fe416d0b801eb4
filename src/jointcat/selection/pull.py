"""Whether a fit's regression can stand as the headline, or has been pulled by its association or by the edge."""

import numpy as np

from jointcat.arrays import Array
from jointcat.data.survey import summed
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.sandwich import within_changes, working_leverage
from jointcat.inference.uncertainty import p_values

_LEVEL = 0.01
_MATERIAL = 1.0
"""In standard errors. Where the formula is only roughly right, any two weightings of the data differ by less."""
_SUREST = 0.85
"""Of the error of exchangeable GEE, which is nearly efficient for a covariate of whole clusters."""
_MATERIAL_ON_EDGE = 0.5
"""An edge pulls for certain, and such a shift lowers the coverage of a 95% interval to 92%."""


def pull(fit: LikelihoodRecord, independent: LikelihoodRecord) -> str:
    """Why the fit's effects must not be the headline; empty if they may be.

    `independent` has the same margins and rows, with errors that hold. It needs no model of the association.
    """
    model, status = fit.model, fit.status
    if not any(part.layer > 0 for part in model.association.parts):
        return ""
    if status.distortion:
        return "The association has distorted the regression."
    effects = [i for i, j in enumerate(model.margins.columns) if model.margins.design.names[j] != "Intercept"]
    if not effects:
        return ""
    if model.conditional:
        return "Its coefficients describe the susceptible, and not the whole population."
    size, edge = model.margins.size, "The edge of the valid region holds its regression."
    ranks = [np.linalg.matrix_rank(moves[:size], 1e-7) for moves in (fit.estimate.tangent, fit.estimate.free)]
    if fit.estimate.binding and (ranks[0] < ranks[1] or status.selective):
        return edge
    # Where being seen depends on the responses, it is independence that is biased.
    if status.selective or independent.status.selective or fit.study.nobs != independent.study.nobs:
        return ""
    rows = model.margins.to_user[effects]
    shift = rows @ (fit.theta[:size] - independent.theta)
    distance = np.abs(shift) / independent.bse.to_numpy()[effects]
    if fit.estimate.binding and (distance > _MATERIAL_ON_EDGE).any():
        return edge
    if _too_sure(fit, effects):
        return "Its classes, and not the data, make its comparison of clusters so precise."
    if not (material := distance > _MATERIAL).any():
        return ""
    df = fit.study.sampling.df if fit.study.sampling else fit.study.n_clusters - 1
    p = p_values(shift / _error_of_shift(fit, independent, rows), df)
    if (material & (p * len(effects) < _LEVEL)).any():
        return "The association has pulled its coefficients away from those that assume none."
    return ""


def _too_sure(fit: LikelihoodRecord, effects: list[int]) -> bool:
    """Whether latent classes give a covariate of whole clusters a much smaller error than exchangeable GEE does.

    Large clusters fix the classes' places sharply, and the effect is then read from the shift between those places.
    Where the classes are only an approximation it can jump between optima, which no sandwich sees.
    """
    study, margins = fit.study, fit.model.margins
    if study.sampling or not any(part.layer == 2 for part in fit.model.association.parts):
        return False
    changes = np.hstack([within_changes(block) for block in study.blocks])
    raw = np.linalg.solve(margins.design.whiten.T, changes) * np.diag(margins.design.whiten)[:, None]
    rows = margins.to_user[[i for i in effects if np.abs(raw[margins.columns[i]]).max() < 1e-7]]
    own, estimate = slice(margins.size), fit.estimate
    variances = [
        ((rows @ v[own, own]) * rows).sum(1) for v in (estimate.inverse_information, estimate.sandwich)
    ]
    working = ((rows @ working_leverage(study, fit.model, estimate).root) ** 2).sum(1)
    return bool((np.maximum(*variances) < _SUREST**2 * working).any())


def _error_of_shift(fit: LikelihoodRecord, independent: LikelihoodRecord, rows: Array) -> Array:
    """Hausman's, without his assumption that the fit is efficient."""
    size, parts = len(independent.theta), []
    for block in fit.model.sized(fit.study.blocks):
        own, other = (
            r.estimate.inverse_information[:size] @ r.model.at(r.theta, block).scores()[1]
            for r in (fit, independent)
        )
        parts.append((block, rows @ (own - other)))
    result: Array = np.sqrt(summed(fit.study.sampling, parts, diagonal=True)[1])
    return result
