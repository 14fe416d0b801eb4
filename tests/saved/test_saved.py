"""A saved fit gives what the fit gave, holds no row, and runs no code."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

import jointcat as jc
from benchmarks import traps
from jointcat.cli import jointcat
from jointcat.render.destination import checksum
from jointcat.saved import file

VISITS = {"cluster": "id", "unit": "visit"}
FORMAT_1 = Path(__file__).with_name("format_1.json")


@cache
def data(n=150):
    rng = np.random.default_rng(0)
    rows = traps.after_events(n, rng)
    rows = rows.assign(
        age=40 + 9 * traps.shared(rows["id"], rng), x=rng.normal(size=len(rows)), w=1.0 + rows["id"] % 3
    )
    rows["grade"] = pd.Categorical.from_codes(
        rows["y"] + (rng.random(len(rows)) < 0.4), ["no", "some", "much"], True
    )
    rows["site name"] = np.array(["a", "b", "c", "d"])[rows["id"] % 4]
    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(30 * rows["visit"] + rows["id"], "D")
    return rows.assign(id="person#" + rows["id"].astype(str), unused="a secret")


def imputed(k):
    return data().assign(x=lambda d: d["x"] + 0.3 * np.random.default_rng(k).normal(size=len(d)))


FITS = {
    "weighted gee": lambda: jc.gee("y ~ treated * visit + bs(age, df=4)", data(), **VISITS),
    "many clusters": lambda: jc.gee("y ~ treated + scale(x)", data(1200), working="exchangeable", **VISITS),
    "ordinal": lambda: jc.fit(
        "grade ~ treated + poly(age, 2) + C(`site name`, Treatment('b')):x",
        data(),
        association="gaussian",
        **VISITS,
    ),
    "dates": lambda: jc.fit(
        "y ~ treated + I(age > 45)", data(), cluster="id", time="day", association="odds-ratio"
    ),
    "susceptible": lambda: jc.fit(
        "y ~ treated + np.log(age)", data(), association=jc.Necessary(nu="treated"), **VISITS
    ),
    "edge": lambda: jc.fit("y ~ treated + x", data(), association="M", dropout="mar", **VISITS),
    "nominal survey": lambda: jc.gee(
        "grade ~ treated + x", data(), cluster="id", margins="nominal", survey=jc.Survey("w")
    ),
    "nested sites": lambda: jc.gee("y ~ treated + `site name` + x + cluster_mean(x)", data(), cluster="id"),
    "crossed": lambda: jc.gee(
        "y ~ treated * poly(x, 2, raw=True) + np.maximum.reduce([x, exp10(age / 100)])",
        data(),
        cluster="id",
        crossed="site name",
    ),
    "people as units": lambda: jc.gee("y ~ treated + x", data(40), cluster="visit", unit="id"),
    "pooled": lambda: jc.pool(jc.gee("y ~ treated + x", imputed(k), **VISITS) for k in range(2)),
}


@cache
def fitted(name):
    return FITS[name]()


@pytest.fixture(params=FITS)
def pair(request, tmp_path):
    fit = fitted(request.param)
    fit.save(path := tmp_path / f"{request.param}.json")
    return fit, jc.load(path), path


def test_a_loaded_fit_gives_the_same_results_and_holds_no_row(pair):
    fit, loaded, path = pair
    new, text = data()[5:60], path.read_text()
    assert (
        type(loaded) is type(fit) and "person#" not in text and "secret" not in text and "unused" not in text
    )
    assert json.loads(text)["jointcat_version"] == jc.__version__
    if " at row " not in (summary := fit.summary()):
        assert loaded.summary() == summary and loaded.to_dict().keys() == fit.to_dict().keys()
    assert str(jc.table(loaded)) == str(jc.table(fit))
    for call in (
        lambda own: own.tidy(),
        lambda own: own.wald_tests(),
        lambda own: own.predict(new),
        lambda own: own.marginal_probabilities("treated"),
        lambda own: own.marginal_effects("x" if "cluster_mean" in own.formula else "treated", over=new),
    ):
        ours, theirs = call(loaded), call(fit)
        # A survey's degrees of freedom for a new contrast are those of its coefficients.
        kept = [
            name
            for name in theirs
            if name in ("estimate", "std_error") or not ("over" in theirs and "survey" in path.stem)
        ]
        assert_frame_equal(ours[kept], theirs[kept], rtol=1e-6)


@pytest.mark.parametrize("pair", ["crossed", "pooled"], indirect=True)
def test_a_loaded_fit_has_slopes_and_other_levels_and_can_be_saved_again(pair):
    fit, loaded, path = pair
    loaded.save(path)
    again, new = jc.load(path), data()[:9]
    assert again.summary(0.1) == fit.summary(0.1)
    assert_frame_equal(again.marginal_effects("x", over=new), fit.marginal_effects("x", over=new), rtol=1e-6)


def test_what_needs_the_data_says_so_and_a_refit_has_them_again(tmp_path):
    fit = fitted("ordinal")
    fit.save(tmp_path / "fit.json")
    loaded = jc.load(tmp_path / "fit.json")
    for call in (loaded.predict, loaded.check, loaded.bootstrap, loaded.simulate, loaded.profile_intervals):
        with pytest.raises(jc.DataError, match="needs the data"):
            call()
    with pytest.raises(jc.DataError, match="needs the data"):
        loaded.risk_differences("treated")
    assert (loaded.llf, loaded.aic) == (fit.llf, fit.aic) and loaded.refit(data()).llf == pytest.approx(
        fit.llf
    )
    assert_frame_equal(loaded.count_probabilities(data()[:9]), fit.count_probabilities(data()[:9]))


@pytest.mark.parametrize(
    "term", ["I(x.map(abs))", "I([v for v in x])", "np.vectorize(abs)(x)", "I(x.values)"]
)
def test_saving_another_transform_says_so(term, tmp_path):
    with pytest.raises(jc.ModelError, match="only the known transforms"):
        jc.gee(f"y ~ {term.replace('abs', 'np.abs')}", data(), cluster="id").save(tmp_path / "fit.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "code",
    ["np.save('ran', age)", "cluster_mean(np.save('ran', age))", "age.to_csv('ran')", 'bs(age.to_csv())":{'],
)
def test_a_forged_formula_is_refused_unrun(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The last changes only the key of the knots.
    body = file._body(file.read(FORMAT_1)).replace("bs(age, df=4)" + '":{' * code.endswith("{"), code)
    Path("forged.json").write_text(f'{body},\n"checksum": "{checksum(body.encode())}"}}')
    with pytest.raises(jc.DataError, match="only the known transforms"):
        jc.load("forged.json")
    assert [path.name for path in tmp_path.iterdir()] == ["forged.json"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:500], "not valid JSON"),
        (lambda text: text.replace("0.", "0.1", 3), "checksum does not match"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "Install a newer version"),
        (lambda text: "[1]", "not a fit that jointcat saved"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(change, message, tmp_path):
    (tmp_path / "fit.json").write_text(change(FORMAT_1.read_text()))
    with pytest.raises(jc.DataError, match=message):
        jc.load(tmp_path / "fit.json")
    with pytest.raises(jc.DataError, match="not as jointcat wrote it"):
        jc.load(FORMAT_1).save(tmp_path / "fit.json")


def test_a_file_of_format_1_opens_also_with_windows_line_ends(tmp_path):
    (tmp_path / "fit.json").write_bytes(b"\xef\xbb\xbf" + FORMAT_1.read_bytes().replace(b"\n", b"\r\n"))
    loaded = jc.load(tmp_path / "fit.json")
    # These are the numbers of the fit that wrote the file. Neither they nor the file may ever change.
    row = loaded.tidy().set_index("term").loc["treated:visit", ["estimate", "std_error", "df"]]
    assert row.tolist() == pytest.approx([0.06236, 0.13112, 81.34214], abs=1e-5)
    assert loaded.predict(data()).to_numpy()[:3, -1] == pytest.approx([0.45223, 0.45346, 0.45469], abs=1e-5)
    assert loaded.summary().startswith("Weighted GEE") and "Age" in str(jc.table(loaded))


def test_the_command_predicts_from_a_saved_fit(tmp_path):
    data()[:3].to_csv(tmp_path / "new.csv", index=False)
    lines = (
        CliRunner()
        .invoke(jointcat, ["predict", str(FORMAT_1), str(tmp_path / "new.csv")])
        .stdout.splitlines()
    )
    assert lines[0] == "row,p_0,p_1"
    assert [float(line.split(",")[2]) for line in lines[1:]] == pytest.approx(
        jc.load(FORMAT_1).predict(data()[:3])[1].tolist()
    )


def test_a_new_process_knows_every_structure_and_recipe_of_the_package():
    script = """
import importlib, pkgutil, jointcat as jc
from jointcat.saved.codec import _records
jc.load
known = set(_records())
for package in map(importlib.import_module, ["jointcat.inference", "jointcat.model.structures"]):
    for module in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
print(sorted(set(_records()) - known))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
