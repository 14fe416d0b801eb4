"""Fits against R's drm, mvord, VGAM and polycor, and independent SciPy fits."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import jointcat as jc

from support import shared

fit_model = partial(jc.fit, covariance="model")
RATIOS = shared.reference("dependence_ratio.json")
OTHERS = {case["name"]: case["values"] for case in shared.reference("gaussian_odds_ratio.json")["cases"]}
IN_WORDS = {
    "Necessary(marginal=True)": jc.Necessary(marginal=True),
    'Latent(kappa="sex")': jc.Latent(kappa="sex"),
    "NM with tau = 1 + a0*exp(a1*t), t = 0..10": (
        jc.Necessary() + jc.Markov(tau=lambda t, a0=0, a1=0: 1 + a0 * np.exp(a1 * t))
    ),
    "M with tau[2,3] and tau[3,2] each a + b*t, t = 0..3": jc.Markov(
        tau=dict.fromkeys([(2, 3), (3, 2)], lambda t, a=1, b=0: a + b * t)
    ),
}


def fitted(case):
    data = shared.data(case["data"])
    data = data.query(case["rows"]) if "rows" in case else data
    data = jc.stack(data, case["stack"]) if "stack" in case else data
    if "derive" in case:
        data["y"] = (data["level"] > 10).astype(int)
    if case["data"] == "obese.csv":
        data["age"] = pd.Categorical(data["age"], [f"({a},{a + 2}]" for a in range(5, 19, 2)])
    names = ("cluster", "unit", "weights", "levels", "margins", "link", "reference", "constraints", "dropout")
    options = {"cluster": "cluster", "unit": "unit"} | {name: case[name] for name in names if name in case}
    return fit_model(
        case["formula"], data, association=IN_WORDS.get(case["association"], case["association"]), **options
    )


def kinds(fit):
    return {notice.kind for notice in fit.notices}


@pytest.mark.parametrize("case", RATIOS["interior"], ids=lambda case: case["name"])
def test_interior_optima_match_drm(case):
    fit = fitted(case)
    params = dict(case.get("params", {}))
    assert fit.llf == pytest.approx(case["llf"], abs=1e-4)
    assert fit.converged
    assert ("not-identified" in kinds(fit)) == (case["name"] == "wheeze_L3")
    assert fit.at_boundary == (case["name"] == "madras_MNAR")
    if case["name"] == "madras_MNAR":
        del params["dropout:current"]
        assert any(n.kind == "unbounded" and "dropout:current" in n for n in fit.notices)
        assert fit.bse.isna().to_dict() == {name: name == "dropout:current" for name in fit.bse.index}
    if case["name"] == "obese_L_by":
        female, male = np.exp(np.cumsum(fit.params[["log_kappa:Intercept", "log_kappa:sex[T.male]"]]))
        assert male == pytest.approx(params.pop("kappa"), abs=2e-4)
        assert female - male == pytest.approx(params.pop("kappa:factor(sex)female"), abs=2e-4)
    assert fit.params[list(params)].to_dict() == pytest.approx(params, abs=2e-3)
    if "bse" in case:
        assert fit.bse[list(params)].tolist() == pytest.approx(case["bse"][: len(params)], rel=0.02)


@pytest.mark.parametrize("case", RATIOS["boundary"], ids=lambda case: case["name"])
def test_boundary_optima_are_valid_and_as_high(case):
    fit = fitted(case)
    assert fit.llf > case["llf_at_least"] - 1e-4
    assert fit.converged
    assert fit.at_boundary
    # Probabilities are exponentials, so a negative cell would show as a sum above 1.
    assert fit.profile_probabilities().sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-9)
    assert ("distorted-margins" in kinds(fit)) == case["name"].startswith("wesdr")
    if case["name"] == "wheeze_NB":
        assert fit.params["nu"] == 1
        assert fit.bse.isna().to_dict() == {name: name == "nu" for name in fit.bse.index}


def eyes(association, link, formula="grade ~ duration + hba1c + age"):
    data = jc.stack(jc.datasets.load("wesdr"), {"grade": ["right", "left"]})
    return fit_model(formula, data, cluster="cluster", unit="unit", association=association, link=link)


def assert_matches(fit, name, params=None, bse=None):
    values = OTHERS[name]
    assert fit.llf == pytest.approx(values["loglik"], abs=1e-6)
    assert list(fit.params if params is None else params) == pytest.approx(values["estimates"], abs=2e-5)
    if errors := values.get("se_sandwich" if fit.composite else "se_observed"):
        assert list(fit.bse if bse is None else bse) == pytest.approx(errors, rel=1e-4)


def test_bivariate_probit_of_wesdr():
    assert_matches(eyes("gaussian", "probit"), "A_probit_wesdr_scipy")


@pytest.mark.parametrize(
    ("name", "response"), [("C_dale_wesdr", "grade"), ("C_dale_wesdr_binary", "I(grade > 10)")]
)
def test_dale_model_of_wesdr(name, response):
    fit = eyes("odds-ratio", "logit", f"{response} ~ duration + hba1c + age")
    params, bse = fit.params, fit.bse
    bse["odds_ratio"] /= params["odds_ratio"]
    params["odds_ratio"] = np.log(params["odds_ratio"])
    params.iloc[0] *= -1 if "Intercept" in params else 1
    assert_matches(fit, name, params, bse)


def baseline_eyes():
    wide = jc.read(shared.path("data/wesdr_baseline.csv"))
    return jc.stack(wide, {"grade": ["rerl", "lerl"], "me": ["rme", "lme"]})


BASELINE = {"cluster": "cluster", "unit": "unit", "levels": ["None", "Mild", "Moderate", "Proliferative"]}


def test_eye_specific_covariates_and_none_as_a_grade():
    formula = "grade ~ diab + gh + dbp + prot + me"
    fit = fit_model(formula, baseline_eyes(), association="gaussian", link="probit", **BASELINE)
    assert_matches(fit, "A_probit_wesdr_baseline_scipy")


@pytest.mark.parametrize("association", ["gaussian", "odds-ratio"])
def test_a_lone_eye_adds_its_own_margin(association):
    data = baseline_eyes()
    blank = (data["cluster"] % 7 == 0) & (data.index % 2 == data["cluster"] % 2)
    fit = fit_model(
        "grade ~ diab + me", data.assign(grade=data["grade"].mask(blank)), association=association, **BASELINE
    )
    assert (fit.converged, fit.nobs, fit.n_clusters) == (True, 1440 - blank.sum(), 720)
    profiles, margins = fit.profile_probabilities(data), fit.predict(data)
    expected = 0
    for cluster, rows in data[~blank].groupby("cluster"):
        grades = tuple(rows["grade"])
        expected += np.log(
            profiles.at[cluster, grades] if len(rows) == 2 else margins.at[rows.index[0], grades[0]]
        )
    assert fit.llf == pytest.approx(expected, abs=1e-7)


def test_polychoric_correlation():
    data = jc.stack(jc.datasets.load("vision_women"), {"y": ["right", "left"]})
    options = {
        "cluster": "cluster",
        "unit": "unit",
        "weights": "count",
        "link": "probit",
        "thresholds": "unit",
    }
    fit = fit_model("y ~ 1", data, association="gaussian", **options)
    left = np.eye(7) + np.eye(7, k=-3) * (np.arange(7) < 3)
    bse = np.sqrt(np.diag(left @ fit.cov_params().to_numpy() @ left.T))
    assert_matches(fit, "A_polychoric_vision_women_scipy", left @ fit.params.to_numpy(), bse)


def test_pairwise_likelihood_with_missing_visits():
    options = {
        "cluster": "id",
        "unit": "time",
        "link": "probit",
        "association": jc.Gaussian(likelihood="pairwise"),
    }
    fit = fit_model("y ~ time + trt + baseline", shared.data("arthritis.csv"), **options)
    params, bse = fit.params, fit.bse
    bse["rho"] /= 1 - params["rho"] ** 2
    params["rho"] = np.arctanh(params["rho"])
    assert_matches(fit, "B_pairwise_arthritis_scipy", params, bse)


def test_unstructured_correlations_of_five_judges():
    data = jc.stack(shared.data("essays.csv"), {"y": [f"Judge{j}" for j in range(1, 6)]})
    options = {"cluster": "cluster", "unit": "unit", "link": "probit", "thresholds": "unit"}
    fit = fit_model("y ~ 1", data, association="gaussian-unstructured", **options)
    by_judge = np.eye(55)
    by_judge[9:45, :9] = np.tile(np.eye(9), (4, 1))
    bse = np.sqrt(np.diag(by_judge @ fit.cov_params().to_numpy() @ by_judge.T))
    assert_matches(fit, "B_pairwise_essays_scipy", by_judge @ fit.params.to_numpy(), bse)


@pytest.mark.parametrize(
    ("association", "link"), [("gaussian", "logit"), ("gaussian", "probit"), ("odds_ratio", "logit")]
)
def test_wheeze_under_the_other_families(association, link):
    options = {"cluster": "id", "unit": "age", "association": association, "link": link}
    fit = fit_model("wheeze ~ I(age > 9) + smoking", jc.datasets.load("wheeze"), **options)
    assert_matches(fit, f"wheeze_{association}_{link}")
