"""Tables of state occupancy, of time in a state, and of their differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.transitions import PREVIOUS
from jointcat.errors import DataError, ModelError, listing
from jointcat.inference.transition import TransitionRecord
from jointcat.inference.uncertainty import interval, p_values
from jointcat.io.spelling import fold
from jointcat.predict.averages import Estimates
from jointcat.predict.effects import covariates_of, warn_not_estimable
from jointcat.predict.occupancy import Cohort
from jointcat.predict.scenarios import At, Names, Scenarios, combinations


@dataclass(frozen=True)
class States:
    """The occupancy (cells, visits, states) of each combination of the values `by`, the last varying fastest."""

    fit: TransitionRecord
    by: Mapping[str, list[Any]]
    estimates: Estimates
    over: str

    @classmethod
    def of(cls, fit: TransitionRecord, by: Sequence[Names], at: At) -> Self:
        """By the columns that any of these arguments names. The visits are there unasked."""
        if not fit.study.evidence:
            raise DataError(
                "Occupancy and time in a state need the data of the fit, which a saved fit does not hold. Fit them "
                "again with refit()."
            )
        covariates, unit = covariates_of(fit), fold(str(fit.study.spec.unit))
        asked: list[Any] = []
        for own in by:
            asked += own if isinstance(own, list | tuple) else [] if own is None else [own]
        names = covariates.names([name for name in asked if fold(name) != unit])
        scenarios = Scenarios.of(covariates, names, at, "balanced")
        if PREVIOUS in {*scenarios.by, *scenarios.at} or unit in map(fold, scenarios.at):
            raise ModelError(
                "Occupancy runs from each person's own first state through every visit, so neither is set."
            )
        if several := [name for name, values in scenarios.at.items() if len(values) > 1]:
            raise ModelError(
                f"at= holds {listing(several)} at one value. To show several, name it in by= too."
            )
        held = {name: values[0] for name, values in scenarios.at.items()}
        cohort = Cohort.of(fit, fit.study.given, [*names, *held])
        cells = scenarios.cells.astype(object).to_dict("records") or [{}]
        return cls(fit, scenarios.by, cohort.occupancy([held | cell for cell in cells]), cohort.words)

    def table(self, levels: Any, alpha: float, *, summed: bool) -> pd.DataFrame:
        """By cell, visit and level; or `summed` over the visits. Intervals are built on the logit of the share."""
        labels, (value, root) = self._events(levels, summed)
        most = len(self.fit.course.visits) - 1 if summed else 1
        table = self._rows(combinations(self.by), labels, value, root, summed)
        ends = interval(
            (value.ravel() / most).clip(0, 1),
            table["std_error"].to_numpy() / most,
            "logit",
            alpha,
            table.pop("df").to_numpy(),
        )
        return table.assign(lower=most * ends[:, 0], upper=most * ends[:, 1], over=self.over)

    def differences(self, reference: Any, levels: Any, alpha: float, *, summed: bool) -> pd.DataFrame:
        """Each value of the last column of `by` less the reference."""
        *within, factor = self.by
        covariates, values = covariates_of(self.fit), self.by[factor]
        if reference is None:
            own = covariates.reference(factor) if factor in covariates.levels else None
            reference = own if own in values else values[0]
        base = covariates.values(factor, [reference])[0]
        if base not in values or len(values) < 2:
            raise ModelError(
                f"A difference needs the reference and another value of '{factor}': {listing(values)}."
            )
        labels, found = self._events(levels, summed)
        others = [i for i, value in enumerate(values) if value != base]
        value, root = (x.reshape(-1, len(values), *x.shape[1:]) for x in found)
        value, root = (x[:, others] - x[:, [values.index(base)]] for x in (value, root))
        contrasts = [f"{values[i]} - {base}" for i in others]
        cells = combinations({**{name: self.by[name] for name in within}, "contrast": contrasts})
        table = self._rows(cells, labels, value, root, summed)
        estimate, se, df = (
            table["estimate"].to_numpy(),
            table["std_error"].to_numpy(),
            table.pop("df").to_numpy(),
        )
        ends, statistic = (
            interval(estimate, se, "identity", alpha, df),
            estimate / np.where(se > 0, se, np.nan),
        )
        return table.assign(
            lower=ends[:, 0],
            upper=ends[:, 1],
            statistic=statistic,
            df=df,
            p_value=p_values(statistic, df),
            over=self.over,
        )

    def _events(self, levels: Any, summed: bool) -> tuple[list[Any], Estimates]:
        """Each state by itself, or the `levels` as one."""
        states = self.fit.course.states
        labels, members = list(states.values), np.eye(len(states))
        if levels is not None:
            codes = np.unique(states.named(levels, self.fit.study.spec.response))
            labels = [labels[codes[0]] if len(codes) == 1 else ", ".join(str(labels[i]) for i in codes)]
            members = members[codes].sum(0, keepdims=True)
        value, root = self.estimates
        if summed:
            value, root = value.sum(1, keepdims=True), root.sum(1, keepdims=True)
        return labels, Estimates(value @ members.T, members @ root)

    def _rows(
        self, cells: pd.DataFrame, labels: list[Any], value: Array, root: Array, summed: bool
    ) -> pd.DataFrame:
        visits, root = self.fit.course.visits.values[1:], root.reshape(value.size, -1)
        cell, visit, event = np.indices((len(cells), 1 if summed else len(visits), len(labels))).reshape(
            3, -1
        )
        se = np.linalg.norm(root, axis=1)
        warn_not_estimable(~np.isnan(se))
        # Satterthwaite's rule costs more than the recursion, so a state's visits share that of their sum.
        sums = np.nansum(root.reshape(len(cells), -1, len(labels), root.shape[1]), axis=1)
        df = self.fit.uncertainty.df(sums)[cell, event]
        df[np.isnan(df)] = self.fit.study.n_clusters - 1  # only the first states vary
        left = cells.take(cell).reset_index(drop=True)
        if not summed:
            left[str(self.fit.study.spec.unit)] = pd.Series(visits).to_numpy()[visit]
        right = pd.DataFrame(
            {
                "level": pd.Series(labels).to_numpy()[event],
                "estimate": value.ravel(),
                "std_error": np.where(se < tol.ROUNDING, 0, se),
                "df": df,
            }
        )
        taken = [*right, "lower", "upper", "statistic", "p_value", "over"]
        return pd.concat([left.rename(columns={name: f"{name}_" for name in taken}), right], axis=1)
