"""Matched sets that share clusters, against sums by hand, copies of independent sets, and simulation."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import jointcat as jc
from benchmarks.clustered_tables import ratings
from jointcat.cli import jointcat

PAIR = ["A", "B"]


def teeth(n=30, q=2, cuts=(0,), most=8):
    return ratings(n, 1, most, q, cuts, np.random.default_rng(3))


def test_mcnemar_uses_the_clusters_totals_and_flips_their_signs():
    data = teeth(n=14, most=20)
    totals = (data["B"] - data["A"]).groupby(data["id"]).sum().to_numpy()
    tests = jc.square(data, PAIR, cluster="id").tests()
    assert tests["statistic"]["mcnemar"] == pytest.approx(totals.sum() ** 2 / (totals @ totals))
    flips = np.array(list(product([-1, 1], repeat=14))) @ totals
    assert tests["p_value"]["mcnemar"] == pytest.approx(np.mean(abs(flips) >= abs(totals.sum())), abs=0.015)
    assert tests["statistic"]["bowker"] == pytest.approx(tests["statistic"]["mcnemar"])


def test_many_raters_use_the_variance_of_the_clusters_totals():
    data = teeth(n=400, q=3, cuts=(-0.5, 0.5))
    totals = np.column_stack(
        [((data[r] == a) * 1 - (data["C"] == a)).groupby(data["id"]).sum() for r in PAIR for a in (0, 1)]
    )
    statistic = totals.sum(0) @ np.linalg.solve(totals.T @ totals, totals.sum(0))
    row = jc.matched(data, list("ABC"), cluster="id").tests().loc["mantel_haenszel"]
    assert list(row) == pytest.approx([statistic, 4, stats.chi2.sf(statistic, 4)])


@pytest.mark.parametrize("cuts", [(0,), (-0.5, 0.5)])
def test_copies_within_a_cluster_add_nothing(cuts):
    once = teeth(n=1500, cuts=cuts, most=1)
    alone, copied = jc.square(once, PAIR), jc.square(pd.concat([once] * 4), PAIR, cluster="id")
    for method in ("agreement", "differences"):
        found, expected = (getattr(x, method)()[["estimate", "lower", "upper"]] for x in (copied, alone))
        np.testing.assert_allclose(found, expected, atol=3e-4)
    np.testing.assert_allclose(copied.agreement()["std_error"], alone.agreement()["std_error"], rtol=1e-3)
    tests = copied.tests().dropna(how="all")
    np.testing.assert_allclose(tests.astype(float), alone.tests().loc[tests.index].astype(float), rtol=2e-3)


def test_the_error_of_kappa_is_that_of_the_jackknife_over_clusters():
    data = teeth(n=150)

    def kappa(rows):
        chance = rows["A"].mean() * rows["B"].mean() + (1 - rows["A"].mean()) * (1 - rows["B"].mean())
        return ((rows["A"] == rows["B"]).mean() - chance) / (1 - chance)

    jackknife = np.sqrt(149 * np.var([kappa(data[data["id"] != i]) for i in range(150)]))
    found = jc.square(data, PAIR, cluster="id").agreement()["std_error"]["kappa"]
    assert found == pytest.approx(jackknife, rel=0.02)
    assert found > 1.1 * jc.square(data, PAIR).agreement()["std_error"]["kappa"]


@pytest.mark.parametrize(("analysis", "q"), [(jc.square, 2), (jc.matched, 3)])
def test_every_form_of_the_data_gives_one_result(analysis, q, tmp_path):
    raters, data = list("ABC")[:q], teeth(q=q).astype(float)
    data.loc[::7, "A"], data.loc[::11, raters] = np.nan, np.nan
    data["tooth"], data["n"] = data.groupby("id").cumcount(), 1 + data["id"] % 2
    whole = pd.concat([data, data[data["n"] == 2].assign(id=lambda d: d["id"] + 100)])
    expected = analysis(whole, raters, cluster="id")
    long = jc.stack(whole, {"y": raters}).dropna().sample(frac=1, random_state=0)
    for other in (
        analysis(data, raters, cluster="id", weights="n"),
        analysis(long, "y", cluster="id", group="tooth", unit="unit"),
    ):
        pd.testing.assert_frame_equal(other.agreement(), expected.agreement())
        pd.testing.assert_frame_equal(other.tests(), expected.tests())
    for frame, words in (
        (whole, ["--stack", "y=" + ",".join(raters)]),
        (long, ["y", "--group", "tooth", "--unit", "unit"]),
    ):
        frame.to_csv(path := tmp_path / "teeth.csv", index=False)
        out = CliRunner().invoke(jointcat, ["square", str(path), *words, "--cluster", "id", "--json"]).stdout
        lower = json.loads(out)["agreement"]["fleiss_kappa"]["lower"]
        assert lower == pytest.approx(expected.agreement()["lower"]["fleiss_kappa"])


def test_what_needs_independent_sets_is_withheld():
    for result in (
        jc.square(teeth(cuts=(-0.5, 0.5)), PAIR, cluster="id"),
        jc.matched(teeth(q=3), list("ABC"), cluster="id"),
    ):
        assert result.models()[["p_value", "aic"]].isna().all(axis=None)
        assert result.parameters().drop(columns="estimate").isna().all(axis=None)
        assert "lie in 30 clusters" in str(result.summary())
    assert result.tests().loc["symmetry_given_quasi_symmetry"].isna().all()
    assert jc.square(teeth(), PAIR, cluster="id").tests().loc["mcnemar_exact"].isna().all()


def test_clusters_of_one_set_change_nothing():
    data = teeth(most=1)
    assert str(jc.square(data, PAIR, cluster="id").summary()) == str(jc.square(data, PAIR).summary())


def test_perfect_agreement_counts_each_cluster_once():
    once = pd.DataFrame({"A": [0, 1] * 8, "B": [0, 1] * 8, "id": range(16)})
    alone, copied = jc.square(once, PAIR), jc.square(pd.concat([once] * 5), PAIR, cluster="id")
    np.testing.assert_allclose(copied.agreement()["lower"], alone.agreement()["lower"])
    assert list(copied.tests().loc["mcnemar", ["p_value", "lower", "upper"]]) == [1, 0, np.inf]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"id": 1}, {}, "one cluster"),
        ({"id": lambda d: d["id"].where(d.index > 0)}, {}, "'id' is missing"),
        ({"n": lambda d: d.index + 1}, {"weights": "n"}, "varies within the cluster"),
        ({}, {"group": "id"}, "leave out unit= and group="),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(jc.JointcatError, match=message):
        jc.square(teeth().assign(**change), PAIR, cluster="id", **options)
