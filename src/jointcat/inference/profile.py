"""Profile-likelihood intervals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize

from jointcat import tolerances as tol
from jointcat.arguments import require_alpha
from jointcat.arrays import Array
from jointcat.errors import ModelError, Notice, warn
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.likelihood.maximum import Estimate, maximise
from jointcat.estimate.likelihood.multistart import average_values
from jointcat.estimate.likelihood.space import Space, parameter_index
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.uncertainty import quantile
from jointcat.model.scales import SCALES
from jointcat.model.structure import Association
from jointcat.progress import tracked
from jointcat.threads import one_blas_thread

_MOST_RESCALINGS = 20
_HIGHER = 1e-3
"""A gain in log-likelihood that shows another optimum."""


@one_blas_thread()
def profile_intervals(fit: LikelihoodRecord, names: str | Sequence[str] | None, alpha: float) -> pd.DataFrame:
    """The values at which the best valid fit is within a cut-off of the maximum."""
    require_alpha(alpha)
    if fit.composite and fit.model.shape.largest > 2:
        raise ModelError("A pairwise likelihood has no chi-square profile. Use bootstrap().")
    if not fit.estimate.stationary:
        raise ModelError("The fit did not converge, so there is no maximum to profile from.")
    model = fit.model
    wanted = model.names if names is None else names if pd.api.types.is_list_like(names) else [names]
    chosen = [parameter_index(model.names, str(name)) for name in wanted]
    fixed, rows = fit.uncertainty.fixed(model.to_user) | np.isinf(fit.natural[0]), []
    for i in tracked(chosen, len(chosen), "Profiling"):
        if fixed[i]:
            ends = [np.nan] * 2
        elif model.names[i] in fit.status.separated and fit.covariance != "model":
            ends = [_separated_end(fit, i, side, alpha) for side in (0, 1)]
        else:
            ends = [_Profile(fit, i, _cut_off(fit, i, alpha)).end(side) for side in (0, 1)]
        rows.append(SCALES[model.parameters[i].scale].back(np.array(ends)))
    return pd.DataFrame(rows, [model.names[i] for i in chosen], ["lower", "upper"])


def _cut_off(fit: LikelihoodRecord, i: int, alpha: float) -> float:
    """The root of the largest deviance. A regression term's grows as its error does over the model's own."""
    row, part = fit.model.to_user[i], fit.model.parameters[i].part
    if fit.covariance == "model" or np.isnan(fit.df[i]) or not (part == "margins" or fit.study.sampling):
        return float(quantile(alpha, np.inf))
    ratio = (row @ fit.uncertainty.covariance @ row) / (row @ fit.estimate.inverse_information @ row)
    return float(quantile(alpha, fit.df[i]) * np.sqrt(ratio))


def _separated_end(fit: LikelihoodRecord, i: int, side: int, alpha: float) -> float:
    """An infinite estimate has no variances, so the cut-off is rescaled by the design effect at the end itself."""
    if fit.model.association.linked and not (fit.selective or fit.constraints or fit.model.conditional):
        # Rows that all agree say nothing of their own association, so the end may not rest on the model's.
        fit = LikelihoodRecord.of(fit.study, Association())
    z = float(quantile(alpha, fit.study.sampling.df if fit.study.sampling else np.inf))
    profile, effect, end = _Profile(fit, i, z), 1.0, np.nan
    for _ in range(_MOST_RESCALINGS):
        profile.z = z * np.sqrt(effect)
        if not np.isfinite(end := profile.end(side)) or (at := profile.found[end]) is None:
            break
        previous, effect = effect, _design_effect(fit, at.theta, i)
        if abs(effect / previous - 1) < tol.SETTLED:
            break
    return end


def _design_effect(fit: LikelihoodRecord, theta: Array, i: int) -> float:
    """The variance of a coefficient's efficient score by clusters, over that by single responses."""
    margins, study = fit.model.margins, fit.study
    equations = Equations.of(study, margins, "independence")
    theta = theta[: margins.size]
    direction = np.linalg.lstsq(equations.sums(theta)[0], margins.to_user[i], rcond=tol.ROUNDING)[0]
    by_cluster, by_response = [], 0.0
    for residuals in equations.residuals(theta):
        system, block = residuals.system(), residuals.block
        scores = (np.tensordot(direction, system[:-1], 1) * system[-1]).sum(0)
        by_cluster.append(scores.sum(0))
        by_response += (scores**2 / np.where(block.present, block.count, 1)).sum(0) @ block.weight
    return float((study.spread(np.concatenate(by_cluster)[None]) ** 2).sum() / by_response)


class _Profile:
    """The fit as one parameter is held at other values, on the scale of its coefficient."""

    def __init__(self, fit: LikelihoodRecord, i: int, z: float) -> None:
        self.fit, self.i, self.z, self.row = fit, i, z, fit.model.to_user[i]
        self.centre = float(self.row @ fit.theta)
        # A top level's kappa above 1 would only swap the names of the classes.
        limits = fit.model.limits.copy()
        below = np.array([p.interval == "logit" for p in fit.model.parameters]) & (fit.theta <= 1)
        limits[1, below] = 1
        self.space = replace(Space.of(fit.model, fit.constraints), limits=limits)
        self.found: dict[float, Estimate | None] = {self.centre: fit.estimate}

    def _holding(self, value: float) -> Space:
        origin, basis = self.space.origin, self.space.basis
        slopes = self.row @ basis
        pivot = int(np.abs(slopes).argmax())
        move = basis[:, pivot] / slopes[pivot]
        rest = np.delete(basis - np.outer(move, slopes), pivot, axis=1)
        return Space(origin + move * (value - self.row @ origin), rest, self.space.limits)

    def _fitted(self, value: float, start: Array | None) -> Estimate | None:
        """None where no valid distribution has this value."""
        try:
            return maximise(self.fit.model, self.fit.study.blocks, self._holding(value), start)
        except ModelError:
            return None

    def _excess(self, value: float) -> float:
        """The root of the deviance, less its limit: nearly linear in the value."""
        if value not in self.found:
            # Start from inside the interval, where the optimum is known to be a good one.
            inside = {v: e for v, e in self.found.items() if e is not None and self._excess(v) < 0}
            self.found[value] = self._fitted(value, inside[min(inside, key=lambda v: abs(v - value))].theta)
        estimate = self.found[value]
        deviance = np.inf if estimate is None else 2 * (self.fit.estimate.llf - estimate.llf)
        return float(np.sqrt(np.clip(deviance, 0, 25 * self.z**2))) - self.z

    def end(self, side: int) -> float:
        """The lower (0) or the upper (1) end; the end of the range where the likelihood never falls enough."""
        inner, name = self.centre, self.fit.model.names[self.i]
        for _ in range(5):
            inner, crossed = self._crossing(inner, side)
            if max(e.llf for e in self.found.values() if e is not None) > self.fit.estimate.llf + _HIGHER:
                text = f"Profiling {name} found a higher likelihood than the fit's, so it has no interval."
                break
            if not crossed:
                return inner
            # A warm start follows one local optimum, and another may overtake it.
            near, other = self.found[inner], self._fitted(inner, None)
            assert near is not None
            if other is not None and other.llf > near.llf + _HIGHER and self._in_order(other):
                self.found = {inner: other}
            elif near.stationary or (other is not None and other.stationary):
                return inner
            else:
                text = f"The fit at one end of the profile of {name} did not converge; that end is NaN."
                break
        else:
            text = f"The profile of {name} has too many local optima to follow; one end is NaN."
        warn([Notice("not-converged", text)])
        return np.nan

    def _in_order(self, estimate: Estimate) -> bool:
        values = average_values(self.fit.model, estimate.theta, self.fit.study.blocks)
        return all(part.relabel(values) is None for part in self.fit.model.association.parts)

    def _crossing(self, inner: float, side: int) -> tuple[float, bool]:
        """The last valid value inside the interval, going out from `inner`, and whether the deviance ended it."""
        limit, sign = float(self.space.limits[side, self.i]), 2 * side - 1
        unit = float(np.linalg.norm(self.row))
        error = float(np.sqrt(abs(self.row @ self.fit.estimate.inverse_information @ self.row)))
        size = max(unit, abs(self.centre))
        step = (
            float(np.clip(1.05 * self.z * error, tol.NO_EFFECT * unit, size))
            if error > tol.NEGLIGIBLE * unit
            else 0.05 * size
        )
        # A logit or a log is as good as infinite 40 further out; a ratio is not.
        far = size * 1e4 if np.isfinite(self.space.limits[0, self.i]) else abs(self.centre) + 40 * unit
        while inner != limit and abs(inner - self.centre) < far:
            outer = float(np.clip(inner + sign * step, *self.space.limits[:, self.i]))
            if self._excess(outer) > 0:
                root = optimize.brentq(self._excess, inner, outer, xtol=tol.PROFILE_END * min(step, unit))
                valid = [v for v, estimate in self.found.items() if estimate is not None]
                return min(valid, key=lambda v: abs(v - root)), True
            inner, step = outer, 2 * step
        return limit, False
