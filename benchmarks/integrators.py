"""The Gaussian kernels' own rules against the mixed models' integrator, at equal accuracy."""

import numpy as np
from scipy import sparse

from benchmarks.timing import timed
from jointcat.model.kernels.conditional import BY_INPUTS, responses
from jointcat.model.kernels.nested import nested_box
from jointcat.model.kernels.normal import FAR, exchangeable_box
from jointcat.model.kernels.quadrature import Level, integrate
from jointcat.model.kernels.two_factor import two_factor_box

UNITS, CLUSTERS = 12, 1000
ORDERS = (3, 5, 7, 9, 13, 17, 25, 35, 51, 75)


def general(low, high, factors, order):
    """Each factor is its groups' size and its loadings (d, units), against noise of variance 1."""
    low, high = low.T.ravel(), high.T.ravel()
    y, rows = 1 * (low > -FAR) + (high >= FAR), np.arange(len(low))
    respond = responses("cumulative", "probit", y, 2, np.stack([np.where(y, low, high), high - low]), None)
    levels = []
    for (size, loads), inner in zip(factors, [*(size for size, _ in factors[1:]), 1], strict=True):
        total = sparse.kron(sparse.eye_array(len(rows) // size), np.ones((1, size // inner)), "csr")
        moves = -np.tile(loads.T, (CLUSTERS, 1))[None]
        levels.append(Level(rows // size, total, moves, order, np.zeros((len(loads), total.shape[0]))))
    return integrate(levels, respond, np.zeros((1, len(rows), 1)), BY_INPUTS).logp[:, 0]


def designs(sd):
    ones, spread = np.full((1, UNITS), sd), np.sqrt(1 + sd**2)
    rho, nested = np.full(CLUSTERS, sd**2 / (1 + sd**2)), np.sqrt(1 + 2 * sd**2)
    present, linked = np.ones((UNITS, CLUSTERS), bool), np.arange(1, UNITS)[:, None] % 6 > np.zeros(CLUSTERS)
    line = np.stack([ones[0], sd * np.linspace(-0.8, 0.8, UNITS)])

    def scaled(limits, by):
        return np.where(np.abs(limits) < FAR, limits / by, limits)

    def two_levels(*limits):
        share = sd**2 / nested**2
        return nested_box(*(scaled(own, nested) for own in limits), present, linked, share, 2 * share)

    yield (
        "gaussian",
        [(UNITS, ones)],
        1e-9,
        lambda *box: exchangeable_box(*(scaled(x, spread) for x in box), rho),
    )
    yield "gaussian-nested", [(UNITS, ones), (6, ones)], 1e-7, two_levels
    yield (
        "gaussian-slope",
        [(UNITS, line)],
        1e-6,
        lambda *box: two_factor_box(*box, line[..., None] * present),
    )


def main():
    rng = np.random.default_rng(0)
    for sd in (1.0, 3.0):
        for code, factors, error, own in designs(sd):
            score = rng.normal(size=(UNITS, CLUSTERS))
            for size, loads in factors:
                effects = rng.normal(size=(len(loads), UNITS // size, CLUSTERS)).repeat(size, 1)
                score += (loads[..., None] * effects).sum(0)
            cuts = np.array([-FAR, -0.5 * sd, sd, FAR])
            low, high = (cuts[np.digitize(score, cuts[1:-1]) + end] for end in (0, 1))
            ours, box = timed(lambda own=own, low=low, high=high: own(low, high))
            for order in ORDERS:
                seconds, logp = timed(lambda a=(low, high, factors, order): general(*a))
                if (gap := np.abs(logp - box.logp).mean()) < error or seconds > 3:
                    break
            print(
                f"{code}, sd {sd:g}: {seconds / ours:.1f} times as long, at {order} nodes and an error of {gap:.0e}"
            )


if __name__ == "__main__":
    main()
