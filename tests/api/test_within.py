"""Conditional logistic regression, against R's clogit and against listing every arrangement of the events."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import jointcat as jc

from support import shared


def test_toenail_matches_the_exact_clogit_of_r():
    data = shared.data("toenail.csv").assign(terbinafine=lambda d: 1 * (d["treatment"] == "terbinafine"))
    fit = jc.within("y ~ time + time:terbinafine", data, cluster="id", covariance="model")
    assert fit.llf == pytest.approx(-188.94377, abs=1e-5)
    assert fit.params.to_dict() == pytest.approx({"time": -0.38159, "time:terbinafine": -0.09812}, abs=1e-5)
    assert_allclose(fit.bse, [0.04709, 0.07362], atol=1e-5)


def pairs(counts):
    """An exposed and an unexposed unit, for the patterns 10, 01, 11 and 00."""
    y = [1, 0, 0, 1, 1, 1, 0, 0]
    return pd.DataFrame({"id": np.arange(8) // 2, "x": [1, 0] * 4, "y": y, "n": np.repeat(counts, 2)})


def test_pairs_give_the_ratio_of_the_discordant_and_not_its_square():
    fit = jc.within("y ~ x", pairs([45, 53, 200, 300]), cluster="id", weights="n")
    assert fit.odds_ratios().loc["x", "odds_ratio"] == pytest.approx(45 / 53)
    assert fit.bse["x"] == pytest.approx(np.sqrt((1 / 45 + 1 / 53) * 98 / 97))
    assert (fit.n_informative, fit.df["x"]) == (98, pytest.approx(97)) and "0.849" in fit.summary()


def test_ordered_levels_maximise_the_sum_over_cuts_and_have_its_sandwich():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(30).repeat(rng.integers(1, 7, 30))})
    data[["x", "z", "known"]] = rng.normal(size=(len(data), 3))
    data["y"] = np.digitize(data["x"] + data["id"] % 3 + rng.logistic(size=len(data)), [0, 1, 2.5])
    fit = jc.within(
        "y ~ x + z", data.sample(frac=1, random_state=0), cluster="id", offset="known", covariance="robust"
    )
    llf, scores, information = 0, np.zeros((30, 2)), np.zeros((2, 2))
    for i, own in data.groupby("id"):
        x, y = own[["x", "z", "known"]].to_numpy(), own["y"].to_numpy()
        for event in (y >= cut for cut in (1, 2, 3)):
            sums = np.array([x[list(chosen)].sum(0) for chosen in combinations(range(len(y)), event.sum())])
            eta = sums @ [*fit.params, 1]
            llf += x[event].sum(0) @ [*fit.params, 1] - special.logsumexp(eta)
            p, sums = special.softmax(eta), sums[:, :2]
            scores[i] += x[event, :2].sum(0) - p @ sums
            information += (sums - p @ sums).T * p @ (sums - p @ sums)
    assert fit.llf == pytest.approx(llf) and np.abs(scores.sum(0)).max() < 1e-4
    moves = np.linalg.solve(information, scores.T)
    assert_allclose(fit.cov_params(), moves @ moves.T, rtol=1e-6)


def test_a_column_that_says_nothing_within_clusters_is_named_and_changes_nothing():
    wheeze = jc.datasets.load("wheeze")
    always = wheeze.groupby("id")["wheeze"].transform("min")
    data = wheeze.assign(year=wheeze["age"] + 1970.1 + wheeze["id"] / 7, rare=always * (wheeze["age"] == 8))
    with pytest.warns(jc.DataWarning, match="'smoking', 'year', 'rare'"):
        fit = jc.within("wheeze ~ age + smoking + year + rare", data, cluster="id")
    assert_allclose(
        fit.tidy()[["estimate", "std_error"]],
        jc.within("wheeze ~ age", data, cluster="id").tidy().iloc[:, 2:4],
    )


def test_separation_and_data_without_a_comparison_are_said():
    with pytest.warns(jc.ConvergenceWarning, match="no finite estimate for 'x'"):
        fit = jc.within("y ~ x", pairs([9, 0, 5, 5]), cluster="id", weights="n")
    assert not fit.converged and fit.odds_ratios().loc["x", "odds_ratio"] == np.inf and np.isnan(fit.bse["x"])
    with pytest.raises(jc.DataError, match="has responses that differ"):
        jc.within("y ~ x", pairs([0, 0, 5, 5]), cluster="id", weights="n")
    with pytest.raises(jc.DataError, match="a covariate that varies"):
        jc.within("y ~ n", pairs([1, 2, 5, 5]), cluster="id")
    with pytest.raises(jc.ModelError, match="no model-based"):
        jc.within("y ~ x", pairs([1] * 4).assign(y=range(8)), cluster="id", covariance="model")
    large = pd.DataFrame({"id": np.arange(200_000) // 10_000, "x": np.random.default_rng(0).random(200_000)})
    with pytest.raises(jc.LimitError, match="too costly"):
        jc.within("y ~ x", large.assign(y=large.index % 2), cluster="id")


@pytest.mark.parametrize("covariance", ["auto", "model"])
def test_a_dummy_for_each_cluster_points_to_within(covariance):
    wheeze = jc.datasets.load("wheeze").query("id % 10 == 0")
    with pytest.raises(jc.DataError, match=r"use within\(\)"):
        jc.gee("wheeze ~ age + C(id)", wheeze, cluster="id", covariance=covariance)


@pytest.fixture(scope="module")
def ordinal():
    return jc.within("rating ~ temp + contact", shared.data("wine.csv"), cluster="judge")


def test_a_table_has_the_odds_ratios_and_speaks_of_every_cut(ordinal):
    table = jc.table(ordinal, crude=True)
    crude = jc.within("rating ~ temp", shared.data("wine.csv"), cluster="judge")
    text = " ".join(str(table).split())
    for ratio in (crude.odds_ratios().iloc[0], ordinal.odds_ratios().iloc[0]):
        assert "{:.1f} ({:.1f} to {:.1f})".format(*ratio) in text
    assert "means a higher rating" in text
    assert "within judges" in text


def test_a_saved_fit_gives_the_same_summary_and_table(ordinal, tmp_path):
    ordinal.save(tmp_path / "within.json")
    loaded = jc.load(tmp_path / "within.json")
    assert str(loaded.summary()) == str(ordinal.summary())
    assert str(jc.table(loaded)) == str(jc.table(ordinal))
    assert (loaded.llf, loaded.n_informative) == (ordinal.llf, ordinal.n_informative)
    assert_allclose(loaded.refit(shared.data("wine.csv")).params, ordinal.params)
