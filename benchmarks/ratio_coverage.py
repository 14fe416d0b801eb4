"""How often the analytic 95% interval of an observed ratio covers the truth, in synthetic 2x2 tables."""

import numpy as np

from jointcat.tables.ratios.measures import analytic_interval
from jointcat.tables.ratios.tallies import EventCounts

# Mean counts of clusters with both units at the level, only the first, only the second, and neither.
SETTINGS = [
    (14, 4, 1, 367),
    (6, 6, 14, 60),
    (2, 8, 8, 32),
    (1, 24, 24, 451),
    (150, 20, 20, 10),
    (80, 9, 9, 2),
]


def coverage(means: tuple[int, ...], samples: int = 20_000) -> float:
    """The share of the intervals that exist which hold the true ratio."""
    n, p = sum(means), np.array(means) / sum(means)
    cells = np.random.default_rng(0).multinomial(n, p, samples).astype(float)
    joint, margins = cells[:, 0], cells[:, :1] + cells[:, 1:3]
    inverse = 1 / np.maximum(margins, 1)
    counts = EventCounts(cells.sum(1), joint, margins, inverse.sum(1) + 2 * joint * inverse.prod(1))
    limits, truth = analytic_interval(counts, 0.05), p[0] / ((p[0] + p[1]) * (p[0] + p[2]))
    return float(
        ((limits["lower"] <= truth) & (truth <= limits["upper"]))[np.isfinite(limits["upper"])].mean()
    )


if __name__ == "__main__":
    for means in SETTINGS:
        print(means, f"{coverage(means):.1%}")
