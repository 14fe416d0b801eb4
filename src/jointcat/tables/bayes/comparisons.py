"""The same tables under other priors, and under other constraints on the strata."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointcat.errors import ModelError
from jointcat.progress import tracked
from jointcat.tables.bayes.model import TableModel
from jointcat.tables.bayes.priors import TablePrior, resolve

if TYPE_CHECKING:
    from jointcat.tables.bayes.posterior import TablePosterior

Priors = Iterable[int | TablePrior] | Mapping[Any, int | TablePrior]


def across_priors(posterior: "TablePosterior", priors: Priors, alpha: float) -> pd.DataFrame:
    """One row for each prior and parameter."""
    if isinstance(priors, str) or not isinstance(priors, Iterable):
        raise ModelError(f"priors must be a list of priors, or a dict that names them, not {priors!r}.")
    if not isinstance(priors, Mapping):
        priors = {f"custom {i}" if isinstance(p, TablePrior) else p: p for i, p in enumerate(priors, 1)}
    model, frames = posterior.model, {}
    resolved = {name: resolve(p, model.prior.truncation, model.homogeneous) for name, p in priors.items()}
    if not resolved:
        raise ModelError("priors is empty. List one prior or more.")
    for name, prior in tracked(resolved.items(), len(resolved), "Priors"):
        other = _refit(posterior, replace(model, prior=prior))
        above = {term: float(m.sf(1)) for term, m in other.marginals.items() if m.is_ratio}
        frames[name] = (
            other.tidy(alpha)
            .set_index("term")
            .assign(
                prob_above_1=pd.Series(above, dtype=float), dic=other.dic, bayes_factor=other.bayes_factor
            )
        )
    return pd.concat(frames, names=["prior"])


def across_models(posterior: "TablePosterior") -> pd.DataFrame:
    """One row for each way to constrain the margins and the ratio, the lowest DIC first."""
    base, rows = posterior.model, []
    several = len(base.tables.counts) > 1
    scopes = ("separate", "shared") if several else ("free",)
    # A prior that tells the two margins apart has no homogeneous version.
    equal = (False, True) if base.prior.exchangeable else (False,)
    choices = list(product(scopes, equal, (*scopes, "1")))
    for margins, homogeneous, ratio in tracked(choices, len(choices), "Models"):
        tau = 1.0 if ratio == "1" else None
        model = TableModel(base.tables, base.prior, homogeneous, margins == "shared", ratio == "shared", tau)
        other = _refit(posterior, model)
        rows.append((margins, homogeneous, ratio, len(other.marginals), other.p_d, other.dic))
    table = pd.DataFrame(rows, columns=["margins", "homogeneous", "tau", "parameters", "p_d", "dic"])
    table["delta_dic"] = table["dic"] - np.min(table["dic"])
    return table.sort_values("dic", ignore_index=True)


def _refit(posterior: "TablePosterior", model: TableModel) -> "TablePosterior":
    return replace(posterior, model=model, solutions=model.solve())
