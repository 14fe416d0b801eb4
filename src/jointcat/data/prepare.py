"""A specification and a frame to a `Study`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jointcat.data import design as formulas
from jointcat.data import keys
from jointcat.data.clusters import Rows, pack
from jointcat.data.design import Design
from jointcat.data.frames import as_frame, column, columns, numbers
from jointcat.data.levels import Labels, natural_order, response_levels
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
from jointcat.errors import DataError, ModelError, Notice, listing


def prepare(spec: Specification, data: Any, needs: Needs | None = None) -> Study:
    """Check the data against the specification, and collapse them to distinct clusters."""
    frame, needs = as_frame(data), needs or Needs()
    response = response_values(frame, spec)
    sides = {"margins": [f"{spec.thresholds} + 1", spec.terms] if spec.thresholds else [spec.terms]}
    sides |= {name: [f"{terms} + 1"] for name, terms in needs.formulas.items()}
    names = needed_columns(spec, [formulas.formula_variables(t) for side in sides.values() for t in side])
    covariates = columns(frame, names, "covariate")
    if spec.response in names:
        raise ModelError(f"The response '{spec.response}' cannot also be a covariate.")

    answered = response.notna().to_numpy()
    complete = covariates.notna().all(axis=1).to_numpy()
    used = answered & complete
    left_out = {"a missing response": (~answered).sum(), "a missing covariate": (answered & ~complete).sum()}
    if not used.any():
        raise DataError(f"No row has both a response '{spec.response}' and every covariate {listing(names)}.")
    weight = None
    if spec.weights:
        weight = keys.row_weights(frame, spec.weights, used)
        if (
            row := keys.varying_row(weight[used], keys.cluster_codes(frame, spec.cluster, used)[used])
        ) is not None:
            where = keys.describe(frame, spec.cluster, np.flatnonzero(used)[row])
            raise DataError(
                f"The weights column '{spec.weights}' varies within the cluster {where}. A weight counts "
                "whole clusters: give all of a cluster's rows the same one."
            )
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
        units = natural_order(values)
        unit = checked_units(frame, spec, cluster, units.codes(values), used)
        occurs = np.bincount(unit[pick], minlength=len(units)) > 0
        renumbered = np.append(np.where(occurs, np.cumsum(occurs) - 1, -1), -1).astype(np.int32)
        units, unit = units.subset(occurs), renumbered[unit]

    if len(levels) > 2 and spec.margins != "nominal":
        sides["margins"][-1] += " + 1"  # the thresholds are intercepts
    designs, raw = {}, {}
    for name, side in sides.items():
        designs[name], raw[name] = formulas.build(side, covariates.iloc[pick], weight)
    offset = numbers(covariates[spec.offset].iloc[pick], "offset") if spec.offset else None
    rows = Rows(cluster[pick], None if unit is None else unit[pick], y, weight, raw, offset)
    require_constant(needs, spec, frame, source, rows)

    if needs.ordered or needs.chain:
        require_sequence(spec, needs, frame, source, rows, units)
    if (needs.chain or needs.first_missed) and units and unit is not None:
        rows = with_gaps(spec, designs, frame, covariates, cluster, unit, rows, units, needs.first_missed)
    table = Table(frame, source, rows.cluster, pack(rows, designs))
    left = {reason: int(count) for reason, count in left_out.items() if count}
    notices = _notices(spec, declared.subset(counts == 0), designs, covariates[answered & ~complete])
    return Study(spec, needs, declared, levels, units, designs, table, counts[counts > 0], left, notices)


def _notices(
    spec: Specification, empty: Labels, designs: Mapping[str, Design], incomplete: pd.DataFrame
) -> tuple[Notice, ...]:
    notices = []
    if len(empty):
        text = f"The level {listing(empty.values)} of '{spec.response}' never occurs; its probability is 0."
        notices.append(Notice("empty-level", text))
    for name, design in designs.items():
        if design.dropped:
            text = (
                f"Aliased columns were dropped from the model for {name}: {listing(design.dropped)}. They are "
                "collinear with earlier columns, or belong to an empty cell."
            )
            notices.append(Notice("aliased", text))
        for variable, labels in design.categories.items():
            if len(labels) == 1:
                text = f"The factor '{variable}' was dropped: its only level is {listing(labels)}."
                notices.append(Notice("aliased", text))
    if len(incomplete):
        counts = ", ".join(f"'{name}' in {n}" for name, n in incomplete.isna().sum().items() if n)
        text = f"{len(incomplete)} rows with a response were left out for a missing covariate: {counts}."
        notices.append(Notice("left-out", text))
    return tuple(notices)
