"""Common and side-specific formulas to the columns of the design."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.design import Design, build, formula_variables
from jointcat.data.hierarchy import contained
from jointcat.data.levels import Labels
from jointcat.data.term_labels import labelled_terms
from jointcat.data.whitening import whitening
from jointcat.errors import LimitError, ModelError, listing

MAX_COLUMNS = 200
MAX_CELLS = 30_000_000
INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Column:
    """One coefficient. `name` and `term` start with the side where the term occurs in several formulas."""

    name: str
    term: str
    plain_name: str
    plain_term: str
    factors: frozenset[str]
    variables: frozenset[str]
    sides: tuple[int, ...]
    block: int
    position: int


@dataclass(frozen=True, eq=False)
class FormulaBlock:
    """One formula: its design, the sides that it acts on, and a row of the covariates that it was built on."""

    design: Design
    sides: tuple[int, ...]
    example: pd.DataFrame

    def raw(self, covariates: pd.DataFrame, needed: set[str], rows: Array, *, strict: bool) -> Array:
        """(rows, columns), NaN where a `needed` variable is missing or, unless `strict`, at a new level."""
        # The example stands in for variables that only unwanted columns read.
        frame = self.example.take(np.zeros(len(rows), int)).reset_index(drop=True)
        for name in needed:
            frame[name] = covariates[name].reset_index(drop=True)
            if not strict and (levels := self.design.categories.get(name)):
                rows = rows & (Labels(tuple(levels), ordered=False).codes(frame[name], strict=False) >= 0)
        rows = rows & frame.notna().all(axis=1).to_numpy()
        result = np.full((len(rows), len(self.design.all_names)), np.nan)
        if rows.any():
            result[rows] = self.design.raw(frame[rows])
        return result


@dataclass(frozen=True, eq=False)
class ScoreDesign:
    """The design of one score or of two, with its aliased columns still in."""

    blocks: tuple[FormulaBlock, ...]
    columns: tuple[Column, ...]
    n_sides: int

    def matrix(
        self, covariates: pd.DataFrame, wanted: Sequence[Column], rows: Array, *, strict: bool = True
    ) -> Array:
        """(people, sides, wanted) where `rows` (people, sides) is true; NaN where a column has no value."""
        x = np.zeros((len(covariates), self.n_sides, len(wanted)))
        for b, block in enumerate(self.blocks):
            if own := {j: column for j, column in enumerate(wanted) if column.block == b}:
                needed = {name for column in own.values() for name in column.variables}
                raw = block.raw(
                    covariates, needed, np.logical_or.reduce(rows[:, block.sides], 1), strict=strict
                )
                for side in block.sides:
                    x[:, side, list(own)] = raw[:, [column.position for column in own.values()]]
        return x


def lay_out(
    formulas: Sequence[str], covariates: pd.DataFrame, used: Array, labels: Sequence[str]
) -> ScoreDesign:
    """From the common formula and each side's. With one column in `used`, all three act on one score."""
    paired = used.shape[1] == 2
    blocks, found = [], list[Column]()
    for b, formula in enumerate(formulas):
        sides = [(0, 1), (0,), (1,)][b] if paired else (0,)
        rows = covariates[used[:, sides].any(1)]
        design = build([formula], rows, None, covariates)[0]
        blocks.append(FormulaBlock(design, sides, rows[list(design.variables)].iloc[:1]))
        factors = labelled_terms(formula)
        for j, (name, term) in enumerate(zip(design.all_names, design.all_terms, strict=True)):
            if term == "1":
                own, variables, term = frozenset[str](), frozenset[str](), INTERCEPT
            else:
                term = term.replace("`", "")
                own = frozenset(factors[term])
                variables = frozenset(formula_variables(":".join(factors[term])))
            repeated = not paired and any(name == earlier.name for earlier in found)
            if not repeated and (own or b == 0):
                found.append(Column(name, term, name, term, own, variables, sides, b, j))
    if paired:
        places = Counter(term for term, _ in {(column.term, column.block) for column in found})
        for j, column in enumerate(found):
            if column.block > 0 and places[column.term] > 1:
                found[j] = _on(labels[column.block - 1], column)
    require_size(len(found), len(used))
    _check(found)
    return ScoreDesign(tuple(blocks), tuple(found), used.shape[1])


def _on(side: str, column: Column) -> Column:
    return replace(column, name=f"{side}:{column.name}", term=f"{side}:{column.term}")


def require_size(columns: int, people: int) -> None:
    """Refuse a design too wide to search, or too large to hold."""
    most = min(MAX_COLUMNS, MAX_CELLS // max(people, 1))
    if columns > most:
        raise LimitError(
            f"The formulas make {columns} columns or more, and for {people:,} people the limit is {most}. Drop "
            "terms or group the levels of their factors."
        )


def _check(columns: Sequence[Column]) -> None:
    if not columns:
        raise ModelError("The model has no columns. Keep the intercept, or add a covariate.")
    counts = Counter([*(column.name for column in columns), "sigma2", "rho"])
    if clash := [name for name, count in counts.items() if count > 1]:
        raise ModelError(
            f"The name {listing(clash)} belongs to a parameter of the model. Rename that column."
        )


def independent(rows: Array) -> Array:
    """The positions of the columns that earlier ones do not determine."""
    return whitening(rows, None, intercept=bool((rows[:, 0] == 1).all()))[0]


def without_aliases(columns: Sequence[Column], rows: Array) -> tuple[Array, dict[str, set[str]]]:
    """The positions of the columns kept; and for each term that keeps only some, the terms that stand in for the rest.

    As in a regression's design, a term that a factor determines is the one dropped. To drop one of the factor's
    dummies instead would report the difference of two of its levels under the other term's name.
    """
    terms, kept = np.array([column.term for column in columns]), independent(rows)
    if not np.isin(np.delete(terms, kept), terms[kept]).any():
        return kept, {}
    width = Counter(terms)
    order = np.lexsort(([-width[term] for term in terms], [len(column.factors) for column in columns]))
    kept, _, _, aliases = whitening(rows, None, intercept=bool((rows[:, 0] == 1).all()), order=order)
    parts = np.abs(aliases.T) * np.linalg.norm(rows, axis=0)
    stand_ins: dict[str, set[str]] = {}
    for term, part in zip(np.delete(terms, kept).tolist(), parts, strict=True):
        if term in terms[kept]:
            others = set(terms[part > tol.NO_EFFECT * part.max()].tolist()) - {term, INTERCEPT}
            stand_ins.setdefault(term, set()).update(others)
    return kept, stand_ins


def needed_terms(columns: Sequence[Column], stand_ins: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """What each term cannot do without: its `stand_ins`, and the terms that it contains on all of its sides."""
    sides = {column.term: set(column.sides) for column in columns}
    return {
        term: {main for main in lower if sides[main] >= sides[term]} | stand_ins.get(term, set())
        for term, lower in contained({column.term: column.factors for column in columns}).items()
    }


def estimable(rows: Array, new: Array) -> Array:
    """Whether a fit to `rows` determines the mean at each of `new` (..., columns)."""
    frame = pd.DataFrame(rows, columns=[f"x{j}" for j in range(rows.shape[1])])
    terms = ["1", *frame.columns[1:]] if (rows[:, 0] == 1).all() else ["0", *frame.columns]
    return build([" + ".join(terms)], frame, None)[0].estimable(new)
