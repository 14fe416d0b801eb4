"""Sampling weights, events out of trials, and the log and identity links."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import jointcat as jc

from support.visits import kinds, visits

DESIGN = jc.Survey("w", strata="stratum", psu="psu")
GAUSSIAN, INDEPENDENT = partial(jc.fit, association="gaussian"), partial(jc.fit, association="I")


def surveyed():
    """4 strata of 5 PSUs, whose labels restart."""
    return visits().assign(
        w=lambda d: 1 + d["id"] % 3, stratum=lambda d: d["id"] % 4, psu=lambda d: d["id"] % 5
    )


def repeated(data):
    copies = data.loc[data.index.repeat(data["w"])]
    return copies.assign(id=3 * copies["id"] + copies.groupby(level=0).cumcount())


@pytest.mark.parametrize("method", [jc.gee, INDEPENDENT], ids=["gee", "fit"])
def test_errors_are_the_spread_of_psus_within_strata_with_the_rows_left_out(method):
    data = surveyed().assign(w=lambda d: d["w"] * (0.3 + d["visit"] / 7))
    kept = (data["psu"] + data["stratum"] > 0) & (data["age"] > 30)
    x = sm.add_constant(data[["x"]])
    peer = sm.GLM(data["b"][kept], x[kept], sm.families.Binomial(), var_weights=data["w"][kept]).fit(
        tol=1e-12
    )
    scores = x.mul((data["b"] - peer.predict(x)) * data["w"] * kept, axis=0) @ peer.cov_params()
    totals = scores.groupby([data["stratum"], data["psu"]]).sum()
    fit = method("b ~ x", data.assign(b=data["b"].where(kept)), cluster="id", survey=DESIGN)
    assert_allclose(fit.params, peer.params, atol=1e-6)
    assert_allclose(fit.bse, np.sqrt(5 * totals.groupby("stratum").var().sum()), rtol=1e-4)
    assert set(fit.df) == {19 - 4}


@pytest.mark.parametrize("method", [partial(jc.gee, working="exchangeable"), GAUSSIAN], ids=["gee", "fit"])
def test_estimates_and_averages_are_those_of_repeated_clusters_at_any_scale_of_the_weights(method):
    data, model = surveyed(), partial(method, "b ~ arm + x", cluster="id")
    plain, fit, scaled = (
        model(repeated(data)),
        *(model(data.assign(w=data["w"] * k), survey=DESIGN) for k in (1, 731.7)),
    )
    pd.testing.assert_frame_equal(fit.tidy(), scaled.tidy(), rtol=1e-5)
    assert_allclose(fit.params, plain.params, atol=1e-4)
    effect = fit.risk_differences("arm").iloc[0]
    assert effect["estimate"] == pytest.approx(plain.risk_differences("arm")["estimate"].item(), abs=1e-5)
    assert effect["upper"] - effect["estimate"] == pytest.approx(stats.t.ppf(0.975, 16) * effect["std_error"])
    assert fit.check().margins["observed"].item() == pytest.approx(np.average(data["b"], weights=data["w"]))


def test_a_weight_of_0_keeps_a_row_in_the_design():
    data, model = surveyed(), partial(jc.gee, "b ~ x", cluster="id", survey=DESIGN)
    kept = data["psu"] > 1
    assert_allclose(
        model(data.assign(w=data["w"] * kept)).bse, model(data.assign(b=data["b"].where(kept))).bse
    )


def test_a_survey_is_ranked_and_compared_by_its_design():
    model = partial(INDEPENDENT, data=surveyed(), cluster="id", survey=DESIGN)
    small, big = model("b ~ x"), model("b ~ x + arm")
    assert jc.compare(small, big)["p_value"][1] == pytest.approx(big.pvalues["arm[T.placebo]"], abs=0.01)
    information = (
        np.linalg.inv(
            jc.fit(
                big.formula, repeated(surveyed()), cluster="id", association="I", covariance="model"
            ).cov_params()
        )
        / 2
    )
    assert big.aic == pytest.approx(-2 * big.llf + 2 * np.trace(information @ big.cov_params()))
    assert np.isnan(big.bic)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"psu": 0}, {}, "Every stratum of 'stratum' has one PSU"),
        ({"w": lambda d: d["w"].mask(d["id"] == 3, -1)}, {}, "'w' is negative"),
        ({"w": lambda d: d["w"].mask(d["id"] == 3)}, {}, "'w' is missing"),
        ({"w": lambda d: d["visit"]}, {}, "Use gee with working='independence'"),
        ({"psu": lambda d: d["visit"]}, {}, "lies in several strata or PSUs"),
        ({"w": 1.5}, {"survey": None, "weights": "w"}, "survey="),
        ({}, {"covariance": "model"}, "come from its design"),
    ],
)
def test_designs_that_cannot_be_used_are_refused(change, options, message):
    with pytest.raises(jc.JointcatError, match=message):
        GAUSSIAN("b ~ x", surveyed().assign(**change), cluster="id", **{"survey": DESIGN} | options)


def counts():
    rng, herd = np.random.default_rng(0), np.arange(40) // 2
    n = rng.integers(0, 7, 40)
    return pd.DataFrame(
        {"herd": herd, "late": [0, 1] * 20, "n": n, "events": rng.binomial(n, rng.beta(2, 3, 20)[herd])}
    )


@pytest.mark.parametrize(
    "method",
    [
        jc.gee,
        partial(jc.gee, working="exchangeable"),
        partial(jc.gee, working="nested", group="late"),
        GAUSSIAN,
        INDEPENDENT,
    ],
    ids=["independence", "exchangeable", "nested", "gaussian", "I"],
)
def test_events_of_trials_equal_a_row_for_each_trial(method):
    data = counts()
    rows = data.loc[data.index.repeat(data["n"])]
    rows["events"] = (rows.groupby(level=0).cumcount() < rows["events"]).astype(int)
    fit, peer = (
        method("events ~ late", data, cluster="herd", trials="n"),
        method("events ~ late", rows, cluster="herd"),
    )
    assert fit.nobs == len(rows)
    pd.testing.assert_frame_equal(fit.tidy(), peer.tidy(), rtol=1e-4)
    pd.testing.assert_frame_equal(
        fit.marginal_probabilities(over="data"), peer.marginal_probabilities(over="data"), rtol=1e-4
    )


@pytest.mark.parametrize("method", [GAUSSIAN, INDEPENDENT])
def test_a_row_of_trials_that_lacks_a_covariate_counts_once(method):
    data = counts().astype({"late": float})
    data.loc[data.index[(data["events"] > 0) & (data["events"] < data["n"])][0], "late"] = np.nan
    fit = method("events ~ late", data, cluster="herd", trials="n")
    assert any(str(notice).startswith("1 row with a response was left out") for notice in fit.notices)
    assert "1 row with a missing covariate" in " ".join(str(fit.summary()).split())


def test_trials_take_a_survey_and_a_working_correlation():
    data = counts().assign(w=lambda d: 1 + d["herd"] % 3)
    model = partial(jc.gee, "events ~ late", cluster="herd", trials="n", working="exchangeable")
    assert_allclose(model(data, survey=jc.Survey("w")).params, model(data, weights="w").params, atol=1e-6)
    with pytest.raises(jc.ModelError, match="vary within clusters"):
        model(data.assign(w=1 + data["late"]), survey=jc.Survey("w"))


def test_billions_of_trials_are_not_expanded():
    model = partial(jc.gee, "events ~ late", cluster="herd", trials="n")
    huge = model(counts().assign(n=lambda d: d["n"] * 10**9, events=lambda d: d["events"] * 10**9))
    pd.testing.assert_frame_equal(huge.tidy(), model(counts()).tidy(), rtol=1e-6)


@pytest.mark.parametrize("events", [-1, 0.5, 7])
def test_impossible_counts_of_events_are_refused(events):
    with pytest.raises(jc.DataError, match="events"):
        jc.gee("events ~ late", counts().assign(events=events), cluster="herd", trials="n")


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
@pytest.mark.parametrize("method", [jc.gee, INDEPENDENT], ids=["gee", "fit"])
@pytest.mark.parametrize(("link", "effect"), [("log", "risk_ratio"), ("identity", "risk_difference")])
def test_risk_ratios_and_differences_match_statsmodels(method, link, effect):
    family = sm.families.Binomial(getattr(sm.families.links, link.title())())
    peer = sm.GLM.from_formula("b ~ arm + x", visits(), family=family).fit(tol=1e-12).params
    fit = method("b ~ arm + x", visits(), cluster="id", link=link)
    assert_allclose(fit.params, peer, atol=1e-5)
    assert_allclose(fit.effect_sizes()[effect], np.exp(peer[1:]) if link == "log" else peer[1:], atol=1e-5)
    assert getattr(fit, f"{effect}s")("arm")["estimate"].item() == pytest.approx(
        fit.effect_sizes()[effect].iloc[0]
    )
    with pytest.raises(jc.ModelError, match="two levels"):
        method("y ~ x", visits(), cluster="id", link=link)


def test_a_line_of_risks_stays_within_0_and_1_and_names_the_logit_link():
    fit = jc.gee("I(x + b > 1) ~ x", visits(), cluster="id", link="identity")
    assert fit.predict().to_numpy().min() == pytest.approx(0, abs=1e-6)
    assert "boundary" in kinds(fit)
    assert "risk_differences()" in " ".join(fit.notices)
