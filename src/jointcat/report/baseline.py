"""A paper's Table 1: each variable by group, counted once for each cluster, group or response that it describes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import floor, log10
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.covariates import for_fitting
from jointcat.data.expressions import Use
from jointcat.data.frames import numbers
from jointcat.data.levels import MAX_LEVELS, Labels, natural_order
from jointcat.errors import DataError
from jointcat.io.spelling import known_order
from jointcat.render.document import RowKind, Table
from jointcat.render.phrases import capital, series
from jointcat.render.wording import Wording
from jointcat.vocabulary import Noun

OVERALL = "Overall"
_NUMBERS = ["n", "missing", "count", "percent", "mean", "sd", "median", "q1", "q3", "smd"]


class Tier(NamedTuple):
    """The clusters, their groups, or the rows."""

    noun: Noun
    code: Array
    """(rows,) which one each row belongs to."""


class Variable(NamedTuple):
    """A column, with its `levels` if it is counted and not averaged."""

    name: str
    values: Array
    """(rows,) numbers or level codes; NaN where missing."""
    levels: Labels | None
    skewed: bool = False

    @classmethod
    def of(cls, values: pd.Series, *, categorical: bool, skewed: bool = False) -> "Variable":
        """Numbers are told from labels as in a formula. A number with two values is counted."""
        name, known = str(values.name), values.dropna()
        if known.empty:
            raise DataError(f"The column '{name}' has no values.")
        if skewed or (
            not categorical
            and known.nunique() > 2
            and for_fitting(known, Use.BARE, values).dtype.kind in "iuf"
        ):
            return cls(name, numbers(values, "column"), None, skewed)
        if known.nunique() > MAX_LEVELS:
            raise DataError(
                f"'{name}' has {known.nunique()} levels, and a table takes {MAX_LEVELS}. Group them."
            )
        levels = natural_order(values)
        if not levels.ordered and (pair := known_order(levels.values, among=levels.values)):
            levels = Labels(pair, ordered=True)
        codes = levels.codes(values)
        return cls(name, np.where(codes < 0, np.nan, codes), levels)


@dataclass(frozen=True)
class Baseline:
    """The rows to describe."""

    tiers: Sequence[Tier]
    """From the coarsest to the rows."""
    by: Variable | None
    weight: Array
    words: Wording

    @property
    def groups(self) -> dict[str, Array]:
        """Which rows each column of the table describes."""
        found = {OVERALL: np.ones(len(self.weight), bool)}
        if self.by and self.by.levels:
            names = [self.words.amount(self.by.name, level) for level in self.by.levels.values]
            if OVERALL in names or not all(name[0].isalpha() and len(name) > 3 for name in names):
                names = [f"{self.words.name(self.by.name)}: {name}" for name in names]
            found |= {capital(name): self.by.values == code for code, name in enumerate(names)}
        return {name: inside for name, inside in found.items() if inside.any()}

    def tier(self, variable: Variable) -> Tier:
        """The coarsest within which the variable never takes two values."""
        values = pd.Series(variable.values)
        return next(tier for tier in self.tiers if values.groupby(tier.code).nunique().max() < 2)

    def counts(self, tier: Tier) -> list[float]:
        """How many each group has a row of."""
        return [self.weight[_once(tier, inside)].sum() for inside in self.groups.values()]

    def summary(self, variable: Variable, tier: Tier) -> pd.DataFrame:
        """A row for each group and level."""
        # A person's value may stand in only one of their rows.
        values = pd.Series(variable.values).groupby(tier.code).transform("first").to_numpy()
        parts, moments = [], []
        for group, inside in self.groups.items():
            rows = _once(tier, inside)
            x, weight, known = values[rows], self.weight[rows], ~np.isnan(values[rows])
            own: dict[str, Any] = {"n": weight[known].sum(), "missing": weight[~known].sum()}
            with np.errstate(invalid="ignore", divide="ignore"):
                if variable.levels:
                    count = np.bincount(x[known].astype(int), weight[known], len(variable.levels))
                    share = count / own["n"]
                    own |= {"level": list(variable.levels.values), "count": count, "percent": 100 * share}
                    moments.append((share, np.diag(share) - np.outer(share, share)))
                else:
                    own |= {"level": [None]} | _described(x[known], weight[known])
                    moments.append((np.array([own["mean"]]), np.array([[own["sd"] ** 2]])))
            parts.append(pd.DataFrame(own).astype({"level": object}).assign(group=group))
        differences = pd.Series([_standardised(*pair) for pair in combinations(moments[1:], 2)], dtype=float)
        table = pd.concat(parts).assign(variable=variable.name, counted=tier.noun.many, smd=differences.max())
        return table.reindex(columns=["variable", "level", "group", "counted", *_NUMBERS])

    def table(self, variables: Sequence[Variable]) -> tuple[Table, pd.DataFrame]:
        """The layout, with a section for each tier, and its numbers."""
        groups, tiers = list(self.groups), [self.tier(variable) for variable in variables]
        width, compared = len(groups) + (len(groups) > 2), len(groups) > 2
        lines: list[tuple[RowKind, list[str]]] = []
        frames = []
        for tier in self.tiers:
            lines.append(("heading", [capital(tier.noun.many), *(f"{n:,.0f}" for n in self.counts(tier))]))
            for variable in (v for v, own in zip(variables, tiers, strict=True) if own is tier):
                frames.append(self.summary(variable, tier))
                lines += _lines(variable, frames[-1], self.words, compared=compared)
        rows = [row + [""] * (1 + width - len(row)) for _, row in lines]
        header = ["Characteristic", *groups, *(["SMD"] if compared else [])]
        caption = f"Characteristics by {self.words.name(self.by.name)}" if self.by else "Characteristics"
        kinds, notes = [kind for kind, _ in lines], [" ".join(self._notes(variables))]
        layout = Table(self.words.title or caption, header, rows, kinds=kinds, notes=notes)
        return layout, pd.concat(frames, ignore_index=True)

    def _notes(self, variables: Sequence[Variable]) -> Iterator[str]:
        if any(variable.levels for variable in variables):
            yield "Percentages are of those with a value."
        if any(not variable.levels and not variable.skewed for variable in variables):
            yield "SD, standard deviation."
        if any(variable.skewed for variable in variables):
            yield "IQR, from the lower to the upper quartile."
        if len(self.groups) > 2:
            largest = ", the largest between two columns" if len(self.groups) > 3 else ""
            yield f"SMD, absolute standardised mean difference{largest}."
        if len(self.tiers) > 1:
            yield f"Each variable counts once for each of the {series([t.noun.many for t in self.tiers])} above it."
        if self.by:
            name = self.words.name(self.by.name)
            for tier in self.tiers[: [own.noun for own in self.tiers].index(self.tier(self.by).noun)]:
                yield f"{capital(tier.noun.a)} counts under each value of {name} that occurs in it, and once overall."
            if lost := self.weight[_once(self.tier(self.by), np.isnan(self.by.values))].sum():
                yield f"The overall column includes {self.tier(self.by).noun.counted(lost)} with no {name}."


def _once(tier: Tier, inside: Array) -> Array:
    """One row for each member of the tier that has a row `inside`."""
    result: Array = np.flatnonzero(inside)[np.unique(tier.code[inside], return_index=True)[1]]
    return result


def _described(x: Array, weight: Array) -> dict[str, float]:
    """As if each value were repeated `weight` times. Quantiles interpolate, as do those of pandas and R."""
    if not len(x):
        return dict.fromkeys(("mean", "sd"), np.nan)
    order, n = np.argsort(x), weight.sum()
    mean, places = x @ weight / n, (n - 1) * np.array([0.5, 0.25, 0.75])
    below, above = (
        x[order][np.searchsorted(np.cumsum(weight[order]), ends, "right")]
        for ends in (np.floor(places), np.ceil(places))
    )
    median, q1, q3 = below + places % 1 * (above - below)
    return {
        "mean": mean,
        "sd": np.sqrt((x - mean) ** 2 @ weight / (n - 1)),
        "median": median,
        "q1": q1,
        "q3": q3,
    }


def _standardised(a: tuple[Array, Array], b: tuple[Array, Array]) -> float:
    """The distance between two means under the average of their covariances (Yang and Dalton 2012)."""
    gap, covariance = a[0] - b[0], (a[1] + b[1]) / 2
    if np.isnan(covariance).any():
        return np.nan
    solved = np.linalg.pinv(covariance, tol.ROUNDING, hermitian=True) @ gap
    # Groups that share no level are apart in a direction in which neither varies.
    apart = (
        np.abs(covariance @ solved - gap).max()
        > tol.IMPRECISE * np.abs(a[0]).max() + tol.IMPRECISE * np.abs(gap).max()
    )
    return np.inf if apart else float(np.sqrt(abs(gap @ solved)))


def _lines(
    variable: Variable, summary: pd.DataFrame, words: Wording, *, compared: bool
) -> Iterator[tuple[RowKind, list[str]]]:
    name, each = words.heading(variable.name), list(summary.drop_duplicates("group").itertuples())
    smd = [f"{each[0].smd:.2f}".replace("nan", "").replace("inf", "No overlap")] if compared else []
    if variable.levels:
        levels = variable.levels.values
        cells = [
            f"{n:,.0f} ({share:.1f})" if share >= 0 else ""
            for n, share in summary[["count", "percent"]].to_numpy()
        ]
        if words.is_flag(variable.name, levels):
            yield "", [f"{name}, n (%)", *cells[1::2], *smd]
        else:
            yield "", [f"{name}, n (%)", *[""] * len(each), *smd]
            for a, level in enumerate(levels):
                yield "indented", [capital(words.value(variable.name, level)), *cells[a :: len(levels)]]
    else:
        # Enough decimals for two digits of the spread.
        spread = (each[0].q3 - each[0].q1 if variable.skewed else 0) or each[0].sd
        digits = max(1 - floor(log10(spread)), int(spread < 100)) if spread > 0 else 1
        form = (
            "{0.median:z,.{1}f} ({0.q1:z,.{1}f} to {0.q3:z,.{1}f})"
            if variable.skewed
            else "{0.mean:z,.{1}f} ({0.sd:,.{1}f})"
        )
        cells = [form.format(row, digits).removesuffix(" (nan)") if row.n else "" for row in each]
        yield "", [f"{name}, {'median (IQR)' if variable.skewed else 'mean (SD)'}", *cells, *smd]
    if each[0].missing:
        yield "indented", ["Missing", *(f"{row.missing:,.0f}" for row in each)]
