"""GEE against geepack, multgee and statsmodels."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jointcat as jc

from support import shared

gee_robust = partial(jc.gee, covariance="robust")
CASES = {case["name"]: case["values"] for case in shared.reference("gee.json")["cases"]}


def wheeze(working):
    data = jc.datasets.load("wheeze")
    return gee_robust("wheeze ~ age + smoking", data, cluster="id", unit="age", working=working)


@pytest.mark.parametrize("working", ["independence", "exchangeable", "ar1", "unstructured"])
def test_binary_fits_match_geepack(working):
    fit, peer = wheeze(working), CASES[f"D_geepack_wheeze_{working}"]
    assert fit.converged and not fit.notices
    assert_allclose(fit.params, peer["coef"], atol=1e-7)
    assert_allclose(fit.bse, peer["se_robust"], atol=1e-7)
    assert_allclose(fit.working_params, peer["alpha"], atol=1e-7)
    # geepack multiplies the model-based covariance by the mean squared Pearson residual.
    assert_allclose(fit.with_covariance("model").bse * np.sqrt(peer["scale"]), peer["se_naive"], atol=1e-7)
    assert_allclose([fit.quasi_llf, fit.qicu], [peer["quasi_loglik"], peer["QICu"]], atol=1e-6)


def test_independence_matches_statsmodels_and_pans_criteria():
    fit, peer = wheeze("independence"), CASES["D_statsmodels_wheeze_independence"]
    errors = fit.standard_errors()
    assert_allclose(errors["model"], peer["se_naive"], atol=1e-7)
    assert_allclose(errors["mancl-derouen"], peer["se_bias_reduced"], atol=1e-7)
    assert_allclose([fit.qic, fit.cic], [peer["QIC_pan"], peer["CIC_pan"]], atol=1e-6)


def test_pans_criteria_under_exchangeable_correlation():
    # statsmodels' correlation is 0.35414 and ours 0.35430.
    fit, peer = wheeze("exchangeable"), CASES["D_statsmodels_wheeze_exchangeable"]
    assert_allclose([fit.qic, fit.cic], [peer["QIC_pan"], peer["CIC_pan"]], atol=1e-5)


@pytest.mark.parametrize(("working", "case"), [("independence", "independence"), ("odds-ratio", "uniform")])
def test_ordinal_fits_match_multgee(working, case):
    data, peer = shared.data("arthritis.csv"), CASES[f"D_multgee_arthritis_{case}"]
    fit = gee_robust("y ~ C(time) + C(trt) + baseline", data, cluster="id", unit="time", working=working)
    assert (fit.nobs, fit.n_clusters) == (peer["n_obs"], peer["n_clusters"])
    assert_allclose(fit.params * np.repeat([1, -1], 4), peer["coef"], atol=1e-6)
    assert_allclose(fit.bse, peer["se_robust"], atol=1e-6)
    assert_allclose(fit.with_covariance("model").bse, peer["se_naive"], atol=1e-6)
    if case == "uniform":
        assert_allclose(fit.working_params["local_odds_ratio"], peer["local_odds_ratios"], atol=1e-6)


@pytest.mark.parametrize(("working", "case"), [("independence", "independence"), ("odds-ratio", "time.exch")])
def test_nominal_fits_match_multgee(working, case):
    data, peer = shared.data("housing.csv"), CASES[f"D_multgee_housing_{case}"]
    fit = gee_robust(
        "y ~ C(time) * sec", data, cluster="id", unit="time", margins="nominal", reference=2, working=working
    )
    by_level = np.arange(16).reshape(8, 2).T.ravel()
    assert_allclose(fit.params.iloc[by_level], peer["coef"], atol=1e-6)
    assert_allclose(fit.bse.iloc[by_level], peer["se_robust"], atol=1e-6)
    assert_allclose(fit.with_covariance("model").bse.iloc[by_level], peer["se_naive"], atol=1e-6)
    if case == "time.exch":
        assert_allclose(
            fit.working_params, np.array(peer["local_odds_ratios"])[np.triu_indices(2)], atol=1e-5
        )
