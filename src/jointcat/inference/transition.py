"""The record of a regression on the previous state (Diggle, Heagerty, Liang and Zeger 2002, chapter 10)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.frames import Frame
from jointcat.data.study import Study
from jointcat.data.survey import summed
from jointcat.data.transitions import Course, prepare_steps
from jointcat.errors import ModelError
from jointcat.estimate.gee.dropout_weights import DropoutWeights
from jointcat.estimate.gee.equations import Equations
from jointcat.inference.estimand import Estimand
from jointcat.inference.likelihood import LikelihoodRecipe, LikelihoodRecord
from jointcat.inference.penalised import PenalisedProfile, single_responses
from jointcat.inference.recipe import Method
from jointcat.model.kernel import Kernel
from jointcat.model.kernels.missed_visits import SummedSteps
from jointcat.model.shape import Shape
from jointcat.model.structure import Association, Slot, Structure

GIVEN_PREVIOUS = Estimand("first-order Markov", "previous state", "given the previous state")


@dataclass(frozen=True)
class MissedVisits(Structure):
    """Steps that are independent given the state before, where that state is not always seen."""

    absorbing: tuple[Any, ...] = ()
    layer: ClassVar[int] = -1

    @property
    def code(self) -> str:
        return "missed-visits"

    def slots(self, shape: Shape) -> list[Slot]:
        return []

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        return SummedSteps(tuple(level in self.absorbing for level in shape.levels))

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        return "The states at missed visits are summed over."


@dataclass(frozen=True)
class TransitionRecipe(LikelihoodRecipe):
    """Maximum likelihood of each state given the one before."""

    absorbing: Any = None
    """As it was given, where None detects them; once fitted, the levels."""
    course: Course | None = None
    """That of the data last fitted."""

    def fit(self, data: Frame) -> "TransitionRecord":
        study, course = prepare_steps(self.spec, data, self.absorbing, again=self.course is not None)
        # Other data, such as a fold or an imputation, may have too few deaths to show them again.
        return replace(self, absorbing=course.absorbing, course=course).fit_study(study)

    def fit_study(self, study: Study) -> "TransitionRecord":
        if self.course is None or not study.attendance.stepwise:
            raise ModelError(
                "A transition model is fitted to whole series. Use transition() for each formula."
            )
        parts = (MissedVisits(self.course.absorbing),) if "missed" in study.blocks[0].columns else ()
        found = TransitionRecord.of(study, Association(parts), self.constraints, self.covariance)
        return replace(found, recipe=replace(self, association=found.model.association))


@dataclass(frozen=True, eq=False)
class TransitionRecord(LikelihoodRecord):
    """Its `study` has a row for each step, so its probabilities are those of one step."""

    recipe: TransitionRecipe

    @property
    def course(self) -> Course:
        """The states and the visits."""
        assert self.recipe.course
        return self.recipe.course

    @property
    def estimand(self) -> Estimand:
        return GIVEN_PREVIOUS

    @property
    def method(self) -> Method:
        return replace(super().method, title="Transition model", models_association=False)

    @cached_property
    def profile(self) -> PenalisedProfile:
        """Its steps are independent as they stand, but those around a missed visit cannot be taken apart."""
        blocks = self.study.blocks if self.model.association.parts else single_responses(self.study.blocks)
        return PenalisedProfile.of(
            self.model, blocks, self.theta, self.uncertainty, own=self.covariance == "model"
        )

    def assessed(self, weights: DropoutWeights | None) -> Self:
        """There is no marginal regression for an association to pull, and dropout at random is ignorable."""
        return self

    def added_scores(self, moves: Callable[[Block], Array], count: int) -> list[tuple[Block, Array]]:
        """With pairs of opposite scores that raise their variance to the model's own, where it is below.

        Most steps between distant states never occur, and scores that are all alike would make that look significant.
        """
        found, size = super().added_scores(moves, count), self.model.size
        equations = Equations.of(
            self.study, self.model.margins, "independence", tuple(block for block, _ in found)
        )
        information = np.zeros((size + count,) * 2)
        with np.errstate(all="ignore"):
            for residuals in equations.residuals(self.theta):
                system = equations.working.whitened(residuals, moves(residuals.block))[:-1]
                rows = np.nan_to_num(system * np.sqrt(residuals.block.weight)).reshape(size + count, -1)
                information += rows @ rows.T
        taken = (
            np.linalg.pinv(information[:size, :size], tol.SINGULAR, hermitian=True)
            @ information[:size, size:]
        )
        own = information[size:, size:] - information[size:, :size] @ taken
        robust = summed(None, found)[1]
        # The two are compared along their common axes, which no recoding of the terms can change.
        sizes, axes = np.linalg.eigh(own + robust)
        kept = sizes > tol.NEGLIGIBLE * sizes.max()
        root, back = axes[:, kept] * np.sqrt(sizes[kept]), axes[:, kept] / np.sqrt(sizes[kept])
        lacking, turn = np.linalg.eigh(back.T @ (own - robust) @ back)
        half = root @ turn * np.sqrt(lacking.clip(0) / 2)
        pairs = replace(found[0][0].take(np.zeros(2 * kept.sum(), int)), weight=np.ones(2 * kept.sum()))
        return [*found, (pairs, np.hstack([half, -half]))]
