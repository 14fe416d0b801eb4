"""Files that hold their columns' types: Parquet, Stata, SPSS, SAS and the older workbooks."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import jointcat as jc

CODES = pd.DataFrame(
    {
        "id": np.repeat(np.arange(20.0), 2),
        "y": np.resize([1.0, 2, 3, 3, 1, 2, 2], 40),
        "children": np.resize([0.0, 1, 2, 99, 3], 40),
    }
)
GRADES = {1: "None", 2: "mild", 3: "bad"}
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}


def fit(frame, formula="y ~ 1"):
    return jc.fit(formula, frame, cluster="id", association="independent")


@pytest.fixture(params=WRITERS)
def labelled(request, tmp_path):
    path = tmp_path / f"data.{request.param.upper()}"
    labels = {"y": GRADES, "children": {99: "refused"}, "id": {-1: "unknown"}}
    WRITERS[request.param](CODES, str(path), variable_value_labels=labels)
    return path


def test_value_labels_keep_the_order_of_their_codes(labelled):
    frame = jc.read(labelled)
    assert fit(frame).levels == ["None", "mild", "bad"]
    assert fit(frame).params.to_numpy() == pytest.approx(fit(CODES).params.to_numpy())
    assert frame["id"].tolist() == CODES["id"].tolist()
    assert jc.read(labelled, labels=False)["y"].tolist() == CODES["y"].tolist()


@pytest.mark.parametrize("code", [99, "refused"])
def test_a_number_with_a_labelled_code_is_neither_a_factor_nor_99(labelled, code):
    with pytest.raises(jc.DataError, match=r"'refused'.*--missing"):
        fit(jc.read(labelled), "y ~ children")
    mended = fit(jc.read(labelled, missing=code), "y ~ children")
    assert mended.params.to_numpy() == pytest.approx(
        fit(CODES.query("children < 99"), "y ~ children").params.to_numpy()
    )


def test_a_code_read_as_missing_is_no_level(labelled):
    assert fit(jc.read(labelled, missing={"y": 3})).levels == ["None", "mild"]


def test_a_files_own_missing_codes_are_no_levels(tmp_path):
    spss, stata = CODES.copy(), CODES.astype({"y": object})
    spss.loc[0, "y"], stata.loc[0, "y"] = 9, "a"
    pyreadstat.write_sav(
        spss,
        str(tmp_path / "a.sav"),
        variable_value_labels={"y": GRADES | {9: "?"}},
        missing_ranges={"y": [9]},
    )
    pyreadstat.write_dta(
        stata,
        str(tmp_path / "a.dta"),
        variable_value_labels={"y": GRADES | {"a": "?"}},
        missing_user_values={"y": ["a"]},
    )
    for name in ("a.sav", "a.dta"):
        result = fit(jc.read(tmp_path / name))
        assert (result.levels, result.nobs) == (["None", "mild", "bad"], 39)


@pytest.mark.parametrize("kind", WRITERS)
def test_variable_labels_are_kept(tmp_path, kind):
    WRITERS[kind](CODES, str(tmp_path / f"a.{kind}"), column_labels={"y": "Grade of the eye"})
    assert jc.read(tmp_path / f"a.{kind}").attrs["labels"] == {"y": "Grade of the eye"}


def saved(tmp_path, y, labels, **options):
    pyreadstat.write_sav(
        CODES.assign(y=np.resize(y, 40)), str(tmp_path / "a.sav"), variable_value_labels={"y": labels}
    )
    return jc.read(tmp_path / "a.sav", **options)


@pytest.mark.parametrize(
    ("y", "labels", "missing", "levels"),
    [
        ([1, 2, 2], {1: "Yes", 2: "No"}, None, ["No", "Yes"]),
        ([1, 2, 9], {1: "Present", 2: "Absent", 9: "?"}, "?", ["Absent", "Present"]),
        ([1, 2, 2], {1: "Y", 2: "N", 8: "unsure"}, None, ["N", "Y", "unsure"]),
        ([1, 2, 3], {1: "Yes", 2: "Partly", 3: "No"}, None, ["Yes", "Partly", "No"]),
        ([1, 2, 3], {1: "a", 2: "b", 3: "a "}, None, ["a (1)", "b", "a (3)"]),
        ([1, 2, 3, 4], {1: "a", 2: "b", 3: "a", 4: "c"}, "a", ["b", "c"]),
        ([1, 2, 3], {1: "never", 3: "always"}, None, ["never", 2, "always"]),
        ([1, 2, 3], {1: ".", 2: "NA", 3: "nan"}, None, [".", "NA", "nan"]),
    ],
)
def test_the_levels_that_labels_give(tmp_path, y, labels, missing, levels):
    assert fit(saved(tmp_path, y, labels, missing=missing)).levels == levels


def test_a_label_beyond_a_scale_of_numbers_is_not_its_top(tmp_path):
    with pytest.raises(jc.DataError, match=r"numbers but also 'refused'.*--missing"):
        fit(saved(tmp_path, [0, 1, 2, 9], {9: "refused"}))


def test_a_parquet_category_called_na(tmp_path):
    pl.from_pandas(CODES).with_columns(pl.Series("region", ["NA", "EU"] * 20, pl.Categorical)).write_parquet(
        tmp_path / "a.pq"
    )
    assert list(fit(jc.read(tmp_path / "a.pq"), "y ~ region").params.index)[-1] == "region[T.NA]"


def test_stata_integers_dates_and_text(tmp_path):
    y = pd.Categorical(["b", "a", None, "a"], ["b", "a"])
    frame = pd.DataFrame(
        {"id": ["007", "7", "7", "8"], "y": y, "day": pd.date_range("2024-01-01", periods=4)}
    )
    frame.to_stata(tmp_path / "a.dta", write_index=False, convert_dates={"day": "td"})
    again = jc.read(tmp_path / "a.dta")
    assert again["day"].tolist() == frame["day"].tolist()
    assert (fit(again).levels, fit(again).n_clusters) == (["b", "a"], 3)


def test_sas_transport(tmp_path):
    pyreadstat.write_xport(CODES, str(tmp_path / "a.xpt"))
    pd.testing.assert_frame_equal(jc.read(tmp_path / "a.xpt"), CODES)


def test_sas_labels_come_from_the_catalog_beside_the_data(tmp_path, monkeypatch):
    # No free library writes these two formats, so pyreadstat's answers are stood in for.
    data = SimpleNamespace(
        value_labels={}, variable_to_label={"y": "GRADE", "id": "BEST"}, column_names_to_labels={}
    )
    catalog = SimpleNamespace(value_labels={"GRADE": {np.nan: "unknown", **GRADES}})
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", lambda path, **options: (CODES.copy(), data))
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: (None, catalog))
    (tmp_path / "a.sas7bdat").write_text("data")
    assert fit(jc.read(tmp_path / "a.sas7bdat")).levels == [1, 2, 3]
    (tmp_path / "formats.sas7bcat").write_text("catalog")
    assert fit(jc.read(tmp_path / "a.sas7bdat")).levels == ["None", "mild", "bad"]


@pytest.mark.parametrize("suffix", ["dta", "sav", "por", "sas7bdat", "xpt"])
def test_a_damaged_file(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_text("id,y\n1,2\n")
    with pytest.raises(jc.DataError, match="Cannot read"):
        jc.read(tmp_path / f"a.{suffix}")


def test_the_extra_is_named_when_it_is_absent(labelled, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(jc.DataError, match=r'pip install "\.\[stats-files\]"'):
        jc.read(labelled)


def test_parquet_from_pandas_keeps_order_and_index(tmp_path):
    frame = CODES.assign(y=pd.Categorical(CODES["y"].map(GRADES), GRADES.values(), ordered=True))
    frame.set_index("id").to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(jc.read(tmp_path / "a.parquet"), frame)


def test_parquet_from_polars_keeps_long_ids_and_enums(tmp_path):
    pl.DataFrame(
        {
            "id": [2**60 + i for i in range(6)] + [None],
            "y": pl.Series(["None", "mild", "bad"] * 2 + [None], dtype=pl.Enum(list(GRADES.values()))),
            "arm": pl.Series(list("zzzaaaa"), dtype=pl.Categorical),
        }
    ).write_parquet(tmp_path / "a.parquet")
    result = fit(jc.read(tmp_path / "a.parquet"), "y ~ arm")
    assert (result.n_clusters, result.levels) == (6, ["None", "mild", "bad"])
    assert "arm[T.z]" in result.params


@pytest.mark.parametrize("name", ["eyes.xls", "eyes.ods"])
def test_other_workbooks(name):
    # Synthetic, under a title row; written by xlwt and odfpy.
    expected = {
        "Patient": ["007", "7", "8"],
        "Seen": pd.to_datetime(["2024-01-02", "2024-03-04", "2024-05-06"]),
        "HbA1c": [7.5, np.nan, 10],
        "Treated": [True, False, True],
        "Right": ["None", "mild", None],
        "Left": ["mild", "Sévère", "None"],
    }
    pd.testing.assert_frame_equal(jc.read(Path(__file__).parent / "files" / name), pd.DataFrame(expected))
