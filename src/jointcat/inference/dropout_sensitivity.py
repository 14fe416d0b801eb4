"""A fit again at fixed coefficients of the unseen response in its dropout model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jointcat.arrays import Array
from jointcat.data.prepare import prepare
from jointcat.errors import ModelError
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.model.structures.dropout import Dropout
from jointcat.progress import tracked

SLOT = "dropout:current"


def refit_under_mnar(
    fit: LikelihoodRecord, values: Sequence[float], scores: Sequence[float] | None
) -> dict[float, LikelihoodRecord]:
    """Refit as MNAR with the coefficient of each level above the lowest fixed at value x score."""
    parts = fit.model.association.parts
    if not parts or not isinstance(parts[0], Dropout):
        raise ModelError("A sensitivity analysis needs a dropout model. Fit again with dropout='mar'.")
    grid, above = np.unique(_numbers(values, "values")), fit.model.shape.f - 1
    weights = np.ones(above) if scores is None else _numbers(scores, "scores")
    if len(weights) != above:
        raise ModelError(
            f"scores needs {above} numbers, one for each level above the lowest, not {len(weights)}."
        )
    association = Association((replace(parts[0], mechanism="mnar"), *parts[1:]))
    study = prepare(fit.study.spec, fit.study.frame, association.needs)
    model = Model.of(study, association)
    kept = [constraint for constraint in fit.constraints if SLOT not in "".join(constraint.split())]
    fits = {}
    for value in tracked(grid.tolist(), len(grid), "Sensitivity"):
        fixed = [
            f"{name} = {value * w}" for name, w in zip(model.names[model.spans[SLOT]], weights, strict=True)
        ]
        fits[value] = fit.of(study, association, [*kept, *fixed], fit.covariance)
    return fits


def _numbers(values: Sequence[float], name: str) -> Array:
    try:
        numbers = np.array(values, float)
    except (TypeError, ValueError):
        numbers = np.array([])
    if numbers.ndim != 1 or not len(numbers) or not np.isfinite(numbers).all():
        raise ModelError(f"{name} must be a list of finite numbers, not {values!r}.")
    return numbers
