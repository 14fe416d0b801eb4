"""The power that `jc.power` gives, against that of its own analysis in simulated trials; and the time of each."""

import argparse
import time
import warnings

import numpy as np

import jointcat as jc


def wedge(steps):
    return ["0" * (i + 1) + "1" * (steps - i) for i in range(steps)]


FAMILIES = {
    "parallel": (["0", "1"], {"size": 40, "icc": 0.04}, (8, 16, 60)),
    "parallel, unequal sizes": (["0", "1"], {"size": 30, "icc": 0.06, "cv": 0.8}, (8, 14, 40)),
    "parallel, 1:2": (["0", "1"], {"size": 60, "icc": 0.02, "cv": 0.4, "allocation": (1, 2)}, (9, 18, 45)),
    "households": (["0", "1"], {"size": 4, "icc": 0.25, "cv": 0.5, "attrition": 0.15}, (50, 150, 400)),
    "individuals": (["0", "1"], {}, (120, 250, 500)),
    "both eyes": (["0", "1"], {"size": 2, "icc": 0.6}, (100, 200, 500)),
    "one eye or both": (["0", "1"], {"size": 1.6, "icc": 0.45, "dropout": 0.1, "allocation": (2, 3)}, (150, 300, 500)),
    "fellow eye": (["01", "10"], {"icc": 0.5}, (50, 100, 300)),
    "cluster crossover": (["01", "10"], {"size": 50, "icc": (0.05, 0.035), "cv": 0.5}, (8, 12, 30)),
    "visits": (["0000", "0111"], {"icc": 0.5, "decay": 0.8, "dropout": 0.25}, (70, 160, 400)),
    "two eyes at visits": (["000", "011"], {"size": 2, "icc": (0.45, 0.3, 0.55), "dropout": 0.15}, (50, 100, 240)),
    "clusters with a baseline": (["00", "01"], {"size": 25, "icc": (0.06, 0.04, 0.35), "attrition": 0.2}, (10, 20, 50)),
    "wedge": (wedge(4), {"size": 20, "icc": (0.05, 0.04)}, (8, 12, 32)),
    "wedge, decay": (wedge(3), {"size": 30, "icc": 0.06, "decay": 0.8, "cv": 0.6}, (9, 15, 36)),
    "wedge, cohort": (wedge(4), {"size": 12, "icc": (0.08, 0.05, 0.4), "attrition": 0.2, "dropout": 0.1}, (8, 16, 28)),
}  # fmt: skip
CONTROLS = [0.08, 0.15, 0.3, 0.5, 0.75, (0.4, 0.3, 0.2, 0.1), (0.15, 0.25, 0.6)]


def questions(seed):
    """Each family at three numbers of clusters. The seed deals out the rest, and the effect is solved for."""
    rng = np.random.default_rng(seed)
    for name, (sequences, layout, counts) in FAMILIES.items():
        design = jc.Design(sequences, **layout)
        for clusters in counts:
            options = {
                "control": CONTROLS[rng.integers(len(CONTROLS))],
                "clusters": clusters,
                "power": rng.choice([0.6, 0.8, 0.9]),
                "trend": rng.choice([1, 0.9, 1.1]) if design.periods > 1 else 1,
                "sides": int(rng.choice([2, 2, 1])),
            }
            side = rng.choice(["lower", "higher"])
            if rng.random() < 0.2:
                options["margin"] = 1.5 if side == "lower" else 1 / 1.5
            else:
                options["direction"] = side
            yield name, design, options


def solved(design, options):
    """A rare event may have no fall that is large enough, and a common one no rise."""
    try:
        return jc.power(design, **options)
    except jc.ModelError:
        rare = np.atleast_1d(options["control"])[-1] < 0.5
        return jc.power(design, **options | {"margin": None, "direction": "higher" if rare else "lower"})


def agreement(args):
    print("| Design | Clusters | Control | Odds ratio | Test | Formula | Simulated | Type I error | Failed |")
    print("|---|--:|---|--:|---|--:|--:|--:|--:|")
    gaps, errors = [], []
    for i, (name, design, options) in enumerate(questions(args.seed)):
        if name not in args.only:
            continue
        plan = solved(design, options)
        trials = plan.simulate(args.trials, under_null=args.under_null, rng=[args.seed, i], n_jobs=args.jobs)
        gaps.append(100 * (plan.power - trials.power))
        errors.append(100 * trials.power_se)
        test = f"{plan.sides}-sided" + (f", margin {plan.margin:.2f}" if plan.margin else "")
        print(
            f"| {name} | {plan.clusters} | {options['control']} | {plan.odds_ratio:.2f} | {test} | "
            f"{100 * plan.power:.1f} | {100 * trials.power:.1f} | {100 * trials.type_one_error:.1f} | "
            f"{trials.n_failed} |",
            flush=True,
        )
    print(
        f"\n{len(gaps)} designs: formula less simulation {min(gaps):+.1f} to {max(gaps):+.1f} points, mean "
        f"{np.mean(gaps):+.1f}, root mean square {np.sqrt(np.mean(np.square(gaps))):.1f}. Monte Carlo error alone "
        f"gives {np.sqrt(np.mean(np.square(errors))):.1f}."
    )


def cpu(work, *args, **options):
    start = time.process_time()
    work(*args, **options)
    return time.process_time() - start


def timings(args):
    jc.power(jc.Design(["0", "1"]), 0.3, clusters=200, power=0.8)  # loads the modules
    times = {"power": [], "clusters": [], "effect": []}
    for _, design, options in questions(args.seed):
        times["effect"].append(cpu(solved, design, options))
        given = options | {
            "odds_ratio": solved(design, options).odds_ratio,
            "margin": None,
            "direction": None,
        }
        times["power"].append(cpu(jc.power, design, **given | {"power": None}))
        times["clusters"].append(cpu(jc.power, design, **given | {"clusters": None}))
    for name, own in times.items():
        print(f"Solving for the {name}: median {1000 * np.median(own):.0f} ms, most {1000 * max(own):.0f} ms")
    for size in (10, 1e3, 1e6):
        design = jc.Design(wedge(4), size, (0.05, 0.04), cv=0.5)
        print(
            f"A wedge of size {size:g}: {1000 * cpu(jc.power, design, 0.3, odds_ratio=0.7, power=0.9):.0f} ms"
        )
    for name, design, control, clusters in [
        ("parallel", jc.Design(["0", "1"], 50, 0.05), 0.2, 30),
        ("two eyes, 4 levels", jc.Design(["0", "1"], 2, 0.6), CONTROLS[5], 750),
        ("wedge", jc.Design(wedge(4), 25, (0.05, 0.04)), 0.3, 12),
    ]:
        seconds = cpu(
            jc.power(design, control, odds_ratio=0.6, clusters=clusters).simulate, 1000, rng=0, n_jobs=1
        )
        print(f"1,000 trials of 1,500 responses, and 1,000 under the null, {name}: {seconds:.1f} s of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", choices=["agreement", "timings"], default="agreement")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--under-null", type=int, default=300)
    parser.add_argument("--only", nargs="+", default=FAMILIES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    warnings.simplefilter("ignore", jc.JointcatWarning)
    {"agreement": agreement, "timings": timings}[args.study](args)


if __name__ == "__main__":
    main()
