"""`jointcat.matched`: several matched responses on one scale, such as raters'."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.frames import Frame
from jointcat.errors import DataError, LimitError, Notice, warn
from jointcat.render.document import Document, Element, Table, Text
from jointcat.tables.inputs.matched_sets import matched_sets
from jointcat.tables.square import homogeneity
from jointcat.tables.square.base import MatchedResult
from jointcat.tables.square.goodness import TableFit
from jointcat.tables.square.matched_models import matched_fits


def matched(
    data: Frame,
    response: str | Sequence[str],
    *,
    cluster: str | Sequence[str] | None = None,
    unit: str | None = None,
    group: str | None = None,
    weights: str | None = None,
    levels: Sequence[Any] | None = None,
) -> "Matched":
    """Compare any number of matched responses on one scale: their margins, symmetry and agreement.

    Agreement uses every rating. The models and the tests use the sets with a response at every unit.

    Parameters
    ----------
    data : DataFrame
        One row for each set, or one for each unit, in pandas or polars.
    response : str or sequence of str
        The units' columns, as in ``["A", "B", "C"]``; or the one column of responses, with `cluster` and `unit`.
    cluster : str or sequence of str, optional
        The column or columns that identify an independent cluster, such as the patient. With one row for each
        set, it is needed only where rows share a cluster. With one row for each unit, it is the set, unless
        `group` is given.
    unit : str, optional
        With one row for each unit, the column that names the eye, rater or visit.
    group : str, optional
        With one row for each unit, the column that splits a cluster into sets, such as the eye that is rated.
    weights : str, optional
        A column that counts how often each set occurs; or where sets share clusters, each whole cluster.
    levels : sequence, optional
        The whole scale, from lowest to highest. Text needs it, or an ordered categorical, to have an order.

    Returns
    -------
    Matched
        The models, tests and coefficients of agreement.

    Examples
    --------
    >>> import jointcat as jc
    >>> slides = jc.matched(jc.datasets.load("pathologists"), list("ABCDEFG"), weights="count")
    >>> slides.tests().loc[["cochran_q"], ["statistic", "df"]].round(1).to_dict("records")
    [{'statistic': 181.6, 'df': 6}]
    """
    sets = matched_sets(data, response, cluster, unit, group, weights, levels)
    if (sets.y >= 0).sum(1).max() < 2:
        raise DataError("Matched sets need two or more units, and no cluster has responses at two.")
    warn(sets.notices)
    return Matched(sets)


class Matched(MatchedResult):
    """The result of `matched`."""

    @property
    def table(self) -> pd.Series:
        """The count of each complete profile that occurs."""
        return self._labelled(self._counts.astype(np.int64), "count")

    @property
    def margins(self) -> pd.DataFrame:
        """The share of each level (columns) among all the responses of each unit (rows)."""
        counts = pd.DataFrame(self._rated.unit_counts(), self.units, self._rated.levels.values)
        return counts.div(counts.sum(axis=1), axis=0).reindex(columns=self.levels, fill_value=0.0)

    def tests(self) -> pd.DataFrame:
        """Test that the units have equal margins.

        Returns
        -------
        DataFrame
            `statistic`, `df` and `p_value` of `cochran_q` (`mantel_haenszel` above two levels), and of the
            likelihood-ratio test `symmetry_given_quasi_symmetry`. Where chi-square fails, the first takes its
            p-value from permutations and the second has none. The second is blank where sets share clusters.
        """
        return self._tests.copy()

    @cached_property
    def _tests(self) -> pd.DataFrame:
        if len(self._complete.levels) < 2:
            return homogeneity.tabled({})
        rows = {
            "cochran_q" if len(self._complete.levels) == 2 else "mantel_haenszel": self._margins_test.row()
        }
        if self._complete.within:
            rows["symmetry_given_quasi_symmetry"] = {}
        elif "quasi_symmetry" in self._fits:
            score, g2 = self._equal_margins, self.models()["g2"]
            gain = max(g2["complete_symmetry"] - g2["quasi_symmetry"], 0)
            holds = score.information >= homogeneity.ENOUGH_INFORMATION
            rows["symmetry_given_quasi_symmetry"] = homogeneity.chi_square(gain, score.df, holds=holds)
        return homogeneity.tabled(rows)

    @property
    def _counts(self) -> Array:
        return self._complete.weight

    @cached_property
    def _fitted(self) -> tuple[dict[str, TableFit], list[Notice]]:
        if len(self._complete.levels) < 2:
            cause = (
                "the complete clusters all have one level" if self.n_clusters else "no cluster is complete"
            )
            text = f"There are no models or tests: {cause}. To compare the units, use gee with the term unit."
            return {}, [Notice("not-fitted", text)]
        return matched_fits(self._complete)

    @property
    def _fits(self) -> dict[str, TableFit]:
        return self._fitted[0]

    def _fit(self, model: str) -> TableFit:
        if not self._fits:
            error = DataError if len(self._complete.levels) < 2 else LimitError
            raise error(self._fitted[1][0])
        return super()._fit(model)

    def _labelled(self, cells: Array, name: str) -> pd.Series:
        labels = pd.Index(self._complete.levels.values)
        index = pd.MultiIndex.from_arrays([labels[codes] for codes in self._complete.y.T], names=self.units)
        return pd.Series(cells, index, name=name)

    def _own_notices(self) -> Iterator[Notice]:
        yield from self._fitted[1]
        tests = self._tests
        if len(tests):
            yield from homogeneity.notices_on(tests, [] if self._margins_test.holds else [tests.index[0]])

    def _describe(self, alpha: float = 0.05) -> Document:
        data: list[Element] = []
        if "quasi_symmetry" in self._fits:
            levels = self._complete.levels.values
            level = f"level {levels[1]}" if len(levels) == 2 else "its level"
            data.append(
                Text(
                    f"A parameter is a unit's log odds ratio of {level} to level {levels[0]}, against "
                    f"{self.units[0]} in the same {self._noun}."
                )
            )
        margins = self.margins
        data.append(Table.of(margins, "The share of each level at each unit"))
        return self._document(data, self._tests, {"margins": margins.to_numpy()}, alpha)
