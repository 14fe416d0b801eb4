"""Mixed models: the coverage of the default intervals, and the time of a fit.

python -m benchmarks.mixed calibration [STUDIES [CELL ...]]
python -m benchmarks.mixed speed

The peers are R's ordinal, and glmm and gpboost in the Python that PEERS_PYTHON names, by default this one. One that is
absent is skipped.
"""

import os
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import jointcat as jc
from benchmarks.timing import absent, in_r, peak_memory, row
from jointcat.data.random_terms import bars_of

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
TRUTH = {"between": 0.5, "within": 0.5}
LEAST_COVERAGE = 0.92


@dataclass(frozen=True)
class Cell:
    """Levels of a, each with `size` responses: in as many levels of b if `crossed`, or else in `groups` of its own.

    `between` is constant in each level of b if crossed, and else of a. `within` varies inside every level. Its slope
    varies over the same factor with the sd `slope`, which the fitted model leaves out; its mean is then 0, since
    only then do the two models mean the same by it.
    """

    a: int
    size: int
    sd: float = 1.0
    slope: float = 0.0
    crossed: int = 0
    groups: int = 0
    cuts: tuple[float, ...] = (0.0,)

    @property
    def formula(self):
        second = " + (1 | b)" if self.crossed else " + (1 | a:b)" if self.groups else ""
        return "y ~ between + within + (1 | a)" + second

    @property
    def truth(self):
        if self.slope:
            return dict.fromkeys(TRUTH, 0.0)
        second = {"sd[b]": 0.7} if self.crossed else {"sd[a:b]": 0.7} if self.groups else {}
        return TRUTH | {"sd[a]": self.sd} | second

    def draw(self, rng):
        a, place = np.divmod(np.arange(self.a * self.size), self.size)
        b = a * self.groups + place % max(self.groups, 1)
        if self.crossed:
            b = rng.random((self.a, self.crossed)).argsort(1)[:, : self.size].ravel()
        outer = b if self.crossed else a
        rows = pd.DataFrame({"a": a, "b": b, "between": outer % 2, "within": rng.choice([-1, 1], len(a))})
        eta = sum(self.truth[name] * rows[name] for name in TRUTH) + rng.normal(0, self.sd, self.a)[a]
        eta += rng.normal(0, self.slope, outer.max() + 1)[outer] * rows["within"]
        if self.crossed or self.groups:
            eta += rng.normal(0, 0.7, b.max() + 1)[b]
        return rows.assign(y=np.searchsorted(self.cuts, eta + rng.logistic(size=len(a))))


CELLS = {
    "right, 200 pairs": Cell(200, 2, sd=2),
    "right, 10 clusters of 30": Cell(10, 30, sd=0.5),
    "missing slope, 60 clusters of 12": Cell(60, 12, slope=1),
    "missing slope, 10 clusters of 30, ordinal": Cell(10, 30, slope=0.7, cuts=(-1, 0, 1)),
    "nested, 12 clusters of 4 groups": Cell(12, 24, sd=0.5, groups=4),
    "crossed, 50 people by 8 items": Cell(50, 8, crossed=8),
    "crossed, missing slope, 50 people by 8 items": Cell(50, 8, crossed=8, slope=0.7),
    "crossed, missing slope, 60 images by 5 readers": Cell(60, 5, sd=2, crossed=5, slope=0.7, cuts=(-1, 1)),
    "crossed, missing slope, 2 of 16 raters": Cell(200, 2, sd=2, crossed=16, slope=0.7, cuts=(-1, 1)),
}


def coverage(cell, studies):
    """By parameter, the share of intervals that hold the truth: the default ones, and the model's own."""
    truth, held, failed = pd.Series(cell.truth), {"auto": [], "model": []}, 0
    for seed in range(studies):
        try:
            fit = jc.mixed(cell.formula, cell.draw(np.random.default_rng(seed)))
        except jc.JointcatError:
            failed += 1
            continue
        failed += not fit.converged
        for name, own in (("auto", fit), ("model", fit.with_covariance("model"))):
            ends = own.conf_int().loc[truth.index]
            held[name].append((ends["lower"] <= truth) & (truth <= ends["upper"]))
    return pd.DataFrame({name: pd.DataFrame(own).mean() for name, own in held.items()}), failed


def calibration(studies=400, *chosen):
    low = False
    for i, (name, cell) in enumerate(CELLS.items()):
        if not chosen or i in chosen:
            table, failed = coverage(cell, studies)
            shares = ", ".join(f"{term} {auto:.1%} ({own:.1%})" for term, auto, own in table.itertuples())
            print(f"{name}: {shares}; {failed} of {studies} failed", flush=True)
            low |= table["auto"].min() < LEAST_COVERAGE
    return int(low)


_CLMM = """
library(ordinal)
d${y} <- ordered(d${y})
for (name in c({factors})) d[[name]] <- factor(d[[name]])
took <- system.time({{fit <- clmm({formula}, data = d); errors <- vcov(fit)}})
cat(sum(took[1:2]), fit$beta[["{term}"]])
"""
_PYTHON = """
import sys, time, pandas, {package}
d, times = pandas.read_csv(sys.stdin), []
while len(times) < 10 and sum(times) < 1.5:
    start = time.process_time()
    {work}
    times.append(time.process_time() - start)
print(min(times), estimate)
"""
_WORK = {
    "glmm": "estimate = glmm.fit(d, {formula!r}, 'binomial', nagq=25).beta[1]",
    "gpboost": "fit = gpboost.GPModel('bernoulli_logit', d[{factors}], num_parallel_threads=1); "
    "fit.fit(d[{y!r}], d.assign(one=1)[['one', {term!r}]]); estimate = fit.get_coef(std_err=True).iloc[0, 1]",
}


def peer(package, formula, data, term):
    """A peer's CPU seconds and its estimate of the first term, or None where it is absent."""
    y, factors = formula.split()[0], [name for bar in bars_of(formula) for name in bar.factor]
    fields = {"formula": formula, "y": y, "term": term}
    if package == "ordinal":
        return in_r(package, _CLMM.format(factors=repr(factors)[1:-1], **fields), data)
    python = os.environ.get("PEERS_PYTHON", sys.executable)
    if subprocess.run([python, "-c", f"import {package}"], capture_output=True).returncode:
        return None
    script = _PYTHON.format(package=package, work=_WORK[package].format(factors=factors, **fields))
    run = subprocess.run(
        [python, "-c", script], input=data.to_csv(index=False), capture_output=True, text=True, check=True
    )
    seconds, estimate = map(float, run.stdout.splitlines()[-1].split())
    return seconds, np.array([estimate])


def timed(formula, data):
    """CPU seconds from the frame to the intervals, the least of up to ten runs; and the fit."""
    times = []
    while len(times) < 10 and sum(times) < 1.5:
        start = time.process_time()
        fit = jc.mixed(formula, data)
        fit.conf_int()
        times.append(time.process_time() - start)
    return min(times), fit


def in_turns(*works):
    """The quickest run of each, in three turns if they are short: a shared machine's speed drifts."""
    turns = [[work() for work in works]]
    if sum(run[0] for run in turns[0] if run) < 2:
        turns += [[work() for work in works] for _ in range(2)]
    return [runs[0] and min(runs, key=lambda run: run[0]) for runs in zip(*turns, strict=True)]


def megabytes(formula, data):
    return peak_memory(lambda: jc.mixed(formula, data))[0] / 1e6


PROBLEMS = [
    ("smoking_schools", "knowledge ~ before + curriculum * tv + (1 | school/classroom)", "ordinal", 0.1),
    ("schizophrenia", "severity ~ root + drug + drug:root + (root | id)", "ordinal", 0.1),
    ("gradings", "grade ~ quality + (1 | image) + (1 | rater)", "ordinal", 0.1),
    ("aggression", "answer ~ anger + sex + situation + (1 | person) + (1 | item)", "ordinal", 0.1),
    ("toenail", "y ~ time * treatment + (1 | id)", "glmm", 0.5),
    ("lectures", "good ~ service + (1 | student) + (1 | lecturer)", "gpboost", 1),
]
"""The data, the formula, the peer, and the most that our time may be of the peer's."""
_DERIVED = {"schizophrenia": "root = week ** 0.5", "lectures": "good = (rating > 3) * 1"}
_PEERS = {"ordinal": "clmm, Laplace", "glmm": "glmm, 25 nodes", "gpboost": "GPBoost, Laplace"}


def speed_rows():
    for name, formula, package, limit in PROBLEMS:
        if not (file := SHARED / f"{name}.csv").exists():
            yield absent(name, _PEERS[package])
            continue
        data = pd.read_csv(file).eval(_DERIVED[name]) if name in _DERIVED else pd.read_csv(file)
        term = formula.split()[2]
        (ours, fit), theirs = in_turns(
            partial(timed, formula, data), partial(peer, package, formula, data, term)
        )
        if theirs:
            # Laplace's method is biased, so this shows only that both fitted the same model.
            agree = abs(theirs[1][0] - fit.params[term]) < fit.bse[term]
            yield row(name, _PEERS[package], ours, theirs[0], limit, agree)
        else:
            yield absent(f"{name}: {ours:.3g} s", _PEERS[package])
        if name == "lectures":
            formula = formula.replace("good", "rating")
            work, base = "lectures, five levels", theirs[0] if theirs else ours
            against = "GPBoost, binary" if theirs else "itself, binary"
            yield row(work, against, timed(formula, data)[0], base, 3, True)
            yield row(work, "1 GB", megabytes(formula, data), 1000, 1, True, "MB")
    formula, nested = Cell(200, 12, groups=3).formula, "Nested, 2,000 clusters"
    large, small = (Cell(n, 12, groups=3).draw(np.random.default_rng(0)) for n in (2000, 200))
    (more, _), (less, _) = in_turns(partial(timed, formula, large), partial(timed, formula, small))
    yield row(nested, "itself on 200", more, less, 12, True)
    yield row(nested, "itself on 200", megabytes(formula, large), megabytes(formula, small), 12, True, "MB")


def speed():
    print("| Work | Peer | jointcat | Peer's | Ratio | Target | |\n|---|---|---|---|---|---|---|")
    met = list(speed_rows())
    print(f"\n{sum(met)} of {len(met)} rows met or skipped.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit({"calibration": calibration, "speed": speed}[sys.argv[1]](*map(int, sys.argv[2:])))
