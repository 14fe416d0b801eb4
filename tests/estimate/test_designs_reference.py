"""Surveys, trials, the log link, weighted GEE and pooling, against R."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jointcat as jc
from jointcat.inference.pooling import rubin

from support import shared

PEERS = shared.reference("designs.json")
NHANES = {"cluster": "person", "survey": jc.Survey("weight", "stratum", "psu")}
METHODS = pytest.mark.parametrize(
    "method",
    [jc.gee, lambda *given, **options: jc.fit(*given, association="I", **options)],
    ids=["gee", "fit"],
)


def nhanes():
    return shared.data("nhanes.csv").reset_index(names="person")


def assert_matches(fit, name, *, estimates=1e-4, errors=0.01, order=slice(None)):
    assert_allclose(fit.params.iloc[order], list(PEERS[name]["params"].values()), atol=estimates)
    assert_allclose(fit.bse.iloc[order], list(PEERS[name]["bse"].values()), rtol=errors)


@METHODS
def test_a_binary_survey_matches_svyglm(method):
    fit = method("high_cholesterol ~ age + C(sex)", nhanes(), **NHANES)
    assert_matches(fit, "survey_binary")
    assert set(fit.df) == {PEERS["survey_binary"]["design_df"]}


@METHODS
def test_an_ordinal_survey_matches_svyolr(method):
    ages = ["(0,19]", "(19,39]", "(39,59]", "(59,Inf]"]
    fit = method("age ~ C(race) + C(sex)", nhanes(), levels=ages, **NHANES)
    assert_matches(fit, "survey_ordinal", estimates=1e-3, errors=0.05, order=[3, 4, 5, 6, 0, 1, 2])


@METHODS
def test_events_of_trials_match_geepack(method):
    herds = shared.data("cbpp.csv")
    fit = method("incidence ~ C(period)", herds, cluster="herd", trials="size", covariance="robust")
    assert_matches(fit, "events_of_trials")


@pytest.mark.parametrize("counted", [True, False])
def test_the_default_errors_and_degrees_of_freedom_match_clubsandwich(counted):
    herds = shared.data("cbpp.csv")
    if not counted:
        herds = herds.loc[herds.index.repeat(herds["size"])]
        herds["incidence"] = herds.groupby(level=0).cumcount() < herds["incidence"]
    fit = jc.gee("incidence ~ C(period)", herds, cluster="herd", trials="size" if counted else None)
    assert_matches(fit, "satterthwaite", errors=0.005)
    assert_allclose(fit.tidy()["df"], list(PEERS["satterthwaite"]["df"].values()), rtol=0.05)


def test_the_log_link_matches_geepack():
    nails = shared.data("toenail.csv")
    fit = jc.gee("y ~ treatment * time", nails, cluster="id", link="log", covariance="robust")
    assert_matches(fit, "log_link")
    assert_allclose(fit.effect_sizes()["risk_ratio"], np.exp(fit.params.iloc[1:]))


def test_weighted_gee_matches_glmtoolbox():
    women, leaving = shared.data("amenorrhea.csv"), jc.Dropout("mar", covariates="dose")
    fit = jc.gee("amenorrhea ~ time + dose", women, cluster="id", unit="time", dropout=leaving)
    assert_matches(fit, "weighted_gee", errors=0.05)
    shown = {row[0]: row[1] for row in map(str.split, fit.summary().splitlines()) if len(row) > 1}
    found = [float(shown[f"dropout:{name}"]) for name in ("Intercept", "previous", "dose[T.150mg]")]
    assert_allclose(found, list(PEERS["weighted_gee"]["dropout_params"].values()), atol=1e-4)


def test_rubins_rules_match_mice():
    peer = PEERS["pooling"]
    pooled = rubin(*(np.array(peer[name]) for name in ("estimates", "variances", "complete_df")))
    assert pooled._asdict() == pytest.approx({name: peer[name] for name in pooled._fields}, rel=1e-5)
