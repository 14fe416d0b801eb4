"""The distributions that users give as priors: SciPy's, or text such as "normal(0, 1)"."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from jointcat.errors import ModelError

FAMILIES: dict[str, Callable[..., Any]] = {
    "normal(mean, sd)": stats.norm,
    "t(df, centre, scale)": stats.t,
    "cauchy(centre, scale)": stats.cauchy,
    "logistic(centre, scale)": stats.logistic,
    "lognormal(mean of log, sd of log)": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
    "gamma(shape, rate)": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "exponential(rate)": lambda rate: stats.expon(scale=1 / rate),
    "beta(a, b)": stats.beta,
    "uniform(lowest, highest)": lambda low, high: stats.uniform(low, high - low),
}


def scalar(name: str, given: Any, otherwise: str = "To fix a value, use constraints=.") -> tuple[Any, str]:
    """The frozen continuous distribution that the prior for `name` stands for, and its description."""
    frozen, label = None, str(given).strip()
    if isinstance(given, str):
        family, numbers = _parsed(given)
        for form, make in FAMILIES.items():
            if form.startswith(f"{family}(") and len(numbers) == form.count(",") + 1:
                with np.errstate(all="ignore"):
                    frozen = make(*np.array(numbers))
    elif isinstance(getattr(given, "dist", None), stats.rv_continuous):
        arguments = [*map(str, given.args), *(f"{key}={value}" for key, value in given.kwds.items())]
        frozen, label = given, f"scipy.stats.{given.dist.name}({', '.join(arguments)})"
    if frozen is None:
        raise ModelError(
            f"The prior for '{name}' must be a frozen continuous SciPy distribution, such as "
            f"scipy.stats.norm(0, 1), or one of {', '.join(FAMILIES)} as text, not {given!r}. {otherwise}"
        )
    with np.errstate(all="ignore"):
        median = frozen.median()
    if np.ndim(median) or not np.isfinite(median):
        raise ModelError(
            f"The prior {label} for '{name}' is not one proper distribution: its numbers are not valid."
        )
    return frozen, label


def concentrations(given: Any, levels: int) -> list[float]:
    """One Dirichlet weight per level, from "dirichlet(2)", "dirichlet(1, 2, 3)" or SciPy's `dirichlet`."""
    family, alpha = _parsed(given) if isinstance(given, str) else ("dirichlet", getattr(given, "alpha", []))
    alpha = list(alpha) * (levels if len(alpha) == 1 else 1)
    if family != "dirichlet" or len(alpha) != levels or not all(0 < a < np.inf for a in alpha):
        raise ModelError(
            f"The prior for 'margins' reads 'dirichlet(1)', or has one weight for each of the {levels} levels "
            f"that occur, all above 0; {given!r} does not."
        )
    return [float(a) for a in alpha]


def _parsed(text: str) -> tuple[str, list[float]]:
    """The family and its numbers; no numbers if the text has another form."""
    found = re.fullmatch(r"\s*([\w-]+)\s*\((.*)\)\s*", text.lower())
    try:
        return (found[1].replace("-", ""), [float(x) for x in found[2].split(",")]) if found else ("", [])
    except ValueError:
        return "", []
