"""Wald tests of whole terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jointcat as jc

from support.effects_data import clusters

DATA = clusters()
KEYS = {"cluster": "id", "unit": "visit"}


def wald(formula, data=DATA, **options):
    return jc.fit(formula, data, association="I", **KEYS, **options).wald_tests().set_index("term")


def quadratic(fit, names):
    b = fit.params[names]
    return b @ np.linalg.solve(fit.cov_params().loc[names, names], b)


def test_type_two_tests_match_r():
    # car::Anova(glm(wheeze ~ factor(age) * smoking, binomial), test.statistic = "Wald")
    fit = jc.fit("wheeze ~ C(age) * smoking", jc.datasets.load("wheeze"), cluster="id", association="I")
    table = fit.wald_tests()
    assert list(table["df"]) == [3, 1, 3]
    assert_allclose(table["statistic"], [6.88276, 4.90260, 1.30343], rtol=1e-5)


@pytest.mark.parametrize("margins", ["cumulative", "nominal"])
@pytest.mark.parametrize("empty_cell", [False, True])
def test_coding_does_not_matter(margins, empty_cell):
    data = DATA[(DATA["arm"] != "a") | (DATA["sex"] != "f")] if empty_cell else DATA
    recoded = data.assign(arm=pd.Categorical(data["arm"], list("cab")), dose=data["dose"] * 100 + 2e5)
    one, other = (wald("grade ~ arm * sex + arm * dose", d, margins=margins) for d in (data, recoded))
    assert list(one["df"] // (2 if margins == "nominal" else 1)) == [2, 1, 1, 2 - empty_cell, 2]
    assert_allclose(one[["df", "statistic"]], other[["df", "statistic"]], rtol=1e-5)


def test_a_factor_without_an_intercept_tests_equality():
    assert_allclose(wald("y ~ 0 + arm + dose")["statistic"], wald("y ~ arm + dose")["statistic"], rtol=1e-5)


def test_a_term_in_the_thresholds_is_tested_at_every_cut():
    fit = jc.fit("grade ~ sex + dose", DATA, association="I", thresholds="sex", **KEYS)
    table = fit.wald_tests().set_index("term")
    assert list(table["df"]) == [2, 1]
    expected = [quadratic(fit, ["0|1:sex[T.m]", "1|2:sex[T.m]"]), quadratic(fit, ["dose"])]
    assert_allclose(table["statistic"], expected)


@pytest.mark.parametrize(
    ("response", "association", "part", "df"),
    [
        ("y", jc.Gaussian(rho="arm"), "rho", 2),
        ("grade", jc.Latent(kappa="arm"), "kappa", 4),
        ("y", jc.Markov(tau="arm", stationary=False), "tau", 2),
    ],
)
def test_covariates_of_the_association(response, association, part, df):
    fit = jc.fit(f"{response} ~ sex", DATA, association=association, **KEYS)
    row = fit.wald_tests().iloc[-1]
    assert (row["part"], row["term"], row["df"]) == (part, "arm", df)
    assert_allclose(row["statistic"], quadratic(fit, [name for name in fit.params.index if ":arm" in name]))


def test_dropout():
    data = DATA[(DATA["visit"] < 3) | (DATA["id"] % 4 > 0)]
    fit = jc.fit("grade ~ 1", data, association="I", dropout=jc.Dropout("mar", "arm"), **KEYS)
    table = fit.wald_tests().set_index("term")
    assert set(table["part"]) == {"dropout"}
    for term in ("arm", "previous"):
        assert_allclose(
            table.loc[term, "statistic"], quadratic(fit, [n for n in fit.params.index if term in n])
        )


def test_few_clusters_give_f_tests():
    fit = jc.gee("y ~ C(visit) + dose", DATA[DATA["id"] < 20], **KEYS)
    table = fit.wald_tests()
    f = quadratic(fit, ["C(visit)[T.2]", "C(visit)[T.3]"]) / 2
    assert table["test"][0] == "F(2, 16)"
    assert_allclose(table["p_value"], [stats.f.sf(f, 2, 16), fit.pvalues["dose"]])


def test_constraints():
    fit = jc.fit(
        "y ~ arm + dose", DATA, association="I", constraints=["arm[T.b] = arm[T.c]", "dose = 1"], **KEYS
    )
    with pytest.warns(jc.DataWarning, match="no Wald test of 'dose'"):
        table = fit.wald_tests()
    assert table["df"][0] == 1
    assert_allclose(table["p_value"], [fit.pvalues["arm[T.b]"], np.nan])


def test_aliased_and_separated_terms_have_no_test():
    table = wald("y ~ arm + late + dose", DATA.assign(late=DATA["arm"] == "c"))
    assert list(table["df"]) == [1, 0, 1] and list(table["p_value"].isna()) == [False, True, False]
    table = wald("y ~ arm + dose", DATA.assign(y=DATA["y"].mask(DATA["arm"] == "c", 0)))
    assert list(table["p_value"].isna()) == [True, False]


def test_no_terms():
    assert wald("y ~ 1").empty
