"""`jointcat.gee`."""

from collections.abc import Sequence
from typing import Any, Literal

from jointcat.data.frames import Frame
from jointcat.data.specification import LinkName, MarginsName, Specification
from jointcat.data.survey import Survey
from jointcat.errors import warn
from jointcat.estimate.gee.equations import WorkingName
from jointcat.inference.gee import GeeRecord
from jointcat.inference.sandwich import GeeCovariance
from jointcat.model.structures.dropout import Dropout, as_dropout
from jointcat.progress import busy
from jointcat.results.gee import GeeFit


def gee(
    formula: str,
    data: Frame,
    *,
    cluster: str | Sequence[str],
    working: WorkingName = "independence",
    covariance: GeeCovariance = "auto",
    unit: str | None = None,
    group: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    trials: str | None = None,
    survey: Survey | None = None,
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
    margins: MarginsName = "cumulative",
    link: LinkName = "logit",
    reference: Any = None,
    thresholds: str | None = None,
    dropout: Literal["mcar", "mar"] | Dropout | None = None,
) -> GeeFit:
    """Fit a marginal regression by generalised estimating equations.

    GEE needs no model of the association, and so has no likelihood and no joint predictions.

    Parameters
    ----------
    formula : str
        ``"response ~ terms"``, in the syntax of formulaic. It can run Python, so take it only from people you
        trust.
    data : DataFrame
        A pandas or polars frame with one row per unit.
    cluster : str or list of str
        The column or columns that identify a cluster.
    working : {"independence", "exchangeable", "nested", "ar1", "unstructured", "odds-ratio"}
        How the responses of a cluster are weighted. A poor choice costs precision, and the default errors still
        hold. "nested" needs `group`; "ar1" runs within groups, and in `time` if that is given.
    covariance : {"auto", "robust", "model", "kauermann-carroll", "mancl-derouen", "fay-graubard"}
        "auto" is Kauermann and Carroll's sandwich (CR2) with Satterthwaite's degrees of freedom, or a survey's
        own. "robust" is the plain sandwich, "model" trusts the working structure, and the last two are other
        corrections for few clusters.
    unit : str, optional
        The column that names the eye, rater or visit. It is unique within a cluster, or within a group.
    group : str, optional
        A column that splits a cluster, such as the eye when each has many visits.
    time : str, optional
        The column that says when each response was seen, as numbers or dates. Dates count in days from the first.
    weights : str, optional
        A column of whole numbers that counts how often each cluster occurs.
    trials : str, optional
        The response counts events out of this column.
    survey : Survey, optional
        Sampling or propensity weights, with strata and primary sampling units.
    levels : list, optional
        The response's levels from lowest to highest. Text levels need it, or an ordered categorical.
    offset : str, optional
        A column that is added to the linear predictor.
    margins : {"cumulative", "adjacent", "nominal"}
        The regression of more than two levels: on being above each cut, on each step to the next level, or on
        each level against the `reference`.
    link : {"logit", "probit", "cloglog", "log", "identity"}
        The last two are for two levels, and give risk ratios and risk differences. Adjacent and nominal margins
        are logit.
    reference : level, optional
        The reference level of nominal margins; by default the first.
    thresholds : str, optional
        Terms that the cut points vary by, and that are so freed from proportional odds. Given the `unit` column,
        each unit may have a scale of its own.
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
    spec = Specification(
        formula,
        cluster,
        unit,
        weights,
        levels,
        offset,
        margins,
        link,
        reference,
        thresholds,
        group,
        time,
        trials,
        survey,
    )
    with busy("Fitting"):
        result = GeeFit(GeeRecord.fitted(spec, data, working, covariance, as_dropout(dropout)))
    warn(result.notices)
    return result
