"""Frames, dtypes and formulas that must give the same fit."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import jointcat as jc

from support.visits import GRADES, fit, kinds, same, visits


@pytest.fixture
def data():
    return visits()


@pytest.fixture
def holed(data):
    """Every kind of column with a missing value, and ids that floats cannot tell apart."""
    data = data.assign(y=np.array(GRADES)[data["y"]], smoker=data["id"] % 3 == 0, id=data["id"] + 2**60)
    data = data.convert_dtypes()
    data.loc[0, ["id", "y"]] = pd.NA
    for row, name in enumerate(["y", "arm", "x", "age", "smoker"], 1):
        data.loc[4 * row, name] = pd.NA
    return data


def enum(frame):
    return pl.from_pandas(frame).cast({"y": pl.Enum(GRADES), "arm": pl.Categorical})


def ordered(frame):
    return frame.astype({"y": pd.CategoricalDtype(GRADES, ordered=True)})


FRAMES = {
    "nullable": ordered,
    "objects": lambda d: ordered(d.astype(object)),
    "arrow dtypes": lambda d: pa.table(ordered(d)).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow table": lambda d: pa.table(ordered(d)),
    "polars": enum,
    "polars reversed": lambda d: enum(d[::-1]),
    "lazy polars": lambda d: enum(d).lazy(),
    "polars NaN": lambda d: enum(d).with_columns(pl.col("x").fill_null(float("nan"))),
    "polars decimals": lambda d: enum(d).cast({"age": pl.Decimal(6, 1)}),
    "repeated index": lambda d: ordered(d).set_axis(np.arange(len(d)) % 3),
    "two-level index": lambda d: ordered(d).set_index(["id", "visit"], drop=False),
    "capitals": lambda d: ordered(d).rename(columns=lambda name: f" {name.upper()}"),
    "other columns": lambda d: pd.concat([ordered(d), d[["x", "x"]].set_axis([0, 0], axis=1)], axis=1),
}


@pytest.mark.parametrize("form", FRAMES)
def test_any_frame_gives_the_same_fit_and_predictions(holed, form):
    formula = "y ~ arm + x + center(age) + smoker"
    plain = pd.DataFrame(holed.dropna().to_dict("list"))
    expected = fit(plain, formula, levels=GRADES)
    frame = FRAMES[form](holed)
    result = fit(frame, formula)
    same(result, expected)
    for predicted in (result.predict(), expected.predict(frame)):
        assert not isinstance(frame, pd.DataFrame) or predicted.index.equals(frame.index)
        assert_allclose(np.sort(predicted["mild"]), np.sort(expected.predict(holed)["mild"]), rtol=1e-6)
        assert predicted["mild"].isna().sum() == 4


def test_a_fit_and_its_data_do_not_change_each_other(data):
    before = data.copy()
    result = fit(data)
    predicted = result.predict()
    pd.testing.assert_frame_equal(data, before)
    data.loc[:, "x"] = 0.0
    pd.testing.assert_frame_equal(result.predict(), predicted)


def test_a_boolean_response_with_nulls_keeps_its_labels(data):
    b = (data["b"] == 1).astype("boolean").mask(data.index == 0)
    for frame in (data.assign(b=b), pl.from_pandas(data.assign(b=b))):
        assert [repr(level) for level in fit(frame, "b ~ x").levels] == ["False", "True"]


@pytest.mark.parametrize(
    "terms",
    [
        "center(x) * arm",
        "bs(x, df=4)",
        "np.log(age) + I(x**2)",
        "C(arm, Treatment('placebo')) + C(visit, Sum)",
        "C(visit, levels=[3, 1, 2, 4])",
        "C(age // 30) + I(arm == 'active')",
        "0 + arm + standardize(age)",
        "Q('age') + np.where(x > 0, x, 0)",
    ],
)
def test_a_formula_agrees_with_statsmodels(data, terms):
    reference = smf.logit(f"b ~ {terms}", data).fit(disp=0)
    result = fit(data, f"b ~ {terms}")
    assert result.llf == pytest.approx(reference.llf)
    assert_allclose(np.sort(result.params), np.sort(reference.params), atol=1e-5)
    # A few rows, so that centres, knots and levels must come from the fit.
    assert_allclose(result.predict(data[5:7])[1], reference.predict()[5:7], atol=1e-6)


def test_poly_spans_the_powers(data):
    new = pd.DataFrame({"age": [30, 41.5]})
    assert_allclose(
        fit(data, "y ~ poly(age, 2)").predict(new), fit(data, "y ~ age + I(age**2)").predict(new), atol=1e-6
    )


@pytest.mark.parametrize("name", ["dose (mg)", "dose.mg", "center", "Diff", "größe", "a~b", "2nd", "{x}"])
@pytest.mark.parametrize("term", ["`{}`", "scale(`{}` * 2)"])
def test_any_column_name_can_be_a_covariate(data, name, term):
    renamed = data.rename(columns={"x": name, "y": "Pain grade (0-2)"})
    result = fit(renamed, f"`pain grade (0-2)` ~ {term.format(name)}")
    assert_allclose(result.predict(renamed[:3]), fit(data, "y ~ x").predict(data[:3]), atol=1e-6)


def test_a_column_called_center(data):
    data["center"] = data["id"] % 3
    assert len(fit(data, "b ~ C(center)").params) == 3
    with pytest.raises(jc.ModelError, match="'center' another meaning"):
        fit(data, "b ~ C(center) + center(x)")


def test_text_from_a_file_is_never_evaluated(data, tmp_path):
    mark = tmp_path / "evaluated"
    code = f"open({str(mark)!r}, 'w')"
    labels = np.array([code, "{" + code + "}", "x.__class__", "{0.x}", "1/0"])
    data = data.assign(arm=labels[data["id"] % 5], y=labels[data["y"]], visit=labels[data["visit"]])
    data.assign(**{code: data["x"], "np": 1, "C": 1}).to_csv(tmp_path / "a.csv", index=False)
    frame = jc.read(tmp_path / "a.csv")
    for terms in ("arm", "C(arm)"):
        result = fit(
            frame,
            f"y ~ {terms} + np.log(age) + `{code}`",
            levels=labels[:3],
        )
        assert len([name for name in result.params.index if name.startswith(terms + "[")]) == 4
        assert result.predict(frame).notna().all(axis=None)
    assert code in result.params
    assert len(jc.stack(frame, {"v": [code, "age"]})) == 960
    assert not mark.exists()


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int64", "float32", "Int8", "Sparse[int]", "int8[pyarrow]"]
)
def test_narrow_numbers_do_not_overflow(data, dtype):
    formula = "b ~ age:visit + I(age**10 / 1e18) + np.log(age)"
    same(fit(data.astype({"age": dtype, "visit": dtype}), formula), fit(data.astype({"age": float}), formula))


def test_booleans_add_up_and_combine(data):
    data = data.assign(old=data["age"] > 50, late=data["visit"] > 2)
    made = data.assign(n=1 * data["old"] + data["late"], both=data["old"] & data["late"])
    same(fit(data, "b ~ I(old + late)"), fit(made, "b ~ n"), names=False)
    same(fit(data, "b ~ I(old & late)"), fit(made, "b ~ C(both)"), names=False)


@pytest.mark.parametrize(("scale", "origin"), [(1e-12, 0), (1e12, 0), (1, 1.7e9), (1e-3, 2024), (-1e6, 1e12)])
@pytest.mark.parametrize("terms", ["arm + x", "0 + arm + x", "arm * x"])
def test_a_covariates_scale_and_origin_do_not_matter(data, scale, origin, terms):
    moved = data.assign(x=origin + scale * data["x"])
    a, b = fit(moved, f"b ~ {terms}"), fit(data, f"b ~ {terms}")
    assert a.llf == pytest.approx(b.llf)
    assert_allclose([a.params["x"] * scale, a.bse["x"] * abs(scale)], [b.params["x"], b.bse["x"]], rtol=1e-4)
    assert_allclose(a.predict(moved), b.predict(data), atol=1e-5)


@pytest.mark.parametrize("response", ["y", "b"])
def test_an_offset_is_a_coefficient_of_one(data, response):
    data["known"] = 0.5 * data["x"]
    plain, moved = fit(data, f"{response} ~ x"), fit(data, f"{response} ~ x", offset="known")
    assert moved.params["x"] == pytest.approx(plain.params["x"] - 0.5, abs=1e-6)
    assert_allclose(moved.predict(data[:9]), plain.predict(data[:9]), atol=1e-6)


def test_a_response_can_be_an_expression(data):
    holed = data.assign(y=data["y"].mask(data.index < 3)).set_axis(data.index[::-1])
    same(fit(holed, "I(y > 0) ~ x"), fit(data[3:].assign(b=data["y"] > 0), "b ~ x"))


def test_numbers_as_text_or_decimals(data):
    expected = fit(data, "b ~ x + age")
    same(fit(data.astype({"x": str}), "b ~ x + age"), expected)
    same(fit(data.assign(x=data["x"].map(Decimal)), "b ~ x + age"), expected)
    same(fit(data.astype({"age": str}), "b ~ x + I(age.astype(float))"), expected, names=False)
    assert "text-numbers" in kinds(fit(data.astype({"visit": str}), "b ~ visit"))


def stray(data, word):
    return data["visit"].astype(str).mask(data.index == 0, word)


@pytest.mark.parametrize(
    ("formula", "values", "message"),
    [
        ("b ~ v", lambda d: stray(d, "n/a"), "numbers but also 'n/a'"),
        ("b ~ I(v == 1)", lambda d: stray(d, "n/a"), "numbers but also 'n/a'"),
        ("I(v == 1) ~ x", lambda d: stray(d, "n/a"), "numbers but also 'n/a'"),
        ("b ~ v + I(later)", lambda d: stray(d, "n/a"), "numbers but also 'n/a'"),
        ("b ~ v", lambda d: stray(d, "01"), "stored as text"),
        ("b ~ v", lambda d: d["age"].astype(str), "stored as text"),
        ("b ~ v", lambda d: d["age"].astype(str) + " kg", "plain numbers"),
        ("b ~ np.log(v)", lambda d: d["arm"], "plain numbers"),
        ("b ~ v", lambda d: d["arm"].mask(d.index == 0, "active."), "both 'active', 'active.'"),
        ("b ~ v", lambda d: pd.to_datetime(d["visit"], unit="D"), "dates"),
        ("b ~ v", lambda d: pd.to_datetime(d["visit"], unit="D").dt.date, "dates"),
        ("b ~ v", lambda d: pd.to_datetime(d["visit"], unit="D").astype(str), "dates"),
        ("b ~ v", lambda d: d["x"].mask(d.index == 0, np.inf), "'v' is inf"),
        ("b ~ np.log(v)", lambda d: d["visit"] - 1, r"'np.log\(v\)' is -inf where {'v': 0"),
        ("b ~ C(v)", lambda d: d["arm"].mask(d.index < 9, "__other__"), "'__other__'.*Rename"),
        ("b ~ v", lambda d: [[1]] * len(d), "one value in each cell"),
    ],
)
def test_a_covariate_in_doubt_is_refused(data, formula, values, message):
    with pytest.raises(jc.DataError, match=message):
        fit(data.assign(v=values(data), later=data["x"][1:]), formula)


def test_dates_can_be_a_factor(data):
    days = pd.to_datetime(data["visit"], unit="D")
    for values in (days, days.dt.date):
        result = fit(data.assign(day=values), "b ~ C(day)")
        assert_allclose(result.predict(), fit(data, "b ~ C(visit)").predict(), atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y", "response ~ terms"),
        ("y ~ ", "response ~ terms"),
        ("y ~ x +", "Cannot use"),
        ("y ~ pain grade", "backticks"),
        ("y ~ C(class)", "`class`"),
        ("y ~ .", "List the terms"),
        ("y ~ x + (1 | id)", "cluster="),
        ("y ~ Y", "cannot also be a covariate"),
        ("y ~ sqrt(age)", "sqrt"),
        ("y ~ C(arm, Treatment('other'))", "other"),
        ("y ~ C(visit, levels=[1, 2])", "outside"),
        ("y ~ x + offset(age)", "offset="),
        ("y ~ I(x - x.mean())", "depends on the other rows"),
        ("y ~ I(age > np.median(age))", "depends on the other rows"),
        ("y ~ I(x / x.std())", "depends on the other rows"),
    ],
)
def test_a_bad_formula_is_named(data, formula, message):
    with pytest.raises(jc.ModelError, match=message):
        fit(data, formula)


def test_what_is_no_frame_or_no_column_is_named(data):
    with pytest.raises(jc.DataError, match=r"jointcat.read"):
        fit("visits.csv")
    with pytest.raises(jc.DataError, match="reset_index"):
        fit(data.set_index("id"))
    with pytest.raises(jc.DataError, match="Several columns could be the covariate 'x'"):
        fit(pd.concat([data, data["x"]], axis=1))
