from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from jointcat.predict import posterior

from support import shared

KEYS = {"cluster": "id", "unit": "t"}
FAMILIES = [
    (code, 3) for code in ("I", "N", "L", "D", "M", "LM", "gaussian", "odds-ratio", "saturated-symmetric")
]
FAMILIES += [("M2", 2), ("B", 2), ("N-marginal", 2), ("gaussian-ar1", 2)]


@cache
def data(f):
    frame = pd.DataFrame({"id": np.repeat(range(300), 3), "t": np.tile(range(3), 300)})
    params = {"Intercept": -0.3} if f == 2 else {"0|1": -0.2, "1|2": 1}
    params |= {"x": 0.3, "t": -0.2, "rho": 0.4, "nu": 0.8}
    frame["x"] = frame.id % 2
    return jc.simulate(
        "y ~ x + t", frame, association="N+gaussian", params=params, levels=range(f), rng=0, **KEYS
    )


@cache
def fitted(code, f):
    return jc.fit("y ~ x + t", data(f), association=code, **KEYS)


def listed(fit, new):
    """Every profile (m, q), and each cluster's probabilities (n, m)."""
    table = fit.profile_probabilities(new)
    return np.array(table.columns.tolist()), table.to_numpy()


@pytest.mark.parametrize(("code", "f"), FAMILIES)
def test_cluster_predictions_match_the_listed_profiles(code, f):
    fit, new = fitted(code, f), data(f)[:6].drop(columns="y")
    profiles, p = listed(fit, new)
    # Beyond two units the pairwise model's probabilities are quasi-Monte Carlo integrals.
    close = {"atol": 1e-3 if fit.composite else 1e-8}
    np.testing.assert_allclose(fit.worst_probabilities(new), p @ np.eye(f)[profiles.max(1)], **close)
    for level in (None, f - 1):
        count = (profiles >= (level or 1)).sum(1)
        np.testing.assert_allclose(fit.count_probabilities(new, level=level), p @ np.eye(4)[count], **close)
        np.testing.assert_allclose(fit.any_probability(new, level=level), p @ (count > 0), **close)


@pytest.mark.parametrize(("code", "f"), FAMILIES)
def test_one_unit_given_the_others_matches_the_listed_profiles(code, f):
    fit = fitted(code, f)
    new = data(f)[:9].assign(y=[1, 0, f - 1, 0, np.nan, 1, np.nan, np.nan, 0])
    profiles, p = listed(fit, new)
    y, expected = new.y.to_numpy().reshape(3, 3), []
    for i, k in product(range(3), range(3)):
        agree = np.delete((profiles == y[i]) | np.isnan(y[i]), k, axis=1).all(1)
        joint = (p[i] * agree) @ np.eye(f)[profiles[:, k]]
        expected.append(joint / joint.sum())
    shuffled = new.sample(frac=1, random_state=0)
    found = fit.conditional_probabilities(shuffled)
    assert found.index.equals(shuffled.index)
    np.testing.assert_allclose(found.sort_index(), expected, atol=1e-3 if fit.composite else 1e-8)
    pd.testing.assert_frame_equal(
        fit.conditional_probabilities(shuffled, units=[1]), found[shuffled.t == 1], atol=1e-3
    )


@pytest.mark.parametrize("code", ["N", "L", "NL"])
def test_class_membership_is_bayes_rule(code):
    fit = fitted(code, 3)
    new = data(3)[:9].assign(y=[0, 0, 0, 2, np.nan, 1, 0, np.nan, 0])
    nu, share = fit.params.get("nu", 1), fit.params.get("share", 1)
    prior = {"class 1": nu * share, "class 2": nu * (1 - share), "susceptible": nu, "not susceptible": 1 - nu}
    within, found = fit.class_probabilities(new), fit.class_membership(new)
    seen = new.dropna().astype(int)
    joint = pd.DataFrame(
        {
            name: prior[name]
            * pd.Series(within[name].to_numpy()[seen.index, seen.y]).groupby(seen.id.to_numpy()).prod()
            for name in found
        }
    )
    np.testing.assert_allclose(found, joint.div(joint.sum(axis=1), axis=0), atol=1e-10)
    assert fit.class_membership()[found.columns[0]].mean() == pytest.approx(prior[found.columns[0]], abs=0.01)


def test_units_that_a_chain_skips_are_not_counted():
    fit, whole = jc.fit("y ~ x", data(3), association="M", **KEYS), data(3)[:3]
    profiles, p = listed(fit, whole)
    ends, count = whole[whole.t != 1], (profiles[:, [0, 2]] > 0).sum(1)
    np.testing.assert_allclose(fit.count_probabilities(ends), p @ np.eye(3)[count], atol=1e-12)
    np.testing.assert_allclose(fit.any_probability(ends), p @ (count > 0), atol=1e-12)


@pytest.mark.parametrize("code", ["L", "M"])
def test_the_data_themselves_with_missing_values(code):
    frame = data(2).astype({"x": float}).assign(id=lambda d: "p" + d.id.astype(str))
    frame.loc[[1, 5], "y"], frame.loc[8, "x"] = np.nan, np.nan
    fit = jc.fit("y ~ x + t", frame.drop(index=11), association=code, **KEYS)
    counts = fit.count_probabilities()
    np.testing.assert_allclose(counts[:2], fit.count_probabilities(frame[:6]))
    assert counts.loc["p2"].isna().all() and counts.loc["p3", 3] == 0
    np.testing.assert_allclose(counts.dropna().sum(axis=1), 1)
    given = fit.conditional_probabilities()
    np.testing.assert_allclose(given[:6], fit.conditional_probabilities(frame[:6]))
    assert given.index[given[0].isna()].tolist() == [8]


def test_a_chain_with_gaps_in_a_changing_covariate_can_be_simulated_and_predicted():
    frame = data(2).assign(w=np.random.default_rng(0).normal(size=900))
    frame.loc[frame.index % 9 == 1, "y"] = np.nan
    fit = jc.fit("y ~ w", frame, association="M", **KEYS)
    assert fit.refit(fit.simulate(rng=0)).nobs == fit.nobs == 800
    np.testing.assert_allclose(fit.any_probability(), fit.any_probability(frame))


def test_an_empty_level_keeps_its_column_and_its_place():
    frame = data(3).assign(y=lambda d: d.y.map({0: "none", 1: "moderate", 2: "severe"}))
    fit = jc.fit(
        "y ~ x + t",
        frame,
        association="gaussian",
        levels=["none", "mild", "moderate", "severe", "blind"],
        **KEYS,
    )
    worst = fit.worst_probabilities()
    assert (worst[["mild", "blind"]] == 0).all(axis=None)
    np.testing.assert_allclose(fit.any_probability(level="mild"), 1 - worst["none"])
    np.testing.assert_allclose(fit.any_probability(level="severe"), worst["severe"])
    assert (fit.any_probability(level="blind") == 0).all() and (
        fit.count_probabilities(level="blind")[0] == 1
    ).all()


@pytest.mark.parametrize(("code", "f"), FAMILIES)
def test_the_errors_of_ratios_match_the_differenced_profiles(code, f):
    fit, new = fitted(code, f), data(f).query("id < 2")

    def ratio(theta):
        moved = jc.Fit(replace(fit._record, theta=theta))
        profiles, p = listed(moved, new)
        first, last = profiles[:, 0] == 1, profiles[:, 2] == f - 1
        return np.sum(p @ (first & last)) / ((p @ first) @ (p @ last))

    value, root = fit._record.uncertainty.delta(ratio, fit._record.theta)
    found = fit.dependence_ratios(units=[0, 2], new=new).iloc[f - 2]
    assert [found["ratio"], found["std_error"]] == pytest.approx([value[0], np.linalg.norm(root)], abs=1e-4)


def test_equal_ratios_have_equal_errors_on_an_edge():
    rows = shared.data("arthritis.csv").assign(y=lambda d: d["y"].clip(2, 4))
    fit = jc.fit("y ~ trt + age + time", rows, cluster="id", unit="time", association="LM")
    first, second = (fit.dependence_ratios(units=units)["std_error"] for units in ([1, 3], [3, 5]))
    np.testing.assert_allclose(first, second, rtol=1e-5)


def test_a_thousand_units_need_no_list_of_profiles():
    fit = jc.fit("y ~ x", data(2), cluster="id", association="L")
    new = pd.DataFrame({"id": 1, "x": np.zeros(1000)})
    counts = fit.count_probabilities(new).iloc[0]
    assert counts.sum() == pytest.approx(1)
    assert counts @ np.arange(1001) == pytest.approx(fit.predict(new)[1].sum())


def test_a_pair_that_never_occurs_leaves_each_credible_interval_with_its_own_ratio():
    frame = data(2).query("t != id % 2")  # no cluster has both 0 and 1
    fit = jc.fit("y ~ C(t)", frame, association="gaussian", **KEYS)
    record = fit._record
    thetas = np.random.default_rng(0).multivariate_normal(record.theta, record.uncertainty.covariance, 5)
    each = [jc.Fit(replace(record, theta=theta)).dependence_ratios()["ratio"] for theta in thetas]
    found = posterior.ratios(record, thetas, 2, None, None, (0.25, 0.75))
    assert found["units"].tolist() == [(0, 2), (1, 2)]
    np.testing.assert_allclose(found[["lower", "upper"]].T, np.quantile(each, [0.25, 0.75], axis=0))


def test_questions_without_an_answer_are_refused():
    with pytest.raises(jc.ModelError, match="no classes"):
        fitted("M", 3).class_membership()
    with pytest.raises(jc.ModelError, match="Choose level= from 1, 2"):
        fitted("M", 3).any_probability(level=0)
    with pytest.raises(jc.DataError, match="7"):
        fitted("M", 3).count_probabilities(level=7)
    with pytest.raises(jc.DataError, match="response 'y'"):
        fitted("M", 3).conditional_probabilities(data(3).drop(columns="y"))
    with pytest.raises(jc.ModelError, match="no order"):
        jc.fit("y ~ x", data(3), association="I", margins="nominal", **KEYS).worst_probabilities()
