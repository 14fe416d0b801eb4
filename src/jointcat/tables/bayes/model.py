"""What the strata share, and the independent parts into which that divides the posterior.

The models are those of North's thesis, chapter 4. DIC is that of Spiegelhalter and others (2002).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import LimitError, ModelError, listing
from jointcat.tables.bayes.counts import Tables
from jointcat.tables.bayes.priors import ResolvedPrior
from jointcat.tables.bayes.shared_margins import SharedMargins, TableSolution
from jointcat.tables.bayes.shared_ratio import SharedRatio
from jointcat.tables.inputs.options import name_list

MAX_SHARING_RATIO = 100
MAX_FIXED_RATIO = 1e12
"""Beyond this, or its reciprocal, the cells of a table lose their digits."""
_MARGINS = {"mu", "margins", "mu1", "mu2"}


@dataclass(frozen=True)
class IndependentPart:
    """Parameters that are independent of all others. `rows` says which row of the engine serves each stratum."""

    names: tuple[str, ...]
    engine: SharedMargins | SharedRatio
    rows: tuple[int, ...]


@dataclass(frozen=True)
class Deviances:
    """With no multinomial constant. Where the means of mu and tau form no table, the mean cells stand in."""

    mean: float
    at_means: float
    means_form_table: bool


@dataclass(frozen=True)
class TableModel:
    """Tables, their prior, and the constraints on their margins and ratios."""

    tables: Tables
    prior: ResolvedPrior
    homogeneous: bool
    shared_margins: bool
    shared_ratio: bool
    tau: float | None

    def __post_init__(self) -> None:
        k, most = len(self.tables.counts), self.prior.ratio.most_strata
        if self.shared_margins:
            if self.shared_ratio or self.tau is not None:
                return  # their counts are pooled
            # Each stratum's ratio has every other's integral inside its own, so the cost is quadratic.
            what, most = "their margins but not tau", most * (4 if self.homogeneous else 1)
        elif self.shared_ratio:
            what, most = "tau but not their margins", MAX_SHARING_RATIO
        else:
            what, most = "nothing", 20 * most**2
        if k > most:
            raise LimitError(
                f"{k:,} strata share {what}, and the limit for that under {self.prior.name.lower()} is {most:,}. "
                "Merge strata, share both 'mu' and 'tau', or use jointcat.bayes."
            )

    @property
    def shared(self) -> list[str]:
        """What the strata have in common, as `shared=` names it."""
        return [name for name, common in (("mu", self.shared_margins), ("tau", self.shared_ratio)) if common]

    def parts(self) -> list[IndependentPart]:
        """The parts, which take the strata in order."""
        counts, k = self.tables.counts, len(self.tables.counts)
        tags = [f"[{name}]" for name in self.tables.strata] or [""]
        margins = ["mu"] if self.homogeneous else ["mu1", "mu2"]
        ratio, fixed = (["tau"], None) if self.tau is None else ([], float(np.log(self.tau)))

        def block(rows: Array) -> SharedMargins:
            return SharedMargins(rows, self.prior, self.homogeneous, fixed)

        if self.shared_margins and (self.shared_ratio or not ratio):
            return [IndependentPart((*margins, *ratio), block(counts.sum(0, keepdims=True)), (0,) * k)]
        if self.shared_margins:
            return [
                IndependentPart((*margins, *(f"tau{tag}" for tag in tags)), block(counts), tuple(range(k)))
            ]
        if self.shared_ratio and ratio:
            names = (*(name + tag for tag in tags for name in margins), "tau")
            engine = SharedRatio(counts, self.prior, self.homogeneous) if k > 1 else block(counts)
            return [IndependentPart(names, engine, tuple(range(k)))]
        return [
            IndependentPart(tuple(name + tag for name in margins + ratio), block(row[None]), (0,))
            for tag, row in zip(tags, counts, strict=True)
        ]

    def solve(self) -> list[TableSolution]:
        """Integrate every part."""
        parts = self.parts()
        # Strata with equal counts, as in a prior, are integrated once.
        engines = {part.engine.counts.tobytes(): part.engine for part in parts}
        solutions = {key: engine.solve() for key, engine in engines.items()}
        return [solutions[part.engine.counts.tobytes()] for part in parts]

    def without_data(self) -> "TableModel":
        """The same model with every count 0, whose posterior is the prior."""
        return replace(self, tables=replace(self.tables, counts=np.zeros_like(self.tables.counts)))

    def log_multinomial(self) -> float:
        """The logarithm of the multinomial coefficients."""
        counts = self.tables.counts
        return float(special.gammaln(counts.sum(1) + 1).sum() - special.gammaln(counts + 1).sum())

    def log_prior_mass(self) -> float:
        """The logarithm of the prior's mass on valid tables, where truncation leaves that short of 1."""
        if self.tau == 1 or (self.tau is None and self.prior.normalised):
            return 0.0
        return sum(part.engine.log_evidence() for part in self.without_data().parts())

    def deviances(self, solutions: list[TableSolution]) -> Deviances:
        """The mean deviance, and the deviance at the means."""
        rows = [
            solution.means[list(part.rows)] for part, solution in zip(self.parts(), solutions, strict=True)
        ]
        mu1, mu2, tau, both = np.vstack(rows).T

        def cells(p11: Array) -> Array:
            table: Array = np.c_[p11, mu1 - p11, mu2 - p11, 1 - mu1 - mu2 + p11]
            return table

        finite = all(marginal.mean < np.inf for solution in solutions for marginal in solution.marginals)
        valid = finite and bool((cells(tau * mu1 * mu2) > 0).all())
        table = np.maximum(cells(tau * mu1 * mu2 if valid else both), tol.UNDERFLOW)
        mean = sum(solution.mean_log_likelihood for solution in solutions)
        return Deviances(-2 * float(mean), -2 * float((self.tables.counts * np.log(table)).sum()), valid)


def sharing(shared: str | Iterable[str] | None, tables: Tables) -> tuple[bool, bool]:
    """Whether the strata share their margins, and whether they share their ratio."""
    names = set(name_list(shared, "shared"))
    if unknown := names - _MARGINS - {"tau"}:
        raise ModelError(f"Strata can share 'tau' and 'mu' (both margins), not {listing(unknown)}.")
    if names and not tables.strata:
        raise ModelError("shared needs strata: give a dict of tables (--strata).")
    if len(names & {"mu1", "mu2"}) == 1 and not names & {"mu", "margins"}:
        raise ModelError("Strata share both margins or neither. Use 'mu', or 'mu1' with 'mu2'.")
    return bool(names & _MARGINS), "tau" in names


def fixed_ratio(tau: Any) -> float | None:
    """The value at which tau is held, if any."""
    if tau is not None and (
        isinstance(tau, bool)
        or not isinstance(tau, Real)
        or not 1 / MAX_FIXED_RATIO <= float(tau) <= MAX_FIXED_RATIO
    ):
        raise ModelError(
            f"tau fixes the ratio at a number from {1 / MAX_FIXED_RATIO:g} to {MAX_FIXED_RATIO:g}, not {tau!r}. "
            "For a prior on it, use prior=jointcat.TablePrior(tau=...)."
        )
    return None if tau is None else float(tau)
