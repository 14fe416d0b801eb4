"""Two scores to one: the optimal Z (Angers and Biswas 2002), the person-level steps, the worse side and the mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.frames import Frame, as_frame
from jointcat.errors import DataError, ModelError, Notice, listing
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.result import Result
from jointcat.scores.grades import Scoring, scoring
from jointcat.scores.waves import Wave, read_wave, response_pair
from jointcat.tables.inputs.options import floats, require_weights_and_levels

ReductionKind = Literal["z", "steps", "worse", "mean"]
Steps = Literal["wesdr"] | Sequence[float] | None
Worse = Literal["higher", "lower"]
KINDS = get_args(ReductionKind)
WESDR_LEVELS = (10, 21, 31, 37, 43, 47, 53, 60)


def optimal_weights(var_left: float, var_right: float, correlation: float) -> tuple[float, float]:
    """Find the weights of Z = a left + b right, which correlates best with both and has their average variance.

    Parameters
    ----------
    var_left, var_right : float
        The variances of the two scores.
    correlation : float
        Their correlation.

    Returns
    -------
    tuple of float
        a and b.

    Examples
    --------
    >>> import jointcat as jc
    >>> [round(weight, 3) for weight in jc.optimal_weights(16.209**2, 16.177**2, 0.8715)]
    [0.516, 0.517]
    """
    if not all(isinstance(value, Real) for value in (var_left, var_right, correlation)):
        raise ModelError("The two variances and the correlation must each be one number.")
    if not (var_left > 0 and var_right > 0 and -1 + tol.ROUNDING < correlation <= 1):
        raise DataError(
            "Z needs two scores that both vary and have a correlation above -1, but their variances are "
            f"{var_left:g} and {var_right:g} and their correlation is {correlation:g}."
        )
    shared = (var_left + var_right) / (1 + correlation)
    return float(np.sqrt(shared / var_left) / 2), float(np.sqrt(shared / var_right) / 2)


def correlation(first: Array, second: Array) -> float:
    """Pearson's correlation, or NaN where either is constant."""
    if min(np.ptp(values) - tol.SINGULAR * np.abs(values).max() for values in (first, second)) <= 0:
        return np.nan
    return float(np.corrcoef(first, second)[0, 1])


@dataclass(frozen=True)
class SeverityScale:
    """The order of severity. `ladder` holds sign * score, rising; worse scores join its last level."""

    ladder: tuple[float, ...]
    sign: int

    def steps(self, pairs: Array) -> Array:
        """Twice the worse rank, less 1 if the other side's is lower."""
        severity = np.minimum(self.sign * pairs, self.ladder[-1])
        if len(strays := np.setdiff1d(severity, self.ladder)):
            raise DataError(
                f"The score {listing(f'{v:g}' for v in self.sign * strays)} is not a level of the person-level "
                f"scale, {', '.join(f'{self.sign * v:g}' for v in self.ladder)}. List these data's levels in "
                "steps= (--steps), or leave it out to use those that occur."
            )
        rank = np.searchsorted(self.ladder, severity)
        both_at_worse = 2 * rank.max(1)
        result: Array = np.where(rank[:, 0] == rank[:, 1], both_at_worse, both_at_worse - 1)
        return result


def scale(steps: Steps, worse: Worse, rule: Scoring, waves: Sequence[Wave]) -> SeverityScale:
    """The levels given, else those declared, else those that occur at any visit."""
    require_choice("worse", worse, get_args(Worse))
    sign = 1 if worse == "higher" else -1
    if steps is None:
        found = np.array(rule.values or np.concatenate([wave.scores[wave.people] for wave in waves]))
        levels = found[~np.isnan(found)]
    else:
        given = WESDR_LEVELS if isinstance(steps, str) and steps.casefold() == "wesdr" else steps
        levels = np.array([]) if isinstance(given, str) else floats(given, "steps")
        if levels.ndim != 1 or len(np.unique(levels)) < 2:
            raise ModelError(f"steps must be 'wesdr' or a list of two or more scores, not {steps!r}.")
    return SeverityScale(tuple(np.unique(sign * levels).tolist()), sign)


@dataclass(frozen=True)
class Reduction:
    """One way to make one score. `weights` are a and b where it is linear."""

    kind: str
    scale: SeverityScale
    weights: tuple[float, float] | None

    def __call__(self, scores: Array) -> Array:
        """(people, 2) to (people,), with NaN where either score is missing."""
        both = ~np.isnan(scores).any(1)
        pairs, result = scores[both], np.full(len(scores), np.nan)
        if self.weights:
            result[both] = pairs @ self.weights
        elif self.kind == "steps":
            result[both] = self.scale.steps(pairs)
        else:
            result[both] = self.scale.sign * (self.scale.sign * pairs).max(1)
        return result

    def describe(self, responses: Sequence[str]) -> str:
        """The rule in words."""
        if self.weights:
            terms = (f"{weight:.4f} {name}" for weight, name in zip(self.weights, responses, strict=True))
            return f"{self.kind} = {' + '.join(terms)}."
        if self.kind == "worse":
            return f"worse is the {'higher' if self.scale.sign > 0 else 'lower'} of the two scores."
        levels = [self.scale.sign * level for level in self.scale.ladder]
        return (
            f"steps runs from 0 (both {levels[0]:g}) to {2 * len(levels) - 2} (both {levels[-1]:g} or worse)."
        )


def reduction_kind(kind: str) -> str:
    """The name of a reduction, in whatever letter case it came."""
    kind = kind.casefold() if isinstance(kind, str) else kind
    require_choice("The reduction", kind, KINDS)
    return kind


def reduction(kind: str, pairs: Array, order: SeverityScale) -> Reduction:
    """The rule of that kind, with Z's weights from `pairs` (people, 2)."""
    if kind == "z":
        left, right = pairs.var(0, ddof=1)
        return Reduction(kind, order, optimal_weights(left, right, correlation(*pairs.T)))
    return Reduction(kind, order, (0.5, 0.5) if kind == "mean" else None)


@dataclass(frozen=True, eq=False, repr=False)
class Reductions(Result):
    """The result of `reduce_scores`: the two scores and their four reductions.

    Attributes
    ----------
    values : DataFrame
        For each row of the data: both scores, `z`, `steps`, `worse` and `mean`.
    correlations, descriptives : DataFrame
        Of those columns, among the people who have both scores.
    weights : tuple of float
        a and b of z = a left + b right.
    n_people : int
        How many have both scores.
    rules : tuple of str
        Each reduction in words.
    notices : tuple of Notice
        Who was left out.
    """

    values: pd.DataFrame
    correlations: pd.DataFrame
    descriptives: pd.DataFrame
    weights: tuple[float, float]
    n_people: int
    rules: tuple[str, ...]
    notices: tuple[Notice, ...]

    def _describe(self) -> Document:
        body: list[Element] = [
            *map(Text, self.rules),
            Table.of(self.correlations, "Correlations of the scores"),
            Table.of(self.descriptives, "Descriptives", digits=3),
        ]
        values = {
            "n_people": self.n_people,
            "weights": self.weights,
            "correlations": self.correlations.to_dict(),
            "descriptives": self.descriptives.to_dict(),
        }
        return Document(f"Scores of {self.n_people} people", body, self.notices, values)


def tabulate(wave: Wave, people: Array, responses: Sequence[str], order: SeverityScale) -> Reductions:
    """Every reduction, summarised over those of `people` (rows of the wave) who have both scores."""
    people = people[~np.isnan(wave.scores[people]).any(1)]
    if len(people) < 2:
        raise DataError(f"Fewer than two people have both {listing(responses)}.")
    rules = [reduction(kind, wave.scores[people], order) for kind in KINDS]
    names = [f"{name} (side)" if name in KINDS else name for name in responses]
    matrix = np.column_stack([wave.scores, *(rule(wave.scores) for rule in rules)])
    values = pd.DataFrame(matrix, wave.frame.index, [*names, *KINDS])
    used, notices = values.take(people), wave.reading(())
    if count := len(wave.people) - len(people):
        notices.append(
            Notice("left-out", f"{count} people without two usable scores are not in these tables.")
        )
    descriptives = used.describe().drop("count")
    descriptives.index = ["mean", "sd", "minimum", "lower quartile", "median", "upper quartile", "maximum"]
    assert rules[0].weights
    words = tuple(rule.describe(responses) for rule in rules[:3])
    return Reductions(values, used.corr(), descriptives, rules[0].weights, len(people), words, tuple(notices))


def reduce_scores(
    data: Frame,
    responses: Sequence[str] = ("left", "right"),
    *,
    scores: Mapping[Any, float] | None = None,
    levels: Sequence[Any] | None = None,
    weights: str | None = None,
    steps: Steps = None,
    worse: Worse = "higher",
) -> Reductions:
    """Reduce each person's two scores to one, with no model: the optimal Z, the step, the worse and the mean.

    Parameters
    ----------
    data : DataFrame
        One row for each person, in pandas or polars.
    responses : sequence of str
        The two grade columns.
    scores : dict, optional
        The score of each label. Grades that are numbers are otherwise their own scores.
    levels : sequence, optional
        Labels from lowest to highest, scored 1, 2, 3, ... unless they are numbers. So is an ordered categorical.
    weights : str, optional
        A column that counts the people in each row.
    steps : "wesdr" or sequence of float, optional
        The levels of the person-level scale. By default, those declared or else those that occur.
    worse : {"higher", "lower"}
        Which end of the scale is the worse.

    Returns
    -------
    Reductions
        Each person's values, with their correlations and descriptives.

    Examples
    --------
    >>> import jointcat as jc
    >>> found = jc.reduce_scores(jc.datasets.load("wesdr"))
    >>> found.values.head(2).round(1)
       left  right     z  steps  worse  mean
    0  21.0   41.0  31.9    5.0   41.0  31.0
    1  41.0   31.0  37.1    5.0   41.0  36.0
    """
    require_weights_and_levels(weights, levels)
    frame, names = as_frame(data), response_pair(responses)
    rule = scoring(frame, names, scores, levels)
    wave = read_wave(frame, names, rule, weights)
    return tabulate(wave, wave.people, names, scale(steps, worse, rule, [wave]))
