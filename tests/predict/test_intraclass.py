"""The ICC against the textbook analyses of variance, and against known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jointcat as jc
from jointcat.predict.intraclass import _variance

pytestmark = pytest.mark.filterwarnings("ignore::jointcat.JointcatWarning")


def trial(sizes, rho=0.3, cuts=(0.5,), periods=1, seed=0):
    rng = np.random.default_rng(seed)
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    period = np.arange(len(cluster)) % periods
    shared = rng.normal(size=len(sizes))[cluster]
    if periods > 1:
        shared = (shared + rng.normal(size=(len(sizes), periods))[cluster, period]) / 2**0.5
    z = rho**0.5 * shared + (1 - rho) ** 0.5 * rng.normal(size=len(cluster))
    return pd.DataFrame({"id": cluster, "period": period, "arm": cluster % 2, "y": np.searchsorted(cuts, z)})


def donner_klar(data, score):
    size, arm = score.groupby(data["id"]).size(), data.groupby("id")["arm"].first()
    mean, k = score.groupby(data["id"]).transform("mean"), len(size)
    between = ((mean - score.groupby(data["arm"]).transform("mean")) ** 2).sum() / (k - 2)
    within = ((score - mean) ** 2).sum() / (len(data) - k)
    n0 = (len(data) - ((size**2).groupby(arm).sum() / size.groupby(arm).sum()).sum()) / (k - 2)
    return (between - within) / (between + (n0 - 1) * within)


@pytest.mark.parametrize("cuts", [(0.5,), (-1, 0.2, 1.5)])
def test_two_arms_give_the_textbook_estimator_under_any_fit(cuts):
    data = trial([1, *range(3, 22)], cuts=cuts)
    right = donner_klar(data, data["y"].rank())
    for fit in (
        jc.gee("y ~ arm", data, cluster="id"),
        jc.fit("y ~ arm", data, cluster="id", association="gaussian"),
    ):
        (found,) = fit.icc().itertuples()
        assert found.estimate == pytest.approx(right, abs=1e-7)
        assert found.lower < right < found.upper


def test_groups_give_the_nested_analysis_of_variance():
    data = trial([12] * 30, periods=3)
    group, cluster = (data.groupby(keys)["y"].transform("mean") for keys in (["id", "period"], "id"))
    error, groups = ((data["y"] - group) ** 2).sum() / 270, ((group - cluster) ** 2).sum() / 60
    clusters = ((cluster - data["y"].mean()) ** 2).sum() / 29
    a, b = (clusters - groups) / 12, (groups - error) / 4
    found = jc.gee("y ~ 1", data, cluster="id", group="period").icc()
    assert found.index.tolist() == ["same id, same period", "same id, other period"]
    np.testing.assert_allclose(found["estimate"], np.array([a + b, a]) / (a + b + error), atol=1e-7)


def test_a_latent_correlation_gives_the_correlation_of_the_responses():
    data = trial([40] * 1500, rho=0.0986, cuts=(stats.norm.ppf(0.8),))
    (found,) = jc.gee("y ~ arm", data, cluster="id").icc().itertuples()
    assert found.lower < 0.05 < found.upper < found.lower + 0.015


@pytest.mark.parametrize(("risk", "r", "n"), [(0.05, 0.04, 50), (0.3, 0.5, 2), (0.9, 0.2, 7)])
def test_the_variance_is_that_of_a_beta_binomial_by_enumeration(risk, r, n):
    events = np.arange(n + 1)
    chance = stats.betabinom.pmf(events, n, risk * (1 - r) / r, (1 - risk) * (1 - r) / r)
    z = (np.array([1, 0]) - risk) / np.sqrt(risk * (1 - risk))
    total, squares = (events * z[0] ** k + (n - events) * z[1] ** k for k in (1, 2))
    right = chance @ ((total**2 - squares - r * (n - 1) * squares) / n) ** 2
    assert _variance(r, [risk, 1 - risk] @ z**4, np.array(n)) == pytest.approx(right)


def test_a_rare_events_upper_limit_takes_the_variance_at_that_limit():
    events = np.repeat(range(6), [3, 6, 8, 6, 4, 3]) + 2 * (np.arange(30) > 26)
    data = pd.DataFrame({"id": range(30), "n": 50, "y": events})
    (found,) = jc.gee("y ~ 1", data, cluster="id", trials="n").icc().itertuples()
    risk, n = events.mean() / 50, np.array(50)
    inflation = _variance(found.upper, 1 / risk / (1 - risk) - 3, n) / _variance(found.upper, 1, n)
    # Under normal theory the logarithm of F has this variance, and an ICC of r gives this F.
    half = stats.t.ppf(0.975, 29) * np.sqrt((2 / 29 + 2 / 1470) * inflation)
    estimate, upper = (np.log((1 + 49 * r) / (1 - r)) for r in (found.estimate, found.upper))
    assert inflation > 1.5 and upper - estimate == pytest.approx(half, rel=1e-4)


def test_counts_nominal_margins_and_copies_give_what_the_rows_do():
    data = trial([2, 3, 4] * 20)
    rows = jc.gee("y ~ arm", data, cluster="id").icc()
    totals = data.groupby(["id", "arm"])["y"].agg(y="sum", n="size").reset_index()
    kinds = totals.groupby(["arm", "y", "n"])["id"].agg(id="first", w="size").reset_index()
    for same in (
        jc.gee("y ~ arm", totals, cluster="id", trials="n"),
        jc.gee("y ~ arm", kinds, cluster="id", trials="n", weights="w"),
        jc.gee("y ~ arm", data, cluster="id", margins="nominal"),
        jc.pool([jc.gee("y ~ arm", data, cluster="id")] * 2),
    ):
        np.testing.assert_allclose(same.icc().iloc[:, :2], rows.iloc[:, :2], atol=1e-7)


def test_survey_weights_give_the_population_that_they_stand_for():
    alike, apart = trial([4] * 1000, rho=0.8), trial([4] * 1000, rho=0, seed=1)
    apart["id"] += 1000
    whole = jc.gee("y ~ 1", pd.concat([alike, apart]), cluster="id").icc()["estimate"].item()
    sample = pd.concat([alike.assign(w=1), apart[:1000].assign(w=4)])
    (found,) = jc.gee("y ~ 1", sample, cluster="id", survey=jc.Survey("w")).icc().itertuples()
    assert found.lower < whole < found.upper < jc.gee("y ~ 1", sample, cluster="id").icc()["lower"].item()


def test_data_without_an_icc_are_refused():
    with pytest.raises(jc.ModelError, match="has one response"):
        jc.gee("y ~ arm", trial([1] * 50), cluster="id").icc()
    with pytest.raises(jc.ModelError, match="no variation between clusters"):
        jc.gee("y ~ C(id)", trial([40] * 5, rho=0.05), cluster="id", covariance="model").icc()
