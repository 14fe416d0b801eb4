"""The model fitted is the model written."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointcat as jc
from jointcat.data.design import build

from support.visits import fit, same, visits


@pytest.fixture(scope="module")
def data():
    return visits()


@pytest.mark.parametrize(
    ("terms", "spelling"),
    [
        ("age + age**2", "I(age**2)"),
        ("age + age^3", "I(age**3)"),
        ("arm * np.log(age)**2", "I(np.log(age)**2)"),
        ("age + age:age", "I(age**2)"),
        ("age * x * age", "I(age**2)"),
        ("age - x", "I(age - x)"),
        ("-x", "I(-x)"),
        ("age + I(age^2)", "I(age**2)"),
        ("C(visit^2)", "C(visit**2)"),
        ("2:x", "I(2 * x)"),
        ("arm + x:0.5", "I(x * 0.5)"),
        ("age / 10", "I(age / 10)"),
        ("x + 1/age", "I(1 / age)"),
        ("1/(x + age)", "I(1 / (x + age))"),
        ("log(age, 2)", "I(log(age) / log(2))"),
        ("np.maximum(x, age, visit)", "np.maximum.reduce([x, age, visit])"),
        ("x + factor(visit)", "x + C(visit)"),
        ("as.factor(visit):sqrt(age)", "C(visit):np.sqrt(age)"),
        ("ifelse(arm != 'sqrt()', x, 1)", "np.where(arm != 'sqrt()', x, 1)"),
        ("pmin(age, 60)", "np.minimum(age, 60)"),
        ("relevel(factor(arm), ref = 'placebo')", "C(arm, Treatment('placebo'))"),
        ("relevel(as.factor(visit), 2)", "C(visit, Treatment(2))"),
        ("ns(age, 3)", "cr(age, df=3, constraints='center')"),
        ("cut(age, c(0, 40, 99))", "C(np.digitize(age, [40, 60]))"),
        ("as.numeric(visit)", "I(visit.astype(float))"),
    ],
)
def test_a_term_that_would_be_lost_or_is_rs_gets_a_spelling_that_works(data, terms, spelling):
    with pytest.raises(jc.ModelError, match=re.escape(spelling)):
        fit(data, f"b ~ {terms}")
    assert len(fit(data, f"b ~ {spelling}").params) > 1


@pytest.mark.parametrize(
    ("terms", "plain"),
    [
        ("(age + x)**2", "age + x + age:x"),
        ("age * x - age:x", "age + x"),
        ("x - 1", "0 + x"),
        ("I((x > 0) ^ (age > 50))", "I((x > 0) != (age > 50))"),
        ("np.max([x, age / 90], axis=0)", "np.maximum(x, age / 90)"),
        ("I(arm.str.len())", "I(6 + (arm == 'placebo'))"),
        ("bs(age, knots=[np.median(age)])", "bs(age, df=4)"),
    ],
)
def test_sound_uses_of_those_operators_stay(data, terms, plain):
    same(fit(data, f"b ~ {terms}"), fit(data, f"b ~ {plain}"), names=False)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("b ~ x + (1|id)", "cluster='id' (--cluster id)."),
        ("b ~ (1 | id/eye) + x", "cluster='id' and group='eye' (--cluster id --group eye)"),
        ("b ~ x + (1|id) + (1|id:eye)", "cluster='id' and group='eye'"),
        ("b ~ x + (1|centre:id)", "cluster=['centre', 'id']"),
        ("b ~ x + (1 + x | id)", "gaussian-slope"),
        ("b ~ x | id", "cluster="),
        ("b ~ x + (1|id)", "jc.mixed"),
        ("b ~ x + (log(age) || id)", "jc.mixed"),
        ("b ~ x | id", "jc.mixed"),
        ("cbind(y, 1 - y) ~ x", 'write "y ~ x".'),
        ("y ~ . - id", "List the terms"),
        ("cbind(events, failures) ~ x", '"events ~ x" and give trials= (--trials)'),
        ("cbind(events, n - events) ~ x", "\"events ~ x\" and give trials='n' (--trials n)"),
        ("events | trials(n) ~ x", "--trials n"),
        ("events / n ~ x", "--trials n"),
        ("ordered(y) ~ x", "'y ~ x'"),
        ("b ~ I(visit %in% c(1, 2))", "[1, 2]"),
    ],
)
def test_other_packages_syntax_names_the_arguments(data, formula, advice):
    with pytest.raises(jc.JointcatError, match=re.escape(advice)):
        fit(data, formula)


NAMES = ["1", "0", "2", ".", "µg/m²", "µg", "class", "e", "a:b", "patient's age", "a\\b", "a b"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("term", ["{} * arm + log(age)", "center({}) + a_b"])
def test_a_name_changes_nothing(data, name, term):
    data = data.assign(a_b=data["age"])
    renamed = data.rename(columns={"x": name})
    result, expected = fit(renamed, "b ~ " + term.format(f"`{name}`")), fit(data, "b ~ " + term.format("x"))
    same(result, expected, names=False)
    assert_allclose(result.predict(renamed[:2]), expected.predict(data[:2]), atol=1e-7)
    assert_allclose(result.wald_tests()["statistic"], expected.wald_tests()["statistic"], rtol=1e-4)
    assert "_column_" not in result.summary()


def test_the_names_of_coefficients(data):
    renamed = data.rename(columns={"x": "1", "arm": "study arm", "age": "µg/m²"})
    assert list(fit(renamed, "b ~ `1` + `study arm`:center(`µg/m²`) + `study arm`").params.index) == [
        "Intercept",
        "Q('1')",
        "study arm[T.placebo]",
        "study arm[active]:center(`µg/m²`)",
        "study arm[placebo]:center(`µg/m²`)",
    ]


def test_a_name_that_could_be_a_constant_is_not_matched_loosely(data):
    data = data.assign(baseline=data["x"])
    for terms in ("I(age - BASELINE)", "np.minimum(age, Baseline)", "baseline + I(age > BASE_LINE)"):
        with pytest.raises(jc.DataError, match=r"the column 'baseline' is meant.*Python's variables"):
            fit(data, f"b ~ {terms}")
    same(fit(data, "b ~ AGE + center(BASELINE)"), fit(data, "b ~ age + center(x)"), names=False)


@pytest.mark.parametrize(
    "term",
    [
        "np.minimum(v, np.quantile(v, .75))",
        "np.minimum(v, v.quantile(.999))",
        "np.clip(v, 0, np.nanpercentile(v, 60))",
        "np.minimum(v, v.describe()['75%'])",
        "center(v / v.max())",
        "C(v > v.median())",
        "I(v.rank())",
    ],
)
def test_a_term_that_mixes_rows_is_refused_whatever_the_ties(data, term):
    with pytest.raises(jc.ModelError, match="depends on the other rows"):
        fit(data.assign(v=np.resize([40, 60, 50, 60, 60, 60, 70, 30], 480)), f"b ~ {term}")


@pytest.mark.parametrize("terms", ["center(x)", "poly(x, 3) + arm", "scale(x):arm", "bs(x, df=4)"])
def test_seeded_results_ignore_the_order_of_rows(data, terms):
    def draws(rows):
        result = fit(rows, f"b ~ {terms}")
        return result.bootstrap(3, rng=1).draws

    pd.testing.assert_frame_equal(draws(data), draws(data.sample(frac=1, random_state=2)), rtol=1e-4)


@pytest.mark.parametrize("terms", ["C(site) * arm + flag", "C(site > 2) + np.log(dose) + arm", "arm * dose"])
def test_many_rows_give_the_columns_that_a_few_of_them_do(terms):
    rng, n = np.random.default_rng(0), 6000
    frame = pd.DataFrame(
        {
            "site": np.arange(n) % 5,
            "arm": np.where(np.arange(n) < 100, "a", rng.choice(["a", "b", "c"], n)),
            "flag": np.arange(n) > 200,
            "dose": rng.integers(1, 4, n) / 2,
        }
    )
    (many, raw), (few, part) = (build([terms], rows, None) for rows in (frame, frame[:1000]))
    assert many.all_names == few.all_names
    np.testing.assert_array_equal(raw[:1000], part)
