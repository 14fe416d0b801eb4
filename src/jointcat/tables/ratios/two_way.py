"""Any two-way table: its ratios, its information, and its correspondence analysis.

The correspondence analysis is as in Greenacre (1984), and the uncertainty coefficient is Theil's (1970).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.frames import Frame, as_frame, column
from jointcat.data.levels import natural_order
from jointcat.data.notices import reading_notices
from jointcat.errors import DataError, ModelError, Notice, listing, warn
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.phrases import number, p_phrase
from jointcat.render.result import Result
from jointcat.tables.inputs.crosstabs import Counts, counts_table, refuse_totals, require_cells, unlabelled
from jointcat.tables.inputs.options import require_weights_and_levels
from jointcat.tables.monte_carlo import chi_square_p, independence_p, large_enough
from jointcat.tables.ratios.correspondence_plot import correspondence_map

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SHOWN = 50


@dataclass(frozen=True, eq=False, repr=False)
class TwoWay(Result):
    """The result of `two_way`.

    Attributes
    ----------
    table : DataFrame
        The counts.
    ratios : DataFrame
        Each cell over its count under independence.
    g2, x2 : float
        The likelihood-ratio and Pearson statistics of independence.
    df : int
        Their degrees of freedom.
    p_value : float
        That of `x2`: by chi-square or, in a sparse table, from random tables with the same margins.
    mutual_information : float
        In nats.
    uncertainty : Series
        The share of the entropy of the `rows`, the `columns`, or their mean (`symmetric`) that is explained.
    axes : DataFrame
        The `singular_value`, `inertia` and `share` of the inertia of each axis of the correspondence analysis.
    row_coordinates, column_coordinates : DataFrame
        Principal coordinates: distances between rows are chi-square distances between their profiles.
    notices : tuple of Notice
        What a reader of the numbers should know.
    """

    table: pd.DataFrame
    ratios: pd.DataFrame
    g2: float
    x2: float
    df: int
    p_value: float
    mutual_information: float
    uncertainty: pd.Series
    axes: pd.DataFrame
    row_coordinates: pd.DataFrame
    column_coordinates: pd.DataFrame
    notices: tuple[Notice, ...]

    def plot_correspondence(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the rows and the columns on the first two axes, both in principal coordinates.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return correspondence_map(self.row_coordinates, self.column_coordinates, self.axes, ax)

    def _describe(self) -> Document:
        p = "" if np.isnan(self.p_value) else f", {p_phrase(self.p_value)}"
        shares = ", ".join(f"{name} {number(value)}" for name, value in self.uncertainty.items())
        cut = f", in the first {_MOST_SHOWN} rows and columns" if max(self.table.shape) > _MOST_SHOWN else ""
        body: list[Element] = [
            Text(f"Independence: X2 {number(self.x2)} on {self.df} df{p}; G2 {number(self.g2)}."),
            Text(
                f"Mutual information {number(self.mutual_information)} nats. Uncertainty coefficient: {shares}."
            ),
            Table.of(self.ratios.iloc[:_MOST_SHOWN, :_MOST_SHOWN], f"Dependence ratios{cut}"),
            Table.of(self.axes.head(_MOST_SHOWN), "Correspondence analysis"),
        ]
        values = {
            name: _split(value) if isinstance(value, pd.DataFrame) else value
            for name, value in vars(self).items()
        }
        return Document(f"Two-way table of {self.table.to_numpy().sum()} cases", body, self.notices, values)


def two_way(
    table: Counts | Frame, variables: Sequence[str] | None = None, *, weights: str | None = None
) -> TwoWay:
    """Measure the association in any two-way table, whose two variables need not share a scale.

    Parameters
    ----------
    table : DataFrame or array_like
        A table of counts, such as ``pd.crosstab(a, b)``; or rows of data, with `variables`.
    variables : sequence of str, optional
        The two columns of the data to cross.
    weights : str, optional
        A column that counts how often each row of the data occurs.

    Returns
    -------
    TwoWay
        The dependence ratios, the test of independence, the information and the correspondence analysis.

    Examples
    --------
    >>> import jointcat as jc
    >>> result = jc.two_way(jc.datasets.load("wesdr"), ["urine_protein", "right"])
    >>> round(result.x2, 1), result.df
    (387.6, 25)
    """
    require_weights_and_levels(weights)
    if variables is not None:
        frame, notices = _crossed(as_frame(cast(Frame, table)), variables, weights)
    elif weights is not None:
        raise ModelError("weights= describes rows of data: name the two columns too.")
    else:
        frame, notices = counts_table(table)
        if isinstance(table, pd.DataFrame):
            _require_table(table)
        refuse_totals(frame)
    rows, cols = (frame.sum(axis=axis).to_numpy() > 0 for axis in (1, 0))
    if empty := [*frame.index[~rows], *frame.columns[~cols]]:
        notices.append(Notice("empty-level", f"The empty row or column {listing(empty)} was set aside."))
    frame = frame.loc[rows, cols]
    if min(frame.shape) < 2:
        raise DataError(
            f"A two-way table needs cases in two rows and two columns, and this one is {frame.shape}."
        )

    counts = frame.to_numpy()
    n = counts.sum()
    r, c = counts.sum(1) / n, counts.sum(0) / n
    chance = np.outer(r, c)
    ratios = counts / (n * chance)
    information = max(float(special.xlogy(counts / n, ratios).sum()), 0)
    entropy = np.array([special.entr(r).sum(), special.entr(c).sum()])
    left, singular, right = np.linalg.svd((ratios - 1) * np.sqrt(chance), full_matrices=False)
    k = min(frame.shape) - 1
    singular, index = np.where(singular > tol.SINGULAR, singular, 0)[:k], pd.RangeIndex(1, k + 1, name="axis")
    # An axis has no direction of its own: put the last row on its positive side.
    scale = singular * np.where(left[-1, :k] < 0, -1, 1)
    inertia, df = singular**2, (len(r) - 1) * (len(c) - 1)
    x2 = float(n * inertia.sum())
    p_value = _p_value(counts, n * chance, x2, df, notices)
    warn(notices)
    return TwoWay(
        frame.astype(np.int64),
        pd.DataFrame(ratios, *frame.axes),
        float(2 * n * information),
        x2,
        df,
        p_value,
        information,
        pd.Series(information / np.append(entropy, entropy.mean()), ["rows", "columns", "symmetric"]),
        pd.DataFrame(
            {"singular_value": singular, "inertia": inertia, "share": inertia / (inertia.sum() or 1)}, index
        ),
        pd.DataFrame(left[:, :k] * scale / np.sqrt(r)[:, None], frame.index, index),
        pd.DataFrame(right[:k].T * scale / np.sqrt(c)[:, None], frame.columns, index),
        tuple(notices),
    )


def _p_value(counts: Array, expected: Array, x2: float, df: int, notices: list[Notice]) -> float:
    # One case in a cell that expects far less than one makes X2 large by itself.
    if large_enough(expected) and expected.min() >= 1:
        return chi_square_p(x2, df)
    p = independence_p(counts, lambda tables: ((tables - expected) ** 2 / expected).sum((-2, -1)))
    mend = "p comes from random tables with the same margins"
    if np.isnan(p):
        mend = "the table is too large to draw random ones, so there is no p-value. Merge rare levels"
    notices.append(Notice("sparse", f"The expected counts are too small for chi-square: {mend}."))
    return p


def _split(frame: pd.DataFrame) -> dict[str, Any]:
    return {"index": frame.index.tolist(), "columns": frame.columns.tolist(), "data": frame.to_numpy()}


def _require_table(table: pd.DataFrame) -> None:
    """Named columns beside made-up row numbers are more likely rows of data than counts."""
    if unlabelled(table) and table.columns.name is None and not unlabelled(table.T):
        raise DataError(
            "The rows have no labels, so this may not be a table of counts. Label them, as pd.crosstab does, or "
            "name the two columns to cross: two_way(data, ['style', 'group'])."
        )


def _crossed(
    data: pd.DataFrame, variables: Sequence[str], weights: str | None
) -> tuple[pd.DataFrame, list[Notice]]:
    if not isinstance(variables, list | tuple) or len(variables) != 2:
        raise ModelError(f"List the two columns to cross, not {variables!r}.")
    values = [column(data, name) for name in variables]
    labels = [natural_order(side) for side in values]
    i, j = (own.codes(side) for own, side in zip(labels, values, strict=True))
    require_cells(len(labels[0]), len(labels[1]))
    used = (i >= 0) & (j >= 0)
    weight = keys.row_weights(data, weights, used)[used] if weights else 1
    counts = np.zeros([len(own) for own in labels])
    np.add.at(counts, (i[used], j[used]), weight)
    sides = [pd.Index(own.values, name=name) for own, name in zip(labels, variables, strict=True)]
    text = f"{(~used).sum()} rows were left out for a missing value."
    read = reading_notices(data, [*variables, *filter(None, [weights])])
    return pd.DataFrame(counts, *sides), read if used.all() else [*read, Notice("left-out", text)]
