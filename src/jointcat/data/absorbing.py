"""Levels that nobody leaves, such as death, whether their rows then stop or repeat.

Many a small study has a level that nobody happened to leave. So some series must have been seen to enter it, and what
followed must be beyond chance even for a level that is stickier than the others, or that people drop out from more.
"""

import numpy as np
from scipy import special

from jointcat.arrays import Array

_LEVEL = 0.001
_FEWEST_ENTRIES = 3
_FEWEST_STAYS = 44
"""With no exit among so many, the chance of one is below 10%, at the 1% level."""
_STICKIER, _MORE_DROPOUT = 2, 3
_QUICK_LOOK = 1000


def absorbing_levels(
    series: Array, place: Array, y: Array, weight: Array | None, visit: Array
) -> tuple[Array, bool]:
    """Their codes, and whether the rows stop at them. `visit` numbers the places, or bands of them."""
    f, few = int(y.max()) + 1, series < _QUICK_LOOK
    if not few.all() and _followed(series[few], place[few], y[few], f)[2].all():
        return np.zeros(0, int), False
    order, follows, left = _followed(series, place, y, f)
    y, visit, weight = y[order], visit[order], np.ones(len(y)) if weight is None else weight[order]
    ends, moves = np.r_[~follows, True], np.r_[follows & (y[1:] != y[:-1]), False]
    # Those who begin at a level and stay there may just be people of another kind.
    began = np.maximum.accumulate(np.r_[True, ~follows | moves[:-1]] * np.arange(len(y)))
    entries = np.r_[False, moves[:-1]]
    others, early = left[y], visit < visit.max()
    if not others.any():
        return np.zeros(0, int), False
    moving = np.average(moves[others & ~ends], weights=weight[others & ~ends])
    seen, gone = (np.bincount(visit, weight * others * own) for own in (1, ends))
    dropout = np.minimum(_MORE_DROPOUT * (gone + 1) / (seen + 2), 1)

    found, stops = [], False
    for level in np.flatnonzero(~left):
        entered = entries[began] & (y == level)
        count, stays = weight @ (entered & entries), weight @ (entered & ~ends)
        if count < _FEWEST_ENTRIES:
            continue
        # Either the other levels are left often, or the flow runs one way, as in McNemar's test.
        repeats = stays >= _FEWEST_STAYS and min((1 - moving / _STICKIER) ** stays, 0.5**count) < _LEVEL
        own = entered & early
        stopped = round(weight @ (own & ends))
        if stopped >= _FEWEST_ENTRIES:
            chance = np.average(dropout[visit[own]], weights=weight[own])
            stopping = bool(special.bdtrc(stopped - 1, round(weight @ own), chance) < _LEVEL)
            # Where rows repeat, ordinary dropout from the level does not show that nobody can leave it.
            stopping &= repeats or not stays
        else:
            stopping = False
        if repeats or stopping:
            found.append(level)
            stops |= stopping
    return np.array(found, int), stops


def _followed(series: Array, place: Array, y: Array, f: int) -> tuple[Array, Array, Array]:
    """The rows in order, whether each but the last has a successor, and whether anybody leaves each level."""
    order = np.lexsort((place, series))
    follows, y = series[order[1:]] == series[order[:-1]], y[order]
    return order, follows, np.bincount(y[:-1][follows & (y[1:] != y[:-1])], minlength=f) > 0
