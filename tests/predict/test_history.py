"""Predictions from the history of both eyes, and dependence ratios at chosen covariates."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jointcat as jc

from support import brute
from support.visits import visits

SEEN = pd.DataFrame({"id": 7, "eye": ["left", "right"], "day": [0, 0], "x": [0.5, -1], "b": [1, 0]})
NEW = pd.DataFrame({"id": 7, "eye": ["left", "right", "left"], "day": [30, 30, 90], "x": [0, 1, 2]})


@pytest.fixture(scope="module")
def nested():
    data = visits().assign(
        eye=lambda d: np.where(d["visit"] % 2, "left", "right"), day=lambda d: d["visit"] * 30
    )
    own = np.random.default_rng(0).normal(size=240)[2 * data["id"] + data["visit"] % 2]
    data["b"] = 1 * (data["y"] + 0.7 * own > 1)
    return jc.fit("b ~ x", data, cluster="id", group="eye", time="day", association="gaussian-nested")


def future(params):
    """The table of the three new rows, given the two that were seen."""
    rows = pd.concat([SEEN, NEW])
    p = special.expit(params["Intercept"] + params["x"] * rows["x"].to_numpy())
    groups = np.sqrt(params["rho_group"] - params["rho"]) * pd.get_dummies(rows["eye"])
    table = brute.normal_factors(np.c_[1 - p, p], np.c_[np.full(5, np.sqrt(params["rho"])), groups], nodes=20)
    return table[1, 0] / table[1, 0].sum()


def test_the_questions_of_a_clinic_match_the_table_of_profiles(nested):
    table = future(nested.params)
    found = [
        nested.any_probability(NEW[:1], given=SEEN).item(),
        nested.conditional_probabilities(pd.concat([SEEN, NEW[:1]])).iloc[-1, 1],
        nested.any_probability(NEW, given=SEEN, at=30).item(),
        nested.all_probability(NEW, given=SEEN, at=30).item(),
        nested.any_probability(NEW, given=SEEN, until=90).item(),
        nested.count_probabilities(NEW, given=SEEN, until=60).loc[7, 1],
        nested.worst_probabilities(NEW, given=SEEN).loc[7, 0],
    ]
    either, one = 1 - table[0, 0].sum(), table[0, 1].sum() + table[1, 0].sum()
    expected = [
        table[1].sum(),
        table[1].sum(),
        either,
        table[1, 1].sum(),
        1 - table[0, 0, 0],
        one,
        table[0, 0, 0],
    ]
    assert found == pytest.approx(expected, abs=1e-4)


def test_an_interval_is_the_delta_method_on_the_logit_scale(nested):
    expected = nested.delta_method(lambda params: future(params)[1, 1].sum(), scale="logit")
    found = nested.all_probability(NEW, given=SEEN, at=30, interval=True)
    assert_allclose(found, expected[["estimate", "lower", "upper"]], atol=2e-4)


def test_a_chain_forgets_with_the_gap_and_takes_dates():
    data = visits().assign(day=lambda d: d["visit"].map({1: 0, 2: 10, 3: 20, 4: 60}))
    start, fixed = pd.Timestamp("2024-03-01"), ["Intercept = 0", "odds_ratio = 81", "decay = 1"]
    data["day"] = start + pd.to_timedelta(data["day"], "D")
    fit = jc.fit("b ~ 1", data, cluster="id", time="day", association="odds-ratio", constraints=fixed)
    seen = pd.DataFrame({"id": [1], "day": [start], "b": [1]})
    new = pd.DataFrame({"id": 1, "day": start + pd.to_timedelta([10, 20], "D")})
    # At even margins, the odds of staying are the root of the odds ratio.
    found = [fit.any_probability(new, given=seen, at=day).item() for day in ("2024-03-11", "2024-03-21")]
    assert found == pytest.approx([9 / 10, 3 / 4])


def test_ratios_at_covariates_have_the_models_table_and_its_bound():
    fit = jc.fit("b ~ x", visits().query("visit <= 2"), cluster="id", unit="visit", association="gaussian")
    x = np.array([-2, 0, 1.5])
    p, rho = special.expit(fit.params["Intercept"] + fit.params["x"] * x), fit.params["rho"]
    both = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(special.ndtri(np.c_[p, p]))
    found = fit.dependence_ratios(new=pd.DataFrame({"x": x}))
    assert_allclose(found[["x", "ratio", "bound"]], np.c_[x, both / p**2, 1 / p], rtol=1e-4)
    assert ((found["lower"] < found["ratio"]) & (found["ratio"] < found["upper"])).all()
    curves = [line.get_xydata() for line in fit.plot_dependence_ratio("x", at={"x": x}).lines]
    for name in ("ratio", "bound"):
        assert any(len(curve) == 3 and np.allclose(curve, found[["x", name]]) for curve in curves)


@pytest.mark.parametrize(("association", "order"), [("gaussian", 2), ("M-odds", 2), ("M-odds", 3)])
def test_ratios_of_many_sets_at_once_are_those_of_each_set_in_order(association, order):
    data = visits().query("id < 60 and (visit > 1 or id % 3 > 0)")
    fit = jc.fit("y ~ arm", data, cluster="id", unit="visit", association=association)
    each = [fit.dependence_ratios(order, units=units) for units in combinations([1, 2, 3, 4], order)]
    pd.testing.assert_frame_equal(fit.dependence_ratios(order), pd.concat(each, ignore_index=True), rtol=1e-5)
