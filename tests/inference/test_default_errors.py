"""The default covariance, and the tests and intervals that follow it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import jointcat as jc
from jointcat.estimate.likelihood.objective import Likelihood
from jointcat.estimate.likelihood.space import Space

from support.visits import visits


def trial(clusters=14):
    """Three arms in clusters of unequal sizes, whose responses go together strongly."""
    rng = np.random.default_rng(5)
    cluster = np.repeat(np.arange(clusters), rng.integers(4, 25, clusters))
    data = pd.DataFrame({"id": cluster, "arm": cluster % 3, "x": rng.normal(size=len(cluster))})
    score = rng.normal(size=clusters)[cluster] + 0.5 * data["x"] + rng.logistic(size=len(data))
    return data.assign(y=1 * (score > 0))


def test_cr2_with_satterthwaite_and_hotelling_equals_the_papers_dense_matrices():
    data = trial()
    peer = sm.Logit.from_formula("y ~ C(arm) + x", data).fit(disp=0, tol=1e-12)
    spread = np.sqrt(peer.predict() * (1 - peer.predict()))
    x, residual = peer.model.exog * spread[:, None], (data["y"].to_numpy() - peer.predict()) / spread
    bread = np.linalg.inv(x.T @ x)
    maker = np.eye(len(x)) - x @ bread @ x.T
    # Each cluster's influence on the coefficients, as a linear map of all the errors.
    maps = np.array([
        bread @ x[own].T @ np.linalg.inv(linalg.sqrtm(maker[np.ix_(own, own)])) @ maker[own]
        for own in data.groupby("id").indices.values()
    ])  # fmt: skip
    covariance = (maps @ residual).T @ (maps @ residual)

    def degrees(terms):
        own = np.linalg.inv(linalg.sqrtm(bread[np.ix_(terms, terms)])) @ maps[:, terms]
        products = np.einsum("isn,jtn->ijst", own, own)
        variance = np.einsum("ijst,ijts", products, products) + (np.einsum("ijss->ij", products) ** 2).sum()
        return len(terms) * (len(terms) + 1) / variance

    fit = jc.gee("y ~ C(arm) + x", data, cluster="id")
    assert_allclose(fit.cov_params(), covariance, rtol=1e-5)
    assert_allclose(fit.df, [degrees([j]) for j in range(4)], rtol=1e-5)
    arms, df = peer.params.to_numpy()[1:3], degrees([1, 2])
    statistic = arms @ np.linalg.solve(covariance[1:3, 1:3], arms) * (df - 1) / (2 * df)
    assert fit.wald_tests()["p_value"][0] == pytest.approx(stats.f.sf(statistic, 2, df - 1), rel=1e-5)


@pytest.mark.parametrize("association", ["I", "gaussian", "L-odds"])
def test_a_likelihoods_errors_are_at_least_the_models_and_the_sandwich_in_every_direction(association):
    fit = jc.fit("b ~ arm + x", visits(), cluster="id", association=association)
    for name in ("model", "robust"):
        ratios = linalg.eigvalsh(fit.cov_params(), fit.with_covariance(name).cov_params())
        assert ratios.min() > 1 - 1e-6


@pytest.mark.parametrize("association", ["L", "L-odds", "NL", "LM-odds"])
@pytest.mark.parametrize("survey", [None, jc.Survey(weights="w")])
def test_latent_classes_cannot_rule_out_an_effect_on_their_shares(association, survey):
    rng, person = np.random.default_rng(0), np.repeat(np.arange(80), 40)
    data = pd.DataFrame({"id": person, "t": np.tile(np.arange(40), 80), "arm": person % 2, "w": 1.0})
    data["x"] = rng.normal(size=len(data))
    data["y"] = (rng.random(len(data)) < np.where(person < 28 + 24 * data["arm"], 0.7, 0.2)).astype(int)
    fit = jc.fit("y ~ arm + x", data, cluster="id", unit="t", association=association, survey=survey)
    true, plain = special.logit(0.525) - special.logit(0.375), fit.with_covariance("robust")
    assert plain.conf_int().loc["arm", "upper"] < true < fit.conf_int().loc["arm", "upper"]
    assert fit.bse["x"] < 1.2 * plain.bse["x"]


def test_compare_does_not_let_latent_classes_decide_a_term():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(80), 40)
    data = pd.DataFrame({"id": person, "arm": person % 2, "x": rng.normal(size=len(person))})
    data["y"] = (rng.random(len(data)) < np.where(person < 24 + 32 * data["arm"], 0.7, 0.2)).astype(int)

    def tested(code, formula):
        fits = (jc.fit(f, data, cluster="id", association=code) for f in (formula, "y ~ arm + x"))
        return jc.compare(*fits).iloc[1]

    between = tested("L-odds", "y ~ x")
    assert between["test"] == "rescaled F, without the classes"
    assert between["p_value"] == pytest.approx(tested("I", "y ~ x")["p_value"]) and between["p_value"] < 0.01
    assert tested("L-odds", "y ~ arm")["test"] == "rescaled F"


@pytest.mark.parametrize(
    ("association", "margins"), [("I", "cumulative"), ("L-odds", "cumulative"), ("L-odds", "nominal")]
)
def test_the_information_of_large_data_equals_differences_of_the_gradient(association, margins):
    rng, person = np.random.default_rng(0), np.sort(np.random.default_rng(1).integers(700, size=5000))
    data = pd.DataFrame(rng.normal(size=(5000, 4)), columns=list("abcd")).assign(id=person)
    data["y"] = np.digitize(data["a"] + 2 * (person % 3 == 0) + rng.logistic(size=5000), [0, 1.5])
    fit = jc.fit("y ~ a + b + c + d", data, cluster="id", association=association, margins=margins)._record
    likelihood = Likelihood(fit.model, fit.study.blocks, Space.of(fit.model))
    steps = 1e-5 * np.eye(len(fit.theta))
    falls = [likelihood.at(fit.theta - h).gradient - likelihood.at(fit.theta + h).gradient for h in steps]
    assert_allclose(fit.estimate.inverse_information, np.linalg.inv(falls) * 2e-5, rtol=1e-4, atol=1e-8)


def test_rows_entered_three_times_add_no_evidence():
    once = trial(40)
    found = []
    for data in (once, pd.concat([once] * 3)):
        model = partial(jc.fit, data=data, cluster="id", association="I")
        fit = model("y ~ I(arm == 1) + x")
        name = fit.params.index[1]
        p = jc.compare(model("y ~ x"), fit)["p_value"][1]
        found.append([fit.bse[name], p, *fit.profile_intervals(name).loc[name]])
        assert p == pytest.approx(fit.pvalues[name], abs=0.01)
        assert_allclose(found[-1][2:], fit.conf_int().loc[name], atol=0.03)
    assert_allclose(*found, rtol=0.02)


def test_few_exposed_clusters_leave_few_degrees_of_freedom():
    fit = jc.fit("b ~ I(id < 5) + x", visits(), cluster="id", association="gaussian")
    assert 3.5 < fit.df.iloc[1] < 5
    assert fit.df["x"] > 60


def test_no_association_is_tested_by_the_likelihood_ratio():
    fit, plain = (jc.fit("y ~ x", trial(), cluster="id", association=code) for code in ("gaussian", "I"))
    assert fit.pvalues["rho"] == pytest.approx(stats.chi2.sf(2 * (fit.llf - plain.llf), 1), rel=1e-4)
