"""Marginal probabilities, contrasts and effects, against statsmodels, `predict` and closed forms."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

import jointcat as jc

from support.effects_data import clusters, expanded

fit_model = partial(jc.fit, covariance="model")
DATA = clusters()
KEYS = {"cluster": "id", "unit": "visit"}
NUMBERS = ["estimate", "std_error", "lower", "upper"]


def independent(formula, data=DATA, **options):
    return fit_model(formula, data, association="I", **KEYS, **options)


@pytest.fixture(scope="module")
def fit():
    return independent("y ~ arm * sex + dose")


@pytest.fixture(scope="module")
def peer():
    return smf.logit("y ~ arm * sex + dose", DATA).fit(disp=0)


@pytest.fixture(scope="module")
def necessary():
    return fit_model("y ~ arm + dose", DATA, association=jc.Necessary(nu="sex"), **KEYS)


def by_hand(fit, function):
    """The value and delta-method error of a function of the named parameters."""
    params = fit.params
    steps = np.diag(1e-5 * fit.bse)
    gradient = np.array([(function(params + h) - function(params - h)) / (2 * h.sum()) for h in steps])
    return function(params), np.sqrt(gradient @ fit.cov_params().to_numpy() @ gradient)


def test_balanced_means_average_the_predictor(fit, peer):
    rows = pd.DataFrame(0.0, list("abc"), peer.params.index)
    rows[["Intercept", "sex[T.m]", "dose"]] = 1, 0.5, DATA["dose"].mean()
    for arm in "bc":
        rows.loc[arm, [f"arm[T.{arm}]", f"arm[T.{arm}]:sex[T.m]"]] = 1, 0.5
    expected, table = peer.t_test(rows.to_numpy()), fit.marginal_probabilities("arm")
    assert list(table["arm"]) == list("abc")
    assert_allclose(table["estimate"], special.expit(expected.effect), rtol=1e-5)
    assert_allclose(table[["lower", "upper"]], special.expit(expected.conf_int()), rtol=1e-5)


def test_balanced_means_match_the_whole_grid():
    fit = independent("y ~ arm * sex + C(visit) * np.log(dose) + noise")
    grid = pd.MultiIndex.from_product([list("abc"), list("fm"), [1, 2, 3], [2.0, 4.0]])
    grid = grid.to_frame(False, ["arm", "sex", "visit", "dose"]).assign(noise=DATA["noise"].mean())
    expected = special.expit(special.logit(fit.predict(grid)[1]).groupby(grid["sex"]).mean())
    assert_allclose(fit.marginal_probabilities("sex", at={"dose": [2, 4]})["estimate"], expected)


def test_standardised_means_match_statsmodels(fit, peer):
    for row in fit.marginal_probabilities("arm", over=DATA).itertuples():
        expected = peer.get_prediction(DATA.assign(arm=row.arm), average=True)
        assert_allclose([row.estimate, row.std_error], np.ravel([expected.predicted, expected.se]), rtol=1e-5)


def test_another_population(fit):
    men = DATA[DATA["sex"] == "m"]
    table = fit.marginal_probabilities("ARM", over=men[["sex", "dose"]], at={"arm": ["c", "A"]})
    assert_allclose(table["estimate"], [fit.predict(men.assign(arm=arm))[1].mean() for arm in "ca"])


def test_marginal_effects_match_statsmodels():
    data = DATA.assign(male=(DATA["sex"] == "m").astype(int))
    expected = smf.probit("y ~ dose + male + noise", data).fit(disp=0).get_margeff(dummy=True)
    table = independent("y ~ dose + male + noise", data, link="probit").marginal_effects(over=data)
    assert list(table["contrast"]) == ["slope", "1 - 0", "slope"]
    assert_allclose(table["estimate"], expected.margeff, rtol=1e-4)
    assert_allclose(table["std_error"], expected.margeff_se, rtol=1e-4)


def test_a_slope_runs_through_transforms_and_interactions():
    fit = independent("y ~ sex * dose + np.log(dose)")
    dose = DATA["dose"]

    def slope(b):
        linear = b["dose"] + b["sex[T.m]:dose"]
        p = special.expit(b["Intercept"] + b["sex[T.m]"] + linear * dose + b["np.log(dose)"] * np.log(dose))
        return (p * (1 - p) * (linear + b["np.log(dose)"] / dose)).mean()

    row = fit.marginal_effects("dose", within="sex", over=DATA).set_index("sex").loc["m"]
    assert_allclose([row["estimate"], row["std_error"]], by_hand(fit, slope), rtol=1e-5)


def test_a_spline_has_a_slope_up_to_its_ends():
    spline, cubic = (independent(f"y ~ {terms}") for terms in ("bs(dose, df=3)", "poly(dose, 3)"))
    assert_allclose(spline.marginal_effects()[NUMBERS], cubic.marginal_effects()[NUMBERS], rtol=1e-4)


@pytest.mark.parametrize(("unit", "origin"), [(1e-7, 0), (1e6, 0), (1, 2000), (1, -3)])
def test_a_slope_follows_the_units(fit, unit, origin):
    other = independent(fit.formula, DATA.assign(dose=DATA["dose"] * unit + origin))
    expected = fit.marginal_effects("dose")[NUMBERS]
    assert_allclose(other.marginal_effects("dose")[NUMBERS] * unit, expected, rtol=1e-5)


@pytest.mark.parametrize("terms", ["I(dose > 3)", "I(dose > 3.05)", "dose + I(dose >= 3)", "dose + twice"])
def test_steps_and_collinear_columns_have_no_slope(terms):
    fit = independent(f"y ~ {terms}", DATA.assign(twice=2 * DATA["dose"]))
    with pytest.warns(jc.DataWarning):
        table = fit.marginal_effects("dose")
    assert table["estimate"].isna().all() and not table["estimable"].any()


def test_risks_of_a_two_by_two_table():
    counts = DATA.groupby("sex")["y"].agg(["mean", "size"])
    (p0, p1), n, fit = counts["mean"], counts["size"].to_numpy(), independent("y ~ sex")
    p = np.array([p0, p1])
    difference, ratio = fit.risk_differences("sex").iloc[0], fit.risk_ratios("sex", reference="m").iloc[0]
    assert (difference["contrast"], ratio["contrast"]) == ("m - f", "f / m")
    assert_allclose(list(difference[NUMBERS[:2]]), [p1 - p0, np.sqrt((p * (1 - p) / n).sum())], rtol=1e-5)
    half = stats.norm.ppf(0.975) * np.sqrt(((1 - p) / (n * p)).sum())
    assert_allclose(
        list(ratio[["estimate", "lower", "upper"]]), p0 / p1 * np.exp([0, -half, half]), rtol=1e-5
    )


def test_contrasts_within_a_factor(fit, peer):
    table = fit.contrasts("arm", within="sex", measure="odds-ratio", adjust="none")
    assert list(table["contrast"]) == ["b / a", "c / a", "c / b"] * 2
    rows = pd.DataFrame(0.0, range(3), peer.params.index)
    rows[["arm[T.b]", "arm[T.c]"]] = rows[["arm[T.b]:sex[T.m]", "arm[T.c]:sex[T.m]"]] = [
        [1, 0],
        [0, 1],
        [-1, 1],
    ]
    expected, men = peer.t_test(rows.to_numpy()), table[table["sex"] == "m"]
    assert_allclose(men["p_value"], expected.pvalue, rtol=1e-4)
    assert_allclose(men[["lower", "upper"]], np.exp(expected.conf_int()), rtol=1e-5)


@pytest.mark.parametrize(
    ("adjust", "family", "size"), [("holm", "group", 3), ("holm", "table", 6), ("bonferroni", "group", 3)]
)
def test_adjustment(fit, adjust, family, size):
    table = fit.contrasts("arm", within="sex", adjust=adjust, family=family)
    expected = [multipletests(p, method=adjust)[1] for p in table["p_value"].to_numpy().reshape(-1, size)]
    assert_allclose(table["p_adjusted"], np.ravel(expected))
    assert_allclose(table["upper"] - table["estimate"], stats.norm.isf(0.025 / size) * table["std_error"])


def test_contrasts_of_cells_against_a_reference(fit):
    cells = fit.marginal_probabilities(["arm", "sex"])["estimate"]
    table = fit.contrasts(["arm", "sex"], reference=("c", "m"))
    assert table["contrast"][0] == "a, f - c, m"
    assert_allclose(table["estimate"], cells[:5] - cells[5])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"margins": "adjacent"},
        {"margins": "nominal", "reference": 1},
        {"thresholds": "sex"},
        {"offset": "noise"},
    ],
)
def test_several_levels_match_predict(options):
    fit = independent("grade ~ sex + dose", **options)
    means = np.array([fit.predict(DATA.assign(sex=sex)).mean() for sex in "fm"])
    table = fit.marginal_probabilities("sex", over="data")
    assert list(table["level"]) == [0, 1, 2] * 2
    assert_allclose(table["estimate"], means.ravel())
    up, down = (fit.predict(DATA.assign(dose=DATA["dose"] + h)).mean() for h in (1e-5, -1e-5))
    assert_allclose(
        fit.marginal_effects()["estimate"], [*(up - down) / 2e-5, *means[1] - means[0]], atol=1e-8
    )


def test_cumulative_odds_ratios_are_the_coefficient():
    fit = independent("grade ~ sex + dose")
    table = fit.contrasts("sex", measure="odds-ratio", cumulative=True)
    assert list(table["level"]) == [1, 2]
    assert_allclose(table[["estimate", "lower", "upper"]], [fit.odds_ratios().loc["sex[T.m]"]] * 2, rtol=1e-6)
    assert_allclose(
        fit.contrasts("sex", level=2)[NUMBERS], fit.contrasts("sex", cumulative=True)[NUMBERS][1:]
    )


def test_an_empty_level_has_probability_zero():
    fit = independent("grade ~ sex", DATA.assign(grade=2 * DATA["y"]), levels=[0, 1, 2])
    table = fit.marginal_probabilities(over="data")
    assert_allclose(table["estimate"], [1 - DATA["y"].mean(), 0, DATA["y"].mean()], rtol=1e-6)
    assert table["estimable"].all()
    assert list(fit.contrasts("sex")["level"]) == [0, 2]


def test_population_probabilities_under_n(necessary):
    def risk(b):
        nu = special.expit(b["logit_nu:Intercept"] + b["logit_nu:sex[T.m]"] * (DATA["sex"] == "m"))
        return (nu * special.expit(b["Intercept"] + b["dose"] * DATA["dose"])).mean()

    row = necessary.marginal_probabilities("arm", over=DATA).iloc[0]
    assert_allclose([row["estimate"], row["std_error"]], by_hand(necessary, risk), rtol=1e-5)
    b = necessary.params
    own = necessary.marginal_probabilities(at={"arm": "a", "dose": 2}, susceptible=True)
    assert_allclose(own["estimate"], special.expit(b["Intercept"] + 2 * b["dose"]))


def test_a_covariate_of_nu_has_no_effect_in_the_susceptible(necessary):
    row = necessary.risk_differences("sex", susceptible=True).iloc[0]
    assert abs(row["estimate"]) < 1e-12 and np.isnan(row["p_value"])
    assert necessary.risk_differences("sex")["std_error"][0] > 0.01


def test_the_susceptible_are_standardised_to_all_rows(necessary):
    expected = necessary.predict(susceptible=True)[1].mean()
    assert_allclose(necessary.marginal_probabilities(over="data", susceptible=True)["estimate"], expected)


def test_weights_equal_repeated_clusters():
    formula = "grade ~ arm + dose"
    fits = jc.gee(formula, DATA, weights="count", **KEYS), jc.gee(formula, expanded(DATA), **KEYS)
    for call in (
        lambda fit: fit.marginal_probabilities("arm"),
        lambda fit: fit.risk_ratios(
            "arm", over=fit._record.study.frame.drop(columns=["count"] * (fit is fits[1]))
        ),
        lambda fit: fit.marginal_effects(),
    ):
        assert_allclose(call(fits[0])[NUMBERS], call(fits[1])[NUMBERS], rtol=1e-5, atol=1e-8)


def test_few_clusters_give_t_intervals():
    fit = jc.gee("y ~ sex + dose", DATA[DATA["id"] < 20], **KEYS)
    row = fit.contrasts("sex", measure="odds-ratio").iloc[0]
    df = fit.df["sex[T.m]"]
    assert 15 < df < 19
    assert_allclose(row["p_value"], 2 * stats.t.sf(abs(fit.tvalues["sex[T.m]"]), df), rtol=1e-6)
    assert_allclose(list(row[["lower", "upper"]]), np.exp(fit.conf_int().loc["sex[T.m]"]), rtol=1e-6)
    slope = fit.marginal_effects("dose").iloc[0]
    assert_allclose(slope["upper"] - slope["estimate"], stats.t.ppf(0.975, slope["df"]) * slope["std_error"])


@pytest.mark.parametrize("empty", [("a", "f"), ("c", "m")])
def test_an_empty_cell_is_marked(empty):
    data = DATA[(DATA["arm"] != empty[0]) | (DATA["sex"] != empty[1])]
    fit = independent("y ~ arm * sex", data)
    with pytest.warns(jc.DataWarning, match="1 of 6"):
        cells = fit.marginal_probabilities(["arm", "sex"]).set_index(["arm", "sex"])
    assert cells.loc[empty][NUMBERS].isna().all()
    assert_allclose(
        cells["estimate"][cells["estimable"]], data.groupby(["arm", "sex"])["y"].mean(), rtol=1e-5
    )
    for over in ("balanced", "data"):
        assert list(fit.marginal_probabilities("arm", over=over)["estimable"]) == [
            a != empty[0] for a in "abc"
        ]
    lone = fit.contrasts("arm").query("estimable")
    assert len(lone) == 1 and lone["p_adjusted"].item() == lone["p_value"].item()


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("fitter", [independent, lambda formula, data: jc.gee(formula, data, **KEYS)])
def test_separation_gives_no_interval(fitter, value):
    fit = fitter("y ~ arm", DATA.assign(y=DATA["y"].mask(DATA["arm"] == "c", value)))
    table = fit.marginal_probabilities("arm")
    assert list(table["estimable"]) == [True, True, False]
    assert table.iloc[2][NUMBERS[1:]].isna().all()
    assert list(fit.risk_ratios("arm")["estimate"].isna()) == [False, True]


def test_covariates_named_like_columns_of_the_result():
    data = DATA.assign(level=DATA["arm"], **{"is male": DATA["sex"] == "m"})
    table = independent("y ~ level * `is male`", data).marginal_probabilities(["level", "is male"])
    assert list(table.columns[:3]) == ["level_", "is male", "level"]
    assert_allclose(table["estimate"], data.groupby(["level", "is male"])["y"].mean(), rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.marginal_probabilities("age"), "'age' is not a column"),
        (lambda fit: fit.marginal_probabilities("dose"), "is continuous"),
        (lambda fit: fit.marginal_probabilities(at={"arm": "z"}), "no level 'z'"),
        (lambda fit: fit.marginal_probabilities(at={"dose": "high"}), "finite numbers"),
        (lambda fit: fit.marginal_probabilities(at={"dose": []}), "one value or more"),
        (lambda fit: fit.marginal_probabilities(at=3), "at= takes"),
        (lambda fit: fit.marginal_probabilities(over="all"), "over= takes"),
        (lambda fit: fit.marginal_probabilities(over=DATA.assign(dose=np.nan)), "missing values of 'dose'"),
        (lambda fit: fit.marginal_probabilities(over=DATA[:0]), "no rows"),
        (lambda fit: fit.marginal_probabilities(susceptible=True), "necessary factor"),
        (lambda fit: fit.marginal_probabilities(level=7), "level= must"),
        (lambda fit: fit.contrasts("arm", alpha=2), "alpha"),
        (lambda fit: fit.contrasts("arm", cumulative="no"), "cumulative"),
        (lambda fit: fit.contrasts("arm", within="arm"), "twice"),
        (lambda fit: fit.contrasts("arm", adjust="tukey"), "adjust must"),
        (lambda fit: fit.contrasts(None), "two values"),
        (lambda fit: fit.risk_ratios("dose", at={"dose": [1, 2]}, reference=3), "not among"),
        (lambda fit: fit.marginal_effects(over="balanced"), "averages over rows"),
    ],
)
def test_bad_input(fit, call, message):
    with pytest.raises(jc.JointcatError, match=message):
        call(fit)


def test_delta_method(necessary):
    def ratio(b):
        return b["arm[T.c]"] / b["dose"]

    table = necessary.delta_method(lambda b: {"ratio": ratio(b), "own": b["dose"]}, null=1)
    assert_allclose(table.loc["ratio", NUMBERS[:2]], by_hand(necessary, ratio), rtol=1e-6)
    assert_allclose(table.loc["own", "statistic"], (necessary.params["dose"] - 1) / necessary.bse["dose"])
    odds = necessary.delta_method(lambda b: np.exp(b["dose"]), scale="log").iloc[0]
    assert_allclose(odds[["estimate", "lower", "upper"]], necessary.odds_ratios().loc["dose"], rtol=1e-6)
    assert_allclose(odds["p_value"], necessary.pvalues["dose"], rtol=1e-5)


def test_delta_method_on_the_natural_scale_and_under_constraints():
    fit = fit_model("y ~ dose + noise", DATA, association="gaussian", constraints=["noise = 0.1"], **KEYS)
    table = fit.delta_method(lambda b: b)
    assert_allclose(table["std_error"], fit.bse, rtol=1e-6)
    assert np.isnan(table.loc["noise", "p_value"])


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda b: b["doze"], {}, "Did you mean 'dose'"),
        (lambda b: "text", {}, "must return a number"),
        (lambda b: None, {}, "must be finite"),
        (lambda b: -1, {"scale": "log"}, "log scale"),
        (lambda b: 1, {"scale": "sqrt"}, "scale must"),
        ("dose", {}, "takes a function"),
    ],
)
def test_delta_method_refuses(fit, function, options, message):
    with pytest.raises(jc.ModelError, match=message):
        fit.delta_method(function, **options)


def test_slopes_found_together_are_those_found_alone():
    data = DATA.assign(age=DATA["id"] % 40 + 20.0, exposure=DATA["id"] % 7 / 10)
    fit = jc.gee(
        "grade ~ dose * noise + I(age / dose) + sex", data, **KEYS, thresholds="age", offset="exposure"
    )
    names = ["noise", "sex", "exposure", "age", "dose"]
    table = fit.marginal_effects(names, level=2).set_index("variable")
    assert table.index.tolist() == names
    for name in set(names) - {"sex"}:
        up, down = (fit.predict(data.assign(**{name: data[name] + h}))[2].mean() for h in (1e-5, -1e-5))
        assert table.loc[name, "estimate"] == pytest.approx((up - down) / 2e-5, rel=1e-5)
        assert_allclose(table.loc[[name], NUMBERS], fit.marginal_effects(name, level=2)[NUMBERS], rtol=1e-6)


def test_a_factor_made_from_a_number_has_no_slope_and_leaves_the_others():
    rng, row = np.random.default_rng(0), np.arange(400)
    rows = pd.DataFrame(
        {"id": row // 2, "x": rng.normal(size=400), "day": row % 60, "y": rng.integers(2, size=400)}
    )
    with pytest.warns(jc.DataWarning):
        found = jc.gee("y ~ x + C(day % 7)", rows, cluster="id").marginal_effects()
    plain = jc.gee("y ~ x + C(weekday)", rows.eval("weekday = day % 7"), cluster="id").marginal_effects()
    found, plain = (table.set_index("variable")["estimate"] for table in (found, plain))
    assert np.isnan(found["day"]) and found["x"] == pytest.approx(plain["x"])
