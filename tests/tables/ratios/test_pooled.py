"""Ratios with groups and times, against a listing of every pair."""

import numpy as np
import pandas as pd
import pytest

import jointcat as jc

KEYS = {"cluster": "id", "group": "eye", "time": "day"}


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([range(60), ["a", "b", "c"], range(5)], names=["id", "eye", "k"])
    frame = rows.to_frame(index=False)
    frame["day"] = 10 * frame["k"] + rng.integers(10, size=len(frame))
    frame["y"] = np.digitize(rng.normal(size=60)[frame["id"]] + rng.normal(size=len(frame)), [-0.5, 0.7])
    return frame.assign(arm=frame["id"] % 2, w=1 + frame["id"] % 3).sample(frac=0.6, random_state=0)


def listed(frame, kinds, label, levels):
    """The ratio of one kind of pair, and its jackknife error."""
    pairs = frame.merge(frame, on="id")
    if label == "different groups":
        pairs = pairs[pairs["eye_x"] != pairs["eye_y"]]
    else:
        ends = [0, *(float(kind.split()[4]) for kind in kinds[:-1])]
        gap, k = pairs["day_y"] - pairs["day_x"], kinds.index(label)
        pairs = pairs[(pairs["eye_x"] == pairs["eye_y"]) & (gap > ends[k]) & (gap <= ends[k + 1])]
    a, b = pairs["y_x"] == levels[0], pairs["y_y"] == levels[1]
    own = pd.DataFrame({"n": 1, "both": a & b, "a": a, "b": b}).groupby(pairs["id"]).sum()
    total, rest = own.sum(), own.sum() - own
    others = rest["both"] * rest["n"] / (rest["a"] * rest["b"])
    return total["both"] * total["n"] / (total["a"] * total["b"]), others.std() * np.sqrt(len(own) - 1)


def test_against_every_pair(visits):
    table = jc.ratios(visits, "y", **KEYS, baseline=True)
    kinds = list(table["units"].unique())
    assert len(kinds) == 6 and len(table) == 54
    for row in table[table["levels"].isin([(0, 0), (2, 1)])].itertuples():
        ratio, error = listed(visits, kinds, row.units, row.levels)
        assert row.ratio == pytest.approx(ratio)
        assert row.std_error == pytest.approx(error, rel=0.15)


def test_the_same_data_in_other_forms(visits):
    base = jc.ratios(visits, "y", **KEYS, weights="w")
    copies = pd.concat(
        [visits[visits["w"] > k].assign(id=lambda d, k=k: d["id"] + 100 * k) for k in range(3)]
    )
    copies["eye"] += copies["id"].astype(str)
    copies["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(copies["day"], unit="D")
    pd.testing.assert_frame_equal(jc.ratios(copies[::-1], "y", **KEYS), base)


def test_strata_and_bootstrap(visits):
    keys = {"cluster": "id", "group": "eye"}
    both, one = jc.ratios(visits, "y", **keys, by="arm"), jc.ratios(visits.query("arm == 1"), "y", **keys)
    assert list(one["units"].unique()) == ["same group", "different groups"]
    pd.testing.assert_frame_equal(both.query("arm == 1").drop(columns="arm").reset_index(drop=True), one)
    drawn = jc.ratios(visits, "y", **keys, by="arm", interval="bootstrap", replicates=300, rng=1)
    assert drawn["std_error"].tolist() == pytest.approx(both["std_error"].tolist(), rel=0.3)
    assert both.plot_heatmap().images[0].get_array().shape == (8, 2)
    assert len(one.plot_over_time().get_xticks()) == 2


def test_refusals(visits):
    with pytest.raises(jc.DataError, match="--group eye"):
        jc.ratios(visits, "y", cluster="id", time="day")
    with pytest.raises(jc.ModelError, match="leave both out"):
        jc.ratios(visits, "y", **KEYS, order=3)
    with pytest.raises(jc.ModelError, match="independent clusters"):
        jc.ratios(visits, "y", **KEYS).shrink()
    first = jc.ratios(visits.drop_duplicates(["id", "eye"]), "y", **KEYS)
    assert set(first["units"]) == {"different groups"}
    with pytest.raises(jc.DataError, match="no pairs"):
        jc.ratios(visits.drop_duplicates("id"), "y", **KEYS)
    with pytest.raises(jc.DataError, match="one at a time"):
        jc.matched(visits, "y", cluster="id", unit="k")
