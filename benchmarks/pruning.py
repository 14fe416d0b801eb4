"""Whether `analyze` finds the best fit of one that tries every candidate, over the problems of the stress run."""

import argparse
import sys
import warnings

from joblib import Parallel, delayed

import jointcat as jc
from benchmarks.problems import generate
from jointcat.data.prepare import prepare
from jointcat.data.specification import Specification
from jointcat.model.registry import candidates
from jointcat.model.shape import shape_of

CLOSE = 2.0


def best(seed, everything):
    """The best fit's code and AIC, or None if the data are refused."""
    problem = generate(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jc.JointcatWarning)
        try:
            study = prepare(Specification(problem.formula, **problem.options), problem.data)
            tried = list(candidates(shape_of(study))) if everything else None
            table = jc.analyze(problem.formula, problem.data, associations=tried, **problem.options).table
        except jc.JointcatError:
            return None
    return table["association"][0], table["aic"][0]


def both(seed):
    return seed, best(seed, everything=False), best(seed, everything=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=400)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    jobs = (delayed(both)(seed) for seed in range(args.first, args.first + args.problems))
    close = []
    for seed, default, full in Parallel(args.jobs, return_as="generator")(jobs):
        if full:
            close.append(bool(default) and default[1] <= full[1] + CLOSE)
            if not close[-1]:
                print(f"{seed}: {generate(seed).description}: {default} for {full}", flush=True)
    print(
        f"The default is within {CLOSE:g} in AIC of the best of all in {sum(close)} of {len(close)} problems"
    )
    sys.exit(sum(close) < 0.99 * len(close))


if __name__ == "__main__":
    main()
