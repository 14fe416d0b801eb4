"""Coverage and size for matched sets that share clusters. All data are synthetic.

python -m benchmarks.clustered_tables [studies]
"""

import sys
import warnings

import numpy as np
import pandas as pd

import jointcat as jc

# Clusters, the fewest and the most sets in one, raters, and the cut points of their normal scores.
SETTINGS = {
    "100 patients, 2 eyes, 2 raters, 2 levels": (100, 2, 2, 2, [0]),
    "25 patients, 2 eyes, 2 raters, a level of 15%": (25, 2, 2, 2, [1.04]),
    "10 patients, 2 to 28 teeth, 2 raters, 2 levels": (10, 2, 28, 2, [0.5]),
    "30 patients, 2 to 28 teeth, 2 raters, 4 levels": (30, 2, 28, 2, [0, 0.8, 1.4]),
    "40 patients, 1 to 6 lesions, 4 raters, 3 levels": (40, 1, 6, 4, [-0.5, 0.5]),
}


def ratings(n, fewest, most, q, cuts, rng):
    """Exchangeable raters, whose errors are shared by a patient's sets."""
    patient = np.repeat(np.arange(n), rng.integers(fewest, most + 1, n))
    shared = np.sqrt(0.45) * rng.normal(size=(n, 1)) + np.sqrt(0.3) * rng.normal(size=(n, q))
    own = np.sqrt(0.15) * rng.normal(size=(len(patient), 1)) + np.sqrt(0.1) * rng.normal(
        size=(len(patient), q)
    )
    return pd.DataFrame(np.digitize(shared[patient] + own, cuts), columns=list("ABCD")[:q]).assign(id=patient)


def analysed(frame, cuts, cluster):
    raters = list(frame.columns[:-1])
    analysis = jc.square if len(raters) == 2 else jc.matched
    return analysis(frame, raters, cluster=cluster, levels=range(len(cuts) + 1))


def holds(result, truth):
    """Whether each interval covers, and each test accepts, what is true."""
    agreement, tests = result.agreement(), result.tests()
    found = {
        "agreement": (agreement["lower"] <= truth) & (truth <= agreement["upper"]),
        "tests": tests["p_value"].dropna() >= 0.05,
    }
    if isinstance(result, jc.Square):
        changes = result.differences()
        found["differences"] = (changes["lower"] <= 0) & (changes["upper"] >= 0)
    if "lower" in tests:
        found["odds ratio"] = ((tests["lower"] <= 1) & (tests["upper"] >= 1))[["mcnemar"]]
    return pd.concat(found).astype(float)


def main(count=500):
    warnings.simplefilter("ignore", jc.JointcatWarning)
    rng, rows = np.random.default_rng(1), {}
    for name, (n, *rest, cuts) in SETTINGS.items():
        truth = analysed(ratings(400_000, 1, 1, rest[-1], cuts, rng), cuts, None).agreement()["estimate"]
        frames = [ratings(n, *rest, cuts, rng) for _ in range(count)]
        frames = [frame for frame in frames if frame.iloc[:, :-1].stack().nunique() > 1]
        for cluster in ("id", None):
            found = pd.DataFrame([holds(analysed(frame, cuts, cluster), truth) for frame in frames])
            rates = 100 * found.loc[:, found.count() > count / 2].mean().groupby(level=0).agg(["min", "max"])
            rows[name, f"cluster={cluster}"] = rates.apply(lambda r: "{:.0f} to {:.0f}".format(*r), axis=1)
    print("Percent of 95% intervals that cover, and of 5% tests that accept, lowest to highest over the rows")
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
