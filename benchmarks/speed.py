"""Time jointcat beside its peers, from data frame to standard errors, and check that the answers agree."""

import argparse
import shutil
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel

import jointcat as jc

FORMULA = "y ~ x1 + x2 + x3 + x4 + x5"
COEFFICIENTS = np.array([-2.2, 0.2, -0.15, 0.1, 0.05, 0.0])
TRUE = {"L": {"share": 0.35, "kappa": 0.2}, "N": {"nu": 0.6}, "M": {"tau": 2.5}, "gaussian": {"rho": 0.5}}
EYE_FORMULA = "grade ~ duration + hba1c + age"

GEEPACK = """
suppressMessages(library(geepack)); d <- read.csv(commandArgs(TRUE)[1])
t <- system.time(f <- summary(geeglm(y ~ x1 + x2 + x3 + x4 + x5, binomial, d, id = id, corstr = "exchangeable")))
cat(t[["elapsed"]], coef(f)[, 1], coef(f)[, 2])
"""
JAGS = """
suppressMessages(library(rjags))
model <- "model { mu1 ~ dunif(0, 1); mu2 ~ dunif(0, 1)
  tau ~ dunif(max(0, 1/mu1 + 1/mu2 - 1/(mu1 * mu2)), min(1/mu1, 1/mu2))
  p[1] <- tau * mu1 * mu2; p[2] <- mu1 - p[1]; p[3] <- mu2 - p[1]; p[4] <- 1 - mu1 - mu2 + p[1]
  n[1:4] ~ dmulti(p[], 271) }"
starts <- lapply(1:2, function(i)
  list(mu1 = .3, mu2 = .5, tau = 1, .RNG.name = "base::Mersenne-Twister", .RNG.seed = i))
t <- system.time({
  m <- jags.model(textConnection(model), list(n = c(29, 33, 131, 78)), starts, 2, quiet = TRUE)
  s <- summary(coda.samples(m, c("mu1", "mu2", "tau"), 100000, progress.bar = "none"))
})
cat(t[["elapsed"]], s$statistics[, 1])
"""


def synthetic(code, n, q):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1.7, 1.7, (n * q, 5)), columns=[f"x{j}" for j in range(1, 6)])
    mu = special.expit(COEFFICIENTS[0] + frame.to_numpy() @ COEFFICIENTS[1:]).reshape(n, q)
    u, true = rng.random((n, q)), TRUE[code]
    if code == "L":
        mean = true["share"] + (1 - true["share"]) * true["kappa"]
        mu = mu * np.where(rng.random((n, 1)) < true["share"], 1, true["kappa"]) / mean
    elif code == "gaussian":
        u = special.ndtr(
            np.sqrt(true["rho"]) * rng.normal(size=(n, 1)) + np.sqrt(1 - true["rho"]) * special.ndtri(u)
        )
    y = (u < mu) & (rng.random((n, 1)) < true.get("nu", 1))
    for k in range(1, q) if code == "M" else ():
        before = mu[:, k - 1]
        y[:, k] = u[:, k] < mu[:, k] * np.where(
            y[:, k - 1], true["tau"], (1 - true["tau"] * before) / (1 - before)
        )
    return frame.assign(id=np.repeat(np.arange(n), q), t=np.tile(np.arange(q), n), y=y.ravel().astype(int))


def timed(work):
    """The best time of up to five runs, stopping once they have taken three seconds."""
    times = []
    while len(times) < 5 and sum(times) < 3:
        began = time.perf_counter()
        result = work()
        _ = result.bse if hasattr(result, "bse") else None
        times.append(time.perf_counter() - began)
    return min(times), result


def peak_memory(work):
    tracemalloc.start()
    result = work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


def in_r(package, script, *arguments):
    """The seconds and the numbers that a script prints, or None where R or the package is absent."""
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True).returncode
    ):
        return None
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "peer.R").write_text(script)
        out = subprocess.run(["Rscript", path, *arguments], capture_output=True, text=True, check=True).stdout
    seconds, *numbers = map(float, out.split())
    return seconds, np.array(numbers)


def row(work, peer, ours, theirs, limit, agree, unit="s"):
    """`limit` is the most that ours may be of theirs."""
    ratio = ours / theirs
    result, target = (f"{ratio:.2f} x", f"at most {limit:g} x")
    if limit < 1:
        result, target = f"{1 / ratio:.0f} x faster", f"{1 / limit:.0f} x faster"
    verdict = "ANSWERS DIFFER" if not agree else "met" if ratio <= limit else "MISSED"
    print(
        f"| {work} | {peer} | {ours:.3g} {unit} | {theirs:.3g} {unit} | {result} | {target} | {verdict} |",
        flush=True,
    )
    return verdict == "met"


def absent(work, peer):
    print(f"| {work} | {peer} | | | | | the peer is not installed |", flush=True)
    return True


def fit(code, data):
    return jc.fit(FORMULA, data, cluster="id", unit="t", association=code)


def recovered(result, code):
    true = np.r_[COEFFICIENTS, list(TRUE[code].values())]
    return result.converged and (np.abs(result.params - true) < 4 * result.bse).all()


def against_glm():
    for code, n, limit in [("L", 386, 10), ("L", 30_000, 2), ("N", 30_000, 2), ("M", 30_000, 2)]:
        data = synthetic(code, n, 28)
        ours, result = timed(lambda code=code, data=data: fit(code, data))
        theirs, glm = timed(lambda data=data: smf.glm(FORMULA, data, family=sm.families.Binomial()).fit())
        agree = recovered(result, code) and np.abs(result.predict()[1] - glm.fittedvalues).mean() < 0.005
        yield row(f"{code}, {n:,} clusters of 28", "statsmodels GLM", ours, theirs, limit, agree)


def eyes():
    return jc.stack(jc.datasets.load("wesdr"), {"grade": ["right", "left"]})


def against_ordered_model():
    data, terms = eyes(), ["duration", "hba1c", "age"]
    for code, link in [("gaussian", "probit"), ("odds-ratio", "logit")]:
        options = {"cluster": "cluster", "unit": "unit", "association": code, "link": link}
        ours, result = timed(lambda options=options: jc.fit(EYE_FORMULA, data, **options))
        # Of its methods, BFGS is the quickest that converges; the default does not.
        theirs, peer = timed(
            lambda link=link: OrderedModel(data["grade"], data[terms], distr=link).fit(
                method="bfgs", disp=False
            )
        )
        agree = (np.abs(result.params[terms] - peer.params[terms]) < 2 * result.bse[terms]).all()
        yield row(f"{link} {code}, `wesdr`", "statsmodels OrderedModel", ours, theirs, 1, agree)


def against_gee():
    data, work = synthetic("gaussian", 20_000, 8), "Exchangeable GEE, 20,000 clusters of 8"
    ours, result = timed(lambda: jc.gee(FORMULA, data, cluster="id", working="exchangeable"))
    numbers = np.r_[result.params, result.bse]
    theirs, peer = timed(
        lambda: smf.gee(
            FORMULA, "id", data, family=sm.families.Binomial(), cov_struct=sm.cov_struct.Exchangeable()
        ).fit()
    )
    yield row(
        work,
        "statsmodels GEE",
        ours,
        theirs,
        1 / 30,
        np.allclose(numbers, np.r_[peer.params, peer.bse], atol=1e-5),
    )
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        found = in_r("geepack", GEEPACK, path)
    yield (
        row(work, "geepack", ours, found[0], 1 / 10, np.allclose(numbers, found[1], atol=1e-5))
        if found
        else absent(work, "geepack")
    )


def against_ordinal_gee():
    data, terms = eyes(), ["duration", "hba1c", "age"]
    structures = {
        "independence": lambda: None,
        "odds-ratio": lambda: sm.cov_struct.GlobalOddsRatio("ordinal"),
    }
    for working, structure in structures.items():
        ours, result = timed(
            partial(jc.gee, EYE_FORMULA, data, cluster="cluster", unit="unit", working=working)
        )
        theirs, peer = timed(
            lambda make=structure: sm.OrdinalGEE(
                data["grade"], data[terms], data["cluster"], cov_struct=make()
            ).fit()
        )
        agree = (np.abs(result.params[terms] - peer.params[terms]) < 2 * result.bse[terms]).all()
        yield row(f"Ordinal GEE, {working}, `wesdr`", "statsmodels OrdinalGEE", ours, theirs, 1 / 50, agree)


def against_jags():
    def posterior():
        result = jc.bayes_table(n11=29, n10=33, n01=131, n00=78)
        result.summary()
        return result

    (ours, result), found, work = timed(posterior), in_r("rjags", JAGS), "A 2x2 posterior with quantiles"
    yield (
        row(work, "JAGS", ours, found[0], 1 / 30, np.allclose(result.params, found[1], atol=2e-3))
        if found
        else absent(work, "JAGS")
    )


def against_counts():
    wide = jc.datasets.load("vision_women")
    counts, people = (
        jc.stack(w, {"y": ["right", "left"]}) for w in (wide, wide.loc[wide.index.repeat(wide["count"])])
    )
    options = {"cluster": "cluster", "unit": "unit", "association": "saturated"}
    ours, a = timed(lambda: jc.fit("y ~ unit", people, **options))
    theirs, b = timed(lambda: jc.fit("y ~ unit", counts, weights="count", **options))
    yield row("`vision_women` as 7,477 clusters", "its 16 counts", ours, theirs, 3, abs(a.llf - b.llf) < 1e-6)


def scaling():
    for code in TRUE:
        n, q = (500, 10) if code == "gaussian" else (3000, 28)
        measured = []
        for size in [(n, q), (10 * n, q), (n, 10 * q)]:
            data = synthetic(code, *size)
            seconds, result = timed(lambda code=code, data=data: fit(code, data))
            measured.append(
                (
                    seconds,
                    peak_memory(lambda code=code, data=data: fit(code, data))[0] / 1e6,
                    recovered(result, code),
                )
            )
        for what, larger in zip(["clusters", "cluster size"], measured[1:], strict=True):
            for i, unit in enumerate(["s", "MB"]):
                yield row(
                    f"{code}, ten times the {what}",
                    f"itself at {n:,} x {q}",
                    larger[i],
                    measured[0][i],
                    12,
                    larger[2],
                    unit,
                )


def memory():
    data = synthetic("L", 357_143, 28)
    peak, result = peak_memory(lambda: fit("L", data))
    yield row(
        "L, 10 million rows: peak memory",
        "the design matrix",
        peak / 1e6,
        len(data) * 48 / 1e6,
        4,
        recovered(result, "L"),
        "MB",
    )


STUDIES = [
    against_glm,
    against_ordered_model,
    against_gee,
    against_ordinal_gee,
    against_jags,
    against_counts,
    scaling,
    memory,
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[study.__name__ for study in STUDIES])
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    print("| Work | Peer | jointcat | Peer's | Ratio | Target | |\n|---|---|---|---|---|---|---|")
    met = [met for study in STUDIES if not only or study.__name__ in only for met in study()]
    print(f"\n{sum(met)} of {len(met)} rows met or skipped.")


if __name__ == "__main__":
    main()
