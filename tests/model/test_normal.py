"""Normal boxes and Plackett cells where naive formulas lose every digit."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jointcat as jc
from jointcat.model.kernels import normal
from jointcat.model.kernels.nested import _normal_rule
from jointcat.model.kernels.plackett import plackett_cells


def log_between(a, b):
    a, b = np.where(a + b > 0, -b, a), np.where(a + b > 0, -a, b)
    return special.log_ndtr(b) + np.log1p(-np.exp(special.log_ndtr(a) - special.log_ndtr(b)))


@pytest.mark.parametrize("rho", [0, 0.3, 0.95, 0.999])
@pytest.mark.parametrize("events", [0, 1, 70, 200])
def test_exchangeable_box_of_200_units(rho, events):
    cut = np.random.default_rng(events).normal(0.5, 0.3, 200)
    high = np.where(np.arange(200) < events, normal.FAR, cut)[:, None]
    low = np.where(np.arange(200) < events, cut, -normal.FAR)[:, None]
    u = np.linspace(-12, 12, 24_001)
    logs = log_between(
        (low - np.sqrt(rho) * u) / np.sqrt(1 - rho), (high - np.sqrt(rho) * u) / np.sqrt(1 - rho)
    )
    expected = special.logsumexp(logs.sum(0) + stats.norm.logpdf(u)) + np.log(u[1] - u[0])
    assert normal.exchangeable_box(low, high, np.array([rho])).logp[0] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("rho", [0.6, 0.9, 0.999])
@pytest.mark.parametrize("place", [-8, -2, 1, 4])
@pytest.mark.parametrize("side", [1, -1])
def test_a_cluster_whose_responses_are_all_at_one_end(rho, place, side):
    cut, u = place + np.array([[0.0], [0.1], [0.7]]), np.linspace(-14, 14, 28_001)
    scores = (cut - np.sqrt(rho) * u) / np.sqrt(1 - rho)
    logs = special.log_ndtr(scores)
    joint = logs.sum(0) + stats.norm.logpdf(u)
    slopes = np.exp(stats.norm.logpdf(scores) - logs) @ special.softmax(joint) / np.sqrt(1 - rho)
    limits = np.sort(side * np.stack([np.full_like(cut, -normal.FAR), cut]), axis=0)
    found = normal.exchangeable_box(*limits, np.array([rho]))
    assert found.logp[0] == pytest.approx(special.logsumexp(joint) + np.log(u[1] - u[0]), abs=1e-8)
    assert side * (found.by_low + found.by_high)[:, 0] == pytest.approx(slopes, abs=1e-7)


def test_no_cliff_is_missed_at_the_highest_correlation():
    cut = np.linspace(-3.4, 3.4, 601)
    high = np.stack([cut, np.full_like(cut, normal.FAR), np.full_like(cut, 3.5)])
    found = normal.exchangeable_box(np.full_like(high, -normal.FAR), high, np.full_like(cut, 0.99999))
    assert found.logp == pytest.approx(stats.norm.logcdf(cut), abs=1e-8)


@pytest.mark.parametrize("rho", [-0.99, -0.4, 0, 0.5, 0.99])
@pytest.mark.parametrize(
    "box", [(0, 1, 0, 2), (8, 9, 7, 12), (-20, -19, 3, 4), (5, 6, -6, -5), (-1, 1, 25, 26)]
)
def test_rectangles_far_in_the_tails(rho, box):
    nodes, weights = special.roots_legendre(1500)
    x, s = box[0] + (nodes + 1) * (box[1] - box[0]) / 2, np.sqrt(1 - rho**2)
    logs = stats.norm.logpdf(x) + log_between((box[2] - rho * x) / s, (box[3] - rho * x) / s)
    expected = special.logsumexp(logs, b=weights * (box[1] - box[0]) / 2)
    low, high = np.array(box, float).reshape(2, 2).T[:, :, None]
    found = normal.pair_box(low, high, np.array([rho]))
    assert found.logp[0] == pytest.approx(expected, rel=1e-9, abs=1e-9)
    rise = np.diff([normal.pair_box(low, high, np.array([rho + h])).logp[0] for h in (-1e-6, 1e-6)])[0]
    assert found.by_rho[0] == pytest.approx(rise / 2e-6, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("odds_ratio", [1e-6, 0.3, 1 - 1e-13, 1, 1 + 1e-9, 50, 1e6])
@pytest.mark.parametrize("p", [1e-30, 0.3])
def test_plackett_cells_have_their_odds_ratio(odds_ratio, p):
    mu = np.array([[1 - p, 0.4], [p, 0.6]])[:, :, None]
    cells = plackett_cells(mu[:, 0], mu[:, 1], np.array([odds_ratio]))[0][..., 0]
    assert cells[0, 0] * cells[1, 1] / cells[0, 1] / cells[1, 0] == pytest.approx(odds_ratio, rel=1e-8)
    assert cells.sum(1) == pytest.approx(mu[:, 0, 0], rel=1e-12, abs=0)


def test_profiles_of_a_pairwise_fit_are_the_normal_orthants():
    data = jc.datasets.load("wheeze")
    fit = jc.fit("wheeze ~ age", data, cluster="id", unit="age", association="gaussian-ar1", link="probit")
    child = data[data["id"] == 1]
    profiles = fit.profile_probabilities(child).iloc[0]
    correlation = fit.params["rho"] ** np.abs(np.subtract.outer(range(4), range(4)))
    clear = stats.multivariate_normal.cdf(stats.norm.ppf(fit.predict(child)[0]), cov=correlation, rng=0)
    assert profiles[0, 0, 0, 0] == pytest.approx(clear, abs=1e-4)
    assert profiles.sum() == pytest.approx(1, abs=1e-9)
    assert profiles.groupby(level=10).sum()[1] == pytest.approx(fit.predict(child)[1].iloc[3], abs=1e-4)


def test_negative_correlation_needs_pairs_or_the_pairwise_likelihood():
    rng = np.random.default_rng(0)
    scores = rng.multivariate_normal(np.zeros(3), 1.3 * np.eye(3) - 0.3, 1500)
    data = jc.stack(pd.DataFrame((scores > 0).astype(int), columns=list("abc")), {"y": list("abc")})
    options = {"cluster": "cluster", "unit": "unit"}
    pair = jc.fit("y ~ 1", data[data["unit"] != "c"], association="gaussian", **options)
    pairwise = jc.fit("y ~ 1", data, association="gaussian-pairwise", **options)
    full = jc.fit("y ~ 1", data, association="gaussian", **options)
    for fit in (pair, pairwise):
        assert abs(fit.params["rho"] + 0.3) < 3 * fit.bse["rho"]
    assert full.params["rho"] == pytest.approx(0, abs=1e-8)
    assert full.at_boundary
    assert np.isnan(full.bse["rho"])


@pytest.mark.parametrize("curvature", [0, 1e-9, 1e-5, 1e-3, 0.05, 1])
def test_the_rule_for_a_groups_factor_integrates_a_tilted_normal(curvature):
    nodes, weights = _normal_rule(curvature, 6.5)
    slope = 2 * np.sqrt(curvature)
    exact = np.exp(slope**2 / (1 + curvature) / 2) / np.sqrt(1 + curvature)
    assert weights @ np.exp(slope * nodes - curvature * nodes**2 / 2) == pytest.approx(exact, rel=2e-7)
    assert len(nodes) == 1 or curvature
