"""Wide frames to long ones."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jointcat as jc

from support.visits import GRADES, fit, same, visits

WIDE = pd.DataFrame({"r0": [1, 5], "l0": [2, 6], "r6": [3, 7], "l6": [4, 8]})
EYES = {"group": ["right", "left", "right", "left"], "time": [0, 0, 6, 6]}


@pytest.fixture
def data():
    return visits()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_stack_keeps_its_columns_order(data, library):
    names = ["start", "early", "middle", "end"]
    wide = data.pivot(index=["id", "age"], columns="visit", values="b").set_axis(names, axis=1).reset_index()
    arguments = {"formula": "b ~ age", "cluster": "cluster", "unit": "unit", "association": "M"}
    with pytest.raises(jc.DataError, match="ordered=True"):
        fit(jc.stack(library(wide), {"b": names}), **arguments)
    long = jc.stack(library(wide), {"b": [name.upper() for name in names]}, units=names, ordered=True)
    assert long["unit"][:4].tolist() == names
    same(fit(long, **arguments), fit(data, "b ~ age", association="M"))


def test_stack_joins_columns_of_unlike_types():
    order = pd.CategoricalDtype(GRADES, ordered=True)
    wide = pd.DataFrame(
        {
            "r": pd.Series(["bad", "None"], dtype=order),
            "l": pd.Series(["mild", "bad"], dtype="category"),
            "a": [2**60 + 1, 2],
            "A": [5, 6],
            "b": [np.nan, 3],
        }
    ).set_axis([7, 7])
    wide.attrs["reading"] = ("A sentence.",)
    long = jc.stack(wide, {"y": ["r", "l"], "n": ["a", "b"]})
    assert long["y"].dtype == order
    assert long["y"].tolist() == ["bad", "mild", "None", "bad"]
    assert long["n"].dropna().tolist() == [2**60 + 1, 2, 3]
    assert (long["A"].tolist(), long["cluster"].tolist()) == ([5, 5, 6, 6], [1, 1, 2, 2])
    assert long.attrs == wide.attrs | {"stacked": {"y": ["r", "l"], "n": ["a", "b"]}}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["r", "l"], "Say what to stack"),
        ({"y": "r"}, "Say what to stack"),
        ({"y": ["r", "l"], "z": ["r"]}, "one column for each"),
        ({"y": ["r", "R"]}, "one column twice"),
        ({"y": ["r", "m"]}, "'m' is not in the data"),
        ({"y": 3}, "Say what to stack"),
        ({"y": {"r", "l"}}, "Say what to stack"),
        ({"unit": ["r", "l"]}, "another name"),
        ({"age": ["r", "l"]}, "overwrite the column 'age'"),
    ],
)
def test_a_bad_stack_is_named(columns, message):
    with pytest.raises(jc.DataError, match=message):
        jc.stack(pd.DataFrame({"r": [1], "l": [2], "age": [3]}), columns)


def test_groups_and_times():
    long = jc.stack(WIDE, {"y": list(WIDE)}, **EYES)
    assert long.to_dict("list") == {
        "cluster": [1] * 4 + [2] * 4,
        "unit": [1, 1, 2, 2] * 2,
        "group": EYES["group"] * 2,
        "time": EYES["time"] * 2,
        "y": list(range(1, 9)),
    }
    named = jc.stack(WIDE, {"y": list(WIDE)}, units=["start", "start", "end", "end"], ordered=True, **EYES)
    assert named["unit"].dtype == pd.CategoricalDtype(["start", "end"], ordered=True)


def test_each_persons_own_dates_can_be_the_time():
    days = pd.date_range("2024-01-01", periods=4)
    wide = WIDE.assign(first=days[:2], second=days[2:])
    long = jc.stack(
        wide, {"y": list(WIDE), "time": ["first", "first", "second", "second"]}, group=EYES["group"]
    )
    assert long["time"].tolist() == list(days[[0, 0, 2, 2, 1, 1, 3, 3]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": [1, 1, 2, 2]}, "must be distinct,"),
        ({"units": [1, 2, 1, 2], **EYES}, "distinct within each group"),
        ({"units": "abcd"}, "units must be a list"),
        ({"units": [[1], [2], [3], [4]]}, "plain values"),
        ({"group": ["right", "left"]}, "each of the 4"),
        ({"time": 6}, "time must be a list"),
        ({"time": [0, 0, 6, np.nan]}, "none of them missing"),
        ({"ordered": "no"}, "True or False"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(jc.DataError, match=message):
        jc.stack(WIDE, {"y": list(WIDE)}, **options)


def test_variable_labels_survive():
    wide = WIDE.assign(age=60)
    wide.attrs["labels"] = labels = {"age": "Age", "r0": "Grade", "l0": "Grade", "r6": "Right", "l6": "Left"}
    long = jc.stack(wide, {"y": ["R0", "l0"], "r6": ["r6", "l6"]})
    assert long.attrs["labels"] == {"age": "Age", "y": "Grade", "r0": "Grade", "l0": "Grade", "l6": "Left"}
    assert wide.attrs["labels"] == labels


def numbered(*names):
    return pd.DataFrame([range(len(names))], columns=list(names))


@pytest.mark.parametrize(
    ("given", "units"),
    [
        ("s1:s10", ["s1", "s2", "s10"]),
        ("S2:S11", ["s2", "s10", "s11"]),
        ("s[0-9]*", ["s1", "s2", "s10", "s11"]),
        (["wrist", "x?"], ["wrist", "x1", "x2"]),
        ("wrist:ankle", ["wrist", "knee", "ankle"]),
        (["a:b", "why?"], ["a:b", "why?"]),
    ],
)
def test_a_range_or_a_pattern_is_its_list(given, units):
    wide = numbered("sex", "s1", "x1", "s10", "s11", "s2", "x2", "wrist", "knee", "ankle", "a:b", "why?")
    pd.testing.assert_frame_equal(jc.stack(wide, {"y": given}), jc.stack(wide, {"y": units}))


def test_patterns_pair_their_columns_by_name():
    long = jc.stack(numbered("y_left", "y_right", "x_right", "x_left"), {"y": "y_*", "x": "x_*"})
    assert long["x"].tolist() == [3, 2]
    assert long.attrs["reading"][1] == "The 2 columns 'x_left', 'x_right' were stacked as 'x'."


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("s*", "matches 'sex' as well"),
        ("s2:s1", "backwards"),
        ("t*", "or matches it"),
        ("s1:s3", "'s3' is not"),
    ],
)
def test_a_pattern_that_cannot_be_meant_is_refused(given, message):
    with pytest.raises(jc.DataError, match=message):
        jc.stack(numbered("sex", "s1", "s2"), {"y": given})
