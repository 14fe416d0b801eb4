"""Designs at the edge of what a structure means: pools of raters, unnamed units, dropout, extremes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jointcat as jc

WHEEZE = jc.datasets.load("wheeze")
KEYS = {"cluster": "id", "unit": "t"}
EYES = jc.stack(jc.datasets.load("wesdr").iloc[:500], {"grade": ["right", "left"]})


def wheeze(association, formula="wheeze ~ age + smoking", data=WHEEZE, **options):
    return jc.fit(formula, data, cluster="id", unit="age", association=association, **options)


def eyes(association, formula="grade ~ duration + hba1c", data=EYES, **options):
    return jc.fit(formula, data, cluster="cluster", unit="unit", association=association, **options)


def notice(fit, kind):
    return " ".join(n for n in fit.notices if n.kind == kind)


def synthetic(n, q, association, params, formula="y ~ 1", seed=0, **options):
    rng = np.random.default_rng(seed)
    plan = pd.DataFrame(
        {"id": np.repeat(range(n), q), "t": np.tile(range(q), n), "x": rng.normal(size=n * q)}
    )
    plan["g"] = plan["id"] % 2
    return jc.simulate(formula, plan, association=association, params=params, rng=rng, **KEYS, **options)


def test_units_without_names_keep_the_order_of_new_rows():
    data = synthetic(200, 2, "gaussian", {"Intercept": 0, "x": 2, "rho": 0.3}, "y ~ x")
    fit = jc.fit("y ~ x", data, cluster="id", association="gaussian")
    for x in ([-2, 2], [2, -2]):
        new = pd.DataFrame({"id": 1, "x": x})
        first = fit.profile_probabilities(new).iloc[0].groupby(level=0).sum()
        assert first.to_numpy() == pytest.approx(fit.predict(new).iloc[0].to_numpy())


def test_the_ratio_of_units_without_names_averages_over_all_pairs():
    data = synthetic(150, 3, "gaussian", {"Intercept": -1, "t": 1, "rho": 0.5}, "y ~ t")
    unnamed = jc.fit("y ~ t", data, cluster="id", association="gaussian")
    named = jc.fit("y ~ t", data, association="gaussian", **KEYS)
    mu = named.predict()[1].to_numpy()
    expected = np.average(
        named.dependence_ratios()["ratio"], weights=[mu[0] * mu[1], mu[0] * mu[2], mu[1] * mu[2]]
    )
    assert unnamed.dependence_ratios()["ratio"].item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("dropout", [None, "mar"])
def test_under_dropout_only_a_flattened_fit_is_called_distorted(dropout):
    params = {"Intercept": -0.5, "t": 0, "tau": 2, "dropout:Intercept": -2.5, "dropout:previous": 2.5}
    data = synthetic(1500, 4, "M", params, "y ~ t", dropout="mar")
    assert jc.fit("y ~ t", data, association="M", dropout=dropout, **KEYS).notices == ()
    wide = jc.datasets.load("wesdr").assign(left=lambda d: d["left"].mask(d["id"] % 30 == 0))
    data = jc.stack(wide, {"grade": ["right", "left"]}, ordered=True)
    assert notice(eyes("M", "I(grade > 10) ~ duration", data, dropout=dropout), "distorted-margins")


def test_a_missing_covariate_is_not_taken_for_dropout():
    data = WHEEZE.assign(smoking=WHEEZE["smoking"].mask(WHEEZE.index == 3))
    with pytest.raises(jc.DataError, match="rows 3 have a response"):
        wheeze("M", data=data, dropout="mar")


def test_a_hazard_for_each_visit_has_none_for_the_last():
    data = synthetic(400, 4, "I", {"Intercept": 0, "dropout:Intercept": -1.5}, dropout="mcar")
    fit = jc.fit("y ~ 1", data, association="I", dropout=jc.Dropout("mcar", "C(t)"), **KEYS)
    seen = data.groupby("t")["y"].count().to_numpy()
    logits = fit.params["dropout:Intercept"] + np.r_[0, fit.params.iloc[2:]]
    assert logits == pytest.approx(np.log(seen[:-1] / seen[1:] - 1), abs=1e-5)
    assert fit.simulate(rng=0)["y"].isna().any()


def test_pairs_from_a_pool_of_raters_are_never_chained():
    pairs = synthetic(200, 2, "odds-ratio", {"Intercept": 0, "odds_ratio": 4})
    numbered = pairs.assign(
        t=np.random.default_rng(0).permuted(np.tile(range(5), (200, 1)), axis=1)[:, :2].ravel()
    )
    named = numbered.assign(t=numbered["t"].map(dict(enumerate("abcde"))))
    fit, plain = (jc.fit("y ~ 1", data, association="odds-ratio", **KEYS) for data in (named, pairs))
    assert fit.llf == pytest.approx(plain.llf)
    cells = np.sort(fit.profile_probabilities().to_numpy(), axis=1)[:, -4:]
    assert cells == pytest.approx(np.sort(plain.profile_probabilities().to_numpy(), axis=1), abs=1e-6)
    with pytest.raises(jc.DataError, match="raters"):
        jc.fit("y ~ 1", numbered, association="odds-ratio", **KEYS)
    with pytest.raises(jc.DataError, match="units in order"):
        jc.fit("y ~ 1", named, association="gaussian-ar1", **KEYS)


def test_a_visit_without_any_response_is_named():
    fit = wheeze("M", data=WHEEZE.assign(wheeze=WHEEZE["wheeze"].mask(WHEEZE["age"] == 8)))
    assert "age = 8" in notice(fit, "empty-unit")


def test_b_reaches_independence_at_extreme_margins():
    data = synthetic(200, 3, "I", {"Intercept": 0, "x": 3}, "y ~ x", link="probit")
    plain, beta = (jc.fit("y ~ x", data, association=code, link="probit", **KEYS) for code in "IB")
    assert beta.llf > plain.llf - 1e-6
    assert beta.bse["x"] == pytest.approx(plain.bse["x"], rel=0.05)


def test_independence_in_one_group_spares_the_regression_of_b():
    parts = [synthetic(200, 4, "gaussian", {"Intercept": -0.3, "rho": rho}, seed=1) for rho in (0, 0.5)]
    data = pd.concat([parts[0].assign(g=0), parts[1].assign(g=1, id=parts[1]["id"] + 200)])
    fit, alone = (
        jc.fit("y ~ g", data, association=jc.Propensity(xi="g"), **KEYS),
        jc.fit("y ~ 1", parts[0], association="B", **KEYS),
    )
    assert fit.bse["Intercept"] == pytest.approx(alone.bse["Intercept"], rel=1e-3)


@pytest.mark.parametrize("association", [jc.Gaussian(rho="g"), jc.OddsRatio("g")], ids=str)
def test_perfect_agreement_in_one_group_spares_the_regression(association):
    data = synthetic(200, 4, "gaussian", {"Intercept": -0.3, "rho": 0.4})
    data["y"] = data["y"].mask(data["g"] == 1, data.groupby("id")["y"].transform("first"))
    fit = jc.fit("y ~ g", data, association=association, **KEYS)
    assert notice(fit, "unbounded")
    assert fit.bse[["Intercept", "g"]].between(0.1, 0.4).all()


def test_a_pairwise_fit_of_few_clusters_has_corrected_errors():
    data = synthetic(12, 10, "gaussian", {"Intercept": 0, "x": 0.5, "rho": 0.4}, "y ~ x")
    fit = jc.fit("y ~ x", data, association="gaussian-ar1", covariance="model", **KEYS)
    assert np.ptp(fit.conf_int().loc["x"]) == pytest.approx(2 * stats.t.ppf(0.975, 9) * fit.bse["x"])


@pytest.mark.parametrize(
    "code", ["N-marginal", "saturated-symmetric", "gaussian-pairwise", "N-marginal + L", "NM2"]
)
def test_a_fit_names_its_association_by_its_code(code):
    assert wheeze(code, "wheeze ~ 1").association == code


def test_terms_in_braces_are_tested_as_others_are():
    tests = [wheeze("I", f"wheeze ~ smoking * {term}").wald_tests() for term in ("{age / 10}", "I(age / 10)")]
    assert tests[0]["p_value"].to_numpy() == pytest.approx(tests[1]["p_value"].to_numpy())


def test_rows_that_all_lack_a_covariate_predict_nan():
    table = wheeze("I").predict(pd.DataFrame({"age": [7, np.nan], "smoking": [np.nan, 1]}, index=[5, 5]))
    assert (table.shape, table.isna().all(axis=None), table.index.tolist()) == ((2, 2), True, [5, 5])
