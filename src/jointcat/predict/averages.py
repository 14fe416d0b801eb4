"""Average probabilities and slopes in each cell of some scenarios, with their covariance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arguments import require_flag
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.errors import ModelError, listing
from jointcat.inference.record import Record
from jointcat.predict.population import SampledRows
from jointcat.predict.scenarios import Covariates, Raw, Scenarios

ROUNDING = 1e-9
"""How far below 0 a probability may fall before it counts as invalid."""
_TINY = 1e-300


class Estimates(NamedTuple):
    """Values (cells, events), and a root (cells, events, k) of their covariance; NaN where there is none."""

    values: Array
    root: Array


@dataclass(frozen=True)
class Outcome:
    """The events whose probabilities are reported, and in whom."""

    fit: Record
    labels: list[Any]
    members: Array
    """(events, f) which of the levels that occur belong to each event."""
    cumulative: bool
    susceptible: bool
    own_equation: bool = False
    """Whether they are the regression's own, for whom its estimand says, and not the population's."""

    @classmethod
    def of(cls, fit: Record, cumulative: bool, susceptible: bool, level: Any = None) -> Self:
        """`level`, else the higher of two levels, else every level; with `cumulative`, that level or above."""
        require_necessary(fit, susceptible)
        require_flag("cumulative", cumulative)
        levels = fit.levels
        if cumulative and len(levels) > 2 and fit.study.spec.margins == "nominal":
            raise ModelError("cumulative=True needs ordered levels, and these margins are nominal.")
        shown = np.arange(int(cumulative or len(levels) == 2), len(levels))
        if level is not None:
            asked = pd.Series([level if pd.api.types.is_scalar(level) else None], dtype=object)
            shown = fit.study.declared.codes(asked, strict=False)
            if shown[0] < 0:
                raise ModelError(f"level= must be one of {listing(levels, 50)}, not {level!r}.")
        occurs = np.array([levels.index(level) for level in fit.study.levels.values])
        members = occurs >= shown[:, None] if cumulative else occurs == shown[:, None]
        return cls(fit, [levels[a] for a in shown], members, cumulative, susceptible)

    def event(self, a: int) -> str:
        """An event in words."""
        return f"{self.fit.study.spec.response} {'≥' if self.cumulative else '='} {self.labels[a]}"

    @property
    def varies(self) -> Array:
        """(events,) false where a level that never occurs holds the probability at 0 or 1."""
        return np.asarray(self.members.any(1) & ~self.members.all(1))

    def probabilities(self, scenarios: Scenarios) -> Estimates:
        """Each event's mean probability. One that separation drives to 0 or 1 has a value but no root."""
        covariates, sample, parts = scenarios.covariates, self._sample(scenarios), []
        for raw, shares in scenarios.pieces():
            block = covariates.block(raw)
            known = self._known(block, covariates.estimable(raw), shares)
            both = self._delta(partial(self._with_log_odds, block, shares), known)
            (p, _), (root, by_log_odds) = np.split(both.values, 2, axis=1), np.split(both.root, 2, axis=1)
            found = Estimates(p, np.where(np.isnan(by_log_odds) & self.varies[:, None], np.nan, root))
            parts.append(self._widened(found, sample, partial(self._margins, block=block), shares))
        return _joined(parts, root.shape[-1])

    def slopes(self, scenarios: Scenarios, name: str) -> Estimates | None:
        """Each event's mean derivative by a covariate; None if a term jumps with that covariate."""
        covariates, parts = scenarios.covariates, []
        if _jumps(covariates, name):
            return None
        sample = self._sample(scenarios)
        for frame, shares in scenarios.frames():
            raw, rise = covariates.encode(frame), _rise(covariates, frame, name, tol.CENTRAL_STEP)
            here, there = (covariates.standardised(x) for x in (raw, _moved(raw, rise, np.ones(len(frame)))))
            # The same small move of the standardised columns at every row, whatever the covariate's units.
            length = np.sqrt(sum(((there[k] - here[k]) ** 2).sum(1) for k in raw))
            step = tol.WIDE_STEP / np.where(length > 0, length, 1)
            up, down = (covariates.block(_moved(raw, rise, sign * step)) for sign in (1, -1))
            estimable = covariates.estimable(raw) & covariates.estimable(_moved(raw, rise, 1e4 * step))
            known = self._known(covariates.block(raw), estimable, shares)
            rises = partial(self._rises, up, down, step)
            found = self._delta(partial(self._mean_of, rises, shares), known)
            parts.append(self._widened(found, sample, rises, shares))
        return _joined(parts, found.root.shape[-1])

    def _sample(self, scenarios: Scenarios) -> SampledRows | None:
        """None where the rows that are averaged over are fixed, or all alike."""
        population = scenarios.population
        if population is None or population.cluster is None or not scenarios.row_codes.any():
            return None
        return SampledRows.of(self.fit, population.cluster, scenarios.row_codes, population.weight)

    def _widened(
        self, found: Estimates, sample: SampledRows | None, by_level: Callable[[Array], Array], shares: Array
    ) -> Estimates:
        """With the error of the rows being a sample. `by_level` gives the values (f, rows) that were averaged."""
        if sample is None:
            return found
        values = np.tensordot(self.members, by_level(self.fit.theta), 1).reshape(-1, *shares.shape)
        by_row = np.einsum("ecrv,crv->cer", values, shares / shares.sum(2, keepdims=True))
        root = sample.widened(
            found.root.reshape(-1, found.root.shape[-1]), by_row.reshape(-1, shares.shape[1])
        )
        return Estimates(found.values, root.reshape(*found.values.shape, -1))

    def _margins(self, theta: Array, block: Block) -> Array:
        if self.own_equation:
            margins = self.fit.model.margins
            return margins.probabilities(margins.predictors(theta[: margins.size, None], block))[0][:, 0]
        return self.fit.model.population(theta, block, self.susceptible)[:, 0]

    def _known(self, block: Block, estimable: Array, shares: Array) -> Array:
        """(cells,) whether every row of the cell has estimable, valid probabilities."""
        valid = (self._margins(self.fit.theta, block) >= -ROUNDING).all(0)
        return np.asarray(((valid & estimable).reshape(shares.shape) | (shares == 0)).all((1, 2)))

    def _with_log_odds(self, block: Block, shares: Array, theta: Array) -> Array:
        mu = _mean(self._margins(theta, block), shares)
        inside, outside = mu @ self.members.T, mu @ ~self.members.T
        log_odds = np.log(np.maximum(inside, _TINY)) - np.log(np.maximum(outside, _TINY))
        return np.hstack([inside.clip(0, 1), log_odds])

    def _rises(self, up: Block, down: Block, step: Array, theta: Array) -> Array:
        result: Array = (self._margins(theta, up) - self._margins(theta, down)) / (2 * step)
        return result

    def _mean_of(self, by_level: Callable[[Array], Array], shares: Array, theta: Array) -> Array:
        result: Array = _mean(by_level(theta), shares) @ self.members.T
        return result

    def _delta(self, function: Callable[[Array], Array], known: Array) -> Estimates:
        values, root = self.fit.uncertainty.delta(function, self.fit.theta)
        values, root = values.reshape(len(known), -1), root.reshape(len(known), -1, root.shape[1])
        blank = ~known[:, None] | np.isnan(root).any(-1)
        values[blank], root[blank] = np.nan, np.nan
        return Estimates(values, root)


def require_necessary(fit: Record, susceptible: bool) -> None:
    """Refuse `susceptible=True` where there is no such group."""
    require_flag("susceptible", susceptible)
    if susceptible and not any(part.population_slots for part in fit.model.association.parts):
        raise ModelError("susceptible=True needs a fit with a necessary factor, N.")


def _mean(values: Array, shares: Array) -> Array:
    """(f, cells * rows) to (cells, f)."""
    result: Array = np.vecdot(values.reshape(len(values), len(shares), -1), shares.reshape(len(shares), -1)).T
    return result


def _joined(parts: list[Estimates], k: int) -> Estimates:
    """The root's columns after the first k are those of the sample, which need not outnumber the values."""
    values, root = (np.concatenate(own) for own in zip(*parts, strict=True))
    if root.shape[-1] > k + values.size:
        added = np.asarray(np.linalg.qr(root[..., k:].reshape(values.size, -1).T, "r")).T
        root = np.concatenate([root[..., :k], added.reshape(*values.shape, -1)], axis=-1)
    return Estimates(values, root)


def _moved(raw: Raw, rise: Raw, step: Array) -> Raw:
    return {name: x + step[:, None] * rise[name] for name, x in raw.items()}


def _rise(covariates: Covariates, frame: pd.DataFrame, name: str, h: float) -> Raw:
    """The raw columns' derivative by a covariate."""
    fitted, x = covariates.frame[name].to_numpy(float), frame[name].to_numpy(float)
    size = np.where(x > 0, np.minimum(x, fitted.std()), fitted.std()) if fitted.min() > 0 else fitted.std()
    # Splines and roots may have no value beyond the range fitted.
    low = np.maximum(x - h * size, np.minimum(x, fitted.min()))
    high = np.minimum(x + h * size, np.maximum(x, fitted.max()))
    below, above = (covariates.encode(frame.assign(**{name: values})) for values in (low, high))
    return {key: (above[key] - below[key]) / (high - low)[:, None] for key in below}


def _jumps(covariates: Covariates, name: str) -> bool:
    """Whether a column is a step in the covariate, as I(age > 50) is, or infinitely steep at a fitted row."""
    frame = covariates.frame.drop_duplicates()
    fine, coarse = (_rise(covariates, frame, name, h) for h in (tol.CENTRAL_STEP, (4 * tol.CENTRAL_STEP)))
    own, *ends = (
        covariates.encode(frame.assign(**{name: x}))
        for x in (frame[name], frame[name].min(), frame[name].max())
    )
    for key in own:
        depends = np.any([(end[key] != own[key]).any(0) for end in ends], axis=0)
        steepest = np.abs(fine[key]).max(0)
        if (depends & ((steepest == 0) | (steepest > 1.5 * np.abs(coarse[key]).max(0)))).any():
            return True
    return False
