"""Against importance sampling, closed forms and simulation."""

import numpy as np
import pytest
from scipy import special, stats

import jointcat as jc
from jointcat.tables.bayes.bayes_table import table_prior
from jointcat.tables.bayes.priors import LogisticNormal, TablePrior

from support.bayes_table_oracle import from_prior, importance, worst_gap

M = 10**6


def cells(*counts):
    return dict(zip(("n11", "n10", "n01", "n00"), counts, strict=True))


@pytest.mark.parametrize(
    ("counts", "priors", "truncation"),
    [
        ((9, 0, 12, 29), range(1, 11), "conditional"),
        ((0, 10, 9, 31), range(3, 11), "joint"),
        ((3 * M, 0, 0, 5 * M), range(1, 11), "conditional"),
        ((0, 0, 2 * M, 3 * M), (1, 2, 3, 6), "conditional"),
    ],
)
def test_zero_cells_empty_margins_and_millions(counts, priors, truncation):
    for prior in priors:
        posterior = jc.bayes_table(cells(*counts), prior, truncation=truncation)
        points, weights, _ = importance(counts, prior, truncation)
        assert worst_gap(posterior, points, weights) < 0.008, prior


RARE, SURE, TWO_FIFTHS = (-16.5, -11.5), (11.5, 16.5), (-0.411, -0.4)


@pytest.mark.parametrize(
    ("counts", "prior", "boxes"),
    [((0, 4 * M, 0, 0), 4, (SURE, RARE)), ((2 * M, 3 * M, 0, 0), 8, (SURE, TWO_FIFTHS))],
)
def test_empty_margins_among_millions(counts, prior, boxes):
    posterior = jc.bayes_table(cells(*counts), prior)
    points, weights, log_total = from_prior(counts, prior, boxes)
    assert worst_gap(posterior, points, weights) < 0.008
    assert posterior.log_evidence - posterior.log_multinomial == pytest.approx(log_total, abs=0.01)


def test_without_events_a_light_tailed_prior_of_tau_is_its_posterior():
    # tau mu1 mu2 n stays near 0, so the likelihood is free of tau.
    tau, levels = jc.bayes_table(cells(0, 0, 0, 5 * M), 6).marginals["tau"], [0.025, 0.5, 0.975]
    np.testing.assert_allclose(tau.cdf(stats.expon.ppf(levels)), levels, atol=1e-4)


def test_a_table_without_events_leaves_tau_to_its_prior():
    # The margins are near 1e-6, so the bounds of tau are idle and the posterior factorises.
    posterior = jc.bayes_table(cells(0, 0, 0, 5 * M), 9, truncation="joint")
    levels = [0.025, 0.5, 0.975]
    expected = [stats.beta(1, 5 * M + 1).ppf(levels)] * 2 + [stats.lognorm(1, scale=np.e).ppf(levels)]
    np.testing.assert_allclose(posterior.quantile(levels), expected, rtol=1e-3)
    assert posterior.params["tau"] == pytest.approx(np.exp(1.5), rel=1e-3)


def test_infinite_moments_are_reported_as_such():
    posterior = jc.bayes_table(cells(0, 0, 0, 50), homogeneous=True)
    assert posterior.params["tau"] == np.inf
    assert {"infinite-moment", "empty-margin"} <= {notice.kind for notice in posterior.notices}
    assert np.isfinite([posterior.dic, *posterior.quantile().loc["tau"]]).all()


def logistic_normal(mu1, mu2, tau, lower, upper):
    law = stats.multivariate_normal([-1, 0], [[0.25, 0.28], [0.28, 0.49]])
    logits = special.logit(np.c_[mu1, mu2])
    return law.logpdf(logits) - np.log(mu1 * (1 - mu1) * mu2 * (1 - mu2) * (upper - lower))


def range_and_beta(mu1, mu2, tau, lower, upper):
    law = stats.weibull_min(2, scale=1.5)
    margins = stats.uniform(0.2, 0.1).logpdf(mu1) + stats.beta(3, 7).logpdf(mu2)
    return margins + law.logpdf(tau) - np.log(law.cdf(upper) - law.cdf(lower))


@pytest.mark.parametrize(
    ("prior", "log_prior"),
    [
        ({"mu": ((-1, 0), (0.5, 0.7), 0.8)}, logistic_normal),
        (
            {"mu1": (0.2, 0.3), "mu2": stats.beta(3, 7), "tau": stats.weibull_min(2, scale=1.5)},
            range_and_beta,
        ),
    ],
)
def test_informative_priors(prior, log_prior):
    stated = TablePrior(mu=LogisticNormal(*prior["mu"])) if "mu" in prior else TablePrior(**prior)
    posterior = jc.bayes_table(cells(6, 5, 9, 20), stated)
    points, weights, log_integral = importance((6, 5, 9, 20), log_prior=log_prior)
    assert worst_gap(posterior, points, weights) < 0.008
    constant = special.gammaln(41) - special.gammaln([7, 6, 10, 21]).sum()
    assert posterior.log_evidence == pytest.approx(log_integral + constant, abs=0.01)


@pytest.mark.parametrize(("prior", "truncation"), [(1, "conditional"), (5, "joint")])
def test_bayes_factor(prior, truncation):
    counts = (6, 5, 9, 20)
    log_integral = importance(counts, prior, truncation)[2]
    if truncation == "joint":
        mu1, mu2 = stats.qmc.Sobol(2, rng=0).random(4096).T
        lower = np.maximum(0, (mu1 + mu2 - 1) / (mu1 * mu2))
        log_integral -= np.log(np.mean(np.exp(-lower) - np.exp(-1 / np.maximum(mu1, mu2))))
    expected = np.exp(log_integral - special.betaln(12, 30) - special.betaln(16, 26))
    posterior = jc.bayes_table(cells(*counts), prior, truncation=truncation)
    assert posterior.bayes_factor == pytest.approx(expected, rel=3e-3)


def test_independence_gives_beta_margins():
    posterior = jc.bayes_table(cells(3, 0, 7, 20), tau=1)
    x = np.array([0.05, 0.2, 0.4])
    np.testing.assert_allclose(posterior.density("mu1", x), stats.beta(4, 28).pdf(x), rtol=1e-3)
    np.testing.assert_allclose(posterior.marginals["mu2"].cdf(x), stats.beta(11, 21).cdf(x), atol=2e-5)


@pytest.mark.parametrize("shared", ["tau", "mu"])
def test_strata_against_weighted_draws_from_the_prior(shared):
    counts = np.array([[4, 1, 0, 3], [2, 2, 1, 1]])
    u = stats.qmc.Sobol(6, rng=2).random_base2(17).T
    mu1, mu2 = (u[[0, 2]], u[[1, 3]]) if shared == "tau" else (u[[0, 0]], u[[1, 1]])
    lower, upper = np.maximum(0, (mu1 + mu2 - 1) / (mu1 * mu2)), 1 / np.maximum(mu1, mu2)
    if shared == "tau":
        tau = (lower.max(0) + u[4] * (upper.min(0) - lower.max(0)))[None]
        points = [mu1[0], mu2[0], mu1[1], mu2[1], np.log(tau[0])]
    else:
        tau = lower + u[4:] * (upper - lower)
        points = [mu1[0], mu2[0], *np.log(tau)]
    both = tau * mu1 * mu2
    table = np.stack([both, mu1 - both, mu2 - both, 1 - mu1 - mu2 + both], -1)
    logs = sum(stats.multinomial.logpmf(row, row.sum(), p) for row, p in zip(counts, table, strict=True))
    weights = special.softmax(logs)
    posterior = jc.bayes_table({"a": cells(*counts[0]), "b": cells(*counts[1])}, shared=shared)
    assert worst_gap(posterior, points, weights) < 0.008
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs) - np.log(len(logs)), abs=0.01)
    assert posterior.dic - posterior.p_d - 2 * posterior.log_multinomial == pytest.approx(
        -2 * weights @ logs, abs=0.02
    )


def test_draws_are_valid_tables_with_the_right_distribution():
    posterior = jc.bayes_table(cells(9, 0, 12, 29))
    draws = posterior.sample(1000, rng=1)
    assert (draws["tau"] * draws[["mu1", "mu2"]].max(axis=1) < 1).all()
    for name, marginal in posterior.marginals.items():
        assert stats.kstest(draws[name], marginal.cdf).pvalue > 0.01
    assert posterior.sample(3, rng=2).equals(posterior.sample(3, rng=2))


def test_prior_7_truncates_at_each_scale():
    rng = np.random.default_rng(0)
    mu, s, u = rng.random((3, 200_000)) * [[1], [100], [1]]
    with np.errstate(divide="ignore"):
        lower, upper = special.ndtr(np.log([np.maximum(0, 2 * mu - 1) / mu**2, 1 / mu]) / s)
    log_tau = s * special.ndtri(lower + u * (upper - lower))
    prior = table_prior(7, homogeneous=True)
    assert worst_gap(prior, [mu, log_tau], np.full(len(mu), 1 / len(mu))) < 0.004
    assert prior.prob_tau_above() == pytest.approx(np.mean(log_tau > 0), abs=0.004)


def test_a_shared_ratio_counts_its_parameters():
    # With many pairs p_d is the number of parameters, unless the points are too widely spread.
    counts = np.array([300, 100, 150, 450])
    strata = {"a": cells(*counts), "b": cells(*counts)}
    posterior = jc.bayes_table(strata, homogeneous=True, shared="tau")
    assert posterior.p_d == pytest.approx(3, abs=0.015)


@pytest.mark.parametrize(("counts", "prior"), [((14, 24, 20, 0), 1), ((0, 5, 4, 0), 5)])
def test_orders_of_integration_agree_where_the_mass_lies_on_a_bound(counts, prior):
    posterior = jc.bayes_table(cells(*counts), prior)
    np.testing.assert_allclose(posterior.params, posterior._solutions[0].means[0, :3], atol=2e-5)
