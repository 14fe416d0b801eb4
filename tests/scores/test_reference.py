"""The paired-score model against the reference values and the figures that its paper prints."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jointcat as jc
from jointcat.scores.reductions import optimal_weights

from support import shared

SETTINGS = {
    "wesdr": {"responses": ("left", "right"), "common": "age + duration + hba1c + insulin"},
    "wesdr_baseline": {
        "responses": ("lerl", "rerl"),
        "common": "diab + gh + dbp",
        "specific": {"lerl": "lme + liop", "rerl": "rme + riop"},
        "scores": {"None": 1, "Mild": 2, "Moderate": 3, "Proliferative": 4},
    },
}


@cache
def reference(name):
    return shared.reference("paired_scores.json")["datasets"][name]


@cache
def fitted(name, kind, v):
    if kind == "univariate":
        return fitted(name, "bivariate", v).reduced()
    data = jc.datasets.load(name) if name == "wesdr" else shared.data(f"{name}.csv")
    return jc.paired_scores(data[data.id % 2 == 0], baseline=data[data.id % 2 == 1], V=v, **SETTINGS[name])


def lower(terms):
    return [term.lower() for term in terms]


def check(model, expected):
    size = len(expected["mean"])
    assert_allclose(model.prior_mean, expected["theta0"], rtol=1e-6)
    assert_allclose(model.params[:size], expected["mean"], rtol=1e-6)
    assert_allclose(model.sd[:size], expected["sd"], rtol=1e-6)
    assert_allclose(model.sigma2, expected["sigma2_mean"], rtol=1e-6)
    assert_allclose(model.correlation, expected["corr_fitted_observed"], rtol=1e-6)
    assert_allclose(model.log_marginal, expected["log_marginal_kernel"], rtol=2e-8)
    if "rho_mean" in expected:
        assert_allclose([model.rho, model.sd["rho"]], [expected["rho_mean"], expected["rho_sd"]], rtol=1e-6)


def check_models(table, expected):
    assert [lower(terms) for terms in table["terms"]] == [row["columns"] for row in expected]
    # The reference has 8 significant digits, so beyond 100 its own rounding is over 1e-6.
    assert_allclose(table["log_bf"], [row["log_bf"] for row in expected], rtol=5e-8, atol=1e-6)


@pytest.mark.parametrize("case", range(6))
@pytest.mark.parametrize("kind", ["bivariate", "univariate"])
@pytest.mark.parametrize("name", SETTINGS)
def test_posterior_and_selection(name, kind, case):
    expected = reference(name)[kind][case]
    model = fitted(name, kind, expected["V"]).with_kappa(expected["kappa"])
    assert lower(model.terms) == reference(name)["columns"]
    check(model, expected)
    for key in ("intercept_kept", "intercept_droppable"):
        choice = model.select(drop_intercept=key == "intercept_droppable")
        check_models(choice.path, expected[key]["path"])
        assert lower(choice.path["dropped"]) == [row["dropped"] or "" for row in expected[key]["path"]]
        check_models(choice.subsets.head(3), expected[key]["all_subsets"])
        assert lower(choice.best.terms) == expected[key]["best_on_path"]["columns"]
        check(choice.best, expected[key]["best_on_path"])
        off_path = expected[key]["all_subsets"][0]["columns"] != expected[key]["best_on_path"]["columns"]
        assert [notice.kind for notice in choice.notices] == ["off-path"] * off_path


@pytest.mark.parametrize("name", SETTINGS)
def test_reduction(name):
    found = fitted(name, "bivariate", "default").reductions()
    left, right = SETTINGS[name]["responses"]
    r, described = found.correlations, found.descriptives
    values = {
        "a": found.weights[0],
        "b": found.weights[1],
        "corr_z_left": r.loc["z", left],
        "corr_z_right": r.loc["z", right],
        "corr_left_right": r.loc[left, right],
        "var_left": described.loc["sd", left] ** 2,
        "var_right": described.loc["sd", right] ** 2,
        "mean_z": described.loc["mean", "z"],
        "var_z": described.loc["sd", "z"] ** 2,
    }
    assert values == pytest.approx(reference(name)["reduction"], rel=1e-6)


def test_the_papers_weights_follow_from_its_table_2():
    assert np.abs(np.subtract(optimal_weights(16.209**2, 16.177**2, 0.8715), [0.5163, 0.5174])).max() < 1e-4
