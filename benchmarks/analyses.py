"""The rows of the speed table for `analyze` and its report."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.miscmodels.ordinal_model import OrderedModel

import jointcat as jc
from benchmarks import studies
from benchmarks.timing import absent, peak_memory, row, tenfold, timed

EYE_FORMULA, ORDERED = "grade ~ duration + hba1c + age", "statsmodels OrderedModel"


def shared(name):
    """Data that may not be bundled, or None without the folder beside the checkout."""
    path = Path(__file__).resolve().parents[2] / "shared" / "data" / f"{name}.csv"
    return pd.read_csv(path) if path.exists() else None


def eyes():
    return jc.stack(jc.datasets.load("wesdr"), {"grade": ["right", "left"]})


def wesdr():
    return EYE_FORMULA, eyes(), {"cluster": "cluster", "unit": "unit"}


def clinic():
    """Moorfields Eye Hospital's data (doi:10.5061/dryad.pzgmsbcfw), or None where they are absent."""
    if (visits := shared("macular_oedema")) is None:
        return None
    visits = visits.assign(years=visits["day"] / 365.25)
    return "vision ~ years + sex", visits, {"cluster": "patient", "group": "eye", "time": "day"}


def graded(n, q, levels, sites=0):
    """Exchangeable normal scores, with three covariates and perhaps a factor."""
    rng, data = np.random.default_rng(0), studies.trial(n, q)
    data = data.assign(x=rng.normal(size=n * q), age=studies.shared(data["id"], rng))
    predictor, person = data.eval("0.3 * x + 0.5 * treated - 0.3 * age"), studies.shared(data["id"], rng)
    data = studies.graded(data, predictor, [(1, person)], rng, np.linspace(-1, 2, levels - 1))
    if sites:
        return "y ~ x + age + C(site)", data.assign(site=data["id"] % sites), studies.VISITS
    return "y ~ x + treated + age", data, studies.VISITS


def diaries(n=400, q=28):
    """Six levels on each of 28 days in two arms, from normal scores that drift."""
    rng = np.random.default_rng(0)
    score = rng.normal(size=(n, q))
    for day in range(1, q):
        score[:, day] = 0.9 * score[:, day - 1] + np.sqrt(0.19) * score[:, day]
    data = pd.DataFrame({"id": np.repeat(np.arange(n), q), "day": np.tile(np.arange(q), n)})
    data = data.assign(treated=data["id"] % 2, treated_days=data["id"] % 2 * data["day"])
    score = score.ravel() + 0.02 * data["day"] + 0.006 * data["treated_days"]
    data["y"] = np.digitize(score, [-1, -0.4, 0.2, 0.8, 1.4])
    return "y ~ treated + day + treated_days", data, {"cluster": "id", "unit": "day"}


def ordered_model(formula, data):
    """Of its methods, BFGS is the quickest that converges; the default does not."""
    response, terms = formula.split(" ~ ")
    data = data.dropna(subset=response)
    columns = pd.get_dummies(data[terms.split(" + ")], drop_first=True, dtype=float)
    return timed(lambda: OrderedModel(data[response], columns, distr="logit").fit(method="bfgs", disp=False))[
        0
    ]


def analysed(formula, data, keys):
    analysis = jc.analyze(formula, data, **keys)
    analysis.check()
    return analysis


def against_ordered_model_for_analyze():
    seconds = {}
    for name, study, limit in [
        ("`wesdr`", wesdr(), 4),
        ("500 x 12 with 5 levels", graded(500, 12, 5), 40),
        ("386 x 28 with 4 levels", graded(386, 28, 4), 40),
        ("400 x 28 days with 6 levels", diaries(), 12),
        ("`macular_oedema`", clinic(), 12),
    ]:
        if study is None:
            yield absent(f"analyze, {name}", ORDERED)
            continue
        seconds[name], analysis = timed(partial(analysed, *study))
        yield row(
            f"analyze, {name}",
            ORDERED,
            seconds[name],
            ordered_model(*study[:2]),
            limit,
            analysis.best.converged,
        )
    if (wine := shared("wine")) is None:
        yield absent("analyze, `wine`", "analyze on `wesdr`")
    else:
        ours, _ = timed(
            partial(analysed, "rating ~ temp + contact", wine, {"cluster": "judge", "unit": "bottle"})
        )
        yield row("analyze, `wine`", "analyze on `wesdr`", ours, seconds["`wesdr`"], 1, True)
    formula, data, keys = study = graded(2000, 2, 3, sites=200)
    ours, analysis = timed(partial(analysed, *study))
    own, fit = timed(partial(jc.fit, formula, data, association=analysis.best.association, **keys))
    yield row(
        "analyze, a factor of 200 levels",
        "its winner's fit",
        ours,
        own,
        10,
        abs(fit.llf - analysis.best.llf) < 1e-4,
    )


def trials():
    def seconds(size):
        rng = np.random.default_rng(0)
        data = pd.DataFrame({"id": np.arange(100) // 4, "x": rng.normal(size=100), "n": size})
        odds = np.exp(0.4 * data["x"] - 1 + rng.normal(0, 0.6, 25).repeat(4))
        data["y"] = rng.binomial(size, odds / (1 + odds))
        return timed(partial(jc.analyze, "y ~ x", data, cluster="id", trials="n"))[0]

    yield row("analyze, 100 rows of 500 trials", "the same of 50 trials", seconds(500), seconds(50), 2, True)


def command():
    """The README's, from the start of Python to the saved report."""
    words = ["analyze", "wesdr", "grade ~ bs(duration, df=5) + hba1c", "--stack", "grade=right,left", "--out"]
    seconds = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            began, page = sum(os.times()[2:4]), Path(folder) / "report.html"
            subprocess.run([sys.executable, "-m", "jointcat", *words, page], capture_output=True, check=True)
            seconds.append(sum(os.times()[2:4]) - began)
    yield row("The README's command", "three seconds", min(seconds), 3, 1, True)


def copied(formula, data, keys):
    """Ten copies of real data. Equal clusters would collapse into one, so each copy is moved a little."""
    cluster, number = keys["cluster"], formula.split()[2]
    copies = [
        data.assign(**{cluster: data[cluster].astype(str) + f"/{i}", number: data[number] + i / 1000})
        for i in range(10)
    ]
    return pd.concat(copies, ignore_index=True)


def analyze_scaling():
    # Synthetic clusters are drawn anew: copies would turn chance into evidence against the true model.
    for name, study, larger in [
        ("`wesdr`", wesdr(), None),
        ("500 x 12", graded(500, 12, 5), (5000, 12, 5)),
        ("386 x 28", graded(386, 28, 4), (3860, 28, 4)),
        ("a factor of 200 levels", graded(2000, 2, 3, 200), (20_000, 2, 3, 200)),
        ("`macular_oedema`", clinic(), None),
    ]:
        if study is None:
            yield absent(f"analyze, {name}", "ten times the clusters")
            continue
        formula, data, keys = study
        more = graded(*larger)[1] if larger else copied(formula, data, keys)
        yield from tenfold(
            f"analyze, {name}", partial(analysed, formula, keys=keys), data, {"clusters": more}
        )


def report():
    with tempfile.TemporaryDirectory() as folder:
        page, seconds = Path(folder) / "report.html", []
        for _ in range(3):
            began = time.process_time()
            analysis, analysed_at = analysed(*wesdr()), time.process_time()
            analysis.to_html(page)
            seconds.append((time.process_time() - analysed_at, analysed_at - began))
        yield row("The report, `wesdr`", "analyze", *np.min(seconds, axis=0), 1.5, True)
        formula, data, keys = graded(2000, 2, 50)
        own, analysis = peak_memory(lambda: jc.analyze(formula, data, associations=["odds-ratio"], **keys))
        ours, _ = peak_memory(lambda: analysis.to_html(page))
        yield row("The report, 50 levels", "its fit", ours / 1e6, own / 1e6, 2, True, "MB")
