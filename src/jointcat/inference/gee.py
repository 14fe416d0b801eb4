"""The record of a GEE fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, get_args

import numpy as np

from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.data.frames import Frame
from jointcat.data.prepare import prepare
from jointcat.data.specification import Needs
from jointcat.data.study import Study
from jointcat.errors import ModelError, Notice, listing
from jointcat.estimate.gee.bounds import Bounds
from jointcat.estimate.gee.dropout_weights import DropoutWeights, default_dropout
from jointcat.estimate.gee.equations import Equations, WorkingName, require_affordable
from jointcat.estimate.gee.odds_ratios import LARGEST_RATIO, LocalOddsRatios
from jointcat.estimate.gee.solve import Solution, solve
from jointcat.inference.bias import Estimator, assessed
from jointcat.inference.leverage import Leverage
from jointcat.inference.recipe import Method, Recipe
from jointcat.inference.record import MOVED_CELLS, Record
from jointcat.inference.sandwich import GeeCovariance, gee_leverage, gee_uncertainty, require_covariance
from jointcat.inference.status import Status, named
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.model.structures.dropout import Dropout
from jointcat.p_values import p_words
from jointcat.threads import one_blas_thread

_HEAVY = 20
"""A response that stands for more people than this carries too much of a weighted fit."""
_WORKING = {"ar1": "first-order autoregressive", "odds-ratio": "local odds-ratio"}


def gee_needs(working: str, dropout: Dropout | None) -> Needs:
    """What GEE asks of the data."""
    require_choice("working", working, get_args(WorkingName))
    if dropout is None:
        return Needs(counted=True, real_time=working == "ar1")
    if dropout.mechanism == "mnar":
        raise ModelError(
            "Weights cannot undo dropout that depends on the unseen response. Use fit(dropout='mnar')."
        )
    if working != "independence":
        raise ModelError(
            "A working correlation would mix a response with later ones that may never be seen, and bias weighted "
            "GEE. Use working='independence', or fit() with an association, which holds under such dropout."
        )
    return dropout.needs


@dataclass(frozen=True)
class GeeRecipe(Recipe["GeeRecord"]):
    """Generalised estimating equations (Liang and Zeger 1986)."""

    working: str = "independence"
    dropout: Dropout | None = None
    """As it was given. Without one, a frame is weighted where its responses foretell dropout."""

    @property
    def needs(self) -> Needs:
        return gee_needs(self.working, self._leaving)

    @property
    def _leaving(self) -> Dropout | None:
        return None if self.dropout == Dropout("mcar") else self.dropout

    def fit_study(self, study: Study) -> "GeeRecord":
        return GeeRecord.of(study, self.working, self.covariance, self._leaving)

    def fit(self, data: Frame) -> "GeeRecord":
        return self.estimated(data).assessed()

    def estimated(self, data: Frame) -> "GeeRecord":
        leaving, needs = self._leaving, self.needs
        if leaving and leaving.covariates is None:
            leaving = default_dropout(prepare(self.spec, data))
            needs = leaving.needs
        study = prepare(self.spec, data, needs)
        may_weight = self.dropout is None and self.working == "independence" and self.covariance != "model"
        weights = DropoutWeights.needed(study) if may_weight else _weights(study, leaving)
        study = weights.study if weights else study
        return replace(GeeRecord.solved(study, self.working, self.covariance, weights), recipe=self)


def _weights(study: Study, dropout: Dropout | None) -> DropoutWeights | None:
    if dropout and study.sampling:
        raise ModelError("gee takes survey= or dropout=, not both. fit() takes both.")
    return DropoutWeights.of(study, dropout) if dropout else None


@dataclass(frozen=True, eq=False)
class GeeRecord(Record):
    """A marginal regression fitted by generalised estimating equations."""

    recipe: GeeRecipe
    solution: Solution
    leverage: Leverage
    weights: DropoutWeights | None

    @classmethod
    def of(
        cls,
        study: Study,
        working: str = "independence",
        covariance: str = "auto",
        dropout: Dropout | None = None,
    ) -> Self:
        """Fit a prepared study, weighted by this model of leaving or not at all."""
        return cls.solved(study, working, covariance, _weights(study, dropout)).assessed()

    @classmethod
    @one_blas_thread()
    def solved(
        cls,
        study: Study,
        working: str,
        covariance: str,
        weights: DropoutWeights | None,
        near: Record | None = None,
    ) -> Self:
        """The record of a root, not yet `assessed`. Without dropout or times, any `Needs` will do.

        The search starts from the fit `near`, of the same rows, unless that is on an edge.
        """
        model = Model.of(study, Association())
        require_covariance(study, covariance, GeeCovariance, weighted=weights is not None)
        require_affordable(model.margins, study.blocks, working)
        equations = Equations.of(study, model.margins, working, weights.blocks if weights else None)
        bounds = Bounds.of(equations)
        # Near the edge of a bounded link, the equations can have several roots.
        plain = not (model.margins.lacking or model.margins.link in ("log", "identity"))
        start = (
            near.theta
            if near and plain and not (near.status.at_boundary or near.model.margins.lacking)
            else None
        )
        solution = solve(equations, bounds, study.level_counts, start)
        solution.theta.setflags(write=False)
        leverage = gee_leverage(solution, bounds)
        uncertainty = gee_uncertainty(study, leverage, solution.flat, weights, covariance)
        structural = (
            {level for levels in model.margins.lacking.levels.values() for level in levels}
            if model.margins.lacking
            else ()
        )
        closed = [model.margins.levels[a] for a in np.unique(bounds.level[bounds.closed(solution.theta)])]
        status = Status(
            stationary=solution.stationary,
            remaining=solution.distance,
            separated=named(model, replace(uncertainty, flat=solution.flat).unidentified(model.to_user)),
            pinned=named(model, uncertainty.pinned(model.to_user) & ~uncertainty.fixed(model.to_user)),
            active=tuple(f"P(level {level}) = 0 at some rows" for level in closed if level not in structural),
        )
        recipe = GeeRecipe(study.spec, covariance, working, weights.dropout if weights else Dropout("mcar"))
        return cls(recipe, study, model, solution.theta, uncertainty, status, solution, leverage, weights)

    @one_blas_thread()
    def assessed(self) -> Self:
        """With the verdict on its regression."""
        unweighted: Estimator = "independence" if self.working == "independence" else "correlated"
        return replace(self, status=assessed(self, "weighted" if self.weights else unweighted))

    def resampled(self, study: Study) -> Self:
        """The same model at other weights of the clusters."""
        weights = _weights(study, self.dropout)
        return self.solved(study, self.working, "robust" if weights else "model", weights, self)

    def added_scores(self, moves: Callable[[Block], Array], count: int) -> list[tuple[Block, Array]]:
        equations, root, size = self.solution.equations, self.leverage.root, self.model.size
        pieces = (
            piece
            for block in equations.blocks
            for piece in block.split(MOVED_CELLS / (count * self.model.margins.cuts))
        )
        slopes, parts = np.zeros((count, root.shape[1])), []
        for residuals in replace(equations, blocks=tuple(pieces)).residuals(self.theta):
            block = residuals.block
            system = equations.working.whitened(residuals, moves(block))
            system = system.reshape(len(system), -1, len(block.weight))
            design, extra, residual = np.tensordot(root.T, system[:size], 1), system[size:-1], system[-1]
            slopes += np.tensordot(extra * block.weight, design, ([1, 2], [1, 2]))
            own, scores = (np.einsum("mdn,dn->mn", x, residual) for x in (extra, design))
            parts.append((block, own, scores))
        return [(block, own - slopes @ scores) for block, own, scores in parts]

    def own_notices(self) -> Iterator[Notice]:
        if self.status.pinned and not self.status.active:
            pinned = listing(self.status.pinned)
            text = f"There is no standard error for {pinned}: every cluster gives the same estimate."
            yield Notice("not-identified", text)
        working = self.solution.equations.working
        if isinstance(working, LocalOddsRatios) and working.capped:
            yield Notice(
                "working-capped",
                "The tables of pairs of units have empty cells that make a working odds ratio run to 0 or infinity. "
                f"It was stopped at {1 / LARGEST_RATIO:g} or {LARGEST_RATIO:,.0f}. Sandwich errors still hold.",
            )
        if self.solution.weakened:
            yield Notice(
                "working-indefinite",
                "The estimated working matrix is not positive definite, or only just, so it was moved toward "
                "independence and held at the values shown. The coefficients and sandwich standard errors still "
                "hold; model-based ones do not. A simpler working structure may suit these data better.",
            )
        if (
            self.covariance != "model"
            and self.study.n_clusters <= self.model.size
            and not self.study.spec.crossed
        ):
            yield Notice(
                "few-clusters",
                f"With {self.study.n_clusters} clusters for {self.model.size} coefficients the covariance matrix is "
                "singular: test coefficients one at a time, not jointly.",
            )
        if self.weights and self.recipe.dropout is None:
            yield Notice(
                "weighted",
                f"The responses foretell who leaves the study ({p_words(self.study.attendance.leaving)}), which "
                "would bias plain GEE. Each is therefore weighted by one over its chance of still being seen. "
                "dropout='mcar' gives the unweighted fit.",
            )
        if self.weights and self.weights.all_leave:
            yield Notice(
                "not-identified",
                "In the model of leaving, everybody of some kind leaves, and nobody stands for them in the "
                "weighted fit. Use fit(), which needs no weights.",
            )
        if self.weights and (largest := self.weights.spread["max"]) > _HEAVY:
            yield Notice(
                "heavy-weights",
                f"One response has a dropout weight of {np.round(largest):.0f}, so a few clusters carry much of "
                "the fit and its intervals may be too narrow. Compare with a likelihood fit, which needs no weights.",
            )

    @property
    def settled_recipe(self) -> GeeRecipe:
        return replace(self.recipe, dropout=self.dropout or Dropout("mcar"))

    @property
    def working(self) -> str:
        """The working structure."""
        return self.recipe.working

    @property
    def method(self) -> Method:
        working = _WORKING.get(self.working, self.working)
        article = "an" if working[0] in "aeiou" else "a"
        phrase = f"by generalised estimating equations with {article} {working} working association"
        if self.weights:
            phrase += ", weighted by the inverse probability of remaining in the study"
        title = f"{'Weighted ' if self.weights else ''}GEE, working {self.working}"
        return Method(
            title,
            phrase,
            models_association=False,
            floored=False,
            dropout=self.dropout,
            weighted=bool(self.weights),
        )

    @property
    def criteria(self) -> dict[str, float]:
        # Separation leaves no variance for the penalty.
        return {"qic": self.qic if self.status.converged else np.nan}

    @property
    def weighted_blocks(self) -> Blocks | None:
        return self.solution.equations.blocks if self.weights else None

    @property
    def dropout(self) -> Dropout | None:
        """The model of leaving behind the weights."""
        return self.weights.dropout if self.weights else None

    def with_covariance(self, covariance: str) -> Self:
        """The same estimates with other errors."""
        require_covariance(self.study, covariance, GeeCovariance, weighted=self.weights is not None)
        uncertainty = gee_uncertainty(self.study, self.leverage, self.solution.flat, self.weights, covariance)
        return replace(self, uncertainty=uncertainty, recipe=replace(self.recipe, covariance=covariance))

    @property
    def n_params(self) -> int:
        """The number of coefficients, less the thresholds that lie outside a unit's own scale."""
        return self.model.size - int(self.lacks.sum())

    @property
    def dropout_weights(self) -> Array | None:
        return self.weights.by_row() if self.weights else None

    @property
    def influence(self) -> Array:
        scores = np.hstack(
            [np.einsum("kdn,dn->kn", x, residual) for _, x, residual in self.leverage.pieces()]
        )
        result: Array = self.leverage.root @ (self.weights.adjusted(scores) if self.weights else scores)
        return result

    @cached_property
    def cic(self) -> float:
        """The trace of the information under independence times the plain sandwich."""
        robust = gee_uncertainty(self.study, self.leverage, self.solution.flat, self.weights, "robust")
        with np.errstate(all="ignore"):
            information = self.solution.equations.independent.sums(self.theta)[0]
        return float((information * robust.covariance).sum())

    @property
    def qic(self) -> float:
        """Pan's criterion."""
        return (
            -2 * (self.solution.quasi_likelihood - self.solution.equations.penalty(self.theta)[0])
            + 2 * self.cic
        )
