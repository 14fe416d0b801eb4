"""`jc.power` against reference values, published formulas, enumeration, and the analysis that it prints."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import special, stats

import jointcat as jc
from jointcat.cli import jointcat
from jointcat.planning.simulation import workers

pytestmark = pytest.mark.filterwarnings("ignore::jointcat.JointcatWarning")

PARALLEL, CROSSOVER, WEDGE = ["0", "1"], ["01", "10"], ["01111", "00111", "00011", "00001"]
GRADES = [0.4, 0.3, 0.2, 0.1]
CLINICS = jc.Design(PARALLEL, 50, 0.05)
# From reference/studies.json: the noncentral t on clusters - 2, 1,000 analyses, and the scores' correlation.
REFERENCE = [
    (CLINICS, 0.2, {"treated": 0.12, "clusters": 30}, 0.624, 0.646, 0.0986),
    (jc.Design(PARALLEL, 2, 0.6), GRADES, {"odds_ratio": 0.55, "clusters": 200}, 0.709, 0.709, 0.6903),
    (jc.Design(CROSSOVER, 1, 0.5), 0.4, {"odds_ratio": 0.5, "clusters": 70}, 0.716, 0.735, 0.711),
    (jc.Design(WEDGE, 20, (0.05, 0.04)), 0.3, {"odds_ratio": 0.55, "clusters": 12}, 0.588, 0.598, 0.0858),
    (jc.Design(PARALLEL, 30, 0.05), 0.4, {"odds_ratio": 0.35, "clusters": 10}, 0.631, 0.619, 0.0801),
]
VARIED = [
    (jc.Design(PARALLEL), GRADES, None),
    (jc.Design(PARALLEL, 1.6, 0.5, dropout=0.2, allocation=(1, 2)), 0.3, None),
    (jc.Design(PARALLEL, 8, 0.2, cv=0.9), GRADES, None),
    (jc.Design(["0000", "0111"], icc=0.5, decay=0.8, dropout=0.3), GRADES, None),
    (jc.Design(["011", "001"], 5, 0.2, decay=0.7, cv=0.5), 0.3, "independence"),
    (jc.Design(["011", "001"], 3, (0.2, 0.1, 0.5), attrition=0.5), 0.3, "exchangeable"),
    (jc.Design(["011", "001", "000"], 4, (0.2, 0.1, 0.5), cv=0.6, dropout=0.2, attrition=0.4), GRADES, None),
]


def analysed(plan, data):
    return eval(plan.call, {"jc": jc, "data": data})


@pytest.mark.parametrize(("design", "control", "given", "formula", "simulated", "latent"), REFERENCE)
def test_reference(design, control, given, formula, simulated, latent):
    plan = jc.power(design, control, **given)
    df = plan.clusters - 2
    plain = stats.nct.sf(stats.t.isf(0.025, df), df, -np.log(plan.odds_ratio) / plan.std_error)
    assert plain == pytest.approx(formula, abs=6e-4)
    assert plan.latent_correlation == pytest.approx(latent, abs=6e-5)
    assert plan.power == pytest.approx(simulated, abs=0.03)
    assert plan.power == pytest.approx(formula, abs=0.02)


def test_the_fellow_eye_power_is_that_of_its_analysis():
    # 10,000 trials from seed 77 gave 0.7318, with an error of 0.0044. The plain noncentral t gives 0.716.
    design, control, given, *_ = REFERENCE[2]
    assert jc.power(design, control, **given).power == pytest.approx(0.7318, abs=0.009)


def test_a_forgotten_size_and_a_test_of_the_wrong_side_are_said():
    plan = jc.power(jc.Design(PARALLEL, icc=0.05), 0.4, odds_ratio=0.4, margin=0.8, clusters=600)
    assert [notice.kind for notice in plan.notices] == ["unused-icc", "wrong-side"]
    assert not jc.power(CLINICS, 0.4, odds_ratio=0.4, margin=0.8, clusters=30, direction="lower").notices


def test_an_icc_given_the_previous_state_is_no_pilot():
    pilot = jc.transition("wheeze ~ 1", jc.datasets.load("wheeze"), cluster="id", unit="age")
    with pytest.raises(jc.ModelError, match="given the previous state"):
        jc.Design(PARALLEL, 4, pilot)


def test_long_simulations_use_workers_unless_joblib_is_configured():
    assert workers(999) is None
    assert workers(2000) == min(joblib.cpu_count(), 4)
    with joblib.parallel_config(n_jobs=1):
        assert workers(2000) is None


def test_a_wedge_needs_the_nested_structure():
    design, control, given, *_ = REFERENCE[3]
    assert 'group="period", working="nested"' in jc.power(design, control, **given).call
    assert jc.power(design, control, **given, working="independence").power == pytest.approx(0.411, abs=0.02)


@pytest.mark.parametrize("size", [1, 2, 50, 1e6])
@pytest.mark.parametrize("cv", [0, 0.7])
def test_the_design_effect_is_kishs_and_eldridges(size, cv):
    cv *= size > 2
    design = jc.Design(PARALLEL, size, 0.05, cv=cv)
    plan = jc.power(design, 0.2, odds_ratio=1, clusters=400, working="independence")
    assert plan.design_effect == pytest.approx(1 + ((1 + cv**2) * size - 1) * 0.05, rel=1e-3 if cv else 1e-7)
    assert plan.power == pytest.approx(0.05)


def test_the_variance_of_a_wedge_is_hussey_and_hughess():
    plan = jc.power(jc.Design(WEDGE, 20, 0.05), 0.3, odds_ratio=1, clusters=12)
    x = np.repeat([[int(mark) for mark in sequence] for sequence in WEDGE], 3, axis=0)
    (n, t), u, w, v = x.shape, x.sum(), (x.sum(0) ** 2).sum(), (x.sum(1) ** 2).sum()
    error, tau = 0.95 / 20, 0.05
    variance = (
        n * error * (error + t * tau) / ((n * u - w) * error + (u**2 + n * t * u - t * w - n * v) * tau)
    )
    assert plan.std_error**2 == pytest.approx(variance / (0.3 * 0.7))


def test_one_response_to_a_cluster_is_near_whitehead():
    plan = jc.power(jc.Design(PARALLEL), GRADES, odds_ratio=0.7, power=0.9)
    mean = (plan.control + plan.treated) / 2
    whitehead = 12 * (1.96 + 1.2816) ** 2 / np.log(0.7) ** 2 / (1 - (mean**3).sum())
    assert plan.clusters == pytest.approx(whitehead, rel=0.01)


@pytest.mark.parametrize(
    ("control", "treated", "sizes"),
    [(0.1, 0.02, (200, 200)), (0.1, 0.005, (200, 200)), (0.03, 0.15, (100, 200)), (0.25, 0.08, (160, 80))],
)
def test_scarce_events_against_every_possible_trial(control, treated, sizes):
    (m, n), a, b = sizes, np.arange(1, sizes[0])[:, None], np.arange(1, sizes[1])
    v, w = m / a / (m - a), n / b / (n - b)
    df = (v + w) ** 2 / (v**2 / (m - 1) + w**2 / (n - 1))
    statistic = (special.logit(b / n) - special.logit(a / m)) / np.sqrt(v * m / (m - 1) + w * n / (n - 1))
    rejects = special.stdtr(df, -np.abs(statistic)) < 0.025
    exact = (stats.binom.pmf(a, m, control) * stats.binom.pmf(b, n, treated) * rejects).sum()
    plan = jc.power(jc.Design(PARALLEL, allocation=sizes), control, treated=treated, clusters=m + n)
    assert plan.power == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize(("design", "control", "working"), VARIED)
@pytest.mark.parametrize("clusters", [9, 60])
def test_a_simulated_trial_is_analysed_by_the_printed_call(design, control, working, clusters):
    plan = jc.power(design, control, odds_ratio=0.7, clusters=clusters, working=working)
    question, sequence = plan._question, np.repeat(range(len(design.sequences)), plan.allocation)
    counts = question.responses.draw(np.log(0.7), sequence, np.random.default_rng(3))
    fit = analysed(plan, plan.trial(3))
    expected = [table["treated"] for table in (fit.params, fit.bse, fit.df)]
    assert question.analysis.estimate(counts, sequence) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("design", "control", "working"), VARIED)
def test_a_vast_trial_has_the_planned_effect_and_error(design, control, working):
    trend = 0.8 if design.periods > 1 else 1
    plan = jc.power(design, control, odds_ratio=0.5, clusters=12_000, working=working, trend=trend)
    question, sequence = plan._question, np.repeat(range(len(design.sequences)), plan.allocation)
    counts = question.responses.draw(np.log(0.5), sequence, np.random.default_rng(0))
    estimate, error, df = question.analysis.estimate(counts, sequence)
    assert estimate == pytest.approx(np.log(0.5), abs=3.5 * error)
    assert error == pytest.approx(plan.std_error, rel=0.025)
    assert df == pytest.approx(plan.df, rel=0.05)
    assert counts.sum() == pytest.approx(plan.responses, rel=0.02)


def test_trials_have_the_stated_iccs_and_trend():
    design = jc.Design(["000", "111"], 2, (0.4, 0.2, 0.5), decay=0.5)
    data = jc.power(design, GRADES, odds_ratio=1, clusters=30_000).trial(0)
    ranks = stats.rankdata(data["y"]).reshape(-1, 3, 2)
    totals = np.cov(ranks.sum(2).T) / ranks.var()
    assert totals[0] == pytest.approx([2 * 1.4, 2 * 0.7, 2 * 0.35], abs=0.05)
    data = jc.power(jc.Design(["000", "111"], icc=0.1), 0.5, odds_ratio=1, clusters=30_000, trend=2).trial(0)
    assert data.groupby("period")["y"].mean().tolist() == pytest.approx([1 / 2, 2 / 3, 4 / 5], abs=0.01)


@pytest.mark.parametrize(("design", "control", "working"), VARIED)
def test_the_three_questions_agree(design, control, working):
    def ask(**given):
        return jc.power(design, control, working=working, **given)

    plan = ask(odds_ratio=0.6, power=0.85)
    block = sum(design.allocation or [1] * len(design.sequences))
    assert plan.clusters % block == 0
    assert ask(odds_ratio=0.6, clusters=plan.clusters - block).power < 0.85 <= plan.power
    assert ask(clusters=plan.clusters, power=plan.power).odds_ratio == pytest.approx(0.6, rel=1e-5)
    higher = ask(clusters=plan.clusters, power=0.85, direction="higher")
    assert higher.odds_ratio > 1 and higher.power == pytest.approx(0.85, abs=1e-5)


def test_sides_and_margins():
    def ask(**given):
        return jc.power(CLINICS, 0.2, clusters=40, **given)

    assert ask(odds_ratio=0.6, sides=1, alpha=0.025).power == pytest.approx(
        ask(odds_ratio=0.6).power, abs=1e-4
    )
    assert ask(odds_ratio=0.6, sides=1, direction="higher").power < 1e-3
    no_worse = ask(odds_ratio=1, margin=12 / 7)
    shift = np.log(12 / 7) / np.sqrt(4 * (1 + 49 * 0.05) / (2000 * 0.16))
    assert no_worse.power == pytest.approx(stats.nct.sf(stats.t.isf(0.025, 38), 38, shift))
    assert ask(treated=0.2, risk_margin=0.1).power == pytest.approx(no_worse.power)
    assert ask(odds_ratio=1.5, margin=1.5).power == pytest.approx(0.025)
    assert "below the margin of 1.71, which is 30%" in no_worse.protocol


def test_simulate_counts_rejections_and_failures():
    plan = jc.power(CLINICS, 0.2, odds_ratio=1, margin=1.8, clusters=30)
    trials = plan.simulate(100, rng=0, under_null=50)
    assert trials.power == pytest.approx(plan.power, abs=3 * trials.power_se)
    assert trials.power_se == pytest.approx(np.sqrt(trials.power * (1 - trials.power) / 100))
    assert trials.type_one_error < 0.1 and trials.formula_power == plan.power and trials.n_failed == 0

    rare = jc.power(jc.Design(PARALLEL), 0.3, treated=0.01, clusters=60)
    with pytest.warns(jc.ReplicateWarning):
        trials = rare.simulate(20, rng=0, under_null=1)
    assert 8 < trials.n_failed <= 20 * (1 - trials.power) + 1e-9
    assert {notice.kind for notice in trials.notices} == {"few-events", "failed-fits"}
    assert f"{trials.n_failed} failed" in trials.summary()


def test_the_curve_and_the_table_of_iccs():
    design = jc.Design(WEDGE, 20, (0.05, 0.04, 0.42))
    plan = jc.power(design, 0.3, odds_ratio=0.55, power=0.9)
    curve = plan.curve().set_index("clusters")["power"]
    assert curve[plan.clusters] == pytest.approx(plan.power) and curve.is_monotonic_increasing
    assert plan.curve([plan.clusters])["power"].item() == pytest.approx(plan.power)
    assert plan.plot().lines[0].get_ydata() == pytest.approx(curve.to_numpy())
    assert plan.icc_table().iloc[2].tolist() == pytest.approx([plan.power, plan.design_effect, plan.clusters])
    doubled = jc.power(jc.Design(WEDGE, 20, (0.1, 0.08, 0.44)), 0.3, odds_ratio=0.55, clusters=plan.clusters)
    assert plan.icc_table([0.1])["power"].item() == pytest.approx(doubled.power)


def test_a_pilot_gives_the_probabilities_and_the_icc():
    data = jc.power(jc.Design(PARALLEL, 2, 0.6), GRADES, odds_ratio=1, clusters=3000).trial(0)
    pilot = jc.gee("y ~ 1", data, cluster="cluster")
    plan = jc.power(jc.Design(PARALLEL, 2, pilot), pilot, odds_ratio=0.6, power=0.8)
    assert plan.control == pytest.approx(data["y"].value_counts(normalize=True).sort_index().to_numpy())
    assert plan.design.icc == pytest.approx(0.6, abs=0.03) and not plan.notices
    both_arms = jc.gee("y ~ treated", data, cluster="cluster")
    assert jc.power(CLINICS, both_arms, odds_ratio=0.6, power=0.8).notices[0].kind == "pilot-averaged"
    opposed = pd.DataFrame({"id": np.repeat(range(20), 2), "y": [0, 1] * 18 + [0, 0, 1, 1]})
    with pytest.raises(jc.ModelError, match="pilot's ICC is -"):
        jc.Design(PARALLEL, 2, jc.gee("y ~ 1", opposed, cluster="id"))


@pytest.mark.parametrize(
    ("sequences", "layout", "cause"),
    [
        (WEDGE, {"size": 20, "icc": (0.04, 0.05)}, "between periods .* above the ICC within"),
        (WEDGE, {"size": 20, "icc": (0.1, 0.05, 0.01)}, "less alike"),
        (WEDGE, {"size": 20, "icc": (0.5, 0.05, 0.9)}, "too alike"),
        (WEDGE, {"size": 20, "icc": (0.05, 0.05), "decay": 0.5}, "distant ones"),
        (WEDGE, {"size": 20}, "give their correlation"),
        (WEDGE, {"icc": 0.1, "dropout": (0.2, 0.1)}, "each of the 5"),
        (PARALLEL, {"size": 20, "icc": 5}, "below 1"),
        (PARALLEL, {"size": 20, "icc": (0.05, 0.04)}, "one period"),
        (PARALLEL, {"size": float("nan"), "icc": 0.1}, "size must"),
        (PARALLEL, {"cv": 0.5}, "cannot vary"),
        (PARALLEL, {"dropout": 10}, "10% is 0.1"),
        (PARALLEL, {"allocation": (1, 1.5)}, "whole number"),
        (PARALLEL, {"allocation": (1, 2, 3)}, "each of the 2"),
        (["01"], {"icc": 0.1}, "no period compares"),
        (["0", "11"], {"icc": 0.1}, "same number of periods"),
        ([0, 1], {}, "must be strings"),
    ],
)
def test_an_impossible_design_names_its_cause(sequences, layout, cause):
    with pytest.raises(jc.ModelError, match=cause):
        jc.power(jc.Design(sequences, **layout), 0.3, odds_ratio=0.5, power=0.8)


@pytest.mark.parametrize(
    ("control", "given", "cause"),
    [
        (0.2, {"treated": 0.2, "power": 0.8}, "No number of clusters .* null hypothesis"),
        (0.2, {"odds_ratio": 2, "margin": 1.5, "power": 0.8}, "No number of clusters .* below 1.5"),
        (0.2, {"odds_ratio": 1 + 1e-7, "power": 0.8}, "too near"),
        (0.02, {"clusters": 8, "power": 0.9}, "No odds ratio below 1 .* the most is 0"),
        (0.2, {"odds_ratio": 0.5, "clusters": 2}, "too few"),
        (0.2, {"odds_ratio": 0.5, "clusters": 1}, "sequence empty"),
        (0.2, {"odds_ratio": 0.5}, "Give two"),
        (0.2, {"odds_ratio": 0.5, "treated": 0.1, "power": 0.8}, "not both"),
        (0.2, {"odds_ratio": 0.5, "power": 80}, "80% is 0.8"),
        (0.2, {"odds_ratio": 0.5, "power": 0.8, "trend": 0.9}, "only one"),
        (0.2, {"odds_ratio": 0.5, "power": 0.8, "working": "nested"}, "several periods"),
        (0.2, {"odds_ratio": 1, "power": 0.8, "risk_margin": -0.3}, r"control \+ risk_margin"),
        (20, {"odds_ratio": 0.5, "power": 0.8}, "20% is 0.2"),
        ([0.2, 0.12], {"odds_ratio": 0.5, "power": 0.8}, "add to 1"),
        (GRADES, {"treated": 0.1, "power": 0.8}, "give odds_ratio"),
    ],
)
def test_an_impossible_question_names_its_cause(control, given, cause):
    with pytest.raises(jc.JointcatError, match=cause):
        jc.power(CLINICS, control, **given)


def test_the_command_gives_what_the_function_does():
    words = (
        "power 011 001 --size 9 --icc .1,.05 --allocation 1,2 --dropout .1 --control .5,.3,.2 --odds-ratio .5"
    )
    extras = "--power .8 --curve --icc-table --simulate 3 --seed 1 --json"
    printed = json.loads(CliRunner().invoke(jointcat, f"{words} {extras}", catch_exceptions=False).stdout)
    design = jc.Design(["011", "001"], 9, (0.1, 0.05), allocation=(1, 2), dropout=0.1)
    expected = jc.power(design, [0.5, 0.3, 0.2], odds_ratio=0.5, power=0.8).simulate(3, rng=1).to_dict()
    assert {name: printed[name] for name in expected} == expected
    assert printed.keys() - expected.keys() == {"curve", "sensitivity"}
    assert CliRunner().invoke(jointcat, f"{words} --power .8 --icc high").exit_code == 2
