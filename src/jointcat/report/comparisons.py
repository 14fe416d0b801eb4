"""What to compare to state a covariate's effect: its levels, a step, or a few values along its curve."""

from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from math import floor, log10, prod
from typing import Any, Literal

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.design import formula_variables
from jointcat.inference.record import Record
from jointcat.predict.scenarios import MOST_LISTED_VALUES, Covariates, combinations
from jointcat.render.term_names import term_factors
from jointcat.render.wording import Wording

Form = Literal["levels", "line", "curve"]
Points = MutableMapping[tuple[str, int], list[Any]]
"""The values chosen for each number, which fits in one table share."""

_PROBES, _MOST_SUBGROUPS = 30, 1000


@dataclass(frozen=True)
class Comparisons:
    """One covariate's comparisons, in each subgroup of the covariates that it interacts with."""

    name: str
    form: Form
    values: Sequence[str]
    """In words: the values compared, the reference among them; for a line, its one step."""
    reference: int | None
    within: Mapping[str, list[Any]]
    """The values that make the `subgroups`."""
    changes: Array
    """(subgroups, values, columns) how the design's raw columns differ from the reference's."""
    span: Array
    """(m, columns) every change that the covariate can make."""

    @property
    def curve_df(self) -> int:
        """The degrees of freedom of the covariate's own shape, in one subgroup."""
        return int(np.linalg.matrix_rank(self.span[: len(self.span) // len(self.changes)]))


def comparisons(fit: Record, words: Wording, points: Points) -> list[Comparisons]:
    """For each covariate of the margins, in the formula's order."""
    design = fit.model.margins.design
    covariates, terms = Covariates.of(fit.study, ["margins"]), term_factors(words)
    reads = {label: formula_variables(":".join(factors)) for label, factors in terms.items()}
    found: dict[str, Comparisons] = {}
    for label, names in reads.items():
        own = np.array([term.replace("`", "") == label for term in design.all_terms])
        alone = not any(set(names) & set(others) for term, others in reads.items() if term != label)
        derived = len(terms[label]) == 1 and names != [label] and (len(names) > 1 or words.has(label))
        if alone and derived and own.sum() == 1:
            found[label] = _as_written(words, label, own, design.all_names[own.argmax()])
            continue
        for name in (name for name in names if name not in found):
            partners = dict.fromkeys(
                n for others in reads.values() if name in others for n in others if n != name
            )
            within = {partner: _chosen(covariates, partner, 3, points) for partner in partners}
            main = np.array([reads.get(term.replace("`", "")) == [name] for term in design.all_terms])
            found[name] = _compared(covariates, words, name, within, main, points)
    return list(found.values())


def subgroups(within: Mapping[str, list[Any]]) -> pd.DataFrame:
    """Every combination of the values; or where those are too many, the first with one value changed at a time."""
    if prod(map(len, within.values())) <= _MOST_SUBGROUPS:
        return combinations(within)
    first = {name: values[0] for name, values in within.items()}
    return pd.DataFrame([first, *(first | {name: v} for name, values in within.items() for v in values[1:])])


def _as_written(words: Wording, label: str, own: Array, column: str) -> Comparisons:
    """A term such as I(weight / height**2), which is a covariate in its own right."""
    change = own.astype(float)[None]
    if column.endswith("[T.True]"):
        return Comparisons(label, "levels", ["no", "yes"], 0, {}, np.stack([0 * change, change], 1), change)
    return Comparisons(label, "line", [words.step(label, 1)], None, {}, change[None], change)


def _compared(
    covariates: Covariates,
    words: Wording,
    name: str,
    within: dict[str, list[Any]],
    main: Array,
    points: Points,
) -> Comparisons:
    """`main` marks the columns that read this covariate alone."""
    cells = subgroups(within)

    def raw(values: Any) -> Array:
        rows = covariates.frame.iloc[[0] * (len(cells) * len(values))].reset_index(drop=True)
        if name in covariates.nested:
            rows = rows.drop(columns=covariates.nested)
        for partner in cells:
            rows[partner] = cells[partner].repeat(len(values)).array
        rows[name] = list(values) * len(cells)
        return covariates.encode_nested(rows)["margins"].reshape(len(cells), len(values), -1)

    def against(form: Form, texts: list[str], x: Array, every: Array) -> Comparisons:
        reference = (
            covariates.levels[name].index(covariates.reference(name)) if name in covariates.levels else 0
        )
        span = (every[:, 1:] - every[:, :1]).reshape(-1, len(main))
        return Comparisons(name, form, texts, reference, within, x - x[:, [reference]], span)

    if name in covariates.levels:
        x = raw(levels := covariates.levels[name])
        return against("levels", [words.amount(name, level) for level in levels], x, x)
    distinct = np.unique(covariates.frame[name])
    probes = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), _PROBES)).astype(int)]
    x, along = raw(probes), probes.astype(float) - probes[0]
    slope = (x[:, -1] - x[:, 0]) / along[-1]
    if np.allclose(
        x - x[:, :1],
        along[:, None] * slope[:, None],
        rtol=tol.IMPRECISE,
        atol=tol.NEGLIGIBLE * np.abs(slope).max() * along[-1],
    ):
        # I(age / 10) and scale(age) ask for the effect of a step of their own.
        step = 1 / abs(slope[0, main][0]) if main.sum() == 1 and slope[0, main].any() else 1.0
        if step == 1 and not 0.05 < (spread := covariates.sd(name)) < 100:
            # Per day over some years, an odds ratio would read 1.00.
            step = 10.0 ** floor(log10(spread))
        return Comparisons(name, "line", [words.step(name, step)], None, within, step * slope[:, None], slope)
    if len(_runs(x)) < min(len(probes), MOST_LISTED_VALUES):
        every = raw(distinct)
        if len(starts := _runs(every)) <= MOST_LISTED_VALUES:
            ends = [*(starts[1:] - 1), len(distinct) - 1]
            texts = [_range(words, name, distinct[a], distinct[b]) for a, b in zip(starts, ends, strict=True)]
            return against("levels", texts, every[:, starts], every[:, starts])
    chosen = _chosen(covariates, name, 5, points)
    return against("curve", [words.amount(name, value) for value in chosen], raw(chosen), x)


def _runs(x: Array) -> Array:
    """Where each run of equal columns starts, among (subgroups, values, columns). I(age > 50) has two."""
    return np.flatnonzero(np.r_[True, (x[:, 1:] != x[:, :-1]).any((0, 2))])


def _range(words: Wording, name: str, low: Any, high: Any) -> str:
    low, high = (float(f"{end:.6g}") if end % 1 else end for end in (low, high))
    return (
        words.amount(name, high) if low == high else f"{words.value(name, low)} to {words.amount(name, high)}"
    )


def _chosen(covariates: Covariates, name: str, count: int, points: Points) -> list[Any]:
    """A factor's levels, or about `count` round values that cover the bulk of a number's rows."""
    if name in covariates.levels:
        return covariates.levels[name]
    x: pd.Series = covariates.frame[name]
    if (shared := points.get((name, count))) and x.min() <= shared[0] and shared[-1] <= x.max():
        return shared
    points.setdefault((name, count), chosen := covariates.round_values(name, count))
    return list(chosen)
