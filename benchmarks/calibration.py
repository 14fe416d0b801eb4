"""How often default 95% intervals cover the truth, and how often `analyze` is confidently wrong."""

import argparse
import re
import time
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd

import jointcat as jc
from benchmarks.studies import TRUTHS as PLAIN
from benchmarks.studies import imputed
from benchmarks.traps import TRAPS

FLOOR, LARGE, TRIAL = 0.925, 200, 300
MOST_WRONG, MOST_UNSETTLED = 0.08, 0.10
TRUTHS = PLAIN | TRAPS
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
    **dict.fromkeys(TRAPS, ((TRIAL,), ("gee",), TRIAL, None)),
    "The sick leave": ((TRIAL,), ("gaussian", "gee"), None, None),
    "A strong baseline": ((LARGE,), ("gaussian", "gee"), None, None),
    "A strong covariate": ((TRIAL,), ("L", "M"), TRIAL, None),
    "Series of 80": ((250,), ("ar1 gee",), None, None),
    "4 treated PSUs of 40": ((40,), ("gee", "survey gee"), None, None),
    **{name: ((50,), ("gaussian", "gee"), None, None) for name in PLAIN if "crossed" in name},
    **{name: ((240,), ("gaussian", "gee"), None, None) for name in PLAIN if "Rare exposure" in name},
    "Rare exposure, nominal": ((240,), ("gee",), None, None),
    **{name: ((240,), ("mixed",), None, None) for name in PLAIN if "subject-specific" in name},
}
GEE_OPTIONS = {
    "gee": {},
    "weighted gee": {"dropout": DROPOUT},
    "ar1 gee": {"working": "ar1"},
    "survey gee": {"survey": jc.Survey("w")},
}


def fitted(method, truth, data, rng):
    formula, options = truth.formula, truth.options
    if method == "analyze":
        return jc.analyze(formula, data, **options)
    if method == "mixed":
        return jc.mixed(formula, data, **options)
    if method == "pooled gee":
        return jc.pool([jc.gee(formula, imputed(data, rng), **options) for _ in range(5)])
    if method in GEE_OPTIONS:
        return jc.gee(formula, data, **options | GEE_OPTIONS[method])
    return jc.fit(formula, data, association=method, **options)


def interval(fit, term):
    """Of a coefficient, or of one of two standardised quantities."""
    if term == "risk difference":
        return fit.risk_differences("treated")[["lower", "upper"]].iloc[0]
    if term == "treated risk":
        return fit.marginal_probabilities("treated", over="data")[["lower", "upper"]].iloc[1]
    return fit.conf_int().loc[term]


def covered_risks(fit, risks):
    """Whether the intervals of the risk ratio, the difference and the treated's risk cover, at each level shown."""
    tables = {
        "ratio": (fit.risk_ratios("treated"), risks[1] / risks[0]),
        "difference": (fit.risk_differences("treated"), risks[1] - risks[0]),
        "risk": (fit.marginal_probabilities("treated", at={"treated": 1}), risks[1]),
    }
    return {
        f"{name} of {row.level}": row.lower <= true[row.level] <= row.upper
        for name, (table, true) in tables.items()
        for row in table.itertuples()
    }


def doubted(result, term):
    """Whether `analyze` calls the coefficient's term unsettled, or a fit marks its tables."""
    if isinstance(result, jc.Analysis):
        return result.trust[re.sub(r"^\d+:|\[.*?\]", "", term)] == "unsettled"
    return any(
        notice.kind in ("distorted-margins", "unsettled", "not-converged") for notice in result.notices
    )


def one_study(name, size, methods, rng):
    """Each method's results on one data set. A fit that is refused, or has no interval, gives none."""
    truth, results = TRUTHS[name], defaultdict(dict)
    data = truth.draw(size, rng)
    for method in methods:
        try:
            result = fitted(method, truth, data, rng)
        except jc.JointcatError:
            continue
        fit = result.best if method == "analyze" else result
        lower, upper = interval(fit, truth.term)
        if np.isfinite(upper - lower):
            covered, marked = lower <= truth.effect <= upper, doubted(result, truth.term)
            results[method] |= {"covered": covered, "marked": marked, "wrong": not (covered or marked)}
        if truth.risks is not None:
            results[method] |= covered_risks(fit, truth.risks)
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
    print(
        "| Truth | Method | Clusters: % covered, % marked or unsettled, % confidently wrong (no interval) |"
    )
    print("|---|---|---|")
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
                covered, marked, wrong = (results.pop(key) for key in ("covered", "marked", "wrong"))
                text = f"{size}: " + ", ".join(f"{100 * own.mean():.1f}" for own in (covered, marked, wrong))
                text += " TOO OFTEN WRONG" * bool(wrong.mean() > MOST_WRONG)
                text += " (below the floor)" * bool(
                    covered.mean() < FLOOR and marked.mean() <= MOST_UNSETTLED
                )
                lacking = args.replicates - covered.count()
                text += f" ({lacking})" * bool(lacking)
                if TRUTHS[name].risks is not None:
                    text += "".join(f"; {key} {100 * share:.1f}" for key, share in results.mean().items())
                cells[method].append(text)
                large += [covered.mean()] * (size == LARGE and method in USUAL and name in PLAIN)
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
