"""A level that nobody leaves: its detection, and what `fit`, `gee` and `analyze` then do."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from jointcat.data.absorbing import absorbing_levels
from tests.support.states import FORMULA, KEYS, carried_forward


@pytest.fixture(scope="module")
def ward():
    return jc.datasets.load("ward")


def test_small_sparse_studies_with_dropout_raise_no_alarm():
    rng = np.random.default_rng(1)
    for n, visits, cuts, _ in product([8, 30], [3, 12], [[1.5], [-1, 0, 1, 2]], range(40)):
        y = np.searchsorted(cuts, 0.9 * rng.normal(size=(n, 1)) + 0.44 * rng.normal(size=(n, visits)))
        leaves = rng.random(y.shape) < 0.05 + 0.05 * y
        series, visit = np.nonzero(np.cumsum(leaves, 1) == leaves)
        codes = np.unique(y[series, visit], return_inverse=True)[1]
        assert not len(absorbing_levels(series, visit, codes, None, visit)[0])


@pytest.mark.parametrize("unit", ["day", None])
def test_gee_does_not_weight_the_dead_back_in(ward, unit):
    with pytest.warns(jc.DistortedMarginsWarning, match=r"transition with absorbing=\[6\]"):
        fit = jc.gee(FORMULA, ward, cluster="patient", unit=unit)
    assert fit.dropout_params.empty
    assert fit.odds_ratios()["note"].str.startswith("do not report").all()


def test_death_carried_forward_marks_the_probabilities_and_refuses_draws(ward):
    with pytest.warns(jc.DistortedMarginsWarning, match="Nobody leaves state = 6"):
        fit = jc.fit(FORMULA, carried_forward(ward), association="I", **KEYS)
    assert "note" in fit.marginal_probabilities("treated")
    assert "note" not in fit.odds_ratios()
    with pytest.raises(jc.ModelError, match="transition"):
        fit.simulate()


def test_a_hazard_in_discrete_time_keeps_its_coefficients(ward):
    later = ward.query("day > 0")
    with pytest.warns(jc.DistortedMarginsWarning, match="at one visit"):
        ratios = jc.gee("I(state == 6) ~ treated", later, **KEYS).odds_ratios()
    (a, b), (c, d) = pd.crosstab(later["treated"], later["state"] == 6).to_numpy()
    assert "note" not in ratios
    assert ratios["odds_ratio"].iloc[0] == pytest.approx(a * d / b / c)


def test_analyze_headlines_the_days_in_each_state(ward, tmp_path):
    analysis = jc.analyze(FORMULA, ward, **KEYS)
    headline = "12.0 and 15.6 days, difference 3.67"
    assert analysis.best.absorbing == [6]
    assert headline in analysis.findings[0]
    assert "6.5%" in analysis.findings[1]
    assert analysis.trust["treated"] == "sound"
    assert analysis.to_dict()["time_in_state"][0]["estimate"] == pytest.approx(11.9635, abs=1e-4)
    analysis.to_html(tmp_path / "ward.html")
    page = (tmp_path / "ward.html").read_text("utf-8")
    assert headline in page
    assert "could not be made" not in page
    analysis.to_csv(tmp_path / "ward.csv")
    rows = pd.read_csv(tmp_path / "ward.csv").query("table == 'time_in_state'")
    assert rows["estimate"].sum() == pytest.approx(2 * 28)


def test_visits_that_are_not_one_apart_are_not_called_days(ward):
    weekly = carried_forward(ward).query("day % 7 == 0")
    stopped = weekly[weekly.groupby("patient")["state"].shift() != 6]
    assert (
        jc.analyze("state ~ 1", stopped, **KEYS)
        .findings[0]
        .startswith("Mean visits in each state, out of 4.")
    )
