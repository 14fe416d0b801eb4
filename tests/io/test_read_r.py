"""R's own files, as `files/r_files.R` wrote them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jointcat as jc

from support import shared

FILES = Path(__file__).parent / "files"


def cells(values):
    return [None if pd.isna(value) else value for value in values]


def test_each_class_keeps_its_meaning():
    frame = jc.read(FILES / "types.rds")
    expected = {
        "id": [1, 2, 3, 4],
        "grade": ["none", "sévère", None, "mild"],
        "arm": ["placebo", "active", "NA", None],
        "dose": [1.5, None, None, 2],
        "visits": [1, None, 3, 4],
        "smoker": [True, None, False, True],
        "note": ["a", None, "é", "b"],
        "seen": cells(pd.to_datetime(["2024-01-31", None, "2024-03-01", "1960-01-01"])),
        "at": cells(
            pd.to_datetime(["2024-02-01 04:30", None, "2024-07-01 04:10", "2024-03-01 13:00"], utc=True)
        ),
        "gap": [1, 2, None, 4],
        "risk": ["low", "high", None, "low"],
        "kept": ["b", "<NA>", "a", "b"],
        "z": [-1.5, -0.5, 0.5, 1.5],
        "big": [2**53 + 1, 2**53 + 2, None, 5],
    }
    assert {name: cells(frame[name]) for name in frame} == expected
    assert frame["grade"].dtype == pd.CategoricalDtype(["none", "mild", "moderate", "sévère"], ordered=True)
    assert list(frame["arm"].cat.categories) == ["placebo", "active", "NA"] and not frame["arm"].cat.ordered
    assert list(frame["risk"].cat.categories) == ["low", "high"]
    assert frame.attrs["labels"] == {"dose": "Dose (mg)"}
    assert "skipped: 'many'" in frame.attrs["reading"][0]


def test_codes_and_further_missing_values():
    frame = jc.read(FILES / "types.rds", labels=False, missing={"grade": "mild"})
    assert cells(frame["risk"]) == [1, 2, None, 1]
    assert cells(frame["grade"]) == ["none", "sévère", None, None]


def test_a_workspace_gives_the_data_frame_that_is_named():
    with pytest.raises(jc.DataError, match=r"'visits', 'people'.*--sheet"):
        jc.read(FILES / "workspace.RData")
    with pytest.raises(jc.DataError, match="no data frame named 'add'"):
        jc.read(FILES / "workspace.RData", sheet="add")
    visits = jc.read(FILES / "workspace.RData", sheet="Visits")
    assert visits.to_dict("list") == {"id": [1, 2, 3], "y": [0, 1, 1], "row names": ["p1", "p2", "p3"]}


def test_the_only_data_frame_needs_no_name():
    fit = jc.gee("y ~ x", jc.read(shared.CASES / "r_data.RData"), cluster="id")
    assert fit.params["x"] == pytest.approx(0.6737, abs=5e-5)


def test_other_files_are_refused(tmp_path):
    with pytest.raises(jc.DataError, match="holds no data frame"):
        jc.read(FILES / "matrix.rds")
    whole = (FILES / "types.rds").read_bytes()
    for content in (whole[:200], b"id,y\n1,0\n", np.random.default_rng(0).bytes(100)):
        (tmp_path / "data.rds").write_bytes(content)
        with pytest.raises(jc.DataError, match="damaged, is not R's"):
            jc.read(tmp_path / "data.rds")
