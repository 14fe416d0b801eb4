"""Who was seen, and the other units' covariates: no default gives a confident wrong answer."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import jointcat as jc
from benchmarks import traps
from benchmarks.traps import TRAPS

from support import shared

VISITS = {"cluster": "id", "unit": "visit"}
WEIGHTED = [
    "Arms leave for opposite reasons",
    "Leaving after events",
    "Nominal, the middle level leaves",
    "Both outer levels leave",
    "Leaving that differs by visit",
    "Both eyes leave together",
]


def study(name, n=1500):
    return TRAPS[name], TRAPS[name].draw(n, np.random.default_rng(0))


def kinds(result):
    return {notice.kind for notice in result.notices}


def errors_away(fit, truth):
    return abs(fit.params[truth.term] - truth.effect) / fit.bse[truth.term]


@pytest.mark.parametrize("name", WEIGHTED)
def test_gee_weights_for_dropout_and_an_unweighted_fit_is_marked(name):
    truth, data = study(name)
    fit = jc.gee(truth.formula, data, **truth.options)
    assert errors_away(fit, truth) < 3 and kinds(fit) == {"weighted"}
    assert "Weighted GEE" in fit.summary() and "inverse probability" in " ".join(str(jc.table(fit)).split())
    with pytest.warns(jc.DistortedMarginsWarning, match="foretell who leaves"):
        plain = jc.gee(truth.formula, data, dropout="mcar", **truth.options)
    independent = jc.fit(truth.formula, data, association="I", **truth.options)
    assert_allclose(plain.params, independent.params, atol=1e-5)
    for biased in (plain, independent):
        assert "(do not report)" in str(jc.table(biased))
        for table in (biased.tidy(), biased.odds_ratios(), biased.marginal_probabilities("visit")):
            assert table["note"].str.startswith("do not report").all()


@pytest.mark.parametrize("name", [WEIGHTED[0], WEIGHTED[2], "Recall after events"])
def test_analyze_keeps_the_likelihood_under_selection(name):
    truth, data = study(name, 600)
    analysis = jc.analyze(
        truth.formula, data, associations=["I", "L-odds", "M-odds", "gaussian"], **truth.options
    )
    assert analysis.best.association != "I" and errors_away(analysis.best, truth) < 3
    assert "unsettled" not in set(analysis.trust)


def test_independence_alone_gives_no_findings_under_selection():
    truth, data = study(WEIGHTED[1])
    analysis = jc.analyze(truth.formula, data, associations="I", **truth.options)
    assert set(analysis.trust) == {"unsettled"} and "There are no findings" in analysis.findings[0]


def test_an_association_that_misfits_leaves_what_selection_moves_unsettled():
    truth, data = study("Recall after events")
    analysis = jc.analyze(truth.formula, data, associations="odds-ratio", **truth.options)
    assert analysis.trust.to_dict() == {"years": "unsettled", "treated": "sound"}


def test_with_no_order_both_estimates_are_given():
    truth, data = study("Leaving after events, no order given")
    analysis = jc.analyze(truth.formula, data, associations=["I", "gaussian"], **truth.options)
    assert analysis.trust.to_dict() == {"visit": "unsettled", "treated": "sound"}
    own, second = analysis.findings[:2]
    assert "is unsettled" in own and f"{np.exp(analysis.best.params['visit']):.2f}" in own
    assert f"{np.exp(analysis.gee.params['visit']):.2f}" in second
    assert any("unit=" in notice for notice in analysis.notices if notice.kind == "unsettled")


def test_a_covariate_that_rises_is_a_clock_even_where_every_visit_was_seen():
    truth, data = study("Recall after events")
    assert "distorted-margins" in kinds(jc.gee(truth.formula, data, **VISITS))


def test_the_verdict_does_not_depend_on_the_order_of_nominal_levels_or_of_rows():
    truth, data = study(WEIGHTED[2], 300)
    fits = [
        jc.gee(truth.formula, rows, levels=levels, **truth.options)
        for rows, levels in ((data, [0, 1, 2]), (data.sample(frac=1, random_state=0), [1, 0, 2]))
    ]
    assert_allclose(fits[0].predict(data)[[0, 1, 2]], fits[1].predict(data)[[0, 1, 2]], atol=1e-5)


@pytest.mark.parametrize("name", ["Leaving by arm alone", "Sizes by chance, no order"])
def test_studies_with_no_trap_are_rarely_marked(name):
    truth = TRAPS[name]
    studies = [truth.draw(200, np.random.default_rng(seed)) for seed in range(30)]
    assert sum(bool(jc.gee(truth.formula, data, **truth.options).notices) for data in studies) <= 2


def test_previous_in_the_model_of_leaving_is_a_logistic_interaction():
    _, data = study(WEIGHTED[0], 400)
    rows = data.assign(leaves=1 * (data["visit"] == data.groupby("id")["visit"].transform("max")))
    peer = smf.logit("leaves ~ C(visit) + y * treated", rows[rows["visit"] < 4]).fit(disp=0)
    leaving = jc.Dropout("mar", covariates="C(visit) + previous * treated")
    default = jc.gee("y ~ visit * treated", data, **VISITS).dropout_params
    fit = jc.fit("y ~ visit", data, association="gaussian", dropout=leaving, **VISITS)
    for params in (default, fit.params):
        own = params[["dropout:previous:Intercept", "dropout:previous:treated", "dropout:C(visit)[T.2]"]]
        assert_allclose(own, peer.params[["y", "y:treated", "C(visit)[T.2]"]], atol=1e-4)
    assert {"previous", "previous:treated"} <= set(fit.wald_tests()["term"])


def test_leaving_by_groups_counts_the_fellow_eye_and_can_be_simulated():
    truth, data = study(WEIGHTED[5], 400)
    fellow = data.groupby(["id", "visit"])["y"].transform("sum") - data["y"]
    rows = data.assign(
        fellow=fellow, leaves=1 * (data["visit"] == data.groupby("id")["visit"].transform("max"))
    )
    peer = smf.logit("leaves ~ y * fellow", rows[rows["visit"] < 3]).fit(disp=0)
    fit = jc.fit("y ~ 1", data, association="gaussian-nested", dropout="mar", **truth.options)
    assert_allclose(fit.params.filter(like="dropout:"), peer.params, atol=1e-4)
    assert fit.simulate(rng=0)["y"].count() == pytest.approx(len(data), rel=0.08)


def test_a_dropout_model_does_not_change_the_verdict():
    nails = shared.data("toenail.csv")
    nails["base"] = nails["id"].map(nails[nails["visit"] == 1].set_index("id")["y"])
    for dropout in (None, "mar"):
        fit = jc.fit(
            "y ~ treatment * C(visit) + base", nails, association="odds-ratio", dropout=dropout, **VISITS
        )
        assert not fit.notices


def test_the_fellow_eye_pulls_every_association_and_the_named_formula_mends_it():
    eyes = jc.stack(shared.data("wesdr_baseline.csv"), {"grade": ["rerl", "lerl"], "oedema": ["rme", "lme"]})
    keys = {"cluster": "cluster", "levels": ["None", "Mild", "Moderate", "Proliferative"]}
    formula, mended = "grade ~ oedema + diab", "grade ~ oedema + diab + cluster_mean(oedema)"
    plain = jc.gee(formula, eyes, **keys)
    for fit in (
        jc.fit(formula, eyes, association="odds-ratio", **keys),
        jc.fit(formula, eyes, association="gaussian", **keys),
        jc.gee(formula, eyes, working="exchangeable", **keys),
    ):
        assert any(mended in notice for notice in fit.notices if notice.kind == "distorted-margins")
    assert not jc.fit(mended, eyes, association="gaussian", **keys).notices
    assert_allclose(jc.analyze(formula, eyes, **keys).best.params, plain.params, atol=1e-5)


def test_both_effects_are_named():
    truth, data = study("The cluster's mean predicts")
    analysis = jc.analyze("y ~ x", data, cluster="id", associations=["I", "gaussian"])
    by_hand = jc.gee("y ~ x + m", data.assign(m=data.groupby("id")["x"].transform("mean")), cluster="id")
    within, between = np.exp(by_hand.params[["x", "m"]].cumsum())
    said = " ".join(analysis.findings)
    assert f"is {within:.3g} (" in said and f"and {between:.3g} (" in said
    assert analysis.best.association == "I" and errors_away(analysis.best, truth) < 3


def test_a_cluster_mean_is_a_column_of_the_data_and_of_new_rows():
    data = study("The cluster's mean predicts", 100)[1].assign(
        kind=lambda d: np.where(d["x"] > 0, "a b", "c")
    )
    data["m"] = (data["kind"] == "c").groupby(data["id"]).transform("mean")
    fit = jc.gee("y ~ kind + cluster_mean(kind == 'c')", data, cluster="id")
    by_hand = jc.gee("y ~ kind + m", data, cluster="id")
    assert_allclose(fit.predict(data[:8]), by_hand.predict(data[:8]))
    with pytest.raises(jc.DataError, match="needs the cluster column"):
        fit.predict(data[["kind"]])
    with pytest.raises(jc.DataError, match="holds labels"):
        jc.gee("y ~ cluster_mean(kind)", data, cluster="id")


@pytest.mark.parametrize("code", ["L", "M"])
def test_fit_and_analyze_judge_a_flattened_slope_alike(code):
    data = traps.strong_covariate(150, np.random.default_rng(0)).assign(x=lambda d: d["x"] > 0)
    assert "distorted-margins" in kinds(jc.fit("y ~ x", data, association=code, **VISITS))
    assert "distorted" in jc.analyze("y ~ x", data, associations=code, **VISITS).table["reason"].iloc[-1]


def test_two_centres_as_clusters_get_the_mend():
    data = traps.alike(200, 1, np.random.default_rng(0)).assign(centre=lambda d: d["id"] // 100)
    with pytest.warns(jc.DataWarning, match=r"1 degrees of freedom.*add C\(centre\)"):
        jc.gee("y ~ treated", data, cluster="centre")
    assert "few-degrees" not in kinds(jc.gee("y ~ treated + C(centre)", data, cluster="id"))


def test_a_far_cluster_under_a_chain_is_not_separation():
    data = traps.strong_covariate(100, np.random.default_rng(0))
    data.loc[data["id"] == 0, ["x", "y"]] = 40, 0
    assert "separation" not in kinds(jc.fit("y ~ x", data, association="M", **VISITS))


def test_copies_of_the_rows_move_no_limit_under_separation():
    eyes = jc.stack(shared.data("wesdr_baseline.csv"), {"grade": ["rerl", "lerl"], "oedema": ["rme", "lme"]})
    eyes["y"] = eyes["grade"] != "None"
    fits = [
        jc.fit("y ~ oedema + diab", pd.concat([eyes] * k), cluster="cluster", association="I") for k in (1, 5)
    ]
    once, five = (fit.profile_intervals("oedema").iloc[0] for fit in fits)
    assert_allclose(once, five, rtol=1e-3)
    assert 0 < once["lower"] < fits[0].with_covariance("model").profile_intervals("oedema")["lower"].iloc[0]
    assert fits[0].odds_ratios().loc["oedema", "odds_ratio"] == np.inf


def test_a_correlation_that_does_not_fade_leaves_ar1_its_root():
    truth = TRAPS["Series of 80"]
    for seed in range(4):
        fit = jc.gee(truth.formula, truth.draw(250, np.random.default_rng(seed)), working="ar1", **VISITS)
        assert fit.converged and errors_away(fit, truth) < 3


def test_a_survey_with_few_treated_psus_has_the_interval_of_the_small_sample_correction():
    truth, data = study("4 treated PSUs of 40", 40)
    plain, survey = (jc.gee(truth.formula, data, cluster="id", survey=s) for s in (None, jc.Survey("w")))
    assert_allclose(*(np.diff(fit.conf_int().loc["treated"]) for fit in (plain, survey)), rtol=0.05)
    assert survey.with_covariance("robust").df["treated"] == 39


@pytest.mark.parametrize("named", [True, False])
def test_mirror_joints_fail_the_check_under_any_labels(named):
    data = traps.mirror_joints(200, np.random.default_rng(0))
    label = (lambda k: f"{'LR'[k // 14]}{k % 14}") if named else int
    fit = jc.fit("y ~ 1", data.assign(visit=data["visit"].map(label)), association="gaussian", **VISITS)
    (notice,) = (notice for notice in fit.check(0).notices if notice.kind == "association-misfit")
    assert (
        sum(f"'{label(k)}' with '{label(k + 14)}'" in notice for k in range(14)) == 6 and "group=" in notice
    )


def test_gaussian_ar1_follows_the_times():
    rng, data = np.random.default_rng(0), traps.trial(3000, 3)
    gap = rng.choice([0.5, 1, 4], (3000, 3))
    z = rng.normal(size=(3000, 3))
    for k in (1, 2):
        z[:, k] = 0.7 ** gap[:, k] * z[:, k - 1] + np.sqrt(1 - 0.49 ** gap[:, k]) * z[:, k]
    data = data.assign(t=gap.cumsum(1).ravel(), y=z.ravel() > 0)
    fit = jc.fit("y ~ 1", data, cluster="id", time="t", association="gaussian-ar1")
    assert fit.params["rho"] == pytest.approx(0.7, abs=3 * fit.bse["rho"]) and fit.bse["rho"] < 0.02
    assert "time-unused" in kinds(jc.fit("y ~ 1", data, time="t", association="M", **VISITS))


def left_when(chance, visits=4, n=1500):
    """No effects, and a risk of one half."""
    rng = np.random.default_rng(0)
    data = traps.alike(n, visits, rng).assign(site=lambda rows: rows["id"] % 6)
    return traps.leaving(data, chance(data), rng)


def test_leaving_for_a_reason_that_changes_with_the_visit_is_weighted_for():
    data = left_when(lambda d: np.where(d["y"] == (d["visit"] == 0), 0.35, 0.05))
    risks = jc.gee("y ~ C(visit)", data, **VISITS).marginal_probabilities("visit")
    assert (np.abs(risks["estimate"] - 0.5) < 2.6 * risks["std_error"]).all()


def test_leaving_for_reasons_that_cancel_over_a_wide_factor_is_found():
    data = left_when(lambda d: np.where(d["y"] == d["site"] % 2, 0.3, 0.05))
    fit = jc.gee("y ~ C(site) * visit", data, **VISITS)
    assert "weighted" in {notice.kind for notice in fit.notices}
    assert fit.wald_tests().set_index("term").loc["C(site):visit", "p_value"] > 0.01


def test_leaving_that_the_last_response_does_not_explain_is_not_called_mended():
    data = left_when(lambda d: np.where(d["y"] * d.groupby("id")["y"].shift() == 1, 0.6, 0.03), 5)
    with pytest.warns(jc.DistortedMarginsWarning):
        jc.gee("y ~ C(visit)", data, **VISITS)


def test_the_order_of_responses_at_one_time_is_no_sign_of_selection():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(4000) // 40, "period": rng.integers(4, size=4000)})
    data = data.assign(y=rng.integers(2, size=4000)).sort_values(["id", "period", "y"])
    assert not jc.gee("y ~ period", data, cluster="id", time="period").notices


@pytest.mark.parametrize("working", ["gaussian", "exchangeable"])
def test_a_penalised_fit_is_judged_against_a_penalised_reference(working):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(1200) // 4, "x": rng.normal(size=1200)})
    data["exposed"] = 1 * (data["id"] < 20)
    score = 0.5 * data["x"] + rng.normal(size=300).repeat(4) + rng.normal(size=1200)
    data["y"] = np.maximum(1 * (score > 0), data["exposed"])
    formula, options = "y ~ x + exposed", {"cluster": "id", "link": "probit"}
    if working == "gaussian":
        analysis = jc.analyze(formula, data, associations=["I", "gaussian"], **options)
        fit = analysis.best
        assert fit.association == "gaussian"
    else:
        fit = jc.gee(formula, data, working=working, penalty="firth", **options)
    assert "distorted-margins" not in {notice.kind for notice in fit.notices}
