"""GEE against the textbook formulas, with one dense matrix per cluster."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, special, stats

import jointcat as jc

from support.gee_data import WORKING, synthetic

INVERSE = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda eta: 1 - np.exp(-np.exp(eta))}
MODELS = {
    "logit": (2, {}),
    "probit": (2, {"link": "probit"}),
    "cloglog": (2, {"link": "cloglog"}),
    "cumulative": (4, {}),
    "partial": (3, {"link": "cloglog", "thresholds": "g"}),
    "adjacent": (3, {"margins": "adjacent"}),
    "nominal": (3, {"margins": "nominal"}),
}


def probabilities(beta, rows, f, options):
    """(units, f)"""
    x, g, o = (rows[name].to_numpy()[:, None] for name in "xgo")
    inverse, k = INVERSE[options.get("link", "logit")], f - 1
    if f == 2:
        p = inverse(beta[0] + beta[1] * g + beta[2] * x + o)
        return np.hstack([1 - p, p])
    if options.get("margins") == "nominal":
        return special.softmax(np.hstack([0 * x, beta[:k] + beta[k : 2 * k] * g + beta[2 * k :] * x + o]), 1)
    eta = beta[:k] + (beta[k:-1] if "thresholds" in options else -beta[k]) * g - beta[-1] * x - o
    if options.get("margins") == "adjacent":
        return special.softmax(np.hstack([0 * x, -np.cumsum(eta, 1)]), 1)
    return np.diff(inverse(eta), axis=1, prepend=0, append=1)


def scores(mu, nominal, overall):
    """(m, f) the scores of the levels that a working correlation links."""
    if not nominal:
        rank = np.cumsum(mu) - mu / 2 - 0.5
        return rank[None] / np.sqrt(mu @ rank**2)
    start, end = np.sqrt(overall), np.sqrt(mu)
    angle = np.arccos(start @ end)
    rotation = linalg.expm((np.outer(end, start) - np.outer(start, end)) * angle / np.sin(angle))
    return (rotation @ linalg.null_space(start[None])).T / end


def correlation(fit, s, t):
    if fit.working == "unstructured":
        return fit.working_params[f"correlation[{s},{t}]"]
    return fit.working_params["correlation"] ** (t - s if fit.working == "ar1" else 1)


def between(fit, mu, nu, s, t, nominal, overall):
    """(f, f) the working covariance of two units' indicators."""
    f = len(mu)
    if fit.working == "independence":
        return np.zeros((f, f))
    if fit.working != "odds-ratio":
        return (
            correlation(fit, s, t)
            * (mu * scores(mu, nominal, overall)).T
            @ (nu * scores(nu, nominal, overall))
        )
    local = np.zeros((f, f))
    for a, b in zip(*np.triu_indices(f - 1), strict=True):
        name = f"local_odds_ratio[{a}|{a + 1},{b}|{b + 1}]" if nominal else fit.working_params.index[0]
        local[a + 1, b + 1] = local[b + 1, a + 1] = np.log(fit.working_params[name])
    table = np.exp(local.cumsum(0).cumsum(1))
    for _ in range(40):
        table *= (mu / table.sum(1))[:, None]
        table *= nu / table.sum(0)
    return table - np.outer(mu, nu)


def clusters(fit, data, f, options):
    """Each cluster's D, V, V under independence, y - mu, and linked residuals by visit."""
    beta, nominal = fit.params.to_numpy(), options.get("margins") == "nominal"
    overall = np.bincount(data["y"]) / len(data)
    every = probabilities(beta, data, f, options)
    moved = [
        probabilities(beta + h, data, f, options) - probabilities(beta - h, data, f, options)
        for h in 1e-5 * np.eye(len(beta))
    ]
    slopes = np.stack(moved, -1) / 2e-5
    for rows in data.groupby("id").indices.values():
        mu, t, y = every[rows], data["t"].to_numpy()[rows], data["y"].to_numpy()[rows]
        apart = linalg.block_diag(*(np.diag(m[1:]) - np.outer(m[1:], m[1:]) for m in mu))
        v = apart.copy().reshape(len(y), f - 1, len(y), f - 1)
        for j, k in combinations(range(len(y)), 2):
            v[j, :, k] = between(fit, mu[j], mu[k], t[j], t[k], nominal, overall)[1:, 1:]
            v[k, :, j] = v[j, :, k].T
        linked = {s: scores(m, nominal, overall)[:, a] for s, m, a in zip(t, mu, y, strict=True)}
        d = slopes[rows, 1:].reshape(-1, len(beta))
        yield d, v.reshape(apart.shape), apart, (np.eye(f)[y] - mu)[:, 1:].ravel(), linked


def check_correlations(fit, residuals):
    scale = np.mean([e**2 for cluster in residuals for e in cluster.values()])
    pairs = [(s, t, np.mean(c[s] * c[t]) / scale) for c in residuals for s, t in combinations(c, 2)]
    s, t, products = np.transpose(pairs)
    if fit.working == "exchangeable":
        expected = products.mean()
    elif fit.working == "ar1":
        expected = optimize.least_squares(
            lambda rho: rho ** (t - s) - products, 0.1, ftol=1e-15, xtol=1e-15
        ).x
    else:
        expected = pd.Series(products).groupby([s, t]).mean()
    assert_allclose(fit.working_params, expected, atol=1e-6)


def wishart_df(parts, contrasts):
    """Pustejovsky and Tipton's degrees of freedom of CR2, from the hat matrix of all the responses."""
    designs = [np.linalg.solve(np.linalg.cholesky(v), d) for d, v, *_ in parts]
    x, ends = np.vstack(designs), np.cumsum([len(d) for d in designs])[:-1]
    bread = np.linalg.inv(x.T @ x)
    rest = np.eye(len(x)) - x @ bread @ x.T
    scaled = np.linalg.solve(np.linalg.cholesky(contrasts @ bread @ contrasts.T), contrasts)
    p = np.array(
        [
            rest[:, own] @ np.linalg.inv(linalg.sqrtm(rest[np.ix_(own, own)]).real) @ d @ bread @ scaled.T
            for d, own in zip(designs, np.split(np.arange(len(x)), ends), strict=True)
        ]
    )
    omega = np.einsum("ias,jat->ijst", p, p)
    variance = np.einsum("ijst,ijts->", omega, omega) + (np.einsum("ijss->ij", omega) ** 2).sum()
    return len(contrasts) * (len(contrasts) + 1) / variance


@pytest.mark.parametrize(
    ("model", "working"),
    [
        *product(["logit", "cumulative", "nominal"], WORKING),
        *product(["probit", "adjacent"], ["ar1", "odds-ratio"]),
        *product(["cloglog", "partial"], ["exchangeable", "odds-ratio"]),
    ],
)
def test_the_root_and_every_covariance(model, working):
    f, options = MODELS[model]
    data = synthetic(f)
    fit = jc.gee("y ~ g + x", data, cluster="id", unit="t", offset="o", working=working, **options)
    assert fit.converged and not fit.notices
    parts = list(clusters(fit, data, f, options))
    bread = np.linalg.inv(sum(d.T @ np.linalg.solve(v, d) for d, v, *_ in parts))
    by_kind = {"robust": [], "mancl-derouen": [], "kauermann-carroll": [], "fay-graubard": []}
    for d, v, _, r, _ in parts:
        weights = np.linalg.solve(v, d).T
        rest = np.eye(len(r)) - d @ bread @ weights
        by_kind["robust"].append(weights @ r)
        by_kind["mancl-derouen"].append(weights @ np.linalg.solve(rest, r))
        by_kind["kauermann-carroll"].append(weights @ np.linalg.solve(linalg.sqrtm(rest).real, r))
        by_kind["fay-graubard"].append(
            weights @ r / np.sqrt(1 - np.minimum(0.75, np.diag(weights @ d @ bread)))
        )
    assert_allclose(bread @ np.sum(by_kind["robust"], 0), 0, atol=1e-7)
    expected = {kind: bread @ np.transpose(u) @ u @ bread for kind, u in by_kind.items()} | {"model": bread}
    for kind, covariance in expected.items():
        assert_allclose(fit.with_covariance(kind).cov_params(), covariance, atol=1e-7, err_msg=kind)

    independent = sum(d.T @ np.linalg.solve(apart, d) for d, _, apart, *_ in parts)
    mu = probabilities(fit.params.to_numpy(), data, f, options)
    quasi = np.log(mu[np.arange(len(data)), data["y"]]).sum()
    assert fit.qic == pytest.approx(-2 * quasi + 2 * np.trace(independent @ expected["robust"]), abs=1e-6)
    assert_allclose(fit.predict(), mu, atol=1e-12)
    df = [wishart_df(parts, row[None]) for row in np.eye(len(bread))]
    assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(fit.params / fit.bse), df), rtol=1e-4)
    if model == "nominal":
        rows = np.eye(len(bread))[[name.endswith(":x") for name in fit.params.index]]
        eta, value = wishart_df(parts, rows), rows @ fit.params
        hotelling = (
            value
            @ np.linalg.solve(rows @ fit.cov_params().to_numpy() @ rows.T, value)
            * (eta - 1)
            / (2 * eta)
        )
        assert fit.wald_tests()["p_value"][1] == pytest.approx(stats.f.sf(hotelling, 2, eta - 1), rel=1e-4)
    if working in ("exchangeable", "ar1", "unstructured"):
        check_correlations(fit, [part[-1] for part in parts])


@pytest.mark.parametrize("working", ["nested", "ar1"])
def test_groups_and_real_time(working):
    data = synthetic(2, n=80).assign(o=0, eye=lambda d: d["id"] % 2, id=lambda d: d["id"] // 2)
    data["day"] = data["t"] ** 2 + data["eye"] * data["t"] / 2
    fit = jc.gee("y ~ g + x", data, cluster="id", group="eye", time="day", working=working)
    assert fit.converged and not fit.notices
    p = probabilities(fit.params.to_numpy(), data, 2, {})[:, 1]
    spread, y = np.sqrt(p * (1 - p)), data["y"].to_numpy()
    residual, design = (y - p) / spread, np.c_[np.ones(len(y)), data[["g", "x"]]] * spread[:, None]
    together, same = (np.equal.outer(*[data[name].to_numpy()] * 2) for name in ("id", "eye"))
    gap = np.abs(np.subtract.outer(*[data["day"].to_numpy()] * 2))
    products, within = np.outer(residual, residual) / np.mean(residual**2), together & same & (gap > 0)
    if working == "nested":
        rho = [products[together & ~same].mean(), products[within].mean()]
        matrix = np.where(within, rho[1], rho[0] * (together & ~same)) + np.eye(len(y))
    else:
        rho = optimize.least_squares(lambda r: (r**gap - products)[within], 0.5, ftol=1e-15, xtol=1e-15).x
        matrix = rho**gap * (together & same)
    assert_allclose(fit.working_params, rho, atol=1e-6)
    weighted = np.linalg.solve(matrix, design)
    assert_allclose(residual @ weighted, 0, atol=1e-4)
    assert_allclose(fit.with_covariance("model").cov_params(), np.linalg.inv(design.T @ weighted), rtol=1e-5)
