"""The rows of the speed table for `analyze` and its report."""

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
        ("`wesdr`", wesdr(), 8),
        ("500 x 12 with 5 levels", graded(500, 12, 5), 40),
        ("386 x 28 with 4 levels", graded(386, 28, 4), 40),
        ("`macular_oedema`", clinic(), 40),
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
            began = time.perf_counter()
            analysis, analysed_at = analysed(*wesdr()), time.perf_counter()
            analysis.to_html(page)
            seconds.append((time.perf_counter() - analysed_at, analysed_at - began))
        yield row("The report, `wesdr`", "analyze", *np.min(seconds, axis=0), 1.5, True)
        formula, data, keys = graded(2000, 2, 50)
        own, analysis = peak_memory(lambda: jc.analyze(formula, data, associations=["odds-ratio"], **keys))
        ours, _ = peak_memory(lambda: analysis.to_html(page))
        yield row("The report, 50 levels", "its fit", ours / 1e6, own / 1e6, 2, True, "MB")
