"""A mixed model's residuals and forecasts from earlier responses, against brute-force integration."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jointcat as jc
from jointcat.predict.forecast import in_one_pass

NODES, WEIGHTS = special.roots_hermitenorm(40)


def eyes(people, visits=3, levels=3):
    """Each person and each eye has an effect."""
    rng = np.random.default_rng(4)
    data = pd.DataFrame(product(range(people), range(visits), "LR"), columns=["id", "t", "eye"])
    own = rng.normal(size=(people, 2))[data["id"], 1 * (data["eye"] == "R")]
    latent = 1.5 * rng.normal(size=people)[data["id"]] + own + 0.3 * data["t"] + rng.logistic(size=len(data))
    return data.assign(y=np.digitize(latent, np.linspace(-3, 3, levels + 1)[1:-1]))


def cumulative(p, rows, shift, cdf=special.expit):
    """(levels, nodes, rows)"""
    eta = p["t"] * rows["t"].to_numpy() + shift
    return np.diff(cdf(np.array([-np.inf, p["0|1"], p["1|2"], np.inf])[:, None, None] - eta), axis=0)


def nested(p, rows, z):
    own = np.where(rows["eye"] == "L", z[:, 1:2], z[:, 2:])
    return cumulative(p, rows, p["sd[id]"] * z[:, :1] + p["sd[id:eye]"] * own)


def correlated(z, r):
    return z[:, :1], r * z[:, :1] + np.sqrt(1 - r * r) * z[:, 1:]


def sloped(p, rows, z):
    a, b = correlated(z, p["correlation[id, t]"])
    return cumulative(p, rows, p["sd[id]"] * a + p["sd[id, t]"] * b * rows["t"].to_numpy(), special.ndtr)


def nominal(p, rows, z):
    effects, t = correlated(z, p["correlation[id, 1, 2]"]), rows["t"].to_numpy()
    eta = [p[f"{a}:Intercept"] + p[f"{a}:t"] * t + p[f"{a}:sd[id]"] * effects[a - 1] for a in (1, 2)]
    return special.softmax([0 * eta[0], *eta], axis=0)


@pytest.mark.parametrize(
    ("terms", "options", "chances", "effects"),
    [
        ("(1 | id/eye)", {}, nested, 3),
        ("(t | id)", {"link": "probit"}, sloped, 2),
        ("(1 | id)", {"margins": "nominal"}, nominal, 2),
    ],
)
def test_each_response_is_given_those_strictly_before_it(terms, options, chances, effects):
    data = eyes(60)
    fit = jc.mixed(f"y ~ t + {terms}", data, **options)
    rows = data[:18].sample(16, random_state=1)
    y = np.where(np.arange(16) == 5, -1, rows["y"])
    found = in_one_pass(fit._record, rows, y, rows["t"].to_numpy())

    index = np.indices([len(NODES)] * effects).reshape(effects, -1).T
    p = chances(fit.params, rows, NODES[index])
    for i, row in enumerate(rows.itertuples()):
        earlier = np.flatnonzero((rows["id"] == row.id) & (rows["t"] < row.t) & (y >= 0))
        weight = WEIGHTS[index].prod(1) * p[y[earlier], :, earlier].prod(0)
        assert_allclose(found[:, i], p[..., i] @ weight / weight.sum(), atol=2e-5)


def test_wide_nested_effects_in_clusters_of_unlike_sizes():
    fit = jc.mixed("y ~ t + (1 | id/eye)", eyes(60))
    record, z = replace(fit._record, theta=np.r_[fit._record.theta[:3], 6, 4]), np.linspace(-8, 8, 301)
    rows = eyes(3, 8).query("t < 1 + 4 * id")
    y, prior = rows["y"].to_numpy(), stats.norm.pdf(z)
    found = in_one_pass(record, rows, y, rows["t"].to_numpy())
    p = cumulative(fit.params, rows, (6 * z[:, None] + 4 * z).reshape(-1, 1))
    for i, row in enumerate(rows.itertuples()):
        earlier, same = (rows["id"] == row.id) & (rows["t"] < row.t), rows["eye"] == row.eye
        own, fellow = (
            p[y[k], :, k].prod(0).reshape(len(z), -1) * prior
            for k in map(np.flatnonzero, (earlier & same, earlier & ~same))
        )
        weight = (own * (fellow.sum(1) * prior)[:, None]).ravel()
        assert_allclose(found[:, i], p[..., i] @ weight / weight.sum(), atol=2e-6)


def test_no_forecast_reads_a_response_of_its_own_time_or_later():
    data = eyes(60)
    fit = jc.mixed("y ~ t + (1 | id/eye)", data, time="t")
    changed = data.assign(y=data["y"].where(data["t"] < 1, 2 - data["y"]))[::-1]
    moved = (fit.forecast_probabilities(changed) - fit.forecast_probabilities()).abs().max(axis=1)
    assert moved[data["t"] <= 1].max() < 1e-12 and moved[data["t"] == 2].mean() > 0.1


def test_residuals_are_independent_standard_normals_under_a_true_model():
    data = eyes(400, levels=2)
    fit = jc.mixed("y ~ t + (1 | id/eye)", data)
    z, marginal = (fit.residuals(kind).to_numpy().reshape(-1, 6) for kind in ("quantile", "marginal"))
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.01
    pairs = np.triu_indices(6, 1)
    assert abs(np.corrcoef(z.T)[pairs].mean()) < 0.03
    assert np.corrcoef(marginal.T)[pairs].mean() > 0.1


def test_crossed_factors_have_marginal_residuals_and_no_forecast():
    fit = jc.mixed("y ~ 1 + (1 | id) + (1 | t)", eyes(30, 5, 2))
    assert_allclose(fit.residuals(), fit.residuals("marginal"))
    with pytest.raises(jc.ModelError, match="crossed factors"):
        fit.forecast_probabilities()


def test_a_mixed_model_with_times_forecasts_and_validates_from_the_past():
    data = eyes(80)
    fit = jc.mixed("y ~ t + (1 | id)", data, time="t")
    forecast, first = fit.forecast_probabilities(data[::-1])[::-1], data["t"] == 0
    assert_allclose(forecast[first], fit.predict()[first], atol=1e-8)
    assert_allclose(forecast.T, in_one_pass(fit._record, data, data["y"].to_numpy(), data["t"].to_numpy()))
    past, blind = (fit.validate(3, given).table.loc["auc", "estimate"] for given in ("past", None))
    assert past > blind + 0.1
