"""Files as users bring them, through the commands. The files in `cases` are synthetic."""

import json
import shlex
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner

import jointcat as jc
from jointcat.cli import inputs, jointcat

CASES = Path(__file__).parents[1] / "cases"
REDCAP = CASES / "redcap_baseline_row.csv"


def run(command, file, words):
    done = CliRunner().invoke(
        jointcat, [command, str(file), *shlex.split(words), "--json"], catch_exceptions=False
    )
    return json.loads(done.stdout)


def gee(file, words):
    return run("gee", CASES / file, words)


def loaded(file, words):
    """The frame that a command with these options would model."""

    @click.command()
    @inputs.file_options
    @inputs.cluster_options
    def command(**options):
        return inputs.clustered(options)[0]

    return command([str(file), *shlex.split(words)], standalone_mode=False)


@pytest.mark.parametrize(("file", "option"), [("header_like_row.csv", ""), ("no_header.txt", "--no-header")])
def test_pairs_that_equal_the_header_count(file, option):
    result = jc.square(loaded(CASES / file, f"--stack y=1,2 {option}"), "y", cluster="cluster", unit="unit")
    assert result.agreement().loc["kappa", "estimate"] == pytest.approx(0.466, abs=5e-4)
    assert "0.0348" in result.summary()


def test_a_first_record_of_words_stays():
    assert jc.read(CASES / "words_first.csv")["y"].tolist() == ["refused", "1", "0", "1", "0"]


@pytest.mark.parametrize("file", ["labelled_missing.dta", "labelled_missing.sav"])
def test_a_number_whose_only_label_is_its_missing_code(file):
    result = gee(file, "'y ~ age' --cluster id")
    assert (result["params"]["age"], result["nobs"]) == (pytest.approx(0.18733, abs=5e-6), 390)


def test_a_region_labelled_na_and_codes_that_share_a_label():
    result = gee("region_na.sav", "'y ~ region' --cluster id")
    assert result["nobs"] == 400
    assert list(result["params"]) == ["Intercept", "region[T.NA]", "region[T.SA]", "region[T.AS]"]
    assert list(jc.read(CASES / "region_na.sav")["grade"].cat.categories) == [
        "none",
        "mild (1)",
        "mild (2)",
        "severe",
    ]


def test_yes_is_the_event_whatever_its_code():
    assert gee("yes1_no2.sav", "'cured ~ arm' --cluster id")["params"]["arm"] == pytest.approx(
        -0.448, abs=5e-4
    )


def test_rs_table_with_row_names():
    assert gee("r_write_table.txt", "'y ~ arm' --cluster centre,id")["nobs"] == 180


def test_proportions_name_trials():
    with pytest.raises(jc.DataError, match="--trials"):
        gee("events_trials.csv", "'share ~ arm' --cluster clinic --weights n")


def test_a_quadratic_term():
    with pytest.raises(jc.ModelError, match=r"I\(age\*\*2\)"):
        gee("parallel_lines.csv", "'I(y>0) ~ age + I(age^2)' --cluster id")
    params = gee("parallel_lines.csv", "'I(y>0) ~ age + I(age**2)' --cluster id")["params"]
    assert list(params.values())[1:] == pytest.approx([0.0176, -0.0003], abs=5e-5)


@pytest.mark.parametrize("where", ["", "--where \"redcap_event_name != 'enrol_arm_1' and sex >= 0\""])
def test_a_value_on_the_enrolment_row_is_carried(where):
    with pytest.raises(jc.DataError, match="--carry sex"):
        gee(REDCAP, "'pain ~ sex' --cluster record_id")
    result = gee(REDCAP, f"'pain ~ sex' --cluster record_id --carry SEX {where}")
    assert result["params"]["sex"] == pytest.approx(0.134, abs=5e-4)
    assert "In 'sex', each cluster's value was copied" in " ".join(result["notices"])
    frame = loaded(REDCAP, f"--cluster record_id --carry sex {where}")
    plain = jc.gee("pain ~ sex", frame, cluster="record_id", covariance="robust")
    assert plain.bse["sex"] == pytest.approx(0.317, abs=5e-4)


def test_a_value_that_varies_is_not_carried():
    with pytest.raises(jc.DataError, match=r"'pain' cannot be carried.*record_id = 1 has both"):
        loaded(REDCAP, "--cluster record_id --carry pain")


@pytest.fixture
def wide(tmp_path):
    (tmp_path / "a.csv").write_text(
        "id,Study arm,seen,right,left,flag\n"
        "1,active,2024-01-31,0,1,Y\n2,placebo,2024-03-01,1,1,\n3,active ,2024-05-01,2,NA,Y\n"
    )
    return tmp_path / "a.csv"


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("`study arm` == 'active' and id > 1", [3, 3]),
        ("`Study arm` in ['placebo'] | ID == 1", [1, 1, 2, 2]),
        ("seen < '2024-02-01'", [1, 1]),
        ("flag.isna()", [2, 2]),
        ("flag.str.startswith('Y')", [1, 1, 3, 3]),
        ("flag != 'Y'", [2, 2]),
        ("right == left", [2, 2]),
        ("unit == 'left' and y > 0", [1, 2]),
    ],
)
def test_where(wide, condition, ids):
    frame = loaded(wide, f'--stack y=right,left --where "{condition}"')
    assert frame["id"].tolist() == ids
    assert frame.attrs["reading"][-1].startswith(f"Of 6 rows, the {len(ids)} that meet")


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("flag = 'Y'", "== for equal"),
        ("flag == Y", "Text needs quotes"),
        ("`study arm` != 'Placebo'", "never is. It has 'active', 'placebo'"),
        ("flag != 1", "never is"),
        ("flag != ''", r"flag\.notna\(\)"),
        ("id != '1'", "without quotes"),
        ("id + 1", "not true or false"),
        ("1 > 0", "not true or false"),
        ("flag > 1", "Cannot use"),
        ("id.nothing()", "Cannot use"),
        ("id > 3", "No row meets"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(wide, condition, message):
    with pytest.raises(jc.DataError, match=message):
        loaded(wide, f'--cluster id --where "{condition}"')


def test_variable_labels_survive_every_option(tmp_path):
    frame = pd.DataFrame({"id": [1, 1, 2], "sex": [1, np.nan, 2], "r": [0, 1, 1], "l": [1, 1, 0]})
    labels = {"sex": "Sex at birth", "r": "Grade", "l": "Grade"}
    pyreadstat.write_sav(
        frame, str(tmp_path / "a.sav"), column_labels=labels, variable_value_labels={"sex": {1: "m", 2: "f"}}
    )
    options = "--stack y=r,l --stack-group R,L --stack-time 0,0.5 --cluster id --carry sex --where 'id == 1'"
    long = loaded(tmp_path / "a.sav", options)
    assert long.attrs["labels"] == labels | {"y": "Grade"}
    assert long[["sex", "group", "time"]].to_numpy().tolist() == [["m", "R", 0], ["m", "L", 0.5]] * 2


def test_na_in_a_text_file_is_a_label_when_named(tmp_path):
    regions = np.resize(["EU", "NA", "SA", "NA", "EU"], (30, 2))
    frame = pd.DataFrame({"id": range(30), "a": regions[:, 0], "b": regions[:, 1], "x": ["NA", *range(29)]})
    frame.assign(y=np.arange(30) % 7 % 2).to_csv(file := tmp_path / "a.csv", index=False)
    assert gee(file, "'a ~ x' --cluster id --levels EU,NA,SA")["nobs"] == 29
    assert gee(file, "'z ~ x' --stack z=a,b --levels EU,NA,SA")["nobs"] == 58
    assert gee(file, "'y ~ a' --cluster id --not-missing a=NA")["nobs"] == 30
    assert "--not-missing" in " ".join(gee(file, "'y ~ a' --cluster id")["notices"])


def test_a_range_serves_stack_missing_and_levels(tmp_path):
    names = [f"s{j}" for j in range(1, 13)]
    wide = pd.DataFrame(np.random.default_rng(0).choice(["NA", "filled", "9"], (30, 12)), columns=names)
    wide.assign(sex=[0, 1] * 15).to_csv(tmp_path / "teeth.csv", index=False)
    short, full = (
        run("gee", tmp_path / "teeth.csv", f"'y ~ sex' --levels NA,filled {words}")
        for words in ("--stack y=s1:s12 --missing s1:s12=9", f"--stack y={','.join(names)} --missing 9")
    )
    assert short["params"] == full["params"]
    assert short["nobs"] == (wide != "9").sum(axis=None)


@pytest.mark.parametrize("name", [".imp", "_mi_m"])
def test_a_declared_imputation_column_is_pooled_or_refused(tmp_path, name):
    rng, data = np.random.default_rng(0), pd.read_csv(CASES / "lonely_psu.csv")
    gaps = data.assign(x=data["x"].mask(data.index % 5 == 0))
    parts = [gaps, *(gaps.fillna({"x": pd.Series(rng.integers(0, 2, len(data)))}) for _ in range(3))]
    long = pd.concat(part.assign(**{name: m}) for m, part in enumerate(parts))
    long.to_csv(tmp_path / "long.csv", index=False)
    pooled = run("gee", tmp_path / "long.csv", "'y ~ x' --cluster psu")
    assert pooled["n_imputations"] == 3
    assert pooled == run("gee", tmp_path / "long.csv", f"'y ~ x' --cluster psu --imputation {name}")
    assert run("gee", tmp_path / "long.csv", f"'y ~ x' --cluster psu --where '`{name}` == 2'")["nobs"] == len(
        data
    )
    for analysis in (jc.gee, jc.analyze):
        with pytest.raises(jc.DataError, match="several imputed data sets"):
            analysis("y ~ x", long, cluster="psu")
