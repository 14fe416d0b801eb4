"""Each structure's whole table of profiles, built the slow way: from its dependence ratios, cell by cell."""

from itertools import combinations, product

import numpy as np
from scipy import optimize, special, stats


def from_ratios(mu, ratio):
    """The table for margins (q, f), where ratio({unit: level}) is the dependence ratio of those levels."""
    q, f = mu.shape
    table = np.zeros([f] * q)
    for cell in np.ndindex(table.shape):
        lowest = [k for k in range(q) if cell[k] == 0]
        for size in range(len(lowest) + 1):
            for extra in combinations(lowest, size):
                for levels in product(range(1, f), repeat=size):
                    event = {k: a for k, a in enumerate(cell) if a} | dict(zip(extra, levels, strict=True))
                    moment = np.prod([mu[k, a] for k, a in event.items()])
                    table[cell] += (-1) ** size * moment * (ratio(event) if len(event) > 1 else 1)
    return table


def independent(mu):
    return from_ratios(mu, lambda event: 1)


def necessary(mu, nu, inner=independent):
    table = nu * inner(mu)
    table.flat[0] += 1 - nu
    return table


def marginal_necessary(mu, nu):
    return from_ratios(mu, lambda event: nu ** (1 - len(event)))


def latent(mu, w, kappa):
    """kappa is (classes, f), its first column unused."""
    w, kappa = np.array(w), np.array(kappa)
    return from_ratios(
        mu, lambda e: w @ kappa[:, list(e.values())].prod(1) / (w @ kappa)[list(e.values())].prod()
    )


def propensity(mu, xi):
    xi = np.array(xi)

    def ratio(event):
        counts = np.bincount(list(event.values()), minlength=len(xi))
        return (
            special.poch(xi, counts).prod()
            / special.poch(xi.sum(), len(event))
            / ((xi / xi.sum()) ** counts).prod()
        )

    return from_ratios(mu, ratio)


def chain(mu, window, order=1):
    """window(k, margins) is the table of the order + 1 units from k."""
    q, f = mu.shape
    tables = [window(k, mu[k : k + order + 1]) for k in range(q - order)]
    table = np.ones([f] * q)
    for cell in np.ndindex(table.shape):
        for k, part in enumerate(tables):
            table[cell] *= part[cell[k : k + order + 1]] / (part.sum(-1)[cell[k : k + order]] if k else 1)
    return table


def markov(mu, tau):
    """tau(k, a, b) is the ratio of level a at unit k and level b at the next."""
    return chain(mu, lambda k, pair: from_ratios(pair, lambda e: tau(k, e[0], e[1])))


def markov2(mu, near, apart, three):
    ratios = {(0, 1): near, (1, 2): near, (0, 2): apart, (0, 1, 2): three}
    return chain(mu, lambda k, triple: from_ratios(triple, lambda e: ratios[tuple(sorted(e))]), order=2)


def latent_chains(mu, w, kappa, inner):
    table = 0
    for weight, own in zip(w, np.array(kappa), strict=True):
        p = mu * own / (np.array(w) @ kappa)
        p[:, 0] = 1 - p[:, 1:].sum(1)
        table = table + weight * inner(p)
    return table


def plackett(mu, odds_ratio):
    def both_below(u, v):
        if min(u, v) == 0 or max(u, v) > 1 - 1e-12:
            return min(u, v)
        gap = lambda c: c * (1 - u - v + c) - odds_ratio * (u - c) * (v - c)  # noqa: E731
        return optimize.brentq(gap, max(0, u + v - 1), min(u, v), xtol=1e-15)

    def window(k, pair):
        u, v = (np.r_[0, np.cumsum(margin)] for margin in pair)
        return np.diff(np.diff([[both_below(a, b) for b in v] for a in u], axis=0), axis=1)

    return chain(mu, window)


def gaussian(mu, rho):
    q, f = mu.shape
    cuts = np.column_stack(
        [np.full(q, -np.inf), stats.norm.ppf(np.cumsum(mu, 1)[:, :-1]), np.full(q, np.inf)]
    )
    nodes, weights = special.roots_hermitenorm(150)
    given = np.diff(stats.norm.cdf((cuts - np.sqrt(rho) * nodes[:, None, None]) / np.sqrt(1 - rho)))
    cells = [weights @ given[:, range(q), cell].prod(1) for cell in np.ndindex(*[f] * q)]
    return np.reshape(cells, [f] * q) / weights.sum()


def with_odds_ratios(rows, columns, psi):
    """The table with these margins and odds ratios, by proportional fitting."""
    table = np.array(psi, float)
    for _ in range(100_000):
        table *= (rows / table.sum(1))[:, None]
        table *= columns / table.sum(0)
        if np.abs(table.sum(1) / rows - 1).max() < 1e-14:
            return table
    raise AssertionError("Proportional fitting did not settle.")


def odds_chain(mu, psi, powers=None):
    """psi is (f - 1, f - 1), and step k raises it to powers[k]."""
    psi = np.pad(np.array(psi, float), (1, 0), constant_values=1)
    return chain(mu, lambda k, pair: with_odds_ratios(*pair, psi ** (1 if powers is None else powers[k])))


def odds_classes(mu, w, odds, inner=independent):
    """odds is (classes - 1, f - 1)."""
    w, psi = np.array(w), np.pad(np.array(odds, float), (1, 0), constant_values=1)
    joint = np.stack([with_odds_ratios(w, own, psi) for own in mu], axis=1)
    return sum(share * inner(own / share) for share, own in zip(w, joint, strict=True))


def normal_cuts(mu):
    return np.pad(
        stats.norm.ppf(np.cumsum(mu, 1)[:, :-1]), ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf)
    )


def normal_factors(mu, loadings, nodes=40):
    """Scores are loadings (q, d) times d standard normal factors, plus noise that brings their variance to 1."""
    (q, f), d = mu.shape, loadings.shape[1]
    x, w = special.roots_hermitenorm(nodes)
    index = np.indices([nodes] * d).reshape(d, -1)
    centre, noise = loadings @ x[index], np.sqrt(1 - (loadings**2).sum(1))
    given = np.diff(
        special.ndtr((normal_cuts(mu)[..., None] - centre[:, None]) / noise[:, None, None]), axis=1
    )
    table = (w / w.sum())[index].prod(0)
    for own in given[:-1]:
        table = table[..., None, :] * own
    return (table @ given[-1].T).reshape([f] * q)


def random_line(mu, times, sd_intercept, sd_slope, correlation):
    root = np.array([[sd_intercept, 0], [sd_slope * correlation, sd_slope * np.sqrt(1 - correlation**2)]])
    loadings = np.column_stack([np.ones(len(times)), times]) @ root
    return normal_factors(mu, loadings / np.sqrt(1 + (loadings**2).sum(1, keepdims=True)), nodes=60)


def normal_box(mu, y, correlation):
    """The probability of one profile, by SciPy's multivariate normal integral."""
    lower, upper = (normal_cuts(mu)[np.arange(len(y)), np.add(y, side)] for side in (0, 1))
    normal = stats.multivariate_normal(cov=correlation, seed=0, abseps=2e-6, releps=1e-5)
    return normal.cdf(upper, lower_limit=lower)
