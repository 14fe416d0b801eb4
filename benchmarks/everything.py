"""The time of every public function, method and command, with its defaults, on a small and a large study.

It has no targets. The slowest come last, beside the time of the call that made their object.
"""

import argparse
import inspect
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jointcat as jc
from benchmarks import studies

FORMULA, KEYS, SCALE = "y ~ arm + age + visit", studies.VISITS, "grade ~ arm + age + visit"
COMMANDS = {
    "analyze": [SCALE, "--cluster", "id", "--unit", "visit", "--out", "report.html"],
    "bayes": [FORMULA, "--cluster", "id", "--association", "L-odds"],
    "describe": ["age", "grade", "--by", "arm", "--cluster", "id", "--unit", "visit"],
    "fit": [SCALE, "--cluster", "id", "--association", "gaussian", "--save", "fit.json"],
    "gee": [SCALE, "--cluster", "id"],
    "mixed": [f"{SCALE} + (1 | id)"],
    "ratios": ["grade", "--cluster", "id", "--unit", "visit"],
    "transition": [SCALE, "--cluster", "id", "--unit", "visit", "--by", "arm"],
}


def study(n, rng):
    """Five visits of n people, a fifth of whom leave early, with a binary and a graded response."""
    data = studies.trial(n, 5).rename(columns={"treated": "arm"})
    data = data.assign(age=studies.shared(data["id"], rng), sex=data["id"] // 2 % 2, site=data["id"] % 23)
    predictor, person = data.eval("0.4 * arm + 0.3 * age - 0.1 * visit"), studies.shared(data["id"], rng)
    data = studies.graded(data, predictor, [(1.2, person)], rng, [-1, 0.3, 1.5])
    last = np.where(rng.random(n) < 0.2, rng.integers(1, 4, n), 4)[data["id"]]
    grade = data["y"].where(data["visit"] <= last)
    return data.assign(grade=grade, y=(grade > 1).where(grade.notna()).astype(float))


def functions(data, wide, folder):
    """A call of each. Those whose results differ much by their arguments have several."""
    fits = [jc.fit(f"y ~ {terms}", data, association="gaussian", **KEYS) for terms in ("arm", "arm + age")]
    fits[1].save(folder / "saved.json")
    rng, crossed = np.random.default_rng(0), pd.crosstab(wide["left"] > 1, wide["right"] > 1)
    expected = rng.gamma(1, 2, len(wide))
    truth = {"Intercept": 0, "arm": 1, "rho": 0.5}
    return {
        "analyze": lambda: jc.analyze(SCALE, data, **KEYS),
        "fit gaussian": lambda: jc.fit(SCALE, data, association="gaussian", **KEYS),
        "fit odds-ratio": lambda: jc.fit(SCALE, data, association="odds-ratio", **KEYS),
        "fit L-odds": lambda: jc.fit(FORMULA, data, association="L-odds", **KEYS),
        "gee": lambda: jc.gee(SCALE, data, working="exchangeable", **KEYS),
        "mixed": lambda: jc.mixed(f"{SCALE} + (1 | id)", data),
        "within": lambda: jc.within("y ~ visit", data, cluster="id"),
        "transition": lambda: jc.transition(SCALE, data, **KEYS),
        "bayes": lambda: jc.bayes(FORMULA, data, association="L-odds", rng=0, n_jobs=1, **KEYS),
        "pool": lambda: jc.pool([fits[1].refit(full) for full in fits[1].impute(3, rng=0)]),
        "load": lambda: jc.load(folder / "saved.json"),
        "compare": lambda: jc.compare(*fits),
        "select": lambda: jc.select(fits[1]),
        "table": lambda: jc.table(fits[1], crude=True),
        "describe": lambda: jc.describe(data, ["age", "sex", "grade"], by="arm", **KEYS),
        "simulate": lambda: jc.simulate("z ~ arm", data, association="gaussian", params=truth, **KEYS),
        "replicate": lambda: jc.replicate(lambda own: own.normal(), len(wide), n_jobs=1),
        "power": lambda: jc.power(
            jc.Design(["0", "1"], size=5, icc=0.3), 0.3, treated=0.2, clusters=len(wide)
        ),
        "ratios": lambda: jc.ratios(data, "grade", **KEYS),
        "shrink": lambda: jc.shrink(rng.poisson(expected * rng.gamma(2, 0.5, len(wide))), expected),
        "two_way": lambda: jc.two_way(data.dropna(), ["site", "grade"]),
        "case_control": lambda: jc.case_control(
            exposed_cases=10, cases=20, exposed_controls=5, controls=20, population=len(data)
        ),
        "square": lambda: jc.square(data[data["visit"] < 2], "grade", **KEYS),
        "matched": lambda: jc.matched(data[data["visit"] < 3].dropna(), "grade", **KEYS),
        "bayes_table": lambda: jc.bayes_table(crossed),
        "table_prior": jc.table_prior,
        "paired_scores": lambda: jc.paired_scores(wide, common="arm + age + sex"),
        "reduce_scores": lambda: jc.reduce_scores(wide),
        "optimal_weights": lambda: jc.optimal_weights(1, 2, 0.5),
        "read": lambda: jc.read(folder / "long.csv"),
        "stack": lambda: jc.stack(wide, {"eye": ["left", "right"]}),
    }


def required(name, data, folder):
    """A value for each argument that a method cannot do without."""
    values = {
        "factor": "arm",
        "arm": "arm",
        "by": "sex",
        "along": "age",
        "covariance": "robust",
        "data": data,
    }
    values |= {"function": lambda params: params.iloc[0] ** 2, "levels": {"id": 0}, "model": "quasi_symmetry"}
    values |= {"kappa": 2, "terms": ["Intercept", "arm"], "name": "tau", "x": 1.2, "q": 0.5}
    return values | {"path": folder / f"out.{name.removeprefix('to_').replace('save', 'json')}"}


def seconds(work, limit):
    """CPU time and the result. A refusal counts too, and has no result."""
    began = time.process_time()
    signal.alarm(limit)
    try:
        result = work()
        _ = getattr(result, "bse", None)
    except (jc.JointcatError, TimeoutError) as error:
        result = error
    finally:
        signal.alarm(0)
        plt.close("all")
    return time.process_time() - began, result


def methods(label, result, data, folder, limit, done):
    """Those of a result, and of each new kind of result that they give."""
    for name, method in inspect.getmembers(type(result), inspect.isfunction):
        if name.startswith("_") or not method.__module__.startswith("jointcat"):
            continue
        values, parameters = required(name, data, folder), list(inspect.signature(method).parameters.values())
        given = {p.name: values[p.name] for p in parameters[1:] if p.default is p.empty and p.name in values}
        given |= {"n_jobs": 1} if any(p.name == "n_jobs" for p in parameters) else {}
        cost, found = seconds(partial(method, result, **given), limit)
        yield f"{label}.{name}", cost, found
        if type(found) not in done and not isinstance(found, Exception):
            done.add(type(found))
            yield from methods(f"{label}.{name}", found, data, folder, limit, done)


def commands(folder, limit):
    lines = {name: ["long.csv", *words] for name, words in COMMANDS.items()} | {
        "predict": ["fit.json", "long.csv"],
        "bayes-table": ["wide.csv", "arm", "sex"],
        "scores": ["wide.csv", "--common", "arm + age"],
        "square": ["wide.csv", "--stack", "eye=left,right"],
        "power": [
            "0",
            "1",
            "--size",
            "5",
            "--icc",
            "0.3",
            "--control",
            "0.3",
            "--treated",
            "0.2",
            "--power",
            "0.9",
        ],
        "datasets": ["wesdr"],
    }
    for name, words in lines.items():
        began, line = sum(os.times()[2:4]), [sys.executable, "-m", "jointcat", name, *words]
        try:
            run = subprocess.run(line, cwd=folder, capture_output=True, text=True, timeout=limit, check=False)
            error = RuntimeError(run.stderr) if run.returncode else None
        except subprocess.TimeoutExpired:
            error = TimeoutError("stopped")
        yield f"jointcat {name}", sum(os.times()[2:4]) - began, error


def sweep(n, seed, only, limit):
    data = study(n, np.random.default_rng(seed))
    wide = data[data["visit"] == 0].rename(columns={"grade": "left"})
    wide = wide.assign(right=data.loc[data["visit"] == 1, "grade"].to_numpy())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data.to_csv(folder / "long.csv", index=False)
        wide.to_csv(folder / "wide.csv", index=False)
        calls, done = functions(data, wide, folder), set()
        public = {name for name in jc.__all__ if inspect.isfunction(getattr(jc, name))}
        assert public - {label.split()[0] for label in calls} == {"register"}
        for label, call in calls.items():
            if not only or label.split()[0] in only:
                cost, result = seconds(call, limit)
                yield label, cost, result
                done.add(type(result))
                yield from methods(label, result, data, folder, limit, done)
        if not only or "commands" in only:
            yield from commands(folder, limit)


def stop(*_):
    raise TimeoutError("stopped")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, nargs="+", default=[150, 6000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", help="names of functions, or 'commands'")
    parser.add_argument("--limit", type=int, default=120, help="seconds after which a call is stopped")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    signal.signal(signal.SIGALRM, stop)
    rows = {}
    for n in options.clusters:
        for label, cost, result in sweep(n, options.seed, options.only, options.limit):
            note = str(result).strip().replace("\n", " ")[-60:] if isinstance(result, Exception) else ""
            rows.setdefault(label, {}).update({n: round(cost, 2), "note": note})
    table = pd.DataFrame(rows).T.sort_values(options.clusters[-1])
    print(table[[*options.clusters, "note"]].to_string())


if __name__ == "__main__":
    main()
