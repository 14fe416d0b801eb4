"""Draws the bundled synthetic `eye_clinic`: python -m benchmarks.eye_clinic > src/jointcat/datasets/eye_clinic.csv

Acuity in letters is a gain that levels off, plus parts for the patient and the eye, the eye's own trend, a drift
that fades over months, and noise. So no association in the package is exactly right, as in a real clinic.
"""

import numpy as np
import pandas as pd

PATIENTS, LAST_DAY = 300, 730
BANDS = (36, 55, 70)
"""The fewest letters of the bands 2, 3 and 4."""


def course(rng):
    """One eye's days of visits and its letters about the patient's level. Visits do not depend on vision."""
    gaps = 28 + rng.exponential(np.linspace(3, 70, 26)).round().astype(int)
    day = np.r_[0, gaps.cumsum()]
    day = day[day <= min(LAST_DAY, rng.uniform(60, 1200))]
    drift = np.linalg.cholesky(np.exp(-np.abs(day[:, None] - day) / 150)) @ rng.normal(size=len(day))
    line = rng.normal(0, 9) + rng.normal(0, 5) * (day / 365 - 0.5)
    return day, 7 * (1 - np.exp(-day / 40)) + line + 5 * drift + rng.normal(0, 4, len(day))


def eye_clinic():
    rng, parts = np.random.default_rng(0), []
    for patient in range(1, PATIENTS + 1):
        sex = rng.choice(["female", "male"], p=[0.4, 0.6])
        level = rng.normal(59 + 2 * (sex == "male"), 8)
        for eye in sorted(rng.choice(["left", "right"], 1 + (rng.random() < 1 / 3), replace=False)):
            day, change = course(rng)
            letters = (level + change).round().clip(0, 100).astype(int)
            columns = {"patient": patient, "eye": eye, "day": day, "sex": sex, "letters": letters}
            parts.append(pd.DataFrame(columns))
    return pd.concat(parts).assign(vision=lambda d: 1 + np.digitize(d["letters"], BANDS))


if __name__ == "__main__":
    print(eye_clinic().to_csv(index=False), end="")
