"""Bias and coverage of imputed trials against an exact truth, and the time of a tipping point.

Run ``python -m benchmarks.imputation [trials]``. Those who leave are unseen, so one simulated trial serves every
assumption about them, and each assumption has its own true effect.
"""

import sys
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import jointcat as jc

FORMULA, KEYS = "y ~ arm * C(t)", {"cluster": "id", "unit": "t"}
EFFECTS, RHO, PEOPLE = np.array([0, -0.4, -0.8]), 0.6, 300
CUTS = {"binary": [0.0], "ordinal": [-1.0, 0.0, 1.0]}
ASSUMPTIONS = [("mar", 0), ("mar", 1), ("jump-to-reference", 0), ("copy-reference", 0)]


def joint(cuts, treated):
    """(f, f, f) for correlated normal scores, with the treatment at the visits where `treated` is 1."""
    edges = special.ndtri(special.expit(np.r_[-np.inf, cuts, np.inf] - (EFFECTS * treated)[:, None]))
    u = np.linspace(-8, 8, 401)
    given = np.diff(special.ndtr((edges[..., None] - np.sqrt(RHO) * u) / np.sqrt(1 - RHO)), axis=1)
    table = np.einsum("au,bu,cu,u->abc", *given, stats.norm.pdf(u))
    return table / table.sum()


def leaving(f):
    return np.linspace(0.08, 0.35, f)


def shifted(table, shift):
    """The last axis given the others, with its cumulative log odds moved."""
    below = table.cumsum(-1)[..., :-1] / table.sum(-1, keepdims=True)
    return np.diff(special.expit(special.logit(below) - shift), prepend=0, append=1)


def completed(cuts, arm, strategy, shift):
    """The joint distribution of an arm's responses, seen or not."""
    own, leaves = joint(cuts, arm), leaving(len(cuts) + 1)
    arms = {
        "mar": [[1, 1, 1]] * 2,
        "jump-to-reference": [[1, 0, 0], [1, 1, 0]],
        "copy-reference": [[0, 0, 0]] * 2,
    }
    early, late = (joint(cuts, arm * np.array(treated)) for treated in arms[strategy])
    first = (
        (own.sum((1, 2)) * leaves)[:, None, None]
        * shifted(early.sum(2), shift)[..., None]
        * shifted(early, shift)
    )
    second = (own.sum(2) * np.outer(1 - leaves, leaves))[..., None] * shifted(late, shift)
    return first + second + own * np.outer(1 - leaves, 1 - leaves)[..., None]


def truth(cuts, strategy, shift):
    """The log odds ratio at the last visit that the analysis would find in a whole population."""
    rows = [
        (arm, t, level, round(1e7 * completed(cuts, arm, strategy, shift * arm).take(level, t).sum()))
        for arm, t, level in product(range(2), range(3), range(len(cuts) + 1))
    ]
    frame = pd.DataFrame(rows, columns=["arm", "t", "y", "n"]).reset_index(names="id")
    params = jc.gee(FORMULA, frame, cluster="id", weights="n").params
    return params["arm"] + params.iloc[-1]


def trial(cuts, rng):
    f, arm = len(cuts) + 1, np.arange(PEOPLE) % 2
    y = np.empty((PEOPLE, 3))
    for a in range(2):
        y[a::2] = np.transpose(
            np.unravel_index(rng.choice(f**3, PEOPLE // 2, p=joint(cuts, a).ravel()), [f] * 3)
        )
    y[:, 1:][(rng.random((PEOPLE, 2)) < leaving(f)[y[:, :2].astype(int)]).cumsum(1) > 0] = np.nan
    ids = np.arange(PEOPLE).repeat(3)
    frame = pd.DataFrame({"id": ids, "t": np.tile(range(3), PEOPLE), "arm": arm[ids], "y": y.ravel()})
    fit, found = jc.fit(FORMULA, frame, association="gaussian", **KEYS), {}
    for strategy in dict(ASSUMPTIONS):
        table = fit.tipping_point("arm", reference=0, strategy=strategy, shifts=[1], m=5, rng=rng).table
        for row in table[table["shift_reference"] == 0].itertuples():
            found[strategy, row.shift_treated] = np.log([row.estimate, row.lower, row.upper])
    return [found[assumption] for assumption in ASSUMPTIONS]


def main(trials):
    for name, cuts in CUTS.items():
        study = jc.replicate(partial(trial, cuts), trials, rng=1)
        for assumption, (estimate, lower, upper) in zip(
            ASSUMPTIONS, np.transpose(study.values, (1, 2, 0)), strict=True
        ):
            true, error = truth(cuts, *assumption), estimate.std() / np.sqrt(len(estimate))
            print(
                f"{name} {assumption}: truth {true:.3f}, bias {estimate.mean() - true:+.3f} ({error:.3f}), "
                f"coverage {np.mean((lower < true) & (true < upper)):.3f}, failed {study.n_failed}",
                flush=True,
            )
    if (path := Path(__file__).parents[2] / "shared/data/amenorrhea.csv").exists():
        fit = jc.fit(
            "amenorrhea ~ dose * C(time)", jc.read(path), cluster="id", unit="time", association="gaussian"
        )
        start = time.process_time()
        fit.tipping_point("dose")
        print(f"amenorrhea, 9 by 9 with 50 imputations: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
