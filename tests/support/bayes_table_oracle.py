"""Posteriors of 2x2 tables by importance sampling of the cells, sharing no code with the quadrature."""

from functools import cache

import numpy as np
from scipy import special, stats


@cache
def proposal(counts, power):
    """Log-cells from a mixture of Dirichlets, log(likelihood / proposal density), and spare uniforms."""
    n = np.array(counts, float)
    u = stats.qmc.Sobol(7, rng=1, bits=52).random_base2(power).T
    # The prior alone decides how near 0 an empty cell lies, so several shapes are mixed there.
    mixed = [(0.01, 0.6), (0.01, 3), (0.1, 0.6), (0.6, 0.6), (0.6, 0.6), (0.6, 3), (3, 3), (10, 0.6)]
    extras = np.array([[first, rest, rest, rest] for first, rest in mixed])
    shapes = n + np.where(n == 0, extras, 0.6)
    alpha = shapes[(u[4] * len(shapes)).astype(int)].T
    alpha[0] += 1
    logs = np.log(special.gammaincinv(alpha, u[:4]))
    logs[0] += np.log(u[5]) / (alpha[0] - 1)
    logs -= special.logsumexp(logs, 0)
    scales = special.gammaln(shapes.sum(1)) - special.gammaln(shapes).sum(1)
    density = special.logsumexp(scales[:, None] + (shapes - 1 - n) @ logs, 0) - np.log(len(shapes))
    return logs, -density, u[6]


def tau_density(number, log_tau, lower, upper, conditional, spare):
    """The log-density of tau under a numbered prior."""
    tau = np.exp(log_tau)
    if number <= 2:
        return -np.log(upper - lower)
    if number <= 6:
        a = 0.01 if number <= 4 else 1
        density = a * np.log(a) - special.gammaln(a) + (a - 1) * log_tau - a * tau
        mass = special.gammainc(a, a * upper) - special.gammainc(a, a * lower)
    else:
        mean, sd, weight = (0, 100 * spare**4, 4 * spare**3) if number <= 8 else (1, 1, 1)
        density = stats.norm.logpdf(log_tau, mean, sd) - log_tau + np.log(weight)
        mass = special.ndtr((np.log(upper) - mean) / sd) - special.ndtr((np.log(lower) - mean) / sd)
    return density - conditional * np.log(mass)


def importance(counts, number=1, truncation="conditional", power=15, log_prior=None):
    """Points of (mu1, mu2, log tau), their weights, and the log of the integral of prior times likelihood."""
    logs, weights, spare = proposal(counts, power)
    p11, p10, p01, p00 = np.exp(logs)
    mu1, mu2, rest1, rest2 = p11 + p10, p11 + p01, p01 + p00, p10 + p00
    log_tau = logs[0] - np.log(mu1 * mu2)
    lower, upper = np.maximum(0, 1 - rest1 * rest2 / (mu1 * mu2)), 1 / np.maximum(mu1, mu2)
    with np.errstate(all="ignore"):
        if log_prior:
            prior = log_prior(mu1, mu2, np.exp(log_tau), lower, upper)
        else:
            prior = tau_density(number, log_tau, lower, upper, truncation == "conditional", spare)
            for mu, rest in ((mu1, rest1), (mu2, rest2)) if number % 2 == 0 else ():
                prior += stats.norm.logpdf(np.log(mu / rest), 0, 2.5**0.5) - np.log(mu * rest)
    weights = np.where(np.isfinite(prior), weights + prior - np.log(mu1 * mu2), -np.inf)
    return (mu1, mu2, log_tau), special.softmax(weights), special.logsumexp(weights) - power * np.log(2)


def worst_gap(posterior, points, weights):
    """The largest error in probability at the posterior's quantiles. The ratios' points are logarithms."""
    levels, gaps = np.array([0.025, 0.25, 0.5, 0.75, 0.975]), []
    for marginal, x in zip(posterior.marginals.values(), points, strict=True):
        cuts = marginal._invert(levels) if marginal._is_ratio else marginal.ppf(levels)
        gaps.append(np.abs((x <= cuts[:, None]) @ weights - levels).max())
    return max(gaps)


def from_prior(counts, number, boxes, power=17):
    """As `importance`, for an empty margin among millions, where the prior is the better proposal for tau.

    The logits of the margins are uniform in their `boxes`, and tau is a quantile of its truncated prior.
    """
    u = stats.qmc.Sobol(4, rng=1).random_base2(power).T
    logits = [low + (high - low) * place for (low, high), place in zip(boxes, u[:2], strict=True)]
    mu1, mu2 = special.expit(logits)
    weights = (stats.logistic() if number % 2 else stats.norm(0, 2.5**0.5)).logpdf(logits).sum(0)
    # The likelihood can peak at the upper bound, the more sharply the larger s is.
    share, s = 1 - u[2] ** 4, 100 * u[3] ** 2
    weights += np.log(4 * u[2] ** 3) + (number in (7, 8)) * np.log(2 * u[3])
    laws = [stats.gamma(0.01, scale=100), stats.expon(), stats.lognorm(s), stats.lognorm(1, scale=np.e)]
    law = laws[(number - 3) // 2]
    lower, upper = np.maximum(0, (mu1 + mu2 - 1) / (mu1 * mu2)), 1 / np.maximum(mu1, mu2)
    tau = np.clip(law.ppf(law.cdf(lower) * (1 - share) + law.cdf(upper) * share), lower, upper)
    both = tau * mu1 * mu2
    weights += counts @ np.log(np.maximum([both, mu1 - both, mu2 - both, 1 - mu1 - mu2 + both], 1e-300))
    log_total = special.logsumexp(weights) - power * np.log(2) + np.log(np.ptp(boxes, axis=1)).sum()
    return (mu1, mu2, np.log(np.maximum(tau, 1e-300))), special.softmax(weights), log_total
