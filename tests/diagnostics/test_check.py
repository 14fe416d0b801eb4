import json
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jointcat as jc
from jointcat.diagnostics import association_test, expected
from jointcat.diagnostics.tallies import Layout

KEYS = {"cluster": "id", "unit": "t"}
POWC = ["tau[3,4] = tau[4,3]", "tau[2,4] = tau[4,2]"]


def table_fit(name, units, formula, association, constraints=(), unit="unit"):
    data = jc.stack(jc.datasets.load(name), {"y": units})
    keys = {"cluster": "cluster", "unit": unit, "weights": "count"}
    return jc.fit(formula, data, association=association, constraints=constraints, **keys)


@cache
def raters():
    return table_fit("pathologists", list("ABCDEFG"), "y ~ unit", "L")


def synthetic(n, q, association, own, f=2, dropout=None):
    frame = pd.DataFrame({"id": np.repeat(range(n), q), "t": np.tile(range(q), n)}).assign(
        x=lambda d: d.id % 2
    )
    params = ({"Intercept": -0.6} if f == 2 else {"0|1": 0, "1|2": 1}) | {"x": 0.3} | own
    options = {"levels": range(f), "dropout": dropout, "rng": 0}
    return jc.simulate("y ~ x", frame, association=association, params=params, **options, **KEYS)


def test_the_margins_of_the_pathologists():
    """North's thesis, Table 2.22."""
    margins = raters().check(0).margins
    np.testing.assert_allclose(
        margins.observed, [0.5593, 0.6695, 0.3814, 0.2712, 0.6017, 0.2119, 0.5593], atol=5e-5
    )
    np.testing.assert_allclose(
        margins.fitted, [0.5602, 0.5979, 0.3983, 0.2794, 0.5884, 0.2168, 0.5862], atol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "formula", "association", "constraints", "g2", "df", "p"),
    [
        ("vision_women", "y ~ 1", "saturated", (), 11.987, 3, 0.0075),
        ("vision_women", "y ~ 1", "saturated-symmetric", (), 19.25, 6, 0.0038),
        ("vision_women", "y ~ unit", "saturated", (), 0.394, 2, 0.8212),
        ("vision_women", "y ~ unit", "saturated", POWC, 5.599, 4, 0.2311),
        ("vision_women", "y ~ unit", "saturated", [*POWC, "tau[2,3] = tau[3,2]"], 12.432, 5, 0.0293),
        ("vision_men", "y ~ 1", "saturated", (), 3.68, 3, 0.2982),
        ("vision_men", "y ~ 1", "saturated-symmetric", (), 4.77, 6, 0.5736),
    ],
)
def test_g2_of_the_vision_fits(name, formula, association, constraints, g2, df, p):
    """North's thesis, Tables 2.11 and 2.17, which round G2 before they look up p."""
    check = table_fit(name, ["right", "left"], formula, association, constraints).check()
    assert (check.df, check.tests.loc["G2", "test"]) == (df, "chi-square")
    assert check.g2 == pytest.approx(g2, abs=0.01)
    assert check.p_value == pytest.approx(p, abs=1.5e-3)


def test_statistics_ratios_and_counts_match_the_listed_profiles():
    fit, wide = raters(), jc.datasets.load("pathologists")
    check, p = fit.check(0), fit.profile_probabilities().iloc[0]
    profiles = np.array(p.index.tolist())
    seen = wide.set_index(list("ABCDEFG"))["count"].reindex(p.index.tolist(), fill_value=0).to_numpy()
    assert check.x2 == pytest.approx(stats.chisquare(seen, 118 * p).statistic)
    assert check.g2 == pytest.approx(stats.power_divergence(seen, 118 * p, lambda_=0).statistic)
    assert np.isnan(check.tests.p_value["G2"]) and check.df == 127 - 9
    np.testing.assert_allclose(check.counts.fitted, np.bincount(profiles.sum(1), 118 * p))
    np.testing.assert_array_equal(check.counts.observed, np.bincount(profiles.sum(1), seen))
    np.testing.assert_allclose(check.ratios.fitted, fit.dependence_ratios().ratio)
    both, a, b = seen @ (profiles[:, 0] * profiles[:, 1]), *(seen @ profiles[:, :2])
    ratio = 118 * both / (a * b)
    half = stats.norm.ppf(0.975) * np.sqrt(1 / both - 1 / a - 1 / b + (2 * ratio - 1) / 118)
    np.testing.assert_allclose(
        check.ratios.loc[0, ["observed", "upper"]].tolist(), [ratio, ratio * np.exp(half)]
    )


def test_units_without_names_are_exchangeable():
    data = synthetic(3000, 3, "gaussian", {"rho": 0.4}, f=3)
    fit = jc.fit("y ~ x", data, cluster="id", association="gaussian")
    check, g2 = fit.check(), 0
    for _, rows in data.groupby("x"):
        cells = Counter()
        for profile, p in fit.profile_probabilities(rows[:3]).iloc[0].items():
            cells[tuple(sorted(profile))] += 1500 * p
        seen = Counter(map(tuple, np.sort(rows.y.to_numpy().reshape(-1, 3))))
        g2 += 2 * sum(n * np.log(n / cells[cell]) for cell, n in seen.items())
    assert (check.g2, check.df) == (pytest.approx(g2), 2 * 9 - 4)
    assert set(check.ratios.units) == {"all"} and check.markov.empty
    assert check.ratios.fitted.between(check.ratios.lower, check.ratios.upper).all()


def test_a_sparse_table_gets_a_bootstrap_that_tells_right_from_wrong():
    data = synthetic(120, 5, "M", {"tau": 2})
    right, wrong = (jc.fit("y ~ x", data, association=code, **KEYS).check(19).tests for code in "MN")
    assert (right.test.drop("association") == "bootstrap (19 of 19)").all()
    assert (right.p_value > 0.05).all()
    assert (wrong.p_value[["G2", "pairs"]] == 0.05).all()


def test_the_markov_check():
    chain = (
        jc.fit("y ~ 1", synthetic(4000, 4, "M", {"tau": 1.8, "x": 0}), association="M", **KEYS)
        .check(0)
        .markov
    )
    np.testing.assert_allclose(chain.fitted, 1)
    np.testing.assert_allclose(chain.observed, 1, atol=0.04)
    data = synthetic(4000, 3, "gaussian", {"rho": 0.6})
    row = jc.fit("y ~ x", data, association="gaussian", **KEYS).check(0).markov.iloc[0]
    y = data.y.to_numpy().reshape(-1, 3)
    tau = [y[:, units].prod(1).mean() / y[:, units].mean(0).prod() for units in ([0, 1, 2], [0, 1], [1, 2])]
    assert row.observed == pytest.approx(tau[0] / (tau[1] * tau[2]))
    assert 1 < row.lower < row.fitted < row.upper


@pytest.mark.parametrize(
    "code", ["I", "L", "D", "NM", "gaussian", "gaussian-ar1", "odds-ratio", "saturated-symmetric"]
)
def test_exact_sums_and_draws_agree_with_missing_responses_and_weights(code, monkeypatch):
    data = synthetic(100, 4, "gaussian", {"rho": 0.4}, f=3).assign(n=lambda d: 1 + d.id % 3)
    data.loc[np.random.default_rng(0).random(400) < 0.15, "y"] = np.nan
    fit = jc.fit("y ~ x", data, weights="n", association=code, **KEYS)
    exact = fit.check(0)
    assert exact.counts.observed.sum() == fit.n_clusters == pytest.approx(exact.counts.fitted.sum())
    assert exact.margins.n.sum() == 3 * fit.nobs
    monkeypatch.setattr(expected, "EXACT_WORK", 0)
    drawn = fit.check(0, rng=1)
    assert "ratios, counts, Markov" in " ".join(drawn.notices)
    np.testing.assert_allclose(drawn.ratios.fitted, exact.ratios.fitted, atol=0.07)
    np.testing.assert_allclose(drawn.markov.fitted, exact.markov.fitted, atol=0.15)
    np.testing.assert_allclose(drawn.counts.fitted, exact.counts.fitted, atol=1.5)


@pytest.mark.parametrize("dropout", ["mar", "mnar"])
def test_fitted_values_allow_for_dropout(dropout):
    own = {"tau": 2.1, "dropout:Intercept": -2.5, "dropout:previous": 2.5}
    own |= {"dropout:current": 0.5} if dropout == "mnar" else {}
    data = synthetic(4000, 4, "M", own, dropout=dropout)
    fit = jc.fit("y ~ x", data, association="M", dropout=dropout, **KEYS)
    check = fit.check(1)
    np.testing.assert_allclose(check.margins.fitted, check.margins.observed, atol=0.02)
    assert check.margins.observed.iloc[-1] < fit.predict()[1].mean() - 0.1
    assert (check.tests.test[["pairs", "counts"]] == "bootstrap (1 of 1)").all()
    assert ("association" in check.tests.index) == (dropout == "mar")


@pytest.mark.parametrize("unit", ["t", None])
def test_a_thousand_units(unit):
    data = synthetic(12, 1000, "L", {"share": 0.5, "kappa": 0.4})
    check = jc.fit("y ~ x", data, cluster="id", unit=unit, association="L").check()
    np.testing.assert_allclose(check.ratios.fitted, check.ratios.observed, atol=0.05)
    assert check.counts.fitted.sum() == pytest.approx(12)
    assert np.isnan(check.g2) == (unit is not None)
    assert len(check.summary().splitlines()) < 90


def test_a_regression_without_a_likelihood_gets_the_observed_part():
    data = synthetic(200, 4, "M", {"tau": 2})
    check, whole = (
        jc.gee("y ~ x", data, **KEYS).check(),
        jc.fit("y ~ x", data, association="I", **KEYS).check(0),
    )
    pd.testing.assert_frame_equal(check.margins, whole.margins, atol=1e-6)
    pd.testing.assert_frame_equal(check.ratios, whole.ratios.drop(columns="fitted"), atol=1e-6)
    np.testing.assert_allclose(whole.ratios.fitted, whole.ratios.independent)
    assert check.tests.empty and np.isnan(check.p_value) and "Markov" in check.summary()
    assert "covariates alone" in check.plot_ratios().get_legend().get_texts()[0].get_text()


def test_output_keeps_labels_as_text():
    data = synthetic(200, 2, "M", {"tau": 2}).assign(t=lambda d: d.t.map({0: "<b>$a", 1: "b$"}))
    check = jc.fit("y ~ x", data, association="M", **KEYS).check(0)
    assert "<b>" not in check._repr_html_()
    assert json.loads(json.dumps(check.to_dict()))["ratios"][0]["units"] == ["<b>$a", "b$"]
    ax = check.plot_ratios()
    assert ax.get_yticklabels()[0].get_text() == r"<b>\$a, b\$"
    assert ax.lines[0].get_xdata()[0] == check.ratios.observed[0]


def test_clusters_of_one_have_margins_only():
    check = jc.fit("y ~ x", synthetic(100, 1, "I", {}), cluster="id", association="I").check()
    assert check.ratios.empty and check.margins.fitted[0] == pytest.approx(check.margins.observed[0])
    assert "saturated" in check.summary()


def test_the_association_test_keeps_its_level_with_the_fewest_copies(monkeypatch):
    monkeypatch.setattr(association_test, "_WORK", 1)
    monkeypatch.setattr(association_test, "MANY_RESPONSES", 0)
    frame, found = synthetic(20, 10, "I", {}, 3), []
    for rng in map(np.random.default_rng, range(30)):
        frame["y"] = np.digitize(rng.normal(size=20)[frame["id"]] + rng.normal(size=200), [0, 1])
        fit = jc.fit("y ~ x", frame, cluster="id", association="gaussian")._record
        found.append(association_test.association_test(fit, Layout.of(fit.study), rng).p_value)
    assert stats.kstest(found, "uniform").pvalue > 0.01


def test_units_that_few_clusters_share_are_pooled_whatever_the_padding():
    rng, size = np.random.default_rng(0), np.r_[np.full(60, 2), 30]
    frame = pd.DataFrame({"id": np.arange(61).repeat(size), "y": rng.integers(2, size=150)})
    frame["t"] = np.concatenate([rng.choice(60, q, replace=False) for q in size])
    assert list(jc.gee("y ~ 1", frame, **KEYS).check().ratios["units"].unique()) == ["all"]


def test_the_association_test_keeps_its_level_and_its_power_where_clusters_repeat():
    def p_value(rng, serial):
        noise = rng.normal(size=(10_000, 5))
        y = rng.normal(size=(10_000, 1)) + noise[:, 1:] + serial * noise[:, :-1] > 0
        wide = pd.DataFrame(1 * y, columns=list("abcd")).value_counts().reset_index()
        keys = {"cluster": "cluster", "unit": "unit", "weights": "count"}
        fit = jc.fit("y ~ 1", jc.stack(wide, {"y": list("abcd")}), association="gaussian", **keys)._record
        return association_test.association_test(fit, Layout.of(fit.study), rng).p_value

    right, wrong = (
        [p_value(np.random.default_rng(seed), serial) for seed in range(8)] for serial in (0, 0.15)
    )
    assert np.sum(np.less(right, 0.05)) < 3 and max(wrong) < 0.05
