"""Square tables against R, R. North's thesis, statsmodels and closed forms."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.inter_rater import cohens_kappa

import jointcat as jc

from support import shared

EYES = ["right", "left"]
GRADES = ["None", "mild", "bad"]
COUNTS = [[20, 7, 2], [3, 15, 6], [1, 4, 9]]


@cache
def vision(name):
    return jc.square(jc.datasets.load(name), EYES, weights="count")


def reference(name):
    return next(c for c in shared.reference("tables.json")["cases"] if c["name"] == name)["values"]


def kinds(result):
    return {notice.kind for notice in result.notices}


@pytest.mark.parametrize("name", ["vision_women", "vision_men"])
def test_reference(name):
    result, checked = vision(name), 0
    models, tests, kappas = result.models(), result.tests(), result.agreement()
    for key, values in reference(f"E_square_{name}").items():
        if "G2" in values:
            model = key.removesuffix("_ml")
            found = models.loc[model, ["g2", "x2", "df"]]
            assert list(found) == pytest.approx([values[k] for k in ("G2", "X2", "df")], abs=1e-5)
            found = result.parameters().loc[model] if "estimate" in values else None
        elif "statistic" in values:
            assert list(tests.loc[key]) == pytest.approx([values[k] for k in ("statistic", "df", "p")])
        elif "estimate" in values:
            found = kappas.loc[[key]]
        else:
            continue
        if "estimate" in values:
            np.testing.assert_allclose(found["estimate"], values["estimate"], 1e-6)
            np.testing.assert_allclose(found["std_error"], values["se"], 1e-6)
        checked += 1
    assert checked == 15


@pytest.mark.parametrize(
    ("name", "model", "g2", "df", "p"),
    [
        # Table 2.11, with its two misprinted rows corrected, and Table 2.17.
        ("vision_women", "marginal_homogeneity", "11.987", 3, 0.0075),
        ("vision_women", "symmetry", "19.25", 6, 0.0038),
        ("vision_women", "quasi_independence", "199.1", 5, 0),
        ("vision_women", "proportional_odds_symmetric", "12.432", 5, 0.0293),
        ("vision_women", "quasi_symmetry", "7.271", 3, 0.0637),
        ("vision_women", "conditional_symmetry", "7.353", 5, 0.1957),
        ("vision_women", "proportional_odds", "0.394", 2, 0.8212),
        ("vision_women", "diagonals_parameter_symmetry", "0.498", 3, 0.9194),
        ("vision_men", "marginal_homogeneity", "3.68", 3, 0.2982),
        ("vision_men", "symmetry", "4.77", 6, 0.5736),
    ],
)
def test_thesis_models(name, model, g2, df, p):
    row = vision(name).models().loc[model]
    assert f"{row['g2']:.{len(g2.split('.')[1])}f}" == g2
    assert (row["df"], row["p_value"]) == pytest.approx((df, p), abs=1e-4)


def test_regression_fits_share_the_likelihood():
    result = vision("vision_women")
    models, eyes = result.models(), jc.stack(jc.datasets.load("vision_women"), {"y": EYES})
    keys = {"cluster": "cluster", "unit": "unit", "weights": "count"}
    symmetry = jc.fit("y ~ 1", eyes, association=jc.Saturated(symmetric=True), **keys)
    independence = jc.fit("y ~ unit", eyes, association="I", margins="nominal", **keys)
    assert list(models["aic"][["symmetry", "independence"]]) == pytest.approx(
        [symmetry.aic, independence.aic]
    )
    # The row POWC of Table 2.11.
    constraints = ["tau[3,4] = tau[4,3]", "tau[2,4] = tau[4,2]"]
    powc = jc.fit("y ~ unit", eyes, association="saturated", constraints=constraints, **keys)
    assert models["g2"]["symmetry"] - 2 * (powc.llf - symmetry.llf) == pytest.approx(5.599, abs=5e-4)


def test_implied_ratios_and_shift():
    women = vision("vision_women")  # Table 2.8
    assert women.dependence_ratios("proportional_odds").loc[2, 3] == pytest.approx(0.4966, abs=1e-4)
    shift = women.parameters().loc["proportional_odds", "shift"]
    assert (shift["estimate"], shift["std_error"]) == pytest.approx((-0.0539, 0.0158), abs=1e-4)
    assert vision("vision_men").dependence_ratios("symmetry").loc[3, 4] == pytest.approx(0.4465, abs=1e-4)


def test_residuals():
    result = vision("vision_men")
    for model, row in result.models().iterrows():
        assert result.fitted(model).to_numpy().sum() == pytest.approx(3242)
        assert (result.residuals(model) ** 2).to_numpy().sum() == pytest.approx(row["x2"])
        assert (result.residuals(model, "deviance") ** 2).to_numpy().sum() == pytest.approx(row["g2"])
    n = result.table.to_numpy()
    expected = sm.stats.Table(n).standardized_resids
    np.testing.assert_allclose(result.residuals("independence", "standardised"), expected)
    cells = result.plot_residuals().images[0].get_array()
    np.testing.assert_allclose(cells, (n - n.T) / np.sqrt(n + n.T), atol=1e-9)


def test_mcnemar():
    values = reference("E_mcnemar_bilirubin")
    result = jc.square(jc.datasets.load("bilirubin"), ["pre", "post"], weights="count")
    tests = result.tests().iloc[:4]
    assert list(tests["statistic"][:2]) == pytest.approx([values["statistic"], values["statistic_corrected"]])
    assert list(tests["p_value"]) == pytest.approx(
        [values[f"p_{k}"] for k in ("uncorrected", "corrected", "exact", "mid")]
    )
    assert list(tests["odds_ratio"]) == pytest.approx([values["c"] / values["b"]] * 4)
    shares = (tests[["lower", "upper"]] / (1 + tests[["lower", "upper"]])).to_numpy()
    for found, method in zip(shares, ["wilson", "wilsoncc", "exact"], strict=False):
        assert found == pytest.approx(stats.binomtest(14, 20).proportion_ci(method=method))
    assert stats.binom.cdf([13, 14], 20, shares[3, 1]).mean() == pytest.approx(0.025)
    assert result.models()["g2"]["marginal_homogeneity"] == pytest.approx(3.291, abs=5e-4)
    assert result.residuals("marginal_homogeneity", "standardised").loc[0, 1] == pytest.approx(3.2**0.5)


def test_every_form_of_input_gives_one_table():
    table = pd.DataFrame(COUNTS, GRADES, GRADES)
    wide = table.stack().rename_axis(EYES).reset_index(name="w")
    people = wide.loc[wide.index.repeat(wide["w"])].reset_index(drop=True)
    graded = people[EYES].astype(pd.CategoricalDtype(GRADES, ordered=True))
    results = [
        jc.square(table.iloc[::-1, [1, 2, 0]], levels=GRADES),
        jc.square(table.rename(columns=lambda c: f" {c.upper()}"), levels=GRADES),
        jc.square(np.array(COUNTS, float), levels=GRADES),
        jc.square(pd.crosstab(people["right"], people["left"], margins=True), levels=GRADES),
        jc.square(pd.crosstab(graded["right"], graded["left"])),
        jc.square(graded, EYES),
        jc.square(graded["right"], graded["left"]),
        jc.square(wide.assign(unit=1, cluster=2), EYES, weights="w", levels=GRADES),
        jc.square(
            jc.stack(wide, {"y": EYES}), "y", cluster="cluster", unit="unit", weights="w", levels=GRADES
        ),
    ]
    for result in results:
        assert (result.table.to_numpy().tolist(), result.levels) == (COUNTS, GRADES)
        assert len(result.agreement()) == 16


def test_ordinal_models_need_an_order():
    for result in (jc.square(pd.DataFrame(COUNTS, GRADES, GRADES)), jc.square(COUNTS)):
        assert len(result.models()) == 5 and len(result.agreement()) == 5
        with pytest.raises(jc.ModelError, match="must be one of"):
            result.fitted("conditional_symmetry")


def test_absent_levels_are_padded_and_keep_their_place():
    table = pd.DataFrame([[9, 2, 1], [3, 8, 4]], [1, 2], ["1", "2", "4"])
    result = jc.square(table, levels=[1, 2, 3, 4])
    whole = [[9, 2, 0, 1], [3, 8, 0, 4], [0] * 4, [0] * 4]
    assert result.table.to_numpy().tolist() == whole and {"padded", "empty-level"} <= kinds(result)
    for name, weights in {"kappa": None, "kappa_linear": "linear", "kappa_quadratic": "quadratic"}.items():
        other = cohens_kappa(np.array(whole), wt=weights)
        found = result.agreement().loc[name, ["estimate", "std_error", "p_value"]]
        assert list(found) == pytest.approx([other.kappa, other.std_kappa, other.pvalue_two_sided])
    assert list(result.models()["df"][["independence", "symmetry"]]) == [2, 3]
    assert result.dependence_ratios().loc[4].isna().all()


def test_incomplete_pairs_are_counted():
    result = jc.square(pd.DataFrame({"a": [1, 2, 1, None, 3], "b": [1, 2, 2, 1, None]}), ["a", "b"])
    assert result.n_clusters == 3 and "2 of 5 clusters" in result.notices[0]


def test_perfect_agreement():
    result = jc.square(np.diag([5, 4, 3]), levels=[1, 2, 3])
    assert list(result.tests()["p_value"]) == [1, 1, 1] and list(result.tests()["df"]) == [0, 0, 0]
    assert (result.models()["g2"][1:] == 0).all() and (result.models()["df"][1:] == 0).all()
    agreement = result.agreement()
    assert (agreement[["estimate", "upper"]] == 1).all(axis=None) and agreement["lower"].between(0, 0.9).all()
    assert "no-discordant" in kinds(result)
    binary = jc.square(np.diag([5, 4])).tests()
    assert (binary["p_value"] == 1).all() and binary["odds_ratio"].isna().all()


def test_change_in_one_direction():
    result = jc.square([[0, 3, 2], [0, 0, 4], [0, 0, 0]], levels=[1, 2, 3])
    assert "proportional_odds" not in result.models().index and {"not-fitted", "no-estimate"} <= kinds(result)
    assert result.parameters().loc["conditional_symmetry", "estimate"].isna().all()
    everyone = jc.square(pd.DataFrame({"a": [0] * 6, "b": [1] * 6}), ["a", "b"], levels=[0, 1])
    tests = everyone.tests()
    assert list(tests.loc["mcnemar_exact", ["p_value", "odds_ratio"]]) == pytest.approx([1 / 32, np.inf])
    assert np.isnan(tests["p_value"]["bhapkar"]) and "undefined" in kinds(everyone)


def test_an_empty_pair_of_cells_has_no_degree_of_freedom():
    result = jc.square([[9, 4, 0], [1, 8, 2], [0, 5, 7]])
    assert list(result.tests().loc["bowker"][:2]) == pytest.approx([9 / 5 + 9 / 7, 2])
    assert list(result.models().loc["symmetry", ["df", "df_unadjusted"]]) == [2, 3]


@pytest.mark.parametrize("seed", range(25))
def test_sparse_log_linear_fits_are_maxima(seed):
    rng, k = np.random.default_rng(seed), 3 + seed % 3
    n = rng.poisson(rng.gamma(0.4, 10 ** (seed % 4), (k, k))) + np.eye(k, k, 1, int)
    result, (i, j), eye = jc.square(n, levels=range(k)), np.indices((k, k)).reshape(2, -1), np.eye(k)
    pairs = pd.get_dummies(np.minimum(i, j) * k + np.maximum(i, j))
    designs = {
        "quasi_symmetry": [pairs, eye[j]],
        "ordinal_quasi_symmetry": [pairs, j],
        "quasi_independence": [eye[i], eye[j], eye[i] * eye[j]],
        "quasi_uniform_association": [eye[i], eye[j], eye[i] * eye[j], i * j],
    }
    for name, parts in designs.items():
        x, m = np.column_stack(parts).astype(float), result.fitted(name).to_numpy().ravel()
        np.testing.assert_allclose(m @ x, n.ravel() @ x, atol=1e-6)
        logs = np.log(m[m > 0])
        np.testing.assert_allclose(x[m > 0] @ np.linalg.lstsq(x[m > 0], logs)[0], logs, atol=1e-7)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[1, -2], [3, 4]], "-2"),
        ([[1, 2.5], [3, 4]], "2.5"),
        ([[1, np.nan], [3, 4]], "empty cells"),
        ([[0, 0], [0, 0]], "no counts"),
        ([[7, 0], [0, 0]], "constant"),
        ([[1, 2, 3], [4, 5, 6]], "not square"),
        ("eyes.csv", "crosstab"),
        (pd.DataFrame(COUNTS, GRADES, list("xyz")), "do not overlap"),
        (pd.DataFrame(COUNTS, columns=[1, 2, 3]), "no labels"),
        (pd.DataFrame(COUNTS, list("aab"), list("abc")), "twice"),
        (pd.DataFrame([[1, 2, 3], [4, 5, 9], [5, 7, 12]], list("abS"), list("abS")), "sums of the others"),
        (jc.datasets.load("bilirubin"), "name the two columns"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(jc.DataError, match=message):
        jc.square(table)


def test_paired_refusals():
    with pytest.raises(jc.DataError, match="not pairs"):
        jc.square([1, 2, 1], [1, 2])
    with pytest.raises(jc.DataError, match="use matched"):
        jc.square(jc.datasets.load("pathologists"), list("ABC"), weights="count")
    with pytest.raises(jc.DataError, match="do not overlap"):
        jc.square(pd.DataFrame({"a": ["x", "y"], "b": ["u", "v"]}), ["a", "b"])


def test_labels_stay_text():
    labels = [r"$\oops$", "<b>", "_c"]
    result = jc.square(pd.DataFrame(COUNTS, labels, labels))
    result.plot_residuals("independence").figure.canvas.draw()
    assert "&lt;b&gt;" in result.summary()._repr_html_()


def test_two_polars_columns_keep_their_names_and_order():
    i, j = np.divmod(np.repeat(np.arange(9), np.ravel(COUNTS)), 3)
    sides = [
        pl.Series(name, np.take(GRADES, k), pl.Enum(GRADES)) for name, k in zip(EYES, (i, j), strict=True)
    ]
    table = jc.square(*sides).table
    assert (table.to_numpy().tolist(), list(table), table.index.name) == (COUNTS, GRADES, "right")
