"""The dependence ratios that a fit of any family implies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block, Blocks
from jointcat.data.frames import Frame, as_frame, column
from jointcat.data.times import times
from jointcat.errors import DataError, LimitError, ModelError, listing
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import Uncertainty, interval
from jointcat.io.spelling import fold
from jointcat.model.joint import Model
from jointcat.model.kernel import Kernel
from jointcat.model.shape import median, time_gaps
from jointcat.predict.clusters import arranged, invalid_clusters, single_trials, spelling
from jointcat.predict.scenarios import At, Covariates

MAX_RATIOS = 20_000
_MOST_WORK, _LINK_COST = 1.5e9, 4
"""About three minutes, and how much more a unit costs in a chain."""
_MOST_SETS = 400
_MOST_WINDOWS = 2000
_POINTS = 41
_UNITS_AT_ONCE = 2**17

Parts = list[tuple[Block, Array]]
"""Clusters cut down to some units that have given levels, each with the code of the ratio that it adds to."""


def dependence_ratios(
    fit: Record, order: int, units: Sequence[Any] | None, new: Frame | None, alpha: float
) -> pd.DataFrame:
    """sum_i P_i(levels) / sum_i prod_k mu_ik(level), over the clusters i that have the units.

    Rows of `new` that have no cluster are sets of covariates, and each gets its own ratios.
    """
    study, f = fit.study, fit.model.shape.f
    if not isinstance(order, int | np.integer) or order < 2:
        raise ModelError(f"A dependence ratio has an order of 2 or more, not {order!r}.")
    chosen = _chosen(fit, order, units)
    frame = None if new is None else as_frame(new)
    by_row = frame is not None and not set(map(fold, study.spec.cluster)) <= set(map(fold, frame.columns))
    sets = comb(len(chosen), order) if _named(fit) else 1
    if sets * (f - 1) ** order * (len(frame) if frame is not None and by_row else 1) > MAX_RATIOS:
        raise LimitError(
            f"That is over the limit of {MAX_RATIOS:,} ratios. Choose fewer units with units=[...]."
        )
    if frame is not None and by_row:
        return _by_row(fit, frame, order, chosen, alpha)
    blocks = study.blocks
    if frame is not None or (study.counted and study.spec.trials):
        blocks = arranged(fit, single_trials(study, frame)).clusters.blocks
    return _table(fit, blocks, order, chosen, alpha, None).drop(columns=["bound", "row"])


def ratio_along(
    fit: Record,
    covariates: Covariates,
    name: str,
    levels: Any,
    units: Sequence[Any] | None,
    at: At,
    alpha: float,
) -> pd.DataFrame:
    """One pair's ratio at values of a covariate, with the others at their means or commonest levels."""
    study, known = fit.study, covariates.frame
    if fold(name) == fold(study.spec.unit):
        raise ModelError(f"'{name}' names the units of a pair. dependence_ratios() has a row for each pair.")
    fixed = covariates.chosen(at)
    values = fixed.pop(name, None) or covariates.levels.get(name)
    rows = pd.DataFrame({name: values or np.linspace(known[name].min(), known[name].max(), _POINTS)})
    for other in known.columns.difference([name, study.spec.unit]):
        typical = known[other].mode()[0] if other in covariates.levels else covariates.mean(other)
        rows[other] = fixed.get(other, [typical])[0]
    chosen = _chosen(fit, 2, units)[:2]
    # Beyond the valid region there is no ratio to show.
    table = study.arrange(_clusters_at(fit, rows, 2, chosen), collapse=False)
    if not (valid := ~invalid_clusters(fit, table)).any():
        raise DataError(
            "The fit is not a valid distribution at any of these covariates. Choose others with at=."
        )
    found = _by_row(fit, rows[valid], 2, chosen, alpha)
    wanted = study.levels.named(study.levels.values[-1] if levels is None else levels, study.spec.response)
    pair = tuple(study.levels.values[a] for a in np.resize(wanted, max(len(wanted), 2)))
    found = found[(found["levels"] == pair) & (found["units"] == found["units"].iloc[0])]
    if not len(found):
        raise ModelError(
            f"A dependence ratio belongs to two levels above the lowest: {listing(study.levels.values[1:])}."
        )
    return found


def _named(fit: Record) -> bool:
    """Whether each unit has a name of its own within its cluster."""
    return fit.study.units is not None and not fit.study.spec.group


def _chosen(fit: Record, order: int, units: Sequence[Any] | None) -> list[int]:
    study, chosen = fit.study, list(range(len(fit.model.shape.positions)))
    if units is not None:
        if study.units is None or study.spec.group:
            raise ModelError("units= needs a fit with unit= and without group=.")
        chosen = sorted(set(study.units.named(units, study.spec.unit).tolist()))
    if order > (count := fit.model.shape.largest if study.spec.group else len(chosen)):
        raise ModelError(f"A ratio of order {order} needs as many units, and there are {count}.")
    return chosen


def _by_row(fit: Record, rows: pd.DataFrame, order: int, chosen: list[int], alpha: float) -> pd.DataFrame:
    table = arranged(fit, _clusters_at(fit, rows, order, chosen), collapse=False)
    found = _table(fit, table.clusters.blocks, order, chosen, alpha, table.cluster).sort_values(
        "row", kind="stable"
    )
    left = rows.take(found["row"]).set_axis(found.index).rename(columns={name: f"{name}_" for name in found})
    return pd.concat([left, found.drop(columns="row")], axis=1)


def _clusters_at(fit: Record, rows: pd.DataFrame, order: int, chosen: list[int]) -> pd.DataFrame:
    """A cluster for each row of covariates: the chosen units, or else `order` responses a median gap apart."""
    study, spec = fit.study, fit.study.spec
    if not _named(fit):
        chosen = list(range(min(order, len(fit.model.shape.positions))))
    elif _linked(fit):
        chosen = list(range(chosen[0], chosen[-1] + 1))
    row, group, step = np.indices((len(rows), order if spec.group else 1, len(chosen))).reshape(3, -1)
    frame = rows.take(row).reset_index(drop=True)
    own = {fold(name) for name in frame}
    if spec.unit and study.units:
        frame[spec.unit] = pd.Categorical.from_codes(
            np.array(chosen)[step], study.units.values, study.units.ordered
        )
    if spec.time and (study.follows_time or fold(spec.time) in own):
        usual = _usual_times(fit, chosen)
        time = usual[step]
        if fold(spec.time) in own:
            time = time - usual[0] + times(frame, spec.time, np.ones(len(frame), bool), study.origin)[0]
        frame[spelling(frame, spec.time)] = (
            study.origin + pd.to_timedelta(time, "D") if study.origin else time
        )
    if spec.group and fold(spec.group) in map(fold, study.variables()):
        labels = column(study.used, spec.group).unique()
        frame = frame.assign(**{spelling(frame, spec.group): np.resize(sorted(labels), order)[group]})[
            group < len(labels)
        ]
        row = row[group < len(labels)]
    elif spec.group:
        frame[spelling(frame, spec.group)] = group
    return frame.assign(**{name: row for name in spec.cluster if fold(name) not in own})


def _usual_times(fit: Record, chosen: list[int]) -> Array:
    """The median time of each named unit; without names, from the mean time on, a median gap apart."""
    study = fit.study
    assert fit.model.shape.times
    if not _named(fit):
        gaps, weight = time_gaps(study)
        return fit.model.shape.times[0] + np.arange(len(chosen)) * (
            abs(median(gaps, weight)) if len(gaps) else 0
        )
    rows = [np.array([b.unit, b.columns["time"], b.count * b.weight])[:, b.observed] for b in study.blocks]
    unit, time, weight = np.hstack(rows)
    order = np.argsort(time)
    return np.array([median(time[order][own], weight[order][own]) for own in unit[order] == np.c_[chosen]])


def _linked(fit: Record) -> bool:
    """Whether two units depend on each other through those between them."""
    return (fit.study.needs.chain or fit.study.needs.real_time) and fit.model.shape.largest > 2


def _require_affordable(fit: Record, blocks: Blocks, order: int, chosen: list[int]) -> None:
    """Each set of units is evaluated in every cluster: without a `_tangent`, twice for each parameter."""
    kernel, count = fit.model.kernel, len(chosen)
    sets = comb(count, order) if _named(fit) else min(comb(count, order), _MOST_SETS)
    span = order
    if _named(fit) and _linked(fit):
        span = _LINK_COST * (round((chosen[-1] - chosen[0] + 2) * (order - 1) / (order + 1)) + 1)
    clusters = sum(len(block.weight) for block in blocks) * (fit.model.shape.f - 1) ** order
    nodes = kernel.nodes if order > 2 or kernel.error else min(kernel.nodes, 4)
    work = sets * clusters * span * max(kernel.width, 2) * nodes * 2 * (fit.model.size + 1)
    if (_named(fit) or not _windowed(fit)) and work > _MOST_WORK:
        raise LimitError(
            f"The ratios of {sets:,} sets of units, in these clusters, would take over a few minutes. Choose fewer "
            "units with units=[...], or give a few clusters or sets of covariates as new=."
        )


def _windowed(fit: Record) -> bool:
    return bool(fit.study.spec.group) or fit.study.follows_time


def _table(
    fit: Record, blocks: Blocks, order: int, chosen: list[int], alpha: float, owner: Array | None
) -> pd.DataFrame:
    """The ratios of each set of units: of all clusters together, or given each table row's `owner` of each."""
    _require_affordable(fit, blocks, order, chosen)
    levels, tables, keys = fit.study.levels.values, [], []
    cells = np.array(list(product(range(1, len(levels)), repeat=order)))
    named = [tuple(levels[a] for a in cell) for cell in cells]
    count = 1 if owner is None else int(owner.max()) + 1
    for labels, parts in _sets(fit, blocks, order, chosen, cells, sampled=owner is None):
        if owner is not None:
            parts = [(block, code * count + owner[block.row[0]]) for block, code in parts]
        found = np.unique(np.concatenate([np.zeros(0, int), *(code for _, code in parts)]))
        if len(found):
            function = partial(_ratios, fit.model, parts, found)
            ratio, root = fit.uncertainty.delta(_tangent(fit, parts, found) or function, fit.theta)
            label, cell, row = np.unravel_index(found, (len(labels), len(cells), count))
            keys += [(labels[s], i, named[c]) for s, i, c in zip(label, row, cell, strict=True)]
            tables.append((ratio, root, function(fit.theta, bound=True)))
    if not tables:
        raise DataError(f"No cluster has {order} of these units together.")
    ratio, root, bound = map(np.concatenate, zip(*tables, strict=True))
    se = np.linalg.norm(root, axis=1)
    ends = interval(ratio, se, "log", alpha, fit.uncertainty.df(root))
    table = pd.DataFrame(keys, columns=["units", "row", "levels"])
    table = table.assign(ratio=ratio, std_error=se, lower=ends[:, 0], upper=ends[:, 1], bound=bound)
    if _named(fit):
        place = {unit: i for i, unit in enumerate(fit.model.shape.positions)}
        table = table.sort_values(
            "units", key=lambda own: own.map(lambda units: tuple(map(place.get, units))), kind="stable"
        )
    return on_own_scales(fit, table)


def on_own_scales(fit: Record, table: pd.DataFrame) -> pd.DataFrame:
    """Without the rows whose `levels` lie outside the scales of their named `units`."""
    if not (lacking := fit.model.margins.lacking):
        return table
    lacked = {(unit, level) for unit, levels in lacking.levels.items() for level in levels}
    rows = zip(table["units"], table["levels"], strict=True)
    kept = [isinstance(units, str) or lacked.isdisjoint(zip(units, own, strict=True)) for units, own in rows]
    return table.loc[kept]


def _sets(
    fit: Record, blocks: Blocks, order: int, chosen: list[int], cells: Array, *, sampled: bool
) -> Iterator[tuple[list[Any], Parts]]:
    """Batches of sets of units: their labels, and parts whose codes count the cells of one set after another."""
    study, labels = fit.study, fit.model.shape.positions
    if _named(fit):
        for sets in _batches(fit, blocks, combinations(chosen, order), len(cells)):
            yield [tuple(labels[u] for u in own) for own in sets], restricted(fit, blocks, sets, cells)
    elif _windowed(fit):
        near = "neighbours" if study.follows_time or study.needs.chain else "same group"
        yield [near], _windows(fit, blocks, cells, apart=False, sampled=sampled)
        yield ["different groups"], _windows(fit, blocks, cells, apart=True, sampled=sampled)
    else:
        batches = _batches(fit, blocks, _any_units(max(len(block.y) for block in blocks), order), len(cells))
        parts = (part for sets in batches for part in restricted(fit, blocks, sets, cells))
        yield [labels[:order]], [(block, code % len(cells)) for block, code in parts]


def _batches(fit: Record, blocks: Blocks, sets: Iterable[tuple[int, ...]], cells: int) -> Iterator[Array]:
    """(s, order) sets that can be evaluated together. Those of a chain must be spaced alike."""
    alike: dict[tuple[int, ...], list[tuple[int, ...]]] = {}
    for own in sets:
        alike.setdefault(tuple(u - own[0] for u in own) if _linked(fit) else (len(own),), []).append(own)
    clusters = sum(len(block.weight) for block in blocks)
    for spacing, members in alike.items():
        step = max(1, _UNITS_AT_ONCE // (clusters * cells * (spacing[-1] + 1)))
        yield from (np.array(members[i : i + step]) for i in range(0, len(members), step))


def _windows(fit: Record, blocks: Blocks, cells: Array, *, apart: bool, sampled: bool) -> Parts:
    """Runs of units within a group, or the first units of as many groups; if `sampled`, only some of very many."""
    order, found = cells.shape[1], []
    for block in blocks:
        block = block.keeping(block.present & (block.place_in_group == 0)) if apart else block
        ends = block.present & (
            (np.arange(len(block.y))[:, None] if apart else block.place_in_group) >= order - 1
        )
        last, cluster = np.nonzero(ends)
        found.append((block, last, cluster))
    every = max(1, sum(len(i) for _, _, i in found) // _MOST_WINDOWS) if sampled else 1
    windows = (
        block.cut_to(k[::every] + np.arange(1 - order, 1)[:, None], i[::every])
        for block, k, i in found
        if len(i)
    )
    return [part for window in windows for part in _at_cells(fit, window, cells.T)]


def _any_units(size: int, order: int) -> list[tuple[int, ...]]:
    """The sets of positions that a ratio of units without names averages over: all, or a fixed sample."""
    if comb(size, order) <= _MOST_SETS:
        return list(combinations(range(size), order))
    generator = np.random.default_rng(0)
    return [tuple(sorted(generator.choice(size, order, replace=False).tolist())) for _ in range(_MOST_SETS)]


def _ratios(model: Model, parts: Parts, codes: Array, theta: Array, *, bound: bool = False) -> Array:
    """The ratios with these sorted codes; or their `bound`, where each joint event is as likely as its rarest part."""
    joint, apart = np.zeros((2, codes[-1] + 1))
    for block, code in parts:
        seen = block.evidence(model.shape.f)
        margins = (model.population(theta, block) * seen).sum(0)
        together = margins.min(0) if bound else np.exp(model.at(theta, block).log_probability(seen))
        joint += np.bincount(code, block.weight * together, len(joint))
        apart += np.bincount(code, block.weight * margins.prod(0), len(apart))
    ratios: Array = joint / np.where(apart > 0, apart, np.nan)
    return ratios[codes]


def _tangent(fit: Record, parts: Parts, codes: Array) -> Callable[[Array], Array] | None:
    """`_ratios` to first order, from one pass for the scores. None where those are of another probability."""
    model = fit.model
    plain = type(model.kernel).log_probability is Kernel.log_probability
    if not plain or model.conditional or type(fit.uncertainty) is not Uncertainty:
        return None
    totals = np.zeros((2, 1 + model.size, codes[-1] + 1))
    for block, code in parts:
        state, seen = model.at(fit.theta, block), block.evidence(model.shape.f)
        if not (margins := (state.mu * seen).sum(0)).all():
            return None
        both = state.scores(), (np.log(margins).sum(0), state.margin_scores(seen / margins))
        for total, (logp, scores) in zip(totals, both, strict=True):
            p = block.weight * np.exp(logp)
            total[: 1 + len(scores)] += [np.bincount(code, row, total.shape[1]) for row in (p, *(p * scores))]
    joint, apart = totals[..., codes] / totals[1, 0, codes]
    slopes = joint[1:] - joint[0] * apart[1:]
    return lambda theta: joint[0] + (theta - fit.theta) @ slopes


def restricted(fit: Record, blocks: Blocks, sets: Array, cells: Array) -> Parts:
    """A copy, for each of a batch of sets and each cell, of its clusters, cut down to its units and their links."""
    places = sets[0] - sets[0, 0] if _linked(fit) else np.arange(sets.shape[1])
    kept = sets[:, :1] + np.arange(places[-1] + 1) if _linked(fit) else sets
    y = np.full((kept.shape[1], len(cells)), -1, np.int8)
    y[places] = cells.T
    units, kept = np.unique(kept, return_inverse=True)
    parts = []
    for block in blocks:
        grid, (k, i) = (
            np.full((len(units), len(block.weight)), -1),
            np.nonzero(block.present & np.isin(block.unit, units)),
        )
        grid[np.searchsorted(units, block.unit[k, i]), i] = k
        position = grid[kept.reshape(len(sets), -1).T]
        which, cluster = np.nonzero((position >= 0).all(0))
        parts += _at_cells(fit, block.cut_to(position[:, which, cluster], cluster), y, which * len(cells))
    return parts


def _at_cells(fit: Record, block: Block, y: Array, first: Array | int = 0) -> Parts:
    """The clusters with each column of `y` (q, cells) as their responses. Their codes count from `first`."""
    n, parts = len(block.weight), []
    step = max(1, int(_UNITS_AT_ONCE / (len(y) * fit.model.kernel.width)))
    for start in range(0, n * y.shape[1], step):
        cell, i = np.divmod(np.arange(start, min(start + step, n * y.shape[1])), n)
        parts.append(
            (replace(block.take(i), y=y[:, cell].astype(np.int8)), cell + np.broadcast_to(first, n)[i])
        )
    return parts
