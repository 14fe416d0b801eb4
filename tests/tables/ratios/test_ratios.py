"""Observed ratios against R. North's thesis, brute force and simulation."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from benchmarks.ratio_coverage import SETTINGS, coverage

KEYS = {"cluster": "cluster", "unit": "unit"}
# Tables 2.7 and 2.13, from the highest grade down. Tables 2.9 and 2.15 are their first three rows and columns.
THESIS = {
    "vision_women": [
        [3.0160, 0.4530, 0.1872, 0.2970],
        [0.4067, 2.2553, 0.5711, 0.3074],
        [0.1868, 0.4960, 2.1518, 0.7421],
        [0.1789, 0.3497, 0.6766, 5.5440],
    ],
    "vision_men": [
        [821 * 3242 / (1053 * 1052), 0.4359, 0.2848, 0.2245],  # 2.40277, printed as 2.4027
        [0.4571, 2.5891, 0.6541, 0.2332],
        [0.2485, 0.6930, 2.3031, 0.6580],
        [0.2578, 0.2711, 0.7275, 4.3495],
    ],
}


def pair(n11, n10, n01, n00, **options):
    wide = pd.DataFrame({"a": [1, 1, 0, 0], "b": [1, 0, 1, 0], "w": [n11, n10, n01, n00]})
    return jc.ratios(jc.stack(wide, {"y": ["a", "b"]}), "y", weights="w", **KEYS, **options)


def wheeze(**options):
    return jc.ratios(jc.datasets.load("wheeze"), "wheeze", cluster="id", unit="age", **options)


def patchy(seed=0, n=120, q=4):
    rng = np.random.default_rng(seed)
    y = np.digitize(rng.normal(size=(n, 1)) + rng.normal(size=(n, q)), [-0.4, 0.6]).astype(float)
    y[rng.random(y.shape) < 0.2] = np.nan
    return pd.DataFrame(y, columns=list("abcd")).assign(w=rng.integers(0, 4, n), g=rng.choice(["m", "f"], n))


@pytest.mark.parametrize("name", THESIS)
def test_vision_tables(name):
    eyes = jc.stack(jc.datasets.load(name), {"y": ["right", "left"]})
    expected = np.array(THESIS[name])[::-1, ::-1]
    every = jc.ratios(eyes, "y", weights="count", baseline=True, **KEYS)
    assert every["ratio"].to_numpy() == pytest.approx(expected.ravel(), abs=5e-5)
    above = jc.ratios(eyes, "y", weights="count", **KEYS)
    assert above["ratio"].to_numpy() == pytest.approx(expected[1:, 1:].ravel(), abs=5e-5)
    assert list(above["levels"]) == list(product([2, 3, 4], repeat=2))
    square = jc.square(jc.datasets.load(name), ["right", "left"], weights="count")
    assert square.dependence_ratios().to_numpy() == pytest.approx(expected, abs=5e-5)


def test_knuckles():
    row = pair(14, 4, 1, 367).iloc[0]
    assert (row["ratio"], row["durbin"]) == pytest.approx((20.015, 0.930), abs=5e-4)
    assert list(row[["n", "count", "count_1", "count_2"]]) == [386, 14, 18, 15]
    expected = {
        "minimum": 0,
        "maximum": 386 / 18,
        "proportion_of_max": 14 / 15,
        "support": 14 / 386,
        "confidence": 14 / 18,
        "pmi": np.log(14 * 386 / 270),
        "npmi": np.log(14 * 386 / 270) / np.log(386 / 14),
        "odds_ratio": 14 * 367 / 4,
        "yule_q": (14 * 367 - 4) / (14 * 367 + 4),
        "correlation": np.corrcoef(np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [14, 4, 1, 367], axis=1))[0, 1],
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)


def test_bilirubin_error_and_lower_bound():
    row = pair(6, 6, 14, 60).iloc[0]
    assert (row["ratio"], row["std_error"]) == pytest.approx((2.15, 0.5757), abs=5e-5)
    assert pair(5, 3, 2, 0)["minimum"][0] == pytest.approx(1 / 0.8 + 1 / 0.7 - 1 / 0.56)


@pytest.mark.parametrize(("order", "neighbours"), [(2, False), (2, True), (3, False), (3, True), (4, False)])
def test_brute_force_with_gaps_weights_and_strata(order, neighbours):
    wide = patchy(n=400)
    long = jc.stack(wide, {"y": list("abcd")}, ordered=True)
    table = jc.ratios(long, "y", weights="w", by="g", order=order, neighbours=neighbours, **KEYS)
    sets = [s for s in combinations("abcd", order) if not neighbours or "".join(s) in "abcd"]
    assert list(zip(table["g"], table["units"], table["levels"], strict=True)) == list(
        product("fm", sets, product([1, 2], repeat=order))
    )
    for row in table.itertuples():
        part = wide[wide["g"] == row.g].dropna(subset=list(row.units))
        at, w = part[list(row.units)].to_numpy() == row.levels, part["w"].to_numpy()

        def ratio(w, at=at):
            return (w @ at.all(1) / w.sum()) / (w @ at / w.sum()).prod()

        assert (row.n, row.ratio) == pytest.approx((w.sum(), ratio(w)))
        assert row.minimum <= row.ratio <= row.maximum
        if row.ratio:
            slopes = np.array([ratio(w + 1e-20j * e).imag for e in np.eye(len(w))]) * 1e20
            assert row.std_error == pytest.approx(np.sqrt(w @ slopes**2))


def test_equivalent_inputs():
    wide = patchy()
    long = jc.stack(wide, {"y": list("abcd")})
    expected = jc.ratios(long, "y", weights="w", **KEYS)
    absent = long.dropna().sample(frac=1, random_state=1)
    expanded = jc.stack(wide.loc[wide.index.repeat(wide["w"])], {"y": list("abcd")})
    pd.testing.assert_frame_equal(jc.ratios(absent, "y", weights="w", **KEYS), expected)
    pd.testing.assert_frame_equal(jc.ratios(expanded, "y", **KEYS), expected)


def test_levels_as_text_and_as_an_expression():
    long = jc.stack(patchy(), {"y": list("abcd")})
    long["text"] = long["y"].map({0: "None", 1: "mild", 2: "bad"})
    numbered = jc.ratios(long, "y", **KEYS)
    named = jc.ratios(long, "text", levels=["unseen", "None", "mild", "bad"], **KEYS)
    assert list(named["ratio"]) == list(numbered["ratio"])
    assert named.notices[0].kind == "empty-level"
    assert len(jc.ratios(long, "text", **KEYS)) == 6 * 9  # no order, so no baseline
    top = numbered[numbered["levels"] == (2, 2)]
    assert list(jc.ratios(long, "I(y > 1)", **KEYS)["ratio"]) == pytest.approx(list(top["ratio"]))


def test_missing_strata_are_counted():
    wide = patchy().dropna()
    wide.loc[wide.index[:3], "g"] = None
    table = jc.ratios(jc.stack(wide, {"y": list("abcd")}), "y", by="g", **KEYS)
    assert table.groupby("g")["n"].first().sum() == len(wide) - 3
    assert "12 rows" in table.notices[0]


@pytest.mark.parametrize("means", SETTINGS)
def test_analytic_intervals_cover(means):
    assert 0.93 < coverage(means) < 0.98


def test_bootstrap_repeats_and_agrees_with_the_delta_method():
    drawn, analytic = wheeze(interval="bootstrap", rng=1), wheeze()
    pd.testing.assert_frame_equal(drawn, wheeze(interval="bootstrap", rng=1))
    assert list(drawn["std_error"]) == pytest.approx(list(analytic["std_error"]), rel=0.1)
    assert list(drawn["upper"]) == pytest.approx(list(analytic["upper"]), rel=0.05)


@pytest.mark.parametrize("interval", ["analytic", "bootstrap"])
def test_empty_cells(interval):
    never = pair(0, 10, 20, 70, interval=interval).iloc[0]
    assert list(never[["ratio", "lower", "npmi", "odds_ratio", "yule_q"]]) == [0, 0, -1, 0, -1]
    assert never["upper"] == pytest.approx(3.688879 / 2)
    absent, constant = pair(0, 5, 0, 9, interval=interval), pair(5, 9, 0, 0, interval=interval)
    assert absent["ratio"].isna().all() and absent.notices[0].kind == "undefined"
    assert constant["ratio"][0] == pytest.approx(1) and constant["upper"].isna().all()
    assert constant.notices[0].kind == "constant-unit"
    same = pair(8, 0, 0, 12, interval=interval, replicates=100).iloc[0]
    assert list(same[["durbin", "npmi", "correlation", "odds_ratio"]]) == pytest.approx([1, 1, 1, np.inf])


def test_all_pairs_of_a_thousand_units():
    y = (np.random.default_rng(0).random((60, 1000)) < 0.4).astype(int)
    cluster, unit = np.indices(y.shape).reshape(2, -1)
    table = jc.ratios(pd.DataFrame({"cluster": cluster, "unit": unit, "y": y.ravel()}), "y", **KEYS)
    expected = (y.T @ y / 60 / np.outer(y.mean(0), y.mean(0)))[np.triu_indices(1000, 1)]
    np.testing.assert_allclose(table["ratio"], expected)
    with pytest.raises(jc.LimitError, match="neighbours"):
        jc.ratios(pd.DataFrame({"cluster": cluster, "unit": unit, "y": y.ravel()}), "y", order=3, **KEYS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 1}, "2 or more"),
        ({"order": 5}, "has 4"),
        ({"neighbours": True}, "units in order"),
        ({"by": "y"}, "varies"),
        ({"by": "nowhere"}, "not in the data"),
        ({"by": "n"}, "two columns 'n'"),
        ({"interval": "exact"}, "analytic"),
        ({"interval": "bootstrap", "replicates": 5}, "100 or more"),
        ({"alpha": 95}, "alpha"),
        ({"unit": None}, "unit="),
        ({"weights": "half"}, "whole number"),
    ],
)
def test_refusals(options, message):
    long = jc.stack(patchy().assign(n=1, half=0.5), {"y": list("abcd")})
    with pytest.raises(jc.JointcatError, match=message):
        jc.ratios(long, "y", **(KEYS | options))


def test_plots_show_the_table():
    table = wheeze(by="smoking")
    smokers = table[table["smoking"] == 1]
    cells = smokers.plot_heatmap("durbin").images[0].get_array()
    assert list(cells[np.triu_indices(4, 1)]) == list(smokers["durbin"])
    assert table.plot_heatmap().images[0].get_array().shape == (8, 4)
    ax = table.sort_values("ratio").plot_over_time(lag=2)
    line = next(line for line in ax.lines if "smoking = 1" in line.get_label())
    assert list(line.get_ydata()) == list(smokers["ratio"].iloc[[1, 4]])
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["7, 9", "8, 10"]
    with pytest.raises(jc.ModelError, match="order 2"):
        wheeze(order=3).plot_heatmap()
    with pytest.raises(jc.ModelError, match="must be one of"):
        table.plot_heatmap("lift")


def test_labels_stay_text():
    names = [r"$\oops$", "<b>", "_c", "d"]
    long = jc.stack(patchy(), {"y": list("abcd")}, units=names, ordered=True)
    table = jc.ratios(long, "y", **KEYS)
    table.plot_heatmap().figure.canvas.draw()
    table.plot_over_time().figure.canvas.draw()
    assert "<b>" not in table._repr_html_()
