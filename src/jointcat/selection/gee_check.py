"""A likelihood fit beside GEE, whose margins do not depend on the association being right."""

import pandas as pd

from jointcat.inference.record import Record
from jointcat.predict.rows import predict


def beside_gee(fit: Record, gee: Record) -> pd.DataFrame:
    """The coefficients of both; under conditional N, whose intercepts mean something else, their probabilities."""
    if not fit.estimand.marginal:
        rows = fit.study.used[:1]
        risks = {name: predict(own, rows, False).iloc[0] for name, own in [("estimate", fit), ("gee", gee)]}
        return pd.DataFrame(risks).rename(lambda level: f"P({level})").rename_axis("term")
    names = gee.params.index
    table = pd.DataFrame({"estimate": fit.params[names], "std_error": fit.bse[names]})
    return table.assign(gee=gee.params, gee_std_error=gee.bse).rename_axis("term")
