"""The checked data of one analysis, and new rows in the same form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.attendance import Attendance
from jointcat.data.cluster_means import with_cluster_means
from jointcat.data.clusters import Block, Blocks, Clusters, Rows, pack, series_codes, singletons
from jointcat.data.design import Design, formula_variables
from jointcat.data.digest import Digest
from jointcat.data.frames import Frame, as_frame, column, columns, frequencies, numbers
from jointcat.data.gaps import filled, lacking
from jointcat.data.levels import Labels, natural_order
from jointcat.data.rows import (
    encode,
    needed_columns,
    placed,
    require_constant,
    require_sequence,
    response_values,
    unit_times,
    with_gaps,
)
from jointcat.data.specification import Needs, Specification
from jointcat.data.survey import Sampling, spread
from jointcat.data.term_labels import labelled_terms
from jointcat.errors import DataError, Notice, listing


@dataclass(frozen=True)
class Table:
    """Clusters, and the way back from their `row` numbers to the frame that they came from."""

    frame: pd.DataFrame
    source: Array
    """The frame's position of each leading table row. The rows of filled gaps come after these."""
    cluster: Array
    """The cluster code of each table row."""
    clusters: Clusters

    def first_rows(self) -> Array:
        """A frame position for each cluster code."""
        first = np.empty(len(self.clusters.member), int)
        first[self.cluster[: len(self.source)][::-1]] = self.source[::-1]
        return first


@dataclass(frozen=True)
class Evidence:
    """The rows of an analysis, which a saved fit does not keep."""

    given: pd.DataFrame
    """The data as given. The table's frame differs from them in splitting the rows of events out of trials."""
    table: Table
    row_weight: Array | None
    """How much each of the used rows counts; None where all count once."""


@dataclass(frozen=True)
class Study:
    """How the data of one analysis are encoded, their counts, and any `evidence`."""

    spec: Specification
    needs: Needs
    evidence: Evidence | None
    declared: Labels
    """Every level of the response."""
    levels: Labels
    """The levels that occur. The first is the baseline."""
    units: Labels | None
    designs: Mapping[str, Design]
    level_counts: Array
    """Weighted, under a survey."""
    nobs: int
    n_clusters: int
    sampling: Sampling | None
    attendance: Attendance
    origin: pd.Timestamp | None
    """The date that is time 0, where the times are dates."""
    left_out: Mapping[str, int]
    """Rows of the frame that are not used, by reason."""
    notices: tuple[Notice, ...]
    digest: Digest | None = None
    """What a saved fit has in place of evidence."""

    def require_evidence(self) -> Evidence:
        """The rows, unless this is a saved fit's study."""
        if self.evidence is None:
            raise DataError(
                "This needs the data of the fit, which a saved fit does not hold. Give rows with new= or over=, "
                "or fit the data again with refit()."
            )
        return self.evidence

    @property
    def given(self) -> pd.DataFrame:
        """The data as given."""
        return self.require_evidence().given

    @property
    def heading(self) -> pd.DataFrame:
        """A frame with the data's columns and their labels. It need have no rows."""
        if self.digest is None:
            return self.given
        frame = pd.DataFrame(columns=self.digest.columns)
        frame.attrs = dict(self.digest.attrs)
        return frame

    @property
    def table(self) -> Table:
        """The clusters, and the way back to their rows."""
        return self.require_evidence().table

    def with_blocks(self, blocks: Blocks) -> "Study":
        """The study with other clusters. Only its blocks describe them."""
        table = replace(self.table, clusters=replace(self.table.clusters, blocks=blocks))
        return replace(self, evidence=replace(self.require_evidence(), table=table))

    @property
    def frame(self) -> pd.DataFrame:
        """The data, with a row for each unit."""
        return self.table.frame

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The distinct clusters."""
        return self.table.clusters.blocks

    @property
    def used(self) -> pd.DataFrame:
        """The rows of the data that are in the fit."""
        return self.frame.take(self.table.source)

    @property
    def weights(self) -> Array:
        """How much each of the `used` rows counts."""
        weight = self.require_evidence().row_weight
        return np.ones(len(self.table.source)) if weight is None else weight

    @property
    def series(self) -> Array:
        """A code for the group of each of the `used` rows, in the blocks' order; without groups, its cluster's."""
        cluster, everywhere = (
            self.table.cluster[: len(self.table.source)],
            np.ones(len(self.table.source), bool),
        )
        group = keys.group_codes(self.used, self.spec.group, everywhere) if self.spec.group else None
        return series_codes(cluster, group)

    @property
    def frequencies(self) -> Array:
        """How often each cluster occurs, by its code."""
        if not self.spec.weights:
            return np.ones(len(self.table.clusters.member))
        return frequencies(column(self.frame, self.spec.weights).take(self.table.first_rows()))

    @property
    def cluster_weights(self) -> Array:
        """How much each distinct cluster counts."""
        return np.concatenate([block.weight for block in self.blocks])

    @property
    def psu(self) -> Array | None:
        """Each distinct cluster's primary sampling unit, under a survey."""
        return np.concatenate([block.columns["psu"][0] for block in self.blocks]) if self.sampling else None

    def spread(self, values: Array) -> Array:
        """A root of the variance of the weighted total of the distinct clusters' values (k, n)."""
        return spread(self.sampling, values, self.cluster_weights, self.psu)

    @property
    def places(self) -> Array:
        """Where the levels that occur stand on the whole scale, unused levels included."""
        return np.array([self.declared.values.index(level) for level in self.levels.values], float)

    @property
    def follows_time(self) -> bool:
        """Whether the structure reads the times."""
        return self.needs.real_time or self.needs.timed

    @property
    def counted(self) -> bool:
        """Whether some rows stand for several responses, or have sampling weights of their own."""
        return "count" in self.blocks[0].columns

    @cached_property
    def term_variables(self) -> dict[str, set[str]]:
        """The columns of the data that each term of the margins reads."""
        sides = filter(None, [self.spec.thresholds, self.spec.terms])
        factors = {label: own for side in sides for label, own in labelled_terms(side).items()}
        return {
            label: set(formula_variables(":".join(factors.get(label.replace("`", ""), ("1",)))))
            for label in dict.fromkeys(self.designs["margins"].all_terms)
        }

    def examples(self) -> pd.DataFrame:
        """Some rows of all the covariates. Those of a saved fit are made up, from each one's profile."""
        if self.digest is None:
            return columns(self.used[:200], self.variables())
        values = {name: pd.Series(profile.values) for name, profile in self.digest.profiles.items()}
        index = np.arange(max(map(len, values.values()), default=1))
        return pd.DataFrame({name: own.take(index % len(own)).array for name, own in values.items()}, index)

    def read(self, data: Frame) -> pd.DataFrame:
        """New data as a frame, with the cluster means that the formula calls for."""
        return with_cluster_means(as_frame(data), self.spec.formula, self.spec.cluster)

    def variables(self, names: Sequence[str] | None = None) -> list[str]:
        """The columns that the named designs read (by default all), and the offset."""
        return needed_columns(self.spec, [self.designs[name].variables for name in names or self.designs])

    def responses(self, frame: pd.DataFrame) -> Array:
        """The response at each row as a code among `levels`; -1 where it is missing."""
        return self.levels.codes(response_values(frame, self.spec))

    def locate(self, table: Table, row: int) -> str:
        """A table row in the user's terms."""
        if row < len(table.source):
            where = keys.describe(
                table.frame,
                self.spec.keys if self.follows_time else replace(self.spec, time=None).keys,
                table.source[row],
            )
            return f"row {table.frame.index[table.source[row]]} ({where})"
        first = table.first_rows()[table.cluster[row]]
        return f"a unit without a response of {keys.describe(table.frame, self.spec.cluster, first)}"

    def familiar(self, frame: pd.DataFrame, names: Sequence[str] | None = None) -> Array:
        """Whether each row's factors are at levels that the named designs (by default all) have seen."""
        known = np.ones(len(frame), bool)
        for design in map(self.designs.__getitem__, names or self.designs):
            for name, labels in design.categories.items():
                known &= Labels(tuple(labels), ordered=False).codes(column(frame, name), strict=False) >= 0
        return known

    def completed(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
        """Rows of the fit, followed by a row for each unit that their clusters lack, where it can be filled.

        Covariates come from `frame` and from the data's rows without a response. Also returns which rows are new.
        """
        pool = self.needs.chain and self.units and len(self.units) > 2 and not self.units.ordered
        if self.units is None or self.spec.unit is None or pool:
            return frame, np.zeros(len(frame), bool)
        spec = self.spec
        design = [spec.weights, spec.time, *(vars(spec.survey).values() if spec.survey else [])]
        names = list(dict.fromkeys([*spec.keys, *self.variables(), *filter(None, design)]))
        spare = self.frame.iloc[np.setdiff1d(np.arange(len(self.frame)), self.table.source)]
        both = columns(pd.concat([frame, spare]), names)
        own = np.arange(len(both)) < len(frame)
        series = keys.cluster_codes(both, spec.series, own)
        unit = self.units.codes(both[spec.unit], strict=False)
        first = np.zeros(series.max() + 1, int)
        wanted = lacking(series[own], unit[own], first, first + len(self.units) - 1)
        extra = filled(both, series, unit, wanted)
        if spec.time and not (self.follows_time or spec.time in self.variables()):
            extra[spec.time] = extra[spec.time].fillna(both[spec.time].iloc[0])  # the model does not read it
        extra = extra[extra.notna().all(axis=1).to_numpy() & self.familiar(extra)]
        whole = pd.concat([both[own], extra], ignore_index=True).astype(both[own].dtypes)
        return whole, np.arange(len(whole)) >= len(frame)

    def rows(self, frame: pd.DataFrame, names: Sequence[str]) -> tuple[Block, Array, Array]:
        """Each complete row as a cluster of one, with the named designs.

        Also returns the rows' positions in `frame`, and whether the fit determines each row's means.
        """
        covariates = columns(frame, self.variables(names), "covariate")
        source = np.flatnonzero(covariates.notna().all(axis=1).to_numpy())
        if not len(source):
            raise DataError(f"No row has a value for every covariate: {listing(covariates)}.")
        raw, offset = encode(self.spec, {n: self.designs[n] for n in names}, covariates.take(source))
        estimable = np.all([self.designs[name].estimable(raw[name]) for name in names], axis=0)
        block = singletons({name: self.designs[name].standardise(raw[name]) for name in names}, offset)
        return block, source, estimable

    def arrange(self, data: Frame, *, y: Array | None = None, collapse: bool = True) -> Table:
        """New rows as clusters of weight 1. `y` holds their level codes, -1 where unknown.

        Units without names keep the order of their rows.
        """
        frame = self.read(data)
        if not len(frame):
            raise DataError("The new data have no rows.")
        covariates = columns(frame, self.variables(), "covariate")
        for name in covariates:
            keys.require(frame, covariates[name].notna().to_numpy(), f"The covariate '{name}' is missing")
        used = np.ones(len(frame), bool)
        cluster = keys.cluster_codes(frame, self.spec.cluster, used)
        units = self.units
        if self.spec.unit and not (self.needs.positions or self.needs.chain):
            units = natural_order(column(frame, self.spec.unit, "unit column"))
        # Times matter only to the structures that follow them.
        spec = self.spec if self.follows_time else replace(self.spec, time=None)
        unit, others, origin = placed(frame, spec, self.needs, cluster, units, used, self.origin)
        if spec.time and (origin is None) != (self.origin is None):
            raise DataError(
                f"The time column '{spec.time}' must hold {'dates' if self.origin else 'numbers'}, as in the fit."
            )
        series = series_codes(cluster, others.get("group"))
        if self.needs.timed and not spec.time:
            others["time"] = self._unit_times(frame)
        if unit is None:
            order = pd.Series(others.get("time", np.zeros(len(frame)))).groupby(series).rank(method="first")
            unit = order.to_numpy(np.int32) - 1
        raw, offset = encode(self.spec, self.designs, covariates)
        for name, design in self.designs.items():
            if not (estimable := design.estimable(raw[name])).all():
                raise DataError(
                    f"The fit cannot estimate row {frame.index[estimable.argmin()]}: it needs the aliased "
                    f"columns {listing(design.dropped)}."
                )
        y = np.full(len(frame), -1) if y is None else y
        rows = Rows(cluster, unit, y, None, raw, others if offset is None else others | {"offset": offset})
        source, needs = np.arange(len(frame)), replace(self.needs, dropout=False, first_missed=False)
        require_constant(needs, spec, frame, source, rows)
        if needs.chain or needs.ordered:
            require_sequence(spec, needs, rows, self.units)
        if needs.chain and self.units:
            rows = with_gaps(
                spec, needs, self.designs, frame, covariates, (series, unit), source, rows, self.units
            )
        clusters = pack(rows, self.designs, by_time=needs.real_time, collapse=collapse)
        return Table(frame, source, rows.cluster, clusters)

    def _unit_times(self, frame: pd.DataFrame) -> Array:
        """The times of new rows, where the fit took its units for times. Numbers need not be the fit's own."""
        assert self.units and self.spec.unit
        if pd.Series(self.units.values).dtype.kind in "iuf":
            return numbers(column(frame, self.spec.unit), "unit column")
        result: Array = unit_times(self.spec, self.units)[self.units.codes(column(frame, self.spec.unit))]
        return result
