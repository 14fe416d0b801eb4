"""The margins' Hessian, against second differences of the log-likelihood itself."""

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from jointcat.estimate.likelihood.margin_hessian import margin_hessian
from jointcat.estimate.likelihood.objective import Likelihood
from jointcat.estimate.likelihood.space import Space


def likelihood_near_its_optimum(association, levels, **options):
    """Ragged clusters. The time, its interaction and the age take two directions, and fewer in a lone response."""
    rng, (cluster, time) = np.random.default_rng(0), np.divmod(np.arange(600), 4)
    age, treated, person = rng.normal(size=(3, 150))[:, cluster]
    y = np.digitize(person + 0.3 * age + rng.normal(size=600), np.linspace(-1, 1, levels + 1)[1:-1] * 2)
    data = pd.DataFrame({"id": cluster, "time": time, "age": age, "treated": treated > 0, "y": y})
    data = data[rng.random(600) < 0.7]
    fit = jc.fit("y ~ treated * time + age", data, cluster="id", association=association, **options)._record
    space = Space.of(fit.model)
    return Likelihood(fit.model, fit.study.blocks, space), space.nearest(fit.theta) + 0.01


@pytest.mark.parametrize("central", [True, False])
@pytest.mark.parametrize(
    ("association", "levels", "options"),
    [
        ("gaussian", 2, {}),
        ("gaussian", 3, {"thresholds": "age"}),
        ("odds-ratio", 3, {"unit": "time"}),
        ("L-odds", 3, {"margins": "nominal"}),
    ],
)
def test_against_second_differences(association, levels, options, central):
    likelihood, z = likelihood_near_its_optimum(association, levels, **options)
    margins = likelihood.model.margins
    steps = 1e-3 * np.eye(len(z))[: margins.size]
    expected = [
        [
            sum(a * b * likelihood.at(z + a * i + b * j).llf for a in (1, -1) for b in (1, -1)) / 4e-6
            for j in steps
        ]
        for i in steps
    ]
    found = margin_hessian(likelihood, z, 2 * margins.cuts + 1, central=central)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_it_declines_where_it_saves_no_pass():
    assert margin_hessian(*likelihood_near_its_optimum("gaussian", 2), 2, central=False) is None
