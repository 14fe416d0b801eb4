"""Time jointcat beside its peers, from data frame to standard errors, and check that the answers agree."""

import argparse
import timeit
import warnings
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel
from threadpoolctl import threadpool_limits

import jointcat as jc
from benchmarks import analyses, studies
from benchmarks.analyses import EYE_FORMULA, ORDERED, clinic, eyes, ordered_model, shared
from benchmarks.timing import absent, in_r, peak_memory, row, tenfold, timed

FORMULA = "y ~ x1 + x2 + x3 + x4 + x5"
COEFFICIENTS = np.array([-2.2, 0.2, -0.15, 0.1, 0.05, 0.0])
TRUE = {"L": {"share": 0.35, "kappa": 0.2}, "N": {"nu": 0.6}, "M": {"tau": 2.5}, "gaussian": {"rho": 0.5}}

GEEPACK = """
suppressMessages(library(geepack))
t <- system.time(f <- summary(geeglm(y ~ x1 + x2 + x3 + x4 + x5, binomial, d, id = id, corstr = "exchangeable")))
cat(t[["elapsed"]], coef(f)[, 1], coef(f)[, 2])
"""
GLMER = """
suppressMessages(library(lme4))
t <- replicate(3, system.time(summary(glmer(y ~ treatment * time + (1 | id), d, binomial, nAGQ = 25)))[["elapsed"]])
cat(min(t))
"""
SVYGLM = """
suppressMessages(library(survey))
work <- function() summary(svyglm(high_cholesterol ~ age + factor(race) + sex, family = quasibinomial,
  design = svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE, data = d)))
cat(min(replicate(5, system.time(work())[["elapsed"]])), sort(coef(work())[, 1]))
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


def fit(code, data):
    return jc.fit(FORMULA, data, cluster="id", unit="t", association=code)


def recovered(result, code):
    true = np.r_[COEFFICIENTS, list(TRUE[code].values())]
    return result.converged and (np.abs(result.params - true) < 4 * result.bse).all()


def against_glm():
    for code, n, limit in [
        ("L", 386, 10),
        ("L", 30_000, 2),
        ("N", 30_000, 2),
        ("M", 30_000, 2),
        ("L-odds", 30_000, 1),
    ]:
        data = synthetic(code.removesuffix("-odds"), n, 28)
        ours, result = timed(partial(fit, code, data))
        theirs, glm = timed(lambda data=data: smf.glm(FORMULA, data, family=sm.families.Binomial()).fit())
        agree = (code not in TRUE or recovered(result, code)) and np.abs(
            result.predict()[1] - glm.fittedvalues
        ).mean() < 0.005
        yield row(f"{code}, {n:,} clusters of 28", "statsmodels GLM", ours, theirs, limit, agree)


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
    numbers = np.r_[result.params, result.with_covariance("robust").bse]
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
    found = in_r("geepack", GEEPACK, data)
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


def against_glm_with_a_factor():
    data = synthetic("gaussian", 5000, 4).assign(site=lambda d: d["id"] % 500)
    data["y"] = np.where(data["id"] < 500, data["t"] % 2, data["y"])  # no level is separated
    ours, result = timed(lambda: jc.fit("y ~ x1 + C(site)", data, cluster="id", association="I"))
    theirs, glm = timed(lambda: smf.glm("y ~ x1 + C(site)", data, family=sm.families.Binomial()).fit())
    yield row(
        "I, a factor of 500 levels", "statsmodels GLM", ours, theirs, 1, abs(result.llf - glm.llf) < 1e-5
    )


def against_ordered_model_with_new_structures():
    data, keys = eyes(), {"cluster": "cluster", "unit": "unit"}
    data["kind"] = np.digitize(data["grade"], [15, 45])
    formula = EYE_FORMULA.replace("grade", "kind")
    ours, result = timed(lambda: jc.fit(formula, data, association="M-odds", margins="nominal", **keys))
    yield row("Nominal M-odds, `wesdr`", ORDERED, ours, ordered_model(EYE_FORMULA, data), 2, result.converged)
    if (study := clinic()) is None:
        yield absent("`macular_oedema`", ORDERED)
        return
    formula, data, keys = study
    theirs = ordered_model(formula, data)
    for code, limit in [("gaussian", 2), ("gaussian-nested", 6)]:
        ours, result = timed(partial(jc.fit, formula, data, association=code, **keys))
        yield row(f"{code}, `macular_oedema`", ORDERED, ours, theirs, limit, result.converged)


def against_glmer():
    data = shared("toenail")
    found = None if data is None else in_r("lme4", GLMER, data)
    for code, limit, keys in [("gaussian", 1 / 30, {}), ("gaussian-slope", 1, {"time": "time"})]:
        if not found:
            yield absent(f"{code}, `toenail`", "glmer")
            continue
        ours, result = timed(
            partial(jc.fit, "y ~ treatment * time", data, cluster="id", association=code, **keys)
        )
        yield row(f"{code}, `toenail`", "glmer, nAGQ = 25", ours, found[0], limit, result.converged)


def against_svyglm():
    data, work = shared("nhanes"), "Survey GEE, `nhanes`"
    if data is None or not (found := in_r("survey", SVYGLM, data)):
        yield absent(work, "svyglm")
        return
    design = jc.Survey(weights="weight", strata="stratum", psu="psu")
    formula, data = "high_cholesterol ~ age + C(race) + sex", data.assign(person=np.arange(len(data)))
    ours, result = timed(lambda: jc.gee(formula, data, cluster="person", survey=design))
    yield row(work, "svyglm", ours, found[0], 1, np.allclose(np.sort(result.params), found[1], atol=1e-4))


def two_eyes(by_eye, by_slope):
    """1,000 people, with two eyes at six visits. The arguments are the spreads of eyes and of people's slopes."""
    rng, person, eye = np.random.default_rng(1), np.arange(12_000) // 12, np.arange(12_000) // 6
    data = pd.DataFrame(
        {"id": person, "eye": eye % 2, "t": np.arange(12_000) % 6, "x": rng.normal(size=12_000)}
    )
    score = 0.3 * data["x"] + 0.1 * data["t"] + rng.normal(size=1000)[person] + rng.normal(size=12_000)
    score += by_eye * rng.normal(size=2000)[eye] + by_slope * rng.normal(size=1000)[person] * data["t"]
    return data.assign(y=np.digitize(score, [-1, 0, 1.2]))


def against_nested():
    def seconds(code, data):
        return timed(
            partial(jc.fit, "y ~ x + t", data, cluster="id", group="eye", time="t", association=code)
        )

    usual = seconds("gaussian-nested", two_eyes(0.8, 0))[0]
    for work, code, data in [
        ("gaussian-nested with no group effect", "gaussian-nested", two_eyes(0, 0)),
        ("gaussian-slope", "gaussian-slope", two_eyes(0, 0.25)),
        ("gaussian-slope with equal slopes", "gaussian-slope", two_eyes(0.8, 0)),
    ]:
        ours, result = seconds(code, data)
        yield row(work, "gaussian-nested with a group effect", ours, usual, 3, result.converged)


def against_the_fit():
    for code, n, q in [("gaussian", 125_000, 8), ("L", 35_715, 28)]:
        theirs, result = timed(partial(fit, code, synthetic(code, n, q)))
        yield row(f"check() of {code}, a million rows", "its fit", timed(result.check)[0], theirs, 1, True)
    formula, data, keys = analyses.graded(100_000, 10, 4)
    theirs, result = timed(partial(jc.fit, formula, data, association="odds-ratio", **keys))
    yield row("check() of odds-ratio, a million rows", "its fit", timed(result.check)[0], theirs, 1, True)


def against_one_thread():
    """By the clock, which the other rows do not use."""
    formula, data, keys = analyses.graded(10_000, 12, 5)
    for code in ("gaussian", "odds-ratio"):
        seconds, fits = [], []
        for threads in (1, 2):
            with threadpool_limits(threads, user_api="blas"):
                work = partial(jc.fit, formula, data, association=code, **keys)
                seconds.append(min(timeit.repeat(work, number=1, repeat=3)))
                fits.append(work())
        same = fits[0].params.equals(fits[1].params)
        yield row(f"{code}, 10,000 clusters of 12, two threads", "one", *seconds[::-1], 1, same)


def marginal_effects():
    rng = np.random.default_rng(0)
    for factors, cuts in [(0, [0]), (0, [-1, 0, 1]), (25, [0]), (50, [0])]:
        x = rng.normal(size=(10_000, 50))
        x[:, :factors] = x[:, :factors] > 0
        y = np.digitize((x - x.mean(0)) @ rng.normal(0, 0.1, 50) + rng.logistic(size=10_000), cuts)
        data = pd.DataFrame(x).add_prefix("x")
        result = jc.gee("y ~ " + " + ".join(data), data.assign(id=np.arange(10_000) // 2, y=y), cluster="id")
        ours, table = timed(result.marginal_effects)
        work = f"marginal_effects, {len(cuts) + 1} levels, {factors} of 50 covariates binary"
        yield row(work, "one second", ours, 1, 1, table["estimable"].all())


def scaling():
    for code in [*TRUE, "L-odds", "odds-ratio"]:
        n, q = (500, 10) if code == "gaussian" else (3000, 28)
        draw = partial(synthetic, {"L-odds": "L", "odds-ratio": "M"}.get(code, code))
        larger = {"clusters": draw(10 * n, q), "cluster size": draw(n, 10 * q)}
        yield from tenfold(code, partial(fit, code), draw(n, q), larger)

    def visits(n, groups, q):
        rng, data = np.random.default_rng(1), synthetic("gaussian", n, groups * q)
        data = data.assign(eye=data["t"] // q, t=data["t"] % q)
        factors = [(1, studies.shared(keys, rng)) for keys in (data["id"], data["id"] * groups + data["eye"])]
        return studies.graded(data, 0.2 * data["x1"] - 1, factors, rng)

    for code in ("gaussian-nested", "gaussian-slope"):
        larger = {"clusters": visits(1000, 2, 4), "groups": visits(100, 20, 4), "visits": visits(100, 2, 40)}
        work = partial(jc.fit, FORMULA, cluster="id", group="eye", time="t", association=code)
        yield from tenfold(code, work, visits(100, 2, 4), larger)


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
    against_ordered_model_with_new_structures,
    against_glm_with_a_factor,
    against_glmer,
    against_svyglm,
    against_gee,
    against_ordinal_gee,
    against_jags,
    against_counts,
    against_nested,
    against_the_fit,
    against_one_thread,
    marginal_effects,
    scaling,
    memory,
    analyses.against_ordered_model_for_analyze,
    analyses.trials,
    analyses.command,
    analyses.analyze_scaling,
    analyses.report,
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
