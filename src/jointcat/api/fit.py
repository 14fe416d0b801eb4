"""`jointcat.fit`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jointcat.data.prepare import prepare
from jointcat.data.specification import Specification
from jointcat.errors import warn
from jointcat.model.registry import AssociationLike, resolve
from jointcat.model.structures.dropout import Dropout
from jointcat.results.fit import Fit


def fit(
    formula: str,
    data: Any,
    *,
    cluster: str | Sequence[str],
    association: AssociationLike,
    unit: str | None = None,
    weights: str | None = None,
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
    margins: str = "cumulative",
    link: str = "logit",
    reference: Any = None,
    thresholds: str | None = None,
    constraints: Sequence[str] | None = None,
    dropout: str | Dropout | None = None,
) -> Fit:
    """Fit a marginal regression and an association by maximum likelihood.

    `data` has one row per unit. `association` is a code such as "L", "NM" or "odds-ratio", or structures
    joined by `+`; there is no default, since a wrong one can distort the regression (`analyze` tries several).
    `weights` counts how often each cluster occurs, `levels` orders the response from lowest to highest, and
    `thresholds` is a formula that the cut points vary by. `constraints` read "name = name" or "name = number".
    """
    resolved = resolve(association, dropout)
    spec = Specification(
        formula, cluster, unit, weights, levels, offset, margins, link, reference, thresholds
    )
    stated = () if constraints is None else np.atleast_1d(constraints).tolist()
    result = Fit.of(prepare(spec, data, resolved.needs), resolved, stated)
    warn(result.notices)
    return result
