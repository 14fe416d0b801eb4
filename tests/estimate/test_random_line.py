"""The search for a random line."""

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from jointcat.model.structures import gaussian


def test_a_search_that_lands_on_the_edge_leaves_it(monkeypatch):
    rng, person = np.random.default_rng(0), np.arange(500) // 5
    data = pd.DataFrame({"id": person, "t": np.arange(500) % 5 - 2})
    level, slope = rng.normal(size=(2, 100))[:, person]
    data["y"] = np.digitize(level + 0.5 * slope * data["t"] + rng.normal(size=500), [-0.5, 0.8])
    usual = jc.fit("y ~ t", data, cluster="id", time="t", association="gaussian-slope")
    monkeypatch.setattr(gaussian, "_FIRST_ROOT", np.array([1.0, 0.1, 1e-12]))
    at_edge = jc.fit("y ~ t", data, cluster="id", time="t", association="gaussian-slope")
    assert at_edge.llf == pytest.approx(usual.llf, abs=1e-4)
