"""The time and the memory of a run just below each size limit. Each has a process to itself."""

import argparse
import os
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from scipy import stats

import jointcat as jc
from benchmarks import studies
from benchmarks.analyses import graded
from jointcat.cli import jointcat

rng = np.random.default_rng(0)


def fit(association, n, q, levels=2, sites=0, terms="x"):
    formula, data, _ = graded(n, q, levels, sites)
    return jc.fit(formula if sites else f"y ~ {terms}", data, association=association, **studies.VISITS)


def long(n, q, levels=2, strata=1):
    cluster, visit = np.divmod(np.arange(n * q), q)
    return pd.DataFrame(
        {"id": cluster, "visit": visit, "y": rng.integers(levels, size=n * q), "s": cluster % strata}
    )


def scattered(n, q, levels):
    """Each cluster has two of the q units."""
    first, gap = rng.integers(q, size=n).repeat(2), rng.integers(1, q, size=2 * n)
    return long(n, 2, levels).assign(visit=lambda d: (first + d["visit"] * gap) % q)


def ratios(data, **options):
    return jc.ratios(data, "y", **studies.VISITS, **options)


def bootstrap(n, q, replicates, order=2):
    return ratios(long(n, q), order=order, interval="bootstrap", replicates=replicates)


def shrink(n):
    expected = rng.exponential(2, n)
    return jc.shrink(rng.poisson(expected * rng.lognormal(size=n)), expected)


def square(levels):
    return jc.square(rng.poisson(1 + 5 * np.eye(levels)), levels=range(levels)).summary()


def matched(data):
    return jc.matched(data, "y", **studies.VISITS).summary()


def strata(k, prior=1, **options):
    counts = pd.DataFrame(
        rng.multinomial(100, [0.2, 0.15, 0.15, 0.5], k), columns=["n11", "n10", "n01", "n00"]
    )
    return jc.bayes_table(counts.to_dict("index"), prior, **options).summary()


def scores(people, columns):
    data = pd.DataFrame(rng.normal(size=(people, columns + 1))).add_prefix("x")
    return jc.paired_scores(data, ("x0", "x1"), common="+".join(data.columns[2:]))


def subsets(columns, free):
    model = scores(2000, columns)
    return model.select(search="all", keep=model.terms[1 + free :])


def command(data, name, line):
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as out, redirect_stdout(out):
        data.to_csv(f"{folder}/data.csv", index=False)
        jointcat([name, f"{folder}/data.csv", *line.split()], standalone_mode=False)


CASES = {
    "50 levels": lambda: fit("gaussian", 2000, 2, 50),
    "10,000 units": lambda: fit("gaussian", 20, 10_000),
    "a factor of 997 levels": lambda: fit("gaussian", 10_000, 2, sites=997),
    "20 classes": lambda: fit("L20", 200, 8),
    "B": lambda: fit("B", 40, 990),
    "B, largest clusters": lambda: fit("B", 2, 3999),
    "B with covariates": lambda: fit(jc.Propensity(xi="treated"), 40, 445),
    "D": lambda: fit("D", 1100, 18, 4),
    "saturated": lambda: fit("saturated", 2000, 2, 21, terms="1"),
    "pairs": lambda: fit("gaussian-ar1", 2020, 100),
    "unstructured": lambda: fit("gaussian-unstructured", 386, 28),
    "profiles": lambda: fit("L-odds", 200, 20, terms="1").profile_probabilities(graded(1, 20, 2)[1]),
    "19,900 ratios": lambda: fit("gaussian", 30, 200).dependence_ratios(),
    "rows of ratios and their work": lambda: ratios(scattered(50_000, 3162, 2)),
    "rows of order 19": lambda: ratios(long(20, 20), order=19, neighbours=True, baseline=True),
    "printed rows": lambda: command(long(20, 707), "ratios", "y --cluster id --unit visit --json"),
    "work above pairs": lambda: ratios(long(2070, 170), order=3),
    "strata of ratios": lambda: ratios(long(100_000, 10, strata=10_000), by="s"),
    "replicates": lambda: bootstrap(20, 2, 500_000),
    "rows by replicates": lambda: bootstrap(20, 316, 1000),
    "bootstrap of pairs": lambda: bootstrap(5000, 100, 10_000),
    "bootstrap above pairs": lambda: bootstrap(960, 48, 1000, order=3),
    "pooled pairs": lambda: jc.ratios(long(2450, 9, 50), "y", cluster="id", time="visit"),
    "heat map": lambda: ratios(long(20, 3162)).plot_heatmap().figure.canvas.draw(),
    "shrinkage": lambda: shrink(1_000_000),
    "two-way cells": lambda: jc.two_way(rng.poisson(2, (5000, 5000))).summary(),
    "square of 50": lambda: square(50),
    "square of 15": lambda: square(15),
    "sets by units": lambda: matched(scattered(20_000, 9_999, 50)),
    "2^53 profiles": lambda: matched(long(10_000, 53)),
    "50^9 profiles": lambda: matched(long(10_000, 9, 50)),
    "quasi-symmetry": lambda: matched(long(8, 18)),
    "counts": lambda: jc.bayes_table(n11=2 * 10**9, n10=10**9, n01=10**9, n00=6 * 10**9).summary(),
    "the command's strata": lambda: command(long(2500, 2, strata=50), "bayes-table", "y visit --strata s"),
    "separate strata": lambda: strata(2000),
    "separate strata, prior 7": lambda: strata(80, 7),
    "separate strata, SciPy": lambda: strata(180, jc.TablePrior(tau=stats.f(3, 3))),
    "shared tau": lambda: strata(100, shared="tau"),
    "shared margins": lambda: strata(10, shared="mu"),
    "one shared margin": lambda: strata(40, shared="mu", homogeneous=True),
    "shared margins, prior 7": lambda: strata(2, 7, shared="mu"),
    "shared margins, SciPy": lambda: strata(3, jc.TablePrior(tau=stats.f(3, 3)), shared="mu"),
    "200 columns": lambda: scores(150_000, 200).select().summary(),
    "2 million people": lambda: scores(2_000_000, 15).compare(folds=3).summary(),
    "subsets": lambda: subsets(15, 14),
    "subsets of 200 columns": lambda: subsets(200, 9),
    "searches": lambda: scores(2000, 13).compare(folds=11, search="all"),
}


def measured(name):
    warnings.simplefilter("ignore", jc.JointcatWarning)
    began = time.process_time()
    CASES[name]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.process_time() - began, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    names = parser.parse_args().only
    print("| Just below the limit on | CPU seconds | Peak memory, MB |\n|---|--:|--:|")
    for name in names:
        with ProcessPoolExecutor(1) as process:
            seconds, peak = process.submit(measured, name).result()
        print(f"| {name} | {seconds:.0f} | {peak / 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main()
