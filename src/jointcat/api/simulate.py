"""`jointcat.simulate`."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array, Seed
from jointcat.data.frames import Frame, as_frame, column
from jointcat.data.prepare import prepare
from jointcat.data.specification import LinkName, MarginsName, Needs, Specification
from jointcat.data.study import Study
from jointcat.errors import DataError, ModelError, listing
from jointcat.estimate.likelihood.space import parameter_index
from jointcat.model.joint import Model
from jointcat.model.registry import AssociationLike, resolve
from jointcat.model.scales import SCALES
from jointcat.model.structures.dropout import Dropout, Mechanism
from jointcat.predict import simulation
from jointcat.predict.clusters import fault, spelling


def simulate(
    formula: str,
    data: Frame,
    *,
    cluster: str | Sequence[str],
    association: AssociationLike,
    params: Mapping[str, float] | pd.Series,
    levels: Sequence[Any] = (0, 1),
    unit: str | None = None,
    group: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
    margins: MarginsName = "cumulative",
    link: LinkName = "logit",
    reference: Any = None,
    thresholds: str | None = None,
    dropout: Mechanism | Dropout | None = None,
    rng: Seed = None,
) -> pd.DataFrame:
    """Draw responses from a model with stated parameters.

    Parameters
    ----------
    formula : str
        ``"response ~ terms"``, in the syntax of formulaic. It can run Python, so take it only from people you
        trust.
    data : DataFrame
        A pandas or polars frame with one row of covariates per unit. It needs no response.
    cluster : str or list of str
        The column or columns that identify a cluster.
    association : str or Structure
        A code such as ``gaussian``, ``odds-ratio``, ``L-odds`` or ``NM``, or structures joined by ``+``. `fit`
        lists the codes.
    params : dict or pandas.Series
        Every parameter, by the name and on the scale of `Fit.params`. With ``{}`` the error lists the names.
    levels : list
        The response's levels from lowest to highest.
    unit : str, optional
        The column that names the eye, rater or visit. It is unique within a cluster, or within a group.
    group : str, optional
        A column that splits a cluster, such as the eye when each has many visits.
    time : str, optional
        The column that says when each response was seen, as numbers or dates. Dates count in days from the first.
    weights : str, optional
        A column of whole numbers. A cluster of weight w becomes w clusters with new ids.
    trials : str, optional
        The response counts events out of this column.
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
    dropout : {"mcar", "mar", "mnar"} or Dropout, optional
        A model of leaving the study, which depends on no response, on the last one seen, or also on the unseen
        one. It needs a `unit` whose values have an order.
    rng : int or numpy.random.Generator, optional
        The seed.

    Returns
    -------
    pandas.DataFrame
        `data` with the response. Under `dropout`, responses after a cluster leaves are missing.

    Examples
    --------
    >>> import pandas as pd
    >>> import jointcat as jc
    >>> plan = pd.DataFrame({"id": [1, 1, 2, 2], "treated": [0, 0, 1, 1]})
    >>> truth = {"Intercept": 0, "treated": -1, "rho": 0.5}
    >>> trial = jc.simulate("y ~ treated", plan, cluster="id", association="gaussian", params=truth, rng=1)
    >>> trial.columns.tolist()
    ['id', 'treated', 'y']
    """
    resolved, named = resolve(association, dropout), None if trials and tuple(levels) == (0, 1) else levels
    spec = Specification(
        formula,
        cluster,
        unit,
        weights,
        named,
        offset,
        margins,
        link,
        reference,
        thresholds,
        group,
        time,
        trials,
    )
    frame = as_frame(data)
    if not len(frame):
        raise DataError("The data have no rows. Give one row of covariates for each unit.")
    if weights is not None:
        column(frame, weights, "weights column")
    frame = simulation.expanded(spec, frame, resolved.needs)[0]
    singles, origin = simulation.trial_rows(spec, frame)
    study = _study(spec, singles, resolved.needs)
    model = Model.of(study, resolved)
    theta, table = _theta(study, model, params), study.arrange(singles, collapse=False)
    with np.errstate(all="ignore"):
        for block in model.sized(table.clusters.blocks):
            if found := fault(model.at(theta, block)):
                raise ModelError(
                    f"The parameters give a negative probability at {study.locate(table, found.row)}: they lie "
                    f"beyond the edge where {found.edge}. Thresholds must rise, and a dependence ratio or a kappa "
                    "must suit the margins; 'gaussian' and 'odds-ratio' suit any margins."
                )
    return simulation.with_responses(study, frame, simulation.draw(model, theta, table, rng), origin)


def _study(spec: Specification, frame: pd.DataFrame, needs: Needs) -> Study:
    """The study of the covariates, under a stand-in response that shows every level."""
    levels = (0, 1) if spec.trials else spec.levels
    if levels is None or isinstance(levels, str) or len(levels) < 2:
        raise ModelError(f"levels must list two or more levels of the response, not {levels!r}.")
    if len(frame) < len(levels):
        raise DataError(f"{len(levels)} levels need at least as many rows, and the data have {len(frame)}.")
    if spec.response in [*spec.keys, spec.weights]:
        raise ModelError(f"The response '{spec.response}' would overwrite a column that the model needs.")
    # With one level nearly everywhere, clusters with equal covariates still collapse.
    codes = np.pad(np.arange(len(levels)), (0, len(frame) - len(levels)))
    stand_in = pd.Series(levels, dtype=object).infer_objects().take(codes).array
    study = prepare(spec, frame.assign(**{spelling(frame, spec.response): stand_in}), needs)
    if "a missing response" in study.left_out:
        raise ModelError(f"One of the levels {listing(levels)} stands for a missing value. Rename it.")
    if "a missing covariate" in study.left_out:
        study.arrange(frame)  # names the covariate and its rows
    return study


def _theta(study: Study, model: Model, params: Mapping[str, float] | pd.Series) -> Array:
    """The coefficients behind the named parameters."""
    if not isinstance(params, Mapping | pd.Series):
        raise ModelError(f"params must be a dict with a value for each of {listing(model.names, 200)}.")
    values = np.full(model.size, np.nan)
    for name, value in params.items():
        try:
            i = parameter_index(model.names, str(name))
        except ModelError as error:
            raise ModelError(" ".join([str(error), *study.notices])) from None
        parameter, (low, high) = model.parameters[i], model.parameters[i].limits
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise ModelError(f"The parameter '{name}' must be a finite number, not {value!r}.")
        if not np.isnan(values[i]):
            raise ModelError(f"The parameter '{parameter.name}' is given twice.")
        # A fit that ends on a limit reports it to within rounding.
        if not low - 1e-12 * abs(low) <= float(value) <= high + 1e-12 * abs(high):
            raise ModelError(f"{name} = {value} is outside its range, from {low:g} to {high:g}.")
        values[i] = SCALES[parameter.scale].to(np.array(value, float))
    if absent := np.array(model.names)[np.isnan(values)].tolist():
        raise ModelError(f"params has no value for {listing(absent, 200)}.")
    theta: Array = np.linalg.solve(model.to_user, values)
    return theta
