"""Who is treated when, how many respond, and how alike their responses are."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import eigh_tridiagonal

from jointcat.arguments import require_count
from jointcat.arrays import Array
from jointcat.errors import LimitError, ModelError, listing
from jointcat.planning.inputs import listed, number
from jointcat.planning.pilot import pilot_icc
from jointcat.results.regression import Regression

MAX_PERIODS = 60
MAX_SIZE = 1e9
MAX_CV = 3
_SIZE_NODES = 10
_ROUNDING_VARIANCE = 1 / 6
"""What rounding at random adds to the variance of a size."""


@dataclass(frozen=True)
class Design:
    """The layout of a trial, for `power`.

    A cluster is whatever is randomised: a clinic with its patients, or a person with their eyes or visits.

    Parameters
    ----------
    sequences : sequence of str
        One string for each arm or sequence, with a 0 (control) or a 1 (treated) for each period. ``["0", "1"]``
        is a parallel trial, ``["01", "10"]`` a crossover or a fellow-eye control, ``["0000", "0111"]`` a baseline
        and three visits, and ``["011", "001"]`` a stepped wedge.
    size : float
        The mean number of a cluster's responses in one period. 1.6 is two eyes in 60% of people, and one in the rest.
    icc : float, sequence of float, or Regression
        The correlation of two responses of a cluster under control; of their ranks, if they are ordinal. It is
        not that of a latent scale. Two numbers are (same period, other periods). A third is that of one member's
        own responses in two periods, and says that the same members are followed throughout. A pilot fit gives
        its own ICC. It may be left out only where a cluster has one response.
    allocation : sequence of int, optional
        The ratio of clusters among the sequences, such as (1, 2). Equal by default.
    cv : float
        The standard deviation of the clusters' sizes over their mean.
    decay : float
        The correlations between periods are those of neighbours, and are multiplied by this for each further
        period. With one `icc` and a `size` above 1, neighbours have ``icc * decay``.
    dropout : float or sequence of float
        The share of whole clusters that is lost by the last period, completely at random. They leave at a steady
        rate after the first period, if there are several. Or the share lost by each period.
    attrition : float or sequence of float
        The same for the members of a cluster that stays.

    Examples
    --------
    >>> import jointcat as jc
    >>> wedge = jc.Design(["01111", "00111", "00011", "00001"], size=20, icc=(0.05, 0.04))
    >>> wedge.periods
    5
    """

    sequences: Sequence[str]
    size: float = 1
    icc: float | Sequence[float] | Regression | None = None
    _: KW_ONLY
    allocation: Sequence[int] | None = None
    cv: float = 0.0
    decay: float = 1.0
    dropout: float | Sequence[float] = 0.0
    attrition: float | Sequence[float] = 0.0

    def __post_init__(self) -> None:
        self._set("sequences", _sequences(self.sequences))
        self._set("size", number("size", self.size, 1, MAX_SIZE, closed="[]"))
        self._set("cv", number("cv", self.cv, 0, MAX_CV, closed="[]", hint="It is a share of the mean size."))
        self._set("decay", number("decay", self.decay, 0, 1, closed="[]", hint="1 is no decay."))
        if self.cv and self.size == 1:
            raise ModelError(
                "Clusters with a mean size of 1 cannot vary in size. Give size=, or leave out cv=."
            )
        if self.decay < 1 and self.periods == 1:
            raise ModelError("decay= is between periods, and these sequences have only one.")
        if self.allocation is not None:
            self._set("allocation", _allocation(self.allocation, len(self.sequences)))
        for name in ("dropout", "attrition"):
            self._set(name, _losses(name, getattr(self, name), self.periods))
        self._set("icc", self._checked_icc())

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _checked_icc(self) -> float | tuple[float, ...]:
        if self.icc is None:
            if self.size > 1 or self.periods > 1:
                raise ModelError(
                    "A cluster has several responses, so give their correlation as icc= (--icc)."
                )
            return 0.0
        given = pilot_icc(self.icc) if isinstance(self.icc, Regression) else self.icc
        icc = tuple(number("icc", value, 0, 1, closed="[") for value in listed(given))
        if not 1 <= len(icc) <= 3:
            raise ModelError(
                "icc is one number, or (same period, other periods), or those and (same member)."
            )
        if len(icc) == 1:
            return icc[0]
        if self.periods == 1:
            raise ModelError(f"These sequences have one period, so icc is one number, not {icc}.")
        if icc[1] > icc[0]:
            raise ModelError(
                f"The ICC between periods ({icc[1]:g}) cannot be above the ICC within a period ({icc[0]:g}). The "
                "order is (same period, other periods). A cluster autocorrelation is the second over the first."
            )
        if icc[-1] < icc[1]:
            raise ModelError(
                f"One member's responses in two periods ({icc[2]:g}) cannot be less alike than those of two "
                f"members ({icc[1]:g}). The order of icc is (same period, other periods, same member)."
            )
        return icc

    @property
    def periods(self) -> int:
        """The number of periods."""
        return len(self.sequences[0])

    @cached_property
    def _treated(self) -> Array:
        """(sequences, periods) 0 or 1."""
        return np.array([[int(mark) for mark in sequence] for sequence in self.sequences])

    @property
    def _ratio(self) -> Array:
        """The fewest clusters in each sequence that keep to the allocation."""
        return np.array(self.allocation or [1] * len(self.sequences))

    def _dealt(self, clusters: int) -> Array:
        """The clusters of each sequence, by the largest remainders."""
        counts, remainders = np.divmod(clusters * self._ratio, self._ratio.sum())
        counts[np.argsort(-remainders, kind="stable")[: clusters - counts.sum()]] += 1
        return np.asarray(counts)

    @property
    def _correlations(self) -> Array:
        """(2, periods) by lag: the ICC of two members, and that of one member with itself."""
        icc, fading = listed(self.icc), self.decay ** np.arange(self.periods - 1)
        if self.size == 1:
            return np.array([np.zeros(self.periods), np.r_[1, icc[-1] * fading]])
        if len(icc) == 1:
            icc.append(icc[0] * self.decay)
        return np.array([np.r_[icc[0], icc[1] * fading], np.r_[1, icc[-1] * fading]])

    def _kept(self, lost: float | Sequence[float]) -> Array:
        """(periods,) the share that is still seen."""
        if np.ndim(lost):
            return np.asarray(1 - np.array(lost))
        elapsed = np.linspace(0, 1, self.periods) if self.periods > 1 else np.ones(1)
        return np.asarray((1 - np.array(lost)) ** elapsed)

    @property
    def _gamma_shape(self) -> float | None:
        """A size is 1 plus a gamma variable, rounded at random. None where rounding alone gives the spread."""
        variance = (self.cv * self.size) ** 2 - _ROUNDING_VARIANCE
        return (self.size - 1) ** 2 / variance if variance > 0 else None

    def _draw_sizes(self, clusters: int, rng: np.random.Generator) -> Array:
        """(clusters, periods) the numbers of responses."""
        shape = self._gamma_shape
        relative = rng.gamma(shape, 1 / shape, (clusters, 1)) if shape else 1
        rounding, leaving = rng.random((2, clusters, 1))
        sizes = ((1 + (self.size - 1) * relative) * self._kept(self.attrition) + rounding).astype(int)
        return np.asarray(sizes * (leaving < self._kept(self.dropout)))

    @cached_property
    def _size_rule(self) -> tuple[Array, Array]:
        """A quadrature rule for `_draw_sizes`: the sizes (kinds, periods), and their probabilities."""
        relative, weight = _gamma_rule(self._gamma_shape) if self._gamma_shape else (np.ones(1), np.ones(1))
        mean = np.outer(1 + (self.size - 1) * relative, self._kept(self.attrition))
        edges = np.sort(np.pad(-mean % 1, ((0, 0), (1, 1)), constant_values=(0, 1)))
        rounded = np.floor(mean[:, None] + (edges[:, 1:, None] + edges[:, :-1, None]) / 2)
        stays = -np.diff(np.r_[1, self._kept(self.dropout), 0])
        chance = (weight[:, None] * np.diff(edges))[..., None] * stays
        node, rounding, periods_seen = np.nonzero(chance > 0)
        sizes = rounded[node, rounding] * (np.arange(self.periods) < periods_seen[:, None])
        # Many kinds differ only in periods that their clusters do not stay for.
        _, first, kind = np.unique(sizes.view(f"V{sizes[0].nbytes}").ravel(), True, True)
        return sizes[first], np.bincount(kind, chance[chance > 0])

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        """(periods, periods) a cluster's expected pairs of responses: of two members, and of one with itself."""
        (sizes, chance), period = self._size_rule, np.arange(self.periods)
        own = (chance @ sizes)[np.maximum.outer(period, period)]
        return sizes.T * chance @ sizes - own, own


def _gamma_rule(shape: float) -> tuple[Array, Array]:
    """Gauss's nodes and weights for a gamma variable of mean 1. SciPy's weights overflow at a large shape."""
    j = np.arange(_SIZE_NODES)
    nodes, vectors = eigh_tridiagonal(2 * j + shape, np.sqrt(j * (j + shape - 1))[1:])
    return nodes / shape, vectors[0] ** 2


def _sequences(given: Any) -> tuple[str, ...]:
    sequences = listed(given)
    if not sequences or not all(isinstance(s, str) and s and set(s) <= {"0", "1"} for s in sequences):
        raise ModelError(
            "sequences must be strings with a 0 (control) or a 1 (treated) for each period, such as ['0', '1'] or "
            f"['01', '10'], not {given!r}."
        )
    if len(set(map(len, sequences))) > 1:
        raise ModelError(
            f"Every sequence needs the same number of periods, but they are {listing(sequences)}."
        )
    if len(set(sequences)) == 1:
        raise ModelError(
            f"Every cluster follows '{sequences[0]}', so no period compares treatment with control. Give two "
            "different sequences, such as ['0', '1'], or ['01', '10'] for a fellow eye or a crossover."
        )
    if max(len(sequences), len(sequences[0])) > MAX_PERIODS:
        raise LimitError(f"A design can have at most {MAX_PERIODS} sequences and {MAX_PERIODS} periods.")
    return tuple(map(str, sequences))


def _allocation(given: Any, sequences: int) -> tuple[int, ...]:
    ratio = listed(given)
    if len(ratio) != sequences:
        raise ModelError(f"allocation needs a number for each of the {sequences} sequences, not {given!r}.")
    for part in ratio:
        require_count("Each part of allocation, such as (2, 3),", part)
    return tuple(int(part) // math.gcd(*ratio) for part in ratio)


def _losses(name: str, given: Any, periods: int) -> float | tuple[float, ...]:
    lost = tuple(number(name, value, 0, 1, closed="[", hint="10% is 0.1.") for value in listed(given))
    if len(lost) == 1:
        return lost[0]
    if len(lost) != periods or (np.diff(lost) < 0).any():
        raise ModelError(
            f"{name} is the share lost by the last period, or by each of the {periods} in turn, which cannot "
            f"fall. It is not {lost}."
        )
    return lost
