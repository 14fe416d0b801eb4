"""The prior and the posterior of 2x2 tables, as users see them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jointcat.arrays import Seed, seeded
from jointcat.errors import ModelError, Notice, listing
from jointcat.results.draws import as_chains, require_draws
from jointcat.results.text import Summary, grid, number, paragraphs
from jointcat.tables.bayes import comparisons, plots
from jointcat.tables.bayes.counts import CELLS
from jointcat.tables.bayes.marginal import Marginal
from jointcat.tables.bayes.model import TableModel
from jointcat.tables.bayes.shared_margins import TableSolution
from jointcat.tables.layout import sections

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class TableDistribution:
    """A distribution of the margins and the dependence ratio of 2x2 tables."""

    model: TableModel
    solutions: list[TableSolution]

    @property
    def marginals(self) -> Mapping[str, Marginal]:
        """Each parameter's own distribution, with `pdf`, `cdf`, `sf` and `ppf`."""
        names = [name for part in self.model.parts() for name in part.names]
        found = [marginal for solution in self.solutions for marginal in solution.marginals]
        return MappingProxyType(dict(zip(names, found, strict=True)))

    @property
    def params(self) -> pd.Series:
        """The means."""
        return pd.Series({name: m.mean for name, m in self.marginals.items()}, name="mean")

    @property
    def sd(self) -> pd.Series:
        """The standard deviations."""
        return pd.Series({name: m.sd for name, m in self.marginals.items()}, name="sd")

    def quantile(self, q: float | Sequence[float] = (0.025, 0.5, 0.975)) -> Any:
        """A series for one level; for several, a frame with a row for each parameter."""
        found = {name: m.ppf(q) for name, m in self.marginals.items()}
        return pd.DataFrame(found, index=q).T if np.ndim(q) else pd.Series(found, name=q)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Credible intervals with equal tails."""
        return self.tidy(alpha).set_index("term")[["lower", "upper"]]

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row for each parameter: `mean`, `sd`, `lower`, `median` and `upper`."""
        if not isinstance(alpha, float | np.floating) or not 1e-5 <= alpha < 1:
            raise ModelError(f"alpha must lie between 0.00001 and 1, not {alpha!r}.")
        levels = [alpha / 2, 0.5, 1 - alpha / 2]
        rows = [(name, m.mean, m.sd, *m.ppf(levels)) for name, m in self.marginals.items()]
        return pd.DataFrame(rows, columns=["term", "mean", "sd", "lower", "median", "upper"])

    def density(self, name: str, x: ArrayLike) -> Any:
        """One parameter's density at x."""
        return self._marginal(name).pdf(x)

    def prob_tau_above(self, value: float = 1.0) -> Any:
        """The probability that tau exceeds `value`: a number, or a series where strata have their own."""
        if self.model.tau is not None:
            return float(self.model.tau > value)
        found = {name: float(m.sf(value)) for name, m in self.marginals.items() if m.is_ratio}
        return found["tau"] if "tau" in found else pd.Series(found)

    def draws(self, size: int = 4000, *, rng: Seed = None) -> pd.DataFrame:
        """Independent draws from the joint distribution, one column for each parameter."""
        require_draws(size)
        generator = seeded(rng)
        values = np.vstack([solution.draw(size, generator) for solution in self.solutions])
        return pd.DataFrame(values.T, columns=list(self.marginals))

    def to_arviz(self, draws: int = 1000, *, rng: Seed = None) -> Any:
        """Four chains of independent draws, for ArviZ's plots."""
        return as_chains(lambda size: self.draws(size, rng=rng), draws)

    def plot_density(
        self, name: str | None = None, *, label: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """The density of one parameter, or of every stratum's version of it. The default is tau."""
        name, curves = self._curves(name)
        return plots.densities(curves, name, label or self.model.prior.name, ax)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader of these numbers should know."""
        return tuple(
            Notice(
                "infinite-moment",
                f"{name} has no finite {'mean or ' * int(m.mean == np.inf)}standard deviation, because the margins "
                "may be near 0, where tau has no upper bound. Use its quantiles.",
            )
            for name, m in self.marginals.items()
            if m.sd == np.inf
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """The distribution in words and a table."""
        rows = []
        for name, *values in self.tidy(alpha).to_numpy():
            digits = int(np.clip(1 - np.floor(np.log10(max(values[1], 1e-300))), 4, 12))
            rows.append([name, *(number(value, digits) for value in values)])
        table = grid(["", "mean", "sd", f"{50 * alpha:g}%", "median", f"{100 - 50 * alpha:g}%"], rows)
        return sections([paragraphs(self._heading()), table, paragraphs(self._findings())], self.notices)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        table, above = self.tidy().set_index("term"), self.prob_tau_above()
        return {
            "prior": self.model.prior.describe(self.model.tau is None),
            "homogeneous": self.model.homogeneous,
            "params": table["mean"].to_dict(),
            "sd": table["sd"].to_dict(),
            "median": table["median"].to_dict(),
            "conf_int": {name: [row["lower"], row["upper"]] for name, row in table.iterrows()},
            "prob_tau_above": above if isinstance(above, float) else above.to_dict(),
            "notices": list(self.notices),
        }

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return str(self.tidy().to_html(index=False, float_format=number))

    def _marginal(self, name: str) -> Marginal:
        if name not in self.marginals:
            raise ModelError(f"There is no parameter {name!r}. The parameters are {listing(self.marginals)}.")
        return self.marginals[name]

    def _curves(self, name: str | None) -> tuple[str, dict[str, Marginal]]:
        name = name or list(self.marginals)[-1].partition("[")[0]
        found = {key: m for key, m in self.marginals.items() if key.partition("[")[0] == name}
        return name, found or {name: self._marginal(name)}

    def _heading(self) -> list[str]:
        return ["The prior of a 2x2 table", self.model.prior.describe(self.model.tau is None)]

    def _findings(self) -> list[str]:
        chances = {name: float(m.sf(1)) for name, m in self.marginals.items() if m.is_ratio}
        return [
            f"P({name} > 1) {'< 0.0001' if p < 1e-4 else '> 0.9999' if p > 1 - 1e-4 else f'= {p:.4f}'}."
            for name, p in chances.items()
        ]


@dataclass(frozen=True, repr=False, eq=False)
class TablePosterior(TableDistribution):
    """The posterior of one 2x2 table or of several strata."""

    data_notices: tuple[Notice, ...] = ()

    @property
    def counts(self) -> pd.DataFrame:
        """The counts as they were read, one row for each stratum."""
        tables = self.model.tables
        return pd.DataFrame(tables.counts.astype(np.int64), list(tables.strata) or None, CELLS)

    @cached_property
    def prior(self) -> TableDistribution:
        """The prior, with the same summaries, draws and plots."""
        empty = self.model.without_data()
        return TableDistribution(empty, empty.solve())

    @property
    def p_d(self) -> float:
        """The effective number of parameters: the mean deviance less the deviance at the means."""
        mean, at_means, _ = self.model.deviances(self.solutions)
        return mean - at_means

    @property
    def dic(self) -> float:
        """The deviance information criterion, with the multinomial constant."""
        return self.model.deviances(self.solutions)[0] + self.p_d

    @cached_property
    def log_evidence(self) -> float:
        """The logarithm of the probability of the counts, given each stratum's total."""
        integral = sum(solution.log_evidence for solution in self.solutions)
        return float(integral + self.model.log_constant() - self.model.log_prior_mass())

    @cached_property
    def log_bayes_factor(self) -> float:
        """The natural logarithm of `bayes_factor`."""
        null = sum(part.engine.log_evidence() for part in replace(self.model, tau=1.0).parts())
        return 0.0 if self.model.tau == 1 else self.log_evidence - null - self.model.log_constant()

    @property
    def bayes_factor(self) -> float:
        """The evidence for this model against tau = 1 with the same margins. Above 1 favours association."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bayes_factor))

    def sensitivity(self, priors: comparisons.Priors = range(1, 11), alpha: float = 0.05) -> pd.DataFrame:
        """This model under each of `priors` (a list, or a dict that names them), by prior and parameter."""
        return comparisons.across_priors(self, priors, alpha)

    def models(self) -> pd.DataFrame:
        """DIC under this prior with margins and tau separate, shared or constrained, the best first."""
        return comparisons.across_models(self)

    def plot_density(
        self,
        name: str | None = None,
        *,
        prior: bool = False,
        label: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The density of one parameter (tau by default) in every stratum, and with `prior` its prior's."""
        name, curves = self._curves(name)
        behind = self.prior.marginals[next(iter(curves))] if prior else None
        return plots.densities(curves, name, label or "Posterior", ax, behind)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader of these numbers should know."""
        tables, notices = self.model.tables, [*self.data_notices, *super().notices]
        for stratum, (n11, n10, n01, n00) in zip(tables.strata or ("",), tables.counts, strict=True):
            if self.model.tau is None and min(n11 + n10, n01 + n00, n11 + n01, n10 + n00) == 0:
                which = f"Stratum {stratum}" if tables.strata else "The table"
                text = f"{which} has an empty row or column, so it says little about tau: the prior matters."
                notices.append(Notice("empty-margin", text))
        if not self.model.deviances(self.solutions)[2]:
            text = (
                "The means of the margins and of tau form no valid table, so DIC uses the mean cells instead."
            )
            notices.append(Notice("dic-mean-cells", text))
        return tuple(notices)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        model, counts = self.model, self.counts.to_dict("index")
        return super().to_dict() | {
            "events": list(model.tables.events),
            "counts": counts if model.tables.strata else counts[0],
            "shared": ["mu"] * model.shared_margins + ["tau"] * model.shared_ratio,
            "fixed_tau": model.tau,
            **{
                k: getattr(self, k)
                for k in ("dic", "p_d", "log_evidence", "bayes_factor", "log_bayes_factor")
            },
        }

    def _heading(self) -> list[str]:
        model, tables = self.model, self.model.tables
        first, second = (f"P({event})" for event in tables.events)
        margins = f"mu = {first} = {second}" if model.homogeneous else f"mu1 = {first}, mu2 = {second}"
        ratio = f"tau = P(both) / {'mu^2' if model.homogeneous else '(mu1 mu2)'}"
        lines = [f"Bayesian 2x2 table: {tables.counts.sum():.0f} pairs"]
        for stratum, row in zip(tables.strata or ("Counts",), tables.counts, strict=True):
            lines.append(
                f"{stratum}: " + ", ".join(f"{c} = {n:.0f}" for c, n in zip(CELLS, row, strict=True)) + "."
            )
        lines.append(f"{margins}, {ratio}" + ("." if model.tau is None else f", fixed at {model.tau:g}."))
        if shared := ["their margins"] * model.shared_margins + ["tau"] * model.shared_ratio:
            lines.append(f"The strata share {' and '.join(shared)}.")
        return [*lines, model.prior.describe(model.tau is None)]

    def _findings(self) -> list[str]:
        lines = super()._findings()
        if self.model.tau != 1:
            power = self.log_bayes_factor / np.log(10)
            size = f"{self.bayes_factor:.4g}" if abs(power) < 300 else f"10^{power:.0f}"
            lines.append(f"Bayes factor against independence: {size} (above 1 favours association).")
        return [*lines, f"DIC {self.dic:.2f}, with {self.p_d:.2f} effective parameters."]
