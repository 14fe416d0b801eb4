"""Table 1 against pandas and the published formulas; and the crude column and components of `jc.table`."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import jointcat as jc
from jointcat.cli import jointcat
from jointcat.inference.record import Record

from support.effects_data import clusters, expanded

pytestmark = pytest.mark.filterwarnings("ignore::jointcat.JointcatWarning")
WHOLE = clusters(120)
DATA = WHOLE[(WHOLE["visit"] == 1) | (WHOLE["dose"] > 3)]
PEOPLE = DATA.drop_duplicates("id")
SIZES = ["estimate", "lower", "upper", "p_value"]


def numbers(data, columns, **options):
    return jc.describe(data, columns, by="sex", cluster="id", **options).to_frame().set_index("variable")


def test_a_persons_covariate_counts_once_and_a_visits_by_visit():
    table = numbers(DATA, ["dose", "noise"])
    for name, rows in (("dose", PEOPLE), ("noise", DATA)):
        by_sex = rows.groupby("sex")[name].describe()
        expected = np.vstack([rows[name].describe()[by_sex.columns], by_sex])[:, [0, 1, 2, 4, 5, 6]]
        assert_allclose(table.loc[name, ["n", "mean", "sd", "q1", "median", "q3"]], expected)
        gap = abs(by_sex["mean"].diff().iloc[1]) / np.sqrt((by_sex["std"] ** 2).mean())
        assert_allclose(table.loc[name, "smd"], gap)


def test_standardised_differences_of_factors_are_yang_and_daltons():
    table = numbers(DATA, ["arm", "y"])
    shares = pd.crosstab(PEOPLE["sex"], PEOPLE["arm"], normalize="index").to_numpy()
    assert_allclose(table.loc["arm", "percent"][3:], 100 * shares.ravel())
    gap, covariance = (
        np.diff(shares[:, 1:], axis=0)[0],
        sum(np.diag(p) - np.outer(p, p) for p in shares[:, 1:]) / 2,
    )
    assert_allclose(table.loc["arm", "smd"], np.sqrt(gap @ np.linalg.solve(covariance, gap)))
    p = DATA.groupby("sex")["y"].mean()
    assert_allclose(table.loc["y", "smd"], abs(p["f"] - p["m"]) / np.sqrt((p * (1 - p)).mean()))
    assert numbers(DATA, "sex")["smd"].iloc[0] == np.inf


def test_values_given_once_frequencies_and_missing_values():
    gaps = DATA.assign(dose=DATA["dose"].mask(DATA["id"] < 7))
    once = gaps.assign(**{name: gaps[name].where(gaps["visit"] == 1) for name in ("dose", "sex")})
    columns = ["dose", "arm", "noise"]
    assert numbers(gaps, columns).loc["dose", ["n", "missing"]].iloc[0].tolist() == [113, 7]
    pd.testing.assert_frame_equal(numbers(once, columns), numbers(gaps, columns))
    pd.testing.assert_frame_equal(numbers(gaps, columns, weights="count"), numbers(expanded(gaps), columns))


def test_groups_are_a_tier_and_a_person_can_be_in_two_columns():
    eyes = WHOLE.merge(pd.DataFrame({"eye": ["left", "right"]}), how="cross")
    eyes["pressure"] = eyes["dose"] + (eyes["eye"] == "left")
    keys = {"cluster": "id", "group": "eye", "nouns": ("people", "eyes", "visits")}
    table = jc.describe(eyes, ["dose", "pressure", "noise"], by="eye", **keys)
    assert table.to_frame()["n"].tolist() == [120, 120, 120, 240, 120, 120, 720, 360, 360]
    assert "A person counts under each value of eye" in " ".join(str(table).split())


def test_a_stray_word_among_numbers_is_refused():
    with pytest.raises(jc.DataError, match="high"):
        jc.describe(DATA.assign(dose=DATA["dose"].astype(str).mask(DATA["id"] == 3, "high")), "dose")


def test_the_commands(tmp_path):
    out, run = tmp_path / "one.md", CliRunner().invoke
    result = run(jointcat, f"describe wheeze age,wheeze --by smoking --cluster id --json --out {out}".split())
    assert json.loads(result.stdout)["rows"][0]["n"] == 2148
    assert all(count in out.read_text() for count in ("537", "350", "187"))
    out = tmp_path / "two.md"
    run(jointcat, f"gee wheeze wheeze~age+smoking --cluster id --crude --out {out}".split())
    assert "Crude: Odds ratio" in out.read_text()


def test_crude_effects_are_those_of_each_covariate_alone_on_the_same_rows():
    data, keys = (
        WHOLE.assign(dose=WHOLE["dose"].mask(WHOLE["id"] < 20)),
        {"cluster": "id", "working": "exchangeable"},
    )
    table = jc.table(jc.gee("grade ~ arm + dose + sex * noise", data, **keys), crude=True).to_frame()
    alone = [jc.gee(f"grade ~ {terms}", data.dropna(), **keys) for terms in ("arm", "dose", "sex * noise")]
    expected = pd.concat([jc.table(fit).to_frame() for fit in alone])
    crude, adjusted = (table[table["model"] == name] for name in ("Crude", "Adjusted"))
    assert_allclose(crude[SIZES], expected[SIZES], rtol=1e-6)
    assert crude["comparison"].tolist() == adjusted["comparison"].tolist()


def test_components_stand_below_the_effects_and_the_software_is_named(monkeypatch):
    rows = pd.DataFrame({"estimate": [1.5], "lower": [1.1], "upper": [2.0]}, ["SD between people"])
    monkeypatch.setattr(Record, "components", lambda self, alpha: rows)
    table = jc.table(jc.gee("y ~ dose + sex", DATA, cluster="id"), crude=True)
    text = " ".join(str(table).split())
    assert "Variance components SD between people 1.50 (1.10 to 2.00) Clusters analysed" in text
    assert text.endswith(f"jointcat {jc.__version__}.")
    assert table.to_frame().iloc[-1][["model", "estimate"]].tolist() == ["Adjusted", 1.5]


def test_crude_effects_keep_a_survey_design_and_any_way_of_writing_the_formula():
    data = WHOLE.assign(ill=WHOLE["y"] > 0, psu=WHOLE["id"] // 6).rename(columns={"noise": "body mass"})
    data["body mass"] = data["body mass"].mask(data["psu"] == 0)
    keys = {"cluster": "id", "survey": jc.Survey("count", psu="psu")}
    fit = jc.gee("ill ~ 0 + sex + `body mass` + I(dose / 2) + cluster_mean(visit * dose)", data, **keys)
    crude = jc.table(fit, crude=True).to_frame().query("model == 'Crude'")
    alone = jc.gee("y ~ sex", data.assign(y=data["y"].mask(data["psu"] == 0)), **keys)
    assert len(crude) == 4
    assert_allclose(crude[SIZES][:1], alone.effect_sizes(), rtol=1e-6)
