"""Missing responses drawn from a fit's joint distribution, given the responses that were seen.

Each imputation has its own coefficients, from the normal approximation to their posterior (Rubin 1987). The
strategies by reference are those of Carpenter, Roger and Kenward (2013), and the shifts are the sequential ones of
Ratitch, O'Kelly and Tosiello (2013).
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arguments import require_choice, require_count
from jointcat.arrays import Array, Seed, seeded, tails
from jointcat.data import keys
from jointcat.data.clusters import BLOCK_CELLS, Block
from jointcat.data.frames import column
from jointcat.data.levels import Labels, natural_order
from jointcat.data.missed import Missed
from jointcat.data.rows import response_values
from jointcat.errors import DataError, ModelError, Notice, listing
from jointcat.inference.record import Record
from jointcat.predict.clusters import fault, spelling
from jointcat.predict.effects import covariates_of
from jointcat.predict.joint import given_the_others
from jointcat.predict.simulation import expanded, require_no_absorbing
from jointcat.progress import tracked

Strategy = Literal["mar", "jump-to-reference", "copy-reference"]
_MOST_REJECTIONS = 1000


def impute(
    fit: Record,
    m: int,
    strategy: Strategy,
    arm: str | None,
    reference: Any,
    shift: Mapping[Any, float] | None,
    level: Any,
    rng: Seed,
) -> list[pd.DataFrame]:
    """m completed frames."""
    require_count("m", m)
    missed = missed_rows(fit)
    if level is not None:
        if strategy != "mar" or shift is not None:
            raise ModelError(
                "level= fills every missing response with one level, so it takes no strategy or shift."
            )
        code = fit.study.levels.named(level, fit.study.spec.response)
        if len(code) > 1:
            raise ModelError(f"level= takes one level, not {level!r}.")
        return completed(fit, missed, [np.full(len(missed.y), code[0])] * m)
    shifts = np.zeros((1, len(missed.y)))
    if shift is not None:
        if not isinstance(shift, Mapping) or not all(
            isinstance(value, Real) and np.isfinite(float(value)) for value in shift.values()
        ):
            raise ModelError(f"shift takes a finite log odds by arm, such as {{'drug': -1}}, not {shift!r}.")
        labels, codes = arms(missed, arm)
        for value, size in shift.items():
            shifts[0, np.isin(codes, labels.named(value, arm))] = size
    imputer = Imputer.of(fit, missed, strategy, arm, reference)
    draws = (imputer.draw(shifts, own)[0] for own in tracked(generators(rng, m), m, "Imputations"))
    return completed(fit, missed, draws)


def generators(rng: Seed, m: int) -> list[np.random.Generator]:
    """One for each imputation, so that more imputations begin with the same ones."""
    return np.random.default_rng(seeded(rng).integers(2**63, size=4)).spawn(m)


def missed_rows(fit: Record) -> Missed:
    """What is to be imputed, with each copy of a weighted cluster on its own."""
    require_no_absorbing(fit.study, "it sums over missed visits, as missing at random")
    missed, spec = Missed.of(fit.study), fit.study.spec
    if not spec.weights:
        return missed
    kept = np.flatnonzero(missed.wanted | (missed.y >= 0))
    frame, row = expanded(spec, missed.frame.take(kept), fit.study.needs)
    row, series = kept[row], keys.cluster_codes(frame, spec.series, np.ones(len(frame), bool))
    return Missed(frame, missed.y[row], missed.wanted[row], missed.left[row], series, missed.place[row])


def completed(fit: Record, missed: Missed, draws: Iterable[Array]) -> list[pd.DataFrame]:
    """For each set of codes, the frame with the levels that they stand for, as the data spell them."""
    frame, spec = missed.frame, fit.study.spec
    values, name = response_values(frame, spec), spelling(frame, spec.response)
    example = np.array([np.argmax(missed.y == a) for a in range(fit.model.shape.f)])
    own = np.where(missed.wanted, example[0], np.arange(len(frame)))
    # New rows make floats of integers.
    whole = values.take(own).notna().all()
    dtype = response_values(fit.study.given, spec).dtype if whole else values.dtype
    return [
        frame.assign(**{name: values.take(np.where(missed.wanted, example[y], own)).astype(dtype).array})
        for y in draws
    ]


def arms(missed: Missed, arm: str | None) -> tuple[Labels, Array]:
    """The values of the arm, and each row's code among them."""
    if not isinstance(arm, str):
        raise ModelError("A shift or a reference belongs to an arm: give arm=, the name of its column.")
    values = column(missed.frame, arm, "arm")
    labels = natural_order(values)
    codes = labels.codes(values)
    if (blank := missed.left & (codes < 0)).any():
        raise DataError(
            f"The arm '{arm}' is not known at {blank.sum():,} of the responses to impute. Give those rows their arm."
        )
    return labels, codes


def doubts(fit: Record, notices: tuple[Notice, ...]) -> tuple[Notice, ...]:
    """What imputations inherit of a fit's notices, and any of their own."""
    found = tuple(notice for notice in notices if notice.kind in ("distorted-margins", "unsettled"))
    if fit.model.association.linked or fit.model.shape.largest < 2:
        return found
    text = (
        "Under independence the imputations ignore a cluster's own responses, which biases what is pooled from "
        "them. Impute from a fit with an association, such as 'gaussian' or 'odds-ratio'."
    )
    return (*found, Notice("distorted-margins", text))


@dataclass(frozen=True)
class _Stage:
    """Clusters that have responses to draw under one set of margins."""

    block: Block
    row: Array
    """(q, n) each unit's row of the frame; -1 at padding, and at a unit that a chain only passes."""
    wanted: Array
    kind: Array
    """(n,) the same for clusters that differ in nothing but their responses."""
    shifted: bool

    @classmethod
    def of(cls, block: Block, row: Array, wanted: Array, *, shifted: bool) -> Self:
        """Of the clusters of a block that have any unit `wanted`."""
        own = np.flatnonzero(wanted.any(0))
        block = block.take(own)
        parts = [block.present, block.unit, *block.designs.values(), *block.columns.values()]
        content = np.vstack([part.reshape(-1, len(own)) for part in parts])
        return cls(block, row[:, own], wanted[:, own], distinct(content)[1], shifted)


@dataclass(frozen=True)
class Imputer:
    """Draws the gaps before a cluster's last response, which are missing at random, and then the rest in order."""

    fit: Record
    missed: Missed
    stages: tuple[_Stage, ...]

    @classmethod
    def of(cls, fit: Record, missed: Missed, strategy: Strategy, arm: str | None, reference: Any) -> Self:
        """Refuses a fit that cannot impute."""
        require_choice("strategy", strategy, get_args(Strategy))
        study = fit.study
        if study.needs.first_missed:
            raise ModelError(
                "Imputation starts from a fit that is missing at random. Leave out dropout='mnar', and state the "
                "departure with shift= or strategy=."
            )
        if not fit.status.converged or fit.status.unidentified:
            raise ModelError(
                "The fit has no unique, finite optimum to draw its parameters around. Use a simpler model, and "
                "leave out any visit at which everyone has the same response."
            )
        cluster = keys.cluster_codes(missed.frame, study.spec.cluster, missed.wanted, limited=False)
        rows = np.flatnonzero((missed.wanted | (missed.y >= 0)) & (cluster >= 0))
        rows = rows[np.argsort(missed.place[rows], kind="stable")]
        jumped = _reference_margins(fit, missed, rows, strategy, arm, reference)
        if not len(rows):
            return cls(fit, missed, ())
        gaps, later = [], []
        for block in study.arrange(missed.frame.take(rows), collapse=False).clusters.blocks:
            place = np.where(block.row < len(rows), block.row, -1)
            row = np.r_[rows, -1][place]
            left = missed.left[row] & (row >= 0)
            if (before := missed.wanted[row] & (row >= 0) & ~left).any():
                gaps.append(_Stage.of(block, row, before, shifted=False))
            if left.any():
                x = block.designs["margins"]
                x = x if jumped is None else np.where(row >= 0, jumped[:, place], x)
                moved = replace(block, designs={**block.designs, "margins": x})
                later.append(_Stage.of(moved, row, left, shifted=True))
        imputer = cls(fit, missed, (*gaps, *later))
        if edge := imputer._edge(fit.theta):
            raise _invalid(
                f"The fit is not a valid distribution at the responses to impute: it passes {edge}"
            )
        return imputer

    def draw(self, shifts: Array, rng: np.random.Generator) -> Array:
        """(s, rows) every response's code, under s sets of shifts (s, rows) that share their random numbers."""
        noise, theta = np.asarray(rng.logistic(size=shifts.shape[1])), self._coefficients(rng)
        # The last column serves the rows of -1.
        y = np.tile(np.r_[self.missed.y, -1].astype(np.int8), (len(shifts), 1))
        for stage in self.stages:
            for k in np.flatnonzero(stage.wanted.any(1)).tolist():
                own = np.flatnonzero(stage.wanted[k])
                row = stage.row[k, own]
                p = self._conditional(theta, stage, own, k, y)
                y[:, row] = self._picked(p, noise[row], shifts[:, row] * stage.shifted)
        return y[:, :-1]

    def _conditional(self, theta: Array, stage: _Stage, own: Array, k: int, y: Array) -> Array:
        """(f, s, clusters) the distribution of unit k, given what is seen and drawn so far."""
        cluster = np.tile(own, len(y))
        known = np.hstack(list(y[:, stage.row[:, own]])) * stage.block.present[:, cluster]
        first, which = distinct(np.vstack([stage.kind[cluster], known]))
        block = replace(stage.block.take(cluster[first]), y=known[:, first])
        parts = [
            given_the_others(self.fit, theta, part, np.full(len(part.weight), k))
            for part in block.split(8 * BLOCK_CELLS / self.fit.model.kernel.width)
        ]
        result: Array = np.hstack(parts)[:, which].reshape(-1, len(y), len(own))
        return result

    def _picked(self, p: Array, noise: Array, shift: Array) -> Array:
        """Levels from logistic noise. A shift adds to every cumulative log odds, or to each against the reference."""
        margins = self.fit.model.margins
        if margins.kind == "nominal":
            others = (np.arange(len(p)) != margins.reference)[:, None, None]
            p, shift = special.softmax(np.log(p + tol.UNDERFLOW) + others * shift, axis=0), 0 * shift
        below, above = tails(p)
        result: Array = (np.log(below + tol.UNDERFLOW) - np.log(above + tol.UNDERFLOW) < noise + shift).sum(0)
        return result

    def _coefficients(self, rng: np.random.Generator) -> Array:
        """A draw from the normal approximation, cut off where it is no distribution."""
        fit = self.fit
        for _ in range(_MOST_REJECTIONS):
            theta: Array = rng.multivariate_normal(
                fit.theta, fit.uncertainty.covariance, check_valid="ignore", method="eigh"
            )
            inside = np.clip(theta, *fit.model.limits)
            if np.abs(theta - inside).max() < tol.NO_EFFECT and not self._edge(inside):
                return inside
        raise _invalid("The fit lies so near an edge that its parameters cannot be drawn")

    def _edge(self, theta: Array) -> str:
        """The edge of the valid region that these coefficients pass; empty if there is none."""
        model = self.fit.model
        blocks = model.sized((*self.fit.study.blocks, *(stage.block for stage in self.stages)))
        with np.errstate(all="ignore"):
            found = next(filter(None, (fault(model.at(theta, block)) for block in blocks)), None)
        return f"the edge where {found.edge}" if found else ""


def _invalid(text: str) -> ModelError:
    return ModelError(f"{text}. Use association='gaussian' or 'odds-ratio', which are valid everywhere.")


def distinct(values: Array) -> tuple[Array, Array]:
    """Of columns (k, n): the first of each distinct one, and which of those each is."""
    rows = np.ascontiguousarray(values.T)
    whole = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    _, first, which = np.unique(whole, return_index=True, return_inverse=True)
    return first, which


def _reference_margins(
    fit: Record, missed: Missed, rows: Array, strategy: Strategy, arm: str | None, reference: Any
) -> Array | None:
    """(p, rows) the margins' columns, with the reference arm wherever the strategy puts it."""
    if strategy == "mar":
        return None
    labels, _ = arms(missed, arm)
    if reference is None:
        raise ModelError(f"'{strategy}' needs reference=, one of the arms {listing(labels.values)}.")
    study, covariates = fit.study, covariates_of(fit)
    [name] = covariates.names(arm)
    if any(name in study.designs[own].variables for own in fit.model.population_designs[1:]):
        raise ModelError(
            f"'{strategy}' changes the regression alone, but '{name}' also moves who is susceptible."
        )
    code = labels.named(reference, name)
    if len(code) > 1:
        raise ModelError(f"reference= takes one arm, not {reference!r}.")
    if not len(rows):
        return None
    moved = (
        missed.left if strategy == "jump-to-reference" else np.isin(missed.series, missed.series[missed.left])
    )
    values = column(missed.frame, name)
    values = values.take(np.where(moved, np.argmax(labels.codes(values) == code), np.arange(len(moved))))
    frame = missed.frame.assign(**{spelling(missed.frame, name): values.array})
    block, _, estimable = study.rows(frame.take(rows), ["margins"])
    if not estimable.all():
        where = keys.describe(frame, study.spec.series, rows[estimable.argmin()])
        raise ModelError(
            f"The fit cannot estimate the margins of {where} in the reference arm, as another covariate is tied "
            f"to '{name}'. Leave that covariate out."
        )
    result: Array = block.designs["margins"][:, 0]
    return result
