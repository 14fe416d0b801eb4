"""Firth's penalty, against R, closed forms and brute force."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import jointcat as jc

from support import shared


@pytest.fixture(scope="module")
def eyes():
    long = jc.stack(shared.data("wesdr_baseline.csv"), {"grade": ["rerl", "lerl"], "me": ["rme", "lme"]})
    return long.assign(any=(long["grade"].fillna("None") != "None").astype(int))


def table(counts):
    """One response for each cluster, from counts by exposure and level."""
    x, y = np.repeat(np.indices(np.shape(counts)).reshape(2, -1), np.ravel(counts), axis=1)
    return pd.DataFrame({"id": np.arange(len(x)), "x": x, "y": y})


def test_both_estimators_equal_brglm2(eyes):
    case = json.loads(shared.path("reference/studies.json").read_text())["firth"]
    options = {"cluster": "id", "penalty": "firth"}
    for fit in (
        jc.gee(case["formula"], eyes, **options),
        jc.fit(case["formula"], eyes, association="I", **options),
    ):
        assert fit.converged
        assert_allclose(fit.params[list(case["params"])], list(case["params"].values()), atol=1e-4)


def test_saturated_nominal_margins_add_a_half_to_each_cell():
    counts = np.array([[9, 5, 7], [4, 0, 2]])
    fit = jc.gee("y ~ x", table(counts), cluster="id", margins="nominal", penalty="firth")
    logits = np.log((counts[:, 1:] + 0.5) / (counts[:, :1] + 0.5))
    assert_allclose(fit.params, np.r_[logits[0], logits[1] - logits[0]], atol=1e-6)


@pytest.mark.parametrize(("link", "cdf"), [("logit", special.expit), ("probit", special.ndtr)])
def test_ordinal_estimates_intervals_and_tests_equal_brute_force(link, cdf):
    counts = np.array([[9, 12, 7], [0, 0, 6]])

    def probabilities(p):
        return np.diff(cdf(np.r_[-np.inf, p[:2], np.inf] - np.array([[0], [p[2]]])))

    def loss(p):
        slopes = np.array([probabilities(p + h) - probabilities(p - h) for h in 1e-5 * np.eye(3)]) / 2e-5
        information = np.einsum("axc,bxc,xc->ab", slopes, slopes, counts.sum(1)[:, None] / probabilities(p))
        return -(counts * np.log(probabilities(p))).sum() - np.linalg.slogdet(information)[1] / 2

    def least(function, start):
        return optimize.minimize(
            function, start, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-11}
        )

    best = least(loss, [-0.5, 1, 2])

    def deviance(value):
        return 2 * (least(lambda p: loss(np.r_[p, value]), best.x[:2]).fun - best.fun)

    fit = jc.fit(
        "y ~ x", table(counts), cluster="id", association="I", link=link, penalty="firth", covariance="model"
    )
    assert_allclose(fit.params, best.x, atol=1e-4)
    assert fit.llf == pytest.approx((counts * np.log(probabilities(best.x))).sum(), abs=1e-4)
    assert_allclose([deviance(end) for end in fit.conf_int().loc["x"]], stats.chi2.isf(0.05, 1), atol=2e-3)
    assert_allclose(fit.profile_intervals("x").iloc[0], fit.conf_int().loc["x"], atol=2e-3)
    assert fit.pvalues["x"] == pytest.approx(stats.chi2.sf(deviance(0), 1), rel=2e-3)


@pytest.mark.filterwarnings("ignore::jointcat.ConvergenceWarning")
def test_copies_of_a_response_within_its_cluster_are_no_surer_than_the_plain_profile_of_one():
    single = table([[60, 40], [0, 30]])
    plain = jc.fit("y ~ x", single, cluster="id", association="I", penalty=None, covariance="model")
    copied = jc.gee("y ~ x", pd.concat([single] * 4), cluster="id", penalty="firth")
    assert 2 < copied.conf_int().loc["x", "lower"] < plain.profile_intervals("x").loc["x", "lower"]


def test_analyze_takes_the_penalty_under_separation_and_says_so(eyes):
    analysis = jc.analyze("any ~ diab + gh + me", eyes, cluster="id")
    assert "Firth" in str(analysis) and analysis.best.converged
    assert 1 < analysis.best.odds_ratios().loc["me", "lower"] < np.inf
    ratio = analysis.best.risk_ratios("me").iloc[0]
    assert 1 < ratio["lower"] < ratio["estimate"] < ratio["upper"] < 2
    assert "Firth" not in str(jc.analyze("any ~ gh", eyes, cluster="id"))


def test_a_saved_fit_keeps_its_profile_intervals(eyes, tmp_path):
    fit = jc.gee("any ~ diab + me", eyes, cluster="id", penalty="firth")
    fit.save(tmp_path / "fit.json")
    loaded = jc.load(tmp_path / "fit.json")
    assert_allclose(loaded.conf_int(0.1), fit.conf_int(0.1))
    assert str(jc.table(loaded)) == str(jc.table(fit))
    with pytest.raises(jc.DataError, match="refit"):
        loaded.risk_ratios("me", over="balanced")


def test_complete_separation_has_the_intervals_of_brute_force():
    x = np.random.default_rng(1).normal(size=(200, 2))
    rows = pd.DataFrame({"id": range(200), "x": x[:, 0], "z": x[:, 1], "y": 1 * (x[:, 0] > 0)})
    fit = jc.fit("y ~ x + z", rows, cluster="id", association="I", penalty="firth", covariance="model")
    design, sign = np.c_[np.ones(200), x], 2 * rows["y"].to_numpy() - 1

    def loss(p):
        eta = design @ p
        information = design.T * (special.expit(eta) * special.expit(-eta)) @ design
        return -special.log_expit(sign * eta).sum() - np.linalg.slogdet(information)[1] / 2

    for end in fit.conf_int().loc["x"]:
        start = fit.params.to_numpy()[::2] * end / fit.params["x"]
        held = optimize.minimize(lambda p, end=end: loss(np.r_[p[0], end, p[1]]), start, method="Nelder-Mead")
        assert 2 * (held.fun - loss(fit.params.to_numpy())) == pytest.approx(3.841, abs=0.01)
    assert np.isfinite(fit.with_covariance("auto").conf_int()).all(axis=None)


def test_the_profile_keeps_to_the_constraints(eyes):
    options = {"cluster": "id", "association": "I", "penalty": "firth", "covariance": "model"}
    fit = jc.fit("any ~ me + prot + gh", eyes, constraints=["me = prot"], **options)
    assert_allclose(fit.conf_int().loc[["me", "prot"]], fit.profile_intervals(["me", "prot"]), atol=2e-3)


@pytest.mark.parametrize(
    ("method", "compare", "null"), [("risk_ratios", np.divide, 1), ("risk_differences", np.subtract, 0)]
)
def test_contrasts_of_risks_have_the_profile_of_their_own_parameter(method, compare, null):
    counts = np.array([[30, 20], [0, 7]])
    options = {"cluster": "id", "association": "I", "penalty": "firth", "covariance": "model"}
    fit = jc.fit("y ~ x", table(counts), **options)

    def fall(p, row):
        """In a saturated model the penalty adds a half to each cell."""
        cells = counts[row] + 0.5
        return 2 * (cells @ np.log(cells / cells.sum() / [1 - p, p]))

    def deviance(value):
        def held(p):
            return fall(p, 1) + fall(compare(p, value), 0)

        bounds = (0, min(value, 1)) if null else (max(value, 0), min(1 + value, 1))
        return optimize.minimize_scalar(held, bounds=bounds, options={"xatol": 1e-9}).fun

    row = getattr(fit, method)("x").iloc[0]
    assert_allclose([deviance(row["lower"]), deviance(row["upper"])], 3.8415, atol=2e-3)
    assert row["p_value"] == pytest.approx(stats.chi2.sf(deviance(null), 1), rel=1e-3)
    risk = fit.marginal_probabilities("x").iloc[1]
    assert_allclose([fall(risk["lower"], 1), fall(risk["upper"], 1)], 3.8415, atol=2e-3)


def test_effects_with_clusters_agree_with_their_tests_and_with_the_odds_ratio(eyes):
    fit = jc.gee("any ~ diab + me", eyes, cluster="id", penalty="firth")
    columns = ["lower", "upper", "p_value"]
    odds = fit.contrasts("me", measure="odds-ratio", over="balanced")
    assert_allclose(
        odds[columns].iloc[0],
        fit.odds_ratios().join(fit.pvalues.rename("p_value")).loc["me", columns],
        rtol=1e-3,
    )
    assert fit.risk_ratios("me", alpha=fit.risk_ratios("me")["p_value"][0])["lower"][0] == pytest.approx(
        1, abs=1e-4
    )
    slope, difference = (row for _, row in fit.marginal_effects().iterrows())
    assert_allclose(difference[columns].astype(float), fit.risk_differences("me")[columns].iloc[0])
    assert_allclose(
        slope[columns[:2]].astype(float),
        slope["estimate"] + 1.96 * slope["std_error"] * np.array([-1, 1]),
        rtol=0.03,
    )
    assert fit.marginal_probabilities("me", over="data")["upper"].max() < 1


@pytest.mark.filterwarnings("ignore::jointcat.JointcatWarning")
def test_an_effect_through_the_susceptible_share_keeps_its_wald_test(eyes):
    fit = jc.fit("any ~ diab", eyes, cluster="id", association=jc.Necessary("gh"), penalty="firth")
    row = fit.marginal_effects("gh").iloc[0]
    assert row["statistic"] == pytest.approx(row["estimate"] / row["std_error"])


def test_a_limit_that_rounding_would_decide_is_infinite():
    """Two exposed clusters leave one degree of freedom, and a cut-off that the deviance reaches near e^-160."""
    rows = table([[20, 20], [8, 0]]).assign(
        id=lambda d: d["id"] // 4, y=lambda d: np.r_[np.arange(40) % 2, [0] * 8]
    )
    ratio = jc.gee("y ~ x", rows, cluster="id", penalty="firth").odds_ratios().loc["x"]
    assert ratio["lower"] == 0 and 1 < ratio["upper"] < np.inf


def test_a_probit_random_intercept_has_the_risks_of_the_same_model_as_a_gaussian_association(eyes):
    options = {"link": "probit", "penalty": "firth"}
    mixed = jc.mixed("any ~ me + (1 | id)", eyes, **options)
    marginal = jc.fit("any ~ me", eyes, cluster="id", association="gaussian", **options)
    variance = 1 + mixed.params["sd[id]"] ** 2
    assert_allclose(np.r_[mixed.params[:2] / np.sqrt(variance), 1 - 1 / variance], marginal.params, atol=2e-3)
    ours, theirs = (fit.risk_ratios("me")[["estimate", "lower", "upper"]] for fit in (mixed, marginal))
    assert_allclose(ours, theirs, atol=5e-3)


def test_a_constant_offset_moves_only_the_intercept_of_a_mixed_fit(eyes):
    plain, moved = (
        jc.mixed("any ~ me + (1 | id)", eyes[:400].assign(k=k), offset="k", penalty="firth") for k in (0, 8)
    )
    assert_allclose(moved.params + np.array([8, 0, 0]), plain.params, rtol=1e-3)
    assert_allclose(moved.conf_int()[1:], plain.conf_int()[1:], rtol=1e-3)


@pytest.mark.filterwarnings("ignore::jointcat.JointcatWarning")
@pytest.mark.parametrize(("seed", "upper"), [(2, 78.99), (61, 1.034), (3, np.inf)])
def test_a_middle_level_has_the_limit_of_its_furthest_branch(seed, upper):
    """Its risk rises as the effect shrinks, or as the thresholds part. The values are SLSQP's, from four starts."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"id": np.arange(60) // 2, "x": 1 * (np.arange(60) < 8), "z": rng.normal(size=60)})
    rows["y"] = np.digitize(3 * rows["z"] - 30 * rows["x"] + rng.logistic(size=60), [-1, 1])
    ratio = jc.gee("y ~ x + z", rows, cluster="id", penalty="firth").risk_ratios("x", level=1).iloc[0]
    assert ratio["upper"] == pytest.approx(upper, rel=2e-3) and ratio["p_value"] > 0.05


def test_the_bootstrap_is_refused():
    fit = jc.gee("y ~ x", table([[60, 40], [0, 12]]), cluster="id", penalty="firth")
    with pytest.raises(jc.ModelError, match="too narrow"):
        fit.bootstrap()


@pytest.mark.parametrize("options", [{"link": "log"}, {"thresholds": "x"}, {"survey": jc.Survey("x")}])
def test_models_that_the_penalty_does_not_suit_are_refused(options):
    with pytest.raises(jc.ModelError, match="does not suit"):
        jc.gee("y ~ x", table([[3, 4, 5], [2, 3, 4]]), cluster="id", penalty="firth", **options)


def test_two_visits_without_events_are_still_compared():
    data = pd.DataFrame({"id": np.arange(120) // 3, "visit": np.arange(120) % 3})
    data["y"] = 1 * ((data["visit"] == 2) & (data["id"] < 8))
    fit = jc.gee("y ~ C(visit)", data, cluster="id", penalty="firth")
    # Half an event is added to each cell, and a logit's variance is 1 / (n p q).
    p = 0.5 / 41
    assert_allclose(fit.bse["C(visit)[T.1]"], np.sqrt(2 / (40 * p * (1 - p))), rtol=0.1)
    low, high = fit.conf_int().loc["C(visit)[T.1]"]
    assert high > 3 and low == pytest.approx(-high, rel=1e-2)
