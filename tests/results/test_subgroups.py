"""Effects by subgroup and by visit, against refits by hand, raw counts and the other methods."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointcat as jc

from support.effects_data import clusters, expanded

pytestmark = pytest.mark.filterwarnings("ignore::jointcat.JointcatWarning")
DATA = clusters().query("arm != 'c'")
KEYS = {"cluster": "id", "unit": "visit"}
NUMBERS = ["estimate", "std_error", "lower", "upper", "p_value"]
COUNTS = ["events", "total", "reference_events", "reference_total"]


@pytest.fixture(scope="module")
def fit():
    return jc.gee("y ~ arm + dose", DATA, **KEYS)


@pytest.mark.parametrize("response", ["y", "grade"])
def test_odds_ratios_are_those_of_the_model_with_the_interaction(response):
    table = jc.gee(f"{response} ~ arm + dose", DATA, **KEYS).subgroups("arm", "sex").table
    by_hand = jc.gee(f"{response} ~ sex / arm + dose", DATA, **KEYS).effect_sizes().iloc[-2:]
    assert_allclose(table[["estimate", "lower", "upper", "p_value"]], by_hand, rtol=1e-5)
    tests = jc.gee(f"{response} ~ sex * arm + dose", DATA, **KEYS).wald_tests()
    assert_allclose(table["p_interaction"], tests["p_value"].iloc[-1], rtol=1e-5)
    assert table["events"].isna().all() == (response == "grade")


def test_risks_are_standardised_over_each_subgroups_own_rows(fit):
    table, crossed = (
        fit.subgroups("arm", "sex", measure="difference").table,
        jc.gee("y ~ arm*sex + dose", DATA, **KEYS),
    )
    for row, (_, own) in zip(table.itertuples(), DATA.groupby("sex"), strict=True):
        fixed = crossed.risk_differences("arm", over=own).iloc[0]
        assert row.estimate == pytest.approx(fixed["estimate"])
        assert row.std_error == pytest.approx(fixed["std_error"], rel=0.03)
        counts = own.groupby("arm")["y"].agg(["sum", "size"]).loc[["b", "a"]].to_numpy().ravel()
        assert [getattr(row, name) for name in COUNTS] == counts.tolist()


def test_visits_give_what_risk_ratios_and_wald_tests_do():
    seen = DATA[(DATA["visit"] < 3) | (DATA["dose"] < 4)]
    fit = jc.gee("y ~ arm * C(visit) + dose", seen, **KEYS, working="exchangeable")
    result = fit.subgroups("arm", "visit", measure="ratio")
    assert_allclose(result.table[NUMBERS], fit.risk_ratios("arm", "visit")[NUMBERS])
    assert_allclose(result.table["p_interaction"], fit.wald_tests()["p_value"].iloc[-1])
    paper, first = jc.table(result, labels={"arm[b]": "Active"}), seen.query("visit == 1 and arm == 'b'")["y"]
    assert f"{first.sum()}/{len(first)} ({100 * first.mean():.1f})" in paper.to_markdown()
    assert "Active" in paper.to_latex() and "refitted" not in str(paper)
    assert paper.to_frame().equals(result.table)


def test_one_visit_of_a_model_with_time_has_that_visits_effects_and_counts():
    table = jc.gee("y ~ arm * C(visit)", DATA, **KEYS).subgroups("arm", "sex", at={"visit": 3}).table
    alone = jc.gee("y ~ arm", DATA.query("visit == 3"), cluster="id").subgroups("arm", "sex").table
    assert_allclose(table[["estimate", *COUNTS]], alone[["estimate", *COUNTS]], rtol=1e-6)


@pytest.mark.parametrize("terms", ["arm * month", "month + arm:month", "arm + poly(month, 2)"])
def test_visits_take_over_from_a_term_in_their_month(terms):
    data = DATA.assign(month=DATA["visit"] ** 2)
    found, right = (
        jc.gee(f"y ~ {own}", data, **KEYS).subgroups("arm", "visit").table
        for own in (terms, "arm * C(visit)")
    )
    assert_allclose(found[[*NUMBERS, "p_interaction"]], right[[*NUMBERS, "p_interaction"]], rtol=1e-5)


def test_a_number_that_changes_the_effect_is_held_at_each_subgroups_own_mean():
    data = DATA.assign(high=DATA["dose"] > DATA["dose"].median())
    data["centred"] = data["dose"] - data.groupby("high")["dose"].transform("mean")
    table = jc.gee("y ~ arm * dose", data, **KEYS).subgroups("arm", "high").table
    by_hand = jc.gee("y ~ arm * high * centred", data, **KEYS)
    assert_allclose(
        table[NUMBERS], by_hand.contrasts("arm", "high", measure="odds-ratio")[NUMBERS], rtol=1e-5
    )
    assert_allclose(table["p_interaction"], by_hand.pvalues["arm[T.b]:high"], rtol=1e-5)


def test_subgroups_that_leave_at_different_rates_are_compared_at_the_same_time():
    seen = DATA[(DATA["visit"] < 3) | (DATA["sex"] == DATA["sex"].iloc[0]) | (DATA["id"] % 2 == 0)]
    fit = jc.gee("y ~ arm * visit", seen, **KEYS)
    middle = fit.subgroups("arm", "sex", at={"visit": seen["visit"].unique().mean()}).table
    assert_allclose(fit.subgroups("arm", "sex").table[NUMBERS], middle[NUMBERS])


def test_frequencies_count_as_their_copies():
    short, long = (
        jc.gee("y ~ arm + dose", data, **KEYS, weights=weights).subgroups("arm", "sex", measure="ratio").table
        for data, weights in ((DATA, "count"), (expanded(DATA), None))
    )
    assert_allclose(short[NUMBERS + COUNTS], long[NUMBERS + COUNTS], rtol=1e-5)


def test_every_imputation_is_refitted():
    parts = [DATA.assign(y=DATA["y"].mask(DATA["id"] % 9 == i, i)) for i in (0, 1)]
    plain, crossed = (
        jc.pool([jc.gee(f, part, **KEYS) for part in parts]) for f in ("y ~ arm", "y ~ arm * sex")
    )
    table = plain.subgroups("arm", "sex").table
    assert_allclose(table[NUMBERS], crossed.contrasts("arm", "sex", measure="odds-ratio")[NUMBERS], rtol=1e-6)
    assert_allclose(table["p_interaction"], crossed.wald_tests()["p_value"].iloc[-1], rtol=1e-6)
    assert table[["events", "reference_events"]].sum().sum() == pd.concat(parts)["y"].sum() / 2


def test_a_subgroup_with_one_arm_has_no_effect_and_leaves_the_others_their_test():
    data = DATA.assign(site=DATA["id"] % 3).query("site < 2 or arm == 'a'")
    table, rest = (
        jc.gee("y ~ arm", d, **KEYS).subgroups("arm", "site").table for d in (data, data.query("site < 2"))
    )
    assert table["estimable"].tolist() == [True, True, False]
    assert table["p_interaction"][0] == pytest.approx(rest["p_interaction"][0])


def test_the_forest_plot_draws_the_table(fit):
    result = fit.subgroups("arm", ["sex", "visit"])
    ax = result.plot()
    assert_allclose(ax.lines[0].get_xdata(), result.table["estimate"])
    assert_allclose(
        [ends[:, 0] for ends in ax.collections[0].get_segments()], result.table[["lower", "upper"]]
    )
    assert ax.get_xscale() == "log" and sum("Interaction p" in text.get_text() for text in ax.texts) == 2
    assert np.isfinite(result.to_dict()["table"][0]["estimate"])


@pytest.mark.parametrize(
    ("factor", "by", "message"),
    [
        ("arm", "dose", "Cut it into"),
        ("arm", "arm", "another column"),
        ("arm", "sx", "sx"),
        ("sex", "arm", "'sex'"),
    ],
)
def test_refusals(fit, factor, by, message):
    with pytest.raises(jc.JointcatError, match=message):
        fit.subgroups(factor, by)
