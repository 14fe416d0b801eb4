"""The data of one visit, and the join that carries baseline grades over to the follow-up."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.frames import as_typed, column, frequencies
from jointcat.data.notices import reading_notices
from jointcat.errors import DataError, LimitError, ModelError, Notice, listing
from jointcat.io.names import position
from jointcat.io.spelling import label_key
from jointcat.scores.grades import Scoring

MAX_PEOPLE = 2_000_000


@dataclass(frozen=True, eq=False)
class Wave:
    """One visit. `scores` is (rows, 2), and `people` repeats each row's position as often as it occurs."""

    frame: pd.DataFrame
    scores: Array
    people: Array
    sources: tuple[str, ...]
    """The columns behind those two."""

    def reading(self, covariates: Iterable[str]) -> list[Notice]:
        """What reading the file did to the rows, and to the columns in use."""
        return reading_notices(self.frame, [*self.sources, *covariates])


def response_pair(responses: Sequence[str]) -> tuple[str, str]:
    """The `responses` argument, checked."""
    names = list(responses) if isinstance(responses, list | tuple | pd.Index) else []
    if len(names) != 2 or same_column(*names):
        raise ModelError(
            f"responses must name two different columns, as in ('left', 'right'), not {responses!r}."
        )
    return str(names[0]), str(names[1])


def read_wave(frame: pd.DataFrame, responses: Sequence[str], scoring: Scoring, weights: str | None) -> Wave:
    """Score the two responses of a frame with one row per person."""
    scores = np.column_stack([scoring(frame, name) for name in responses])
    people = np.arange(len(frame))
    if weights is not None:
        counts = frequencies(column(frame, weights, "weights column"))
        if counts.sum() > MAX_PEOPLE:
            raise LimitError(
                f"The weights in '{weights}' add up to {counts.sum():,.0f} people, and the limit is "
                f"{MAX_PEOPLE:,}. Check that they count people."
            )
        people = np.repeat(people, counts.astype(int))
    return Wave(frame, scores, people, (*responses, *filter(None, [weights])))


def has_column(frame: pd.DataFrame, name: str) -> bool:
    """Whether a frame holds any value under that name."""
    return any(same_column(name, label) for label in frame.columns) and bool(
        column(frame, name).notna().any()
    )


def same_column(name: str, label: object) -> bool:
    """Whether a name would find the column with that label."""
    try:
        position(pd.DataFrame(columns=[label]), name)
    except DataError:
        return False
    return True


@contextmanager
def in_baseline() -> Iterator[None]:
    """Say which of the two frames is at fault."""
    try:
        yield
    except (DataError, ModelError) as error:
        raise type(error)(f"In the baseline: {error}") from error


def baseline_rows(frame: pd.DataFrame, baseline: pd.DataFrame, keys: Sequence[str]) -> Array:
    """The baseline's row for each row of `frame`, or -1 where the person is not there."""
    later = _ids(frame, keys)
    with in_baseline():
        earlier = _ids(baseline, keys)
    for key in keys:
        # A file with one id such as 'A7' is read as text, and the other file as numbers.
        if _holds_text(later[key]) != _holds_text(earlier[key]):
            later[key], earlier[key] = _as_numbers(later[key]), _as_numbers(earlier[key])
    with in_baseline():
        place = _places(earlier)
    rows = np.full(len(frame), -1)
    for person, row in _places(later).items():
        rows[row] = place.get(person, -1)
    return rows


def _ids(frame: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({key: as_typed(frame, key, "id column").reset_index(drop=True) for key in keys})


def _holds_text(ids: pd.Series) -> bool:
    return any(isinstance(value, str) for value in ids.tolist())


def _as_numbers(ids: pd.Series) -> pd.Series:
    return pd.Series([int(v) if isinstance(v, str) and v.isdecimal() else v for v in ids], dtype=object)


def _places(ids: pd.DataFrame) -> dict[tuple[Any, ...], int]:
    known = ids.dropna().astype(object).map(label_key)
    if len(twice := known[known.duplicated()]):
        shown = dict.fromkeys(
            ", ".join(map(str, row)) for row in ids.loc[twice.index].itertuples(index=False)
        )
        raise DataError(
            f"The id {listing(shown, 5)} occurs in more than one row of {listing(ids.columns)}. Each person "
            "needs one row. If ids restart in each centre, give both columns: carry_over=['centre', 'id']."
        )
    return dict(zip(known.itertuples(index=False, name=None), known.index, strict=True))
