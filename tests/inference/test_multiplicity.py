"""Margins of non-inferiority, one-sided tests and max-t, against SciPy's distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jointcat as jc
from jointcat.inference.multiplicity import adjusted

from support.effects_data import clusters

DATA = clusters().query("arm != 'c'")


@pytest.fixture(scope="module")
def fit():
    return jc.gee("y ~ C(visit) / arm", DATA, cluster="id", covariance="robust")


@pytest.mark.parametrize(("alternative", "end"), [("less", "upper"), ("greater", "lower")])
@pytest.mark.parametrize("method", ["risk_differences", "risk_ratios", "contrasts"])
def test_a_margin_at_the_end_of_the_interval_has_half_its_alpha(fit, method, alternative, end):
    plain = getattr(fit, method)("arm")
    table = getattr(fit, method)("arm", null=plain[end].item(), alternative=alternative)
    assert table["p_value"].item() == pytest.approx(0.025)
    assert_allclose(table[["estimate", "lower", "upper"]], plain[["estimate", "lower", "upper"]])


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_max_t_across_visits_is_the_multivariate_normal(fit, alternative):
    table = fit.contrasts("arm", "visit", measure="odds-ratio", adjust="max-t", alternative=alternative)
    normal = stats.multivariate_normal(cov=fit.corr_params().iloc[-3:, -3:], seed=0)

    def within(t):
        return normal.cdf([t] * 3, lower_limit=[-t] * 3)

    sign = -1 if alternative == "less" else 1
    inside = [
        within(abs(t)) if alternative == "two-sided" else normal.cdf([sign * t] * 3)
        for t in table["statistic"]
    ]
    assert_allclose(table["p_adjusted"], 1 - np.array(inside), atol=0.001)
    critical = np.log(table["upper"] / table["estimate"]) / fit.bse.to_numpy()[-3:]
    assert within(critical[0]) == pytest.approx(0.95, abs=0.0005)


def test_max_t_gives_dunnetts_table():
    root = np.hstack([np.eye(4), -np.ones((4, 1))])
    _, level = adjusted(np.full(4, 0.1), np.full(4, 10), root, "max-t", 0.05, sides=2)
    assert stats.t.isf(level / 2, 10) == pytest.approx(2.89, abs=0.005)  # Dunnett (1964), table 2


def test_tests_that_are_all_the_same_need_no_adjustment():
    fit = jc.gee("y ~ C(visit) + arm", DATA, cluster="id")
    table = fit.contrasts("arm", "visit", measure="odds-ratio", adjust="max-t")
    assert_allclose(table["p_adjusted"], table["p_value"], rtol=1e-4)


def test_max_t_of_imputations_takes_rubins_covariance():
    parts = [DATA.assign(y=DATA["y"].mask(DATA["id"] % 30 == i, i % 2)) for i in range(4)]
    pooled = jc.pool([jc.gee("y ~ C(visit) / arm", part, cluster="id") for part in parts])
    table = pooled.contrasts("arm", "visit", measure="odds-ratio", adjust="max-t")
    root = np.linalg.cholesky(pooled.cov_params().iloc[-3:, -3:])
    expected, _ = adjusted(table["p_value"].to_numpy(), table["df"].to_numpy(), root, "max-t", 0.05, sides=2)
    assert_allclose(table["p_adjusted"], expected, atol=0.001)


def test_a_family_of_one_test_has_no_adjusted_p(fit):
    assert "p_adjusted" not in fit.contrasts("arm", "visit")
    assert "p_adjusted" not in fit.contrasts("arm", adjust="holm")
    table = fit.contrasts("arm", "visit", adjust="bonferroni")
    assert_allclose(table["p_adjusted"], np.minimum(3 * table["p_value"], 1))


@pytest.mark.parametrize(
    "options", [{"null": 10}, {"null": "0.1"}, {"null": 0, "measure": "ratio"}, {"alternative": "larger"}]
)
def test_refusals(fit, options):
    with pytest.raises(jc.ModelError, match=f"{next(iter(options))} must be"):
        fit.contrasts("arm", **options)
