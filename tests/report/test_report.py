"""What the report says."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from jointcat.render.phrases import with_interval
from jointcat.report import effect_figures
from jointcat.results import effect_plots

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


def test_the_command_turns_a_workbook_with_a_title_into_a_correct_report(tmp_path):
    wide, levels = shared.data("wesdr_baseline.csv"), ["None", "Mild", "Moderate", "Proliferative"]
    with pd.ExcelWriter(tmp_path / "clinic eyes.xlsx", engine="openpyxl") as book:
        wide.to_excel(book, sheet_name="Eyes", index=False, startrow=2)
        book.sheets["Eyes"]["A1"] = "Retinopathy at baseline"
    words = shlex.split(
        "'grade ~ diab + gh + dbp + prot + me' --stack grade=rerl,lerl --stack me=rme,lme --link probit "
        f"--levels {','.join(levels)} --associations I,gaussian --out report.html"
    )
    done = subprocess.run(
        [sys.executable, "-m", "jointcat", "analyze", tmp_path / "clinic eyes.xlsx", *words],
        cwd=tmp_path,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    page = Page.of(tmp_path / "report.html")

    cases = shared.reference("gaussian_odds_ratio.json")["cases"]
    known = next(case["values"] for case in cases if case["name"] == "A_probit_wesdr_baseline_scipy")
    names = ["Threshold between None and Mild", "Threshold between Mild and Moderate"]
    names += ["Threshold between Moderate and Proliferative", "Diab", "Gh", "Dbp", "Prot", "Me"]
    shown = np.array([page.row("coefficients", name)[:2] for name in names], float)
    # Within people oedema has half its effect between them, so the Gaussian fit is pulled, and is set aside.
    eyes = jc.stack(wide, {"grade": ["rerl", "lerl"], "me": ["rme", "lme"]})
    plain = jc.fit(words[0], eyes, association="I", link="probit", levels=levels, **STACKED)
    assert shown == pytest.approx(np.c_[plain.params, plain.bse], abs=1e-4)
    assert page.row("association", "Correlated normal scores")[1:4] == [
        "9",
        f"{known['loglik']:.2f}",
        f"{18 - 2 * known['loglik']:.2f}",
    ]
    assert "covariates predict a response too" in page.text["association"]
    assert re.search(
        r"a higher grade \(towards Proliferative\)\. .* Probit coefficient 0.068 ", page.text["findings"]
    )

    counts = pd.crosstab(wide["rerl"], wide["lerl"]).loc[levels, levels]
    assert [page.row("agreement", level) for level in levels] == counts.astype(str).to_numpy().tolist()
    assert [page.row("data", level)[0] for level in levels] == [
        f"{n} ({n / 720:.1%})" for n in counts.sum(axis=1)
    ]
    assert (
        f"agree in {(wide['rerl'] == wide['lerl']).mean():.1%} of 720 complete pairs"
        in page.text["agreement"]
    )
    assert "grade in 1,440 responses from 720 clusters" in page.text["methods"]
    assert "Retinopathy at baseline" in page.row("data", "Reading")[0]
    assert shlex.split(page.styled["pre"][-1]) == ["jointcat", "analyze", "clinic eyes.xlsx", *words]
    assert tmp_path.name not in (tmp_path / "report.html").read_text("utf-8")
    assert page.styled["absent"] == page.styled["grave"] == []


def test_odds_ratios_in_words_are_those_of_the_table_of_counts(report):
    data = WHEEZE.assign(home=WHEEZE["smoking"].map({0: "clear", 1: "smoky"}))
    page = report(jc.analyze("wheeze ~ home", data, associations="I", covariance="model", **VISITS))
    (a, b), (c, d) = pd.crosstab(data["home"], data["wheeze"]).to_numpy()
    ratio, half = a * d / (b * c), 1.959964 * np.sqrt(1 / a + 1 / b + 1 / c + 1 / d)
    finding, ends = page.styled["finding"][0], ratio * np.exp([-half, half])
    assert finding.startswith(
        "Home: a higher chance of wheeze for smoky than for clear. "
        f"That is about {ratio - 1:.0%} higher odds ({ends[0] - 1:.0%} to {ends[1] - 1:.0%}). "
        f"The chance of wheeze is {b / (a + b):.0%} for clear (seen in {b} of {a + b:,} visits from 350 children) "
        f"and {d / (c + d):.0%} for smoky (seen in {d} of {c + d} visits from 187 children). "
        f"Odds ratio {ratio:.2f} (95% CI {ends[0]:.2f} to {ends[1]:.2f})"
    )
    assert finding.endswith("The evidence for the link is modest.")
    # That interval ignores the clusters.
    assert "use covariance='auto'" in page.text["notices"]
    assert "agreement" not in page.text


def test_an_interaction_is_given_in_each_subgroup(report):
    analysis = jc.analyze("wheeze ~ age * smoking", WHEEZE, associations="odds-ratio", **VISITS)
    age, _, interaction = report(analysis).styled["finding"]
    slopes = np.exp(analysis.best.params[["age", "age:smoking"]].cumsum())
    assert re.search(r"per year, with maternal smoking = No: {:.2f} .* = Yes: {:.2f} ".format(*slopes), age)
    assert interaction.startswith("The effect of age does not clearly depend on maternal smoking.")


def test_a_distorted_fit_gives_way_to_independence(report):
    visits = {"cluster": "id", "unit": "time", "margins": "nominal"}
    data = shared.data("housing.csv")
    analysis = jc.analyze("y ~ time + sec", data, associations="M", **visits)
    page, gee = report(analysis), jc.gee("y ~ time + sec", data, **visits)
    assert "fit better (Markov chain)" in page.text["notices"]
    assert "distorted the regression" in page.text["association"]
    for level in (1, 2):
        own, robust = (np.exp(fit.params[f"{level}:sec"]) for fit in (analysis.fits["M"], gee))
        assert f"{robust:.2f} (" in page.text["effects"]
        assert f"{own:.2f} (" not in page.text["effects"]
    chances = gee.marginal_probabilities("sec", over="data")["estimate"].to_numpy().reshape(2, 3)
    assert "".join(f"{share:.0%}" for share in chances[1]) in re.sub(r"\s", "", page.text["findings"])


def test_separation_of_every_effect_leaves_no_findings_where_the_penalty_does_not_suit(report):
    data = WHEEZE.assign(z=WHEEZE["wheeze"] * (WHEEZE["id"] % 2), w=1)
    page = report(jc.analyze("wheeze ~ z", data, associations="I", survey=jc.Survey("w"), **VISITS))
    assert "separation" in page.styled["grave"][0]
    assert page.styled["finding"] == []
    assert "There are no findings" in page.text["findings"]


def test_separation_in_a_rare_level_leaves_the_effects_that_the_other_rows_give(report):
    rare = WHEEZE.groupby("id")["wheeze"].transform("max").eq(0) & (WHEEZE["id"] < 8)
    data = WHEEZE.assign(site=np.where(rare, "c", np.where(WHEEZE["id"] % 2, "a", "b")))
    analysis = jc.analyze("wheeze ~ age + site", data, associations="gaussian", **VISITS)
    page = report(analysis)
    rest = jc.table(jc.fit("wheeze ~ age + site", data[~rare], association="gaussian", **VISITS)).to_frame()
    shown = pd.DataFrame(analysis.to_dict()["effects"])
    # The penalty moves the other effects by a small share of their intervals.
    numbers = ["estimate", "lower", "upper"]
    assert (
        np.abs(shown[numbers][:2] - rest[numbers]).max(axis=1) < 0.02 * (rest["upper"] - rest["lower"])
    ).all()
    assert 0 < shown["lower"][2] < shown["estimate"][2] < shown["upper"][2] < np.inf
    assert "Firth's penalty" in page.text["trust"] and "Firth's method" in page.text["methods"]
    assert page.row("association", "Correlation (rho)")
    assert page.styled["absent"] == []


@pytest.mark.parametrize(
    ("levels", "labels", "way", "step"),
    [
        ([1, 2, 3], {}, "a higher y.", "y ≥ 2"),
        ([3, 2, 1], {}, "a higher y.", "y ≤ 2"),
        ([1, 3, 2], {}, "a higher y (towards 2).", "y = 3 or 2"),
        ([1, 2, 3], {"y[3]": "weekly"}, "a higher y (towards weekly).", "y ≥ 2"),
    ],
)
def test_directions_are_true_in_any_order_of_the_levels(levels, labels, way, step):
    keys = {"cluster": "id", "levels": levels, "labels": labels, "thresholds": "sex"}
    analysis = jc.analyze("y ~ age", shared.data("marijuana.csv"), associations="I", **keys)
    assert analysis.findings[0].startswith(f"Higher age goes with {way}")  # use rises with age
    assert f"for {step}:" in analysis.findings[1]


def test_a_figure_is_the_average_over_the_data_when_other_covariates_interact(monkeypatch):
    eyes = jc.stack(shared.data("wesdr_baseline.csv")[:250], {"grade": ["rerl", "lerl"]})
    eyes["y"] = (eyes["grade"] != "None") * 1
    analysis = jc.analyze("y ~ diab * (gh + dbp)", eyes, associations="I", **STACKED)
    effects, drawn = analysis._subject.effects, []
    monkeypatch.setattr(effect_plots, "draw", lambda _, curves, *__: drawn.append(curves))
    list(effect_figures.probabilities(effects, effects.covariates[1]))
    at = {"diab": effects.covariates[1].compared.within["diab"][0], "gh": drawn[0].values[-1]}
    risk = analysis.best.predict(eyes.assign(**at))[1].mean()
    assert drawn[0].series[0].fitted[0, -1] == pytest.approx(risk, abs=1e-6)


def test_code_in_a_notice_keeps_its_column_names():
    data = WHEEZE.assign(smoking=WHEEZE["smoking"].mask(WHEEZE.index % 40 == 1))
    analysis = jc.analyze("wheeze ~ smoking", data, associations="I", **VISITS)
    assert "[['smoking']]" in analysis.notices[0]


def test_the_methods_count_who_was_given_left_out_and_analysed(report):
    data = WHEEZE.assign(
        wheeze=WHEEZE["wheeze"].mask(WHEEZE.index % 100 == 99),
        smoking=WHEEZE["smoking"].mask(WHEEZE.index < 8),
    )
    text = report(jc.analyze("wheeze ~ smoking", data, associations=["N", "M"], **VISITS)).text["methods"]
    for phrase in (
        "in 2,119 visits from 535 children",
        "Of 2,148 possible visits from 537 children, 21 with a missing response and 8 with a missing covariate",
        "removed 2 children altogether and left 21 children in the analysis",
        "(Markov chains and susceptible subgroup)",
        "the best of those that gave sound population effects",
        "CR2",
    ):
        assert phrase in text


@pytest.mark.parametrize("association", ["I", "B"])
def test_each_trial_is_counted_once(association):
    rows = [(1, 1, 3, 0), (1, 0, 0, 1), (2, 2, 4, 1), (2, None, 5, 0), (3, 1, 2, None), (4, 0, 0, 0)]
    rows += [(5, 3, 3, 0), (6, 0, 3, 1), (7, 1, 4, 0), (8, 3, 3, 1)]
    data = pd.DataFrame(rows, columns=["id", "y", "n", "x"])
    sample = jc.analyze("y ~ x", data, cluster="id", trials="n", associations=association)._subject.sample
    assert (sample.given, sample.given_clusters, sample.incomplete, sample.sizes) == (27, 7, 1, (3, 4))
    assert sample.left_out == {"a missing response": 5, "a missing covariate": 2}
    assert np.bincount(sample.y, sample.count).tolist() == [10, 10]
    trials = [[1] * y + [0] * (n - y) for y, n in [(1, 3), (2, 4), (3, 3), (0, 3), (1, 4), (3, 3)]]
    alike = [(own.count(y) - 1) / (len(own) - 1) for own in trials for y in own]
    assert sample.concordance() == pytest.approx((np.mean(alike), 0.5))


def test_under_selective_dropout_the_effects_are_said_to_rest_on_the_association():
    women = shared.data("amenorrhea.csv")
    said = " ".join(
        jc.analyze(
            "amenorrhea ~ dose + time", women, cluster="id", unit="time", associations="M-odds"
        ).findings
    )
    assert "The effects allow for that by way of the model of how" in said
    assert "do not rest" not in said


def test_stacked_columns_lend_their_labels_to_the_units():
    wide = jc.datasets.load("wesdr")[:200]
    wide.attrs["labels"] = {"right": "Grade, right eye", "left": "Grade, left eye"}
    analysis = jc.analyze(
        "grade ~ unit", jc.stack(wide, {"grade": ["right", "left"]}), associations="I", **STACKED
    )
    assert "for left eye against right eye;" in analysis.findings[0]


def test_a_survey_of_one_response_each_says_nothing_of_association(report):
    people = shared.data("nhanes.csv").reset_index(names="person")
    survey = jc.Survey("weight", "stratum", "psu")
    page = report(jc.analyze("high_cholesterol ~ C(sex)", people, cluster="person", survey=survey))
    seen = people.dropna()
    assert (
        f"{np.average(seen['high_cholesterol'], weights=seen['weight']):.1%} of the people"
        in page.text["whom"]
    )
    assert "31 primary sampling units in 15 strata, with t on 16 degrees" in page.text["methods"]
    assert not re.search(
        "association|second method|cluster(?!=)", " ".join(page.text.values()), re.IGNORECASE
    )


def test_eyes_at_visits_are_counted_and_a_curve_is_not_called_no_link(report):
    visits = shared.data("macular_oedema.csv").query("patient <= 100").dropna(subset="vision")
    visits.attrs = jc.datasets.load("eye_clinic").attrs  # the same columns, so the same words
    analysis = jc.analyze(
        "vision ~ day", visits, cluster="patient", group="eye", time="day", associations="I"
    )
    eyes = len(visits.groupby(["patient", "eye"]))
    assert f"{len(visits):,} visits of {eyes} eyes from 100 people" in report(analysis).text["methods"]
    assert analysis.best.pvalues["day"] > 0.05
    assert analysis.findings[0].startswith(
        "Time since first injection seems linked to vision band, but not in the"
    )


def test_every_form_has_the_same_findings_and_notices_and_the_mend_works(report, tmp_path):
    eyes = jc.stack(jc.datasets.load("wesdr")[:700], {"grade": ["right", "left"]})
    words = {
        "labels": {"duration": "Time with diabetes (years)"},
        "nouns": ("adults", "retinas"),
        "title": "T",
    }
    analysis = jc.analyze("grade ~ duration", eyes, associations="gaussian", **STACKED, **words)
    assert {"non-linear", "non-proportional"} <= {notice.kind for notice in analysis.notices}
    page, values = report(analysis), analysis.to_dict()
    analysis.to_csv(tmp_path / "a.csv")
    exported = pd.read_csv(tmp_path / "a.csv").query("table in ('findings', 'notices')")["note"].tolist()
    said = [*analysis.findings, *analysis.notices]
    assert exported == values["findings"] + values["notices"] == said
    for text in (analysis.summary(), " ".join(page.text.values())):
        assert all(sentence in " ".join(text.split()) for sentence in said)
    prose = " ".join(
        [*page.plotted, *(text for name, text in page.text.items() if name not in ("data", "to-reproduce"))]
    )
    assert not re.search(r"people|\beyes?\b|\bclusters?\b|\bunits?\b|[Dd]uration of", prose)

    formula = re.search("The formula '(.*?)' lets it bend", page.text["notices"])[1]
    mended = jc.analyze(formula, eyes, associations="I", **STACKED)
    assert "non-linear" not in {notice.kind for notice in mended.notices}


@pytest.mark.parametrize(("terms", "agree"), [("C(period)", False), ("period", True)])
def test_agree_is_said_only_when_the_conclusions_agree(report, terms, agree):
    herds = shared.data("cbpp.csv")
    analysis = jc.analyze(f"incidence ~ {terms}", herds, cluster="herd", trials="size", associations="L")
    page, names = report(analysis), analysis.gee.params.index[1:]
    assert ((analysis.best.pvalues[names] < 0.05) == (analysis.gee.pvalues[names] < 0.05)).all() == agree
    assert ("methods agree" in page.text["second-method"]) == agree
    assert (
        ("the same conclusions" in page.text["trust"])
        == ("the same conclusions" in page.text["methods"])
        == agree
    )
    assert ("another conclusion" in page.text["notices"]) != agree


def test_seven_weighted_raters(report):
    wide = jc.datasets.load("pathologists")
    slides = jc.stack(wide, {"y": list("ABCDEFG")})
    page = report(jc.analyze("y ~ unit", slides, weights="count", associations=["NL", "M"], **STACKED))
    positive = wide["A"] @ wide["count"]
    assert page.row("data", "A")[1:] == [f"{positive} ({positive / 118:.1%})", "118"]
    assert "826 ratings of 118 slides by 7 raters" in page.text["whom"]
    assert "rater B against A" in page.styled["finding"][0]
    assert not re.search(r"\b20 slides|unit\[", " ".join(page.text.values()))
    assert page.row("association", "Susceptible subgroup + 2 latent classes")[-1].startswith("set aside")
    assert "in order" in page.text["association"]


def test_nominal_pairs_without_covariates_get_nothing_ordinal(report):
    eyes = jc.stack(jc.datasets.load("vision_women"), {"y": ["right", "left"]})
    page = report(jc.analyze("y ~ 1", eyes, weights="count", margins="nominal", associations="I", **STACKED))
    assert "No covariates" in page.text["findings"]
    assert "The eyes differ in vision grade" in page.text["notices"]
    assert "Stuart-Maxwell test, p = 0.008" in page.text["agreement"]  # his 11.96 on 3 degrees of freedom
    assert not re.search("ordinal|weights", page.text["agreement"])


@pytest.mark.parametrize(("n", "q"), [(80, 28), (12, 1000)])
def test_large_clusters_give_a_short_page(report, n, q):
    page = report(jc.analyze("y ~ 1", synthetic(n, q), associations="L", **STACKED))
    assert page.styled["absent"] == []
    assert sum(map(len, page.rows.values())) < 60
    assert len(page.plots) >= 2
    assert not re.search(r"level 1\.0|\.0 responses", page.text["checks"])


def test_pairs_without_a_unit_have_pooled_ratios_and_no_table(report):
    data = synthetic(300, 2)
    page = report(jc.analyze("y ~ 1", data, cluster="cluster", associations="odds-ratio"))
    ratio = data.groupby("cluster")["y"].min().mean() / data["y"].mean() ** 2
    assert float(page.row("checks", "Any two responses")[0].split()[0]) == pytest.approx(ratio, abs=0.03)
    assert "agreement" not in page.text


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
    assert "could not be checked by a second method, GEE. Too few clusters" in page.text["notices"]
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
        ((1.000042, 1.000011, 1.000073), ("1.00004", "1.00001 to 1.00007")),
        ((1.1597, 1.1223, 1.1984), ("1.16", "1.12 to 1.20")),
        ((52.58, 44.09, 62.72), ("52.6", "44.1 to 62.7")),
        ((0.02, 0.0014, 0.3), ("0.0200", "0.0014 to 0.3000")),
        ((1e-20, 1e-30, 1e-10), ("1e-20", "1e-30 to 1e-10")),
        ((3.0, np.nan, np.nan), ("3", "")),
    ],
)
def test_rounding_keeps_what_an_interval_says(values, shown):
    assert with_interval(*values, ratio=True) == shown
