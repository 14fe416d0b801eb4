"""Synthetic clusters for the tests of effects and of selection."""

import numpy as np
import pandas as pd


def clusters(n=250, seed=1):
    """Three units each. `y` has two levels and `grade` three; `noise` has no effect."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "id": np.arange(n),
            "arm": rng.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2]),
            "sex": rng.choice(["f", "m"], n, p=[0.35, 0.65]),
            "dose": rng.uniform(1, 5, n).round(1),
            "count": rng.integers(1, 4, n),
            "frailty": rng.normal(size=n),
        }
    )
    data = people.merge(pd.DataFrame({"visit": [1, 2, 3]}), how="cross")
    data["noise"] = rng.normal(size=len(data))
    score = (
        0.8 * (data["arm"] == "b")
        + 3.0 * (data["arm"] == "c") * (data["sex"] == "m")
        + 0.5 * data["dose"]
        + 1.3 * data.pop("frailty")
        + rng.logistic(size=len(data))
    )
    return data.assign(y=(score > 2.5).astype(int), grade=np.digitize(score, [1.5, 3]))


def expanded(data):
    """Each cluster `count` times."""
    long = data.loc[data.index.repeat(data["count"])]
    return long.assign(id=long["id"] * 10 + long.groupby(level=0).cumcount()).reset_index(drop=True)
