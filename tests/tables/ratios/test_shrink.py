"""The gamma-Poisson shrinker against openEBGM, quadrature and simulation."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import jointcat as jc
from jointcat.tables.ratios.shrink import _loss, shrink

from support import shared


def simulated(size):
    rng = np.random.default_rng(5)
    truth = np.where(rng.random(size) < 0.15, rng.gamma(4, 1.5, size), rng.gamma(5, 0.2, size))
    expected = rng.lognormal(0.5, 1, size)
    return rng.poisson(truth * expected), expected, truth


def test_caers():
    case = next(c for c in shared.reference("tables.json")["cases"] if c["name"] == "F_ebgm_caers")["values"]
    pairs = shared.data("caers_pairs.csv").set_index(["var1", "var2"])
    result = shrink(pairs["N"], pairs["E"])
    assert result.truncated and len(result.table) == case["n_pairs"] and not result.notices
    assert list(result.params) == pytest.approx(case["hyperparameters"], rel=1e-5)
    assert result.llf == pytest.approx(case["loglik"], abs=1e-5)
    top, expected = result.table.nlargest(10, "ebgm"), pd.DataFrame(case["top10"]).set_index(["var1", "var2"])
    assert list(top.index) == list(expected.index)
    np.testing.assert_allclose(
        top[["ebgm", "weight", "q05", "q95"]], expected[["EBGM", "Qn", "q05", "q95"]], 1e-5
    )


@pytest.mark.parametrize("truncated", [False, True])
def test_gradient(truncated):
    n, e, _ = simulated(50)
    data, x = (n + 1.0 * truncated, e, np.ones(50), truncated), np.array([0.3, 1, 1.2, -0.2, -0.7])
    assert _loss(x, *data)[1] == pytest.approx(
        optimize.approx_fprime(x, lambda x: _loss(x, *data)[0]), abs=1e-5
    )


def test_posterior_by_quadrature():
    table = shrink([0, 3], [0.7, 0.4], prior=(0.8, 0.2, 2, 3, 0.3), quantiles=[0.025]).table
    for row in table.to_dict("records"):

        def density(x, row=row):
            prior = 0.3 * stats.gamma.pdf(x, 0.8, scale=5) + 0.7 * stats.gamma.pdf(x, 2, scale=1 / 3)
            return prior * stats.poisson.pmf(row["count"], x * row["expected"])

        logs = np.linspace(-40, 5, 200_001)
        mass = density(np.exp(logs)) * np.exp(logs)
        assert row["ebgm"] == pytest.approx(np.exp(mass @ logs / mass.sum()))
        below = integrate.cumulative_trapezoid(mass, initial=0) / mass.sum()
        assert np.interp(np.log(row["q2.5"]), logs, below) == pytest.approx(0.025, abs=1e-6)


def test_quantiles_cover_the_true_ratios():
    n, e, truth = simulated(4000)
    result = shrink(n, e)
    table = result.table
    assert not result.truncated
    assert ((table["q05"] < truth) & (truth < table["q95"])).mean() == pytest.approx(0.9, abs=0.02)
    oracle = shrink(n, e, prior=(4, 1 / 1.5, 5, 5, 0.15)).table["ebgm"]
    fitted, best, raw = (((x - truth) ** 2).mean() for x in (table["ebgm"], oracle, table["ratio"]))
    assert fitted == pytest.approx(best, rel=0.03) and fitted < raw


def test_a_table_of_ratios_shrinks():
    rng = np.random.default_rng(0)
    y = rng.random((300, 12)) < np.repeat(rng.beta(0.2, 3, (300, 3)), 4, axis=1)
    y[:, 0] = False
    long = pd.DataFrame(list(product(range(300), range(12))), columns=["id", "joint"]).assign(y=y.ravel() * 1)
    table = jc.ratios(long, "y", cluster="id", unit="joint").shrink()
    assert table["ebgm"].isna().equals(table["ratio"].isna()) and table["ebgm"].isna().sum() == 11
    assert table["ebgm"].min() > table["ratio"].min() and table["ebgm"].max() < table["ratio"].max()
    assert "q95" in table.summary()


def test_the_prior_never_becomes_a_spike():
    result = shrink([5] * 30, [2.5] * 30, truncated=False)
    assert [notice.kind for notice in result.notices] == ["boundary"]
    expected = stats.gamma.ppf([0.05, 0.95], 105, scale=1 / 52.5)
    assert list(result.table.loc[0, ["q05", "q95"]]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, 2], [1, 1]), {}, "20 or more"),
        (([1.5], [1]), {}, "whole numbers"),
        (([1], [0]), {}, "above 0"),
        (([1, 2], [1]), {}, "same length"),
        ((pd.Series([1, 2]), pd.Series([1, 2], [1, 0])), {}, "row labels"),
        (([0], [1]), {"truncated": True}, "not listed"),
        (([0] * 30, [1] * 30), {}, "Every count is 0"),
        (([1], [1]), {"quantiles": [5, 95]}, "between 0 and 1"),
        (([1], [1]), {"prior": [1, 1]}, "five positive"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(jc.JointcatError, match=message):
        shrink(*arguments, **options)
