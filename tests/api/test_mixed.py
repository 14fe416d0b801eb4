"""`jc.mixed` as users meet it."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import special, stats

import jointcat as jc
from jointcat.cli import jointcat
from jointcat.data.random_terms import split_bars


@pytest.fixture(scope="module")
def wheeze():
    return jc.datasets.load("wheeze")


@pytest.fixture(scope="module")
def fit(wheeze):
    return jc.mixed("wheeze ~ age + (1 | id)", wheeze)


def items(seed=0, slope=0.0, people=40):
    rng = np.random.default_rng(seed)
    a, b = np.divmod(np.arange(people * 8), 8)
    x = rng.choice([0, 1], len(a))
    eta = rng.normal(size=people)[a] + rng.normal(size=8)[b] + (2 * x - 1) * rng.normal(0, slope, 8)[b]
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": (eta + rng.logistic(size=len(a)) > 0) * 1})


def test_formulas_are_read_as_lme4_reads_them():
    fixed, bars = split_bars("(1|`a b`/c) + I((x > 1) | (x < 0)) + (0 + x || c:`a b`) - 1")
    assert fixed.split() == ["I((x", ">", "1)", "|", "(x", "<", "0))", "-", "1"]
    assert [tuple(bar) for bar in bars] == [
        ("1", ("a b",), True),
        ("1", ("a b", "c"), True),
        ("0 + x", ("a b", "c"), False),
    ]


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("x", {}, "no random effects"),
        ("x * (1 | a)", {}, "stands alone"),
        ("x + 1 | a", {}, "stands alone"),
        ("(1 | a + b)", {}, "term of its own"),
        ("(1 | a) + (x | a)", {}, "'Intercept' twice"),
        ("(1 | a/b/x/row)", {}, "3 grouping factors"),
        ("(C(b) | a)", {}, "3 random effects at most"),
        ("(0 + C(x) | a)", {}, "Keep the intercept"),
        ("(1 | a) + (1 | row)", {}, "one response"),
        ("(1 | a) + (1 | twin)", {}, "alike"),
        ("(1 | a) + (1 | one)", {}, "one level"),
        ("(I(a % 2) | a)", {}, "does not vary within"),
        ("(one | a)", {}, "constant"),
        ("(1 | a) + (1 | gaps)", {}, "'gaps' is missing"),
        ("(1 | a) + (1 | nobody)", {}, "nobody"),
        ("(1 | pure)", {}, "no finite estimate"),
        ("(1 | a)", {"link": "log"}, "past 1"),
        ("(1 | a)", {"margins": "adjacent"}, "'cumulative' or 'nominal'"),
        ("(1 | a) + (1 | b)", {"covariance": "robust"}, "no independent clusters"),
    ],
)
def test_refusals_name_the_cause(terms, options, message):
    data = items(people=12).assign(
        row=range(96), twin=lambda d: -d["a"], one=1, pure=lambda d: d["b"] + 8 * d["y"]
    )
    with pytest.raises(jc.JointcatError, match=message):
        jc.mixed(f"y ~ {terms}", data.assign(gaps=data["b"].where(data["row"] > 0)), **options)


@pytest.mark.parametrize("terms", ["(1 | a)", "(1 | a/half)", "(1 | a) + (1 | half)"])
def test_weights_and_trials_stand_for_repeated_rows(terms):
    data = items().assign(half=lambda d: d["b"] // 2, w=lambda d: 1 + d["a"] % 2)
    whole = pd.concat([data, data[data["w"] == 2].assign(a=lambda d: d["a"] + 100)]).sample(
        frac=1, random_state=0
    )
    counts = data.groupby(["a", "half", "x", "w"], as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    plain, packed = (
        jc.mixed(f"y ~ x + {terms}", whole),
        jc.mixed(f"y ~ x + {terms}", counts, weights="w", trials="n"),
    )
    assert packed.llf == pytest.approx(plain.llf, abs=0.002)
    assert packed.params.to_numpy() == pytest.approx(plain.params.to_numpy(), abs=0.002)
    assert packed.bse.to_numpy() == pytest.approx(plain.bse.to_numpy(), rel=0.02, nan_ok=True)
    assert packed.n_levels == plain.n_levels


def test_a_slopes_origin_and_unit_do_not_matter():
    data = items(slope=1, people=30)
    near, far = (jc.mixed("y ~ x + (x | b)", data.assign(x=x)) for x in (data["x"], 2000 + 10 * data["x"]))
    assert far.llf == pytest.approx(near.llf, abs=1e-4)
    assert far.params["sd[b, x]"] == pytest.approx(0.1 * near.params["sd[b, x]"], rel=1e-4)
    assert far.bse["sd[b, x]"] == pytest.approx(0.1 * near.bse["sd[b, x]"], rel=1e-3)
    pd.testing.assert_frame_equal(far.variance_partition(), near.variance_partition(), rtol=1e-3)


def test_an_sd_of_zero_is_a_result():
    data = pd.DataFrame({"id": np.repeat(range(30), 4), "y": [0, 1, 1, 0, 0, 0, 1, 0] * 15})
    fit = jc.mixed("y ~ (1 | id)", data)
    assert fit.converged and fit.at_boundary and not fit.notices
    assert fit.params.tolist() == [pytest.approx(special.logit(3 / 8), abs=1e-5), 0]
    assert fit.pvalues["sd[id]"] == 1
    assert fit.conf_int().loc["sd[id]", "lower"] == 0 < fit.conf_int().loc["sd[id]", "upper"] < 2
    assert not fit.random_effects()[["estimate", "lower", "upper"]].to_numpy().any()
    assert fit.given({"id": 3}).marginal_probabilities()["estimate"][0] == pytest.approx(3 / 8, abs=1e-5)


def test_a_correlation_of_one_is_a_result():
    rng, (a, x) = np.random.default_rng(0), np.divmod(np.arange(300), 5)
    data = pd.DataFrame(
        {"a": a, "x": x, "y": (rng.normal(size=60)[a] * (1 + x / 3) + rng.logistic(size=300) > 0) * 1}
    )
    fit = jc.mixed("y ~ x + (x | a)", data)
    assert fit.params["correlation[a, x]"] == pytest.approx(1, abs=1e-12)
    assert fit.converged and fit.at_boundary and not fit.notices
    assert fit.bse.isna().tolist() == [False] * 4 + [True]


def test_a_levels_interval_is_its_posteriors(fit, wheeze):
    p, b = fit.params, np.linspace(-14, 14, 4001)
    for child in (1, 350, 537):
        own = wheeze[wheeze["id"] == child]
        risk = special.expit(p["Intercept"] + p["age"] * own[["age"]].to_numpy() + b)
        density = stats.bernoulli.pmf(own[["wheeze"]], risk).prod(0) * stats.norm.pdf(b, 0, p["sd[id]"])
        mean, ends = (
            b @ density / density.sum(),
            np.interp([0.025, 0.975], density.cumsum() / density.sum(), b),
        )
        row = fit.random_effects().loc[child]
        assert row["estimate"] == pytest.approx(mean, abs=1e-3)
        assert [row["lower"], row["upper"]] == pytest.approx(ends, abs=0.1)
        at_mean = special.expit(p["Intercept"] + p["age"] * own["age"] + mean).to_numpy()
        assert fit.predict(own, known=True)[1].to_numpy() == pytest.approx(at_mean, abs=1e-3)
        known = fit.given({"id": child}).marginal_probabilities("age")
        assert known["estimate"].to_numpy() == pytest.approx(at_mean, abs=1e-3)
    new = own.assign(id=-1)
    pd.testing.assert_frame_equal(fit.predict(new, known=True), fit.predict(new))


def test_the_population_has_the_risk_difference_of_gee(wheeze):
    mixed = jc.mixed("wheeze ~ age + smoking + (1 | id)", wheeze)
    gee = jc.gee("wheeze ~ age + smoking", wheeze, cluster="id")
    ours, theirs = (
        own.risk_differences("smoking").loc[0, ["estimate", "std_error"]].tolist() for own in (mixed, gee)
    )
    assert ours == pytest.approx(theirs, abs=0.003)
    assert mixed.odds_ratios().index.name == "subject-specific"
    assert mixed.params["smoking"] > 1.4 * gee.params["smoking"]


def test_the_partition(fit):
    row, sd = fit.variance_partition().loc["id"], fit.params["sd[id]"]
    assert row["share"] == pytest.approx(sd**2 / (sd**2 + np.pi**2 / 3))
    assert row["median_odds_ratio"] == pytest.approx(np.exp(0.9539 * sd), rel=1e-4)
    high = fit.conf_int().loc["sd[id]", "upper"] ** 2
    assert row["share_upper"] == pytest.approx(high / (high + np.pi**2 / 3))


def test_a_missing_slope_over_items_widens_the_error():
    fit = jc.mixed("y ~ x + (1 | a) + (1 | b)", items(slope=1.5, people=60))
    by_item = jc.mixed("y ~ x + (1 | a) + (x | b)", items(slope=1.5, people=60), covariance="model")
    assert fit.bse["x"] > 2 * fit.with_covariance("model").bse["x"]
    assert fit.tvalues["x"] == pytest.approx(by_item.tvalues["x"], abs=0.3)
    assert 4 < fit.df["x"] < 9


def test_compare_and_pool():
    data = items()
    both, people = (jc.mixed(f"y ~ x + {terms}", data) for terms in ("(1 | b) + (1 | a)", "(1 | a)"))
    row = jc.compare(both, people).loc[0]
    assert row["p_value"] == pytest.approx(stats.chi2.sf(2 * (both.llf - people.llf), 1) / 2)
    plain = jc.fit("y ~ x", data, cluster="a", association="I")
    assert jc.compare(people, plain)["p_value"][0] == pytest.approx(people.pvalues["sd[a]"])
    assert jc.compare(both, plain, replicates=2, n_jobs=1)["test"][0] == "bootstrap (2 of 2)"
    assert jc.compare(both, jc.mixed("y ~ (1 | a) + (1 | b)", data))["test"][0] == "rescaled F"
    other = people.refit(items(seed=1))
    assert jc.pool([people, other]).params.to_numpy() == pytest.approx(
        (people.params + other.params).to_numpy() / 2
    )


def test_simulated_rows_share_the_effects_of_both_factors():
    fit = jc.mixed("y ~ x + (1 | a) + (1 | b)", items())
    a, b = np.divmod(np.arange(200 * 200), 200)
    drawn = fit.simulate(pd.DataFrame({"a": a, "b": b, "x": 0}), rng=0)
    ratio = drawn.groupby("a")["y"].mean().std() / drawn.groupby("b")["y"].mean().std()
    assert ratio == pytest.approx(fit.params["sd[a]"] / fit.params["sd[b]"], rel=0.2)
    assert drawn["y"].mean() == pytest.approx(fit.predict(drawn[:1])[1][0], abs=0.05)


def test_check_finds_a_curve():
    rng, a = np.random.default_rng(0), np.arange(600) // 6
    x, b = rng.normal(size=600), rng.normal(size=100)[a] + rng.logistic(size=600)
    straight, curved = (
        jc.mixed("y ~ x + (1 | a)", pd.DataFrame({"a": a, "x": x, "y": (eta + b > 0) * 1})).check().regression
        for eta in (x, x * x - 1)
    )
    assert curved["p_value"][0] < 1e-4 < 0.05 < straight["p_value"][0]


def test_the_command(fit):
    result = CliRunner().invoke(jointcat, ["mixed", "wheeze", "wheeze ~ age + (1 | id)"])
    assert result.exit_code == 0 and f"{fit.params['sd[id]']:.4f}" in result.output
    assert "Integrated exactly" in result.output


@pytest.mark.parametrize("terms", ["(1 | a)", "(1 | a) + (1 | b)"])
def test_firths_penalty_gives_a_group_without_events_an_interval(terms):
    data = items().assign(x=lambda d: (d["a"] < 4) * 1, y=lambda d: d["y"] * (d["a"] >= 4))
    fit = jc.mixed(f"y ~ x + {terms}", data, penalty="firth")
    lower, upper = fit.conf_int().loc["x"]
    assert fit.converged and -np.inf < lower < fit.params["x"] < upper < 0


def test_the_penalty_without_spread_is_that_of_independence():
    data = pd.DataFrame(
        {"id": np.repeat(range(30), 4), "y": [0, 1, 1, 0, 0, 0, 1, 0] * 15, "x": [1, 0, 0, 0] * 30}
    )
    mixed = jc.mixed("y ~ x + (1 | id)", data, penalty="firth")
    plain = jc.fit("y ~ x", data, cluster="id", association="I", penalty="firth")
    assert mixed.params.tolist() == pytest.approx([*plain.params, 0], abs=1e-3)
    assert mixed.llf == pytest.approx(plain.llf, abs=0.005)


def test_a_saved_fit_and_a_table_keep_the_components(tmp_path):
    data = items()
    fit = jc.mixed("y ~ x + (1 | a) + (x || b)", data)
    fit.save(tmp_path / "fit.json")
    loaded = jc.load(tmp_path / "fit.json")
    assert loaded.summary() == fit.summary()
    pd.testing.assert_frame_equal(loaded.predict(data[:4]), fit.predict(data[:4]))
    pd.testing.assert_frame_equal(loaded.variance_partition(), fit.variance_partition())
    pd.testing.assert_frame_equal(loaded.conf_int(), fit.conf_int(), rtol=0.01)
    pd.testing.assert_frame_equal(loaded.conf_int(0.2).tail(3), fit.conf_int(0.2).tail(3))
    with pytest.raises(jc.JointcatError, match="does not hold"):
        loaded.random_effects("a")
    with pytest.raises(jc.JointcatError, match="no ids"):
        fit.given({"a": 3}).save(tmp_path / "known.json")
    assert not (tmp_path / "known.json").exists()


def test_a_crossed_table_names_its_factors_and_its_errors():
    data = items(slope=1).rename(columns={"a": "image", "b": "rater"})
    fit = jc.mixed("y ~ x + (1 | image) + (x | rater)", data)
    table = jc.table(fit, labels={"x": "Contrast"})
    text = " ".join(str(table).split())
    assert table.to_frame()["covariate"].tolist()[-4:] == [
        "SD of the intercept between images",
        "SD of the intercept between raters",
        "SD of the slope of contrast between raters",
        "Correlation of the intercept and the slope of contrast, over raters",
    ]
    assert "Images analysed 40 Raters analysed 8" in text
    assert "levels of image and of rater vary beyond it" in text and "robust" not in text
    assert fit.df["sd[rater]"] == 7


def test_crude_and_subgroup_effects_are_those_of_mixed_fits():
    data = items().assign(g=lambda d: d["a"] % 2)
    fit, alone, both = (jc.mixed(f"y ~ {x} + (1 | a) + (1 | b)", data) for x in ("x + g", "x", "x * g"))
    crude = jc.table(fit, crude=True).to_frame().query("model == 'Crude' and covariate == 'x'")
    assert crude[["estimate", "lower"]].dropna().to_numpy() == pytest.approx(
        alone.odds_ratios()[["odds_ratio", "lower"]].to_numpy(), rel=1e-3
    )
    assert fit.subgroups("x", "g").table["estimate"].to_numpy() == pytest.approx(
        np.exp(both.params[["x", "x:g"]].cumsum().to_numpy()), rel=1e-3
    )


def test_a_pooled_sd_has_the_interval_that_holds_near_zero(tmp_path):
    data = items(people=12)
    one, other = (jc.mixed("y ~ x + (1 | a)", own) for own in (data, items(3, people=12)))
    assert one.conf_int().loc["sd[a]", "lower"] == 0 < one.params["sd[a]"]
    pd.testing.assert_frame_equal(jc.pool([one, one]).conf_int().tail(1), one.conf_int().tail(1))
    pooled = jc.pool([one, other])
    pooled.save(tmp_path / "pooled.json")
    for own in (pooled, jc.load(tmp_path / "pooled.json")):
        row = jc.table(own).to_frame().iloc[-1]
        assert row["estimate"] == pytest.approx((one.params + other.params)["sd[a]"] / 2)
        assert row[["lower", "upper"]].tolist() == pytest.approx(pooled.conf_int().loc["sd[a]"].tolist())


def test_each_nested_factor_has_its_icc():
    data = items().assign(half=lambda d: d["b"] // 4, pair=lambda d: d["b"] // 2)
    found = jc.mixed("y ~ (1 | a/half/pair)", data).icc()["estimate"]
    # The balanced analysis of variance, from the responses up.
    means = [data["y"], *(data.groupby(["a", *by])["y"].transform("mean") for by in (["pair"], ["half"], []))]
    squares = (np.diff([*means, np.full(320, data["y"].mean())], axis=0) ** 2).sum(1) / [160, 80, 40, 39]
    parts = np.diff(squares, prepend=0) / [1, 2, 4, 8]
    assert found.to_numpy() == pytest.approx(1 - parts.cumsum()[:3] / parts.sum())
    assert found.index[1:].tolist() == ["same a, same half, other pair", "same a, other half"]
    with pytest.raises(jc.JointcatError, match="variance_partition"):
        jc.mixed("y ~ (1 | a) + (1 | b)", data).icc()


def test_an_inner_factor_is_the_same_under_either_name():
    data = items().assign(top=lambda d: d["a"] // 4)
    inner, slash, plus = (jc.mixed(f"y ~ {t}", data) for t in ("(1|a)", "(1|top/a)", "(1|top) + (1|a)"))
    assert jc.compare(inner, slash)["p_value"][1] == pytest.approx(jc.compare(inner, plus)["p_value"][1])
    halves = data.assign(a=data["a"] % 4)
    assert jc.compare(inner.refit(halves), slash.refit(halves))["p_value"].isna().all()


@pytest.mark.parametrize("terms", ["(1 | a)", "(1 | a/half)", "(1 | a) + (1 | b)"])
def test_residuals_influence_and_validation(terms):
    data = items().assign(half=lambda d: d["b"] // 4)
    fit = jc.mixed(f"y ~ x + {terms}", data)
    zero, z = fit.predict()[0], fit.residuals("marginal")
    assert ((special.ndtr(z) > zero) == data["y"]).all() and z.equals(fit.residuals()) == ("+" in terms)
    steps = fit.influence()
    worst = steps["cooks_distance"].idxmax()
    moved = (fit.params - fit.refit(data[data["a"] != worst]).params)[:2]
    assert steps.loc[worst, moved.index].to_numpy() == pytest.approx(moved.to_numpy(), abs=0.01)
    held = fit.validate(2).predictions[1]
    fold = data["a"].isin(data.loc[held == held[0], "a"])
    assert fold.sum() == 160
    assert held[fold].to_numpy() == pytest.approx(fit.refit(data[~fold]).predict(data[fold])[1].to_numpy())


def test_the_command_takes_a_time(tmp_path):
    options = ["--time", "age", "--save", str(tmp_path / "fit.json")]
    assert (
        CliRunner().invoke(jointcat, ["mixed", "wheeze", "wheeze ~ age + (1 | id)", *options]).exit_code == 0
    )
    data = jc.datasets.load("wheeze")
    pd.testing.assert_frame_equal(
        jc.load(tmp_path / "fit.json").forecast_probabilities(data[-8:]),
        jc.mixed("wheeze ~ age + (1 | id)", data, time="age").forecast_probabilities(data[-8:]),
    )


def test_the_command_saves_a_penalised_fit(tmp_path):
    data, formula = items(), "y ~ x + (1 | a) + (1 | b)"
    data.to_csv(file := tmp_path / "data.csv", index=False)
    options = ["--penalty", "firth", "--save", str(tmp_path / "fit.json")]
    result = CliRunner().invoke(jointcat, ["mixed", str(file), formula, *options])
    assert result.exit_code == 0 and "Firth" in result.output
    pd.testing.assert_frame_equal(
        jc.load(tmp_path / "fit.json").conf_int(), jc.mixed(formula, data, penalty="firth").conf_int()
    )


@pytest.mark.parametrize("command", [["analyze"], ["gee"], ["fit", "--association", "I"]])
def test_other_commands_point_to_mixed(command):
    result = CliRunner().invoke(jointcat, [*command, "wheeze", "wheeze ~ age + (1 | id)"])
    assert isinstance(result.exception, jc.JointcatError) and "jointcat mixed" in str(result.exception)
