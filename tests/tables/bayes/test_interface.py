"""Input, output, plots, the command and the example."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import jointcat as jc
from jointcat.cli.commands.bayes_table import bayes_table as command
from jointcat.tables.bayes.priors import TablePrior

COUNTS = {"n11": 75, "n10": 38, "n01": 24, "n00": 249}


def labelled(labels, counts=((249, 24), (38, 75))):
    return pd.DataFrame(counts, pd.Index(labels, name="right"), pd.Index(labels, name="left"))


def read(table, **options):
    return jc.bayes_table(table, tau=1, **options).counts.iloc[0].to_dict()


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), (False, True), ("No", "Yes"), ("absent", "present")])
def test_tables_are_read_by_label(labels):
    assert read(labelled(labels)) == read(labelled(labels).iloc[::-1]) == COUNTS


def test_levels_name_the_event():
    assert read(labelled(["sound", "damaged"]), levels=["sound", "damaged"]) == COUNTS
    assert read(labelled([0, 1]), levels=([1, 0], None)) == {"n11": 24, "n10": 249, "n01": 75, "n00": 38}


def test_totals_are_set_aside():
    right, left = (np.repeat(side, list(COUNTS.values())) == 1 for side in ([1, 1, 0, 0], [1, 0, 1, 0]))
    assert read(pd.crosstab(right, left, margins=True)) == COUNTS
    only = pd.crosstab(right[right], left[right], margins=True)
    assert read({"a": only}) == COUNTS | {"n01": 0, "n00": 0}


def test_draws_go_to_arviz_and_need_a_valid_seed():
    posterior = jc.bayes_table(COUNTS, homogeneous=True)
    with pytest.raises(jc.ModelError, match="rng must be"):
        posterior.sample(rng=-1)
    with pytest.raises(jc.ModelError, match="not -1"):
        posterior.to_arviz(-1)
    chains = posterior.to_arviz(5, rng=1).posterior["tau"].to_numpy()
    np.testing.assert_array_equal(chains, posterior.sample(20, rng=1)["tau"].to_numpy().reshape(4, 5))


def test_a_prior_may_be_text():
    text = TablePrior(mu="uniform(0.2, 0.4)", tau="gamma(8, 4)")
    frozen = TablePrior(mu=(0.2, 0.4), tau=stats.gamma(8, scale=0.25))
    first, second = (jc.bayes_table(COUNTS, prior, homogeneous=True).params for prior in (text, frozen))
    np.testing.assert_allclose(first, second, rtol=1e-6)


def test_a_crosstab_may_lack_a_row():
    table = pd.crosstab(pd.Series(["yes"] * 3), pd.Series([0, 1, 1]))
    assert read(table) == {"n11": 2, "n10": 1, "n01": 0, "n00": 0}


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (np.array([[1, 2], [3, 4]]), {}, "which row and column"),
        (pd.DataFrame([[1, 2], [3, 4]]), {}, "no labels"),
        (labelled(["a", "b"]), {}, "which is the event"),
        (labelled([0, 1]) / 386, {}, "whole numbers"),
        (labelled([0, 1, "All"], np.ones((3, 3))), {}, "two levels"),
        ({"a": labelled([0, 1]), "b": labelled([0, 1]).T}, {}, "transposed"),
        (None, {"n11": 1, "n10": 2, "n01": 3}, "four counts"),
        (COUNTS, {"n11": 1}, "either"),
        (COUNTS | {"n00": -1}, {}, "0 or more"),
        (COUNTS | {"n00": 10**11}, {}, "limit"),
        (COUNTS, {"prior": 11}, "1 to 10"),
        (COUNTS, {"truncation": "none"}, "conditional"),
        (COUNTS, {"shared": "tau"}, "needs strata"),
        ({"a": COUNTS}, {"shared": "mu1"}, "both margins"),
        (COUNTS, {"tau": 0}, "fixes the ratio"),
    ],
)
def test_bad_input_names_its_cause(table, options, cause):
    with pytest.raises(jc.JointcatError, match=cause):
        jc.bayes_table(table, **options)


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        ({"mu": (0.4, 0.2)}, "low < high"),
        ({"mu": stats.norm()}, "between 0 and 1"),
        ({"tau": stats.poisson(2)}, "continuous"),
        ({"tau": stats.gamma(-1)}, "not valid"),
        ({"mu1": (0.1, 0.2)}, "one margin"),
        ({"mu": (0.6, 0.9), "tau": (3, 4)}, "No table fits"),
    ],
)
def test_bad_priors_name_their_cause(prior, cause):
    with pytest.raises(jc.ModelError, match=cause):
        jc.bayes_table(COUNTS, TablePrior(**prior), homogeneous=True)


def test_sensitivity_and_models_match_single_calls():
    posterior = jc.bayes_table(COUNTS, homogeneous=True, truncation="joint")
    single = jc.bayes_table(COUNTS, 5, homogeneous=True, truncation="joint")
    assert posterior.sensitivity([1, 5]).loc[(5, "tau"), "mean"] == single.params["tau"]
    models = posterior.models().set_index(["homogeneous", "tau"])["dic"]
    assert models.is_monotonic_increasing
    assert models[True, "free"] == posterior.dic


def test_plots_and_html_keep_labels_as_text():
    posterior = jc.bayes_table({"$a$": COUNTS, "<b>": COUNTS | {"n11": 60}}, homogeneous=True)
    ax = posterior.plot_density(prior=True)
    assert [text.get_text() for text in ax.get_legend().texts] == ["Prior", r"tau[\$a\$]", "tau[<b>]"]
    assert np.trapezoid(*ax.lines[0].get_data()[::-1]) == pytest.approx(1, abs=0.005)
    assert "<b>" not in posterior._repr_html_()


def test_command_with_strata():
    words = "hand_damage right left --weights count --strata sex --shared tau,mu --homogeneous --json"
    found = json.loads(CliRunner().invoke(command, words.split()).stdout)
    assert found["dic"] - 2 * found["log_multinomial"] == pytest.approx(41.90, abs=0.15)
    assert found["counts"]["female"] == {"n11": 37, "n10": 23, "n01": 8, "n00": 104}


def test_command_counts_what_it_leaves_out(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("A,b\nwell,Yes\nill, yes\nill,no\n,no\nill,yes\n")
    words = [str(path), "a", "b", "--levels", "well,ill", "--levels", "no,yes", "--tau", "1", "--json"]
    found = json.loads(CliRunner().invoke(command, words).stdout)
    assert found["counts"] == {"n11": 2, "n10": 1, "n01": 1, "n00": 0}
    assert found["notices"] == ["Left out: 1 pairs with a missing value."]


def test_prior_study():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "prior_study.py"))
    assert len(example["SCENARIOS"]) == 18
    del example["SCENARIOS"][:-1]
    results = example["study"](data_sets=2, jobs=1)
    assert len(results) == 18
    assert (results["bias"].abs() < 0.4).all()
