"""A mixed model's variance components, with intervals that hold near 0 and with few levels.

A level's own estimate has the variance v + c, where c is its sampling error. As in the analysis of variance, the
estimate of v + c is taken to be a scaled chi-square, here with Satterthwaite's (1946) degrees of freedom. Shares
combine those limits by the method of variance estimates recovery (Zou and Donner 2008).
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arguments import require_alpha
from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.errors import DataError
from jointcat.estimate.mixed.problem import Factor, Problem
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import interval
from jointcat.model.links import LINKS
from jointcat.model.structures.random_effects import RandomEffects, structure_of

_MEDIAN = np.sqrt(2) * special.ndtri(0.75)
"""The median distance between two standard normal effects."""


def with_sizes(structure: RandomEffects, problem: Problem) -> RandomEffects:
    """With its `sizes`, once the data are known to tell each factor's variances."""
    sizes, names = [], structure.factor_names
    for i, factor in enumerate(problem.factors):
        example = np.empty(factor.levels, int)
        example[factor.codes] = np.arange(len(factor.codes))
        count = int(problem.weight[example].sum()) if i in problem.exact else factor.levels
        if count < 2:
            raise DataError(f"The factor '{names[i]}' has one level, so it has no variance. Leave it out.")
        if np.bincount(factor.codes, problem.count).max() < 2:
            raise DataError(
                f"Every level of '{names[i]}' has one response, so its variance cannot be estimated. Check the "
                "column, or leave the term out."
            )
        others = [(j, other) for j, other in enumerate(problem.factors) if j != i]
        inside = [j for j, other in others if keys.varying_row(factor.codes, other.codes) is None]
        if same := [names[j] for j in inside if problem.factors[j].levels == factor.levels]:
            raise DataError(f"'{names[i]}' and '{same[0]}' group the rows alike. Keep one of them.")
        if not _identified(factor):
            raise DataError(
                f"The data cannot tell the random effects of '{names[i]}' apart, as a slope's covariate does not "
                f"vary within any {names[i]}. Keep it as a fixed effect only, or write || for |."
            )
        varying = problem.design - problem.design[:, example[factor.codes]]
        constant = int((np.linalg.eigvalsh(varying @ varying.T / len(factor.codes)) < tol.NEGLIGIBLE).sum())
        sizes.append((count, max(count - constant, 1), tuple(inside)))
    return replace(structure, sizes=tuple(sizes))


def _identified(factor: Factor) -> bool:
    """Whether each change of the effects' covariance changes that of some level's rows."""
    d, (i, j) = len(factor.to_user), factor.free
    if d == 1:
        return True
    squares = np.zeros((factor.levels, d, d))
    np.add.at(squares, factor.codes, np.einsum("snd,sne->nde", factor.columns, factor.columns))
    same = squares[:, i[:, None], i] * squares[:, j[:, None], j]
    sizes = np.linalg.eigvalsh((same + squares[:, i[:, None], j] * squares[:, j[:, None], i]).sum(0))
    return bool(sizes[0] > tol.SINGULAR * sizes[-1])


def _covariance(fit: Record, structure: RandomEffects, theta: Array) -> Array:
    return structure.covariance(theta[fit.model.margins.size :])


def _forms(structure: RandomEffects) -> Array:
    """(factors, predictors, effects, effects) weights of the covariance that give a row's mean variance."""
    effects = structure.effects
    loadings = np.array([effect.loading for effect in effects])
    own = np.zeros((len(structure.factors), effects[-1].predictor + 1, len(effects)))
    for e, effect in enumerate(effects):
        own[effect.factor, effect.predictor, e] = 1
    result: Array = own[..., None] * own[:, :, None] * (loadings @ loadings.T)
    return result


def _limits(
    fit: Record,
    structure: RandomEffects,
    forms: Array,
    factors: Array,
    scale: Array,
    alpha: float,
) -> tuple[Array, Array]:
    """The variances (k,) that `forms` weigh together, and their limits (2, k).

    Each is of one of the `factors`, and has `scale` times the sampling error of its intercepts.
    """
    require_alpha(alpha)
    v, root = fit.uncertainty.delta(
        lambda theta: np.tensordot(forms, _covariance(fit, structure, theta)), fit.theta
    )
    shares = fit.study.level_counts / fit.study.level_counts.sum()
    # One response's information on a shift is (1 - sum p^3) / 3 under the logit (Whitehead 1993).
    noise = LINKS[fit.model.margins.link].variance / LINKS["logit"].variance * 3 / (1 - (shares**3).sum())
    typical = np.tensordot(_forms(structure), _covariance(fit, structure, fit.theta)).mean(1)
    # Given the effects, responses are more certain, and so say less (Zeger, Liang and Albert 1988).
    noise *= np.sqrt(1 + typical.sum() / LINKS[fit.model.margins.link].variance)
    levels, spare = np.array([own[:2] for own in structure.sizes]).T
    inside = [sum(typical[j] / levels[j] for j in own) for _, _, own in structure.sizes]
    c = (levels * (noise / fit.study.nobs + np.array(inside)))[factors] * scale
    squares = (root**2).sum(1)
    df = np.minimum(2 * (v + c) ** 2 / np.maximum(squares, tol.NO_MASS), spare[factors])
    # Maximum likelihood divides by the levels, and not by those that are spare.
    total = (v + c) * (levels / spare)[factors]
    low, high = total * df / special.chdtri(df, [[alpha / 2], [1 - alpha / 2]]) - c
    return v, np.stack([np.minimum(low, v).clip(0), high])


def component_table(fit: Record, alpha: float) -> pd.DataFrame:
    """The standard deviations and correlations, with `estimate`, `lower` and `upper`."""
    structure = structure_of(fit.model.association)
    effects, size = structure.effects, fit.model.margins.size
    block = np.array([effect.block for effect in effects])
    scale = np.diag(np.linalg.inv(_forms(structure).sum((0, 1)) * (block == block[:, None])))
    forms, factors = (
        np.eye(len(effects))[:, None] * np.eye(len(effects))[..., None],
        [e.factor for e in effects],
    )
    ends = np.sqrt(_limits(fit, structure, forms, np.array(factors), scale, alpha)[1]).T
    rest = slice(size + len(effects), None)
    correlations = interval(fit.theta[rest], fit.bse.to_numpy()[rest], "atanh", alpha, fit.df[rest])
    values = np.column_stack([fit.theta[size:], np.vstack([ends, correlations])])
    return pd.DataFrame(values, fit.model.names[size:], ["estimate", "lower", "upper"])


def partition_table(fit: Record, alpha: float) -> pd.DataFrame:
    """Each factor's variance, its share of the latent variance, and its median odds ratio (Larsen et al. 2000)."""
    structure = structure_of(fit.model.association)
    forms, link = _forms(structure), fit.model.margins.link
    count, predictors = forms.shape[:2]
    factors = np.arange(count).repeat(predictors)
    v, ends = _limits(fit, structure, np.concatenate(list(forms)), factors, np.ones(len(factors)), alpha)
    same = np.tile(np.eye(predictors), (count, count))

    def shares(variances: Array) -> Array:
        result: Array = variances / (LINKS[link].variance + variances @ same)
        return result

    # Each variance in turn goes to each of its limits.
    moved = shares(np.where(np.eye(len(v), dtype=bool), ends[..., None], v)) - shares(v)
    down, up = (np.linalg.norm(side, axis=0) for side in (moved.min(0).clip(None, 0), moved.max(0).clip(0)))
    table = {"variance": v, "variance_lower": ends[0], "variance_upper": ends[1], "share": shares(v)}
    table |= {"share_lower": (shares(v) - down).clip(0), "share_upper": (shares(v) + up).clip(0, 1)}
    if link == "logit":
        names = ("median_odds_ratio", "median_odds_ratio_lower", "median_odds_ratio_upper")
        table |= dict(zip(names, np.exp(np.minimum(_MEDIAN * np.sqrt([v, *ends]), 700)), strict=True))
    index = pd.Index(structure.factor_names, name="factor")
    if predictors > 1:
        levels = list(dict.fromkeys(effect.level for effect in structure.effects))
        index = pd.MultiIndex.from_product([index, levels], names=["factor", "level"])
    return pd.DataFrame(table, index)
