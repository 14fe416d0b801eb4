"""Large clusters, simulated without the package, give back their parameters."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jointcat as jc

TRUE = {
    "N": {"nu": 0.6},
    "L": {"share": 0.35, "kappa": 0.2},
    "NL": {"nu": 0.7, "share": 0.35, "kappa": 0.2},
    "M": {"tau": 2.5},
    "gaussian": {"rho": 0.5},
    "odds-ratio": {"odds_ratio": 6.0},
}


def synthetic(code, n, q, seed):
    rng, true = np.random.default_rng(seed), TRUE[code]
    x = rng.uniform(-1, 1, (q, n))
    mu = special.expit(-1.6 + 0.4 * x)
    if "kappa" in true:
        mean = true["share"] + (1 - true["share"]) * true["kappa"]
        mu = mu * np.where(rng.random(n) < true["share"], 1, true["kappa"]) / mean
    u = rng.random((q, n))
    if "rho" in true:
        u = special.ndtr(
            np.sqrt(true["rho"]) * rng.normal(size=n) + np.sqrt(1 - true["rho"]) * special.ndtri(u)
        )
    y = u < mu
    for k in range(1, q) if code in ("M", "odds-ratio") else ():
        a, b = mu[k - 1], mu[k]
        if code == "M":
            both = true["tau"] * a * b
        else:
            psi = true["odds_ratio"]
            s = 1 + (psi - 1) * (a + b)
            both = (s - np.sqrt(s * s - 4 * psi * (psi - 1) * a * b)) / (2 * (psi - 1))
        y[k] = u[k] < np.where(y[k - 1], both / a, (b - both) / (1 - a))
    y &= rng.random(n) < true.get("nu", 1)
    unit, cluster = np.indices((q, n)).reshape(2, -1)
    return pd.DataFrame({"id": cluster, "t": unit, "x": x.ravel(), "y": y.ravel().astype(int)})


def fitted(code, n, q, seed=0):
    return jc.fit("y ~ x", synthetic(code, n, q, seed), cluster="id", unit="t", association=code)


def assert_recovered(fit, code):
    true = pd.Series({"Intercept": -1.6, "x": 0.4} | TRUE[code])
    assert fit.converged
    assert [notice.kind for notice in fit.notices] == ["few-degrees"] * (fit.n_clusters < 5)
    assert np.isfinite(fit.llf)
    assert ((fit.params - true).abs() < 3.5 * fit.bse).all()
    assert (fit.bse < 0.2 * true.abs()).all()


@pytest.mark.parametrize("code", TRUE)
def test_386_clusters_of_28(code):
    assert_recovered(fitted(code, 386, 28), code)


@pytest.mark.parametrize("code", ["N", "L", "NL", "M"])
def test_200_clusters_of_1000(code):
    assert_recovered(fitted(code, 200, 1000), code)


def test_the_largest_cluster_does_not_underflow():
    fit = fitted("M", 3, 10_000)
    assert fit.llf < -3 * 745
    assert_recovered(fit, "M")


@pytest.mark.parametrize("code", TRUE)
def test_the_true_structure_is_rarely_called_distorted(code):
    fits = [fitted(code, 150, 4, seed) for seed in range(20)]
    assert sum(notice.kind == "distorted-margins" for fit in fits for notice in fit.notices) <= 1


def test_starts_on_a_subsample_reach_the_optimum_of_all_the_data(monkeypatch):
    quick = fitted("L", 4000, 10)
    monkeypatch.setattr("jointcat.estimate.likelihood.pilot._LEAST_SAVING", np.inf)
    full = fitted("L", 4000, 10)
    assert quick.llf == pytest.approx(full.llf, abs=1e-7)
    assert quick.bse.to_numpy() == pytest.approx(full.bse.to_numpy(), rel=1e-4)
