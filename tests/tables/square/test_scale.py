"""A grade that nobody used keeps its place."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jointcat as jc

PAIRS = pd.read_csv(Path(__file__).parents[2] / "cases" / "unused_grade.csv")
SIDES = ["first", "second"]


def test_every_form_of_input_gives_the_declared_result():
    declared = jc.square(PAIRS, SIDES, levels=range(5))
    assert declared.agreement()["estimate"]["kappa_linear"] == pytest.approx(0.728, abs=5e-4)
    crossed = pd.crosstab(PAIRS["first"], PAIRS["second"])
    for result in (
        jc.square(PAIRS, SIDES),
        jc.square(PAIRS / 10 + 1, SIDES),
        jc.square(PAIRS * 5 - 10, SIDES),
        jc.square(PAIRS.astype(str), SIDES),
        jc.square(crossed),
        jc.square(crossed.rename(columns=str)),
    ):
        assert result.table.to_numpy().tolist() == declared.table.to_numpy().tolist()
        pd.testing.assert_frame_equal(result.agreement(), declared.agreement())
        np.testing.assert_allclose(*(x.fitted("ordinal_quasi_symmetry") for x in (result, declared)))
    pd.testing.assert_frame_equal(jc.matched(PAIRS, SIDES).agreement(), declared.agreement()[3:])


def test_a_declared_scale_stands():
    graded = PAIRS.astype(pd.CategoricalDtype([0, 1, 3, 4], ordered=True))
    for result in (
        jc.square(PAIRS, SIDES, levels=[0, 1, 3, 4]),
        jc.square(graded, SIDES),
        jc.square(pd.crosstab(graded["first"], graded["second"])),
    ):
        assert result.agreement()["estimate"]["kappa_linear"] == pytest.approx(0.715, abs=5e-4)


def test_codes_for_the_steps_of_a_scale_stay_evenly_spaced():
    result = jc.square(PAIRS.replace({0: 10, 1: 21, 3: 31, 4: 37}), SIDES)
    assert result.levels == [10, 21, 31, 37] and result.notices[0].kind == "uneven-levels"


def test_a_declared_level_named_na_is_kept():
    pairs = pd.DataFrame([("NA", "NA")] * 4 + [("NA", "EU")] + [("EU", "NA")] * 2 + [("EU", "EU")] * 3)
    levels, crossed = ["NA", "EU"], pd.crosstab(pairs[0], pairs[1])
    for data in ((pairs, [0, 1]), (pairs[0], pairs[1]), (crossed,)):
        assert jc.square(*data, levels=levels).table.to_numpy().tolist() == [[4, 1], [2, 3]]
    assert jc.bayes_table(crossed, levels=levels).counts.iloc[0].tolist() == [3, 2, 1, 4]
    assert jc.paired_scores(pairs.add_prefix("y"), ["y0", "y1"], levels=levels).n_people == 10
