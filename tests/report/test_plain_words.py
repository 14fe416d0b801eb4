"""The first screen says what a clinician needs, and nothing false."""

import re

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from benchmarks.studies import graded, trial
from benchmarks.traps import four_treated
from jointcat.cli import main
from jointcat.data.where import in_words

from support import shared

VISITS = {"cluster": "id", "unit": "visit"}


def said(formula, data, **options):
    return re.sub(r"\s+", " ", jc.analyze(formula, data, associations=["gaussian"], **options).summary())


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        (lambda x: 1.5 - 3 * x**2, "rises and then falls"),
        (lambda x: -4 * np.minimum(x, -0.1) - 1, "falls and then levels off"),
    ],
)
def test_a_curve_says_which_way_it_goes(shape, words):
    rng = np.random.default_rng(0)
    data = trial(3000, 2).assign(x=rng.uniform(-1, 1, 6000))
    assert f"{words} with x" in said("y ~ bs(x, df=5)", graded(data, shape(data["x"]), [], rng), **VISITS)


def test_a_trial_names_its_arms_and_reads_alike_with_blank_or_absent_visits():
    data = shared.data("toenail.csv")
    blank = data.pivot(index=["id", "treatment"], columns="visit", values="y").melt(
        value_name="y", ignore_index=False
    )
    text = said("y ~ treatment + visit", data, **VISITS)
    assert text == said(
        "y ~ treatment + visit", blank.reset_index().astype({"visit": int, "y": "Int64"}), **VISITS
    )
    assert "No clear difference between terbinafine and itraconazole" in text
    assert "2,058 possible visits from 294 clusters, 150 with a missing response" in text
    arm = data.query("treatment == 'terbinafine'")
    assert f"seen in {arm['y'].sum()} of {len(arm)} visits from {arm['id'].nunique()} clusters" in text


def test_what_every_judge_rates_is_not_counted_once_for_each():
    assert "72 ratings of 8 bottles by 9 judges" in said(
        "rating ~ temp", shared.data("wine.csv"), cluster="judge", unit="bottle"
    )


def test_a_choice_of_rows_is_in_words(capsys, monkeypatch):
    words = ["jointcat", "analyze", "wheeze", "wheeze ~ smoking", "--cluster", "id", "--where", "age >= 9"]
    monkeypatch.setattr("sys.argv", words)
    with pytest.raises(SystemExit):
        main()
    out = capsys.readouterr().out
    assert "where age is at least 9." in re.sub(r"\s+", " ", out)
    assert in_words("`a b` != 'x' and (c in [1, 2] or d.isna())", str.upper) == (
        "A B is not x and (C is one of 1, 2 or D is missing)"
    )


def test_a_survey_of_one_row_a_person_needs_no_cluster():
    data = trial(300, 1).assign(w=1 + np.arange(300) % 3, y=np.arange(300) % 5 // 3)
    named, plain = (jc.gee("y ~ treated", data, survey=jc.Survey("w"), cluster=name) for name in ("id", None))
    assert plain.bse.to_numpy() == pytest.approx(named.bse.to_numpy())
    assert plain.predict(data[["treated"]]).shape[0] == 300
    assert "300 respondents" in jc.analyze("y ~ treated", data, survey=jc.Survey("w")).summary()
    with pytest.raises(jc.ModelError, match="cluster="):
        jc.gee("y ~ treated", data)
    with pytest.raises(jc.ModelError, match="mixed"):
        jc.gee("y ~ treated + (1 | id)", data)


def test_a_factor_that_sites_lie_within_is_said_to_hold_for_those_sites():
    data = pd.read_csv(shared.path("cases/nested_sites.csv"))
    for formula in ("y ~ arm + site", "y ~ site + arm"):
        assert said(formula, data, cluster="id").count("average over its own values of site") == 1


def test_a_surveys_sampling_units_keep_their_name_whatever_the_nouns():
    data = four_treated(40, np.random.default_rng(0))
    text = said("y ~ treated", data, cluster="id", survey=jc.Survey("w"), nouns=["villages", "people"])
    assert "as few sampling units inform it" in text


@pytest.mark.parametrize("levels", [[0, 1, 2], [2, 1, 0]])
def test_a_curve_follows_the_numbers_of_the_levels_whichever_way_they_are_listed(levels):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 300).repeat(2)
    y = np.digitize(2 - 4 * x**2 + rng.logistic(size=600), [0, 1.5])
    data = pd.DataFrame({"id": np.arange(600) // 2, "x": x, "y": y})
    assert "rises and then falls with x" in said("y ~ poly(x, 2)", data, cluster="id", levels=levels)
