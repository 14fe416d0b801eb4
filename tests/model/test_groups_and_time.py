"""Structures with groups and real time, against tables and integrals built the slow way."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jointcat as jc

from support import brute
from support.kernels import REGRESSION, assert_gradient, build, coefficients, log_likelihood, margins

KEYS = {"group": "eye", "time": "day"}
PSI = {"odds_ratio[1,1]": 3.0, "odds_ratio[1,2]": 0.6, "odds_ratio[2,1]": 2.0, "odds_ratio[2,2]": 9.0}
CLASSES = {"share": 0.4, "class_odds[1]": 1.8, "class_odds[2]": 0.1}
DECAY = {"decay": 0.7}


def eyes(f, n=12, most=3, seed=0):
    """People with one eye or two, each seen on days of its own, in shuffled rows."""
    rng = np.random.default_rng(seed)
    rows = [
        (person, eye, t, day)
        for person in range(n)
        for eye in [["left", "right"], ["right"], ["left", "right"]][person % 3]
        for t, day in enumerate(np.cumsum(rng.integers(1, 9, rng.integers(1, most + 1))))
    ]
    frame = pd.DataFrame(rows, columns=["id", "eye", "t", "day"])
    series = frame.groupby(["id", "eye"]).ngroup()
    score = rng.normal(size=n)[frame["id"]] * (0.6 + frame["day"] / 15) + rng.normal(size=2 * n)[series]
    score += rng.normal(size=len(frame))
    frame["x"], frame["y"] = rng.uniform(-1, 1, len(frame)), pd.qcut(score, f, labels=False)
    return frame.sample(frac=1, random_state=seed)


def chains(mu, rows, table):
    """The product over a cluster's groups, where table(mu, gaps) is that of one group."""
    found = 1
    for own in rows.groupby("eye").indices.values():
        cells = table(mu[own], np.diff(rows["day"].iloc[own])) if len(own) > 1 else mu[own[0]]
        found *= cells[tuple(rows["y"].iloc[own])]
    return found


def fading(psi):
    return lambda mu, gaps: brute.odds_chain(mu, psi, gaps**-0.7)


def classes_of_chains(mu, rows):
    inner = partial(chains, rows=rows, table=fading([[3, 0.6], [2, 9]]))
    return brute.odds_classes(mu, [0.4, 0.6], [[1.8, 0.1]], inner)


def nested(mu, rows, rho=0.3, rho_group=0.7):
    loadings = np.c_[np.full(len(mu), np.sqrt(rho)), np.sqrt(rho_group - rho) * pd.get_dummies(rows["eye"])]
    given = brute.normal_factors(np.stack([*map(_around, mu, rows["y"])]), loadings, nodes=36)
    return given[(1,) * len(mu)]


def _around(mu, y):
    return np.array([mu[:y].sum(), mu[y], mu[y + 1 :].sum()])


def constant(table):
    return partial(chains, table=lambda mu, gaps: table(mu))


# association: levels, parameters, a cluster's probability
CASES = {
    "odds-ratio": (2, {"odds_ratio": 6} | DECAY, partial(chains, table=fading([[6]]))),
    "M-odds": (3, PSI | DECAY, partial(chains, table=fading([[3, 0.6], [2, 9]]))),
    "LM-odds": (3, CLASSES | PSI | DECAY, classes_of_chains),
    "M": (2, {"tau": 1.3}, constant(partial(brute.markov, tau=lambda k, a, b: 1.3))),
    "gaussian-nested": (3, {"rho": 0.3, "rho_group": 0.7}, nested),
}


def stated(association, frame, params):
    study, model = build(association, frame, "t" if association == "M" else None, **KEYS)
    return study, model, coefficients(model, params)


def clusters(frame):
    """Each cluster's rows in order, with days counted in median gaps."""
    frame = frame.sort_values(["id", "eye", "day"])
    gap = frame.groupby(["id", "eye"])["day"].diff().median()
    return [rows for _, rows in frame.assign(day=frame["day"] / gap).groupby("id")]


@pytest.mark.parametrize("association", CASES)
def test_the_likelihood_and_its_gradient(association):
    f, params, probability = CASES[association]
    frame = eyes(f, n=7)
    study, model, theta = stated(association, frame, params)
    expected = sum(np.log(probability(margins(rows["x"], f), rows)) for rows in clusters(frame))
    assert log_likelihood(model, theta, study)[0] == pytest.approx(
        expected, abs=1e-9 + 7 * model.kernel.error
    )
    assert_gradient(model, theta, study)


@pytest.mark.parametrize("association", CASES)
def test_draws_follow_the_table(association):
    f, params, probability = CASES[association]
    one = pd.DataFrame({"eye": list("aaab"), "t": [0, 1, 2, 0], "day": [0, 1, 4, 2], "x": [1, -1, 0, 0.5]})
    plan = one.loc[np.tile(one.index, 4000)].assign(id=np.arange(16_000) // 4)
    values = {name: REGRESSION[name] for name in (["Intercept", "x"] if f == 2 else ["0|1", "1|2", "x"])}
    options = KEYS | {"unit": "t" if association == "M" else None, "levels": range(f), "rng": 1}
    y = jc.simulate("y ~ x", plan, cluster="id", association=association, params=values | params, **options)[
        "y"
    ]
    # Pooling the last two units keeps the slow table short.
    seen = np.bincount(np.ravel_multi_index(y.to_numpy(int).reshape(-1, 4).T[[0, 1, 3]], [f] * 3))
    rows = one.iloc[[0, 1, 3]].assign(day=lambda d: d["day"] / 2)
    table = [probability(margins(rows["x"], f), rows.assign(y=cell)) for cell in np.ndindex(f, f, f)]
    assert stats.chisquare(seen, 4000 * np.array(table) / sum(table)).pvalue > 1e-4


@pytest.mark.parametrize(
    ("association", "params"),
    [
        ("gaussian-nested", {"rho": 0.4, "rho_group": 0.95}),
        ("gaussian-slope", {"sd_intercept": 5, "sd_slope": 0.5, "correlation": -0.6}),
    ],
)
def test_small_clusters_match_the_multivariate_normal_integral(association, params):
    frame, expected = eyes(3, n=5, most=2, seed=4), 0
    for _, rows in frame.groupby("id"):
        if association == "gaussian-nested":
            covariance = np.where(np.equal.outer(*[rows["eye"].to_numpy()] * 2), 0.95, 0.4) + 0.05 * np.eye(
                len(rows)
            )
        else:
            line = np.c_[np.ones(len(rows)), rows["day"]]
            covariance = line @ [[25, -1.5], [-1.5, 0.25]] @ line.T + np.eye(len(rows))
        spread = np.sqrt(np.diag(covariance))
        expected += np.log(
            brute.normal_box(margins(rows["x"], 3), rows["y"], covariance / np.outer(spread, spread))
        )
    study, model, theta = stated(association, frame, params)
    assert log_likelihood(model, theta, study)[0] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("association", ["gaussian-nested", "gaussian-slope"])
def test_two_hundred_responses_at_a_correlation_of_95_percent_match_a_dense_grid(association):
    rng, day, eye = np.random.default_rng(2), np.linspace(-1, 1, 200), np.arange(200) % 2
    x, is_nested = rng.uniform(-1, 1, 200), association == "gaussian-nested"
    if is_nested:
        params, grid = {"rho": 0.5, "rho_group": 0.95}, np.linspace(-4, 4, 161)
        first, second, noise = np.sqrt([[0.5], [0.45], [0.05]]) * np.ones(200)
    else:
        params, grid = {"sd_intercept": 4, "sd_slope": 2, "correlation": 0}, np.linspace(-0.6, 1.6, 111)
        first, second, noise = np.array([4 + 0 * day, 2 * day, 1 + 0 * day]) / np.sqrt(17 + 4 * day**2)
    cuts = brute.normal_cuts(margins(x, 3))
    y = ((0.7 * first + 0.4 * second + noise * rng.normal(size=200))[:, None] > cuts[:, 1:]).sum(1)

    logs, weight = np.zeros((2, len(grid), len(grid))), np.log(stats.norm.pdf(grid) * (grid[1] - grid[0]))
    for k in range(200):
        ends = (cuts[k, y[k] : y[k] + 2, None, None] - first[k] * grid[:, None] - second[k] * grid) / noise[k]
        logs[eye[k] * is_nested] += np.log(np.maximum(special.ndtr(ends[1]) - special.ndtr(ends[0]), 1e-300))
    expected = special.logsumexp(special.logsumexp(logs[: 1 + is_nested] + weight, axis=2).sum(0) + weight)
    frame = pd.DataFrame({"id": 0, "eye": eye, "day": day, "x": x, "y": y})
    study, model, theta = stated(association, frame, params)
    assert log_likelihood(model, theta, study)[0] == pytest.approx(expected, abs=1e-4)


def fitted(model, frame):
    if model in ("ar1", "nested"):
        return jc.gee("y ~ x", frame, cluster="id", working=model, **KEYS)
    return jc.fit("y ~ x", frame, cluster="id", association=model, **KEYS)


@pytest.mark.parametrize(
    "model", ["odds-ratio", "M-odds", "gaussian-nested", "gaussian-slope", "ar1", "nested"]
)
def test_order_labels_and_the_unit_and_origin_of_time_change_nothing(model):
    frame = eyes(3, n=40, most=4)
    other = frame.sort_values("x").assign(
        id=lambda d: "p" + (99 - d["id"]).astype(str),
        eye=lambda d: d["id"] + d["eye"].map({"left": "z", "right": "a"}),
        day=lambda d: pd.Timestamp("2020-02-03") + pd.to_timedelta(7 * d["day"], "D"),
    )
    a, b = fitted(model, frame), fitted(model, other)
    same = a.params.index.difference(["sd_intercept", "sd_slope", "correlation"])
    assert a.converged
    assert_allclose(b.params[same], a.params[same], rtol=1e-3, atol=1e-4)
    assert_allclose(b.bse[same], a.bse[same], rtol=2e-3)
    if model == "gaussian-slope":
        assert 7 * b.params["sd_slope"] == pytest.approx(a.params["sd_slope"], rel=1e-3)
    if model == "ar1":
        assert b.working_params.item() ** 7 == pytest.approx(a.working_params.item())


def test_equal_gaps_have_no_decay_and_give_the_chain_of_units():
    wheeze, options = jc.datasets.load("wheeze"), {"cluster": "id", "association": "odds-ratio"}
    by_time, by_unit = (
        jc.fit("wheeze ~ smoking", wheeze, **options, **{key: "age"}) for key in ("time", "unit")
    )
    assert by_time.params.to_dict() == pytest.approx(by_unit.params.to_dict(), rel=1e-5)


@pytest.mark.parametrize(
    ("day", "message"),
    [(np.nan, "'day' is missing.*105"), ("late", "'late'.*105"), (0, "(?s)same cluster and time.*104.*105")],
)
def test_a_bad_time_is_refused_with_its_rows(day, message):
    frame = pd.DataFrame(
        {"id": np.arange(12) // 4, "eye": "left", "x": 0, "y": np.arange(12) % 2}, range(100, 112)
    )
    frame["day"] = pd.Series(np.arange(12) % 4, frame.index, object).mask(frame.index == 105, day)
    with pytest.raises(jc.DataError, match=message):
        fitted("odds-ratio", frame)
