"""Whom a regression's coefficients describe. Code above this layer reads these fields, and never the model's kind."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimand:
    """The words for a coefficient, and whether it is an effect in the population. Each text may be empty."""

    adjective: str
    """Before the regression's name, as in "marginal logistic regression"."""
    given: str = ""
    """What the fitted equation conditions on, as in P(y = 1 | susceptible)."""
    whom: str = ""
    """After "effects". It may hold {cluster}, {clusters}, {unit} and {units}, for the study's nouns."""

    @property
    def marginal(self) -> bool:
        """Whether the coefficients can be set beside those of GEE."""
        return not self.given

    def among(
        self, cluster: str = "cluster", clusters: str = "clusters", unit: str = "unit", units: str = "units"
    ) -> str:
        """`whom` in a study's nouns."""
        return self.whom.format(cluster=cluster, clusters=clusters, unit=unit, units=units)


POPULATION = Estimand("marginal")
SUSCEPTIBLE = Estimand("", "susceptible", "in susceptible {clusters}")
