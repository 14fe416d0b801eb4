"""The time and the memory of a run just below each size limit of the models."""

import argparse
import time
import warnings

import jointcat as jc
from benchmarks import studies
from benchmarks.analyses import graded
from benchmarks.timing import peak_memory


def fit(association, n, q, levels=2, sites=0, terms="x"):
    formula, data, _ = graded(n, q, levels, sites)
    return jc.fit(formula if sites else f"y ~ {terms}", data, association=association, **studies.VISITS)


CASES = {
    "50 levels": lambda: fit("gaussian", 2000, 2, 50),
    "10,000 units": lambda: fit("gaussian", 20, 10_000),
    "a factor of 997 levels": lambda: fit("gaussian", 10_000, 2, sites=997),
    "20 classes": lambda: fit("L20", 200, 8),
    "B": lambda: fit("B", 40, 990),
    "D": lambda: fit("D", 1100, 18, 4),
    "saturated": lambda: fit("saturated", 2000, 2, 21, terms="1"),
    "pairs": lambda: fit("gaussian-ar1", 2020, 100),
    "unstructured": lambda: fit("gaussian-unstructured", 386, 28),
    "profiles": lambda: fit("L-odds", 200, 20, terms="1").profile_probabilities(graded(1, 20, 2)[1]),
    "19,900 ratios": lambda: fit("gaussian", 30, 200).dependence_ratios(),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    names = parser.parse_args().only
    warnings.simplefilter("ignore", jc.JointcatWarning)
    print("| Just below the limit on | CPU seconds | Peak memory, MB |\n|---|--:|--:|")
    for name in names:
        began = time.process_time()
        peak, _ = peak_memory(CASES[name])
        print(f"| {name} | {time.process_time() - began:.0f} | {peak / 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main()
