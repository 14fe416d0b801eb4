"""Errors for crossed factors."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointcat as jc
from benchmarks.studies import crossed_items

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
    with pytest.raises(jc.DataError, match="one value"):
        jc.gee("y ~ condition", items.assign(site=1), cluster="person", crossed="site")
