"""Average probabilities in each cell of some scenarios, with their covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
from jointcat.model.structures.random_effects import DESIGN as RANDOM
from jointcat.predict.population import SampledRows
from jointcat.predict.scenarios import Scenarios

ROUNDING = 1e-9
"""How far below 0 a probability may fall before it counts as invalid."""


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
    _samples: dict[bytes, SampledRows] = field(default_factory=dict, init=False, repr=False, compare=False)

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

    @property
    def profiled(self) -> bool:
        """Whether the fit's profile serves. It moves only the regression, so every effect must pass through that."""
        model, designs = self.fit.model, self.fit.study.designs
        slopes = designs[RANDOM].variables if RANDOM in designs else ()
        direct = model.conditional == self.susceptible and set(slopes) <= set(designs["margins"].variables)
        return self.fit.profiled and (direct or self.own_equation)

    def probabilities(self, scenarios: Scenarios) -> Estimates:
        """Each event's mean probability. One that separation drives to 0 or 1 has a value but no root."""
        covariates, sample, parts = scenarios.covariates, self.sample(scenarios), []
        for raw, shares in scenarios.pieces():
            block = covariates.block(raw)
            tangent = self.linearised(block, shares, self.fit.theta)
            known = known_cells(tangent.rows, covariates.estimable(raw), shares)
            p, root = self.delta(*self.scaled(tangent, "identity"), known)
            separated = (
                np.isnan(self.delta(*self.scaled(tangent, "logit"), known).root) & self.varies[:, None]
            )
            found = Estimates(p.clip(0, 1), np.where(separated, np.nan, root))
            parts.append(self.widened(found, sample, tangent.rows, shares))
        return joined(parts, self.fit)

    def scaled(self, tangent: Tangent, scale: str) -> tuple[Array, Array]:
        """The events' totals (cells, events) as they are, or their "log" or "logit"; and the derivative of that."""
        if scale == "identity":
            return tangent.mean @ self.members.T, self.members @ tangent.jacobian
        if scale == "logit":
            # The other levels keep the digits of a probability near 1.
            inside, outside = (
                own.scaled(tangent, "log") for own in (self, replace(self, members=~self.members))
            )
            return inside[0] - outside[0], inside[1] - outside[1]
        p, jacobian = self.scaled(tangent, "identity")
        with np.errstate(all="ignore"):
            return np.log(p), jacobian / np.maximum(p, tol.UNDERFLOW)[..., None]

    def curve(self, terms: Sequence[tuple[float, Cell]], event: int, scale: str) -> Curve:
        """A sum of multiples of the event's total in some cells, each on `scale`, as a function of theta."""

        def curve(theta: Array) -> tuple[float, Array]:
            value, gradient = 0.0, np.zeros(len(theta))
            for multiple, cell in terms:
                own, slopes = self.scaled(self.linearised(*cell, theta, margins_only=True), scale)
                value, gradient = value + multiple * own[0, event], gradient + multiple * slopes[0, event]
            return value, gradient

        return curve

    def linearised(self, block: Block, shares: Array, theta: Array, *, margins_only: bool = False) -> Tangent:
        """A predictor's coefficients act as its intercept does, or the offset, so one difference serves them all."""
        margins, h, steps = self.fit.model.margins, tol.WIDE_STEP, np.eye(len(theta))
        eta, r, cuts = margins.predictors(theta[: margins.size, None], block), margins.specific, margins.cuts
        rows = self.margins(theta, block, eta)
        jacobian, weights = np.zeros((len(shares), len(rows), len(theta))), shares.reshape(len(shares), 1, -1)
        x = block.designs["margins"].reshape(-1, len(shares), weights.shape[2]).transpose(1, 2, 0)

        def rise(step: Array, move: Array | None = None) -> Array:
            """(cells, f, rows) weighted derivatives, along a step of theta or a `move` of the predictors."""
            up, down = (
                self.margins(theta + d * step, block, None if move is None else eta + d * move[:, None, None])
                for d in (h, -h)
            )
            return np.asarray(
                (up - down).reshape(len(rows), len(shares), -1).swapaxes(0, 1) * (weights / (2 * h))
            )

        # A coefficient that is pinned may have no valid neighbours.
        others = self._unpinned & (np.arange(len(theta)) < (margins.size if margins_only else len(theta)))
        others[r * cuts : margins.size] = False
        if r and margins.design.names[0] == "Intercept" and others[:cuts].all():
            by_cut, others[: r * cuts] = [rise(0 * theta, move) for move in np.eye(cuts)], False
            along = np.concatenate(by_cut, 1) @ x[..., :r]
            for a, own in enumerate(np.split(along, cuts, 1)):
                jacobian[..., a : r * cuts : cuts] = own
            shared = sum(slope * own for slope, own in zip(margins.slopes, by_cut, strict=True))
        else:
            shared = rise(0 * theta, margins.slopes)
        jacobian[..., r * cuts : margins.size] = shared @ x[..., r:]
        for j in np.flatnonzero(others):
            jacobian[..., j] = rise(steps[j]).sum(-1)
        return Tangent(_mean(rows, shares), jacobian, rows)

    @cached_property
    def _unpinned(self) -> Array:
        return ~self.fit.uncertainty.pinned(np.eye(self.fit.model.size))

    def sample(self, scenarios: Scenarios) -> SampledRows | None:
        """None where the rows that are averaged over are fixed, or all alike."""
        population = scenarios.population
        if population is None or population.cluster is None or not scenarios.row_codes.any():
            return None
        return self._sampled(population.cluster, scenarios.row_codes, population.weight)

    def _sampled(self, *arrays: Array) -> SampledRows:
        """Among many covariates, the rows that are distinct without one are mostly those without another."""
        key = b"".join(own.tobytes() for own in arrays)
        if key not in self._samples:
            self._samples[key] = SampledRows.of(self.fit, *arrays)
        return self._samples[key]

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

    def margins(self, theta: Array, block: Block, eta: Array | None = None) -> Array:
        """(f, rows) each level's probability, at any predictors `eta` in place of the regression's."""
        model = self.fit.model
        if not self.own_equation:
            return model.population(theta, block, self.susceptible, eta)[:, 0]
        eta = model.margins.predictors(theta[: model.margins.size, None], block) if eta is None else eta
        return model.margins.probabilities(eta)[0][:, 0]

    def delta(self, values: Array, jacobian: Array, known: Array) -> Estimates:
        """Values (cells, events) with their derivative (cells, events, size), in the cells where they are `known`."""
        uncertainty, rows = self.fit.uncertainty, jacobian.reshape(values.size, -1)
        root = uncertainty.whitened(uncertainty.covariance @ rows.T).T.reshape(*values.shape, -1)
        blank = ~known[:, None] | uncertainty.unidentified(rows).reshape(values.shape)
        return Estimates(np.where(blank, np.nan, values), np.where(blank[..., None], np.nan, root))


def require_necessary(fit: Record, susceptible: bool) -> None:
    """Refuse `susceptible=True` where there is no such group."""
    require_flag("susceptible", susceptible)
    if susceptible and not any(part.population_slots for part in fit.model.association.parts):
        raise ModelError("susceptible=True needs a fit with a necessary factor, N.")


def known_cells(rows: Array, estimable: Array, shares: Array) -> Array:
    """(cells,) whether every row of the cell has estimable, valid probabilities (f, rows)."""
    valid = (rows >= -ROUNDING).all(0)
    return np.asarray(((valid & estimable).reshape(shares.shape) | (shares == 0)).all((1, 2)))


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
