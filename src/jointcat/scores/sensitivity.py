"""How the estimates and the choice of model depend on kappa, as Angers and Biswas (2002) ask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointcat.errors import LimitError, ModelError, Notice
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.plot_style import axes, literal, series_style
from jointcat.render.result import Result
from jointcat.scores.estimates import ScoreEstimates
from jointcat.scores.problem import checked_kappa
from jointcat.scores.search import Names, Rules, most_searches
from jointcat.tables.inputs.options import floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KAPPAS = (1, 0.75, 0.5, 0.25, 0.1)
FIT_ROW = "(correlation)"


@dataclass(frozen=True, eq=False, repr=False)
class ScoreSensitivity(Result):
    """The result of `ScoreModel.sensitivity`. Each table has a column for each kappa.

    Attributes
    ----------
    full : DataFrame
        The posterior means by parameter and model, and last the correlation of fitted and observed.
    best : DataFrame
        The same for the model chosen at each kappa.
    chosen : DataFrame
        The same for one set of terms at every kappa.
    shift : DataFrame
        How far each mean of the full model moves from the first kappa, in posterior standard deviations.
    notices : tuple of Notice
        What the reduced model adds to the notices of the fit.
    """

    full: pd.DataFrame
    best: pd.DataFrame
    chosen: pd.DataFrame
    shift: pd.DataFrame
    notices: tuple[Notice, ...]

    def plot_shift(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how far each posterior mean moves as kappa changes, in posterior standard deviations.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax = axes(ax, height=max(3.0, 1.2 + 0.3 * len(self.shift)))
        rows, others = np.arange(len(self.shift)), self.shift.iloc[:, 1:]
        first = f"{self.shift.columns[0]:g}"
        ax.axvline(0, color="0.3", linewidth=1, label=first)
        for i, (kappa, shift) in enumerate(others.items()):
            style: dict[str, Any] = series_style(i) | {"linestyle": ""}
            offset = 0.6 * ((i + 0.5) / others.shape[1] - 0.5)
            ax.plot(shift, rows + offset, **style, ms=5, label=f"{kappa:g}")
        ax.set_yticks(rows, [literal(name) for name in self.shift.index])
        ax.set_yticks(rows[1:] - 0.5, minor=True)
        ax.tick_params(axis="y", which="both", length=0)
        ax.grid(axis="y", which="minor", color="0.9")
        ax.locator_params(axis="x", nbins=5)
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.set_xlabel(f"Shift of the posterior mean from kappa = {first} (posterior sd)")
        ax.legend(title="kappa", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return ax

    def _describe(self) -> Document:
        moved = self.shift.abs().max(axis=1)
        largest = f"{moved.max():.2g} standard deviations, in {moved.idxmax()}"
        same = self.best.notna().nunique(axis=1).max() == 1
        titled = {"Full model": self.full, "Best model at each kappa": self.best, "Chosen terms": self.chosen}
        body: list[Element] = [
            Text(f"The largest shift of a posterior mean is {largest}."),
            Text("Every kappa chooses the same terms." if same else "The terms chosen depend on kappa."),
            *(Table.of(means.rename(columns="kappa {:g}".format), title) for title, means in titled.items()),
        ]
        models = self.full.groupby(level="model", sort=False)
        values = {
            "kappas": list(self.best.columns),
            "full": {name: rows.droplevel("model").to_dict() for name, rows in models},
            **{name: getattr(self, name).to_dict() for name in ("best", "chosen", "shift")},
        }
        return Document("Sensitivity to kappa", body, self.notices, values)


def sensitivity(
    model: ScoreEstimates,
    reduced: ScoreEstimates | None,
    kappas: Sequence[float],
    terms: Names,
    how: Rules,
) -> ScoreSensitivity:
    """Refit at each kappa: the full models, the best one, and the one with `terms`."""
    values = list(dict.fromkeys(map(checked_kappa, floats(kappas, "kappas").ravel().tolist())))
    if len(values) < 2:
        raise ModelError(f"kappas must list two or more different numbers, not {kappas!r}.")
    if len(values) > (most := most_searches(model._problem, model._columns, how) - 1):
        raise LimitError(
            f"For this search the limit is {most:,} kappas, not {len(values):,}. Use fewer, search='path' or keep=."
        )
    refits = {kappa: model.with_kappa(kappa) for kappa in values}
    order = list(model.params.index)
    full = {model.label: _means(refits, order)}
    if reduced:
        full[reduced.label] = _means({k: reduced.with_kappa(k) for k in values}, list(reduced.params.index))
    stacked = pd.concat(full, names=["model", "parameter"]).swaplevel()
    rows = [(name, label) for name in aligned(list(full.values())) for label in full]

    best = {kappa: fit._best(how) for kappa, fit in refits.items()}
    fixed = model._best(how) if terms is None else model.with_terms(terms)
    means, first = full[model.label].drop(FIT_ROW), refits[values[0]]
    return ScoreSensitivity(
        stacked.loc[[row for row in rows if row in stacked.index]],
        _means(best, order),
        _means({kappa: fixed.with_kappa(kappa) for kappa in values}, order),
        means.sub(first.params, axis=0).div(first.sd, axis=0),
        added_notices(model, reduced),
    )


def aligned(tables: Sequence[pd.DataFrame | pd.Series]) -> list[str]:
    """The rows of several models' tables: coefficients first, then what is not a coefficient."""
    names = dict.fromkeys(name for rows in tables for name in rows.index)
    last = ("sigma2", "rho", FIT_ROW)
    return [name for name in names if name not in last] + [name for name in last if name in names]


def added_notices(model: ScoreEstimates, reduced: ScoreEstimates | None) -> tuple[Notice, ...]:
    """What the reduced model has to say beyond the bivariate one."""
    new = [notice for notice in reduced.notices if notice not in model.notices] if reduced else []
    return tuple(Notice(notice.kind, f"Reduced model: {notice}") for notice in new)


def _means(fits: Mapping[float, ScoreEstimates], order: Sequence[str]) -> pd.DataFrame:
    means = pd.DataFrame({k: {**fit.params, FIT_ROW: fit.correlation} for k, fit in fits.items()})
    return means.loc[[name for name in (*order, FIT_ROW) if name in means.index]].rename_axis(columns="kappa")
