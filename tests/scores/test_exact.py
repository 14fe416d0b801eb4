"""The paired-score posterior against dense matrices and general-purpose integration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import jointcat as jc
from jointcat.estimate.bayes.quadrature import lattice

ALPHA, BETA, KAPPA = 3.0, 2.0, 0.7
MEAN = np.array([0.5, 1.0, -0.3])
V = np.array([[2, 0.3, 0], [0.3, 1, -0.2], [0, -0.2, 0.5]])


def people(n, rho=0.6, seed=1):
    rng = np.random.default_rng(seed)
    x, own = rng.normal(size=(2, n))
    e = rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n)
    return pd.DataFrame({"x": x, "own": own, "left": 1 + x + own + e[:, 0], "right": 1 + x + e[:, 1]})


class Dense:
    """The model written out in full, with the rows of missing scores removed."""

    def __init__(self, frame, v):
        n, y = len(frame), np.r_[frame.left, frame.right]
        seen = ~np.isnan(y)
        self.x = np.column_stack([np.ones(2 * n), np.tile(frame.x, 2), np.r_[frame.own, np.zeros(n)]])[seen]
        self.y, self.partner = y[seen], np.kron([[0, 1], [1, 0]], np.eye(n))[np.ix_(seen, seen)]
        named = {"default": seen.sum() * np.linalg.inv(self.x.T @ self.x), "identity": np.eye(3)}
        self.v = (named[v] if isinstance(v, str) else v) / KAPPA
        self.df = ALPHA + seen.sum()
        self.rho, weight = np.polynomial.legendre.leggauss(120)
        mass = weight / 2 * [self.density(rho) for rho in self.rho]
        self.marginal, self.weight = mass.sum(), mass / mass.sum()
        self.means, self.scales, self.squares = map(np.array, zip(*map(self.given, self.rho), strict=True))

    def errors(self, rho):
        return np.eye(len(self.y)) + rho * self.partner

    def density(self, rho):
        shape = BETA / ALPHA * (self.errors(rho) + self.x @ self.v @ self.x.T)
        return stats.multivariate_t.pdf(self.y, self.x @ MEAN, shape, df=ALPHA)

    def given(self, rho):
        inverse, r = np.linalg.inv(self.errors(rho) + self.x @ self.v @ self.x.T), self.y - self.x @ MEAN
        gain, squares = self.v @ self.x.T @ inverse, BETA + r @ inverse @ r
        return MEAN + gain @ r, squares / self.df * (self.v - gain @ self.x @ self.v), squares

    def cdf(self, row, at, noise=0):
        scale = np.sqrt(self.scales @ row @ row + noise * self.squares / self.df)
        return self.weight @ stats.t.cdf(at, self.df, self.means @ row, scale)


@pytest.fixture(scope="module", params=[("identity", False), ("default", True), (V, True)])
def pair(request):
    v, gaps = request.param
    frame = people(12)
    if gaps:
        frame.loc[[0, 1], "left"] = frame.loc[[1, 2, 3], "right"] = np.nan
    prior = {"kappa": KAPPA, "prior_mean": MEAN, "V": v, "sigma2_prior": (ALPHA, BETA)}
    return jc.paired_scores(frame, common="x", specific={"left": "own"}, **prior), Dense(frame, v)


def test_marginal_likelihood_is_the_dense_multivariate_t(pair):
    model, dense = pair
    shared_factor = ALPHA / 2 * np.log(BETA) - special.gammaln(ALPHA / 2)
    assert model.log_marginal + shared_factor == pytest.approx(np.log(dense.marginal), abs=1e-9)


def test_moments(pair):
    model, dense = pair
    w, sigma2 = dense.weight, stats.invgamma(dense.df / 2, scale=dense.squares / 2)
    mean = np.r_[w @ dense.means, w @ sigma2.mean(), w @ dense.rho]
    covariance = np.tensordot(w, dense.scales, 1) * dense.df / (dense.df - 2)
    covariance += np.cov(dense.means.T, aweights=w, ddof=0)
    second = np.array([w @ (sigma2.var() + sigma2.mean() ** 2), w @ dense.rho**2])
    assert_allclose(model.params, mean, rtol=1e-8)
    assert_allclose(model.cov_params(), covariance, rtol=1e-7)
    assert_allclose(model.sd, np.sqrt(np.r_[np.diag(covariance), second - mean[3:] ** 2]), rtol=1e-7)


def test_intervals_hold_their_mass(pair):
    model, dense = pair
    for level, (_, ends) in zip((0.05, 0.95), model.conf_int(0.1).items(), strict=True):
        found = [dense.cdf(row, at) for row, at in zip(np.eye(3), ends[:3], strict=True)]
        found.append(dense.weight @ stats.invgamma.cdf(ends["sigma2"], dense.df / 2, scale=dense.squares / 2))
        below = integrate.quad(dense.density, -1, ends["rho"], epsabs=0, epsrel=1e-9)[0]
        assert_allclose([*found, below / 2 / dense.marginal], level, atol=1e-8)


@pytest.mark.parametrize(("interval", "noise"), [("mean", 0), ("prediction", 1)])
def test_predictions(pair, interval, noise):
    model, dense = pair
    found = model.predict(pd.DataFrame({"x": [2.0], "own": [-1.0]}), interval=interval).iloc[0]
    for side, row in {"left": np.array([1, 2, -1]), "right": np.array([1, 2, 0])}.items():
        assert found[side] == pytest.approx(dense.weight @ dense.means @ row)
        levels = [dense.cdf(row, found[side + end], noise) for end in ("_lower", "_upper")]
        assert_allclose(levels, [0.025, 0.975], atol=1e-8)


def test_bic_is_at_the_maximum_of_the_dense_likelihood(pair):
    model, dense = pair

    def loss(p):
        covariance = np.exp(p[3]) * dense.errors(np.tanh(p[4]))
        return -stats.multivariate_normal.logpdf(dense.y, dense.x @ p[:3], covariance)

    least = optimize.minimize(loss, [1, 1, 1, 0, 0.5]).fun
    assert model.bic == pytest.approx(2 * least + 5 * np.log(model.n_people), abs=1e-6)


def test_draws_follow_the_posterior(pair):
    model, _ = pair
    draws = model.sample(20_000, rng=1)
    assert ((draws.mean() - model.params).abs() < 4 * model.sd / np.sqrt(len(draws))).all()
    assert_allclose((draws < model.conf_int(0.2)["lower"]).mean(), 0.1, atol=0.008)


def test_reduced_model_is_the_dense_multivariate_t():
    frame = people(12)
    both = jc.paired_scores(
        frame, common="x", specific={"left": "own"}, kappa=KAPPA, sigma2_prior=(ALPHA, BETA)
    )
    model = both.reduced("mean", prior_mean=MEAN, V=V)
    x, y = np.column_stack([np.ones(12), frame.x, frame.own]), (frame.left + frame.right) / 2
    shape = BETA / ALPHA * (np.eye(12) + x @ V @ x.T / KAPPA)
    expected = stats.multivariate_t.logpdf(y, x @ MEAN, shape, df=ALPHA)
    assert model.log_marginal + ALPHA / 2 * np.log(BETA) - special.gammaln(ALPHA / 2) == pytest.approx(
        expected
    )
    half = model.sd[:3] * np.sqrt(13 / 15) * stats.t.ppf(0.975, 15)
    assert_allclose(model.conf_int()["upper"][:3], model.params[:3] + half)
    variance = np.linalg.lstsq(x, y)[1][0] / 12
    assert model.bic == pytest.approx(12 * (np.log(2 * np.pi * variance) + 1) + 4 * np.log(12))


@pytest.mark.parametrize("rho", [-0.9999, 0, 0.999999])
def test_a_narrow_peak_is_found(rho):
    n = 20_000
    model = jc.paired_scores(people(n, rho), common="x", specific={"left": "own"}, kappa=1e-3)
    assert abs(model.rho - rho) < 4 * model.sd["rho"]
    assert model.sd["rho"] == pytest.approx((1 - model.rho**2) / np.sqrt(n), rel=0.01)


def test_the_lattice_keeps_two_narrow_peaks():
    def log_density(z):
        return np.logaddexp(stats.norm.logpdf(z, -1.2345, 0.002), stats.norm.logpdf(z, 2.777, 0.002))

    _, values, step = lattice(log_density, 0.5 / 0.002**2)
    assert np.exp(values).sum() * step == pytest.approx(2)


def test_units_and_origin_do_not_matter_by_default():
    frame, earlier = people(60), people(60, seed=2)

    def fit(shift, factor):
        now, then = (d.assign(x=shift + factor * d.x) for d in (frame, earlier))
        return jc.paired_scores(now, common="x", specific={"left": "own"}, baseline=then)

    plain = fit(0, 1)
    for shift, factor in [(1e7, 1), (0, 1e-9), (0, 1e9)]:
        moved = fit(shift, factor)
        assert moved.log_marginal == pytest.approx(plain.log_marginal, abs=1e-6)
        assert_allclose(moved.conf_int().loc["x"] * factor, plain.conf_int().loc["x"], rtol=1e-6)
        assert_allclose(moved.predict(), plain.predict(), atol=1e-6)
