"""Coverage of the intervals, and size of the tests, for square tables and matched sets. All data are synthetic.

python -m benchmarks.table_calibration [studies]
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import stats

import jointcat as jc
from jointcat.data.levels import Labels
from jointcat.tables.inputs.profiles import Profiles
from jointcat.tables.square.differences import differences

# Raters, the cut points of their normal scores, the scores' correlation, and the share of ratings missing.
SETTINGS = {
    "2 raters, 2 levels": (2, [0], 0.6, 0),
    "2 raters, 2 levels, near agreement": (2, [0], 0.95, 0),
    "2 raters, a level of 10%": (2, [1.28], 0.8, 0),
    "2 raters, 4 skewed levels": (2, [0, 0.8, 1.4], 0.6, 0),
    "2 raters, 10 levels": (2, np.linspace(-1.5, 1.5, 9), 0.95, 0),
    "3 raters, 3 levels, 30% missing": (3, [-0.5, 0.5], 0.7, 0.3),
    "5 raters, a level of 10%, 20% missing": (5, [1.28], 0.7, 0.2),
    "8 raters, 4 levels, 50% missing": (8, [-0.8, 0, 0.8], 0.3, 0.5),
}
SIZES = (20, 50, 200)


def study(n, q, cuts, rho, missing, rng):
    """A result for n clusters, built without the checks of the input; None if the response is constant."""
    scores = np.sqrt(rho) * rng.normal(size=(n, 1)) + np.sqrt(1 - rho) * rng.normal(size=(n, q))
    y = np.where(rng.random((n, q)) < missing, -1, np.digitize(scores, cuts))
    y, weight = np.unique(y[(y >= 0).any(1)], axis=0, return_counts=True)
    scale, occurs = Labels(tuple(range(len(cuts) + 1)), True), np.isin(range(len(cuts) + 1), y)
    if occurs.sum() < 2:
        return None
    codes = np.append(np.cumsum(occurs) - 1, -1)
    sets = Profiles(codes[y], weight * 1.0, Labels(tuple(range(q)), False), scale.subset(occurs), scale, ())
    return jc.Square(sets) if q == 2 else jc.Matched(sets)


def studies(count, n, setting, rng):
    return filter(None, (study(n, *setting, rng) for _ in range(count)))


def agreement_coverage(setting, n, count, rng, population=500_000):
    """By coefficient, how often the 95% interval holds its value in a large population."""
    truth = study(population, *setting, rng).agreement()["estimate"]
    tables = [result.agreement() for result in studies(count, n, setting, rng)]
    return sum((table["lower"] <= truth) & (truth <= table["upper"]) for table in tables) / len(tables)


def difference_coverage(n, up, down):
    """The exact coverage, where a pair rises and falls with these probabilities."""
    cells = [(b, c, n - b - c) for b in range(n + 1) for c in range(n + 1 - b)]
    chances, covered = stats.multinomial.pmf(cells, n, [up, down, 1 - up - down]), 0.0
    for (b, c, same), chance in zip(cells, chances, strict=True):
        if chance > 1e-7:
            row = differences(np.array([[same, b], [c, 0]], float), 0.05).iloc[1]
            covered += chance if row["lower"] <= up - down <= row["upper"] else 0
    return covered


def null_p_values(setting, n, count, rng):
    """By test, the p-values where its hypothesis is true: exchangeable raters, or independent ones."""
    q, cuts, rho, missing = setting
    found = defaultdict(list)
    for result in studies(count, n, (q, cuts, rho, 0), rng):
        rows = dict(result.tests()["p_value"])
        if 2 < q < 8:
            rows |= result.models()["p_value"].to_dict()
        for name, p in rows.items():
            found[name].append(p)
    for result in studies(count, n, (q, cuts, 0, missing), rng):
        for name, p in result.agreement()["p_value"].filter(regex="kappa|alpha").items():
            found[name].append(p)
    return found


def main(count=1000):
    rng = np.random.default_rng(1)
    rows = {}
    for name, setting in SETTINGS.items():
        covered = [agreement_coverage(setting, n, count, rng) for n in SIZES]
        rows[name] = [f"{100 * c.min():.0f} to {100 * c.max():.0f}" for c in covered]
    print("Coverage of 95% intervals over the coefficients of agreement, by number of clusters")
    print(pd.DataFrame(rows, SIZES).T.to_string(), flush=True)

    shares = [(0.02, 0.01), (0.1, 0.1), (0.2, 0.05), (0.4, 0.2)]
    print("\nExact coverage of the difference in proportions, by the chances of a rise and a fall")
    table = {n: [100 * difference_coverage(n, *pair) for pair in shares] for n in SIZES}
    print(pd.DataFrame(table, map(str, shares)).round(1).to_string(), flush=True)

    rates = defaultdict(list)
    for setting in SETTINGS.values():
        for n in SIZES:
            for name, p in null_p_values(setting, n, count, rng).items():
                if np.isfinite(p).mean() > 0.5:
                    rates[name].append(100 * np.mean(np.compress(np.isfinite(p), p) < 0.05))
    print("\nRejections at 5% of a true hypothesis, over the settings in which most studies get a p-value")
    print(pd.DataFrame({k: pd.Series(v).describe() for k, v in rates.items()}).T.round(1).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
