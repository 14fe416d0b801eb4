from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

import jointcat as jc

fit_model = partial(jc.fit, covariance="model")
KEYS = {"cluster": "id", "unit": "t", "association": "odds-ratio"}


@cache
def trial(f=2):
    frame = pd.DataFrame({"id": np.repeat(range(3000), 3), "t": np.tile(range(3), 3000)})
    params = {"Intercept": -0.5} if f == 2 else {"0|1": 0, "1|2": 1}
    params |= {"t": 0.3, "odds_ratio": 4, "dropout:Intercept": -2}
    for tag in [""] if f == 2 else ["[1]", "[2]"]:
        params |= {f"dropout:previous{tag}": 0.3, f"dropout:current{tag}": 1.5}
    return jc.simulate("y ~ t", frame, params=params, levels=range(f), dropout="mnar", rng=0, **KEYS)


@cache
def sensitivity():
    return fit_model("y ~ t", trial(), dropout="mar", **KEYS).dropout_sensitivity([1.5, -1, 0])


def test_zero_is_mar_and_the_true_value_removes_the_bias():
    slope = sensitivity().table.query("term == 't'").set_index("current")
    ignoring = fit_model("y ~ t", trial(), **KEYS)
    assert slope.loc[0, "estimate"] == pytest.approx(ignoring.params["t"], abs=1e-5)
    assert slope.loc[0, "std_error"] == pytest.approx(ignoring.bse["t"], rel=1e-3)
    assert slope.loc[0, "upper"] < slope.loc[1.5, "lower"] < 0.3 < slope.loc[1.5, "upper"]
    assert slope["estimate"].is_monotonic_increasing and slope.index.tolist() == [-1, 0, 1.5]


def test_an_mnar_fit_keeps_its_other_constraints_and_scores_weight_the_levels():
    constraints = ["odds_ratio = 4", "dropout:current[1] = dropout:current[2]"]
    fit = fit_model("y ~ t", trial(3), dropout="mnar", constraints=constraints, **KEYS)
    params = fit.dropout_sensitivity([0.5], scores=[1, 2]).fits[0.5].params
    assert params[["odds_ratio", "dropout:current[1]", "dropout:current[2]"]].tolist() == pytest.approx(
        [4, 0.5, 1]
    )


def test_the_plot_and_the_summary_show_the_table():
    slope = sensitivity().table.query("term == 't'")
    line = sensitivity().plot_estimates().lines[0]
    np.testing.assert_array_equal(line.get_xydata(), slope[["current", "estimate"]])
    assert f"{slope['estimate'].iloc[0]:.4f}" in sensitivity().summary()
    with pytest.raises(jc.ModelError, match="no parameter 'time'"):
        sensitivity().plot_estimates("time")


def test_bad_requests_are_refused():
    with pytest.raises(jc.ModelError, match="dropout='mar'"):
        fit_model("y ~ t", trial(), **KEYS).dropout_sensitivity()
    fit = sensitivity().fits[0]
    for values in ([], [np.nan], "ab", 1):
        with pytest.raises(jc.ModelError, match="finite numbers"):
            fit.dropout_sensitivity(values)
    with pytest.raises(jc.ModelError, match="scores needs 1"):
        fit.dropout_sensitivity(scores=[1, 2])
