"""Coefficients of agreement against irrCAC, their definitions, numerical derivatives and simulation."""

import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import jointcat as jc
from benchmarks.table_calibration import SETTINGS, agreement_coverage
from jointcat.cli import jointcat

from support import shared

CASES = Path(__file__).parents[2] / "cases"
# Estimates and standard errors from the R package irrCAC 1.0.
IRRCAC = {
    "fleiss_kappa": (0.08726, 0.01705),
    "gwet_ac1": (0.10168, 0.017),
    "krippendorff_alpha": (0.08841, 0.01705),
    "brennan_prediger": (0.10026, 0.01698),
    "fleiss_kappa_quadratic": (0.47636, 0.0372),
    "gwet_ac1_quadratic": (0.62587, 0.02322),
    "krippendorff_alpha_quadratic": (0.47703, 0.0372),
    "brennan_prediger_quadratic": (0.60504, 0.02346),
}


def patchy(q=4, n=40):
    rng = np.random.default_rng(0)
    y = np.digitize(rng.normal(size=(n, 1)) + 0.7 * rng.normal(size=(n, q)), [-0.8, 0, 1]).astype(float)
    y[rng.random(y.shape) < 0.35] = np.nan
    return pd.DataFrame(y, columns=list("abcd")[:q]).dropna(how="all")


def by_definition(wide, credit, w):
    """Pair by pair, with a weight for each row. Alpha comes from Krippendorff's matrix of coincidences."""
    f, rows = len(credit), [row.dropna().astype(int).tolist() for _, row in wide.iterrows()]
    shares = w @ np.array([np.bincount(row, minlength=f) / len(row) for row in rows]) / w.sum()
    coincidences, agreed, paired = np.zeros((f, f), w.dtype), 0, 0
    for row, weight in zip(rows, w, strict=True):
        for a, b in permutations(row, 2):
            coincidences[a, b] += weight / (len(row) - 1)
            agreed += weight * credit[a, b] / (len(row) * (len(row) - 1))
            paired += weight / (len(row) * (len(row) - 1))
    chances = [shares @ credit @ shares, credit.sum() * shares @ (1 - shares) / (f * (f - 1)), credit.mean()]
    fleiss, gwet, brennan = ((agreed / paired - chance) / (1 - chance) for chance in chances)
    totals = coincidences.sum(0)
    alpha = 1 - (totals.sum() - 1) * (coincidences * (1 - credit)).sum() / (totals @ (1 - credit) @ totals)
    return np.array([fleiss, gwet, alpha, brennan])


def test_essays_with_missing_ratings():
    judges = shared.data("essays.csv").filter(like="Judge")
    row, judge = np.indices(judges.shape) + 1
    found = jc.matched(judges.mask((row + 2 * judge) % 5 == 0), list(judges)).agreement().loc[list(IRRCAC)]
    estimates, errors = np.transpose(list(IRRCAC.values()))
    np.testing.assert_allclose(found["estimate"], estimates, atol=1e-5)
    np.testing.assert_allclose(found["std_error"], errors, rtol=0.005)


@pytest.mark.parametrize(("suffix", "power"), [("", 0), ("_linear", 1), ("_quadratic", 2)])
def test_estimates_and_errors_follow_the_definitions(suffix, power):
    wide, gap = patchy(n=25), np.abs(np.subtract.outer(range(5), range(5))) / 4
    credit, ones = 1 - gap**power if power else np.eye(5), np.ones(len(wide))
    names = [name + suffix for name in ("fleiss_kappa", "gwet_ac1", "krippendorff_alpha", "brennan_prediger")]
    found = jc.matched(wide, list(wide), levels=range(5)).agreement().loc[names]
    np.testing.assert_allclose(found["estimate"], by_definition(wide, credit, ones))
    slopes = np.array([by_definition(wide, credit, ones + 1e-20j * e).imag * 1e20 for e in np.diag(ones)])
    np.testing.assert_allclose(found["std_error"], np.linalg.norm(slopes, axis=0), rtol=0.002)


def test_every_form_of_the_data_gives_one_table():
    wide = patchy()
    expected = jc.matched(wide, list(wide)).agreement()
    long = jc.stack(wide, {"y": list(wide)}).dropna().sample(frac=1, random_state=0)
    counted = wide.value_counts(dropna=False).reset_index()
    for other in (
        jc.matched(long, "y", cluster="cluster", unit="unit"),
        jc.matched(counted, list("dcba"), weights="count"),
    ):
        pd.testing.assert_frame_equal(other.agreement(), expected)


def test_plain_coefficients_ignore_the_order_of_the_levels():
    wide = patchy()
    first, second = (jc.matched(wide, list(wide), levels=v).agreement() for v in ([0, 1, 2, 3], [2, 0, 3, 1]))
    pd.testing.assert_frame_equal(first.loc[list(IRRCAC)[:4]], second.loc[list(IRRCAC)[:4]])


def test_a_square_table_keeps_lone_ratings_out_of_cohens_kappa_only():
    wide = patchy(q=2)
    found = jc.square(wide, ["a", "b"]).agreement()
    pd.testing.assert_frame_equal(found[:3], jc.square(wide.dropna(), ["a", "b"]).agreement()[:3])
    pd.testing.assert_frame_equal(found[3:], jc.matched(wide, ["a", "b"]).agreement())


def test_no_item_has_all_three_raters():
    words = ["square", str(CASES / "two_of_three_raters.csv"), "--stack", "y=A,B,C"]
    found = json.loads(CliRunner().invoke(jointcat, [*words, "--json"]).stdout)
    assert found["agreement"]["fleiss_kappa"]["estimate"] == pytest.approx(0.4375)
    assert (found["n_rated"], found["n_clusters"], found["models"], found["tests"]) == (36, 0, {}, {})
    assert "no cluster is complete" in CliRunner().invoke(jointcat, words).stdout
    with pytest.raises(jc.DataError, match="no cluster has responses at two"):
        jc.matched(pd.DataFrame({"a": [1, None], "b": [None, 2]}), ["a", "b"])


def test_the_p_value_of_fleiss_kappa_uses_the_null_error():
    wide = pd.DataFrame(np.random.default_rng(1).integers(3, size=(60, 4)))
    row = jc.matched(wide, list(wide)).agreement().loc["fleiss_kappa"]
    p = np.bincount(wide.to_numpy().ravel()) / 240
    # Fleiss, Nee and Landis (1979).
    spread = p @ (1 - p)
    error = np.sqrt(2 * (spread**2 - (p * (1 - p)) @ (1 - 2 * p)) / (60 * 4 * 3)) / spread
    assert row["p_value"] == pytest.approx(2 * stats.norm.sf(abs(row["estimate"]) / error))


def test_one_coincidence_of_a_rare_level_is_no_proof_of_agreement():
    # The normal approximation gives p = 0.00001, and Fisher's exact test 0.049.
    assert jc.square([[39, 1], [0, 1]]).agreement()["p_value"]["kappa"] > 0.04


def test_intervals_cover_where_a_level_is_rare():
    setting = SETTINGS["2 raters, a level of 10%"]
    assert agreement_coverage(setting, 30, 200, np.random.default_rng(0), 50_000).min() > 0.91


def ordinal_alpha(wide, w):
    """Krippendorff's ordinal metric: the ratings from one level to the other, less half of each end's."""
    rows = [row.dropna().astype(int).tolist() for _, row in wide.iterrows()]
    n = w @ np.array([np.bincount(row, minlength=5) * (len(row) > 1) for row in rows])
    metric = [
        [(n[min(a, b) : max(a, b) + 1].sum() - (n[a] + n[b]) / 2) ** 2 for a in range(5)] for b in range(5)
    ]
    return by_definition(wide, 1 - np.array(metric), w)[2]


def test_ordinal_alpha_and_its_error_follow_the_definition():
    wide = patchy(n=25)
    ones = np.ones(len(wide))
    found = jc.matched(wide, list(wide), levels=range(5)).agreement().loc["krippendorff_alpha_ordinal"]
    assert found["estimate"] == pytest.approx(ordinal_alpha(wide, ones))
    slopes = [ordinal_alpha(wide, ones + 1e-20j * e).imag * 1e20 for e in np.diag(ones)]
    assert found["std_error"] == pytest.approx(np.linalg.norm(slopes), rel=0.002)


def test_ordinal_alpha_of_skewed_ratings():
    found = jc.matched(pd.read_csv(CASES / "ordinal_alpha.csv"), list("ABC")).agreement()
    assert found["estimate"]["krippendorff_alpha_ordinal"] == pytest.approx(0.4470, abs=5e-5)
