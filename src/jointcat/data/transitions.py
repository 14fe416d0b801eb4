"""Series of states to a `Study` of their steps, each with the state before as the covariate `previous`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.cluster_means import with_cluster_means
from jointcat.data.clusters import Rows
from jointcat.data.design import Design, formula_terms, formula_variables, split_formula
from jointcat.data.expressions import Use, uses
from jointcat.data.frames import Frame, as_frame, column, columns
from jointcat.data.gaps import filled
from jointcat.data.levels import Labels
from jointcat.data.prepare import prepare
from jointcat.data.rows import encode, needed_columns, response_values
from jointcat.data.specification import Needs, Specification
from jointcat.data.study import Study
from jointcat.errors import DataError, ModelError, Notice, listing
from jointcat.io.spelling import fold

PREVIOUS = "previous"
_MOST_MISSED_PER_RESPONSE = 5


@dataclass(frozen=True)
class Course:
    """The states and the scheduled visits of a study. The first visit is its baseline."""

    states: Labels
    visits: Labels
    absorbing: tuple[Any, ...]

    @property
    def ends(self) -> Array:
        """Whether each state is absorbing."""
        return np.array([state in self.absorbing for state in self.states.values])


@dataclass(frozen=True)
class Histories:
    """The series, the visit and the state of each row of a frame, as codes; -1 where it has none."""

    spec: Specification
    course: Course
    frame: pd.DataFrame
    series: Array
    visit: Array
    state: Array

    @classmethod
    def of(cls, spec: Specification, course: Course, frame: pd.DataFrame) -> Self:
        """Of data that have been checked. A series with a weight of 0 is not there."""
        response = response_values(frame, spec)
        seen = response.notna().to_numpy()
        if spec.weights:
            seen = seen & (keys.row_weights(frame, spec.weights, seen) > 0)
        series = keys.cluster_codes(frame, spec.series, seen)
        visit = course.visits.codes(column(frame, str(spec.unit)), strict=False)
        state = np.where(seen, course.states.codes(response, strict=False), -1)
        return cls(spec, course, frame, series, visit, state)

    @cached_property
    def last_seen(self) -> Array:
        """For each row, the latest earlier row of its series that has a state; -1 if there is none."""
        order = np.lexsort((self.visit, self.series))
        latest = np.maximum.accumulate(np.where(self.state[order] >= 0, np.arange(len(order)), -1))
        before = np.empty(len(order), int)
        before[order] = np.append(order, -1)[np.r_[-1, latest[:-1]]]
        return np.where((self.series[before] == self.series) & (self.series >= 0), before, -1)

    @cached_property
    def earlier(self) -> Array:
        """The state at `last_seen`."""
        return np.where(self.last_seen >= 0, self.state[self.last_seen], -1)

    @property
    def missed(self) -> Array:
        """The visits between each row and its `last_seen`."""
        return np.where(self.last_seen >= 0, self.visit - self.visit[self.last_seen] - 1, 0)

    @property
    def steps(self) -> Array:
        """Whether each row follows a state that can be left."""
        return np.asarray((self.earlier >= 0) & ~self.course.ends[self.earlier])

    def covariates(self, names: list[str], series: Array, visit: Array) -> pd.DataFrame:
        """Columns at distinct visits of some series, seen or not; NaN where nothing settles a value."""
        known, unit = columns(self.frame, names, "covariate"), str(self.spec.unit)
        found = filled(known, self.series, self.visit, (series, visit))
        if found.isna().to_numpy().any():
            # An arm may be coded 0 for all at baseline, and be constant from then on.
            later = np.where(self.visit > 0, self.series, -1)
            found = found.fillna(filled(known, later, self.visit, (series, visit)))
        for name in names:
            if fold(name) == fold(unit):
                found[name] = pd.Series(self.course.visits.values).to_numpy()[visit]
        return found

    def place(self, row: int, visit: int) -> str:
        """A visit of a row's series, in the user's terms."""
        series = keys.describe(self.frame, self.spec.series, row)
        return f"{series}, {self.spec.unit} = {listing([self.course.visits.values[visit]])}"


def states_alone(spec: Specification, data: Frame) -> Study:
    """Every response, with no covariate: the states, the visits, and any level that nobody leaves."""
    left = spec.formula.rstrip().removesuffix(split_formula(spec.formula)[1])
    return prepare(replace(spec, formula=f"{left}1", thresholds=None, offset=None), data)


def prepare_steps(spec: Specification, data: Frame, absorbing: Any, *, again: bool) -> tuple[Study, Course]:
    """A row for each response that follows a state that can be left. `absorbing` is detected if it is None.

    A model that is fitted `again` may meet data in which nobody reaches its absorbing levels.
    """
    if spec.survey or spec.trials or spec.time or not spec.unit:
        raise ModelError(
            "A transition model steps through scheduled visits: name their column with unit= (--unit). It takes no "
            "time=, trials= or survey=."
        )
    whole = states_alone(spec, data)
    if again:
        absorbing = [level for level in absorbing if level in whole.levels.values]
    course = _course(whole, absorbing)
    histories = Histories.of(spec, course, with_cluster_means(as_frame(data), spec.formula, spec.cluster))
    _require_steps(histories)
    steps, given = histories.steps, _with_previous(histories)
    # A row after missed visits holds the last state seen. The likelihood reads the rows of `_bridged` in its place.
    earlier = _as_column(spec, course, np.where(steps, histories.earlier, -1))
    frame = given.assign(**{PREVIOUS: earlier}).iloc[np.flatnonzero(steps)]
    varies = np.ptp(histories.earlier[steps & (histories.state >= 0)]) > 0
    if varies and PREVIOUS not in formula_variables(spec.terms):
        factor = f"C({PREVIOUS})" if _is_number(spec, course) else PREVIOUS
        spec = replace(spec, formula=f"{spec.formula.rstrip()} + {factor}")
    study = prepare(spec, frame, Needs(), partial(_bridged, histories))
    assert study.evidence
    notices = tuple(notice for notice in study.notices if notice.kind != "unclustered")
    notices += tuple(_notices(histories, detected=absorbing is None))
    return replace(study, evidence=replace(study.evidence, given=given), notices=notices), course


def sources(spec: Specification, course: Course, design: Design, reached: Labels) -> Array:
    """The codes of the states whose steps a design describes. Each that is `reached` must be one, or absorbing."""
    known = design.categories.get(PREVIOUS, course.states.values)
    left = np.array([state in known for state in course.states.values]) & ~course.ends
    if lost := [state for state in reached.values if state not in known and state not in course.absorbing]:
        raise DataError(
            f"No response follows {spec.response} = {listing(lost)}, so what comes after it is unknown. If nobody can "
            "leave it, name it in absorbing= (--absorbing). If it is only rare, merge it with another level."
        )
    return np.flatnonzero(left)


def _course(whole: Study, absorbing: Any) -> Course:
    spec, states = whole.spec, whole.levels
    if not (whole.units and whole.units.ordered):
        raise DataError(
            f"A transition model needs visits in order, but '{spec.unit}' holds text. Use numbers, dates or an ordered "
            "categorical, or stack with ordered=True (--ordered)."
        )
    if absorbing is None:
        return Course(states, whole.units, whole.attendance.absorbing)
    none = isinstance(absorbing, list | tuple) and not absorbing
    named = [] if none else [whole.declared.values[i] for i in whole.declared.named(absorbing, spec.response)]
    return Course(states, whole.units, tuple(state for state in states.values if state in named))


def _require_steps(histories: Histories) -> None:
    spec, states, state = histories.spec, histories.course.states.values, histories.state
    seen, earlier = state >= 0, histories.earlier
    if len(rows := np.flatnonzero(seen & (earlier >= 0) & ~histories.steps & (state != earlier))):
        row = rows[0]
        raise DataError(
            f"Nobody may leave the absorbing level {listing([states[earlier[row]]])}, but {spec.response} is "
            f"{listing([states[state[row]]])} after it at {histories.place(row, histories.visit[row])} (row "
            f"{histories.frame.index[row]}). Correct the data, or leave that level out of absorbing= (--absorbing)."
        )
    steps = seen & histories.steps
    if not steps.any():
        raise DataError(
            f"No cluster of {listing(spec.series)} has a response after a state that can be left, so there is no "
            "transition to model. Check cluster=, unit= and absorbing=."
        )
    if (missed := histories.missed[steps].sum()) > _MOST_MISSED_PER_RESPONSE * steps.sum():
        raise DataError(
            f"A transition model steps through every value of '{spec.unit}', and these {len(histories.course.visits)} "
            f"values leave {missed:,} missed visits between {steps.sum():,} responses. Give the scheduled visit as "
            "the unit."
        )


def _variables(spec: Specification) -> list[str]:
    return formula_variables(f"{spec.terms} + {spec.thresholds or 1}")


def _is_number(spec: Specification, course: Course) -> bool:
    """Whether the states are numbers, and some term computes with the previous one."""
    factors = [factor for term in formula_terms(f"{spec.terms} + {spec.thresholds or 1}") for factor in term]
    computed = any(Use.NUMBER in uses(f).get(PREVIOUS, Use(0)) for f in factors if "(" in f or "{" in f)
    number = computed and pd.Index(course.states.values).dtype.kind in "iuf"
    if number and PREVIOUS in factors:
        raise ModelError(
            f"One term computes with '{PREVIOUS}', so another must say what it means: write C({PREVIOUS}) for the "
            f"factor, or I({PREVIOUS}) for the number."
        )
    return number


def _as_column(spec: Specification, course: Course, codes: Array) -> Any:
    values = pd.Index(course.states.values)
    if _is_number(spec, course):
        return np.where(codes >= 0, values.to_numpy()[codes], np.nan)
    return pd.Categorical.from_codes(codes, values, ordered=course.states.ordered)


def _with_previous(histories: Histories) -> pd.DataFrame:
    """The frame with the state at the visit before, wherever a step from it was possible."""
    spec, frame = histories.spec, histories.frame
    codes = np.where(histories.steps & (histories.missed == 0), histories.earlier, -1)
    own = [name for name in frame.columns if fold(name) == PREVIOUS]
    named = {fold(name) for name in [*_variables(spec), *spec.keys, spec.response, spec.weights, spec.offset]}
    if own and PREVIOUS in named:
        given = histories.course.states.codes(column(frame, own[0]), strict=False)
        if (given != codes)[codes >= 0].any():
            raise DataError(
                f"In a transition model '{PREVIOUS}' is the state at the visit before, but the data have a column of "
                "that name that holds something else. Rename it."
            )
    result = frame.drop(columns=own).assign(**{PREVIOUS: _as_column(spec, histories.course, codes)})
    if isinstance(labels := frame.attrs.get("labels", {}), Mapping):
        start = f"{spec.response}["
        alike = {f"{PREVIOUS}[{k.removeprefix(start)}": labels[k] for k in labels if str(k).startswith(start)}
        result.attrs = frame.attrs | {"labels": {**labels, **alike, PREVIOUS: "Previous state"}}
    return result


def _bridged(
    histories: Histories, rows: Rows, source: Array, designs: Mapping[str, Design], levels: Labels
) -> Rows:
    """After each response that follows missed visits, a row for every step that could have led to it.

    Those are the step from the last state seen, and then at each later visit one from each level that can be left.
    """
    spec, course, design = histories.spec, histories.course, designs["margins"]
    at = np.flatnonzero(histories.steps)[source]
    missed = histories.missed[at]
    if not missed.any():
        return rows
    assert rows.unit is not None
    sources(spec, course, design, levels)
    living = course.states.codes(pd.Series([v for v in levels.values if v not in course.absorbing]))
    # The visits of each gap, the one that closes it included.
    owner = np.repeat(np.arange(len(at)), missed + (missed > 0))
    ahead = np.arange(len(owner)) - np.searchsorted(owner, owner)
    visit = (histories.visit[at] - missed)[owner] + ahead
    names = [name for name in needed_columns(spec, [design.variables]) if name != PREVIOUS]
    known = histories.covariates(names, histories.series[at][owner], visit)
    if (unknown := known.isna().to_numpy()).any():
        i, j = np.argwhere(unknown)[0]
        raise DataError(
            f"A missed visit is summed over, which needs the covariate '{names[j]}' at "
            f"{histories.place(at[owner[i]], visit[i])}. It depends on both the cluster and the visit, so it cannot "
            "be filled in. Give that visit a row with its covariates."
        )
    step = np.repeat(np.arange(len(owner)), np.where(ahead == 0, 1, len(living)))
    state = np.r_[living, -1][np.arange(len(step)) - np.searchsorted(step, step)]
    state = np.where(ahead[step] == 0, histories.earlier[at][owner[step]], state)
    extra = known.take(step).assign(**{PREVIOUS: np.array(course.states.values, object)[state]})
    (raw, offset), owner = encode(spec, designs, extra), owner[step]
    added = {name: values[owner] for name, values in rows.columns.items()}
    added |= {} if offset is None else {"offset": offset}
    others = {name: np.r_[values, added[name]] for name, values in rows.columns.items()}
    return Rows(
        np.r_[rows.cluster, rows.cluster[owner]],
        np.r_[rows.unit, rows.unit[owner]],
        np.r_[rows.y, np.full(len(owner), -1, np.int8)],
        None if rows.weight is None else np.r_[rows.weight, rows.weight[owner]],
        {name: np.vstack([rows.raw[name], raw[name]]) for name in raw},
        others | {"missed": np.r_[missed, np.zeros(len(owner), int)]},
    )


def _notices(histories: Histories, *, detected: bool) -> list[Notice]:
    spec, course, found = histories.spec, histories.course, []
    if detected and course.absorbing:
        text = f"Nobody leaves {spec.response} = {listing(course.absorbing)}, so that is taken as absorbing."
        found.append(Notice("absorbing", text))
    if ((histories.visit == 0) & (histories.state >= 0) & course.ends[histories.state]).any():
        text = (
            f"Some are at an absorbing level by the first {spec.unit}, which is taken as the baseline: no effect on it "
            "is counted. If it came after the start, give each cluster an earlier row with the state that it began in."
        )
        found.append(Notice("baseline", text))
    return found
