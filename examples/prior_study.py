"""How the prior moves the posterior median of a 2x2 table: a simulation study on synthetic data.

The design is that of section 4.3.2.2 of North's thesis: 18 scenarios, 100 data sets of each and six priors.

    python examples/prior_study.py [--data-sets 100] [--jobs -1] [--truncation joint] [--out study.csv]
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import jointcat as jc

PRIORS = (1, 2, 5, 6, 9, 10)
SCENARIOS = list(product([(0.2, 0.2), (0.4, 0.4), (0.2, 0.4)], [1, 2], [50, 100, 200]))


def one_data_set(truth: dict[str, float], n: int, truncation: str, rng: np.random.Generator) -> pd.DataFrame:
    """Draw one table, and analyse it under every prior."""
    mu1, mu2, tau = truth.values()
    both = tau * mu1 * mu2
    cells = rng.multinomial(n, [both, mu1 - both, mu2 - both, 1 - mu1 - mu2 + both])
    table = dict(zip(("n11", "n10", "n01", "n00"), cells, strict=True))
    rows = []
    for prior in PRIORS:
        for name, marginal in jc.bayes_table(table, prior, truncation=truncation).marginals.items():
            lower, median, upper = marginal.ppf([0.025, 0.5, 0.975])
            rows.append((name, prior, median, median - truth[name], lower <= truth[name] <= upper))
    return pd.DataFrame(rows, columns=["parameter", "prior", "median", "bias", "coverage"])


def study(data_sets: int = 100, jobs: int = -1, truncation: str = "joint", seed: int = 1) -> pd.DataFrame:
    """The mean posterior median, its bias and Monte Carlo error, and the coverage of 95% intervals."""
    rng, results = np.random.default_rng(seed), {}
    for i, ((mu1, mu2), tau, n) in enumerate(SCENARIOS, 1):
        task = partial(one_data_set, {"mu1": mu1, "mu2": mu2, "tau": tau}, n, truncation)
        runs = jc.replicate(task, data_sets, rng=rng, n_jobs=jobs, description=f"Scenario {i} of 18")
        groups = pd.concat(runs.values).groupby(["parameter", "prior"])
        results[mu1, mu2, tau, n] = groups.mean().assign(
            mc_error=groups["median"].sem(), failed=runs.n_failed
        )
    return pd.concat(results, names=["mu1", "mu2", "tau", "n"])


def main() -> None:
    """Run the study and print its tables."""
    parser = argparse.ArgumentParser(description="The effect of the prior in 2x2 tables, on synthetic data.")
    parser.add_argument("--data-sets", type=int, default=100, help="data sets in each scenario")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; -1 uses every core")
    parser.add_argument(
        "--truncation", choices=["joint", "conditional"], default="joint", help="the thesis: joint"
    )
    parser.add_argument("--out", help="a CSV file for all the results")
    options = parser.parse_args()
    results = study(options.data_sets, options.jobs, options.truncation)
    for column, title in (("median", "Mean posterior median"), ("bias", "Bias"), ("coverage", "Coverage")):
        print(
            f"\n{title}, by prior (synthetic data)\n{results[column].unstack('prior').round(4).to_string()}"
        )
    if options.out:
        results.to_csv(options.out)


if __name__ == "__main__":
    main()
