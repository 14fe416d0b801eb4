"""Any two-way table: its ratios, its information, and its correspondence analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat.data import keys
from jointcat.data.frames import as_frame, column
from jointcat.data.levels import natural_order
from jointcat.errors import DataError, LimitError, ModelError, Notice, listing, warn
from jointcat.results.text import Summary, number, p_value, paragraphs
from jointcat.tables.inputs.crosstabs import counts_table, refuse_totals, unlabelled
from jointcat.tables.layout import listed, sections, tabulated
from jointcat.tables.square import plots as table_plots
from jointcat.tables.square.goodness import chi_square_p

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CELLS = 25_000_000


@dataclass(frozen=True, eq=False, repr=False)
class TwoWay:
    """The association in a two-way table. Information is in nats."""

    table: pd.DataFrame
    ratios: pd.DataFrame
    """Each cell over its count under independence."""
    g2: float
    x2: float
    df: int
    p_value: float
    """Of X2."""
    mutual_information: float
    uncertainty: pd.Series
    """The share of the entropy of the `rows`, of the `columns`, or of both (`symmetric`) that is explained."""
    axes: pd.DataFrame
    """The `singular_value`, `inertia` and `share` of the inertia of each axis of the correspondence analysis."""
    row_coordinates: pd.DataFrame
    """Principal coordinates: distances between rows are chi-square distances between their profiles."""
    column_coordinates: pd.DataFrame
    notices: tuple[Notice, ...]

    def plot_correspondence(self, ax: "Axes | None" = None) -> "Axes":
        """The rows and the columns on the first two axes, both in principal coordinates."""
        return table_plots.correspondence_map(self.row_coordinates, self.column_coordinates, self.axes, ax)

    def summary(self) -> Summary:
        """The measures, the ratios and the axes, as text."""
        facts = [
            f"Two-way table of {self.table.to_numpy().sum()} cases. Independence: X2 {number(self.x2)} on "
            f"{self.df} df, p {p_value(self.p_value)}; G2 {number(self.g2)}.",
            f"Mutual information {number(self.mutual_information)} nats. Uncertainty coefficient: "
            + ", ".join(f"{name} {number(value)}" for name, value in self.uncertainty.items())
            + ".",
        ]
        tables = {"Dependence ratios": self.ratios, "Correspondence analysis": self.axes}
        return sections(
            [paragraphs(facts), *(f"{k}\n{tabulated(v)}" for k, v in tables.items())], self.notices
        )

    def to_dict(self) -> dict[str, Any]:
        """The attributes as plain values."""
        values = {name: getattr(self, name) for name in ("g2", "x2", "df", "p_value", "mutual_information")}
        for name in ("table", "ratios", "axes", "row_coordinates", "column_coordinates"):
            values[name] = getattr(self, name).to_dict("split")
        return values | {"uncertainty": self.uncertainty.to_dict(), "notices": listed(self.notices)}

    def __repr__(self) -> str:
        return f"<TwoWay {self.table.shape}, mutual information {self.mutual_information:.4f}>"

    def _repr_html_(self) -> str:
        return str(self.ratios.to_html(max_rows=30, max_cols=30))


def two_way(table: Any, variables: Sequence[str] | None = None, *, weights: str | None = None) -> TwoWay:
    """Analyse a table of counts, or cross two columns of data: `two_way(data, ["style", "group"])`."""
    if variables is not None:
        frame, notices = _crossed(as_frame(table), variables, weights)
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
    singular, index = np.where(singular > 1e-13, singular, 0)[:k], pd.RangeIndex(1, k + 1, name="axis")
    # An axis has no direction of its own: put the last row on its positive side.
    scale = singular * np.where(left[-1, :k] < 0, -1, 1)
    inertia, df = singular**2, (len(r) - 1) * (len(c) - 1)
    if (n * chance < 5).mean() > 0.2:
        notices.append(Notice("sparse", "Over a fifth of the expected counts are below 5, so p is rough."))
    warn(notices)
    return TwoWay(
        frame.astype(np.int64),
        pd.DataFrame(ratios, *frame.axes),
        float(2 * n * information),
        float(n * inertia.sum()),
        df,
        chi_square_p(n * inertia.sum(), df),
        information,
        pd.Series(information / np.append(entropy, entropy.mean()), ["rows", "columns", "symmetric"]),
        pd.DataFrame(
            {"singular_value": singular, "inertia": inertia, "share": inertia / (inertia.sum() or 1)}, index
        ),
        pd.DataFrame(left[:, :k] * scale / np.sqrt(r)[:, None], frame.index, index),
        pd.DataFrame(right[:k].T * scale / np.sqrt(c)[:, None], frame.columns, index),
        tuple(notices),
    )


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
    if len(labels[0]) * len(labels[1]) > MAX_CELLS:
        raise LimitError(f"Crossing {listing(variables)} gives over {MAX_CELLS:,} cells. Group their values.")
    used = (i >= 0) & (j >= 0)
    weight = keys.row_weights(data, weights, used)[used] if weights else 1
    counts = np.zeros([len(own) for own in labels])
    np.add.at(counts, (i[used], j[used]), weight)
    sides = [pd.Index(own.values, name=name) for own, name in zip(labels, variables, strict=True)]
    text = f"{(~used).sum()} rows were left out for a missing value."
    return pd.DataFrame(counts, *sides), [] if used.all() else [Notice("left-out", text)]
