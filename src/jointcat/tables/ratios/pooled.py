"""Pairs pooled by their kind: within a group, by their distance, and between groups. A check pools them alike.

The pooling and the degrees of freedom of its interval are this package's own.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.levels import Labels
from jointcat.data.study import Study
from jointcat.diagnostics.tallies import Layout
from jointcat.errors import DataError, LimitError
from jointcat.tables.ratios import measures
from jointcat.tables.ratios.tallies import EventCounts

MAX_CELLS = 25_000_000


@dataclass(frozen=True)
class PooledPairs:
    """R events, each that a pair of one kind takes two levels, in n distinct clusters."""

    kinds: Labels
    kind: Array
    """(R,) codes."""
    levels: Array
    """(R, 2) codes."""
    tables: Array
    """(kinds, f, f, n) each cluster's pairs by their two levels."""

    @classmethod
    def of(cls, study: Study, shown: range) -> Self:
        """Every two of the `shown` levels, for each kind of pair."""
        layout = Layout.of(study)
        if layout.largest < 2:
            raise DataError("No cluster has two responses, so there are no pairs.")
        distinct = len(study.cluster_weights)
        if distinct * len(layout.pairs) * layout.f**2 > MAX_CELLS:
            raise LimitError(
                f"{distinct:,} distinct clusters by {len(layout.pairs)} kinds of pairs by {layout.f}^2 levels is "
                f"over the limit of {MAX_CELLS:,}. Group the levels."
            )
        tables = [layout.pair_tables(layout.indicators(b), b) for b in layout.pieces(study.blocks)]
        events = np.array(list(product(range(len(layout.pairs)), shown, shown)))
        kinds = Labels(tuple(layout.labels), ordered=True)
        return cls(kinds, events[:, 0], events[:, 1:], np.concatenate(tables, axis=-1))

    def tally(self, weight: Array) -> EventCounts:
        """The counts of pairs, where the clusters occur `weight` times."""
        n, joint, first, second = self._parts(self.tables @ weight)
        return EventCounts(n, joint, np.column_stack([first, second]), np.full(len(n), np.nan))

    @np.errstate(divide="ignore", invalid="ignore")
    def interval(self, weight: Array, alpha: float) -> dict[str, Array]:
        """A t interval on the log scale, with the delta method over clusters."""
        counts = self.tally(weight)
        n, joint, first, second = (own / (own @ weight)[:, None] for own in self._parts(self.tables))
        clusters, tau = (n > 0) @ weight, measures.ratio(counts)
        variance = (joint - first - second + n) ** 2 @ weight * clusters / (clusters - 1)
        # Clusters that are all alike show no spread, which is not certainty.
        log_error = np.sqrt(np.where((variance > tol.NEGLIGIBLE**2) & (clusters > 1), variance, np.nan))
        # A few large clusters can hold most of the joint count, and then the error rests on those few.
        df = np.maximum(1 / (joint**2 @ weight) - 1, 1)
        half = -special.stdtrit(df, alpha / 2) * log_error
        return {"std_error": tau * log_error, "lower": tau * np.exp(-half), "upper": tau * np.exp(half)}

    def _parts(self, tables: Array) -> tuple[Array, Array, Array, Array]:
        """For each event: all its kind's pairs, and those with both, the first and the second level."""
        k, (a, b) = self.kind, self.levels.T
        return tables.sum((1, 2))[k], tables[k, a, b], tables.sum(2)[k, a], tables.sum(1)[k, b]
