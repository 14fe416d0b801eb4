"""The reference distributions of tests of several coefficients."""

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array


def f_p_value(statistic: float, df: float, residual: float) -> float:
    """From F, which is chi-square over its degrees of freedom where the `residual` ones are infinite."""
    if np.isinf(residual):
        return float(special.chdtrc(df, df * statistic))
    return float(special.fdtrc(df, residual, statistic))


def score_test(total: Array, variance: Array, residual: float) -> tuple[float, int, float]:
    """The chi-square statistic, its degrees of freedom and its p-value; Hotelling's, given a survey's `residual` df."""
    variances, axes = np.linalg.eigh(np.nan_to_num(variance))
    # A direction that the model already has keeps only the error of the finite differences.
    kept = variances > max(tol.DIFFERENCED * variances.max(initial=0), tol.NO_EFFECT)
    statistic, df = float(((total @ axes[:, kept]) ** 2 / variances[kept]).sum()), int(kept.sum())
    if not 0 < df <= residual:
        return np.nan, df, np.nan
    scale = 1 if np.isinf(residual) else (residual - df + 1) / residual
    return statistic, df, f_p_value(scale * statistic / df, df, residual - df + 1)


def p_words(p: float) -> str:
    """Such as "p = 0.004"."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
