"""Daily states: the ward trial in both layouts, and a transition model by brute force."""

from itertools import product

import numpy as np
import pandas as pd
from scipy import special

FORMULA = "state ~ treated + day + age"
KEYS = {"cluster": "patient", "unit": "day"}


def carried_forward(ward):
    every = pd.MultiIndex.from_product([ward["patient"].unique(), range(29)], names=["patient", "day"])
    return ward.set_index(["patient", "day"]).reindex(every).ffill().astype(int).reset_index()


def short_trial(n=60, seed=0):
    """States 0, 1 and 2 (dead) on days 0 to 4, with a third of the later rows missing."""
    rng = np.random.default_rng(seed)
    treated, x, states = np.arange(n) % 2, rng.normal(size=n), [rng.integers(0, 2, n)]
    for _ in range(4):
        latent = 2 * states[-1] - 0.5 * treated + x + rng.logistic(size=n)
        states.append(np.where(states[-1] == 2, 2, np.searchsorted([1, 4], latent)))
    patient, day = np.indices((n, 5)).reshape(2, -1)
    frame = pd.DataFrame({"patient": patient, "day": day, "treated": treated[patient], "x": x[patient]})
    return frame.assign(state=np.transpose(states).ravel())[(day == 0) | (rng.random(len(day)) > 1 / 3)]


def paths(params, first, treated, x):
    """Every course over days 1 to 4 of `short_trial`, and its probability under "state ~ treated + x + day"."""
    p = dict(params)
    courses, chance = np.array(list(product(range(3), repeat=4))), np.ones(81)
    before = np.column_stack([np.full(81, first), courses[:, :-1]])
    for t in range(4):
        shift = p["treated"] * treated + p["x"] * x + p["day"] * (t + 1) + p["previous[T.1]"] * before[:, t]
        cuts = np.array([-np.inf, p["0|1"], p["1|2"], np.inf])
        step = special.expit(cuts[courses[:, t] + 1] - shift) - special.expit(cuts[courses[:, t]] - shift)
        chance *= np.where(before[:, t] == 2, courses[:, t] == 2, step)
    return courses, chance
