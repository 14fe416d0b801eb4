"""A likelihood fit beside GEE, whose margins do not depend on the association being right."""

import numpy as np
import pandas as pd

from jointcat.data.frames import column, frequencies
from jointcat.results import text
from jointcat.results.fit import Fit
from jointcat.results.gee import GeeFit

_GROUPS = 5
_FAR = 2.0
_FAR_RISK = 0.05


def beside_gee(fit: Fit, gee: GeeFit) -> pd.DataFrame:
    """The coefficients of both, or under conditional N, whose coefficients mean something else, their risks."""
    if fit.model.conditional:
        return _risks(fit, gee)
    names = gee.params.index
    table = pd.DataFrame({"estimate": fit.params[names], "std_error": fit.bse[names]})
    return table.assign(gee=gee.params, gee_std_error=gee.bse).rename_axis("term")


def _risks(fit: Fit, gee: GeeFit) -> pd.DataFrame:
    """The mean probability of a level above the lowest, in groups of rows from low risk to high."""
    rows, spec, lowest = fit.study.used, fit.study.spec, fit.study.levels.values[0]
    risk = pd.DataFrame(
        {name: 1 - f.predict(rows)[lowest].to_numpy() for name, f in [("estimate", fit), ("gee", gee)]}
    )
    weight = frequencies(column(rows, spec.weights)) if spec.weights else np.ones(len(rows))
    values, place = np.unique(risk["gee"].round(9), return_inverse=True)
    share = np.bincount(place, weight) / weight.sum()
    group = (
        np.arange(len(values)) if len(values) <= _GROUPS else (np.cumsum(share) - share / 2) * _GROUPS // 1
    )[place]
    table = risk.mul(weight, axis=0).groupby(group).sum().div(pd.Series(weight).groupby(group).sum(), axis=0)
    return table.set_axis(pd.Index([f"risk group {i + 1}" for i in range(len(table))], name="term"))


def verdict(fit: Fit, table: pd.DataFrame) -> str:
    """What the comparison shows, in a sentence or two."""
    if fit.model.conditional:
        return (
            f"The coefficients of {fit.association} describe the susceptible, so the check compares the "
            f"probability of a level above {fit.study.levels.values[0]}, in groups of rows from low risk to high. "
            f"The largest difference is {(table['estimate'] - table['gee']).abs().max():.3f}"
            + (", so the association may be pulling the regression." if disagree(fit, table) else ".")
        )
    if (gap := _gaps(table)).empty:
        return "GEE or the fit has no standard errors here, so the two cannot be compared."
    reading = (
        "The association may be pulling the regression" if disagree(fit, table) else "The estimates agree"
    )
    return (
        f"{reading}: the largest difference, for {gap.idxmax()}, is {gap.max():.1f} of GEE's standard errors."
    )


def disagree(fit: Fit, table: pd.DataFrame) -> bool:
    """Whether a coefficient, or under conditional N a probability, is far from GEE's."""
    if fit.model.conditional:
        return bool((table["estimate"] - table["gee"]).abs().max() > _FAR_RISK)
    return bool((_gaps(table) > _FAR).any())


def _gaps(table: pd.DataFrame) -> pd.Series:
    # An estimate without an error is only where the search stopped.
    known = table.dropna()
    return ((known["estimate"] - known["gee"]).abs() / known["gee_std_error"]).dropna()


def as_text(fit: Fit, table: pd.DataFrame) -> str:
    """The table and its verdict."""
    header = {
        "estimate": fit.association,
        "std_error": "std error",
        "gee": "GEE",
        "gee_std_error": "std error",
    }
    rows = ([str(term), *map(text.number, row)] for term, row in table.iterrows())
    return f"{text.grid(['', *(header[name] for name in table)], rows)}\n{text.paragraphs([verdict(fit, table)])}"
