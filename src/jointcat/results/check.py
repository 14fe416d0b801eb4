"""The result of a model check."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointcat.errors import ModelError, Notice
from jointcat.render import plot_style as plotting
from jointcat.results import text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 16
_MOST_LABELLED = 28


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """Observed against fitted. Without a likelihood, only `margins` has a `fitted` column and `tests` is empty."""

    title: str
    margins: pd.DataFrame
    """The share of each `level` among the `n` responses of each `unit`."""
    ratios: pd.DataFrame
    """The dependence ratio of `n` pairs. `independent` is the ratio that their covariates alone would give."""
    counts: pd.DataFrame
    """How many clusters have each number of responses above the lowest level."""
    markov: pd.DataFrame
    """tau123 / (tau12 tau23) in `n` runs of three ordered units that have the middle level."""
    tests: pd.DataFrame
    """`G2` and `X2` of the table of profiles, and the distances of the `pairs` and the `counts`."""
    alpha: float
    notices: tuple[Notice, ...]

    def _test(self, row: str, name: str) -> float:
        return float(self.tests.loc[row, name]) if row in self.tests.index else np.nan

    @property
    def g2(self) -> float:
        """The likelihood-ratio statistic against the table of profiles; NaN where there is no such table."""
        return self._test("G2", "statistic")

    @property
    def x2(self) -> float:
        """Pearson's statistic of the same table."""
        return self._test("X2", "statistic")

    @property
    def df(self) -> float:
        """The table's free cells, less the parameters."""
        return self._test("G2", "df")

    @property
    def p_value(self) -> float:
        """That of G2, or of the pairs where there is no table of profiles; NaN where none was found."""
        return self._test("G2" if "G2" in self.tests.index else "pairs", "p_value")

    def summary(self) -> text.Summary:
        """The tables, each cut to its rows furthest from the fit where it is long."""
        level = f"lower and upper are the {100 * (1 - self.alpha):g}% interval of what is observed"
        sections = [f"Check of {self.title}"]
        if len(self.tests):
            rows = [
                [name, text.number(s, 3), "" if np.isnan(df) else f"{df:.0f}", text.p_value(p), test]
                for name, s, df, p, test in self.tests.itertuples()
            ]
            sections.append("Goodness of fit\n" + text.grid(["", "statistic", "df", "p", ""], rows, (0, 4)))
        sections += [
            _section("Margins", self.margins),
            _section(f"Dependence ratios of pairs; {level}", self.ratios),
            _section("Clusters by their number of affected units", _binned(self.counts)),
            _section(
                "Markov check: tau123 / (tau12 tau23), which is 1 in a chain of like clusters", self.markov
            ),
        ]
        if self.notices:
            sections.append("Notices\n" + text.paragraphs(self.notices, "- "))
        return text.Summary("\n\n".join(filter(None, sections)))

    def to_dict(self) -> dict[str, Any]:
        """The statistics, and each table as a list of rows."""
        tables = {name: getattr(self, name) for name in ("margins", "ratios", "counts", "markov")}
        tables["tests"] = self.tests.rename_axis("name").reset_index()
        return (
            {name: getattr(self, name) for name in ("g2", "x2", "df", "p_value")}
            | {name: table.to_dict("records") for name, table in tables.items()}
            | {"notices": [str(notice) for notice in self.notices]}
        )

    def plot_ratios(self, ax: "Axes | None" = None) -> "Axes":
        """Each observed ratio with its interval, and the fitted one. Many ratios are sorted and go unlabelled."""
        from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

        model = "fitted" if "fitted" in self.ratios else "independent"
        rows = self.ratios.dropna(subset=["observed", model])
        if not len(rows):
            raise ModelError("No pair of units has a dependence ratio to plot.")
        few = len(rows) <= _MOST_LABELLED
        if not few:
            # Many structures fit one ratio to every pair, which a scatter plot would show as one stripe.
            rows = rows.iloc[np.lexsort((rows["observed"], rows[model].round(2)))]
        seen, fitted, place = rows["observed"].to_numpy(), rows[model].to_numpy(), np.arange(len(rows))
        ax = plotting.axes(ax, height=1.6 + 0.24 * len(rows) if few else 5)
        size = 4 if few else 1.5
        first, second = (dict[str, Any](plotting.series_style(i), linestyle="none") for i in (0, 1))
        ax.errorbar(
            seen,
            place,
            xerr=np.nan_to_num([seen - rows["lower"], rows["upper"] - seen]).clip(0),
            markersize=size,
            elinewidth=size / 4,
            ecolor=None if few else "silver",
            label=f"Observed, with {100 * (1 - self.alpha):g}% interval",
            **first,
        )
        name = "Fitted" if model == "fitted" else "From the covariates alone"
        ax.plot(fitted, place, markerfacecolor="none", markersize=1.75 * size, label=name, zorder=3, **second)
        if few:
            labels = rows["units"].map(_cell)
            if rows["levels"].nunique() > 1:
                labels += " at " + rows["levels"].map(_cell)
            ax.set_yticks(place, labels.map(plotting.literal))
        else:
            ax.set(yticks=[], ylabel=f"{len(rows)} ratios, sorted by the model's and then the observed")
        ax.set(xlabel="Dependence ratio", ylim=(len(rows) - 0.4, -0.6))
        ax.axvline(1, color="grey", linewidth=0.8, zorder=0)
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, markerscale=4 / size)
        # A ratio of 0 has no place on a log scale, and a narrow range needs none.
        if min(seen.min(), fitted.min()) > 0 and seen.max() > 10 * seen.min():
            ax.set_xscale("log")
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            ax.xaxis.set_minor_formatter(NullFormatter())
        return ax

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _cell(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _binned(counts: pd.DataFrame) -> pd.DataFrame:
    """Counts in ranges, with 0 by itself, where there are too many to list."""
    if len(counts) <= _MOST_ROWS:
        return counts
    width = -(-(len(counts) - 1) // (_MOST_ROWS - 1))
    ranges = counts.groupby((counts["affected"] + width - 1) // width)
    labels = ranges["affected"].agg(lambda k: " to ".join(map(str, dict.fromkeys([k.min(), k.max()]))))
    return ranges.sum().assign(affected=labels)


def _section(title: str, table: pd.DataFrame) -> str:
    if not len(table):
        return ""
    if len(table) > _MOST_ROWS:
        model = table.get("fitted", table.get("independent", 1.0))
        gap = (table["observed"] - model).abs() * np.sqrt(table["n"])
        if "lower" in table:
            with np.errstate(divide="ignore", invalid="ignore"):
                gap = np.log(table["observed"] / model).abs() / np.log(table["upper"] / table["lower"])
        title += f"\nThe {_MOST_ROWS} of {len(table)} rows that differ most"
        table = table.loc[gap.fillna(0).nlargest(_MOST_ROWS).index].sort_index()
    digits = 1 if "affected" in table else 4
    labels = [j for j, name in enumerate(table) if name in ("unit", "units", "level", "levels", "affected")]
    rows = [
        [
            text.number(round(v, 6), digits) if isinstance(v, float) and j not in labels else _cell(v)
            for j, v in enumerate(row)
        ]
        for row in table.itertuples(index=False)
    ]
    return f"{title}\n{text.grid(list(table), rows, labels)}"
