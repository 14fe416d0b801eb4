"""`jointcat.gee`."""

from collections.abc import Sequence
from typing import Any, Literal

from jointcat.data.frames import Frame
from jointcat.data.prepare import prepare
from jointcat.data.specification import LinkName, MarginsName, Specification
from jointcat.data.survey import Survey
from jointcat.errors import warn
from jointcat.estimate.gee.equations import WorkingName
from jointcat.inference.gee import GeeRecord, gee_needs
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

    Parameters
    ----------
    formula, data, cluster
        As in `fit`.
    working : {"independence", "exchangeable", "nested", "ar1", "unstructured", "odds-ratio"}
        The working association. "nested" needs `group`; "ar1" runs within groups, and in `time` if that is given.
    covariance : {"auto", "robust", "model", "kauermann-carroll", "mancl-derouen", "fay-graubard"}
        "auto" is Kauermann and Carroll's sandwich (CR2) with Satterthwaite's degrees of freedom, or a survey's own.
    unit, group, time, weights, trials, survey, levels, offset, margins, link, reference, thresholds
        As in `fit`.
    dropout : {"mar", "mcar"} or Dropout, optional
        Weight each response by one over its probability of still being in the study.

    Returns
    -------
    GeeFit

    Examples
    --------
    >>> import jointcat as jc
    >>> fit = jc.gee("wheeze ~ smoking", jc.datasets.load("wheeze"), cluster="id", working="exchangeable")
    >>> fit.params.round(2).tolist()
    [-1.82, 0.27]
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
    leaving = as_dropout(dropout)
    with busy("Fitting"):
        result = GeeFit(
            GeeRecord.of(prepare(spec, data, gee_needs(working, leaving)), working, covariance, leaving)
        )
    warn(result.notices)
    return result
