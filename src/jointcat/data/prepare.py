"""A specification and a frame to a `Study`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import design as formulas
from jointcat.data import keys
from jointcat.data.carry import carry_hint
from jointcat.data.clusters import Rows, pack
from jointcat.data.frames import as_frame, column, columns, numbers
from jointcat.data.levels import Labels, natural_order, require_named_present, response_levels
from jointcat.data.notices import data_notices, skipped_units
from jointcat.data.rows import (
    checked_units,
    needed_columns,
    require_constant,
    require_meant_as_visits,
    require_sequence,
    response_columns,
    response_values,
    with_gaps,
)
from jointcat.data.specification import Needs, Specification
from jointcat.data.study import Study, Table
from jointcat.errors import DataError, ModelError, listing
from jointcat.io.names import position


def prepare(spec: Specification, data: Any, needs: Needs | None = None) -> Study:
    """Check the data against the specification, and collapse them to distinct clusters."""
    frame, needs = as_frame(data), needs or Needs()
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
    used, weight, left_out, incomplete = _usable(spec, frame, response, covariates)
    if needs.dropout and len(incomplete):
        raise DataError(
            f"The rows {listing(frame.index[incomplete.index], 6)} have a response but lack a covariate, and a "
            "dropout model would count them as leaving. Fill the covariates in, or remove those clusters."
        )
    source = np.flatnonzero(used).astype(np.int32)
    pick = slice(None) if used.all() else source
    declared, counts, y = _coded_response(spec, needs, response.iloc[pick], weight)
    levels = declared.subset(counts > 0)
    cluster = keys.cluster_codes(frame, spec.cluster, used)
    units, unit = _coded_units(spec, frame, cluster, used) if spec.unit else (None, None)

    if len(levels) > 2 and spec.margins != "nominal":
        sides["margins"][-1] += " + 1"  # the thresholds are intercepts
    designs, raw = {}, {}
    for name, side in sides.items():
        counted = weight
        if name == "dropout" and units and unit is not None and len(units) > 1:
            # Nobody leaves after the last unit, so its rows say nothing about these columns.
            counted = (unit[pick] < len(units) - 1) * (1.0 if weight is None else weight)
        designs[name], raw[name] = formulas.build(side, covariates.iloc[pick], counted, covariates)
    if "dropout" in designs:
        designs["dropout"] = replace(designs["dropout"], aliases=designs["dropout"].aliases[:, :0])
    offset = numbers(covariates[spec.offset].iloc[pick], "offset") if spec.offset else None
    rows = Rows(cluster[pick], None if unit is None else unit[pick], y, weight, raw, offset)
    require_constant(needs, spec, frame, source, rows)

    if needs.ordered or needs.chain:
        require_sequence(spec, needs, frame, source, rows, units)
    if needs.chain and units:
        require_meant_as_visits(spec, frame, rows)
    if (needs.chain or needs.first_missed) and units and unit is not None:
        rows = with_gaps(spec, designs, frame, covariates, cluster, unit, rows, units, needs.first_missed)
    notices = data_notices(spec, frame, declared, counts, designs, incomplete)
    if units and (needs.chain or needs.ordered):
        notices += skipped_units(spec, frame, units)
    del response, covariates, used, cluster, unit, y, raw  # packing is the peak of memory
    table = Table(frame, source, rows.cluster, pack(rows, designs))
    return Study(spec, needs, declared, levels, units, designs, table, counts[counts > 0], left_out, notices)


def _usable(
    spec: Specification, frame: pd.DataFrame, response: pd.Series, covariates: pd.DataFrame
) -> tuple[Array, Array | None, dict[str, int], pd.DataFrame]:
    """Which rows are used, their weights, the rest's count by reason, and the rows that lack a covariate."""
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
    incomplete = covariates[answered & ~used]
    left_out = {"a missing response": int((~answered).sum()), "a missing covariate": len(incomplete)}
    weight = None
    if spec.weights:
        weight = keys.cluster_weights(frame, spec.weights, spec.cluster, used)
        left_out["a weight of 0"] = int((weight == 0).sum())
        used &= weight > 0
        if not used.any():
            raise DataError(f"Every weight in '{spec.weights}' is 0.")
        weight = weight[used]
    return used, weight, {reason: count for reason, count in left_out.items() if count}, incomplete


def _coded_response(
    spec: Specification, needs: Needs, response: pd.Series, weight: Array | None
) -> tuple[Labels, Array, Array]:
    """The declared levels, their counts, and each row's code among the levels that occur."""
    declared = response_levels(response, spec.levels, need_order=spec.margins != "nominal")
    y = declared.codes(response)
    counts = np.bincount(y, weight, len(declared))
    levels = declared.subset(counts > 0)
    if len(levels) < 2:
        raise DataError(f"The response '{spec.response}' is constant: it is always {listing(levels.values)}.")
    if needs.ordinal and len(levels) > 2 and spec.margins == "nominal":
        raise ModelError(
            "Gaussian and odds-ratio models need ordered levels. With nominal margins use L, D or M."
        )
    return declared, counts, (np.cumsum(counts > 0) - 1).astype(np.int8)[y]


def _coded_units(
    spec: Specification, frame: pd.DataFrame, cluster: Array, used: Array
) -> tuple[Labels, Array]:
    """The units at which some response is used, and each row's code among them or -1."""
    values = column(frame, str(spec.unit), "unit column")
    units = natural_order(values if used.all() else values[used])
    unit = checked_units(frame, spec, cluster, units.codes(values, strict=False), used)
    occurs = np.bincount(unit[used], minlength=len(units)) > 0
    renumbered = np.append(np.where(occurs, np.cumsum(occurs) - 1, -1), -1).astype(np.int32)
    return units.subset(occurs), renumbered[unit]
