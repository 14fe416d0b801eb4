"""Errors for crossed factors."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointcat as jc
from benchmarks.studies import crossed_items
from jointcat.diagnostics.regression_tests import regression_tests

from support import shared


@pytest.fixture(scope="module")
def items():
    return pd.read_csv(shared.path("cases/crossed_items.csv"))


def test_the_plain_errors_equal_r():
    case, data = (
        json.loads(shared.path("reference/studies.json").read_text())["two_way"],
        shared.data("aggression.csv"),
    )
    data = data.assign(yes=(data["answer"] > 0).astype(int))
    fit = jc.gee(case["formula"], data, cluster="person", crossed="item", covariance="robust")
    assert_allclose(fit.bse[list(case["params"])], case["by_person_and_item"], atol=1e-5)


def test_the_default_is_at_least_each_one_way_error_and_symmetric_in_the_factors(items):
    two = jc.gee("y ~ condition", items, cluster="person", crossed="item")
    assert 0.534 < two.bse.iloc[1] < 0.6  # the first is that of R's vcovCL, whose correction is n / (n - 1)
    for cluster in ("person", "item"):
        assert (two.bse >= jc.gee("y ~ condition", items, cluster=cluster).bse - 1e-10).all()
    swapped = jc.gee("y ~ condition", items, cluster="item", crossed="person")
    assert_allclose(swapped.conf_int(), two.conf_int(), rtol=1e-3)
    assert_allclose(
        jc.analyze("y ~ condition", items, cluster="person", crossed="item").best.bse[:2], two.bse, rtol=0.01
    )


@pytest.mark.parametrize("covariance", ["auto", "robust"])
def test_the_factors_may_be_swapped_where_one_has_fewer_levels_than_there_are_coefficients(covariance):
    rng, (rater, item) = np.random.default_rng(0), np.divmod(np.arange(1000), 200)
    rows = pd.DataFrame(rng.normal(size=(200, 7))[item], columns=list("abcdefg")).assign(
        rater=rater, item=item
    )
    rows["y"] = 1 * (1.5 * rng.normal(size=200)[item] + rng.logistic(size=1000) > 0)
    few, many = (
        jc.gee("y ~ a + b + c + d + e + f + g", rows, cluster=one, crossed=other, covariance=covariance)
        for one, other in [("rater", "item"), ("item", "rater")]
    )
    assert_allclose(few.bse, many.bse, rtol=1e-4)
    assert "singular" not in " ".join(few.notices)


@pytest.mark.parametrize("seed", range(4))
def test_an_association_that_runs_off_leaves_the_crossed_errors_whole(seed):
    rng, (person, item) = np.random.default_rng(seed), np.divmod(np.arange(1800), 12)
    y = (rng.random(150) > 0.3)[person] & (1.2 * rng.normal(size=12)[item] + rng.logistic(size=1800) > 0)
    rows, keys = pd.DataFrame({"id": person, "item": item, "y": 1 * y}), {"cluster": "id", "crossed": "item"}
    fit = jc.fit("y ~ 1", rows, association="L-odds", **keys)
    assert fit.bse.iloc[0] == pytest.approx(jc.gee("y ~ 1", rows, **keys).bse.iloc[0], rel=0.03)


def test_plain_errors_give_no_test_of_more_coefficients_than_there_are_clusters():
    rng, (rater, item) = np.random.default_rng(0), np.divmod(np.arange(3000) // 10, 60)
    rows = pd.DataFrame({"rater": rater, "item": item, "kind": rng.choice(list("abcdefgh"), 3000)})
    rows["y"] = 1 * (
        2 * rng.normal(size=(60, 8))[item, pd.factorize(rows["kind"])[0]] + rng.normal(size=3000) > 0
    )
    fit = jc.gee("y ~ kind", rows, cluster="rater", crossed="item", covariance="robust")
    with pytest.warns(jc.JointcatWarning, match="too few"):
        assert fit.wald_tests()["p_value"].isna().all()


def test_frequency_weights_equal_copies_of_the_clusters():
    data = crossed_items(6, 0.8).draw(30, np.random.default_rng(1))
    data["copies"] = 1 + data["id"] % 3
    copied = pd.concat(
        [data[data["copies"] > k].assign(id=lambda d, k=k: d["id"] + 100 * k) for k in range(3)]
    )
    options = {"cluster": "id", "crossed": "item", "association": "gaussian"}
    weighted = jc.fit("y ~ treated", data, weights="copies", **options)
    assert_allclose(weighted.conf_int(), jc.fit("y ~ treated", copied, **options).conf_int(), atol=1e-4)


@pytest.mark.parametrize("formula", ["y ~ condition + item", "y ~ item + condition"])
def test_a_term_that_a_factor_determines_is_not_estimated_wherever_it_stands(items, formula):
    with pytest.warns(jc.DataWarning, match="condition"):
        fit = jc.gee(formula, items, cluster="person")
    assert not fit.params.index.str.contains("condition").any()


def test_items_that_differ_are_named_and_items_that_do_not_are_not(items):
    def kinds(data, **options):
        return {
            n.kind for n in jc.gee("y ~ condition", data, cluster="person", unit="item", **options).notices
        }

    shuffled = items.assign(y=np.random.default_rng(0).permutation(items["y"]))
    assert "these-units" in kinds(items) - kinds(shuffled) - kinds(items, crossed="item")
    assert "crossed='item'" in str(jc.analyze("y ~ condition", items, cluster="person", unit="item"))


def test_what_would_ignore_the_crossed_factor_is_refused(items):
    with pytest.raises(jc.ModelError, match="two-way"):
        jc.gee("y ~ condition", items, cluster="person", crossed="item", covariance="model")
    with pytest.raises(jc.ModelError, match="crossed factor"):
        jc.gee("y ~ condition", items, cluster="person", crossed="item").bootstrap(10, rng=0)
    with pytest.raises(jc.ModelError, match="variance_partition"):
        jc.gee("y ~ condition", items, cluster="person", crossed="item").icc()
    with pytest.raises(jc.DataError, match="one value"):
        jc.gee("y ~ condition", items.assign(site=1), cluster="person", crossed="site")


def test_what_varies_by_item_is_judged_against_the_items():
    rng, (person, item) = np.random.default_rng(0), np.divmod(np.arange(3000), 20)
    x, own = rng.normal(size=(2, 20))
    rows = pd.DataFrame({"id": person, "item": item, "x": x[item]})
    rows["y"] = 1 * (rows["x"] + 0.4 * own[item] + rng.normal(size=3000) > 0)
    fit = jc.gee("y ~ x", rows, cluster="id", crossed="item")
    # The mean risk is the mean of the items' own shares.
    error = fit.marginal_probabilities(over="data")["std_error"].iloc[0]
    assert error == pytest.approx(rows.groupby("item")["y"].mean().sem(), rel=0.1)
    with pytest.raises(jc.ModelError, match="same crossed="):
        jc.compare(
            jc.fit("y ~ 1", rows, cluster="id", association="I", crossed="item"),
            jc.fit("y ~ x", rows, cluster="id", association="I"),
        )


def test_the_test_of_linearity_keeps_its_level_for_a_covariate_of_the_items():
    rng, (person, item), found = np.random.default_rng(0), np.divmod(np.arange(1200), 20), []
    for x, own in rng.normal(size=(12, 2, 20)):
        y = 1 * (x[item] / 2 + own[item] + rng.normal(size=1200) > 0)
        rows = pd.DataFrame({"id": person, "item": item, "x": x[item], "y": y})
        fits = (jc.gee("y ~ x", rows, cluster="id", crossed=crossed) for crossed in (None, "item"))
        found.append([regression_tests(fit._record)["p_value"][0] < 0.05 for fit in fits])
    one_way, two_way = np.sum(found, axis=0)
    assert one_way > 6 and two_way < 3
