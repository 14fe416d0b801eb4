"""Steps from a frame to `Rows` that fitted data and new data share."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import design as formulas
from jointcat.data import keys
from jointcat.data.clusters import Rows
from jointcat.data.design import Design
from jointcat.data.frames import column, columns, numbers
from jointcat.data.gaps import filled, lacking
from jointcat.data.levels import Labels
from jointcat.data.specification import Needs, Specification
from jointcat.errors import DataError, ModelError, listing
from jointcat.io.names import Name
from jointcat.io.spelling import date_hint, fold

_MOST_GAPS_PER_RESPONSE = 5


def needed_columns(spec: Specification, lists: Sequence[Sequence[str]]) -> list[str]:
    """The covariates and the offset, each once."""
    return sorted({name for names in lists for name in names} | ({spec.offset} if spec.offset else set()))


def response_columns(frame: pd.DataFrame, spec: Specification) -> list[str]:
    """The response's column, or those of the expression that stands for it."""
    named = any(fold(name) == fold(spec.response) for name in frame.columns)
    if named or not re.fullmatch(r"[\w.]+\(.*\)|\{.*\}", spec.response):
        return [Name(spec.response, labels=spec.levels)]
    return formulas.formula_variables(spec.response)


def response_values(frame: pd.DataFrame, spec: Specification) -> pd.Series:
    """The response column, or the expression that stands for it, indexed by row position."""
    inputs = columns(frame, response_columns(frame, spec), "response")
    if spec.response in inputs:
        return inputs[spec.response]
    complete = inputs.dropna()
    return formulas.evaluate(spec.response, complete).set_axis(complete.index).reindex(inputs.index)


def encode(
    spec: Specification, designs: Mapping[str, Design], covariates: pd.DataFrame
) -> tuple[dict[str, Array], Array | None]:
    """The raw design matrices and the offset at complete rows."""
    raw = {name: design.raw(covariates) for name, design in designs.items()}
    return raw, numbers(covariates[spec.offset], "offset") if spec.offset else None


def checked_units(
    frame: pd.DataFrame, spec: Specification, cluster: Array, unit: Array, used: Array
) -> Array:
    """The unit codes, once every used row has one and no cluster has one twice."""
    keys.require(frame, (unit >= 0) | ~used, f"The unit column '{spec.unit}' is missing")
    keys.require_distinct(frame, spec.keys, cluster, unit)
    return unit


def require_constant(
    needs: Needs, spec: Specification, frame: pd.DataFrame, source: Array, rows: Rows
) -> None:
    """Refuse covariates of a cluster's own parameters that vary within it."""
    for name in needs.formulas.keys() - needs.by_unit:
        if (row := keys.varying_row(rows.raw[name], rows.cluster)) is not None:
            raise DataError(
                f"The covariates of {name}, '{needs.formulas[name]}', vary within the cluster "
                f"{keys.describe(frame, spec.cluster, source[row])}. They must be constant in a cluster."
            )


def require_sequence(
    spec: Specification, needs: Needs, frame: pd.DataFrame, source: Array, rows: Rows, units: Labels | None
) -> None:
    """Chains of more than two units, and dropout, need units that follow each other."""
    size = np.bincount(rows.cluster)
    what = "A dropout model" if needs.dropout else "A chain of more than two units"
    if units is None or rows.unit is None:
        if needs.dropout or size.max() > 2:
            raise ModelError(f"{what} needs unit= (--unit): the column that puts a cluster's rows in order.")
        return
    if not units.ordered and (hint := date_hint(units.values)):
        raise DataError(f"The order of the units in '{spec.unit}' is not known.{hint}")
    # Pairs from a pool of units need no order, as long as the model treats both members alike.
    alike = needs.chain and not needs.positions and (needs.ordinal or rows.y.max() < 2)
    if not units.ordered and (needs.dropout or size.max() > 2 or (len(units) > 2 and not alike)):
        raise DataError(
            f"{what} needs units in order, but '{spec.unit}' holds text: {listing(units.values)}. Use "
            "numbers, dates or an ordered categorical, or stack with ordered=True (--ordered)."
        )
    if needs.dropout and (late := rows.unit >= size[rows.cluster]).any():
        raise DataError(
            f"A dropout model needs monotone missingness, but {len(np.unique(rows.cluster[late]))} clusters "
            f"have a response after a missed unit, as at {keys.describe(frame, spec.keys, source[late][0])}. "
            "Remove the responses after each first gap, or fit without dropout=."
        )


def require_meant_as_visits(spec: Specification, frame: pd.DataFrame, rows: Rows) -> None:
    """Pairs of numbered units could be raters from a pool, whom a chain would join through absent ones."""
    assert rows.unit is not None
    if np.bincount(rows.cluster).max() == 2 and column(frame, str(spec.unit)).dtype.kind in "iuf":
        first = np.empty(rows.cluster.max() + 1, int)
        first[rows.cluster] = rows.unit
        if np.abs(rows.unit - first[rows.cluster]).max() > 1:
            raise DataError(
                f"No cluster has more than two responses, and some skip values of '{spec.unit}'. If those are "
                "raters or sites in no order, give them text labels or leave out unit=. If they are visits, make "
                "the column an ordered categorical."
            )


def with_gaps(
    spec: Specification,
    designs: Mapping[str, Design],
    frame: pd.DataFrame,
    covariates: pd.DataFrame,
    cluster: Array,
    unit: Array,
    rows: Rows,
    units: Labels,
    beyond: int,
) -> Rows:
    """Add the units between each cluster's responses, and `beyond` more after its last."""
    assert rows.unit is not None
    if not units.ordered:
        return rows
    first = np.full(rows.cluster.max() + 1, len(units), np.int32)
    last = np.zeros_like(first)
    np.minimum.at(first, rows.cluster, rows.unit)
    np.maximum.at(last, rows.cluster, rows.unit)
    last = np.minimum(last + beyond, len(units) - 1)
    gaps = int((last - first + 1).sum()) - len(rows.y)
    if gaps == 0:
        return rows
    if gaps > _MOST_GAPS_PER_RESPONSE * len(rows.y) or (last - first).max() >= keys.MAX_UNITS:
        raise DataError(
            f"A chain steps through every value of '{spec.unit}', and these {len(units)} values leave {gaps} "
            f"gaps between {len(rows.y)} responses. If each cluster has its own dates, number its visits "
            "1, 2, 3, ... and use that column as the unit."
        )
    wanted = lacking(rows.cluster, rows.unit, first, last)
    extra = filled(covariates, cluster, unit, wanted)
    if spec.unit in extra and extra[spec.unit].isna().any():
        extra[spec.unit] = [units.values[code] for code in wanted[1]]  # a unit that new rows skip
    if (unknown := extra.isna().to_numpy()).any():
        row, j = np.argwhere(unknown)[0]
        where = keys.describe(frame, spec.cluster, int(np.argmax(cluster == wanted[0][row])))
        raise DataError(
            f"This model needs the covariate '{extra.columns[j]}' at {where}, {spec.unit} = "
            f"{units.values[wanted[1][row]]}, where no response can be used. The covariate depends on both "
            "the cluster and the unit, so it cannot be filled in. Give that row its covariates, or choose "
            "a structure that is not a chain."
        )
    raw, offset = encode(spec, designs, extra)
    weight = rows.weight
    if weight is not None:
        by_cluster = np.empty(len(first))
        by_cluster[rows.cluster] = weight
        weight = np.r_[weight, by_cluster[wanted[0]]]
    return Rows(
        np.r_[rows.cluster, wanted[0]],
        np.r_[rows.unit, wanted[1]].astype(np.int32),
        np.r_[rows.y, np.full(gaps, -1, np.int8)],
        weight,
        {name: np.vstack([rows.raw[name], raw[name]]) for name in raw},
        None if rows.offset is None else np.r_[rows.offset, offset],
    )
