"""The rules for input, through fit, stack and predict."""

import pickle
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import jointcat as jc

from support.visits import GRADES, fit, kinds, same, visits


@pytest.fixture
def data():
    return visits()


@pytest.mark.parametrize("association", ["independent", "M", "L"])
def test_row_order_changes_nothing_and_predictions_follow_it(data, association):
    data = data.drop(index=[2, 3, 7, 50])
    shuffled = data.sample(frac=1, random_state=1)
    a, b = (fit(d, "b ~ arm + age + visit", association=association) for d in (data, shuffled))
    same(a, b)
    assert b.predict().index.equals(shuffled.index)
    assert_allclose(b.predict(), a.predict().loc[shuffled.index], atol=1e-7)


@pytest.mark.parametrize(
    "rename",
    [
        lambda i: f"p{i}",
        lambda i: "0" * (i % 4) + str(i // 4 + 1),
        lambda i: 2**62 + i,
        lambda i: 10**30 + i,
        lambda i: i / 7,
        lambda i: pd.Timestamp("2020-01-01") + pd.Timedelta(days=i),
        lambda i: i if i % 2 else f"p{i}",
        lambda i: (i // 5, i % 5),
    ],
)
def test_ids_of_any_type(data, rename):
    renamed = fit(data.assign(id=[rename(i) for i in data["id"]]), "b ~ x", association="M")
    same(renamed, fit(data, "b ~ x", association="M"))


def test_many_text_ids_follow_the_same_rules():
    i = np.arange(12_000)
    data = pd.DataFrame({"id": [f"p{k // 2}" for k in i], "b": i % 3 % 2})
    assert fit(data.assign(id=data["id"].mask(i == 0, "p0 ")), "b ~ 1", unit=None).n_clusters == 6000
    for first, message in (("P0", "differ only by case"), ("NA", "is missing")):
        with pytest.raises(jc.DataError, match=message):
            fit(data.assign(id=data["id"].mask(i == 0, first)), "b ~ 1", unit=None)


def test_ids_that_may_have_merged_or_split_are_refused(data):
    ids = "p" + data["id"].astype(str)
    with pytest.raises(jc.DataError, match="'p0', 'P0'"):
        fit(data.assign(id=ids.mask(data.index == 0, "P0")))
    with pytest.raises(jc.DataError, match="rounded"):
        fit(data.assign(id=data["id"] + 1e17), unit=None)
    with pytest.raises(jc.DataError, match="'id' is missing at the rows 5"):
        fit(data.assign(id=ids.mask(data.index == 5)))
    assert fit(data.assign(id=data["id"].astype(object).mask(data.index == 0, " 0"))).n_clusters == 120


@pytest.mark.parametrize("association", ["M", "L"])
def test_an_empty_response_is_an_absent_row(data, association):
    gone = data.index.isin([1, 6, 8, 15, 21, 22, 23])
    empty = data.astype({"b": object})
    empty.loc[gone, "b"] = [np.nan, None, "", " ", "NA", "NaN", "."]
    a, b = (fit(d, "b ~ age + visit", association=association) for d in (empty, data[~gone]))
    same(a, b)
    assert a.to_dict()["left_out"] == {"a missing response": 7}


def test_a_gap_in_a_chain_sums_over_the_missing_response(data):
    result = fit(data.drop(index=1), "b ~ age + visit", association="M")
    profiles = result.profile_probabilities(data).to_numpy().reshape(-1, 2, 2, 2, 2)
    y = data["b"].to_numpy().reshape(-1, 4)
    likelihood = profiles[np.arange(len(y)), *y.T]
    likelihood[0] = profiles[0, y[0, 0], :, y[0, 2], y[0, 3]].sum()
    assert result.llf == pytest.approx(np.log(likelihood).sum())


def test_a_gap_whose_covariate_cannot_be_filled_is_refused(data):
    with pytest.raises(jc.DataError, match="'x' at id = 0, visit = 2"):
        fit(data.drop(index=1), "b ~ x", association="M")
    assert fit(data.assign(b=data["b"].mask(data.index == 1)), "b ~ x", association="M").nobs == 479


def test_a_missing_covariate_leaves_its_row_out(data):
    holed = data.assign(x=data["x"].mask(data.index < 3), arm=data["arm"].mask(data.index == 9, "."))
    result = fit(holed)
    same(result, fit(data.drop(index=[0, 1, 2, 9])))
    assert "4 rows with a missing covariate" in " ".join(str(result.summary()).split())
    assert np.flatnonzero(result.predict().isna().all(axis=1)).tolist() == [0, 1, 2, 9]


@pytest.mark.parametrize("dtype", [int, float, str, object, "category"])
def test_numbers_are_ordered_as_numbers(data, dtype):
    y = data["y"].map({0: 2, 1: 10, 2: 100})
    result = fit(data.assign(y=(y.astype(str) if dtype == "category" else y).astype(dtype)))
    assert [int(level) for level in result.levels] == [2, 10, 100]
    same(result, fit(data), names=False)


def test_text_levels_are_never_ordered_by_the_alphabet(data):
    text = data.assign(y=np.array(GRADES)[data["y"]])
    for frame in (text, text.astype({"y": "category"})):
        with pytest.raises(jc.DataError, match=r"no order.*'None'.*levels="):
            fit(frame)
    declared = fit(text, levels=GRADES)
    same(declared, fit(data), names=False)
    same(declared, fit(text.astype({"y": pd.CategoricalDtype(GRADES, ordered=True)})))
    assert "None < mild < bad" in str(declared.summary())
    assert fit(text, margins="nominal").nobs == 480
    with pytest.raises(jc.DataError, match="'bad', which is not among"):
        fit(text, levels=GRADES[:2])
    with pytest.raises(jc.ModelError, match="must be a list"):
        fit(text, levels=set(GRADES))
    with pytest.raises(jc.DataError, match="each level once"):
        fit(text, levels=[*GRADES, "MILD"])


@pytest.mark.parametrize(
    "pair",
    [
        ("no", "yes"),
        ("FALSE", "True"),
        ("Absent", "present"),
        ("N", "Y"),
        ("Unchecked", "Checked"),
        (False, True),
    ],
)
def test_two_known_levels_need_no_order(data, pair):
    result = fit(data.assign(b=np.array(pair)[data["b"]]), "b ~ x")
    same(result, fit(data, "b ~ x"))
    assert result.levels == list(pair)
    assert f"level {pair[1]} more likely" in str(result.summary())


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_category_called_na_is_a_level(data, library):
    def frame(label):
        region = np.array(["EU", label, "SA"])[data["id"] % 3]
        return library(data.assign(region=pd.Categorical(region)))

    result, expected = fit(frame("NA"), "b ~ region"), fit(frame("NB"), "b ~ region")
    same(result, expected, names=False)
    new = pd.DataFrame({"region": ["NA"]})
    assert_allclose(
        pickle.loads(pickle.dumps(result)).predict(new), expected.predict(new.replace("NA", "NB"))
    )
    ours, theirs = (r.marginal_probabilities("region").select_dtypes(float) for r in (result, expected))
    assert_allclose(ours, theirs)


def test_text_that_levels_names_is_not_missing(data):
    levels = ["NA", "mild", "bad"]
    text = data.assign(y=np.array(levels)[data["y"]])
    result = fit(text, levels=levels)
    same(result, fit(data), names=False)
    assert result.refit(result.simulate(rng=1)).nobs == 480
    wide = text.pivot(index="id", columns="visit", values="y").reset_index()
    for left in (wide, wide.astype({1: "category"}), wide.astype({1: "category", 2: "category"})):
        assert fit(jc.stack(left, {"y": [1, 2, 3, 4]}), "y ~ 1", unit="unit", levels=levels).nobs == 480
    with pytest.raises(jc.DataError, match=r"levels names 'NA'.*not_missing="):
        fit(text.assign(y=text["y"].mask(text["y"] == "NA")), levels=levels)


def test_proportions_are_levels_only_if_declared(data):
    shares = data.assign(y=data["y"] / 2)
    for frame in (shares, data.assign(y=data.index / 480)):
        with pytest.raises(jc.DataError, match=r'proportions.*"events ~ \.\.\.".*trials= \(--trials\)'):
            fit(frame)
    same(fit(shares, levels=[0, 0.5, 1]), fit(data), names=False)
    same(fit(data.assign(y=data["y"] * 0.75)), fit(data), names=False)


def test_carrying_is_offered_only_where_it_would_help(data):
    first = data["visit"] == 1
    once = data.assign(age=data["age"].where(first))
    assert "--carry age" in " ".join(fit(once, "b ~ age").notices)
    once["b"] = data["b"].mask(first)
    with pytest.raises(jc.DataError, match=r"No row has both.*--carry age.*groupby"):
        fit(once, "b ~ age")
    early = data["visit"] <= 2
    varying = data.assign(x=data["x"].where(early), b=data["b"].mask(early))
    apart = data.assign(x=data["x"].where(data["id"] < 9), b=data["b"].mask(data["id"] < 9))
    for frame in (varying, apart, varying.assign(age=once["age"])):
        with pytest.raises(jc.DataError, match="No row has both") as raised:
            fit(frame, "b ~ x + age")
        assert "carry" not in str(raised.value)


def test_a_stray_word_is_no_level_of_a_numeric_response(data):
    stray = data.assign(y=data["y"].astype(str).mask(data.index == 3, "n/a"))
    with pytest.raises(jc.DataError, match="numbers but also 'n/a'"):
        fit(stray, margins="nominal")


def test_labels_that_differ_by_case_or_spaces_are_one(data):
    clean = data.assign(y=np.array(GRADES)[data["y"]], visit="day " + data["visit"].astype(str))
    untidy = clean.copy()
    for name in ("y", "arm", "visit"):
        untidy.loc[::7, name] = " " + clean[name].str.upper().str.replace(" ", "") + "\xa0"
    for frame in (untidy, untidy[::-1], untidy.astype({"arm": "category"})):
        result = fit(frame, levels=GRADES)
        same(result, fit(clean, levels=GRADES))
        assert "merged-labels" in kinds(result)
    assert_allclose(result.predict(untidy.assign(arm=clean["arm"].str.title())), result.predict(clean))


def test_the_reference_level_ignores_row_order_and_case(data):
    data["arm"] = np.resize(["b", "B", "a", "A", "C", "C"], 480)
    for frame in (data, data[::-1]):
        assert list(fit(frame, "b ~ arm").params.index) == ["Intercept", "arm[T.B]", "arm[T.C]"]


def test_an_ordered_categorical_keeps_labels_that_differ_by_case(data):
    data["gene"] = pd.Categorical.from_codes(data["id"] % 3, ["aa", "Aa", "AA"], ordered=True)
    result = fit(data, "b ~ gene")
    assert_allclose(
        result.predict(data)[1], data.groupby("gene", observed=True)["b"].transform("mean"), atol=1e-6
    )


def test_a_declared_level_that_never_occurs(data):
    with pytest.warns(jc.DataWarning, match="level 5 of 'y' never occurs"):
        result = fit(data.assign(y=data["y"].map({0: 0, 1: 1, 2: 9})), levels=[0, 1, 5, 9])
    predicted = result.predict(data)
    assert list(predicted) == result.levels == [0, 1, 5, 9]
    assert (predicted[5] == 0).all()
    assert_allclose(predicted[[0, 1, 9]], fit(data).predict())


def test_a_cluster_and_unit_twice_shows_the_rows(data):
    restarted = data.assign(centre=data["id"] // 60, id=data["id"] % 60)
    with pytest.raises(jc.DataError, match=r"(?s)twice.*\n0 +0 +1\n.*\n240 +0 +1\n.*centre"):
        fit(restarted)
    same(fit(restarted, cluster=["centre", "id"], association="M"), fit(data, association="M"))


def test_a_chain_needs_units_in_order(data):
    names = ["start", "early", "middle", "end"]
    text = np.array(names)[data["visit"] - 1]
    with pytest.raises(jc.DataError, match="units in order"):
        fit(data.assign(visit=text), association="M")
    days = pd.Timestamp("2023-12-30") + pd.to_timedelta(data["visit"], "D")
    forms = [pd.Categorical(text, names, ordered=True), days, days.dt.date, days.dt.to_period("D")]
    forms += [days.dt.tz_localize("UTC"), days - days[0], (data["visit"] + 8).astype(str)]
    expected = fit(data.drop(index=1), "b ~ age", association="M")
    for unit in forms:
        frame = data.assign(visit=unit).drop(index=1).sample(frac=1, random_state=0)
        same(fit(frame, "b ~ age", association="M"), expected)


def test_units_that_differ_by_leading_zeros_do_not_merge(data):
    with pytest.raises(jc.DataError, match="'007', '7'"):
        fit(data.assign(visit=np.array(["007", "7", "8", "9"])[data["visit"] - 1]))


@pytest.mark.parametrize("terms", ["x + twice", "far + x", "x + far", "x + one"])
def test_a_collinear_column_is_dropped(data, terms):
    data = data.assign(twice=2 * data["x"] - 1, far=data["x"] + 1e9, one=0.1)
    with pytest.warns(jc.DataWarning, match=f"Aliased.*'{terms.split()[-1]}'"):
        result = fit(data, f"y ~ {terms}")
    assert result.llf == pytest.approx(fit(data, "y ~ x").llf)


def test_the_mean_of_an_empty_cell_is_marked(data):
    cell = (data["arm"] == "placebo") & (data["visit"] == 4)
    result = fit(data[~cell], "b ~ arm * C(visit)")
    assert "aliased" in kinds(result)
    with pytest.warns(jc.DataWarning, match="cannot estimate"):
        predicted = result.predict(data)[1]
    assert predicted.isna().equals(cell)
    assert_allclose(predicted[~cell], data.groupby(["arm", "visit"])["b"].transform("mean")[~cell], atol=1e-6)


def test_separation_a_constant_and_an_unseen_level_are_named(data):
    with pytest.warns(jc.ConvergenceWarning, match=r"Separation.*'sure'"):
        fit(data.assign(sure=data["b"] * (data["id"] < 20)), "b ~ sure")
    with pytest.raises(jc.DataError, match="'y' is constant"):
        fit(data.assign(y=1))
    result = fit(data, "y ~ arm + C(visit) + x")
    for change, message in [
        ({"arm": "new"}, "'arm'.*'new'"),
        ({"visit": 5}, "'visit'.*5"),
        ({"x": "a"}, "'x'.*'a'"),
    ]:
        with pytest.raises(jc.DataError, match=message):
            result.predict(data.assign(**change))


@pytest.mark.parametrize("terms", ["arm + x", "center(x) + scale(age)", "bs(x, df=5)", "poly(age, 2)"])
def test_weights_stand_for_repeated_clusters(data, terms):
    data["n"] = data["id"] % 4
    copies = pd.concat(data[data["n"] > k].assign(id=data["id"] + 1000 * k) for k in range(3))
    weighted, repeated = fit(data, f"y ~ {terms}", weights="n"), fit(copies, f"y ~ {terms}")
    same(weighted, repeated)
    assert weighted.bic == pytest.approx(repeated.bic)


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (np.arange(480), "'n' varies within the cluster id = 0"),
        (-1, "whole"),
        (0.5, r"survey=jointcat.Survey\(weights='n'\) \(--survey-weights n\)\.$"),
        (np.nan, "missing"),
        (0, "Every weight"),
        ("a", "'a'"),
    ],
)
def test_bad_weights_are_named(data, weight, message):
    with pytest.raises(jc.DataError, match=message):
        fit(data.assign(n=weight), weights="n")


def test_no_usable_row_names_the_cause(data):
    with pytest.raises(jc.DataError, match="no rows"):
        fit(data[:0])
    with pytest.raises(jc.DataError, match="'x' has no values"):
        fit(data.assign(x=np.nan))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x ~ 1", {}, "limit is 50. Group"),
        ("y ~ 1", {"levels": range(51)}, "limit is 50"),
        ("y ~ 1", {"cluster": "few"}, "limit is 10,000"),
        ("y ~ C(id)", {}, "limit is 1000"),
        ("y ~ C(p):C(q)", {}, "limit is 1000"),
        ("y ~ C(np.round(x, 4))", {}, "limit is 1000"),
        ("y ~ 1", {"unit": "visit", "association": "saturated"}, "limit"),
    ],
)
def test_a_limit_refuses_at_once(formula, options, message):
    rng, i = np.random.default_rng(0), np.arange(50_000)
    big = pd.DataFrame({"id": i // 25, "visit": i % 25, "few": i % 2, "p": i % 900, "q": i % 901})
    big = big.assign(y=rng.integers(3, size=len(i)), x=rng.normal(size=len(i)))
    start = time.process_time()
    with pytest.raises(jc.LimitError, match=message):
        fit(big, formula, **{"unit": None} | options)
    assert time.process_time() - start < 2


def test_too_many_profiles_to_list(data):
    with pytest.raises(jc.LimitError, match="profiles"):
        fit(data.assign(id=data.index // 24, visit=data.index % 24), "b ~ 1").profile_probabilities()
