"""The tests of linearity, proportional odds and the association that need no bootstrap."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import jointcat as jc
from jointcat.diagnostics.regression_tests import regression_tests
from jointcat.inference import added_terms

from support.visits import visits

METHODS = pytest.mark.parametrize("method", [jc.gee, partial(jc.fit, association="I")], ids=["gee", "fit"])


def checked(fit):
    return fit.check(replicates=0) if isinstance(fit, jc.Fit) else fit.check()


def rows(check):
    return check.regression.set_index(["term", "test"])


@METHODS
def test_linearity_is_the_robust_score_test_of_a_free_curve(method):
    data = visits()
    x, extra = sm.add_constant(data[["visit"]]).to_numpy(), data[["visit"]].to_numpy() ** [2, 3]
    p = sm.Logit(data["b"], x).fit(disp=0).predict()
    weighted = x.T * p * (1 - p)
    extra = extra - x @ np.linalg.solve(weighted @ x, weighted @ extra)
    scores = pd.DataFrame(extra).mul(data["b"] - p, axis=0).groupby(data["id"]).sum().to_numpy()
    statistic = scores.sum(0) @ np.linalg.solve(scores.T @ scores, scores.sum(0)) * (1 - 2 / len(scores))
    found = rows(checked(method("b ~ visit", data, cluster="id"))).loc["visit", "linearity"]
    assert found.tolist() == pytest.approx([statistic, 2, stats.chi2.sf(statistic, 2)], rel=1e-3)


def bent():
    """u bends, the effect of g differs between the cuts, and x is as the model says."""
    rng, n = np.random.default_rng(0), 1200
    data = pd.DataFrame({"id": np.arange(n) // 2, "x": rng.normal(size=n), "u": rng.uniform(-2, 2, n)})
    data["g"] = data["id"] % 2
    z = (
        0.5 * data["x"]
        + 0.5 * data["u"] ** 2
        + stats.logistic.ppf(stats.norm.cdf(0.6 * rng.normal(size=n)[data["id"]] + 0.8 * rng.normal(size=n)))
    )
    return data.assign(y=(z > 0).astype(int) + (z > 2 - data["g"]))


@pytest.mark.parametrize(
    "method",
    [partial(jc.gee, working="exchangeable"), partial(jc.fit, association="odds-ratio")],
    ids=["gee", "fit"],
)
def test_the_failing_terms_are_named_and_the_mends_pass(method):
    check = checked(method("y ~ x + u + g", bent(), cluster="id"))
    assert set(rows(check).query("p_value < 0.01").index) == {("u", "linearity"), ("g", "proportional_odds")}
    formula, thresholds = (
        re.search(f"{word}'(.*?)'", " ".join(check.notices))[1] for word in ("formula ", "thresholds=")
    )
    mended = method(formula, bent(), cluster="id", thresholds=thresholds)
    assert checked(mended).regression["p_value"].min() > 0.01
    assert mended.wald_tests().query("part == 'proportional odds'")["p_value"].item() < 1e-4


def test_a_step_a_factor_and_a_binary_number_claim_no_line():
    assert rows(jc.gee("b ~ I(age > 50) + C(visit) + arm", visits(), cluster="id").check()).empty


def test_the_association_gets_a_verdict_without_a_bootstrap():
    plan, keys = visits().drop(columns="b"), {"cluster": "id", "unit": "visit"}
    plan = pd.concat([plan, plan.assign(id=plan["id"] + 120)])
    truth = {"Intercept": 0, "x": 0.5, "odds_ratio": 12}
    data = jc.simulate("b ~ x", plan, association="odds-ratio", params=truth, rng=0, **keys)
    right, wrong = (
        jc.fit("b ~ x", data, association=code, **keys).check(0) for code in ("odds-ratio", "gaussian")
    )
    assert (
        right.tests.loc["association", "p_value"] > 0.05 > 0.001 > wrong.tests.loc["association", "p_value"]
    )


def test_pairs_are_counted_within_groups_by_their_gap_and_between_groups():
    data = visits().assign(
        eye=lambda d: d["visit"] // 4, day=lambda d: d["visit"].map({1: 0, 2: 0, 3: 50, 4: 0})
    )
    found = jc.gee("b ~ 1", data, cluster="id", group="eye", time="day").check().ratios
    wide = data.pivot(index="id", columns="visit", values="b")

    def ratio(*pairs):
        first, second = (wide[list(side)].to_numpy() for side in zip(*pairs, strict=True))
        return (first * second).mean() / first.mean() / second.mean()

    assert found["n"].tolist() == [120, 240, 360]
    # Neither of two responses at one time is the first, and nor is either of two groups.
    between = [(k, 4) for k in (1, 2, 3)] + [(4, k) for k in (1, 2, 3)]
    assert found["observed"].tolist() == pytest.approx(
        [ratio((1, 2), (2, 1)), ratio((1, 3), (2, 3)), ratio(*between)]
    )


@pytest.mark.parametrize("association", ["I", "odds-ratio"])
def test_a_subsample_for_the_cross_derivatives_hardly_moves_the_tests(association, monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(24_000) // 2, "x": rng.normal(size=24_000)})
    data["site"] = np.where(data["id"] < 15, "rare", "usual")
    score = data["x"] + 0.05 * data["x"] ** 2 + rng.normal(size=12_000).repeat(2) + rng.logistic(size=24_000)
    fit = jc.fit(
        "y ~ x + site", data.assign(y=np.digitize(score, [0, 1])), cluster="id", association=association
    )
    quick = regression_tests(fit._record)["statistic"]
    monkeypatch.setattr(added_terms, "_CLUSTERS_PER_PARAMETER", np.inf)
    exact = regression_tests(fit._record)["statistic"]
    assert not quick.equals(exact)
    np.testing.assert_allclose(quick, exact, rtol=0.005)
