"""Forecasts from earlier responses, rows beyond a spline's range, and raters' accuracy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointcat as jc

WHEEZE = jc.datasets.load("wheeze")


@pytest.mark.parametrize("association", ["gaussian", "M2", "NM", "saturated"])
def test_a_forecast_is_the_profiles_summed_over_the_future(association):
    fit = jc.fit("wheeze ~ age + smoking", WHEEZE, cluster="id", unit="age", association=association)
    child = WHEEZE.head(4).assign(wheeze=[1, None, 0, 1])
    table = fit.profile_probabilities(child).to_numpy().reshape(2, 2, 2, 2)
    sums = [table.sum((1, 2, 3)), table[1].sum((1, 2)), table[1].sum((0, 2)), table[1, :, 0].sum(0)]
    assert_allclose(fit.forecast_probabilities(child[::-1])[::-1], [p / p.sum() for p in sums], rtol=1e-6)


@pytest.mark.parametrize("association", ["gaussian-nested", "LM-odds"])
def test_the_fellow_eye_at_the_same_time_is_not_the_past(association):
    data = WHEEZE.assign(eye=WHEEZE["age"] % 2, day=(WHEEZE["age"] - 7) // 2 * 30)
    fit = jc.fit("wheeze ~ smoking", data, cluster="id", group="eye", time="day", association=association)
    person = data.head(4).assign(wheeze=[1, 0, 1, 1])
    p = fit.forecast_probabilities(person)[1]
    assert_allclose(p[:2], fit.predict(person)[1][:2], rtol=1e-5)
    assert_allclose(
        p[2:], [fit.any_probability(person[i : i + 1], given=person[:2]).item() for i in (2, 3)], 1e-5
    )


@pytest.fixture(scope="module")
def dosed():
    return WHEEZE[WHEEZE["id"] % 3 == 0].assign(dose=lambda d: np.random.default_rng(0).uniform(1, 2, len(d)))


@pytest.mark.parametrize(
    "term", ["bs(dose, df=3)", "bs(center(np.log(dose)), df=3)", "bs(`a dose`, df=3):smoking"]
)
def test_a_row_beyond_a_spline_is_nan_with_a_notice(dosed, term):
    new = dosed.head(4).assign(dose=[1.5, 3, None, 0.5])
    data, new = (frame.assign(**{"a dose": frame["dose"]}) for frame in (dosed, new))
    fit = jc.gee(f"wheeze ~ {term}", data, cluster="id")
    with pytest.warns(jc.DataWarning, match=f"rows {new.index[1]}, {new.index[3]} lie beyond"):
        p = fit.predict(new)
    assert p[1].isna().tolist() == [False, True, True, True] and p[:1].equals(fit.predict(new[:1]))
    assert fit.predict(new[1:2]).isna().all(axis=None) and fit.predict().notna().all(axis=None)


def test_a_spline_that_extrapolates_is_left_to(dosed):
    for term in ["cr(dose, df=3, constraints='center')", "bs(dose, df=3, extrapolation='clip')"]:
        fit = jc.gee(f"wheeze ~ {term}", dosed, cluster="id")
        assert fit.predict(pd.DataFrame({"dose": [3.0]})).notna().all(axis=None)


def test_only_the_cluster_of_that_row_is_lost_from_a_joint_prediction(dosed):
    unanswered = dosed.tail(1).assign(id=-1, dose=9.0, wheeze=np.nan)
    data = pd.concat([dosed, unanswered])
    fit = jc.fit("wheeze ~ bs(dose, df=3)", data, cluster="id", unit="age", association="LM-odds")
    new = dosed.head(8).assign(dose=[1.5, 1.5, 3, 1.5, *[1.5] * 4])
    for method in [
        "count_probabilities",
        "profile_probabilities",
        "class_membership",
        "conditional_probabilities",
    ]:
        whole, rest = getattr(fit, method)(new), getattr(fit, method)(new[4:])
        assert whole[: len(rest)].isna().all(axis=None) and whole[len(rest) :].equals(rest)
    late = new["age"] == 10
    assert fit.any_probability(new[late], given=new[~late]).isna().tolist() == [True, False]
    assert fit.forecast_probabilities(new)[1].isna().tolist() == [False, False, True, True, *[False] * 4]
    assert fit.predict()[1].isna().sum() == fit.conditional_probabilities()[1].isna().sum() == 1
    with pytest.raises(jc.DataError, match="Every new cluster"):
        fit.any_probability(new[:4])


def test_accuracy_is_that_of_the_standard_latent_class_model():
    wide = jc.datasets.load("pathologists")
    calls, count = wide[[*"ABCDEFG"]].to_numpy(float), wide["count"].to_numpy(float)
    ill = 0.1 + 0.8 * (calls.mean(1) > 0.5)
    for _ in range(500):  # Dawid and Skene's EM
        weights = np.stack([ill, 1 - ill]) * count
        p = weights @ calls / weights.sum(1, keepdims=True)
        joint = weights.sum(1, keepdims=True) * np.where(calls, p[:, None], 1 - p[:, None]).prod(2)
        ill = joint[0] / joint.sum(0)
    long, keys = (
        jc.stack(wide, {"y": [*"ABCDEFG"]}),
        {"cluster": "cluster", "unit": "unit", "weights": "count"},
    )
    table = jc.fit("y ~ unit", long, association=jc.Latent(kappa="unit"), **keys).accuracy()
    assert_allclose(table["estimate"], np.r_[p[0], 1 - p[1]], atol=1e-4)
    assert table.loc[("sensitivity", "A"), "lower"] == pytest.approx(
        0.025 ** (1 / weights[0].sum()), abs=1e-4
    )
    assert (table["lower"] < table["estimate"] - 0.03).all() and (table["estimate"] <= table["upper"]).all()


def test_two_raters_do_not_identify_their_accuracy():
    data = WHEEZE[WHEEZE["age"] < 9]
    fit = jc.fit("wheeze ~ C(age)", data, cluster="id", unit="age", association=jc.Latent(kappa="C(age)"))
    assert fit.accuracy()[["lower", "upper"]].isna().all(axis=None)
