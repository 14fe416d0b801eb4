"""The test that a trial will make: its power, and the clusters or the effect that give a stated power."""

import math
from bisect import bisect
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy import optimize, special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import LimitError, ModelError
from jointcat.planning.analysis import PlannedAnalysis, PlannedWorking
from jointcat.planning.design import Design
from jointcat.planning.responses import Responses
from jointcat.planning.variance import Precision

MAX_CLUSTERS = 10**9
MAX_ODDS_RATIO = 1000
MAX_LEVELS = 30
MAX_CELLS = 240
"""The periods times the thresholds."""
_GROWTH = 1.3
"""A step of the search for an effect."""


@dataclass(frozen=True, eq=False)
class Question:
    """A Wald test of the treatment's log odds ratio, which every `effect` here is."""

    responses: Responses
    working: PlannedWorking
    alpha: float
    sides: int
    null: float
    """The effect at the margin, or 0."""
    side: int
    """-1 if the trial sets out to show an effect below `null`, and 1 if above."""

    @property
    def design(self) -> Design:
        return self.responses.design

    @cached_property
    def analysis(self) -> PlannedAnalysis:
        return PlannedAnalysis(self.design, len(self.responses.control), self.working)

    @property
    def tails(self) -> Array:
        """The signs of the statistics that reject. Beyond a margin only one does."""
        return np.array([self.side, -self.side] if self.sides == 2 and not self.null else [self.side])

    @property
    def beyond(self) -> str:
        """Such as "below 1"."""
        return f"{'above' if self.side > 0 else 'below'} {math.exp(self.null):.4g}"

    def critical(self, df: Array | float) -> Array:
        return np.asarray(-special.stdtrit(df, self.alpha / self.sides))

    def with_design(self, design: Design) -> "Question":
        return replace(self, responses=Responses.of(design, self.responses.control, self.responses.trend))

    def precision(self, effect: float, counts: Array) -> Precision:
        """With clusters in the sequences in the ratio of these counts."""
        return _precision(self, effect, tuple(counts / counts.sum()))

    def power(self, effect: float, known: Precision, clusters: int) -> float:
        """NaN where the clusters are too few for a standard error."""
        df = known.df(clusters)
        if df < 1:
            return math.nan
        error, critical, power = math.sqrt(known.variance / clusters), float(self.critical(df)), 0.0
        for tail in self.tails:
            shift = tail * (effect - self.null) / error
            # SciPy's noncentral t gives NaN far out in a tail.
            chance = np.nan_to_num(special.nctdtr(df, -shift, -critical), nan=shift > 0)
            # An error that grows with the estimate narrows the statistic's spread. Under the null, skewness cancels it.
            narrowing = (
                tail * known.error_slope * error * np.clip(shift, 0, critical) / (1 + critical**2 / 2 / df)
            )
            chance = special.ndtr(special.ndtri(chance) * np.exp(narrowing))
            power += max(chance - known.separation(clusters, tail), 0)
        return float(power)

    def dealt(self, clusters: int) -> Array:
        """The clusters of each sequence."""
        if clusters > MAX_CLUSTERS:
            raise LimitError(f"A trial can have at most {MAX_CLUSTERS:,} clusters.")
        counts = self.design._dealt(clusters)
        if not counts.all():
            raise ModelError(
                f"{clusters} clusters leave a sequence empty. clusters= counts those of all sequences."
            )
        return counts

    def power_at(self, effect: float, clusters: int) -> float:
        power = self.power(effect, self.precision(effect, self.dealt(clusters)), clusters)
        if math.isnan(power):
            raise ModelError(
                f"{clusters} clusters in all are too few for this design: the test would have less than one degree "
                "of freedom."
            )
        return power

    def clusters_for(self, effect: float, power: float) -> int:
        """The fewest that keep to the allocation."""
        if effect == self.null:
            raise ModelError(
                f"No number of clusters gives a power of {power:g}: an odds ratio of {math.exp(effect):.4g} is the "
                "null hypothesis itself. To show that a treatment is no worse, give a margin= beyond the true effect."
            )
        if self.side * (effect - self.null) < 0:
            raise ModelError(
                f"No number of clusters gives a power of {power:g}: the trial is to show an odds ratio "
                f"{self.beyond}, and the true one is {math.exp(effect):.4g}."
            )
        known, block = self.precision(effect, self.design._ratio), int(self.design._ratio.sum())
        blocks = range(block, MAX_CLUSTERS + 1, block)
        place = bisect(blocks, False, key=lambda clusters: self.power(effect, known, clusters) >= power)
        if place == len(blocks):
            raise LimitError(
                f"A power of {power:g} needs over {MAX_CLUSTERS:,} clusters: the odds ratio {math.exp(effect):.8g} is "
                f"too near {math.exp(self.null):.8g}."
            )
        return blocks[place]

    def effect_for(self, clusters: int, power: float) -> float:
        """The nearest to `null`. Wald's power falls again as an arm runs out of events, so the search goes outward."""

        @cache
        def shortfall(distance: float) -> float:
            # On the normal scale power is nearly linear in the effect, so few steps find the root.
            found = self.power_at(self.null + self.side * distance, clusters)
            return float(special.ndtri(power) - special.ndtri(np.clip(found, tol.MACHINE, 1 - tol.MACHINE)))

        error = math.sqrt(self.precision(self.null, self.dealt(clusters)).variance / clusters)
        reach = math.log(MAX_ODDS_RATIO) - self.side * self.null
        near, far = 0.0, min(error * float(self.critical(math.inf) + special.ndtri(power)), reach / 2)
        far = max(far, tol.NO_EFFECT)
        while shortfall(far) > 0:
            if far >= reach or (near and shortfall(far) > shortfall(near)):
                peak = optimize.minimize_scalar(
                    shortfall, bounds=(0, far), options={"xatol": far * tol.ERROR_STEP}
                )
                if peak.fun > 0:
                    raise ModelError(
                        f"No odds ratio {self.beyond} gives {clusters} clusters a power of {power:g}; the most is "
                        f"{special.ndtr(special.ndtri(power) - peak.fun):.3f}. Add clusters or responses."
                    )
                near, far = 0, peak.x
            else:
                near, far = far, min(far * _GROWTH, reach)
        return self.null + self.side * float(optimize.brentq(shortfall, near, far, rtol=tol.NO_EFFECT))


@lru_cache(maxsize=2)
def _precision(question: Question, effect: float, shares: tuple[float, ...]) -> Precision:
    """A search ends on one of its last two steps, and the answer's summary asks for that again."""
    responses = question.responses
    return Precision(responses, responses.logits(effect), np.array(shares), question.working)
