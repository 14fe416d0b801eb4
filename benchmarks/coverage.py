"""How often 95% intervals cover the truth, on synthetic data from each family.

python -m benchmarks.coverage [--replicates N] [--jobs 2] [--only N L]
"""

import argparse
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import jointcat as jc

FORMULA = "y ~ treated + visit"
LOWEST, HIGHEST = 0.93, 0.97
BINARY = {"Intercept": -0.8, "treated": 0.4, "visit": -0.1}
ORDINAL = {"0|1": -0.2, "1|2": 1.1, "treated": 0.4, "visit": -0.1}


@dataclass(frozen=True)
class Case:
    """A true model. It is fitted by its own likelihood, or by GEE where `working` is given."""

    association: str
    params: dict[str, float]
    clusters: int = 400
    units: int = 4
    working: str | None = None

    def covariates(self) -> pd.DataFrame:
        """Two arms of equal size, seen at each visit."""
        person, visit = np.divmod(np.arange(self.clusters * self.units), self.units)
        return pd.DataFrame({"id": person, "visit": visit, "treated": person % 2})


CASES = {
    "N": Case("N", BINARY | {"Intercept": 0.0, "nu": 0.7}),
    "L": Case("L", BINARY | {"share": 0.45, "kappa": 0.2}, units=6),
    "M": Case("M", BINARY | {"tau": 1.7}),
    "Gaussian": Case("gaussian", ORDINAL | {"rho": 0.5}),
    "odds-ratio": Case("odds-ratio", ORDINAL | {"odds_ratio": 5.0}),
    "GEE": Case("gaussian", ORDINAL | {"rho": 0.5}, working="exchangeable"),
}


def one_study(case: Case, rng: np.random.Generator) -> pd.DataFrame:
    """The estimates and intervals from one synthetic data set."""
    levels = range(3 if "1|2" in case.params else 2)
    data = jc.simulate(
        FORMULA,
        case.covariates(),
        cluster="id",
        unit="visit",
        association=case.association,
        params=case.params,
        levels=list(levels),
        rng=rng,
    )
    fit = (
        jc.gee(FORMULA, data, cluster="id", unit="visit", working=case.working)
        if case.working
        else jc.fit(FORMULA, data, cluster="id", unit="visit", association=case.association)
    )
    if not fit.converged:
        raise jc.ModelError("The fit did not converge.")
    return fit.conf_int().assign(estimate=fit.params)


def rows(name: str, case: Case, studies: list[pd.DataFrame], failed: int) -> list[str]:
    """A line of the table for each parameter. A fit that gives no interval has not covered."""
    lines = []
    for parameter, found in pd.concat(studies).groupby(level=0, sort=False) if studies else ():
        truth = case.params[parameter]
        covered = ((found["lower"] <= truth) & (truth <= found["upper"])).mean()
        cells = [
            f"{name} ({case.clusters} x {case.units})",
            "`" + parameter.replace("|", r"\|") + "`",
            f"{truth:g}",
            f"{found['estimate'].mean() - truth:+.3f}",
            f"{covered:.1%}" + ("" if LOWEST <= covered <= HIGHEST else " (outside)"),
            str(found["lower"].isna().sum()),
            str(failed),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return lines


def main() -> None:
    """Run the study and print its table in Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1400)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    options, start = parser.parse_args(), time.process_time()
    warnings.simplefilter("ignore", jc.ReplicateWarning)
    print("| Model (clusters x units) | Parameter | True | Bias | Coverage | No interval | Failed fits |")
    print("|---|---|--:|--:|--:|--:|--:|")
    failures: Counter[str] = Counter()
    for seed, (name, case) in enumerate(CASES.items()):
        if name in options.only:
            task = partial(one_study, case)
            found = jc.replicate(task, options.replicates, rng=seed, n_jobs=options.jobs, description=name)
            failures.update(f"{name}: {reason}" for reason in found.failures.values())
            print("\n".join(rows(name, case, found.values, found.n_failed)), flush=True)
    error = np.sqrt(0.95 * 0.05 / options.replicates)
    print(
        f"\n{options.replicates} replicates each; the standard error of a coverage is {100 * error:.2f} points."
    )
    if options.jobs == 1:
        print(f"CPU time: {time.process_time() - start:.0f} s.")
    for reason, count in failures.items():
        print(f"- {count} failed, {reason}")


if __name__ == "__main__":
    main()
