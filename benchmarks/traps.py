"""Synthetic studies in which a default can answer another question than the one asked."""

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.studies import EFFECT, VISITS, Truth, graded, shared, trial

LOAD = np.sqrt(0.7 / 0.3)
"""Of a common factor, for a correlation of 0.7."""


def alike(n, visits, rng, predictor=lambda data: 0.0, cuts=(0.0,)):
    data = trial(n, visits)
    return graded(data, predictor(data), [(LOAD, shared(data["id"], rng))], rng, cuts)


def leaving(data, chance, rng, series="id"):
    """The rows that remain, where `chance` is that of leaving after each."""
    leaves = pd.Series(rng.random(len(data)) < chance, data.index)
    return data[leaves.groupby(data[series]).cumsum() == leaves]


def opposite_arms(n, rng):
    data = alike(n, 5, rng)
    return leaving(data, np.where(data["y"] == data["treated"], 0.3, 0.05), rng)


def after_events(n, rng, chance=0.35):
    data = alike(n, 5, rng)
    return leaving(data, np.where(data["y"] == 1, chance, 0.05), rng)


def recalled(n, rng):
    """The next visit is a month after an event, and otherwise six."""
    data = alike(n, 5, rng)
    gap = pd.Series(np.where(data["y"] == 1, 1 / 12, 1 / 2))
    return data.assign(years=gap.groupby(data["id"]).cumsum() - gap)


def middle_level(n, rng):
    """Three nominal levels, each kept with chance 0.7 and otherwise drawn anew."""
    y = rng.integers(3, size=(n, 5))
    for k in range(1, 5):
        y[:, k] = np.where(rng.random(n) < 0.7, y[:, k - 1], y[:, k])
    data = trial(n, 5).assign(y=y.ravel())
    return leaving(data, np.where(data["y"] == 1, 0.4, 0.05), rng)


def outer_levels(n, rng):
    """In one arm those at either end of the scale leave, which no linear test sees."""
    data = alike(n, 5, rng, cuts=(-1.0, 0.0, 1.5))
    return leaving(data, np.where(data["y"].isin([0, 3]) & (data["treated"] == 1), 0.35, 0.05), rng)


def early_leavers(n, rng):
    data = alike(n, 4, rng)
    return leaving(data, special.expit(np.where(data["visit"] == 0, -1.5, -4) + 2 * data["y"]), rng)


def serial_dropout(n, rng):
    """No candidate of `analyze` is the true association."""
    z = rng.normal(size=(n, 6))
    for k in range(1, 6):
        z[:, k] = 0.8 * z[:, k - 1] + 0.6 * z[:, k]
    data = graded(trial(n, 6), 0.0, [(3.0, z.ravel())], rng)
    return leaving(data, np.where(data["y"] == data["treated"], 0.3, 0.05), rng)


def both_eyes_leave(n, rng):
    """A patient leaves more often after an event in either eye."""
    data = trial(2 * n, 4).rename(columns={"id": "series"})
    data = data.assign(id=data["series"] // 2, eye=data["series"] % 2, treated=data["series"] // 2 % 2)
    data = graded(data, -0.5, [(1.0, shared(data["id"], rng)), (1.0, shared(data["series"], rng))], rng)
    visits = data.groupby(["id", "visit"], as_index=False)["y"].max()
    return data.merge(leaving(visits, np.where(visits["y"], 0.35, 0.05), rng)[["id", "visit"]])


def chance_dropout(n, rng):
    data = alike(n, 5, rng, lambda data: EFFECT * data["treated"] - 0.2 * data["visit"])
    return leaving(data, 0.1 + 0.1 * data["treated"], rng)


def chance_sizes(n, rng):
    data = trial(n, 6)
    data["treated"] = rng.integers(2, size=len(data))
    data = graded(data, EFFECT * data["treated"], [(1.0, shared(data["id"], rng))], rng)
    return leaving(data, 0.25, rng)


def sick_leavers(n, rng):
    data = trial(n, 6)
    data["sick"] = (shared(data["id"], rng) > 0).astype(int)
    data = graded(data, -3 + 3 * data["sick"] - data["treated"], [(LOAD, shared(data["id"], rng))], rng)
    return leaving(data, np.where(data["sick"], 0.45, 0.02), rng)


def strong_baseline(n, rng):
    data = trial(n, 3)
    data["x"] = shared(data["id"], rng)
    return graded(data, 2.5 * data["x"] + EFFECT * data["treated"], [(0.7, shared(data["id"], rng))], rng)


def contextual(n, rng):
    """x has no effect within clusters, and its cluster mean has 0.8."""
    data = trial(n, 4)
    data["x"] = shared(data["id"], rng) + rng.normal(size=len(data))
    mean = data.groupby("id")["x"].transform("mean")
    return graded(data, 0.8 * mean, [(LOAD, shared(data["id"], rng))], rng)


def strong_covariate(n, rng):
    data = trial(n, 4)
    data["x"] = shared(data["id"], rng)
    return graded(data, data["x"], [(LOAD, shared(data["id"], rng))], rng)


def long_series(n, rng):
    data = trial(n, 80).assign(x=rng.normal(size=80 * n))
    return graded(data, EFFECT * (data["treated"] + data["x"]), [(1.0, shared(data["id"], rng))], rng)


def four_treated(n, rng):
    data = trial(n, 10).assign(treated=lambda d: (d["id"] < 4).astype(int), w=1.0)
    return graded(data, 0.0, [(np.sqrt(0.3 / 0.7), shared(data["id"], rng))], rng)


def mirror_joints(n, rng):
    """28 joints. The correlation is 0.85 between k and k + 14, and otherwise 0.5."""
    data = trial(n, 28)
    pair = shared(14 * data["id"] + data["visit"] % 14, rng)
    return graded(
        data, 0.0, [(np.sqrt(0.5 / 0.15), shared(data["id"], rng)), (np.sqrt(0.35 / 0.15), pair)], rng
    )


def _marginal_slope():
    """The limit of the logistic regression on x alone in `contextual`, by quadrature."""
    z, w = np.polynomial.hermite_e.hermegauss(60)
    x, w = np.sqrt(2) * z, w / w.sum()
    risk = special.expit(0.8 * (0.625 * x[:, None] + np.sqrt(1.25 - 0.625**2 * 2) * z)) @ w
    slope = 0.0
    for _ in range(20):
        p = special.expit(slope * x)
        slope += w @ (x * (risk - p)) / (w @ (x**2 * p * (1 - p)))
    return slope


SICK_DIFFERENCE = float(np.mean(special.expit([-4, -1]) - special.expit([-3, 0])))
TREATED_RISK = float(stats.norm.expect(lambda x: special.expit(2.5 * x + EFFECT)))
TREND, CROSSED, CLUSTER = "y ~ visit + treated", "y ~ visit * treated", {"cluster": "id"}
TRAPS = {
    "Arms leave for opposite reasons": Truth(opposite_arms, CROSSED, "visit:treated", effect=0),
    "Leaving after events": Truth(after_events, TREND, "visit", effect=0),
    "Leaving after events, weakly": Truth(lambda n, rng: after_events(n, rng, 0.1), TREND, "visit", effect=0),
    "Leaving after events, no order given": Truth(after_events, TREND, "visit", CLUSTER, 0),
    "Recall after events": Truth(recalled, "y ~ years + treated", "years", CLUSTER | {"time": "years"}, 0),
    "Nominal, the middle level leaves": Truth(
        middle_level, TREND, "1:visit", VISITS | {"margins": "nominal"}, 0
    ),
    "Both outer levels leave": Truth(outer_levels, CROSSED, "visit:treated", effect=0),
    "Leaving that differs by visit": Truth(early_leavers, "y ~ C(visit)", "C(visit)[T.3]", effect=0),
    "Serial correlation and dropout": Truth(serial_dropout, CROSSED, "visit:treated", effect=0),
    "Both eyes leave together": Truth(both_eyes_leave, TREND, "visit", VISITS | {"group": "eye"}, 0),
    "Leaving by arm alone": Truth(chance_dropout),
    "Sizes by chance, no order": Truth(chance_sizes, "y ~ treated", options=CLUSTER),
    "The cluster's mean predicts": Truth(contextual, "y ~ x", "x", CLUSTER, _marginal_slope()),
    "A strong covariate": Truth(strong_covariate, "y ~ x", "x", effect=1),
    "The sick leave": Truth(sick_leavers, "y ~ sick + treated", "risk difference", effect=SICK_DIFFERENCE),
    "A strong baseline": Truth(strong_baseline, "y ~ x + treated", "treated risk", effect=TREATED_RISK),
    "Series of 80": Truth(long_series, "y ~ treated + x"),
    "4 treated PSUs of 40": Truth(four_treated, "y ~ treated", options=CLUSTER, effect=0),
}
