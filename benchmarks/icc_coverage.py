"""Bias of `icc()` and coverage of its 95% interval, in two-arm studies with exchangeable normal scores."""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import jointcat as jc

STUDIES = {
    # The clusters, their mean size, periods, the levels' cumulative shares, and the scores' correlations.
    "20 clusters of 10 to 70": (20, 40, 1, [0.8], (0.0986, 0.0986)),
    "60 clusters of 5 to 35": (60, 20, 1, [0.8], (0.0986, 0.0986)),
    "10 clusters, 4 levels": (10, 30, 1, [0.2, 0.5, 0.8], (0.1, 0.1)),
    "30 clusters, risk 0.05": (30, 50, 1, [0.95], (0.15, 0.15)),
    "100 clusters, risk 0.02": (100, 30, 1, [0.98], (0.2, 0.2)),
    "30 clusters, 3 rare levels": (30, 50, 1, [0.9, 0.95, 0.98], (0.15, 0.15)),
    "24 in 4 periods, risk 0.05": (24, 80, 4, [0.95], (0.15, 0.1)),
    "100 pairs": (100, 2, 1, [0.7], (0.7, 0.7)),
    "24 clusters in 4 periods": (24, 60, 4, [0.7], (0.12, 0.08)),
}


def correlation(shares, rho):
    """That of the midranks, by Hoeffding's identity."""
    ends, cuts = np.r_[0, shares, 1], stats.norm.ppf(shares)
    steps = np.diff(ends[1:] + ends[:-1]) / 2
    both = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(np.stack(np.meshgrid(cuts, cuts), -1))
    apart = np.outer(shares, shares)
    return steps @ (both - apart) @ steps / (steps @ (np.minimum.outer(shares, shares) - apart) @ steps)


def main(replicates):
    warnings.simplefilter("ignore", jc.JointcatWarning)
    rng = np.random.default_rng(0)
    for name, (clusters, size, periods, shares, (same, other)) in STUDIES.items():
        found = []
        for _ in range(replicates):
            sizes = rng.integers(size // 4, 2 * size - size // 4 + 1, clusters) if size > 2 else size
            cluster = np.repeat(np.arange(clusters), sizes)
            period = np.arange(len(cluster)) % periods
            z = other**0.5 * rng.normal(size=clusters)[cluster] + (1 - same) ** 0.5 * rng.normal(
                size=len(cluster)
            )
            z += (same - other) ** 0.5 * rng.normal(size=(clusters, periods))[cluster, period]
            y = np.searchsorted(stats.norm.ppf(shares), z)
            data = pd.DataFrame({"id": cluster, "period": period, "arm": cluster % 2, "y": y})
            fit = jc.gee("y ~ arm", data, cluster="id", group="period" if periods > 1 else None)
            found.append(fit.icc()[["estimate", "lower", "upper"]].to_numpy())
        for (estimate, lower, upper), rho in zip(np.transpose(found, (1, 2, 0)), (same, other), strict=False):
            truth = correlation(shares, rho)
            covered = np.mean((lower <= truth) & (truth <= upper))
            print(f"{name:28} truth {truth:.3f}  mean {estimate.mean():.3f}  covered {covered:.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
