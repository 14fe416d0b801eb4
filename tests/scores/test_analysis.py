"""Model choice, sensitivity, the reductions, the comparison and the docs of the paired-score model."""

import re
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointcat as jc
from jointcat.scores.reductions import WESDR_LEVELS, reduce_scores

DATA = jc.datasets.load("wesdr")[:300].assign(site=np.resize(["a", "b", "c", "d"], 300))
TERMS = "age + duration + hba1c + site"


@pytest.fixture(scope="module")
def model():
    return jc.paired_scores(DATA, common=TERMS)


def test_a_factor_moves_whole_whatever_its_reference(model):
    choice = model.select()
    assert sorted(choice.path["dropped"][1:]) == sorted(TERMS.split(" + "))
    assert len(choice.subsets) == 16
    recoded = jc.paired_scores(DATA.replace({"site": {"a": "z"}}), common=TERMS).select()
    pd.testing.assert_frame_equal(choice.path, recoded.path)
    for terms, log_bf, bic in choice.path[["terms", "log_bf", "bic"]].itertuples(index=False):
        alone = jc.paired_scores(DATA, common=" + ".join(["1", *terms[1:]]))
        assert (alone.log_marginal - model.log_marginal, alone.bic) == pytest.approx((log_bf, bic), abs=1e-7)


def test_kept_terms_and_main_effects_stay():
    model = jc.paired_scores(
        DATA, common="age * site + duration", specific={"left": "hba1c", "right": "hba1c"}
    )
    choice = model.select(keep="hba1c", search="all")
    assert len(choice.subsets) == 10
    for terms in [*choice.subsets["terms"], *choice.path["terms"]]:
        assert {"Intercept", "left:hba1c", "right:hba1c"} <= set(terms)
        assert "age:site" not in terms or {"age", "site"} <= set(terms)
    assert choice.best.terms == choice.subsets["terms"][0]
    with pytest.raises(jc.ModelError, match="'sex' is not a term"):
        model.select(keep="sex")


def test_many_terms_get_the_path_alone():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 15))).add_prefix("x")
    model = jc.paired_scores(DATA.join(noise), common=" + ".join(["duration", *noise]))
    choice = model.select()
    assert choice.subsets is None
    assert choice.best.terms == ("Intercept", "duration")
    with pytest.raises(jc.LimitError, match="limit for all subsets"):
        model.select(search="all")


def test_sensitivity_equals_separate_fits(model):
    found = model.sensitivity([1, 300], terms=["Intercept", "age"])
    heavy = jc.paired_scores(DATA, common=TERMS, kappa=300)
    for column, fit in [
        (found.full[300].xs("bivariate", level="model"), heavy),
        (found.full[300].xs("z", level="model"), heavy.reduced()),
        (found.best[300].dropna(), heavy.select().best),
        (found.chosen[300], jc.paired_scores(DATA, common="age", kappa=300)),
    ]:
        assert_allclose(column, [*fit.params, fit.correlation])
    assert_allclose(found.plot_shift().lines[1].get_xdata(), (heavy.params - model.params) / model.sd)


def test_the_fifteen_wesdr_steps():
    pairs = pd.DataFrame(combinations_with_replacement([*WESDR_LEVELS, 61, 85], 2), columns=["left", "right"])
    names = "10/10 21/< 21/21 31/< 31/31 37/< 37/37 43/< 43/43 47/< 47/47 53/< 53/53 60/< 60/60".split()  # noqa: SIM905
    expected = [names.index(f"{b}/{b if a == b else '<'}") for a, b in pairs.clip(upper=60).to_numpy()]
    for sides in [("left", "right"), ("right", "left")]:
        assert reduce_scores(pairs, sides, steps="wesdr").values["steps"].tolist() == expected
    with pytest.raises(jc.DataError, match="'41', '51' is not a level"):
        reduce_scores(DATA, steps="wesdr")


def test_reductions_of_any_levels_in_either_direction():
    data = pd.DataFrame({"left": [1, 5, 5, 9, 9, None], "right": [1, 1, 5, 1, 9, 5]})
    higher, lower = (reduce_scores(data, worse=worse).values for worse in ("higher", "lower"))
    assert_allclose(higher["steps"], [0, 1, 2, 3, 4, np.nan])
    assert_allclose(lower["steps"], [4, 3, 2, 3, 0, np.nan])
    assert_allclose(higher["worse"], [1, 5, 5, 9, 9, np.nan])
    assert_allclose(lower["worse"], [1, 1, 5, 1, 9, np.nan])
    assert_allclose(higher["mean"], [1, 3, 5, 5, 9, np.nan])


@pytest.mark.parametrize("kind", ["z", "steps", "worse", "mean"])
def test_a_reduced_model_regresses_its_score(model, kind):
    smaller = model.with_terms(["Intercept", "duration"]).with_kappa(1e-9)
    line = np.polyfit(DATA.duration, model.reductions().values[kind], 1)
    assert_allclose(smaller.reduced(kind).params[:2], line[::-1])


def test_cross_validation_equals_refits_without_each_person():
    data = DATA[:9].assign(left=DATA.left.mask(DATA.id == 2))
    options = {"common": "duration", "specific": {"left": "hba1c"}, "baseline": DATA[100:]}
    found = jc.paired_scores(data, **options).compare("mean", folds=8).validation
    complete, errors = data.dropna(), {}
    for i, person in complete.iterrows():
        both, truth = jc.paired_scores(data.drop(i), **options), person[["left", "right"]].to_numpy(float)
        fits = {"full": (both, both.reduced("mean"))}
        fits["chosen"] = tuple(fit.select().best for fit in fits["full"])
        for terms, (two, one) in fits.items():
            pair = two.predict(data.loc[[i]]).loc[i, ["left", "right"]]
            single = data.assign(Intercept=1)[list(one.terms)] @ one.params[:-1]
            own = single[i]
            rest = complete.drop(i)
            x = np.column_stack([np.ones(7), single[rest.index] - single[rest.index].mean()])
            sides = [1, own - single[rest.index].mean()] @ np.linalg.lstsq(x, rest[["left", "right"]], 1e-10)[
                0
            ]
            errors.setdefault(("each side", terms), []).append([truth - pair.to_numpy(), truth - sides])
            errors.setdefault(("mean", terms), []).append(
                [[truth.mean() - pair.mean()], [truth.mean() - own]]
            )
    for row, values in errors.items():
        assert_allclose(
            found.loc[row, ["rmse_bivariate", "rmse_reduced"]], np.sqrt(np.square(values).mean((0, 2)))
        )


def test_one_score_only_looks_better_on_its_own_target():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(400, 5)), columns=["x", "a", "b", "left", "right"])
    data = data.assign(left=data.left + data.x + data.a, right=data.right + data.x + data.b)
    found = jc.paired_scores(data, common="x", specific={"left": "a", "right": "b"}).compare(folds=5)
    assert found.fitted.loc["full", "reduced"] > found.fitted.loc["full", "bivariate"]
    # One score cannot tell the sides apart, which costs the variance of (a - b) / 2.
    row = found.validation.loc["each side", "full"]
    assert abs(row["mse_gain"] - 0.5) < 3 * row["gain_se"] < 0.25


def test_labels_stay_text_in_a_notebook():
    model = jc.paired_scores(DATA.replace({"site": {"b": "x<b>"}}), common="site")
    for result in (model, model.sensitivity([1, 2])):
        assert "x&lt;b&gt;" in result._repr_html_()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz(model):
    pytest.importorskip("arviz")
    rho = model.to_arviz(500, rng=1).posterior["rho"]
    assert rho.shape == (4, 500)
    assert float(rho.mean()) == pytest.approx(model.rho, abs=0.002)


def test_the_tutorial_says_what_its_code_finds(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "tutorial-paired-scores.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert set(names["choice"].best.terms) == {*names["TRUE_TERMS"]}
    found = names["comparison"]
    for value in [*found.fitted.loc["full"], *found.validation.xs("full", level=1).iloc[:, :2].stack()]:
        assert f"{value:.3f}" in page
