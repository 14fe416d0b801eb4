"""The dependence ratio, its interval and its kindred measures, from counts.

The ratio is that of Ekholm, Smith and McDonald (1995). Its kindred are gathered in North's thesis, chapter 1.
"""

import numpy as np
from scipy import special

from jointcat.arguments import require_alpha
from jointcat.arrays import Array
from jointcat.tables.ratios.tallies import EventCounts


def normal_quantile(alpha: float) -> float:
    """The multiple of a standard error in a two-sided interval."""
    require_alpha(alpha)
    return float(-special.ndtri(alpha / 2))


def quotient(above: float, below: float) -> float:
    """A ratio of counts: infinite if only the second is 0, and NaN if both are."""
    if below:
        return above / below
    return np.inf if above else np.nan


def expected(counts: EventCounts) -> Array:
    """The joint count under independence."""
    result: Array = counts.n * (counts.margins / np.maximum(counts.n, 1)[:, None]).prod(1)
    return result


def ratio(counts: EventCounts) -> Array:
    """The joint count over that expected; NaN where a margin is empty."""
    with np.errstate(invalid="ignore"):
        result: Array = counts.joint / expected(counts)
    return result


@np.errstate(divide="ignore", invalid="ignore")
def analytic_interval(counts: EventCounts, alpha: float) -> dict[str, Array]:
    """The delta method on the log scale. A joint count of 0 gets the exact Poisson limit instead."""
    order, tau = counts.margins.shape[1], ratio(counts)
    variance = (
        1 / counts.joint - 2 * (1 / counts.margins).sum(1) + counts.spread - (order - 1) ** 2 / counts.n
    )
    # With fewer than two units that vary, the ratio is 1 whatever the association.
    informative = (counts.joint > 0) & ((counts.margins < counts.n[:, None]).sum(1) > 1)
    log_error = np.sqrt(np.where(informative, np.maximum(variance, 0), np.nan))
    z = normal_quantile(alpha)
    below = above = z * log_error
    if order == 2:
        # Where both levels are common the ratio hangs on the few clusters with neither, and their count
        # understates its own variance. Square and add its Poisson score limits in place of Wald's.
        neither = counts.n - counts.margins.sum(1) + counts.joint
        reach = z * np.sqrt(neither + z**2 / 4) + np.array([[-1], [1]]) * z**2 / 2
        change = np.where(neither < 10, (reach**2 - z**2 * neither) / counts.n**2, 0)
        below, above = np.sqrt(above**2 + change)
    return {
        "std_error": tau * log_error,
        "lower": np.where(tau == 0, 0, tau * np.exp(-below)),
        "upper": np.where(tau == 0, -np.log(alpha / 2) / expected(counts), tau * np.exp(above)),
    }


@np.errstate(divide="ignore", invalid="ignore")
def kindred(counts: EventCounts) -> dict[str, Array]:
    """The counts, the Fréchet bounds and the other measures. Those of a 2x2 table are NaN above order 2."""
    n, joint, margins = counts.n, counts.joint, counts.margins
    order, tau, apart = margins.shape[1], ratio(counts), expected(counts)
    most, least = margins.min(1), np.maximum(margins.sum(1) - (order - 1) * n, 0)
    free = most > least
    pmi = np.log(tau)
    table = {"n": n, "count": joint} | {f"count_{k + 1}": margins[:, k] for k in range(order)}
    if not (margins % 1).any() and not (joint % 1).any():  # a pooled pair with no order counts half each way
        table = {name: values.astype(np.int64) for name, values in table.items()}
    first, second = margins[:, 0], margins[:, 1]
    neither = n - first - second + joint if order == 2 else np.nan
    alike, unlike = joint * neither, (first - joint) * (second - joint)
    return table | {
        "expected": apart,
        "minimum": least / apart,
        "maximum": most / apart,
        "proportion_of_max": joint / most,
        "durbin": np.where(free, (joint - apart) / (most - apart), np.nan),
        "support": joint / n,
        "confidence": joint / first,
        "pmi": pmi,
        # Units that only occur together have a PMI of -(order - 1) log support.
        "npmi": np.where(tau == 0, -1, pmi / ((order - 1) * np.log(n / joint))),
        "odds_ratio": alike / unlike,
        "yule_q": (alike - unlike) / (alike + unlike),
        "correlation": (alike - unlike) / np.sqrt(first * (n - first) * second * (n - second)),
    }
