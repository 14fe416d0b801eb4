"""Stepwise selection, against refitting by hand and the thesis's models of vision."""

import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import jointcat as jc

from support.effects_data import clusters, expanded

DATA = clusters()
KEYS = {"cluster": "id", "unit": "visit"}


def independent(formula, data=DATA, **options):
    return jc.fit(formula, data, association="I", **KEYS, **options)


def terms(formula):
    return set(formula.split(" ~ ")[1].split(" + "))


@pytest.fixture(scope="module")
def selection():
    return jc.select(independent("y ~ (arm + sex + noise)**2 + dose"))


def vision(name, formula):
    eyes = jc.stack(jc.datasets.load(name), {"grade": ["right", "left"]})
    return jc.fit(formula, eyes, cluster="cluster", unit="unit", weights="count", association="saturated")


def test_every_step_has_statsmodels_aic_and_is_the_best_of_its_kind(selection):
    tried, path = selection.tried, selection.path
    assert_allclose(path["aic"], [smf.logit(f, DATA).fit(disp=0).aic for f in path["formula"]])
    assert_allclose(tried.groupby("step")["aic"].min()[:-1], path["aic"])
    assert tried["aic"][tried["step"] == len(path)].min() > selection.best.aic
    assert terms(selection.formula) == {"arm", "sex", "dose", "arm:sex"}


def test_no_model_has_an_interaction_without_its_terms(selection):
    for formula in selection.tried["formula"]:
        assert {factor for term in terms(formula) for factor in term.split(":")} <= terms(formula)


def test_the_result_stands_for_the_fit(selection):
    assert selection.params.equals(selection.best.params)
    assert pickle.loads(pickle.dumps(selection)).formula == selection.formula
    assert "- noise" in selection.summary() and "- noise" in selection._repr_html_()
    assert selection.to_dict()["best"]["formula"] == selection.formula
    assert len(jc.select(selection).path) == 1


def test_scope_keep_and_direction():
    start = independent("y ~ noise")
    assert terms(jc.select(start, scope="arm:sex").formula) == {"arm", "sex", "arm:sex"}
    assert terms(jc.select(start, scope="y ~ dose", direction="forward").formula) == {"noise", "dose"}
    assert jc.select(start, scope="dose", direction="backward").formula == "y ~ 1"
    forced = jc.select(start, keep="visit:noise", scope=["noise:visit"], criterion="BIC")
    assert terms(forced.formula) == {"noise", "visit", "noise:visit"}


@pytest.mark.parametrize("response", ["Y", "I(grade > 1)"])
def test_all_models_share_their_rows(response):
    data = DATA.assign(noise=DATA["noise"].mask(DATA["id"] % 3 == 0), y=DATA["y"].mask(DATA["id"] == 1))
    before = data.copy()
    chosen = jc.select(independent(f"{response} ~ dose", data), scope="noise", criterion="bic")
    assert "noise" not in chosen.formula
    for row in chosen.tried.itertuples():
        assert_allclose(row.bic, independent(row.formula, data.dropna(subset="noise")).bic)
    assert chosen.to_dict()["best"]["left_out"]["a missing covariate"] == data["noise"].isna().sum()
    assert f"the {chosen.nobs} responses" in chosen.summary()
    assert data.equals(before)


def test_shared_rows_find_the_response_as_a_fit_does():
    data = DATA.assign(noise=DATA["noise"].mask(DATA["id"] % 3 == 0))
    renamed = independent("has_pain ~ dose", data.rename(columns={"y": "Has pain"}))
    expected = jc.select(independent("y ~ dose", data), scope="noise")
    assert_allclose(jc.select(renamed, scope="noise").tried["aic"], expected.tried["aic"])


def test_a_chain_keeps_the_covariates_of_its_gaps():
    data = DATA.assign(late=(DATA["visit"] > 1).astype(float).mask((DATA["visit"] == 2) & (DATA["id"] < 30)))
    chosen = jc.select(jc.fit("y ~ noise", data, association="M", **KEYS), scope="late", keep="noise")
    expected = jc.fit(
        "y ~ noise", data.assign(y=data["y"].where(data["late"].notna())), association="M", **KEYS
    )
    assert_allclose(chosen.path["aic"][0], expected.aic)


def test_gee_by_qic():
    options = {"working": "exchangeable", "covariance": "fay-graubard", **KEYS}
    chosen = jc.select(jc.gee("grade ~ dose + noise", DATA, **options), scope="arm")
    assert (chosen.working, chosen.covariance) == ("exchangeable", "fay-graubard")
    assert {"dose", "arm"} <= terms(chosen.formula)
    assert_allclose(chosen.path["qic"], [jc.gee(f, DATA, **options).qic for f in chosen.path["formula"]])


def test_robust_errors_stay_robust():
    chosen = jc.select(independent("y ~ dose + noise").with_covariance("robust"), criterion="bic")
    expected = jc.gee("y ~ dose", DATA, covariance="robust", **KEYS).marginal_effects()
    assert_allclose(chosen.marginal_effects()["std_error"], expected["std_error"], rtol=1e-4)


def test_weights_equal_repeated_clusters():
    formula = "y ~ noise + dose"
    fits = independent(formula, weights="count"), independent(formula, expanded(DATA))
    assert_allclose(*(jc.select(fit, criterion="bic").tried["bic"] for fit in fits))


def test_aliased_terms_go_and_quoted_names_stay():
    data = DATA.assign(**{"dose (mg)": 1000 * DATA["dose"]})
    assert jc.select(independent("y ~ dose + `dose (mg)`", data)).formula == "y ~ `dose (mg)`"
    assert jc.select(independent("y ~ 0 + arm + noise"), criterion="bic").formula == "y ~ 0 + arm"


def test_a_constrained_term_stays():
    chosen = jc.select(independent("y ~ dose + noise", constraints=["noise = 0.5"]))
    assert chosen.params["noise"] == pytest.approx(0.5)
    assert "no parameter 'noise'" in chosen.tried.set_index("change").loc["- noise", "reason"]
    assert any(notice.kind == "not-tried" for notice in chosen.notices)


def test_the_thesis_model_for_women():
    # Section 2.6.2.1: G2 is 0.394 without constraints, 5.599 for the chosen model and 12.432 for symmetry.
    chosen = jc.select(vision("vision_women", "grade ~ unit"), ratios="symmetric", criterion="lr")
    assert chosen.constraints == ("tau[2,4] = tau[4,2]", "tau[3,4] = tau[4,3]")
    assert_allclose(chosen.tried["lr"].iloc[-1], 12.432 - 0.394, atol=2e-3)
    assert_allclose(chosen.path["lr"].iloc[-1], 5.599 - 0.394, atol=2e-3)
    assert_allclose(chosen.params[["tau[3,4]", "tau[2,4]"]], [0.4304, 0.1873], atol=1e-4)


def test_the_thesis_model_for_men():
    # Section 2.6.2.2: the symmetry model, with G2 4.77 against 3.68.
    start = vision("vision_men", "grade ~ 1")
    chosen = jc.select(start, ratios="symmetric", criterion="bic")
    assert len(chosen.constraints) == 3
    assert_allclose(2 * (start.llf - chosen.llf), 4.77 - 3.68, atol=0.02)


def test_no_further_equality_improves_on_the_search():
    chosen = jc.select(vision("vision_women", "grade ~ unit"), ratios=True, criterion="bic")
    ratios = chosen.params.filter(like="tau").sort_values()
    assert len(np.unique(ratios.round(8))) == 9 - len(chosen.constraints) < 7
    for a, b in zip(ratios.index, ratios.index[1:], strict=False):
        own = chosen.best._record
        other = own.of(own.study, own.model.association, [*own.constraints, f"{a} = {b}"], start=own.theta)
        assert other.bic > chosen.bic - 1e-6


def test_only_ratios_of_one_order_are_joined():
    fit = jc.fit("y ~ 1", DATA, association="saturated", **KEYS)
    chosen = jc.select(fit, ratios=True, criterion="bic")
    assert chosen.n_params == 3 and not chosen.tried["change"].str.contains("1,2,3").any()


def test_stated_equalities():
    fit = jc.fit("grade ~ 1", DATA, association="M", constraints=["tau[1,2] = tau[2,1]"], **KEYS)
    chosen = jc.select(fit, ratios=["tau[2,1] = tau[1,2]", "tau[1,1] = 1", "tau[2,2] = 1"], criterion="bic")
    assert chosen.constraints == ("tau[1,2] = tau[2,1]", "tau[1,1] = 1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "qic"}, "'aic', 'bic', not 'qic'"),
        ({"criterion": "lr"}, "not 'lr'"),
        ({"keep": "noise"}, "neither the formula nor"),
        ({"keep": 3}, "terms as text"),
        ({"scope": "height"}, "'height' is not in the data"),
        ({"scope": "y"}, "cannot also be a covariate"),
        ({"direction": "up"}, "direction must"),
        ({"ratios": True}, "no two dependence ratios"),
        ({"ratios": "all"}, "ratios= takes"),
        ({"ratios": ["tau = 1"]}, "no parameter 'tau'"),
        ({"ratios": True, "keep": "dose"}, "are for terms"),
    ],
)
def test_bad_input(selection, options, message):
    with pytest.raises(jc.JointcatError, match=message):
        jc.select(selection, **options)


def test_other_things_are_refused():
    gee = jc.gee("y ~ dose", DATA, covariance="robust", **KEYS)
    for fit, options, message in [
        (gee, {"criterion": "aic"}, "qic"),
        (gee, {"ratios": True}, "GEE"),
        (DATA, {}, "Frame"),
    ]:
        with pytest.raises(jc.ModelError, match=message):
            jc.select(fit, **options)
