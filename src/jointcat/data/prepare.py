"""A specification and a frame to a `Study`."""

from typing import Any

import numpy as np

from jointcat.data import design as formulas
from jointcat.data import keys
from jointcat.data.clusters import Rows, pack
from jointcat.data.frames import as_frame, column, columns, fold, numbers, position
from jointcat.data.levels import natural_order, response_levels
from jointcat.data.notices import data_notices
from jointcat.data.rows import (
    checked_units,
    needed_columns,
    require_constant,
    require_sequence,
    response_values,
    with_gaps,
)
from jointcat.data.specification import Needs, Specification
from jointcat.data.study import Study, Table
from jointcat.errors import DataError, ModelError, listing


def prepare(spec: Specification, data: Any, needs: Needs | None = None) -> Study:
    """Check the data against the specification, and collapse them to distinct clusters."""
    frame, needs = as_frame(data), needs or Needs()
    response = response_values(frame, spec)
    sides = {"margins": [f"{spec.thresholds} + 1", spec.terms] if spec.thresholds else [spec.terms]}
    sides |= {name: [f"{terms} + 1"] for name, terms in needs.formulas.items()}
    names = needed_columns(spec, [formulas.formula_variables(t) for side in sides.values() for t in side])
    covariates = columns(frame, names, "covariate")
    if any(
        fold(name) == fold(spec.response) and position(frame, name) == position(frame, spec.response)
        for name in names
    ):
        raise ModelError(f"The response '{spec.response}' cannot also be a covariate.")

    answered = response.notna().to_numpy()
    complete = covariates.notna().all(axis=1).to_numpy()
    used = answered & complete
    left_out = {"a missing response": (~answered).sum(), "a missing covariate": (answered & ~complete).sum()}
    if not used.any():
        empty = [
            name for name, values in [(spec.response, response), *covariates.items()] if values.isna().all()
        ]
        raise DataError(
            "The data have no rows."
            if not len(frame)
            else f"The column {listing(empty)} has no values."
            if empty
            else f"No row has both a response '{spec.response}' and every covariate {listing(names)}."
        )
    weight = None
    if spec.weights:
        weight = keys.cluster_weights(frame, spec.weights, spec.cluster, used)
        left_out["a weight of 0"] = (weight == 0).sum()
        used &= weight > 0
        if not used.any():
            raise DataError(f"Every weight in '{spec.weights}' is 0.")
        weight = weight[used]
    source = np.flatnonzero(used).astype(np.int32)
    pick = slice(None) if used.all() else source

    declared = response_levels(response.iloc[pick], spec.levels, need_order=spec.margins != "nominal")
    y = declared.codes(response.iloc[pick])
    counts = np.bincount(y, weight, len(declared))
    levels = declared.subset(counts > 0)
    if len(levels) < 2:
        raise DataError(f"The response '{spec.response}' is constant: it is always {listing(levels.values)}.")
    if needs.ordinal and len(levels) > 2 and spec.margins == "nominal":
        raise ModelError(
            "Gaussian and odds-ratio models need ordered levels. With nominal margins use L, D or M."
        )
    y = (np.cumsum(counts > 0) - 1).astype(np.int8)[y]

    cluster = keys.cluster_codes(frame, spec.cluster, used)
    units, unit = None, None
    if spec.unit:
        values = column(frame, spec.unit, "unit column")
        units = natural_order(values.iloc[pick])
        unit = checked_units(frame, spec, cluster, units.codes(values, strict=False), used)
        occurs = np.bincount(unit[pick], minlength=len(units)) > 0
        renumbered = np.append(np.where(occurs, np.cumsum(occurs) - 1, -1), -1).astype(np.int32)
        units, unit = units.subset(occurs), renumbered[unit]

    if len(levels) > 2 and spec.margins != "nominal":
        sides["margins"][-1] += " + 1"  # the thresholds are intercepts
    designs, raw = {}, {}
    for name, side in sides.items():
        designs[name], raw[name] = formulas.build(side, covariates.iloc[pick], weight, covariates)
    offset = numbers(covariates[spec.offset].iloc[pick], "offset") if spec.offset else None
    rows = Rows(cluster[pick], None if unit is None else unit[pick], y, weight, raw, offset)
    require_constant(needs, spec, frame, source, rows)

    if needs.ordered or needs.chain:
        require_sequence(spec, needs, frame, source, rows, units)
    if (needs.chain or needs.first_missed) and units and unit is not None:
        rows = with_gaps(spec, designs, frame, covariates, cluster, unit, rows, units, needs.first_missed)
    table = Table(frame, source, rows.cluster, pack(rows, designs))
    left = {reason: int(count) for reason, count in left_out.items() if count}
    notices = data_notices(spec, frame, declared, counts, designs, covariates[answered & ~complete])
    return Study(spec, needs, declared, levels, units, designs, table, counts[counts > 0], left, notices)
