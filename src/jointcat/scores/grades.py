"""Grades to numeric scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.frames import column, numbers
from jointcat.data.levels import Labels, response_levels
from jointcat.errors import DataError, JointcatError, ModelError, listing
from jointcat.io.names import Name
from jointcat.io.spelling import fold, number


@dataclass(frozen=True)
class Scoring:
    """The score of each label. Without labels, a grade is its own score."""

    labels: Labels | None = None
    values: tuple[float, ...] = ()

    def __call__(self, frame: pd.DataFrame, name: str) -> Array:
        """A column's scores, with NaN where a grade is missing."""
        grades = _grades(frame, name, self.labels.values if self.labels else None)
        if self.labels is None:
            return numbers(grades, "response")
        result: Array = np.array([*self.values, np.nan])[self.labels.codes(grades)]
        return result

    def by_label(self) -> dict[Any, float]:
        """Each label's score."""
        return dict(zip(self.labels.values, self.values, strict=True)) if self.labels else {}


def scoring(
    frame: pd.DataFrame,
    names: Sequence[str],
    scores: Mapping[Any, float] | None,
    levels: Sequence[Any] | None,
) -> Scoring:
    """The scores given; else numbers as they are; else 1, 2, 3, ... for labels that have an order."""
    if scores is not None:
        if levels is not None:
            raise ModelError("Give scores= or levels=, not both: the scores already order the levels.")
        return _given(scores)
    grades = [_grades(frame, name, levels) for name in names]
    pooled = pd.concat([side.astype(object) for side in grades], ignore_index=True).dropna()
    pooled = pooled.infer_objects().rename(" and ".join(str(side.name) for side in grades))
    if levels is None:
        levels = _declared(grades)
    words = sorted((label for label in pooled.unique() if number(label) is None), key=str)
    if levels is None and (not words or not all(isinstance(word, str) for word in words)):
        return Scoring()  # which refuses infinities and dates
    try:
        labels = response_levels(pooled, levels, need_order=True)
    except JointcatError as error:
        if levels is not None:
            raise
        raise DataError(
            f"The grades in {pooled.name} include {listing(words, 20)}, which are not numbers. Correct them, "
            "or give each label its score with scores={label: number} (--scores), or list the labels from "
            "lowest to highest with levels= (--levels) to score them 1, 2, 3, ..."
        ) from error
    values = pd.to_numeric(pd.Series(labels.values, dtype=object), errors="coerce").to_numpy(float)
    if not np.isfinite(values).all():
        values = np.arange(1.0, len(labels) + 1)
    elif (np.diff(values) <= 0).any():
        raise DataError(
            f"The levels {listing(labels.values)} are numbers, but their order is not that of the numbers. "
            "Give each its score with scores={level: number} (--scores)."
        )
    return Scoring(labels, tuple(values.tolist()))


def _grades(frame: pd.DataFrame, name: str, labels: Sequence[Any] | None) -> pd.Series:
    return column(frame, Name(name, labels=labels), "response")


def _given(scores: Mapping[Any, float]) -> Scoring:
    if not isinstance(scores, Mapping | pd.Series) or not len(scores):
        raise ModelError("scores must map each label to a number, as in {'none': 0, 'mild': 1, 'severe': 3}.")
    labels, values = zip(*scores.items(), strict=True)
    parsed = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").to_numpy(float)
    if not (finite := np.isfinite(parsed)).all():
        raise ModelError(
            f"The score of {listing(np.array(labels, object)[~finite])} must be a finite number."
        )
    if len({fold(label) for label in labels}) < len(labels):
        raise ModelError(f"scores names a label twice: {listing(labels)}.")
    return Scoring(Labels(labels, ordered=True), tuple(parsed.tolist()))


def _declared(grades: Sequence[pd.Series]) -> list[Any] | None:
    """The order of the columns that are ordered categoricals, which must agree."""
    orders = [
        list(side.cat.categories)
        for side in grades
        if isinstance(side.dtype, pd.CategoricalDtype) and side.cat.ordered
    ]
    if not orders:
        return None
    widest = max(orders, key=len)
    if any(order != [label for label in widest if label in order] for order in orders):
        raise DataError(
            f"The two responses order their levels differently: {listing(orders[0])} and {listing(orders[1])}. "
            "Give one order with levels=, or each level's score with scores=."
        )
    return widest
