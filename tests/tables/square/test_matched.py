"""Matched sets against R, statsmodels and the regression fit."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.inter_rater import fleiss_kappa

import jointcat as jc

from support import shared


def ratings(seed, n=60, q=3):
    rng = np.random.default_rng(seed)
    scores = 1.5 * rng.normal(size=(n, 1)) + rng.normal(np.linspace(0, 0.6, q), size=(n, q))
    return pd.DataFrame(np.digitize(scores, [-0.5, 1]), columns=[f"r{k}" for k in range(q)])


def test_pathologists():
    values = next(c for c in shared.reference("tables.json")["cases"] if c["name"] == "E_pathologists")[
        "values"
    ]
    result = jc.matched(jc.datasets.load("pathologists"), list("GABCDEF"), weights="count")
    assert result.n_clusters == values["n"]
    expected = [values[f"cochran_{key}"] for key in ("q", "df", "p")]
    assert list(result.tests().loc["cochran_q"]) == pytest.approx(expected, rel=1e-8, abs=0)
    assert result.agreement()["estimate"]["fleiss_kappa"] == pytest.approx(values["fleiss_kappa"])
    for model in ("complete_symmetry", "quasi_symmetry"):
        found = result.models().loc[model, ["g2", "x2", "df"]]
        assert list(found) == pytest.approx([values[model][key] for key in ("G2", "X2", "df")])
    effects, expected = result.parameters().loc["quasi_symmetry"], values["quasi_symmetry"]
    assert list(effects["estimate"]) == pytest.approx(expected["rater_effects_vs_G"], abs=1e-6)
    assert list(effects["std_error"]) == pytest.approx(expected["se"], rel=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_sparse_sets_match_the_regression_fit(seed):
    wide = ratings(seed)
    long, keys = jc.stack(wide, {"y": list(wide)}), {"cluster": "cluster", "unit": "unit"}
    models = jc.matched(long, "y", **keys).models()
    for name, symmetric in {"marginal_homogeneity": False, "complete_symmetry": True}.items():
        fit = jc.fit("y ~ 1", long, margins="nominal", association=jc.Saturated(symmetric=symmetric), **keys)
        assert list(models.loc[name, ["llf", "aic"]]) == pytest.approx([fit.llf, fit.aic], abs=1e-4)


def test_quasi_symmetry_with_three_levels():
    wide, cells = ratings(2, n=400), np.array(list(product(range(3), repeat=3)))
    counts = wide.value_counts().reindex(list(map(tuple, cells)), fill_value=0).to_numpy()
    effects = (cells[:, 1:, None] == [1, 2]).reshape(27, 4)
    design = np.column_stack([effects, pd.get_dummies(np.sort(cells) @ [9, 3, 1])]).astype(float)
    other, result = sm.GLM(counts, design, sm.families.Poisson()).fit(), jc.matched(wide, list(wide))
    found = result.models().loc["quasi_symmetry", ["g2", "x2", "df"]]
    assert list(found) == pytest.approx([other.deviance, other.pearson_chi2, other.df_resid])
    assert list(result.parameters()["estimate"]) == pytest.approx(other.params[:4])
    assert list(result.fitted("quasi_symmetry")) == pytest.approx(other.fittedvalues[counts > 0])
    # The Mantel-Haenszel statistic is the score test of those effects.
    null = sm.GLM(counts, design[:, 4:], sm.families.Poisson()).fit(tol=1e-12)
    score = null.score_test(exog_extra=design[:, :4])[0]
    assert list(result.tests().loc["mantel_haenszel"][:2]) == pytest.approx([np.ravel(score)[0], 4])


def test_two_units_are_a_square_table():
    eyes = (jc.datasets.load("wesdr"), ["right", "left"])
    sets, square = jc.matched(*eyes), jc.square(*eyes)
    expected = square.models().loc[["marginal_homogeneity", "symmetry", "quasi_symmetry"]]
    np.testing.assert_allclose(sets.models(), expected, atol=1e-4)


def test_fleiss_error():
    wide = ratings(4, q=5)
    tallies = np.column_stack([(wide == level).sum(axis=1) for level in range(3)])
    row = jc.matched(wide, list(wide)).agreement().iloc[0]
    assert row["estimate"] == pytest.approx(fleiss_kappa(tallies))

    def kappa(w):
        chance = ((w @ tallies / (5 * w.sum())) ** 2).sum()
        return (w @ (tallies * (tallies - 1)).sum(1) / (20 * w.sum()) - chance) / (1 - chance)

    slopes = [kappa(1 + 1e-20j * e).imag * 1e20 for e in np.eye(len(wide))]
    assert row["std_error"] == pytest.approx(np.linalg.norm(slopes))


def test_perfect_agreement_and_incomplete_sets():
    wide = pd.DataFrame({"a": [0, 1, 1, 0], "b": [0, 1, 1, None], "c": [0, 1, 1, 1]})
    result = jc.matched(wide, list("abc"))
    assert (result.n_clusters, result.n_rated) == (3, 4)
    assert result.agreement()["observed"]["fleiss_kappa"] == 0.75
    assert list(result.tests()["p_value"]) == [1, 1] and list(result.models()["g2"]) == [0, 0, 0]
    assert {"left-out", "no-discordant"} <= {notice.kind for notice in result.notices}


@pytest.mark.parametrize(("q", "n_models"), [(20, 2), (60, 0)])
def test_large_sets_keep_what_can_be_computed(q, n_models):
    wide = (ratings(0, 200, q) > 0).astype(int)
    result = jc.matched(wide, list(wide))
    assert len(result.models()) == n_models and "over the limit" in result.summary()
    assert result.tests()["statistic"]["cochran_q"] == pytest.approx(sm.stats.cochrans_q(wide).statistic)


def test_few_sets_keep_every_constraint_on_the_margins():
    wide = pd.DataFrame([[1, 0, 0, 0, 0], [1, 1, 0, 0, 0]] * 3)
    assert jc.matched(wide, list(wide)).models()["df"]["marginal_homogeneity"] == 4
