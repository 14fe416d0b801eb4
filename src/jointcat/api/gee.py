"""`jointcat.gee`."""

from collections.abc import Sequence
from typing import Any, Literal

from jointcat.data.frames import Frame
from jointcat.data.specification import LinkName, MarginsName, PenaltyName, Specification
from jointcat.data.survey import Survey
from jointcat.errors import warn
from jointcat.estimate.gee.equations import WorkingName
from jointcat.inference.gee import GeeRecipe
from jointcat.inference.sandwich import GeeCovariance
from jointcat.model.structures.dropout import Dropout, as_dropout
from jointcat.progress import busy
from jointcat.results.gee import GeeFit


def gee(
    formula: str,
    data: Frame,
    *,
    cluster: str | Sequence[str] | None = None,
    working: WorkingName = "independence",
    covariance: GeeCovariance = "auto",
    unit: str | None = None,
    group: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    trials: str | None = None,
    survey: Survey | None = None,
    crossed: str | None = None,
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
    margins: MarginsName = "cumulative",
    link: LinkName = "logit",
    reference: Any = None,
    thresholds: str | None = None,
    penalty: PenaltyName | None = None,
    dropout: Literal["mcar", "mar"] | Dropout | None = None,
) -> GeeFit:
    """Fit a marginal regression by generalised estimating equations.

    GEE needs no model of the association, and so has no likelihood and no joint predictions.

    Parameters
    ----------
    formula, data, cluster
        As in `fit`.
    working : {"independence", "exchangeable", "nested", "ar1", "unstructured", "odds-ratio"}
        How the responses of a cluster are weighted. A poor choice costs precision, and the default errors still
        hold. "nested" needs `group`; "ar1" runs within groups, and in `time` if that is given.
    covariance : {"auto", "robust", "model", "kauermann-carroll", "mancl-derouen", "fay-graubard"}
        "auto" is Kauermann and Carroll's sandwich (CR2) with Satterthwaite's degrees of freedom, or a survey's
        own. "robust" is the plain sandwich, "model" trusts the working structure, and the last two are other
        corrections for few clusters.
    unit, group, time, weights, trials, survey, crossed, levels, offset, margins, link, reference, thresholds, penalty
        As in `fit`.
    dropout : {"mar", "mcar"} or Dropout, optional
        By default, where the responses foretell who leaves, each is weighted by one over its probability of still
        being in the study. "mar" always weights, and "mcar" never does. The model of leaving has a rate for each
        visit, and the previous response times the constant covariates, unless a `Dropout` gives its terms. Weights
        need an ordered `unit` and working independence.

    Returns
    -------
    GeeFit
        The estimates, with their effects and checks.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> fit = jc.gee("wheeze ~ smoking", wheeze, cluster="id", working="exchangeable")
    >>> fit.params.round(2).to_dict()
    {'Intercept': -1.82, 'smoking': 0.27}
    """
    spec = Specification.of(locals())
    with busy("Fitting"):
        result = GeeFit(GeeRecipe(spec, covariance, working, as_dropout(dropout)).fit(data))
    warn(result.notices)
    return result
