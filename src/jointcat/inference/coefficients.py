"""The table of a fit's parameters, and its covariates' effects on the scale that a paper gives them."""

import numpy as np
import pandas as pd

from jointcat.arguments import require_alpha
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import interval, p_values, quantile, wald_statistic

MEASURES = {"logit": "odds_ratio", "log": "risk_ratio", "identity": "risk_difference"}


def parameter_table(fit: Record, alpha: float = 0.05) -> pd.DataFrame:
    """`wald_table`, with the likelihood ratio's test of an association's only parameter, which costs a fit."""
    table = wald_table(fit, alpha)
    if test := fit.no_association:
        table.loc[table["part"] == "association", ["statistic", "p_value"]] = test
    return table


def wald_table(fit: Record, alpha: float) -> pd.DataFrame:
    """By name: the `part` of the model, estimate, error, test and an interval that respects the range."""
    require_alpha(alpha)
    parameters, values, se, df = fit.model.parameters, fit.natural[0], fit.bse.to_numpy(), fit.df
    # Constraints can hold the classes in an order that leaves a kappa above 1.
    scales = np.array([p.interval for p in parameters], object)
    scales[(scales == "logit") & (values > 1)] = "log"
    null = np.array([np.nan if p.null is None else p.null for p in parameters])
    statistic, ends = np.empty(len(values)), np.empty((len(values), 2))
    for scale in set(scales):
        own = scales == scale
        statistic[own] = wald_statistic(values[own], se[own], null[own], scale)
        ends[own] = interval(values[own], se[own], scale, alpha, df[own])
    ends = np.maximum(ends, [[p.limits[0]] for p in parameters])
    if (known := fit.components(alpha)) is not None:
        # A variance near 0 has a better interval than Wald's.
        for name, low, high in zip(known.index, known["lower"], known["upper"], strict=True):
            ends[np.array(fit.model.names) == name] = low, high
    p = p_values(statistic, df)
    if fit.model.margins.penalised:
        own = np.flatnonzero(np.isfinite(se[: fit.model.margins.size]))
        ends[own, 0], ends[own, 1], p[own] = fit.limits(fit.model.to_user[own], alpha).T
        statistic[own] = np.copysign(quantile(p[own], df[own]), values[own])
    columns = {
        "part": [p.part for p in parameters], "estimate": values, "std_error": se, "statistic": statistic,
        "df": df, "p_value": p, "lower": ends[:, 0], "upper": ends[:, 1],
    }  # fmt: skip
    return pd.DataFrame(columns, pd.Index(fit.model.names, name="term"))


def measure(fit: Record) -> str:
    """What `effect_sizes` are: "odds_ratio", "risk_ratio", "risk_difference" or "coefficient"."""
    return MEASURES.get(fit.model.margins.link, "coefficient")


def effect_sizes(fit: Record, alpha: float = 0.05) -> pd.DataFrame:
    """For each covariate's column, the `measure` under its own name, `lower`, `upper` and `p_value`."""
    rows = fit.model.margins.effects
    own = wald_table(fit, alpha).iloc[rows]
    sizes = own[["estimate", "lower", "upper"]].to_numpy(copy=True)
    # Under separation, the value is only where the search stopped.
    sizes[own.index.isin(fit.status.separated), 0] *= np.inf
    if measure(fit).endswith("ratio"):
        with np.errstate(over="ignore"):
            sizes = np.exp(sizes)
    table = pd.DataFrame(sizes, [fit.model.names[i] for i in rows], [measure(fit), "lower", "upper"])
    return table.assign(p_value=own["p_value"].to_numpy())
