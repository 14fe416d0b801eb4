"""A model at stated parameters, without a fit."""

import numpy as np
import pytest
from scipy import special

from jointcat.data.prepare import prepare
from jointcat.data.specification import Specification
from jointcat.model.joint import Model
from jointcat.model.registry import resolve
from jointcat.model.scales import SCALES

REGRESSION = {"Intercept": -0.9, "0|1": 0.5, "1|2": 1.5, "x": 0.3}


def build(association, frame, unit="t", **options):
    association = resolve(association)
    study = prepare(Specification("y ~ x", "id", unit, **options), frame, association.needs)
    return study, Model.of(study, association)


def coefficients(model, params):
    values = REGRESSION | params
    return np.linalg.solve(model.to_user, [SCALES[p.scale].to(values[p.name]) for p in model.parameters])


def margins(x, f):
    """Those that `REGRESSION` gives."""
    below = special.expit(np.array([0.9] if f == 2 else [0.5, 1.5]) - 0.3 * np.asarray(x)[:, None])
    return np.diff(below, prepend=0, append=1)


def log_likelihood(model, theta, study):
    parts = [(model.at(theta, block).scores(), block.weight) for block in study.blocks]
    return sum(logp @ w for (logp, _), w in parts), sum(scores @ w for (_, scores), w in parts)


def assert_gradient(model, theta, study):
    for block in study.blocks:
        assert all(condition.value.min() >= 0 for condition in model.at(theta, block).conditions())
    steps = 1e-6 * np.eye(len(theta))
    rises = [
        log_likelihood(model, theta + h, study)[0] - log_likelihood(model, theta - h, study)[0] for h in steps
    ]
    # An adaptive rule's nodes move with the parameters, and so does its error.
    tolerance = 1e-6 + 20 * model.kernel.error * study.n_clusters
    assert log_likelihood(model, theta, study)[1] == pytest.approx(
        np.array(rises) / 2e-6, rel=1e-6, abs=tolerance
    )
