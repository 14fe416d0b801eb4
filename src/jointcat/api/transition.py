"""`jointcat.transition`."""

from collections.abc import Sequence
from typing import Any

from jointcat.data.frames import Frame
from jointcat.data.specification import LinkName, MarginsName, PenaltyName, Specification
from jointcat.errors import warn
from jointcat.inference.sandwich import Covariance
from jointcat.inference.transition import TransitionRecipe
from jointcat.model.structure import Association
from jointcat.progress import busy
from jointcat.results.transition import TransitionFit


def transition(
    formula: str,
    data: Frame,
    *,
    cluster: str | Sequence[str],
    unit: str,
    absorbing: Any = None,
    group: str | None = None,
    weights: str | None = None,
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
    margins: MarginsName = "cumulative",
    link: LinkName = "logit",
    reference: Any = None,
    thresholds: str | None = None,
    penalty: PenaltyName | None = None,
    covariance: Covariance = "auto",
) -> TransitionFit:
    """Regress each state on the one before, for the share in each state over time and the time spent in it.

    This is a first-order Markov model, fitted by maximum likelihood (Rohde, French, Stewart and Harrell 2024). Each
    series' first row is conditioned on, and the states at missed visits are summed over.

    Parameters
    ----------
    formula : str
        ``"state ~ terms"``. The state before is added as the factor `previous`, unless the formula
        names it, as in ``treated + previous * day``. It is a number where a term computes with it: ``I(previous)``.
    data : DataFrame
        A row for each visit. After an absorbing level, the rows may stop or repeat it.
    cluster : str or list of str
        The column or columns that identify a person.
    unit : str
        The scheduled visit, as numbers, dates or an ordered categorical. Each of its values is one step.
    absorbing : level or list, optional
        The levels that nobody can leave, such as death. By default they are detected; ``[]`` says that there is none.
    group : str, optional
        A column that splits a cluster into series, such as the patients of a centre or the eyes of a person.
    weights, levels, offset, margins, link, reference, thresholds
        As in `fit`.
    penalty : {"firth"}, optional
        As in `fit`.
    covariance : {"auto", "model", "robust"}
        "auto" is clustered, and corrected for few clusters. "model" trusts the Markov assumption, and "robust" is
        the plain sandwich.

    Returns
    -------
    TransitionFit
        The estimates, with `occupancy`, `time_in_state` and their differences.

    Examples
    --------
    >>> import jointcat as jc
    >>> ward = jc.datasets.load("ward")
    >>> fit = jc.transition("state ~ treated + day + age", ward, cluster="patient", unit="day", absorbing=6)
    >>> fit.time_in_state("treated", levels=1)["estimate"].round(1).tolist()
    [12.0, 15.6]
    """
    recipe = TransitionRecipe(Specification.of(locals()), covariance, Association(), absorbing=absorbing)
    with busy("Fitting"):
        result = TransitionFit(recipe.fit(data))
    warn(result.notices)
    return result
