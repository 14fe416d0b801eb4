"""`jointcat.analyze`."""

from collections.abc import Mapping, Sequence
from typing import Any

from jointcat.data.frames import Frame, as_frame
from jointcat.data.specification import LinkName, MarginsName, Specification
from jointcat.data.survey import Survey
from jointcat.errors import warn
from jointcat.inference.sandwich import Covariance
from jointcat.model.registry import AssociationLike
from jointcat.render.wording import Wording, require_known
from jointcat.report.analysis import Analysis
from jointcat.report.subject import Subject
from jointcat.selection.ranking import rank


def analyze(
    formula: str,
    data: Frame,
    *,
    cluster: str | Sequence[str],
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
    associations: Sequence[AssociationLike] | None = None,
    covariance: Covariance = "auto",
    labels: Mapping[str, str] | None = None,
    nouns: Sequence[str] | None = None,
    title: str | None = None,
) -> Analysis:
    """Fit the structures that suit the data, rank them by AIC, and check the best.

    The best is never a fit whose regression its association has pulled, and its effects are those of the whole
    population. Independence is there to fall back on.

    Parameters
    ----------
    formula, data, cluster, unit, group, time, weights, trials, survey, crossed
        As in `fit`.
    levels, offset, margins, link, reference, thresholds, covariance
        As in `fit`.
    associations : list of str or Structure, optional
        The candidates, each of which is then fitted. One that fails becomes a row with its reason.
    labels : dict, optional
        Words for columns and their values, in every sentence, table and plot:
        ``{"duration": "Duration of diabetes (years)", "arm[1]": "Active"}``. They add to the labels that the data
        carry in ``attrs["labels"]``.
    nouns : tuple of str, optional
        The plurals for clusters and units, as in ``("people", "eyes")``, or for clusters, groups and units.
    title : str, optional
        The report's title. By default it names the response and the covariates.

    Returns
    -------
    Analysis
        The ranking, the best fit, its checks and the report.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> jc.analyze("wheeze ~ age", wheeze, cluster="id", associations=["I", "gaussian"]).best.association
    'gaussian'
    """
    spec = Specification.of(locals())
    frame = as_frame(data)
    words = Wording.of(spec, frame, labels, nouns, title)
    require_known(labels or (), [(spec, frame)])
    analysis = Analysis(Subject(rank(spec, frame, associations, covariance), words))
    warn(analysis.best.notices)
    return analysis
