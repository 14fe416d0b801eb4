"""Sensitivity and specificity without a gold standard: two latent classes stand for the truth."""

from typing import Any

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.inference.proportions import korn_graubard
from jointcat.inference.record import Record
from jointcat.predict.clusters import class_names
from jointcat.predict.joint import first_affected


def accuracy(fit: Record, level: Any, alpha: float) -> pd.DataFrame:
    """By measure and unit: the probability of a positive call in class 1, and of a negative one in class 2."""
    study, model, classes = fit.study, fit.model, class_names(fit)
    if len(classes) != 2:
        raise ModelError(
            f"Sensitivity and specificity need two classes, with and without the condition, and this fit has "
            f"{len(classes)}. Use class_probabilities()."
        )
    cut, units = first_affected(fit, level), study.units.values if study.units else ("all",)

    def totals(theta: Array) -> Array:
        """(2, classes, units) the right calls that are expected, and all calls."""
        found = np.zeros((2, 2, len(units)))
        for block in study.blocks:
            state, unit = model.at(theta, block), block.unit.ravel() * (study.units is not None)
            for c, (share, p) in enumerate(model.kernel.class_margins(state.mu, state.values).values()):
                calls = block.observed * block.weight * share
                right = (p[:cut] if c else p[cut:]).sum(0)
                found[:, c] += [np.bincount(unit, x.ravel(), len(units)) for x in (calls * right, calls)]
        return found

    p, root = fit.uncertainty.delta(lambda theta: np.divide(*totals(theta)), fit.theta)
    p, se, calls = p.clip(0, 1), np.linalg.norm(root, axis=1), totals(fit.theta)[1].ravel()
    # At 0 or 1 the delta method has no error to give, and the interval rests on the number of calls in the class.
    edge = (np.minimum(p, 1 - p) < tol.UNINFORMED) & (not fit.status.unidentified)
    p = np.where(edge, p.round(), p)
    lower, upper = korn_graubard(p, np.where(edge, 0, se), calls, alpha)
    columns = {"estimate": p, "std_error": np.where(edge, np.nan, se), "lower": lower, "upper": upper}
    names = ["measure", study.spec.unit or "unit"]
    return pd.DataFrame(
        columns, pd.MultiIndex.from_product([["sensitivity", "specificity"], units], names=names)
    )
