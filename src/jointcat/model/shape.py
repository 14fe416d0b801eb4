"""What a structure may know about the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.keys import MAX_UNITS
from jointcat.data.study import Study
from jointcat.vocabulary import PLAIN, Vocabulary


@dataclass(frozen=True)
class Shape:
    """What a `Structure` may know about the data.

    Attributes
    ----------
    levels : tuple
        The levels that occur, lowest first.
    frequencies : ndarray
        Their shares of the responses.
    ordinal : bool
        Whether the levels have an order, as two always do.
    units : tuple or None
        The names of the units, if they have any.
    ordered : bool
        Whether the units have an order.
    largest, longest : int
        The size of the largest cluster, and of the largest group. Without groups these are equal.
    groups : int
        The most groups in a cluster; 0 without ``group=``.
    distinct : int
        The number of clusters that differ in their responses or covariates.
    covariates : bool
        Whether the margins have any.
    times : tuple of float, or None
        The mean and the standard deviation of the times, if there are any.
    gap : float or None
        The median time between neighbouring responses, unless all are equal or there are no times.
    origin : str
        Time 0 in words.
    step : float or None
        The median time between neighbouring responses, also where all are equal.
    words : Vocabulary
        The study's nouns `cluster`, `group` and `unit`, each with `one` and `many`, and the name of each `level`.
    neighbours : ndarray or None
        (f, f) how often each level is followed by each within a group, for starting values. A saved fit has none.
    """

    levels: tuple[Any, ...]
    frequencies: Array
    ordinal: bool
    units: tuple[Any, ...] | None
    ordered: bool
    largest: int
    longest: int
    groups: int
    distinct: int
    covariates: bool
    times: tuple[float, float] | None
    gap: float | None
    origin: str
    step: float | None = None
    words: Vocabulary = PLAIN
    neighbours: Array | None = None

    @property
    def f(self) -> int:
        """The number of levels."""
        return len(self.levels)

    @property
    def positions(self) -> tuple[Any, ...]:
        """The units, or 1, 2, ... where they have no names."""
        return self.units or tuple(range(1, min(self.longest, MAX_UNITS) + 1))

    @property
    def steps(self) -> bool:
        """Whether more than two named units follow each other."""
        return self.longest > 2 and self.ordered

    @property
    def sequence(self) -> bool:
        """Whether more than two responses follow each other, by their units or in time."""
        return self.longest > 2 and (self.ordered or self.times is not None)


def shape_of(study: Study) -> Shape:
    """The shape of a study."""
    blocks, spec = study.blocks, study.spec
    largest = longest = study.table.clusters.largest
    groups = 0
    if spec.group:
        longest, groups = np.max([_group_sizes(block) for block in blocks], axis=0).tolist()
    if study.counted and spec.trials:
        most = round(max(block.count.max() for block in blocks))
        largest, longest = max(largest, most), max(longest, most)
    timed = "time" in blocks[0].columns
    gaps, weight = time_gaps(study) if timed else (np.zeros(0), np.zeros(0))
    step = median(gaps, weight) if len(gaps) else None
    return Shape(
        levels=study.levels.values,
        frequencies=study.level_counts / study.level_counts.sum(),
        ordinal=len(study.levels) == 2 or spec.margins != "nominal",
        units=study.units.values if study.units else None,
        ordered=study.units is not None and study.units.ordered,
        largest=largest,
        longest=longest,
        groups=groups,
        distinct=sum(len(block.weight) for block in blocks),
        covariates=bool(study.variables(["margins"])),
        times=_moments(study) if timed else None,
        gap=step if step is not None and np.ptp(gaps) > tol.NO_EFFECT * gaps[-1] else None,
        origin=f"{study.origin:%Y-%m-%d}" if study.origin else "time 0",
        step=step,
        neighbours=np.sum([_neighbours(block, len(study.levels)) for block in blocks], axis=0),
    )


def time_gaps(study: Study) -> tuple[Array, Array]:
    """The times between neighbouring responses of a group, in rising order, and how often each occurs."""
    gaps = np.concatenate([np.diff(b.columns["time"], axis=0)[b.linked] for b in study.blocks])
    weight = np.concatenate([(b.linked * b.weight)[b.linked] for b in study.blocks])
    order = np.argsort(gaps)
    return gaps[order], weight[order]


def median(values: Array, weight: Array) -> float:
    """Of values in rising order, each repeated by its weight."""
    running = np.cumsum(weight)
    middle = np.searchsorted(running, running[-1] / 2 * np.array([1 - tol.ROUNDING, 1 + tol.ROUNDING]))
    return float(values[middle].mean())


def _neighbours(block: Block, f: int) -> Array:
    earlier, later = block.y[:-1].astype(int), block.y[1:]
    weight = (block.linked & (earlier >= 0) & (later >= 0)) * block.weight
    return np.bincount((earlier * f + later).clip(0).ravel(), weight.ravel(), f * f).reshape(f, f)


def _moments(study: Study) -> tuple[float, float]:
    times = np.concatenate([block.columns["time"][block.observed] for block in study.blocks])
    return float(times.mean()), float(times.std())


def _group_sizes(block: Block) -> tuple[int, int]:
    """The largest group, and the most groups in a cluster."""
    place = block.place_in_group
    return int(place.max()) + 1, int((block.present & (place == 0)).sum(0).max())
