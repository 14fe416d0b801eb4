"""Seeded properties of every structure, against tables built cell by cell."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jointcat as jc

from support import brute
from support.kernels import assert_gradient, build, coefficients, log_likelihood, margins

TAU = {"tau[1,1]": 1.4, "tau[1,2]": 0.7, "tau[2,1]": 0.9, "tau[2,2]": 1.6}
L2, L3 = {"share": 0.6, "kappa": 0.4}, {"share": 0.5, "kappa[1]": 1.3, "kappa[2]": 0.4}
M2 = {"tau12": 1.3, "tau13": 1.2, "tau123": 1.9}
XI = {"xi[0]": 3.0, "xi[1]": 1.5, "xi[2]": 2.0}
binary_m = partial(brute.markov, tau=lambda k, a, b: 1.3)
ordinal_m = partial(brute.markov, tau=lambda k, a, b: TAU[f"tau[{a},{b}]"])
binary_l = partial(brute.latent, w=[0.6, 0.4], kappa=[[1, 1], [1, 0.4]])
ordinal_l = partial(brute.latent, w=[0.5, 0.5], kappa=[[1, 1, 1], [1, 1.3, 0.4]])
binary_lm = partial(brute.latent_chains, w=[0.6, 0.4], kappa=[[1, 1], [1, 0.4]], inner=binary_m)
second_order = partial(brute.markov2, near=1.3, apart=1.2, three=1.9)
beta, dirichlet = partial(brute.propensity, xi=[3, 1.5]), partial(brute.propensity, xi=[3, 1.5, 2])
FREE = {"tau[0,1]": 1.2, "tau[0,2]": 0.9, "tau[1,2]": 1.3, "tau[0,1,2]": 1.5}
PSI = {"odds_ratio[1,1]": 3.0, "odds_ratio[1,2]": 0.6, "odds_ratio[2,1]": 2.0, "odds_ratio[2,2]": 9.0}
CLASS_ODDS = {"share": 0.4, "class_odds[1]": 1.8, "class_odds[2]": 0.1}
LINE = {"sd_intercept": 1.1, "sd_slope": 0.4, "correlation": -0.5}
odds_m = partial(brute.odds_chain, psi=[[3, 0.6], [2, 9]])
odds_l = partial(brute.odds_classes, w=[0.4, 0.6], odds=[[1.8, 0.1]])


def within_n(inner):
    return partial(brute.necessary, nu=0.7, inner=inner)


def by_ratio(ratio):
    return partial(brute.from_ratios, ratio=ratio)


# name: association, levels, units, parameters, table
CASES = {
    "I": ("I", 3, 3, {}, brute.independent),
    "N": ("N", 3, 3, {"nu": 0.7}, within_n(brute.independent)),
    "N-marginal": ("N-marginal", 3, 3, {"nu": 0.8}, partial(brute.marginal_necessary, nu=0.8)),
    "L": ("L", 2, 5, L2, binary_l),
    "L-ordinal": ("L", 3, 3, L3, ordinal_l),
    "L3": (
        "L3",
        2,
        5,
        {"share": 0.4, "share[class=2]": 0.35, "kappa[class=2]": 0.6, "kappa[class=3]": 0.2},
        partial(brute.latent, w=[0.4, 0.35, 0.25], kappa=[[1, 1], [1, 0.6], [1, 0.2]]),
    ),
    "B": ("B", 2, 5, XI, beta),
    "D": ("D", 3, 4, XI, dirichlet),
    "M": ("M", 2, 5, {"tau": 1.3}, binary_m),
    "M-ordinal": ("M", 3, 4, TAU, ordinal_m),
    "M-steps": (
        jc.Markov(stationary=False),
        2,
        4,
        {f"tau[step={t}]": 1.5 - 0.3 * t for t in range(3)},
        partial(brute.markov, tau=lambda k, a, b: 1.5 - 0.3 * k),
    ),
    "M-function": (
        jc.Markov(tau=lambda t, a=0, b=0: 1 + a * np.exp(b * t)),
        2,
        4,
        {"tau.a": 0.5, "tau.b": -0.4},
        partial(brute.markov, tau=lambda k, a, b: 1 + 0.5 * np.exp(-0.4 * k)),
    ),
    "M2": ("M2", 2, 5, M2, second_order),
    "saturated": ("saturated", 2, 3, FREE, by_ratio(lambda e: FREE[f"tau[{','.join(map(str, sorted(e)))}]"])),
    "saturated-pair": ("saturated", 3, 2, TAU, ordinal_m),
    "symmetric": (
        "saturated-symmetric",
        2,
        3,
        {"tau[1,1]": 1.2, "tau[1,1,1]": 1.5},
        by_ratio(lambda e: {2: 1.2, 3: 1.5}[len(e)]),
    ),
    "NL": ("NL", 3, 3, {"nu": 0.7} | L3, within_n(ordinal_l)),
    "NB": ("NB", 2, 4, {"nu": 0.7} | XI, within_n(beta)),
    "ND": ("ND", 3, 3, {"nu": 0.7} | XI, within_n(dirichlet)),
    "NM": ("NM", 3, 3, {"nu": 0.7} | TAU, within_n(ordinal_m)),
    "LM": ("LM", 2, 4, L2 | {"tau": 1.3}, binary_lm),
    "NLM": ("NLM", 2, 4, L2 | {"nu": 0.7, "tau": 1.3}, within_n(binary_lm)),
    "NM2": ("NM2", 2, 4, {"nu": 0.7} | M2, within_n(second_order)),
    "gaussian": ("gaussian", 3, 4, {"rho": 0.6}, partial(brute.gaussian, rho=0.6)),
    "gaussian-pair": ("gaussian", 3, 2, {"rho": 0.6}, partial(brute.gaussian, rho=0.6)),
    "odds-ratio": ("odds-ratio", 3, 4, {"odds_ratio": 6.0}, partial(brute.plackett, odds_ratio=6)),
    "odds-ratio-low": ("odds-ratio", 3, 2, {"odds_ratio": 0.2}, partial(brute.plackett, odds_ratio=0.2)),
    "L-odds": ("L-odds", 3, 3, CLASS_ODDS, odds_l),
    "L3-odds": (
        "L3-odds",
        2,
        5,
        {"share": 0.4, "share[class=2]": 0.35, "class_odds[class=2]": 0.3, "class_odds[class=3]": 0.02},
        partial(brute.odds_classes, w=[0.4, 0.35, 0.25], odds=[[0.3], [0.02]]),
    ),
    "M-odds": ("M-odds", 3, 4, PSI, odds_m),
    "M-odds-symmetric": ("M-odds-symmetric", 3, 3, PSI, partial(brute.odds_chain, psi=[[3, 0.6], [0.6, 9]])),
    "M-odds-uniform": ("M-odds-uniform", 3, 3, {"odds_ratio": 2}, partial(odds_m, psi=[[2, 4], [4, 16]])),
    "LM-odds": ("LM-odds", 3, 3, CLASS_ODDS | PSI, partial(odds_l, inner=odds_m)),
    "NL-odds": ("NL-odds", 3, 3, {"nu": 0.7} | CLASS_ODDS, within_n(odds_l)),
    "NM-odds": ("NM-odds", 3, 3, {"nu": 0.7} | PSI, within_n(odds_m)),
    "NLM-odds": ("NLM-odds", 3, 3, {"nu": 0.7} | CLASS_ODDS | PSI, within_n(partial(odds_l, inner=odds_m))),
    "gaussian-slope": ("gaussian-slope", 3, 4, LINE, partial(brute.random_line, times=range(4), **LINE)),
}


def sample(f, q, n=14, missing=0.25, seed=0):
    """Dependent responses with gaps, a cluster covariate z and a unit covariate x."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.repeat(np.arange(n), q), "t": np.tile(np.arange(q), n)})
    frame["x"], frame["z"] = rng.uniform(-1, 1, n * q), np.repeat(rng.uniform(-1, 1, n), q)
    score = rng.normal(size=n * q) + np.repeat(rng.normal(size=n), q) * 0.8
    frame["y"] = np.digitize(score, np.quantile(score, np.linspace(0.5, 1, f)[:-1])).astype(float)
    frame.loc[(rng.random(n * q) < missing) & (frame["id"] > 0), "y"] = np.nan
    return frame


def stated(name, **options):
    association, f, q, params, table = CASES[name]
    frame = sample(f, q, **options)
    study, model = build(association, frame)
    return frame, study, model, coefficients(model, params), table


@pytest.mark.parametrize("name", CASES)
def test_likelihood_is_the_sum_over_profiles(name):
    frame, study, model, theta, table = stated(name)
    expected = 0
    for _, rows in frame.groupby("id"):
        seen = tuple(slice(None) if np.isnan(y) else int(y) for y in rows["y"])
        expected += np.log(table(margins(rows["x"], model.shape.f))[seen].sum())
    assert log_likelihood(model, theta, study)[0] == pytest.approx(expected, abs=1e-9 + model.kernel.error)


@pytest.mark.parametrize("name", CASES)
def test_gradient_equals_finite_differences(name):
    _, study, model, theta, _ = stated(name)
    assert_gradient(model, theta, study)


@pytest.mark.parametrize("name", CASES)
def test_profiles_sum_to_one_and_give_back_the_margins(name):
    _, study, model, theta, _ = stated(name, missing=0)
    f, q = CASES[name][1:3]
    one = study.blocks[0].take(np.zeros(f**q, int))
    every = replace(one, y=np.indices([f] * q).reshape(q, -1))
    state = model.at(theta, every)
    table = np.exp(state.log_probability(every.evidence(f))).reshape([f] * q)
    assert all(condition.value.min() >= 0 for condition in state.conditions())
    assert table.sum() == pytest.approx(1, abs=1e-10 + model.kernel.error)
    for k in range(q):
        margin = np.moveaxis(table, k, 0).reshape(f, -1).sum(1)
        assert margin == pytest.approx(
            model.population(theta, every)[:, k, 0], abs=1e-10 + model.kernel.error
        )
    counts = model.kernel.counts(state.mu, state.values, every, f - 1)[:, 0]
    assert counts == pytest.approx(
        np.bincount((every.y == f - 1).sum(0), table.ravel()), abs=1e-9 + model.kernel.error
    )


@pytest.mark.parametrize("name", CASES)
def test_draws_follow_the_table(name):
    frame, study, model, theta, table = stated(name, missing=0)
    f, q = CASES[name][1:3]
    copies = study.blocks[0].take(np.zeros(20_000, int))
    state = model.at(theta, copies)
    y = model.kernel.draw(state.mu, state.values, copies, np.random.default_rng(1))
    expected = 20_000 * table(margins(frame["x"].to_numpy()[copies.row[:, 0]], f)).ravel()
    assert (
        stats.chisquare(np.bincount(np.ravel_multi_index(y, [f] * q), minlength=f**q), expected).pvalue > 1e-4
    )


WITH_COVARIATES = [
    (jc.Necessary(nu="z", marginal=True), 3),
    (jc.Necessary(nu="z") + jc.Latent(3, share="z", kappa="x"), 3),
    (jc.Latent(kappa="x") + jc.Markov(tau="z"), 3),
    (jc.Latent() + jc.Markov(order=2, tau="z"), 2),
    (jc.Markov(tau="z", stationary=False), 3),
    (jc.Markov(tau={(1, 2): lambda t, a=1, b=0: a + b * t}), 3),
    (jc.Propensity(xi="z"), 3),
    (jc.Saturated(symmetric=True, tau="z"), 3),
    (jc.Necessary() + jc.Gaussian(rho="z"), 3),
    (jc.Gaussian("ar1", rho="z"), 3),
    (jc.Gaussian("unstructured"), 2),
    (jc.Gaussian(likelihood="pairwise"), 3),
    (jc.OddsRatio(odds_ratio="z"), 4),
    (jc.Latent(3, share="z", scale="odds", class_odds="x"), 4),
    (jc.Markov(scale="odds", pattern="symmetric", odds_ratio="z"), 4),
    (jc.Latent(scale="odds", class_odds="x") + jc.Markov(scale="odds", pattern="uniform", odds_ratio="z"), 3),
]


def near_a_start(model, seed=0):
    values = {}
    for part in model.association.parts:
        values |= part.starts(model.shape)[0]
    theta = model.theta(model.margins.flat(model.shape.frequencies), values)
    return theta + np.random.default_rng(seed).uniform(-0.008, 0.008, model.size)


@pytest.mark.parametrize(("association", "f"), WITH_COVARIATES, ids=lambda v: getattr(v, "code", v))
def test_gradient_with_association_covariates(association, f):
    study, model = build(association, sample(f, 4, n=30))
    assert_gradient(model, near_a_start(model), study)


@pytest.mark.parametrize(
    "options",
    [
        {"link": "probit"},
        {"link": "cloglog", "offset": "z"},
        {"thresholds": "z"},
        {"margins": "adjacent", "thresholds": "z"},
        {"margins": "nominal", "reference": 1, "offset": "z"},
    ],
    ids=str,
)
def test_gradient_of_every_margin(options):
    study, model = build("N", sample(4, 3, n=30), **options)
    assert_gradient(model, near_a_start(model), study)


@pytest.mark.parametrize("mechanism", ["mcar", "mar", "mnar"])
def test_dropout_likelihood_sums_over_what_was_not_seen(mechanism):
    frame = sample(3, 4, n=25, missing=0)
    frame.loc[frame["t"] > frame["id"] % 5, "y"] = np.nan
    study, model = build(jc.Markov() + jc.Dropout(mechanism, covariates="x"), frame)
    values = TAU | {"0|1": 0.5, "1|2": 1.5, "x": 0.3, "dropout:Intercept": -1, "dropout:x": 0.5}
    previous, current = [0, 0.4, -0.3], [0, 0.8, -0.6]
    previous, current = (
        np.array(v) * used for v, used in [(previous, mechanism != "mcar"), (current, mechanism == "mnar")]
    )
    values |= {f"dropout:previous[{a}]": previous[a] for a in (1, 2)}
    values |= {f"dropout:current[{a}]": current[a] for a in (1, 2)}
    theta = np.linalg.solve(model.to_user, [values[name] for name in model.names])

    expected = 0
    for _, rows in frame.groupby("id"):
        x, y = rows["x"].to_numpy(), rows["y"].dropna().astype(int).tolist()
        total = 0
        for cell, p in np.ndenumerate(ordinal_m(margins(x, 3))):
            if list(cell[: len(y)]) == y:
                leave = stats.logistic.cdf(
                    -1 + 0.5 * x[:-1] + previous[list(cell[:-1])] + current[list(cell[1:])]
                )
                total += p * np.prod(1 - leave[: len(y) - 1]) * np.append(leave, 1)[len(y) - 1]
        expected += np.log(total)
    assert log_likelihood(model, theta, study)[0] == pytest.approx(expected, abs=1e-9)
    assert_gradient(model, theta, study)


SLOW_TO_FIT = {"M-function", "L3-odds", "LM-odds", "NL-odds", "NM-odds", "NLM-odds", "gaussian-slope"}


@pytest.mark.parametrize("name", [*(name for name in CASES if name not in SLOW_TO_FIT), "pairwise"])
def test_order_ids_and_expanded_weights_change_nothing(name):
    association, f, q = CASES[name][:3] if name in CASES else ("gaussian-ar1", 3, 3)
    frame = sample(f, q, n=60, missing=0.1).assign(w=lambda d: 1 + d["id"] % 3)
    copies = frame.loc[frame.index.repeat(frame["w"])]
    copies["id"] = [
        f"p{99 - i}-{c}" for i, c in zip(copies["id"], copies.groupby(level=0).cumcount(), strict=True)
    ]
    copies = copies.dropna().sample(frac=1, random_state=0)
    weighted = jc.fit("y ~ z", frame, cluster="id", unit="t", weights="w", association=association)
    expanded = jc.fit("y ~ z", copies, cluster="id", unit="t", association=association)
    assert expanded.llf == pytest.approx(weighted.llf, abs=1e-7)
    assert (expanded.nobs, expanded.n_clusters) == (weighted.nobs, weighted.n_clusters)
    known = weighted.bse.notna()
    assert expanded.params[known].to_numpy() == pytest.approx(
        weighted.params[known].to_numpy(), rel=1e-3, abs=1e-5
    )
    assert expanded.bse.to_numpy() == pytest.approx(weighted.bse.to_numpy(), rel=1e-3, nan_ok=True)


@pytest.mark.parametrize("seed", range(40))
def test_the_condition_of_b_is_necessary_and_sufficient(seed):
    rng = np.random.default_rng(seed)
    study, model = build("B", sample(2, 5, missing=0))
    xi, block = np.exp(rng.uniform(-2, 3, 2)), study.blocks[0].take(np.array([0]))
    edge = xi[1] / xi.sum() * (xi.sum() + 4) / (xi[1] + 4)
    for factor in (0.999, 1.001):
        p = rng.permutation(np.r_[factor, rng.uniform(0.6, 0.999, 4)]) * edge
        mu = np.stack([1 - p, p])
        (condition,) = model.kernel.conditions(mu[:, :, None], {"xi": xi[:, None, None]}, block)
        assert (condition.value.min() >= 0) == (brute.propensity(mu.T, xi).min() >= -1e-15) == (factor < 1)


@pytest.mark.parametrize("xi", [(0.01, 0.02), (3, 0.5), (400, 100), (1e7, 1e7)])
def test_b_stays_exact_in_large_clusters(xi):
    """At mu = E P it is the beta-binomial, whose far tails need the smallest quadrature weights."""
    q, events = 300, np.array([0, 1, 150, 300])
    study, model = build("B", sample(2, q, n=4, missing=0))
    block = replace(study.blocks[0], y=(np.arange(q)[:, None] < events).astype(np.int8))
    mu = np.broadcast_to((np.array(xi) / sum(xi))[:, None, None], (2, q, 4))
    logp = model.kernel.log_probability(
        mu, {"xi": np.array(xi, float)[:, None, None]}, block.evidence(2), block
    )
    rising = [np.r_[0, np.cumsum(np.log(x + np.arange(q)))] for x in (*xi, sum(xi))]
    assert logp == pytest.approx(rising[0][q - events] + rising[1][events] - rising[2][q], abs=1e-7)


def test_a_class_that_holds_all_of_a_level_but_no_clusters_is_invalid():
    study, model = build("L3", sample(3, 4))
    values = {"share": [5.6e-15, 1 + 7e-16], "kappa": [2e-15, 1, 4.4, 1]}
    state = model.at(model.theta(model.margins.flat(model.shape.frequencies), values), study.blocks[0])
    assert min(c.value.min() for c in state.conditions()) < -1e-14
    assert min(p[1:].min() for _, p in model.kernel.class_margins(state.mu, state.values).values()) >= 0


@pytest.mark.parametrize("xi", [(3, 1e30, 0.3), (1e-6, 1e25, 1e30), (1e30, 2, 1e-3), (1e20, 1e20, 1e20)])
def test_d_stays_exact_when_its_weights_are_far_apart(xi):
    study, model = build("D", sample(3, 2, missing=0))
    every = replace(study.blocks[0].take(np.zeros(9, int)), y=np.indices([3, 3]).reshape(2, -1))
    mu = np.array([[0.8, 0.2 - 1e-4, 1e-4]] * 2)
    values = {"xi": np.array(xi, float)[:, None, None]}
    found = model.kernel.log_probability(np.repeat(mu.T[:, :, None], 9, 2), values, every.evidence(3), every)
    assert np.exp(found) == pytest.approx(brute.propensity(mu, xi).ravel(), rel=1e-9)


@pytest.mark.parametrize(("association", "fixed"), [("N", ["nu = 1"]), ("L", ["share = 1", "kappa = 0"])])
def test_a_class_of_probability_zero_adds_nothing_to_a_large_cluster(association, fixed):
    frame = sample(2, 3000, n=4, missing=0)
    frame.loc[frame["id"] == 0, "y"] = 0
    plain = jc.fit("y ~ x", frame, cluster="id", association="I")
    assert jc.fit(
        "y ~ x", frame, cluster="id", association=association, constraints=fixed
    ).llf == pytest.approx(plain.llf)
