"""`jointcat.ratios`: the dependence ratios that the data show, with no model."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array, Seed, seeded
from jointcat.data.levels import Labels
from jointcat.errors import DataError, LimitError, ModelError, Notice, listing, warn
from jointcat.replicates import replicate
from jointcat.tables.inputs.profiles import Profiles, profiles, strata, studied
from jointcat.tables.ratios import measures
from jointcat.tables.ratios.result import Ratios
from jointcat.tables.ratios.tallies import EventCounts, Events, tally

MAX_DRAWS = 50_000_000
FEWEST_REPLICATES = 100


def ratios(
    data: Any,
    response: str,
    *,
    cluster: str | Sequence[str],
    unit: str,
    weights: str | None = None,
    levels: Sequence[Any] | None = None,
    by: str | Sequence[str] | None = None,
    order: int = 2,
    neighbours: bool = False,
    baseline: bool = False,
    interval: str = "analytic",
    alpha: float = 0.05,
    replicates: int = 1000,
    rng: Seed = None,
) -> Ratios:
    """Observed dependence ratios: one row for each set of `order` units and each combination of levels.

    A ratio is P(the units take the levels) over the product of their margins, among the clusters with a
    response at all of those units. The lowest level is left out unless `baseline=True` or the levels have no
    order. `neighbours=True` keeps runs of consecutive units. `by` names columns whose strata hold whole
    clusters. `interval` is "analytic" or "bootstrap", which resamples clusters `replicates` times.
    """
    measures.normal_quantile(alpha)
    if interval not in ("analytic", "bootstrap"):
        raise ModelError(f"interval must be 'analytic' or 'bootstrap', not {interval!r}.")
    study = studied(data, response, cluster, unit, weights, levels)
    units, names = study.units, () if by is None else (by,) if isinstance(by, str) else tuple(by)
    assert units is not None
    _require_order(order, neighbours, units, unit)
    groups, left_out = strata(study, names) if names else ({(): None}, ())
    shown = range(0 if baseline or not study.levels.ordered else 1, len(study.levels))
    events = Events.listed(len(units), shown, int(order), neighbours, len(groups))

    generator, parts = seeded(rng), []
    for stratum, rows in groups.items():
        clusters = profiles(study, rows)
        counts = tally(clusters.y, clusters.weight, events)
        if not (seen := counts.n > 0).any():
            continue
        own = events.take(seen)
        counts = EventCounts(counts.n[seen], counts.joint[seen], counts.margins[seen], counts.spread[seen])
        limits = measures.analytic_interval(counts, alpha)
        if interval == "bootstrap":
            limits = _bootstrap(clusters, own, limits, alpha, replicates, generator)
        table = {"units": _tuples(units, own.units), "levels": _tuples(study.levels, own.levels)}
        table |= {"ratio": measures.ratio(counts)} | limits | measures.kindred(counts)
        if clash := [name for name in names if name in table or names.count(name) > 1]:
            raise DataError(
                f"The result would have two columns {listing(clash)}. Rename that stratum column."
            )
        parts.append(pd.DataFrame(dict(zip(names, stratum, strict=True)) | table))
    if not parts:
        raise DataError(
            f"No cluster has responses at {order} {'neighbouring ' * neighbours}units of '{unit}'."
        )

    result = Ratios(pd.concat(parts, ignore_index=True))
    result.notices = (*study.notices, *left_out, *_notices(result, len(events.units) * len(groups)))
    result.strata, result.unit_labels, result.unit_name = names, units, unit
    result.interval, result.alpha = interval, alpha
    warn(result.notices)
    return result


def _require_order(order: int, neighbours: bool, units: Labels, unit: str) -> None:
    if not isinstance(order, int | np.integer) or order < 2:
        raise ModelError(f"A dependence ratio has an order of 2 or more, not {order!r}.")
    if order > len(units):
        raise ModelError(f"A ratio of order {order} needs as many units, and '{unit}' has {len(units)}.")
    if neighbours and not units.ordered and len(units) > order:
        raise DataError(
            f"Neighbours need units in order, but '{unit}' holds text: {listing(units.values)}. Use numbers, "
            "dates or an ordered categorical, or stack with ordered=True (--ordered)."
        )


def _tuples(labels: Labels, codes: Array) -> Array:
    values = np.fromiter(labels.values, object)
    return np.fromiter(zip(*values[codes.T], strict=True), object, len(codes))


def _resampled(clusters: Profiles, events: Events, generator: np.random.Generator) -> Array:
    total = clusters.weight.sum()
    weight = generator.multinomial(int(total), clusters.weight / total)
    return measures.ratio(tally(clusters.y, weight.astype(float), events))


def _bootstrap(
    clusters: Profiles,
    events: Events,
    analytic: dict[str, Array],
    alpha: float,
    replicates: int,
    generator: np.random.Generator,
) -> dict[str, Array]:
    """Percentile intervals. Resampling cannot move a ratio of 0, so such rows keep their analytic limits."""
    if not isinstance(replicates, int | np.integer) or replicates < FEWEST_REPLICATES:
        raise ModelError(f"A bootstrap needs {FEWEST_REPLICATES} replicates or more, not {replicates!r}.")
    if len(events.units) * replicates > MAX_DRAWS:
        raise LimitError(
            f"{replicates:,} replicates of {len(events.units):,} ratios is over the limit of {MAX_DRAWS:,} "
            "for their product. Use fewer replicates or analytic intervals."
        )
    limits = {name: values.copy() for name, values in analytic.items()}
    if (moves := np.isfinite(analytic["std_error"])).any():
        task = partial(_resampled, clusters, events.take(moves))
        draws = np.array(replicate(task, replicates, rng=generator, description="Bootstrap").values)
        limits["std_error"][moves] = np.nanstd(draws, axis=0, ddof=1)
        limits["lower"][moves], limits["upper"][moves] = np.nanquantile(draws, [alpha / 2, 1 - alpha / 2], 0)
    return limits


def _notices(table: Ratios, possible: int) -> list[Notice]:
    counted = {
        "no-clusters": (possible - len(table), "have no row, because no cluster has all of their units."),
        "undefined": (table["ratio"].isna().sum(), "are undefined, because a unit never takes its level."),
        "constant-unit": (
            (table["ratio"].notna() & table["lower"].isna()).sum(),
            "are 1 with no interval, because a unit always takes its level.",
        ),
        "small-counts": (
            (table["ratio"].notna() & (table["count"] < 5)).sum(),
            "rest on a joint count below 5, so they are unstable and their intervals are rough.",
        ),
    }
    return [Notice(kind, f"{n:,} of {possible:,} ratios {why}") for kind, (n, why) in counted.items() if n]
