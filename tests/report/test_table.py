"""`jc.table`: its numbers against each fit's own, and users' text in each format."""

import os
import re
import shutil
import subprocess

import docx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt
from numpy.testing import assert_allclose
from pylatexenc.latex2text import LatexNodes2Text

import jointcat as jc
from jointcat.cli import jointcat

from support import shared
from support.effects_data import clusters
from support.report_page import Page

WHEEZE, DATA = jc.datasets.load("wheeze"), clusters()
VISITS = {"cluster": "id", "unit": "age"}
NUMBERS = ["estimate", "lower", "upper"]
AWKWARD = [r"<b>x</b> & 5% $a_1$ #1", r"\input{x} | *b* [c](d) `e`", "[1] é -- <script>"]


def rows(table):
    return Page(table._repr_html_()).rows[""]


def notes(table):
    return " ".join(table.to_dict()["notes"])


def test_likelihood_gee_pooled_and_bayes_side_by_side():
    formula = "wheeze ~ age + smoking"
    completed = [WHEEZE.assign(smoking=WHEEZE["smoking"].where(WHEEZE["id"] % 20 > 0, k)) for k in (0, 1)]
    fits = {
        "ML": jc.fit(formula, WHEEZE, association="M", **VISITS),
        "GEE": jc.gee(formula, WHEEZE, link="log", **VISITS),
        "MI": jc.pool([jc.gee(formula, data, **VISITS) for data in completed]),
    }
    posterior = jc.bayes(formula, WHEEZE, association="I", draws=500, chains=4, rng=0, **VISITS)
    table = jc.table(fits | {"Bayes": posterior}, alpha=0.1)
    found = table.to_frame().set_index("model")
    for name, fit in fits.items():
        own = fit.tidy(0.1).set_index("term").loc[["age", "smoking"]]
        assert_allclose(found.loc[name, NUMBERS], np.exp(own[NUMBERS]))
        assert_allclose(found.loc[name, "p_value"], own["p_value"])
    assert_allclose(
        found.loc["Bayes", NUMBERS], np.exp(posterior.draws[["age", "smoking"]].quantile([0.5, 0.05, 0.95]).T)
    )
    spans, header, *body = rows(table)
    assert spans[1:] == ["ML", "GEE", "MI", "Bayes"]
    assert header[1::2] == [
        *(f"{m} ratio (90% CI)" for m in ("Odds", "Risk", "Odds")),
        "Odds ratio (90% CrI)",
    ]
    assert [row[0] for row in body[:4]] == ["Age, per year", "Maternal smoking", "No", "Yes"]
    assert [row[1::2] for row in (body[2], *body[4:])] == [["Reference"] * 4, ["537"] * 4, ["2,148"] * 4]
    for phrase in (
        "(Markov chain)",
        "log-binomial",
        "2 imputed data sets",
        "Rubin's rules",
        "4 chains of 500 draws",
        f"for the coefficients, {posterior.priors['age']}",
        "hold only if visits from the same child are unrelated",
    ):
        assert phrase in notes(table)


def test_the_rows_do_not_depend_on_how_the_terms_are_coded():
    formulas = ["arm * sex + dose + I(dose**2)", "C(arm, contr.sum) * sex + poly(dose, 2)"]
    first, second = (jc.table(jc.gee(f"y ~ {terms}", DATA, cluster="id")).to_frame() for terms in formulas)
    assert first["comparison"].tolist() == second["comparison"].tolist()
    assert_allclose(first[[*NUMBERS, "p_value"]], second[[*NUMBERS, "p_value"]], rtol=1e-4)


def test_each_subgroup_has_the_odds_ratio_of_its_own_counts():
    found = (
        jc.table(jc.gee("y ~ arm * sex", DATA, cluster="id")).to_frame().set_index("comparison")["estimate"]
    )
    risk = DATA.groupby(["arm", "sex"])["y"].mean()
    odds = risk / (1 - risk)
    assert found["c against a, with sex m"] == pytest.approx(odds["c", "m"] / odds["a", "m"])
    assert found["m against f, with arm b"] == pytest.approx(odds["b", "m"] / odds["b", "f"])


@pytest.mark.parametrize("options", [{"margins": "nominal"}, {"thresholds": "sex"}], ids=str)
def test_effects_that_differ_by_level_are_those_of_the_counts(options):
    found = jc.table(
        jc.gee("grade ~ sex" if "margins" in options else "grade ~ 1", DATA, cluster="id", **options)
    )
    counts = pd.crosstab(DATA["sex"], DATA["grade"]).to_numpy()
    below = counts.cumsum(1)[:, :-1]
    odds = counts[:, 1:] / counts[:, :1] if "margins" in options else (counts.sum(1)[:, None] - below) / below
    assert_allclose(found.to_frame()["estimate"], odds[1] / odds[0], rtol=1e-6)


def test_a_curve_is_compared_at_the_values_that_it_states():
    fit = jc.gee("wheeze ~ age + {age ** 2}", WHEEZE, **VISITS)
    found, risk = jc.table(fit).to_frame(), fit.predict(pd.DataFrame({"age": [7, 8, 9, 10]}))[1].to_numpy()
    assert found["comparison"].tolist() == [f"{age} years against 7 years" for age in (8, 9, 10)]
    assert_allclose(found["estimate"], (risk / (1 - risk))[1:] / (risk / (1 - risk))[0])


def test_a_fine_unit_gets_a_step_that_can_be_read():
    fit = jc.gee("wheeze ~ day", WHEEZE.assign(day=365 * WHEEZE["age"]), cluster="id", link="identity")
    (row,) = jc.table(fit, {"day": "Age (days)"}).to_frame().itertuples()
    assert (row.comparison, row.measure) == ("per 100 days", "risk difference")
    assert row.estimate == pytest.approx(100 * fit.params["day"])


def test_the_footnote_names_the_design():
    women, keys = shared.data("amenorrhea.csv")[::-1][:3000], {"cluster": "id", "unit": "time"}
    weighted = jc.gee("amenorrhea ~ dose", women, dropout=jc.Dropout("mar", covariates="dose"), **keys)
    assert re.search(
        "inverse probability.*previous response and dose.*missing at random", notes(jc.table(weighted))
    )
    selection = jc.fit("amenorrhea ~ dose", women, association="I", dropout="mcar", **keys)
    assert re.search("no model of the association.*completely at random", notes(jc.table(selection)))
    herds = shared.data("cbpp.csv")
    table = jc.table(
        jc.gee("incidence ~ period", herds, cluster="herd", trials="size"), nouns=("herds", "cows")
    )
    assert [row[:2] for row in rows(table)[-2:]] == [
        ["Herds analysed", "15"],
        ["Cows analysed", str(herds["size"].sum())],
    ]


def test_covariates_with_one_label_keep_their_rows():
    fit = jc.gee("wheeze ~ age + id", WHEEZE.assign(id=WHEEZE["id"] % 7, child=WHEEZE["id"]), cluster="child")
    table = jc.table(fit, {"age": "Time (years)", "id": "Time (years)"})
    assert [row[0] for row in rows(table)[1:3]] == ["Time (age), per year", "Time (id), per year"]


def test_the_footnote_gives_constraints_and_doubts():
    few = WHEEZE[WHEEZE["id"] % 30 == 0]
    keys = {"association": "I", "constraints": ["age = 0"], "covariance": "robust"}
    with pytest.warns(jc.JointcatWarning):
        text = notes(jc.table(jc.fit("wheeze ~ age + smoking", few, **keys, **VISITS)))
    assert re.search("constrained by age = 0.*too few children", text)


def test_a_survey_domain_keeps_the_number_of_strata():
    people = shared.data("nhanes.csv").reset_index(names="person")
    people["high_cholesterol"] = people["high_cholesterol"].where(people["psu"] < 3)
    survey = jc.Survey("weight", "stratum", "psu")
    fit = jc.gee("high_cholesterol ~ C(sex)", people, cluster="person", survey=survey)
    assert "31 primary sampling units in 15 strata, with t on 15 degrees" in notes(jc.table(fit))


@pytest.mark.parametrize(("terms", "note"), [("z", "Do not report"), ("z + age", "The other effects stand")])
def test_separation_is_said(terms, note):
    with pytest.warns(jc.JointcatWarning):
        fit = jc.gee(f"wheeze ~ {terms}", WHEEZE.assign(z=WHEEZE["wheeze"] * (WHEEZE["id"] % 2)), **VISITS)
    assert note in notes(table := jc.table(fit))
    assert ["1", "Not estimable"] in [row[:2] for row in rows(table)]


@pytest.fixture(scope="module")
def awkward():
    fit = jc.gee("y ~ arm", DATA.replace({"arm": dict(zip("abc", AWKWARD, strict=True))}), cluster="id")
    return jc.table({AWKWARD[0]: fit}, {"arm": AWKWARD[2], "y": AWKWARD[1]}, title=AWKWARD[1])


def test_text_stays_text_in_word(awkward, tmp_path):
    awkward.to_docx(tmp_path / "table.docx")
    document = docx.Document(tmp_path / "table.docx")
    cells = [[cell.text for cell in row.cells] for row in document.tables[0].rows]
    assert cells[1:] == [[cell.strip() for cell in row] for row in rows(awkward)[1:]]
    assert (document.paragraphs[0].text, cells[0][1]) == (AWKWARD[1], AWKWARD[0])
    assert set(AWKWARD) <= {row[0] for row in cells}


def test_text_stays_text_in_html_and_markdown(awkward):
    for html in (awkward.to_html(), MarkdownIt().enable("table").render(awkward.to_markdown())):
        page = Page(html)
        assert not page.tags & {"script", "b", "a", "em", "code"}
        assert set(AWKWARD) <= {row[0].strip() for row in page.rows[""]}
        assert f"chance of {AWKWARD[1]}" in page.text[""]


def test_text_stays_text_in_latex(awkward, tmp_path):
    source = awkward.to_latex(tmp_path / "table.tex")
    assert r"\input" not in source
    assert not re.search(r"(?<!\\)[$#_%]|--", source.partition("\n")[2])
    assert AWKWARD[0] in LatexNodes2Text().latex_to_text(
        source.replace("table", "center").replace("tabular", "center")
    )


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and poppler"
)
def test_latex_compiles_and_a_long_table_runs_over_pages(awkward, tmp_path):
    long = jc.table(jc.gee("wheeze ~ C(site)", WHEEZE.assign(site=WHEEZE["id"] % 45), cluster="id"))
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{awkward.to_latex()}{long.to_latex()}\\end{{document}}")
    for words in ("pdflatex -halt-on-error -no-shell-escape paper.tex", "pdftotext -layout paper.pdf"):
        subprocess.run(words.split(), cwd=tmp_path, capture_output=True, check=True, stdin=subprocess.DEVNULL)
    text = (tmp_path / "paper.txt").read_text("utf-8")
    assert "<b>x</b> & 5%" in text
    assert text.count("Covariate") == 3


@pytest.mark.parametrize(
    ("command", "out"),
    [("fit --association I", "t.docx"), ("gee", "t.tex"), ("analyze --associations I", "t.md")],
)
def test_out_writes_the_table(command, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = [*command.split(), "wheeze", "wheeze ~ age", "--cluster", "id", "--out", out]
    words += ["--label", "age=Child's age (years)", "--nouns", "pupils,winters"]
    for _ in range(2):
        assert CliRunner().invoke(jointcat, words, catch_exceptions=False).exit_code == 0
    assert os.listdir() == [out]
    text = docx.Document(out).element.xml if out.endswith("docx") else (tmp_path / out).read_text()
    assert all(phrase in text for phrase in ("s age, per year", "Pupils analysed", "Winters analysed"))


def test_labels_in_a_file_are_used_without_asking(tmp_path):
    labels = {"wheeze": "Wheezing", "age": "Age at the visit (years)"}
    WHEEZE.to_stata(tmp_path / "a.dta", write_index=False, variable_labels=labels)
    table = jc.table(jc.gee("wheeze ~ age", jc.read(tmp_path / "a.dta"), cluster="id"))
    assert str(table).startswith("Odds ratios for wheezing")
    assert rows(table)[1][0] == "Age at the visit, per year"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: jc.table(fit, {"agee": "Age"}), "'agee'.*neither a column"),
        (lambda fit: jc.table(fit, {"age[7]": "Young", "age[8]": "Young"}), "several values"),
        (lambda fit: jc.table(fit, nouns="people"), "plurals"),
        (lambda fit: jc.table({"a": fit.params}), "not Series"),
        (lambda fit: jc.table({}), "one fit or more"),
        (lambda fit: jc.table(fit).to_docx("table.pdf"), "must end in .docx"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(jc.JointcatError, match=message):
        call(jc.gee("wheeze ~ age", WHEEZE, cluster="id"))


@pytest.mark.parametrize(
    ("method", "assumed"),
    [
        (jc.gee, "the working structure is true"),
        (jc.within, "the responses are independent given the cluster"),
    ],
)
def test_the_footnote_on_model_based_errors_names_that_model_s_own_assumption(method, assumed):
    fit = method("wheeze ~ age", jc.datasets.load("wheeze"), cluster="id", covariance="model")
    assert f"hold only if {assumed}." in " ".join(jc.table(fit).summary().split())
