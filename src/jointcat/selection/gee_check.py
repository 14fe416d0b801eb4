"""A likelihood fit beside GEE, whose margins do not depend on the association being right."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jointcat.inference.coefficients import parameter_table
from jointcat.inference.record import Record
from jointcat.inference.wald import wald_tests
from jointcat.predict.rows import predict

_FAR, _FAR_RISK = 1.0, 0.05
_LEVEL = 0.05
_GEE = "A second method that needs no model of the association, generalised estimating equations (GEE),"


class Verdict(NamedTuple):
    """Whether the two methods agree in their estimates and in their conclusions, and that in a sentence."""

    agree: bool
    text: str


def beside_gee(fit: Record, gee: Record) -> pd.DataFrame:
    """The coefficients of both; under conditional N, whose intercepts mean something else, their probabilities."""
    if fit.model.conditional:
        rows = fit.study.used[:1]
        risks = {name: predict(own, rows, False).iloc[0] for name, own in [("estimate", fit), ("gee", gee)]}
        return pd.DataFrame(risks).rename(lambda level: f"P({level})").rename_axis("term")
    names = gee.params.index
    table = pd.DataFrame({"estimate": fit.params[names], "std_error": fit.bse[names]})
    return table.assign(gee=gee.params, gee_std_error=gee.bse).rename_axis("term")


def verdict(fit: Record, gee: Record) -> Verdict:
    """What the comparison shows."""
    table = beside_gee(fit, gee)
    if fit.model.conditional:
        gap = (table["estimate"] - table["gee"]).abs().max()
        return Verdict(gap <= _FAR_RISK, f"The fitted probabilities differ from GEE's by {gap:.3f} at most.")
    # An estimate without an error is only where the search stopped.
    known = table.iloc[fit.model.margins.effects or slice(None)].dropna()
    if (gaps := (known["estimate"] - known["gee"]).abs() / known["gee_std_error"]).empty:
        return Verdict(False, "GEE or the fit has no standard errors here, so the two cannot be compared.")
    largest = f"the largest difference, for '{gaps.idxmax()}', is {gaps.max():.1f} of GEE's standard errors."
    why = ""
    if fit.status.selective:
        why = " Being seen depends on earlier responses here, which biases GEE and not a likelihood that is right."
    if differing := _conclusions(fit, gee):
        return Verdict(
            False, f"{_GEE} reaches another conclusion at the 5% level for {differing}; {largest}{why}"
        )
    if gaps.max() > _FAR:
        return Verdict(False, f"{_GEE} gives other estimates, though the same conclusions: {largest}{why}")
    return Verdict(True, f"The estimates and conclusions agree: {largest}")


def _conclusions(fit: Record, gee: Record) -> str:
    """The coefficients and terms that are significant by one method alone, or with opposite signs."""
    own, other = (parameter_table(record).iloc[fit.model.margins.effects] for record in (fit, gee))
    calls = [np.sign(table["estimate"]) * (table["p_value"] < _LEVEL) for table in (own, other)]
    differ = (calls[0] != calls[1]) & own["p_value"].notna() & other["p_value"].notna()
    pairs = {name: (own["p_value"][name], other["p_value"][name]) for name in own.index[differ]}
    tests = wald_tests(fit).merge(wald_tests(gee), on=["part", "term"]).dropna()
    for term, df, p, by_gee in tests[["term", "df_x", "p_value_x", "p_value_y"]].to_numpy():
        # A lone coefficient that was named above would be named twice.
        if (p < _LEVEL) != (by_gee < _LEVEL) and not (
            df == 1 and any(np.isclose(p, a) for a, _ in pairs.values())
        ):
            pairs.setdefault(term, (p, by_gee))
    named = [f"'{name}' (p = {p:.2g}, and by GEE {by_gee:.2g})" for name, (p, by_gee) in pairs.items()]
    return ", ".join(named[:4]) + (", ..." if len(named) > 4 else "")
