"""The checked data of one analysis, and new rows in the same form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.clusters import Block, Clusters, Rows, pack
from jointcat.data.design import Design
from jointcat.data.frames import as_frame, column, columns
from jointcat.data.gaps import filled, lacking
from jointcat.data.levels import Labels, natural_order
from jointcat.data.rows import (
    checked_units,
    encode,
    needed_columns,
    require_constant,
    require_sequence,
    response_values,
    with_gaps,
)
from jointcat.data.specification import Needs, Specification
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
class Study:
    """The data of one analysis."""

    spec: Specification
    needs: Needs
    declared: Labels
    """Every level of the response."""
    levels: Labels
    """The levels that occur. The first is the baseline."""
    units: Labels | None
    designs: Mapping[str, Design]
    table: Table
    level_counts: Array
    left_out: Mapping[str, int]
    """Rows of the frame that are not used, by reason."""
    notices: tuple[Notice, ...]

    @property
    def frame(self) -> pd.DataFrame:
        """The data as given."""
        return self.table.frame

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The distinct clusters."""
        return self.table.clusters.blocks

    @property
    def used(self) -> pd.DataFrame:
        """The rows of the data that are in the fit."""
        return self.frame.take(self.table.source)

    def variables(self, names: Sequence[str] | None = None) -> list[str]:
        """The columns that the named designs read (by default all), and the offset."""
        return needed_columns(self.spec, [self.designs[name].variables for name in names or self.designs])

    def responses(self, frame: pd.DataFrame) -> Array:
        """The response at each row as a code among `levels`; -1 where it is missing."""
        return self.levels.codes(response_values(frame, self.spec))

    def locate(self, table: Table, row: int) -> str:
        """A table row in the user's terms."""
        if row < len(table.source):
            where = keys.describe(table.frame, self.spec.keys, table.source[row])
            return f"row {table.frame.index[table.source[row]]} ({where})"
        first = table.first_rows()[table.cluster[row]]
        return f"a unit without a response of {keys.describe(table.frame, self.spec.cluster, first)}"

    def familiar(self, frame: pd.DataFrame) -> Array:
        """Whether each row's factors are at levels that the fit has seen."""
        known = np.ones(len(frame), bool)
        for design in self.designs.values():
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
        names = list(dict.fromkeys([*self.spec.cluster, *self.variables(), self.spec.unit]))
        names += [self.spec.weights] if self.spec.weights and self.spec.weights not in names else []
        spare = self.frame.iloc[np.setdiff1d(np.arange(len(self.frame)), self.table.source)]
        both = columns(pd.concat([frame, spare]), names)
        own = np.arange(len(both)) < len(frame)
        cluster = keys.cluster_codes(both, self.spec.cluster, own)
        unit = self.units.codes(both[self.spec.unit], strict=False)
        first = np.zeros(cluster.max() + 1, int)
        wanted = lacking(cluster[own], unit[own], first, first + len(self.units) - 1)
        extra = filled(both, cluster, unit, wanted)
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
        block = Block(
            np.full((1, len(source)), -1, np.int8),
            np.arange(len(source))[None],
            np.zeros((1, len(source)), np.int32),
            np.ones(len(source)),
            {name: self.designs[name].standardise(raw[name]).T[:, None].copy() for name in names},
            None if offset is None else offset[None],
        )
        return block, source, estimable

    def arrange(self, data: Any, *, y: Array | None = None, collapse: bool = True) -> Table:
        """New rows as clusters of weight 1. `y` holds their level codes, -1 where unknown.

        Units without names keep the order of their rows.
        """
        frame = as_frame(data)
        if not len(frame):
            raise DataError("The new data have no rows.")
        covariates = columns(frame, self.variables(), "covariate")
        for name in covariates:
            keys.require(frame, covariates[name].notna().to_numpy(), f"The covariate '{name}' is missing")
        used = np.ones(len(frame), bool)
        cluster = keys.cluster_codes(frame, self.spec.cluster, used)
        unit = pd.Series(cluster).groupby(cluster).cumcount().to_numpy(np.int32)
        if self.spec.unit:
            values = column(frame, self.spec.unit, "unit column")
            known = self.units if self.needs.positions or self.needs.chain else None
            unit = checked_units(
                frame, self.spec, cluster, (known or natural_order(values)).codes(values), used
            )
        raw, offset = encode(self.spec, self.designs, covariates)
        for name, design in self.designs.items():
            if not (estimable := design.estimable(raw[name])).all():
                raise DataError(
                    f"The fit cannot estimate row {frame.index[estimable.argmin()]}: it needs the aliased "
                    f"columns {listing(design.dropped)}."
                )
        y = np.full(len(frame), -1) if y is None else y
        rows = Rows(cluster, unit, y, None, raw, offset)
        require_constant(self.needs, self.spec, frame, np.arange(len(frame)), rows)
        if self.needs.chain or self.needs.ordered:
            require_sequence(self.spec, replace(self.needs, dropout=False), frame, used, rows, self.units)
        if self.needs.chain and self.units:
            rows = with_gaps(self.spec, self.designs, frame, covariates, cluster, unit, rows, self.units, 0)
        return Table(frame, np.flatnonzero(used), rows.cluster, pack(rows, self.designs, collapse=collapse))
