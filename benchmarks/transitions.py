"""Coverage and tests of the transition model, false alarms of its detection, and its time against statsmodels.

python benchmarks/transitions.py [replicates]
"""

import sys
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

import jointcat as jc
from jointcat.data.absorbing import absorbing_levels
from jointcat.diagnostics.verdicts import failed

KEYS = {"cluster": "patient", "unit": "day"}


def trial(rng, n, treated=None, missing=0.0, frailty=0.0, days=10):
    """Four states, of which the last is death."""
    arm = rng.integers(0, 2, n) if treated is None else np.full(n, treated)
    x, own, states = rng.normal(size=n), frailty * rng.normal(size=n), [rng.integers(0, 3, n)]
    for day in range(1, days + 1):
        latent = 3 * states[-1] - 0.4 * arm + 0.8 * x - 0.05 * day + own + rng.logistic(size=n)
        states.append(np.where(states[-1] == 3, 3, np.searchsorted([1.5, 4.5, 8], latent)))
    patient, day = np.indices((n, days + 1)).reshape(2, -1)
    frame = pd.DataFrame({"patient": patient, "day": day, "treated": arm[patient], "x": x[patient]})
    frame["state"] = np.transpose(states).ravel()
    return frame[(day == 0) | (rng.random(len(day)) >= missing)]


def coverage(replicates):
    for n, missing, frailty in [(60, 0, 0), (200, 0.25, 0), (200, 0, 1)]:
        large = [
            trial(np.random.default_rng(0), 200_000, arm, frailty=frailty).query("day > 0") for arm in (0, 1)
        ]
        home = [10 * (own["state"] == 0).mean() for own in large]
        truth = [home[0], home[1] - home[0], (large[0].query("day == 10")["state"] == 3).mean()]
        rng, found = np.random.default_rng(1), []
        for _ in range(replicates):
            data = trial(rng, n, missing=missing, frailty=frailty)
            fit = jc.transition("state ~ treated + x + day", data, absorbing=3, **KEYS)
            rows = [
                fit.time_in_state("treated", levels=0).iloc[0],
                fit.time_differences("treated", levels=0).iloc[0],
                fit.occupancy("treated", levels=3).iloc[9],
            ]
            covered = [row["lower"] <= value <= row["upper"] for row, value in zip(rows, truth, strict=True)]
            check = fit.check()
            found.append([*covered, check.p_value < 0.05, len(failed(check.regression)) > 0])
        names = ["time", "difference", "mortality", "Markov test fails", "regression test fails"]
        print(
            f"{n=} {missing=} {frailty=}", dict(zip(names, np.mean(found, 0).round(3).tolist(), strict=True))
        )


def false_alarms():
    """Latent normal series that have no absorbing level, some with dropout that depends on the response."""
    rng, cuts = np.random.default_rng(0), [[0], [1.5], [-1, 0, 1, 2]]
    for trend, slope in product([0, 2], [0, 1.5]):
        alarms = []
        for n, visits, rho, own, _ in product([10, 30, 100], [3, 6, 20], [0.3, 0.9], cuts, range(40)):
            z = np.sqrt(rho) * rng.normal(size=(n, 1)) + np.sqrt(1 - rho) * rng.normal(size=(n, visits))
            y = np.searchsorted(own, z - trend * np.linspace(-0.5, 0.5, visits))
            leaves = rng.random(y.shape) < special.expit(-3 + slope * y / max(len(own) / 2, 1))
            series, visit = np.nonzero(np.cumsum(leaves, 1) - leaves == 0)
            codes = np.unique(y[series, visit], return_inverse=True)[1]
            alarms.append(len(absorbing_levels(series, visit, codes, None, visit)[0]) > 0)
        print(f"{trend=} {slope=}: {sum(alarms)} false alarms in {len(alarms)}")


def timing():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    ward = jc.datasets.load("ward")
    rows = ward.assign(previous=ward.groupby("patient")["state"].shift()).dropna()
    x = pd.get_dummies(
        rows[["treated", "day", "age", "previous"]], columns=["previous"], drop_first=True, dtype=float
    )
    runs = {
        "jointcat": lambda: jc.transition("state ~ treated + day + age", ward, **KEYS).occupancy("treated"),
        "statsmodels": lambda: OrderedModel(rows["state"], x, distr="logit").fit(method="bfgs", disp=False),
    }
    for name, run in runs.items():
        seconds = []
        for _ in range(3):
            start = time.process_time()
            run()
            seconds.append(time.process_time() - start)
        print(f"{name}: {min(seconds):.2f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", jc.JointcatWarning)
    false_alarms()
    timing()
    coverage(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
