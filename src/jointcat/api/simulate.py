"""`jointcat.simulate`."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array, Seed
from jointcat.data.cluster_means import with_cluster_means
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
    formula
        As in `fit`.
    data : DataFrame
        A pandas or polars frame with one row of covariates per unit. It needs no response.
    cluster, association, unit, group, time, trials
        As in `fit`.
    offset, margins, link, reference, thresholds, dropout
        As in `fit`.
    params : dict or pandas.Series
        Every parameter, by the name and on the scale of `Fit.params`. With ``{}`` the error lists the names.
    levels : list
        The response's levels from lowest to highest.
    weights : str, optional
        A column of whole numbers. A cluster of weight w becomes w clusters with new ids.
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
    resolved = resolve(association, dropout)
    named = None if trials and np.array_equal(levels, (0, 1)) else levels
    spec = Specification.of(locals() | {"levels": named})
    frame = with_cluster_means(as_frame(data), spec.formula, spec.cluster)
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
        if not low - tol.ROUNDING * abs(low) <= float(value) <= high + tol.ROUNDING * abs(high):
            raise ModelError(f"{name} = {value} is outside its range, from {low:g} to {high:g}.")
        values[i] = SCALES[parameter.scale].to(np.array(value, float))
    if absent := np.array(model.names)[np.isnan(values)].tolist():
        raise ModelError(f"params has no value for {listing(absent, 200)}.")
    theta: Array = np.linalg.solve(model.to_user, values)
    return theta
