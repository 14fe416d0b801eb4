"""`jc.transition`: against R, and against a list of every path."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import jointcat as jc
from jointcat.cli import jointcat
from jointcat.inference.profile import profile_intervals
from tests.support.states import FORMULA, KEYS, carried_forward, paths, short_trial

SHORT = "state ~ treated + x + day"


@pytest.fixture(scope="module")
def ward():
    return jc.datasets.load("ward")


@pytest.fixture(scope="module")
def fit(ward):
    return jc.transition(FORMULA, ward, absorbing=6, **KEYS)


@pytest.fixture(scope="module")
def short():
    data = short_trial()
    data = data[(data["patient"] > 3) | (data["day"] == 0)]  # some are never seen again
    return data, jc.transition(SHORT, data, absorbing=2, covariance="robust", **KEYS)


def test_the_ward_trial_matches_r(fit):
    """ordinal::clm with the forward recursion, and 300 bootstrap samples of patients."""
    assert fit.llf == pytest.approx(-5397.982, abs=1e-3)
    assert_allclose(fit.params[["treated", "day", "age"]], [-0.2883, -0.0191, 0.0114], atol=5e-5)
    last = [0.7003, 0.1437, 0.065, 0.0213, 0.0047, 0.0649, 0.8375, 0.0943, 0.0268, 0.006, 0.001, 0.0343]
    assert_allclose(fit.occupancy("treated").query("day == 28")["estimate"], last, atol=6e-5)
    days, gained = fit.time_in_state("treated", levels=1), fit.time_differences("treated", levels=[1])
    assert_allclose(days["estimate"], [11.9635, 15.6289], atol=1e-4)
    # A bootstrap error from 300 samples is itself uncertain by 4%.
    assert_allclose([*days["std_error"], *gained["std_error"]], [0.5317, 0.5601, 0.6846], rtol=0.08)


def test_rows_that_repeat_death_in_any_order_give_the_same_fit(ward, fit):
    other = jc.transition(FORMULA, carried_forward(ward).sample(frac=1, random_state=0), **KEYS)
    assert other.absorbing == [6]
    assert_allclose(other.tidy()[["estimate", "std_error"]], fit.tidy()[["estimate", "std_error"]], rtol=1e-5)


def test_missed_visits_and_errors_agree_with_a_list_of_every_path(short):
    data, fit = short
    people = [
        (own.iloc[0], own["day"].to_numpy()[1:], own["state"].to_numpy()[1:])
        for _, own in data.groupby("patient")
    ]
    people = [(first["state"], first["treated"], first["x"], days, states) for first, days, states in people]

    def each(params):
        """By patient: the log-likelihood, and the days in state 0 if treated."""
        rows = []
        for first, treated, x, days, states in people:
            (courses, chance), if_treated = paths(params, first, treated, x), paths(params, first, 1, x)[1]
            seen = (courses[:, days - 1] == states).all(1)
            rows.append([np.log(chance[seen].sum()), if_treated @ (courses == 0).sum(1)])
        return np.array(rows)

    at, steps = each(fit.params), 1e-5 * np.eye(len(fit.params))
    slopes = np.array([(each(fit.params + h) - each(fit.params - h)) / 2e-5 for h in steps])
    assert fit.llf == pytest.approx(at[:, 0].sum(), abs=1e-8)
    assert_allclose(slopes[:, :, 0].sum(1), 0, atol=1e-3)

    bread = jc.transition(SHORT, data, absorbing=2, covariance="model", **KEYS).cov_params().to_numpy()
    influence = slopes[:, :, 1].mean(1) @ bread @ slopes[:, :, 0] + (at[:, 1] - at[:, 1].mean()) / len(at)
    found = fit.time_in_state("treated", levels=0).iloc[1]
    assert_allclose(
        [found["estimate"], found["std_error"]], [at[:, 1].mean(), np.linalg.norm(influence)], rtol=1e-4
    )


@pytest.mark.parametrize("options", [{"margins": "nominal"}, {"thresholds": "treated"}])
def test_frequencies_are_copies_and_blank_rows_are_missed_visits(short, options):
    data = short[0]
    twice = pd.concat([data, data.assign(patient=data["patient"] + 100)])
    every = pd.MultiIndex.from_product([range(60), range(5)], names=["patient", "day"])
    blanks = data.set_index(["patient", "day"]).reindex(every).reset_index().assign(n=2)
    a = jc.transition(SHORT, twice, absorbing=2, **options, **KEYS).occupancy("treated")
    b = jc.transition(SHORT, blanks, absorbing=2, weights="n", **options, **KEYS).occupancy("treated")
    assert_allclose(a[["estimate", "lower"]], b[["estimate", "lower"]], rtol=1e-4)
    assert_allclose(a.groupby(["treated", "day"])["estimate"].sum(), 1)


def test_the_previous_state_is_a_factor_unless_a_term_says_otherwise(ward):
    week = ward.query("day <= 5")
    assert jc.transition("state ~ I(previous)", week, absorbing=6, **KEYS).n_params == 5 + 1
    with pytest.warns(jc.JointcatWarning):  # the factor holds the number, so one of its columns is aliased
        free = jc.transition("state ~ 1", week, absorbing=6, thresholds="I(previous)", **KEYS)
    assert free.formula == "state ~ 1 + C(previous)"
    with pytest.raises(jc.ModelError, match=r"C\(previous\)"):
        jc.transition("state ~ previous + I(previous):day", week, absorbing=6, **KEYS)


def test_one_event_with_a_rate_for_each_day_gives_the_life_table(ward):
    dead = ward.assign(state=(ward["state"] == 6) * 1).query("day <= 3")
    found = jc.transition("state ~ C(day)", dead, absorbing=1, **KEYS).occupancy(levels=1)
    assert_allclose(found["estimate"], dead.groupby("day")["state"].sum().cumsum()[1:] / 400, atol=1e-6)


def test_draws_stop_at_death_and_follow_the_occupancy(short):
    data, _ = short
    fit = jc.transition(SHORT, data.assign(n=100), absorbing=2, weights="n", **KEYS)
    drawn = fit.simulate(rng=0)
    assert not (drawn.groupby("patient")["state"].shift() == 2).any()
    assert (drawn["state"] == 2).sum() / 6000 == pytest.approx(
        fit.occupancy(levels=2)["estimate"][3], abs=0.02
    )
    assert_allclose(fit.refit(drawn).params, fit.params, atol=0.15)


def test_the_check_passes_sparse_steps_and_finds_a_lasting_risk(fit):
    assert fit.check().regression["p_value"].min() > 0.05
    rng, (patient, day) = np.random.default_rng(0), np.indices((150, 8)).reshape(2, -1)
    state = 1 * (2 * rng.normal(size=150)[patient] + rng.logistic(size=len(day)) > 0)
    frail = pd.DataFrame({"patient": patient, "day": day, "state": state})
    assert jc.transition("state ~ day", frail, **KEYS).check().p_value < 1e-4


def test_one_step_is_marked_and_the_plot_stacks_to_one(short):
    fit = short[1]
    assert fit.risk_differences("treated")["note"].str.contains("one step").all()
    bands = [band.get_data() for band in fit.plot_occupancy("treated").patches]
    assert_allclose(
        [band.values - band.baseline for band in bands[3:]],
        np.reshape(fit.occupancy("treated")["estimate"][12:], (4, 3)).T,
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d, {"absorbing": 5}, "patient = 1, day = 6"),
        (lambda d: d, {"absorbing": 9}, "has 9"),
        (lambda d: d.assign(day=d["day"] + d["patient"] / 1000), {}, "scheduled visit"),
        (lambda d: d.assign(age=d["age"] + d["day"]).drop(3), {}, "'age' at patient = 1, day = 3"),
        (lambda d: d.assign(previous=d["age"]), {"thresholds": "previous"}, "Rename it"),
        (lambda d: d.query("day == 0"), {}, "no transition"),
    ],
)
def test_bad_input_names_its_cause(ward, change, options, message):
    with pytest.raises(jc.DataError, match=message):
        jc.transition(FORMULA, change(ward), **options, **KEYS)


def test_the_command_gives_the_days_gained():
    words = [
        "transition",
        "ward",
        FORMULA,
        "--cluster=patient",
        "--unit=day",
        "--absorbing=6",
        "--by=treated",
        "--json",
    ]
    found = json.loads(CliRunner().invoke(jointcat, words).stdout)
    assert found["time_differences"][0]["estimate"] == pytest.approx(15.6289 - 11.9635, abs=2e-4)


def test_crude_effects_and_subgroups_are_those_of_the_models_written_out(short):
    data, options = short[0].assign(high=lambda d: d["x"] > 0), {"absorbing": 2, **KEYS}
    fit = jc.transition(SHORT, data, **options)
    crude = jc.table(fit, crude=True).to_frame().query("model == 'Crude'")
    for name in ("treated", "x"):
        alone = jc.transition(f"state ~ {name}", data, **options).odds_ratios().loc[name]
        found = crude[crude["covariate"].str.lower() == name].dropna(subset="lower")
        assert_allclose(found[["estimate", "lower", "upper"]].iloc[0], alone.iloc[:3], rtol=1e-5)
    table = fit.subgroups("treated", "high").table
    crossed = jc.transition("state ~ C(high) / treated + x + day", data, **options).odds_ratios()
    assert_allclose(table[["estimate", "lower", "upper"]], crossed.filter(like=":", axis=0), rtol=1e-4)
    assert table[["total", "reference_total"]].to_numpy().sum() == fit.nobs


def test_a_saved_fit_gives_its_steps_and_asks_for_the_data_for_occupancy(short, tmp_path):
    data, fit = short
    fit.save(tmp_path / "fit.json")
    loaded, new = jc.load(tmp_path / "fit.json"), data.head(2).assign(previous=[0, 1])
    assert (loaded.summary(), loaded.absorbing, loaded.aic) == (fit.summary(), [2], fit.aic)
    assert_allclose(loaded.predict(new), fit.predict(new))
    with pytest.raises(jc.DataError, match="Occupancy and time in a state need the data"):
        loaded.time_differences("treated")
    assert loaded.refit(data).occupancy("treated").equals(fit.occupancy("treated"))


def test_a_marginal_fit_draws_nothing_where_a_level_is_absorbing(ward):
    weeks = carried_forward(ward).query("day % 4 == 0")
    weeks = weeks[(weeks["day"] < 28) | (weeks["patient"] % 5 > 0)]
    dead = weeks.assign(state=1 * (weeks["state"] > 2) + (weeks["state"] == 6))
    fit = jc.fit("state ~ treated", dead, association="I", **KEYS)
    posterior = jc.bayes("state ~ treated", dead, association="I", draws=50, tune=50, chains=2, rng=0, **KEYS)
    for draw in (
        fit.impute,
        lambda: fit.impute(level=1),
        lambda: fit.tipping_point("treated"),
        posterior.check,
    ):
        with pytest.raises(jc.ModelError, match="Nobody leaves state = 2"):
            draw()


def test_the_penalty_is_that_of_the_steps_as_rows_and_its_profile_sums_over_missed_visits(short):
    data = short[0].assign(rare=lambda d: 1 * (d.groupby("patient")["state"].transform("max") == 0))
    formula, options = "state ~ treated + rare", {"penalty": "firth", "cluster": "patient"}
    whole = data[data["day"] == data.groupby("patient").cumcount()]
    steps = whole.assign(previous=whole.groupby("patient")["state"].shift()).query("previous < 2")
    found = jc.transition(formula, whole, absorbing=2, unit="day", **options)
    by_hand = jc.fit(f"{formula} + previous", steps, association="I", **options)
    assert_allclose([found.params, found.bse], [by_hand.params, by_hand.bse], rtol=1e-3)
    assert -10 < found.params["rare"] < 0

    fit = jc.transition(formula, data, absorbing=2, unit="day", covariance="model", **options)
    assert fit.converged and -10 < fit.params["rare"] < 0
    record = fit._record
    assert "missed-visits" in record.model.association.code
    assert_allclose(fit.conf_int().loc["rare"], profile_intervals(record, "rare", 0.05).iloc[0], atol=2e-3)


def test_other_errors_need_no_new_fit_and_say_what_they_assume(short):
    data, robust = short
    trusting = jc.transition(SHORT, data, absorbing=2, covariance="model", **KEYS)
    assert_allclose(robust.with_covariance("model").bse, trusting.bse)
    assert trusting.bic == pytest.approx(-2 * trusting.llf + trusting.n_params * np.log(trusting.n_clusters))
    for text in (trusting.summary(), jc.table(trusting).summary()):
        assert "hold only if the responses are independent given the previous state" in " ".join(text.split())
