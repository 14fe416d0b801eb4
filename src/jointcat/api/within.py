"""`jointcat.within`."""

from collections.abc import Sequence
from typing import Any

from jointcat.data.frames import Frame
from jointcat.data.specification import Specification
from jointcat.errors import warn
from jointcat.inference.sandwich import Covariance
from jointcat.inference.within import WithinRecipe
from jointcat.progress import busy
from jointcat.results.within import WithinFit


def within(
    formula: str,
    data: Frame,
    *,
    cluster: str | Sequence[str],
    covariance: Covariance = "auto",
    weights: str | None = None,
    trials: str | None = None,
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
) -> WithinFit:
    """Compare the units of each cluster with each other, by conditional logistic regression.

    Whatever a cluster's units share, measured or not, is allowed for: as in a fellow-eye comparison, a matched
    case-control study or a crossover. Ordered levels use every cut (Baetschmann, Staub and Winkelmann 2015).

    Parameters
    ----------
    formula, data, cluster
        As in `fit`. A column that is constant within clusters has no estimate, but may enter an interaction.
    covariance : {"auto", "model", "robust"}
        "auto" is cluster-robust with the CR2 correction, and never below the model's own. "model" is the usual one
        of R's clogit, for two levels only. "robust" is the plain sandwich.
    weights, trials, levels, offset
        As in `fit`.

    Returns
    -------
    WithinFit
        The estimates, with their odds ratios and tests.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> jc.within("wheeze ~ age", wheeze, cluster="id").odds_ratios().round(2)
         odds_ratio  lower  upper
    age        0.84   0.73   0.96
    """
    spec = Specification.of(locals())
    with busy("Fitting"):
        result = WithinFit(WithinRecipe(spec, covariance).fit(data))
    warn(result.notices)
    return result
