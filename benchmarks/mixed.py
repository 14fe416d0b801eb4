"""Mixed models: the coverage of the default intervals, and the time of a fit.

python -m benchmarks.mixed calibration [STUDIES [CELL ...]]
python -m benchmarks.mixed speed
"""

import sys
import time
import tracemalloc
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import jointcat as jc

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


def problems():
    def read(name):
        return pd.read_csv(SHARED / f"{name}.csv")

    yield "toenail", "y ~ treatment * time + (1 | id)", read("toenail")
    yield (
        "smoking_schools",
        "knowledge ~ before + curriculum * tv + (1 | school/classroom)",
        read("smoking_schools"),
    )
    patients = read("schizophrenia").assign(root=lambda d: d["week"] ** 0.5)
    yield "schizophrenia", "severity ~ drug * root + (root | id)", patients
    yield "gradings", "grade ~ quality + (1 | image) + (1 | rater)", read("gradings")
    yield "aggression", "answer ~ anger + sex + situation + (1 | person) + (1 | item)", read("aggression")
    lectures = read("lectures").assign(good=lambda d: (d["rating"] > 3) * 1)
    yield "lectures, binary", "good ~ service + (1 | student) + (1 | lecturer)", lectures
    yield "lectures, five levels", "rating ~ service + (1 | student) + (1 | lecturer)", lectures
    for clusters in (200, 2000):
        cell = Cell(clusters, 12, groups=3)
        yield f"nested, {clusters} clusters", cell.formula, cell.draw(np.random.default_rng(0))


def speed():
    """CPU seconds from the frame to the intervals, the least of three runs where they are quick; and peak memory."""
    for name, formula, data in problems():
        times = []
        while len(times) < 3 and sum(times) < 1.5:
            start = time.process_time()
            jc.mixed(formula, data).conf_int()
            times.append(time.process_time() - start)
        tracemalloc.start()
        jc.mixed(formula, data)
        print(f"{name}: {min(times):.3f} s, {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB", flush=True)
        tracemalloc.stop()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit({"calibration": calibration, "speed": speed}[sys.argv[1]](*map(int, sys.argv[2:])))
