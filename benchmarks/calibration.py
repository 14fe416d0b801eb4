"""How often default 95% intervals cover the truth, when the association is right and when it is not."""

import argparse
import time
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd

import jointcat as jc
from benchmarks.studies import EFFECT, TRUTHS, imputed

FLOOR, LARGE = 0.925, 200
SIZES, USUAL = (12, 50, LARGE), ("gaussian", "odds-ratio", "gee")
DROPOUT = jc.Dropout("mar", covariates="treated")
# Each truth's sizes, its methods, the size at which `analyze` runs, and the method whose model is true.
GRID = {
    "Gaussian": (SIZES, USUAL, LARGE, "gaussian"),
    "Odds-ratio chain": (SIZES, ("odds-ratio",), None, "odds-ratio"),
    "Random trends": (SIZES, USUAL, LARGE, None),
    "Eyes within visits": (SIZES, USUAL, LARGE, None),
    "Serial correlation": (SIZES, USUAL, LARGE, None),
    "Clusters of 2 to 40": (SIZES, USUAL, 50, None),
    "One cluster in ten exposed": (SIZES[1:], USUAL, LARGE, None),
    "Stepped wedge": (SIZES, USUAL, 50, None),
    "Nominal, strong covariate": (SIZES[1:], ("M-odds-symmetric", "gee"), LARGE, None),
    "Gaussian, MAR dropout": (SIZES, ("gaussian",), LARGE, None),
    "Odds-ratio chain, MAR dropout": (SIZES, ("odds-ratio", "weighted gee"), None, None),
    "L-odds": ((LARGE,), ("L-odds",), None, None),
    "M-odds": ((LARGE,), ("M-odds-symmetric",), None, None),
    "LM-odds": ((LARGE,), ("LM-odds",), None, None),
    "gaussian-nested": ((LARGE,), ("gaussian-nested",), None, None),
    "gaussian-slope": ((LARGE,), ("gaussian-slope",), None, None),
    "Informative survey": ((LARGE,), ("gaussian", "gee"), None, None),
    "Imputed exposure": ((LARGE,), ("pooled gee",), None, None),
    "Clusters of 28": ((50,), ("L", "B", "L-odds"), None, None),
}


def fitted(method, truth, data, rng):
    formula, options = truth.formula, truth.options
    if method == "analyze":
        return jc.analyze(formula, data, **options).best
    if method == "pooled gee":
        return jc.pool([jc.gee(formula, imputed(data, rng), **options) for _ in range(5)])
    if method.endswith("gee"):
        return jc.gee(formula, data, dropout=DROPOUT if method == "weighted gee" else None, **options)
    return jc.fit(formula, data, association=method, **options)


def one_study(name, size, methods, rng):
    """Each method's results on one data set. A fit that is refused, or has no interval, gives none."""
    truth, results = TRUTHS[name], defaultdict(dict)
    data = truth.draw(size, rng)
    for method in methods:
        try:
            fit = fitted(method, truth, data, rng)
        except jc.JointcatError:
            continue
        lower, upper = fit.conf_int().loc[truth.term]
        if np.isfinite(upper - lower):
            results[method]["covered"] = lower <= EFFECT <= upper
        if size == LARGE and method == GRID[name][3]:
            own, check = (
                fit.with_covariance("model").conf_int().loc[truth.term],
                fit.check(replicates=0, rng=rng),
            )
            results[method]["width"] = (upper - lower) / (own["upper"] - own["lower"])
            results[method]["association"] = check.tests["p_value"].get("association", 1) < 0.05
            for row in check.regression.itertuples():
                results[method][f"{row.test} of {row.term}"] = row.p_value < 0.05
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", nargs="+", choices=list(GRID), default=list(GRID))
    parser.add_argument("--part", choices=["fits", "analyze", "checks"], help="by default all")
    args, began = parser.parse_args(), time.perf_counter()
    warnings.simplefilter("ignore", jc.JointcatWarning)
    large, true_models = [], []
    print("| Truth | Method | Coverage, %, by clusters (studies without an interval) |\n|---|---|---|")
    for seed, (name, (sizes, methods, headline, true)) in enumerate(GRID.items()):
        cells = defaultdict(list)
        for size in sizes if name in args.only else ():
            analyses = ["analyze"] * (size == headline)
            parts = {"fits": methods, "analyze": analyses, "checks": [true] * bool(true and size == LARGE)}
            chosen = parts.get(args.part, [*methods, *analyses])
            if not chosen:
                continue
            task = partial(one_study, name, size, chosen)
            studies = jc.replicate(task, args.replicates, rng=1000 * seed + size, n_jobs=args.jobs).values
            for method in chosen:
                results = pd.DataFrame([study[method] for study in studies], dtype=float)
                covered = results.pop("covered")
                text = f"{size}: {100 * covered.mean():.1f}" + " (below the floor)" * bool(
                    covered.mean() < FLOOR
                )
                lacking = args.replicates - covered.count()
                cells[method].append(text + f" ({lacking})" * bool(lacking))
                large += [covered.mean()] * (size == LARGE and method in USUAL)
                if "width" in results:
                    alarms = ", ".join(
                        f"{k} {100 * v:.1f}" for k, v in results.drop(columns="width").mean().items()
                    )
                    true_models.append(f"| {name} | {results['width'].mean() - 1:+.1%} | {alarms} |")
        for method, texts in cells.items():
            print(f"| {name} | {method} | {' | '.join(texts)} |", flush=True)
    if large:
        print(f"\nMean coverage of {', '.join(USUAL)} at {LARGE} clusters: {np.mean(large):.1%}\n")
    print(
        "| True model | Width against the model's own | False alarms, % |\n|---|---|---|",
        *true_models,
        sep="\n",
    )
    print(f"\n{args.replicates} studies in each cell, in {(time.perf_counter() - began) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
