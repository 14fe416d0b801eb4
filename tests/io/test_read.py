"""Text files and workbooks as people save them."""

import bz2
import datetime as dt
import gzip
import json
import lzma
import pickle
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from click.testing import CliRunner

import jointcat as jc
from jointcat.cli import jointcat

from support import shared

CLEAN = pd.DataFrame(
    {
        "patient id": ["007", "7", "12", "13"],
        "seen": pd.to_datetime(["2024-01-31", "2024-02-03", "2024-11-20", "2025-03-04"]),
        "grade": ["None", "sévère", None, "None"],
        "dose": [1.5, -0.25, np.nan, 1234.5],
        "visits": [1, 2, 3, 4],
        "smoker": [True, False, False, True],
    }
)
TEXT = CLEAN.to_csv(index=False)
HEADER, *ROWS = TEXT.splitlines()
EUROPEAN = CLEAN.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")


@pytest.fixture
def read(tmp_path):
    def saved(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return jc.read(tmp_path / name, **options)

    return saved


@pytest.fixture
def workbook(tmp_path):
    def saved(merge=(), hide=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hide else "visible"
            for row in rows:
                sheet.append(row)
        for cells in merge:
            sheet.merge_cells(cells)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return saved


def said(frame):
    assert isinstance(frame.attrs["reading"], tuple)
    return " ".join(frame.attrs["reading"])


def fit(frame, formula="y ~ x", **options):
    return jc.fit(formula, frame, cluster="id", **{"association": "independent"} | options)


def study(xs, sep=";"):
    return f"id{sep}y{sep}x\n" + "".join(f"{i // 3}{sep}{i % 5 % 2}{sep}{xs[i % 3]}\n" for i in range(30))


FORMS = {
    "plain": TEXT,
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": TEXT.replace("\n", "\r"),
    "separate accents": TEXT.replace("é", "e\u0301"),
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5"),
    "thousands spaces": EUROPEAN.replace("1234,5", "1\xa0234,5"),
    "thousands commas": TEXT.replace("1234.5", '"1,234.5"'),
    "minus sign": TEXT.replace("-0.25", "\u22120.25"),
    "quoted": CLEAN.to_csv(index=False, quoting=1),
    "spaces": TEXT.replace(",", " , "),
    "title": "Eye study, Madison; final\n\n" + TEXT,
    "title and spaces": "Eye study\n" + TEXT.replace(",", " , "),
    "title and spaces after": "Eye study of the clinic 2024\n" + TEXT.replace(",", ", "),
    "padded title": "Eye study;;;;;\n;;;;;\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "group names": "Who,,What,,,\n" + TEXT,
    "units": "\n".join([HEADER, ",,,(mg),-,", *ROWS]),
    "empty rows": "\n".join([HEADER, ROWS[0], "", " ", ",,,,,", *ROWS[1:], ",,,,,"]),
    "header again": "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "total and note": TEXT + "Total,,,1235.75,10,\n\nSource: clinic\n",
    "trailing separators": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "month first": CLEAN.to_csv(index=False, date_format="%m/%d/%y"),
    "month names": CLEAN.to_csv(index=False, date_format="%d-%b-%Y"),
    "stata dates": CLEAN.to_csv(index=False, date_format="%d%b%Y"),
    "NA": CLEAN.to_csv(index=False, na_rep="NA"),
    "point": CLEAN.to_csv(index=False, na_rep="."),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_frame(read, form):
    pd.testing.assert_frame_equal(read(FORMS[form]), CLEAN, check_exact=True)


def test_what_was_skipped_or_changed_is_recorded(read):
    text = "Eye study\n\n" + EUROPEAN.replace("\n12", "\n\n12") + "Total;;;1235,75;10;\n"
    sentences = said(read(text.encode("cp1252")))
    for part in ("1252", "row 3", "'Eye study'", "row 6", "Row 9, 'Total'", "'1,5'", "day-first", "'007'"):
        assert part in sentences
    assert read("a,b\n1,2.5\n").attrs["reading"] == ()


def test_floats_keep_every_digit(read):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(size=(200, 3)) * [1e-30, 1, 1e30], columns=list("abc")
    )
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False)), frame, check_exact=True)


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "07"],
        ["1.1", "1.10", "1.100"],
        ["1E2", "10E1", "3E4"],
        ["1-2-10", "01-02-10", "1-3-10"],
        ["9007199254740992", "9007199254740993", "9007199254740994"],
        ["9007199254740992", "9007199254740993", ""],
        [str(10**25 + i) for i in range(3)],
    ],
)
def test_ids_neither_merge_nor_lose_digits(read, ids):
    frame = read("id,y\n" + "".join(f"{i},{y}\n" for i in ids for y in (("0", "1") if i else ("", "NA"))))
    assert [str(i) for i in frame["id"].dropna().unique()] == [i for i in ids if i]
    assert fit(frame, "y ~ 1").n_clusters == sum(map(bool, ids))


def test_ids_that_a_spreadsheet_rounded_are_refused(read, workbook):
    saved = read("id,y\n1.23457E+15,0\n1.23457E+15,1\n1.23458E+15,1\n")
    held = jc.read(workbook(data=[["id", "y"], [1234567890123450, 0], [1234567890123450, 1]]))
    for frame in (saved, held):
        with pytest.raises(jc.DataError, match="long ids that were rounded"):
            fit(frame, "y ~ 1")


@pytest.mark.parametrize(
    ("xs", "mark", "values"),
    [
        (["1.234", "2.500", "7"], ".", [1.234, 2.5, 7]),
        (["1.234", "2.500", "7"], ",", [1234, 2500, 7]),
        (["1,234", "2,500", "7"], ".", [1234, 2500, 7]),
        (["1,234", "2,500", "7"], ",", [1.234, 2.5, 7]),
    ],
)
def test_an_ambiguous_mark_is_refused_until_it_is_given(read, xs, mark, values):
    frame = read(study(xs))
    assert "--decimal" in said(frame)
    with pytest.raises(jc.DataError, match="--decimal"):
        fit(frame)
    assert fit(frame, "y ~ 1").nobs == 30
    assert read(study(xs), decimal=mark)["x"][:3].tolist() == values


def test_another_column_confirms_decimals_but_not_thousands(read):
    assert read("a;b\n1,234;0,5\n2,345;1\n")["a"].tolist() == [1.234, 2.345]
    assert read("a,b\n1.234,5\n2.345,1\n")["a"].tolist() == [1.234, 2.345]
    assert read("a;code\n1,234;250.1\n2,345;401.9\n")["a"].tolist() == ["1,234", "2,345"]


def test_ambiguous_dates_are_refused_until_their_order_is_given(read):
    text = study(["01/03/2024", "02/01/2024", "03/02/2024"], ",")
    with pytest.raises(jc.DataError, match="--dates"):
        fit(read(text), "y ~ 1", unit="x", association="M")
    assert read(text, dates="day-first")["x"][:3].dt.month.tolist() == [3, 1, 2]
    assert read(text, dates="month-first")["x"][:3].dt.month.tolist() == [1, 2, 3]
    assert read("a,b\n01/02/2024,31/12/1980\n")["a"][0] == pd.Timestamp("2024-02-01")


@pytest.mark.parametrize("word", ["unknown", "<5", "#DIV/0!", "refused"])
def test_a_stray_word_never_makes_a_factor(read, word):
    text = study(["1", "2", "3"], ",") + f"10,1,{word}\n"
    assert "row 32" in said(read(text))
    with pytest.raises(jc.DataError, match=f"'{word}'.*--missing"):
        fit(read(text))
    assert list(fit(read(text, missing=[word])).params.index) == ["Intercept", "x"]


def test_missing_codes_by_column(read):
    frame = read("id;age\n999;999,0\n2;40,5\n3;999\n", missing={"AGE": 999})
    assert frame["id"].tolist() == [999, 2, 3]
    assert frame["age"].isna().tolist() == [True, False, True]


@pytest.mark.parametrize("word", ["n/a", "N/A", "#N/A", "NULL", "n.a."])
def test_not_available_is_missing_among_numbers_dates_and_booleans_only(read, word):
    frame = read(f"x,day,ok,arm\n1.5,2024-01-31,TRUE,a\n{word},{word},{word},{word}\n2,2024-02-01,FALSE,b\n")
    assert frame.iloc[1].isna().tolist() == [True, True, True, False]
    assert frame["x"][2] == 2
    assert f"In 'x', '{word}' was read as missing (1 in all)." in frame.attrs["reading"]


@pytest.mark.parametrize(
    "text",
    [
        "1,2\n1,2\n2,2\n1,2\n",
        "A,B\nA,B\nB,B\nA,B\n",
        "a,b\na,b\nb,c\nc,c\n",
        "y\ny\nn\ny\n",
        "y,x\nrefused,unknown\n1,2\n0,3\n",
        "id,y,x\n,refused,\n1,1,2\n2,0,3\n",
        "resection,ok,n\nNone,1,5\nPartial,1,7\nTotal,1,9\n",
        "income,y\nlow,1\nhigh,0\nAverage,1\n",
        "first,second\nbetter,worse\nworse,worse\nvery much better,\n",
        "first,second\nbetter,worse\nworse,worse\ngrade: none\t,\n",
        "first,second\nbetter,worse\nworse,worse\n\nsame,\n",
        "y,x\n1,2\n0,3\nrefused,\n",
        ",y\n0,1\n1,0\n2,1\n",
    ],
)
def test_a_row_that_could_be_data_is_kept(read, text):
    assert len(read(text)) == 3


@pytest.mark.parametrize(
    "text",
    [
        "id,1,2\np1,1,2\np2,2,2\nid,1,2\np3,1,2\n",
        "right,left\nmild,none\nright,left\nnone,none\nmild,mild\n",
        "id,y\n1,1\n2,1\n3,0\nTotal,2\nSum,2\n",
        ",a,b,Total\na,1,2,3\nb,3,4,7\nc,1,1,2\nTotal,5,7,12\n",
        "id,y\np1,1\np2,1\np3,0\n\nChecked by the clinic\n* not seen\n",
        "id,y\np1,1\np2,1\np3,0\n# exported today\n",
        "id,y\n1,1\n2,1\n3,0\nSource: the clinic,\n",
    ],
)
def test_a_row_that_cannot_be_data_is_skipped(read, text):
    frame = read(text)
    assert len(frame) == 3
    assert "skipped" in said(frame)


def test_a_total_below_many_ids_is_skipped_and_one_in_doubt_is_refused(read):
    assert len(read("id,y\n" + "".join(f"P{i},{i % 2}\n" for i in range(20)) + "Mean,0.5\n")) == 20
    for text in (
        "resection,n\nNone,5\nPartial,7\nTotal,12\n",
        "name,y\nAda,1\nBo,2\nTotal,1.5\n",
        "removed,y\n25,1\n50,0\nTotal,1\n",
    ):
        with pytest.raises(jc.DataError, match="row 4, 'Total', could be data or a summary"):
            read(text)


def test_a_row_of_units_without_brackets_stops_only_the_models_that_use_it(read):
    text = study(["1", "2", "4"], ",").replace("\n", "\n,,mg\n", 1)
    assert "row of units" in said(read(text))
    with pytest.raises(jc.DataError, match=r"'mg'.*--missing"):
        fit(read(text))
    assert fit(read(text), "y ~ 1").nobs == fit(read(text, missing="mg")).nobs == 30


def test_a_file_without_a_header(read):
    assert read("0\t0\n1\t1\n", header=False).to_dict("list") == {"1": [0, 1], "2": [0, 1]}
    assert read("a,,\nb,c,\n", header=False)["1"].tolist() == ["a", "b"]
    assert "--no-header" in said(read("0,1\n1,1\n"))
    for text in ("0,0\n1,1\n", "1,,\n0,1,2\n1,1,2\n"):
        with pytest.raises(jc.DataError, match=r"only numbers.*--no-header"):
            read(text)


R_TABLE = '"id" "arm" "x"\n"1" 1 "low dose" 0.5\n"2" 1 "a, b" NA\n"4" 2 "low dose" 1.25\n'


@pytest.mark.parametrize(
    "text",
    [
        R_TABLE,
        R_TABLE.replace("\n", " \r\n"),
        R_TABLE.replace(".", ","),
        R_TABLE.replace('"a, b"', '   "a, b"   '),
        "id\tarm\tx\nr1\t1\tlow dose\t0.5\nr2\t1\ta, b\t\nr4\t2\tlow dose\t1.25\n",
        '"id","arm","x"\n"1",1,"low dose",0.5\n"2",1,"a, b",NA\n"4",2,"low dose",1.25\n',
        'id arm x\n1 "low dose" 0.5\n1 "a, b" NA\n2 "low dose" 1.25\n',
    ],
)
def test_what_r_writes(read, text):
    expected = {"id": [1, 1, 2], "arm": ["low dose", "a, b", "low dose"], "x": [0.5, np.nan, 1.25]}
    pd.testing.assert_frame_equal(read(text, "data.txt")[list(expected)], pd.DataFrame(expected))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_a_packed_file(read, suffix, module):
    packed = module.compress(TEXT.encode())
    pd.testing.assert_frame_equal(read(packed, f"data.csv.{suffix}"), CLEAN)
    for damaged in (packed[:-20], TEXT):
        with pytest.raises(jc.DataError, match="Cannot read"):
            read(damaged, f"data.csv.{suffix}")


def test_no_folder_travels_with_the_frame(read, tmp_path):
    frame = read(TEXT)
    frame.to_parquet(tmp_path / "saved.parquet")
    assert frame.attrs["source"] == "data.csv"
    assert tmp_path.name.encode() not in (tmp_path / "saved.parquet").read_bytes() + pickle.dumps(frame)


def test_the_summary_says_what_was_skipped_of_the_columns_used(read):
    rows = study(["1", "2", "n/a"], ",").replace("\n", ",n/a\n").replace("x,n/a", "x,other")
    result = fit(read("Eye study\n" + rows + "Total,12,,\n"))
    reading = [notice for notice in result.notices if notice.kind == "reading"]
    assert [notice[:12] for notice in reading] == ["The column n", "Row 33, 'Tot", "In 'x', 'n/a"]
    assert "'Total', was skipped" in " ".join(result.summary().split())


def test_headers_that_are_hard_to_find(read):
    assert list(read("Study,ABC\nExported,2024-05-01\n\nid,y,x\n1,0,2\n2,1,3\n")) == ["id", "y", "x"]
    assert list(read(",1,2\n1,30,4\n2,5,60\n")) == ["column 1", "1", "2"]
    assert list(read(",right,left\na,mild,mild\nb,None,mild\n")) == ["column 1", "right", "left"]
    assert list(read("a,b\nright,left\nmild,None\n", header=2)) == ["right", "left"]
    assert list(read("id,y,,,\n1,0,a,b,c\n2,1,a,b,c\n"))[:3] == ["id", "y", "column 3"]
    assert read("y\n1\n0\n")["y"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("\n \n", {}, "empty"),
        ("a,b\n", {}, "no data below"),
        ("id,note,x\n1,a,2\n2,b, c,3\n3,d,4\n", {}, "row 3 has 4 values"),
        ("id,note,x\n1,a,2\n2,b, c,\n3,d,4\n", {}, "row 3 has 4 values"),
        ("y,x\nr1,0,2\nr2,1,3\n", {}, "row 2 has 3 values"),
        ("id y x\n1 0 2\n2  3\n3 1 4\n", {}, "row 3 has 2 values.*as NA"),
        (TEXT, {"labels": "no"}, "True or False"),
        (TEXT, {"missing": [[9]]}, "text or numbers"),
        (TEXT, {"decimal": np.array([1, 2])}, "must be text"),
        (TEXT, {"header": "1"}, "number of the row"),
        (TEXT, {"name": "data.sas7bdat", "catalog": 3}, "path of a file"),
        ('id,note\n1,"a\n2,b\n3,"c\n', {}, "quotation mark"),
        (bytes(range(256)) * 4, {}, "not text"),
        (TEXT, {"encoding": "ascii"}, "--encoding"),
        (TEXT, {"encoding": "klingon"}, "--encoding"),
        (TEXT, {"sheet": "a"}, "does not apply"),
        (TEXT, {"decimal": ";"}, "decimal must be"),
        (TEXT, {"dates": "dmy"}, "day-first"),
        (TEXT, {"header": 0}, "Rows count from 1"),
        (TEXT, {"separator": ";;"}, "one character"),
        (TEXT, {"missing": {"age": 9}}, "'age' is not in the data"),
        (TEXT, {"name": "data.xlsx"}, "not a workbook"),
        (TEXT, {"name": "data.parquet"}, "not a Parquet"),
    ],
)
def test_a_bad_file_or_option_is_named(read, content, options, message):
    with pytest.raises(jc.DataError, match=message):
        read(content, **options)


def test_a_path_that_is_no_file(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(jc.DataError, match="Cannot read"):
            jc.read(path)


def test_a_named_encoding(read):
    assert read("a;b\n1;Москва\n".encode("cp1251"), encoding="cp1251")["b"][0] == "Москва"


def test_a_workbook_reads_as_the_clean_frame(workbook):
    rows = [list(CLEAN), *CLEAN.astype(object).where(CLEAN.notna(), None).to_numpy().tolist()]
    rows[2][0], rows[1][3] = 7, " 1,5"
    rows = [["Eye study"], [], *([None, *row] for row in rows), [], ["Checked by the clinic"]]
    frame = jc.read(workbook(notes=[["Read me"], ["first"]], data=rows, old=rows, hide=["old"]))
    pd.testing.assert_frame_equal(frame, CLEAN, check_exact=True)
    assert "'data'" in said(frame)


def test_a_workbooks_own_numbers_ignore_the_decimal_mark(workbook):
    path = workbook(data=[["a", "b"], [1.234, "1.234"], [2.345, 2.345]])
    assert jc.read(path, decimal=",").to_numpy().tolist() == [[1.234, 1234], [2.345, 2.345]]


def test_several_sheets_need_a_choice(workbook):
    path = workbook(Baseline=[["a", "b"], [1, 2]], Later=[["a", "b"], [3, 4]])
    with pytest.raises(jc.DataError, match=r"'Baseline', 'Later'.*--sheet"):
        jc.read(path)
    with pytest.raises(jc.DataError, match="no sheet named '1'"):
        jc.read(path, sheet=1)
    assert jc.read(path, sheet="later")["a"][0] == 3


def test_merged_cells_errors_and_times(workbook):
    at = dt.datetime(2024, 1, 2, 8, 30)
    rows = [["id", "x", "at"], [1, 5, at], [None, "#DIV/0!", at.date()], [2, 6, None]]
    frame = jc.read(workbook(data=rows, merge=["A2:A3"]))
    assert frame["id"].tolist() == [1, 1, 2]
    assert frame["x"][1] == "#DIV/0!"
    assert frame["at"][:2].tolist() == [at, pd.Timestamp("2024-01-02")]


def test_a_cell_merged_across_columns_belongs_to_each_but_a_title_does_not(workbook):
    rows = [
        ["Eye study"],
        ["id", "right", "left"],
        [1, 1.234, None],
        [2, 0, 1],
        [3, 2],
        [4],
        ["Source: the clinic"],
    ]
    frame = jc.read(workbook(data=rows, merge=["A1:C1", "B3:C3", "B5:C6", "A7:C7"]))
    assert frame.to_dict("list") == {"id": [1, 2, 3, 4], "right": [1.234, 0, 2, 2], "left": [1.234, 1, 2, 2]}
    assert "merged across columns, in rows 3, 5, 6" in said(frame)


def test_a_formula_without_a_value_stops_only_the_models_that_use_it(workbook, tmp_path):
    rows = [["id", "y", "x"], *([i // 2, i % 3 % 2, f"=A{i + 2}*2"] for i in range(12))]
    for name, value in (("zeros.xlsx", None), ("calculated.xlsx", 2)):
        with xlsxwriter.Workbook(tmp_path / name) as book:
            sheet = book.add_worksheet()
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
                if i and value:
                    sheet.write_formula(i, 2, row[2], None, value * row[0])
    for path in (workbook(data=rows), tmp_path / "zeros.xlsx"):
        assert fit(jc.read(path), "y ~ 1").nobs == 12
        with pytest.raises(jc.DataError, match=r"'x' has formulas.*save it again"):
            fit(jc.read(path))
    assert jc.read(tmp_path / "calculated.xlsx")["x"].tolist() == [i // 2 * 2 for i in range(12)]


def test_merged_cells_and_formulas_of_an_open_document(tmp_path):
    def cell(value, more=""):
        kind = "string" if isinstance(value, str) else "float"
        stored = (
            f'office:value-type="{kind}" office:value="{value}"'
            if kind == "float"
            else 'office:value-type="string"'
        )
        return f"<table:table-cell {stored} {more}><text:p>{value}</text:p></table:table-cell>"

    covered = "<table:covered-table-cell/>"
    rows = [
        "".join(map(cell, ["id", "right", "left", "x"])),
        cell(1, 'table:number-rows-spanned="2"') + cell(0, 'table:number-columns-repeated="3"'),
        covered
        + cell(2, 'table:number-columns-spanned="2"')
        + covered
        + '<table:table-cell table:formula="of:=1"/>',
    ]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with (
        zipfile.ZipFile(Path(__file__).parent / "files/eyes.ods") as old,
        zipfile.ZipFile(tmp_path / "a.ods", "w") as new,
    ):
        for name in old.namelist():
            content = old.read(name).decode()
            if name == "content.xml":
                content = (
                    content[: content.index("<table:table-row")]
                    + table
                    + content[content.rindex("</table:table>") :]
                )
            new.writestr(name, content)
    expected = {"id": [1, 1], "right": [0, 2], "left": [0, 2], "x": ["0", "#UNCALCULATED"]}
    assert jc.read(tmp_path / "a.ods").to_dict("list") == expected


def test_the_command_reads_a_workbook_with_a_title(workbook):
    wide = shared.data("wesdr_baseline.csv")
    path = workbook(data=[["WESDR baseline"], list(wide), *wide.to_numpy().tolist()], other=[[1, 2], [3, 4]])
    levels = ["None", "Mild", "Moderate", "Proliferative"]
    options = f"--stack grade=RERL,lerl --levels {','.join(levels)} --association independent --json"
    options += " --sheet data --missing sex=9 --missing n/a,?"
    result = CliRunner().invoke(jointcat, ["fit", str(path), "grade ~ diab + bmi", *options.split()])
    long = jc.stack(wide, {"grade": ["rerl", "lerl"]})
    clean = jc.fit("grade ~ diab + bmi", long, cluster="cluster", levels=levels, association="independent")
    assert json.loads(result.stdout)["params"] == pytest.approx(clean.params.to_dict(), rel=1e-9)
    assert "'WESDR baseline'" in result.stderr


def test_a_first_record_taken_for_names_is_said(read):
    assert "--no-header" in said(read("P01,1,2\nP02,1,1\nP03,2,2\n"))
    assert not said(read("id,2019,2020\n1,0,1\n2,1,1\n"))


def test_signs_alone_are_a_row_of_units(read):
    assert read("id,cost,share\n-,$,%\n1,2.5,10\n2,3.5,20\n")["cost"].tolist() == [2.5, 3.5]
