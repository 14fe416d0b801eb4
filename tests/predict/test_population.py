"""Whom an effect is averaged over, and the error of their being a sample."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.genmod.families import Binomial

import jointcat as jc
from benchmarks import traps
from jointcat.render.wording import Wording
from jointcat.report.effects import Effects

from support import shared

VISITS = {"cluster": "id", "unit": "visit"}


def test_a_difference_describes_everyone_who_started_at_every_visit():
    data = traps.sick_leavers(400, np.random.default_rng(0))
    fit = jc.fit("y ~ sick + treated + visit", data, association="gaussian", **VISITS)
    everyone = (
        data.drop_duplicates("id").drop(columns="visit").merge(pd.DataFrame({"visit": range(6)}), how="cross")
    )
    risks = [fit.predict(everyone.assign(treated=arm))[1].mean() for arm in (0, 1)]
    row = fit.risk_differences("treated").iloc[0]
    assert row["estimate"] == pytest.approx(risks[1] - risks[0])
    assert row["over"] == "400 clusters at every visit"


def test_each_cluster_counts_once_where_a_missed_visit_has_unknown_covariates():
    data = traps.sick_leavers(400, np.random.default_rng(0))
    data["x"] = np.random.default_rng(1).normal(size=len(data))
    fit = jc.gee("y ~ sick + x", data, **VISITS)
    row = fit.marginal_probabilities(over="data").iloc[0]
    assert row["estimate"] == pytest.approx(fit.predict()[1].groupby(data["id"]).mean().mean())


@pytest.mark.parametrize("survey", [None, jc.Survey("w", "stratum", "psu")])
def test_the_error_is_that_of_the_influence_function(survey):
    data = traps.strong_baseline(120, np.random.default_rng(0))
    data = data.assign(w=1.0 + data["id"] % 3 * bool(survey), psu=data["id"] // 3, stratum=data["id"] // 30)
    peer = smf.glm("y ~ x + treated", data, family=Binomial(), var_weights=data["w"]).fit()
    treated, w = peer.predict(data.assign(treated=1)), data["w"].to_numpy()
    mean = np.average(treated, weights=w)
    slope = (w * treated * (1 - treated)) @ np.c_[np.ones(len(data)), data["x"], np.ones(len(data))] / w.sum()
    scores = peer.model.exog * (w * (data["y"] - peer.fittedvalues)).to_numpy()[:, None]
    influence = scores @ peer.normalized_cov_params.to_numpy() @ slope + w * (treated - mean) / w.sum()
    variance = (influence.groupby(data["id"]).sum() ** 2).sum()
    if survey:
        variance = 10 * influence.groupby([data["stratum"], data["psu"]]).sum().groupby("stratum").var().sum()

    fit = jc.gee("y ~ x + treated", data, cluster="id", covariance="robust", survey=survey)
    row = fit.marginal_probabilities("treated", over="data").iloc[1]
    assert_allclose([row["estimate"], row["std_error"]], [mean, np.sqrt(variance)], rtol=1e-5)
    assert fit.marginal_probabilities("treated", over=data)["std_error"][1] < row["std_error"]


@pytest.mark.parametrize("formula", ["y ~ arm + site", "y ~ site + arm"])
def test_an_arm_is_averaged_over_its_own_sites_and_the_sites_have_one_test(formula):
    data = pd.read_csv(shared.CASES / "nested_sites.csv")
    fit, risks = jc.gee(formula, data, cluster="id"), data.groupby(["arm", "site"])["y"].mean()
    log_odds = np.log(risks / (1 - risks)).groupby("arm").mean().diff().iloc[1]
    assert log_odds == pytest.approx(0.51, abs=0.005)
    assert fit.contrasts("arm", measure="odds-ratio")["estimate"][0] == pytest.approx(np.exp(log_odds))
    assert fit.risk_differences("arm")["estimate"][0] == pytest.approx(risks["B"].mean() - risks["A"].mean())
    assert_allclose(fit.marginal_probabilities("site")["estimate"], risks)
    table = jc.table(fit)
    assert table.to_frame().set_index("covariate").loc["arm", "estimate"] == pytest.approx(np.exp(log_odds))
    effects = Effects.of(fit._record, Wording.of(fit._record.study.spec, data))
    site = next(effect for effect in effects.covariates if effect.compared.name == "site")
    assert (site.df, site.p_value) == tuple(fit.wald_tests().set_index("term").loc["site", ["df", "p_value"]])
    assert site.df == 4 and site.p_value == pytest.approx(0.0002, abs=1e-4)


def test_every_table_compares_with_the_reference_level_of_the_formula():
    data = traps.strong_baseline(90, np.random.default_rng(0)).assign(
        treat=lambda d: d["id"].map(lambda i: "ABP"[i % 3])
    )
    fit = jc.gee('y ~ C(treat, Treatment("P"))', data, cluster="id")
    assert list(fit.risk_ratios("treat")["contrast"]) == ["A / P", "B / P"]
    assert list(fit.marginal_effects()["contrast"]) == ["A - P", "B - P"]
    ratios = fit.contrasts("treat", measure="odds-ratio")
    assert list(ratios["contrast"]) == ["A / P", "B / P", "B / A"]
    assert_allclose(ratios["estimate"][:2], fit.odds_ratios()["odds_ratio"])


def test_those_who_never_answered_are_among_those_who_started():
    rng, person = np.random.default_rng(0), np.arange(600).repeat(3)
    data = pd.DataFrame(
        {"id": person, "visit": np.tile(range(3), 600), "sick": person // 2 % 2, "arm": person % 2}
    )
    data["y"] = (rng.logistic(size=len(data)) < 3 * data["sick"] - 2 - data["arm"]) * 1.0
    data["y"] = data["y"].mask((data["sick"] == 1) & (person < 300))
    fit = jc.gee("y ~ sick + arm", data, cluster="id", unit="visit")
    own, fixed = (fit.risk_differences("arm", over=over).iloc[0] for over in ("data", data))
    assert own["estimate"] == pytest.approx(fixed["estimate"]) and own["over"].startswith("600 clusters")
    assert fixed["std_error"] < own["std_error"] < 1.1 * fixed["std_error"]


def test_times_do_not_change_whom_a_repeated_cross_section_describes():
    rng, ward = np.random.default_rng(0), np.arange(40).repeat(np.where(np.arange(40) % 4 < 2, 10, 90))
    data = pd.DataFrame(
        {"id": ward, "arm": ward % 2, "big": ward % 4 // 2, "period": np.arange(len(ward)) % 5}
    )
    data["y"] = (rng.logistic(size=len(data)) < 3 * data["big"] - 3 - data["arm"]) * 1
    plain, timed = (
        jc.gee("y ~ big + arm", data, cluster="id", time=time).risk_differences("arm")["estimate"].iloc[0]
        for time in (None, "period")
    )
    assert timed == pytest.approx(plain)
