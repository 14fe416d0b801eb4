"""`jointcat.bayes`."""

from collections.abc import Mapping, Sequence
from typing import Any

from jointcat.arrays import Seed
from jointcat.data.frames import Frame
from jointcat.data.prepare import prepare
from jointcat.data.specification import LinkName, MarginsName, Specification
from jointcat.errors import warn
from jointcat.estimate.bayes.nuts import library
from jointcat.estimate.bayes.sample import Settings
from jointcat.estimate.likelihood.space import listed_constraints
from jointcat.model.registry import AssociationLike, resolve
from jointcat.model.structures.dropout import Dropout, Mechanism
from jointcat.results.posterior.result import Posterior


def bayes(
    formula: str,
    data: Frame,
    *,
    cluster: str | Sequence[str],
    association: AssociationLike,
    unit: str | None = None,
    group: str | None = None,
    time: str | None = None,
    weights: str | None = None,
    trials: str | None = None,
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
    margins: MarginsName = "cumulative",
    link: LinkName = "logit",
    reference: Any = None,
    thresholds: str | None = None,
    constraints: Sequence[str] | None = None,
    dropout: Mechanism | Dropout | None = None,
    priors: Mapping[str, Any] | None = None,
    draws: int = Settings.draws,
    tune: int = Settings.tune,
    chains: int = Settings.chains,
    target_accept: float | None = None,
    n_jobs: int | None = None,
    rng: Seed = None,
) -> Posterior:
    """Sample the posterior of any model of `fit` that has a full likelihood. Needs the `bayes` extra.

    `priors` maps a parameter's name, or a group's ("tau", "coefficients"), to a frozen SciPy distribution or
    to text such as "normal(0, 1)"; "margins" takes "dirichlet(...)". The rest get weak defaults, and the
    product of all is cut to the valid region. Each of the `chains` tunes for `tune` steps and then keeps
    `draws`. `target_accept` is 0.8 by default, or 0.9 near an edge of that region. `n_jobs` runs chains in so
    many processes; the same `rng` gives the same draws either way.
    """
    resolved, settings = resolve(association, dropout), Settings(draws, tune, chains, target_accept, n_jobs)
    spec = Specification(
        formula,
        cluster,
        unit,
        weights,
        levels,
        offset,
        margins,
        link,
        reference,
        thresholds,
        group,
        time,
        trials,
    )
    library()
    stated = listed_constraints(constraints)
    result = Posterior.of(prepare(spec, data, resolved.needs), resolved, stated, priors, settings, rng)
    warn(result.notices)
    return result
