"""What the paired-score model does with data as they come."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import jointcat as jc
from jointcat.cli.commands.scores import scores

WESDR = jc.datasets.load("wesdr")
NOW = WESDR[:200].assign(site=np.resize(["a", "b", "c"], 200))
THEN = WESDR[200:400].assign(id=NOW.id.to_numpy(), site=np.resize(["c", "b", "a"], 200))
WORDS = {10: "None", 21: "mild", 31: "fair", 41: "poor", 51: "bad", 60: "worst"}
LABELLED = NOW.assign(left=NOW.left.map(WORDS), right=NOW.right.map(WORDS))


def fit(data=NOW, **options):
    return jc.paired_scores(data, **{"common": "duration + site"} | options)


def same(first, second):
    assert_allclose(first.params, second.params, rtol=1e-8)
    assert_allclose(first.sd, second.sd, rtol=1e-8)
    assert first.log_marginal == pytest.approx(second.log_marginal, abs=1e-7)


def test_row_order_and_polars():
    shuffled = NOW.sample(frac=1, random_state=1)
    model = fit(baseline=THEN, carry_over="id")
    other = fit(shuffled, baseline=THEN[::-1], carry_over="id")
    same(model, other)
    assert_frame_equal(other.predict(), model.predict().loc[shuffled.index])
    assert_frame_equal(other.compare(folds=3).validation, model.compare(folds=3).validation)
    same(model, fit(pl.from_pandas(NOW), baseline=pl.from_pandas(THEN), carry_over="id"))


def test_labels():
    same(fit(LABELLED, scores={word: score for score, word in WORDS.items()}), fit())
    ranks = fit(scores={score: i + 1 for i, score in enumerate(WORDS)})
    same(fit(LABELLED, levels=list(WORDS.values())), ranks)
    order = pd.CategoricalDtype(WORDS.values(), ordered=True)
    categorical = fit(LABELLED.astype({"left": order, "right": order}))
    same(categorical, ranks)
    assert "None = 1, mild = 2" in categorical.summary()
    same(fit(NOW.astype({"left": str, "right": "category"})), fit())


def test_weights_count_people():
    counts = jc.datasets.load("vision_women")
    name = counts.columns.difference(["left", "right"])[0]
    weighted = jc.paired_scores(counts, weights=name)
    same(weighted, jc.paired_scores(counts.loc[counts.index.repeat(counts[name])]))
    assert weighted.n_people == 7477
    assert len(weighted.predict()) == len(weighted.reductions().values) == len(counts)


def test_a_missing_covariate_costs_only_the_scores_that_need_it():
    data = NOW.assign(duration=NOW.duration.mask(NOW.id == 1), hba1c=NOW.hba1c.mask(NOW.id <= 4))
    model = fit(data, specific={"left": "hba1c"})
    same(
        model, fit(NOW.assign(left=NOW.left.astype(float).mask(NOW.id <= 4))[1:], specific={"left": "hba1c"})
    )
    assert (model.nobs, model.n_people, model.left_out) == (395, 199, {"a missing covariate": 5})
    assert model.notices == (
        "5 scores were left out for a missing covariate: 'duration' in 2, 'hba1c' in 4.",
    )
    assert model.reduced().left_out == {"a missing covariate": 4}
    assert model.predict().loc[:2, ["left", "right"]].isna().sum().tolist() == [3, 1]


def test_aliased_columns():
    with pytest.warns(jc.DataWarning, match="'months'"):
        model = fit(NOW.assign(months=12 * NOW.duration), common="duration + site + months")
    same(model, fit())
    new = pd.DataFrame({"duration": [2, 2], "months": [24, 25], "site": "a"})
    with pytest.warns(jc.DataWarning, match="cannot be estimated"):
        assert model.predict(new)["left"].isna().tolist() == [False, True]
    with pytest.warns(jc.DataWarning, match="'right:duration'"):
        fit(specific={"left": "duration", "right": "duration"})


def test_a_term_that_a_factor_determines_is_dropped_wherever_it_stands():
    data, sides = NOW.assign(urban=1.0 * (NOW.site != "a")), {"left": "site", "right": "site"}
    with pytest.warns(jc.DataWarning, match="dropped: 'urban'"):
        model = fit(data, common="urban + duration + site")
    assert_series_equal(model.params, fit().params)
    assert_frame_equal(model.select().path, fit().select().path)
    assert_frame_equal(model.predict(), fit().predict())
    by_side, expected = fit(data, common="urban", specific=sides), fit(common="1", specific=sides)
    assert_series_equal(by_side.params, expected.params)
    assert_series_equal(by_side.reduced().params, expected.reduced().params)


def test_a_factor_that_shares_a_column_is_never_scored_without_it():
    data = NOW.assign(ward=np.where(NOW.site == "c", "z", np.where(NOW.id % 2, "x", "y")))
    model = fit(data, common="site + ward + duration")
    subsets = model.select().subsets
    assert len(subsets) == 6
    for terms, log_bf in subsets[["terms", "log_bf"]].itertuples(index=False):
        alone = fit(data, common=" + ".join(["1", *terms[1:]]))
        assert log_bf == pytest.approx(alone.log_marginal - model.log_marginal, abs=1e-7)
    with pytest.raises(jc.ModelError, match="'ward' was dropped as aliased with 'site'"):
        model.with_terms(["Intercept", "ward"])


def test_a_level_that_may_mean_missing_is_named():
    with pytest.warns(jc.DataWarning, match="'missing' counts as a level"):
        fit(NOW.replace({"site": {"c": "missing"}}))


def test_carry_over_equals_hand_made_columns():
    earlier = THEN.assign(right=THEN.right.mask(THEN.id == 9))[5:]
    model = fit(baseline=earlier.assign(id=earlier.id.astype(str)), carry_over="id")
    joined = NOW.merge(earlier[["id", "left", "right"]], on="id", how="left", suffixes=("", "0"))
    by_hand = fit(joined, baseline=earlier, specific={"left": "left0 + right0", "right": "left0 + right0"})
    same(model, by_hand)
    same(model.reduced(), by_hand.reduced())
    assert model.n_people == 194
    assert model.terms[3:5] == ("left:baseline_left", "left:baseline_right")
    assert model.reduced().terms[3:] == ("baseline_left", "baseline_right")
    assert (model.prior_mean[-4:] == 0).all()
    assert_frame_equal(model.predict(NOW), by_hand.predict())
    others = model.predict(NOW.assign(id=NOW.id + 900), baseline=earlier.assign(id=earlier.id + 900))
    assert_frame_equal(others, model.predict())


def test_carry_over_by_two_columns_and_odd_names():
    def split(data):
        renamed = data.rename(columns={"left": "left eye", "right": "right eye", "duration": "years (DM)"})
        return renamed.assign(centre=data.id // 50, id=data.id % 50)

    options = {"responses": ("left eye", "right eye"), "common": "`years (DM)` + site"}
    model = fit(split(NOW), baseline=split(THEN), carry_over=["centre", "id"], **options)
    same(model, fit(baseline=THEN, carry_over="id"))
    assert "years (DM)" in model.select(keep="years (DM)").path["terms"].iloc[-1]


def test_the_baseline_is_coded_as_the_follow_up():
    earlier = THEN.assign(site=THEN.site.replace({"b": "new"}))
    with pytest.warns(jc.DataWarning, match=r"site\[T.b\]"):
        model = fit(common="center(duration) + site", baseline=earlier)
    rows = earlier[earlier.site != "new"]
    x = np.column_stack([np.ones(len(rows)), rows.duration - NOW.duration.mean(), rows.site == "c"])
    assert_allclose(model.prior_mean, np.insert(np.linalg.lstsq(x, (rows.left + rows.right) / 2)[0], 2, 0))
    assert "134 baseline scores were left out" in model.summary()


def test_a_column_aliased_at_baseline_is_refitted_once_its_twin_goes():
    model = fit(common="age + duration", baseline=THEN.assign(age=2 * THEN.duration))
    assert model.prior_mean["duration"] == 0
    same(model.with_terms(["Intercept", "duration"]), fit(common="duration", baseline=THEN))


def test_prior_mean_absent_or_given():
    assert_allclose(fit().prior_mean, [NOW[["left", "right"]].mean(axis=None), 0, 0, 0])
    from_baseline = fit(baseline=THEN, kappa=50)
    same(fit(prior_mean=from_baseline.prior_mean[::-1], kappa=50), from_baseline)
    given = fit(baseline=THEN, prior_mean={"duration": 2})
    assert_series_equal(given.prior_mean.drop("duration"), from_baseline.prior_mean.drop("duration"))
    assert given.prior_mean["duration"] == 2
    assert [notice.kind for notice in given.reduced().notices] == ["default-prior"]


def test_a_labelled_v_is_read_by_label_and_cut_for_sub_models():
    v = fit().cov_params()
    model = fit(V=v.iloc[::-1, ::-1])
    same(model, fit(V=v.to_numpy()))
    same(model.with_terms(["Intercept", "duration"]), fit(common="duration", V=v.iloc[:2, :2]))


def test_a_sub_model_predicts_without_the_dropped_covariates():
    new = pd.DataFrame({"duration": [3, 30]}, index=["x", "y"])
    smaller = fit(specific={"left": "np.log(age) + {hba1c / 10}"}).with_terms(["Intercept", "duration"])
    assert_frame_equal(smaller.predict(new), fit(common="duration").predict(new))
    with pytest.raises(jc.DataError, match="level 'z'"):
        fit().predict(new.assign(site="z"))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (NOW.assign(left=NOW.right), {}, "always agree"),
        (NOW.assign(left=70 - NOW.right), {}, "sum of the two scores exactly"),
        (NOW.assign(left=NOW.right + 1, one=1), {"specific": {"left": "one"}}, "difference between"),
        (NOW.assign(left=10, right=10), {}, "constant"),
        (NOW.assign(left=np.nan), {}, "Only 0 people"),
        (NOW[:4], {}, "Only 4 people"),
        (NOW[:0], {}, "Only 0 people"),
        (LABELLED, {}, "'None'.*scores="),
        (LABELLED, {"scores": {"None": 0, "mild": 1}}, "'poor'"),
        (LABELLED, {"scores": {"None": "low"}}, "finite number"),
        (NOW.assign(left=NOW.left.astype(object).mask(NOW.id == 3, "n/a")), {}, "'n/a'"),
        (NOW.assign(left=NOW.left.astype(float).mask(NOW.id == 3, np.inf)), {}, "inf"),
        (NOW.assign(left=pd.to_datetime(NOW.left)), {}, "'left' must hold finite numbers"),
        (NOW, {"levels": list(WORDS)[::-1]}, "their order"),
        (NOW, {"responses": "left"}, "two different columns"),
        (NOW, {"responses": ("left", "LEFT")}, "two different columns"),
        (NOW, {"specific": {"os": "age"}}, "must be the responses"),
        (NOW, {"specific": {"left": "Right"}}, "cannot also be a covariate"),
        (NOW, {"specific": {"left": "1"}}, "column of ones"),
        (NOW, {"common": ["age"]}, "as text"),
        (NOW, {"common": "0"}, "no columns"),
        (NOW.assign(rho=NOW.age), {"common": "rho"}, "Rename"),
        (NOW, {"kappa": 0}, "kappa"),
        (NOW, {"sigma2_prior": (-1, 0)}, "sigma2_prior"),
        (NOW, {"V": np.ones((4, 4))}, "positive definite"),
        (NOW, {"V": np.eye(3)}, "'duration'"),
        (NOW, {"prior_mean": {"age": 1}}, "'age'"),
        (NOW, {"prior_mean": [1e12, 0, 0, 0]}, "far from the data"),
        (NOW, {"carry_over": "id"}, "needs baseline"),
        (NOW, {"baseline": THEN.drop(columns="left")}, "In the baseline.*'left'"),
        (NOW, {"baseline": THEN.assign(duration="long")}, "In the baseline.*'duration'"),
        (NOW, {"baseline": THEN.assign(site="z")}, "In the baseline: Only 0"),
        (NOW, {"baseline": THEN.assign(id=7), "carry_over": "id"}, "In the baseline: The id '7'"),
        (NOW.assign(id=7), {"baseline": THEN, "carry_over": "id"}, "^The id '7'"),
        (NOW, {"baseline": THEN.assign(id=-THEN.id), "carry_over": "id"}, "No id"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(jc.JointcatError, match=message):
        fit(data, **options)


def command(*arguments):
    return CliRunner().invoke(scores, list(map(str, arguments)), catch_exceptions=False)


def test_command(tmp_path):
    now, then = tmp_path / "now.csv", tmp_path / "then.csv"
    NOW.to_csv(now, index=False)
    THEN.to_csv(then, index=False)
    options = "--common duration+site --specific left=age --carry-over id --kappa 0.5 --V identity --json"
    extras = (
        "--select --keep site,baseline_left,baseline_right --reduced steps --kappas 1,2 --compare --folds 2"
    )
    found = json.loads(command(now, "--baseline", then, *options.split(), *extras.split()).stdout)
    model = fit(specific={"left": "age"}, baseline=THEN, carry_over="id", kappa=0.5, V="identity")
    assert found["params"] == pytest.approx(model.params.to_dict())
    choice = model.select(keep=["site", "baseline_left", "baseline_right"])
    assert found["selection"]["best"]["terms"] == list(choice.best.terms)
    assert found["reduced"]["sd"] == pytest.approx(model.reduced("steps").sd.to_dict())
    assert found["sensitivity"]["kappas"] == [1, 2]
    assert found["comparison"]["validation"][-1]["target"] == "steps"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--specific age", "--specific reads"),
        ("--scores 10=1,21", "--scores reads"),
        ("--keep age", "go with"),
    ],
)
def test_command_refuses_bad_input(options, message):
    with pytest.raises(jc.ModelError, match=message):
        command("wesdr", *options.split())


def test_a_bad_seed_or_term_is_named():
    model = fit()
    with pytest.raises(jc.ModelError, match="rng must be"):
        model.compare(rng=-1)
    with pytest.raises(jc.ModelError, match="rng must be"):
        model.sample(rng=0.5)
    with pytest.raises(jc.ModelError, match="'3' is not a term"):
        model.select(keep=3)
