"""How a fit moves with the coefficient of the unseen response in its dropout model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.prepare import prepare
from jointcat.errors import ModelError, Notice, warn
from jointcat.estimate.likelihood.space import parameter_index
from jointcat.model.joint import Model
from jointcat.model.structure import Association
from jointcat.model.structures.dropout import Dropout
from jointcat.progress import tracked
from jointcat.render import plot_style as plotting
from jointcat.results import text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jointcat.results.fit import Fit

_SLOT = "dropout:current"


@dataclass(frozen=True, eq=False, repr=False)
class DropoutSensitivity:
    """Fits at fixed values of `current`, the log odds ratio of leaving for the unseen response. 0 is MAR."""

    fits: dict[float, "Fit"]
    alpha: float
    notices: tuple[Notice, ...]

    @property
    def table(self) -> pd.DataFrame:
        """One row for each value and parameter: `current`, the columns of `Fit.tidy`, `llf` and `converged`."""
        parts = {
            value: fit.tidy(self.alpha).assign(llf=fit.llf, converged=fit.converged)
            for value, fit in self.fits.items()
        }
        rows = pd.concat(parts, names=["current"]).reset_index(0)
        return rows[~rows["term"].str.startswith(_SLOT)].reset_index(drop=True)

    def summary(self) -> text.Summary:
        """Each regression coefficient across the values, and the likelihood at each."""
        table, best = self.table, max(fit.llf for fit in self.fits.values())
        sections = [
            "Sensitivity to dropout\n"
            + text.paragraphs(
                ["current is the log odds ratio of leaving for the unseen response; 0 is MAR."]
            ),
            text.grid(
                ["current", "odds ratio", "log-likelihood", "deviance from the best"],
                [
                    [
                        f"{value:g}",
                        f"{np.exp(min(value, 700)):.3g}",
                        f"{fit.llf:.3f}",
                        f"{2 * (best - fit.llf):.3f}",
                    ]
                    for value, fit in self.fits.items()
                ],
                (),
            ),
        ]
        rows = [
            [
                "" if i else str(term),
                f"{row.current:g}",
                *map(text.number, (row.estimate, row.std_error, row.lower, row.upper)),
                text.p_value(row.p_value),
            ]
            for term, own in table[table["part"] == "margins"].groupby("term", sort=False)
            for i, row in enumerate(own.itertuples())
        ]
        level = f"{100 * (1 - self.alpha):g}%"
        header = ["", "current", "estimate", "std error", f"{level} lower", "upper", "p"]
        sections.append(text.grid(header, rows))
        if self.notices:
            sections.append("Notices\n" + text.paragraphs(self.notices, "- "))
        return text.Summary("\n\n".join(sections))

    def to_dict(self) -> dict[str, Any]:
        """The table as a list of rows."""
        return {"table": self.table.to_dict("records"), "notices": [str(notice) for notice in self.notices]}

    def plot_estimates(self, terms: str | Sequence[str] | None = None, ax: "Axes | None" = None) -> "Axes":
        """Estimates and intervals against `current`; by default those of the regression's covariates."""
        table, margins = self.table, next(iter(self.fits.values())).model.margins
        if terms is None:
            names = zip(margins.names, margins.columns, strict=True)
            terms = [name for name, j in names if margins.design.names[j] != "Intercept"] or margins.names
        known = list(table["term"].unique())
        chosen = [known[parameter_index(known, t)] for t in ([terms] if isinstance(terms, str) else terms)]
        ax = plotting.axes(ax)
        for i, term in enumerate(chosen):
            rows, style = table[table["term"] == term], plotting.series_style(i)
            x, shown = rows["current"], rows[["estimate", "lower", "upper"]].where(rows["converged"], axis=0)
            ax.plot(x, shown["estimate"], label=plotting.literal(term), **style)
            ax.fill_between(x, shown["lower"], shown["upper"], color=style["color"], alpha=0.12, linewidth=0)
            ax.plot(
                x,
                shown[["lower", "upper"]],
                color=style["color"],
                linestyle=style["linestyle"],
                linewidth=0.6,
            )
        if table.loc[table["term"].isin(chosen), "part"].ne("association").all():
            ax.axhline(0, color="grey", linewidth=0.8, zorder=0)
        ax.set_xlabel("Log odds ratio of leaving for the unseen response (0 is MAR)")
        ax.set_ylabel(f"Estimate, with {100 * (1 - self.alpha):g}% interval")
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return ax

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def dropout_sensitivity(
    fit: "Fit", values: Sequence[float], scores: Sequence[float] | None, alpha: float
) -> DropoutSensitivity:
    """Refit as MNAR with the coefficient of each level above the lowest fixed at value x score."""
    fit.uncertainty.quantile(alpha)
    parts = fit.model.association.parts
    if not parts or not isinstance(parts[0], Dropout):
        raise ModelError("A sensitivity analysis needs a dropout model. Fit again with dropout='mar'.")
    grid, above = np.unique(_numbers(values, "values")), fit.model.shape.f - 1
    weights = np.ones(above) if scores is None else _numbers(scores, "scores")
    if len(weights) != above:
        raise ModelError(
            f"scores needs {above} numbers, one for each level above the lowest, not {len(weights)}."
        )
    association = Association((replace(parts[0], mechanism="mnar"), *parts[1:]))
    study = prepare(fit.study.spec, fit.study.frame, association.needs)
    model = Model.of(study, association)
    kept = [constraint for constraint in fit.constraints if _SLOT not in "".join(constraint.split())]
    fits, notices = {}, []
    for value in tracked(grid.tolist(), len(grid), "Sensitivity"):
        fixed = [
            f"{name} = {value * w}" for name, w in zip(model.names[model.spans[_SLOT]], weights, strict=True)
        ]
        own = fit.of(study, association, [*kept, *fixed])
        fits[value] = own.robust() if fit.cov_type == "robust" else own
        notices += [
            Notice(notice.kind, f"At {value:g}: {notice}")
            for notice in own.notices
            if notice.kind != "fixed" and notice not in study.notices
        ]
    warn(notices)
    return DropoutSensitivity(fits, alpha, tuple(notices))


def _numbers(values: Sequence[float], name: str) -> Array:
    try:
        numbers = np.array(values, float)
    except (TypeError, ValueError):
        numbers = np.array([])
    if numbers.ndim != 1 or not len(numbers) or not np.isfinite(numbers).all():
        raise ModelError(f"{name} must be a list of finite numbers, not {values!r}.")
    return numbers
