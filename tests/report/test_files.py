"""Where the report goes, and that labels stay text in a browser and a spreadsheet."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import time
import warnings
import zipfile
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from click.testing import CliRunner

import jointcat as jc
from jointcat.cli import jointcat
from jointcat.render import destination
from jointcat.report.figures import plotted

from support.report_page import GROUPS, LEVELS, Page

VISITS = ["wheeze ~ 1", "--cluster", "id", "--unit", "age", "--associations", "I"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jc.datasets.load("wheeze").to_csv("visits.csv", index=False)
    return tmp_path


def test_labels_are_text_in_the_page_the_plots_and_a_notebook(analysis, written):
    page = Page.of(written)
    assert set(LEVELS) <= {row[0] for row in page.rows["data"]}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert {*GROUPS, "-$a$", f"≥ {LEVELS[2]}"} <= set(page.plotted)
    for plot in page.plots:
        legends = [node for node in plot.iter() if node.get("id", "").startswith("legend")]
        keys = [key for legend in legends for key in legend if key.get("id", "").startswith("line2d")]
        assert all(any(node.tag.endswith("}use") for node in key.iter()) for key in keys)
    assert not [node for plot in page.plots for node in plot.iter() if node.tag.endswith("script")]
    notebook = Page(analysis._repr_html_())
    assert "script" not in page.tags | notebook.tags
    assert LEVELS[1] in notebook.text[""]
    assert notebook.row("", "Global odds ratio")[3] == f"{analysis.best.aic:.2f}"


def test_exported_text_is_no_formula_and_numbers_stay_numbers(analysis, written, tmp_path):
    analysis.to_csv(file := tmp_path / "tables.csv")
    assert (
        b64decode(Page.of(written).links[-1].partition(",")[2])
        == file.read_bytes().rpartition(b"checksum")[0]
    )
    table = pd.read_csv(file).query("table == 'coefficients'")
    assert table["estimate"].tolist() == pytest.approx(analysis.best.params.tolist(), rel=1e-14)
    assert (
        table["name"].str.replace("'", "").tolist()
        == analysis.best.params.index.str.replace("'", "").tolist()
    )
    for separator in ",;":
        cells = [
            c
            for row in csv.reader(file.read_text("utf-8-sig").splitlines(), delimiter=separator)
            for c in row
        ]
        assert [c for c in cells if re.match("[-=+@]", c) and not re.fullmatch(r"-[\d.e-]+", c)] == []


def test_out_with_json_keeps_standard_output_pure(folder):
    for name in ("out.html", "out.csv", "out.csv"):
        words = ["analyze", "visits.csv", *VISITS, f"--out={folder / name}", "--json"]
        result = CliRunner().invoke(jointcat, words, catch_exceptions=False)
        assert json.loads(result.stdout)["best"]["nobs"] == 2148
        assert name in result.stderr
    assert Page.of(folder / "out.html").styled["pre"][-1] == (
        "jointcat analyze visits.csv 'wheeze ~ 1' --cluster id --unit age --associations I --out=out.html --json"
    )
    assert sorted(os.listdir()) == ["out.csv", "out.html", "visits.csv"]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        *((name, "input file") for name in ("visits.csv", "sub/../visits.csv", "soft.html", "hard.html")),
        ("other.csv", "may hold data"),
        ("mine.html", "other work"),
        ("sub", "folder"),
        ("new.html/", "folder"),
        ("", "folder"),
        ("nowhere/report.html", "no folder 'nowhere'"),
        ("report.pdf", "must end in"),
        ("x" * 300 + ".html", "Cannot write"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_out_is_refused_before_fitting(folder, monkeypatch, out, message):
    os.mkdir("sub")
    os.symlink("visits.csv", "soft.html")
    os.link("visits.csv", "hard.html")
    shutil.copy("visits.csv", "other.csv")
    Path("mine.html").write_text("<!DOCTYPE html><p>Written by jointcat's user</p>")
    before = {file: file.read_bytes() for file in folder.glob("*.*")}
    monkeypatch.setattr(jc, "analyze", lambda *_, **__: pytest.fail("the fitting started"))
    with pytest.raises(jc.DataError, match=message):
        CliRunner().invoke(jointcat, ["analyze", "visits.csv", *VISITS, "--out", out], catch_exceptions=False)
    assert {file: file.read_bytes() for file in folder.glob("*.*")} == before


def test_python_never_writes_over_data(folder):
    data, before = pd.read_csv("visits.csv"), Path("visits.csv").read_bytes()
    os.symlink("visits.csv", "soft.html")
    unknown = jc.analyze("wheeze ~ 1", data, cluster="id", associations="I")
    for write in (unknown.to_csv, unknown.to_html):
        with pytest.raises(jc.DataError, match="Cannot write"):
            write("visits.csv")
    with pytest.raises(jc.DataError, match="may hold data"):
        unknown.to_html("soft.html")
    assert Path("visits.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("stop", "raised"),
    [(OSError(28, "No space left"), jc.DataError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_write_that_stops_leaves_the_earlier_file(analysis, tmp_path, monkeypatch, stop, raised):
    (file := tmp_path / "tables.csv").touch(0o600)
    analysis.to_csv(file)
    before = file.read_bytes()

    def fail(_):
        raise stop

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        analysis.to_csv(file)
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], before)
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("suffix", [".html", ".md", ".tex", ".csv", ".DOCX"])
def test_only_an_unedited_file_of_jointcats_is_replaced(tmp_path, suffix):
    content = "A table, é"
    if suffix == ".DOCX":
        with zipfile.ZipFile(packed := BytesIO(), "w") as archive:
            archive.writestr("word/document.xml", content)
        content = packed.getvalue()
    file, allowed = tmp_path / f"table{suffix}", [suffix.lower()]
    for _ in range(2):
        destination.write(destination.checked(file, allowed), content)
    if suffix == ".DOCX":
        with zipfile.ZipFile(file) as archive:
            assert archive.read("word/document.xml").decode() == "A table, é"
            assert archive.comment.startswith(b"Written by jointcat")
    else:
        assert file.read_text("utf-8").startswith("A table, é")
    file.write_bytes(file.read_bytes().replace(b"A table", b"B table"))
    with pytest.raises(jc.DataError, match="not as jointcat wrote it"):
        destination.checked(file, allowed)


def test_plots_in_threads_leave_matplotlibs_settings_alone():
    def picture(delay):
        return list(plotted("", lambda ax: time.sleep(delay), 1, 1))

    with matplotlib.rc_context({"font.size": 17}), ThreadPoolExecutor(2) as pool:
        before = dict(matplotlib.rcParams)
        first, second = pool.map(picture, [0.02, 0.1])
        assert dict(matplotlib.rcParams) == before
    assert first == second


def test_reports_in_threads_leave_the_warning_filters_alone(analysis, written, tmp_path):
    before = list(warnings.filters), dict(matplotlib.rcParams)
    with warnings.catch_warnings(record=True, action="always") as caught, ThreadPoolExecutor(2) as pool:
        inside = list(warnings.filters)
        list(pool.map(analysis.to_html, [tmp_path / "a.html", tmp_path / "b.html"]))
        assert (warnings.filters, caught) == (inside, [])
    assert (warnings.filters, dict(matplotlib.rcParams)) == before
    assert Page.of(tmp_path / "a.html").plotted == Page.of(written).plotted


def test_a_label_that_standard_output_cannot_encode(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n" + "眼,é\né,é\n眼,眼\né,眼\n" * 3, "utf-8")
    words = [sys.executable, "-m", "jointcat", "square", tmp_path / "a.csv", "--stack", "y=a,b"]
    done = subprocess.run(words, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0, done.stderr
    assert "\\u773c" in done.stdout.decode("cp1252")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_standard_output_gives_one_message():
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "jointcat", "--help"], stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 2
    assert re.fullmatch(r"Error: Cannot write the output: .*No space.*\n", done.stderr.decode())
