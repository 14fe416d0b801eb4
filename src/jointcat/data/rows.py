"""Steps from a frame to `Rows` that fitted data and new data share."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import design as formulas
from jointcat.data import keys
from jointcat.data.clusters import Rows, series_codes
from jointcat.data.design import Design
from jointcat.data.frames import column, columns, numbers
from jointcat.data.gaps import filled, lacking
from jointcat.data.levels import Labels
from jointcat.data.repeats import require_distinct
from jointcat.data.specification import Needs, Specification
from jointcat.data.times import times
from jointcat.errors import DataError, ModelError, listing
from jointcat.io.names import Name
from jointcat.io.spelling import date_hint, fold

_MOST_GAPS_PER_RESPONSE = 5
_IN_REAL_TIME = (
    "Given time= (--time), the chains odds-ratio and M-odds link the responses seen, at any times."
)


def needed_columns(spec: Specification, lists: Sequence[Sequence[str]]) -> list[str]:
    """The covariates and the offset, each once."""
    return sorted({name for names in lists for name in names} | ({spec.offset} if spec.offset else set()))


def response_columns(frame: pd.DataFrame, spec: Specification) -> list[str]:
    """The response's column, or those of the expression that stands for it."""
    call = re.fullmatch(r"[\w.]+\(.*\)|\{.*\}", spec.response)
    if not call or fold(spec.response) in map(fold, frame.columns):
        return [Name(spec.response, labels=spec.levels)]
    return formulas.formula_variables(spec.response)


def response_values(frame: pd.DataFrame, spec: Specification) -> pd.Series:
    """The response column, or the expression that stands for it, indexed by row position."""
    inputs = columns(frame, response_columns(frame, spec), "response")
    if spec.trials:
        return np.sign(pd.to_numeric(inputs[spec.response]))  # the rows have been split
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


def placed(
    frame: pd.DataFrame,
    spec: Specification,
    needs: Needs,
    cluster: Array,
    units: Labels | None,
    used: Array,
    origin: pd.Timestamp | None = None,
) -> tuple[Array | None, dict[str, Array], pd.Timestamp | None]:
    """Each row's unit code, its "group" and "time", and the origin of dates. No two rows may share a place."""
    unit, found = None, {}
    if spec.group:
        found["group"] = keys.group_codes(frame, spec.group, used)
    series = series_codes(cluster, found.get("group"))
    if spec.unit and units is not None:
        unit = units.codes(column(frame, spec.unit, "unit column"), strict=bool(used.all()))
        keys.require(frame, (unit >= 0) | ~used, f"The unit column '{spec.unit}' is missing")
        require_distinct(frame, spec, series, unit, spec.unit)
    if spec.time:
        found["time"], origin = times(frame, spec.time, used, origin)
        if needs.real_time:
            require_distinct(
                frame, spec, series, np.where(used, pd.factorize(found["time"])[0], -1), spec.time
            )
    return unit, found, origin


def unit_times(spec: Specification, units: Labels | None) -> Array:
    """The times that ordered units stand for: their values if those are numbers, else 0, 1, ..."""
    if units is None or not units.ordered:
        raise ModelError("This model needs time= (--time), or a unit= whose values have an order.")
    values = pd.Series(units.values, name=spec.unit)
    if values.dtype.kind in "iufmM":
        return times(values.to_frame(), str(spec.unit), np.ones(len(values), bool))[0]
    return np.arange(len(units), dtype=float)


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


def require_supported(spec: Specification, needs: Needs) -> None:
    """Refuse a structure that cannot use the groups or the trials given."""
    if spec.trials and (needs.chain or needs.real_time or needs.ordered or needs.positions):
        raise ModelError(
            "The trials of a row have no order and no names, which this model needs. With trials=, use gaussian, "
            "gaussian-nested, L-odds or B, or gee with working='exchangeable'."
        )
    if spec.group and needs.first_missed:
        raise ModelError(
            "An MNAR model follows one series of units in each cluster, so it does not take group=. Use "
            "dropout='mar'."
        )
    if spec.group and (needs.ordered or needs.positions) and not (needs.chain or needs.dropout):
        raise ModelError(
            "This model has parameters for the named units of a cluster, which group= repeats. Use "
            "gaussian-nested, or a chain such as odds-ratio or LM-odds."
        )
    if needs.dropout and needs.real_time:
        raise ModelError(
            "A dropout model steps through scheduled units, and a chain in real time does not. Leave out time=, "
            "or leave out dropout=: a likelihood already holds when responses are missing at random."
        )


def require_links(spec: Specification, needs: Needs, rows: Rows) -> None:
    """Refuse a chain whose groups give it nothing to link."""
    if spec.group and (needs.chain or needs.real_time) and np.bincount(rows.series).max() < 2:
        raise ModelError(
            f"A chain runs within each '{spec.group}' of a cluster, but none has two responses. To link them with "
            f"each other, give unit='{spec.group}' (--unit) in place of group= and time=."
        )


def require_sequence(spec: Specification, needs: Needs, rows: Rows, units: Labels | None) -> None:
    """Chains of more than two units, and dropout, need units that follow each other."""
    size = np.bincount(rows.series)
    what = "A dropout model" if needs.dropout else "A chain of more than two units"
    if units is None or rows.unit is None:
        if needs.dropout or size.max() > 2:
            hint = "" if needs.dropout else f" {_IN_REAL_TIME}"
            raise ModelError(
                f"{what} needs unit= (--unit): the column that puts a cluster's rows in order.{hint}"
            )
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


def require_meant_as_visits(spec: Specification, frame: pd.DataFrame, rows: Rows) -> None:
    """Pairs of numbered units could be raters from a pool, whom a chain would join through absent ones."""
    assert rows.unit is not None
    if np.bincount(rows.series).max() == 2 and column(frame, str(spec.unit)).dtype.kind in "iuf":
        first = np.empty(rows.series.max() + 1, int)
        first[rows.series] = rows.unit
        if np.abs(rows.unit - first[rows.series]).max() > 1:
            raise DataError(
                f"No cluster has more than two responses, and some skip values of '{spec.unit}'. If those are "
                "raters or sites in no order, give them text labels or leave out unit=. If they are visits, make "
                "the column an ordered categorical."
            )


def with_gaps(
    spec: Specification,
    needs: Needs,
    designs: Mapping[str, Design],
    frame: pd.DataFrame,
    covariates: pd.DataFrame,
    places: tuple[Array, Array],
    source: Array,
    rows: Rows,
    units: Labels,
) -> Rows:
    """Add the units between the responses of each series, and the first missed one if the model needs it.

    `places` are the series and the unit of every row of the frame, and `source` the frame's rows in `rows`.
    """
    assert rows.unit is not None
    if not units.ordered:
        return rows
    series, unit = places
    present, own = np.unique(series[source], return_inverse=True)
    series = pd.Index(present).get_indexer(series)
    first, last = np.full(len(present), len(units), np.int32), np.zeros(len(present), np.int32)
    np.minimum.at(first, own, rows.unit)
    np.maximum.at(last, own, rows.unit)
    end = np.minimum(last + 1, len(units) - 1) if needs.first_missed else last
    gaps = int((end - first + 1).sum()) - len(rows.y)
    if gaps == 0:
        return rows
    if gaps > _MOST_GAPS_PER_RESPONSE * len(rows.y) or (end - first).max() >= keys.MAX_UNITS:
        mend = (
            f"{_IN_REAL_TIME} Or number each cluster's visits 1, 2, 3, ... and use that column as the unit."
        )
        raise DataError(
            f"This model steps through every value of '{spec.unit}', and these {len(units)} values leave {gaps} "
            f"gaps between {len(rows.y)} responses. "
            + ("A dropout model needs the scheduled visit as its unit." if needs.dropout else mend)
        )
    wanted = lacking(own, rows.unit, first, end)
    key = own * np.int64(len(units)) + rows.unit
    order = np.argsort(key)
    before = order[np.searchsorted(key[order], wanted[0] * len(units) + wanted[1]) - 1]
    extra = filled(covariates, series, unit, wanted)
    if spec.unit in extra and extra[spec.unit].isna().any():
        extra[spec.unit] = [units.values[code] for code in wanted[1]]  # a unit that new rows skip
    if not needs.chain:
        # The response of an inner gap is summed out, so only the dropout model reads its covariates.
        carried = covariates.take(source[before]).reset_index(drop=True)
        extra = extra.mask(extra.isna() & (wanted[1] < last[wanted[0]])[:, None], carried)
    if (unknown := extra.isna().to_numpy()).any():
        row, j = np.argwhere(unknown)[0]
        where = keys.describe(frame, spec.series, source[before[row]])
        other = "Or use dropout='mar'." if needs.dropout else _IN_REAL_TIME
        raise DataError(
            f"This model needs the covariate '{extra.columns[j]}' at {where}, {spec.unit} = "
            f"{units.values[wanted[1][row]]}, where no response can be used. The covariate depends on both "
            f"the cluster and the unit, so it cannot be filled in. Give that row its covariates. {other}"
        )
    raw, offset = encode(spec, designs, extra)
    added = {name: values[before] for name, values in rows.columns.items()}
    if offset is not None:
        added["offset"] = offset
    if needs.timed and needs.first_missed:
        added["time"] = _times_of(spec, rows, units)[wanted[1]]
    return Rows(
        np.r_[rows.cluster, rows.cluster[before]],
        np.r_[rows.unit, wanted[1]].astype(np.int32),
        np.r_[rows.y, np.full(gaps, -1, np.int8)],
        None if rows.weight is None else np.r_[rows.weight, rows.weight[before]],
        {name: np.vstack([rows.raw[name], raw[name]]) for name in raw},
        {name: np.r_[values, added[name]] for name, values in rows.columns.items()},
    )


def _times_of(spec: Specification, rows: Rows, units: Labels) -> Array:
    """The time of each unit where it was missed: the median of those who came."""
    if not spec.time:
        return unit_times(spec, units)
    medians = pd.Series(rows.columns["time"]).groupby(rows.unit).median()
    result: Array = medians.reindex(range(len(units))).to_numpy()
    return result
