"""Units whose scales differ, under thresholds by unit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointcat as jc

from support import shared
from support.visits import kinds, visits

KEYS = {"cluster": "id", "unit": "visit", "thresholds": "visit"}


def outcomes():
    """Two outcomes of three levels each, which share only the lowest."""
    data = visits().query("visit <= 2")
    y = np.array([[0, 1, 3], [0, 2, 4]])[data["visit"] - 1, data["y"]]
    return data.assign(y=y, visit=data["visit"].map({1: "a", 2: "b"}))


@pytest.mark.parametrize(
    ("method", "options"), [(jc.gee, {}), (jc.fit, {"association": "I"})], ids=["gee", "fit"]
)
def test_two_outcomes_in_one_model_are_their_own_regressions(method, options):
    data, quick = outcomes(), {"replicates": 0} if options else {}
    both = method("y ~ visit:x", data, **KEYS, **options)
    apart = [method("y ~ x", rows, cluster="id", **options) for _, rows in data.groupby("visit")]
    assert kinds(both) == {"unit-scales"}
    assert both.n_params == 6
    assert_allclose(both.params.iloc[-2:], [fit.params["x"] for fit in apart], atol=1e-4)
    # Each outcome has one step whose odds may differ, and no more.
    test = both.check(**quick).regression.query("test == 'proportional_odds'").iloc[0]
    own = sum(fit.check(**quick).regression["statistic"].iloc[-1] for fit in apart)
    assert (test["df"], test["statistic"]) == (2, pytest.approx(own, abs=0.5))


@pytest.fixture(scope="module", params=["logit", "probit", "cloglog"])
def items(request):
    data = jc.stack(pd.read_csv(shared.CASES / "poly_4_by_3.csv"), {"y": ["a", "b"]})
    keys = {"cluster": "cluster", "unit": "unit", "thresholds": "unit"}
    return jc.fit("y ~ 1", data, association="gaussian", link=request.param, **keys)


def test_a_level_outside_a_scale_has_no_probability_no_ratio_and_no_cell(items):
    assert items.profile_probabilities().iloc[0].unstack()[4].tolist() == pytest.approx([0] * 4, abs=1e-12)
    assert {b for _, b in items.dependence_ratios()["levels"]} == {2, 3}
    check = items.check(replicates=0)
    assert check.df == 4 * 3 - 1 - 6
    assert check.ratios["fitted"].notna().tolist() == [True] * 6


def test_an_infinite_threshold_has_no_interval(items):
    name = "3|4:unit[T.b]"
    assert items.params[name] == np.inf
    assert items.profile_intervals(name).isna().all(axis=None)
    assert items.bootstrap(2).draws[name].isna().all()


@pytest.mark.parametrize("code", ["M-odds", "saturated"])
def test_the_association_of_a_level_outside_a_scale_is_not_counted(code):
    data = jc.stack(pd.read_csv(shared.CASES / "poly_4_by_3.csv"), {"y": ["a", "b"]})
    fit = jc.fit("y ~ 1", data, cluster="cluster", unit="unit", thresholds="unit", association=code)
    assert fit.aic + 2 * fit.llf == pytest.approx(2 * (4 * 3 - 1))
