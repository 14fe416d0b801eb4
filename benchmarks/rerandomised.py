"""How often a treatment that is dealt at random to the people of `toenail` seems to have an effect."""

import argparse
import warnings
from functools import partial

import pandas as pd

import jointcat as jc
from benchmarks.analyses import shared

FAMILIES = ["I", "gaussian", "gaussian-slope", "odds-ratio", "N", "L", "B", "L-odds", "LM-odds", "M", "LM"]
SCHEDULED = ("M", "LM")
"""These chains step through missed visits, whose actual time is unknown."""


def p_values(data, fit, without, rng):
    """Wald's for the interaction, and that of `compare` for both terms of the treatment."""
    arms = data.groupby("id")["treatment"].first()
    dealt = data["id"].map(pd.Series(rng.permutation(arms.to_numpy()), arms.index))
    full = fit("y ~ treatment * time", data.assign(treatment=dealt))
    return full.wald_tests()["p_value"].iloc[2], jc.compare(without, full)["p_value"].iloc[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", nargs="+", default=FAMILIES)
    args = parser.parse_args()
    if (data := shared("toenail")) is None:
        print("Skipped: `toenail` may not be bundled, and ../shared is absent.")
        return
    warnings.simplefilter("ignore", jc.JointcatWarning)
    print(
        "| Family | Wald, % rejected | `compare`, % rejected | Studies without each p-value |\n|---|--:|--:|--:|"
    )
    for code in args.only:
        own, keys = (
            (data.assign(time=data["month"]), {"unit": "visit"})
            if code in SCHEDULED
            else (data, {"time": "time"})
        )
        fit = partial(jc.fit, cluster="id", association=code, **keys)
        task = partial(p_values, own, fit, fit("y ~ time", own))
        p = pd.DataFrame(jc.replicate(task, args.replicates, rng=0, n_jobs=args.jobs).values, dtype=float)
        wald, ratio = 100 * (p < 0.05).sum() / p.count()
        lacking = "; ".join(map(str, args.replicates - p.count()))
        print(f"| {code} | {wald:.1f} | {ratio:.1f} | {lacking} |", flush=True)


if __name__ == "__main__":
    main()
