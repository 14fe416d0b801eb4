"""Covariates set to chosen values, and the rows that an effect is averaged over."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, Literal, Self, Union

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block, singletons
from jointcat.data.design import formula_terms, formula_variables
from jointcat.data.frames import Frame, as_frame, column, columns, frequencies, numbers
from jointcat.data.levels import Labels
from jointcat.data.rows import encode
from jointcat.data.study import Study
from jointcat.data.survey import sampling_weights
from jointcat.data.trials import row_trials
from jointcat.errors import DataError, LimitError, ModelError, listing
from jointcat.io.spelling import fold

Names = str | Sequence[str] | None
At = Mapping[str, Any] | None
Over = Union[Literal["balanced", "data"], Frame]  # noqa: UP007
Raw = dict[str, Array]
"""Each design's (rows, all columns), and the offset as (rows, 1) under `_OFFSET`."""

MAX_COMBINATIONS = 100_000
MOST_LISTED_VALUES = 12
_CHUNK = 100_000
_OFFSET = "(offset)"


@dataclass(frozen=True)
class Covariates:
    """The columns that marginal probabilities depend on, at the rows of the fit."""

    study: Study
    designs: Sequence[str]
    frame: pd.DataFrame
    weight: Array
    levels: Mapping[str, list[Any]]
    """The values of each factor, and of each number that takes only two."""

    @classmethod
    def of(cls, study: Study, designs: Sequence[str]) -> Self:
        """The covariates of the named designs."""
        frame = columns(study.used, study.variables(designs), "covariate")
        levels = {
            name: sorted(frame[name].unique().tolist())
            for design in designs
            for name in study.designs[design].variables
            if frame[name].dtype.kind in "biuf" and frame[name].nunique() <= 2
        }
        for design in designs:
            levels |= study.designs[design].categories
        return cls(study, designs, frame, study.weights, levels)

    def names(self, given: Names) -> list[str]:
        """The model's spelling of each covariate given."""
        known = {fold(name): name for name in self.frame} | {name: name for name in self.frame}
        found = []
        for name in [] if given is None else given if isinstance(given, list | tuple) else [given]:
            if (match := known.get(str(name), known.get(fold(name)))) is None:
                raise ModelError(
                    f"{name!r} is not a column that the fitted probabilities depend on. Those are: "
                    f"{listing(self.frame, 40) or 'none'}."
                )
            if match in found:
                raise ModelError(f"The covariate '{match}' is named twice.")
            found.append(match)
        return found

    def values(self, name: str, given: Any) -> list[Any]:
        """One value or several for a covariate, checked, and spelled as in the fit."""
        asked = pd.Series(
            list(given) if pd.api.types.is_list_like(given) else [given], name=name, dtype=object
        )
        if not len(asked) or not all(map(pd.api.types.is_scalar, asked)) or asked.isna().any():
            raise ModelError(f"Give '{name}' one value or more, none of them missing.")
        if not any(name in self.study.designs[design].categories for design in self.designs):
            parsed = numbers(asked, "covariate").tolist()
            own = {value: value for value in self.levels.get(name, [])}
            whole = self.frame[name].dtype.kind in "iu"
            return list(dict.fromkeys(own.get(v, int(v) if whole and v % 1 == 0 else v) for v in parsed))
        codes = Labels(tuple(self.levels[name]), ordered=False).codes(asked, strict=False)
        if (codes < 0).any():
            raise ModelError(
                f"'{name}' has no level {listing(asked[codes < 0])} in the fit. Its levels are "
                f"{listing(self.levels[name])}."
            )
        return [self.levels[name][code] for code in dict.fromkeys(codes)]

    def chosen(self, at: At) -> dict[str, list[Any]]:
        """The values that `at` gives each covariate."""
        if not isinstance(at, Mapping | None):
            raise ModelError(f"at= takes values by covariate, such as {{'age': [40, 60]}}, not {at!r}.")
        given = zip(self.names(list(at or {})), (at or {}).values(), strict=True)
        return {name: self.values(name, values) for name, values in given}

    def listed(self, name: str) -> list[Any] | None:
        """A factor's levels or a number's few values; None for a continuous covariate."""
        if name in self.levels:
            return self.levels[name]
        distinct = self.frame[name].unique()
        return sorted(distinct.tolist()) if len(distinct) <= MOST_LISTED_VALUES else None

    def encode(self, frame: pd.DataFrame) -> Raw:
        """The raw columns at complete rows."""
        raw, offset = encode(
            self.study.spec, {name: self.study.designs[name] for name in self.designs}, frame
        )
        return raw if offset is None else raw | {_OFFSET: offset[:, None]}

    def standardised(self, raw: Raw) -> Raw:
        """The same on the columns that the coefficients belong to."""
        return raw | {name: self.study.designs[name].standardise(raw[name]) for name in self.designs}

    def block(self, raw: Raw) -> Block:
        """Each row as a cluster of one."""
        x = self.standardised(raw)
        return singletons({name: x[name] for name in self.designs}, x.get(_OFFSET))

    def estimable(self, raw: Raw) -> Array:
        """Whether the fit determines each row's predictors."""
        result: Array = np.all(
            [self.study.designs[name].estimable(raw[name]) for name in self.designs], axis=0
        )
        return result

    def linked(self, names: Sequence[str]) -> list[set[str]]:
        """`names` in groups, such that no term of the model reads two groups."""
        spec, groups = self.study.spec, [{name} for name in names]
        for side in (spec.terms, spec.thresholds, self.study.needs.formulas.get("nu")):
            for term in formula_terms(side or "1"):
                read = set(formula_variables(":".join(term)))
                if joined := [group for group in groups if group & read]:
                    groups = [group for group in groups if not group & read] + [set().union(*joined)]
        return groups


@dataclass(frozen=True)
class Scenarios:
    """Cells that each fix some covariates, and what the other covariates are averaged over."""

    covariates: Covariates
    by: Mapping[str, list[Any]]
    """The cells are every combination of these values, the last name varying fastest."""
    at: Mapping[str, list[Any]]
    population: tuple[pd.DataFrame, Array] | None
    """Distinct rows of the other covariates and their shares; None for the balanced grid."""

    @classmethod
    def of(cls, covariates: Covariates, by: Sequence[str], at: At, over: Over) -> Self:
        """`over` is "balanced", "data" or a frame."""
        fixed = covariates.chosen(at)
        cells = {}
        for name in by:
            if (values := fixed.pop(name, None) or covariates.listed(name)) is None:
                low, high = covariates.frame[name].quantile([0.25, 0.75])
                raise ModelError(
                    f"'{name}' is continuous. Choose its values, as in at={{'{name}': [{low:.4g}, {high:.4g}]}}."
                )
            cells[name] = values
        if isinstance(over, str) and over not in ("balanced", "data"):
            raise ModelError(f"over= takes 'balanced', 'data' or a data frame, not {over!r}.")
        if isinstance(over, str) and over == "balanced":
            return cls(covariates, cells, fixed, None)
        others = [name for name in covariates.frame if name not in cells and name not in fixed]
        rows, weight = _distinct(covariates, others, over)
        grid = combinations(fixed)
        shares = np.repeat(weight, len(grid)) / (len(grid) * weight.sum())
        return cls(covariates, cells, fixed, (_crossed(rows, grid), shares))

    @property
    def cells(self) -> pd.DataFrame:
        """One row per cell."""
        return combinations(self.by)

    def frames(self) -> Iterator[tuple[pd.DataFrame, Array]]:
        """A few cells at a time: the population's rows in each cell in turn, and the rows' shares."""
        assert self.population is not None
        (rows, shares), cells = self.population, self.cells
        step = max(1, _CHUNK // len(rows))
        for start in range(0, len(cells), step):
            yield _crossed(cells.iloc[start : start + step], rows), shares

    def pieces(self) -> Iterator[tuple[Raw, Array]]:
        """As `frames`, encoded. The balanced grid has one row per cell: the mean of its columns."""
        if self.population is None:
            yield self._balanced(), np.ones(1)
        else:
            yield from ((self.covariates.encode(frame), shares) for frame, shares in self.frames())

    def _balanced(self) -> Raw:
        covariates, cells = self.covariates, self.cells
        spread = {
            name: self.at.get(name)
            or covariates.levels.get(name)
            or [np.average(covariates.frame[name].to_numpy(float), weights=covariates.weight)]
            for name in covariates.frame
            if name not in self.by
        }

        def mean(group: set[str]) -> Raw:
            grid = combinations({name: v if name in group else v[:1] for name, v in spread.items()})
            raw = covariates.encode(_crossed(cells, grid))
            return {name: x.reshape(len(cells), len(grid), -1).mean(1) for name, x in raw.items()}

        # Columns are additive over groups that share no term, so the full grid is never listed.
        base = mean(set())
        means = [mean(group) for group in covariates.linked([n for n, v in spread.items() if len(v) > 1])]
        return {name: x + sum(other[name] - x for other in means) for name, x in base.items()}


def combinations(values: Mapping[str, list[Any]]) -> pd.DataFrame:
    """Every combination, the last name varying fastest; one empty row for no names."""
    if (count := prod(map(len, values.values()))) > MAX_COMBINATIONS:
        raise LimitError(
            f"{listing(values)} have {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}. Name fewer "
            "covariates, or fewer values in at=."
        )
    return pd.DataFrame(list(product(*values.values())), pd.RangeIndex(count), list(values))


def _crossed(slow: pd.DataFrame, fast: pd.DataFrame) -> pd.DataFrame:
    i, j = np.divmod(np.arange(len(slow) * len(fast)), len(fast))
    return pd.concat([slow.take(i).reset_index(drop=True), fast.take(j).reset_index(drop=True)], axis=1)


def _weights(study: Study, frame: pd.DataFrame) -> Array:
    """How much each row of another frame counts, by whichever of the fit's columns of weights it has."""
    spec, weight, own = study.spec, np.ones(len(frame)), set(map(fold, frame.columns))
    if spec.weights and fold(spec.weights) in own:
        weight *= frequencies(column(frame, spec.weights, "weights column"))
    if spec.trials and fold(spec.trials) in own:
        weight *= row_trials(frame, spec.trials)
    if spec.survey and fold(spec.survey.weights) in own:
        weight *= sampling_weights(frame, spec.survey, np.ones(len(frame), bool))
    return weight


def _distinct(covariates: Covariates, names: list[str], over: Over) -> tuple[pd.DataFrame, Array]:
    """The distinct rows of some covariates in the population `over`, and how often each occurs."""
    rows, weight = covariates.frame[names], covariates.weight
    if not isinstance(over, str):
        frame = as_frame(over)
        rows, weight = columns(frame, names, "covariate"), _weights(covariates.study, frame)
        rows, weight = rows.iloc[weight > 0], weight[weight > 0]
        if not len(rows):
            raise DataError("The frame in over= has no rows to average over.")
        if gaps := [name for name in names if rows[name].isna().any()]:
            raise DataError(
                f"The frame in over= has missing values of {listing(gaps)}. Drop or fill those rows."
            )
    code = (
        rows.groupby(names, sort=False, observed=True).ngroup().to_numpy()
        if names
        else np.zeros(len(rows), int)
    )
    return rows.take(np.unique(code, return_index=True)[1]), np.bincount(code, weight)
