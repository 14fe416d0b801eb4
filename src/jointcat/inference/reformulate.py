"""A fit's recipe on its own responses, with other terms."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from jointcat.data.design import formula_terms, formula_variables
from jointcat.data.frames import columns
from jointcat.data.rows import response_columns
from jointcat.data.study import Study
from jointcat.inference.pooling import PooledRecord
from jointcat.inference.record import Record
from jointcat.io.names import position

Term = tuple[str, ...]
"""Its factors, as a formula writes them."""


def terms_of(side: str | None) -> list[Term]:
    """Those of a right-hand side, without the intercept."""
    return [term for term in formula_terms(side or "1") if term != ("1",)]


def reads(term: Term) -> set[str]:
    """The columns of the data behind a term."""
    return set(formula_variables(":".join(term)))


def reformulated(fit: Record, terms: Sequence[Term], thresholds: Sequence[Term]) -> Record:
    """The fit with an intercept and these terms. A response that it left out stays out."""
    spec = fit.study.spec
    # The formula is added to and not rewritten, so that what else it holds, such as random effects, stays.
    changes = [f" - {':'.join(term)}" for term in terms_of(spec.terms) if term not in terms]
    formula = "".join([spec.formula, *changes, " + 1", *(f" + {':'.join(term)}" for term in terms)])
    by_cut, kept = " + ".join(map(":".join, thresholds)), set[str]().union(*map(reads, [*terms, *thresholds]))
    fits = []
    for own in fit.members:
        recipe = own.settled_recipe
        recipe = replace(recipe, spec=replace(recipe.spec, formula=formula, thresholds=by_cut or None))
        fits.append(recipe.fit(_analysed(own.study, kept)))
    return PooledRecord.of(fits) if len(fits) > 1 else fits[0]


def _analysed(study: Study, kept: set[str]) -> pd.DataFrame:
    """The data without the responses that lack a covariate which goes. Their rows stay, for a survey's design."""
    frame = study.given.copy()
    gaps = columns(study.frame, set(study.designs["margins"].variables) - kept).isna().any()
    if gaps.any():
        incomplete = columns(frame, gaps.index[gaps]).isna().any(axis=1).to_numpy()
        for name in response_columns(frame, study.spec):
            place = position(frame, name)
            frame.isetitem(place, frame.iloc[:, place].mask(incomplete))
    return frame
