"""Agreement beyond chance: Cohen's kappa for two raters, and Fleiss' for several."""

import numpy as np
import pandas as pd
from scipy import special

from jointcat.arrays import Array
from jointcat.errors import Notice
from jointcat.tables.inputs.profiles import Profiles
from jointcat.tables.ratios.measures import normal_quantile


def cohen(counts: Array, scores: Array | None, alpha: float) -> pd.DataFrame:
    """Plain kappa and, given the levels' `scores` from 0 to 1, kappa with linear and quadratic weights."""
    credits = {"kappa": np.eye(len(counts))}
    if scores is not None:
        gap = np.abs(scores[:, None] - scores)
        credits |= {"kappa_linear": 1 - gap, "kappa_quadratic": 1 - gap**2}
    n, rows = counts.sum(), {}
    first, second = counts.sum(1) / n, counts.sum(0) / n
    chance = np.outer(first, second)
    for name, credit in credits.items():
        observed, expected = (credit * counts).sum() / n, (credit * chance).sum()
        kappa, pull = (observed - expected) / (1 - expected), (credit @ second)[:, None] + first @ credit
        errors = [
            _deviation(credit - (1 - value) * pull, p) / (np.sqrt(n) * (1 - expected))
            for value, p in ((kappa, counts / n), (0, chance))
        ]
        rows[name] = _row(kappa, errors[0], errors[1], observed, expected, alpha)
    return pd.DataFrame.from_dict(rows, "index").rename_axis("measure")


def fleiss(clusters: Profiles, alpha: float) -> pd.DataFrame:
    """Fleiss' kappa, with a delta-method error that does not assume that it is 0."""
    n, q, tallies = clusters.weight.sum(), len(clusters.units), clusters.level_counts()
    share = clusters.weight / n
    p, agree = share @ tallies / q, (tallies * (tallies - 1)).sum(1) / (q * (q - 1))
    observed, expected = clusters.weight @ agree / n, p @ p
    kappa = (observed - expected) / (1 - expected)
    error = _deviation(agree - 2 * (1 - kappa) * (tallies @ p) / q, share) / (np.sqrt(n) * (1 - expected))
    null = np.sqrt(2 * (expected + expected**2 - 2 * (p**3).sum()) / (n * q * (q - 1))) / (1 - expected)
    row = _row(kappa, error, null, observed, expected, alpha)
    return pd.DataFrame([row], pd.Index(["fleiss_kappa"], name="measure"))


def agreement_notices(table: pd.DataFrame) -> list[Notice]:
    """Why a kappa has no interval."""
    if table["lower"].notna().all():
        return []
    cause = "Agreement is perfect" if table["observed"].iloc[0] == 1 else "The ratings vary too little"
    return [Notice("no-interval", f"{cause}, so kappa's large-sample error is 0 and gives no interval.")]


def _deviation(values: Array, p: Array) -> float:
    spread = float(np.sqrt((p * (values - (p * values).sum()) ** 2).sum()))
    return spread if spread > 1e-12 else 0.0


def _row(
    kappa: float, error: float, null: float, observed: float, expected: float, alpha: float
) -> dict[str, float]:
    """The p-value is for a kappa of 0, and uses the error `null` that holds there."""
    half = normal_quantile(alpha) * (error or np.nan)
    return {
        "estimate": kappa if abs(kappa) > 1e-14 else 0.0,
        "std_error": error,
        "lower": np.maximum(kappa - half, -1),
        "upper": np.minimum(kappa + half, 1),
        "p_value": 2 * special.ndtr(-abs(kappa) / null) if null else np.nan,
        "observed": observed,
        "expected": expected,
    }
