"""What the prior and the posterior of 2x2 tables both give their user."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jointcat import tolerances as tol
from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.errors import ModelError, Notice
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.phrases import number
from jointcat.results.posterior.base import ExactPosterior
from jointcat.tables.bayes import plots
from jointcat.tables.bayes.marginal import RESOLVED, Marginal
from jointcat.tables.bayes.model import TableModel
from jointcat.tables.bayes.shared_margins import TableSolution
from jointcat.tables.inputs.options import floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LAST_DECIMAL = 1e-4
"""Of a probability as it is printed."""


@dataclass(frozen=True, repr=False, eq=False)
class TableDistribution(ExactPosterior):
    """A distribution of the margins and the dependence ratio of 2x2 tables. `table_prior` returns one."""

    _LEAST_ALPHA = RESOLVED

    _model: TableModel
    _solutions: list[TableSolution]

    @property
    def marginals(self) -> Mapping[str, Marginal]:
        """Each parameter's own distribution, by name."""
        names = [name for part in self._model.parts() for name in part.names]
        found = [marginal for solution in self._solutions for marginal in solution.marginals]
        return MappingProxyType(dict(zip(names, found, strict=True)))

    @property
    def params(self) -> pd.Series:
        """The mean of each parameter, by name."""
        return pd.Series({name: m.mean for name, m in self.marginals.items()}, name="mean")

    @property
    def sd(self) -> pd.Series:
        """The standard deviation of each parameter, by name."""
        return pd.Series({name: m.sd for name, m in self.marginals.items()}, name="sd")

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader of the numbers should know."""
        notices = []
        for name, marginal in self.marginals.items():
            if marginal.sd == np.inf:
                moments = "mean or standard deviation" if marginal.mean == np.inf else "standard deviation"
                text = (
                    f"{name} has no finite {moments}, because the margins may be near 0, where tau has no upper "
                    "bound. Use its quantiles."
                )
                notices.append(Notice("infinite-moment", text))
        return tuple(notices)

    def density(self, name: str, x: ArrayLike) -> Array:
        """Evaluate one parameter's density.

        Parameters
        ----------
        name : str
            The parameter, as in `params`.
        x : array_like
            Its values.

        Returns
        -------
        ndarray
            The density, in the shape of `x`.
        """
        require_choice("The parameter", name, self.marginals)
        return self.marginals[name].pdf(x)

    def prob_tau_above(self, value: float = 1.0) -> float | pd.Series:
        """Give the probability that tau exceeds a value.

        Parameters
        ----------
        value : float
            The default, 1, is independence.

        Returns
        -------
        float or Series
            A series where each stratum has its own tau.
        """
        if floats(value, "value").ndim:
            raise ModelError(f"value must be one number, not {value!r}.")
        if self._model.tau is not None:
            return 1.0 if self._model.tau > float(value) else 0.0
        found = self._chances_above(value)
        return found["tau"] if "tau" in found else pd.Series(found)

    def plot_density(
        self, name: str | None = None, *, label: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the density of one parameter, or of every stratum's version of it.

        Parameters
        ----------
        name : str, optional
            The parameter. The default is tau.
        label : str, optional
            The curve's name in the legend.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        name, curves = self._curves(name)
        return plots.densities(curves, name, self._model.prior.name if label is None else label, ax)

    def _quantiles(self, levels: Array) -> Array:
        return np.array([marginal.ppf(levels) for marginal in self.marginals.values()])

    def _draw(self, draws: int, generator: np.random.Generator) -> Array:
        return np.vstack([solution.draw(draws, generator) for solution in self._solutions]).T

    def _chances_above(self, value: float) -> dict[str, float]:
        return {name: float(m.sf(value)) for name, m in self.marginals.items() if m._is_ratio}

    def _curves(self, name: str | None) -> tuple[str, dict[str, Marginal]]:
        stems = {key: key.partition("[")[0] for key in self.marginals}
        if name is None:
            name = list(stems.values())[-1]
        require_choice("The parameter", name, dict.fromkeys([*stems.values(), *stems]))
        return name, {key: m for key, m in self.marginals.items() if name in (key, stems[key])}

    def _describe(self, alpha: float = 0.05) -> Document:
        model, table = self._model, self.tidy(alpha).set_index("term")
        header = ["", "mean", "sd", f"{50 * alpha:g}%", "median", f"{100 - 50 * alpha:g}%"]
        rows = [
            [name, *(number(v, digits) for v in row)]
            for name, row, digits in zip(
                table.index, table.to_numpy(), map(_decimals, table["sd"]), strict=True
            )
        ]
        prior = model.prior.describe(with_ratio=model.tau is None)
        body: list[Element] = [Text(prior), Table("", header, rows)]
        body += [Text(f"P({name} > 1) {_chance(p)}.") for name, p in self._chances_above(1).items()]
        values: dict[str, Any] = {"prior": prior, "homogeneous": model.homogeneous}
        values |= self._summary_values(table) | {"prob_tau_above": self.prob_tau_above()}
        return Document("The prior of a 2x2 table", body, self.notices, values)


def _decimals(sd: float) -> int:
    """Enough to show two digits of the standard deviation."""
    return int(np.clip(1 - np.floor(np.log10(max(sd, tol.UNDERFLOW))), 4, 12))


def _chance(p: float) -> str:
    if p < _LAST_DECIMAL:
        return f"< {_LAST_DECIMAL}"
    return f"> {1 - _LAST_DECIMAL}" if p > 1 - _LAST_DECIMAL else f"= {p:.4f}"
