"""Weighted GEE, gaps before dropout, and pooled imputations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import jointcat as jc

from support.visits import visits


def leaving():
    """People leave more often after a high response and when old, and some miss the second visit."""
    data, rng = visits(), np.random.default_rng(1)
    leaves = rng.random(len(data)) < 0.05 + 0.12 * data["y"] + 0.15 * (data["age"] > 55)
    gone = leaves.groupby(data["id"]).shift(fill_value=False).groupby(data["id"]).cummax()
    gap = (data["visit"] == 2) & (data["id"] % 6 == 0) & ~gone.shift(-1, fill_value=True)
    assert gap.sum() > 5
    return data.assign(y=data["y"].mask(gone | gap), b=data["b"].mask(gone | gap))


def by_hand(data, response):
    """The logistic regression of leaving on the last response seen, and the rows with 1 / P(still there)."""
    last = data["visit"].where(data[response].notna()).groupby(data["id"]).transform("max")
    rows = data.assign(previous=data.groupby("id")[response].ffill(), leaves=1 * (data["visit"] == last))
    rows = rows[rows["visit"] <= last]
    model = smf.logit("leaves ~ age + C(previous)", rows[rows["visit"] < 4]).fit(disp=0)
    stays = (1 - model.predict(rows)).groupby(rows["id"]).shift(fill_value=1)
    return model, rows.assign(w=1 / stays.groupby(rows["id"]).cumprod()).dropna()


OPTIONS = {"cluster": "id", "unit": "visit", "dropout": jc.Dropout("mar", covariates="age")}


@pytest.mark.parametrize(
    ("response", "margins"), [("b", "cumulative"), ("y", "cumulative"), ("y", "nominal")]
)
def test_weighted_gee_keeps_every_response_and_weights_it_by_the_chance_of_staying(response, margins):
    data, formula = leaving().sample(frac=1, random_state=0), f"{response} ~ visit + age"
    rows = by_hand(data.sort_index(), response)[1]
    fit = jc.gee(formula, data, margins=margins, **OPTIONS)
    peer = jc.gee(formula, rows, cluster="id", margins=margins, survey=jc.Survey("w"))
    assert fit.nobs == data[response].count()
    assert_allclose(fit.params, peer.params, atol=1e-5)
    assert f"from 1.00 to {rows['w'].max():.2f}" in " ".join(fit.summary().split())
    # An average over the data describes everyone, and not only those who stayed.
    own = fit.marginal_probabilities("visit", over="data")["estimate"]
    assert_allclose(own, peer.marginal_probabilities("visit", over=data)["estimate"], atol=1e-5)
    # Where the missed visits' covariates are unknown, the weights stand in for them.
    other = jc.gee(f"{response} ~ x + age", data.dropna(), margins=margins, **OPTIONS)
    expected = np.average(other.predict(rows), axis=0, weights=rows["w"])
    found = other.marginal_probabilities(over="data")["estimate"]
    assert_allclose(found, expected[-len(found) :], atol=1e-5)
    # Estimating the weights can only lower the variance.
    assert (fit.with_covariance("robust").bse < peer.bse).all()


def test_a_likelihood_with_gaps_is_that_of_the_responses_times_that_of_leaving():
    data, options = leaving(), {"cluster": "id", "unit": "visit", "association": "odds-ratio"}
    peer, plain = by_hand(data, "b")[0], jc.fit("b ~ visit", data, **options)
    fit = jc.fit("b ~ visit", data, **options | OPTIONS)
    assert fit.llf == pytest.approx(plain.llf + peer.llf, abs=1e-6)
    assert fit.params["dropout:previous"] == pytest.approx(peer.params["C(previous)[T.1.0]"], abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"working": "exchangeable"}, "Use working='independence'"),
        ({"dropout": "mnar"}, r"Use fit\(dropout='mnar'\)"),
        ({"unit": None}, "needs unit="),
        ({"unit": "x"}, "the scheduled visit"),
        ({"survey": jc.Survey("age")}, r"fit\(\) takes both"),
    ],
)
def test_weighted_gee_names_what_it_does_not_support(options, message):
    with pytest.raises(jc.JointcatError, match=message):
        jc.gee("b ~ visit", leaving(), **OPTIONS | options)


def imputations(m=4):
    rng, data = np.random.default_rng(0), visits()
    return [data.assign(x=data["x"].mask(data["id"] < 40, rng.normal(1, 1, 480))) for _ in range(m)]


@pytest.mark.parametrize(
    ("method", "options"), [(jc.gee, {}), (jc.fit, {"association": "I"})], ids=["gee", "fit"]
)
def test_pooled_coefficients_and_effects_follow_rubins_rules(method, options):
    fits = [method("b ~ arm + x", data, cluster="id", **options) for data in imputations()]
    pooled = jc.pool(fits)
    for table in (lambda fit: fit.tidy(), lambda fit: fit.risk_differences("arm")):
        estimates, errors, complete = np.array(
            [table(fit)[["estimate", "std_error", "df"]] for fit in fits]
        ).T
        between, complete = 1.25 * estimates.var(1, ddof=1), complete.mean(1)
        total = (errors**2).mean(1) + between
        old, observed = (
            3 * (total / between) ** 2,
            complete * (complete + 1) / (complete + 3) * (1 - between / total),
        )
        expected = np.c_[estimates.mean(1), np.sqrt(total), old * observed / (old + observed)]
        assert_allclose(table(pooled)[["estimate", "std_error", "df"]], expected, rtol=1e-6)
    assert pooled.fmi.idxmax() == "x"


def test_a_pooled_term_has_the_d1_test():
    fits = [jc.gee("b ~ C(visit):x", data, cluster="id", covariance="robust") for data in imputations()]
    estimates = np.array([fit.params[1:] for fit in fits])
    within = np.mean([fit.cov_params().iloc[1:, 1:] for fit in fits], axis=0)
    rise = 1.25 * np.trace(np.cov(estimates.T) @ np.linalg.inv(within)) / 4
    statistic = estimates.mean(0) @ np.linalg.inv(within) @ estimates.mean(0) / (4 * (1 + rise))
    p = stats.f.sf(statistic, 4, 4 + 8 * (1 + (1 - 2 / 12) / rise) ** 2)
    assert_allclose(jc.pool(fits).wald_tests()[["statistic", "p_value"]], [[statistic, p]])


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        ("b ~ x", "b ~ x + arm", {}, "their terms"),
        ("b ~ x", "I(y > 0) ~ x", {}, "their response"),
        ("b ~ x", "b ~ x", {"link": "probit"}, "link"),
        ("b ~ x", "b ~ x", {"working": "exchangeable"}, "working"),
        ("b ~ center(x)", "b ~ center(x)", {}, "what a term means"),
    ],
)
def test_fits_of_different_models_are_not_pooled(first, second, options, message):
    a, b = imputations(2)
    with pytest.raises(jc.ModelError, match=message):
        jc.pool([jc.gee(first, a, cluster="id"), jc.gee(second, b, cluster="id", **options)])


def test_pooled_predictions_are_the_mean_of_the_fits():
    fits, new = [jc.gee("y ~ x", data, cluster="id") for data in imputations(2)], pd.DataFrame({"x": [-2, 2]})
    assert_allclose(jc.pool(fits).predict(new), (fits[0].predict(new) + fits[1].predict(new)) / 2)
