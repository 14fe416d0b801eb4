"""Covariates set to chosen values, and the rows that an effect is averaged over."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, permutations, product
from math import floor, log10, prod
from typing import Any, Literal, Self, Union

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block, singletons
from jointcat.data.design import formula_terms, formula_variables
from jointcat.data.frames import Frame, columns, numbers
from jointcat.data.levels import Labels
from jointcat.data.rows import encode
from jointcat.data.study import Study
from jointcat.errors import LimitError, ModelError, listing
from jointcat.io.spelling import fold
from jointcat.predict.population import Population

Names = str | Sequence[str] | None
At = Mapping[str, Any] | None
Over = Union[Literal["balanced", "data"], Frame, Population]  # noqa: UP007
Raw = dict[str, Array]
"""Each design's (rows, all columns), and the offset as (rows, 1) under `_OFFSET`."""

MAX_COMBINATIONS = 100_000
MOST_LISTED_VALUES = 12
_QUANTILES = {3: (0.1, 0.5, 0.9), 5: (0.1, 0.25, 0.5, 0.75, 0.9)}
_CHUNK = 100_000
_OFFSET, _ROW = "(offset)", "(row)"


@dataclass(frozen=True)
class Covariates:
    """The columns that marginal probabilities depend on, at the rows of the fit."""

    study: Study
    designs: Sequence[str]
    frame: pd.DataFrame
    weight: Array
    levels: Mapping[str, list[Any]]
    """The values of each factor, and of each number that takes only two."""
    dropout_weights: Array | None = None

    @classmethod
    def of(cls, study: Study, designs: Sequence[str]) -> Self:
        """The covariates of the named designs."""
        frame = study.examples() if study.digest else study.used
        frame = columns(frame, study.variables(designs), "covariate")
        levels = {
            name: sorted(frame[name].unique().tolist())
            for design in designs
            for name in study.designs[design].variables
            if frame[name].dtype.kind in "biuf" and frame[name].nunique() <= 2
        }
        for design in designs:
            levels |= study.designs[design].categories
        return cls(study, designs, frame, np.ones(len(frame)) if study.digest else study.weights, levels)

    @cached_property
    def started(self) -> Population:
        """Everyone who started."""
        return Population.started(self.study, self.designs, self.dropout_weights)

    @cached_property
    def _signatures(self) -> dict[str, Array]:
        return _signatures(self.started.rows)

    def row_codes(self, population: Population, names: Sequence[str]) -> Array:
        """Which distinct row of the named covariates each of the population's is, in order of appearance."""
        own = self._signatures if self._is_started(population) else _signatures(population.rows[names])
        total = sum((own[name] for name in names), np.zeros(len(population.rows), np.uint64))
        return np.asarray(pd.factorize(total)[0])

    def _is_started(self, population: Population) -> bool:
        return population is vars(self).get("started")

    @cached_property
    def _encoded(self) -> tuple[Array, Raw]:
        """The `row_codes` of everyone who started, and the raw columns of those distinct rows."""
        codes = self.row_codes(self.started, list(self.frame))
        return codes, self.encode(self.started.rows.take(np.unique(codes, return_index=True)[1]))

    @cached_property
    def _lone_factors(self) -> dict[str, Raw]:
        """For each factor that shares no term with another covariate, the raw columns of one row at its levels."""
        groups = self.linked(list(self.frame))
        names = [name for name in self.levels if {name} in groups]
        starts = np.cumsum([0, *(len(self.levels[name]) for name in names)])
        values = {name: [self.levels[name][0]] * starts[-1] for name in names}
        for name, (start, end) in zip(names, pairwise(starts), strict=True):
            values[name][start:end] = self.levels[name]
        raw = self.encode(self.frame.iloc[[0] * starts[-1]].assign(**values)) if names else {}
        return {
            name: {key: x[start:end] for key, x in raw.items()}
            for name, (start, end) in zip(names, pairwise(starts), strict=True)
        }

    def can_switch(self, population: Population, values: Mapping[str, list[Any]]) -> bool:
        """Whether `switched` can give the population's rows at these values."""
        return (
            self._is_started(population)
            and all(set(own) <= set(self.levels.get(name, ())) for name, own in values.items())
            and values.keys() <= self._lone_factors.keys()
        )

    def switched(self, rows: Array, settings: pd.DataFrame) -> Raw:
        """The raw columns of these rows of `started`, each at its row of `settings`.

        Encoding is the slow step, so the rows are encoded once, and only a factor's own columns are replaced.
        """
        codes, encoded = self._encoded
        raw = {key: x.T.take(codes[rows], 1).T for key, x in encoded.items()}
        for name in settings:
            level = pd.Index(self.levels[name], dtype=object).get_indexer(settings[name].unique())
            level = level[pd.factorize(settings[name])[0]]
            for key, table in self._lone_factors[name].items():
                own = np.ptp(table, axis=0) > 0
                raw[key][:, own] = table[:, own][level]
        return raw

    @cached_property
    def nesting(self) -> dict[str, str]:
        """For each factor whose every level lies within one level of others, the finest of those."""
        design = self.study.designs["margins"]
        names = sorted(
            self.levels.keys() & set(design.variables), key=lambda name: (len(self.levels[name]), name)
        )
        return {
            inner: outer
            for outer, inner in (permutations(names, 2) if design.aliases.size else ())
            if 1
            < len(self.levels[outer])
            < len(self.levels[inner])
            == len(self.frame[[outer, inner]].drop_duplicates())
        }

    @property
    def nested(self) -> list[str]:
        """The factors that lie within others, and those others."""
        return list(dict.fromkeys([*self.nesting, *self.nesting.values()]))

    def with_nested(self, frame: pd.DataFrame, *, equally: bool) -> tuple[pd.DataFrame, Array]:
        """Each row with every value of the `nested` factors that it lacks, and their shares (rows, values).

        Only combinations that occur have a share: an equal one within each outer level, or that of the data.
        """
        lacking = [name for name in self.nested if name not in frame]
        if not lacking:
            return frame, np.ones((len(frame), 1))
        rows, weight = (self.frame, self.weight) if equally else (self.started.rows, self.started.weight)
        known = pd.Series(weight).groupby([rows[name].to_numpy(object) for name in self.nested]).sum()
        table = known.index.to_frame(index=False, name=self.nested)
        if equally:
            counts = [
                table.groupby(outer)[inner].transform("nunique") for inner, outer in self.nesting.items()
            ]
            known[:] = 1 / np.prod(counts, axis=0)
        crossed = _crossed(frame, table[lacking].drop_duplicates().infer_objects())
        places = pd.MultiIndex.from_frame(crossed[self.nested].astype(object))
        shares = known.reindex(places, fill_value=0).to_numpy().reshape(len(frame), -1)
        shares = shares + (shares.sum(1, keepdims=True) == 0)  # such a row is then found not estimable
        return crossed, shares / shares.sum(1, keepdims=True)

    def encode_nested(self, frame: pd.DataFrame) -> Raw:
        """The raw columns, averaged equally over the `nested` factors that the rows lack."""
        crossed, shares = self.with_nested(frame, equally=True)
        return {
            name: np.einsum("rv,rvc->rc", shares, x.reshape(*shares.shape, -1))
            for name, x in self.encode(crossed).items()
        }

    def mean(self, name: str) -> float:
        """Of a number, by the rows' weights."""
        if self.study.digest:
            return self.study.digest.profiles[name].mean
        return float(np.average(self.frame[name].to_numpy(float), weights=self.weight))

    def sd(self, name: str) -> float:
        """Of a number."""
        return self.study.digest.profiles[name].sd if self.study.digest else float(self.frame[name].std())

    def round_values(self, name: str, count: int) -> list[Any]:
        """About 3 or 5 values that cover the bulk of a number's rows."""
        if self.study.digest:
            return self.study.digest.profiles[name].points[count]
        x = self.frame[name]
        values = distinct = np.unique(x)
        if len(distinct) > count + 1:
            values = np.unique(np.quantile(x, _QUANTILES[count], weights=self.weight, method="inverted_cdf"))
            if len(values) < 3:
                values = np.unique(np.quantile(distinct, _QUANTILES[count], method="inverted_cdf"))
        if len(distinct) > MOST_LISTED_VALUES:
            exact, fewest = values, -floor(log10(np.ptp(values) / 4))
            # Each gets the fewest digits that keep it within the data.
            for digits in range(fewest + 3, fewest - 1, -1):
                rounded = exact.round(digits) + 0  # which leaves no -0.0
                values = np.where((distinct[0] <= rounded) & (rounded <= distinct[-1]), rounded, values)
            values = np.unique(values)
        return list(values.tolist())

    def reference(self, name: str) -> Any:
        """The level that the formula compares the others with: that whose own columns are all 0, or the first."""
        levels, design = self.levels[name], self.study.designs["margins"]
        own = [self.study.term_variables[term] == {name} for term in design.all_terms]
        if name not in design.categories or not any(own):
            return levels[0]
        blank = ~design.raw(self.frame.iloc[[0] * len(levels)].assign(**{name: levels}))[:, own].any(1)
        return levels[blank.argmax() if blank.sum() == 1 else 0]

    @cached_property
    def _spellings(self) -> dict[Any, Any]:
        return {fold(name): name for name in self.frame} | {name: name for name in self.frame}

    def names(self, given: Names) -> list[str]:
        """The model's spelling of each covariate given."""
        known, found = self._spellings, []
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

    def block(self, raw: Raw) -> Block:
        """Each row as a cluster of one."""
        designs = {name: self.study.designs[name].standardise(raw[name]) for name in self.designs}
        return singletons(designs, raw.get(_OFFSET))

    def estimable(self, raw: Raw) -> Array:
        """Whether the fit determines each row's predictors."""
        known = np.ones(len(raw["margins"]), bool)
        for name in self.aliased:
            known &= self.study.designs[name].estimable(raw[name])
        return known

    @property
    def aliased(self) -> list[str]:
        """The designs that have aliased columns."""
        return [name for name in self.designs if self.study.designs[name].aliases.size]

    def linked(self, names: Sequence[str]) -> list[set[str]]:
        """`names` in groups, such that no term of the model reads two groups."""
        spec, groups = self.study.spec, [{name} for name in names]
        for side in (spec.terms, spec.thresholds, *map(self.study.needs.formulas.get, self.designs)):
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
    population: Population | None
    """None for the balanced grid."""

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
        if isinstance(over, str):
            return cls(covariates, cells, fixed, covariates.started if over == "data" else None)
        if not isinstance(over, Population):
            others = cls(covariates, cells, fixed, None)._others
            over = Population.given(covariates.study, over, others)
        return cls(covariates, cells, fixed, over)

    @property
    def words(self) -> str:
        """What the other covariates are averaged over."""
        return self.population.words if self.population else "a balanced grid"

    @property
    def _nested(self) -> list[str]:
        """The nested factors, if any of them is set. They then follow each other, and not the population."""
        nested = self.covariates.nested
        return nested if {*self.by, *self.at} & set(nested) else []

    @property
    def _others(self) -> list[str]:
        fixed = {*self.by, *self.at, *self._nested}
        return [name for name in self.covariates.frame.columns.tolist() if name not in fixed]

    @cached_property
    def row_codes(self) -> Array:
        """Which distinct row of the other covariates each of the population's is."""
        assert self.population
        return self.covariates.row_codes(self.population, self._others)

    @property
    def cells(self) -> pd.DataFrame:
        """One row per cell."""
        return combinations(self.by)

    def frames(self) -> Iterator[tuple[pd.DataFrame, Array]]:
        """A few cells at a time: rows, and their shares (cells, distinct rows of the population, values set)."""
        assert self.population
        yield from self._crossed_with(self.population.rows[self._others].take(self._distinct))

    @property
    def _distinct(self) -> Array:
        """The first of the population's rows for each of `row_codes`."""
        return np.flatnonzero(np.diff(np.maximum.accumulate(self.row_codes), prepend=-1))

    def _crossed_with(self, rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, Array]]:
        assert self.population
        weight = np.bincount(self.row_codes, self.population.weight)
        cells, grid = self.cells, combinations(self.at)
        rows, step = _crossed(rows, grid) if self.at else rows, max(1, _CHUNK // (len(rows) * len(grid)))
        for start in range(0, len(cells), step):
            frame = _crossed(cells.iloc[start : start + step], rows)
            frame, shares = self.covariates.with_nested(frame, equally=False)
            shares = shares.reshape(-1, len(weight), len(grid) * shares.shape[1])
            yield frame, shares * (weight / weight.sum() / len(grid))[:, None]

    def pieces(self) -> Iterator[tuple[Raw, Array]]:
        """As `frames`, encoded. The balanced grid has one row per cell: the mean of its columns."""
        covariates = self.covariates
        if self.population is None:
            yield self._balanced(), np.ones((len(self.cells), 1, 1))
        elif not covariates.nested and covariates.can_switch(self.population, {**self.by, **self.at}):
            for frame, shares in self._crossed_with(pd.DataFrame({_ROW: self._distinct})):
                yield covariates.switched(frame.pop(_ROW).to_numpy(), frame), shares
        else:
            yield from ((covariates.encode(frame), shares) for frame, shares in self.frames())

    def _balanced(self) -> Raw:
        covariates, cells = self.covariates, self.cells
        spread = {
            name: self.at.get(name) or covariates.levels.get(name) or [covariates.mean(name)]
            for name in covariates.frame
            if name in self.at or name not in {*self.by, *covariates.nested}
        }

        def mean(group: set[str]) -> Raw:
            grid = combinations({name: v if name in group else v[:1] for name, v in spread.items()})
            raw = covariates.encode_nested(_crossed(cells, grid))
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


def _signatures(rows: pd.DataFrame) -> dict[str, Array]:
    """A random 64-bit number for each value of each column, so that only equal rows have equal sums."""
    rng = np.random.default_rng(0)
    factorised = {name: pd.factorize(rows[name]) for name in rows}
    return {
        name: rng.integers(2**64, size=len(values), dtype=np.uint64)[codes]
        for name, (codes, values) in factorised.items()
    }


def _crossed(slow: pd.DataFrame, fast: pd.DataFrame) -> pd.DataFrame:
    i, j = np.divmod(np.arange(len(slow) * len(fast)), len(fast))
    return pd.concat([slow.take(i).reset_index(drop=True), fast.take(j).reset_index(drop=True)], axis=1)
