"""Average probabilities in each cell of some scenarios, with their covariance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arguments import require_flag
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.errors import ModelError, listing
from jointcat.inference.penalised import Curve
from jointcat.inference.record import Record
from jointcat.predict.population import SampledRows
from jointcat.predict.scenarios import Scenarios

ROUNDING = 1e-9
"""How far below 0 a probability may fall before it counts as invalid."""
_TINY = 1e-300


class Estimates(NamedTuple):
    """Values (cells, events), and a root (cells, events, k) of their covariance; NaN where there is none."""

    values: Array
    root: Array


class Cell(NamedTuple):
    """One cell's rows, and their weights (1, distinct rows, values set)."""

    block: Block
    shares: Array


class Tangent(NamedTuple):
    """The weighted totals (cells, f) of the margins `rows` (f, rows), and their derivative (cells, f, size)."""

    mean: Array
    jacobian: Array
    rows: Array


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
        covariates, sample, parts = scenarios.covariates, self.sample(scenarios), []
        for raw, shares in scenarios.pieces():
            block = covariates.block(raw)
            tangent, known = (
                self.linearised(block, shares, self.fit.theta),
                self.known(block, covariates.estimable(raw), shares),
            )
            both = self.delta(tangent, self._with_log_odds, known)
            (p, _), (root, by_log_odds) = np.split(both.values, 2, axis=1), np.split(both.root, 2, axis=1)
            found = Estimates(p, np.where(np.isnan(by_log_odds) & self.varies[:, None], np.nan, root))
            parts.append(self.widened(found, sample, tangent.rows, shares))
        return joined(parts, self.fit)

    def curve(self, terms: Sequence[tuple[float, Cell]], event: int, scale: str) -> Curve:
        """A sum of multiples of the event's total in some cells, each on `scale`, as a function of theta."""
        sides = np.array([self.members[event], ~self.members[event]])
        # The rest of the levels keep the digits of a probability near 1.
        signs = np.array([1, -1 if scale == "logit" else 0])

        def curve(theta: Array) -> tuple[float, Array]:
            value, gradient = 0.0, np.zeros(len(theta))
            for multiple, cell in terms:
                tangent = self.linearised(*cell, theta)
                p, slopes = sides @ tangent.mean[0], sides @ tangent.jacobian[0]
                if scale != "identity":
                    p, slopes = np.log(p, out=np.zeros(2), where=signs != 0), slopes / np.maximum(p, _TINY)[:, None]
                value, gradient = value + multiple * (signs @ p), gradient + multiple * (signs @ slopes)
            return value, gradient

        return curve

    def linearised(self, block: Block, shares: Array, theta: Array) -> Tangent:
        """Coefficients that all cuts share act as the offset does, so one difference serves them all."""
        margins, h = self.fit.model.margins, tol.WIDE_STEP
        rows, offset = self._margins(theta, block), block.columns.get("offset", np.zeros(block.y.shape))
        jacobian = np.zeros((len(shares), len(rows), len(theta)))
        up, down = (
            self._margins(theta, replace(block, columns={**block.columns, "offset": offset + d}))
            for d in (h, -h)
        )
        weighted = (up - down).reshape(len(rows), len(shares), -1) * shares.reshape(len(shares), -1) / (2 * h)
        x = block.designs["margins"][margins.specific :].reshape(-1, *weighted.shape[1:])
        jacobian[..., margins.specific * margins.cuts : margins.size] = weighted.swapaxes(0, 1) @ x.transpose(
            1, 2, 0
        )
        for j in self._other_coefficients:
            step = h * (np.arange(len(theta)) == j)
            rise = self._margins(theta + step, block) - self._margins(theta - step, block)
            jacobian[..., j] = _mean(rise, shares) / (2 * h)
        return Tangent(_mean(rows, shares), jacobian, rows)

    @cached_property
    def _other_coefficients(self) -> Array:
        """Those of single cuts and of the association. One that is pinned may have no valid neighbours."""
        margins, moves = self.fit.model.margins, ~self.fit.uncertainty.pinned(np.eye(self.fit.model.size))
        moves[margins.specific * margins.cuts : margins.size] = False
        return np.flatnonzero(moves)

    def sample(self, scenarios: Scenarios) -> SampledRows | None:
        """None where the rows that are averaged over are fixed, or all alike."""
        population = scenarios.population
        if population is None or population.cluster is None or not scenarios.row_codes.any():
            return None
        return SampledRows.of(self.fit, population.cluster, scenarios.row_codes, population.weight)

    def widened(
        self, found: Estimates, sample: SampledRows | None, by_level: Array, shares: Array
    ) -> Estimates:
        """With the error of the rows being a sample. `by_level` has the values (f, rows) that were averaged."""
        if sample is None:
            return found
        values = np.tensordot(self.members, by_level, 1).reshape(-1, *shares.shape)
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

    def known(self, block: Block, estimable: Array, shares: Array) -> Array:
        """(cells,) whether every row of the cell has estimable, valid probabilities."""
        valid = (self._margins(self.fit.theta, block) >= -ROUNDING).all(0)
        return np.asarray(((valid & estimable).reshape(shares.shape) | (shares == 0)).all((1, 2)))

    def _with_log_odds(self, mu: Array) -> Array:
        inside, outside = mu @ self.members.T, mu @ ~self.members.T
        log_odds = np.log(np.maximum(inside, _TINY)) - np.log(np.maximum(outside, _TINY))
        return np.hstack([inside.clip(0, 1), log_odds])

    def delta(self, tangent: Tangent, function: Callable[[Array], Array], known: Array) -> Estimates:
        """A function of the totals (cells, f), in the cells where they are `known`."""
        fitted = self.fit.theta
        values, root = self.fit.uncertainty.delta(
            lambda theta: function(tangent.mean + tangent.jacobian @ (theta - fitted)), fitted
        )
        values, root = values.reshape(len(known), -1), root.reshape(len(known), -1, root.shape[1])
        blank = ~known[:, None] | np.isnan(root).any(-1)
        values[blank], root[blank] = np.nan, np.nan
        return Estimates(values, root)


def require_necessary(fit: Record, susceptible: bool) -> None:
    """Refuse `susceptible=True` where there is no such group."""
    require_flag("susceptible", susceptible)
    if susceptible and not any(part.population_slots for part in fit.model.association.parts):
        raise ModelError("susceptible=True needs a fit with a necessary factor, N.")


def cells_of(scenarios: Scenarios) -> list[Cell]:
    """Each of their cells."""
    block = scenarios.covariates.block
    return [cell for raw, shares in scenarios.pieces() for cell in split_cells(block(raw), shares)]


def split_cells(block: Block, shares: Array) -> list[Cell]:
    """The cells of a piece of some scenarios."""
    rows = np.arange(shares.size).reshape(len(shares), -1)
    return [Cell(block.take(own), share[None]) for own, share in zip(rows, shares, strict=True)]


def _mean(values: Array, shares: Array) -> Array:
    """(f, cells * rows) to (cells, f)."""
    result: Array = np.vecdot(values.reshape(len(values), len(shares), -1), shares.reshape(len(shares), -1)).T
    return result


def joined(parts: list[Estimates], fit: Record) -> Estimates:
    """The root's columns after the coefficients' are those of the sample, which need not outnumber the values."""
    values, root = (np.concatenate(own) for own in zip(*parts, strict=True))
    k = len(fit.uncertainty.whitened(fit.theta))
    if root.shape[-1] > k + values.size:
        added = np.asarray(np.linalg.qr(root[..., k:].reshape(values.size, -1).T, "r")).T
        root = np.concatenate([root[..., :k], added.reshape(*values.shape, -1)], axis=-1)
    return Estimates(values, root)
