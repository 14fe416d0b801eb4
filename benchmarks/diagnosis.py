"""Residuals, influence, validation, `within` and `accuracy`: their times, and their error rates in simulation.

Run ``python -m benchmarks.diagnosis [speed] [alarms] [coverage]``.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy import special

import jointcat as jc
from jointcat.diagnostics import skill
from jointcat.diagnostics.influence import deciding_clusters


def study(rng, clusters, size=4, effect=0.5, levels=2):
    """Logistic margins, with normal scores that correlate 0.5."""
    frame = pd.DataFrame({"id": np.arange(clusters).repeat(size), "visit": np.tile(range(size), clusters)})
    frame["arm"], frame["x"] = frame["id"] % 2, rng.normal(size=len(frame))
    score = (rng.normal(size=clusters).repeat(size) + rng.normal(size=len(frame))) / np.sqrt(2)
    latent = special.logit(special.ndtr(score)) + effect * (frame["arm"] + frame["x"])
    return frame.assign(y=np.digitize(latent, np.linspace(-2, 3, levels + 1)[1:-1]))


def seconds(work, runs=2):
    times = []
    for _ in range(runs):
        began = time.process_time()
        result = work()
        times.append(time.process_time() - began)
    return min(times), result


def speed():
    print("clusters, model: the fit's seconds; residuals and influence over the fit; ten folds over ten fits")
    for clusters in (2000, 20_000):
        for levels, association in [(2, None), (2, "gaussian"), (4, "odds-ratio")]:
            data = study(np.random.default_rng(1), clusters, levels=levels)
            fitter, own = (jc.fit, {"association": association}) if association else (jc.gee, {})
            once, fit = seconds(
                lambda f=fitter, d=data, own=own: f(
                    "y ~ arm + x + visit", d, cluster="id", unit="visit", **own
                )
            )
            shares = [seconds(work)[0] / once for work in (fit.residuals, fit.influence)]
            shares.append(seconds(lambda fit=fit: fit.validate().table)[0] / (10 * once))
            print(clusters, association or "gee", f"{levels} levels: {once:.3f};", np.round(shares, 2))
        data = study(np.random.default_rng(1), clusters)
        print(
            clusters,
            "within",
            round(seconds(lambda d=data: jc.within("y ~ x + visit", d, cluster="id"))[0], 3),
        )
    for size in (4, 10, 28):
        data = study(np.random.default_rng(1), 2000, size)
        for name, fitter in {
            "gaussian": lambda d=data: jc.fit(
                "y ~ arm + x", d, cluster="id", unit="visit", association="gaussian"
            ),
            "mixed": lambda d=data: jc.mixed("y ~ arm + x + (1 | id)", d),
        }.items():
            once, fit = seconds(fitter)
            print(
                f"2000 {name}, clusters of {size}: {once:.3f}; residuals {seconds(fit.residuals)[0] / once:.2f}"
            )


def alarms(studies=150):
    print("clusters, size: the share of true models in which one cluster is said to decide a finding")
    for clusters, size in [(6, 30), (10, 20), (16, 15), (30, 10), (100, 2)]:

        def task(rng, clusters=clusters, size=size):
            fit = jc.gee("y ~ arm + x", study(rng, clusters, size), cluster="id")
            return any(deciding_clusters(fit._record))

        print(clusters, size, np.mean(jc.replicate(task, studies, rng=1).values).round(3))


def covered(table, truth):
    return ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()


def coverage(studies=200):
    def pairs(rng, clusters, size, levels, exposed):
        frame = pd.DataFrame({"id": np.arange(clusters).repeat(size)})
        own = rng.normal(0, 2, clusters).repeat(size)
        frame["x"] = 1 * (rng.random(len(frame)) < exposed * 2 * special.expit(own))
        latent = own + 0.7 * frame["x"] + rng.logistic(size=len(frame))
        frame["y"] = np.digitize(latent, np.linspace(-3, 3, levels + 1)[1:-1])
        fit = jc.within("y ~ x", frame, cluster="id")
        return covered(fit.conf_int(), 0.7)[0] if fit.converged else np.nan

    for design in [(200, 2, 2, 0.5), (100, 2, 4, 0.5), (12, 20, 4, 0.5), (200, 4, 4, 0.03)]:
        found = jc.replicate(lambda rng, design=design: pairs(rng, *design), studies, rng=2).values
        print("within: clusters, size, levels, exposed", design, np.nanmean(found).round(3))

    new = study(np.random.default_rng(0), 20_000)

    def validation(rng):
        fit = jc.gee("y ~ arm + x", study(rng, 200), cluster="id")
        truth = skill.measures(fit.predict(new).to_numpy().T, new["y"].to_numpy(), np.ones(len(new)), True)
        return covered(fit.validate().table, [own.estimate for own in truth.values()])

    found = jc.replicate(validation, studies // 2, rng=3).values
    print("validate, of the fit's own AUC, Brier score, log loss and slope", np.mean(found, 0))

    truth = np.array([[0.97, 0.9, 0.85, 0.7, 0.6], [0.8, 0.85, 0.9, 0.95, 0.99]])

    def raters(rng):
        ill = rng.random((150, 1)) < 0.4
        calls = pd.DataFrame(
            1 * (rng.random((150, 5)) < np.where(ill, truth[0], 1 - truth[1])), columns=[*"ABCDE"]
        )
        calls = jc.stack(calls, {"y": [*"ABCDE"]})
        fit = jc.fit("y ~ unit", calls, cluster="cluster", unit="unit", association=jc.Latent(kappa="unit"))
        return covered(fit.accuracy(), truth.ravel())

    print("accuracy", truth.ravel(), np.mean(jc.replicate(raters, studies // 2, rng=4).values, 0))


if __name__ == "__main__":
    warnings.simplefilter("ignore", jc.JointcatWarning)
    for part in (speed, alarms, coverage):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
