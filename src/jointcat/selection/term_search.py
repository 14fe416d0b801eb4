"""The formulas that stepwise selection may visit, all on one set of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from jointcat.data.design import formula_terms
from jointcat.data.frames import column
from jointcat.data.hierarchy import contained, may_drop
from jointcat.data.prepare import prepare
from jointcat.data.rows import response_columns, response_values
from jointcat.data.study import Study
from jointcat.errors import ModelError, listing
from jointcat.io.names import position

Term = frozenset[str]
Terms = frozenset[Term]
Listed = str | Sequence[str] | None


@dataclass(frozen=True)
class TermSearch:
    """A model is a set of terms, and a term a set of factors."""

    widest: Study
    """The study with every term, whose rows all models share."""
    frame: pd.DataFrame
    labels: dict[Term, str]
    """Every term that may enter, in the order of a formula."""
    intercept: bool
    start: Terms
    forced: Terms

    @classmethod
    def of(cls, study: Study, keep: Listed, scope: Listed) -> Self:
        """The search from a study's formula. A term in `scope` brings the terms that it contains."""
        own, wider = _terms(study.spec.terms), _terms(scope)
        labels = dict(own)
        for term, factors in wider.items():
            if term not in own:
                parts = (part for k in range(len(factors)) for part in combinations(factors, k + 1))
                labels |= {frozenset(part): part for part in parts if frozenset(part) not in labels}
        named = {term: ":".join(labels[term]) for term in sorted(labels, key=len)}
        kept = _terms(keep)
        if unknown := [":".join(factors) for term, factors in kept.items() if term not in named]:
            raise ModelError(
                f"keep= names {listing(unknown)}, which is in neither the formula nor scope=. The terms are "
                f"{listing(named.values(), 40) or 'none'}."
            )
        # A term that the thresholds vary by stays in the model whatever the formula says.
        forced = frozenset(kept) | (_terms(study.spec.thresholds).keys() & own.keys())
        start = frozenset(own) | {t for t in named if any(t <= new for new in kept.keys() - own.keys())}
        search = cls(study, study.given, named, ("1",) in formula_terms(study.spec.terms), start, forced)
        widest = search.study(frozenset(named), study.given)
        return replace(search, widest=widest, frame=_restricted(widest))

    def formula(self, terms: Terms) -> str:
        """The formula of a model."""
        right = ([] if self.intercept else ["0"]) + [name for t, name in self.labels.items() if t in terms]
        return f"{self.widest.spec.formula.partition('~')[0].strip()} ~ {' + '.join(right) or '1'}"

    def study(self, terms: Terms, frame: pd.DataFrame) -> Study:
        """The study of a model on a frame."""
        return prepare(replace(self.widest.spec, formula=self.formula(terms)), frame, self.widest.needs)

    def on_shared_rows(self, terms: Terms) -> Study:
        """The study of a model on the shared rows, with the true reasons why others were left out."""
        study = self.study(terms, self.frame)
        notices = [n for n in study.notices if n.kind != "left-out"]
        notices += [n for n in self.widest.notices if n.kind == "left-out"]
        return replace(study, left_out=self.widest.left_out, notices=tuple(notices))

    def moves(self, terms: Terms, direction: str) -> Iterator[tuple[str, Terms]]:
        """The models one step away. No step leaves an interaction without a term that it contains."""
        for term, name in self.labels.items():
            if term not in terms:
                if direction != "backward" and self._needs[term] <= terms:
                    yield f"+ {name}", terms | {term}
            elif direction != "forward" and term not in self.forced and may_drop({term}, terms, self._needs):
                yield f"- {name}", terms - {term}

    @cached_property
    def _needs(self) -> dict[Term, set[Term]]:
        return contained({term: term for term in self.labels})


def _terms(given: Listed) -> dict[Term, tuple[str, ...]]:
    """The terms of a formula, of a right-hand side or of a list of them, without the intercept."""
    sides = [] if given is None else given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(side, str) for side in sides):
        raise ModelError(f"keep= and scope= take terms as text, such as 'sex + sex:age', not {given!r}.")
    found = (term for side in sides for term in formula_terms(str(side).rpartition("~")[2]))
    return {frozenset(term): term for term in found if term != ("1",)}


def _restricted(widest: Study) -> pd.DataFrame:
    """The frame with no response at the rows that lack a covariate.

    The rows themselves stay, since a chain reads the covariates of its gaps from them.
    """
    frame = widest.given
    if "a missing covariate" not in widest.left_out:
        return frame
    incomplete = np.any([column(frame, name).isna() for name in widest.variables()], axis=0)
    stays = ~(incomplete & response_values(frame, widest.spec).notna().to_numpy())
    frame = frame.copy(deep=False)
    for name in response_columns(frame, widest.spec):
        place = position(frame, name)
        frame.isetitem(place, frame.iloc[:, place].where(stays))
    return frame
