"""`jointcat.square`: two matched responses on one scale."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jointcat.data.frames import Frame, as_frame
from jointcat.errors import DataError, ModelError, listing, warn
from jointcat.tables.inputs.crosstabs import Counts, aligned, require_overlap
from jointcat.tables.inputs.matched_sets import matched_sets
from jointcat.tables.inputs.options import require_weights_and_levels
from jointcat.tables.inputs.profiles import Profiles
from jointcat.tables.square.result import Square


def square(
    table: Counts | Frame | ArrayLike,
    response: str | Sequence[str] | ArrayLike | None = None,
    *,
    cluster: str | Sequence[str] | None = None,
    unit: str | None = None,
    group: str | None = None,
    weights: str | None = None,
    levels: Sequence[Any] | None = None,
) -> Square:
    """Compare two matched responses on one scale: their margins, symmetry and agreement.

    Parameters
    ----------
    table : DataFrame or array_like
        A table of counts, such as ``pd.crosstab(right, left)``; the first of two columns of responses; or data
        with one row for each pair or for each unit.
    response : str, sequence of str or array_like, optional
        The second column of responses; the names of a pair's two columns, as in ``["right", "left"]``; or the
        name of the one column of responses, with `cluster` and `unit`.
    cluster : str or sequence of str, optional
        The column or columns that identify an independent cluster, such as the patient. With one row for each
        pair, it is needed only where rows share a cluster. With one row for each unit, it is the pair, unless
        `group` is given.
    unit : str, optional
        With one row for each unit, the column that names the eye, rater or visit.
    group : str, optional
        With one row for each unit, the column that splits a cluster into pairs, such as the eye that is rated.
    weights : str, optional
        A column that counts how often each pair occurs; or where pairs share clusters, each whole cluster.
    levels : sequence, optional
        The whole scale, from lowest to highest. Text needs it, or an ordered categorical, to have an order.

    Returns
    -------
    Square
        The models, tests, differences and coefficients of agreement. The first unit is in the rows.

    Examples
    --------
    >>> import jointcat as jc
    >>> eyes = jc.square(jc.datasets.load("vision_women"), ["right", "left"], weights="count")
    >>> eyes.tests()["p_value"].round(4).to_dict()
    {'bowker': 0.004, 'stuart_maxwell': 0.0075, 'bhapkar': 0.0075}
    """
    require_weights_and_levels(weights, levels)
    data, names = _in_pandas(table), _in_pandas(response)
    if all(isinstance(side, pd.Series | pd.Categorical | np.ndarray | list) for side in (data, names)):
        if cluster is not None:
            raise ModelError(
                "cluster= names a column: give one data frame, as in square(data, ['a', 'b'], cluster='id')."
            )
        data = _side_by_side(data, names)
        names = list(data.columns)
    if names is not None:
        pairs = matched_sets(data, names, cluster, unit, group, weights, levels)
        _require_pairs(pairs, declared=levels is not None)
    elif any(option is not None for option in (cluster, unit, group, weights)):
        raise ModelError("cluster=, unit=, group= and weights= describe paired data: name the response too.")
    else:
        pairs = aligned(data, levels)
    warn(pairs.notices)
    return Square(pairs)


def _require_pairs(rated: Profiles, *, declared: bool) -> None:
    units = listing(rated.units.values)
    if len(rated.units) != 2:
        raise DataError(
            f"A square table has two units, and these data have {len(rated.units)}: {units}. For more than two "
            "use matched."
        )
    pairs = rated.complete()
    if not len(pairs.y):
        raise DataError(f"No cluster has a response at every one of {units}.")
    if len(pairs.levels) < 2:
        raise DataError(f"In the complete clusters the response is always {listing(pairs.levels.values)}.")
    if not declared:
        require_overlap(pairs.levels, set(pairs.y[:, 0]), set(pairs.y[:, 1]))


def _in_pandas(side: Any) -> Any:
    """A polars or Arrow column as a pandas one; anything else as it is."""
    other = nw.from_native(side, pass_through=True, allow_series=True)
    if isinstance(side, pd.Series) or not isinstance(other, nw.Series):
        return side
    return as_frame(other.to_frame().to_native()).iloc[:, 0].rename(other.name or None)


def _side_by_side(first: Any, second: Any) -> pd.DataFrame:
    if any(np.array(side, object).ndim != 1 for side in (first, second)):
        raise DataError("Give a table alone, or two columns of responses. A table's labels go in levels=.")
    sides = [pd.Series(side) for side in (first, second)]
    labelled = isinstance(first, pd.Series) and isinstance(second, pd.Series)
    if len(first) != len(second) or (labelled and not first.index.equals(second.index)):
        raise DataError("The two columns differ in length or in their row labels, so they are not pairs.")
    names = [side.name for side in sides]
    names = names if None not in names and names[0] != names[1] else ["row", "column"]
    return pd.DataFrame({name: side.array for name, side in zip(names, sides, strict=True)})
