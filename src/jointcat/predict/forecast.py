"""Each response's distribution given the responses that came before it in its cluster."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.frames import Frame, column, columns
from jointcat.data.keys import cluster_codes
from jointcat.data.levels import natural_order
from jointcat.data.rows import response_values
from jointcat.data.study import Study, Table
from jointcat.data.times import times
from jointcat.errors import LimitError, ModelError, Notice, listing, warn
from jointcat.inference.record import Record
from jointcat.model.kernels.filtering import SharedEffects, filtered
from jointcat.predict.clusters import fault, invalid_clusters
from jointcat.predict.joint import MAX_CONDITIONAL, by_declared_level, predictable
from jointcat.predict.rows import predict


def forecast_probabilities(fit: Record, new: Frame | None, *, quiet: bool = False) -> pd.DataFrame:
    """One row per row: its distribution given the cluster's strictly earlier responses.

    If `quiet`, no notice names the rows that are NaN, and a level that the fit never saw is no error.
    """
    study = fit.study
    require_forecasts(fit)
    if not fit.model.association.linked:
        return predict(fit, new, False, quiet=quiet)
    frame = study.frame if new is None else study.read(new)
    y = study.levels.codes(response_values(frame, study.spec), strict=new is not None and not quiet)
    p = np.full((len(frame), fit.model.shape.f), np.nan)
    rows = forecastable(study, frame, y)
    own = frame.take(rows)
    if len(rows) and (found := in_one_pass(fit, own, y[rows], clock(study, own))) is not None:
        p[rows] = found.T
    elif len(rows):
        table = study.arrange(own, y=y[rows], collapse=False)
        valid = ~invalid_clusters(fit, table)[table.cluster[: len(rows)]]
        levels = np.eye(p.shape[1], dtype=bool)[..., None]
        for history in histories(fit, table, clock(study, own), valid):
            p[rows[history.row]] = special.softmax(history.log_probabilities(fit, levels), axis=0).T
    complete = columns(frame, [*study.spec.keys, *study.variables()]).notna().all(axis=1).to_numpy()
    blank = complete & np.isnan(p[:, 0])
    if blank.any() and not quiet:
        text = (
            f"The rows {listing(frame.index[blank], 6)} are NaN: they, or others of their cluster, lie beyond a "
            "spline's range, at a level that the fit never saw, or where it is not a valid distribution."
        )
        warn([Notice("not-estimable", text)])
    return by_declared_level(fit, pd.DataFrame(p, frame.index))


def links_responses(fit: Record) -> bool:
    """Whether a cluster's responses say something of each other, in a joint distribution that can be computed."""
    kernel = fit.model.kernel
    return fit.model.association.linked and not (isinstance(kernel, SharedEffects) and kernel.ties_clusters)


def in_one_pass(fit: Record, frame: pd.DataFrame, y: Array, when: Array) -> Array | None:
    """(f, rows) each predictable row given the responses with a smaller `when`; None if the kernel has no such way."""
    study, model, kernel = fit.study, fit.model, fit.model.kernel
    if not isinstance(kernel, SharedEffects):
        return None
    block = study.rows(frame, list(study.designs))[0]
    state = model.at(fit.theta, block)
    eta = model.margins.predictors(fit.theta[: model.margins.size, None], block)[:, 0]
    cluster = cluster_codes(frame, study.spec.cluster, np.ones(len(frame), bool), limited=False)
    rows = kernel.shifted(model.margins, eta, state.values, block, cluster, frame)
    p, invalid = filtered(rows, y, when), fault(state)
    return np.where(np.isin(cluster, cluster[invalid.broken]), np.nan, p) if invalid else p


def require_forecasts(fit: Record) -> None:
    """Refuse a fit that has no past to learn from."""
    study = fit.study
    if fit.estimand.marginal and not fit.method.models_association:
        raise ModelError(
            "A forecast from earlier responses needs a model of the association, and this fit has none. Use fit()."
        )
    if fit.model.association.linked and not links_responses(fit):
        raise ModelError(
            "A forecast from earlier responses needs the joint distribution of a cluster, and crossed factors tie the "
            "clusters to each other. Keep one factor, or nested ones."
        )
    if study.spec.trials:
        raise ModelError(
            "A row of trials has no single response to forecast. Use count_probabilities(given=)."
        )
    if not (study.spec.time or (study.units and study.units.ordered)):
        raise ModelError(
            "A forecast needs to know which responses came first: fit with time=, or with a unit= whose values "
            "have an order. To predict a unit from its fellows, use the conditional_probabilities() of fit()."
        )


def clock(study: Study, frame: pd.DataFrame) -> Array:
    """Each row's time, or else its unit's place; 0 where there is neither."""
    spec = study.spec
    if spec.time:
        return times(frame, spec.time, np.zeros(len(frame), bool), study.origin)[0]
    if not (spec.unit and study.units):
        return np.zeros(len(frame))
    values = column(frame, spec.unit)
    codes = study.units.codes(values, strict=False)
    # New rows may be at visits that the fit never had.
    return (codes if codes.min() >= 0 else natural_order(values.dropna()).codes(values, strict=False)) * 1.0


def forecastable(study: Study, frame: pd.DataFrame, y: Array) -> Array:
    """The positions of the rows that the fit can predict. A chain stops at covariates that it cannot take."""
    known = predictable(study, frame, y)
    if study.needs.chain and not known.all():
        complete = columns(frame, [*study.spec.keys, *study.variables()]).notna().all(axis=1).to_numpy()
        broken = complete & ~known
        if broken.any():
            when, series = clock(study, frame), cluster_codes(frame, study.spec.series, complete)
            end = pd.Series(np.where(broken, when, np.inf)).groupby(series).transform("min")
            known &= when < end.to_numpy()
    return np.flatnonzero(known)


class History(NamedTuple):
    """n rows to predict, each as a cluster of its own with the responses before it."""

    row: Array
    """(n,) their rows in the table."""
    block: Block
    target: Array
    """(q, n) where they stand in the block."""

    def log_probabilities(self, fit: Record, events: Array) -> Array:
        """(m, n) of the responses together with each event: a run of the target's levels (m, f, 1 or n)."""
        block, target = self.block, self.target
        events, copy = np.broadcast_to(events, (*events.shape[:2], len(self.row))), np.arange(len(self.row))
        if 2 * len(fit.study.cluster_weights) < len(fit.study.table.clusters.member):
            # Where the fit gained by collapsing its clusters, so do their histories.
            fields = [
                block.y,
                block.unit,
                block.present,
                target,
                *block.designs.values(),
                *block.columns.values(),
            ]
            content = np.column_stack([x.reshape(-1, len(copy)).T for x in (*fields, events)]).astype(
                float, "C"
            )
            _, first, copy = np.unique(content.view(f"V{content[0].nbytes}").ravel(), True, True)
            block, target, events = block.take(first), target[:, first], events[..., first]
        state, seen = fit.model.at(fit.theta, block), block.evidence(events.shape[1])
        logs = np.array([state.log_probability(np.where(target, event[:, None], seen)) for event in events])
        return logs[:, copy]


def histories(
    fit: Record, table: Table, when: Array, wanted: Array, *, last_only: bool = False
) -> Iterator[History]:
    """The `wanted` rows, each with the responses that have a smaller `when`, or with the last of those.

    A cluster's rows come in the order of `when`. The table's clusters must not be collapsed.
    """
    blocks = fit.model.sized(table.clusters.blocks)
    steps = sum(block.y.size * (2 if last_only else len(block.y)) for block in blocks)
    if steps * fit.model.shape.f * fit.model.kernel.nodes > MAX_CONDITIONAL:
        raise LimitError(
            f"Predicting each of up to {table.clusters.largest} units from those before it is over the limit of "
            f"{MAX_CONDITIONAL:,} steps. Use fewer clusters, or the margins alone: predict(), or "
            "residuals(kind='marginal')."
        )
    # Padding and gaps both find the value at the end.
    when, wanted = np.r_[when, np.inf], np.r_[wanted, False]
    for block in blocks:
        row = np.minimum(block.row, len(when) - 1)
        time, position = when[row], np.arange(len(row))[:, None]
        for place in np.argsort(np.where(wanted[row], time, np.inf), axis=0):
            cluster = np.flatnonzero(wanted[row[place, np.arange(len(place))]])
            if not len(cluster):
                break
            at = place[cluster]
            earlier = block.observed[:, cluster] & (time[:, cluster] < time[at, cluster])
            if last_only:
                earlier &= position == np.where(earlier, time[:, cluster], -np.inf).argmax(0)
            yield history(fit.study, block, cluster, earlier, position == at)


def history(study: Study, block: Block, cluster: Array, earlier: Array, target: Array) -> History:
    """These clusters of the block, cut down to their `earlier` responses and their `target`."""
    row = block.row[target.argmax(0), cluster]
    keep = earlier | target
    if study.needs.chain:
        keep = np.logical_or.accumulate(keep[::-1])[::-1]  # a chain passes through the units between
    size = keep.sum(0).max()
    if keep[:size].all() and len(cluster) == len(block.weight):
        # Clusters that are in order and complete need no copy.
        cut = block.mapped(lambda values: values[..., :size, :], block.weight)
        return History(
            row, replace(cut, y=np.where(earlier[:size], cut.y, -1).astype(np.int8)), target[:size]
        )
    order = np.argsort(~keep, axis=0, kind="stable")[:size]
    kept, earlier, target = (np.take_along_axis(mask, order, 0) for mask in (keep, earlier, target))
    cut = block.cut_to(np.where(kept, order, -1), cluster)
    return History(row, replace(cut, y=np.where(earlier | ~kept, cut.y, -1).astype(np.int8)), target)
