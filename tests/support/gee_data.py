"""Synthetic clusters for the tests of GEE."""

import numpy as np
import pandas as pd

WORKING = ["independence", "exchangeable", "ar1", "unstructured", "odds-ratio"]


def synthetic(f, n=40, seed=0):
    """Clusters of up to 4 visits, with gaps."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"id": np.repeat(np.arange(n), 4), "t": np.tile(np.arange(4), n)})
    data["x"], data["g"], data["o"] = rng.normal(2, 1, 4 * n), data["id"] % 2, rng.normal(0, 0.3, 4 * n)
    latent = 0.5 * (data["x"] - 2) + 0.8 * rng.normal(size=n)[data["id"]] + rng.normal(size=4 * n)
    data["y"] = pd.qcut(latent, f, labels=False)
    return data[rng.random(4 * n) > 0.25]
