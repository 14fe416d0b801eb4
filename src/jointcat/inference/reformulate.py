"""A fit's recipe on its own responses, with other terms."""

import re
from collections.abc import Iterable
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


def reformulated(fit: Record, terms: Iterable[Term], thresholds: Iterable[Term]) -> Record:
    """The fit with an intercept and these terms. A response that it left out stays out."""
    right, by_cut = (" + ".join(dict.fromkeys(map(":".join, side))) for side in (terms, thresholds))
    fits = []
    for own in fit.members:
        recipe = own.settled_recipe
        left = re.match(r"(`[^`]*`|[^~`])+", recipe.spec.formula)
        formula = f"{left and left[0].strip()} ~ {right or 1}"
        spec = replace(recipe.spec, formula=formula, thresholds=by_cut or None)
        fits.append(replace(recipe, spec=spec).fit(_analysed(own.study)))
    return PooledRecord.of(fits) if len(fits) > 1 else fits[0]


def _analysed(study: Study) -> pd.DataFrame:
    """The data without the responses that lack a covariate. Their rows stay, as a survey's design needs them."""
    if "a missing covariate" not in study.left_out:
        return study.given
    frame = study.given.copy()
    incomplete = columns(frame, study.variables()).isna().any(axis=1).to_numpy()
    for name in response_columns(frame, study.spec):
        place = position(frame, name)
        frame.isetitem(place, frame.iloc[:, place].mask(incomplete))
    return frame
