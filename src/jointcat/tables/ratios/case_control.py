"""The dependence ratio of disease and exposure in a case-control study with a known population.

The estimate is that of North's thesis, section 1.2.5, and the interval is Koopman's (1984).
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from jointcat import tolerances as tol
from jointcat.errors import DataError, Notice
from jointcat.render.document import Document, Text
from jointcat.render.phrases import confidence, number, span
from jointcat.render.result import Result
from jointcat.tables.inputs.crosstabs import is_count
from jointcat.tables.ratios.measures import normal_quantile, quotient

_NEARLY_NONE = 1e-6
"""Stands in for a count of 0, so that the search for the finite limit has a start."""


@dataclass(frozen=True, repr=False)
class CaseControl(Result):
    """The result of `case_control`.

    Attributes
    ----------
    ratio : float
        P(disease and exposure) / (P(disease) P(exposure)) in the population.
    lower, upper : float
        Its score interval.
    odds_ratio : float
        That of the sample.
    prevalence : float
        The share of cases in the population.
    exposure : float
        The estimated share of the population that is exposed.
    alpha : float
        One minus the level of the interval.
    notices : tuple of Notice
        What a reader of the numbers should know.
    """

    ratio: float
    lower: float
    upper: float
    odds_ratio: float
    prevalence: float
    exposure: float
    alpha: float
    notices: tuple[Notice, ...] = ()

    def _describe(self) -> Document:
        interval = f"{confidence(self.alpha)} interval {span(self.lower, self.upper)}"
        body = [
            Text(
                f"Dependence ratio {number(self.ratio)} ({interval}): the risk among the exposed over the risk "
                "in the whole population."
            ),
            Text(
                f"Odds ratio {number(self.odds_ratio) or 'undefined'}. In the population, {self.prevalence:.4g} "
                f"are cases and an estimated {self.exposure:.4g} are exposed."
            ),
        ]
        return Document("Case-control study", body, self.notices, vars(self))


def case_control(
    *,
    exposed_cases: int,
    cases: int,
    exposed_controls: int,
    controls: int,
    population: int,
    population_cases: int | None = None,
    alpha: float = 0.05,
) -> CaseControl:
    """Estimate the dependence ratio of disease and exposure from a case-control study.

    The cases and the controls must be unmatched random samples from a population of known size. The interval is
    Koopman's score interval for the ratio of the two exposed shares, with the prevalence taken as known.

    Parameters
    ----------
    exposed_cases, cases : int
        The sampled cases who are exposed, and all of them.
    exposed_controls, controls : int
        The same for the people sampled from those without the disease.
    population : int
        The size of the population, cases included.
    population_cases : int, optional
        The number of cases in the population. By default all of them were sampled.
    alpha : float
        One minus the level of the interval.

    Returns
    -------
    CaseControl
        The ratio with its interval, and the odds ratio.

    Examples
    --------
    >>> import jointcat as jc
    >>> study = jc.case_control(
    ...     exposed_cases=10, cases=20, exposed_controls=5, controls=20, population=100_000
    ... )
    >>> round(study.ratio, 4)
    1.9996
    """
    z = normal_quantile(alpha)
    ill = cases if population_cases is None else population_cases
    given = {
        "exposed_cases": exposed_cases,
        "cases": cases,
        "exposed_controls": exposed_controls,
        "controls": controls,
        "population": population,
        "population_cases": ill,
    }
    for name, value in given.items():
        # Unlike an option, a count of people may come as a float: a cell of a table, or 1e6.
        if not is_count(value):
            raise DataError(f"{name} must be a whole number, 0 or more, not {value!r}.")
    a, m, b, n = map(float, (exposed_cases, cases, exposed_controls, controls))
    faults = {
        "There must be at least one case and one control.": min(m, n) == 0,
        "More cases or controls are exposed than were sampled.": a > m or b > n,
        "The population has fewer cases, or fewer people without the disease, than were sampled.": (
            ill < m or population - ill < n
        ),
        "No one is exposed, so the ratio is undefined.": a + b == 0,
    }
    for fault, found in faults.items():
        if found:
            raise DataError(fault)

    def excess(log_ratio: float) -> float:
        """Koopman's score statistic for the ratio of the two exposed shares, less its critical value."""
        r = np.exp(log_ratio)
        middle = r * (m + b) + a + n
        p = 2 * (a + b) / (middle + np.sqrt(max(middle**2 - 4 * r * (m + n) * (a + b), 0)))
        variance = r * p * (1 - r * p) / m + r**2 * p * (1 - p) / n
        return float((a / m - r * b / n) ** 2 / max(variance, tol.UNDERFLOW) - z**2)

    # The dependence ratio rises with that ratio of shares, so its limits carry over.
    prevalence = ill / population
    centre = np.log(max(a, _NEARLY_NONE) / m / (max(b, _NEARLY_NONE) / n))
    low = optimize.brentq(excess, centre - 60, centre) if a else -np.inf
    high = optimize.brentq(excess, centre, centre + 60) if b else np.inf
    lower, upper = (float(1 / (prevalence + (1 - prevalence) * np.exp(-end))) for end in (low, high))
    exposure = prevalence * a / m + (1 - prevalence) * b / n
    odds_ratio = quotient(a * (n - b), b * (m - a))
    return CaseControl(a / m / exposure, lower, upper, odds_ratio, prevalence, exposure, alpha)
