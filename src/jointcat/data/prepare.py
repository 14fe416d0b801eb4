"""A specification and a frame to a `Study`."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import design as formulas
from jointcat.data import keys
from jointcat.data.attendance import Attendance, attendance
from jointcat.data.carry import carry_hint
from jointcat.data.cluster_means import with_cluster_means
from jointcat.data.clusters import Rows, pack, series_codes
from jointcat.data.frames import Frame, as_frame, column, columns, numbers
from jointcat.data.levels import Labels, natural_order, require_named_present, response_levels
from jointcat.data.notices import data_notices, skipped_units, unclustered
from jointcat.data.rows import (
    needed_columns,
    placed,
    require_constant,
    require_links,
    require_meant_as_visits,
    require_sequence,
    require_supported,
    response_columns,
    response_values,
    unit_times,
    with_gaps,
)
from jointcat.data.specification import Needs, Specification
from jointcat.data.study import Evidence, Study, Table
from jointcat.data.survey import sampling_units, sampling_weights
from jointcat.data.trials import row_trials, split_trials
from jointcat.data.whole_scale import whole_scale
from jointcat.errors import DataError, ModelError, listing
from jointcat.io.names import position
from jointcat.threads import one_blas_thread

Bridge = Callable[[Rows, Array, Mapping[str, formulas.Design], Labels], Rows]
"""From the rows, their positions in the frame, the designs and the levels, to the rows with those of missed visits."""


@one_blas_thread()
def prepare(
    spec: Specification, data: Frame, needs: Needs | None = None, bridge: Bridge | None = None
) -> Study:
    """Check the data against the specification, and collapse them to distinct clusters.

    With a `bridge`, the rows are the steps of a transition model.
    """
    given = with_cluster_means(as_frame(data), spec.formula, spec.cluster)
    needs = (needs or Needs(counted=True)).given(spec)
    require_supported(spec, needs)
    frame, given_row = given, None
    if spec.trials:
        frame, given_row = split_trials(given, spec.response, spec.trials, singly=not needs.counted)
    response = response_values(frame, spec)
    sides = {"margins": [f"{spec.thresholds} + 1", spec.terms] if spec.thresholds else [spec.terms]}
    sides |= {name: [f"{terms} + 1"] for name, terms in needs.formulas.items()}
    names = needed_columns(spec, [formulas.formula_variables(t) for side in sides.values() for t in side])
    covariates = columns(frame, names, "covariate")
    if response_columns(frame, spec) == [spec.response] and any(
        position(frame, name) == position(frame, spec.response) for name in names
    ):
        raise ModelError(f"The response '{spec.response}' cannot also be a covariate.")

    require_named_present(response, spec.levels)
    used, weight, left_out, incomplete = _usable(spec, frame, given_row, response, covariates)
    source = np.flatnonzero(used).astype(np.int32)
    pick = slice(None) if used.all() else source
    cluster = keys.cluster_codes(frame, spec.cluster, used)
    if needs.dropout and len(lost := incomplete.index[cluster[incomplete.index] >= 0]):
        raise DataError(
            f"The rows {listing(frame.index[lost], 6)} have a response but lack a covariate, and a "
            "dropout model would count them as leaving. Fill the covariates in, or remove those clusters."
        )
    size = row_trials(frame, spec.trials)[pick] if spec.trials and needs.counted else None
    copies = _product(None if spec.survey else weight, size)
    units = _units(spec, frame, used)
    unit, others, origin = placed(frame, spec, needs, cluster, units, used)
    series = series_codes(cluster, others.get("group"))
    others = {name: values[pick] for name, values in others.items()}
    if spec.group:
        # Numbered within their cluster, so that clusters collapse whatever their groups are called.
        others["group"] = (
            pd.Series(others["group"]).groupby(cluster[pick]).rank(method="dense").to_numpy(int) - 1
        )
    if needs.timed and not spec.time:
        others["time"] = unit_times(spec, units)[0 if unit is None else unit[pick]]
    if spec.offset:
        others["offset"] = numbers(covariates[spec.offset].iloc[pick], "offset")
    if spec.crossed:
        others["crossed"] = keys.crossed_codes(frame, spec.crossed, used)
    sampling, n_clusters = None, int(cluster.max()) + 1
    if spec.survey and weight is not None:
        sampling, psu = sampling_units(frame, spec.survey, spec.cluster, cluster, used)
        others["psu"] = psu[pick]
        weight, relative = _by_cluster(spec, needs, frame, source, cluster[pick], weight)
        sampling, size = replace(sampling, uneven=relative is not None), _product(size, relative)
    elif weight is not None:
        n_clusters = round((weight / np.bincount(cluster[pick])[cluster[pick]]).sum())
    if size is not None:
        others["count"] = size
    row_weight = _product(weight, size)
    declared, counts, y = _coded_response(spec, needs, response.iloc[pick], row_weight)
    levels = declared.subset(counts > 0)

    if len(levels) > 2 and spec.margins != "nominal":
        sides["margins"][-1] += " + 1"  # the thresholds are intercepts
    designs, raw = {}, {}
    for name, side in sides.items():
        counted = copies
        if name.startswith("dropout") and units and unit is not None and len(units) > 1:
            # Nobody leaves after the last unit, so its rows say nothing about these columns.
            counted = _product((unit[pick] < len(units) - 1).astype(float), copies)
        designs[name], raw[name] = formulas.build(side, covariates.iloc[pick], counted, covariates)
        if name.startswith("dropout"):
            designs[name] = replace(designs[name], aliases=0 * designs[name].aliases)
    rows = Rows(cluster[pick], None if unit is None else unit[pick], y, weight, raw, others)
    require_constant(needs, spec, frame, source, rows)
    require_links(spec, needs, rows)
    if needs.ordered or needs.chain:
        require_sequence(spec, needs, rows, units)
    if needs.chain and units:
        require_meant_as_visits(spec, frame, rows)
    if bridge:
        seen, rows = Attendance(ordered=True, stepwise=True), bridge(rows, source, designs, levels)
    else:
        seen = attendance(spec, rows, levels, units, designs["margins"], covariates.iloc[pick], sampling)
    if (needs.chain or needs.dropout) and units and unit is not None:
        rows = with_gaps(spec, needs, designs, frame, covariates, (series, unit), source, rows, units)

    notices = data_notices(spec, frame, declared, counts, designs, incomplete)
    if np.bincount(cluster[pick], size if spec.trials else None).max() < 2:
        notices += unclustered(spec)
    if units and (needs.chain or needs.ordered):
        notices += skipped_units(spec, frame, units)
    nobs = len(source) if copies is None else round(copies.sum())
    del response, covariates, used, cluster, series, unit, y, raw  # packing is the peak of memory
    table = Table(frame, source, rows.cluster, pack(rows, designs, by_time=needs.real_time))
    return Study(
        spec=spec,
        needs=needs,
        evidence=Evidence(given, table, row_weight),
        declared=declared,
        levels=levels,
        units=units,
        designs=designs,
        level_counts=counts[counts > 0],
        nobs=nobs,
        n_clusters=n_clusters,
        sampling=sampling,
        attendance=seen,
        origin=origin,
        left_out=left_out,
        notices=notices,
    )


def _product(a: Array | None, b: Array | None) -> Array | None:
    """None stands for ones."""
    if a is None or b is None:
        return b if a is None else a
    result: Array = a * b
    return result


def _by_cluster(
    spec: Specification, needs: Needs, frame: pd.DataFrame, source: Array, cluster: Array, weight: Array
) -> tuple[Array, Array | None]:
    """Sampling weights as a weight of the cluster, 1 on average, and each row's relative to that."""
    mean = np.bincount(cluster, weight) / np.bincount(cluster)
    varying = keys.varying_row(weight, cluster)
    if varying is not None and not needs.counted:
        assert spec.survey
        raise DataError(
            f"The survey weight '{spec.survey.weights}' varies within the cluster "
            f"{keys.describe(frame, spec.cluster, source[varying])}, but a model of the association needs one "
            "for each cluster. Use gee with working='independence', or make each person a cluster and name the "
            "sampling units with Survey(psu=) (--psu)."
        )
    return (mean / mean.mean())[cluster], None if varying is None else weight / mean[cluster]


def _usable(
    spec: Specification,
    frame: pd.DataFrame,
    given_row: Array | None,
    response: pd.Series,
    covariates: pd.DataFrame,
) -> tuple[Array, Array | None, dict[str, int], pd.DataFrame]:
    """Which rows are used, their weights, the rest's count by reason, and the rows that lack a covariate.

    Rows that were split from one `given_row` of trials count once.
    """
    if not len(frame):
        raise DataError("The data have no rows.")
    answered = response.notna().to_numpy()
    used = answered & covariates.notna().all(axis=1).to_numpy()
    if not used.any():
        for name, values in [(spec.response, response), *covariates.items()]:
            if values.isna().all():
                raise DataError(f"The column '{name}' has no values.")
        raise DataError(
            f"No row has both a response '{spec.response}' and every covariate {listing(covariates)}."
            + carry_hint(frame, spec.cluster, covariates[answered])
        )
    first = True if given_row is None else np.diff(given_row, prepend=-1) > 0
    incomplete = covariates[answered & ~used & first]
    left_out = {"a missing response": int((~answered).sum()), "a missing covariate": len(incomplete)}
    weight = None
    if spec.survey:
        weight = sampling_weights(frame, spec.survey, used)
    elif spec.weights:
        weight = keys.cluster_weights(frame, spec.weights, spec.cluster, used)
    if weight is not None:
        left_out["a weight of 0"] = int((used & first & (weight == 0)).sum())
        used &= weight > 0
        if not used.any():
            raise DataError(f"Every weight in '{spec.survey.weights if spec.survey else spec.weights}' is 0.")
        weight = weight[used]
    return used, weight, {reason: count for reason, count in left_out.items() if count}, incomplete


def _coded_response(
    spec: Specification, needs: Needs, response: pd.Series, weight: Array | None
) -> tuple[Labels, Array, Array]:
    """The declared levels, their counts, and each row's code among the levels that occur."""
    declared = response_levels(response, spec.levels, need_order=spec.margins != "nominal")
    if spec.margins == "adjacent" and spec.levels is None:
        declared = whole_scale(declared) or declared
    y = declared.codes(response)
    counts = np.bincount(y, weight, len(declared))
    levels = declared.subset(counts > 0)
    if len(levels) < 2:
        raise DataError(f"The response '{spec.response}' is constant: it is always {listing(levels.values)}.")
    if needs.ordinal and len(levels) > 2 and spec.margins == "nominal":
        raise ModelError(
            "Gaussian and odds-ratio models need ordered levels. With nominal margins use L-odds or M-odds."
        )
    return declared, counts, (np.cumsum(counts > 0) - 1).astype(np.int8)[y]


def _units(spec: Specification, frame: pd.DataFrame, used: Array) -> Labels | None:
    """The units at which some response is used."""
    if not spec.unit:
        return None
    values = column(frame, spec.unit, "unit column")
    values = (values if used.all() else values[used]).drop_duplicates().dropna()
    units = natural_order(values)
    return units.subset(np.bincount(units.codes(values), minlength=len(units)) > 0)
