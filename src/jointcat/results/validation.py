"""The result of cross-validation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointcat.arguments import require_count
from jointcat.diagnostics import skill
from jointcat.diagnostics.cross_validation import HeldOut
from jointcat.errors import Notice
from jointcat.inference.proportions import korn_graubard
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.phrases import confidence, series
from jointcat.render.plot_style import axes, literal, series_style
from jointcat.render.result import IntervalResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Validation(IntervalResult):
    """How well a regression predicts clusters that it was not fitted to. `Regression.validate` makes it."""

    _held: HeldOut

    @property
    def table(self) -> pd.DataFrame:
        """`auc`, `brier`, `log_loss` and `calibration_slope` (rows): `estimate`, `std_error` and a 95% interval."""
        return self._held.table(0.05)

    @property
    def predictions(self) -> pd.DataFrame:
        """Each level's probability at each row of the data, from the fit without it. NaN where none was scored."""
        return self._held.predictions()

    @property
    def left_out(self) -> int:
        """The number of responses that the other folds could not predict."""
        return self._held.left_out

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader must know about the figures."""
        return tuple(self._held.notices())

    def calibration(self, groups: int = 10, *, alpha: float = 0.05) -> pd.DataFrame:
        """Set the observed shares against the predicted, in groups of like predictions.

        Parameters
        ----------
        groups : int
            The most groups, of about equal size.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            One row per `event` and group, with its number of `responses`, `predicted`, `observed`, `lower` and
            `upper`. An event is a level or above or, with no order, a level.
        """
        require_count("groups", groups)
        held, rows = self._held, []
        levels, weight = held.fit.study.levels.values, held.weight
        names = [f">= {level}" for level in levels[1:]] if held.ordered and len(levels) > 2 else None
        chances, outcomes = skill.events(held.p, held.y, held.ordered)
        names = names or [f"= {level}" for level in levels[-len(chances) :]]
        for name, chance, seen in zip(names, chances, outcomes, strict=True):
            rank = np.unique(chance, return_inverse=True)[1]
            mass = np.bincount(rank, weight)
            group = ((np.cumsum(mass) - mass / 2) / mass.sum() * groups).astype(int)[rank]
            for inside in (group == g for g in np.unique(group)):
                share, size = skill.mean(seen, weight * inside), weight @ inside
                predicted, error = chance @ (weight * inside) / size, held.std_error(share.influence * inside)
                rows.append(
                    [f"{held.fit.study.spec.response} {name}", size, predicted, share.estimate, error]
                )
        table = pd.DataFrame(rows, columns=["event", "responses", "predicted", "observed", "se"])
        p, se, count = table["observed"].to_numpy(), table.pop("se").to_numpy(), table["responses"].to_numpy()
        table["lower"], table["upper"] = korn_graubard(p, se, count, alpha)
        return table

    def plot_calibration(self, groups: int = 10, *, alpha: float = 0.05, ax: "Axes | None" = None) -> "Axes":
        """Draw `calibration`. Right predictions lie on the diagonal.

        Parameters
        ----------
        groups : int
            The most groups, of about equal size.
        alpha : float
            One minus the level of the intervals.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        table, ax = self.calibration(groups, alpha=alpha), axes(ax, 5.2, 5)
        top = min(1.05 * table[["predicted", "upper"]].to_numpy().max(), 1.02)
        ax.plot([0, top], [0, top], color="0.4", linestyle=":", linewidth=1)
        for i, (event, own) in enumerate(table.groupby("event", sort=False)):
            style = series_style(i)
            ax.vlines(own["predicted"], own["lower"], own["upper"], color=style["color"], linewidth=0.8)
            ax.plot(
                own["predicted"], own["observed"], markersize=4.5, linewidth=1, label=literal(event), **style
            )
        ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top), xlabel="Predicted probability, out of fold")
        ax.set_ylabel(f"Observed share, with {confidence(alpha)} interval")
        ax.legend(frameon=False, loc="upper left")
        return ax

    def _describe(self, alpha: float = 0.05) -> Document:
        held, table = self._held, self._held.table(alpha)
        source = "its covariates" + (" and its cluster's earlier responses" if held.given else " alone")
        if held.fit.estimand.given and not held.fit.model.association.linked:
            source = f"its covariates and the {held.fit.estimand.given}"
        auc = "The AUC is the mean of each level's against the rest."
        if held.ordered:
            auc = "The AUC is the c-index of the expected level." if len(held.p) > 2 else ""
        body: list[Element] = [
            Text(
                f"{held.folds} folds of whole clusters. Each response is predicted from {source}. {auc}".strip()
            ),
            Table.of(table.rename(columns={"std_error": "std error"}), f"With {confidence(alpha)} intervals"),
            Text(
                "An AUC of 0.5 is chance. A lower Brier score or log loss is better. A slope under 1 means that the "
                "predictions are too extreme."
            ),
        ]
        if held.crossed:
            shared = f"The intervals allow for the sampling of each {series(list(held.crossed))} too."
            body.insert(
                1, Text(f"{shared} The folds share those, so new ones may be predicted a little worse.")
            )
        values = {
            "folds": held.folds,
            "given": held.given,
            "left_out": held.left_out,
            "table": table.rename_axis("measure").reset_index(),
        }
        return Document(f"Cross-validation: {held.fit.study.spec.formula}", body, self.notices, values)
