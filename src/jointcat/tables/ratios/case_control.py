"""The dependence ratio of disease and exposure in a case-control study with a known population."""

from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from jointcat.errors import DataError, Notice
from jointcat.results.text import Summary, number, paragraphs
from jointcat.tables.layout import listed, sections
from jointcat.tables.ratios.measures import normal_quantile


@dataclass(frozen=True)
class CaseControl:
    """P(disease and exposure) / (P(disease) P(exposure)) in the population, with its score interval."""

    ratio: float
    lower: float
    upper: float
    odds_ratio: float
    prevalence: float
    """The share of cases in the population."""
    exposure: float
    """The estimated share of the population that is exposed."""
    alpha: float
    notices: tuple[Notice, ...] = ()

    def summary(self) -> Summary:
        """The ratio in a sentence."""
        sentences = [
            f"Dependence ratio {number(self.ratio)} ({100 * (1 - self.alpha):g}% interval {number(self.lower)} "
            f"to {number(self.upper)}): the risk among the exposed over the risk in the whole population.",
            f"Odds ratio {number(self.odds_ratio) or 'undefined'}. In the population, {self.prevalence:.4g} are "
            f"cases and an estimated {self.exposure:.4g} are exposed.",
        ]
        return sections([paragraphs(sentences)], self.notices)

    def to_dict(self) -> dict[str, Any]:
        """The attributes as plain values."""
        return asdict(self) | {"notices": listed(self.notices)}

    def _repr_html_(self) -> str:
        return str(pd.DataFrame([asdict(self)]).drop(columns="notices").to_html(index=False))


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
    """The ratio from unmatched random samples of the cases and of the others in a `population` of known size.

    `population_cases` is the number of cases in the population; by default all of them were sampled.
    """
    z, ill = normal_quantile(alpha), cases if population_cases is None else population_cases
    given = {"exposed_cases": exposed_cases, "cases": cases, "exposed_controls": exposed_controls}
    for name, value in (
        given | {"controls": controls, "population": population, "population_cases": ill}
    ).items():
        if not isinstance(value, Real) or not float(value).is_integer() or value < 0:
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
        return float((a / m - r * b / n) ** 2 / max(variance, 1e-300) - z**2)

    # The dependence ratio rises with that ratio of shares, so its limits carry over.
    prevalence = ill / population
    centre = np.log(max(a, 1e-6) / m / (max(b, 1e-6) / n))
    low = optimize.brentq(excess, centre - 60, centre) if a else -np.inf
    high = optimize.brentq(excess, centre, centre + 60) if b else np.inf
    lower, upper = (float(1 / (prevalence + (1 - prevalence) * np.exp(-end))) for end in (low, high))
    exposure = prevalence * a / m + (1 - prevalence) * b / n
    alike, unlike = a * (n - b), b * (m - a)
    odds_ratio = alike / unlike if unlike else np.inf if alike else np.nan
    return CaseControl(a / m / exposure, lower, upper, odds_ratio, prevalence, exposure, alpha)
