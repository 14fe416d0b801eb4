"""`jointcat.gee`."""

from collections.abc import Sequence
from typing import Any

from jointcat.data.prepare import prepare
from jointcat.data.specification import Specification
from jointcat.errors import warn
from jointcat.results.gee import GeeFit


def gee(
    formula: str,
    data: Any,
    *,
    cluster: str | Sequence[str],
    working: str = "independence",
    covariance: str = "auto",
    unit: str | None = None,
    weights: str | None = None,
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
    margins: str = "cumulative",
    link: str = "logit",
    reference: Any = None,
    thresholds: str | None = None,
) -> GeeFit:
    """Fit a marginal regression by generalised estimating equations.

    `working` is "independence", "exchangeable", "ar1", "unstructured" or "odds-ratio". `covariance` is "robust",
    "model", "mancl-derouen", "kauermann-carroll", "fay-graubard", or "auto": robust from 50 clusters, and
    Mancl-DeRouen with t intervals below. The other arguments are those of `fit`.
    """
    spec = Specification(
        formula, cluster, unit, weights, levels, offset, margins, link, reference, thresholds
    )
    result = GeeFit.of(prepare(spec, data), working, covariance)
    warn(result.notices)
    return result
