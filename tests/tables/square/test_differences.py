"""Tango's interval against a score test by numerical maximisation."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import jointcat as jc


def score(up, down, n, difference):
    def loss(falling):
        chances = [falling + difference, falling, 1 - 2 * falling - difference]
        return -special.xlogy([up, down, n - up - down], chances).sum()

    limits = max(0, -difference), (1 - difference) / 2
    falling = optimize.minimize_scalar(loss, bounds=limits, options={"xatol": 1e-13}).x
    return (up - down - n * difference) / np.sqrt(n * (2 * falling + difference * (1 - difference)))


@pytest.mark.parametrize("table", [[[60, 14], [6, 6]], [[5, 3], [0, 2]], [[9, 0], [0, 7]], [[0, 2], [7, 0]]])
def test_the_limits_are_where_the_score_test_rejects(table):
    row = jc.square(table, levels=["no", "yes"]).differences(0.1).loc["yes"]
    up, down, n = table[0][1], table[1][0], np.sum(table)
    assert row["estimate"] == pytest.approx((up - down) / n) == row["second"] - row["first"]
    found = [score(up, down, n, row[end]) for end in ("lower", "upper")]
    assert found == pytest.approx(stats.norm.ppf([0.95, 0.05]), abs=1e-5)


def test_every_pair_rises():
    row = jc.square([[0, 6], [0, 0]]).differences().iloc[0]
    assert (row["estimate"], row["upper"]) == (1, 1)
    assert row["lower"] == pytest.approx(2 * stats.binomtest(6, 6).proportion_ci(method="wilson").low - 1)


def test_each_of_several_levels_stands_against_the_rest():
    eyes = jc.datasets.load("vision_women")
    found = jc.square(eyes, ["right", "left"], weights="count").differences().loc[3]
    binary = (eyes[["right", "left"]] == 3).assign(count=eyes["count"])
    assert list(found) == list(jc.square(binary, ["right", "left"], weights="count").differences().iloc[0])
