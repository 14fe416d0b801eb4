"""Long or wide data as distinct profiles of responses, with how often each occurs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.frames import Frame, as_frame, column, columns
from jointcat.data.levels import Labels, natural_order
from jointcat.data.notices import reading_notices
from jointcat.data.prepare import prepare
from jointcat.data.rows import placed
from jointcat.data.specification import Needs, Specification
from jointcat.data.stack import stack
from jointcat.data.study import Study
from jointcat.errors import DataError, LimitError, ModelError, Notice, listing
from jointcat.io.names import Name
from jointcat.tables.inputs.clusters import Clusters
from jointcat.tables.inputs.options import require_weights_and_levels

MAX_CELLS = 200_000_000
MAX_STRATA = 10_000


@dataclass(frozen=True)
class Profiles:
    """n distinct clusters of q units."""

    y: Array
    """(n, q) codes among `levels`; -1 where the response is missing."""
    weight: Array
    """(n,) how often each occurs."""
    units: Labels
    levels: Labels
    """The levels that occur."""
    declared: Labels
    notices: tuple[Notice, ...]
    within: Clusters | None = None
    """The larger clusters that they share, if they are not independent."""

    @property
    def places(self) -> Array:
        """Where the levels that occur stand on the declared scale."""
        return np.array([self.declared.values.index(label) for label in self.levels.values])

    def unit_counts(self) -> Array:
        """(q, f) how often each unit takes each level."""
        return np.array([np.bincount(y + 1, self.weight, len(self.levels) + 1)[1:] for y in self.y.T])

    def level_counts(self) -> Array:
        """(n, f) how many of each cluster's units take each level."""
        return np.column_stack([(self.y == a).sum(1) for a in range(len(self.levels))])

    def complete(self) -> "Profiles":
        """The clusters with a response at every unit, of which there may be none, and the levels in those."""
        whole = self.y.min(1) >= 0
        if whole.all():
            return self
        y = self.y[whole]
        occurs = np.bincount(y.ravel(), minlength=len(self.levels)) > 0
        codes = (np.cumsum(occurs) - 1).astype(y.dtype)
        levels, within = self.levels.subset(occurs), self.within and self.within.among(whole)
        return replace(self, y=codes[y], weight=self.weight[whole], levels=levels, within=within)


def studied(
    data: Frame,
    response: str | Sequence[str],
    cluster: str | Sequence[str] | None,
    unit: str | None,
    weights: str | None,
    levels: Sequence[Any] | None,
    group: str | None = None,
    time: str | None = None,
) -> Study:
    """Check long data, or wide data if `response` lists the units' columns, as a model would."""
    require_weights_and_levels(weights, levels)
    read = []
    if not isinstance(response, str):
        if any(key is not None for key in (cluster, unit, group, time)):
            raise ModelError(
                "A list of columns means wide data: leave out unit= and group=, and in ratios cluster= too."
            )
        if not isinstance(response, list | tuple | pd.Index) or len(response) < 2:
            raise ModelError("Name the response's column, or list the names of two or more columns.")
        frame = as_frame(data)
        # Positions as names, since the user's own could clash with those that stacking adds.
        places = [f"_{k}" for k in range(len(response))]
        values = [column(frame, Name(name, labels=levels)).array for name in response]
        wide = pd.DataFrame(dict(zip(places, values, strict=True)))
        read = reading_notices(frame, [*response, *filter(None, [weights])])
        if weights:
            wide["weights"] = keys.row_weights(frame, weights, wide.notna().any(axis=1).to_numpy())
        name = " / ".join(map(str, response[:3])).replace("`", "'").replace("~", "-")
        data = stack(wide, {name: places}, units=list(response))
        response, cluster, unit, weights = name, "cluster", "unit", "weights" if weights else None
    if cluster is None or (unit is None and group is None and time is None):
        raise ModelError(
            "Long data need cluster= and unit= (--cluster and --unit): the columns that name each response's "
            "cluster and its eye, rater or visit."
        )
    formula = f"`{response.strip('`')}` ~ 1"
    # Times alone order the responses, and two at one time would have no first and second.
    unit = None if time else unit
    spec = Specification(formula, cluster, unit, weights, levels, margins="nominal", group=group, time=time)
    study = prepare(spec, data)
    if time:
        codes = np.full(len(study.frame), -1)
        codes[study.table.source] = study.table.cluster
        placed(study.frame, spec, Needs(real_time=True), codes, None, codes >= 0)
    return replace(study, notices=(*read, *study.notices))


def profiles(study: Study) -> Profiles:
    """The distinct clusters of a study, in the order of its blocks."""
    assert study.units is not None
    q = len(study.units)
    if (distinct := len(study.cluster_weights)) * q > MAX_CELLS:
        raise LimitError(
            f"{distinct:,} distinct clusters by {q:,} values of '{study.spec.unit}' is over the limit of "
            f"{MAX_CELLS:,}. If each cluster has its own dates or ids, number its units 1, 2, 3, ..."
        )
    y, start = np.full((distinct, q), -1, np.int8), 0
    for block in study.blocks:
        k, i = np.nonzero(block.observed)
        y[start + i, block.unit[k, i]] = block.y[k, i]
        start += len(block.weight)
    return Profiles(y, study.cluster_weights, study.units, study.levels, study.declared, study.notices)


def occurrences(study: Study, rows: Array | None) -> Array:
    """How often each distinct cluster occurs in all, or among table rows that make up whole clusters."""
    table, weight = study.table, study.cluster_weights
    if rows is None:
        return weight
    codes, first = np.unique(table.cluster[rows], return_index=True)
    own = None
    if study.spec.weights:
        part = study.frame.take(table.source[rows[first]])
        own = keys.row_weights(part, study.spec.weights, np.ones(len(part), bool))
    return np.bincount(table.clusters.member[codes], own, len(weight)).astype(float)


def strata(study: Study, by: Sequence[str]) -> tuple[dict[tuple[Any, ...], Array], tuple[Notice, ...]]:
    """The table rows of each stratum, in the strata's natural order."""
    table = study.table
    values = columns(study.frame, by, "stratum column").take(table.source)
    labels = [natural_order(values[name]) for name in by]
    codes = np.column_stack([own.codes(values[name]) for own, name in zip(labels, by, strict=True)])
    if (row := keys.varying_row(codes, table.cluster)) is not None:
        raise DataError(
            f"The stratum {listing(by)} varies, or is partly missing, within the cluster "
            f"{keys.describe(study.frame, study.spec.cluster, table.source[row])}. A stratum holds whole "
            "clusters. To treat each part as a cluster of its own, add the column to cluster=."
        )
    grouped = pd.DataFrame(codes).groupby(list(range(len(by))))
    if grouped.ngroups > MAX_STRATA:
        raise LimitError(f"{listing(by)} makes {grouped.ngroups:,} strata, and the limit is {MAX_STRATA:,}.")
    groups = grouped.indices
    found = {
        tuple(own.values[code] for own, code in zip(labels, np.atleast_1d(key), strict=True)): groups[key]
        for key in sorted(groups)
        if np.min(key) >= 0
    }
    if not found:
        raise DataError(f"No row has both a response and a stratum {listing(by)}.")
    lost = int((codes < 0).any(1).sum())
    text = f"{lost} rows with a response were left out for a missing stratum {listing(by)}."
    read = [notice for notice in reading_notices(study.frame, by) if notice not in study.notices]
    return found, (*read, *([Notice("left-out", text)] if lost else []))
