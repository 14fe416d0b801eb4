"""What a fit reports: constraints, edges, flat directions, summaries and refusals."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize
from statsmodels.miscmodels.ordinal_model import OrderedModel

import jointcat as jc

WHEEZE = jc.datasets.load("wheeze")
EYES = jc.stack(jc.datasets.load("wesdr").iloc[:500], {"grade": ["right", "left"]})


def wheeze(association, formula="wheeze ~ age + smoking", data=WHEEZE, **options):
    return jc.fit(formula, data, cluster="id", unit="age", association=association, **options)


def eyes(association, formula="grade ~ duration + hba1c", data=EYES, **options):
    return jc.fit(formula, data, cluster="cluster", unit="unit", association=association, **options)


def notice(fit, kind):
    return " ".join(n for n in fit.notices if n.kind == kind)


@pytest.mark.parametrize(("link", "peer"), [("logit", "Logit"), ("probit", "Probit"), ("cloglog", "CLogLog")])
def test_binary_margins_with_an_offset_are_a_glm(link, peer):
    data = WHEEZE.assign(o=np.sin(np.arange(len(WHEEZE))))
    family = sm.families.Binomial(getattr(sm.families.links, peer)())
    glm = smf.glm("wheeze ~ age + smoking", data, family=family, offset=data["o"]).fit(method="newton")
    fit = wheeze("I", data=data, link=link, offset="o", covariance="model")
    assert fit.llf == pytest.approx(glm.llf, abs=1e-7)
    assert fit.params.to_dict() == pytest.approx(glm.params.to_dict(), abs=1e-5)
    assert fit.bse.to_dict() == pytest.approx(glm.bse.to_dict(), rel=1e-5)
    assert fit.pvalues.to_dict() == pytest.approx(glm.pvalues.to_dict(), abs=1e-4)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("formula", ["grade ~ unit", "I(grade > 10) ~ 0 + unit"])
def test_the_origin_of_an_offset_changes_nothing(link, formula):
    fits = [
        eyes("N", formula, EYES.assign(o=EYES["hba1c"] / 10 + c), offset="o", link=link) for c in (0, 300)
    ]
    assert fits[1].converged
    assert fits[1].llf == pytest.approx(fits[0].llf, abs=1e-6)


def test_cumulative_and_nominal_margins_match_statsmodels():
    x = EYES[["duration", "hba1c"]]
    ordered = OrderedModel(EYES["grade"], x, distr="logit").fit(method="newton", disp=False)
    nominal = sm.MNLogit(EYES["grade"], sm.add_constant(x)).fit(disp=False)
    for peer, fit in [(ordered, eyes("I")), (nominal, eyes("I", margins="nominal"))]:
        assert fit.llf == pytest.approx(peer.llf, abs=1e-6)
        assert fit.predict().to_numpy() == pytest.approx(peer.predict(), abs=1e-5)
    assert fit.params.to_numpy() == pytest.approx(nominal.params.to_numpy().ravel(), abs=1e-4)


@pytest.mark.parametrize("association", ["L", "M", "gaussian", jc.Necessary(nu="smoking")], ids=str)
@pytest.mark.parametrize(("scale", "origin"), [(1e-6, 0), (1e6, 0), (1, 1e8)])
def test_scale_and_origin_of_a_covariate_change_nothing(association, scale, origin):
    plain = wheeze(association)
    moved = wheeze(association, data=WHEEZE.assign(smoking=WHEEZE["smoking"] * scale + origin))
    assert moved.llf == pytest.approx(plain.llf, abs=1e-7)
    assert moved.params["smoking"] * scale == pytest.approx(plain.params["smoking"], abs=1e-5)
    assert moved.bse["smoking"] * scale == pytest.approx(plain.bse["smoking"], rel=1e-4)
    assert moved.notices == plain.notices == ()


def test_a_fixed_coefficient_is_an_offset():
    fixed = wheeze("L", constraints=["smoking = 0.3"], covariance="model")
    offset = wheeze(
        "L", "wheeze ~ age", WHEEZE.assign(o=0.3 * WHEEZE["smoking"]), offset="o", covariance="model"
    )
    assert (fixed.llf, fixed.aic) == pytest.approx((offset.llf, offset.aic), abs=1e-7)
    assert fixed.params["smoking"] == pytest.approx(0.3)
    assert fixed.bse.drop("smoking").to_numpy() == pytest.approx(offset.bse.to_numpy(), rel=1e-4)
    assert np.isnan(fixed.bse["smoking"])
    assert "smoking" in notice(fixed, "fixed")


def test_equal_coefficients_are_a_summed_column():
    tied = wheeze("M", constraints="age = smoking")
    summed = wheeze("M", "wheeze ~ I(age + smoking)")
    assert tied.llf == pytest.approx(summed.llf, abs=1e-7)
    assert tied.bse[["age", "smoking"]].tolist() == pytest.approx([summed.bse.iloc[1]] * 2, rel=1e-4)


def test_every_parameter_can_be_fixed():
    free = wheeze("NM")
    held = wheeze("NM", constraints=[f"{name} = {value!r}" for name, value in free.params.items()])
    assert (held.llf, held.n_params, held.converged) == (pytest.approx(free.llf, abs=1e-9), 0, True)


def test_a_strong_fixed_ratio_finds_margins_that_allow_it():
    fit = wheeze("M", constraints=["tau = 12"])
    assert fit.converged
    assert fit.predict()[1].max() < 1 / 12


def test_names_with_an_equals_sign_can_be_constrained():
    fit = wheeze("L3", constraints=["kappa[class=3] = 0"])
    assert fit.llf == pytest.approx(wheeze(jc.Necessary(marginal=True) + jc.Latent()).llf, abs=1e-6)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (
            ["kapa = 0"],
            r"Did you mean 'kappa'\? The parameters are 'Intercept', 'age', 'smoking', 'share', 'kappa'",
        ),
        (["share = 1.5"], "outside the range of share"),
        (["share = 0.2", "share = 0.3"], "contradicts"),
        (["share < 0.2"], "'name = number'"),
        (["Intercept = 3", "age = 0", "smoking = 0", "share = 0.1", "kappa = 0"], "No valid distribution"),
    ],
)
def test_bad_constraints_are_refused(constraints, message):
    with pytest.raises(jc.ModelError, match=message):
        wheeze("L", constraints=constraints)


def test_errors_on_the_edge_are_those_of_the_model_held_there():
    edge, held = wheeze("NB", "wheeze ~ I(age > 9) + smoking"), wheeze("B", "wheeze ~ I(age > 9) + smoking")
    assert "nu = 1" in notice(edge, "boundary")
    assert edge.bse.drop("nu").to_numpy() == pytest.approx(held.bse.to_numpy(), rel=1e-4)


def test_errors_along_a_curved_edge_are_those_of_the_table_without_its_empty_cell():
    wide = pd.DataFrame({"a": [0, 0, 1], "b": [0, 1, 1], "n": [50, 20, 30]})
    fit = eyes(
        "saturated", "y ~ 0 + unit", jc.stack(wide, {"y": ["a", "b"]}), weights="n", covariance="model"
    )
    assert "P(profile 1, 0) = 0" in notice(fit, "boundary")
    assert fit.params["tau"] == pytest.approx(2)
    # tau = 1 / mu_b there, and mu_a and mu_b are plain proportions.
    assert fit.bse.tolist() == pytest.approx([1 / np.sqrt(21), 1 / np.sqrt(25), 0.05 / 0.25], rel=1e-4)


@pytest.mark.parametrize("association", ["I", "N", "L", "M", "gaussian", "odds-ratio"])
def test_separation_is_named_and_spares_the_other_errors(association):
    data = WHEEZE.assign(never=(WHEEZE["id"] <= 30).astype(int))
    with pytest.warns(jc.ConvergenceWarning, match="Separation.*'never'"):
        fit = wheeze(association, "wheeze ~ age + never", data)
    rest = wheeze(association, "wheeze ~ age", data[data["never"] == 0])
    assert not fit.converged
    assert np.isnan(fit.bse["never"])
    assert fit.bse.drop("never").to_numpy() == pytest.approx(rest.bse.to_numpy(), rel=1e-3)


def test_one_wild_covariate_value_is_not_separation():
    data = WHEEZE.assign(dose=WHEEZE["smoking"] + 1e5 * (WHEEZE.index == WHEEZE["wheeze"].argmax()))
    fit = wheeze("I", "wheeze ~ dose", data)
    assert (fit.converged, fit.notices) == (True, ())
    assert fit.params["dose"] == pytest.approx(wheeze("I", "wheeze ~ smoking").params["smoking"], abs=0.02)


@pytest.mark.parametrize("association", ["I", "L", "M"])
def test_one_misfit_far_in_a_thin_tail_is_not_given_up(association):
    cells = pd.DataFrame({"x": [0, 0, 1, 1, 8], "y": [0, 1, 0, 1, 0], "w": [9000, 1000, 4000, 6000, 1]})
    data = cells.loc[cells.index.repeat(2)].assign(t=[0, 1] * 5).rename_axis("id").reset_index()
    fixed = {"I": [], "L": ["kappa = 1", "share = 0.5"], "M": ["tau = 1"]}[association]
    options = {"cluster": "id", "unit": "t", "weights": "w", "link": "cloglog", "constraints": fixed}
    fit = jc.fit("y ~ x", data, association=association, **options)

    def loss(b):
        hazard = np.exp(b[0] + b[1] * data["x"])
        return -(data["w"] * np.where(data["y"], np.log(-np.expm1(-hazard)), -hazard)).sum()

    best = optimize.minimize(loss, [-1, 0], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-9})
    assert fit.converged == (fit.llf == pytest.approx(-best.fun, abs=1e-5))
    if association != "M":  # a chain finds the misfit's cell by subtraction, which loses it
        assert fit.converged
    assert fit.llf == pytest.approx(-loss(fit.params.to_numpy()), abs=1e-6)


def test_a_ridge_is_named_and_the_ratio_along_it_keeps_its_error():
    pairs = WHEEZE[WHEEZE["age"] < 9]
    ridge, plain = wheeze("L", "wheeze ~ 1", pairs), wheeze("M", "wheeze ~ 1", pairs)
    assert "'share', 'kappa'" in notice(ridge, "not-identified")
    implied = ridge.dependence_ratios().iloc[0]
    assert (implied["ratio"], implied["std_error"]) == pytest.approx(
        (plain.params["tau"], plain.bse["tau"]), rel=1e-3
    )


@pytest.mark.parametrize(("association", "name"), [("odds-ratio", "odds_ratio"), ("gaussian", "rho")])
def test_perfect_agreement_is_unbounded(association, name):
    wide = pd.DataFrame({"a": [0, 1, 2], "b": [0, 1, 2], "n": [50, 20, 30]})
    fit = eyes(association, "y ~ 1", jc.stack(wide, {"y": ["a", "b"]}), weights="n")
    assert name in notice(fit, "unbounded")
    assert np.isnan(fit.bse[name])


def test_thresholds_never_cross():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 600)
    middle = rng.random(600) < np.maximum(0.8 - 2 * x, 0)
    data = pd.DataFrame(
        {"id": np.arange(600) // 2, "x": x, "y": np.where(middle, 1, 2 * rng.integers(0, 2, 600))}
    )
    fit = jc.fit("y ~ 1", data, cluster="id", association="I", thresholds="x")
    assert "P(level 1) = 0" in notice(fit, "boundary")
    assert fit.predict().sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-12)
    with pytest.raises(jc.DataError, match="row 7"):
        fit.predict(pd.DataFrame({"x": [0.5, 3]}, index=[6, 7]))


def test_thresholds_do_not_cross_even_deep_in_a_tail():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 400)
    y = 2 * rng.integers(0, 2, 400)
    y = np.where(rng.random(400) < 0.6 - 0.5 * x, 1, y)
    data = pd.DataFrame(
        {"id": range(401), "x": np.r_[x, 3], "far": np.r_[np.zeros(400), -60], "y": np.r_[y, 0]}
    )
    fit = jc.fit("y ~ 1", data, cluster="id", association="I", thresholds="x", offset="far")
    gap = fit.params["1|2"] - fit.params["0|1"] + 3 * (fit.params["1|2:x"] - fit.params["0|1:x"])
    assert gap == pytest.approx(0, abs=1e-8)


def test_a_new_row_outside_the_valid_region_is_named():
    fit = wheeze("L")
    new = pd.DataFrame({"id": 1, "age": [7, 8], "smoking": [0, 40]}, index=["near", "far"])
    for call in (fit.profile_probabilities, fit.simulate):
        with pytest.raises(jc.DataError, match="row far"):
            call(new)


def test_new_rows_may_skip_a_unit_of_a_chain():
    fit, new = wheeze("M", "wheeze ~ age"), pd.DataFrame({"id": 1, "age": [7, 8, 9]})
    both = fit.profile_probabilities(new).iloc[0].groupby(level=[0, 2]).sum()
    skipping = fit.profile_probabilities(new.drop(1)).iloc[0]
    assert skipping.groupby(level=[0, -1]).sum().to_numpy() == pytest.approx(both.to_numpy())


def test_an_expression_in_braces_survives_selection():
    best = jc.select(wheeze("I", "wheeze ~ {age / 10} + {age * smoking} + smoking"), keep=["{age / 10}"]).best
    assert best.params["age / 10"] == pytest.approx(
        10 * wheeze("I", best.formula.replace("/ 10", "/ 1")).params["age / 1"], rel=1e-4
    )


def test_conditional_n_predicts_the_population():
    fit = wheeze("N")
    assert fit.predict()[1].to_numpy() == pytest.approx(
        fit.params["nu"] * fit.predict(susceptible=True)[1].to_numpy()
    )
    assert fit.predict()[1].mean() == pytest.approx(WHEEZE["wheeze"].mean(), abs=1e-3)
    assert "susceptible clusters only" in fit.summary()


def test_implied_ratios_of_any_order():
    fit = wheeze("L")
    w, kappa = fit.params[["share", "kappa"]]
    for order in (2, 3, 4):
        expected = (w + (1 - w) * kappa**order) / (w + (1 - w) * kappa) ** order
        assert fit.dependence_ratios(order)["ratio"].to_numpy() == pytest.approx(expected)
    chain = wheeze("M")
    first = chain.dependence_ratios(units=[8, 9]).iloc[0]
    assert (first["ratio"], first["std_error"]) == pytest.approx((chain.params["tau"], chain.bse["tau"]))


def test_intervals_respect_the_range():
    fit = wheeze("NL", data=WHEEZE[WHEEZE["id"] % 4 == 0])
    intervals = fit.conf_int(0.001).loc[["nu", "share", "kappa"]].dropna()
    assert ((fit.params + 3.3 * fit.bse)[intervals.index] > 1).any() or (
        (fit.params - 3.3 * fit.bse)[intervals.index] < 0
    ).any()
    assert intervals.stack().between(0, 1).all()


def test_the_summary_reads_as_sentences():
    text = " ".join(eyes("odds-ratio").summary().split())
    assert "10 < 21 < 31 < 41 < 51 < 60" in text
    assert "logit P(grade <= a) = threshold a - (" in text
    assert "odds_ratio: The odds that a unit is above a given level are" in text
    fit = wheeze("NLM")
    assert all(f"\n{name}: " in fit.summary() for name in ("nu", "share", "kappa", "tau"))
    assert f"{np.exp(fit.params['smoking']):.3f}" in fit.summary()
    assert "share: Among the susceptible, " in fit.summary()
    assert "tau: Within a class, level 1" in fit.summary()
    assert np.diag(fit.corr_params()) == pytest.approx(1)


def test_a_fit_is_immutable_and_survives_pickling():
    data = WHEEZE.copy()
    fit = wheeze("NL", data=data)
    before = fit.predict()
    params = fit.params
    params[:] = 0
    data.loc[:, "smoking"] = 5
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.converged = False
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.predict().equals(before)
    assert copy.params.equals(fit.params)
    assert fit.params["nu"] > 0


@pytest.mark.parametrize(
    ("association", "options", "message"),
    [
        ("X", {}, "Unknown association 'X'.*LM-odds"),
        ("BM", {}, "cannot be joined"),
        ("B", {}, "Use D"),
        ("M2", {}, "two levels"),
        ("gaussian", {"margins": "nominal"}, "ordered levels"),
        ("I", {"margins": "adjacent", "link": "probit"}, "does not apply"),
        ("I", {"link": "logistic"}, "'logit', 'probit', 'cloglog'"),
        ("I", {"margins": "nominal", "reference": 11}, "not a level"),
        (jc.Necessary(nu="unit"), {}, "vary within the cluster"),
    ],
)
def test_models_that_do_not_suit_are_refused(association, options, message):
    with pytest.raises(jc.JointcatError, match=message):
        eyes(association, **options)


def test_a_covariate_named_like_a_parameter_is_refused():
    with pytest.raises(jc.ModelError, match="'nu' has the name of a parameter"):
        wheeze("N", "wheeze ~ nu", WHEEZE.rename(columns={"smoking": "nu"}))


def test_dropout_keeps_the_responses_after_a_gap():
    assert wheeze("M", data=WHEEZE.drop([1, 7, 10, 11]), dropout="mcar").nobs == len(WHEEZE) - 4
