from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import jointcat as jc

KEYS = {"cluster": "id", "unit": "age"}
CUT = stats.chi2.ppf(0.95, 1)
WHEEZE = jc.datasets.load("wheeze")


@cache
def wheeze(association, *constraints):
    return jc.fit(
        "wheeze ~ age + smoking",
        WHEEZE,
        association=association,
        constraints=constraints,
        covariance="model",
        **KEYS,
    )


def pairs(counts, association, formula="y ~ 1"):
    wide = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": counts})
    data = jc.stack(wide, {"y": ["a", "b"]})
    return jc.fit(
        formula,
        data,
        cluster="cluster",
        unit="unit",
        weights="n",
        association=association,
        covariance="model",
    )


def brute_interval(loglik, estimate, low, high):
    """The profile over a fine grid of the one other parameter, a probability."""
    grid = np.linspace(1e-6, 1 - 1e-6, 200_001)

    def excess(value):
        with np.errstate(all="ignore"):
            return 2 * (np.nanmax(loglik(estimate, grid)) - np.nanmax(loglik(value, grid))) - CUT

    return [end if excess(end) < 0 else optimize.brentq(excess, estimate, end) for end in (low, high)]


@pytest.mark.parametrize("counts", [(20, 26, 27, 22), (30, 20, 22, 25), (60, 10, 10, 20)])
def test_the_profile_of_nu_is_right_on_near_and_far_from_its_edge(counts):
    def loglik(nu, mu):
        cells = [1 - nu + nu * (1 - mu) ** 2, nu * mu * (1 - mu), nu * mu * (1 - mu), nu * mu**2]
        return np.array(counts) @ np.log(cells)

    fit = pairs(counts, "N")
    expected = brute_interval(loglik, fit.params["nu"], 0.05, 1)
    np.testing.assert_allclose(fit.profile_intervals("nu").loc["nu"], expected, atol=1e-4)
    assert (expected[1] == 1) == (counts[0] < 50)
    assert np.isnan(fit.bse["nu"]) == (counts[0] == 20)


@pytest.mark.parametrize("counts", [(40, 9, 11, 0), (40, 0, 0, 12)])
def test_the_profile_of_a_ratio_keeps_to_the_valid_region(counts):
    def loglik(tau, mu):
        cells = np.array([1 - 2 * mu + tau * mu**2, mu - tau * mu**2, mu - tau * mu**2, tau * mu**2])
        return np.where((cells >= 0).all(0), special.xlogy(np.array(counts)[:, None], cells).sum(0), np.nan)

    fit = pairs(counts, "M")
    expected = brute_interval(loglik, fit.params["tau"], 1e-12, 30)
    np.testing.assert_allclose(fit.profile_intervals("tau").loc["tau"], expected, rtol=1e-3, atol=1e-6)


def test_the_profile_of_a_coefficient_matches_logistic_regression():
    x = sm.add_constant(WHEEZE[["age", "smoking"]])
    for end in wheeze("I").profile_intervals("smoking").loc["smoking"]:
        held = sm.GLM(
            WHEEZE.wheeze, x[["const", "age"]], sm.families.Binomial(), offset=end * x.smoking
        ).fit()
        assert 2 * (wheeze("I").llf - held.llf) == pytest.approx(CUT, abs=1e-3)


@pytest.mark.parametrize(
    ("association", "name"), [("L", "kappa"), ("odds-ratio", "odds_ratio"), ("M", "Intercept")]
)
def test_a_fresh_fit_at_each_end_loses_the_stated_likelihood(association, name):
    fit = wheeze(association, "smoking = 0")
    table = fit.profile_intervals([name, "smoking"], alpha=0.1)
    assert table.loc["smoking"].isna().all()
    for end in table.loc[name]:
        held = wheeze(association, "smoking = 0", f"{name} = {end}")
        assert 2 * (fit.llf - held.llf) == pytest.approx(stats.chi2.ppf(0.9, 1), abs=1e-3)


def test_separation_gives_one_finite_end():
    fit = pairs((10, 8, 0, 0), "I", "y ~ 0 + unit")
    lower, upper = fit.profile_intervals("unit[a]").iloc[0]
    assert lower == -np.inf
    assert upper == pytest.approx(special.logit(1 - np.exp(-CUT / 36)), abs=1e-3)


def test_profiles_that_would_mislead_are_refused():
    with pytest.raises(jc.ModelError, match="pairwise"):
        wheeze("gaussian-ar1").profile_intervals()
    with pytest.raises(jc.ModelError, match="Did you mean 'smoking'"):
        wheeze("I").profile_intervals("smokng")


def test_robust_errors_match_statsmodels_and_the_summary_says_so():
    fit, robust = wheeze("I"), wheeze("I").with_covariance("robust")
    peer = sm.GEE.from_formula("wheeze ~ age + smoking", "id", WHEEZE, family=sm.families.Binomial()).fit()
    np.testing.assert_allclose(robust.bse, peer.bse, rtol=1e-5)
    np.testing.assert_allclose(robust.conf_int(), peer.conf_int(), atol=1e-5)
    assert robust.params.equals(fit.params) and fit.bse["smoking"] < 0.8 * robust.bse["smoking"]
    assert "cluster-robust" in robust.summary() and "robust" not in fit.summary()
    assert robust.refit(WHEEZE).bse.equals(robust.bse)


def test_robust_errors_of_few_clusters_are_the_plain_sandwich_and_say_so():
    few = WHEEZE[WHEEZE.id % 20 == 0]
    robust = jc.fit("wheeze ~ age", few, association="I", covariance="robust", **KEYS)
    peer = sm.GEE.from_formula("wheeze ~ age", "id", few, family=sm.families.Binomial()).fit()
    np.testing.assert_allclose(robust.conf_int(), peer.conf_int(), rtol=1e-4)
    assert [notice.kind for notice in robust.notices] == ["few-clusters"]
    with pytest.raises(jc.DataError, match="more clusters"):
        jc.fit(
            "wheeze ~ smoking", WHEEZE.assign(id=WHEEZE.smoking), cluster="id", association="I"
        ).with_covariance("robust")


def test_the_bootstrap_resamples_clusters_and_not_rows():
    fit = wheeze("I")
    boot = fit.bootstrap(119)
    np.testing.assert_allclose(boot.bse, fit.with_covariance("robust").bse, rtol=0.15)
    np.testing.assert_array_equal(boot.conf_int().T, np.sort(boot.draws, axis=0)[[2, 116]])
    assert "percentile" in boot.summary() and boot.to_dict()["n_failed"] == 0


def test_the_bootstrap_serves_gee_with_the_same_draws():
    gee = jc.gee("wheeze ~ age + smoking", WHEEZE, **KEYS)
    boot = gee.bootstrap(10)
    np.testing.assert_allclose(boot.draws, wheeze("I").bootstrap(10).draws, atol=1e-5)
    assert boot.conf_int().isna().all(axis=None) and boot.notices[0].kind == "too-few"


def test_replicates_that_run_off_stay_in_the_tail():
    boot = pairs((20, 10, 1, 0), "I", "y ~ 0 + unit").bootstrap(39)
    assert not boot.failures
    assert boot.conf_int().loc["unit[a]", "lower"] == -np.inf and boot.bse["unit[a]"] == np.inf
    assert np.isfinite(boot.conf_int().loc["unit[b]"]).all()


def test_a_resample_without_a_rare_group_is_a_counted_failure():
    data = WHEEZE.assign(rare=WHEEZE.id == WHEEZE.id[WHEEZE.wheeze == 1].iloc[0])
    with pytest.warns(jc.ReplicateWarning, match="lacks a level"):
        boot = jc.fit("wheeze ~ rare", data, association="I", **KEYS).bootstrap(12)
    assert 0 < len(boot.failures) == 12 - len(boot.draws) < 12
