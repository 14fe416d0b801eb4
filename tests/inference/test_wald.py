"""Wald tests of whole terms."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jointcat as jc

from support.effects_data import clusters

fit_model = partial(jc.fit, covariance="model")
DATA = clusters()
KEYS = {"cluster": "id", "unit": "visit"}


def wald(formula, data=DATA, **options):
    return fit_model(formula, data, association="I", **KEYS, **options).wald_tests().set_index("term")


def quadratic(fit, names):
    b = fit.params[names]
    return b @ np.linalg.solve(fit.cov_params().loc[names, names], b)


def test_type_two_tests_match_r():
    # car::Anova(glm(wheeze ~ factor(age) * smoking, binomial), test.statistic = "Wald")
    fit = fit_model("wheeze ~ C(age) * smoking", jc.datasets.load("wheeze"), cluster="id", association="I")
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
    fit = fit_model("grade ~ sex + dose", DATA, association="I", thresholds="sex", **KEYS)
    table = fit.wald_tests().set_index("term")
    assert list(table["df"]) == [2, 1, 1]
    expected = [quadratic(fit, ["0|1:sex[T.m]", "1|2:sex[T.m]"]), quadratic(fit, ["dose"])]
    difference = fit.delta_method(lambda p: p["0|1:sex[T.m]"] - p["1|2:sex[T.m]"])["statistic"][0]
    assert_allclose(table["statistic"], [*expected, difference**2])
    assert table["part"].tolist()[-1] == "proportional odds"


@pytest.mark.parametrize(
    ("response", "association", "part", "df"),
    [
        ("y", jc.Gaussian(rho="arm"), "rho", 2),
        ("grade", jc.Latent(kappa="arm"), "kappa", 4),
        ("y", jc.Markov(tau="arm", stationary=False), "tau", 2),
    ],
)
def test_covariates_of_the_association(response, association, part, df):
    fit = fit_model(f"{response} ~ sex", DATA, association=association, **KEYS)
    row = fit.wald_tests().iloc[-1]
    assert (row["part"], row["term"], row["df"]) == (part, "arm", df)
    assert_allclose(row["statistic"], quadratic(fit, [name for name in fit.params.index if ":arm" in name]))


def test_dropout():
    data = DATA[(DATA["visit"] < 3) | (DATA["id"] % 4 > 0)]
    fit = fit_model("grade ~ 1", data, association="I", dropout=jc.Dropout("mar", "arm"), **KEYS)
    table = fit.wald_tests().set_index("term")
    assert set(table["part"]) == {"dropout"}
    for term in ("arm", "previous"):
        assert_allclose(
            table.loc[term, "statistic"], quadratic(fit, [n for n in fit.params.index if term in n])
        )


def test_few_clusters_give_f_tests():
    fit = jc.gee("y ~ C(visit) + dose", DATA[DATA["id"] < 20], covariance="mancl-derouen", **KEYS)
    table, df = fit.wald_tests(), fit.df["dose"]
    f = quadratic(fit, ["C(visit)[T.2]", "C(visit)[T.3]"]) / 2 * (df - 1) / df
    assert table["test"][0] == f"F(2, {df - 1:g})"
    assert_allclose(table["p_value"], [stats.f.sf(f, 2, df - 1), fit.pvalues["dose"]])


def test_constraints():
    fit = fit_model(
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
