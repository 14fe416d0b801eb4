"""A trial of three visits with dropout, made without the package."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import special

import jointcat as jc

KEYS = {"cluster": "id", "unit": "t"}
FORMULA = "y ~ arm * C(t)"


def scores_trial(n, f, seed=0, rho=0.6):
    """Normal scores cut at logistic quantiles. People leave after a high response."""
    rng, arm = np.random.default_rng(seed), np.arange(n) % 2
    z = np.sqrt(rho) * rng.normal(size=(n, 1)) + np.sqrt(1 - rho) * rng.normal(size=(n, 3))
    latent = special.logit(special.ndtr(z)) - np.outer(arm, [0, 0.8, 1.2])
    y = (latent[..., None] > np.linspace(-1, 1, f + 1)[1:-1] * 2).sum(-1)
    stays = rng.random((n, 2)) > np.where(y[:, :2] == f - 1, 0.45, 0.1)
    seen = np.c_[np.ones(n, bool), stays.cumprod(1) > 0]
    frame = pd.DataFrame({"id": np.repeat(range(n), 3), "t": np.tile(range(3), n), "arm": arm.repeat(3)})
    return frame.assign(y=np.where(seen, y, np.nan).ravel()), y, z, seen


@cache
def fitted(f=2, n=400, association="gaussian"):
    return jc.fit(FORMULA, scores_trial(n, f)[0], association=association, **KEYS)
