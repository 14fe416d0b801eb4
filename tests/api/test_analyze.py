"""Ranking candidates, from Python and from the command line."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from jointcat.cli import main
from jointcat.data.prepare import prepare
from jointcat.data.specification import Specification
from jointcat.model.registry import candidates
from jointcat.model.shape import shape_of

WHEEZE = jc.datasets.load("wheeze")
VISITS = ["wheeze", "wheeze ~ age", "--cluster", "id", "--unit", "age"]


@pytest.fixture
def run(capsys, monkeypatch):
    def command(*words):
        monkeypatch.setattr(sys, "argv", ["jointcat", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return command


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_the_pathologists(run):
    status, out, _ = run(
        "analyze", "pathologists", "y ~ unit", "--stack", "y=A,B,C,D,E,F,G", "--weights", "count", "--json"
    )
    rows = {row["association"]: row for row in strict(out)["table"]}
    assert status == 0
    assert [round(rows[code]["aic"], 2) for code in "INL"] == [1062.93, 772.52, 689.15]
    assert all(rows[code]["llf"] > -329.82 for code in ("NL", "L3", "B"))
    assert not [code for code in rows if "M" in code or code == "odds-ratio"]


def test_wesdr_ranks_an_undistorted_fit_first():
    eyes = jc.stack(jc.datasets.load("wesdr"), {"grade": ["right", "left"]})
    result = jc.analyze("grade ~ duration + hba1c", eyes, cluster="cluster", unit="unit")
    assert result.best.association == "M-odds-symmetric"
    assert [notice.kind for notice in result.best.notices] == ["unbounded"]
    assert {"non-linear", "non-proportional"} <= {notice.kind for notice in result.notices}
    check = result.gee_check()
    assert ((check["estimate"] - check["gee"]).abs() < check["gee_std_error"]).all()
    assert "GEE" in result.summary()


def test_under_conditional_n_the_gee_check_compares_probabilities():
    result = jc.analyze("wheeze ~ 1", WHEEZE, cluster="id", unit="age", associations=["N"])
    check = result.gee_check()
    assert check["estimate"].to_numpy() == pytest.approx(check["gee"].to_numpy(), abs=0.005)
    assert check["estimate"].between(0, 1).all()


def test_candidates_suit_the_cluster_size_and_the_units():
    def codes(data, unit="age"):
        return {a.code for a in candidates(shape_of(prepare(Specification("wheeze ~ 1", "id", unit), data)))}

    chains = {"M", "NM", "LM", "NLM", "M2", "NM2", "odds-ratio"}
    assert chains | {"NL"} <= codes(WHEEZE)
    assert "L3" not in codes(WHEEZE)
    assert not chains & codes(WHEEZE.assign(age="rater " + WHEEZE["age"].astype(str)))
    assert not chains & codes(WHEEZE, None)
    assert "saturated" not in codes(
        WHEEZE[:2000].assign(id=np.arange(2000) // 1000, age=np.arange(2000) % 1000)
    )
    assert codes(WHEEZE[WHEEZE["age"] < 9]) == {"I", "N", "saturated", "gaussian", "odds-ratio"}


def test_failures_and_pairwise_fits_are_rows_without_a_rank():
    wanted = ["gaussian-ar1", jc.Necessary(nu="age"), "I", "L"]
    table = jc.analyze("wheeze ~ age", WHEEZE, cluster="id", unit="age", associations=wanted).table
    assert table["association"].tolist() == ["L", "I", "gaussian-ar1", "N(nu=age)"]
    assert table["aic"].notna().tolist() == table["rank"].notna().tolist() == [True, True, False, False]
    assert "pairwise" in table["reason"][2]
    assert "vary within" in table["reason"][3]


def test_fit_as_json(run):
    status, out, err = run("fit", *VISITS, "--association", "NL", "--constraint", "nu = 1", "--json")
    result, fit = strict(out), jc.fit("wheeze ~ age", WHEEZE, cluster="id", unit="age", association="L")
    assert status == 0
    assert (result["llf"], result["bic"]) == pytest.approx((fit.llf, -2 * fit.llf + 4 * np.log(537)))
    assert (result["nobs"], result["n_clusters"], result["levels"]) == (2148, 537, [0, 1])
    assert result["bse"]["nu"] is None
    assert "Fixed by the constraints" in err


def test_analyze_and_datasets_as_json(run):
    result = strict(run("analyze", *VISITS, "--associations", "I,M,gaussian-ar1", "--json")[1])
    assert [(row["association"], row["rank"]) for row in result["table"]] == [
        ("M", 1),
        ("I", 2),
        ("gaussian-ar1", None),
    ]
    assert result["best"]["association"] == "M"
    assert "Landis and Koch (1977)" in [
        row["credit"] for row in strict(run("datasets", "--json")[1])["datasets"]
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit", *VISITS], "--association"),
        (["fit", *VISITS, "--association", "Q"], "Unknown association"),
        (["analyze", "nowhere.csv", "y ~ 1", "--cluster", "id"], "nowhere.csv"),
        (["analyze", "wheeze", "wheeze ~ agee", "--cluster", "id"], "'agee'"),
        (["analyze", "wheeze", "wheeze ~ age +", "--cluster", "id"], "age +"),
        (["analyze", "wheeze", "wheeze ~ age"], "--cluster"),
        (["analyze", "wesdr", "y ~ 1", "--stack", "right,left"], "NAME="),
    ],
)
def test_bad_input_exits_with_2_and_one_message(run, words, message):
    status, out, err = run(*words)
    assert (status, out, err.count("Error")) == (2, "", 1)
    assert message in err


def test_ctrl_c_stops_without_a_traceback(tmp_path):
    program = shutil.which("jointcat", path=Path(sys.executable).parent)
    words = [
        program,
        "analyze",
        "wesdr",
        "y ~ duration",
        "--stack",
        "y=right,left",
        "--associations",
        "L5,L6,NL6",
    ]
    with subprocess.Popen(
        [*words, "--out", "report.html"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        time.sleep(3)
        process.send_signal(signal.SIGINT)
        err = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "Traceback" not in err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_at_a_terminal_only(run, monkeypatch, terminal):
    monkeypatch.setattr("jointcat.progress._DELAY", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    for words in (["fit", *VISITS, "--association", "M"], ["analyze", *VISITS, "--associations", "I,M"]):
        _, out, err = run(*words, "--json")
        assert ("Fitting" in err, "\x1b" in err) == (terminal, terminal)
        assert strict(out)


def test_classes_that_decide_a_cluster_level_effect_are_set_aside():
    # Two classes in large clusters. The arms differ in their shares of them, and the fit can only shift their places.
    rng, person = np.random.default_rng(0), np.repeat(np.arange(40), 60)
    data = pd.DataFrame({"id": person, "arm": person % 2})
    data["y"] = (rng.random(len(data)) < np.where(person < 14 + 12 * data["arm"], 0.7, 0.2)).astype(int)
    analysis = jc.analyze("y ~ arm", data, cluster="id", associations=["L-odds", "gaussian"])
    assert analysis.fits["L-odds"].aic < analysis.best.aic
    assert abs(analysis.fits["L-odds"].params["arm"]) < 0.3 * analysis.gee.params["arm"]
    assert "classes" in analysis.table["reason"][1]
    assert analysis.best.association == "gaussian"
