"""The record of a GEE fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, get_args

import numpy as np

from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.frames import Frame
from jointcat.data.prepare import prepare
from jointcat.data.specification import Needs, Specification
from jointcat.data.study import Study
from jointcat.errors import ModelError
from jointcat.estimate.gee.bounds import Bounds
from jointcat.estimate.gee.dropout_weights import DropoutWeights, default_dropout
from jointcat.estimate.gee.equations import Equations, WorkingName, require_affordable
from jointcat.estimate.gee.solve import Solution, solve
from jointcat.inference.bias import Estimator, assessed
from jointcat.inference.leverage import Leverage
from jointcat.inference.record import Record
from jointcat.inference.sandwich import GeeCovariance, gee_leverage, gee_uncertainty, require_covariance
from jointcat.inference.status import Status, named
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.model.structures.dropout import Dropout
from jointcat.threads import one_blas_thread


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


@dataclass(frozen=True, eq=False)
class GeeRecord(Record):
    """A marginal regression fitted by generalised estimating equations."""

    working: str
    solution: Solution
    leverage: Leverage
    weights: DropoutWeights | None
    requested: Dropout | None = None
    """The `dropout` argument as it was given."""

    @classmethod
    def fitted(
        cls, spec: Specification, data: Frame, working: str, covariance: str, requested: Dropout | None
    ) -> Self:
        """Fit data. Unless told otherwise, weight for dropout where the responses foretell it."""
        dropout = None if requested == Dropout("mcar") else requested
        needs, study, weights = gee_needs(working, dropout), None, None
        if dropout is None or dropout.covariates is None:
            study = prepare(spec, data, gee_needs(working, None))
            if requested is None and working == "independence" and covariance != "model":
                weights = DropoutWeights.needed(study)
            elif dropout:
                dropout = default_dropout(study)
                needs = dropout.needs
        if weights:
            fit = cls.solved(weights.study, working, covariance, weights).assessed()
        else:
            fit = cls.of(
                study if study and not dropout else prepare(spec, data, needs), working, covariance, dropout
            )
        return replace(fit, requested=requested)

    @classmethod
    def of(
        cls,
        study: Study,
        working: str = "independence",
        covariance: str = "auto",
        dropout: Dropout | None = None,
    ) -> Self:
        """Fit a prepared study, weighted by this model of leaving or not at all."""
        if dropout and study.sampling:
            raise ModelError("gee takes survey= or dropout=, not both. fit() takes both.")
        weights = DropoutWeights.of(study, dropout) if dropout else None
        return replace(cls.solved(study, working, covariance, weights).assessed(), requested=dropout)

    @classmethod
    @one_blas_thread()
    def solved(cls, study: Study, working: str, covariance: str, weights: DropoutWeights | None) -> Self:
        """The record of a root, not yet `assessed`. Without dropout or times, any `Needs` will do."""
        model = Model.of(study, Association())
        require_covariance(study, covariance, GeeCovariance, weighted=weights is not None)
        require_affordable(model.margins, study.blocks, working)
        equations = Equations.of(study, model.margins, working, weights.blocks if weights else None)
        bounds = Bounds.of(equations)
        solution = solve(equations, bounds, study.level_counts)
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
        return cls(
            study,
            model,
            solution.theta,
            uncertainty,
            status,
            covariance,
            working,
            solution,
            leverage,
            weights,
        )

    @one_blas_thread()
    def assessed(self) -> Self:
        """With the verdict on its regression."""
        unweighted: Estimator = "independence" if self.working == "independence" else "correlated"
        return replace(self, status=assessed(self, "weighted" if self.weights else unweighted))

    def resampled(self, study: Study) -> Self:
        """The same model at other weights of the clusters."""
        weights = DropoutWeights.of(study, self.dropout) if self.dropout else None
        return self.solved(study, self.working, "robust" if weights else "model", weights)

    @property
    def dropout(self) -> Dropout | None:
        """The model of leaving behind the weights."""
        return self.weights.dropout if self.weights else None

    def with_covariance(self, covariance: str) -> Self:
        """The same estimates with other errors."""
        require_covariance(self.study, covariance, GeeCovariance, weighted=self.weights is not None)
        uncertainty = gee_uncertainty(self.study, self.leverage, self.solution.flat, self.weights, covariance)
        return replace(self, uncertainty=uncertainty, covariance=covariance)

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
        return -2 * self.solution.quasi_likelihood + 2 * self.cic
