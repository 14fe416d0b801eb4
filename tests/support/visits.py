"""Synthetic visits, and the fit that the tests of input compare."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointcat as jc

GRADES = ["None", "mild", "bad"]


def visits():
    """120 synthetic people at 4 visits, with an ordinal response `y` and a binary one, `b`."""
    rng, person = np.random.default_rng(3), np.repeat(np.arange(120), 4)
    x = rng.normal(size=480)
    z = 0.4 * x + rng.normal(size=120)[person] + rng.logistic(size=480)
    return pd.DataFrame(
        {
            "id": person,
            "visit": np.tile([1, 2, 3, 4], 120),
            "arm": rng.choice(["placebo", "active"], 120)[person],
            "age": rng.integers(20, 90, 120)[person],
            "x": x,
            "y": np.digitize(z, [-0.7, 0.9]),
            "b": (z > 0.3).astype(int),
        }
    )


def fit(data, formula="y ~ arm + x", **options):
    return jc.fit(formula, data, **{"cluster": "id", "unit": "visit", "association": "independent"} | options)


def same(a, b, names=True):
    assert not names or list(a.params.index) == list(b.params.index)
    assert (a.nobs, a.n_clusters) == (b.nobs, b.n_clusters)
    assert a.llf == pytest.approx(b.llf, rel=1e-9)
    assert_allclose(a.params, b.params, rtol=1e-5, atol=1e-6)
    assert_allclose(a.bse, b.bse, rtol=1e-4)


def kinds(result):
    return {notice.kind for notice in result.notices}
