"""`jointcat.fit`."""

from collections.abc import Sequence
from typing import Any

from jointcat.data.frames import Frame
from jointcat.data.prepare import prepare
from jointcat.data.specification import LinkName, MarginsName, PenaltyName, Specification
from jointcat.data.survey import Survey
from jointcat.errors import warn
from jointcat.estimate.likelihood.space import listed_constraints
from jointcat.inference.likelihood import LikelihoodRecipe
from jointcat.inference.sandwich import Covariance
from jointcat.model.registry import AssociationLike, resolve
from jointcat.model.structures.dropout import Dropout, Mechanism
from jointcat.progress import busy
from jointcat.results.fit import Fit


def fit(
    formula: str,
    data: Frame,
    *,
    cluster: str | Sequence[str] | None = None,
    association: AssociationLike,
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
    constraints: Sequence[str] | None = None,
    dropout: Mechanism | Dropout | None = None,
    covariance: Covariance = "auto",
) -> Fit:
    """Fit a marginal regression and an association by maximum likelihood.

    Parameters
    ----------
    formula : str
        ``"response ~ terms"``, in the syntax of formulaic. It can run Python, so take it only from people you
        trust.
    data : DataFrame
        A pandas or polars frame with one row per unit.
    cluster : str or list of str
        The column or columns that identify a cluster. Only a `survey` with one row for each person needs none.
    association : str or Structure
        A code, or structures joined by ``+``. There is no default, since a wrong one can distort the regression;
        `analyze` tries several. Valid at any margins: ``I``, ``gaussian``, ``gaussian-nested``,
        ``gaussian-slope``, ``odds-ratio``, ``L-odds``, ``L3-odds``, ..., ``M-odds``, ``M-odds-symmetric``,
        ``M-odds-uniform`` and ``LM-odds``; by pairwise likelihood ``gaussian-pairwise``, ``gaussian-ar1`` and
        ``gaussian-unstructured``. With constant dependence ratios: ``N``, ``N-marginal``, ``L``, ``L3``, ...,
        ``B``, ``D``, ``M``, ``M2``, ``LM``, ``saturated`` and ``saturated-symmetric``. ``N`` can stand in front
        of most, as in ``NM``.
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
    crossed : str, optional
        A column that is sampled too, such as the rater or the item. The regression's errors are then two-way,
        and hold for new values of it as well as for new clusters.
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
    penalty : {"firth"}, optional
        Firth's penalty, which gives finite estimates where a group has no events, or nothing else. Intervals
        and p-values then come from the penalised profile.
    constraints : list of str, optional
        Each reads ``"name = name"`` or ``"name = number"``, with the names of `Fit.params`.
    dropout : {"mcar", "mar", "mnar"} or Dropout, optional
        A model of leaving the study, which depends on no response, on the last one seen, or also on the unseen
        one. It needs a `unit` whose values have an order.
    covariance : {"auto", "model", "robust"}
        "auto" holds whether or not the association is right, and is corrected for few clusters. "model" trusts
        the association, and "robust" is the plain sandwich.

    Returns
    -------
    Fit
        The estimates, with their effects, joint predictions and checks.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="gaussian")
    >>> fit.params.round(2).to_dict()
    {'Intercept': -0.85, 'age': -0.11, 'smoking': 0.25, 'rho': 0.6}
    """
    spec = Specification.of(locals())
    recipe = LikelihoodRecipe(
        spec, covariance, resolve(association, dropout), listed_constraints(constraints)
    )
    study = prepare(spec, data, recipe.needs)
    with busy("Fitting"):
        result = Fit(recipe.fit_study(study))
    warn(result.notices)
    return result
