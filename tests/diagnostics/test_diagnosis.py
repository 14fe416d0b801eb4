"""Residuals, influence and cross-validation, against enumeration, exact refits and simulation."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats

import jointcat as jc
from jointcat.diagnostics import skill
from jointcat.diagnostics.influence import deciding_clusters

VISITS = {"cluster": "id", "unit": "visit"}


def study(clusters, size=4, levels=2, seed=0, effect=0.6):
    """Logistic margins, with normal scores that correlate 0.5."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.arange(clusters).repeat(size), "visit": np.tile(range(size), clusters)})
    frame["arm"], frame["x"] = frame["id"] % 2, rng.normal(size=len(frame))
    score = (rng.normal(size=clusters).repeat(size) + rng.normal(size=len(frame))) / np.sqrt(2)
    latent = special.logit(special.ndtr(score)) + effect * (frame["arm"] + frame["x"])
    return frame.assign(y=np.digitize(latent, np.linspace(-2, 3, levels + 1)[1:-1]))


def lag_one(z, data):
    wide = data.assign(z=z).sort_values(["id", "visit"])["z"].to_numpy().reshape(-1, 4)
    return np.corrcoef(wide[:, 1:].ravel(), wide[:, :-1].ravel())[0, 1]


@pytest.mark.parametrize(("levels", "unit"), [(2, "visit"), (4, None)])
def test_residuals_are_independent_standard_normals_even_in_data_sorted_by_the_response(levels, unit):
    data = study(800, levels=levels).sort_values("y")
    fit = jc.fit("y ~ arm + x", data, cluster="id", unit=unit, association="gaussian")
    z, marginal = fit.residuals(), fit.residuals("marginal")
    assert z.index.equals(data.index) and z.equals(fit.residuals()) and not z.equals(fit.residuals(rng=1))
    assert stats.kstest(z, "norm").pvalue > 0.01 and stats.kstest(marginal, "norm").pvalue > 0.01
    assert abs(lag_one(z, data)) < 0.05 and lag_one(marginal, data) > 0.1


def test_a_residual_lies_in_the_bracket_of_its_forecast_and_a_row_left_out_has_none():
    data = study(150, levels=3).sample(frac=1, random_state=1).set_axis(["a"] * 600).astype({"y": float})
    data.iloc[::7, data.columns.get_loc("y")] = np.nan
    fit, seen = jc.fit("y ~ x", data, association="odds-ratio", **VISITS), data["y"].notna().to_numpy()
    u, y = special.ndtr(fit.residuals().to_numpy()), data["y"][seen].to_numpy(int)
    ends = np.pad(fit.forecast_probabilities().to_numpy().cumsum(1), ((0, 0), (1, 0)))[seen]
    assert np.array_equal(np.isnan(u), ~seen)
    assert (ends[range(len(y)), y] < u[seen]).all() and (u[seen] < ends[range(len(y)), y + 1]).all()


def test_residuals_show_a_missing_curve_and_do_not_share_the_seed_of_the_data():
    data = study(500).assign(square=lambda d: d["x"] ** 2)
    data["y"] = 1 * (np.random.default_rng(0).logistic(size=len(data)) < data["square"] - 1)
    wrong, right = (jc.gee(formula, data, cluster="id").residuals() for formula in ("y ~ x", "y ~ square"))
    assert wrong.corr(data["square"]) > 0.25 and abs(right.corr(data["square"])) < 0.05


def test_a_pairwise_fit_has_residuals_given_the_last_response():
    data = study(300)
    fit = jc.fit("y ~ arm + x", data, association="gaussian-ar1", **VISITS)
    u, last = special.ndtr(fit.residuals()), data["visit"] == 3
    edge = fit.forecast_probabilities(data[data["visit"] > 1]).loc[data.index[last], 0]
    assert ((u[last] > edge) == data["y"][last]).all() and stats.kstest(u, "uniform").pvalue > 0.01


def test_a_row_of_trials_has_one_residual():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(600) // 2, "n": rng.integers(1, 6, 600)})
    plain = data.assign(y=rng.binomial(data["n"], 0.3))
    mixed = data.assign(y=rng.binomial(data["n"], special.ndtr(rng.normal(size=300).repeat(2))))
    keys = {"cluster": "id", "trials": "n"}
    assert jc.gee("y ~ 1", plain, **keys).residuals().std() == pytest.approx(1, abs=0.08)
    fit = jc.fit("y ~ 1", mixed, association="gaussian", **keys)
    assert fit.residuals().std() == pytest.approx(1, abs=0.08) and fit.residuals("marginal").std() > 1.15


@pytest.mark.parametrize(
    ("fitter", "options", "levels"),
    [(jc.gee, {}, 2), (jc.gee, {"survey": jc.Survey("w")}, 2), (jc.fit, {"association": "gaussian"}, 3)],
)
def test_influence_agrees_with_exact_refits(fitter, options, levels):
    data = study(40, 5, levels).assign(w=lambda d: 1 + d["id"] % 3, id=lambda d: d["id"] + 100)
    fit = fitter("y ~ arm + x", data, cluster="id", **options)
    table = fit.influence()
    top = table["cooks_distance"].nlargest(4).index
    exact = pd.DataFrame({i: fit.params - fit.refit(data[data["id"] != i]).params for i in top}).T
    assert_allclose(table.loc[top, exact.columns] / fit.bse, exact / fit.bse, atol=0.06)
    own = [name for name in exact if name != "rho"]
    squares = (exact[own] @ np.linalg.inv(fit.cov_params().loc[own, own]) * exact[own].to_numpy()).mean(
        axis=1
    )
    assert_allclose(table.loc[top, "cooks_distance"], squares, rtol=0.2)


def test_a_weighted_cluster_loses_one_copy():
    data = study(30).assign(w=lambda d: 1 + d["id"] % 4)
    fit = jc.gee("y ~ x", data, cluster="id", weights="w")
    fewer = fit.refit(data.assign(w=data["w"] - (data["id"] == 3)))
    assert_allclose(fit.influence().loc[3, fit.params.index], fit.params - fewer.params, rtol=0.05)


def test_the_cluster_that_decides_a_finding_is_named_and_a_borderline_one_is_not():
    data = study(60, effect=0, seed=2)
    odd = pd.DataFrame({"id": 99, "x": [12.0, -12.0] * 4, "y": [0, 1] * 4})
    data["y"] = 1 * (np.random.default_rng(0).logistic(size=240) < 1.5 * data["x"])
    both = pd.concat([data, odd])
    (notice,) = deciding_clusters(jc.gee("y ~ x", both, cluster="id")._record)
    assert notice.kind == "influential" and "'x'" in notice and "without id = 99" in notice
    fits = [jc.gee("y ~ arm + x", study(30, effect=0.4, seed=seed), cluster="id") for seed in range(10)]
    assert any(fit.pvalues.between(0.02, 0.1).any() for fit in fits)
    assert not any(any(deciding_clusters(fit._record)) for fit in fits)


def test_leaving_out_each_cluster_matches_refits_by_hand_and_counts_rows_beyond_a_spline():
    data, formula = study(6, 30), "y ~ bs(x, df=3) + scale(visit)"
    with pytest.warns(jc.DataWarning, match="leave out"):
        found = jc.gee(formula, data, cluster="id").validate()
    p = pd.concat(
        jc.gee(formula, data[data["id"] != i], cluster="id").predict(own) for i, own in data.groupby("id")
    )
    assert_allclose(found.predictions, p)
    assert found.left_out == p[1].isna().sum() >= 2
    p, y = p[1].dropna(), data["y"][p[1].notna()]
    slope = jc.gee(
        "y ~ x", pd.DataFrame({"y": y, "x": special.logit(p), "id": y.index}), cluster="id"
    ).params["x"]
    auc = stats.mannwhitneyu(p[y == 1], p[y == 0]).statistic / (y.sum() * (1 - y).sum())
    expected = [auc, ((p - y) ** 2).mean(), -np.log(np.where(y, p, 1 - p)).mean(), slope]
    assert list(found.table.index) == ["auc", "brier", "log_loss", "calibration_slope"]
    assert_allclose(found.table["estimate"], expected, rtol=1e-5)


@pytest.mark.parametrize("ordered", [True, False])
def test_each_measure_has_its_derivative_by_the_weights(ordered):
    rng = np.random.default_rng(0)
    p, weight, move = rng.dirichlet([2, 2, 2], 20).repeat(3, 0).T, rng.uniform(1, 2, 60), rng.normal(size=60)
    y = (p.cumsum(0) < rng.random(60)).sum(0)
    found, up, down = (skill.measures(p, y, weight + h * move, ordered) for h in (0, 1e-3, -1e-3))
    for name, own in found.items():
        assert own.influence @ move == pytest.approx(
            (up[name].estimate - down[name].estimate) / 2e-3, rel=2e-3
        )
    score, pairs = (np.arange(3) @ p).round(12), np.outer(weight, weight) * (y[:, None] > y)
    c = (pairs * (np.sign(score[:, None] - score) + 1) / 2).sum() / pairs.sum()
    assert (found["auc"].estimate == pytest.approx(c)) == ordered


def test_the_errors_are_those_of_resampling_clusters():
    data, rng = study(150, 6), np.random.default_rng(0)
    found = jc.gee("y ~ arm + x", data, cluster="id").validate(3)
    p, y = found.predictions.to_numpy().T, data["y"].to_numpy()
    weights = rng.multinomial(150, np.full(150, 1 / 150), 300).repeat(6, axis=1)
    draws = [[own.estimate for own in skill.measures(p, y, w * 1.0, True).values()] for w in weights]
    assert_allclose(found.table["std_error"], np.std(draws, axis=0), rtol=0.12)
    groups = found.calibration(5)
    assert groups["responses"].tolist() == [180] * 5 and groups["observed"].mean() == pytest.approx(y.mean())
    assert "calibration_slope" in found.summary() and found.to_dict()["folds"] == 3


def test_counts_of_patterns_validate_like_the_clusters_that_they_stand_for():
    data = jc.datasets.load("wheeze")
    wide = data.pivot(index=["id", "smoking"], columns="age", values="wheeze").reset_index("smoking")
    counts = wide.value_counts().reset_index().rename_axis("id").reset_index()
    long = counts.melt(["id", "smoking", "count"], var_name="age", value_name="wheeze").astype(int)
    keys = {"cluster": "id", "unit": "age", "association": "odds-ratio"}
    one = jc.fit("wheeze ~ age", data, **keys).validate(3, "past").table
    other = jc.fit("wheeze ~ age", long, weights="count", **keys).validate(3, "past").table
    assert ((one - other)["estimate"].abs() < one["std_error"]).all() and one.loc["auc", "lower"] > 0.65
    assert_allclose(one["std_error"], other["std_error"], rtol=0.2)


def test_what_cannot_be_done_is_refused_by_its_cause():
    data = study(20)
    fit = jc.gee("y ~ x", data, **VISITS)
    for call, text in [
        (lambda: fit.validate(given="past"), "model of the association"),
        (lambda: fit.validate(given="future"), "given must be"),
        (lambda: fit.validate(1), "folds must be"),
        (lambda: fit.residuals("pearson"), "kind must be"),
        (lambda: fit.plot_influence("z"), "no parameter"),
        (lambda: jc.pool([fit, fit]).influence(), "pooled fit"),
        (lambda: jc.fit("y ~ x", data, cluster="id", association="I").validate(given="past"), "came first"),
    ]:
        with pytest.raises(jc.ModelError, match=text):
            call()


def test_the_plots_show_their_tables():
    data = study(40).assign(label=lambda d: np.where(d["arm"], "$a$", "b"))
    fit, axes = jc.gee("y ~ x", data, cluster="id"), iter(Figure().subplots(5))
    assert_allclose(fit.plot_residuals(ax=next(axes)).lines[1].get_ydata(), np.sort(fit.residuals()))
    means = fit.plot_residuals("label", ax=next(axes)).containers[0].lines[0].get_ydata()
    assert_allclose(means.astype(float), fit.residuals().groupby(data["label"]).mean())
    assert len(fit.plot_residuals("x", ax=next(axes)).containers[0].lines[0].get_ydata()) == 12
    named = fit.plot_influence(ax=next(axes)).texts[0].get_text()
    assert named == str(fit.influence()["cooks_distance"].idxmax())
    found = fit.validate(2)
    assert_allclose(
        found.plot_calibration(ax=next(axes)).lines[1].get_ydata(), found.calibration()["observed"]
    )


@pytest.mark.parametrize("mixed", [False, True])
def test_validation_allows_for_a_crossed_factor(mixed):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"id": np.arange(40).repeat(8), "rater": np.tile(range(8), 40)})
    frame["x"] = rng.normal(size=len(frame))
    frame["y"] = 1 * (rng.logistic(size=len(frame)) < frame["x"] + np.linspace(-4, 1, 8)[frame["rater"]])
    if mixed:
        fit = jc.mixed("y ~ x + (1 | id) + (1 | rater)", frame)
    else:
        fit = jc.gee("y ~ x", frame, cluster="id", crossed="rater")
    found = fit.validate(2)
    loss = (found.predictions[1] - frame["y"]) ** 2
    by_id, by_rater = (loss.groupby(frame[name]).mean().sem() ** 2 for name in ("id", "rater"))
    two_way = max(by_id + by_rater - loss.var(ddof=0) / len(loss), by_id, by_rater)
    assert two_way > 2 * by_id
    assert found.table.loc["brier", "std_error"] == pytest.approx(np.sqrt(two_way))
    assert "sampling of each" in str(found)
