"""`jointcat.analyze`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from jointcat.data.frames import Frame, as_frame
from jointcat.data.prepare import prepare
from jointcat.data.specification import LinkName, MarginsName, Specification
from jointcat.data.survey import Survey
from jointcat.data.transitions import states_alone
from jointcat.errors import JointcatError, warn
from jointcat.inference.sandwich import Covariance
from jointcat.inference.transition import TransitionRecipe, TransitionRecord
from jointcat.model.registry import AssociationLike
from jointcat.model.structure import Association
from jointcat.render.wording import Wording, require_known
from jointcat.report.analysis import Analysis, StatesAnalysis
from jointcat.report.states import StatesSubject
from jointcat.report.subject import Subject
from jointcat.selection.ranking import rank


def analyze(
    formula: str,
    data: Frame,
    *,
    cluster: str | Sequence[str] | None = None,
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
    population. Independence is there to fall back on. Where visits have a level that nobody leaves, such as
    death, the best is instead the model of `transition`, and the findings are the time in each state.

    Parameters
    ----------
    formula, data, cluster, unit, group, time, weights, trials, survey, crossed
        As in `fit`.
    levels, offset, margins, link, reference, thresholds, covariance
        As in `fit`.
    associations : list of str or Structure, optional
        The candidates, each of which is then fitted. One that fails becomes a row with its reason. No
        transition model is then tried. The codes are as in `fit`.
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
    analysis: Analysis
    if associations is None and (steps := _transitions(spec, frame, covariance)):
        words = Wording.of(steps.study.spec, steps.study.heading, labels, nouns, title)
        analysis = StatesAnalysis(StatesSubject.of(steps, words))
    else:
        analysis = Analysis(Subject(rank(spec, frame, associations, covariance), words))
    warn(analysis.best.notices)
    return analysis


def _transitions(spec: Specification, frame: pd.DataFrame, covariance: str) -> TransitionRecord | None:
    """The transition model, if some level is absorbing and one can be fitted. Otherwise the other fits are marked."""
    visit = spec.unit or spec.time
    try:
        # A formula that names the previous state has no design of its own.
        seen = (states_alone if visit else prepare)(spec, frame).attendance
        if not seen.absorbing:
            return None
        scheduled = replace(spec, unit=visit or seen.clocks[0], time=None)
        return TransitionRecipe(scheduled, covariance, Association()).fit(frame)
    except JointcatError:
        return None
