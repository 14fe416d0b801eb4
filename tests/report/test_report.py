"""What the report says."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from jointcat.render.phrases import with_interval

from support import shared
from support.report_page import Page

WHEEZE = jc.datasets.load("wheeze")
VISITS = {"cluster": "id", "unit": "age"}
STACKED = {"cluster": "cluster", "unit": "unit"}


@pytest.fixture
def report(tmp_path):
    def page(analysis):
        analysis.to_html(tmp_path / "report.html")
        return Page.of(tmp_path / "report.html")

    return page


def synthetic(n, q):
    rng = np.random.default_rng(0)
    y = rng.random((n, q)) < rng.choice([0, 0.1, 0.5], (n, 1))
    cluster, unit = np.divmod(np.arange(n * q), q)
    return pd.DataFrame({"cluster": cluster, "unit": unit, "x": rng.normal(size=n * q), "y": y.ravel() * 1})


def test_the_installed_command_turns_a_workbook_with_a_title_into_a_correct_report(tmp_path):
    wide, levels = shared.data("wesdr_baseline.csv"), ["None", "Mild", "Moderate", "Proliferative"]
    with pd.ExcelWriter(tmp_path / "clinic eyes.xlsx", engine="openpyxl") as book:
        wide.to_excel(book, sheet_name="Eyes", index=False, startrow=2)
        book.sheets["Eyes"]["A1"] = "Retinopathy at baseline"
    words = shlex.split(
        "'grade ~ diab + gh + dbp + prot + me' --stack grade=rerl,lerl --stack me=rme,lme --link probit "
        f"--levels {','.join(levels)} --associations I,gaussian --out report.html"
    )
    program = shutil.which("jointcat", path=Path(sys.executable).parent)
    done = subprocess.run(
        [program, "analyze", tmp_path / "clinic eyes.xlsx", *words], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    page = Page.of(tmp_path / "report.html")

    cases = shared.reference("gaussian_odds_ratio.json")["cases"]
    known = next(case["values"] for case in cases if case["name"] == "A_probit_wesdr_baseline_scipy")
    names = ["None|Mild", "Mild|Moderate", "Moderate|Proliferative", "diab", "gh", "dbp", "prot", "me"]
    shown = np.array([page.row("effects", name)[:2] for name in names], float)
    # Within people oedema has half its effect between them, so the Gaussian fit is pulled, and is set aside.
    eyes = jc.stack(wide, {"grade": ["rerl", "lerl"], "me": ["rme", "lme"]})
    plain = jc.fit(words[0], eyes, association="I", link="probit", levels=levels, **STACKED)
    assert shown == pytest.approx(np.c_[plain.params, plain.bse], abs=1e-4)
    assert page.row("ranked-models", "gaussian")[1:4] == [
        "9",
        f"{known['loglik']:.2f}",
        f"{18 - 2 * known['loglik']:.2f}",
    ]
    assert "pulled its coefficients" in page.text["ranked-models"]
    assert "Higher diab goes with higher grade. Probit coefficient 0.068 " in page.text["findings"]

    counts = pd.crosstab(wide["rerl"], wide["lerl"]).loc[levels, levels]
    assert [page.row("square-table", level) for level in levels] == counts.astype(str).to_numpy().tolist()
    assert page.row("observed-margins-and-ratios", "rerl")[:4] == [
        f"{n} ({n / 720:.1%})" for n in counts.sum(axis=1)
    ]
    assert f"{counts.iloc[3, 3] * 720 / counts.iloc[3].sum() / counts.iloc[:, 3].sum():.3g}" in page.plotted
    assert f"agree in {(wide['rerl'] == wide['lerl']).mean():.1%} of 720 pairs" in page.text["square-table"]
    assert "1,440 responses of grade in 720 clusters" in page.text["methods"]
    assert "Retinopathy at baseline" in page.row("data", "Reading")[0]
    assert shlex.split(page.styled["pre"][-1]) == ["jointcat", "analyze", "clinic eyes.xlsx", *words]
    assert tmp_path.name not in (tmp_path / "report.html").read_text("utf-8")
    assert page.styled["absent"] == page.styled["grave"] == []


def test_odds_ratios_in_words_are_those_of_the_table_of_counts(report):
    data = WHEEZE.assign(home=WHEEZE["smoking"].map({0: "clear", 1: "smoky"}))
    page = report(jc.analyze("wheeze ~ home", data, associations="I", covariance="model", **VISITS))
    (a, b), (c, d) = pd.crosstab(data["home"], data["wheeze"]).to_numpy()
    ratio, half = a * d / (b * c), 1.959964 * np.sqrt(1 / a + 1 / b + 1 / c + 1 / d)
    assert page.styled["finding"][0].startswith(
        "home = smoky goes with a higher probability of wheeze = 1 than home = clear. "
        f"Odds ratio {ratio:.2f} (95% CI {ratio / np.exp(half):.2f} to {ratio * np.exp(half):.2f})"
    )
    # That interval ignores the clusters.
    assert "use covariance='auto'" in page.text["notices"]
    assert "square-table" not in page.text


def test_a_covariate_in_two_terms_gets_no_single_odds_ratio(report):
    page = report(jc.analyze("wheeze ~ age * smoking", WHEEZE, associations="odds-ratio", **VISITS))
    assert page.text["findings"].count("No single number") == 3
    assert not re.search("Odds ratio|No clear link", page.text["findings"])


def test_a_distorted_fit_gives_way_to_independence(report):
    visits = {"cluster": "id", "unit": "time", "margins": "nominal"}
    data = shared.data("housing.csv")
    analysis = jc.analyze("y ~ time + sec", data, associations="M", **visits)
    page, gee = report(analysis), jc.gee("y ~ time + sec", data, **visits)
    assert "The AIC is lower for 'M'" in page.text["notices"]
    assert "distorted the regression" in page.text["ranked-models"]
    for level in (1, 2):
        own, robust = (np.exp(fit.params[f"{level}:sec"]) for fit in (analysis.fits["M"], gee))
        assert re.search(rf"{robust:.2f} \([^;]*sec = 0, on y = {level} against 0", page.text["findings"])
        assert f"{own:.2f} (" not in page.text["findings"]
    assert "as likely" not in page.text["findings"] + page.text["association"]


def test_separation_leaves_no_findings(report):
    data = WHEEZE.assign(z=WHEEZE["wheeze"] * (WHEEZE["id"] % 2))
    page = report(jc.analyze("wheeze ~ z + age", data, associations="I", **VISITS))
    assert "separation" in page.styled["grave"][0]
    assert page.styled["finding"] == []
    assert "There are no findings" in page.text["findings"]


def test_conditional_n_with_missing_values(report):
    data = WHEEZE.assign(
        wheeze=WHEEZE["wheeze"].mask(WHEEZE.index % 100 == 99),
        smoking=WHEEZE["smoking"].mask(WHEEZE.index < 8),
    )
    page = report(jc.analyze("wheeze ~ smoking", data, associations="N", **VISITS))
    assert page.row("data", "Left out") == [
        "21 rows with a missing response; 8 rows with a missing covariate; 2 clusters altogether"
    ]
    assert "susceptible clusters only" not in page.text["findings"] + page.text["methods"]
    gee = jc.gee("wheeze ~ smoking", data, **VISITS)
    assert page.row("comparison-with-gee", "smoking")[2] == f"{gee.params['smoking']:.4f}"


def test_seven_weighted_raters(report):
    wide = jc.datasets.load("pathologists")
    slides = jc.stack(wide, {"y": list("ABCDEFG")})
    page = report(jc.analyze("y ~ unit", slides, weights="count", associations=["NL", "M"], **STACKED))
    positive = wide["A"] @ wide["count"]
    assert page.row("observed-margins-and-ratios", "A")[1:] == [f"{positive} ({positive / 118:.1%})", "118"]
    assert "y varies with unit" in page.styled["finding"][0]
    assert page.row("ranked-models", "NL")[-1].startswith("set aside")
    assert "needs units in order" in page.text["ranked-models"]


def test_nominal_pairs_without_covariates_get_nothing_ordinal(report):
    eyes = jc.stack(jc.datasets.load("vision_women"), {"y": ["right", "left"]})
    page = report(jc.analyze("y ~ 1", eyes, weights="count", margins="nominal", associations="I", **STACKED))
    assert "No covariates" in page.text["findings"]
    assert "does not fully describe" in page.text["notices"]
    assert page.row("square-table", "symmetry")[:2] == ["19.25", "6"]  # as published for Stuart's table
    assert not re.search("ordinal|weights", page.text["square-table"])


@pytest.mark.parametrize(("n", "q"), [(80, 28), (12, 1000)])
def test_large_clusters_give_a_short_page(report, n, q):
    page = report(jc.analyze("y ~ 1", synthetic(n, q), associations="L", **STACKED))
    assert page.styled["absent"] == []
    assert sum(map(len, page.rows.values())) < 60
    assert len(page.plots) >= 2
    assert not re.search(r"level 1\.0|\.0 responses", page.text["checks"])


def test_pairs_without_a_unit_have_pooled_ratios_and_a_reason_for_no_table(report):
    data = synthetic(300, 2)
    page = report(jc.analyze("y ~ 1", data, cluster="cluster", associations="odds-ratio"))
    ratio = data.groupby("cluster")["y"].min().mean() / data["y"].mean() ** 2
    assert float(page.row("observed-margins-and-ratios", "all")[2]) == pytest.approx(ratio, abs=0.03)
    assert "could not be made. It needs a unit column" in page.text["square-table"]


def test_too_few_clusters_for_gee_is_a_notice_and_a_reason(report):
    page = report(
        jc.analyze(
            "y ~ x",
            synthetic(2, 12).assign(y=[0, 1, 1] * 8, x=lambda d: d.cluster),
            associations="I",
            covariance="model",
            **STACKED,
        )
    )
    assert "could not be checked by GEE" in page.text["notices"]
    assert "Too few clusters" in page.text["comparison-with-gee"]
    assert "estimating equations" not in page.text["methods"]


def test_ids_stay_out_even_as_units(report):
    data = synthetic(5, 3).assign(y=[0, 1, 1, 0, 0, 1, 1, 1, 0, 0, 0, 0, 1, 0, 1])
    data = data.assign(
        cluster="patient-" + data["cluster"].astype(str), unit=[f"lab-{i % 7}" for i in range(15)]
    )
    page = report(jc.analyze("y ~ x", data, associations="I", **STACKED))
    assert not re.search("patient-|lab-", " ".join([*page.text.values(), *page.plotted]))


def test_the_python_call_makes_the_same_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    structures = ["I", jc.Necessary(nu="smoking") + jc.Markov()]
    analysis = jc.analyze("wheeze ~ 1", WHEEZE, levels=np.arange(2), associations=structures, **VISITS)
    analysis.to_html(file := tmp_path / "it's.html")
    first, call = file.read_bytes(), Page.of(file).styled["pre"][-1]
    file.unlink()
    exec(call, {"data": WHEEZE})
    assert file.read_bytes() == first
    assert f"numpy {np.__version__}" in Page.of(file).text["to-reproduce"]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ((1.000042, 1.000011, 1.000073), ("1.000042", "1.000011 to 1.000073")),
        ((52.58, 44.09, 62.72), ("52.6", "44.1 to 62.7")),
        ((0.02, 0.0014, 0.3), ("0.0200", "0.0014 to 0.3000")),
        ((1e-20, 1e-30, 1e-10), ("1e-20", "1e-30 to 1e-10")),
        ((3.0, np.nan, np.nan), ("3", "")),
    ],
)
def test_rounding_keeps_what_an_interval_says(values, shown):
    assert with_interval(*values, ratio=True) == shown


def test_a_term_in_braces_shares_its_covariate(report):
    analysis = jc.analyze("wheeze ~ age + {age ** 2}", WHEEZE, **VISITS, associations="I")
    assert report(analysis).text["findings"].count("No single number gives this effect") == 2
